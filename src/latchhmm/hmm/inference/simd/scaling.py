"""From the logs of output densities to numbers that the sweep can multiply."""

from functools import cache
from typing import Any

import numpy as np

from latchhmm.hmm.emissions.exponential import exponentials
from latchhmm.hmm.steps import Steps
from latchhmm.jit.codegen import Array, Operand, Variable, compile_staged, each, over_rows, when

_BLOCK_BYTES = 1 << 24


def scaled(log_emit: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Densities may lie beyond the range of floats, so each row of (output codes, states, runs)
    loses its largest value, in place.

    Returns the exponentials, and (sequences, runs) what each sequence lost.
    """
    _keep_freed_memory()
    n_rows, n_states, n_runs = log_emit.shape
    tops, shifts = np.empty((n_rows, n_runs)), np.empty((len(steps), n_runs))
    lower = _lower_states if n_runs == 1 else _lowering(n_runs)
    sizes = n_states * n_runs, n_rows, len(steps)
    lower(*sizes, log_emit, tops, steps.outputs, steps.offsets, shifts)
    return exponentials(log_emit), shifts


@cache
def _keep_freed_memory() -> None:
    """glibc gives a freed array back to the system unless it has once freed a larger one. Every
    chunk would then fault its pages in afresh, which costs more than its arithmetic."""
    np.empty(_BLOCK_BYTES, np.uint8)


@cache
def _lowering(n_runs: int) -> Any:
    def lower(*values: Any) -> None:
        _lower(n_runs, *values)

    return compile_staged(lower, f"lower_{n_runs}", n_runs)


@over_rows
def _lower_states(*values: Any) -> None:
    """With one run, its states fill the lanes."""
    _lower(1, *values)


def _lower(
    n_runs: int,
    n: Any,
    n_rows: Operand,
    n_sequences: Operand,
    logs: Array,
    tops: Array,
    outputs: Array,
    offsets: Array,
    shifts: Array,
) -> None:
    tops, shifts = tops.in_lanes(n_runs), shifts.in_lanes(n_runs)
    for i in each(n_rows):
        row, whole = logs.at(i * n), (n - 1) // logs.lanes
        last = row.at(n - logs.lanes)[0]  # It may overlap the one before.
        most = Variable(last)
        for k in each(whole):
            most.value = row[k].maximum(most.value)
        # The least top is finite, so that an impossible output stays impossible.
        tops[i] = top = (most.value.greatest() if n_runs == 1 else most.value).maximum(-1e300)
        for k in each(whole):
            row[k] -= top.spread_to(row)
        row.at(n - logs.lanes)[0] = last - top.spread_to(row)
    for i in each(n_sequences):
        total = Variable(tops.filled(0.0))
        for t in each(offsets[i], offsets[i + 1]):
            with when(outputs[t] >= 0):
                total.value += tops[outputs[t]]
        shifts[i] = total.value
