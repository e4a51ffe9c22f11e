"""Rules and their weights under an additive output, as the greedy learner holds them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.hmm import logistic
from latchhmm.hmm.outputs import Residuals
from latchhmm.latches.learner import lasso, settings
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.proposing import Proposer
from latchhmm.latches.learner.splitting import Conjunction, Price


class Limits(NamedTuple):
    rules: float = np.inf
    latches: float = np.inf

    def allow(self, rules: Sequence[Conjunction]) -> bool:
        if len(rules) > self.rules:
            return False
        return self.latches == np.inf or n_latches(rules) <= self.latches


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Every change gives a new one, so any of them is a checkpoint.

    `coefficients` has a row for each of `given`, each strong rule and each weak one.
    """

    examples: Examples
    binned: Binned
    limits: Limits
    weights: np.ndarray  # (moments,) 0 for those that it must not see
    given: np.ndarray  # (features, moments): the constant, and the states of a block
    coefficients: np.ndarray
    penalties: np.ndarray  # on the squares of those that are not a weak rule's
    scores: np.ndarray  # (scores, moments)
    strong: tuple[Conjunction, ...] = ()
    weak: tuple[Conjunction, ...] = ()
    n_stage: int = 0  # of the strong rules, the first, which are never revised
    dispersion: float = 1.0
    teacher: np.ndarray | None = None  # a larger model's scores, learnt from in the targets' place
    frequencies: np.ndarray | None = None  # (moments,) shares of the log, if they are not equal

    @classmethod
    def empty(cls, examples: Examples, binned: Binned, limits: Limits) -> Self:
        n, n_scores = len(examples), logistic.n_logits(len(examples.classes))
        start = np.zeros((1, n_scores)), np.full(1, settings.LEAST_PENALTY), np.zeros((n_scores, n))
        return cls(examples, binned, limits, examples.weights, np.ones((1, n), np.float32), *start)

    @property
    def rules(self) -> tuple[Conjunction, ...]:
        return self.strong + self.weak

    @property
    def own(self) -> tuple[Conjunction, ...]:
        """The strong rules that are not the stage's."""
        return self.strong[self.n_stage :]

    @cached_property
    def features(self) -> np.ndarray:
        """Those that are not a weak rule's."""
        return np.concatenate([self.given, *([one.holds] for one in self.strong)], dtype=np.float32)

    @cached_property
    def errors(self) -> Residuals:
        return self._loss(self.scores, self.examples.targets, self.weights / self.dispersion)

    def _loss(self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Residuals:
        """What it learns from. A teacher's own errors are taken for noise, and tilted out."""
        loss = logistic.loss_for(self.examples)
        losses, first, second = loss(scores, targets, weights)
        if self.teacher is not None:
            noise = loss(self.teacher, targets, weights).first
            losses, first = losses - (noise * (scores - self.teacher)).sum(axis=0), first - noise
        return Residuals(losses, first, second)

    @property
    def is_faultless(self) -> bool:
        """Whether it gives the right class at every moment, seen or not."""
        losses = self.errors_at(np.ones(len(self.weights))).losses
        return bool(self.examples.classes) and losses.max() < np.log(2)

    @cached_property
    def damping(self) -> float:
        typical = self.errors.second.sum() / self.weights.sum()
        return float(np.clip(settings.DAMPING_CASES * typical, *settings.DAMPING_RANGE))

    def errors_at(self, weights: np.ndarray) -> Residuals:
        return logistic.loss_for(self.examples)(self.scores, self.examples.targets, weights)

    def inflation(self, columns: np.ndarray) -> np.ndarray:
        """(rules,): by how much the slopes of these (rules, moments) vary more between groups than
        the weights allow for. That is most for a rule that holds from a case's start, and under 1
        for one that holds briefly."""
        examples, (_, first, second) = self.examples, self.errors
        is_unmerged = examples.events.times is not None or examples.events.columns
        if not (
            examples.question.judged == "every step"
            and is_unmerged
            and len(first) <= logistic.MOST_CURVATURES
        ):
            return np.ones(len(columns))
        starts = np.flatnonzero(np.diff(examples.groups, prepend=-1))
        curvature = second.sum(axis=0).astype(np.float32)
        centred = columns - (columns @ curvature / curvature.sum())[:, None]
        sums = [np.add.reduceat(centred * row.astype(np.float32), starts, axis=1) for row in first]
        observed = sum(part.var(axis=1) for part in sums) * len(starts)
        expected = centred**2 @ curvature + self.damping
        return np.maximum(observed / expected, settings.LEAST_INFLATION)

    def prevalence(self, columns: np.ndarray) -> np.ndarray:
        """(rules,): the share of the log's moments at which each of (rules, moments) holds."""
        return columns.mean(axis=1) if self.frequencies is None else columns @ self.frequencies

    def price(self, level: float) -> Price:
        return Price(level) if self.teacher is None else Price(level, settings.TAUGHT_SHARE_CHARGE)

    def proposer(self, level: float) -> Proposer:
        return Proposer(self.binned, self.weights > 0, self.errors, self.price(level), self.damping)

    def on(self, weights: np.ndarray) -> Self:
        """Learning from other moments. Weak rules keep their weights until they next grow."""
        other = replace(self, weights=weights)
        return other if self.weak else other.refitted()

    def taught_by(self, teacher: Self) -> Self:
        return replace(self, teacher=teacher.scores).on(teacher.weights)

    def beside(self, states: np.ndarray, n_latches: int) -> Self:
        """With a block's (states, moments) too."""
        places = [1] * len(states)
        return replace(
            self,
            limits=Limits(self.limits.rules - len(states), self.limits.latches - n_latches),
            given=np.concatenate([self.given, states], dtype=np.float32),
            coefficients=np.insert(self.coefficients, places, 0, axis=0),
            penalties=np.insert(self.penalties, places, settings.LEAST_PENALTY),
        ).refitted()

    def inserted(self, position: int, rule: Conjunction, penalty: float) -> Self:
        row = len(self.given) + position
        return replace(
            self,
            strong=(*self.strong[:position], rule, *self.strong[position:]),
            coefficients=np.insert(self.coefficients, row, 0, axis=0),
            penalties=np.insert(self.penalties, row, penalty),
        )

    def without(self, position: int) -> Self:
        row = len(self.given) + position
        return replace(
            self,
            strong=self.strong[:position] + self.strong[position + 1 :],
            coefficients=np.delete(self.coefficients, row, axis=0),
            penalties=np.delete(self.penalties, row),
        ).refitted()

    def refitted(self) -> Self:
        """Without its weak rules."""
        coefficients, penalties = self.coefficients[: len(self.penalties)], self.penalties
        loss, weights = self._loss, self.weights / self.dispersion
        for _ in range(settings.RELAXATIONS):
            if len(self.scores) <= logistic.MOST_CURVATURES:
                data = self.features, loss, self.examples.targets, weights
                coefficients = logistic.fit(*data, coefficients, penalties)
            else:  # Each class then needs steps of its own size.
                coefficients = self._with(coefficients, penalties).descended([], 2).coefficients
            # A weight that has proved larger than it first seemed is held back less.
            sizes = (coefficients**2).sum(axis=1) / max(len(self.scores) - 1, 1)
            deserved = settings.LEAST_PENALTY + settings.MOST_SHRINKAGE / (sizes + 1e-9)
            penalties, is_settled = (
                np.minimum(penalties, deserved),
                (deserved > penalties / 2).all(),
            )
            if is_settled:
                break
        return self._with(coefficients, penalties)

    def descended(self, hurdles: list[float], n_steps: int) -> Self:
        """`hurdles` are the z-scores under which the weak rules' weights stay 0."""
        rows = [np.flatnonzero(row).astype(np.int32) for row in self.given[1:]]
        rows += [one.rows for one in self.rules]
        members = np.cumsum([0, *map(len, rows)]), np.concatenate([np.zeros(0, np.int32), *rows])
        listed = [(0.0, penalty, 0.0) for penalty in self.penalties[1:]]
        penalties = np.reshape(listed + [(z, 0.0, settings.RIDGE) for z in hurdles], (-1, 3))
        # Every class moves at once, and what one gains another loses.
        caution, here = 1.0 if len(self.scores) == 1 else 1 + 2 / len(self.scores), self
        for _ in range(n_steps):
            losses, first, second = here.errors
            coefficients, scores = here.coefficients.copy(), here.scores.copy()
            slopes = first.copy(), second.copy()
            lasso.descend(*members, *slopes, penalties, caution, here.damping, coefficients, scores)
            # Where it is nearly sure and wrong, the curvature is tiny and many rules overshoot.
            for _ in range(4):
                there = replace(here, coefficients=coefficients, scores=scores)
                if there.errors.losses.sum() < 1.02 * losses.sum() + 1:
                    here = there
                    break
                coefficients, scores = (
                    (coefficients + 2 * here.coefficients) / 3,
                    (scores + 2 * here.scores) / 3,
                )
        return here

    def _with(self, coefficients: np.ndarray, penalties: np.ndarray) -> Self:
        scores = (coefficients.T.astype(np.float32) @ self.features).astype(float)
        return replace(self, weak=(), coefficients=coefficients, penalties=penalties, scores=scores)

    def rescaled(self) -> Self:
        """A number's gains are in nats only at the scale of its present errors."""
        if self.examples.classes:
            return self
        _, (first,), (second,) = self.errors_at(np.ones(len(self.weights)))
        dispersion = first**2 @ self.weights / (second @ self.weights)
        return replace(self, dispersion=max(dispersion, settings.LEAST_DISPERSION))


def n_latches(rules: Sequence[Conjunction]) -> int:
    return len({term.test.latch for one in rules for term in one.terms})
