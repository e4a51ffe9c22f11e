"""The sweep of one model in which every arc is open, with its *states* in the SIMD lanes."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from latchhmm.hmm.inference.simd.sweep import (
    Cell,
    Graph,
    Layout,
    Sweep,
    SweepArguments,
    Task,
    Tiles,
    sum_in_pairs,
)
from latchhmm.jit.codegen import Array, Operand, Variable, each, registers, sums_of, when

DENSE_BATCH = 8
"""A dense table's counts are too large to visit at each step, so this many steps go in at once."""

_DENSE_SUMS = 14  # held at once, in AVX2's sixteen registers
_FEW_STATES = 32  # A step of no more is straight code.


class DenseSweep(Sweep):
    """Vectors may run past a row of alpha or beta: the table's padding is zero, and the scratch
    space has slack."""

    def __init__(self, task: Task, layout: Layout, arguments: SweepArguments, graph: Graph) -> None:
        super().__init__(task, layout, arguments, graph)
        self.lanes = layout.dense_lanes
        self.n_vectors = n = math.ceil(self.tile.n_states / self.lanes)
        n_strips = math.ceil(n / _DENSE_SUMS)
        self.strips = [part.tolist() for part in np.array_split(range(n), n_strips)]
        self.is_small = self.tile.n_states <= _FEW_STATES
        self.sums = registers(arguments.beta, n * self.lanes)
        self.held_beta = registers(arguments.beta, n * self.lanes)
        self.row(self.held_beta, 0)[n - 1] = self.zero.spread(self.lanes)

    def sequences(self, bounds_loss: bool) -> None:
        super().sequences(bounds_loss)
        if self.task == "counts":
            for x in each(self.a.n_inputs):
                with when(self.a.n_waiting[x] >= 1):
                    self.count(x)

    def tiles(self, row: Array) -> Tiles:
        tile = []
        for first in range(0, self.tile.n_states, self.lanes):
            lanes = min(self.lanes, self.tile.n_states - first)
            tile.append(Cell(0, first, lanes, Variable((row + first).in_lanes(lanes)[0])))
        yield tile

    def total(self, numbers: list[Operand]) -> Operand:
        *whole, last = numbers
        if not whole:
            return last.total()
        return last.total() + sum_in_pairs(whole).total()

    def row(self, matrix: Array, index: Any) -> Array:
        return matrix.in_lanes(self.lanes) + index * self.n_vectors

    def advanced(self, table: Array, earlier_alpha: Array) -> Tiles:
        n_sums = min(_DENSE_SUMS // self.n_vectors, 3) if self.is_small else 1
        for strip in self.strips:
            zero = self.row(table, 0).filled(-0.0)
            sums = {v: [Variable(zero) for _ in range(n_sums)] for v in strip}
            for k, source in enumerate(self.up_to(self.tile.n_states)):
                mass = earlier_alpha[source].spread(self.lanes)
                for v in strip:
                    sums[v][k % n_sums].value += mass * self.row(table, source)[v]
            for v in strip:
                self.row(self.sums, 0)[v] = sum((part.value for part in sums[v]), zero)
        return self.tiles(self.sums)

    def up_to(self, n: int) -> Iterator[Any]:
        """`range(n)`: straight code in a small model, and a loop in a large one."""
        return each(n if self.is_small else self.a.n_states * 0 + n)

    def retreated(self, x: Operand, earlier_alpha: Array, later_beta: Array) -> Tiles:
        vectors = range(self.n_vectors)
        table = self.a.table + x * self.n_arcs
        beta = [self.row(later_beta, 0)[v] for v in vectors]
        zero = self.row(table, 0).filled(-0.0)

        def of_sources(block: Any, n: int) -> None:
            rows = [self.row(table, block * self.lanes + k) for k in range(n)]
            sums = [zero] * self.lanes
            for v, k in product(vectors, range(n)):
                sums[k] += rows[k][v] * beta[v]
            self.row(self.sums, 0)[block] = sums_of(sums)

        n_blocks, n_left = divmod(self.tile.n_states, self.lanes)
        for block in self.up_to(n_blocks):
            of_sources(block, self.lanes)
        if n_left:
            of_sources(n_blocks, n_left)
        if self.task == "counts":
            self.queue(x, earlier_alpha, beta)
        return self.tiles(self.sums)

    def queue(self, x: Operand, earlier_alpha: Array, beta: list[Operand]) -> None:
        """Have a step wait to be counted with others of its input."""
        a = self.a
        waiting = self.row(a.waiting, x * (2 * DENSE_BATCH))
        slot = a.n_waiting[x]
        for v in range(self.n_vectors):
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
