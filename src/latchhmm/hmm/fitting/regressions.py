"""Fitting one exact block whose moves and outputs are regressions."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from latchhmm.control import Control, deferred_interrupt, one_blas_thread, should_stop
from latchhmm.data.events import ABSENT, Events
from latchhmm.errors import InputError
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em import labelling, reshaping
from latchhmm.hmm.em.degeneracy import degeneracy
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.em.regression_starts import fitted, regression_starts, with_states
from latchhmm.hmm.em.squarem import Run, race
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.fitting.one_block import NEVER, Fit, Plan, fit_exact
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations, is_given
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.regression import Given, RegressionOutput, regression_model, regressions_of
from latchhmm.hmm.search import memory
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure
from latchhmm.hmm.transitions import Transitions, by_component

_BINS = 8
_REOPENED = 1e-9  # the chance of a move that the search pruned, since no logit is infinite
_COPIES = 8  # of a chunk's largest table: logs, probabilities, their lanes and their counts
_MOST_ROUNDS = 3  # of fresh starts, while every one ends degenerate
_RELABELLED = 1 / 4  # of the starts
# Runs end at the same optimum if their scores differ by less than this many nats, and this share.
_SAME_SCORE, _SAME_SHARE = 0.05, 2e-5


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
        contest = _Contest(transitions, output, data, plan, rng, control)
        best, flaw, caveats = contest.winner()
        model = contest.model(best)
        output = _backed_off(model, data)
    history = np.array(best.scores[1:])
    converged = best.converged and len(history) < plan.max_iter
    return Fit(
        model.blocks, cast(Any, output), history, converged, contest.n_updates, flaw, caveats
    )


@dataclass(eq=False)
class _Contest:
    """Starts that are trained side by side. The likeliest wins, unless it is degenerate."""

    transitions: Transitions
    output: RegressionOutput
    data: Observations
    plan: Plan
    rng: np.random.Generator | None
    control: Control
    n_updates: int = 0

    @cached_property
    def problem(self) -> RegressionEM:
        n_runs = 1 if self.rng is None else self.plan.n_restarts
        return RegressionEM(self.transitions, self.output, self.data, n_runs, self.control.workers)

    def winner(self) -> tuple[Run, str | None, tuple[str, ...]]:
        """With what is degenerate about it, and what else the user should know."""
        refused: list[tuple[Run, str]] = []
        for _ in range(1 if self.rng is None or self.plan.is_plain else _MOST_ROUNDS):
            runs = [Run(theta) for theta in self._starts()]
            while runs:
                best = self._raced(runs)[0]
                flaw = degeneracy(self.model(best), self.data) if self.plan.tol else None
                if flaw is None:
                    return best, None, self._caveats(best, runs, refused)
                refused.append((best, flaw))
                if self.control.stopped:
                    return best, flaw, ()
                runs = [run for run in runs if not _is_same(run, best)]
        return *max(refused, key=lambda pair: pair[0].score), ()

    def model(self, run: Run) -> SequenceModel:
        transitions, parts = self.problem.parts(run.theta[None])
        inputs = tuple(range(transitions.n_inputs))
        return regression_model(inputs, transitions, replace(self.output, parts=parts))

    def _raced(self, runs: list[Run]) -> list[Run]:
        """The likeliest first."""
        plan, control, is_fresh = self.plan, self.control, not runs[0].scores

        def stop(n_updates: int) -> bool:
            control.progress(f"Baum-Welch, {self.transitions.structure}", n_updates / plan.max_iter)
            return should_stop(control)

        self.n_updates += race(self.problem.update, runs, plan.max_iter, plan.tol, stop) - is_fresh
        runs = sorted(runs, key=lambda run: -run.score)
        if is_fresh and runs[0].score == -math.inf:
            raise InputError("the model to start from holds some of the outputs to be impossible")
        return runs

    def _caveats(
        self, best: Run, runs: list[Run], refused: list[tuple[Run, str]]
    ) -> tuple[str, ...]:
        caveats = [passed_over(flaw) for run, flaw in refused if run.score > best.score][:1]
        is_alone = sum(_is_same(run, best) for run in runs) == 1
        if is_alone and not (self.rng is None or self.plan.is_plain or self.control.stopped):
            caveats.append(
                f"only one of the {self.plan.n_restarts} starts reached this fit, so a better one "
                "may exist. Try more n_restarts"
            )
        return tuple(caveats)

    def _starts(self) -> np.ndarray:
        transitions, output, plan = self.transitions, self.output, self.plan
        if self.rng is None:
            return joined([part.theta for part in (transitions, *output.parts)], 1)
        starts = regression_starts(
            transitions, output, self.data, plan.n_restarts, plan.random_starts, self.rng
        )
        structure = transitions.structure
        has_names = len(structure.sizes) > 1 or transitions.possible is not None
        may_rename = not structure.n_latches and self.data.possible_states is None
        is_small = structure.n_states <= labelling.MOST_STATES
        if has_names and may_rename and is_small and not (plan.is_plain or plan.random_starts):
            relabelled = self._relabelled(math.ceil(_RELABELLED * plan.n_restarts))
            starts[-len(relabelled) :] = relabelled
        return starts

    def _relabelled(self, n: int) -> np.ndarray:
        """Starts from the best fits of an HMM with as many states and no constraint on them."""
        assert self.rng is not None
        form, data, n_states = self.transitions, self.data, self.transitions.structure.n_states
        free = Structure.of(Component("free", n_states))
        has_one_spread = any(
            part.ties.has_one_spread and part.n_spreads for part in self.output.parts
        )
        output = replace(
            self.output, shared=("variance",) if has_one_spread else (), is_additive=False
        )
        contest = replace(self, transitions=form.for_structure(free), output=output.blank(free))
        runs = contest._raced([Run(theta) for theta in contest._starts()])
        self.n_updates, starts = contest.n_updates, []
        for run in runs[:n]:
            model = contest.model(run)
            (gamma,) = Exact(model, data).posteriors()
            flows = gamma.sum(axis=0)[:, None] * model.blocks[0].moves
            means = _mean_outputs(data, gamma) if self.output.is_additive else None
            order = labelling.best_order(form, flows.mean(axis=0), means, self.rng)
            counts = by_component(form.structure, flows[:, order][:, :, order]) + 0.1
            parts = with_states(form, self.output, data, counts, gamma[:, order])
            starts.append(joined([part.theta for part in (parts[0], *parts[1].parts)], 1))
        return np.vstack(starts)


def passed_over(flaw: str) -> str:
    return f"a likelier fit was passed over as degenerate: its {flaw}"


def _is_same(run: Run, other: Run) -> bool:
    return run is other or abs(run.score - other.score) < _SAME_SCORE + _SAME_SHARE * abs(
        other.score
    )


def _mean_outputs(data: Observations, gamma: np.ndarray) -> np.ndarray:
    """(states, columns) of the numbers, in standard deviations within a state."""
    columns = [np.zeros(gamma.shape[1])]
    for y in data.outputs:
        for column in y.reshape(len(y), -1).T if y.dtype.kind == "f" else ():
            weights, values = gamma[is_given(column)], column[is_given(column)]
            means = values @ weights / (weights.sum(axis=0) + 1e-9)
            variance = (weights * (values[:, None] - means) ** 2).sum() / len(values)
            columns.append(means / math.sqrt(variance or 1))
    return np.column_stack(columns)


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
    start = with_states(transitions, output.blank(structure), data, run.moves[0] + _REOPENED, gamma)
    fit = fit_regressions(*start, data, plan, None, control)
    return fit._replace(n_updates=fit.n_updates + found.n_updates)


def _binned(data: Observations) -> Events:
    """One symbol for each step's outputs. Numbers are cut at their quantiles."""
    shown = data.has_output
    columns = [column for y in data.outputs for column in y.reshape(len(y), -1)[shown].T]
    n_bins = max(2, round(_BINS ** (1 / len(columns))))
    for k, y in enumerate(columns):
        if y.dtype.kind == "f":
            edges = np.nanquantile(y, np.arange(1, n_bins) / n_bins)
            columns[k] = np.where(np.isnan(y), ABSENT, np.searchsorted(edges, y))
    codes = np.full_like(data.inputs, ABSENT)
    distinct, codes[shown] = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return Events(tuple(range(len(distinct))), codes, data.offsets)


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
