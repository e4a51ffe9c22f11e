"""A data set as the search sees it, and the candidate models that it compares."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latchhmm.control import Control
from latchhmm.hmm.em.baum_welch import maximise
from latchhmm.hmm.em.starts import Starts
from latchhmm.hmm.inference.expectation import Counts, ParameterBatch, expected_counts
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.search.description import entropy, model_cost, output_cost
from latchhmm.hmm.search.tuning import WORK_PER_CALL
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure

_MOST_VIEWS = 8  # that are kept, since each holds a copy of the data


@dataclass(frozen=True, eq=False)
class Candidate:
    """One run over a view of the data."""

    view: "View"
    run: ParameterBatch
    counts: Counts
    length: float  # the description length of the model and the outputs, in nats

    @property
    def structure(self) -> Structure:
        return self.run.structure

    @property
    def is_crisp(self) -> bool:
        return bool(((self.run.moves == 0) | (self.run.moves == 1)).all())

    @cached_property
    def is_certain(self) -> bool:
        """Whether the inputs decide every output of the view, which leaves nothing to gain."""
        if not self.structure.components or not self.is_crisp:
            return False
        counts = self.counts.emit[0]
        return bool((counts.sum(axis=1) - counts.max(axis=1)).sum() < 0.5)

    @property
    def unexplained(self) -> float:
        """Nats lost on the outputs that the state bears on."""
        return -float(self.counts.log_likelihood[0])


class Problem:
    def __init__(
        self, steps: Steps, rng: np.random.Generator, control: Control, compiled: Structure
    ) -> None:
        """`compiled` is the one structure that is used enough to be worth a kernel of its own."""
        self.steps, self.rng, self.control, self.compiled = steps, rng, control, compiled
        self.work = self.n_updates = 0
        self._views: dict[tuple[bytes, bytes], View] = {}
        counts = steps.output_counts
        # (contexts,): the description length of each context's outputs if no state bears on them
        self.stateless = output_cost(counts[None, :, :, None])[0] + entropy(counts)
        self.all_inputs = np.arange(steps.n_inputs)
        self.all_contexts = np.flatnonzero((counts > 0).sum(axis=1) > 1)

    def view(self, inputs: np.ndarray, contexts: np.ndarray) -> "View":
        key = inputs.tobytes(), contexts.tobytes()
        view = self._views.pop(key, None) or View(self, inputs, contexts)
        self._views[key] = view
        if len(self._views) > _MOST_VIEWS:
            del self._views[next(iter(self._views))]
        return view

    def no_latch(self) -> Candidate:
        """The model with one state. It takes no kernel, so it is there however early we stop."""
        view = View(self, self.all_inputs[:0], self.all_contexts)
        structure = Structure.of()
        emit = self.steps.output_counts[self.all_contexts][None, :, :, None]
        run = ParameterBatch(
            structure, np.zeros((1, 0, 0, 1)), emit / emit.sum(axis=2, keepdims=True)
        )
        counts = Counts(-entropy(emit, axis=2).sum(axis=(1, 2)), run.moves, emit)
        return Candidate(view, run, counts, float(self.stateless.sum()))


class View:
    """The data when only `inputs` act, and only outputs in `contexts` depend on the state."""

    def __init__(self, problem: Problem, inputs: np.ndarray, contexts: np.ndarray) -> None:
        self.problem, self.inputs, self.contexts = problem, inputs, contexts
        self._elsewhere = problem.stateless.sum() - problem.stateless[contexts].sum()

    @cached_property
    def steps(self) -> Steps:
        self.problem.work += 2 * len(self.problem.steps.inputs)
        return self.problem.steps.only(self.inputs, self.contexts).merged()

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.steps, self.problem.rng)

    def cost(self, structure: Structure, n_runs: int) -> int:
        """The work of one update."""
        steps = self.steps
        # Building one input's table takes as long as 40 steps, and a step has its own overhead.
        on_arcs = (len(steps.inputs) + 40 * steps.n_inputs) * (structure.n_arcs + 10)
        on_outputs = 100 * steps.n_contexts * steps.n_outputs * structure.n_states
        return WORK_PER_CALL + math.ceil(n_runs / 8) * (on_arcs + on_outputs)

    def e_step(self, runs: ParameterBatch, steps: Steps | None = None) -> Counts:
        """In float32, on all of the view's sequences or on the given sample of them."""
        problem = self.problem
        steps = self.steps if steps is None else steps
        problem.control.check()
        problem.n_updates += 1
        share = len(steps.inputs) / max(len(self.steps.inputs), 1)
        problem.work += max(int(share * self.cost(runs.structure, len(runs))), WORK_PER_CALL)
        specialise = runs.structure == problem.compiled
        n_lanes = max(len(runs), 8)
        layout = choose_layout(runs.structure, n_lanes, len(steps.inputs), np.float32, specialise)
        return expected_counts(runs, steps, layout, problem.control.workers)[0]

    def refit(
        self, runs: ParameterBatch, n_updates: int
    ) -> tuple[ParameterBatch, Counts, np.ndarray]:
        """The runs after some plain updates, with their counts and description lengths."""
        counts = self.e_step(runs)
        for _ in range(n_updates):
            runs = maximise(runs, counts)
            counts = self.e_step(runs)
        cost = model_cost(runs, counts, self.problem.steps.n_inputs)
        return runs, counts, self._elsewhere + cost - counts.log_likelihood

    def best(self, runs: ParameterBatch, n_updates: int) -> Candidate:
        runs, counts, lengths = self.refit(runs, n_updates)
        best = [int(np.argmin(lengths))]
        kept = Counts(*(part[best] for part in counts))
        return Candidate(self, runs.take(best), kept, float(lengths[best[0]]))

    def floor(self, candidate: Candidate) -> float:
        """The candidate's description length if its model cost nothing to state."""
        return self._elsewhere + candidate.unexplained

    def adopt(self, run: ParameterBatch, old: "View") -> ParameterBatch:
        """Carry a run over from another view. New inputs do nothing, new contexts say nothing."""
        structure = run.structure
        moves = np.tile(structure.staying, (len(run), len(self.inputs), 1, 1))
        moves[:, np.isin(self.inputs, old.inputs)] = run.moves[:, np.isin(old.inputs, self.inputs)]
        counts = self.problem.steps.output_counts[self.contexts] + 0.1
        base_rates = counts / counts.sum(axis=1, keepdims=True)
        emit = np.tile(base_rates[..., None], (len(run), 1, 1, structure.n_states))
        shared = np.isin(old.contexts, self.contexts)
        emit[:, np.isin(self.contexts, old.contexts)] = run.emit[:, shared]
        return ParameterBatch(structure, moves, emit)
