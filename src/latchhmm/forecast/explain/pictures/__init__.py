"""A model as a diagram."""
