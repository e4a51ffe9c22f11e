"""The forward-backward kernel, with one model in each SIMD lane.

Restarts share their symbols and arcs and differ only in their numbers, so every quantity below
is a vector over lanes. `codegen` explains how this code is compiled.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np

from latchhmm.hmm.structure import Structure
from latchhmm.jit.codegen import (
    Array,
    Operand,
    Variable,
    compile_staged,
    each,
    has_wide_vectors,
    registers,
    sums_of,
    when,
)

Task = Literal["counts", "posteriors", "likelihood", "predicted", "filtered", "states"]
"""What the kernel works out. The first two go forward and back, and the others only forward.

- counts: Baum-Welch's. Each output's posterior is added to its row of `at_outputs`.
- posteriors: p(s_t | all outputs), in each step's row of `at_outputs`.
- likelihood: `totals` alone, which all of these give.
- predicted: p(s_t | outputs before t), in each step's row.
- filtered: p(s_t | outputs up to t), in each step's row.
- states: p(s_t) from the inputs alone, in the row of each output.
"""

DENSE_BATCH = 8
"""A dense table's counts are too large to visit at each step, so this many steps go in at once."""
# Beta never sinks below this, so it bounds the true beta from above. Without a floor, a path that
# is poor at both ends of a sequence and best in between would vanish from alpha and beta alike.
_BOUND_FLOOR = {np.float32: 1e-30, np.float64: 1e-290}
# For the same reason, beta takes an output's probability to be this much more than it is.
_EMIT_FLOOR = {np.float32: -0.0, np.float64: 1e-299}
# One model in float64 is rescaled only once its mass is below this, so few steps wait to divide.
_LEAST_MASS = 1e-30
_DENSE_SUMS = 14  # held at once, in AVX2's sixteen registers
_FEW_STATES = 32  # A dense step of no more is straight code.


class Graph(NamedTuple):
    """The arcs out of each state and into each state, in compressed rows."""

    first_out: Any  # (states + 1,)
    target: Any  # (arcs,)
    first_in: Any  # (states + 1,) into the next two
    arc_in: Any
    source_in: Any


class Totals(NamedTuple):
    """For a sequence. Its likelihood is mantissa * 2^exponent."""

    mantissa: Any
    exponent: Any
    bound: Any  # on the likelihood, divided by it: 1, unless a path that matters has underflowed


class SweepArguments(NamedTuple):
    """What the kernel is called with, followed by a `Graph`. Floats have a last axis of lanes.
    From `table` to `totals`, arrays have a first axis of groups too."""

    n_groups: Any
    n_sequences: Any
    n_inputs: Any
    n_outputs: Any
    n_states: Any
    n_arcs: Any
    segment: Any  # steps between checkpoints of alpha
    inputs: Any  # (steps,) rows of `table`
    outputs: Any  # (steps,) rows of `emit` and `at_outputs`, or -1
    starts: Any  # (sequences,) steps
    ends: Any
    weights: Any  # (sequences,) positive, no lanes
    start: Any  # (states,), no lanes
    table: Any  # (inputs, arcs) p(s' | s, x)
    emit: Any  # (outputs, states) p(y | s', x)
    arc_counts: Any  # like `table`; the expected counts are `arc_counts * table`
    at_outputs: Any  # (outputs, states); see `Task`
    totals: Any  # (sequences, `Totals`) float64
    alpha: Any  # (segment + 1, states) scratch, as are the rest
    scales: Any  # (segment,)
    checkpoints: Any  # (segments + 1, states)
    beta: Any  # (2, states)
    waiting: Any  # (inputs, DENSE_BATCH, 2, padded states): alpha and beta not yet counted
    n_waiting: Any  # (inputs,)


@dataclass(frozen=True)
class Layout:
    """How arcs are walked.

    - list: one by one. This serves every structure.
    - unrolled: by straight code for `structure`.
    - tiled: a list of the first components' arcs, and for each, straight code for the last
      components. This serves every structure that ends in `structure`.
    - dense: as a matrix, with the states, rather than the models, in the lanes.
    """

    walk: Literal["list", "unrolled", "tiled", "dense"]
    lanes: int
    dtype: Any
    structure: Structure | None = None

    @property
    def tile(self) -> Structure:
        """The last components, whose arcs are not in the kernel's `Graph`."""
        return self.structure or Structure.of()

    @property
    def dense_lanes(self) -> int:
        """A dense table's rows are padded to whole vectors of this many states."""
        return 4 if self.dtype is np.float64 and not has_wide_vectors() else 8


@cache
def graph_of(structure: Structure) -> Graph:
    source, target, _ = structure.arcs
    states = np.arange(structure.n_states + 1)
    arc_in = np.argsort(target, kind="stable")
    first_out, first_in = np.searchsorted(source, states), np.searchsorted(target[arc_in], states)
    parts = first_out, target, first_in, arc_in, source[arc_in]
    return Graph(*(part.astype(np.int32) for part in parts))


@cache
def sweep_kernel(task: Task, layout: Layout, bounds_loss: bool) -> Any:
    """The compiled kernel, to be called as `kernel(*arguments, *graph)`.

    Only with `bounds_loss` does a task that goes forward alone work out `Totals.bound`.
    """

    def body(*values: Any) -> None:
        n_arguments = len(SweepArguments._fields)
        arguments = SweepArguments(*values[:n_arguments])
        graph = Graph(*values[n_arguments:])
        kind = _DenseSweep if layout.walk == "dense" else _Sweep
        kind(task, layout, arguments, graph).run(bounds_loss)

    shape = "".join(f"{kind[0]}{size}" for kind, size in layout.tile.components)
    name = f"{task}_{layout.walk}_{shape}_{layout.lanes}{np.dtype(layout.dtype).name}"
    return compile_staged(body, name, layout.lanes)


class _Sweep:
    def __init__(self, task: Task, layout: Layout, arguments: SweepArguments, graph: Graph) -> None:
        self.task, self.layout, self.a, self.graph = task, layout, arguments, graph
        self.tile = tile = layout.tile
        self.n_states, self.n_arcs = arguments.n_states, arguments.n_arcs
        self.beta = arguments.beta
        self.earlier_beta = arguments.beta + self.n_states
        self.latest: Array | None = None  # alpha in registers, where they have room
        self.certain: set[int] = set()  # Loops on states whose latches are all committed.
        if layout.walk == "unrolled":
            self.n_states, self.n_arcs = tile.n_states, tile.n_arcs
            self.graph = Graph(*(part.tolist() for part in graph_of(Structure.of())))
            self.beta = registers(arguments.beta, self.n_states)
            self.earlier_beta = registers(arguments.beta, self.n_states)
            self.latest = registers(arguments.beta, self.n_states) if layout.lanes == 1 else None
            self.certain = set(np.flatnonzero((tile.arcs.factors < 0).all(axis=1)).tolist())
        self.n_tiles = self.n_states // tile.n_states
        self.is_lazy = layout.lanes == 1 and layout.dtype is np.float64
        self.zero = arguments.alpha.filled(0.0)
        self.one = arguments.alpha.filled(1.0)
        self.mass = Variable(self.zero)  # the sum of alpha
        self.mantissa = Variable(arguments.totals.filled(1.0))
        self.exponent = Variable(arguments.totals.filled(0.0))

    def run(self, bounds_loss: bool) -> None:
        a = self.a
        n_totals = len(Totals._fields)
        for group in each(a.n_groups):
            on_arcs = group * a.n_inputs * a.n_arcs
            on_outputs = group * a.n_outputs * a.n_states
            self.a = a._replace(
                table=a.table + on_arcs,
                arc_counts=a.arc_counts + on_arcs,
                emit=a.emit + on_outputs,
                at_outputs=a.at_outputs + on_outputs,
            )
            for i in each(a.n_sequences):
                totals = a.totals + (group * a.n_sequences + i) * n_totals
                self.sequence(i, Totals(*(totals + k for k in range(n_totals))), bounds_loss)
            self.finish_group()

    def sequence(self, i: Operand, totals: Totals, bounds_loss: bool) -> None:
        a, lanes = self.a, self.layout.lanes
        for s in each(self.n_states):
            a.checkpoints[s] = a.start.in_lanes(1)[s].spread(lanes)
        self.mass.value = self.one
        self.mantissa.value = a.totals.filled(1.0)
        self.exponent.value = a.totals.filled(0.0)
        if self.task in ("counts", "posteriors"):
            weight = a.weights.in_lanes(1)[i].spread(lanes)
            self.forward_and_back(a.starts[i], a.ends[i], weight, totals)
        else:
            self.forward_only(a.starts[i], a.ends[i], bounds_loss, totals)

    def finish_group(self) -> None:
        pass

    def forward_and_back(
        self, start: Operand, end: Operand, weight: Operand, totals: Totals
    ) -> None:
        """Forward over the segments, then back over them, redoing alpha from its checkpoint."""
        a, n_states = self.a, self.n_states
        self.fill(self.beta, weight)
        last = (end - start - 1) // a.segment
        for turn in each(2 * last + 1):
            segment = turn.minimum(2 * last - turn)
            first = start + segment * a.segment
            n_steps = (end - first).minimum(a.segment)
            self.copy(a.checkpoints + segment * n_states, a.alpha)
            if self.latest:
                self.copy(a.alpha, self.latest)
            for t in each(n_steps):
                self.forward(first + t, t)
            with when(turn < last):
                self.copy(a.alpha + n_steps * n_states, a.checkpoints + (segment + 1) * n_states)
            with when(last >= turn):
                self.write_likelihood(totals)
                if self.is_lazy:
                    with when(turn >= last):
                        self.multiply(self.beta, 1.0 / self.mass.value)
            with when(turn >= last):
                for back in each(1, n_steps + 1):
                    self.backward(first + n_steps - back, n_steps - back)
        totals.bound[0] = (self.dot(a.checkpoints, self.beta) / weight).double()

    def forward(self, step: Operand, t: Operand) -> None:
        """From row t of alpha to the next."""
        a = self.a
        y = self.a.outputs[step]
        stored = a.alpha + (t + 1) * self.n_states
        alpha = self.latest or stored
        self.advance(self.table_at(step), self.latest or a.alpha + t * self.n_states, alpha)
        with when(y >= 0):  # A step with no output conserves mass, so it needs no rescaling.
            a.scales[t] = self.condition(alpha, self.emit_of(y))
        if self.latest:
            self.copy(self.latest, stored)

    def backward(self, step: Operand, t: Operand) -> None:
        a = self.a
        y = self.a.outputs[step]
        earlier_alpha = a.alpha + t * self.n_states
        rows = earlier_alpha + self.n_states, self.beta
        if self.task == "posteriors":
            for alpha, beta, gamma in self.by_state(*rows, a.at_outputs + step * self.n_states):
                gamma[0] = alpha[0] * beta[0]
        with when(y >= 0):
            if self.task == "counts":
                for alpha, beta, count in self.by_state(*rows, a.at_outputs + y * self.n_states):
                    count[0] += alpha[0] * beta[0]
            self.weigh_bound(self.beta, self.emit_of(y), a.scales[t])
        self.retreat(a.inputs[step], earlier_alpha)
        self.copy(self.earlier_beta, self.beta)

    def forward_only(self, start: Operand, end: Operand, bounds_loss: bool, totals: Totals) -> None:
        """Two rows of alpha take turns. Beta's room holds a bound on what underflow has taken
        from alpha, which goes on as alpha does."""
        a, n_states, lost = self.a, self.n_states, self.beta
        row = Variable(start * 0)
        total_lost = Variable(self.zero)
        self.copy(a.checkpoints, self.latest or a.alpha)
        self.fill(lost, self.zero)
        for step in each(start, end):
            earlier_alpha = self.latest or a.alpha + row.value
            row.value = n_states - row.value
            alpha = self.latest or a.alpha + row.value
            self.advance(self.table_at(step), earlier_alpha, alpha)
            y = a.outputs[step]
            if self.task == "states":
                with when(y >= 0):
                    self.copy(alpha, a.at_outputs + y * n_states)
                continue
            if self.task == "predicted":
                self.write_state(step, alpha)
            if bounds_loss:
                self.advance(self.table_at(step), lost, self.earlier_beta)
                self.copy(self.earlier_beta, lost)
            with when(y >= 0):
                emit = self.emit_of(y)
                scale = self.condition(alpha, emit)
                if bounds_loss:
                    self.weigh_bound(lost, emit, self.one)
                    self.multiply(lost, scale)  # The floor too, since alpha underflowed unscaled.
                    total_lost.value += self.dot(lost)
            if self.task == "filtered":
                self.write_state(step, alpha)
        self.write_likelihood(totals)
        totals.bound[0] = (total_lost.value * (1 / _LEAST_MASS) + 1.0).double()

    def table_at(self, step: Operand) -> Array:
        return self.a.table + self.a.inputs[step] * self.n_arcs

    def emit_of(self, y: Operand) -> Array:
        return self.a.emit + y * self.n_states

    def condition(self, alpha: Array, emit: Array) -> Operand:
        """alpha[s] *= p(y | s), and then perhaps by a scale, which is returned."""
        mass = self.dot(alpha, emit)
        for now, p in self.by_state(alpha, emit):
            now[0] *= p[0]
        scale = Variable(self.one)
        self.mass.value = mass
        with when(mass < _LEAST_MASS, False) if self.is_lazy else nullcontext():
            scale.value = 1.0 / mass
            self.multiply(alpha, scale.value)
            self.mass.value = self.one
            self.mantissa.value, power = (self.mantissa.value * mass.double()).frexp()
            self.exponent.value += power
        return scale.value

    def weigh_bound(self, bound: Array, emit: Array, scale: Operand) -> None:
        """The same for a row that bounds the truth from above, so it rounds up."""
        for part, p in self.by_state(bound, emit):
            factor = (p[0] + _EMIT_FLOOR[self.layout.dtype]) * scale.spread_to(p)
            part[0] = part[0] * factor + _BOUND_FLOOR[self.layout.dtype]

    def write_state(self, step: Operand, alpha: Array) -> None:
        scale = 1.0 / self.mass.value
        for now, at in self.by_state(alpha, self.a.at_outputs + step * self.n_states):
            at[0] = now[0] * scale.spread_to(now)

    def write_likelihood(self, totals: Totals) -> None:
        totals.mantissa[0] = self.mantissa.value * self.mass.value.double()
        totals.exponent[0] = self.exponent.value

    def advance(self, table: Array, earlier_alpha: Array, alpha: Array) -> None:
        """alpha[s'] = sum_s earlier_alpha[s] table[s -> s']"""
        graph, size = self.graph, self.tile.n_states
        for target in each(self.n_tiles):
            totals = self.sums(size)
            for k in each(graph.first_in[target], graph.first_in[target + 1]):
                before = earlier_alpha + graph.source_in[k] * size
                of_tile = table + graph.arc_in[k] * self.tile.n_arcs
                for arc, s, later in self.tile_arcs():
                    totals[later].value += self.times(before[s], of_tile, arc)
            for s, total in enumerate(totals):
                alpha[target * size + s] = total.value

    def retreat(self, x: Operand, earlier_alpha: Array) -> None:
        """earlier_beta[s] = sum_s' table[s -> s'] beta[s'], counting each arc on the way."""
        graph, size = self.graph, self.tile.n_states
        for source in each(self.n_tiles):
            totals = self.sums(size)
            alpha = earlier_alpha + source * size
            for k in each(graph.first_out[source], graph.first_out[source + 1]):
                first, beta = (
                    x * self.n_arcs + k * self.tile.n_arcs,
                    self.beta + graph.target[k] * size,
                )
                table, counts = self.a.table + first, self.a.arc_counts + first
                for arc, s, later in self.tile_arcs():
                    totals[s].value += self.times(beta[later], table, arc)
                    if self.task == "counts" and arc not in self.certain:
                        counts[arc] += alpha[s] * beta[later]
            for s, total in enumerate(totals):
                self.earlier_beta[source * size + s] = total.value

    def tile_arcs(self) -> Iterator[tuple[int, int, int]]:
        """Each arc within a tile, with its source and its target."""
        source, target, _ = self.tile.arcs
        return zip(range(len(source)), source.tolist(), target.tolist(), strict=True)

    def times(self, value: Operand, table: Array, arc: int) -> Operand:
        return value if arc in self.certain else value * table[arc]

    def sums(self, n: int) -> list[Variable]:
        return [Variable(self.a.alpha.filled(-0.0)) for _ in range(n)]  # Adding -0 compiles away.

    def by_state(self, *rows: Array) -> Iterator[list[Array]]:
        """For each state, the rows from that state on."""
        for tile in each(self.n_tiles):
            for s in range(self.tile.n_states):
                yield [row + (tile * self.tile.n_states + s) for row in rows]

    def dot(self, *rows: Array) -> Operand:
        """The sum over states of the rows' product."""
        totals = self.sums(3)  # Several sums, so that each addition need not wait for the last.
        for s, term in enumerate(self.products(rows)):
            totals[s % 3].value += term
        return totals[0].value + totals[1].value + totals[2].value

    def products(self, rows: tuple[Array, ...]) -> Iterator[Operand]:
        for parts in self.by_state(*rows):
            yield reduce(mul, [part[0] for part in parts])

    def fill(self, row: Array, value: Operand) -> None:
        for (part,) in self.by_state(row):
            part[0] = value.spread_to(part)

    def multiply(self, row: Array, factor: Operand) -> None:
        for (part,) in self.by_state(row):
            part[0] *= factor.spread_to(part)

    def copy(self, source: Array, target: Array) -> None:
        for old, new in self.by_state(source, target):
            new[0] = old[0]


class _DenseSweep(_Sweep):
    """One model, with its states in the lanes. Vectors may run past a row of alpha or beta:
    the table's padding is zero, and the scratch space has slack."""

    def __init__(self, task: Task, layout: Layout, arguments: SweepArguments, graph: Graph) -> None:
        super().__init__(task, layout, arguments, graph)
        self.lanes = layout.dense_lanes
        self.n_vectors = n = math.ceil(self.tile.n_states / self.lanes)
        n_strips = math.ceil(n / _DENSE_SUMS)
        self.strips = [part.tolist() for part in np.array_split(range(n), n_strips)]
        self.is_small = self.tile.n_states <= _FEW_STATES
        self.beta, self.earlier_beta = (registers(self.beta, n * self.lanes) for _ in range(2))
        self.row(self.beta, 0)[n - 1] = self.zero.spread(self.lanes)

    def finish_group(self) -> None:
        if self.task == "counts":
            for x in each(self.a.n_inputs):
                with when(self.a.n_waiting[x] >= 1):
                    self.count(x)

    def by_state(self, *rows: Array) -> Iterator[list[Array]]:
        for first in range(0, self.tile.n_states, self.lanes):
            lanes = min(self.lanes, self.tile.n_states - first)
            yield [(row + first).in_lanes(lanes) for row in rows]

    def dot(self, *rows: Array) -> Operand:
        *whole, last = self.products(rows)
        if not whole:
            return last.total()
        return last.total() + sum(whole[1:], whole[0]).total()

    def row(self, matrix: Array, index: Any) -> Array:
        return matrix.in_lanes(self.lanes) + index * self.n_vectors

    def advance(self, table: Array, earlier_alpha: Array, alpha: Array) -> None:
        n_sums = min(_DENSE_SUMS // self.n_vectors, 3) if self.is_small else 1
        for strip in self.strips:
            zero = self.row(alpha, 0).filled(-0.0)
            sums = {v: [Variable(zero) for _ in range(n_sums)] for v in strip}
            for k, source in enumerate(self.up_to(self.tile.n_states)):
                mass = earlier_alpha[source].spread(self.lanes)
                for v in strip:
                    sums[v][k % n_sums].value += mass * self.row(table, source)[v]
            for v in strip:
                self.row(alpha, 0)[v] = sum((part.value for part in sums[v]), zero)

    def up_to(self, n: int) -> Iterator[Any]:
        """`range(n)`: straight code in a small model, and a loop in a large one."""
        return each(n if self.is_small else self.a.n_states * 0 + n)

    def retreat(self, x: Operand, earlier_alpha: Array) -> None:
        a = self.a
        vectors = range(self.n_vectors)
        table = self.a.table + x * self.n_arcs
        beta = [self.row(self.beta, 0)[v] for v in vectors]
        zero = self.row(table, 0).filled(-0.0)

        def of_sources(block: Any, n: int) -> None:
            rows = [self.row(table, block * self.lanes + k) for k in range(n)]
            sums = [zero] * self.lanes
            for v, k in product(vectors, range(n)):
                sums[k] += rows[k][v] * beta[v]
            self.row(self.earlier_beta, 0)[block] = sums_of(sums)

        n_blocks, n_left = divmod(self.tile.n_states, self.lanes)
        for block in self.up_to(n_blocks):
            of_sources(block, self.lanes)
        if n_left:
            of_sources(n_blocks, n_left)
        if self.task != "counts":
            return
        waiting = self.row(a.waiting, x * (2 * DENSE_BATCH))
        slot = a.n_waiting[x]
        for v in vectors:
            self.row(waiting, 2 * slot)[v] = self.row(earlier_alpha, 0)[v]
            self.row(waiting, 2 * slot + 1)[v] = beta[v]
        a.n_waiting[x] = slot + 1
        with when(slot >= DENSE_BATCH - 1):
            self.count(x)

    def count(self, x: Operand) -> None:
        """counts[s, s'] += sum_k alpha_k[s] beta_k[s'], over the steps that wait with input x."""
        a = self.a
        batch = range(DENSE_BATCH)
        waiting = self.row(a.waiting, x * (2 * DENSE_BATCH))
        for unused in each(a.n_waiting[x] * 2 * self.n_vectors, 2 * DENSE_BATCH * self.n_vectors):
            waiting[unused] = waiting.filled(0.0)
        a.n_waiting[x] = x * 0
        for source in each(self.n_states):
            row = self.row(a.arc_counts + x * self.n_arcs, source)
            mass = [self.row(waiting, 2 * k).in_lanes(1)[source].spread(self.lanes) for k in batch]
            for v in range(self.n_vectors):
                row[v] = sum((mass[k] * self.row(waiting, 2 * k + 1)[v] for k in batch), row[v])
