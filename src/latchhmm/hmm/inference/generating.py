"""Outputs drawn from a model, for given inputs."""

import numpy as np

from latchhmm.hmm.blocks import Block
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.jit import kernel


def sample_outputs(
    model: SequenceModel, data: Observations, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each emission, codes or numbers with a row for each step. The model has no gates."""
    states = np.zeros((len(data.inputs), len(model.blocks)), np.int64)
    for b, block in enumerate(model.blocks):
        states[:, b] = model.first_state[b] + _walk(block, data, len(model.input_symbols), rng)
    return model.output.sample(states, data, rng)


def _walk(block: Block, data: Observations, n_inputs: int, rng: np.random.Generator) -> np.ndarray:
    x, moves, start = block.moves_along(data, n_inputs)
    structure, states = block.structure, np.empty(len(x), np.int64)
    moves = np.concatenate([moves, structure.staying[None]])
    table = Block(structure, np.arange(len(moves)), moves).arc_probabilities
    start = np.eye(1, structure.n_states)[0] if start is None else start
    first_out = np.searchsorted(structure.arcs.source, np.arange(len(start) + 1))
    origins, draws = rng.choice(len(start), len(data), p=start / start.sum()), rng.random(len(x))
    _follow(table, first_out, structure.arcs.target, x, data.offsets, origins, draws, states)
    return states


@kernel
def _follow(
    table: np.ndarray,
    first_out: np.ndarray,
    target: np.ndarray,
    inputs: np.ndarray,
    offsets: np.ndarray,
    origins: np.ndarray,
    draws: np.ndarray,
    states: np.ndarray,
) -> None:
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
