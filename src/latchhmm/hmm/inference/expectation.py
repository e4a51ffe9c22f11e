"""The E-step: likelihoods and expected counts for many runs at once."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latchhmm.hmm.inference import log_domain
from latchhmm.hmm.inference.simd.lanes import Lanes, chunks_of
from latchhmm.hmm.inference.simd.paired import paired_if_suited
from latchhmm.hmm.inference.simd.scaling import lowered, scaled
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.workers import SERIAL, Workers

# By what share rounding alone may part a likelihood from its bound: always, and for each step.
_ROUNDING = {np.float32: (2e-2, 0.0), np.float64: (1e-10, 1e-15)}
# An arc that is never taken may lead to a state with a huge beta, and infinity times 0 is NaN.
_MOST_COUNTED = {np.float32: 1e38, np.float64: 1e300}
_WORTH_A_THREAD = 200_000  # arcs times steps


@dataclass(frozen=True, eq=False)
class ParameterBatch:
    """Several sets of parameters for one structure."""

    structure: Structure
    moves: np.ndarray  # (runs, inputs, rows, width)
    emit: np.ndarray  # (runs, contexts, outputs, states)
    start: np.ndarray | None = None  # (states,)

    def __len__(self) -> int:
        return len(self.moves)

    def take(self, runs: Any) -> "ParameterBatch":
        return replace(self, moves=self.moves[runs], emit=self.emit[runs])


class Counts(NamedTuple):
    """Everything that the M-step sees. Counts of disjoint data add up."""

    log_likelihood: np.ndarray  # (runs,)
    moves: np.ndarray  # like `ParameterBatch.moves`
    emit: np.ndarray  # like `ParameterBatch.emit`


class _ChunkCounts(NamedTuple):
    """The result for some groups of runs on one chunk of sequences."""

    scores: np.ndarray  # (groups, sequences, lanes) log-likelihoods
    arc_counts: np.ndarray
    emit_counts: np.ndarray


def expected_counts(
    runs: ParameterBatch, steps: Steps, layout: Layout, workers: Workers = SERIAL
) -> tuple[Counts, np.ndarray]:
    """The counts, and (runs, sequences) log-likelihoods. Impossible sequences add no counts."""
    layout = paired_if_suited(layout, runs.structure, steps)
    lanes = Lanes(runs.structure, runs.moves, layout, runs.start)
    emit = lanes.pack(runs.emit.reshape(len(runs), -1, runs.structure.n_states))
    chunks = chunks_of(steps, runs.structure)
    all_groups = [slice(0, lanes.n_groups)]
    if workers.n_threads > 1 and len(steps.inputs) * runs.structure.n_arcs >= _WORTH_A_THREAD:
        all_groups = [slice(group, group + 1) for group in range(lanes.n_groups)]
    tasks = [(groups, chunk) for groups in all_groups for chunk in chunks]
    try:
        parts = workers.map(partial(_sweep_chunk, lanes, emit, steps), tasks)
    except _SinglePrecisionError:
        wider = Layout("list", 4, np.float64)
        return expected_counts(runs, steps, wider, workers)
    scores = np.empty((lanes.n_groups, len(steps), layout.lanes))
    arc_counts, emit_counts = np.zeros(lanes.table.shape), np.zeros(emit.shape)
    for (groups, chunk), part in zip(tasks, parts, strict=True):
        scores[groups, chunk] = part.scores
        arc_counts[groups] += np.minimum(part.arc_counts, _MOST_COUNTED[layout.dtype])
        emit_counts[groups] += part.emit_counts
    scores = np.ascontiguousarray(lanes.unpack(scores))
    counts = Counts(
        np.einsum("rs,s->r", scores, steps.weights),  # BLAS would round by its thread count.
        lanes.move_counts(arc_counts),
        np.ascontiguousarray(lanes.unpack(emit_counts)).reshape(runs.emit.shape),
    )
    return counts, scores


def lane_counts(
    lanes: Lanes, log_emit: np.ndarray, steps: Steps
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The E-step of one full group of runs in float64, from (output codes, states, lanes) logs.

    Returns (runs,) log-likelihoods, the counts of moves, and counts like `log_emit`.
    """
    emit, top_sums = scaled(log_emit, steps)
    part = _sweep_chunk(lanes, emit[None], steps, (slice(0, 1), slice(0, len(steps))), log_emit)
    arc_counts = np.minimum(part.arc_counts, _MOST_COUNTED[np.float64])
    scores = np.einsum("sr,s->r", part.scores[0] + top_sums, steps.weights)
    return scores, lanes.move_counts(arc_counts), part.emit_counts[0]


def is_sound(bound_ratios: np.ndarray, dtype: Any, steps: Steps) -> np.ndarray:
    """Whether underflow has cost a sequence no path that matters."""
    at_any_length, per_step = _ROUNDING[dtype]
    return np.abs(bound_ratios - 1) < at_any_length + per_step * steps.longest


class _SinglePrecisionError(ArithmeticError):
    """A path that matters underflowed in float32."""


def _sweep_chunk(
    lanes: Lanes,
    emit: np.ndarray,
    steps: Steps,
    task: tuple[slice, slice],
    log_emit: np.ndarray | None = None,
) -> _ChunkCounts:
    """`log_emit`, for one group, has what `emit` lost to underflow."""
    groups, chunk = task
    emit = emit[groups]
    emit_counts = lanes.zeros(*emit.shape[:-1])
    swept = lanes.sweep_groups("counts", groups, steps, chunk, emit_counts, emit)
    part = _ChunkCounts(swept.log_likelihoods, swept.arc_counts, emit_counts)
    sound = is_sound(swept.totals.bound, lanes.layout.dtype, steps)
    if not sound.all():
        if lanes.layout.dtype is np.float32:
            raise _SinglePrecisionError
        rows = np.arange(chunk.start, chunk.stop)
        for i in np.flatnonzero(~sound.all(axis=(1, 2))):
            of_group = _ChunkCounts(*(array[i] for array in part))
            with np.errstate(divide="ignore"):
                logs = np.log(emit[i]) if log_emit is None else lowered(log_emit)
            _redo(
                lanes, groups.start + i, emit[i], logs, steps, rows, sound[i].all(axis=1), of_group
            )
    return part


def _redo(
    lanes: Lanes,
    group: int,
    emit: np.ndarray,
    log_emit: np.ndarray,
    steps: Steps,
    rows: np.ndarray,
    sound: np.ndarray,
    part: _ChunkCounts,
) -> None:
    """The failed sequences have spoilt `part`. Sweep again without them, and do them in logs."""
    scores, arc_counts, emit_counts = part
    emit_counts[:] = 0
    arc_counts[:] = lanes.sweep("counts", group, steps, rows[sound], emit_counts, emit).arc_counts
    for lane in range(min(lanes.layout.lanes, lanes.n_runs - group * lanes.layout.lanes)):
        chain = lanes.chain(group, lane, log_emit[..., lane])
        table = chain.table
        scores[~sound, lane], on_arcs, on_outputs = log_domain.counts(chain, steps, rows[~sound])
        arc_counts[..., lane] += np.divide(on_arcs, table, out=on_arcs, where=table > 1e-300)
        emit_counts[..., lane] += on_outputs
