"""The greedy learner of exact rules. `grower` is the way in."""
