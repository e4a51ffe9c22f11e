"""Rows as a source holds them, with enough of their origin to point at a bad one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import encodable, tidy
from latchhmm.words import Remarks


@dataclass
class Table:
    name: str  # of the file
    kind: str  # for the summary, such as "CSV, semicolons"
    frame: pl.DataFrame
    lines: np.ndarray  # (rows,) where each row is in the source
    unit: str = "line"
    header: list[str] = field(default_factory=list)  # as written, if the first row was one
    faults: list[tuple[int, str]] = field(default_factory=list)  # lines left out, and why
    remarks: Remarks = field(default_factory=Remarks)
    whole_cases: bool = False  # whether a case cannot go on in another file
    empty_cases: list[int] = field(default_factory=list)  # rows that stand for a case of no events
    is_raw: bool = False
    stamp: str | None = None  # for raw lines: their kind of timestamp
    fields: tuple[str, ...] = ()  # for raw lines: what their `#Fields` line names
    inner_list: str | None = None  # for JSON: a key under which a record holds further records
    separator: str | None = None
    classifiers: dict[str, list[str]] = field(default_factory=dict)  # that an XES file declares
    is_frame: bool = False
    has_columns: bool = True  # False where the reader made the columns up

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Which of the given rows hold nothing at all."""
        blank = np.ones(len(rows), bool)
        for column in self.frame[rows]:
            empty = column.is_null()
            if column.dtype == pl.String:
                empty |= column.str.contains(r"^[\s\x00\x1a]*$").fill_null(True)
            blank &= empty.to_numpy()
        return blank


def column_names(header: Iterable[str | None], source: str) -> list[str]:
    """Tidy names, each different. A name that repeats gets a number, as in `event (2)`."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        if position > limits.COLUMNS:
            raise InputError(f"{source} has more than {limits.COLUMNS:,} columns")
        name = stem = tidy(cell or "") or f"column {position}"
        if name.startswith("^") and name.endswith("$"):  # polars would take it for a pattern.
            name = stem = name.lstrip("^")
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


class Records:
    """Collects rows whose keys vary, as in JSON or XES, storing only what is filled in."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: list[int] = []
        self._columns: dict[str, tuple[list[int], list[str]]] = {}

    def add(self, record: dict[str, str], line: int) -> None:
        row = len(self.lines)
        self.lines.append(line)
        for key, value in record.items():
            column = self._columns.get(key) or self._new_column(key, line)
            column[0].append(row)
            column[1].append(value)

    def table(self, kind: str) -> Table:
        n_rows = len(self.lines)
        if n_rows * len(self._columns) > limits.RECORD_CELLS:
            raise InputError(
                f"{self.source} has {len(self._columns):,} different keys in {n_rows:,} records, "
                f"which is past the limit of {limits.RECORD_CELLS:,} cells"
            )
        columns = []
        names = column_names(map(encodable, self._columns), self.source)
        for name, (rows, values) in zip(names, self._columns.values(), strict=True):
            try:
                column = pl.Series(name, values, pl.String)
            except UnicodeEncodeError:
                column = pl.Series(name, [encodable(value) for value in values], pl.String)
            if len(rows) < n_rows:
                column = pl.repeat(None, n_rows, dtype=pl.String, eager=True).scatter(rows, column)
            columns.append(column.alias(name))
        lines = np.array(self.lines if columns else [], np.int64)
        return Table(self.source, kind, pl.DataFrame(columns), lines)

    def _new_column(self, key: str, line: int) -> tuple[list[int], list[str]]:
        if len(self._columns) == limits.COLUMNS:
            raise InputError(f"{self.source}, line {line}: more than {limits.COLUMNS:,} keys")
        return self._columns.setdefault(key, ([], []))
