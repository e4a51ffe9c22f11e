"""How good a set of class probabilities is, in a form that adds up over shards of data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

CALIBRATION_BINS = 10
_SMALLEST_PROBABILITY = 1e-15
_MOST_SCORES = 1 << 20
_STEPS_PER_LOGIT = 4096


class Ranking(NamedTuple):
    """The distinct probabilities given to one class, and the weight of the cases at each."""

    scores: np.ndarray  # ascending
    inside: np.ndarray  # cases of the class
    outside: np.ndarray  # all others

    @classmethod
    def of(cls, scores: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> Self:
        ranking = cls.merged(scores, inside, outside)
        if len(ranking.scores) <= _MOST_SCORES:
            return ranking
        rounded = 1 / (1 + np.exp(-logit_steps(scores) / _STEPS_PER_LOGIT))
        return cls.merged(rounded, inside, outside)  # Bounds memory; only near-ties become ties.

    @classmethod
    def merged(cls, scores: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> Self:
        distinct, index = np.unique(scores, return_inverse=True)
        n = len(distinct)
        return cls(distinct, np.bincount(index, inside, n), np.bincount(index, outside, n))

    def __add__(self, other: "Ranking") -> "Ranking":  # type: ignore[override]
        return Ranking.merged(*map(np.concatenate, zip(self, other, strict=True)))

    @property
    def auc(self) -> float | None:
        """The chance that a case of the class outranks another. A tie counts half."""
        pairs = self.inside.sum() * self.outside.sum()
        below = np.cumsum(self.outside) - self.outside / 2
        return min(float(self.inside @ below / pairs), 1.0) if pairs > 0 else None


class Calibration(NamedTuple):
    """For each tenth of the probability scale that holds a case."""

    predicted: np.ndarray
    observed: np.ndarray
    cases: np.ndarray


@dataclass(frozen=True, eq=False)
class Quality:
    """`Quality.of(a) + Quality.of(b)` equals the quality of both together."""

    confusion: np.ndarray  # (true class, predicted class) by weight
    total_loss: float
    rankings: tuple[Ranking, ...]

    @classmethod
    def of(
        cls, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
    ) -> Self:
        """`probabilities` is (cases, classes), and `labels` holds positions of classes."""
        n, k = probabilities.shape
        weights = np.ones(n) if weights is None else np.asarray(weights, float)
        labels = np.asarray(labels, np.int64)
        cells = np.bincount(labels * k + probabilities.argmax(axis=1), weights, k * k)
        rankings = (
            Ranking.of(probabilities[:, y], weights * (labels == y), weights * (labels != y))
            for y in range(k)
        )
        total_loss = float(weights @ log_losses(probabilities, labels))
        return cls(cells.reshape(k, k), total_loss, tuple(rankings))

    def __add__(self, other: "Quality") -> "Quality":
        pairs = zip(self.rankings, other.rankings, strict=True)
        rankings = (Ranking.of(*mine + theirs) for mine, theirs in pairs)
        total_loss = self.total_loss + other.total_loss
        return Quality(self.confusion + other.confusion, total_loss, tuple(rankings))

    @property
    def cases(self) -> float:
        return float(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return min(float(np.trace(self.confusion)) / self.cases, 1.0)

    @property
    def log_loss(self) -> float:
        return self.total_loss / self.cases

    @property
    def auc(self) -> float | None:
        """The one-against-rest mean over the classes that occur. None if only one does."""
        known = [auc for ranking in self.rankings if (auc := ranking.auc) is not None]
        return sum(known) / len(known) if known else None

    def precision(self, y: int) -> float | None:
        """The share of the cases called `y` that are. None if none is called so."""
        called = self.confusion[:, y].sum()
        return float(self.confusion[y, y] / called) if called else None

    def recall(self, y: int) -> float | None:
        """The share of the cases of class `y` that are called so. None if there is none."""
        actual = self.confusion[y].sum()
        return float(self.confusion[y, y] / actual) if actual else None

    def calibration(self, classes: Iterable[int]) -> Calibration:
        """Each case counts once for each of `classes`."""
        chosen = (self.rankings[y] for y in classes)
        scores, inside, outside = map(np.concatenate, zip(*chosen, strict=True))
        bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
        cases, predicted, observed = (
            np.bincount(bins, values, CALIBRATION_BINS)
            for values in (inside + outside, scores * (inside + outside), inside)
        )
        used = cases > 0
        return Calibration(predicted[used] / cases[used], observed[used] / cases[used], cases[used])

    def to_json(self) -> dict[str, Any]:
        return {
            "cases": whole_if_possible(self.cases),
            "accuracy": self.accuracy,
            "log_loss": self.log_loss,
            "auc": self.auc,
            "confusion": [list(map(whole_if_possible, row)) for row in self.confusion.tolist()],
        }


def whole_if_possible(count: float) -> float:
    return round(count) if abs(count - round(count)) < 1e-6 else count


def log_losses(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], _SMALLEST_PROBABILITY))


def logit_steps(probabilities: np.ndarray) -> np.ndarray:
    """Whole numbers in the same order, between -2^18 and 2^18."""
    p = np.clip(probabilities, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
    return np.round(np.log(p / (1 - p)) * _STEPS_PER_LOGIT)
