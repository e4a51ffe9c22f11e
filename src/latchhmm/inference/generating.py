"""Outputs drawn from a model, for given inputs."""

import numpy as np

from latchhmm.inference.exact import chain_of
from latchhmm.inference.steps import Steps
from latchhmm.jit import kernel
from latchhmm.model.outputs import TableOutput, softmax
from latchhmm.model.parameters import Block, Model


def sample_outputs(model: Model, steps: Steps, rng: np.random.Generator) -> np.ndarray:
    """(steps,) positions in `output_symbols`. The model has a context an input, and no gates."""
    x, output = steps.inputs, model.output
    if isinstance(output, TableOutput):
        chances = output.table[x, _sample_states(model.blocks[0], steps, rng)]
    else:
        logits = output.bias[x]
        for block, first in zip(model.blocks, model.first_state, strict=False):
            logits += output.weights[x, first + _sample_states(block, steps, rng)]
        chances = softmax(logits)
    cumulative = chances.cumsum(axis=1)
    return (cumulative <= rng.random((len(x), 1)) * cumulative[:, -1:]).sum(axis=1)


def _sample_states(block: Block, steps: Steps, rng: np.random.Generator) -> np.ndarray:
    start, table, _, source, target = chain_of(block, steps.n_inputs, np.zeros((0, 0)))
    first_out = np.searchsorted(source, np.arange(len(start) + 1))
    origins = rng.choice(len(start), len(steps), p=start / start.sum())
    draws = rng.random(len(steps.inputs))
    return _walk(table, first_out, target, steps.inputs, steps.offsets, origins, draws)


@kernel
def _walk(
    table: np.ndarray,
    first_out: np.ndarray,
    target: np.ndarray,
    inputs: np.ndarray,
    offsets: np.ndarray,
    origins: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    states = np.empty(len(inputs), np.int64)
    for i in range(len(origins)):
        state = origins[i]
        for t in range(offsets[i], offsets[i + 1]):
            left = draws[t]
            for arc in range(first_out[state], first_out[state + 1]):
                # If rounding leaves some of the draw over, the last possible arc takes it.
                if left >= 0 and table[inputs[t], arc] > 0:
                    state = target[arc]
                    left -= table[inputs[t], arc]
            states[t] = state
    return states
