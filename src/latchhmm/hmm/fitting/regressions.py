"""Fitting one exact block whose moves and outputs are regressions."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from latchhmm.control import Control, deferred_interrupt, one_blas_thread
from latchhmm.data.events import ABSENT, Events
from latchhmm.errors import InputError
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em import reshaping
from latchhmm.hmm.em.regression_starts import fitted, with_states
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.fitting.contest import Contest
from latchhmm.hmm.fitting.one_block import NEVER, Fit, Plan, fit_exact
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.regression import Given, RegressionOutput, regressions_of
from latchhmm.hmm.search import memory
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions

_BINS = 8
_REOPENED = 1e-9  # the chance of a move that the search pruned, since no logit is infinite
_COPIES = 8  # of a chunk's largest table: logs, probabilities, their lanes and their counts


def fit_regressions(
    transitions: Transitions,
    output: RegressionOutput,
    data: Observations,
    plan: Plan,
    rng: np.random.Generator | None,
    control: Control,
) -> Fit:
    """From random starts, or without `rng`, from the parameters that are given."""
    _check_fits(transitions, output, data, control.workers.n_threads)
    with one_blas_thread(), deferred_interrupt(control):
        contest = Contest(transitions, output, data, plan, rng, control)
        best, flaw, caveats = contest.winner()
        model = contest.model(best)
        output = _backed_off(model, data)
    history = np.array(best.scores[1:])
    converged = best.converged and len(history) < plan.max_iter
    return Fit(
        model.blocks, cast(Any, output), history, converged, contest.n_updates, flaw, caveats
    )


def fit_in_new_form(
    origin: SequenceModel,
    gamma: np.ndarray,
    transitions: Transitions,
    output: RegressionOutput,
    data: Observations,
    plan: Plan,
    control: Control,
) -> Fit:
    """From the moves of `origin`, and outputs that are fitted to its (steps, states) posteriors."""
    moves = origin.blocks[0].moves_for(len(origin.input_symbols))
    known = np.minimum(np.arange(transitions.n_inputs), len(moves))
    moves = np.concatenate([moves, moves.mean(axis=0, keepdims=True)])[known]
    start = with_states(transitions, output, data, moves + NEVER, gamma)
    return fit_regressions(*start, data, plan, None, control)


def fit_from_search(
    n_inputs: int,
    output: RegressionOutput,
    data: Observations,
    plan: Plan,
    rng: np.random.Generator,
    control: Control,
) -> Fit | None:
    """From the latches that the exact search finds for the outputs in bins; None if none moves."""
    symbols, y = tuple(range(n_inputs)), _binned(data)
    found = fit_exact(
        Steps.paired(Events(symbols, data.inputs, data.offsets), y), plan, rng, control
    )
    (block,), table = found.blocks, cast(Any, found.output).table
    if not block.structure.n_latches or not len(block.inputs):
        return None
    run = ParameterBatch(block.structure, block.moves_for(n_inputs)[None], table.mT[None])
    structure = Structure.of(
        *(c._replace(size=run.structure.width) for c in run.structure.components)
    )
    run = reshaping.padded(run, structure)
    block, table = Block(structure, np.arange(n_inputs), run.moves[0]), TableOutput(run.emit[0].mT)
    coarse = Exact(
        SequenceModel(symbols, y.symbols, (block,), table), replace(data, outputs=(y.codes,))
    )
    (gamma,) = coarse.posteriors()
    transitions = Transitions.of(structure, n_inputs, Covariates(), False)
    moves, output = run.moves[0], output.blank(structure)

    def trained(form: Transitions) -> Fit:
        start = with_states(form, output, data, moves + _REOPENED, gamma)
        return fit_regressions(*start, data, plan, None, control)

    # Open moves fit noise, and leak on longer sequences. So they must pay, by BIC, for what the
    # bins may have hidden.
    pruned, reopened = trained(transitions.with_exact_table(moves.mT)), trained(transitions)
    n_updates = found.n_updates + pruned.n_updates + reopened.n_updates
    penalty = np.count_nonzero(moves == 0) * np.log(data.has_output.sum()) / 2
    if reopened.history[-1] - penalty > pruned.history[-1]:
        return reopened._replace(n_updates=n_updates)
    # What was pruned was not forbidden: a later fit may open it.
    block = transitions.with_table(pruned.blocks[0].moves.mT).block()
    return pruned._replace(blocks=(block,), n_updates=n_updates)


def _binned(data: Observations) -> Events:
    """One symbol for each step's outputs. Numbers are put in bins."""
    shown = data.has_output
    columns = [column for y in data.outputs for column in y.reshape(len(y), -1)[shown].T]
    n_bins = max(2, round(_BINS ** (1 / len(columns))))
    for k, y in enumerate(columns):
        if y.dtype.kind == "f":
            columns[k] = _bins(y, data.inputs[shown], n_bins)
    codes = np.full_like(data.inputs, ABSENT)
    distinct, codes[shown] = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return Events(tuple(range(len(distinct))), codes, data.offsets)


def _bins(y: np.ndarray, inputs: np.ndarray, n_bins: int) -> np.ndarray:
    """Each input has its own quantiles, so the few outputs that matter are not lumped together."""
    bins, given = np.full(len(y), ABSENT), np.flatnonzero(~np.isnan(y))
    given = given[np.argsort(inputs[given], kind="stable")]
    for rows in np.split(given, np.flatnonzero(np.diff(inputs[given])) + 1):
        bins[rows] = np.searchsorted(np.quantile(y[rows], np.arange(1, n_bins) / n_bins), y[rows])
    return bins


def _backed_off(model: SequenceModel, data: Observations) -> RegressionOutput:
    """A state that was never seen with some input and an output takes its fit to all inputs.
    Where states are tied, all must be unseen with it."""
    _, output = regressions_of(model)
    if output.parts[0].n_contexts == 1:
        return output
    (gamma,), design, parts = Exact(model, data).posteriors(), output.design(data), []
    for part, y in zip(output.parts, data.outputs, strict=True):
        given, part = Given.of(y, design), part.having(part.theta.copy())
        pooled = fitted(part.in_contexts(np.array([-1])), Given.of(y, design.pooled()), gamma)
        counts = given.design.sums(gamma[given.rows])[:, :1, None]
        if part.ties.basis is not None:
            counts = counts.sum(axis=-1, keepdims=True)
        np.copyto(part.coefficients, pooled.coefficients, where=counts < NEVER)
        parts.append(part)
    return replace(output, parts=tuple(parts))


def _check_fits(
    transitions: Transitions, output: RegressionOutput, data: Observations, n_threads: int
) -> None:
    """A chunk is at least one sequence, and a Newton step needs a matrix for each regression."""
    structure, parts = transitions.structure, (transitions, *output.parts)
    per_step = structure.n_arcs if transitions.covariates.names else structure.n_states
    of_steps = int(np.diff(data.offsets).max()) * per_step * n_threads
    sloped = [part for part in parts if part.n_features > 1]
    of_matrices = sum(part.theta.size * part.n_features * part.n_predictors for part in sloped)
    of_designs = len(data.inputs) * sum(part.n_features**2 for part in sloped)
    needed = 8 * (4 * _COPIES * (of_steps + of_matrices) + of_designs)
    if needed > memory.memory_bytes() // 2:
        raise InputError(
            f"this fit would need about {needed / 2**30:,.0f} GB, which is too much for memory. "
            "Use fewer states or covariates, or cut the longest sequences into pieces"
        )
