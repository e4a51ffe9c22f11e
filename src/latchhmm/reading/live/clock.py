"""The times of a live log. Their style is settled once, and then holds."""

import math
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.cells import as_text, tidy
from latchhmm.reading.coding import FEW
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times import YEAR, Times, read_dates, read_times
from latchhmm.reading.timestamps import DATE_ORDERS, read_moment
from latchhmm.words import quoted


def seconds_of(time: Any, schema: LogSchema) -> float:
    """One time that a caller gives: a datetime, its text, or seconds."""
    if isinstance(time, Real) and math.isfinite(time):
        return float(time)
    text = tidy(as_text(time))
    styles = [*filter(None, [schema.time_format, schema.date_order])]
    for attempt in [*([style] for style in styles), DATE_ORDERS]:
        moments = {read_moment(text, style) for style in attempt}
        if len(readings := {m.whole + m.fraction for m in moments if m}) == 1:
            return readings.pop()
    raise InputError(f"{quoted(time)} is not a time, or could be day first or month first")


class Clock:
    def __init__(self, schema: LogSchema, options: Options) -> None:
        self.latest: float | None = None  # of times that name no year
        self.is_dated = True
        self._style = options.settings.get("time_format")
        is_order = schema.time_format in DATE_ORDERS
        self._usual_order = schema.time_format if is_order else schema.date_order
        self._usual_style = None if is_order else schema.time_format
        self._has_seen_dates = False

    def read(self, column: pl.Series) -> list[Times]:
        """Every reading that is still possible, as `read_times` gives them."""
        if self._has_seen_dates and len(column) <= FEW and (times := self._read_few(column)):
            return [times]
        if self._style:
            readings = read_times(column, self._style)
        elif self._has_seen_dates:
            readings = read_dates(column, self._usual_order)
        else:
            readings = read_times(column, self._usual_style, self._usual_order)
            if self._usual_style and np.isnan(readings[0].seconds).all():
                readings = read_times(column, None, self._usual_order)
        parts = readings[0].parts
        if len(rows := np.flatnonzero(~np.isnan(parts[0]))):
            self._style = self._style or (readings[0].style if len(readings) == 1 else None)
            self._has_seen_dates, self.is_dated = True, readings[0].is_dated
            if not parts[4, rows[0]]:
                self._carry_year(parts[0], rows)
        return readings

    def _read_few(self, column: pl.Series) -> Times | None:
        """The quick way for a few full times that can be read in one way only."""
        styles, moments = [self._style] if self._style else DATE_ORDERS, []
        for text in map(as_text, column):
            moment, *others = {read_moment(text.strip(), style) for style in styles}
            if others or not (moment and moment.has_date and moment.has_year):
                return None
            moments.append(moment)
        return Times(np.array(moments, float).T, self._style)

    def _carry_year(self, seconds: np.ndarray, rows: np.ndarray) -> None:
        if self.latest is not None:
            seconds += YEAR * round((self.latest - seconds[rows[0]]) / YEAR)
        self.latest = float(seconds[rows[-1]])
