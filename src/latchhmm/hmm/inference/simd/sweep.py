"""The forward-backward kernel, with one model in each SIMD lane.

Restarts share their symbols and arcs and differ only in their numbers, so every quantity below
is a vector over lanes. `codegen` explains how this code is compiled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from latchhmm.hmm.structure import Structure
from latchhmm.jit.codegen import (
    Array,
    Operand,
    Variable,
    each,
    has_wide_vectors,
    registers,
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

# Beta never sinks below this, so it bounds the true beta from above. Without a floor, a path that
# is poor at both ends of a sequence and best in between would vanish from alpha and beta alike.
_BOUND_FLOOR = {np.float32: 1e-30, np.float64: 1e-290}
# For the same reason, beta takes an output's probability to be this much more than it is.
_EMIT_FLOOR = {np.float32: -0.0, np.float64: 1e-299}
# In float64, alpha is rescaled only once its mass is below this, so few steps wait to divide.
_LEAST_MASS = 1e-30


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
    scales: Any  # (segment + 1,) what each row of alpha was multiplied by
    checkpoints: Any  # (segments + 1, states)
    beta: Any  # (2, states)
    waiting: Any  # (inputs, DENSE_BATCH, 2, padded states): alpha and beta not yet counted
    n_waiting: Any  # (inputs,)
    n_pools: Any  # These are as in `paired.Schedule`.
    pools: Any
    turns: Any
    cursors: Any


@dataclass(frozen=True)
class Layout:
    """How arcs are walked.

    - list: one by one. This serves every structure.
    - unrolled: by straight code for `structure`.
    - tiled: a list of the first components' arcs, and for each, straight code for the last
      components. This serves every structure that ends in `structure`.
    - paired: tiled, for two sequences at once. Only Baum-Welch's counts are worked out so.
    - dense: as a matrix, with the states, rather than the models, in the lanes.
    """

    walk: Literal["list", "unrolled", "tiled", "paired", "dense"]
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


class Cell(NamedTuple):
    """A state's number in some row, while it is in a register. A dense sweep's has several."""

    first: Any  # state of its tile
    offset: int  # Kept apart, so that a tile's cells share one address.
    lanes: int
    number: Variable

    def of(self, row: Array) -> Array:
        """Its place in any row of states."""
        return (row + self.first + self.offset).in_lanes(self.lanes)


Tiles = Iterator[list[Cell]]
"""A row of states, as many at a time as the registers hold. The kernel is short of loads and
stores, not of arithmetic, so a tile gets all its work done before it goes back to memory."""


class Sweep:
    def __init__(self, task: Task, layout: Layout, arguments: SweepArguments, graph: Graph) -> None:
        self.task, self.layout, self.a, self.graph = task, layout, arguments, graph
        self.tile = tile = layout.tile
        self.n_states, self.n_arcs = arguments.n_states, arguments.n_arcs
        # The latest rows, where the registers have room for them.
        self.held_alpha: Array | None = None
        self.held_beta: Array | None = None
        self.certain: set[int] = set()  # Loops on states whose latches are all committed.
        if layout.walk == "unrolled":
            self.n_states, self.n_arcs = tile.n_states, tile.n_arcs
            self.graph = Graph(*(part.tolist() for part in graph_of(Structure.of())))
            self.certain = set(np.flatnonzero((tile.arcs.factors < 0).all(axis=1)).tolist())
            self.held_beta = registers(arguments.beta, self.n_states)
            if layout.lanes == 1:
                self.held_alpha = registers(arguments.beta, self.n_states)
        self.n_tiles = self.n_states // tile.n_states
        self.zero = arguments.alpha.filled(0.0)
        self.one = arguments.alpha.filled(1.0)
        self.mass = Variable(self.zero)  # the sum of alpha
        self.mantissa = Variable(arguments.totals.filled(1.0))
        self.exponent = Variable(arguments.totals.filled(0.0))

    def run(self, bounds_loss: bool) -> None:
        a = self.a
        for group in each(a.n_groups):
            on_arcs = group * a.n_inputs * a.n_arcs
            on_outputs = group * a.n_outputs * a.n_states
            self.a = a._replace(
                table=a.table + on_arcs,
                arc_counts=a.arc_counts + on_arcs,
                emit=a.emit + on_outputs,
                at_outputs=a.at_outputs + on_outputs,
                totals=a.totals + group * a.n_sequences * len(Totals._fields),
            )
            self.sequences(bounds_loss)

    def sequences(self, bounds_loss: bool) -> None:
        a = self.a
        for i in each(a.n_sequences):
            self.begin(a.checkpoints)
            if self.task in ("counts", "posteriors"):
                self.forward_and_back(a.starts[i], a.ends[i], self.weight_of(i), self.totals_of(i))
            else:
                self.forward_only(a.starts[i], a.ends[i], bounds_loss, self.totals_of(i))

    def begin(self, alpha: Array) -> None:
        a = self.a
        for s in each(self.n_states):
            alpha[s] = a.start.in_lanes(1)[s].spread(self.layout.lanes)
        self.mass.value = self.one
        self.mantissa.value = a.totals.filled(1.0)
        self.exponent.value = a.totals.filled(0.0)

    def weight_of(self, i: Operand) -> Operand:
        return self.a.weights.in_lanes(1)[i].spread(self.layout.lanes)

    def totals_of(self, i: Operand) -> Totals:
        n = len(Totals._fields)
        return Totals(*(self.a.totals + i * n + k for k in range(n)))

    def forward_and_back(
        self, start: Operand, end: Operand, weight: Operand, totals: Totals
    ) -> None:
        """Forward over the segments, then back over them, redoing alpha from its checkpoint."""
        a, n_states = self.a, self.n_states
        last = (end - start - 1) // a.segment
        for turn in each(2 * last + 1):
            segment = turn.minimum(2 * last - turn)
            first = start + segment * a.segment
            n_steps = (end - first).minimum(a.segment)
            self.copy(a.checkpoints + segment * n_states, a.alpha)
            self.forward(first, n_steps)
            with when(turn < last):
                self.copy(a.alpha + n_steps * n_states, a.checkpoints + (segment + 1) * n_states)
            with when(last >= turn):
                self.write_likelihood(totals)
                self.fill(a.beta, weight / self.mass.value)
            with when(turn >= last):
                self.backward(first, n_steps)
        totals.bound[0] = (self.dot(a.checkpoints, a.beta) / weight).double()

    def forward(self, first: Operand, n_steps: Operand) -> None:
        """From row 0 of alpha, fill a row after each step."""
        a, held = self.a, self.held_alpha
        if held:
            self.copy(a.alpha, held)
        for t in each(n_steps):
            earlier_alpha = a.alpha + t * self.n_states
            alpha = earlier_alpha + self.n_states
            predicted = self.advanced(self.table_at(first + t), held or earlier_alpha)
            a.scales[t + 1] = self.condition(predicted, a.outputs[first + t], held or alpha)
            if held:
                self.copy(held, alpha)

    def backward(self, first: Operand, n_steps: Operand) -> None:
        """Take `beta` from after these steps to before them. On the way, each row of beta takes
        the place of alpha's."""
        a, held = self.a, self.held_beta
        self.settle(self.tiles(a.beta), first, n_steps)
        for back in each(1, n_steps + 1):
            t = n_steps - back
            alpha = a.alpha + t * self.n_states
            later_beta = held or alpha + self.n_states
            self.settle(self.retreated(a.inputs[first + t], alpha, later_beta), first, t)
        self.copy(held or a.alpha, a.beta)

    def settle(self, betas: Tiles, first: Operand, row: Operand) -> None:
        """Each tile of beta meets a row of alpha. Row 0 comes before the segment's first step."""
        a = self.a
        step = first + row - 1
        alpha = a.alpha + row * self.n_states
        y = (row >= 1).choose(a.outputs[step.maximum(0)], -1)
        scale = a.scales[row]
        for tile in betas:
            if self.task == "posteriors":
                with when(row >= 1):
                    for cell in tile:
                        gamma = cell.of(a.at_outputs + step * self.n_states)
                        gamma[0] = cell.of(alpha)[0] * cell.number.value
            self.weigh_beta(tile, alpha, y, scale)
            self.store(tile, self.held_beta or alpha)

    def weigh_beta(self, tile: list[Cell], alpha: Array, y: Operand, scale: Operand) -> None:
        """By the output y, if there is one, after counting its posterior."""
        with when(y >= 0):
            for cell in tile:
                if self.task == "counts":
                    count = cell.of(self.a.at_outputs + y * self.n_states)
                    count[0] += cell.of(alpha)[0] * cell.number.value
                self.weigh_bound(cell, y, scale)

    def forward_only(self, start: Operand, end: Operand, bounds_loss: bool, totals: Totals) -> None:
        """Two rows of alpha take turns. So do beta's, which hold a bound on what underflow has
        taken from alpha."""
        a, n_states = self.a, self.n_states
        row = Variable(start * 0)
        total_lost = Variable(self.zero)
        self.copy(a.checkpoints, self.held_alpha or a.alpha)
        self.fill(self.held_beta or a.beta, self.zero)
        for step in each(start, end):
            earlier, now = row.value, n_states - row.value
            row.value = now
            alpha = self.held_alpha or a.alpha + now
            y = a.outputs[step]
            predicted = self.advanced(self.table_at(step), self.held_alpha or a.alpha + earlier)
            if self.task == "states":
                for tile in predicted:
                    self.store(tile, alpha)
                with when(y >= 0):
                    self.copy(alpha, a.at_outputs + y * n_states)
                continue
            if self.task == "predicted":
                for tile in predicted:
                    self.write_states(tile, step)
                    self.store(tile, alpha)
                predicted = self.tiles(alpha)
            scale = self.condition(predicted, y, alpha)
            if bounds_loss:
                carried = self.advanced(self.table_at(step), self.held_beta or a.beta + earlier)
                lost = self.held_beta or a.beta + now
                total_lost.value += self.add_losses(carried, y, scale, lost)
            if self.task == "filtered":
                for tile in self.tiles(alpha):
                    self.write_states(tile, step)
        self.write_likelihood(totals)
        totals.bound[0] = (total_lost.value * (1 / _LEAST_MASS) + 1.0).double()

    def add_losses(self, carried: Tiles, y: Operand, scale: Operand, lost: Array) -> Operand:
        """Fill `lost` as `condition` has filled alpha, but rounding up. Returns its sum."""
        total = Variable(self.zero)
        for tile in carried:
            with when(y >= 0):
                for cell in tile:
                    self.weigh_bound(cell, y, self.one)
                self.multiply(tile, scale)  # The floor too, since alpha underflowed unscaled.
                total.value += self.total([cell.number.value for cell in tile])
            self.store(tile, lost)
        return total.value

    def table_at(self, step: Operand) -> Array:
        return self.a.table + self.a.inputs[step] * self.n_arcs

    def emit_at(self, cell: Cell, y: Operand) -> Array:
        return cell.of(self.a.emit + y * self.n_states)

    def condition(self, predicted: Tiles, y: Operand, alpha: Array) -> Operand:
        """alpha[s] = predicted[s] p(y | s), perhaps times a scale, which is returned."""
        mass, scale = Variable(self.a.alpha.filled(-0.0)), Variable(self.one)
        for tile in predicted:
            self.weigh_alpha(tile, y, mass)
            self.store(tile, alpha)
        with when(y >= 0):  # A step with no output conserves mass.
            scale.value = self.keep_in_range(alpha, mass.value)
        return scale.value

    def weigh_alpha(self, tile: list[Cell], y: Operand, mass: Variable) -> None:
        """By the output y, if there is one, and then add it to `mass`."""
        with when(y >= 0):
            for cell in tile:
                cell.number.value *= self.emit_at(cell, y)[0]
            mass.value += self.total([cell.number.value for cell in tile])

    def keep_in_range(self, alpha: Array, mass: Operand) -> Operand:
        """Returns what alpha, whose sum was `mass`, has been multiplied by."""
        self.mass.value = mass
        if self.layout.dtype is np.float32:
            return self.rescale(alpha, mass)
        scale = Variable(self.one)
        is_low = mass < _LEAST_MASS
        with when(is_low, likely=False):  # Each lane for itself, so that none affects another.
            scale.value = self.rescale(alpha, is_low.choose(mass, 1.0))
        return scale.value

    def rescale(self, alpha: Array, divisor: Operand) -> Operand:
        scale = 1.0 / divisor
        for tile in self.tiles(alpha):
            self.multiply(tile, scale)
            self.store(tile, alpha)
        self.mass.value /= divisor
        self.mantissa.value, power = (self.mantissa.value * divisor.double()).frexp()
        self.exponent.value += power
        return scale

    def weigh_bound(self, cell: Cell, y: Operand, scale: Operand) -> None:
        """Multiply by p(y | s) a number that bounds the truth from above, so it rounds up."""
        emit = self.emit_at(cell, y)
        factor = (emit[0] + _EMIT_FLOOR[self.layout.dtype]) * scale.spread_to(emit)
        cell.number.value = cell.number.value * factor + _BOUND_FLOOR[self.layout.dtype]

    def write_states(self, alpha: list[Cell], step: Operand) -> None:
        scale = 1.0 / self.mass.value
        for cell in alpha:
            place = cell.of(self.a.at_outputs + step * self.n_states)
            place[0] = cell.number.value * scale.spread_to(place)

    def write_likelihood(self, totals: Totals) -> None:
        totals.mantissa[0] = self.mantissa.value * self.mass.value.double()
        totals.exponent[0] = self.exponent.value

    def advanced(self, table: Array, earlier_alpha: Array) -> Tiles:
        """For each s', sum_s earlier_alpha[s] table[s -> s']"""
        return (tile for (tile,) in self.advanced_together(table, [earlier_alpha]))

    def retreated(self, x: Operand, earlier_alpha: Array, later_beta: Array) -> Tiles:
        """For each s, sum_s' table[s -> s'] later_beta[s'], counting each arc on the way."""
        return (tile for (tile,) in self.retreated_together(x, [earlier_alpha], [later_beta]))

    def advanced_together(self, table: Array, alphas: list[Array]) -> Iterator[list[list[Cell]]]:
        """The same for steps that have one input, a tile for each."""
        graph, size = self.graph, self.tile.n_states
        for target in each(self.n_tiles):
            tiles = [self.empty_tile(target) for _ in alphas]
            for k in each(graph.first_in[target], graph.first_in[target + 1]):
                source = graph.source_in[k] * size
                of_tile = table + graph.arc_in[k] * self.tile.n_arcs
                for arc, s, later in self.tile_arcs():
                    p = 1.0 if arc in self.certain else of_tile[arc]
                    for sums, alpha in zip(tiles, alphas, strict=True):
                        sums[later].number.value += (alpha + source)[s] * p
            yield tiles

    def retreated_together(
        self, x: Operand, alphas: list[Array], betas: list[Array]
    ) -> Iterator[list[list[Cell]]]:
        graph, size = self.graph, self.tile.n_states
        for source in each(self.n_tiles):
            tiles = [self.empty_tile(source) for _ in alphas]
            for k in each(graph.first_out[source], graph.first_out[source + 1]):
                first = x * self.n_arcs + k * self.tile.n_arcs
                table, counts = self.a.table + first, self.a.arc_counts + first
                target = graph.target[k] * size
                # By target, so that one beta at a time needs a register.
                for arc, s, later in sorted(self.tile_arcs(), key=lambda arc: arc[2]):
                    is_certain = arc in self.certain
                    p = 1.0 if is_certain else table[arc]
                    count = counts[arc]
                    for sums, alpha, beta in zip(tiles, alphas, betas, strict=True):
                        onward = (beta + target)[later]
                        sums[s].number.value += onward * p
                        count += (alpha + source * size)[s] * onward
                    if self.task == "counts" and not is_certain:
                        counts[arc] = count
            yield tiles

    def tile_arcs(self) -> Iterator[tuple[int, int, int]]:
        """Each arc within a tile, with its source and its target."""
        source, target, _ = self.tile.arcs
        return zip(range(len(source)), source.tolist(), target.tolist(), strict=True)

    def empty_tile(self, index: Any) -> list[Cell]:
        size, lanes = self.tile.n_states, self.layout.lanes
        nothing = self.a.alpha.filled(-0.0)  # Adding to -0 compiles away.
        return [Cell(index * size, s, lanes, Variable(nothing)) for s in range(size)]

    def tiles(self, row: Array) -> Tiles:
        for index in each(self.n_tiles):
            tile = self.empty_tile(index)
            for cell in tile:
                cell.number.value = cell.of(row)[0]
            yield tile

    def store(self, tile: list[Cell], row: Array) -> None:
        for cell in tile:
            cell.of(row)[0] = cell.number.value

    def multiply(self, tile: list[Cell], factor: Operand) -> None:
        for cell in tile:
            cell.number.value *= factor.spread_to(cell.of(self.a.alpha))

    def total(self, numbers: list[Operand]) -> Operand:
        """The sum over a tile's states."""
        return sum_in_pairs(numbers)

    def dot(self, one: Array, other: Array) -> Operand:
        total = Variable(self.zero)
        for tile in self.tiles(one):
            total.value += self.total([cell.number.value * cell.of(other)[0] for cell in tile])
        return total.value

    def fill(self, row: Array, value: Operand) -> None:
        for tile in self.tiles(row):
            for cell in tile:
                cell.of(row)[0] = value.spread_to(cell.of(row))

    def copy(self, source: Array, target: Array) -> None:
        for tile in self.tiles(source):
            self.store(tile, target)


def sum_in_pairs(numbers: list[Operand]) -> Operand:
    """So that each addition need not wait for the last."""
    if len(numbers) == 1:
        return numbers[0]
    half = len(numbers) // 2
    return sum_in_pairs(numbers[:half]) + sum_in_pairs(numbers[half:])
