"""From events as they were read, or as a caller gave them, to the arrays that the loop takes."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, NEW_EVENT, UTC_OFFSET, Column, Events
from latchhmm.errors import InputError
from latchhmm.forecast.alerting import loop
from latchhmm.forecast.alerting.loop import Batch
from latchhmm.monitor.notices import Notices
from latchhmm.monitor.watched import Watched, spelt
from latchhmm.reading.assembling.judging import are_named
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.decoding.marks import END, IGNORED, OUTCOME, PLAIN, symbol_marker
from latchhmm.reading.decoding.numbers import is_filled
from latchhmm.reading.decoding.values import holds_numbers, values_of
from latchhmm.reading.live.reader import Arrivals
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import utc_offset_of
from latchhmm.words import listed, quoted

_REMEMBERED = 2**12  # symbols


class Encoder:
    """`schema` is the model's own, with any flags laid over it."""

    def __init__(self, watched: Watched, schema: LogSchema, notices: Notices) -> None:
        self._schema, self._notices, self._latches = schema, notices, watched.rows.latches
        self._uses_clock = watched.model.uses_clock
        own = {symbol: code for code, symbol in enumerate(watched.model.input_symbols)}
        # Lines hold text, so an input such as 7 also answers to "7".
        self._codes = {spelt(symbol): code for symbol, code in own.items()} | own
        self._unknown = own.get(NEW_EVENT, ABSENT)
        self._mark_of = lru_cache(_REMEMBERED)(symbol_marker(schema))
        self._is_progress = lru_cache(_REMEMBERED)(self._leads_to_point)
        latches = watched.model.latches
        needs_time = any(one.uses_time and not one.is_current_silence for one in latches)
        self._is_judged_by_age = schema.question.at_age is not None
        self._needs_times = needs_time or self._is_judged_by_age
        self._actions = _actions(schema, self._is_judged_by_age)
        self.width = len(schema.attribute) + 1

    def lines(self, arrivals: Arrivals) -> Batch:
        n_events, symbols = len(arrivals.lines), arrivals.symbols
        if arrivals.seconds is None and self._needs_times:
            raise InputError("the input has no times, which the model needs. Give --time")
        marks = self._actions[np.minimum(arrivals.marks, OUTCOME) - IGNORED]
        is_step = marks == loop.STEP
        inputs = np.empty((n_events, self.width), np.int64)
        for i, column in enumerate([*arrivals.attributes, symbols]):
            counts = np.bincount(column.codes[is_step] + 1, minlength=len(column.values) + 1)
            codes = list(map(self._code, column.values, counts[1:].tolist()))
            inputs[:, i] = column.spread(codes, ABSENT)
        self._notices.n_events += n_events
        self._notices.n_unseen += int(np.count_nonzero((inputs[:, -1] == ABSENT) & is_step))
        progress = symbols.spread(list(map(self._is_progress, symbols.values)), False, bool)
        seconds = np.full(n_events, time.time()) if arrivals.seconds is None else arrivals.seconds
        seconds = np.array(seconds, float)
        values = self._values(arrivals.values, seconds)
        return Batch(inputs, marks, seconds, values, progress & is_step, arrivals.marks >= OUTCOME)

    def one(self, symbol: Any, when: Any, seconds: float, given: Mapping[str, Any] | None) -> Batch:
        """An event from a caller, who gave its time as `when`."""
        if not isinstance(given, Mapping | None):
            raise InputError(f"values must map columns to values, not {quoted(given)}")
        names = list(self._latches.registers.columns)
        if names and given is None:
            self._notices.tell_once(f"the rules test {listed(names)}: pass them as values=")
        columns = {name: self._column(name, given or {}) for name in names}
        if self._uses_clock:
            offset = utc_offset_of(seconds if when is None else when, self._schema)
            columns[UTC_OFFSET] = Column(np.array([offset]))
        mark = self._mark_of(symbol)
        action = self._actions[min(mark, OUTCOME) - IGNORED]
        is_step = bool(action == loop.STEP)
        batch = self.blank(action, np.array([seconds]))
        batch.inputs[0, -1] = code = self._code(symbol, is_step)
        batch.progress[0] = is_step and self._is_progress(symbol)
        batch.is_outcome[0] = mark >= OUTCOME
        self._notices.n_events += 1
        self._notices.n_unseen += is_step and code == ABSENT
        return batch._replace(values=self._values(columns, batch.seconds))

    def blank(self, mark: int, seconds: np.ndarray) -> Batch:
        return Batch.blank(mark, seconds, self.width, len(self._latches.registers.sources))

    def _values(self, columns: Mapping[str, Column], seconds: np.ndarray) -> np.ndarray:
        """An attribute has its row's time, and no value."""
        if self.width > 1:
            seconds = np.repeat(seconds, self.width)
            columns = {name: _after_blanks(one, self.width) for name, one in columns.items()}
        codes = np.zeros(len(seconds), np.int32)
        values = self._latches.values(Events((), codes, np.zeros(1, np.int64), seconds, columns))
        return np.hstack([values, np.full((len(values), 1), np.nan)])

    def _code(self, symbol: Any, count: int) -> int:
        code = self._codes.get(symbol, self._unknown)
        if code == ABSENT and count:
            self._notices.count_unseen(symbol, count)
        return code

    def _leads_to_point(self, symbol: Any) -> bool:
        if self._schema.at_event is None:
            return not self._is_judged_by_age
        return bool(are_named((symbol,), self._schema.at_event, self._schema)[0])

    def _column(self, name: str, values: Mapping[str, Any]) -> Column:
        key = name if name in values else find_column(name, list(map(str, values)))
        value, is_numeric = values.get(key or name), holds_numbers(self._schema, name)
        if value is None:
            return Column(np.array([np.nan]))
        if is_numeric and type(value) in (int, float):
            return Column(np.array([value if abs(value) < 1e308 else np.nan], float))
        cell = pl.Series([as_text(value)], dtype=pl.String)
        column = values_of(cell, self._schema, name)
        if is_numeric and np.isnan(column.values[0]) and is_filled(cell)[0]:
            self._notices.tell_once(f"text in {quoted(name)}, which holds numbers, is missing")
        return column


def _actions(schema: LogSchema, is_judged_by_age: bool) -> np.ndarray:
    """What the loop does with each mark, from IGNORED to OUTCOME."""
    # In a case, an ignored row still brings its attributes and shows that it is not idle.
    starts_late = is_judged_by_age and not schema.attribute
    actions = {
        IGNORED: loop.CLOCK if schema.cuts_streams or starts_late else loop.PING,
        PLAIN: loop.STEP,
        END: loop.END,
        OUTCOME: loop.END,
    }
    if schema.question.recurs:
        actions[OUTCOME] = loop.STEP
    elif schema.question.look_back is not None:
        actions[OUTCOME] = loop.CLOCK
    return np.array([actions[mark] for mark in range(IGNORED, OUTCOME + 1)], np.int8)


def _after_blanks(column: Column, width: int) -> Column:
    values = np.full((len(column.values), width), np.nan)
    values[:, -1] = column.values
    return Column(values.ravel(), column.categories)
