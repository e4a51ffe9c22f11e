"""What follows when a rule first holds, and whether that differs from other cases at that stage.

Both add up over shards that share no group.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.significance import Sample, kish, p_higher
from latchhmm.stored import Record

Size = Annotated[float, Meta(ge=0, le=1e100)]
Sum = Annotated[float, Meta(ge=-1e100, le=1e100)]


class Rate(Record):
    """Sums over the moments at which a rule first holds."""

    cases: Size
    total: Sum  # the cases of the rule's class, or the sum of their numbers
    usual: Sum  # the share, or the mean, among all cases at their stages
    clumping: Size  # the sum of the squared sizes of their blocks
    squares: Size | None = None  # of numbers
    seconds_ahead: Size | None = None  # the median warning, where the outcome did come
    steps_ahead: Size | None = None

    @classmethod
    def of(cls, cohort: Cohort, holds: np.ndarray, label: int) -> Self:
        examples, rows = cohort.examples, cohort.onsets(holds)
        weights, targets = cohort.copies[rows], examples.targets[rows]
        compared = rows if len(rows) else slice(None)
        values = targets == label if examples.classes else targets
        seconds, steps = (
            median(left[rows[values]]) if examples.classes and left is not None else None
            for left in (examples.seconds_left, examples.steps_left)
        )
        return cls(
            float(weights.sum()),
            float(weights @ values),
            float(np.average(cohort.usual[compared, label], weights=cohort.copies[compared])),
            cohort.blocks.variance(weights, rows),
            None if examples.classes else float(weights @ values**2),
            seconds,
            None if steps is None else steps + 1,
        )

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
    def sample(self) -> Sample:
        return kish(self.cases, self.total, self.clumping, self.squares)


class Contrast(NamedTuple):
    """Those moments, and the ones at which the rule does not hold. Mantel and Haenszel's weights
    give both sides the same mix of stages."""

    sums: np.ndarray  # (sides, 4): of the weights, the values, the clumping and the squares
    variance: float  # of the difference between their totals, from how the groups differ

    @classmethod
    def of(cls, cohort: Cohort, strata: np.ndarray, holds: np.ndarray, label: int) -> Self:
        values, starts = cohort.values(label), np.zeros(len(holds), bool)
        starts[cohort.onsets(holds)] = True
        sides = np.array([cohort.copies * starts, cohort.weights * ~holds])
        sizes = np.array([np.bincount(strata, side) for side in sides])
        sides *= (sizes[::-1] / np.maximum(sizes.sum(axis=0), 1e-300))[:, strata]
        sums = np.array(
            [(w.sum(), w @ values, cohort.blocks.variance(w), w @ values**2) for w in sides]
        )
        errors = sides * (values - (sums[:, 1] / np.maximum(sums[:, 0], 1e-300))[:, None])
        return cls(sums, cohort.groups.variance(errors[0] - errors[1]))

    def __add__(self, other: "Contrast") -> "Contrast":  # type: ignore[override]
        return Contrast(self.sums + other.sums, self.variance + other.variance)

    def p_value(self, raises: bool, is_share: bool) -> float:
        """One-sided. A block counts as one case, or as less if groups differ more than that."""
        samples = [kish(*row) for row in self.sums.tolist()]
        by_blocks = float(self.sums[:, 2] @ [sample.variance for sample in samples])
        design_effect = max(self.variance / by_blocks, 1.0) if by_blocks > 1e-12 else 1.0
        picked, others = (
            Sample(mean, size / design_effect, None if is_share else variance)
            for mean, size, variance in samples
        )
        return p_higher(picked, others) if raises else p_higher(others, picked)


def median(values: np.ndarray) -> float | None:
    """Of those that are known: neither NaN nor negative."""
    known = np.sort(values[values >= 0])
    return float(known[(len(known) - 1) // 2]) if len(known) else None


def mixed(*parts: tuple[float | None, float]) -> float | None:
    """The weighted mean of those that are known. Shards are alike, so it serves for medians too."""
    known = [(value, weight) for value, weight in parts if value is not None and weight > 0]
    return sum(v * w for v, w in known) / sum(w for _, w in known) if known else None
