"""Fitting one exact block to outputs at any step."""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, cast

import numpy as np

from latchhmm.control import Control, deferred_interrupt, should_stop
from latchhmm.errors import InputError
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em import reshaping
from latchhmm.hmm.em.baum_welch import DEFAULT_PRIOR, baum_welch
from latchhmm.hmm.em.degeneracy import Collapse
from latchhmm.hmm.em.starts import Starts, random_starts
from latchhmm.hmm.inference.expectation import Counts, ParameterBatch, expected_counts
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput, TableOutput
from latchhmm.hmm.search.problem import Candidate
from latchhmm.hmm.search.search import Effort, Search
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.tuning import FEWEST_UPDATES
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure

_MOST_WORK = 4_000_000_000
NEVER = 1e-3  # An expected count below this is no sighting.


@dataclass(frozen=True)
class Plan:
    shapes: Shapes
    n_restarts: int
    max_iter: int
    tol: float
    random_starts: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it asks for Baum-Welch alone, or leaves no room for successive halving."""
        return self.tol == 0 or self.n_restarts == 1 or self.max_iter < FEWEST_UPDATES


class Fit(NamedTuple):
    blocks: tuple[Block, ...]
    output: TableOutput | AdditiveOutput
    history: np.ndarray  # (updates,) of the final run
    converged: bool
    n_updates: int  # of the search and the final run together
    degeneracy: Collapse | None = None  # only where no fit was free of one
    caveats: tuple[str, ...] = ()  # what else the user should know


def fit_exact(steps: Steps, plan: Plan, rng: np.random.Generator, control: Control) -> Fit:
    shapes, steps = plan.shapes, steps.merged()
    if plan.is_plain:
        return _train(_fresh(steps, plan, rng), steps, plan, control)
    effort = Effort(plan.n_restarts, plan.max_iter, plan.random_starts, max_work=_MOST_WORK)
    search = Search(steps, shapes, effort, rng, control)
    found = _chosen(search.run(), search.unpruned, shapes)
    if found is None:
        fit = _train(_fresh(steps, plan, rng), steps, plan, control)
    else:
        acting, contexts = found.view.inputs, np.arange(steps.n_contexts)
        run = search.problem.view(acting, contexts).adopt(found.run, found.view)
        home = shapes.holding(run.structure) or shapes.first
        fit = _train(run, steps.only(acting).merged(), plan, control, home)
        (block,) = fit.blocks
        fit = fit._replace(blocks=(replace(block, inputs=acting[block.inputs]),))
    return fit._replace(n_updates=fit.n_updates + search.problem.n_updates)


def resume_exact(
    model: SequenceModel, steps: Steps, plan: Plan, rng: np.random.Generator, control: Control
) -> Fit:
    """Baum-Welch from `model`. The alphabets of `steps` begin with the model's own."""
    (block,), table, steps = model.blocks, cast(TableOutput, model.output).table, steps.merged()
    moves, emit = block.moves_for(len(model.input_symbols)), table.transpose(0, 2, 1)
    run = ParameterBatch(block.structure, moves[None], emit[None], block.start)
    n_old, n_new = len(model.input_symbols), steps.n_inputs - len(model.input_symbols)
    moves = run.moves
    if n_new:
        fresh = Starts(steps, rng).mixed(run.structure, 1).moves
        moves = np.concatenate([moves, fresh[:, n_old:]], axis=1)
    emit = run.emit[:, np.minimum(np.arange(steps.n_contexts), n_old)]
    if n_unknown := steps.n_outputs - emit.shape[2]:
        emit = np.pad(emit, [(0, 0), (0, 0), (0, n_unknown), (0, 0)], constant_values=0.01)
        emit /= emit.sum(axis=2, keepdims=True)
    return _train(replace(run, moves=moves, emit=np.ascontiguousarray(emit)), steps, plan, control)


def _fresh(steps: Steps, plan: Plan, rng: np.random.Generator) -> ParameterBatch:
    if plan.random_starts:
        return random_starts(plan.shapes.first, steps, plan.n_restarts, rng)
    return Starts(steps, rng).mixed(plan.shapes.first, plan.n_restarts)


def _chosen(best: Candidate, unpruned: Candidate | None, shapes: Shapes) -> Candidate | None:
    """Whoever names a shape wants it trained, even where the data cannot pay for a move."""
    found_something = bool(best.structure.components)
    if shapes.n_latches == 0:  # An ordinary HMM keeps its small probabilities.
        return best if found_something and best.is_crisp else unpruned
    return best if found_something or not shapes.is_fixed else unpruned


def _train(
    runs: ParameterBatch, steps: Steps, plan: Plan, control: Control, home: Structure | None = None
) -> Fit:
    """Baum-Welch in float64 on all the data. A run from the search is then padded to `home`."""
    # The search's run has a shape of its own and needs few updates: too few to compile for.
    layout = choose_layout(runs.structure, len(runs), len(steps.inputs), np.float64, home is None)
    updates = count(1)

    def e_step(runs: ParameterBatch) -> Counts:
        counts = expected_counts(runs, steps, layout, control.workers)[0]
        if not np.isfinite(counts.log_likelihood).all():
            raise InputError("the model given as init holds some of the outputs to be impossible")
        return counts

    def stop(_: ParameterBatch) -> bool:
        control.progress("Baum-Welch", 1.0 if home else next(updates) / plan.max_iter)
        return should_stop(control)

    with deferred_interrupt(control):
        trained = baum_welch(runs, e_step, plan.max_iter, plan.tol, stop=stop)
    best = int(np.argmax(trained.history[-1]))
    run, history = trained.runs.take([best]), trained.history[:, best].copy()
    run = replace(run, emit=_backed_off(run.emit[0], trained.counts.emit[best])[None])
    if home is not None and home != run.structure:
        run = reshaping.padded(run, home)
    block = Block(run.structure, np.arange(steps.n_inputs), run.moves[0], start=run.start).trimmed()
    output = TableOutput(np.ascontiguousarray(run.emit[0].transpose(0, 2, 1)))
    converged = bool(trained.converged[best]) and len(history) < plan.max_iter
    return Fit((block,), output, history, converged, len(history))


def _backed_off(emit: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """p(y | s, x), but p(y | s) for a pair never seen with an output. Arrays are (x, y, s)."""
    by_state = counts.sum(axis=0)
    overall = by_state.sum(axis=1, keepdims=True)
    by_state = np.where(by_state.sum(axis=0) < NEVER, overall, by_state) + DEFAULT_PRIOR.output
    is_unseen = counts.sum(axis=1, keepdims=True) < NEVER
    return np.where(is_unseen, by_state / by_state.sum(axis=0), emit)
