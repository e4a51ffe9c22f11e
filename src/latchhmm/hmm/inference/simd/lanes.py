"""Many runs of one structure, packed into SIMD lanes and swept over data."""

import math
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latchhmm.hmm.inference.log_domain import Chain
from latchhmm.hmm.inference.simd.dense import DENSE_BATCH, DenseSweep
from latchhmm.hmm.inference.simd.paired import NO_SCHEDULE, PairedSweep, pool_rows, schedule_of
from latchhmm.hmm.inference.simd.scaling import keep_freed_memory
from latchhmm.hmm.inference.simd.sweep import (
    Graph,
    Layout,
    Sweep,
    SweepArguments,
    Task,
    Totals,
    graph_of,
)
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Arcs, Structure
from latchhmm.jit import kernel
from latchhmm.jit.codegen import aligned_zeros, compile_staged, has_wide_vectors

# Up to this many bytes of alpha are kept whole. Longer sequences are checkpointed.
_ALPHA_BYTES = 1 << 22
# A kernel for one shape takes about a second to compile, once, so tiny data does without.
_STEPS_WORTH_COMPILING = 20_000
_ARC_STEPS_WORTH_TILING = 4_000_000
_MOST_UNROLLED_ARCS = 200
_MOST_SUMS_IN_REGISTERS = 9
_CHUNK_ARC_STEPS = 1_000_000
_MOST_CHUNKS = 16
_MOST_CHUNK_STEPS = 1 << 20  # Bounds the rounding error of sums in float32.


def choose_layout(
    structure: Structure, n_runs: int, n_steps: int, dtype: Any, specialise: bool = True
) -> Layout:
    """Never depends on threads or on what is cached, since results must not.

    Without `specialise`, no kernel is compiled that would serve this structure alone.
    """
    lanes = 32 // np.dtype(dtype).itemsize
    if n_runs > lanes and has_wide_vectors():
        lanes *= 2
    tile = Structure.of(*structure.components[-1:])
    if specialise and n_steps >= _STEPS_WORTH_COMPILING:
        is_dense = structure.n_arcs == structure.n_states**2
        if is_dense and structure.n_states >= (9 if n_runs < 3 else 15):
            return Layout("dense", 1, dtype, structure)
        lanes = 1 if n_runs == 1 else lanes
        if structure.n_arcs <= _MOST_UNROLLED_ARCS:
            return Layout("unrolled", lanes, dtype, structure)
        if math.prod(structure.sizes[-2:]) <= _MOST_SUMS_IN_REGISTERS:
            tile = Structure.of(*structure.components[-2:])
        if tile.n_arcs <= _MOST_UNROLLED_ARCS:
            return Layout("tiled", lanes, dtype, tile)
    elif tile == Structure.latches(3) and n_steps * structure.n_arcs >= _ARC_STEPS_WORTH_TILING:
        return Layout("tiled", lanes, dtype, tile)
    return Layout("list", lanes, dtype)


def chunks_of(steps: Steps, structure: Structure) -> list[slice]:
    """Runs of sequences with about equal work, each large enough to pay for its own counts."""
    n_steps = len(steps.inputs)
    table_rows = steps.n_inputs + steps.n_contexts * steps.n_outputs // 8
    wanted = min(n_steps * structure.n_arcs // _CHUNK_ARC_STEPS, n_steps // (500 * table_rows + 1))
    n_chunks = max(min(wanted, _MOST_CHUNKS), n_steps // _MOST_CHUNK_STEPS, 1)
    if n_chunks == 1:
        return [slice(0, len(steps))]
    n_chunks = 2 ** int(math.log2(n_chunks))  # so that they share out evenly among threads
    inner = np.searchsorted(steps.offsets, np.arange(1, n_chunks) * (n_steps / n_chunks))
    return [slice(*ends) for ends in pairwise(sorted({0, *inner.tolist(), len(steps)}))]


class Swept(NamedTuple):
    arc_counts: np.ndarray  # (inputs + 1, arcs, lanes), with arcs as in `Lanes.arcs`
    totals: Totals  # each (sequences, lanes)

    @property
    def log_likelihoods(self) -> np.ndarray:
        return np.log(self.totals.mantissa) + self.totals.exponent * math.log(2)


class Lanes:
    """The transition tables of several runs, in groups of one run a lane."""

    def __init__(
        self,
        structure: Structure,
        moves: np.ndarray,
        layout: Layout,
        start: np.ndarray | None = None,
    ) -> None:
        """`moves` is (runs, inputs, rows, width)."""
        self.structure, self.layout = structure, layout
        self.n_runs, self.n_inputs = moves.shape[:2]
        self.n_groups = math.ceil(self.n_runs / layout.lanes)
        start = np.arange(structure.n_states) == 0 if start is None else start
        self.start = start.astype(layout.dtype)
        self.table = self.zeros(self.n_groups, self.n_inputs + 1, structure.n_arcs)
        self.arcs, self._graph = _walk(structure, layout.tile)
        flat = moves.reshape(self.n_runs, self.n_inputs, moves.shape[2] * moves.shape[3])
        _multiply_out(np.ascontiguousarray(flat), self.arcs.factors, self.table)
        self.table[:, -1] = (self.arcs.source == self.arcs.target)[:, None]
        self._padded = self._pad() if layout.walk == "dense" else None

    def _pad(self) -> np.ndarray:
        n_states = self.structure.n_states
        leading = self.table.shape[:2]
        padded = self.zeros(*leading, n_states, n_states + -n_states % self.layout.dense_lanes)
        padded[:, :, :, :n_states] = self.table.reshape(*leading, n_states, n_states, 1)
        return padded.reshape(*leading, -1, 1)

    def zeros(self, *shape: int) -> np.ndarray:
        return aligned_zeros((*shape, self.layout.lanes), self.layout.dtype)

    def scratch(self, n_rows: int) -> np.ndarray:
        """Rows of states. Only a dense sweep reads what it has not written."""
        keep_freed_memory()
        shape = n_rows, self.structure.n_states, self.layout.lanes
        if self.layout.walk == "dense":
            return self.zeros(*shape[:2])
        raw = np.empty(math.prod(shape) * np.dtype(self.layout.dtype).itemsize + 64, np.uint8)
        return np.ndarray(shape, self.layout.dtype, raw, -raw.ctypes.data % 64)

    def pack(self, per_run: np.ndarray) -> np.ndarray:
        """(runs, ...) to (groups, ..., lanes). Spare lanes repeat the last run."""
        lanes = self.layout.lanes
        packed = self.zeros(self.n_groups, *per_run.shape[1:])
        padded = per_run.take(np.arange(self.n_groups * lanes), axis=0, mode="clip")
        by_group = padded.reshape(self.n_groups, lanes, -1)
        packed.reshape(self.n_groups, -1, lanes)[:] = by_group.transpose(0, 2, 1)
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        """(groups, ..., lanes) to (runs, ...)."""
        by_lane = packed.transpose(0, -1, *range(1, packed.ndim - 1))
        return by_lane.reshape(self.n_groups * self.layout.lanes, *packed.shape[1:-1])[
            : self.n_runs
        ]

    def chain(self, group: int, lane: int, log_emit: np.ndarray) -> Chain:
        """One run, for the algorithms that work in logs."""
        table = self.table[group, ..., lane].copy()
        log_emit = np.ascontiguousarray(log_emit)
        return Chain(self.start, table, log_emit, self.arcs.source, self.arcs.target)

    def sweep(
        self,
        task: Task,
        group: int,
        steps: Steps,
        rows: slice | np.ndarray,
        at_outputs: np.ndarray,
        emit: np.ndarray | None = None,
        bounds_loss: bool = False,
    ) -> Swept:
        """Run the kernel for one group of runs over the sequences `rows`."""
        emit = None if emit is None else emit[None]
        swept = self.sweep_groups(
            task, slice(group, group + 1), steps, rows, at_outputs[None], emit, bounds_loss
        )
        return Swept(swept.arc_counts[0], Totals(*(part[0] for part in swept.totals)))

    def sweep_groups(
        self,
        task: Task,
        groups: slice,
        steps: Steps,
        rows: slice | np.ndarray,
        at_outputs: np.ndarray,
        emit: np.ndarray | None,
        bounds_loss: bool = False,
    ) -> Swept:
        """As `sweep`, with a first axis of groups on the last two arguments and the results."""
        n_states = self.structure.n_states
        weights = steps.weights[rows].astype(self.layout.dtype)
        affordable = max(_ALPHA_BYTES // (n_states * 64), math.isqrt(steps.longest))
        segment = max(2, min(steps.longest, affordable))
        starts, ends = steps.offsets[:-1][rows], steps.offsets[1:][rows]
        schedule = NO_SCHEDULE
        if self.layout.walk == "paired":
            schedule = schedule_of(steps, starts, ends)
            segment = pool_rows(steps)
        alpha_rows, scale_rows = segment + 2, segment // n_states + 1
        scratch = self.scratch(alpha_rows + scale_rows + steps.longest // segment + 3)
        table = (self.table if self._padded is None else self._padded)[groups]
        n_groups, n_inputs, n_arcs, lanes = table.shape
        counts = self.zeros(*table.shape[:-1])
        totals = np.zeros((n_groups, len(weights), len(Totals._fields), lanes))
        waiting = counts
        n_waiting = np.zeros(n_inputs, np.int32)
        if self._padded is not None:
            waiting = self.zeros(n_inputs, DENSE_BATCH * 2, n_arcs // n_states)
        arguments = SweepArguments(
            n_groups=n_groups,
            n_sequences=len(weights),
            n_inputs=n_inputs,
            n_outputs=at_outputs.shape[1],
            n_states=n_states,
            n_arcs=n_arcs,
            segment=segment,
            inputs=steps.inputs,
            outputs=steps.outputs,
            starts=starts,
            ends=ends,
            weights=weights,
            start=self.start,
            table=table,
            emit=table if emit is None else emit,  # Some tasks never read it.
            arc_counts=counts,
            at_outputs=at_outputs,
            totals=totals,
            alpha=scratch[:alpha_rows],
            scales=scratch[alpha_rows : alpha_rows + scale_rows],
            checkpoints=scratch[alpha_rows + scale_rows : -2],
            beta=scratch[-2:],
            waiting=waiting,
            n_waiting=n_waiting,
            n_pools=len(schedule.pools) - 1,
            **schedule._asdict(),
        )
        _sweep_kernel(task, self.layout, bounds_loss)(*arguments, *self._graph)
        if self._padded is not None:
            counts = counts.reshape(n_groups, n_inputs, n_states, -1)[..., :n_states]
            counts = counts.reshape(n_groups, n_inputs, -1, 1)
        return Swept(counts, Totals(*totals.transpose(2, 0, 1, 3)))

    def move_counts(self, arc_counts: np.ndarray) -> np.ndarray:
        """From (groups, inputs + 1, arcs, lanes) as the kernel leaves them, the expected number
        of times that each component took each value: (runs, inputs, rows, width)."""
        n_rows, width = self.structure.staying.shape
        counts = np.zeros((self.n_runs, self.n_inputs, n_rows * width))
        _sum_over_arcs(arc_counts, self.table, self.arcs.factors, counts)
        return counts.reshape(self.n_runs, self.n_inputs, n_rows, width)


@cache
def _sweep_kernel(task: Task, layout: Layout, bounds_loss: bool) -> Any:
    """The compiled kernel, to be called as `kernel(*arguments, *graph)`.

    Only with `bounds_loss` does a task that goes forward alone work out `Totals.bound`.
    """

    def body(*values: Any) -> None:
        n_arguments = len(SweepArguments._fields)
        arguments = SweepArguments(*values[:n_arguments])
        graph = Graph(*values[n_arguments:])
        kind = {"dense": DenseSweep, "paired": PairedSweep}.get(layout.walk, Sweep)
        kind(task, layout, arguments, graph).run(bounds_loss)

    shape = "".join(f"{kind[0]}{size}" for kind, size in layout.tile.components)
    name = f"{task}_{layout.walk}_{shape}_{layout.lanes}{np.dtype(layout.dtype).name}"
    return compile_staged(body, name, layout.lanes)


@cache
def _walk(structure: Structure, tile: Structure) -> tuple[Arcs, Graph]:
    """The arcs in the kernel's order, tile by tile, and the graph between the tiles."""
    first = Structure.of(*structure.components[: len(structure.components) - len(tile.components)])
    source, target, _ = arcs = structure.arcs
    order = np.lexsort((target // tile.n_states, source // tile.n_states))
    return Arcs(*(part[order] for part in arcs)), graph_of(first)


@kernel
def _multiply_out(moves: np.ndarray, factors: np.ndarray, table: np.ndarray) -> None:
    lanes = table.shape[3]
    for slot in range(len(table) * lanes):
        run = min(slot, len(moves) - 1)  # Spare lanes repeat the last run.
        group, lane = slot // lanes, slot % lanes
        for x in range(moves.shape[1]):
            for arc in range(len(factors)):
                probability = 1.0
                for component in range(factors.shape[1]):
                    if factors[arc, component] >= 0:
                        probability *= moves[run, x, factors[arc, component]]
                table[group, x, arc, lane] = probability


@kernel
def _sum_over_arcs(
    arc_counts: np.ndarray, table: np.ndarray, factors: np.ndarray, counts: np.ndarray
) -> None:
    for run in range(len(counts)):
        group, lane = run // table.shape[3], run % table.shape[3]
        for x in range(counts.shape[1]):
            for arc in range(len(factors)):
                count = arc_counts[group, x, arc, lane] * table[group, x, arc, lane]
                for component in range(factors.shape[1]):
                    if factors[arc, component] >= 0:
                        counts[run, x, factors[arc, component]] += count
