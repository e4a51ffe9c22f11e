"""Triggers, latches and rules: their one step, their words and SQL, and their learner."""
