"""The LSTM of Hochreiter and Schmidhuber (1997), with two memory cells and one output.

Each cell has an input gate, an output gate and a self-connection fixed at 1. With f logistic:

    state(t) = state(t-1) + f(net_in) * (4 f(net_cell) - 2)
    cell(t)  = f(net_out) * (2 f(state(t)) - 1)
    output   = bias + weights . cell(last step)

Every net is a weighted sum of the sources: 1, the two inputs, and the activities of the cells and
gates at the step before. The gradient is the truncated one of 1997, which treats those earlier
activities as given, so that error flows back in time through the self-connections alone.
"""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.jit import kernel

LEARNING_RATE = 0.1
N_CELLS, N_INPUTS = 2, 2
IN, OUT, CELL = 0, 1, 2
FIRST_RECURRENT = 1 + N_INPUTS
N_SOURCES = FIRST_RECURRENT + 3 * N_CELLS


class Weights(NamedTuple):
    hidden: np.ndarray  # (cells, [IN, OUT, CELL], sources); source 0 is the bias
    output: np.ndarray  # (1 + cells,) the bias first


def initial_weights(rng: np.random.Generator) -> Weights:
    hidden = rng.uniform(-0.1, 0.1, (N_CELLS, 3, N_SOURCES))
    hidden[:, IN, 0] = -1
    return Weights(hidden, rng.uniform(-0.1, 0.1, 1 + N_CELLS))


@kernel
def train_epoch(
    weights: Weights,
    inputs: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
) -> None:
    """After each sequence in `order`, step `weights` down the gradient of (y - target)^2 / 2."""
    hidden, output = weights
    sources, states = np.empty(N_SOURCES), np.empty(N_CELLS)
    traces = np.empty((N_CELLS, 3, N_SOURCES))
    for i in order:
        y = _forward(weights, inputs[offsets[i] : offsets[i + 1]], sources, states, traces)
        step = LEARNING_RATE * (targets[i] - y)
        output[0] += step
        for c in range(N_CELLS):
            gate, squashed = sources[_source(c, OUT)], 2 * _logistic(states[c]) - 1
            at_cell = step * output[1 + c]
            at_state = at_cell * gate * (1 - squashed**2) / 2
            for k in range(N_SOURCES):
                hidden[c, IN, k] += at_state * traces[c, IN, k]
                hidden[c, CELL, k] += at_state * traces[c, CELL, k]
                hidden[c, OUT, k] += at_cell * squashed * gate * (1 - gate) * traces[c, OUT, k]
            output[1 + c] += step * gate * squashed


@kernel
def last_outputs(weights: Weights, inputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(sequences,): the output at the end of each."""
    sources, states = np.empty(N_SOURCES), np.empty(N_CELLS)
    outputs = np.empty(len(offsets) - 1)
    for i in range(len(outputs)):
        outputs[i] = _forward(weights, inputs[offsets[i] : offsets[i + 1]], sources, states, None)
    return outputs


@kernel
def _forward(
    weights: Weights,
    inputs: np.ndarray,
    sources: np.ndarray,
    states: np.ndarray,
    traces: np.ndarray | None,
) -> float:
    """Run one sequence from a reset, and return its last output.

    Leaves in `traces` the derivative of each state by the weights of its input gate and its cell,
    and that of the output gate's last net by its own weights.
    """
    hidden, output = weights
    sources[:], states[:] = 0, 0
    sources[0] = 1
    if traces is not None:
        traces[:] = 0
    active = np.empty((N_CELLS, 3))
    for t in range(len(inputs)):
        for k in range(N_INPUTS):
            sources[1 + k] = inputs[t, k]
        for c in range(N_CELLS):
            for unit in range(3):
                net = 0.0
                for k in range(N_SOURCES):
                    net += hidden[c, unit, k] * sources[k]
                active[c, unit] = _logistic(net)
        for c in range(N_CELLS):
            gate, cell = active[c, IN], active[c, CELL]
            added = gate * (4 * cell - 2)
            states[c] += added
            if traces is not None:
                for k in range(N_SOURCES):
                    traces[c, IN, k] += added * (1 - gate) * sources[k]
                    traces[c, CELL, k] += gate * 4 * cell * (1 - cell) * sources[k]
                    traces[c, OUT, k] = sources[k]
        for c in range(N_CELLS):
            sources[_source(c, IN)], sources[_source(c, OUT)] = active[c, IN], active[c, OUT]
            sources[_source(c, CELL)] = active[c, OUT] * (2 * _logistic(states[c]) - 1)
    net = output[0]
    for c in range(N_CELLS):
        net += output[1 + c] * sources[_source(c, CELL)]
    return net


@kernel
def _source(cell: int, unit: int) -> int:
    return FIRST_RECURRENT + 3 * cell + unit


@kernel
def _logistic(net: float) -> float:
    return 1 / (1 + math.exp(-net))
