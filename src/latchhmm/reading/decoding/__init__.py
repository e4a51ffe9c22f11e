"""From the cells of tables to rows, each with its case, symbol, time and values."""
