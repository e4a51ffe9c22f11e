"""The E-step: likelihoods and expected counts for many runs at once."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latchhmm.inference import log_domain
from latchhmm.inference.lanes import Lanes, choose_layout, chunks_of
from latchhmm.inference.steps import Steps
from latchhmm.inference.sweep import Layout
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.model.structure import Structure

# How far beta's total may be from 1 through rounding alone.
_ROUNDING = {np.float32: 2e-2, np.float64: 1e-10}


@dataclass(frozen=True, eq=False)
class Runs:
    """Several sets of parameters for one structure."""

    structure: Structure
    moves: np.ndarray  # (runs, inputs, rows, width)
    emit: np.ndarray  # (runs, contexts, outputs, states)
    start: np.ndarray | None = None  # (states,)

    def __len__(self) -> int:
        return len(self.moves)

    def take(self, runs: Any) -> "Runs":
        return replace(self, moves=self.moves[runs], emit=self.emit[runs])


class Counts(NamedTuple):
    """Everything that the M-step sees. Counts of disjoint data add up."""

    log_likelihood: np.ndarray  # (runs,)
    moves: np.ndarray  # like `Runs.moves`
    emit: np.ndarray  # like `Runs.emit`


class _Part(NamedTuple):
    """The result for one group of runs on one chunk of sequences."""

    scores: np.ndarray  # (sequences, lanes) log-likelihoods
    arc_counts: np.ndarray
    emit_counts: np.ndarray


def expected_counts(
    runs: Runs, steps: Steps, layout: Layout, workers: Workers = SERIAL
) -> tuple[Counts, np.ndarray]:
    """The counts, and (runs, sequences) log-likelihoods. Impossible sequences add no counts."""
    lanes = Lanes(runs.structure, runs.moves, layout, runs.start)
    emit = lanes.pack(runs.emit.reshape(len(runs), -1, runs.structure.n_states))
    chunks = chunks_of(steps, runs.structure)
    tasks = [(group, chunk) for group in range(lanes.n_groups) for chunk in chunks]
    if len(steps.inputs) * runs.structure.n_arcs < 200_000:
        workers = SERIAL
    try:
        parts = workers.map(partial(_sweep_chunk, lanes, emit, steps), tasks)
    except _SinglePrecisionError:
        wider = Layout("list", 4, np.float64)
        return expected_counts(runs, steps, wider, workers)
    scores = np.empty((lanes.n_groups, len(steps), layout.lanes))
    arc_counts, emit_counts = np.zeros(lanes.table.shape), np.zeros(emit.shape)
    for (group, chunk), part in zip(tasks, parts, strict=True):
        scores[group, chunk] = part.scores
        arc_counts[group] += part.arc_counts
        emit_counts[group] += part.emit_counts
    scores = lanes.unpack(scores)
    counts = Counts(
        np.einsum("rs,s->r", scores, steps.weights),  # BLAS would round by its thread count.
        lanes.move_counts(arc_counts),
        lanes.unpack(emit_counts).reshape(runs.emit.shape),
    )
    return counts, scores


def log_likelihoods(runs: Runs, steps: Steps, workers: Workers = SERIAL) -> np.ndarray:
    """(runs, sequences): log p(outputs | inputs), in float64."""
    layout = choose_layout(runs.structure, len(runs), len(steps.inputs), np.float64)
    return expected_counts(runs, steps, layout, workers)[1]


class _SinglePrecisionError(ArithmeticError):
    """A path that matters underflowed in float32."""


def _sweep_chunk(lanes: Lanes, emit: np.ndarray, steps: Steps, task: tuple[int, slice]) -> _Part:
    group, chunk = task
    emit_counts = lanes.zeros(*emit.shape[1:-1])
    arc_counts, totals = lanes.sweep("counts", group, steps, chunk, emit_counts, emit[group])
    scores = np.log(totals[:, 0]) + totals[:, 1] * np.log(2)
    sound = np.abs(totals[:, 2] - 1) < _ROUNDING[lanes.layout.dtype]
    if sound.all():
        return _Part(scores, arc_counts, emit_counts)
    if lanes.layout.dtype is np.float32:
        raise _SinglePrecisionError
    # The failed sequences have spoilt the counts. Sweep again without them, and do them in logs.
    sound, rows = sound.all(axis=1), np.arange(chunk.start, chunk.stop)
    emit_counts[:] = 0
    arc_counts, _ = lanes.sweep("counts", group, steps, rows[sound], emit_counts, emit[group])
    for lane in range(min(lanes.layout.lanes, lanes.n_runs - group * lanes.layout.lanes)):
        table, emit_lane = lanes.table[group, ..., lane].copy(), emit[group, ..., lane].copy()
        chain = log_domain.Chain(lanes.start, table, emit_lane, *lanes.structure.arcs[:2])
        scores[~sound, lane], on_arcs, on_outputs = log_domain.counts(chain, steps, rows[~sound])
        arc_counts[..., lane] += np.divide(on_arcs, table, out=on_arcs, where=table > 1e-300)
        emit_counts[..., lane] += on_outputs
    return _Part(scores, arc_counts, emit_counts)
