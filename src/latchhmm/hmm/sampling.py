"""Subsets of the sequences."""

import numpy as np

from latchhmm.hmm.steps import Steps


def sample(steps: Steps, n_steps: int, n_sequences: int, rng: np.random.Generator) -> Steps:
    """About `n_steps` steps, but at least `n_sequences` sequences, with their own weights.

    Sequences are grouped by their last output, and rare groups are kept whole, so that a class
    of one case in a hundred is still there to be explained.
    """
    wanted = max(n_sequences, n_steps * len(steps) // max(len(steps.inputs), 1))
    if wanted >= 0.8 * len(steps):
        return steps
    return steps.take(stratified(steps.labels, wanted, rng))


def stratified(
    groups: np.ndarray, n: int, rng: np.random.Generator, rooms: np.ndarray | None = None
) -> np.ndarray:
    """`n` ascending positions, spread over the groups in the ratio of their `rooms`, or evenly, as
    far as their sizes allow."""
    order, rank = shuffled_by_group(groups, rng)
    turns = rank if rooms is None else rank / rooms[groups[order]]
    return np.sort(order[np.argsort(turns, kind="stable")[:n]])


def shuffled_by_group(
    groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """All positions, group after group in a random order, and each one's rank in its group."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    rank = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return order, rank
