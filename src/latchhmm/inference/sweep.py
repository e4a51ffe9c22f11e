"""The forward-backward kernel, with one model in each SIMD lane.

Restarts share their symbols and arcs and differ only in their numbers, so every quantity below
is a vector over lanes. `staging` explains how this code is compiled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from latchhmm.inference.staging import (
    Array,
    Value,
    Variable,
    compile_staged,
    each,
    registers,
    when,
)
from latchhmm.model.structure import Structure

Task = Literal["counts", "states", "gradient"]
"""What happens at a step with an output.

- counts: condition on it, as Baum-Welch does, and add the posterior to its row of `at_outputs`.
- states: write alpha to the output's row of `at_outputs`. There is no backward pass.
- gradient: add that row of `at_outputs` to beta, which makes `arc_counts` a gradient.
"""

DENSE_LANES = 8
"""A dense table's rows are padded to whole vectors of this many states."""
DENSE_BATCH = 8
"""A dense table's counts are too large to visit at each step, so this many steps go in at once."""
_DENSE_VECTORS = 6  # Sums held at once: twelve of AVX2's sixteen registers.


class Graph(NamedTuple):
    """The arcs out of each state and into each state, in compressed rows."""

    first_out: Any  # (states + 1,)
    target: Any  # (arcs,)
    first_in: Any  # (states + 1,) into the next two
    arc_in: Any
    source_in: Any


class Arguments(NamedTuple):
    """What the kernel is called with, followed by a `Graph`. Floats have a last axis of lanes."""

    n_sequences: Any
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
    totals: Any  # (sequences, 3) float64: the likelihood's mantissa and exponent, and beta's sum
    alpha: Any  # (segment + 1, states) scratch, as are the rest
    scales: Any  # (segment,)
    checkpoints: Any  # (segments + 1, states)
    beta: Any  # (2, states)
    waiting: Any  # (inputs, DENSE_BATCH, 2, padded states): alpha and beta not yet counted
    n_waiting: Any  # (inputs,)


@dataclass(frozen=True)
class Layout:
    """How arcs are walked: from a list, unrolled for one structure, or as a dense matrix with
    the states, rather than the models, in the lanes."""

    walk: Literal["list", "unrolled", "dense"]
    lanes: int
    dtype: Any
    structure: Structure | None = None  # None for a list, which serves every structure


@cache
def graph_of(structure: Structure) -> Graph:
    source, target, _ = structure.arcs
    states = np.arange(structure.n_states + 1)
    arc_in = np.argsort(target, kind="stable")
    first_out, first_in = np.searchsorted(source, states), np.searchsorted(target[arc_in], states)
    parts = first_out, target, first_in, arc_in, source[arc_in]
    return Graph(*(part.astype(np.int32) for part in parts))


@cache
def sweep_kernel(task: Task, layout: Layout) -> Any:
    """The compiled kernel, to be called as `kernel(*arguments, *graph)`."""

    def body(*values: Any) -> None:
        n_arguments = len(Arguments._fields)
        kind = _DenseSweep if layout.walk == "dense" else _Sweep
        kind(task, layout, Arguments(*values[:n_arguments]), Graph(*values[n_arguments:])).run()

    components = layout.structure.components if layout.structure else ()
    shape = "".join(f"{kind[0]}{size}" for kind, size in components)
    name = f"{task}_{layout.walk}_{shape}_{layout.lanes}{np.dtype(layout.dtype).name}"
    return compile_staged(body, name, layout.lanes)


class _Sweep:
    def __init__(self, task: Task, layout: Layout, arguments: Arguments, graph: Graph) -> None:
        self.task, self.layout, self.a, self.graph = task, layout, arguments, graph
        self.n_states, self.n_arcs = arguments.n_states, arguments.n_arcs
        self.beta, self.earlier_beta = arguments.beta, arguments.beta + self.n_states
        self.certain: set[int] = set()  # Loops on states whose latches are all committed.
        if layout.walk == "unrolled" and (structure := layout.structure):
            self.n_states, self.n_arcs = structure.n_states, structure.n_arcs
            self.graph = Graph(*(part.tolist() for part in graph_of(structure)))
            self.beta = registers(arguments.beta, self.n_states)
            self.earlier_beta = registers(arguments.beta, self.n_states)
            self.certain = set(np.flatnonzero((structure.arcs.factors < 0).all(axis=1)).tolist())
        self.zero = arguments.alpha.filled(0.0)
        self.mantissa = Variable(arguments.totals.filled(1.0))
        self.exponent = Variable(arguments.totals.filled(0.0))

    def run(self) -> None:
        a, lanes = self.a, self.layout.lanes
        for i in each(a.n_sequences):
            weight = a.weights.in_lanes(1)[i].spread(lanes)
            for s in each(self.n_states):
                a.checkpoints[s] = a.start.in_lanes(1)[s].spread(lanes)
                self.beta[s] = weight if self.task == "counts" else self.zero
            self.mantissa.value, self.exponent.value = a.totals.filled(1.0), a.totals.filled(0.0)
            self.sequence(a.starts[i], a.ends[i], a.totals + 3 * i)
            if self.task == "counts":
                # This is 1, unless alpha lost to underflow a path that mattered later.
                mass = self.over_states(lambda s: a.checkpoints[s] * self.beta[s])
                a.totals[3 * i + 2] = (mass / weight).double()

    def sequence(self, start: Value, end: Value, totals: Array) -> None:
        """Forward over the segments, then back over them, redoing alpha from its checkpoint."""
        a, n_states = self.a, self.n_states
        last = (end - start - 1) // a.segment
        for turn in each(last + 1 if self.task == "states" else 2 * last + 1):
            segment = turn.minimum(2 * last - turn)
            first = start + segment * a.segment
            n_steps = (end - first).minimum(a.segment)
            self.copy(a.checkpoints + segment * n_states, a.alpha)
            for t in each(n_steps):
                self.forward(first + t, t)
            with when(turn < last):
                self.copy(a.alpha + n_steps * n_states, a.checkpoints + (segment + 1) * n_states)
            with when(last >= turn):
                totals[0], totals[1] = self.mantissa.value, self.exponent.value
            if self.task != "states":
                with when(turn >= last):
                    for back in each(1, n_steps + 1):
                        self.backward(first + n_steps - back, n_steps - back)

    def forward(self, step: Value, t: Value) -> None:
        a, y = self.a, self.a.outputs[step]
        earlier_alpha = a.alpha + t * self.n_states
        alpha = earlier_alpha + self.n_states
        self.advance(a.table + a.inputs[step] * self.n_arcs, earlier_alpha, alpha)
        # A step with no output conserves mass, so it needs no rescaling.
        with when(y >= 0):
            if self.task == "states":
                self.copy(alpha, a.at_outputs + y * self.n_states)
            elif self.task == "counts":
                emit = a.emit + y * self.n_states
                evidence = self.over_states(lambda s: alpha[s] * emit[s])
                a.scales[t] = scale = 1.0 / evidence
                for s in each(self.n_states):
                    alpha[s] = alpha[s] * emit[s] * scale
                self.mantissa.value, power = (self.mantissa.value * evidence.double()).frexp()
                self.exponent.value += power

    def backward(self, step: Value, t: Value) -> None:
        a, y, beta = self.a, self.a.outputs[step], self.beta
        earlier_alpha = a.alpha + t * self.n_states
        with when(y >= 0):
            alpha, at_output = earlier_alpha + self.n_states, a.at_outputs + y * self.n_states
            for s in each(self.n_states):
                if self.task == "gradient":
                    beta[s] += at_output[s]
                else:
                    at_output[s] += alpha[s] * beta[s]
                    beta[s] *= a.emit[y * self.n_states + s] * a.scales[t]
        self.retreat(a.inputs[step], earlier_alpha)
        self.copy(self.earlier_beta, beta)

    def advance(self, table: Array, earlier_alpha: Array, alpha: Array) -> None:
        """alpha[s'] = sum_s earlier_alpha[s] table[s -> s']"""
        graph = self.graph
        for target in each(self.n_states):
            total = Variable(self.a.alpha.filled(-0.0))
            for k in each(graph.first_in[target], graph.first_in[target + 1]):
                total.value += self.times(earlier_alpha[graph.source_in[k]], table, graph.arc_in[k])
            alpha[target] = total.value

    def retreat(self, x: Value, earlier_alpha: Array) -> None:
        """earlier_beta[s] = sum_s' table[s -> s'] beta[s'], counting each arc on the way."""
        graph = self.graph
        table, counts = self.a.table + x * self.n_arcs, self.a.arc_counts + x * self.n_arcs
        for source in each(self.n_states):
            total, alpha = Variable(self.a.alpha.filled(-0.0)), earlier_alpha[source]
            for arc in each(graph.first_out[source], graph.first_out[source + 1]):
                beta = self.beta[graph.target[arc]]
                total.value += self.times(beta, table, arc)
                if arc not in self.certain:
                    counts[arc] += alpha * beta
            self.earlier_beta[source] = total.value

    def times(self, value: Value, table: Array, arc: Any) -> Value:
        return value if arc in self.certain else value * table[arc]

    def over_states(self, term: Callable[[Any], Value]) -> Value:
        total = Variable(self.zero)
        for s in each(self.n_states):
            total.value += term(s)
        return total.value

    def copy(self, source: Array, target: Array) -> None:
        for s in each(self.n_states):
            target[s] = source[s]


class _DenseSweep(_Sweep):
    """One model, with its states in the lanes. Vectors may run past a row of alpha or beta:
    the table's padding is zero, and the scratch space has slack."""

    def __init__(self, task: Task, layout: Layout, arguments: Arguments, graph: Graph) -> None:
        super().__init__(task, layout, arguments, graph)
        assert layout.structure is not None
        self.n_vectors = -(-layout.structure.n_states // DENSE_LANES)
        firsts = range(0, self.n_vectors, _DENSE_VECTORS)
        self.strips = [range(v, min(v + _DENSE_VECTORS, self.n_vectors)) for v in firsts]

    def row(self, matrix: Array, index: Any) -> Array:
        return matrix.in_lanes(DENSE_LANES) + index * self.n_vectors

    def advance(self, table: Array, earlier_alpha: Array, alpha: Array) -> None:
        for strip in self.strips:
            totals = {v: Variable(self.row(alpha, 0).filled(0.0)) for v in strip}
            for source in each(self.n_states):
                mass = earlier_alpha[source].spread(DENSE_LANES)
                for v in strip:
                    totals[v].value += mass * self.row(table, source)[v]
            for v in strip:
                self.row(alpha, 0)[v] = totals[v].value

    def retreat(self, x: Value, earlier_alpha: Array) -> None:
        a, vectors = self.a, range(self.n_vectors)
        beta = [self.row(self.beta, 0)[v] for v in vectors]
        for source in each(self.n_states):
            row = self.row(a.table + x * self.n_arcs, source)
            total = sum((row[v] * beta[v] for v in vectors[1:]), row[0] * beta[0])
            self.earlier_beta[source] = total.total()
        waiting, slot = self.row(a.waiting, x * (2 * DENSE_BATCH)), a.n_waiting[x]
        for v in vectors:
            self.row(waiting, 2 * slot)[v] = self.row(earlier_alpha, 0)[v]
            self.row(waiting, 2 * slot + 1)[v] = beta[v]
        a.n_waiting[x] = slot + 1
        with when(slot >= DENSE_BATCH - 1):
            a.n_waiting[x] = slot * 0
            self.count(waiting, a.arc_counts + x * self.n_arcs)

    def count(self, waiting: Array, counts: Array) -> None:
        """counts[s, s'] += sum_k alpha_k[s] beta_k[s']"""
        for source in each(self.n_states):
            row, batch = self.row(counts, source), range(DENSE_BATCH)
            mass = [self.row(waiting, 2 * k).in_lanes(1)[source].spread(DENSE_LANES) for k in batch]
            for v in range(self.n_vectors):
                row[v] = sum((mass[k] * self.row(waiting, 2 * k + 1)[v] for k in batch), row[v])
