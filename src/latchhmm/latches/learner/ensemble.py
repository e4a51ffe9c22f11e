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
from latchhmm.latches.learner.conjunctions import Conjunction, n_latches
from latchhmm.latches.learner.proposing import Proposer
from latchhmm.latches.learner.splitting import Price


class Limits(NamedTuple):
    rules: float = np.inf
    latches: float = np.inf

    def allow(self, rules: Sequence[Conjunction]) -> bool:
        if len(rules) > self.rules:
            return False
        return self.latches == np.inf or n_latches(rules) <= self.latches


UNLIMITED = Limits()


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Every change gives a new one, so any of them is a checkpoint.

    `coefficients` has a row for each of `given`, each strong rule and each weak one.
    """

    examples: Examples
    binned: Binned
    limits: Limits
    frequencies: np.ndarray  # (moments,) their shares of the log
    weights: np.ndarray  # (moments,) 0 for those that it must not see
    given: np.ndarray  # (features, moments): the constant, and the states of a block
    coefficients: np.ndarray
    ridges: np.ndarray  # for each of `given` and each strong rule
    scores: np.ndarray  # (scores, moments)
    strong: tuple[Conjunction, ...] = ()
    weak: tuple[Conjunction, ...] = ()
    n_fixed: int = 0  # of the strong rules, the first: the stage's, and any that were given
    findings: tuple[Conjunction, ...] = ()  # among those; no other rule may nearly repeat one
    dispersion: float = 1.0
    teacher: np.ndarray | None = None  # a larger model's scores, learnt from in the targets' place

    @classmethod
    def empty(cls, examples: Examples, binned: Binned, limits: Limits, counts: np.ndarray) -> Self:
        """`counts` are in proportion to the log's moments that each example stands for."""
        n_scores = logistic.n_logits(len(examples.classes))
        return cls(
            examples,
            binned,
            limits,
            (counts / counts.sum()).astype(np.float32),
            examples.weights,
            given=np.ones((1, len(examples)), np.float32),
            coefficients=np.zeros((1, n_scores)),
            ridges=np.full(1, settings.LEAST_RIDGE),
            scores=np.zeros((n_scores, len(examples))),
        )

    @property
    def rules(self) -> tuple[Conjunction, ...]:
        return self.strong + self.weak

    @property
    def own(self) -> tuple[Conjunction, ...]:
        """The strong rules that the search has found, and may revise or drop."""
        return self.strong[self.n_fixed :]

    @cached_property
    def features(self) -> np.ndarray:
        """(features, moments): `given`, and the strong rules."""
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
            losses = losses - (noise * (scores - self.teacher)).sum(axis=0)
            first = first - noise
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
        examples = self.examples
        _, first, second = self.errors
        # Without times or values, equal moments of different cases have been merged into one row.
        is_merged = not (examples.question.uses_age or examples.events.columns)
        has_many_classes = len(first) > logistic.MOST_CURVATURES
        if examples.question.judged != "every step" or is_merged or has_many_classes:
            return np.ones(len(columns))
        starts = np.flatnonzero(np.diff(examples.groups, prepend=-1))
        curvature = second.sum(axis=0).astype(np.float32)
        centred = columns - (columns @ curvature / curvature.sum())[:, None]
        sums = [np.add.reduceat(centred * row.astype(np.float32), starts, axis=1) for row in first]
        observed = sum(part.var(axis=1) for part in sums) * len(starts)
        expected = centred**2 @ curvature + self.damping
        return np.maximum(observed / expected, settings.LEAST_INFLATION)

    def repeats_a_finding(self, columns: np.ndarray) -> np.ndarray:
        """(rules,), from (rules, moments). Such a rule would take a finding's weight, so that the
        finding would seem to matter little."""
        if not self.findings:
            return np.zeros(len(columns), bool)
        found = np.array([one.holds for one in self.findings], np.float32)
        shares, found_shares = columns.mean(axis=1), found.mean(axis=1)
        covariance = columns @ found.T / found.shape[1] - np.outer(shares, found_shares)
        variances = np.outer(shares * (1 - shares), found_shares * (1 - found_shares))
        return (covariance**2 > settings.MOST_CORRELATION**2 * variances).any(axis=1)

    def price(self, level: float) -> Price:
        return Price(level) if self.teacher is None else Price(level, settings.TAUGHT_SHARE_PENALTY)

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
            ridges=np.insert(self.ridges, places, settings.LEAST_RIDGE),
        ).refitted()

    def inserted(self, position: int, rule: Conjunction, ridge: float) -> Self:
        row = len(self.given) + position
        return replace(
            self,
            strong=(*self.strong[:position], rule, *self.strong[position:]),
            coefficients=np.insert(self.coefficients, row, 0, axis=0),
            ridges=np.insert(self.ridges, row, ridge),
        )

    def without(self, *positions: int) -> Self:
        rows = [len(self.given) + position for position in positions]
        return replace(
            self,
            strong=tuple(one for k, one in enumerate(self.strong) if k not in positions),
            coefficients=np.delete(self.coefficients, rows, axis=0),
            ridges=np.delete(self.ridges, rows),
        ).refitted()

    def refitted(self) -> Self:
        """Without its weak rules."""
        ridges = self.ridges
        coefficients = self.coefficients[: len(ridges)]
        weights = self.weights / self.dispersion
        for _ in range(settings.RELAXATIONS):
            if len(self.scores) <= logistic.MOST_CURVATURES:
                data = self.features, self._loss, self.examples.targets, weights
                coefficients = logistic.fit(*data, coefficients, ridges)
            else:  # Each class then needs steps of its own size.
                coefficients = self._with(coefficients, ridges).descended([], 2).coefficients
            # A weight that has proved larger than it first seemed is held back less.
            sizes = (coefficients**2).sum(axis=1) / max(len(self.scores) - 1, 1)
            deserved = settings.LEAST_RIDGE + settings.MOST_SHRINKAGE / (sizes + 1e-9)
            is_settled = (deserved > ridges / 2).all()
            ridges = np.minimum(ridges, deserved)
            if is_settled:
                break
        return self._with(coefficients, ridges)

    def descended(self, least_z: list[float], n_steps: int) -> Self:
        """`least_z` are the z-scores under which the weak rules' weights stay 0."""
        rows = [np.flatnonzero(row).astype(np.int32) for row in self.given[1:]]
        rows += [one.rows for one in self.rules]
        members = np.cumsum([0, *map(len, rows)]), np.concatenate([np.zeros(0, np.int32), *rows])
        of_strong, of_weak = np.zeros(len(self.ridges) - 1), np.zeros(len(least_z))
        shrinkage = (
            np.append(of_strong, least_z),
            np.append(self.ridges[1:], of_weak),
            np.append(of_strong, of_weak + settings.WEAK_RIDGE),
        )
        # Every class moves at once, and what one gains another loses.
        caution = 1.0 if len(self.scores) == 1 else 1 + 2 / len(self.scores)
        here = self
        for _ in range(n_steps):
            slopes = here.errors.first.copy(), here.errors.second.copy()
            proposed = here.coefficients.copy(), here.scores.copy()
            lasso.descend(*members, *slopes, *shrinkage, caution, here.damping, *proposed)
            here = here._towards(*proposed)
        return here

    def _towards(self, coefficients: np.ndarray, scores: np.ndarray) -> Self:
        """As far as the loss does not rise. Where the model is nearly sure and wrong, the curvature
        is tiny and many rules overshoot."""
        for _ in range(4):
            there = replace(self, coefficients=coefficients, scores=scores)
            if there.errors.losses.sum() < 1.02 * self.errors.losses.sum() + 1:
                return there
            coefficients = (coefficients + 2 * self.coefficients) / 3
            scores = (scores + 2 * self.scores) / 3
        return self

    def _with(self, coefficients: np.ndarray, ridges: np.ndarray) -> Self:
        scores = (coefficients.T.astype(np.float32) @ self.features).astype(float)
        return replace(self, weak=(), coefficients=coefficients, ridges=ridges, scores=scores)

    def rescaled(self) -> Self:
        """A number's gains are in nats only at the scale of its present errors."""
        if self.examples.classes:
            return self
        _, (first,), (second,) = self.errors_at(np.ones(len(self.weights)))
        dispersion = first**2 @ self.weights / (second @ self.weights)
        return replace(self, dispersion=max(dispersion, settings.LEAST_DISPERSION))
