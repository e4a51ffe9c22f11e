"""From events as they were read, or as a caller gave them, to the arrays that the loop takes."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, Column, Events
from latchhmm.errors import InputError
from latchhmm.monitor.notices import Notices
from latchhmm.monitor.online import CLOCK_ONLY, Batch
from latchhmm.monitor.watched import Watched, spelt
from latchhmm.reading.assembling.judging import are_named
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.decoding.marks import IGNORED, OUTCOME, PLAIN, symbol_marker
from latchhmm.reading.decoding.values import as_values, is_filled
from latchhmm.reading.live.reader import Arrivals
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted

_REMEMBERED = 2**12  # symbols
_NO_VALUES = np.zeros((0, 0))


class Encoder:
    """`schema` is the model's own, with any flags laid over it."""

    def __init__(self, watched: Watched, schema: LogSchema, notices: Notices) -> None:
        self._schema, self._notices, self._latches = schema, notices, watched.rows.latches
        own = {symbol: code for code, symbol in enumerate(watched.model.input_symbols)}
        # Lines hold text, so an input such as 7 also answers to "7".
        self._codes = {spelt(symbol): code for symbol, code in own.items()} | own
        self._mark_of = lru_cache(_REMEMBERED)(symbol_marker(schema))
        self._is_progress = lru_cache(_REMEMBERED)(self._leads_to_point)
        self._needs_times = self._latches.uses_time or schema.at_age is not None
        # In a case, an ignored row still brings its attributes and shows that it is not idle.
        starts_late = schema.at_age is not None and not schema.attribute
        self._drops_ignored = schema.cuts_streams or starts_late
        self._drops_outcomes = watched.schema.forecasts_streams and schema.window is not None

    def lines(self, arrivals: Arrivals) -> Batch:
        n_events, symbols = len(arrivals.lines), arrivals.symbols
        if arrivals.seconds is None and self._needs_times:
            raise InputError("the input has no times, which the model needs. Give --time")
        is_plain, columns = arrivals.marks == PLAIN, [*arrivals.attributes, symbols]
        inputs = np.empty((n_events, len(columns)), np.int64)
        for i, column in enumerate(columns):
            counts = np.bincount(column.codes[is_plain] + 1, minlength=len(column.values) + 1)
            codes = list(map(self._code, column.values, counts[1:].tolist()))
            inputs[:, i] = column.spread(codes, ABSENT)
        self._notices.n_unseen += int(np.count_nonzero((inputs == ABSENT)[:, -1] & is_plain))
        progress = symbols.spread(list(map(self._is_progress, symbols.values)), False, bool)
        seconds = np.full(n_events, time.time()) if arrivals.seconds is None else arrivals.seconds
        marks = arrivals.marks.astype(np.int32)
        marks[self._is_dropped(marks)] = CLOCK_ONLY
        values = self._values(arrivals.values, marks, seconds)
        self._notices.n_events += n_events
        return Batch(inputs, marks, np.array(seconds, float), values, progress & is_plain)

    def one(self, symbol: Any, seconds: float, values: Mapping[str, Any] | None) -> Batch:
        if not isinstance(values, Mapping | None):
            raise InputError(f"values must map columns to values, not {quoted(values)}")
        names = list(self._latches.registers.columns)
        if names and values is None:
            self._notices.tell_once(f"the rules test {listed(names)}: pass them as values=")
        columns = {name: self._column(name, values or {}) for name in names}
        mark = self._mark_of(symbol)
        code = self._code(symbol, mark == PLAIN)
        self._notices.n_unseen += code == ABSENT and mark == PLAIN
        self._notices.n_events += 1
        progress = np.array([mark == PLAIN and self._is_progress(symbol)])
        marks = np.array([CLOCK_ONLY if self._is_dropped(mark) else mark], np.int32)
        inputs = np.array([[code]], np.int64)
        times = np.array([seconds])
        return Batch(inputs, marks, times, self._values(columns, marks, times), progress)

    def no_event(self, seconds: float) -> Batch:
        inputs, marks = np.full((1, 1), ABSENT, np.int64), np.array([CLOCK_ONLY], np.int32)
        return Batch(inputs, marks, np.array([seconds]), _NO_VALUES, np.zeros(1, bool))

    def _is_dropped(self, marks: Any) -> Any:
        return (marks == IGNORED) & self._drops_ignored | (marks >= OUTCOME) & self._drops_outcomes

    def _values(
        self, columns: Mapping[str, Column], marks: np.ndarray, seconds: np.ndarray
    ) -> np.ndarray:
        if not self._latches.registers.sources:
            return _NO_VALUES
        values = self._latches.values(Events((), marks, np.zeros(1, np.int64), seconds, columns))
        return np.hstack([values, np.full((len(values), 1), np.nan)])

    def _code(self, symbol: Any, count: int) -> int:
        code = self._codes.get(symbol, ABSENT)
        if code == ABSENT and count:
            self._notices.count_unseen(symbol, count)
        return code

    def _leads_to_point(self, symbol: Any) -> bool:
        if self._schema.at_event is None:
            return self._schema.at_step is not None
        return bool(are_named((symbol,), self._schema.at_event, self._schema)[0])

    def _column(self, name: str, values: Mapping[str, Any]) -> Column:
        key = name if name in values else find_column(name, list(map(str, values)))
        kind, value = self._schema.use.get(name, "numbers"), values.get(key or name)
        if value is None or (kind != "categories" and type(value) in (int, float)):
            number = np.nan if value is None or not abs(value) < 1e308 else value
            return Column(np.array([number], float))
        column = as_values(cell := pl.Series([as_text(value)], dtype=pl.String), kind)
        if kind != "categories" and np.isnan(column.values[0]) and is_filled(cell)[0]:
            self._notices.tell_once(f"text in {quoted(name)}, which holds numbers, is missing")
        return column
