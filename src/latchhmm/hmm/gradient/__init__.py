"""Graded latches, trained by gradient descent."""
