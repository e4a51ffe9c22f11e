"""Limits on a quantity that varies, such as a count, a wait or an amount.

Some case is always the slowest, so passing a limit is no surprise merely because it is rare.
A limit is believed only as far as it lies beyond the bulk, by a tail that falls as the square.
"""

import math
from typing import NamedTuple

import numpy as np

BULK = 0.9
"""The quantile at which the tail begins. Its distance from the median is the spread."""

NEAR, FAR = (1.0, 1.4, 2.0, 3.2), (10.0, 100.0)
"""The distances of limits from the median, in spreads."""

_SLACK = 0.25
_TIME_UNITS = 86400, 3600, 60


class Limit(NamedTuple):
    value: float
    stake: float  # over the cases beyond it, this is how rare it was seen to be
    ceiling: float  # one in how many cases a heavy tail would put beyond it


def median_and_spread(values: np.ndarray) -> tuple[float, float]:
    median, bulk = np.quantile(values, [0.5, BULK], method="lower")
    return float(median), float(bulk - median)


def upper_limits(
    median: float, spread: float, n_cases: int, distances: tuple[float, ...] = NEAR + FAR
) -> list[Limit]:
    """No count of cases can show how rare the furthest ones are, so their stake grows."""
    return [
        Limit(median + far * spread, n_cases * max(far / FAR[0], 1.0), ceiling_at(far))
        for far in distances
    ]


def ceiling_at(distance: float) -> float:
    """One in how many cases a heavy tail would put beyond so many spreads."""
    return distance**2 / (1 - BULK)


def is_informative(limit: float, values: np.ndarray) -> bool:
    """A limit far above all that was seen may score a case, but tells a reader nothing."""
    largest = float(values.max())
    return limit <= largest + _SLACK * abs(largest)


def rounded_up(number: float, spread: float) -> float:
    """To two digits, or as many more as it takes to stay within about half the spread."""
    step = 10.0 ** math.floor(math.log10(min(abs(number) / 10 or spread, spread / 2)))
    return float(f"{math.ceil(round(number / step, 9)) * step:.12g}")


def duration_rounded_up(seconds: float, spread: float) -> float:
    """The same, in whole days, hours or minutes if it is long."""
    for unit in _TIME_UNITS:
        if seconds >= 4 * unit and spread >= unit:
            return float(unit * math.ceil(rounded_up(seconds / unit, spread / unit)))
    return round(rounded_up(seconds, spread), 6)  # Times are exact to a microsecond.
