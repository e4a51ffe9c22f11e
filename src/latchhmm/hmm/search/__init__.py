"""The search for the one exact block with the shortest description."""
