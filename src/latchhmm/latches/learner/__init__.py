"""The greedy learner of exact rules: `strong` ones first, and then `weak` ones."""
