"""Finding the two times of a row that has both an activity's start and its completion."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.reading.decoding.coding import as_strings, texts
from latchhmm.reading.formats.header import name_key
from latchhmm.reading.times.columns import completed
from latchhmm.reading.times.parsing import read_times
from latchhmm.reading.times.parts import joined
from latchhmm.reading.times.seconds import NO_TIME

_TIME_WORDS = "(?:time|stamp|date|datum|zeit|at|on|of|ts|dt|utc|local|ms|unix|nano|fecha|hora|de)*"
_START = re.compile(f"{_TIME_WORDS}(.*?)(?:start(?:ed|ing)?|beginn?|inicio|debut){_TIME_WORDS}")
_COMPLETION = re.compile(
    f"{_TIME_WORDS}(.*?)(?:complet(?:ed?|ion)|end(?:ed?|ing)?|finish(?:ed)?|stop(?:ped)?|fin|done)"
    + _TIME_WORDS
)
_BESIDE_A_START = "timetimestamp", "timestamp"  # as pm4py pairs them with `start_timestamp`
PLACEHOLDER = "^(?:-$|0000-00-00|0001-01-01|9999-12-31)"
_NEVER = 7e9  # A later end, such as 9999-12-31, says that a record is still valid.


class Interval(NamedTuple):
    start: list[str]
    completion: list[str]


def find_interval(sample: pl.DataFrame, names: Sequence[str], time: str | None) -> Interval | None:
    """The columns of both, if the usual column of `time` is one of them, or there is none."""
    names = [name for name in names if not sample[name].dtype.is_nested()]
    starts, completions = _by_subject(_START, names), _by_subject(_COMPLETION, names)
    has_clock = any("time" in name_key(name) for name in starts.get("", []))
    if time and name_key(time) in _BESIDE_A_START and has_clock:
        completions.setdefault("", [time])
    found = []
    for subject in starts.keys() & completions.keys():
        if time is None or time in starts[subject] + completions[subject]:
            sides = starts[subject], completions[subject]
            found.append(
                Interval(*(completed(sample, a, rest, is_named=True) for a, *rest in sides))
            )
    found = [interval for interval in found if _is_in_order(sample, interval)]
    return found[0] if len(found) == 1 else None


def is_start(name: str) -> bool:
    return bool(_START.fullmatch(name_key(name)))


def is_completion(name: str) -> bool:
    return bool(_COMPLETION.fullmatch(name_key(name)))


def are_two_times(sample: pl.DataFrame, names: Sequence[str]) -> bool:
    """Whether each of two columns has a whole time, rather than a part of one."""
    if len(names) != 2 or not all(read_times(sample[name])[0].is_dated for name in names):
        return False
    return bool(np.isnan(read_times(joined([sample[name] for name in names]))[0].whole).all())


def without_placeholders(column: pl.Series) -> pl.Series:
    """What databases write for a start or a completion that has not come is no time."""
    is_placeholder = as_strings(column).str.contains(PLACEHOLDER).fill_null(False)
    return column.clone().scatter(is_placeholder.arg_true(), None)


def _by_subject(pattern: re.Pattern[str], names: Sequence[str]) -> dict[str, list[str]]:
    """`Task Start Date` and `Task Start Time` are the start of `task`."""
    found: dict[str, list[str]] = {}
    for name in names:
        if match := pattern.fullmatch(name_key(name)):
            found.setdefault(match[1], []).append(name)
    return found


def _is_in_order(sample: pl.DataFrame, interval: Interval) -> bool:
    """Whether both hold times, and completions follow their starts."""
    starts, ends = (read_times(joined([sample[name] for name in side])) for side in interval)
    start, end = starts[0], ends[0]
    if any(np.isnan(side.whole).all() for side in (start, end)):  # One may be rarely filled in.
        is_empty = any(set(texts(sample[side[0]]).values) <= set(NO_TIME) for side in interval)
        return is_empty and (start.is_dated or end.is_dated)
    is_named = re.search("time|stamp|date", name_key(interval.start[0]))
    if start.is_dated != end.is_dated or not (start.known_parts or is_named):
        return False  # A plain `start` and `end` may be places.
    if np.nanmax(end.whole) > _NEVER:
        return False
    waits = (one.seconds - other.seconds for one in ends for other in starts)
    return any(np.count_nonzero(wait < 0) <= 0.1 * np.isfinite(wait).sum() for wait in waits)
