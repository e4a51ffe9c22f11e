"""An exact model as one SELECT: read the table, follow the latches, add up the rules."""
