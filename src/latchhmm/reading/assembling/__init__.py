"""From decoded rows to a log: its cases in order, their labels, and their moments."""
