"""Finding and reading times, of which no part may be left out."""
