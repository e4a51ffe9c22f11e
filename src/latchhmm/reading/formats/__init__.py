"""Each kind of source becomes a `Table`. Nothing here knows about labels or sequences."""
