"""One Baum-Welch update of an HMM of regressions, for many runs at once.

A run is one vector, `theta`: the parameters of the transitions and then of each emission. The
E-step is the usual one, on tables that have a row for each distinct step of the data.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.hmm.emissions.base import Emission, Statistics
from latchhmm.hmm.emissions.design import Design
from latchhmm.hmm.inference.expectation import lane_counts
from latchhmm.hmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.regression import Given, RegressionOutput, joint_logs
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.transitions import Stationary, Transitions
from latchhmm.workers import Workers

_CHUNK_CELLS = 1 << 19  # of one group of runs: enough to pay for the Python, and still in the cache
_SAMPLE_STEPS = 2000
_STEPS_PER_INPUT = 32  # A chunk builds a table for each input, and must be long enough to pay.
_MOST_STEPS = 1 << 16  # so that threads have something to share
# Up to this many steps times arcs, Python costs more than arithmetic, so one call takes more runs.
_LITTLE_WORK, _MANY_LANES = 50_000, 16


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some sequences. The inputs of `steps` are rows of `moves`, and its outputs of `outputs`."""

    steps: Steps
    moves: Design
    outputs: list[Given]
    ruled_out: np.ndarray | None  # (output rows, states) bool, where some states are known
    firsts: np.ndarray | None  # the output rows of first steps, if the start is stationary

    @classmethod
    def of(cls, data: Observations, transitions: Transitions, output: RegressionOutput) -> "Chunk":
        x, moves = transitions.design(data)
        rows, codes = _distinct([moves.contexts, *moves.features.T[1:]])
        x, moves = np.append(codes, np.int32(len(rows)))[x], moves.take(rows)
        # What is known of a step's state counts as one more output.
        possible, is_first = data.possible_states, np.zeros(len(x), bool)
        is_first[data.first_steps] = transitions.is_stationary
        is_shown, keys = data.has_output | is_first, [is_first]
        if possible is not None:
            is_shown |= ~possible.all(axis=1)
            keys += list(np.packbits(possible, axis=1).T)
        shown, y = np.flatnonzero(is_shown), np.full(len(x), ABSENT, np.int32)
        design = output.design(data)
        columns = [column for each in data.outputs for column in np.atleast_2d(each.T)]
        columns += [design.contexts, *design.features.T[1:], *keys]
        rows, y[shown] = _distinct([column[shown] for column in columns])
        rows = shown[rows]
        return cls(
            Steps(x, y, data.offsets, np.ones(len(data)), len(moves), len(rows), 1).merged(),
            moves,
            [Given.of(each[rows], design.take(rows)) for each in data.outputs],
            None if possible is None else ~possible[rows],
            np.flatnonzero(is_first[rows]) if transitions.is_stationary else None,
        )


class RegressionEM:
    """`transitions` and `output` give the model's form. Their own `theta` is not used."""

    def __init__(
        self,
        transitions: Transitions,
        output: RegressionOutput,
        data: Observations,
        n_runs: int,
        workers: Workers,
    ) -> None:
        self.transitions, self.output, self.workers = transitions, output, workers
        self.structure = structure = transitions.structure
        self.layout = choose_layout(structure, n_runs, len(data.inputs), np.float64)
        is_little = len(data.inputs) * structure.n_arcs <= _LITTLE_WORK
        if is_little and n_runs > 8 and self.layout.walk == "list":
            self.layout = replace(self.layout, lanes=_MANY_LANES)
        # Equal steps share a row, so a sample says how long a chunk can be.
        first = data.batches(_SAMPLE_STEPS)[0]
        sample = Chunk.of(first, transitions, output)
        cells = sample.steps.n_contexts * structure.n_states
        if transitions.covariates.names:
            cells += len(sample.moves) * structure.n_arcs
        n_steps = _CHUNK_CELLS * len(first.inputs) // (cells * self.layout.lanes + 1)
        batches = data.batches(
            min(max(n_steps, _STEPS_PER_INPUT * transitions.n_inputs), _MOST_STEPS)
        )
        self.chunks = [sample if b is first else Chunk.of(b, transitions, output) for b in batches]

    def parts(self, thetas: np.ndarray) -> tuple[Transitions, tuple[Emission, ...]]:
        """From (runs, parameters). A part's columns are its states, each for every run."""
        forms, by_parameter = (self.transitions, *self.output.parts), thetas.T.copy()
        spans = pairwise(accumulate((form.theta.size for form in forms), initial=0))
        parts: list[Any] = []
        for form, span in zip(forms, spans, strict=True):
            shape = len(form.theta), form.theta.shape[1] * len(thetas)
            parts.append(form.having(by_parameter[slice(*span)].reshape(shape)))
        return parts[0], tuple(parts[1:])

    def update(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each run's log-likelihood plus log-prior, and its next parameters."""
        scores, following = [], []
        for parts, score, statistics in self._expected(thetas):
            priors = np.concatenate([part.log_prior() for part in parts])
            scores.append(score + priors.reshape(-1, len(score)).sum(axis=0))
            maxima = [part.maximise(own) for part, own in zip(parts, statistics, strict=True)]
            following.append(joined(maxima, len(score)))
        return np.concatenate(scores)[: len(thetas)], np.concatenate(following)[: len(thetas)]

    def gradients(self, thetas: np.ndarray) -> np.ndarray:
        """Of the log-likelihood, which at `theta` has the slope of its expectation."""
        groups = self._expected(thetas)
        found = [joined([own.gradient for own in each], len(score)) for _, score, each in groups]
        return np.vstack(found)[: len(thetas)]

    def _expected(
        self, thetas: np.ndarray
    ) -> list[tuple[list[Emission], np.ndarray, list[Statistics]]]:
        """The parts, log-likelihoods and statistics of each group. Spare lanes repeat a run."""
        lanes = self.layout.lanes
        firsts = range(0, len(thetas), lanes)
        groups = [self.parts(thetas.take(range(i, i + lanes), 0, mode="clip")) for i in firsts]
        tasks = list(product(groups, self.chunks))
        results = iter(self.workers.map(lambda task: self._of_chunk(*task[0], task[1]), tasks))
        totals: list[Any] = []
        for transitions, emissions in groups:
            scores, *by_part = zip(*(next(results) for _ in self.chunks), strict=True)
            statistics = [reduce(Statistics.plus, each) for each in by_part]
            totals.append(([transitions, *emissions], sum(scores), statistics))
        return totals

    def _of_chunk(
        self, transitions: Transitions, emissions: tuple[Emission, ...], chunk: Chunk
    ) -> tuple[np.ndarray | Statistics, ...]:
        (n_rows, width), n_runs = self.structure.staying.shape, self.layout.lanes
        chances = transitions.forecasts(chunk.moves)
        moves = chances.reshape(len(chances), width, n_rows, n_runs).transpose(3, 0, 2, 1)
        logs, worked = joint_logs(emissions, chunk.outputs, chunk.steps.n_contexts)
        by_lane = logs.reshape(len(logs), self.structure.n_states, n_runs)
        if chunk.ruled_out is not None:
            by_lane[chunk.ruled_out] = -np.inf
        if chunk.firsts is None:
            lanes = Lanes(self.structure, moves, self.layout)
            scores, counts, gamma = lane_counts(lanes, by_lane, chunk.steps)
        else:
            scores, counts, gamma = self._from_stationary(moves, by_lane, chunk)
        counts = counts.transpose(1, 3, 2, 0).reshape(chances.shape)
        gamma = gamma.reshape(logs.shape)
        of_emissions = (
            emission.statistics(given.y, given.design, gamma[given.rows], own)
            for emission, given, own in zip(emissions, chunk.outputs, worked, strict=True)
        )
        return scores, transitions.statistics_of_counts(chunk.moves, counts, chances), *of_emissions

    def _from_stationary(
        self, moves: np.ndarray, logs: np.ndarray, chunk: Chunk
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `lane_counts`. Lanes share a start, so that is uniform, and the first step's output
        makes up the difference."""
        stationary, n_states = Stationary(self.structure, moves[:, 0]), self.structure.n_states
        logs[chunk.firsts] += np.log(n_states * stationary.distribution.T)
        lanes = Lanes(self.structure, moves, self.layout, np.full(n_states, 1 / n_states))
        scores, counts, gamma = lane_counts(lanes, logs, chunk.steps)
        counts[:, 0] += stationary.move_counts(gamma[chunk.firsts].sum(axis=0).T)
        return scores, counts, gamma


def joined(arrays: list[np.ndarray], n_runs: int) -> np.ndarray:
    """(runs, ...), from arrays whose columns are as in `RegressionEM.parts`."""
    return np.concatenate([array.ravel() for array in arrays]).reshape(-1, n_runs).T


def _distinct(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of equal rows, and each row's place among those. Where most rows differ,
    all are kept, in their own order, which the cache prefers."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, own = np.unique(column, return_inverse=True)
        if len(values) <= len(codes) / 2:
            values, own = np.unique(codes * len(values) + own, return_inverse=True)
        if len(values) > len(codes) / 2:
            return np.arange(len(codes)), np.arange(len(codes), dtype=np.int32)
        codes = own
    rows = np.empty(len(values), np.int64)
    rows[codes] = np.arange(len(codes))
    return rows, codes.astype(np.int32)
