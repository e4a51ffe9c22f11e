"""Files and frames become an event log, and a log becomes integer sequences."""
