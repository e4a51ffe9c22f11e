"""The greedy learner's contenders: the stage alone, strong rules, then ever more weak ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.forecast import select
from latchhmm.forecast.folds import Folds
from latchhmm.forecast.learners import Goal
from latchhmm.forecast.select import Contender, Finished
from latchhmm.hmm import logistic
from latchhmm.hmm.blocks import Block
from latchhmm.latches import prediction
from latchhmm.latches.additive import Additive
from latchhmm.latches.learner import races, settings, strong, weak
from latchhmm.latches.learner.conjunctions import Conjunction, n_latches
from latchhmm.latches.learner.ensemble import UNLIMITED, Ensemble, Limits
from latchhmm.latches.learner.search import RuleSearch
from latchhmm.latches.model import RuleModel

_Finish = Callable[[], tuple[Ensemble, Ensemble]]
"""Gives an ensemble that has learnt from all the training moments, and one that has from all."""


class _Place(NamedTuple):
    """On the path."""

    contender: Contender
    ensembles: list[Ensemble]  # one for each fold that is left out
    blocks: tuple[Block, ...]
    finish: _Finish


class _Start(NamedTuple):
    """Strong rules, to which weak ones may be added."""

    place: _Place
    bare: list[Ensemble]  # what they grew from


class RulePath:
    """Keeps an ensemble for each fold that is left out, and takes all through the same levels."""

    def __init__(self, folds: Folds, goal: Goal, control: Control) -> None:
        self.folds = folds
        self.control = control
        examples = folds.examples
        self._centre, self._scale = 0.0, 1.0
        if not examples.classes:
            self._centre = np.median(examples.targets)
            self._scale = logistic.spread(examples.targets)
            examples = replace(examples, targets=(examples.targets - self._centre) / self._scale)
        self.search = RuleSearch(examples, control, _counts(folds, goal))
        self._find = goal.find
        self._given = self.search.conjunctions(goal.rules) if goal.rules else []
        self._limits = Limits(goal.max_rules or np.inf, goal.most_latches or np.inf)
        left = Limits(
            self._limits.rules - len(self._given), self._limits.latches - n_latches(self._given)
        )
        begin = self.search.empty if goal.is_block_only else self.search.staged
        self._staged = [begin(learnt, left) for learnt, _ in folds.splits]
        self._starts: list[_Start] = []
        self.hints: list[int] = []  # the events that the strong rules name
        self.loss = np.inf  # theirs, in nats on the training moments

    def baseline(self) -> Contender:
        """Of the stage alone."""
        measured = self._staged[0].on(self.folds.training)
        final = measured.on(self.folds.everything)
        return self._contender(self._staged, (), 0.0, lambda: (measured, final))

    def unsearched(self) -> Contender:
        """With the rules that were given, beside the stage's."""
        return self._unsearched.contender

    @cached_property
    def _unsearched(self) -> _Place:
        if not self._given:
            return self._place(self._staged, (), 0.0, None, None)
        staged = [replace(one, limits=self._limits) for one in self._staged]
        shrinkages = settings.GIVEN_SHRINKAGES if self.folds.n_validated else (0.0,)
        places = []
        for shrinkage in shrinkages:
            ensembles = [strong.with_fixed(one, self._given, shrinkage) for one in staged]
            penalty = select.SHRINKAGE_PENALTY if shrinkage else 0.0
            places.append(self._place(ensembles, (), penalty, None, None))
        best = min(places, key=lambda place: place.contender.cost)
        return best._replace(contender=best.contender._replace(penalty=0.0))

    @cached_property
    def _findings(self) -> list[Conjunction]:
        """They have seen the held-out moments, so only the final model may have them."""
        rules = self._find(self.search.afresh(), self.folds.everything) if self._find else ()
        return self.search.conjunctions(rules) if rules else []

    def strong_rules(self, block: RuleModel | None = None) -> Contender:
        """Alone at the first call, and then beside a block."""
        bare = self._unsearched.ensembles
        penalty = select.STRONG_PENALTY
        if block is None:
            self.search.add_latches(bare[0])
        else:
            batches = prediction.features(block, self.folds.examples.moments)
            states = np.concatenate([batch for _, batch in batches])[:, 1:].T
            bare = [one.beside(states, block.n_latches) for one in bare]
            penalty += self.penalty_for(block)
        level = 1.0 if self.folds.n_validated else settings.UNVALIDATED_LEVEL
        ensembles = [self.search.grow(one, level) for one in bare]
        first = ensembles[0]
        for rule in first.own[: settings.MOST_REVISED]:
            self.hints += [x for term in rule.terms for x in term.test.latch.events]
        # With more classes the rules are no guide, since one latch of a block may hold them all.
        if len(first.scores) <= settings.MOST_SCANNED_CLASSES:
            self.loss = first.errors_at(self.folds.training).losses.sum()
        place = self._place(ensembles, () if block is None else block.blocks, penalty, level, None)
        self._starts.append(_Start(place, bare))
        return place.contender

    def of_races(self) -> list[Contender]:
        """Where many of the strong rules are orders of two events, those orders alone."""
        place, bare = self._starts[0]
        found = [races.races_of(one) for one in place.ensembles]
        if len(found[0]) < races.LEAST_RACES:
            return []
        ensembles = [
            races.of_races_alone(*pair, self.search) for pair in zip(bare, found, strict=True)
        ]
        place = self._place(ensembles, (), select.STRONG_PENALTY, None, None)
        self._starts.append(_Start(place, bare))
        return [place.contender]

    def penalty_for(self, block: RuleModel) -> float:
        """Write-once latches can imitate a short rule, such as a cleared count, at great length."""
        own = self._starts[0].place.ensembles[0].own if self._starts else ()
        if not own:
            return 0.0
        n_named = sum(len(term.test.latch.events) or 1 for rule in own for term in rule.terms)
        return select.BLOCK_LATCH_PENALTY * max(block.n_latches - n_named, 0)

    def more_rules(self) -> list[Contender]:
        """From the best strong rules on."""
        start = min(self._starts, key=lambda one: one.place.contender.cost)
        if min(start.bare[0].limits) > settings.MOST_STRONG:
            return [place.contender for place in self._weak_path(start.place)[1:]]
        return self._taught(start)

    def _taught(self, start: _Start) -> list[Contender]:
        """Under a tight limit, rules that imitate the best model without one: its scores show far
        better than the targets which few rules matter."""
        place, bare = start
        grown = [self.search.grow(replace(one, limits=UNLIMITED)) for one in place.ensembles]
        path = self._weak_path(self._place(grown, place.blocks, select.STRONG_PENALTY, 1.0, None))
        teacher = min(path, key=lambda one: one.contender.cost)
        if teacher.ensembles[0].rules == place.ensembles[0].rules:
            return []

        def pupil(one: Ensemble, large: Ensemble) -> Ensemble:
            grown = self.search.grow(one.taught_by(large), settings.TAUGHT_LEVEL)
            return strong.swapped(grown, settings.TAUGHT_LEVEL, self.control)

        def finish() -> tuple[Ensemble, Ensemble]:
            measured, final = teacher.finish()
            return pupil(bare[0], measured), pupil(bare[0], final)

        pupils = list(map(pupil, bare, teacher.ensembles))
        return [self._contender(pupils, place.blocks, select.TAUGHT_PENALTY, finish)]

    def _weak_path(self, start: _Place) -> list[_Place]:
        """A level at a time, until validation turns against them."""
        path = [start]
        if start.ensembles[0].is_faultless:
            return path
        are_errors_rare = start.contender.loss < select.RARE_ERRORS * self.folds.validation.sum()
        penalty = select.RARE_ERRORS_WEAK_PENALTY if are_errors_rare else select.WEAK_PENALTY
        least_levels = 4 if are_errors_rare else 2
        for level in settings.WEAK_LEVELS:
            last, ensembles = path[-1].contender, path[-1].ensembles
            least = min(one.contender.loss for one in path)
            is_past_best = len(path) > least_levels and last.loss > least + last.nat
            if is_past_best or least < penalty * last.nat or should_stop(self.control):
                break
            self.control.progress(f"growing rules: {len(ensembles[0].rules)}", 0.4 + len(path) / 25)
            ensembles = [weak.grow(one, level, self.control) for one in ensembles]
            path.append(self._place(ensembles, start.blocks, penalty, 1.0, level))
        return path

    def _place(
        self,
        ensembles: list[Ensemble],
        blocks: tuple[Block, ...],
        penalty: float,
        strong_level: float | None,
        weak_level: float | None,
    ) -> _Place:
        folds, first = self.folds, ensembles[0]

        def finish() -> tuple[Ensemble, Ensemble]:
            measured = first.on(folds.training)
            if strong_level is not None and folds.n_validated:
                # Findings come from all the cases, and weak rules take up what else is missed.
                if self._find is None or weak_level is None:
                    measured = self.search.grow(measured, strong_level)
                measured = self.search.finer_in_time(measured)
            if weak_level is not None:
                measured = weak.grow(measured, weak_level, self.control, first.weak)
            final = measured.on(folds.everything)
            if self._findings:
                final = self.search.finer_in_time(strong.with_findings(final, self._findings))
            if weak_level is not None:
                dropped = () if final.weak else measured.weak
                final = weak.grow(final, weak_level, self.control, dropped)
            return measured, final

        return _Place(
            self._contender(ensembles, blocks, penalty, finish), ensembles, blocks, finish
        )

    def _contender(
        self, ensembles: list[Ensemble], blocks: tuple[Block, ...], penalty: float, finish: _Finish
    ) -> Contender:
        folds, first = self.folds, ensembles[0]

        @cache
        def finished() -> Finished:
            measured, final = finish()
            models = self._model(measured, blocks), self._model(final, blocks)
            return Finished(*models, final.n_fixed if self._find else len(final.strong))

        pairs = zip(ensembles, folds.splits, strict=True)
        loss = float(sum(one.errors_at(checked).losses.sum() for one, (_, checked) in pairs))
        if not folds.n_validated:
            penalty += sum(rule.penalty for rule in first.own)
        size = n_latches(first.rules) + sum(block.structure.n_latches for block in blocks)
        # For a number, the variance of its errors, or twice their mean size.
        nat = 1.0 if folds.examples.classes else max(2 * loss / folds.validation.sum(), 1e-9)
        return Contender(size, loss, penalty, finished, nat)

    def _model(self, ensemble: Ensemble, blocks: tuple[Block, ...]) -> RuleModel:
        coefficients = ensemble.coefficients * self._scale
        coefficients[0] += self._centre
        coefficients = np.insert(coefficients, [1] * len(blocks), 0, axis=0)  # for its start state
        part = Additive(blocks, coefficients, tuple(one.rule for one in ensemble.rules))
        return part.model(self.folds.examples.events.symbols, self.folds.examples.classes)


def _counts(folds: Folds, goal: Goal) -> np.ndarray:
    """In proportion to the log's moments that each stands for. A sample favours rare classes."""
    sampled = [one for one in (folds.shares, goal.shares) if one is not None]
    if not (sampled and folds.examples.classes):
        return folds.everything
    return folds.everything / np.prod(sampled, axis=0)[folds.examples.targets]
