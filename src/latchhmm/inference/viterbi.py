"""The likeliest path of states, in logs.

The forward pass keeps only the best score of each state. Which arc gave it matters only for the
states on the path, so that is worked out on the way back.
"""

from functools import cache
from typing import Any

import numpy as np

from latchhmm.inference.log_domain import Chain
from latchhmm.inference.simd.codegen import Array, Value, Variable, compile_staged, each, when
from latchhmm.inference.steps import Steps
from latchhmm.jit import kernel

_LANES = 4
_MOST_VECTORS = 12  # The scores of a step stay in registers.


def likeliest_paths(chain: Chain, steps: Steps, specialise: bool = False) -> np.ndarray:
    """(steps,): joint states; -1 throughout an impossible sequence.

    With `specialise`, a kernel may be compiled for this number of states.
    """
    n_states, n_steps = len(chain.start), len(steps.inputs)
    n_vectors, order = -(-n_states // _LANES), np.lexsort((chain.source, chain.target))
    first_in = np.searchsorted(chain.target[order], np.arange(n_states + 1)).astype(np.uint32)
    # The last row is the start. Rows are whole vectors, whose spare states cannot be reached.
    delta = np.empty((n_steps + 1, n_vectors * _LANES))
    with np.errstate(divide="ignore"):
        table, delta[-1, :n_states] = np.log(chain.table), np.log(chain.start)
    arcs = table.take(order, axis=1), first_in, chain.source[order].astype(np.uint32)
    data = steps.inputs, steps.outputs, steps.offsets, chain.log_emit, delta
    is_dense = n_vectors <= _MOST_VECTORS and n_states * n_vectors <= len(order)
    if specialise and is_dense:
        matrices = np.full((len(table), n_states, delta.shape[1]), -np.inf)
        matrices[:, chain.source, chain.target] = table
        _dense_kernel(n_states)(len(steps), n_steps, matrices, *data)
    else:
        _forward(*arcs, *data)
    path = np.empty(n_steps, np.int64)
    _trace_back(*arcs, steps.inputs, steps.offsets, delta, path)
    return path


@kernel
def _forward(
    table: np.ndarray,
    first_in: np.ndarray,
    source: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    offsets: np.ndarray,
    log_emit: np.ndarray,
    delta: np.ndarray,
) -> None:
    """delta[t, s'] = max_s (delta[t - 1, s] + table[s -> s']) + log_emit[s']"""
    for i in range(len(offsets) - 1):
        for t in range(offsets[i], offsets[i + 1]):
            before = t - 1 if t > offsets[i] else len(x)
            for s in range(len(first_in) - 1):
                best = -np.inf
                for arc in range(first_in[s], first_in[s + 1]):
                    score = delta[before, source[arc]] + table[x[t], arc]
                    best = score if score > best else best
                delta[t, s] = best + log_emit[y[t], s] if y[t] >= 0 else best


@cache
def _dense_kernel(n_states: int) -> Any:
    def body(*values: Any) -> None:
        _dense_forward(n_states, *values)

    return compile_staged(body, f"viterbi_{n_states}", _LANES)


def _dense_forward(
    n_states: int,
    n_sequences: Value,
    n_steps: Value,
    matrices: Array,
    x: Array,
    y: Array,
    offsets: Array,
    log_emit: Array,
    delta: Array,
) -> None:
    """As `_forward`, with the states in the lanes."""
    n_vectors = -(-n_states // _LANES)
    for i in each(n_sequences):
        before = Variable(n_steps)
        for t in each(offsets[i], offsets[i + 1]):
            earlier, now = (delta + before.value * n_vectors).in_lanes(1), delta + t * n_vectors
            best = [Variable(delta.filled(-np.inf)) for _ in range(n_vectors)]
            for s in each(n_steps * 0 + n_states):  # A loop at run time, not unrolled.
                score, row = earlier[s].spread(_LANES), matrices + (x[t] * n_states + s) * n_vectors
                for v, so_far in enumerate(best):
                    so_far.value = (score + row[v]).maximum(so_far.value)
            for v, so_far in enumerate(best):
                now[v] = so_far.value
            with when(y[t] >= 0):
                emit = log_emit.in_lanes(1) + y[t] * n_states
                for v in range(n_vectors):
                    lanes = min(_LANES, n_states - v * _LANES)
                    (now + v).in_lanes(lanes)[0] += (emit + v * _LANES).in_lanes(lanes)[0]
            before.value = t


@kernel
def _trace_back(
    table: np.ndarray,
    first_in: np.ndarray,
    source: np.ndarray,
    x: np.ndarray,
    offsets: np.ndarray,
    delta: np.ndarray,
    path: np.ndarray,
) -> None:
    for i in range(len(offsets) - 1):
        first, last, state = offsets[i], offsets[i + 1] - 1, 0
        if last < first:
            continue
        for s in range(len(first_in) - 1):
            state = s if delta[last, s] > delta[last, state] else state
        is_possible = delta[last, state] > -np.inf
        for t in range(last, first, -1):
            path[t], row, best = state if is_possible else -1, x[t], -np.inf
            for arc in range(first_in[state], first_in[state + 1]):
                score = delta[t - 1, source[arc]] + table[row, arc]
                state = int(source[arc]) if score > best else state
                best = score if score > best else best
        path[first] = state if is_possible else -1
