"""Who sees which moments: the held-out ones measure, and folds of the rest choose the size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.hmm.sampling import shuffled_by_group, stratified

HELD_OUT_SHARE = 0.2
LEAST_TO_HOLD_OUT = 100  # With fewer cases, all of them are needed for learning.
_LEAST_STRETCHES = 5  # the same for a stream's stretches of time
_FOLDS = 4
_ENOUGH_TO_VALIDATE = 600  # Cases. More folds are used only until they have checked this many.
_MOST_VALIDATED = 50_000  # rows times folds, since each fold is a fit of its own
# The learners see a sample of this size, and only the output is refitted on everything.
MOST_MOMENTS, MOST_EVENTS, _LEAST_SAMPLE = 30_000, 4_000_000, 400
# A rule holds for only part of a case, so its moments repeat one another less than the targets do.
_PERSISTENCE = 0.8
_LEAST_BOOST = 3.0  # Classes that repeat themselves about alike keep their true shares.
# Copies are kept together if chance would give this few of them, and there are no more than this.
_UNLIKELY, _MOST_COPIES = 0.01, 10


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


def with_copies_grouped(examples: Examples) -> Examples:
    """Copies of a case that chance does not explain become one group, so that a model cannot
    score by remembering them. Short cases are often equal by nature, and stay apart."""
    events = _as_learnt(examples).events
    if examples.question.judged == "stream":
        return examples
    _, first, kind, copies = np.unique(events.digests(), True, True, True)
    suspects = np.flatnonzero((copies > 1) & (copies <= _MOST_COPIES))
    is_copied = np.zeros(len(first), bool)
    is_copied[suspects] = _expected(events, first[suspects]) < _UNLIKELY
    case, group_of = examples.moments.case, np.zeros(len(events), np.int64)
    group_of[case] = examples.groups
    groups = np.where(is_copied[kind], group_of[first[kind]], group_of)[case]
    return replace(examples, groups=groups)


def held_out_weights(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """(moments,): how much of each one's weight is held out: a fifth of each class's groups."""
    if _are_counts(examples):
        return rng.binomial(examples.weights.astype(np.int64), HELD_OUT_SHARE).astype(float)
    is_stream = examples.question.judged == "stream"
    if examples.n_groups < (_LEAST_STRETCHES if is_stream else LEAST_TO_HOLD_OUT):
        return np.zeros(len(examples))
    rank, size = _ranks(examples, examples.weights > 0, rng)
    return examples.weights * (rank + 1 <= HELD_OUT_SHARE * size + 0.3)


def fold(examples: Examples, held_out: np.ndarray, rng: np.random.Generator) -> Folds:
    examples, training = _as_learnt(examples), examples.weights - held_out
    if _are_counts(examples) and (training % 1 == 0).all():
        weights = rng.multinomial(training.astype(np.int64), [1 / _FOLDS] * _FOLDS).T
    else:
        rank, _ = _ranks(examples, training > 0, rng)
        weights = training * (rank % _FOLDS == np.arange(_FOLDS)[::-1, None])
    weights = np.concatenate([weights, [held_out]], dtype=float)
    kind, rows, shares = _kinds(examples), np.arange(len(examples)), None
    if (excess := _excess(examples, kind)) > 1:
        rows = _sample(examples, int(len(examples) / excess), rng)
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
    if examples.question.uses_time:
        return examples
    events = replace(examples.events, times=None)
    return replace(examples, moments=replace(examples.moments, events=events, now=None))


def _are_counts(examples: Examples) -> bool:
    """Whether rows count several cases, which are then divided as those would be. Weights that are
    not whole, or depend on the class alone, stand for importance, and dividing would leak cases."""
    weights, targets = examples.weights, examples.targets
    if examples.question.has_stage or (weights % 1).any() or (weights == 1).all():
        return False
    by_class = np.full(len(examples.classes) + 1, weights[0])
    classes = targets if examples.classes else np.zeros(len(targets), np.int64)
    by_class[classes] = weights
    return bool((weights != by_class[classes]).any() and LEAST_TO_HOLD_OUT <= weights.sum() < 2**53)


def _ranks(
    examples: Examples, among: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each moment, its group's random rank among the groups with the same rarest class, and
    the number of those."""
    strata = np.full(examples.groups.max() + 1, -1)
    rarity = np.zeros(len(examples), np.int64)
    if examples.classes:
        rarity = np.argsort(np.argsort(-np.bincount(examples.targets)))[examples.targets]
    np.maximum.at(strata, examples.groups[among], rarity[among])
    order, rank = shuffled_by_group(strata, rng)
    rank[order] = rank.copy()
    return rank[examples.groups], np.bincount(strata + 1)[strata[examples.groups] + 1]


def _kinds(examples: Examples) -> np.ndarray:
    """(moments,): equal for those that no model could tell apart, and that have one target."""
    if examples.events.times is not None or examples.events.columns or not examples.classes:
        return np.arange(len(examples))
    moments = examples.moments
    return moments.events.digests(moments.case, moments.seen) + examples.targets.astype(np.uint64)


def _excess(examples: Examples, kind: np.ndarray) -> float:
    _, first = np.unique(kind, return_index=True)
    n_events = examples.events.lengths[np.unique(examples.moments.case[first])].sum()
    by_events = min(n_events / MOST_EVENTS, len(first) / _LEAST_SAMPLE)
    return max(len(first) / MOST_MOMENTS, by_events)


def _sample(examples: Examples, n: int, rng: np.random.Generator) -> np.ndarray:
    """Rare classes are favoured. A moment's chance does not depend on its case's length."""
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


def _expected(events: Events, cases: np.ndarray) -> np.ndarray:
    """How many cases would begin like each of these, if an event depended on the last alone."""
    if not len(cases):
        return np.zeros(0)
    n = len(events.symbols) + 1

    def pairs(part: Events) -> np.ndarray:
        previous = np.append(n - 1, part.codes).astype(np.int64)
        previous[part.offsets] = n - 1
        return previous[:-1] * n + part.codes

    known, counts = np.unique(pairs(events), return_counts=True)
    logs = np.log(counts / np.bincount(known // n, counts)[known // n])
    own = events.take(cases)
    totals = np.bincount(own.owners, logs[np.searchsorted(known, pairs(own))], len(cases))
    return len(events) * np.exp(totals)
