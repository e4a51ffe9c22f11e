"""Each row's time: when it was complete, how long it took, and where it goes if it has none."""

from copy import copy
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import PADDING
from latchhmm.reading.decoding.coding import as_strings
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import Clock, may_be_spreadsheet_days, unreadable
from latchhmm.reading.times.intervals import without_placeholders
from latchhmm.reading.times.seconds import NO_TIME, Times
from latchhmm.words import quoted


class RowTimes(NamedTuple):
    readings: list[Times]  # several if the dates are ambiguous
    written: pl.Series
    is_timeless: np.ndarray  # (rows,)
    durations: np.ndarray | None = None  # (rows,) NaN without both a start and a completion


def read_row_times(stack: Stack, schema: LogSchema, clock: Clock) -> RowTimes:
    """A row whose time cannot be read is rejected. One with only a start is timed by that."""
    written = stack.column("time")
    name = " ".join(schema.time)
    begun = stack.column("start") if schema.start else None
    if begun is not None:
        begun, written = without_placeholders(begun), without_placeholders(written)
        if begun.dtype != written.dtype:
            begun, written = as_strings(begun), as_strings(written)
        has_completion = ~_are_empty(written)
        written = written.zip_with(pl.Series(has_completion), begun)
    latest = clock.latest
    readings = clock.read(written, stack.files)
    is_measured = schema.durations and not schema.time_format and not clock.is_live
    if is_measured and may_be_spreadsheet_days(readings[0]):
        raise InputError(
            f"the numbers in column {quoted(name)} could be seconds or a spreadsheet's days, which "
            "changes how far apart events are. Give --time-format seconds or spreadsheet"
        )
    is_unread = np.isnan(readings[0].seconds)
    is_timeless = np.zeros(len(written), bool)
    if is_unread.any() and not schema.raw and (clock.is_live or not is_unread.all()):
        is_timeless = _are_empty(written)
    _reject(stack, is_unread & ~is_timeless, written, name, readings[0])
    if begun is None:
        return RowTimes(readings, written, is_timeless)

    start_clock = copy(clock)
    start_clock.latest = latest
    rivals = start_clock.read(begun, stack.files)
    starts = next((times for times in rivals if times.style == readings[0].style), rivals[0])
    is_unread = np.isnan(starts.seconds) & ~_are_empty(begun)
    _reject(stack, is_unread, begun, " ".join(schema.start), starts)
    durations = np.where(has_completion, readings[0].seconds - starts.seconds, np.nan)
    return RowTimes(readings, written, is_timeless, durations)


def _are_empty(column: pl.Series) -> np.ndarray:
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    return column.str.strip_chars(PADDING).is_in(NO_TIME).fill_null(True).to_numpy()


def _reject(stack: Stack, bad: np.ndarray, column: pl.Series, name: str, others: Times) -> None:
    stack.reject(bad, lambda row: unreadable(column[row : row + 1], name, others))


def first_of_case(stack: Stack, times: Times, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, the earliest usable row of its case, or itself if there is none."""
    case = stack.cases.codes
    usable = np.flatnonzero(stack.usable & stack.is_event)
    earliest = np.full(len(stack.cases.values) + 1, np.inf)
    np.minimum.at(earliest, case[usable], times.seconds[usable])
    firsts = usable[times.seconds[usable] == earliest[case[usable]]]
    first = np.full(len(earliest), -1)
    first[case[firsts]] = firsts
    return np.where(first[case[rows]] < 0, rows, first[case[rows]])
