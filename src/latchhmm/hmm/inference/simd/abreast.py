"""The queries of an ordinary HMM, with one *sequence* in each SIMD lane.

In a single sequence each step waits for the one before, and a few states leave most of a vector
idle. Without inputs, all sequences make the same moves, so several can go abreast. One that ends
before the others goes on without outputs, which changes nothing.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from latchhmm.hmm.emissions.exponential import BLOCK, SERIES, exponentiate
from latchhmm.hmm.inference.log_domain import Given
from latchhmm.hmm.inference.ordinary import OrdinaryHMM, ordinary_form
from latchhmm.hmm.inference.simd.scaling import IMPOSSIBLE, lower_row
from latchhmm.hmm.inference.viterbi import SWAMPING, BestSource
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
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

_FEWEST_STEPS = 10_000  # that are worth compiling a kernel for
_MOST_STATES = 40  # More fill the lanes well enough themselves.
_MOST_PADDING = 1.5  # the steps of all lanes, for each real step
_UNROLLED_STATES = 4  # With more, straight code runs out of registers.
_TILE_VECTORS = 4 * BLOCK  # so that a tile stays in the first-level cache


class OutlierError(ArithmeticError):
    """Some output is impossible, or next to it, which calls for a more careful kernel."""


class _AbreastArguments(NamedTuple):
    n_groups: Any
    n_terms: Any
    terms: Any  # of the exponential's series
    starts: Any  # (groups, lanes) steps. A group's longest sequence is its first.
    lengths: Any  # (groups, lanes)
    moves: Any  # as in `OrdinaryHMM`, or for Viterbi their logs
    outputs: Any  # (steps,) rows of `emission`, or -1; or numbers, or NaN
    emission: Any  # (rows, states) log-likelihoods; or `OrdinaryHMM.curves`
    tile: Any  # (some steps, states, lanes) scratch
    kept: Any  # (the longest sequence, ...) scratch, for the way back
    totals: Any  # (groups, 3, lanes): mantissa, exponent and sum of tops; or first a path's score
    result: Any  # (steps, states) probabilities, or (steps,) a path


class Abreast:
    """Sequences in groups of about equal length. Empty ones are in none. It answers as a
    `Trellis` does, or raises OutlierError."""

    def __init__(self, model: SequenceModel, hmm: OrdinaryHMM, data: Observations) -> None:
        self._model, self._hmm, self._data = model, hmm, data
        self._lanes = 8 if has_wide_vectors() else 4
        lengths = data.offsets[1:] - data.offsets[:-1]
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        n_slots = math.ceil(len(order) / self._lanes) * self._lanes
        self._rows = order.take(np.arange(n_slots), mode="clip")  # Spare lanes repeat the last.
        self._lengths = lengths[self._rows]

    @classmethod
    def if_suited(cls, model: SequenceModel, data: Observations) -> "Abreast | None":
        if len(data.inputs) < _FEWEST_STEPS or model.n_features > _MOST_STATES:
            return None
        if (hmm := ordinary_form(model)) is None:
            return None
        abreast = cls(model, hmm, data)
        n_padded = abreast._lengths[:: abreast._lanes].sum() * abreast._lanes
        return abreast if n_padded <= _MOST_PADDING * len(data.inputs) else None

    def log_likelihoods(self) -> np.ndarray:
        scores = np.zeros(len(self._data))
        scores[self._rows] = self._sweep("likelihood", np.zeros(0))
        return scores

    def states(self, given: Given, result: np.ndarray) -> np.ndarray:
        self._sweep(given, result)
        return result

    def paths(self) -> np.ndarray:
        path = np.empty(len(self._data.inputs), np.int64)
        pointers = np.empty((self._lengths[0], self._model.n_features, self._lanes), np.int64)
        scores, _, _ = self._run("paths", np.log(self._hmm.moves), pointers, path)
        if not scores.min() > SWAMPING:
            raise OutlierError
        return path

    def _sweep(self, task: str, result: np.ndarray) -> np.ndarray:
        """Returns each lane's log-likelihood."""
        n_kept = self._lengths[0] if task == "posteriors" else 0
        kept = aligned_zeros((n_kept, 2, self._model.n_features, self._lanes), np.float64)
        mantissas, exponents, top_sums = self._run(task, self._hmm.moves, kept, result)
        if not top_sums.min() > IMPOSSIBLE:
            raise OutlierError
        return (np.log(mantissas) + exponents * math.log(2) + top_sums).ravel()

    def _run(
        self, task: str, moves: np.ndarray, kept: np.ndarray, result: np.ndarray
    ) -> np.ndarray:
        """(3, groups, lanes) totals."""
        data, curves = self._data, self._hmm.curves
        if curves is not None and data.possible_states is None:
            outputs, emission = data.outputs[0], curves
        else:
            outputs, emission = self._model.output.log_likelihoods(data)
        totals = np.zeros((len(self._rows) // self._lanes, 3, self._lanes))
        arguments = _AbreastArguments(
            n_groups=len(totals),
            n_terms=len(SERIES),
            terms=SERIES,
            starts=data.offsets[self._rows],
            lengths=self._lengths,
            moves=moves,
            outputs=np.ascontiguousarray(outputs),
            emission=np.ascontiguousarray(emission),
            tile=aligned_zeros((_TILE_VECTORS, self._lanes), np.float64),
            kept=kept,
            totals=totals,
            result=result,
        )
        _kernel(task, self._model.n_features, self._lanes, emission is curves)(*arguments)
        return totals.transpose(1, 0, 2)


@cache
def _kernel(task: str, n_states: int, lanes: int, has_curves: bool) -> Any:
    def body(*values: Any) -> None:
        arguments = _AbreastArguments(*values)
        for index in each(arguments.n_groups):
            group = _LaneGroup(arguments, index, n_states, has_curves)
            if task == "paths":
                _trace_back(group, _viterbi(group))
            else:
                _forward(group, task)
            if task == "posteriors":
                _backward(group)

    return compile_staged(body, f"abreast_{task}_{n_states}_{lanes}", lanes)


class _LaneGroup:
    """One sequence for each lane. Their steps pass through `tile`, a few at a time."""

    def __init__(
        self, a: _AbreastArguments, index: Operand, n_states: int, has_curves: bool
    ) -> None:
        self.a, self.n_states, self.lanes = a, n_states, a.tile.lanes
        self.has_curves = has_curves
        self.starts = a.starts + index * self.lanes
        self.lengths = a.lengths + index * self.lanes
        self.totals = a.totals + index * 3
        self.zero = index * 0
        # A loop over the states is straight code if this is a Python int.
        self.n_looped = n_states if n_states <= _UNROLLED_STATES else self.zero + n_states

    def states(self) -> Iterator[Any]:
        return each(self.n_looped)

    def strips(self, most: int) -> list[list[int]]:
        """The states, in runs whose sums fit in registers."""
        parts = np.array_split(range(self.n_states), math.ceil(self.n_states / most))
        return [part.tolist() for part in parts]

    def shared(self, numbers: Array, index: Any) -> Operand:
        """A parameter, in every lane."""
        return numbers.in_lanes(1)[index].spread(self.lanes)

    def filled_row(self, number: float) -> Array:
        row = registers(self.a.tile, self.n_states)
        for s in self.states():
            row[s] = row.filled(number)
        return row

    def moves_into(self, t: Operand) -> Array:
        return self.a.moves.at(t.minimum(1) * self.n_states**2)

    def tiles(self) -> Iterator[tuple[Operand, Operand]]:
        """The first step and the number of steps of each tile, filled with the outputs' logs."""
        longest = self.lengths[0]
        most = _TILE_VECTORS // self.n_states
        fill = self.fill_from_curves if self.has_curves else self.fill_from_table
        for k in each((longest + (most - 1)) // most):
            first = k * most
            n_steps = (longest - first).minimum(most)
            fill(first, n_steps)
            yield first, n_steps

    def fill_from_table(self, first: Operand, n_steps: Operand) -> None:
        a = self.a
        for cell in each(n_steps * self.n_states):
            a.tile[cell] = a.tile.filled(0.0)
        for step, cells in self.real_steps(first, n_steps, a.tile, self.n_states):
            y = a.outputs[step]
            with when(y >= 0):
                for s in range(self.n_states):
                    cells[s * self.lanes] = a.emission.in_lanes(1)[y * self.n_states + s]

    def fill_from_curves(self, first: Operand, n_steps: Operand) -> None:
        a, n = self.a, self.n_states
        numbers = registers(a.tile, _TILE_VECTORS // n)
        for t in each(n_steps):
            numbers[t] = numbers.filled(np.nan)
        for step, cell in self.real_steps(first, n_steps, numbers, 1):
            cell[0] = a.outputs.in_lanes(1)[step]
        for s in each(self.zero + n):
            mean, peak, sharpness = (self.shared(a.emission, k * n + s) for k in range(3))
            for t in each(n_steps):
                residual = numbers[t] - mean
                log = peak - sharpness * (residual * residual)
                a.tile[t * n + s] = (numbers[t] > -np.inf).choose(log, 0.0)  # NaN is missing.

    def real_steps(
        self, first: Operand, n_steps: Operand, rows: Array, width: int
    ) -> Iterator[tuple[Operand, Array]]:
        """Each step that is no padding, and `rows` from its own number on. They have `width`
        vectors a step."""
        for lane in each(self.zero + self.lanes):
            start = self.starts[lane] + first
            for t in each(n_steps.minimum(self.lengths[lane] - first)):
                yield start + t, rows.in_lanes(1) + (t * (width * self.lanes) + lane)

    def write_states(self, first: Operand, n_steps: Operand, rows: Array, width: int) -> None:
        for step, cells in self.real_steps(first, n_steps, rows, width):
            for s in range(self.n_states):
                self.a.result.in_lanes(1)[step * self.n_states + s] = cells[s * self.lanes]

    def moved(
        self, row: Array, t: Operand, *, backwards: bool = False
    ) -> Iterator[tuple[int, Operand]]:
        """Each element of `row @ moves`, or of `moves @ row`, for the moves into step t."""
        n, moves = self.n_states, self.moves_into(t)
        for strip in self.strips(14):
            sums = {other: Variable(row.filled(-0.0)) for other in strip}
            for s in self.states():
                for other, total in sums.items():
                    arc = other * n + s if backwards else s * n + other
                    total.value += row[s] * self.shared(moves, arc)
            for other, total in sums.items():
                yield other, total.value


def _forward(group: _LaneGroup, task: str) -> None:
    """Nothing here guards against underflow, since the chain mixes."""
    a, n, lanes = group.a, group.n_states, group.lanes
    alpha = group.filled_row(1 / n)
    later = registers(a.tile, n)
    scale = Variable(a.tile.filled(1.0))  # What alpha has yet to be multiplied by.
    mantissa = Variable(a.tile.filled(1.0))
    exponent, top_sum = Variable(a.tile.filled(0.0)), Variable(a.tile.filled(0.0))
    for first, n_steps in group.tiles():
        for t in each(n_steps):
            top_sum.value += lower_row(
                lanes, group.n_looped * lanes, a.tile + t * n, a.tile + t * n
            )
        n_blocks = (n_steps * (n * lanes) + (BLOCK - 1)) // BLOCK  # Whole ones are quicker.
        exponentiate(n_blocks * BLOCK, a.n_terms, a.terms, a.tile, a.tile)
        for t in each(n_steps):
            emit = a.tile + t * n
            kept = a.kept + (first + t) * (2 * n)
            mass = Variable(emit.filled(-0.0))
            for s, total in group.moved(alpha, first + t):
                predicted = total * scale.value
                later[s] = predicted * emit[s]
                mass.value += later[s]
                if task == "predicted":
                    emit[s] = predicted
            scale.value = 1.0 / mass.value
            mantissa.value, power = (mantissa.value * mass.value).frexp()
            exponent.value += power
            for s in group.states():
                alpha[s] = later[s]
                if task == "filtered":
                    emit[s] = later[s] * scale.value
                elif task == "posteriors":
                    kept[s], kept[n + s] = later[s] * scale.value, emit[s] * scale.value
        if task in ("predicted", "filtered"):
            group.write_states(first, n_steps, a.tile, n)
    for k, total in enumerate((mantissa.value, exponent.value, top_sum.value)):
        group.totals[k] = total


def _backward(group: _LaneGroup) -> None:
    """Each step has kept a row of alpha, which becomes the posterior, and one of scaled emit."""
    a, n = group.a, group.n_states
    longest = group.lengths[0]
    beta = group.filled_row(1.0)
    weighed = registers(a.tile, n)
    for back in each(1, longest + 1):
        kept = a.kept + (longest - back) * (2 * n)
        for s in group.states():
            kept[s] *= beta[s]
            weighed[s] = kept[n + s] * beta[s]
        for s, total in group.moved(weighed, longest - back, backwards=True):
            beta[s] = total
    group.write_states(group.zero, longest, a.kept, 2 * n)


def _viterbi(group: _LaneGroup) -> BestSource:
    """Returns each lane's last state, and keeps the best state to come from."""
    a, n, lanes, zero = group.a, group.n_states, group.lanes, group.zero
    delta = group.filled_row(0.0)
    later = registers(a.tile, n)
    # Moves cost something even without an output, so a lane's delta stops where its steps do.
    n_left = Variable(group.lengths.as_doubles(lanes))
    for first, n_steps in group.tiles():
        for t in each(n_steps):
            emit = a.tile + t * n
            moves = group.moves_into(first + t)
            for strip in group.strips(5):
                bests = {
                    target: BestSource(delta[0] + group.shared(moves, target), zero, lanes)
                    for target in strip
                }
                for s in each(1, group.n_looped):
                    for target, best in bests.items():
                        best.offer(delta[s] + group.shared(moves, s * n + target), zero + s)
                for target, best in bests.items():
                    later[target] = best.score.value + emit[target]
                    a.kept.at(((first + t) * n + target) * lanes)[0] = best.state.value
            for s in group.states():
                delta[s] = (n_left.value > 0).choose(later[s], delta[s])
            n_left.value -= 1
    last = BestSource(delta[0], zero, lanes)
    for s in range(1, n):
        last.offer(delta[s], zero + s)
    group.totals[0] = last.score.value
    return last


def _trace_back(group: _LaneGroup, last: BestSource) -> None:
    """All lanes at once, so that each look-up need not wait for the one before."""
    a, lanes = group.a, group.lanes
    longest = group.lengths[0]
    states = [Variable(last.state.value.shuffled([lane]).first()) for lane in range(lanes)]
    paths = [a.result + group.starts[lane] for lane in range(lanes)]
    for back in each(1, longest + 1):
        t = longest - back
        pointers = a.kept + t * (group.n_states * lanes)
        for lane, state in enumerate(states):
            with when(t < group.lengths[lane]):
                paths[lane][t] = state.value
                state.value = pointers[state.value * lanes + lane]
