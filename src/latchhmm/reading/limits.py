"""Where reading refuses to go on. Each limit is set well above real use."""

MEBIBYTE = 2**20

LINE_BYTES = 4 * MEBIBYTE  # A row of a table or a line of a log, but not a whole sequence.
UNBROKEN_BYTES = 128 * MEBIBYTE  # Any line at all, but for XML and a JSON array.
READ_BYTES = 16 * MEBIBYTE
SYMBOLS = 100_000
COLUMNS = 20_000
NESTING = 64
UNPACKED_BYTES = 2048 * MEBIBYTE
TRUSTED_BYTES = 128 * MEBIBYTE  # Up to here, any ratio of compression is accepted.
COMPRESSION_RATIO = 300
SHEET_CELLS = 50_000_000
RECORD_CELLS = 1_000_000_000
PARQUET_ROWS = 300_000_000
BINS = 10_000
