"""The search for the one exact block with the shortest description.

It alternates two moves. Discovery races starts on the whole alphabet, and pruning the winner
reveals the few inputs that matter. Refinement sees those inputs alone. That makes most
sequences short and equal, so it can afford many starts in many shapes.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from latchhmm.inference.expectation import Runs
from latchhmm.inference.steps import Steps
from latchhmm.model.structure import Component, Kind, Structure
from latchhmm.training import reshaping
from latchhmm.training.baum_welch import Climb
from latchhmm.training.control import STOPS, Control
from latchhmm.training.problem import Candidate, Problem, View
from latchhmm.training.pruning import pruned
from latchhmm.training.sampling import sample
from latchhmm.training.starts import random_starts

SHORTEST_RACE = 20
"""Updates that it takes to tell good starts from bad ones."""

_RACE_STEPS = 150_000
_RACE_SEQUENCES = 300
_MOST_AUTO_ARCS = 3200
_MOST_AUTO_LATCHES = 6


@dataclass(frozen=True)
class Shapes:
    """The structures that a search may return. None leaves a size to the search."""

    n_latches: int | None = None
    n_values: int | None = None
    kind: Kind = "latch"
    n_free: int = 0
    max_latches: int | None = None

    def structure(self, *sizes: int) -> Structure:
        free = [Component("free", self.n_values or 3)] * self.n_free
        return Structure.of(*(Component(self.kind, size) for size in sizes), *free)

    @property
    def is_fixed(self) -> bool:
        return self.n_latches is not None and self.n_values is not None

    @property
    def most_latches(self) -> int:
        if self.n_latches is not None:
            return self.n_latches
        return min(self.max_latches or _MOST_AUTO_LATCHES, _MOST_AUTO_LATCHES)

    @property
    def first(self) -> Structure:
        """The structure that discovery begins with."""
        n_latches = min(2, self.most_latches) if self.n_latches is None else self.n_latches
        return self.structure(*[self.n_values or 3] * n_latches)

    def holding(self, structure: Structure) -> Structure | None:
        """The structure in which to return a model of this one; None if it is too large."""
        sizes = [size for kind, size in structure.components if kind != "free"]
        if len(sizes) > self.most_latches:
            return None
        sizes += [2] * ((self.n_latches or 0) - len(sizes))
        home = self.structure(*(self.n_values or size for size in sizes))
        return None if reshaping.places(structure, home) is None else home


@dataclass(frozen=True)
class Effort:
    n_starts: int = 16  # in each race
    max_updates: int = 100  # of each run
    random_starts: bool = False
    patience: int = 6  # rounds of discovery that may fail in a row
    max_work: int = 8_000_000_000  # see `Problem.work`


Scout = Callable[[Candidate], np.ndarray]
"""Names the inputs that seem to bear on what a candidate leaves unexplained."""


class Search:
    def __init__(
        self,
        steps: Steps,
        shapes: Shapes,
        effort: Effort,
        rng: np.random.Generator,
        control: Control,
        scout: Scout | None = None,
    ) -> None:
        self.shapes, self.effort, self.scout = shapes, effort, scout
        self.problem = Problem(steps, rng, control, shapes.first)
        self.best = self.problem.no_latch()
        self.unpruned: Candidate | None = None  # the likeliest run in the first structure
        self._refined: set[bytes] = set()

    def run(self) -> Candidate:
        """The best candidate found, even if time runs out or the user interrupts."""
        try:
            with suppress(_OutOfWorkError):
                self._explore()
        except STOPS as cause:
            self.problem.control.stop(cause)
        return self.best

    def _explore(self) -> None:
        problem, failures = self.problem, 0
        if not len(problem.all_contexts) or not len(problem.all_inputs):
            return
        whole = problem.view(problem.all_inputs, problem.all_contexts)
        while failures < self.effort.patience:
            before = self.best.length
            leads = self._follow_leads()
            if self._is_settled(leads, failures):
                return
            for starts in self._discoveries(whole, failures):
                self._race(whole, starts)
                self._refine(self.best.view.inputs)
                if self._is_perfect():
                    return
            failures = 0 if self.best.length < before - 1 else failures + 1

    def _follow_leads(self) -> bool:
        """Refine on the scout's inputs while that helps. Returns whether a lead remains."""
        while self.scout is not None and not self._is_perfect():
            before, leads = self.best.length, self.scout(self.best)
            if not len(leads):
                return False
            self._refine(np.union1d(self.best.view.inputs, leads))
            if self.best.length > before - 1:
                break
        return True

    def _is_settled(self, leads: bool, failures: int) -> bool:
        """A crisp model whose errors show no pattern is as good as the labels allow."""
        if self._is_perfect():
            return True
        if not self.best.structure.components or self.scout is None:
            return False
        return failures >= 2 or (self.best.is_crisp and not leads)

    def _is_perfect(self) -> bool:
        """Whether what is unexplained is too little to pay for one more move."""
        best = self.best
        if not best.structure.components or not best.is_crisp:
            return False
        counts = best.counts.emit[0]
        return bool((counts.sum(axis=1) - counts.max(axis=1)).sum() < 0.5) and (
            self._nothing_elsewhere()
        )

    def _nothing_elsewhere(self) -> bool:
        """Contexts outside the view may be noise or may hide a rule. Only a search can tell."""
        return len(self.best.view.contexts) == len(self.problem.all_contexts)

    def _discoveries(self, whole: View, failures: int) -> Iterator[Runs]:
        shapes, first = self.shapes, self.shapes.first
        yield self._fresh(whole, first)
        n_outputs = int((self.problem.steps.output_counts > 0).sum(axis=1).max())
        if shapes.most_latches and failures % 2 == 0:
            # With values to spare, no two things need share one. Pruning merges the rest.
            wide = 2 * min(shapes.n_values or 99, n_outputs + 1, 40) - 1
            if wide > 7 and shapes.kind == "latch":
                yield self._fresh(whole, shapes.structure(wide))
        if failures % 2 == 1:
            yield from self._extensions(whole)

    def _refine(self, inputs: np.ndarray) -> None:
        problem = self.problem
        if not len(inputs) or inputs.tobytes() in self._refined:
            return
        self._refined.add(inputs.tobytes())
        narrow = self.best.structure.components and len(self.best.view.contexts)
        view = problem.view(inputs, self.best.view.contexts if narrow else problem.all_contexts)
        misses = 0
        for structure in self._ladder(view):
            if self._is_perfect() and structure.n_arcs >= self.best.structure.n_arcs:
                break
            improved = self._race(view, self._fresh(view, structure))
            if len(self.best.view.inputs) < len(view.inputs) and self._is_perfect():
                view = self.best.view
            large = structure.n_arcs > max(self.best.structure.n_arcs, 30)
            misses = 0 if improved else misses + large
            if misses == 2:
                break
        while not self._is_perfect() and any(
            self._race(view, starts) for starts in self._extensions(view)
        ):
            pass

    def _ladder(self, view: View) -> list[Structure]:
        """Structures to try from scratch, cheapest first."""
        shapes = self.shapes
        if not shapes.most_latches:
            return [shapes.first]
        widest = min(len(view.inputs) + 1, 40)
        sizes = [(1, widest), (2, 3), (3, 2), (4, 2), (3, 3), (2, 5), (4, 3)]
        ladder = {shapes.first}
        for n_latches, n_values in sizes:
            n_values = min(n_values, shapes.n_values or n_values)
            ladder.add(shapes.structure(*[n_values] * min(n_latches, shapes.most_latches)))
        fitting = (s for s in ladder if s.n_arcs <= max(_MOST_AUTO_ARCS, shapes.first.n_arcs))
        return sorted(fitting, key=lambda structure: (structure.n_arcs, structure.sizes))

    def _extensions(self, view: View) -> Iterator[Runs]:
        """Starts near the best model, with a latch added or values split."""
        best, shapes, rng = self.best, self.shapes, self.problem.rng
        if not best.structure.components:
            return
        run = view.adopt(best.run, best.view)
        larger = [run]
        if shapes.is_fixed:
            larger = [reshaping.padded(run, shapes.first)]
        elif best.structure.n_latches < shapes.most_latches:
            added = Component(shapes.kind, min(3, shapes.n_values or 3))
            larger = [reshaping.with_latch(run, added)]
        for i, size in enumerate(best.structure.sizes):
            values = rng.permutation(np.arange(1, size))[: max(2, size // 2)].tolist()
            larger.append(reshaping.with_split(run, i, values))
        for start in larger:
            if start.structure.n_arcs <= max(_MOST_AUTO_ARCS, 2 * shapes.first.n_arcs):
                yield view.starts.around(start, self.effort.n_starts)

    def _fresh(self, view: View, structure: Structure) -> Runs:
        n_starts = self.effort.n_starts
        if view.cost(structure, 4 * n_starts) < 600_000:  # Then more lanes are almost free.
            n_starts *= 4
        if self.effort.random_starts:
            return random_starts(structure, view.steps, n_starts, self.problem.rng)
        return view.starts.mixed(structure, n_starts)

    def _race(self, view: View, starts: Runs) -> bool:
        """Train the starts against each other and prune the winner. Returns whether it is best."""
        problem, effort = self.problem, self.effort
        steps = sample(view.steps, _RACE_STEPS, _RACE_SEQUENCES, problem.rng)
        share = len(steps.inputs) / max(len(view.steps.inputs), 1)
        expected = SHORTEST_RACE * share * view.cost(starts.structure, len(starts))
        if problem.work + expected > effort.max_work and self.unpruned is not None:
            if problem.work > effort.max_work:
                raise _OutOfWorkError
            return False
        fraction = min(problem.work / effort.max_work, 1) ** 0.5
        problem.control.progress(f"trying {starts.structure}, best {self.best.structure}", fraction)
        climb = Climb(starts, lambda runs: view.e_step(runs, steps))
        for update in range(1, min(effort.max_updates, 60) + 1):
            climb.update()
            leader = int(np.argmax(climb.scores))
            hopeful = climb.scores + 20 * climb.gains > climb.scores[leader] + 2
            if update >= 8 and not hopeful.any():
                break
            if update >= 12 and update % 4 == 0:
                climb.keep_best(max(8, len(climb.runs) // 2))
        winner = view.best(climb.runs.take([np.argmax(climb.scores)]), 0)
        self._note_unpruned(winner)
        # Pruning cannot add to the likelihood, so a run this far behind has no chance.
        if view.floor(winner) > self.best.length:
            return False
        candidate = pruned(view, winner.run)
        fits = self.shapes.holding(candidate.structure) is not None
        if not fits or candidate.length > self.best.length - 0.05:
            return False
        self.best = candidate
        return True

    def _note_unpruned(self, candidate: Candidate) -> None:
        if candidate.structure == self.shapes.first and (
            self.unpruned is None
            or candidate.view.floor(candidate) < self.unpruned.view.floor(self.unpruned)
        ):
            self.unpruned = candidate


class _OutOfWorkError(Exception):
    pass
