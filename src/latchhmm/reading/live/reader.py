"""From arriving bytes to events, each with its case, symbol, mark and time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import Column
from latchhmm.errors import InputError
from latchhmm.reading.assembling.cases import ambiguous_dates
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.columns import as_remembered
from latchhmm.reading.decoding.rows import decode
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.value_columns import check_decimal
from latchhmm.reading.formats.header import TITLE_ROWS, find_header
from latchhmm.reading.formats.jsonl import AFTER_PREFIX
from latchhmm.reading.formats.table import Table
from latchhmm.reading.live.delimited import CsvSplitter
from latchhmm.reading.live.lines import BadLine, LineBuffer, Lines
from latchhmm.reading.live.splitter import JsonSplitter, RawSplitter, Splitter
from latchhmm.reading.live.timeless import TimelessRows
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import Clock
from latchhmm.words import Remarks, added_up, flag

_NO_OPTIONS = Options()
_SPLITTERS: dict[str, type[Splitter]] = {
    "csv": CsvSplitter,
    "jsonl": JsonSplitter,
    "raw": RawSplitter,
}


class Arrivals(NamedTuple):
    """Events in the order of their lines."""

    cases: pl.Series
    symbols: Coded
    attributes: list[Coded]  # They count on the row that opens a case.
    marks: np.ndarray
    seconds: np.ndarray | None
    times: pl.Series | None  # as they were written
    lines: np.ndarray
    values: dict[str, Column]  # of the columns that rules may test

    def take(self, rows: np.ndarray) -> "Arrivals":
        return Arrivals(
            self.cases.gather(rows),
            self.symbols.take(rows),
            [attribute.take(rows) for attribute in self.attributes],
            self.marks[rows],
            None if self.seconds is None else self.seconds[rows],
            None if self.times is None else self.times.gather(rows),
            self.lines[rows],
            {name: Column(c.values[rows], c.categories) for name, c in self.values.items()},
        )


class LiveReader:
    """Reads CSV with a header, JSON Lines, or raw lines if that is what `remembered` read."""

    def __init__(self, remembered: LogSchema, options: Options) -> None:
        self.schema = replace(options.over(remembered), label=None, output=None)
        self.clock = Clock(self.schema, options, is_live=True)
        self.warnings: list[str] = []  # the first that there were, such as of text among numbers
        self.earlier_header: str | None = None  # serves if the input starts with none
        # It may blank lines or hold them back. It is told whether they are the last.
        self.sieve: Callable[[Lines, bool], Lines] | None = None
        self._options = options
        self._bad: list[BadLine] = []
        self._buffer = LineBuffer(options.encoding, self._bad)
        self.timeless = TimelessRows(self._bad)
        self._splitter: Splitter | None = None
        self._chosen = self.schema, self.schema
        _check_options(self.schema, options)

    @property
    def header(self) -> str | None:
        return self._splitter.header if self._splitter else self.earlier_header

    @property
    def n_unmatched(self) -> int:
        """Raw lines in which the pattern found no case."""
        return self._splitter.n_unmatched if self._splitter else 0

    def read(self, data: bytes | str, *, final: bool = False) -> Iterator[Arrivals]:
        """The events on the lines that `data` completes. With `final`, it completes them all."""
        lines = self._buffer.take(data, final=final)
        if self.sieve is not None:
            lines = self.sieve(lines, final)
        if not (self._splitter and self._splitter.is_settled) and lines.text.strip():
            self._choose_splitter(lines)
        if self._splitter and (lines.size or final):
            for table in self._splitter.split(lines, final=final):
                arrivals = (
                    self._arrivals(table, self._splitter.choice) if len(table.lines) else None
                )
                if arrivals and len(arrivals.lines):
                    yield arrivals
        if final:
            self.timeless.give_up()

    def pop_bad_lines(self) -> list[BadLine]:
        bad = sorted(self._bad)
        self._bad[:] = []
        return bad

    def _choose_splitter(self, lines: Lines) -> None:
        """Text is CSV until a record comes before any header."""
        kind = self._options.input_format or ("raw" if self.schema.raw else None)
        for line in [] if kind else lines.text.lstrip().split(b"\n", TITLE_ROWS)[:TITLE_ROWS]:
            if line.lstrip().startswith(b"{"):
                kind = "jsonl"
                break
            if self.earlier_header or find_header([line.decode()], self.schema.named_columns).score:
                break
            if AFTER_PREFIX.search(line.decode()):
                kind = "jsonl"
                break
        splitter = _SPLITTERS[kind or "csv"]
        if not isinstance(self._splitter, splitter):
            self._splitter = splitter(self.schema, self._options, self._bad)
            self._splitter.header = self.earlier_header if splitter is CsvSplitter else None

    def _arrivals(self, table: Table, choice: LogSchema) -> Arrivals:
        stack = Stack([table], [choice])
        schema = self._schema_of(choice)
        remarks = Remarks()
        latest = self.clock.latest
        rows = decode(stack, schema, _NO_OPTIONS, self.clock, remarks)
        if longer := self.timeless.placed(rows):
            stack = Stack([longer], [choice])
            self.clock.latest = latest
            rows = decode(stack, schema, _NO_OPTIONS, self.clock, remarks)
        if len(rows.times) > 1 and schema.durations:
            effect = "where a case ends" if schema.cuts_streams else "how far apart events are"
            reason = str(ambiguous_dates(" ".join(choice.time), rows.times, effect))
            stack.reject(rows.times[0].seconds != rows.times[1].seconds, lambda _: reason)
        self._bad += [BadLine(line, reason) for _, line, reason in stack.faults()]
        self.warnings = self.warnings or added_up(remarks.warnings)
        arrivals = Arrivals(
            stack.ids,
            rows.symbol,
            rows.attributes,
            rows.marks,
            rows.times[0].seconds if rows.times else None,
            rows.written,
            stack.tables[0].lines,
            rows.values,
        )
        return arrivals if rows.usable.all() else arrivals.take(np.flatnonzero(rows.usable))

    def _schema_of(self, choice: LogSchema) -> LogSchema:
        if self._chosen[0] is not choice:
            self._chosen = choice, as_remembered(choice, self.schema)
        return self._chosen[1]


def _check_options(schema: LogSchema, options: Options) -> None:
    check_decimal(schema.decimal)
    formats, kind = (["raw"], "raw lines") if schema.raw else (["csv", "jsonl"], "columns")
    if options.input_format not in (None, *formats):
        raise InputError(f"this model watches {' or '.join(formats)}, not {options.input_format}")
    for name in ("case", "event", "time") if schema.raw else ("pattern",):
        if name in options.settings and not schema.message:
            raise InputError(f"{flag(name)} does not apply: this model learnt from {kind}")
