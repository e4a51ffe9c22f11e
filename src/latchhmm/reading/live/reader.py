"""From arriving bytes to events, each with its case, symbol, mark and time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.cases import ambiguous_dates
from latchhmm.reading.coding import Coded, crossed, texts, tidied
from latchhmm.reading.columns import find_column
from latchhmm.reading.formats.table import blank_rows
from latchhmm.reading.header import TITLE_ROWS, find_header
from latchhmm.reading.live.clock import Clock
from latchhmm.reading.live.delimited import CsvSplitter
from latchhmm.reading.live.lines import BadLine, LineBuffer, Lines
from latchhmm.reading.live.splitter import Cells, JsonSplitter, RawSplitter, Splitter
from latchhmm.reading.naming import attribute_symbol, binner, name_events, not_a_number
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.templates import template_finder
from latchhmm.reading.times import joined, unreadable
from latchhmm.words import flag

PIECE_BYTES = 2**21
_SPLITTERS: dict[str, type[Splitter]] = {
    "csv": CsvSplitter,
    "jsonl": JsonSplitter,
    "raw": RawSplitter,
}
_Reject = Callable[[np.ndarray, Callable[[int], str]], None]


class Arrivals(NamedTuple):
    """Events in the order of their lines."""

    cases: pl.Series
    symbols: Coded
    attributes: list[Coded]  # They count on the row that opens a case.
    marks: np.ndarray
    seconds: np.ndarray | None
    times: pl.Series | None  # as they were written
    lines: np.ndarray

    def take(self, rows: np.ndarray) -> "Arrivals":
        return Arrivals(
            self.cases.gather(rows),
            self.symbols.take(rows),
            [attribute.take(rows) for attribute in self.attributes],
            self.marks[rows],
            None if self.seconds is None else self.seconds[rows],
            None if self.times is None else self.times.gather(rows),
            self.lines[rows],
        )


class LiveReader:
    """Reads CSV with a header, JSON Lines, or raw lines if that is what `remembered` read."""

    def __init__(self, remembered: LogSchema, options: Options) -> None:
        self.schema = replace(options.over(remembered), label=None, output=None)
        self.clock = Clock(self.schema, options)
        self.earlier_header: str | None = None  # serves if the input starts with none
        self._options = options
        self._bad: list[BadLine] = []
        self._buffer = LineBuffer(options.encoding, self._bad)
        self._splitter: Splitter | None = None
        self._template_of = template_finder(self.schema.templates)
        self._binners = {name: binner(name, edges) for name, edges in self.schema.bins.items()}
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
        if not (self._splitter and self._splitter.is_settled) and lines.text.strip():
            self._choose_splitter(lines)
        if self._splitter and (lines.size or final):
            for cells in self._splitter.split(lines, final=final):
                if len(cells.lines) and len((arrivals := self._arrivals(cells)).lines):
                    yield arrivals

    def read_ahead(
        self, data: bytes | str, *, final: bool
    ) -> Iterator[tuple[list[Arrivals], list[BadLine]]]:
        """As `read`, a piece at a time. The next is read while the caller works on the last."""

        def piece(start: int) -> tuple[list[Arrivals], list[BadLine]]:
            end = start + PIECE_BYTES
            found = list(self.read(data[start:end], final=final and end >= len(data)))
            return found, self.pop_bad_lines()

        ready = piece(0)
        with ThreadPoolExecutor(1) as thread:
            for start in range(PIECE_BYTES, len(data), PIECE_BYTES):
                coming = thread.submit(piece, start)
                yield ready
                ready = coming.result()
        yield ready

    def pop_bad_lines(self) -> list[BadLine]:
        bad, self._bad[:] = sorted(self._bad), []
        return bad

    def _choose_splitter(self, lines: Lines) -> None:
        """Text is CSV until a record comes before any header."""
        kind = self._options.input_format or ("raw" if self.schema.raw else None)
        for line in [] if kind else lines.text.lstrip().split(b"\n", TITLE_ROWS)[:TITLE_ROWS]:
            if line.lstrip().startswith(b"{"):
                kind = "jsonl"
            if (
                kind
                or self.earlier_header
                or find_header([line.decode()], self.schema.named_columns).score
            ):
                break
        splitter = _SPLITTERS[kind or "csv"]
        if not isinstance(self._splitter, splitter):
            self._splitter = splitter(self.schema, self._options, self._bad)
            self._splitter.header = self.earlier_header if splitter is CsvSplitter else None

    def _arrivals(self, cells: Cells) -> Arrivals:
        frame, lines, choice, marks = cells
        usable = np.ones(len(frame), bool)

        def reject(bad: np.ndarray, reason: Callable[[int], str]) -> None:
            for row in np.flatnonzero(bad & usable).tolist():
                self._bad.append(BadLine(int(lines[row]), reason(row)))
                usable[row] = False

        events = [texts(frame[name]) for name in choice.event]
        no_event = np.all([column.codes == ABSENT for column in events], axis=0)
        if len(suspects := np.flatnonzero(no_event)):
            usable[suspects[blank_rows(frame, suspects)]] = False
        cases = tidied(frame[choice.case]) if choice.case else pl.repeat("", len(frame), eager=True)
        if choice.case:
            reject((cases == "").to_numpy(), lambda _: f"no case in column {choice.case!r}")
        reject(no_event, lambda _: f"no event in column {choice.event[0]!r}")
        times = frame[choice.time[0]] if choice.time else None
        if times is not None and len(choice.time) == 2:
            times = joined(times, frame[choice.time[1]])
        seconds = None if times is None else self._seconds(times, choice, reject)
        if marks is None:
            events = [
                self._binned(column, name, reject)
                for column, name in zip(events, choice.event, strict=True)
            ]
            stages = [texts(frame[choice.lifecycle])] if choice.lifecycle else []
            symbols, marks, _ = name_events(crossed([*events, *stages]), len(events), self.schema)
        else:
            symbols = events[0].map(self._template_of)
        attributes = [
            self._attribute(texts(frame[name]), known, reject)
            for name, known in zip(choice.attribute, self.schema.attribute, strict=True)
        ]
        arrivals = Arrivals(cases, symbols, attributes, marks, seconds, times, lines)
        return arrivals if usable.all() else arrivals.take(np.flatnonzero(usable))

    def _seconds(self, column: pl.Series, choice: LogSchema, reject: _Reject) -> np.ndarray:
        readings, name = self.clock.read(column), " ".join(choice.time)
        seconds = readings[0].seconds
        reject(np.isnan(seconds), lambda row: unreadable(column[row : row + 1], name, readings[0]))
        if len(readings) > 1 and self.schema.cuts_streams:
            reason = str(ambiguous_dates(name, readings, "where a case ends"))
            reject(seconds != readings[1].seconds, lambda _: reason)
        return seconds

    def _binned(self, column: Coded, name: str, reject: _Reject) -> Coded:
        if (known := find_column(name, list(self._binners))) is None:
            return column
        binned = column.map(self._binners[known])
        bad = (binned.codes == ABSENT) & (column.codes != ABSENT)
        reject(bad, lambda row: not_a_number(name, column.values[column.codes[row]]))
        return binned

    def _attribute(self, column: Coded, name: str, reject: _Reject) -> Coded:
        binned = self._binned(column, name, reject)
        return binned.map(lambda value: attribute_symbol(name, value, self.schema))


def _check_options(schema: LogSchema, options: Options) -> None:
    formats, kind = (["raw"], "raw lines") if schema.raw else (["csv", "jsonl"], "columns")
    if options.input_format not in (None, *formats):
        raise InputError(f"this model watches {' or '.join(formats)}, not {options.input_format}")
    for name in ("case", "event", "time") if schema.raw else ("pattern",):
        if name in options.settings:
            raise InputError(f"{flag(name)} does not apply: this model learnt from {kind}")
