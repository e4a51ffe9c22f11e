"""The moments that the learners see: a sample, in folds that choose the model's size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.holding_out import are_counts, ranks
from latchhmm.hmm.sampling import stratified

_FOLDS = 4
_ENOUGH_TO_VALIDATE = 600  # Cases. More folds are used only until they have checked this many.
_MOST_VALIDATED = 50_000  # rows times folds, since each fold is a fit of its own
# The learners see a sample of this size, and only the output is refitted on everything.
MOST_MOMENTS, MOST_EVENTS, _LEAST_SAMPLE = 30_000, 4_000_000, 400
_SHARE_OF_STEPS, _LEAST_MOMENTS = 0.8, 8_000
# A rule holds for only part of a case, so its moments repeat one another less than the targets do.
_PERSISTENCE = 0.8
_LEAST_BOOST = 3.0  # Classes that repeat themselves about alike keep their true shares.


@dataclass(frozen=True, eq=False)
class Folds:
    """Equal moments are one row. Weights count independent cases: where moments of one group say
    the same thing, each counts for less."""

    examples: Examples
    weights: np.ndarray  # (folds + 1, rows): in each fold, and last among the held-out moments
    effect: float  # moments that count as one case
    n_validated: int  # the first folds, each of which is left out in turn
    shares: np.ndarray | None  # (classes or 1,) of the data that the rows stand for; None for all

    @cached_property
    def training(self) -> np.ndarray:
        return self.weights[:-1].sum(axis=0)

    @property
    def everything(self) -> np.ndarray:
        return self.training + self.weights[-1]

    @cached_property
    def validation(self) -> np.ndarray:
        return self.weights[: self.n_validated].sum(axis=0) if self.n_validated else self.training

    @property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The weights to learn from and to validate on. With few cases they are the same."""
        folds = self.weights[: self.n_validated]
        pairs = [(np.maximum(self.training - fold, 0), fold) for fold in folds]
        return pairs or [(self.training, self.training)]

    def weighted(self, weights: np.ndarray) -> Examples:
        return with_weights(self.examples, weights)


def with_weights(examples: Examples, weights: np.ndarray) -> Examples:
    examples = replace(examples, weights=weights)
    return examples if weights.all() else examples.take(np.flatnonzero(weights))


def fold(examples: Examples, held_out: np.ndarray, rng: np.random.Generator) -> Folds:
    examples, training = _as_learnt(examples), examples.weights - held_out
    if are_counts(examples) and (training % 1 == 0).all():
        weights = rng.multinomial(training.astype(np.int64), [1 / _FOLDS] * _FOLDS).T
    else:
        rank, _ = ranks(examples, training > 0, rng)
        weights = training * (rank % _FOLDS == np.arange(_FOLDS)[::-1, None])
    weights = np.concatenate([weights, [held_out]], dtype=float)
    kind, rows, shares = _kinds(examples), np.arange(len(examples)), None
    if (excess := _excess(examples, kind)) > 1:
        rows = _sample(examples, int(len(examples) / excess))
        classes = examples.targets if examples.classes else np.zeros(len(examples), np.int64)
        totals = (
            np.bincount(classes[r], examples.weights[r], classes.max() + 1) for r in (rows, ...)
        )
        shares = np.maximum(next(totals), 0.5) / np.maximum(next(totals), 0.5)
    effect = design_effect(examples, rows) ** _PERSISTENCE
    if (boosts := _class_boosts(examples, rows, effect)) is not None:
        weights *= boosts[examples.targets]
        shares = boosts if shares is None else boosts * shares
    _, first, kind = np.unique(kind[rows], return_index=True, return_inverse=True)
    order = np.argsort(first)
    merged = np.array([np.bincount(kind, row[rows])[order] for row in weights]) / effect
    kept = examples if len(first) == len(examples) else examples.take(rows[first[order]])
    n_validated = int(np.ceil(_ENOUGH_TO_VALIDATE * _FOLDS / max(merged[:-1].sum(), 1)))
    n_validated = min(
        n_validated, int(merged[:-1].any(axis=1).sum()), _MOST_VALIDATED // len(kept) or 1
    )
    return Folds(kept, merged, effect, n_validated if held_out.any() else 0, shares)


def design_effect(examples: Examples, rows: np.ndarray | slice = slice(None)) -> float:
    """How many moments say as much about the targets' mean as one independent case would."""
    targets, weights, groups = (
        a[rows] for a in (examples.targets, examples.weights, examples.groups)
    )
    if np.bincount(groups).max() == 1:
        return 1.0
    common = np.argsort(-np.bincount(targets))[:8] if examples.classes else None
    errors = targets[None] * 1.0 if common is None else 1.0 * (targets == common[:, None])
    errors -= np.average(errors, axis=1, weights=weights)[:, None]
    grouped = sum(np.bincount(groups, weights**0.5 * row) ** 2 for row in errors)
    return max(float(np.sum(grouped) / ((errors**2 @ weights).sum() + 1e-30)), 1.0)


def _class_boosts(examples: Examples, rows: np.ndarray, effect: float) -> np.ndarray | None:
    """A sample keeps every moment of a rare class's cases, and about one of any other case. Those
    do not repeat one another, so their class counts for more, as if more of it had been kept."""
    if examples.question.judged != "every step" or not (n_classes := len(examples.classes)):
        return None
    cells = examples.groups[rows] * n_classes + examples.targets[rows]
    cells, sizes = np.unique(cells, return_counts=True)
    squares, totals = (np.bincount(cells % n_classes, n, n_classes) + 1 for n in (sizes**2, sizes))
    boosts = effect / np.minimum((squares / totals) ** _PERSISTENCE, effect)
    return boosts if boosts.max() > _LEAST_BOOST * boosts.min() else None


def _as_learnt(examples: Examples) -> Examples:
    """Without times, unless rules may test them."""
    if examples.question.uses_age:
        return examples
    events = replace(examples.events, times=None)
    return replace(examples, moments=replace(examples.moments, events=events, now=None))


def _kinds(examples: Examples) -> np.ndarray:
    """(moments,): equal for those that no model could tell apart, and that have one target."""
    moments, events = examples.moments, examples.events
    if examples.question.uses_age or events.columns or not examples.classes:
        return np.arange(len(examples))
    return events.digests(moments.case, moments.seen) + examples.targets.astype(np.uint64)


def _excess(examples: Examples, kind: np.ndarray) -> float:
    _, first = np.unique(kind, return_index=True)
    n_events = examples.events.lengths[np.unique(examples.moments.case[first])].sum()
    by_events = min(n_events / MOST_EVENTS, len(first) / _LEAST_SAMPLE)
    return max(len(first) / _most_moments(examples), by_events)


def _most_moments(examples: Examples) -> float:
    """The moments in a case's silences mostly repeat those at its events, so they get no room of
    their own."""
    question = examples.question
    if question.judged != "every step" or not question.in_silences or question.recurs:
        return MOST_MOMENTS
    n_steps = np.count_nonzero(examples.moments.is_at_event)
    return float(np.clip(_SHARE_OF_STEPS * n_steps, _LEAST_MOMENTS, MOST_MOMENTS))


def _sample(examples: Examples, n: int) -> np.ndarray:
    """Rare classes are favoured. A moment's chance does not depend on its case's length, and
    the sample does not depend on the seed."""
    rng = np.random.default_rng(0)
    rows, case = np.arange(len(examples)), examples.moments.case
    share = MOST_EVENTS / len(examples.events.codes)
    if examples.question.has_stage and share < 1 and len(examples.events) * share > _LEAST_SAMPLE:
        rows = np.flatnonzero((rng.random(len(examples.events)) < share)[case])
    strata = examples.targets[rows] if examples.classes else np.zeros(len(rows), np.int64)
    if examples.question.judged != "every step":
        return rows[stratified(strata, n, rng)]
    # The moments of a class with few cases repeat one another, so more of them would say little.
    cases = np.bincount(
        np.unique(strata * len(examples.events) + case[rows]) // len(examples.events)
    )
    return rows[stratified(strata, n, rng, np.sqrt(cases))]
