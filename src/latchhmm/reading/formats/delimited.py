"""CSV and its kin. Polars reads a regular file, and `csv_rows` one that needs care."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.formats.csv_rows import OPEN_QUOTE, Row, RowCutter, frame_of
from latchhmm.reading.formats.header import SEPARATORS, Header
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.words import Tally, quoted


def read_delimited(data: bytes, name: str, header: Header, first_line: int = 1) -> Table:
    """`data` is UTF-8 with LF line ends."""
    separator = header.separator
    start = 0
    for _ in range(header.row):
        start = data.index(b"\n", start) + 1
    body = data[start:]
    kind = {",": "CSV", "\t": "TSV"}.get(separator)
    kind = kind or f"CSV with {SEPARATORS.get(separator, quoted(separator))}"
    table = Table(name, kind, pl.DataFrame(), np.zeros(0, np.int64), separator=separator)
    header = header._replace(row=header.row + first_line - 1)
    if not read_regular(table, body, header):
        _read_carefully(table, body, header)
    table.frame.columns = column_names(table.header, name)
    if data[:start].strip(b" \t\n,;|") and first_line == 1:
        table.remarks.notes.append(f"header on line {header.row + 1}")
    return table


def read_regular(table: Table, body: bytes, header: Header) -> bool:
    """Fill in the table if every line is blank or has all its fields, and quotes are plain."""
    mark = header.separator.encode()
    has_quotes = b'"' in body
    if body.count(mark, 0, body.find(b"\n")) > limits.COLUMNS or not body[:1].strip():
        return False
    if has_quotes and not _quotes_are_plain(body, mark):
        return False
    # Polars would take some first bytes for the mark of a compressed file, so it gets a blank line.
    risky = body.startswith((b"x", b"("))
    try:
        frame = pl.read_csv(
            b"\n" + body if risky else body,
            has_header=False,
            separator=header.separator,
            infer_schema=False,
            skip_lines=int(risky),
        )
    except (pl.exceptions.PolarsError, OSError):
        return False
    if frame.to_series(-1).has_nulls() and _has_short_rows(frame, body, header.separator):
        return False
    lines = np.arange(header.row + 1, header.row + 1 + len(frame))
    if has_quotes and body.count(b"\n", 0, -1) >= len(frame):
        lines[1:] += np.cumsum(_count_in_cells(frame, "\n"))[:-1]
    table.header = [cell or "" for cell in frame.row(0)]
    table.frame, table.lines = frame[1:], lines[1:]
    return True


def _quotes_are_plain(body: bytes, mark: bytes) -> bool:
    """Whether quotes only open and close whole fields, or stand doubled within them."""
    padded = np.frombuffer(b"\n" + body + b"\n", np.uint8)
    quotes = np.flatnonzero(padded == ord('"'))
    is_edge = np.isin(np.arange(256), list(b'\n"' + mark))
    opens, closes = is_edge[padded[quotes[::2] - 1]], is_edge[padded[quotes[1::2] + 1]]
    return bool(len(quotes) % 2 == 0 and opens.all() and closes.all())


def _count_in_cells(frame: pl.DataFrame, text: str) -> np.ndarray:
    counts = pl.all().str.count_matches(text, literal=True)
    return frame.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(np.int64)


def _has_short_rows(frame: pl.DataFrame, body: bytes, separator: str) -> bool:
    """Polars pads a short row without a word, so count the separators."""
    within = _count_in_cells(frame, separator).sum() if b'"' in body else 0
    text = np.frombuffer(body, np.uint8)  # NumPy counts several times as fast as `bytes` does.
    n_blank = 0
    if frame.to_series(0).has_nulls():  # as it is in a blank line
        is_line_end = text == ord("\n")
        n_blank = int(np.count_nonzero(is_line_end[1:] & is_line_end[:-1]))
    if n_blank and b'"' in body:
        return True
    n_separators = np.count_nonzero(text == ord(separator))
    return n_separators - within != (len(frame) - n_blank) * (frame.width - 1)


def _read_carefully(table: Table, body: bytes, header: Header) -> None:
    first, *rows = _rows(table, body, header)
    table.header = first.cells
    rows = [row for row in rows if not row.is_blank]
    if _lacks_last_name(len(table.header), rows):
        table.header.append("")
        table.remarks.warnings.append(
            f"every row of {table.name} has one field more than the header. It is taken to be a "
            f"last column, 'column {len(table.header)}'"
        )
    names = column_names(table.header, table.name)
    table.faults = [(row.line, why) for row in rows if (why := row.overflow(len(names)))]
    rows = [row for row in rows if not row.overflow(len(names))]
    short = [row.line for row in rows if len(row.cells) < len(names)]
    if len(short) * len(names) > limits.SHEET_CELLS:
        raise InputError(f"{table.place(short[0])}: far fewer fields than the header has")
    if short and short[-1] == header.row + 1 + body.count(b"\n"):
        table.faults.append((short.pop(), "the last row stops early, as if the file was cut off"))
        rows.pop()
    if short:
        where = f" (first: {table.place(short[0])}). The missing ones were taken to be the last"
        fewer = "had fewer fields than the header"
        table.remarks.warnings.append(Tally(len(short), "row", fewer, "", where))
    table.frame = frame_of(rows, names)
    table.lines = np.array([row.line for row in rows], np.int64)


def _rows(table: Table, body: bytes, header: Header) -> Iterator[Row]:
    cutter = RowCutter(header.separator)
    for number, line in enumerate(body.decode().split("\n"), header.row + 1):
        if row := cutter.feed(number, line):
            yield row
        elif cutter.n_held_characters > limits.LINE_BYTES:
            break
    if cutter.held:
        raise InputError(f"{table.place(cutter.held[0][0])}: {OPEN_QUOTE}")


def _lacks_last_name(width: int, rows: list[Row]) -> bool:
    """Not where the first fields count the rows: R leaves out the name of that column."""
    if any(len(row.cells) != width + 1 for row in rows):
        return False
    firsts = [row.cells[0] for row in rows]
    are_numbered = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    return any(row.cells[-1].strip() for row in rows) and not are_numbered
