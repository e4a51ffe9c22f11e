"""Which state of a constrained model each state of an unconstrained one should become.

Baum-Welch never renames its states. Yet a factorial model, or one with moves that are not allowed,
fits well under only a few of the names, and a random start seldom has those.
"""

import numpy as np

from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions, by_component

MOST_STATES = 32  # The cost grows as their fifth power.
_TRIES = 12
_FORBIDDEN = 1e-6  # stands for the probability of a move that is not allowed


def best_order(
    form: Transitions,
    flows: np.ndarray,
    means: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """(states,): the old state that each new one is, found by swapping pairs.

    `flows` are the (states, states) expected moves. If the model is additive, `means` are the
    (states, columns) mean outputs, in standard deviations within a state.
    """
    n = len(flows)
    left, right = np.triu_indices(n, 1)
    swaps, pairs = np.tile(np.arange(n), (len(left) + 1, 1)), np.arange(1, len(left) + 1)
    swaps[pairs, left], swaps[pairs, right] = right, left  # The first row swaps nothing.
    found = []
    for _ in range(_TRIES):
        order = rng.permutation(n)
        while True:
            orders = order[swaps]
            scores = _of_moves(form, flows[orders[:, :, None], orders[:, None]])
            if means is not None:
                scores += _of_sums(form.structure, means[orders], flows.sum(axis=1)[orders])
            if scores.max() <= scores[0] + 1e-6:
                break
            order = orders[scores.argmax()]
        found.append((scores[0], order))
    return max(found, key=lambda pair: pair[0])[1]


def _of_moves(form: Transitions, flows: np.ndarray) -> np.ndarray:
    """(orders,): the log-likelihood of the moves, under the best table for each component."""
    counts = by_component(form.structure, flows) + 1e-12
    chances = counts / counts.sum(axis=-1, keepdims=True)
    if form.possible is not None:
        chances = np.where(form.possible[0].T, chances, _FORBIDDEN)
    return (counts * np.log(chances)).sum(axis=(1, 2))


def _of_sums(structure: Structure, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(orders,): what the outputs' log-likelihood loses if their means must be sums."""
    indicators = structure.values[:, :, None] == np.arange(1, structure.width)
    design = np.insert(indicators.reshape(structure.n_states, -1), 0, True, axis=1).astype(float)
    weighted = design.T * (counts[:, None] + 1e-6)
    residuals = means - design @ np.linalg.solve(weighted @ design, weighted @ means)
    total = counts[0].sum()
    return -total / 2 * np.log1p((counts[:, None] @ residuals**2)[:, 0] / total).sum(axis=1)
