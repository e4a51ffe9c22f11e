"""A test of one number, category or event against constants."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

TIME_MARGIN = 5e-7
"""Seconds. Times are exact to a microsecond, and their differences in floating point are not."""

OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}


class Comparison(Struct, frozen=True, forbid_unknown_fields=True):
    """A test of a number against a threshold, or of a category or an event against a list.

    What is unknown passes no comparison. "known" passes all else, and "not in" is only for a
    trigger's `only`, since a test of a latch can be negated.
    """

    operator: Literal[">", ">=", "<", "<=", "in", "not in", "known"]
    threshold: float = 0.0
    among: tuple[str | int, ...] = ()

    @property
    def has_threshold(self) -> bool:
        return self.operator in OPPOSITES

    def bounds(self, margin: float = 0.0) -> tuple[float, float]:
        """The least and the most that pass. What is within `margin` equals the threshold."""
        low, high = self.threshold - margin, self.threshold + margin
        return {
            ">": (math.nextafter(high, math.inf), math.inf),
            ">=": (low, math.inf),
            "<": (-math.inf, math.nextafter(low, -math.inf)),
            "<=": (-math.inf, high),
        }.get(self.operator, (-math.inf, math.inf))

    def passes(self, number: float) -> bool:
        low, high = self.bounds()
        return low <= number <= high

    def opposite(self) -> "Comparison":
        """Of one with a threshold: what every other known number passes."""
        return replace(self, operator=OPPOSITES[self.operator])


KNOWN = Comparison("known")


def tightest(comparisons: Sequence[Comparison]) -> tuple[Comparison | None, Comparison | None]:
    """The lower and the upper bound that decide, among comparisons with thresholds."""
    lower = [one for one in comparisons if one.operator in (">", ">=")]
    upper = [one for one in comparisons if one.operator in ("<", "<=")]
    return (
        max(lower, key=Comparison.bounds, default=None),
        min(upper, key=Comparison.bounds, default=None),
    )
