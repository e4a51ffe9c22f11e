"""Learning with no labels: dependencies in time, invariants, and the cases that break them."""
