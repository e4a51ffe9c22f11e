"""From the logs of output densities to numbers that the sweep can multiply."""

from functools import cache
from typing import Any

import numpy as np

from latchhmm.inference.simd.codegen import Array, Value, Variable, compile_staged, each, when
from latchhmm.inference.steps import Steps
from latchhmm.model.emissions.exponential import exponentials

_BLOCK_BYTES = 1 << 24


def scaled(log_emit: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Densities may lie beyond the range of floats, so each row of (output codes, states, runs)
    loses its largest value, in place.

    Returns the exponentials, and (sequences, runs) what each sequence lost.
    """
    n_rows, n_states, n_runs = log_emit.shape
    tops, shifts = np.empty((n_rows, n_runs)), np.empty((len(steps), n_runs))
    sizes = n_rows, n_states, len(steps)
    _lowering(n_runs)(*sizes, log_emit, tops, steps.outputs, steps.offsets, shifts)
    return exponentials(log_emit), shifts


def _keep_freed_memory() -> None:
    """glibc gives a freed array back to the system unless it has once freed a larger one. Every
    chunk would then fault its pages in afresh, which costs more than its arithmetic."""
    np.empty(_BLOCK_BYTES, np.uint8)


@cache
def _lowering(lanes: int) -> Any:
    _keep_freed_memory()
    return compile_staged(_lower, f"lower_{lanes}", lanes)


def _lower(
    n_rows: Value,
    n_states: Value,
    n_sequences: Value,
    logs: Array,
    tops: Array,
    outputs: Array,
    offsets: Array,
    shifts: Array,
) -> None:
    for i in each(n_rows):
        # The least top is finite, so that an impossible output stays impossible.
        row, top = logs + i * n_states, Variable(logs.filled(-1e300))
        for s in each(n_states):
            top.value = row[s].maximum(top.value)
        for s in each(n_states):
            row[s] -= top.value
        tops[i] = top.value
    for i in each(n_sequences):
        total = Variable(logs.filled(0.0))
        for t in each(offsets[i], offsets[i + 1]):
            with when(outputs[t] >= 0):
                total.value += tops[outputs[t]]
        shifts[i] = total.value
