"""A block's table of outputs, from the expected cases of each class in each state."""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

_PSEUDO_CASES = 0.3  # for each class, shared out at the base rates
_UPDATES = 8  # of a graded block, whose expected counts depend on the table


def fitted(
    table: np.ndarray,
    counts_for: Callable[[np.ndarray], np.ndarray],
    is_crisp: bool,
    class_weights: np.ndarray | None,
    tie: bool,
) -> np.ndarray:
    """(states, classes). Equal rows stay equal, or with `tie` states are grouped afresh."""
    groups = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    for update in range(1 if is_crisp else _UPDATES):
        counts = counts_for(table)
        if tie and update == 0:
            groups = _alike(counts)
        if class_weights is not None:
            counts *= class_weights * counts.sum() / (counts @ class_weights).sum()
        shared = (groups[:, None] == groups) @ counts
        shared += _PSEUDO_CASES * counts.shape[1] * _base_rates(counts)
        table = shared / shared.sum(axis=1, keepdims=True)
    return table


def _base_rates(counts: np.ndarray) -> np.ndarray:
    by_class = counts.sum(axis=0) + 0.5
    return by_class / by_class.sum()


def _alike(counts: np.ndarray) -> np.ndarray:
    """(states,): groups of states whose labels are likelier under one distribution than two."""
    visited = np.flatnonzero(counts.sum(axis=1) >= 0.5)
    groups = np.full(len(counts), -1)
    groups[visited] = visited

    @cache
    def evidence(*members: int) -> float:
        pooled = counts[list(members)].sum(axis=0)
        prior = _PSEUDO_CASES * counts.shape[1]
        each = sum(math.lgamma(n + _PSEUDO_CASES) - math.lgamma(_PSEUDO_CASES) for n in pooled)
        return each - math.lgamma(pooled.sum() + prior) + math.lgamma(prior)

    # Only states that predict the same class may share, so no prediction changes.
    for y in np.unique(counts[visited].argmax(axis=1)):
        states = visited[counts[visited].argmax(axis=1) == y]
        states = states[np.argsort(counts[states, y] / counts[states].sum(axis=1))]
        chain: list[tuple[int, ...]] = [(int(s),) for s in states]
        while len(chain) > 1:
            pairs = pairwise(chain)
            gains = [evidence(*a, *b) - evidence(*a) - evidence(*b) for a, b in pairs]
            if gains[k := int(np.argmax(gains))] < -1:
                break
            chain[k : k + 2] = [chain[k] + chain[k + 1]]
            groups[list(chain[k])] = chain[k][0]
    return groups
