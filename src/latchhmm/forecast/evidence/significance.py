"""Telling a difference from chance. Counts may be fractions, as effective sample sizes are."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

LEVEL = 0.01
"""The chance of any false claim, among all that are tried together."""

Z_95 = 1.959963984540054
_BIAS_OF_A_CUT = 0.5  # standard errors
_MOST_TERMS = 100_000  # of a tail, by when they are far below its rounding error


class Estimate(NamedTuple):
    mean: float
    size: float  # how many independent cases it is worth
    variance: float | None = None  # of a number, as its mean squared deviation; None for a share

    @property
    def interval(self) -> tuple[float, float]:
        """95%"""
        return self.interval_at(Z_95)

    def interval_at(self, z: float) -> tuple[float, float]:
        if self.variance is None:
            return interval(self.mean * self.size, self.size, z)
        freedom = max(self.size - 1, 1.0)
        half = z / Z_95 * t_95(freedom) * math.sqrt(self.variance / freedom)
        return self.mean - half, self.mean + half


def kish(weight: float, total: float, clumping: float, squares: float | None = None) -> Estimate:
    """From weighted sums. `clumping` is that of the squared weights of independent blocks."""
    if min(weight, clumping) <= 1e-12:
        return Estimate(0.0, 0.0, None if squares is None else 0.0)
    mean = total / weight
    variance = None if squares is None else max(squares / weight - mean**2, 0.0)
    return Estimate(mean, weight**2 / clumping, variance)


def interval(hits: float, cases: float, z: float = Z_95) -> tuple[float, float]:
    """Wilson's interval for a share."""
    centre = (hits + z * z / 2) / (cases + z * z)
    spread = max(hits * (cases - hits), 0.0) / cases if cases else 0.0
    half = z * (spread + z * z / 4) ** 0.5 / (cases + z * z)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def p_higher(one: Estimate, other: Estimate) -> float:
    """The chance that `one` would lie this far above `other`, were they drawn alike."""
    if one.mean <= other.mean or min(one.size, other.size) <= 0:
        return 1.0
    if one.variance is None or other.variance is None:
        high, low = min(one.mean, 1.0), max(other.mean, 0.0)
        return fisher(
            high * one.size, (1 - high) * one.size, low * other.size, (1 - low) * other.size
        )
    # A few cases may agree by chance, so neither is taken to vary less than both together.
    pooled = (one.variance * one.size + other.variance * other.size) / (one.size + other.size)
    error = sum(max(sample.variance or 0.0, pooled) / sample.size for sample in (one, other))
    freedom = min(one.size, other.size) - 1
    if freedom < 1:
        return 1.0
    t_squared = (one.mean - other.mean) ** 2 / (error + 1e-18 * (one.mean**2 + other.mean**2))
    return math.erfc(t_as_normal(t_squared, freedom) / math.sqrt(2)) / 2


def t_as_normal(t_squared: float, freedom: float) -> float:
    """The normal deviate whose tail is about that of Student's t."""
    if math.isinf(freedom):
        return math.sqrt(t_squared)
    return math.sqrt((freedom - 0.5) * math.log1p(t_squared / freedom))


def t_95(freedom: float) -> float:
    """Student's t is within this 95% of the time. The angle whose tangent is t / sqrt(freedom) has
    the density cos^(freedom - 1), which is summed here since a fit imports no SciPy."""
    freedom = min(freedom, 1e6)
    edges = np.linspace(0, min(math.pi / 2, 8 / math.sqrt(freedom)), 1001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def fisher(a: float, b: float, c: float, d: float) -> float:
    """Fisher's exact test: the chance of `a` or more in [[a, b], [c, d]], given its margins."""
    margins = sum(math.lgamma(n + 1) for n in (a + b, c + d, a + c, b + d))
    log_first = margins - sum(math.lgamma(n + 1) for n in (a, b, c, d, a + b + c + d))
    k = np.arange(min(math.ceil(min(b, c)), _MOST_TERMS))
    ratios = (b - k) * (c - k) / ((a + k + 1) * (d + k + 1))
    return min(math.exp(log_first) * (1 + float(np.cumprod(ratios).sum())), 1.0)


def threshold(level: float) -> float:
    """The z whose two-sided p-value is `level`."""
    return -NormalDist().inv_cdf(max(level, 1e-300) / 2)


def luck(z: float, level: float, n_cuts: int) -> float:
    """Standard errors by which a 95% interval must reach further towards no effect, for a rule
    that is printed only because its `z` had a p-value under `level`.

    The lower limit is that of a normal truncated at the threshold, or where that is lower, the
    limit that holds for all rules at once. Each threshold or list that was fitted adds its bias.
    """
    least = threshold(level)

    def tail(x: float) -> float:
        return math.erfc(x / math.sqrt(2))

    margin = max(z - least, 0.0)
    reaches = np.linspace(Z_95, max(least, Z_95), 50).tolist()
    reach = next((x for x in reaches if tail(x) < 0.02501 * tail(x - margin)), reaches[-1])
    return min(reach + _BIAS_OF_A_CUT * math.sqrt(n_cuts), reaches[-1]) - Z_95


def holm(p_values: np.ndarray) -> np.ndarray:
    """Which are significant, with a chance of `LEVEL` that any is so falsely."""
    order = np.argsort(p_values, kind="stable")
    passes = p_values[order] * np.arange(len(order), 0, -1) <= LEVEL
    return np.logical_and.accumulate(passes)[np.argsort(order)]
