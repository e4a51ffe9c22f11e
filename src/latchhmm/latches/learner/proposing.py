"""A beam search for the conjunctions that would explain most of a model's errors."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from latchhmm.hmm.outputs import Residuals
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.learner import settings, thresholds
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.conjunctions import ALWAYS, Conjunction, Term, distinct
from latchhmm.latches.learner.splitting import Price, Scan, saving
from latchhmm.latches.rules import Test

_FINEST = 100  # steps in a duration, so that nobody reads "15 days 30 minutes"


class Proposer:
    """For one set of errors, over the moments that `is_used` marks."""

    def __init__(
        self, binned: Binned, is_used: np.ndarray, errors: Residuals, price: Price, damping: float
    ) -> None:
        self.binned = binned
        self.price = price
        self._is_used = is_used
        self.damping = damping
        # Many classes are scanned a few at a time, the worst fitted first.
        order = np.argsort(-(errors.first**2).sum(axis=1), kind="stable")
        n_parts = math.ceil(len(order) / settings.MOST_SCANNED_CLASSES)
        self.slopes, *self._other_slopes = (
            np.concatenate([errors.first[scores], errors.second[scores]]).T.copy()
            for scores in np.array_split(order, n_parts)
        )
        self._whole = self.slopes.sum(axis=0)

    def scan(self, parent: Conjunction, features: np.ndarray | None = None) -> Scan:
        features = np.arange(len(self.binned)) if features is None else features
        return Scan(
            self.binned, features, self._under(parent), self.slopes, self.price, self.damping
        )

    def children(self, parent: Conjunction, scan: Scan, n: int) -> Iterator[Conjunction]:
        return (parent.plus(term) for k in scan.best(n) for term in scan.sides(k))

    def proposals(
        self, parents: Iterable[Conjunction], is_thorough: bool = False
    ) -> list[Conjunction]:
        """Single tests, and extensions of the best of them and of `parents`.

        A test that says nothing alone may matter under another. If `is_thorough`, every feature
        is tried under the best test, and not only the promising ones.
        """
        root = self.scan(ALWAYS)
        found = list(self.children(ALWAYS, root, settings.STUMPS))
        promising = root.leaders(settings.PROMISING)
        beam = found[: 2 * settings.BEAM]
        beam += [parent for parent in parents if len(parent.terms) < settings.MOST_TESTS]
        for length in range(2, settings.MOST_TESTS + 1):
            longer: list[Conjunction] = []
            for rank, parent in enumerate(beam):
                features = None if is_thorough and rank < 2 else promising
                longer += self.children(parent, self.scan(parent, features), 2)
            found += longer
            longer = distinct(one for one in longer if len(one.terms) == length)
            holds = np.array([one.holds for one in longer], float).reshape(-1, len(self.slopes))
            penalties = np.array([one.penalty for one in longer])
            order = np.argsort(-self.price.worth(self.gains(holds @ self.slopes), penalties))
            beam = [longer[i] for i in order[: settings.BEAM]]
        for slopes in self._other_slopes:
            scan = Scan(self.binned, root.features, self._is_used, slopes, self.price, self.damping)
            found += (Conjunction(scan.sides(k)[:1]) for k in scan.best(settings.STUMPS))
        if self._other_slopes:  # A weight for every class at most moments would cost too much.
            found = [one for one in found if one.holds.mean() < 2 / len(self._other_slopes)]
        return distinct(found)

    def rounded(self, others: Conjunction, term: Term) -> Term:
        """The term with its best threshold, at any precision that is worth its digits."""
        latch, comparison = term.test.latch, term.test.comparison
        if not comparison.has_threshold or latch.unit in thresholds.STEPS:
            return term
        held = self.binned.held_by(latch)
        under = self._under(others)
        rows = np.flatnonzero(under & ~np.isnan(held))
        rows = rows[np.argsort(held[rows], kind="stable")]
        values = held[rows]
        total = under @ self.slopes
        below = np.concatenate([np.zeros((1, len(total))), np.cumsum(self.slopes[rows], axis=0)])
        part = below[-1] - below if comparison.operator in (">", ">=") else below
        gains = self.gains(part if term.test.holds else total - part)
        cuts = np.flatnonzero(values[1:] > values[:-1]) + 1
        if not len(cuts):
            return term
        cut = cuts[np.argmax(gains[cuts])]
        best, chosen = -np.inf, term.test
        price = settings.DIGIT_PENALTY * (1 + gains[cut] * settings.SHARE_PENALTY) ** 0.5
        for rank, test in self._near(term.test, values[cut - 1], values[cut]):
            low, high = test.comparison.bounds(test.margin)
            if high == np.inf:
                at = np.searchsorted(values, low)
            else:
                at = np.searchsorted(values, high, "right")
            if (value := gains[at] - price * rank) > best:
                best, chosen = value, test
        low, high = chosen.comparison.bounds(chosen.margin)
        return Term(chosen, ((low <= held) & (held <= high)) == chosen.holds, term.penalty)

    def _under(self, parent: Conjunction) -> np.ndarray:
        return self._is_used & parent.holds if parent.terms else self._is_used

    def _near(self, test: Test, below: float, above: float) -> Iterator[tuple[float, Test]]:
        """Tests with round thresholds about the gap, each with its rank in roundness."""
        unit = test.latch.unit
        limit = (self.binned.look_back or np.inf) if test.latch.is_timed else np.inf
        middle = min((below + above) / 2, limit)
        if unit == "duration":
            steps = thresholds.DURATIONS[self.binned.least_duration <= thresholds.DURATIONS]
            steps = steps[min(np.count_nonzero(steps > 2 * middle), len(steps) - 1) :]
            steps = steps[: max(np.count_nonzero(steps > middle / _FINEST), 1)]
        else:
            steps = thresholds.number_steps(np.array(middle or above))
            steps = steps[steps >= 1] if unit == "count" else steps
        for rank, step in enumerate(steps):
            for threshold in thresholds.multiples(middle // step + np.arange(2), step).tolist():
                for operator in _operators(test, threshold):
                    comparison = Comparison(operator, min(threshold, limit))  # type: ignore[arg-type]
                    yield rank, Test(test.latch, comparison, test.holds)

    def gains(self, parts: np.ndarray, whole: np.ndarray | None = None) -> np.ndarray:
        """Of giving a part of the moments its own weight, from the sums of its `slopes`."""
        whole = self._whole if whole is None else whole
        n = len(whole) // 2
        first, second = parts[..., :n], parts[..., n:]
        all_first, all_second = whole[:n], whole[n:]
        share = second / (all_second + 1e-30)
        return saving(first - share * all_first, second * (1 - share), self.damping).sum(axis=-1)


def _operators(test: Test, threshold: float) -> tuple[str, ...]:
    """Those on the test's side, the preferred first. At 0, "over" and "at most" read best."""
    if test.latch.unit == "count":
        return (">=",)
    if test.comparison.operator in (">", ">="):
        return (">", ">=") if threshold else (">",)
    return ("<", "<=") if threshold else ("<=", "<")
