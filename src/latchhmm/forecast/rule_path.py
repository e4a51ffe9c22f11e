"""The greedy learner's candidates: the stage alone, strong rules, then ever more weak ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.forecast import select
from latchhmm.forecast.folds import Folds
from latchhmm.forecast.learners import Goal
from latchhmm.forecast.select import Candidate, Finished
from latchhmm.hmm import logistic
from latchhmm.hmm.blocks import Block
from latchhmm.latches import prediction
from latchhmm.latches.additive import Additive
from latchhmm.latches.learner import settings, strong, weak
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.ensemble import Ensemble, Limits, n_latches
from latchhmm.latches.learner.orders import telling_orders
from latchhmm.latches.learner.splitting import Conjunction
from latchhmm.latches.model import RuleModel


class _Point(NamedTuple):
    """A place on the path."""

    candidate: Candidate
    ensembles: list[Ensemble]  # one for each fold that is left out
    blocks: tuple[Block, ...]
    finish: Callable[[], tuple[Ensemble, Ensemble]]  # on all training moments, and on all


class RulePath:
    """Keeps an ensemble for each fold that is left out, and takes all through the same levels."""

    def __init__(self, folds: Folds, goal: Goal, control: Control) -> None:
        self.folds, self.control, examples = folds, control, folds.examples
        self._centre, self._scale = 0.0, 1.0
        if not examples.classes:
            self._centre, self._scale = (
                np.median(examples.targets),
                logistic.spread(examples.targets),
            )
            examples = replace(examples, targets=(examples.targets - self._centre) / self._scale)
        self._latches = Candidates(examples.events, examples.question)
        self._binned = Binned(examples.moments, examples.question, control.workers)
        limits = Limits(goal.max_rules or np.inf, goal.most_latches or np.inf)
        empty = Ensemble.empty(examples, self._binned, limits)
        sampled = [one for one in (folds.shares, goal.shares) if one is not None]
        if sampled and examples.classes:  # A sample favours the rare classes.
            counts = folds.everything / np.prod(sampled, axis=0)[examples.targets]
            empty = replace(empty, frequencies=(counts / counts.sum()).astype(np.float32))
        self._staged = [empty.on(learnt) for learnt, _ in folds.splits]
        features = self._binned.add(() if goal.is_block_only else self._latches.of_stage())
        if examples.question.has_stage and len(features):
            self._staged = [strong.grow_stage(one, features) for one in self._staged]
        self._starts: list[tuple[_Point, list[Ensemble]]] = []  # and what each grew from
        self.hints: list[int] = []  # the events that the strong rules name
        self.loss = np.inf  # theirs, in nats on the training moments

    def baseline(self) -> Candidate:
        return self._point(self._staged, (), 0.0, None, None).candidate

    def strong_rules(self, block: RuleModel | None = None) -> Candidate:
        """Alone at the first call, and then beside a block."""
        bare, blocks = self._staged, () if block is None else block.blocks
        if block is None:
            self._add_latches(bare[0])
        else:
            batches = prediction.features(block, self.folds.examples.moments)
            states = np.concatenate([batch for _, batch in batches])[:, 1:].T
            bare = [one.beside(states, block.n_latches) for one in bare]
        level = 1.0 if self.folds.n_validated else settings.UNVALIDATED_LEVEL
        ensembles = [strong.grow(one, self._latches, level, self.control) for one in bare]
        tests = (
            term.test for rule in ensembles[0].own[: settings.MOST_REVISED] for term in rule.terms
        )
        self.hints += [x for test in tests for x in test.latch.events]
        if len(ensembles[0].scores) <= settings.MOST_SCANNED_CLASSES:  # One latch may hold many.
            self.loss = ensembles[0].errors_at(self.folds.training).losses.sum()
        toll = select.STRONG_TOLL + (self.toll_for(block) if block else 0.0)
        self._starts.append((found := self._point(ensembles, blocks, toll, level, None), bare))
        return found.candidate

    def toll_for(self, block: RuleModel) -> float:
        """Write-once latches can imitate a short rule, such as a cleared count, at great length."""
        own = self._starts[0][0].ensembles[0].own if self._starts else ()
        n_named = sum(len(term.test.latch.events) or 1 for rule in own for term in rule.terms)
        return select.LATCH_TOLL * max(block.n_latches - n_named, 0) if own else 0.0

    def _add_latches(self, ensemble: Ensemble) -> None:
        """Those of one event, and then of pairs, beginning with the events that say most."""
        binned, latches, proposer = self._binned, self._latches, ensemble.proposer(1.0)
        features = binned.add(latches.of_one_event())
        order = features[np.argsort(-proposer.scan(Conjunction(), features).gains, kind="stable")]
        latches.rank(binned.features[f].latch for f in order.tolist())
        room = max(settings.MOST_CELLS // len(binned.moments) - len(binned), settings.LEAST_ROOM)
        binned.add(latches.of_neighbours(min(room // 3, settings.MOST_NEIGHBOURING)))
        if not latches.is_recent:
            binned.add(telling_orders(binned.moments, latches.ranked, proposer))
        binned.add(latches.of_two_events(min(room * 2 // 3, settings.MOST_PAIRS)))

    def more_rules(self) -> list[Candidate]:
        """From the best strong rules on. Under a tight limit, rules that imitate the best model
        without one: its scores show far better than the targets which few rules matter."""
        start, bare = min(self._starts, key=lambda one: one[0].candidate.cost)
        if min(bare[0].limits) > settings.MOST_STRONG:
            return [point.candidate for point in self._weak_path(start)[1:]]
        free = (replace(one, limits=Limits()) for one in start.ensembles)
        grown = [strong.grow(one, self._latches, 1.0, self.control) for one in free]
        path = self._weak_path(self._point(grown, start.blocks, select.STRONG_TOLL, 1.0, None))
        teacher = min(path, key=lambda point: point.candidate.cost)
        if teacher.ensembles[0].rules == start.ensembles[0].rules:
            return []

        def distil(one: Ensemble, large: Ensemble) -> Ensemble:
            level = settings.TAUGHT_LEVEL
            return strong.grow(one.taught_by(large), self._latches, level, self.control)

        def finish() -> tuple[Ensemble, Ensemble]:
            measured, final = teacher.finish()
            return (measured := distil(bare[0], measured)), measured.taught_by(final)

        pupils = list(map(distil, bare, teacher.ensembles))
        return [self._candidate(pupils, start.blocks, select.TAUGHT_TOLL, finish)]

    def _weak_path(self, start: _Point) -> list[_Point]:
        """A level at a time, until validation turns against them."""
        control, first, path = self.control, start.ensembles[0], [start]
        are_errors_rare = start.candidate.loss < select.RARE_ERRORS * self.folds.validation.sum()
        toll = select.WEAK_TOLLS[len(first.own) > select.FEW_RULES or bool(are_errors_rare)]
        for level in settings.WEAK_LEVELS if not first.is_faultless else ():
            (last, ensembles, *_), least = path[-1], min(one.candidate.loss for one in path)
            is_past_best = len(path) > 2 + 2 * are_errors_rare and last.loss > least + last.nat
            if is_past_best or least < toll * last.nat or should_stop(control):
                break
            control.progress(f"growing rules: {len(ensembles[0].rules)}", 0.4 + len(path) / 25)
            ensembles = [weak.grow(one, level, control) for one in ensembles]
            path.append(self._point(ensembles, start.blocks, toll, 1.0, level))
        return path

    def _point(
        self,
        ensembles: list[Ensemble],
        blocks: tuple[Block, ...],
        toll: float,
        strong_level: float | None,
        weak_level: float | None,
    ) -> _Point:
        folds, first = self.folds, ensembles[0]

        def finish() -> tuple[Ensemble, Ensemble]:
            measured = first.on(folds.training)
            if strong_level is not None and folds.n_validated:
                measured = strong.grow(measured, self._latches, strong_level, self.control)
            if weak_level is None:
                return measured, measured.on(folds.everything)
            measured = weak.grow(measured, weak_level, self.control, first.weak)
            return measured, weak.grow(measured.on(folds.everything), weak_level, self.control)

        return _Point(self._candidate(ensembles, blocks, toll, finish), ensembles, blocks, finish)

    def _candidate(
        self,
        ensembles: list[Ensemble],
        blocks: tuple[Block, ...],
        toll: float,
        finish: Callable[[], tuple[Ensemble, Ensemble]],
    ) -> Candidate:
        folds, first = self.folds, ensembles[0]

        @cache
        def finished() -> Finished:
            measured, final = finish()
            models = self._model(measured, blocks), self._model(final, blocks)
            return Finished(*models, len(measured.strong))

        pairs = zip(ensembles, folds.splits, strict=True)
        loss = float(sum(one.errors_at(checked).losses.sum() for one, (_, checked) in pairs))
        toll += 0 if folds.n_validated else sum(rule.charge for rule in first.own)
        size = n_latches(first.rules) + sum(block.structure.n_latches for block in blocks)
        # For a number, the variance of its errors, or twice their mean size.
        nat = 1.0 if folds.examples.classes else max(2 * loss / folds.validation.sum(), 1e-9)
        return Candidate(size, loss, toll, finished, nat)

    def _model(self, ensemble: Ensemble, blocks: tuple[Block, ...]) -> RuleModel:
        coefficients = ensemble.coefficients * self._scale
        coefficients[0] += self._centre
        coefficients = np.insert(coefficients, [1] * len(blocks), 0, axis=0)  # for its start state
        part = Additive(blocks, coefficients, tuple(one.rule for one in ensemble.rules))
        return part.model(self.folds.examples.events.symbols, self.folds.examples.classes)
