"""The LSTM of Hochreiter and Schmidhuber (1997), with two memory cells and one output.

Each cell has an input gate, an output gate and a self-connection fixed at 1. With f logistic:

    state(t) = state(t-1) + f(net_in(t)) * (4 f(net_cell(t)) - 2)
    cell(t)  = f(net_out(t)) * (2 f(state(t)) - 1)
    y(t)     = bias + weights . cell(t)

Each net is a bias plus a weighted sum of the step's two inputs. The self-connections are the only
recurrent ones, so the gradient that the 1997 algorithm carries forward in time is exact.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latchhmm.jit import kernel

LEARNING_RATE = 0.1
N_CELLS = 2
IN, CELL, OUT = 0, 1, 2


class Weights(NamedTuple):
    hidden: np.ndarray  # (cells, [IN, CELL, OUT], [bias, value, marker])
    output: np.ndarray  # (1 + cells,) the bias first


def initial_weights(rng: np.random.Generator) -> Weights:
    hidden = rng.uniform(-0.1, 0.1, (N_CELLS, 3, 3))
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
    cells, slopes = np.empty(N_CELLS), np.empty(hidden.shape)
    for i in order:
        y = _forward(hidden, output, inputs[offsets[i] : offsets[i + 1]], cells, slopes)
        step = LEARNING_RATE * (targets[i] - y)
        output[0] += step
        for c in range(N_CELLS):
            for unit in range(3):
                for k in range(3):
                    hidden[c, unit, k] += step * output[1 + c] * slopes[c, unit, k]
            output[1 + c] += step * cells[c]


def last_outputs(weights: Weights, inputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(sequences,): y at the end of each."""
    cells, slopes = np.empty(N_CELLS), np.empty(weights.hidden.shape)
    sequences = (inputs[first:stop] for first, stop in pairwise(offsets))
    return np.array([_forward(*weights, sequence, cells, slopes) for sequence in sequences])


@kernel
def _forward(
    hidden: np.ndarray,
    output: np.ndarray,
    inputs: np.ndarray,
    cells: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Run one sequence from a reset, and return its last y.

    Leaves each cell's last activity in `cells`, and its derivatives by `hidden` in `slopes`.
    """
    y = output[0]
    slopes[:] = 0
    for c in range(N_CELLS):
        state = 0.0
        for t in range(len(inputs)):
            sources = 1.0, inputs[t, 0], inputs[t, 1]
            gate, entering = _unit(hidden, c, IN, sources), _unit(hidden, c, CELL, sources)
            added = gate * (4 * entering - 2)
            state += added
            for k in range(3):
                slopes[c, IN, k] += added * (1 - gate) * sources[k]
                slopes[c, CELL, k] += gate * 4 * entering * (1 - entering) * sources[k]
        # Only the last output is judged, so the output gate is needed at the last step alone.
        sources = 1.0, inputs[-1, 0], inputs[-1, 1]
        gate, squashed = _unit(hidden, c, OUT, sources), 2 * _logistic(state) - 1
        cells[c] = gate * squashed
        for k in range(3):
            slopes[c, IN, k] *= gate * (1 - squashed**2) / 2
            slopes[c, CELL, k] *= gate * (1 - squashed**2) / 2
            slopes[c, OUT, k] = cells[c] * (1 - gate) * sources[k]
        y += output[1 + c] * cells[c]
    return y


@kernel
def _unit(hidden: np.ndarray, cell: int, unit: int, sources: tuple[float, float, float]) -> float:
    net = 0.0
    for k in range(3):
        net += hidden[cell, unit, k] * sources[k]
    return _logistic(net)


@kernel
def _logistic(net: float) -> float:
    return 1 / (1 + math.exp(-net))
