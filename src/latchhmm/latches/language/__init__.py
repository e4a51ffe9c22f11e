"""Conditions, and the English for them and for figures."""
