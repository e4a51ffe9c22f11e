"""The tables of several sources end to end, and the rows among them that cannot be read."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.decoding.case_ids import with_case_ids
from latchhmm.reading.decoding.coding import Coded, as_strings, distinct, tidied
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.parts import joined
from latchhmm.words import Remarks, Tally, counted


class Fault(NamedTuple):
    source: int
    line: int
    reason: str


class Stack:
    """`choices[i]` says which columns of `tables[i]` play which part."""

    def __init__(self, tables: Sequence[Table], choices: Sequence[LogSchema]) -> None:
        self.tables = list(map(with_case_ids, tables, choices))
        self.choices = choices
        self._sizes = [len(table.frame) for table in self.tables]
        self.offsets = np.array([0, *accumulate(self._sizes)])
        self.n_rows = sum(self._sizes)
        self.usable = np.ones(self.n_rows, bool)
        self.is_event = np.ones(self.n_rows, bool)  # False where a row stands for an empty case
        self.n_bad = sum(len(table.faults) for table in tables)
        self._rejected: list[tuple[np.ndarray, Callable[[int], str]]] = []
        for table, start in zip(tables, self.offsets, strict=False):
            if table.empty_cases:
                self.is_event[start:][table.empty_cases] = False

    def has(self, role: str) -> bool:
        return any(choice.columns(role) for choice in self.choices)

    def column(self, role: str, position: int = 0) -> pl.Series:
        """The column in a role, empty for the rows of any table that has none."""
        names = [choice.columns(role) for choice in self.choices]
        return self._stacked(
            names if role in ("time", "start") else [n[position:][:1] for n in names]
        )

    def named(self, name: str) -> pl.Series:
        """The same for the column of this name."""
        found = (find_column(name, table.frame.columns) for table in self.tables)
        return self._stacked([(name,) if name else () for name in found])

    def _stacked(self, names: Sequence[Sequence[str]]) -> pl.Series:
        parts = [
            joined([table.frame.get_column(name) for name in own], choice.bare_clock)
            if own
            else pl.repeat(None, len(table.frame), dtype=pl.String, eager=True)
            for table, choice, own in zip(self.tables, self.choices, names, strict=True)
        ]
        if len(parts) > 1 and len({part.dtype for part in parts}) > 1:
            parts = [as_strings(part) for part in parts]
        return pl.concat(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def files(self) -> np.ndarray:
        """(rows,) ascending: the number of each row's file."""
        return np.arange(len(self.tables), dtype=np.int32).repeat(self._sizes)

    @cached_property
    def ids(self) -> pl.Series:
        """Each row's case. It is "" if the cell is empty, or if the log has no cases."""
        return tidied(self.column("case"))

    @cached_property
    def cases(self) -> Coded:
        """Ids are shared between files, unless their format holds each case whole."""
        ids = distinct(self.ids)
        if any(table.whole_cases for table in self.tables) and self.count_shared(ids):
            prefixes = pl.Series([f"{table.name}:" for table in self.tables]).gather(self.files)
            return distinct(prefixes + self.ids)
        return ids.renamed(ids.values) if self.choices[0].case and "" in ids.values else ids

    def count_shared(self, ids: Coded) -> int:
        """How many of the ids occur in several files."""
        if len(self.tables) == 1 or ids.values == [""]:
            return 0
        pairs = (ids.codes.astype(np.int64) << 32 | self.files)[ids.codes != ABSENT]
        return int(np.count_nonzero(np.bincount(pl.Series(pairs).unique().to_numpy() >> 32) > 1))

    def drop_blank(self, suspects: np.ndarray) -> None:
        for table, start, end in zip(self.tables, self.offsets, self.offsets[1:], strict=False):
            if len(rows := np.flatnonzero(suspects[start:end])):
                self.usable[start + rows[table.blank(rows)]] = False

    def reject(self, bad: np.ndarray, reason: Callable[[int], str]) -> None:
        """Take rows out. `reason` is asked later, and only about the rows that are reported."""
        if bad.any() and len(rows := np.flatnonzero(bad & self.usable & self.is_event)):
            self._rejected.append((rows, reason))
            self.n_bad += len(rows)
            self.usable[rows] = False

    def faults(self, most: int | None = None) -> Iterator[Fault]:
        """The bad rows, or the first `most` of each kind."""
        for source, table in enumerate(self.tables):
            yield from (Fault(source, *fault) for fault in sorted(table.faults)[:most])
        for rows, reason in self._rejected:
            for row in rows[:most].tolist():
                source = int(np.searchsorted(self.offsets, row, side="right")) - 1
                line = self.tables[source].lines[row - self.offsets[source]]
                yield Fault(source, int(line), reason(row))

    def settle(self, skip_bad_rows: bool, remarks: Remarks) -> None:
        source, line, reason = min(self.faults(1), default=Fault(0, 0, ""))
        table = self.tables[source]
        first = f"{table.place(line)}: {reason}" if reason else f"{table.name} has no events"
        settle(first, self.n_bad, bool(self.usable.any()), skip_bad_rows, remarks)


def settle(first: str, n_bad: int, has_rows: bool, skip_bad_rows: bool, remarks: Remarks) -> None:
    """Stop at the first bad row, or count them all."""
    if not has_rows:
        raise InputError(f"{first}. No row could be read" if n_bad else first)
    if n_bad and not skip_bad_rows:
        others = f" and {counted(n_bad - 1, 'other')}" if n_bad > 1 else ""
        raise InputError(f"{first}. To skip this row{others}, give --skip-bad-rows")
    if n_bad:
        remarks.notes.append(Tally(n_bad, "bad row", "skipped"))
        remarks.warnings.append(f"skipped {counted(n_bad, 'bad row')}. The first: {first}")
