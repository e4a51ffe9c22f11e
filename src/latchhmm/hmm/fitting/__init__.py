"""Fitting the HMM classes, which have an output at any step."""
