"""From the logs of output densities to numbers that the sweep can multiply.

Densities may lie beyond the range of floats, so each output's logs are first lowered by their
largest over the states, its *top*. A sequence's likelihood gets the sum of its tops back.
"""

from functools import cache
from typing import Any

import numpy as np

from latchhmm.hmm.emissions.exponential import BLOCK, SERIES, exponentiate
from latchhmm.hmm.steps import Steps
from latchhmm.jit.codegen import Array, Operand, Variable, compile_staged, each, over_rows, when

LEAST_TOP = -1e300
"""It is finite, so that an impossible output stays impossible."""

IMPOSSIBLE = LEAST_TOP / 10
"""A sequence whose tops sum to less has an output that no state gives."""

_KEPT_BYTES = 1 << 24


def scaled(log_emit: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """exp(lowered(log_emit)), and (sequences, runs) the sums of the tops.

    `log_emit` is (output codes, states, runs).
    """
    keep_freed_memory()
    n_rows, n_states, n_runs = log_emit.shape
    emit = np.empty(log_emit.shape)
    tops = np.empty((n_rows, n_runs))
    top_sums = np.empty((len(steps), n_runs))
    scale = _scale_one_run if n_runs == 1 else _kernel_for(n_runs)
    sizes = n_states * n_runs, n_rows, len(steps), len(SERIES)
    scale(*sizes, SERIES, log_emit, steps.outputs, steps.offsets, emit, tops, top_sums)
    return emit, top_sums


def lowered(log_emit: np.ndarray) -> np.ndarray:
    """For the algorithms that stay in logs. The second axis is the states."""
    return log_emit - log_emit.max(axis=1, keepdims=True, initial=LEAST_TOP)


@cache
def keep_freed_memory() -> None:
    """glibc gives a freed array back to the system unless it has once freed a larger one. Every
    chunk would then fault its pages in afresh, which costs more than its arithmetic."""
    np.empty(_KEPT_BYTES, np.uint8)


@cache
def _kernel_for(n_runs: int) -> Any:
    def scale(*values: Any) -> None:
        _scale(n_runs, *values)

    return compile_staged(scale, f"scale_{n_runs}", n_runs)


@over_rows
def _scale_one_run(*values: Any) -> None:
    """Its states fill the lanes."""
    _scale(1, *values)


def _scale(
    n_runs: int,
    width: Any,
    n_rows: Operand,
    n_sequences: Operand,
    n_terms: Operand,
    terms: Array,
    logs: Array,
    outputs: Array,
    offsets: Array,
    emit: Array,
    tops: Array,
    top_sums: Array,
) -> None:
    tops, top_sums = tops.in_lanes(n_runs), top_sums.in_lanes(n_runs)
    # A few rows at a time, so that they are still in the cache to be exponentiated.
    for block in each((n_rows + (BLOCK - 1)) // BLOCK):
        first = block * BLOCK
        stop = (first + BLOCK).minimum(n_rows)
        for i in each(first, stop):
            tops[i] = lower_row(n_runs, width, logs.at(i * width), emit.at(i * width))
        rows = emit.at(first * width)
        exponentiate((stop - first) * width, n_terms, terms, rows, rows)
    for i in each(n_sequences):
        total = Variable(tops.filled(0.0))
        for t in each(offsets[i], offsets[i + 1]):
            with when(outputs[t] >= 0):
                total.value += tops[outputs[t]]
        top_sums[i] = total.value


def lower_row(n_runs: int, width: Any, logs: Array, result: Array) -> Operand:
    """Emit code for one output's `width` logs, which may be `result` itself. Returns the top."""
    n_whole = (width - 1) // logs.lanes
    last = width - logs.lanes  # This vector may overlap the one before.
    last_logs = logs.at(last)[0]
    most = Variable(last_logs)
    for k in each(n_whole):
        most.value = logs[k].maximum(most.value)
    top = most.value.greatest() if n_runs == 1 else most.value
    top = top.maximum(LEAST_TOP)
    for k in each(n_whole):
        result[k] = logs[k] - top.spread_to(logs)
    result.at(last)[0] = last_logs - top.spread_to(logs)
    return top
