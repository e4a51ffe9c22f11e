"""Rules as text that a person can edit. It has Python's syntax, and is never executed."""
