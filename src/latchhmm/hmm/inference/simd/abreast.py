"""The forward pass and Viterbi with one *sequence* in each SIMD lane, for an ordinary HMM.

In a single sequence each step waits for the one before, and a few states leave most of a vector
idle. Without inputs, all sequences make the same moves, so several can go abreast. One that ends
before the others goes on without outputs, which changes nothing.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from latchhmm.hmm.emissions.exponential import SERIES, exponentiate
from latchhmm.hmm.inference.log_domain import Chain
from latchhmm.hmm.inference.simd.scaling import lower_row
from latchhmm.hmm.inference.viterbi import BestSource, Paths
from latchhmm.hmm.steps import Steps
from latchhmm.jit.codegen import (
    Array,
    Operand,
    Variable,
    aligned_zeros,
    compile_staged,
    each,
    has_wide_vectors,
    registers,
    when,
)

ForwardTask = Literal["likelihood", "predicted", "filtered"]

_FEWEST_STEPS = 10_000  # that are worth compiling a kernel for
_MOST_STATES = 40  # More fill the lanes well enough themselves.
_MOST_PADDING = 1.5  # the steps of all lanes, for each real step
_UNROLLED_STATES = 4  # With more, straight code runs out of registers.
_TILE_VECTORS = 224  # so that a tile stays in the first-level cache


class _AbreastArguments(NamedTuple):
    n_groups: Any
    n_terms: Any
    terms: Any  # of the exponential's series
    inputs: Any
    outputs: Any
    starts: Any  # (groups, lanes) steps. A group's longest sequence is its first.
    lengths: Any  # (groups, lanes)
    start: Any  # (states,)
    table: Any  # (inputs, states, states)
    log_emit: Any  # (output codes, states)
    tile: Any  # (some steps, states, lanes) scratch
    totals: Any  # (groups, 3, lanes): mantissa, exponent and sum of tops; or first a path's score
    result: Any  # (steps, states) probabilities, or (steps,) a path
    pointers: Any  # (the longest sequence, states, lanes) scratch for Viterbi


class Abreast:
    """Sequences in groups of about equal length. Empty ones are in none."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.lanes = 8 if has_wide_vectors() else 4
        order = np.argsort(-steps.lengths, kind="stable")[: np.count_nonzero(steps.lengths)]
        n_slots = math.ceil(len(order) / self.lanes) * self.lanes
        self.rows = order.take(np.arange(n_slots), mode="clip")  # Spare lanes repeat the last.

    @classmethod
    def if_suited(cls, steps: Steps, n_states: int) -> "Abreast | None":
        if len(steps.inputs) < _FEWEST_STEPS or n_states > _MOST_STATES:
            return None
        abreast = cls(steps)
        n_padded = steps.lengths[abreast.rows[:: abreast.lanes]].sum() * abreast.lanes
        is_even = n_padded <= _MOST_PADDING * len(steps.inputs)
        return abreast if is_even and abreast._move_alike() else None

    def forward(
        self, task: ForwardTask, chain: Chain, states: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill `states`. Returns each sequence's log-likelihood under the lowered logs, and the
        sum of its tops. Nothing here guards against underflow, so the chain must mix."""
        unused = np.zeros(0, np.int64)
        mantissas, exponents, top_sums = self._run(
            task, chain.start, chain.matrices(), chain.log_emit, states.ravel(), unused
        )
        scores = np.log(mantissas) + exponents * math.log(2)
        return self._by_sequence(scores), self._by_sequence(top_sums)

    def likeliest_paths(self, chain: Chain) -> Paths:
        """The path of an impossible sequence is arbitrary."""
        path = np.empty(len(self.steps.inputs), np.int64)
        pointers = np.empty(self.steps.longest * len(chain.start) * self.lanes, np.int64)
        with np.errstate(divide="ignore"):
            logs = np.log(chain.start), np.log(chain.matrices()), chain.log_emit
        scores, _, _ = self._run("paths", *logs, path, pointers)
        return Paths(path, self._by_sequence(scores))

    def _move_alike(self) -> bool:
        """Whether all first steps have one input, and all later steps have one."""
        inputs = self.steps.inputs
        firsts = inputs[self.steps.offsets[:-1][self.steps.lengths > 0]]
        later = inputs[self.steps.offsets[self.rows[0] + 1] - 1]
        n_others = np.count_nonzero(inputs != later)
        return bool(np.ptp(firsts) == 0 and n_others == np.count_nonzero(firsts != later))

    def _run(
        self,
        task: str,
        start: np.ndarray,
        table: np.ndarray,
        log_emit: np.ndarray,
        result: np.ndarray,
        pointers: np.ndarray,
    ) -> np.ndarray:
        """(3, groups * lanes) totals."""
        steps = self.steps
        n_groups = len(self.rows) // self.lanes
        totals = np.zeros((n_groups, 3, self.lanes))
        arguments = _AbreastArguments(
            n_groups=n_groups,
            n_terms=len(SERIES),
            terms=SERIES,
            inputs=steps.inputs,
            outputs=steps.outputs,
            starts=steps.offsets[self.rows],
            lengths=steps.lengths[self.rows],
            start=start,
            table=table,
            log_emit=log_emit,
            tile=aligned_zeros((_TILE_VECTORS, self.lanes), np.float64),
            totals=totals,
            result=result,
            pointers=pointers,
        )
        _kernel(task, len(start), self.lanes)(*arguments)
        return totals.transpose(1, 0, 2).reshape(3, -1)

    def _by_sequence(self, by_slot: np.ndarray) -> np.ndarray:
        values = np.zeros(len(self.steps))
        values[self.rows] = by_slot
        return values


@cache
def _kernel(task: str, n_states: int, lanes: int) -> Any:
    def body(*values: Any) -> None:
        arguments = _AbreastArguments(*values)
        for index in each(arguments.n_groups):
            group = _LaneGroup(arguments, index, n_states)
            if task == "paths":
                _viterbi(group)
            else:
                _forward(group, task)

    return compile_staged(body, f"abreast_{task}_{n_states}_{lanes}", lanes)


class _LaneGroup:
    """One sequence for each lane. Their steps pass through `tile`, a few at a time."""

    def __init__(self, a: _AbreastArguments, index: Operand, n_states: int) -> None:
        self.a, self.n_states, self.lanes = a, n_states, a.tile.lanes
        self.starts = a.starts + index * self.lanes
        self.lengths = a.lengths + index * self.lanes
        self.totals = a.totals + index * 3
        self.zero = index * 0

    def states(self) -> Iterator[Any]:
        is_few = self.n_states <= _UNROLLED_STATES
        return each(self.n_states if is_few else self.zero + self.n_states)

    def strips(self, most: int) -> list[list[int]]:
        """The states, in runs whose sums fit in registers."""
        parts = np.array_split(range(self.n_states), math.ceil(self.n_states / most))
        return [part.tolist() for part in parts]

    def started(self) -> Array:
        row = registers(self.a.tile, self.n_states)
        for s in self.states():
            row[s] = self.a.start.in_lanes(1)[s].spread(self.lanes)
        return row

    def tiles(self) -> Iterator[tuple[Operand, Operand]]:
        """The first step and the number of steps of each tile, filled with the outputs' logs."""
        a = self.a
        longest = self.lengths[0]
        most = _TILE_VECTORS // self.n_states
        for k in each((longest + (most - 1)) // most):
            first = k * most
            n_steps = (longest - first).minimum(most)
            for cell in each(n_steps * self.n_states):
                a.tile[cell] = a.tile.filled(0.0)
            for step, cells in self.real_steps(first, n_steps):
                y = a.outputs[step]
                with when(y >= 0):
                    for s in range(self.n_states):
                        cells[s * self.lanes] = a.log_emit.in_lanes(1)[y * self.n_states + s]
            yield first, n_steps

    def real_steps(self, first: Operand, n_steps: Operand) -> Iterator[tuple[Operand, Array]]:
        """Each step of a tile that is no padding, and the tile from its first state on."""
        for lane in each(self.zero + self.lanes):
            for t in each(n_steps.minimum(self.lengths[lane] - first)):
                cells = self.a.tile.in_lanes(1) + (t * (self.n_states * self.lanes) + lane)
                yield self.starts[lane] + first + t, cells

    def moves_at(self, t: Operand) -> Array:
        x = self.a.inputs[self.starts[0] + t]
        return self.a.table.in_lanes(1) + x * self.n_states**2


def _forward(group: _LaneGroup, task: str) -> None:
    a, n, lanes = group.a, group.n_states, group.lanes
    alpha = group.started()
    predicted = registers(a.tile, n)
    mantissa = Variable(a.tile.filled(1.0))
    exponent, top_sum = Variable(a.tile.filled(0.0)), Variable(a.tile.filled(0.0))
    scale = Variable(a.tile.filled(1.0))  # What alpha has yet to be multiplied by.
    for first, n_steps in group.tiles():
        for t in each(n_steps):
            top_sum.value += lower_row(lanes, n * lanes, a.tile + t * n, a.tile + t * n)
        exponentiate(n_steps * (n * lanes), a.n_terms, a.terms, a.tile, a.tile)
        for t in each(n_steps):
            emit = a.tile + t * n
            moves = group.moves_at(first + t)
            for strip in group.strips(14):
                sums = {target: Variable(emit.filled(-0.0)) for target in strip}
                for s in group.states():
                    for target, total in sums.items():
                        total.value += alpha[s] * moves[s * n + target].spread(lanes)
                for target, total in sums.items():
                    predicted[target] = total.value * scale.value
            mass = Variable(emit.filled(-0.0))
            for s in range(n):
                alpha[s] = predicted[s] * emit[s]
                mass.value += alpha[s]
            scale.value = 1.0 / mass.value
            mantissa.value, power = (mantissa.value * mass.value).frexp()
            exponent.value += power
            if task != "likelihood":
                for s in range(n):
                    emit[s] = predicted[s] if task == "predicted" else alpha[s] * scale.value
        if task != "likelihood":
            for step, cells in group.real_steps(first, n_steps):
                for s in range(n):
                    a.result.in_lanes(1)[step * n + s] = cells[s * lanes]
    for k, total in enumerate((mantissa, exponent, top_sum)):
        group.totals[k] = total.value


def _viterbi(group: _LaneGroup) -> None:
    a, n, lanes, zero = group.a, group.n_states, group.lanes, group.zero
    delta = group.started()
    later = registers(a.tile, n)
    # Moves cost something even without an output, so a lane's delta stops where its steps do.
    is_real = registers(a.tile, _TILE_VECTORS // n)
    for first, n_steps in group.tiles():
        for t in each(n_steps):
            is_real[t] = is_real.filled(1.0)
        for lane in each(zero + lanes):
            for t in each((group.lengths[lane] - first).maximum(0), n_steps):
                is_real.in_lanes(1)[t * lanes + lane] = is_real.in_lanes(1).filled(0.0)
        for t in each(n_steps):
            emit = a.tile + t * n
            moves = group.moves_at(first + t)
            for strip in group.strips(6):
                bests = {target: BestSource(emit.filled(-np.inf), zero, lanes) for target in strip}
                for s in group.states():
                    for target, best in bests.items():
                        best.offer(delta[s] + moves[s * n + target].spread(lanes), zero + s)
                for target, best in bests.items():
                    later[target] = best.score.value + emit[target]
                    a.pointers.at(((first + t) * n + target) * lanes)[0] = best.state.value
            for s in range(n):
                delta[s] = (is_real[t] > 0).choose(later[s], delta[s])
    last = BestSource(delta[0], zero, lanes)
    for s in range(1, n):
        last.offer(delta[s], zero + s)
    group.totals[0] = last.score.value
    _trace_back(group, last)


def _trace_back(group: _LaneGroup, last: BestSource) -> None:
    """All lanes at once, so that each look-up need not wait for the one before."""
    a = group.a
    lanes = group.lanes
    longest = group.lengths[0]
    states = [Variable(last.state.value.shuffled([lane]).first()) for lane in range(lanes)]
    for back in each(1, longest + 1):
        t = longest - back
        pointers = a.pointers + t * (group.n_states * lanes)
        for lane, state in enumerate(states):
            with when(t < group.lengths[lane]):
                a.result[group.starts[lane] + t] = state.value
                state.value = pointers[state.value * lanes + lane]
