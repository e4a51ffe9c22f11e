"""The search for the one exact block with the shortest description.

It follows leads, the inputs that a test of the errors points to, and then alternates two moves.
Discovery trains starts on the whole alphabet, and pruning the winner reveals the few inputs that
matter. Refinement sees those inputs alone. That makes most sequences short and equal, so it can
afford many starts in many shapes.
"""

from collections.abc import Iterator

import numpy as np

from latchhmm.control import Control
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.sampling import sample
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import output_cost
from latchhmm.hmm.search.leads import Leads, leads_of
from latchhmm.hmm.search.local_search import Effort, LocalSearch
from latchhmm.hmm.search.problem import Candidate, View
from latchhmm.hmm.search.pruning import pruned
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.successive_halving import successive_halving
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure


class Search(LocalSearch):
    def __init__(
        self,
        steps: Steps,
        shapes: Shapes,
        effort: Effort,
        rng: np.random.Generator,
        control: Control,
    ) -> None:
        super().__init__(steps, shapes, effort, rng, control)
        self._leads: dict[Candidate, Leads] = {}  # only the latest candidate's are kept
        self._refined: set[tuple[bytes, bytes]] = set()

    def run(self) -> Candidate:
        """The best candidate found, even if time runs out or the user interrupts."""
        with self.until_stopped():
            self.explore()
            self.harden()
        return self.best

    def explore(self) -> None:
        """Alternate leads, discovery and refinement until they fail, or nothing is left to gain."""
        problem = self.problem
        failures = 0
        if not len(problem.all_contexts) or not len(problem.all_inputs):
            return
        whole = problem.view(problem.all_inputs, problem.all_contexts)
        while failures < self.effort.patience:
            has_leads = self._follow_leads()
            before = self.best.length
            if self._is_settled(has_leads, failures):
                return
            if self.best.is_certain:
                self._look_elsewhere()
            elif self._tried_independent(whole, self.shapes.first):
                self._refine_once(self.best.view.inputs, self.best.view.contexts)
            if not self.best.is_certain:
                self._discover(whole, failures)
            failures = 0 if self.best.length < before - 1 else failures + 1

    def _follow_leads(self) -> bool:
        """Refine on the leads' inputs while that helps. Returns whether a lead remains."""
        while not self._is_perfect():
            before = self.best.length
            if self.best not in self._leads:
                self._leads = {self.best: leads_of(self.best)}
            leads = self._leads[self.best]
            if not len(leads.inputs):
                return False
            self._take_in(leads)
            if self.best.length > before - 1:
                break
        return True

    def _take_in(self, leads: Leads) -> None:
        view = self.best.view
        contexts = view.contexts if self.best.structure.components else view.contexts[:0]
        self._refine_once(
            np.union1d(view.inputs, leads.inputs), np.union1d(contexts, leads.contexts)
        )

    def _is_settled(self, has_leads: bool, failures: int) -> bool:
        """A crisp model whose errors show no pattern is as good as the outputs allow."""
        if self._is_perfect():
            return True
        if not self.best.structure.components:
            return False
        # Only first occurrences have been tested, so a round of discovery must fail too.
        is_patternless = not has_leads and failures > 0
        return failures >= 2 or (self.best.is_crisp and is_patternless)

    def _is_perfect(self) -> bool:
        n_ignored = len(self.problem.all_contexts) - len(self.best.view.contexts)
        return self.best.is_certain and not n_ignored

    def _look_elsewhere(self) -> None:
        """The contexts that the best model ignores may be noise, or may hide another rule."""
        problem, first, n_starts = self.problem, self.shapes.first, self.effort.n_starts
        others = np.setdiff1d(problem.all_contexts, self.best.view.contexts)
        view = problem.view(problem.all_inputs, others)
        small = Structure.of(*(Component(kind, min(n, 3)) for kind, n in first.components[-2:]))
        steps = sample(
            view.steps, tuning.HALVING_STEPS // 3, tuning.HALVING_SEQUENCES // 6, problem.rng
        )
        starts = view.starts.mixed(small, n_starts)
        winner = successive_halving(view, starts, steps, self.effort.max_updates)
        # Fitting noise gains about half a nat a parameter, which is less than this.
        luck = output_cost(winner.counts.emit).sum() / 2
        if view.floor(winner) + luck < problem.stateless.sum():
            found = pruned(winner)
            if found.structure.components:
                self._take_in(Leads(found.view.inputs, found.view.contexts))

    def _discover(self, whole: View, failures: int) -> None:
        for starts in self._discovery_starts(whole, failures):
            self._train(whole, starts)
            self._refine_once(self.best.view.inputs, self.best.view.contexts)
            if self.best.is_certain:
                return

    def _discovery_starts(self, whole: View, failures: int) -> Iterator[ParameterBatch]:
        shapes, first = self.shapes, self.shapes.first
        yield self._fresh(whole, first)
        n_outputs = int((self.problem.steps.output_counts > 0).sum(axis=1).max())
        if shapes.most_latches and failures % 2 == 0:
            # With values to spare, no two things need share one. Pruning merges the rest.
            n_needed = min(n_outputs + 1, tuning.MOST_AUTO_VALUES)
            wide = 2 * min(shapes.n_values or n_needed, n_needed) - 1
            if wide > 7 and shapes.kind == "latch":
                yield self._fresh(whole, shapes.structure(wide))
        if failures % 2 == 1:
            yield from self._extensions(whole)

    def _refine_once(self, inputs: np.ndarray, contexts: np.ndarray) -> None:
        key = inputs.tobytes(), contexts.tobytes()
        if len(inputs) and key not in self._refined:
            self._refined.add(key)
            view = self.restart(self.problem.view(inputs, contexts))
            while self.extend(view):
                pass
