"""Proposing invariants from a log: a module for each topic."""
