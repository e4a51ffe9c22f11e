"""The best block so far, and the ways to improve on it: fresh starts, and starts near it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from latchhmm.control import STOPS, Control
from latchhmm.hmm.em import reshaping
from latchhmm.hmm.em.starts import random_starts
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.races.greedy import RaceLimits, greedy_searches, run_best
from latchhmm.hmm.sampling import sample
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import rewrites
from latchhmm.hmm.search.problem import Candidate, Problem, View
from latchhmm.hmm.search.pruning import crisp, pruned
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.successive_halving import successive_halving
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure


@dataclass(frozen=True)
class Effort:
    n_starts: int = 16  # that are trained side by side
    max_updates: int = 100  # of each run
    random_starts: bool = False
    patience: int = 6  # rounds of discovery that may fail in a row
    max_work: int = 8_000_000_000  # see `tuning`
    tries_races: bool = True  # whether to start from independent latches too
    is_plain: bool = False  # whether the model must be crisp, and in the fewest latches found
    n_steps: int = tuning.HALVING_STEPS  # that starts are trained on


class LocalSearch:
    def __init__(
        self,
        steps: Steps,
        shapes: Shapes,
        effort: Effort,
        rng: np.random.Generator,
        control: Control,
    ) -> None:
        self.shapes, self.effort = shapes, effort
        self.problem = Problem(steps, rng, control, shapes.first)
        self.best = self.problem.no_latch()
        self.unpruned: Candidate | None = None  # the likeliest run in the first structure
        # Independent latches are tried once on some of the inputs, and once on all of them.
        self._untried_races = (
            {"some", "all"} if effort.tries_races and shapes.most_latches else set()
        )

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """Running out of work or time, or an interrupt, ends the block and leaves `best` sound."""
        try:
            with suppress(_OutOfWorkError):
                yield
        except STOPS as cause:
            self.problem.control.stop(cause)

    def restart(self, view: View, enough: float = -math.inf) -> View:
        """Train fresh starts in ever larger structures. Returns the view, which may have narrowed.

        Once the best description is shorter than `enough`, it stops at the first costly one.
        """
        misses = 0
        # Certain outputs need a state each, so structures with fewer states are tried last.
        n_needed = int(np.count_nonzero(view.steps.output_counts, axis=1).max())
        for structure in sorted(
            self.shapes.ladder(len(view.inputs)), key=lambda one: one.n_states < n_needed
        ):
            is_smaller = structure.n_arcs < self.best.structure.n_arcs
            if self._explains(view) and not (is_smaller and structure.n_states >= n_needed):
                continue
            is_costly = view.cost(structure, self.effort.n_starts) > tuning.CHEAP_UPDATE
            if is_costly and self.best.length < enough:
                break
            if self._tried_independent(view, structure) and self._explains(view):
                break
            improved = self._train(view, self._fresh(view, structure))
            if len(self.best.view.inputs) < len(view.inputs) and self._explains(view):
                view = self.best.view
            is_large = structure.n_arcs > max(self.best.structure.n_arcs, tuning.SMALL_ARCS)
            if improved:
                misses = 0
            elif is_large:
                misses += 1
            if misses >= 2:
                break
        return view

    def extend(self, view: View) -> bool:
        """Train starts near the best model. Returns whether one did better."""
        if self._explains(view):
            return False
        return any(self._train(view, starts) for starts in self._extensions(view))

    def harden(self) -> None:
        """A soft latch is rewritten only if hard latches cannot do as well."""
        if self.shapes.kind != "soft":
            return
        view = self.best.view
        misses = 0
        for structure in self.shapes.ladder(len(view.inputs)):
            if not rewrites(self.best.run)[0] or misses == 3:
                return
            starts = self._fresh(view, structure)
            starts.moves[:, :, structure.rewriting] = structure.staying[structure.rewriting]
            improved = self._train(view, starts)
            if not improved and structure.n_states >= 8:
                misses += 1

    def _tried_independent(self, view: View, structure: Structure) -> bool:
        """Before the first costly training, try latches that ignore one another."""
        is_costly = view.cost(structure, self.effort.n_starts) > tuning.COSTLY_UPDATE
        inputs = "all" if len(view.inputs) == len(self.problem.all_inputs) else "some"
        is_narrow = len(view.contexts) <= tuning.MOST_RACE_CONTEXTS
        if not is_costly or not is_narrow or inputs not in self._untried_races:
            return False
        self._untried_races.remove(inputs)
        if start := _independent_start(view, self.shapes):
            self._consider(view.best(start, 1))
        return True

    def _explains(self, view: View) -> bool:
        return self.best.is_certain and bool(np.isin(view.contexts, self.best.view.contexts).all())

    def _extensions(self, view: View) -> Iterator[ParameterBatch]:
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
            if start.structure.n_arcs <= max(tuning.MOST_AUTO_ARCS, 2 * shapes.first.n_arcs):
                yield view.starts.around(start, self.effort.n_starts)

    def _fresh(self, view: View, structure: Structure) -> ParameterBatch:
        n_starts = self.effort.n_starts
        # Where Python takes most of an update's time, more starts cost almost nothing.
        if n_starts >= 16 and view.cost(structure, 4 * n_starts) < tuning.CHEAP_UPDATE:
            n_starts *= 4
        if self.effort.random_starts:
            return random_starts(structure, view.steps, n_starts, self.problem.rng)
        return view.starts.mixed(structure, n_starts)

    def _train(self, view: View, starts: ParameterBatch) -> bool:
        """Train the starts against each other and prune the winner. Returns whether it is best."""
        problem, effort = self.problem, self.effort
        steps = sample(view.steps, effort.n_steps, tuning.HALVING_SEQUENCES, problem.rng)
        share = len(steps.inputs) / max(len(view.steps.inputs), 1)
        expected = tuning.FEWEST_UPDATES * share * view.cost(starts.structure, len(starts))
        has_result = self.unpruned is not None or self.best.structure.components
        if problem.work + expected > effort.max_work and has_result:
            if problem.work > effort.max_work:
                raise _OutOfWorkError
            return False
        fraction = min(problem.work / effort.max_work, 1) ** 0.5
        problem.control.progress(f"trying {starts.structure}, best {self.best.structure}", fraction)
        winner = successive_halving(view, starts, steps, effort.max_updates)
        self._note_unpruned(winner)
        return self._consider(winner)

    def _consider(self, winner: Candidate) -> bool:
        # Pruning cannot add to the likelihood, so a run this far behind has no chance.
        if winner.view.floor(winner) > self.best.length:
            return False
        candidate = pruned(winner)
        if self.effort.is_plain and not candidate.is_crisp:
            candidate = pruned(crisp(candidate))
        fits = self.shapes.holding(candidate.structure) is not None
        if not fits or candidate.length > self.best.length - 0.05:
            return False
        is_larger = candidate.structure.n_latches > self.best.structure.n_latches
        if self.effort.is_plain and is_larger and candidate.unexplained > self.best.unexplained - 1:
            return False
        self.best = candidate
        return True

    def _note_unpruned(self, candidate: Candidate) -> None:
        if candidate.structure == self.shapes.first and (
            self.unpruned is None
            or candidate.view.floor(candidate) < self.unpruned.view.floor(self.unpruned)
        ):
            self.unpruned = candidate


def _independent_start(view: View, shapes: Shapes) -> ParameterBatch | None:
    """One run whose latches ignore one another, each a race that the greedy search found.

    Baum-Welch must learn such a latch anew for each state of the others, and seldom does.
    """
    problem = view.problem
    steps = sample(view.steps, tuning.HALVING_STEPS, tuning.HALVING_SEQUENCES, problem.rng)
    n_values = shapes.n_values or tuning.MOST_AUTO_VALUES
    limits = RaceLimits(shapes.most_latches, n_values, may_rewrite=shapes.kind == "soft")
    searches = greedy_searches(steps, limits)
    run_best(searches, replace(problem.control, progress=Control.progress))
    races = min(searches, key=lambda search: search.length).races
    structure = Structure.of(*(Component(shapes.kind, race.n_values) for race in races))
    if not races or structure.n_arcs > max(tuning.MOST_AUTO_ARCS, shapes.first.n_arcs):
        return None
    moves = np.tile(structure.staying, (1, steps.n_inputs, 1, 1))
    rows = structure.rows
    for i, race in enumerate(races):
        is_open = (rows.component == i) & ((rows.stay == 0) | race.is_rewritten)
        for x, value in race.moves.items():
            moves[0, x, is_open] = np.eye(structure.width)[value]
    emit = np.tile(view.starts.base_rates[..., None], (1, 1, 1, structure.n_states))
    return ParameterBatch(structure, moves, emit)


class _OutOfWorkError(Exception):
    pass
