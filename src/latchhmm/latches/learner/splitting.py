"""The best test of each latch, from one histogram of the gradient over its bins."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from latchhmm.jit import kernel
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.binning import UNKNOWN, Binned
from latchhmm.latches.learner.settings import CATEGORY_CHARGE, MOST_LISTED, SHARE_CHARGE
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison

_BINS = 256
_TASK_CELLS = 300_000  # Less is not worth waking a thread for.
_ROUNDING = 1e-9  # What is left of a sum, below this, is no moment at all.
_SMOOTHING = 5.0  # of curvature, so that a category of two cases does not head the list
_COPIES = 4  # of the histogram, so that neighbouring rows of one bin do not wait for each other


def saving(slope: np.ndarray, curvature: np.ndarray, damping: float) -> np.ndarray:
    """The nats that a weight of its own would save. A parabola overrates a few surprises, so this
    is Bennett's bound, which is exact for a rare class."""
    slope, curvature = abs(slope), np.maximum(curvature, 0) + damping
    return (curvature + slope) * np.log1p(slope / curvature, dtype=float) - slope


class Price(NamedTuple):
    """What a rule pays for its charge."""

    level: float  # the share of the charge's z-score that is asked for
    share: float = SHARE_CHARGE  # of its gain, for each nat

    def worth(self, gain: Any, charge: Any) -> Any:
        """What rules are ranked by."""
        return gain / (1 + self.share * charge) - self.level**2 * charge


class Term(NamedTuple):
    test: Test
    holds: np.ndarray  # (moments,) bool
    charge: float

    def negated(self) -> "Term":
        test = replace(self.test, holds=not self.test.holds)
        is_plain = test.latch.unit == "count" or test.comparison.operator == "known"
        return Term(test, ~self.holds, self.charge + settings.NEGATION_CHARGES[not is_plain])


@dataclass(frozen=True, eq=False)
class Conjunction:
    terms: tuple[Term, ...] = ()
    inflation: float = 1.0  # when it was added: see `Ensemble.inflation`

    @cached_property
    def rule(self) -> Rule:
        return Rule(tuple(term.test for term in self.terms))

    @cached_property
    def key(self) -> frozenset[Test]:
        return frozenset(term.test for term in self.terms)

    @cached_property
    def holds(self) -> np.ndarray:
        holds = self.terms[0].holds
        for term in self.terms[1:]:
            holds = holds & term.holds
        return holds

    @cached_property
    def partition(self) -> bytes:
        """Equal for those that pick the same moments, or just the others."""
        return np.packbits(self.holds != self.holds[0]).tobytes()

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.holds).astype(np.int32)

    @property
    def charge(self) -> float:
        joins = settings.JOIN_CHARGE * (len(self.terms) - 1)
        return sum(term.charge for term in self.terms) + joins

    @property
    def hurdle(self) -> float:
        """Its charge, in the nats of moments that are not independent."""
        return self.charge * self.inflation

    @property
    def is_exception(self) -> bool:
        """False where it describes the usual case by what it lacks. "No A, and no B" fits as well
        as a rule for A and one for B, and hides both causes."""
        negated = [not term.test.holds for term in self.terms]
        if len(negated) == 1 or not any(negated):
            return True
        return not all(negated) and bool(self.holds.mean() < 0.5)

    def inflated(self, by: float) -> "Conjunction":
        return self if by == self.inflation else Conjunction(self.terms, by)

    def plus(self, term: Term) -> "Conjunction":
        """Without the tests that the new one implies."""
        kept = (old for old in self.terms if (term.holds > old.holds).any())
        return Conjunction((*kept, term))

    def less(self, position: int) -> "Conjunction":
        return Conjunction(self.terms[:position] + self.terms[position + 1 :])


class Scan:
    """Of some features, over the moments that `is_scanned` marks.

    `slopes` is (moments, 2 * scores): the first derivatives, then the second."""

    def __init__(
        self,
        binned: Binned,
        features: np.ndarray,
        is_scanned: np.ndarray,
        slopes: np.ndarray,
        price: Price,
        damping: float,
    ) -> None:
        self.binned, self.features = binned, features
        rows = np.flatnonzero(is_scanned).astype(np.int32)
        self._choices = np.empty((len(features), 3), np.int64)
        self._members = np.empty((len(features), 2 * MOST_LISTED), np.int64)
        gains, width = np.zeros(len(features)), slopes.shape[1]
        if len(rows) < len(slopes):
            slopes = slopes * is_scanned[:, None]
        whole = is_scanned @ slopes

        def scan(part: slice) -> None:
            data = binned.bins, binned.layout, binned.unusual, features[part], rows, slopes
            scratch = np.empty((_COPIES * _BINS, width)), np.array([whole, whole]), np.empty(_BINS)
            results = gains[part], self._choices[part], self._members[part]
            _scan(*data, price.level**2, damping, *scratch, *results)

        size = max(_TASK_CELLS // (len(rows) * width + 1), len(features) // 8) + 1
        binned.workers.map(scan, [slice(k, k + size) for k in range(0, len(features), size)])
        self.gains = gains
        self.worth = price.worth(gains, binned.charges[features])

    def best(self, n: int) -> list[int]:
        order = np.argsort(-self.worth, kind="stable")[:n]
        return order[self.gains[order] > 1e-3].tolist()

    def leaders(self, n: int) -> np.ndarray:
        return self.features[self.best(n)]

    def sides(self, k: int) -> tuple[Term, Term]:
        """The tests for the two sides of the k-th feature's split."""
        binned, f = self.binned, self.features[k]
        (latch, edges, names), bins = binned.features[f], binned.bins[f]
        cut, is_low, has_unknown = self._choices[k].tolist()

        def term(comparison: Comparison, holds: np.ndarray, more: float = 0.0) -> Term:
            return Term(Test(latch, comparison), holds, binned.charges[f] + more)

        def listing(members: list[int]) -> Term:
            is_member = np.zeros(_BINS, bool)
            is_member[members] = True
            comparison = Comparison("in", among=tuple(sorted(names[b - 1] for b in members)))
            return term(
                comparison,
                is_member[bins],
                _category_charge.function(len(names) + 1) * len(members),
            )

        if names:
            members = self._members[k, :cut].tolist()
            if len(names) <= 2 * cut + 1 and not has_unknown and cut < len(names):
                return listing(members), listing([*{*range(1, len(names) + 1)} - {*members}])
            one = listing(members)
        elif cut == UNKNOWN:
            one = term(Comparison("known"), bins > UNKNOWN)
        elif latch.unit == "count":
            n_clauses = (
                2 if latch.after or latch.until or latch.cleared_by else bool(latch.set_by.only)
            )
            more = settings.THRESHOLD_CHARGE / 2 + settings.CLAUSE_CHARGE * n_clauses
            one = term(Comparison(">=", float(edges[cut - 1])), bins > cut, more * (cut > 1))
        else:
            high = term(Comparison(">", float(edges[cut - 1])), bins > cut)
            low = term(Comparison("<=", float(edges[cut - 1])), bins - np.uint8(1) < cut)
            if not has_unknown and binned.look_back is None:
                return high, low
            one = low if is_low or binned.look_back is not None else high
        return one, one.negated()


@kernel
def _category_charge(n_bins: int) -> float:
    return CATEGORY_CHARGE * math.log(n_bins)


@kernel
def _gain(sums: np.ndarray, damping: float) -> float:
    """`saving`, for the part of some moments that `sums[0]` is of the whole in `sums[1]`."""
    gain, n_scores = 0.0, sums.shape[1] // 2
    for k in range(n_scores):
        share = sums[0, n_scores + k] / (sums[1, n_scores + k] + 1e-30)
        slope = abs(sums[0, k] - share * sums[1, k])
        curvature = sums[0, n_scores + k] * (1 - share) + damping
        if slope < curvature:  # Bernstein's bound is close enough here, and needs no logarithm.
            gain += slope * slope / (curvature + slope / 3) / 2
        else:
            gain += (curvature + slope) * math.log1p(slope / curvature) - slope
    return gain


@kernel
def _scan(
    bins: np.ndarray,
    layout: np.ndarray,
    unusual: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    slopes: np.ndarray,
    price: float,
    damping: float,
    histogram: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    gains: np.ndarray,
    choices: np.ndarray,
    members: np.ndarray,
) -> None:
    """`slopes` is zero outside `rows`, and `sums[1]` is its total. A feature that is mostly in one
    bin is visited only where it is not. `choices[k, 2]` says whether it is unknown in any row."""
    width = slopes.shape[1]
    for k in range(len(features)):
        column, about = bins[features[k]], layout[features[k]]
        size, is_category, usual, start, stop = about[0], about[1], about[2], about[3], about[4]
        visited = unusual[start:stop] if start < stop < start + len(rows) else rows
        histogram[: _COPIES * size] = 0
        for i in range(len(visited) * (width == 2)):
            row = np.uint32(visited[i])
            b = np.uint32(i % _COPIES * size + column[row])
            first, second = histogram[b, 0] + slopes[row, 0], histogram[b, 1] + slopes[row, 1]
            histogram[b, 0], histogram[b, 1] = first, second
        for i in range(len(visited) * (width > 2)):
            row = np.uint32(visited[i])
            b = np.uint32(i % _COPIES * size + column[row])
            for c in range(width):
                histogram[b, c] += slopes[row, c]
        for c in range(width):
            rest = sums[1, c]
            for cell in range(size):
                for copy in range(1, _COPIES):
                    histogram[cell, c] += histogram[copy * size + cell, c]
                rest -= histogram[cell, c]
            histogram[usual, c] += rest if abs(rest) > _ROUNDING else 0.0
        choices[k, 2] = histogram[UNKNOWN, width - 1] > 0
        if is_category:
            charge = _category_charge(size)
            gains[k] = _best_list(
                histogram[:size], sums, keys, charge, price, damping, choices[k], members[k]
            )
        else:
            gains[k] = _best_cut(histogram[:size], sums, damping, choices[k])


@kernel
def _best_cut(histogram: np.ndarray, sums: np.ndarray, damping: float, choice: np.ndarray) -> float:
    """Above bin `choice[0]`. `choice[1]` says whether the side without unknowns is the low one."""
    part, best, size = sums[0], 0.0, len(histogram)
    for is_low in range(1 + choice[2]):
        part[:] = 0
        for step in range(1, size):
            b = step if is_low else size - step
            if histogram[b, -1] > 0:
                for c in range(len(part)):
                    part[c] += histogram[b, c]
                gain = _gain(sums, damping)
                if gain > best + 1e-6:
                    best, choice[0], choice[1] = gain, b - 1 + is_low, is_low
    return best


@kernel
def _best_list(
    histogram: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    charge: float,
    price: float,
    damping: float,
    choice: np.ndarray,
    members: np.ndarray,
) -> float:
    """The first `choice[0]` of `members`. Categories join a list in the order of their effect on
    one score, from either end. The second half of `members` is scratch."""
    part, whole, best, n_scores = sums[0], sums[1], 0.0, sums.shape[1] // 2
    size = min(len(histogram), _BINS - 1)
    for turn in range(2 * n_scores):
        k, sign = turn // 2, 1 - turn % 2 * 2
        mean = whole[k] / (whole[n_scores + k] + 1e-30)
        for b in range(1, size):
            curvature = histogram[b, n_scores + k]
            keys[b] = sign * (histogram[b, k] - mean * curvature) / (curvature + _SMOOTHING)
        part[:] = 0
        for n in range(MOST_LISTED):
            top, most = 0, 0.0
            for b in range(1, size):
                if keys[b] > most:
                    top, most = b, keys[b]
            if top == 0:
                break
            keys[top], members[MOST_LISTED + n] = 0.0, top
            for c in range(len(part)):
                part[c] += histogram[top, c]
            gain = _gain(sums, damping) / (1 + SHARE_CHARGE * charge * n) - price * charge * (n + 1)
            if gain > best:
                best, choice[0] = gain, n + 1
                for i in range(n + 1):
                    members[i] = members[MOST_LISTED + i]
    return best
