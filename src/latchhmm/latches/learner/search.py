"""The greedy learner's entry point. It draws no random numbers."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from latchhmm.control import Control
from latchhmm.data.moments import Examples
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.learner import settings, strong
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.conjunctions import ALWAYS, Conjunction, Term
from latchhmm.latches.learner.ensemble import UNLIMITED, Ensemble, Limits
from latchhmm.latches.learner.shortlists import Shortlist, telling_orders
from latchhmm.latches.learner.thresholds import ladder
from latchhmm.latches.rules import Rule, Test


class RuleSearch:
    """The candidate latches of some examples, binned once for any number of ensembles.

    `counts` say how many of the log's moments each stands for, if its weight does not.
    """

    def __init__(
        self, examples: Examples, control: Control, counts: np.ndarray | None = None
    ) -> None:
        self.examples = examples
        self.control = control
        self.counts = examples.weights if counts is None else counts
        self.candidates = Candidates(examples.events, examples.question)
        self.binned = Binned(examples.moments, examples.question, control.workers)
        self._shortlist = Shortlist(examples.moments, examples.question, control.workers)

    def afresh(self) -> "RuleSearch":
        """A search that finds what a new one would, and copies from this one's bins."""
        other = copy(self)
        other.candidates = copy(self.candidates)
        other.candidates.log = copy(self.candidates.log)  # It will rank the events for itself.
        other.binned = Binned(
            self.examples.moments, self.examples.question, self.control.workers, self.binned
        )
        return other

    def empty(self, weights: np.ndarray, limits: Limits = UNLIMITED) -> Ensemble:
        """With no rule. It learns from the moments by their `weights`."""
        return Ensemble.empty(self.examples, self.binned, limits, self.counts).on(weights)

    def staged(self, weights: np.ndarray, limits: Limits = UNLIMITED) -> Ensemble:
        """With the rules of the stage, where cases are judged at many stages."""
        ensemble = self.empty(weights, limits)
        features = self.binned.add(self.candidates.of_stage())
        if self.examples.question.has_stage and len(features):
            return strong.grow_stage(ensemble, features)
        return ensemble

    def finer_in_time(self, ensemble: Ensemble) -> Ensemble:
        """With more steps for the age and the silence, where its rules test those. A forecast
        drifts smoothly with them, and one round threshold would miss that in a long silence."""
        if not self.examples.question.in_silences or self.examples.question.look_back:
            return ensemble
        tested = {term.test.latch for rule in ensemble.strong for term in rule.terms}
        steps = [
            Rule((Test(latch, Comparison(">", threshold)),))
            for latch in self.candidates.of_passing_time()
            if latch in tested
            for threshold in ladder(self.binned.held_by(latch), self.binned.least_duration)
        ]
        return strong.with_best_of(ensemble, self.conjunctions(steps)) if steps else ensemble

    def add_latches(self, ensemble: Ensemble) -> None:
        """Those of one event, and then of pairs, beginning with the events that say most about the
        ensemble's errors."""
        binned, candidates = self.binned, self.candidates
        proposer = ensemble.proposer(1.0)
        features = binned.add(candidates.of_one_event())
        order = np.argsort(-proposer.scan(ALWAYS, features).gains, kind="stable")
        candidates.log.rank(binned.features[f].latch for f in features[order].tolist())
        room = max(settings.MOST_CELLS // len(binned.moments) - len(binned), settings.LEAST_ROOM)
        binned.add(candidates.of_neighbours(min(room // 3, settings.MOST_NEIGHBOURING)))
        if not candidates.log.is_recent:
            binned.add(telling_orders(binned.moments, candidates.log.ranked, proposer))
        binned.add(candidates.of_two_events(min(room * 2 // 3, settings.MOST_PAIRS)))
        for family in candidates.of_the_clock(), candidates.of_matches():
            binned.add(self._shortlist.most_telling(family, proposer))

    def conjunctions(self, rules: Sequence[Rule]) -> list[Conjunction]:
        """Any rules, in the form that an ensemble holds."""
        tests = list(dict.fromkeys(test for rule in rules for test in rule.tests))
        rule_set = RuleSet([Rule((test,)) for test in tests], len(self.examples.events.symbols))
        holds = np.ascontiguousarray(rule_set.at(self.examples.moments).T)
        terms = {
            test: Term(test, row, self.binned.penalty(test.latch))
            for test, row in zip(tests, holds, strict=True)
        }
        return [Conjunction(tuple(terms[test] for test in rule.tests)) for rule in rules]

    def grow(self, ensemble: Ensemble, level: float = 1.0) -> Ensemble:
        """With every strong rule that saves `level` squared times its penalty."""
        return strong.grow(ensemble, self.candidates, level, self.control)
