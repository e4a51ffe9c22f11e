"""The greedy learner's candidates: the stage alone, strong rules, then ever more weak ones."""

from dataclasses import replace
from functools import cache

import numpy as np

from latchhmm.inference import prediction
from latchhmm.learning import logistic, select
from latchhmm.learning.additive import Additive
from latchhmm.learning.control import Control
from latchhmm.learning.folds import Folds
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.learners import Goal
from latchhmm.learning.rules import settings, strong, weak
from latchhmm.learning.rules.binning import Binned
from latchhmm.learning.rules.candidates import Candidates
from latchhmm.learning.rules.ensemble import Ensemble, Limits, n_latches
from latchhmm.learning.rules.orders import telling_orders
from latchhmm.learning.rules.splitting import Conjunction
from latchhmm.learning.select import Candidate, Finished
from latchhmm.model.parameters import Block, Model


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
        self._staged = [empty.on(learnt) for learnt, _ in folds.splits]
        features = self._binned.add(() if goal.is_block_only else self._latches.of_stage())
        if examples.question.has_stage and len(features):
            self._staged = [strong.grow_stage(one, features) for one in self._staged]
        self._starts: list[tuple[Candidate, list[Ensemble], tuple[Block, ...]]] = []
        self.hints: list[int] = []  # the events that the strong rules name
        self.loss = np.inf  # theirs, in nats on the training moments

    def baseline(self) -> Candidate:
        return self._candidate(self._staged, (), 0.0, None, None)

    def strong_rules(self, block: Model | None = None) -> Candidate:
        """Alone at the first call, and then beside a block."""
        ensembles, blocks = self._staged, () if block is None else block.blocks
        if block is None:
            self._add_latches(ensembles[0])
        else:
            batches = prediction.features(block, self.folds.examples.moments)
            states = np.concatenate([batch for _, batch in batches])[:, 1:].T
            ensembles = [one.beside(states, block.n_latches) for one in ensembles]
        level = 1.0 if self.folds.n_validated else settings.UNVALIDATED_LEVEL
        ensembles = [strong.grow(one, self._latches, level, self.control) for one in ensembles]
        tests = (
            term.test for rule in ensembles[0].own[: settings.MOST_REVISED] for term in rule.terms
        )
        self.hints += [x for test in tests for x in test.latch.events]
        if len(ensembles[0].scores) <= settings.MOST_SCANNED_CLASSES:  # One latch may hold many.
            self.loss = ensembles[0].errors_at(self.folds.training).losses.sum()
        found = self._candidate(ensembles, blocks, select.STRONG_TOLL, level, None)
        self._starts.append((found, ensembles, blocks))
        return found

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
        """From the best strong rules on, a level at a time, until validation turns against them."""
        start, ensembles, blocks = min(self._starts, key=lambda one: one[0].cost)
        control, first, found = self.control, ensembles[0], [start]
        is_limited = min(first.limits) <= settings.MOST_STRONG
        are_errors_rare = found[0].loss < select.RARE_ERRORS * self.folds.validation.sum()
        toll = select.WEAK_TOLLS[len(first.own) > select.FEW_RULES or bool(are_errors_rare)]
        toll = select.STRONG_TOLL if is_limited else toll
        levels = settings.STRONG_LEVELS if is_limited else settings.WEAK_LEVELS
        for lower in levels if not first.is_faultless else ():
            least = min(one.loss for one in found)
            is_past_best = (
                len(found) > 2 + 2 * are_errors_rare and found[-1].loss > least + found[-1].nat
            )
            if is_past_best or least < toll * found[-1].nat or should_stop(control):
                break
            control.progress(f"growing rules: {len(ensembles[0].rules)}", 0.4 + len(found) / 25)
            if is_limited:
                ensembles = [strong.grow(one, self._latches, lower, control) for one in ensembles]
            else:
                ensembles = [weak.grow(one, lower, control) for one in ensembles]
            pair = (lower, None) if is_limited else (1.0, lower)
            found.append(self._candidate(ensembles, blocks, toll, *pair))
        return found[1:]

    def _candidate(
        self,
        ensembles: list[Ensemble],
        blocks: tuple[Block, ...],
        toll: float,
        strong_level: float | None,
        weak_level: float | None,
    ) -> Candidate:
        folds, first = self.folds, ensembles[0]

        @cache
        def finish() -> Finished:
            measured = first.on(folds.training)
            if strong_level is not None and folds.n_validated:
                measured = strong.grow(measured, self._latches, strong_level, self.control)
            if weak_level is not None:
                measured = weak.grow(measured, weak_level, self.control, first.weak)
            final = measured.on(folds.everything)
            if weak_level is not None:
                final = weak.grow(final, weak_level, self.control)
            models = self._model(measured, blocks), self._model(final, blocks)
            return Finished(*models, len(measured.strong))

        pairs = zip(ensembles, folds.splits, strict=True)
        loss = float(sum(one.errors_at(checked).losses.sum() for one, (_, checked) in pairs))
        toll += 0 if folds.n_validated else sum(rule.charge for rule in first.own)
        size = n_latches(first.rules) + sum(block.structure.n_latches for block in blocks)
        # For a number, the variance of its errors, or twice their mean size.
        nat = 1.0 if folds.examples.classes else max(2 * loss / folds.validation.sum(), 1e-9)
        return Candidate(size, loss, toll, finish, nat)

    def _model(self, ensemble: Ensemble, blocks: tuple[Block, ...]) -> Model:
        coefficients = ensemble.coefficients * self._scale
        coefficients[0] += self._centre
        coefficients = np.insert(coefficients, [1] * len(blocks), 0, axis=0)  # for its start state
        part = Additive(blocks, coefficients, tuple(one.rule for one in ensemble.rules))
        return part.model(self.folds.examples.events.symbols, self.folds.examples.classes)
