"""Baum-Welch's counts, for two sequences at a time.

In a large model each multiply-add waits for memory: for an arc's probability, or for its count.
Two steps with the same input read and write those once. So a *pool* of sequences goes forward
together, and at each *turn* two whose next inputs agree take a step. Then the turns are undone.
"""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from latchhmm.hmm.inference.simd.sweep import Layout, Sweep
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.jit import kernel
from latchhmm.jit.codegen import Array, Operand, Variable, each, when

_NOBODY = -1
_FEWEST_ARCS = 100
_MOST_TILE_STATES = 3  # Both steps' sums and alphas must fit the registers.
_MOST_POOL_STATES = 1 << 19  # in all its rows of alpha
_SEQUENCES_PER_INPUT = 3  # in a pool, at least


class Schedule(NamedTuple):
    pools: np.ndarray  # (pools + 1, 2) the first sequence and the first turn of each
    turns: np.ndarray  # (turns, 2) sequences; the second is _NOBODY where the first goes alone
    cursors: np.ndarray  # (sequences, 2) each one's next step, and its row of alpha before that


NO_SCHEDULE = Schedule(
    np.zeros((1, 2), np.int64), np.zeros((0, 2), np.int32), np.zeros((0, 2), np.int64)
)


_schedules: WeakKeyDictionary[Steps, dict[bytes, Schedule]] = WeakKeyDictionary()


def paired_if_suited(layout: Layout, structure: Structure, steps: Steps) -> Layout:
    """A layout for counts."""
    tile = Structure.of(*structure.components[-1:])
    is_suited = (
        layout.walk in ("unrolled", "tiled")
        and layout.lanes > 1
        and layout.dtype is np.float64
        and structure.n_arcs >= _FEWEST_ARCS
        and tile.n_states <= _MOST_TILE_STATES
        and len(steps) > steps.n_inputs
        and pool_rows(steps) * structure.n_states <= _MOST_POOL_STATES
    )
    return Layout("paired", layout.lanes, layout.dtype, tile) if is_suited else layout


def pool_rows(steps: Steps) -> int:
    """A sequence takes a row of alpha for its start, and one for each step."""
    return _SEQUENCES_PER_INPUT * max(steps.n_inputs, 1) * (steps.longest + 1)


def schedule_of(steps: Steps, starts: np.ndarray, ends: np.ndarray) -> Schedule:
    """For some of the sequences. It is planned once, for all updates."""
    planned, key = _schedules.setdefault(steps, {}), starts.tobytes() + ends.tobytes()
    if key not in planned:
        pools = np.zeros((len(starts) + 1, 2), np.int64)
        turns = np.empty(((ends - starts).sum(), 2), np.int32)
        cursors = np.column_stack([starts, np.zeros_like(starts)])
        sizes = steps.n_inputs + 1, pool_rows(steps)
        n_pools = _plan(*sizes, steps.inputs, ends, starts.copy(), Schedule(pools, turns, cursors))
        planned[key] = Schedule(pools[: n_pools + 1], turns[: pools[n_pools, 1]].copy(), cursors)
    return planned[key]._replace(cursors=planned[key].cursors.copy())  # The kernel moves them.


@kernel
def _plan(
    n_inputs: int,
    most_rows: int,
    inputs: np.ndarray,
    ends: np.ndarray,
    at: np.ndarray,
    schedule: Schedule,
) -> int:
    """Fill one pool after another, and return how many. `at` is each sequence's next step."""
    pools, turns, cursors = schedule
    n_pools = n_turns = stop = 0
    while stop < len(ends):
        first, n_rows = stop, 0
        while stop < len(ends) and n_rows + ends[stop] - at[stop] < most_rows:
            cursors[stop, 1] = n_rows
            n_rows += ends[stop] - at[stop] + 1
            stop += 1
        n_turns += _pair_up(
            n_inputs, inputs, first, ends[first:stop], at[first:stop], turns[n_turns:]
        )
        n_pools += 1
        pools[n_pools, 0], pools[n_pools, 1] = stop, n_turns
    return n_pools


@kernel
def _pair_up(
    n_inputs: int,
    inputs: np.ndarray,
    first: int,
    ends: np.ndarray,
    at: np.ndarray,
    turns: np.ndarray,
) -> int:
    """Fill the turns of one pool, and return how many. It goes round the inputs, so that a table
    serves several turns while it is in the cache. After a round with no pair, each goes alone."""
    n_turns, n_left, may_go_alone = 0, (ends - at).sum(), False
    while n_left:
        n_before = n_turns
        for x in range(n_inputs):
            other = _NOBODY
            for i in range(len(at)):
                if at[i] == ends[i] or inputs[at[i]] != x:
                    continue
                if other == _NOBODY and not may_go_alone:
                    other = i
                    continue
                turns[n_turns, 0], turns[n_turns, 1] = first + i, _NOBODY
                at[i] += 1
                n_left -= 1
                if other != _NOBODY:
                    turns[n_turns, 1] = first + other
                    at[other] += 1
                    n_left -= 1
                n_turns += 1
                other = _NOBODY
        may_go_alone = n_turns == n_before
    return n_turns


class _Place(NamedTuple):
    """Where a sequence stands."""

    sequence: Operand
    step: Operand  # its next
    row: Operand
    alpha: Array  # that row


class PairedSweep(Sweep):
    """Between its steps, a sequence's `Totals` hold its mantissa, its exponent and its mass."""

    def sequences(self, bounds_loss: bool) -> None:
        a = self.a
        for pool in each(a.n_pools):
            first, first_turn, stop, stop_turn = (a.pools[2 * pool + k] for k in range(4))
            for i in each(first, stop):
                self.begin(self.place_of(i).alpha)
                self.put_aside(i)
            for turn in each(first_turn, stop_turn):
                self.take(turn, self.step_forward)
            for i in each(first, stop):
                self.turn_round(self.place_of(i))
            for back in each(1, stop_turn - first_turn + 1):
                self.take(stop_turn - back, self.step_back)
            for i in each(first, stop):
                self.begin(a.checkpoints)
                bound = self.dot(a.checkpoints, self.place_of(i).alpha) / self.weight_of(i)
                self.totals_of(i).bound[0] = bound

    def take(self, turn: Operand, step: Callable[[list[Operand]], None]) -> None:
        one, other = self.a.turns[2 * turn], self.a.turns[2 * turn + 1]
        with when(other >= 0):
            step([one, other])
        with when(other < 0):
            step([one])

    def step_forward(self, sequences: list[Operand]) -> None:
        a = self.a
        places = [self.place_of(i) for i in sequences]
        outputs = [a.outputs[place.step] for place in places]
        masses = [Variable(a.alpha.filled(-0.0)) for _ in places]
        table = self.table_at(places[0].step)
        for tiles in self.advanced_together(table, [place.alpha for place in places]):
            for tile, place, y, mass in zip(tiles, places, outputs, masses, strict=True):
                self.weigh_alpha(tile, y, mass)
                self.store(tile, place.alpha + self.n_states)
        for i, y, mass in zip(sequences, outputs, masses, strict=True):
            later = self.move(i, 1)
            with when(y >= 0):
                self.take_up(i)
                a.scales[later.row] = self.keep_in_range(later.alpha, mass.value)
                self.put_aside(i)

    def turn_round(self, end: _Place) -> None:
        totals = self.totals_of(end.sequence)
        self.take_up(end.sequence)
        self.write_likelihood(totals)
        self.fill(self.a.beta, self.weight_of(end.sequence) / self.mass.value)
        for tile in self.tiles(self.a.beta):
            self.weigh_beta(tile, end.alpha, self.output_before(end), self.a.scales[end.row])
            self.store(tile, end.alpha)

    def step_back(self, sequences: list[Operand]) -> None:
        a = self.a
        places = [self.move(i, -1) for i in sequences]
        outputs = [self.output_before(place) for place in places]
        alphas = [place.alpha for place in places]
        betas = [alpha + self.n_states for alpha in alphas]
        for tiles in self.retreated_together(a.inputs[places[0].step], alphas, betas):
            for tile, place, y in zip(tiles, places, outputs, strict=True):
                self.weigh_beta(tile, place.alpha, y, a.scales[place.row])
                self.store(tile, place.alpha)

    def place_of(self, i: Operand) -> _Place:
        step, row = self.a.cursors[2 * i], self.a.cursors[2 * i + 1]
        return _Place(i, step, row, self.a.alpha + row * self.n_states)

    def move(self, i: Operand, n_steps: int) -> _Place:
        self.a.cursors[2 * i] += n_steps
        self.a.cursors[2 * i + 1] += n_steps
        return self.place_of(i)

    def output_before(self, place: _Place) -> Operand:
        y = Variable(place.step * 0 - 1)
        with when(place.step > self.a.starts[place.sequence]):
            y.value = self.a.outputs[place.step - 1]
        return y.value

    def put_aside(self, i: Operand) -> None:
        for total, held in zip(self.totals_of(i), self.tally, strict=True):
            total[0] = held.value

    def take_up(self, i: Operand) -> None:
        for total, held in zip(self.totals_of(i), self.tally, strict=True):
            held.value = total[0]

    @property
    def tally(self) -> tuple[Variable, ...]:
        return self.mantissa, self.exponent, self.mass
