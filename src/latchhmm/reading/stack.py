"""The tables of several sources end to end, and the rows among them that cannot be read."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, offsets_of
from latchhmm.errors import InputError
from latchhmm.reading.coding import Coded, as_strings, texts
from latchhmm.reading.columns import find_column
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times import joined
from latchhmm.words import Remarks, counted


class Stack:
    """`choices[i]` says which columns of `tables[i]` play which part."""

    def __init__(self, tables: Sequence[Table], choices: Sequence[LogSchema]) -> None:
        self.tables, self.choices = tables, choices
        self.offsets = offsets_of(np.array([len(table.frame) for table in tables]))
        self.n_rows = int(self.offsets[-1])
        self.usable = np.ones(self.n_rows, bool)
        self.is_event = np.ones(self.n_rows, bool)  # False where a row stands for an empty case
        self._n_bad = sum(len(table.faults) for table in tables)
        self._faults = [(i, *min(table.faults)) for i, table in enumerate(tables) if table.faults]
        for table, start in zip(tables, self.offsets, strict=False):
            self.is_event[start + np.array(table.empty_cases, np.int64)] = False

    def column(self, role: str, position: int = 0) -> pl.Series:
        """The column in a role, empty for the rows of any table that has none."""
        parts = [
            _column(table, choice, role, position)
            for table, choice in zip(self.tables, self.choices, strict=True)
        ]
        return _joined(parts)

    def named(self, name: str) -> pl.Series:
        """The column of this name, empty for the rows of any table that has none."""
        choices = (LogSchema(label=find_column(name, table.frame.columns)) for table in self.tables)
        return _joined(
            [_column(*pair, "label", 0) for pair in zip(self.tables, choices, strict=True)]
        )

    def cases(self, remarks: Remarks) -> Coded:
        """Ids are shared between files, unless their format holds each case whole."""
        if not any(choice.case for choice in self.choices):
            return Coded([""], np.zeros(self.n_rows, np.int32))
        ids = texts(self.column("case"))
        if len(self.tables) == 1:
            return ids
        source = np.repeat(np.arange(len(self.tables)), np.diff(self.offsets))
        pairs = pl.Series((source * len(ids.values) + ids.codes)[ids.codes != ABSENT]).unique()
        n_shared = np.count_nonzero(np.bincount(pairs.to_numpy() % max(len(ids.values), 1)) > 1)
        if n_shared and any(table.whole_cases for table in self.tables):
            prefixes = pl.Series([f"{table.name}:" for table in self.tables]).gather(source)
            return texts(prefixes + as_strings(self.column("case")))
        if n_shared:
            remarks.notes.append(f"{counted(n_shared, 'case')} spread over several files")
        return ids

    def drop_blank(self, suspects: np.ndarray) -> None:
        for table, start, end in zip(self.tables, self.offsets, self.offsets[1:], strict=False):
            if len(rows := np.flatnonzero(suspects[start:end])):
                self.usable[start + rows[table.blank(rows)]] = False

    def reject(self, bad: np.ndarray, reason: Callable[[int], str]) -> None:
        """Take rows out, and keep the reason for the first of them."""
        if len(rows := np.flatnonzero(bad & self.usable & self.is_event)):
            source = int(np.searchsorted(self.offsets, rows[0], side="right")) - 1
            line = int(self.tables[source].lines[rows[0] - self.offsets[source]])
            self._faults.append((source, line, reason(int(rows[0]))))
            self._n_bad += len(rows)
            self.usable[rows] = False

    def settle(self, skip_bad_rows: bool, remarks: Remarks) -> None:
        """Stop at the first bad row, or count them all."""
        if self._faults:
            source, line, reason = min(self._faults)
            first = f"{self.tables[source].place(line)}: {reason}"
            if not self.usable.any():
                raise InputError(f"{first}. No row could be read")
            if not skip_bad_rows:
                others = f" and {counted(self._n_bad - 1, 'other')}" if self._n_bad > 1 else ""
                raise InputError(f"{first}. To skip this row{others}, give --skip-bad-rows")
            remarks.notes.append(f"{counted(self._n_bad, 'bad row')} skipped")
            remarks.warnings.append(
                f"skipped {counted(self._n_bad, 'bad row')}. The first: {first}"
            )
        if not self.usable.any():
            raise InputError(f"{self.tables[0].name} has no events")


def _joined(parts: list[pl.Series]) -> pl.Series:
    if len({part.dtype for part in parts}) > 1:
        parts = [as_strings(part) for part in parts]
    return pl.concat(parts)


def _column(table: Table, choice: LogSchema, role: str, position: int) -> pl.Series:
    names = getattr(choice, role)
    if not names:
        return pl.repeat(None, len(table.frame), dtype=pl.String, eager=True)
    if role == "time" and len(names) == 2:
        return joined(table.frame[names[0]], table.frame[names[1]])
    return table.frame[names if isinstance(names, str) else names[position]]
