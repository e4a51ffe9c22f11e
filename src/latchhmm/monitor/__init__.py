"""Scoring live events."""
