"""What follows when a rule first holds. It adds up over shards that share no group."""

from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.contrast import Units
from latchhmm.forecast.evidence.significance import Z_95, Estimate, kish, t_95
from latchhmm.stored import Record

Size = Annotated[float, Meta(ge=0, le=1e100)]
Sum = Annotated[float, Meta(ge=-1e100, le=1e100)]

_CLEARLY = 1.5  # standard errors


class Rate(Record):
    """Sums over the moments at which a rule first holds."""

    cases: Size
    total: Sum  # the cases of the rule's class, or the sum of their numbers
    usual: Sum  # the share, or the mean, among all cases at their stages
    clumping: Size  # the sum of the squared sizes of their blocks, or more if units differ
    squares: Size | None = None  # of numbers
    seconds_ahead: Size | None = None  # the median warning, where the outcome did come
    steps_ahead: Size | None = None
    crowding: Size = 1.0  # the design effect of how often it holds, where units or periods differ
    luck: Sum = 0.0  # see `Verdict.luck`

    @classmethod
    def of(cls, cohort: Cohort, holds: np.ndarray, label: int, is_claimed: bool = True) -> Self:
        """Only one that `is_claimed` allows for the units that cases belong to, which is slow."""
        examples, rows = cohort.examples, cohort.onsets(holds)
        weights, targets = cohort.copies[rows], examples.targets[rows]
        values = targets == label if examples.classes else targets
        compared = rows if len(rows) else slice(None)
        rate = cls(
            float(weights.sum()),
            float(weights @ values),
            float(np.average(cohort.usual[compared, label], weights=cohort.copies[compared])),
            cohort.blocks.variance(weights, rows),
            None if examples.classes else float(weights @ values**2),
        )
        if examples.classes and examples.seconds_left is not None:
            rate.seconds_ahead = median(examples.seconds_left[rows[values]])
        if examples.classes and examples.steps_left is not None:
            steps = median(examples.steps_left[rows[values]])
            rate.steps_ahead = None if steps is None else steps + 1
        if is_claimed and len(rows):
            dependence, errors = cohort.dependence, values - rate.total / rate.cases
            by_blocks = rate.clumping / rate.cases
            factor = _widening(errors * weights**0.5, dependence.owners, rows, by_blocks)
            rate.clumping = rate.cases * factor
            if not examples.question.has_stage:
                units = [*dependence.owners, *dependence.calendar]
                rate.crowding = _widening(holds - holds.mean(), units, np.arange(len(holds)), 1.0)
        return rate

    @classmethod
    def of_counts(cls, own: np.ndarray, everywhere: np.ndarray, label: int) -> Self:
        """From the (classes,) independent cases in which it holds, and all that there are."""
        cases = float(own.sum())
        return cls(cases, float(own[label]), float(everywhere[label] / everywhere.sum()), cases)

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(
            self.cases + other.cases,
            self.total + other.total,
            mixed((self.usual, self.cases), (other.usual, other.cases)) or self.usual,
            self.clumping + other.clumping,
            None if self.squares is None else self.squares + (other.squares or 0.0),
            mixed((self.seconds_ahead, self.total), (other.seconds_ahead, other.total)),
            mixed((self.steps_ahead, self.total), (other.steps_ahead, other.total)),
            max(self.crowding, other.crowding),
        )

    def others(self, n_cases: float) -> "Rate":
        """The rest of so many independent cases, each of which was judged once."""
        cases = max(n_cases - self.cases, 0.0)
        return Rate(cases, min(max(self.usual * n_cases - self.total, 0), cases), self.usual, cases)

    @property
    def share(self) -> float | None:
        """Of the rule's class, or the mean of the number."""
        return self.total / self.cases if self.cases >= 0.5 else None

    @property
    def sample(self) -> Estimate:
        return kish(self.cases, self.total, self.clumping, self.squares)

    @property
    def interval(self) -> tuple[float, float]:
        """95%, for fresh cases. A rule that was chosen for its rate may owe some of it to luck."""
        low, high = self.sample.interval
        far_low, far_high = self.sample.interval_at(Z_95 + abs(self.luck))
        if self.luck > 0:
            return max(far_low, min(low, self.usual)), high
        return low, min(far_high, max(high, self.usual))


def _widening(terms: np.ndarray, units: list[Units], rows: np.ndarray, least: float) -> float:
    """The factor by which units widen the variance of a sum of centred terms, if that is clearly
    more than `least`. Otherwise chance would widen half of all intervals."""
    widest, squares = least, float(terms @ terms)
    for one in units if squares > 1e-12 else ():
        keys = one.of[rows]
        totals, own = np.bincount(keys, terms), np.bincount(keys, terms**2)
        n_units = float(own.sum() ** 2 / (own @ own))
        if n_units > 1.5:
            factor = float(totals @ totals) / squares * n_units / (n_units - 1)
            if factor > least * (1 + _CLEARLY * (2 / (n_units - 1)) ** 0.5):
                widest = max(widest, factor * (t_95(n_units - 1) / Z_95) ** 2)
    return widest


def median(values: np.ndarray) -> float | None:
    """Of those that are known: neither NaN nor negative."""
    known = np.sort(values[values >= 0])
    return float(known[(len(known) - 1) // 2]) if len(known) else None


def mixed(*parts: tuple[float | None, float]) -> float | None:
    """The weighted mean of those that are known. Shards are alike, so it serves for medians too."""
    known = [(value, weight) for value, weight in parts if value is not None and weight > 0]
    return sum(v * w for v, w in known) / sum(w for _, w in known) if known else None
