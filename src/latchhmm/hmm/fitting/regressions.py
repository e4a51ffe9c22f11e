"""Fitting one exact block whose moves and outputs are regressions."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from latchhmm.control import Control, deferred_interrupt, one_blas_thread, should_stop
from latchhmm.data.events import ABSENT, Events
from latchhmm.errors import InputError
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em import reshaping
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.em.regression_starts import fitted, regression_starts
from latchhmm.hmm.em.squarem import squarem
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.fitting.one_block import NEVER, Fit, Plan, fit_exact
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.regression import Given, RegressionOutput, Transitions, regression_model
from latchhmm.hmm.search import memory
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure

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
    n_runs = 1 if rng is None else plan.n_restarts
    _check_fits(transitions, output, data, control.workers.n_threads)
    problem = RegressionEM(transitions, output, data, n_runs, control.workers)

    def stop(n_updates: int) -> bool:
        control.progress(f"Baum-Welch, {transitions.structure}", n_updates / plan.max_iter)
        return should_stop(control)

    with one_blas_thread(), deferred_interrupt(control):
        if rng is None:
            starts = joined([part.theta for part in (transitions, *output.parts)], 1)
        else:
            starts = regression_starts(transitions, output, data, n_runs, plan.random_starts, rng)
        best = squarem(problem.update, starts, plan.max_iter, plan.tol, stop)
        transitions, parts = problem.parts(best.theta[None])
        output = replace(output, parts=parts)
        if parts[0].n_contexts > 1:
            output = _backed_off(transitions, output, data)
    return Fit((transitions.block(),), cast(Any, output), *best[1:])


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
    (gamma,), design = coarse.posteriors(), output.design(data)
    pairs = zip(output.parts, data.outputs, strict=True)
    parts = tuple(fitted(part, Given.of(own, design), gamma) for part, own in pairs)
    transitions = Transitions.of(structure, n_inputs, Covariates(), False)
    transitions = transitions.with_table(run.moves[0].mT + _REOPENED)
    fit = fit_regressions(transitions, replace(output, parts=parts), data, plan, None, control)
    return fit._replace(n_updates=fit.n_updates + found.n_updates)


def _binned(data: Observations) -> Events:
    """One symbol for each step's outputs. Numbers are cut at their quantiles."""
    shown, n_bins = data.has_output, max(2, round(_BINS ** (1 / len(data.outputs))))
    columns = [y[shown] for y in data.outputs]
    for k, y in enumerate(columns):
        if y.dtype.kind == "f":
            edges = np.nanquantile(y, np.arange(1, n_bins) / n_bins)
            columns[k] = np.where(np.isnan(y), ABSENT, np.searchsorted(edges, y))
    codes = np.full_like(data.inputs, ABSENT)
    distinct, codes[shown] = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return Events(tuple(range(len(distinct))), codes, data.offsets)


def _backed_off(
    transitions: Transitions, output: RegressionOutput, data: Observations
) -> RegressionOutput:
    """A state that was never seen with some input and an output takes its fit to all inputs."""
    model = regression_model(tuple(range(transitions.n_inputs)), transitions, output)
    (gamma,), design, parts = Exact(model, data).posteriors(), output.design(data), []
    for part, y in zip(output.parts, data.outputs, strict=True):
        given, part = Given.of(y, design), part.having(part.theta.copy())
        pooled = fitted(replace(part, n_contexts=1), Given.of(y, design.pooled()), gamma)
        is_unseen = given.design.sums(gamma[given.rows])[:, :1, None] < NEVER
        np.copyto(part.coefficients, pooled.coefficients, where=is_unseen)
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
