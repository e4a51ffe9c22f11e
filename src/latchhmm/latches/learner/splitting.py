"""The best test of each latch, from one histogram of the gradient over its bins."""

import math
from typing import Any, NamedTuple

import numpy as np

from latchhmm.jit import kernel
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.learner import penalties, thresholds
from latchhmm.latches.learner.binning import UNKNOWN, Binned
from latchhmm.latches.learner.conjunctions import Term, is_occurrence
from latchhmm.latches.learner.settings import CATEGORY_PENALTY, MOST_LISTED, SHARE_PENALTY
from latchhmm.latches.rules import Test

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
    """How a rule's penalty is set against its gain."""

    level: float  # the share of the penalty's z-score that is asked for
    share: float = SHARE_PENALTY  # of its gain, for each nat

    def worth(self, gain: Any, penalty: Any) -> Any:
        """What rules are ranked by."""
        return gain / (1 + self.share * penalty) - self.level**2 * penalty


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
        self._choices = np.empty((len(features), 3), np.int64)
        self._members = np.empty((len(features), 2 * MOST_LISTED), np.int64)
        self.gains = np.zeros(len(features))
        width = slopes.shape[1]
        rows, masked, whole = (
            np.empty(len(slopes), np.int32),
            np.zeros_like(slopes),
            np.zeros(width),
        )
        rows = rows[: _select(is_scanned, slopes, rows, masked, whole)]

        def scan(part: slice) -> None:
            data = binned.bins, binned.layout, binned.unusual, features[part], rows, masked
            scratch = np.empty((_COPIES * _BINS, width)), np.array([whole, whole]), np.empty(_BINS)
            results = self.gains[part], self._choices[part], self._members[part]
            _scan(*data, price.level**2, damping, *scratch, *results)

        n_tasks = 4 * binned.workers.n_threads - 3
        size = max(_TASK_CELLS // (len(rows) * width + 1), len(features) // n_tasks) + 1
        binned.workers.map(scan, [slice(k, k + size) for k in range(0, len(features), size)])
        self.worth = price.worth(self.gains, binned.penalties[features])

    def best(self, n: int) -> list[int]:
        order = np.argsort(-self.worth, kind="stable")[:n]
        return order[self.gains[order] > 1e-3].tolist()

    def leaders(self, n: int) -> np.ndarray:
        return self.features[self.best(n)]

    def sides(self, k: int) -> tuple[Term, Term]:
        """The tests for the two sides of the k-th feature's split."""
        binned, f = self.binned, self.features[k]
        latch, edges, names = binned.features[f]
        bins = binned.bins[f]
        cut, is_low, has_unknown = self._choices[k].tolist()

        def term(comparison: Comparison, holds: np.ndarray, extra: float = 0.0) -> Term:
            return Term(Test(latch, comparison), holds, binned.penalties[f] + extra)

        def listing(members: list[int]) -> Term:
            is_member = np.zeros(_BINS, bool)
            is_member[members] = True
            largest_first = sorted(members, key=lambda b: (-binned.sizes(f)[b], b))
            comparison = Comparison("in", among=tuple(names[b - 1] for b in largest_first))
            extra = _category_penalty.function(len(names) + 1) * len(members)
            return term(comparison, is_member.take(bins), extra)

        if names:
            members = self._members[k, :cut].tolist()
            others = [b for b in range(1, len(names) + 1) if b not in members]
            if 0 < len(others) <= len(members) + 1 and not has_unknown:
                return listing(members), listing(others)
            one = listing(members)
        elif cut == UNKNOWN:
            one = term(Comparison("known"), bins > UNKNOWN)
        elif latch.unit == "count":
            extra = penalties.of_repeats(latch) if cut > 1 else 0.0
            one = term(Comparison(">=", float(edges[cut - 1])), bins > cut, extra)
        else:
            above = Comparison(
                ">=" if latch.unit in thresholds.STEPS else ">", float(edges[cut - 1])
            )
            high = term(above, bins > cut)
            low = term(above.opposite(), (bins > UNKNOWN) & (bins <= cut))
            is_recent = binned.look_back is not None and latch.is_timed
            is_one_sided = is_recent or is_occurrence(latch)
            if not (has_unknown or is_one_sided):
                return high, low
            one = low if is_low or is_one_sided else high
        return one, one.negated()


@kernel
def _select(
    is_scanned: np.ndarray,
    slopes: np.ndarray,
    rows: np.ndarray,
    masked: np.ndarray,
    whole: np.ndarray,
) -> int:
    """List the marked rows, copy their slopes and add them up. Returns their number."""
    n = 0
    for row in range(len(is_scanned)):
        rows[n] = row
        n += is_scanned[row]
    for row in rows[:n]:
        for c in range(len(whole)):
            masked[row, c] = slopes[row, c]
            whole[c] += slopes[row, c]
    return n


@kernel
def _category_penalty(n_bins: int) -> float:
    return CATEGORY_PENALTY * math.log(n_bins)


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
        if width == 2:  # One score, the usual case, in a loop that the compiler can vectorise.
            for i in range(len(visited)):
                row = np.uint32(visited[i])
                b = np.uint32(i % _COPIES * size + column[row])
                first, second = histogram[b, 0] + slopes[row, 0], histogram[b, 1] + slopes[row, 1]
                histogram[b, 0], histogram[b, 1] = first, second
        else:
            for i in range(len(visited)):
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
            penalty = _category_penalty(size)
            gains[k] = _best_list(
                histogram[:size], sums, keys, penalty, price, damping, choices[k], members[k]
            )
        else:
            gains[k] = _best_cut(histogram[:size], sums, damping, choices[k])


@kernel
def _best_cut(histogram: np.ndarray, sums: np.ndarray, damping: float, choice: np.ndarray) -> float:
    """Above bin `choice[0]`. `choice[1]` says whether the side without unknowns is the low one."""
    part, size = sums[0], len(histogram)
    best = 0.0
    for is_low in range(1 + choice[2]):
        part[:] = 0
        for step in range(1, size):
            b = step if is_low else size - step
            if histogram[b, -1] > 0:
                for c in range(len(part)):
                    part[c] += histogram[b, c]
                gain = _gain(sums, damping)
                if gain > best + 1e-6:
                    best = gain
                    choice[0] = b if is_low else b - 1
                    choice[1] = is_low
    return best


@kernel
def _best_list(
    histogram: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    penalty: float,
    price: float,
    damping: float,
    choice: np.ndarray,
    members: np.ndarray,
) -> float:
    """The first `choice[0]` of `members`. Categories join a list in the order of their effect on
    one score, from either end. The second half of `members` is scratch."""
    part, whole = sums[0], sums[1]
    n_scores = sums.shape[1] // 2
    best = 0.0
    size = min(len(histogram), _BINS - 1)
    for turn in range(2 * n_scores):
        k = turn // 2
        sign = -1 if turn % 2 else 1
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
            keys[top] = 0.0
            members[MOST_LISTED + n] = top
            for c in range(len(part)):
                part[c] += histogram[top, c]
            gain = _gain(sums, damping) / (1 + SHARE_PENALTY * penalty * n)
            gain -= price * penalty * (n + 1)
            if gain > best:
                best = gain
                choice[0] = n + 1
                for i in range(n + 1):
                    members[i] = members[MOST_LISTED + i]
    return best
