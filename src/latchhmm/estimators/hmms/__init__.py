"""The three classes with an output at every step."""
