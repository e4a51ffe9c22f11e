"""CSV and its kin. Polars reads a regular file, and Python's csv module one that needs care."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.formats.header import SEPARATORS, Header
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.words import Tally, quoted

OPEN_QUOTE = "a quote opens a field and does not close it"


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
        with long_fields():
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
    records = _records(table, body, header)
    table.header = next(records, (0, []))[1]
    if table.faults:
        raise InputError(f"{table.place(table.faults[0][0])}: {table.faults[0][1]}")
    if _lacks_last_name(len(table.header), _records(table, body, header)):
        table.header.append("")
        table.remarks.warnings.append(
            f"every row of {table.name} has one field more than the header. It is taken to be a "
            f"last column, 'column {len(table.header)}'"
        )
    width = len(column_names(table.header, table.name))
    columns: list[list[str]] = [[] for _ in range(width)]
    lines, short = [], []
    for line, cells in records:
        if not "".join(cells).strip():
            continue
        if "".join(cells[width:]).strip():
            table.faults.append((line, too_many_fields(len(cells), width)))
            continue
        if len(cells) < width:
            short.append(line)
            if len(short) * width > limits.SHEET_CELLS:
                raise InputError(f"{table.place(short[0])}: far fewer fields than the header has")
        lines.append(line)
        for column, cell in zip(columns, cells + [""] * (width - len(cells)), strict=False):
            column.append(cell)
    if short and short[-1] == header.row + 1 + body.count(b"\n"):
        table.faults.append((short.pop(), "the last row stops early, as if the file was cut off"))
        lines.pop()
    if short:
        first = f" (first: {table.place(short[0])}). The missing ones were taken to be the last"
        fewer = "had fewer fields than the header"
        table.remarks.warnings.append(Tally(len(short), "row", fewer, "", first))
    cells_by_column = {str(i): column[: len(lines)] for i, column in enumerate(columns)}
    table.frame = pl.DataFrame(cells_by_column, dict.fromkeys(cells_by_column, pl.String))
    table.lines = np.array(lines, np.int64)


def _lacks_last_name(width: int, records: Iterator[tuple[int, list[str]]]) -> bool:
    """Not where the first fields count the rows: R leaves out the name of that column."""
    firsts, lasts = [], ""
    for _, cells in islice(records, 1, None):
        if "".join(cells).strip():
            if len(cells) != width + 1:
                return False
            firsts.append(cells[0])
            lasts = lasts or cells[-1].strip()
    return bool(lasts) and not (all(map(str.isdecimal, firsts)) and len({*firsts}) == len(firsts))


def too_many_fields(found: int, width: int) -> str:
    return f"{found} fields, where the header has {width} (a field with a separator needs quotes)"


def _records(table: Table, body: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each record and its first line. Text after a closing quote stays, as in a spreadsheet."""
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline="\n")
    record: list[str] = []

    def remembered() -> Iterator[str]:
        for text in lines:
            record.append(text)
            yield text

    dialect = {"delimiter": header.separator, "skipinitialspace": header.separator != " "}
    line = header.row + 1
    try:
        for cells in csv.reader(remembered(), **dialect):  # type: ignore[arg-type]
            if len(record) > 1 or record[0].count('"') % 2:
                # A stray quote would swallow the lines below it without a word.
                cells = next(csv.reader(record, strict=True, **dialect))  # type: ignore[arg-type]
            yield line, cells
            line += len(record)
            record.clear()
    except csv.Error:
        raise InputError(f"{table.place(line)}: {OPEN_QUOTE}") from None


@contextmanager
def long_fields() -> Iterator[None]:
    before = csv.field_size_limit(limits.LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)
