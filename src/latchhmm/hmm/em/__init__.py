"""Baum-Welch and its starts."""
