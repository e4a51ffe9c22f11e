"""Events, targets, the question and its moments. No files, no mathematics."""
