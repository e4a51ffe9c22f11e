"""The likeliest path of states, in logs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from latchhmm.hmm.inference.log_domain import Chain
from latchhmm.hmm.steps import Steps
from latchhmm.jit.codegen import (
    Array,
    Operand,
    Variable,
    compile_staged,
    covering,
    each,
    over_rows,
    when,
)

SWAMPING = -1e8
"""A path's score with an outlier, beside which other steps would round away."""

_MOST_CELLS_PER_ARC = 3  # Up to this, a matrix is faster than a list of arcs.


class _ViterbiArguments(NamedTuple):
    n_states: Any
    n_sequences: Any
    n_arcs: Any
    x: Any
    y: Any
    offsets: Any
    start: Any  # (states,) logs, as are the next two
    table: Any  # (inputs, arcs) in order of target, or (inputs, states, states)
    emit: Any  # (output codes, states)
    first_in: Any  # (states + 1,) into `table` and `source`
    source: Any
    delta: Any  # (2, states) scratch, whose rows take turns
    pointers: Any  # (the longest sequence, states) scratch: the best state to come from
    path: Any
    scores: Any


class Paths(NamedTuple):
    states: np.ndarray  # (steps,) joint states; -1 throughout an impossible sequence
    scores: np.ndarray  # (sequences,) the log-probability of the path and the outputs


def likeliest_paths(chain: Chain, steps: Steps) -> Paths:
    n_states = len(chain.start)
    order = np.lexsort((chain.source, chain.target))
    if n_states**2 <= _MOST_CELLS_PER_ARC * len(order):
        kernel = _by_matrix
        table = chain.matrices()
    else:
        kernel = _by_list
        table = chain.table.take(order, axis=1)
    with np.errstate(divide="ignore"):
        logs = np.log(chain.start), np.log(table), chain.log_emit
    data = n_states, len(steps), table[0].size, steps.inputs, steps.outputs, steps.offsets
    arcs = np.searchsorted(chain.target[order], np.arange(n_states + 1)), chain.source[order]
    scratch = np.empty((2, n_states)), np.empty((steps.longest, n_states), np.int64)
    paths = Paths(np.empty(len(steps.inputs), np.int64), np.empty(len(steps)))
    kernel(*data, *logs, *arcs, *scratch, *paths)
    return paths


class BestSource:
    """In each lane, the highest score so far, and the first state that gave it."""

    def __init__(self, score: Operand, state: Operand, lanes: int = 1) -> None:
        self.score = Variable(score)
        self.state = Variable(state.spread(lanes))
        self.lanes = lanes

    def offer(self, score: Operand, state: Operand) -> None:
        is_better = score > self.score.value
        self.state.value = is_better.choose(state.spread(self.lanes), self.state.value)
        self.score.value = score.maximum(self.score.value)


def _viterbi(
    a: _ViterbiArguments, best_arcs: Callable[..., Iterator[tuple[Any, BestSource]]]
) -> None:
    """delta'[s'] = max_s (delta[s] + table[s -> s']) + emit[s']"""
    n = a.n_states
    zero = a.n_sequences * 0
    delta = a.delta.in_lanes(1)
    for i in each(a.n_sequences):
        first = a.offsets[i]
        length = a.offsets[i + 1] - a.offsets[i]
        row = Variable(zero)
        for s in each(n):
            delta[s] = a.start.in_lanes(1)[s]
        for t in each(length):
            before = delta + row.value
            y = a.y[first + t]
            row.value = n - row.value
            for s, best in best_arcs(a, before, a.table.at(a.x[first + t] * a.n_arcs)):
                with when(y >= 0):
                    best.score.value += a.emit.at(y * n + s)[0]
                a.delta.at(row.value + s)[0] = best.score.value
                a.pointers.at(t * n + s)[0] = best.state.value
        last = BestSource(delta[row.value], zero)
        for s in each(1, n):
            last.offer(delta[row.value + s], zero + s)
        _trace_back(a, i, last)


def _trace_back(a: _ViterbiArguments, i: Operand, last: BestSource) -> None:
    first = a.offsets[i]
    length = a.offsets[i + 1] - a.offsets[i]
    a.scores.in_lanes(1)[i] = last.score.value
    is_possible = (last.score.value > -np.inf).first()
    state = Variable(last.state.value.first())
    for back in each(1, length + 1):
        a.path[first + length - back] = is_possible.choose(state.value, -1)
        state.value = a.pointers.at((length - back) * a.n_states)[state.value]


def _listed_arcs(
    a: _ViterbiArguments, delta: Array, table: Array
) -> Iterator[tuple[Any, BestSource]]:
    for target in each(a.n_states):
        best = BestSource(delta.filled(-np.inf), target * 0)
        for arc in each(a.first_in[target], a.first_in[target + 1]):
            best.offer(delta[a.source[arc]] + table[arc], a.source[arc])
        yield target, best


def _all_arcs(a: _ViterbiArguments, delta: Array, table: Array) -> Iterator[tuple[Any, BestSource]]:
    """With targets in the lanes."""
    n = a.n_states
    zero = a.n_sequences * 0
    for target in covering(n, table.lanes):
        best = BestSource(delta[0].spread_to(table) + table.at(target)[0], zero, table.lanes)
        for s in each(1, n):
            best.offer(delta[s].spread_to(table) + table.at(s * n + target)[0], zero + s)
        yield target, best


@over_rows
def _by_matrix(*values: Any) -> None:
    _viterbi(_ViterbiArguments(*values), _all_arcs)


_by_list = compile_staged(
    lambda *values: _viterbi(_ViterbiArguments(*values), _listed_arcs), "viterbi", 1
)
