"""The times of one log, read in one go or piece by piece. Their style, once settled, holds.

Nothing is sorted by part of a time. What lacks a year or a date gets it from the order of the rows.
"""

import math
import re
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.decoding.coding import texts
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.parsing import SPREADSHEET_1970, read_dates, read_times
from latchhmm.reading.times.seconds import (
    DATE_ORDERS,
    DAY,
    HAS_DATE,
    HAS_YEAR,
    ONE_DAY,
    Times,
    describe_style,
)
from latchhmm.reading.times.shapes import STAND_IN_YEAR
from latchhmm.reading.times.zones import check_zone, in_zone
from latchhmm.words import quoted

YEAR = 366 * DAY  # the stand-in's
LATE_DAYS = 31 * DAY  # A line with no year may be this late. An earlier date is next year's.
LATE_SECONDS = 60  # The same, for a line with no date.
_LEAP_DAY = 59  # counted from 0


class Clock:
    def __init__(self, schema: LogSchema, options: Options, *, is_live: bool = False) -> None:
        self.latest: float | None = None  # of times that name no year
        self.parts = 0  # that the times so far have had; none if they are plain numbers
        self.is_dated = True
        self.is_live = is_live
        self._is_running = is_live or schema.raw  # Such rows were written in order of time.
        self._is_settled = False
        check_zone(schema.timezone)
        self._zone = schema.timezone
        self._style = style = schema.time_format
        self._usual_order = style if style in DATE_ORDERS else _order_in(style) or schema.date_order
        # A style gives way if it was meant for another file, or for less than the whole time.
        is_completed = schema.raw or len(schema.time) > len(options.settings.get("time", "1"))
        is_pattern = "%" in (style or "")
        self._is_firm = "time_format" in options.settings and not (is_pattern and is_completed)
        if not self._is_firm and style in DATE_ORDERS:
            self._style = None

    def read(self, column: pl.Series, files: np.ndarray | None = None) -> list[Times]:
        """Every reading that is still possible. `files` is the number of each row's file."""
        if self._is_settled and not self._style and not column.dtype.is_temporal():
            readings = read_dates(column, DATE_ORDERS, self._usual_order)
        else:
            readings = read_times(column, self._style, self._usual_order)
        if np.isnan(readings[0].whole).all():
            if self._is_firm or not self._style:
                return readings
            readings = read_times(column, None, self._usual_order)
            if np.isnan(readings[0].whole).all():
                return readings
            self._style = None
        self._style = self._style or (readings[0].style if len(readings) == 1 else None)
        self._is_settled = self._is_firm = True
        self.is_dated = readings[0].is_dated
        rivals = [copy(self)._completed(times, files) for times in readings[1:]]
        readings = [self._completed(readings[0], files), *rivals]
        readings = [in_zone(times, self._zone) for times in readings]
        self.parts |= readings[0].known_parts
        return readings

    def _completed(self, times: Times, files: np.ndarray | None) -> Times:
        if (times.parts & HAS_YEAR).all():
            return times
        times.parts[np.isnan(times.whole)] = 0
        whole = times.whole.copy()
        for part in HAS_DATE, HAS_YEAR:  # Rows that say less than the others cannot be ordered.
            whole[(times.parts & part == 0) & times.has(part)] = np.nan
        rows = np.flatnonzero(~np.isnan(whole))
        starts = rows[:0] if files is None else np.flatnonzero(np.diff(files[rows])) + 1
        if len(rows) and not times.has(HAS_YEAR):
            if times.has(HAS_DATE):
                whole[rows] = self._with_years(whole[rows], starts)
            elif self._is_running and self._style != ONE_DAY:
                whole[rows] = self._with_days(whole[rows])
            self.latest = float(whole[rows[-1]])
        return replace(times, whole=whole)

    def _with_days(self, seconds: np.ndarray) -> np.ndarray:
        days, previous = divmod(seconds[0] if self.latest is None else self.latest, DAY)
        steps = np.diff(seconds, prepend=previous)
        return seconds + DAY * (days + np.cumsum(_turns(steps, DAY, LATE_SECONDS, LATE_SECONDS)))

    def _with_years(self, seconds: np.ndarray, file_starts: np.ndarray) -> np.ndarray:
        into = seconds - _new_year(STAND_IN_YEAR)
        year = STAND_IN_YEAR
        previous = into[0]
        if self.latest is not None:
            year = 1970 + np.datetime64(int(self.latest), "s").astype("M8[Y]").astype(int)
            previous = self.latest - _new_year(year)
        steps = np.diff(into, prepend=previous)
        sign = -1 if np.count_nonzero(steps < 0) > 2 + 4 * np.count_nonzero(steps > 0) else 1
        back = LATE_DAYS if self._is_running else YEAR / 2
        turns = sign * _turns(sign * steps, YEAR, back, LATE_DAYS)
        turns[file_starts] = -np.round(steps[file_starts] / YEAR)  # Files come in any order.
        years = year + np.cumsum(turns)
        if self.latest is None:  # February has a 29th day only if the log says so.
            leap = into // DAY == _LEAP_DAY
            early = into // DAY < _LEAP_DAY
            years += year - years[leap][0] if leap.any() else (years[early] == year).any()
        is_short = _new_year(years + 1) - _new_year(years) < YEAR
        lacks_leap_day = is_short & (into // DAY > _LEAP_DAY)
        return _new_year(years) + np.where(lacks_leap_day, into - DAY, into)


def _turns(steps: np.ndarray, period: int, back: float, ahead: float) -> np.ndarray:
    """1 at a step into the next period, and -1 at a late row of the last."""
    return (steps < -back).astype(np.int64) - (steps > period - ahead)


def _new_year(year: Any) -> Any:
    return (np.asarray(year, np.int64) - 1970).astype("M8[Y]").astype("M8[s]").astype(np.int64)


def _order_in(pattern: str | None) -> str | None:
    first = re.search("%([dmy])", pattern or "")
    return DATE_ORDERS["dmy".index(first[1])] if first else None


def seconds_of(time: Any, schema: LogSchema) -> float:
    """One time that a caller gives: a datetime, its text, or seconds."""
    if isinstance(time, Real) and math.isfinite(time):
        return float(time)
    return float(one_time(time, schema).seconds[0])


def utc_offset_of(time: Any, schema: LogSchema) -> float:
    """How far the local clock is ahead of `seconds_of` that time."""
    if isinstance(time, Real) and schema.timezone is None:
        return 0.0
    offsets = one_time(time, schema).offsets
    return 0.0 if offsets is None else float(offsets[0])


def one_time(time: Any, schema: LogSchema) -> Times:
    cell = pl.Series([tidy(as_text(time))], dtype=pl.String)
    style = "seconds" if isinstance(time, Real) else schema.time_format
    readings = read_times(cell, style, schema.date_order)
    if style and math.isnan(readings[0].whole[0]):
        readings = read_dates(cell, DATE_ORDERS, schema.date_order)
    if len(readings) > 1 or math.isnan(readings[0].whole[0]):
        raise InputError(f"{quoted(time)} is not a time, or could be day first or month first")
    return in_zone(readings[0], schema.timezone)


def may_be_spreadsheet_days(times: Times) -> bool:
    """A date that lost its format in a spreadsheet is a count of days, such as 45361.92."""
    if times.style != "seconds" or not len(numbers := times.seconds[~np.isnan(times.seconds)]):
        return False
    return SPREADSHEET_1970 <= numbers.min() <= numbers.max() <= SPREADSHEET_1970 + 100 * 365


def unreadable(cell: pl.Series, column: str, others: Times) -> str:
    """Why a row has no time."""
    if not (values := texts(cell).values):
        return f"no time in column {quoted(column)} (--no-time keeps the order of the file)"
    how = describe_style(others)
    return (
        f"cannot read {quoted(values[0])} in column {quoted(column)} as a time like the others "
        f"({how + '; ' if how else ''}--time-format sets the style, and --no-time keeps the "
        "order of the file)"
    )
