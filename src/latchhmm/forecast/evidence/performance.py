"""How good a model's answers are at the moments when it is asked. It adds up over shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count, takewhile
from typing import Any, Self, TypedDict, cast

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.data.question import Question
from latchhmm.forecast.evidence.alarms import AlarmFigures, Alarms
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.quality import (
    Quality,
    Ranking,
    log_losses,
    logit_steps,
    whole_if_possible,
)
from latchhmm.forecast.evidence.rates import Size, Sum
from latchhmm.words import counted

_KEYS_PER_STAGE = 1 << 20  # more than there are `logit_steps`


class PrefixFigures(TypedDict):
    events: Size
    cases: Size
    auc: Size | None


class Figures(TypedDict, total=False):
    """The keys of `evaluate --json`. Where there are stages, `auc` is within them."""

    cases: Size
    moments: Size
    accuracy: Size
    log_loss: Size
    auc: Size | None
    pooled_auc: Size | None
    confusion: list[list[Size]]
    auc_by_prefix: list[PrefixFigures]
    alarms: list[AlarmFigures]
    mae: Size
    rmse: Size
    mean: Sum  # of the numbers
    mean_prediction: Sum


@dataclass(frozen=True, eq=False)
class Performance:
    cases: float  # in a stream, moments
    quality: Quality | None = None  # of classes; with no labels, there is only `cases`
    errors: np.ndarray | None = None  # of numbers: see `of`
    by_stage: dict[int, Ranking] = field(default_factory=dict)  # of each class, stage after stage
    by_prefix: dict[int, Quality] = field(default_factory=dict)  # after this many events
    alarms: Alarms | None = None

    @classmethod
    def of(cls, cohort: Cohort, answers: np.ndarray, by_prefix: bool = False) -> Self:
        """`answers` is what `predict` gives."""
        targets, weights = cohort.examples.targets, cohort.weights
        if not cohort.examples.classes:
            sizes = abs(answers[:, 0] - targets)
            terms = np.array([np.ones(len(sizes)), sizes, sizes**2, targets, answers[:, 0]])
            return cls(cohort.n_subjects, errors=terms @ weights)
        found = cls(cohort.n_subjects, Quality.of(answers, targets, weights))
        # A case whose outcome recurs is never further along, only older.
        is_recurring = cohort.question.recurs and not cohort.is_stream
        for y in range(answers.shape[1]) if cohort.question.has_stage and not is_recurring else ():
            keys = (cohort.stages + 0.5) * _KEYS_PER_STAGE + logit_steps(answers[:, y])
            inside = weights * (targets == y)
            found.by_stage[y] = Ranking.merged(keys, inside, weights - inside)
        if by_prefix and cohort.question.judged == "every step":
            seen = cohort.moments.seen
            for length in prefix_lengths(int(seen.max(initial=0))):
                if len(rows := np.flatnonzero((seen == length) & cohort.moments.is_at_event)):
                    found.by_prefix[length] = Quality.of(
                        answers[rows], targets[rows], weights[rows]
                    )
        return found

    def __add__(self, other: "Performance") -> "Performance":
        return Performance(*map(added, vars(self).values(), vars(other).values()))

    def to_json(self) -> Figures:
        figures, moments = Figures(cases=whole_if_possible(self.cases)), self.cases
        if self.errors is not None:
            moments, sizes, squares, total, predicted = self.errors.tolist()
            figures |= {"mean": total / moments, "mean_prediction": predicted / moments}
            figures |= {"mae": sizes / moments, "rmse": (squares / moments) ** 0.5}
        elif self.quality is not None:
            figures, moments = cast(Figures, self.quality.to_json()) | figures, self.quality.cases
        if self.by_stage or abs(moments - self.cases) > 1e-6 * moments:
            figures["moments"] = whole_if_possible(moments)
        if self.by_stage:
            known = [a for one in self.by_stage.values() if (a := _auc_by_stage(one)) is not None]
            figures["pooled_auc"] = figures["auc"]
            figures["auc"] = sum(known) / len(known) if known else None
        if self.by_prefix:
            figures["auc_by_prefix"] = [
                {"events": length, "cases": round(quality.cases), "auc": quality.auc}
                for length, quality in sorted(self.by_prefix.items())
            ]
        if self.alarms is not None:
            figures["alarms"] = self.alarms.to_json()
        return figures


def extent(figures: Figures, question: Question, kind: str = "", unit: str = "case") -> str:
    """Such as "200 held-out cases at 1,900 moments"."""
    unit = "moment" if question.judged == "stream" else unit
    cases = counted(round(figures["cases"]), f"{kind} {unit}".strip())
    if question.judged == "every step" and "moments" in figures:
        return f"{cases} at {counted(round(figures['moments']), 'moment')}"
    return cases


def losses(answers: np.ndarray, examples: Examples) -> np.ndarray:
    """(moments,): the log-loss; for a duration the absolute error, and otherwise the squared."""
    if examples.classes:
        return log_losses(answers, examples.targets)
    errors = answers[:, 0] - examples.targets
    return abs(errors) if examples.question.is_duration else errors**2


def _auc_by_stage(ranking: Ranking) -> float | None:
    """The mean of the stages' AUCs, with van Elteren's weights."""
    keys, inside, outside = ranking
    _, firsts, stage = np.unique(keys // _KEYS_PER_STAGE, return_index=True, return_inverse=True)
    before = np.cumsum(outside) - outside
    wins = np.bincount(stage, inside * (before - before[firsts][stage] + outside / 2))
    n_inside, n_outside = np.bincount(stage, inside), np.bincount(stage, outside)
    pairs = (n_inside * n_outside / (n_inside + n_outside)).sum()
    return min(float((wins / (n_inside + n_outside)).sum() / pairs), 1.0) if pairs else None


def added(one: Any, other: Any) -> Any:
    """The sum of two shards' results. Lists add by position, dicts by key, and None is nothing."""
    if one is None or other is None:
        return other if one is None else one
    if type(one) is dict:
        return {key: added(one.get(key), other.get(key)) for key in one | other}
    return list(map(added, one, other)) if isinstance(one, list) else one + other


def prefix_lengths(longest: int) -> Iterator[int]:
    tens = (length * 10**power for power in count() for length in (10, 15, 20, 30, 50, 70))
    return takewhile(lambda length: length <= longest, chain((1, 2, 3, 4, 5, 7), tens))
