"""A text log as a table of case, masked line and time."""

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.formats.table import Table
from latchhmm.reading.rawlines import LineParser, RawLine, find_stamp
from latchhmm.reading.schema import LogSchema
from latchhmm.words import counted, quoted

SAMPLE_LINES = 200


def read_raw(data: bytes, name: str, schema: LogSchema) -> Table:
    lines = data.decode().split("\n")
    stamp = find_stamp(lines[:SAMPLE_LINES], schema.stamp)
    parser = LineParser(schema, stamp)
    if not parser.finds_cases and not schema.cuts_streams:
        raise InputError(
            f"{name} is a text log with no columns. Give --pattern REGEX to find the case id in "
            "a line, or --window or --gap to cut it into cases by time. If each line is a whole "
            "sequence, give --input-format sequences"
        )
    rows: list[RawLine] = []
    numbers = []
    n_continued = n_unmatched = 0
    above = None
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        if row := parser.parse(line):
            above = row if row.case or not parser.finds_cases else None
            if above:
                rows.append(above)
                numbers.append(number)
        elif above and (mark := parser.mark_below(above, line)) != above.mark:
            above = rows[-1] = above._replace(mark=mark)
        n_continued += bool(above and not row)
        n_unmatched += not above
    if not rows:
        raise InputError(f"{name}: --pattern {quoted(schema.pattern)} finds a case in no line")
    cases, texts, times, marks = zip(*rows, strict=True)
    columns = {"case": cases} if parser.finds_cases else {}
    columns |= {"event": texts} | ({"time": times} if parser.finds_times else {})
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    table = Table(name, "raw lines", frame, np.array(numbers), marks=np.array(marks, np.int32))
    table.has_columns, table.stamp = False, stamp
    if n_continued:
        table.remarks.notes.append(f"{counted(n_continued, 'line')} joined to the line above")
    if n_unmatched:
        table.remarks.notes.append(f"{counted(n_unmatched, 'line')} with no case left out")
    if n_unmatched > len(rows):
        table.remarks.warnings.append(f"most lines of {name} have no case id: check --pattern")
    return table
