"""Growing exact rules under an additive output: a few strong ones, then many weak ones.

A strong rule saves more nats than it takes to name it, beside all the others, and keeps its full
weight. Weak rules take up what is left, under a lasso that is relaxed a level at a time.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.learning import logistic
from latchhmm.learning.control import Control
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.rules import lasso, settings
from latchhmm.learning.rules.binning import Binned
from latchhmm.learning.rules.candidates import Candidates
from latchhmm.learning.rules.proposing import Proposer, saving
from latchhmm.learning.rules.splitting import Conjunction
from latchhmm.model.outputs import Residuals


class Limits(NamedTuple):
    rules: float = np.inf
    latches: float = np.inf

    def allow(self, rules: list[Conjunction]) -> bool:
        if len(rules) > self.rules:
            return False
        return self.latches == np.inf or n_latches(rules) <= self.latches


class Grower:
    """Its methods replace arrays and lists rather than change them, so a `copy` is a checkpoint.

    `coefficients` has a row for the bias, each of `given`, each strong rule and each weak one.
    """

    def __init__(
        self, examples: Examples, loss: logistic.Loss, limits: Limits, control: Control
    ) -> None:
        self.targets, self.loss, self.limits, self.control = examples.targets, loss, limits, control
        self.candidates = Candidates(examples.events, examples.question)
        self.binned = Binned(examples.moments, examples.question)
        self.given = np.ones((1, len(examples)), np.float32)  # the constant, and a block's states
        self.strong: list[Conjunction] = []
        self.weak: list[Conjunction] = []
        self.n_stage = 0  # of the strong rules, the first, which are never revised
        self.coefficients = np.zeros((1, logistic.n_logits(len(examples.classes))))
        self.penalties = np.full(1, settings.LEAST_PENALTY)
        self.weights = examples.weights
        self.dispersion = 1.0
        self._is_number = not examples.classes
        self._ranked: list[int] = []  # events, those that say most first; copies share it
        self._turn = 0

    @property
    def rules(self) -> list[Conjunction]:
        return self.strong + self.weak

    def copy(self) -> Self:
        return copy.copy(self)

    def on(self, weights: np.ndarray) -> Self:
        """A copy that learns from the moments with these weights, and has refitted to them."""
        other = self.copy()
        other.weights = weights
        if other.weak:
            other._measure(self.scores)
        else:
            other._refit()
        return other

    def beside(self, features: np.ndarray, n_latches: int) -> Self:
        """A copy with a block's (states, moments) too. It must have no rules but the stage's."""
        other, n = self.copy(), len(features)
        other.limits = Limits(self.limits.rules - n, self.limits.latches - n_latches)
        other.given = np.concatenate([self.given, features], dtype=np.float32)
        other.coefficients = np.insert(self.coefficients, [1] * n, 0, axis=0)
        other.penalties = np.insert(self.penalties, [1] * n, settings.LEAST_PENALTY)
        other._refit()
        return other

    def grow_stage(self, is_baseline: bool) -> None:
        """Rules of how far a case has got. They come first where they are the baseline."""
        features = self.binned.add(self.candidates.of_stage())
        if is_baseline and len(features):
            limits = self.limits
            self.limits = (
                Limits(limits.rules // 3, limits.latches // 3) if limits != Limits() else limits
            )
            self._grow(features, settings.STRONG_LEVELS[0], most_tests=1)
            self.limits, self.n_stage = limits, len(self.strong)

    def add_candidates(self) -> None:
        """Latches of one event, and then of pairs, beginning with the events that say most."""
        binned, candidates = self.binned, self.candidates
        features = binned.add(candidates.of_one_event())
        scan = self._proposer(1.0).scan(Conjunction(), features)
        order = features[np.argsort(-scan.gains, kind="stable")]
        named = (x for f in order.tolist() for x in binned.features[f].latch.events)
        self._ranked[:] = list(dict.fromkeys([*named, *candidates.common]))
        room = max(settings.MOST_CELLS // len(self.targets) - len(binned), 200)
        binned.add(candidates.of_neighbours(min(room // 3, settings.MOST_PAIRS)))
        binned.add(candidates.affordable(candidates.of_two_events(self._ranked), room * 2 // 3))

    def grow_strong(self, level: float = 1.0) -> None:
        if self.weak:
            self.weak, self.coefficients = [], self.coefficients[: len(self.penalties)]
            self._refit()
        self._grow(None, level, settings.MOST_TESTS)

    def grow_weak(self, level: float, known: Sequence[Conjunction] = ()) -> None:
        """`known` are rules that have helped on other data."""
        if known:
            self._add_weak(known, level)
            self._descend(level, 2)
        for _ in range(settings.SCANS_PER_LEVEL):
            self._descend(level, 1)
            n_before = len(self.weak)
            parents = self.strong[self.n_stage :][self._turn % 4 :: 4][:3]
            features = np.arange(len(self.binned))
            found = self._proposer(level).proposals(features, parents, is_thorough=False)
            self._add_weak(found, level)
            if len(self.weak) < n_before + settings.STUMPS // 2 or should_stop(self.control):
                break
        self._descend(level, 2)

    def _grow(self, features: np.ndarray | None, level: float, most_tests: int) -> None:
        most = self.n_stage + settings.MOST_STRONG + len(self.scores)
        has_grown = False
        while len(self.strong) < most and not should_stop(self.control):
            self.control.progress(f"growing rules: {len(self.strong)}", len(self.strong) / most / 2)
            self._rescale()
            proposer, own = self._proposer(level), self.strong[self.n_stage :]
            scanned = np.arange(len(self.binned)) if features is None else features
            if most_tests == 1:
                found = list(
                    proposer.children(Conjunction(), proposer.scan(Conjunction(), scanned), 8)
                )
            else:
                found = proposer.proposals(scanned, own[:3] + own[3:][-3:], is_thorough=True)
            first_new = len(self.strong)
            if not self._add_strong(found, level, 1 + len(own) // 2 + len(self.scores) // 4):
                break
            has_grown = True
            for position in range(first_new, min(len(self.strong), self.n_stage + 4)):
                self._revise(position, level, most_tests)
        if has_grown:
            self._prune(level)
            for position in range(self.n_stage, len(self.strong))[: settings.MOST_REVISED]:
                self._revise(position, level, most_tests)
            self._prune(level)

    def _add_strong(self, found: list[Conjunction], level: float, most: int) -> bool:
        found = [one for one in found if self.limits.allow([*self.strong, one])]
        before = len(self.strong)
        for one, penalty in self._picks(found, level, most):
            if self.limits.allow([*self.strong, one]):
                self._insert(len(self.strong), one, penalty)
        if len(self.strong) > before:
            self._refit()
        return len(self.strong) > before

    def _picks(
        self, found: list[Conjunction], level: float, most: int
    ) -> Iterator[tuple[Conjunction, float]]:
        """Orthogonal least squares on the quadratic model of the loss. Each pick comes with the
        penalty that shrinks its weight by the share of its gain that may be luck."""
        if not found:
            return
        columns = np.array([one.holds for one in found], np.float32)
        second = logistic.pooled(self.errors.second).astype(np.float32)
        known = np.array([self._features * row @ self._features.T for row in second], float)
        shared = np.array([self._features * row @ columns.T for row in second], float)
        solved = logistic.inverse(known, self.penalties) @ shared
        own = second @ columns.T - (shared * solved).sum(axis=1)
        slope = self.errors.first.astype(np.float32) @ columns.T
        charges = np.array([one.charge for one in found])
        # Of a test and its opposite, the rarer is the rule and the other is "all other cases".
        hurdles = level**2 * charges + 0.2 * columns.mean(axis=1)
        removed: list[np.ndarray] = []
        best = 0.0
        for _ in range(most):
            spread = np.maximum(own, 0) + settings.DAMPING
            gains = _over_classes(saving(slope, own))
            k = int(np.argmax(gains - hurdles))
            best = max(best, gains[k])
            if gains[k] <= max(hurdles[k], best / 4):  # The next scan is likely to find better.
                return
            luck = settings.LUCK * charges[k] / gains[k]
            yield found[k], settings.LEAST_PENALTY + spread[:, k].mean() * min(luck, 1.0)
            overlap = second * columns[k] @ columns.T - (shared * solved[:, :, k, None]).sum(axis=1)
            overlap = overlap - sum(part * part[:, k, None] for part in removed)
            removed.append(overlap / np.sqrt(spread[:, k, None]))
            slope = slope - overlap * slope[:, k, None] / spread[:, k, None]
            own, hurdles[k] = own - removed[-1] ** 2, np.inf

    def _revise(self, position: int, level: float, most_tests: int) -> None:
        """Replace a rule by a neighbour that does better beside the others: with a test more, a
        test fewer, another test in one's place, or another threshold."""
        if should_stop(self.control):
            return
        rule, without = self.strong[position], self._without(position)
        proposer = without._proposer(level)
        promising = proposer.scan(Conjunction(), np.arange(len(self.binned))).leaders(
            2 * settings.PROMISING
        )
        for _ in range(settings.REVISIONS if most_tests > 1 else 0):
            found = [
                one
                for one in without._variants(rule, proposer, promising)
                if self.limits.allow([*without.strong, one])
            ]
            better = next(without._picks([rule, *found], level, 1), (rule,))[0]
            if better.key == rule.key:
                break
            rule = better
        for i in range(len(rule.terms)):
            term = proposer.rounded(rule.less(i), rule.terms[i])
            rule = Conjunction((*rule.terms[:i], term, *rule.terms[i + 1 :]))
        if rule.key == self.strong[position].key:
            return
        for one, penalty in list(without._picks([rule], level, 1)):
            without._insert(position, one, penalty)
            without._refit()
            if without._cost(level) < self._cost(level) + settings.ROUNDING_LOSS:
                vars(self).update(vars(without))

    def _variants(
        self, rule: Conjunction, proposer: Proposer, promising: np.ndarray
    ) -> Iterator[Conjunction]:
        others = self._ranked[: settings.MOST_NEIGHBOURS]
        near = [x for term in rule.terms for x in self.candidates.near(term.test.latch, others)]
        self.binned.add(near)
        features = np.union1d(promising, self.binned.positions(near))
        parents = [rule.less(i) for i in range(len(rule.terms))]
        yield from (parent for parent in parents if parent.terms)
        for parent in parents + [rule] * (len(rule.terms) < settings.MOST_TESTS):
            yield from proposer.children(parent, proposer.scan(parent, features), 6)

    def _prune(self, level: float) -> None:
        """Drop the rules that later ones have made needless."""
        while len(self.strong) > self.n_stage:
            curvature = logistic.slopes(self._features, self.errors, True).curvature
            variances = np.einsum("kii->ki", logistic.inverse(curvature, self.penalties))
            first = len(self.given) + self.n_stage
            gains = _over_classes(self.coefficients.T**2 / variances / 2)[first:]
            charges = np.array([one.charge for one in self.strong[self.n_stage :]])
            without = self._without(self.n_stage + int(np.argmin(gains - level**2 * charges)))
            if without._cost(level) > self._cost(level):
                return
            vars(self).update(vars(without))

    def _cost(self, level: float) -> float:
        charge = level**2 * sum(one.charge for one in self.strong)
        return float(self.errors.losses.sum() + charge)

    def _without(self, position: int) -> Self:
        other, row = self.copy(), len(self.given) + position
        other.strong = self.strong[:position] + self.strong[position + 1 :]
        other.coefficients = np.delete(self.coefficients, row, axis=0)
        other.penalties = np.delete(self.penalties, row)
        other._refit()
        return other

    def _insert(self, position: int, rule: Conjunction, penalty: float) -> None:
        row = len(self.given) + position
        self.strong = [*self.strong[:position], rule, *self.strong[position:]]
        self.coefficients = np.insert(self.coefficients, row, 0, axis=0)
        self.penalties = np.insert(self.penalties, row, penalty)

    def _refit(self) -> None:
        self._features = np.concatenate(
            [self.given, *([one.holds] for one in self.strong)], dtype=np.float32
        )
        for _ in range(2):
            data = self._features, self.loss, self.targets, self.weights / self.dispersion
            self.coefficients = logistic.fit(*data, self.coefficients, self.penalties)
            # A weight that has proved larger than it first seemed is held back less.
            sizes = (self.coefficients**2).sum(axis=1) / max(self.coefficients.shape[1] - 1, 1)
            deserved = settings.LEAST_PENALTY + settings.MOST_SHRINKAGE / (sizes + 1e-9)
            is_settled = (deserved > self.penalties / 2).all()
            self.penalties = np.minimum(self.penalties, deserved)
            if is_settled:
                break
        self._measure((self.coefficients.T.astype(np.float32) @ self._features).astype(float))

    def _rescale(self) -> None:
        """A number's gains are in nats only at the scale of its present errors."""
        if self._is_number:
            _, (first,), (second,) = self.loss(
                self.scores, self.targets, np.ones(len(self.targets))
            )
            self.dispersion = max(first**2 @ self.weights / (second @ self.weights), 1e-4)
            self._measure(self.scores)

    def _measure(self, scores: np.ndarray) -> None:
        self.scores = scores
        self.errors: Residuals = self.loss(scores, self.targets, self.weights / self.dispersion)

    def _proposer(self, level: float) -> Proposer:
        self._turn += 1
        return Proposer(self.binned, self.weights > 0, self.errors, level, self._turn)

    def _add_weak(self, found: Sequence[Conjunction], level: float) -> None:
        known, n_before = {one.key for one in self.rules}, len(self.weak)
        found = [one for one in found if one.key not in known]
        if not found:
            return
        columns = np.array([one.holds for one in found], np.float32)
        first, second = (part.astype(np.float32) @ columns.T for part in self.errors[1:])
        spread = second * (1 - second / self.errors.second.sum(axis=1, keepdims=True))
        excess = np.sqrt(2 * saving(first, spread)).max(axis=0)
        excess /= [_hurdle(one, level) for one in found]
        for k in np.argsort(-excess.round(3), kind="stable").tolist():
            has_room = len(self.weak) < settings.MOST_WEAK
            if excess[k] > 1 and has_room and self.limits.allow([*self.rules, found[k]]):
                self.weak = [*self.weak, found[k]]
        self.coefficients = np.pad(self.coefficients, ((0, len(self.weak) - n_before), (0, 0)))

    def _descend(self, level: float, n_steps: int) -> None:
        rows = [np.flatnonzero(row).astype(np.int32) for row in self.given[1:]]
        rows += [one.rows for one in self.rules]
        penalties = [(0.0, penalty, 0.0) for penalty in self.penalties[1:]]
        penalties += [(_hurdle(one, level), 0.0, settings.RIDGE) for one in self.weak]
        coefficients = self.coefficients.copy()
        for _ in range(n_steps):
            scores = self.scores.copy()
            lasso.descend(rows, self.errors, np.reshape(penalties, (-1, 3)), coefficients, scores)
            self._measure(scores)
        is_kept = coefficients.any(axis=1) | (np.arange(len(coefficients)) < len(self.penalties))
        self.weak = [
            one for one, kept in zip(self.weak, is_kept[len(self.penalties) :], strict=True) if kept
        ]
        self.coefficients = coefficients[is_kept]


def n_latches(rules: list[Conjunction]) -> int:
    return len({term.test.latch for one in rules for term in one.terms})


def _hurdle(rule: Conjunction, level: float) -> float:
    return level * (2 * rule.charge) ** 0.5


def _over_classes(gains: np.ndarray) -> np.ndarray:
    """From (scores, rules). Each of many classes gains a little by luck."""
    if len(gains) == 1:
        return gains[0]
    paid = np.maximum(gains - settings.CLASS_CHARGE, 0).sum(axis=0) - 0.1 * len(gains)
    return (1 - 1 / len(gains)) * paid + settings.CLASS_CHARGE
