"""New starts from a fit, by merging two of its states and splitting a third.

Baum-Welch cannot do that itself: it gets stuck with two states on one cluster of the outputs, and
one state on two. All functions take and give (steps, states) posteriors.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from latchhmm.hmm.observations import Observations

_PAIRS = 3  # the closest, each of which is merged in some starts
_ALIKE = 1.5  # standard deviations between means, within which two states are one cluster

Split = tuple[int, np.ndarray]
"""A state, and (steps,) whether its share of each goes to a new state."""


def numbers_of(data: Observations) -> np.ndarray:
    """(steps, columns): the outputs that are numbers, with their means for gaps."""
    columns = [y for y in data.outputs if y.dtype.kind == "f"]
    numbers = np.column_stack([np.zeros((len(data.inputs), 0)), *columns])
    return np.nan_to_num(numbers - np.nanmean(numbers, axis=0))


def state_means(numbers: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """(states, columns), in standard deviations within a state."""
    means, squares = _moments(numbers, gamma)
    return means / np.sqrt(squares.sum(axis=0) / len(numbers) + 1e-300)


def merged_and_split(
    data: Observations, gamma: np.ndarray, n: int, allowed: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Up to `n` ways, in which one of the closest pairs is merged to free a state.

    If only some moves are `allowed`, states may be stages. Two that look alike are then both
    needed unless a move joins them, and one may have to be split in time.
    """
    numbers = numbers_of(data)
    pairs, distances = _closest_pairs(numbers, gamma)
    splits = _splits_by_value(numbers, gamma)
    if allowed is not None:
        counts = gamma.sum(axis=0)[pairs] + 1e-9
        pairs = pairs[np.argsort(distances**2 / (1 / counts).sum(axis=1), kind="stable")]
        pairs = pairs[(allowed | allowed.T)[*pairs.T]]
        in_time = _splits_in_time(numbers, gamma, data.progress)
        splits = chain.from_iterable(zip(in_time, splits, strict=True))
    ways = (
        (cut, is_moved, kept, freed)
        for cut, is_moved in splits
        for kept, freed in pairs[:_PAIRS]
        if cut not in (kept, freed)
    )
    for cut, is_moved, kept, freed in islice(ways, n):
        new = _merged(gamma, kept, freed)
        new[is_moved, freed], new[is_moved, cut] = gamma[is_moved, cut], 0
        yield new


def without_duplicates(numbers: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Where two states are one cluster, one is left empty: a joint state may never occur."""
    pairs, distances = _closest_pairs(numbers, gamma)
    is_empty = np.zeros(gamma.shape[1], bool)
    for kept, freed in pairs[distances < _ALIKE]:
        if not (is_empty[kept] or is_empty[freed]):
            gamma, is_empty[freed] = _merged(gamma, kept, freed), True
    return gamma


def flows_of(gamma: np.ndarray, data: Observations) -> np.ndarray:
    """(states, states): about how often each move was made, within a sequence."""
    later = np.delete(np.arange(len(gamma)), data.first_steps)
    return gamma[later - 1].T @ gamma[later]


def _splits_by_value(numbers: np.ndarray, gamma: np.ndarray) -> Iterator[Split]:
    """The widest state first, cut at its mean."""
    means, squares = _moments(numbers, gamma)
    shares = squares / (squares.sum(axis=0) + 1e-300)
    for state in np.argsort(-shares.max(axis=1) / np.sqrt(gamma.sum(axis=0) + 1)):
        column = shares[state].argmax()
        yield state, numbers[:, column] > means[state, column]


def _splits_in_time(
    numbers: np.ndarray, gamma: np.ndarray, progress: np.ndarray
) -> Iterator[Split]:
    """Each state is cut where its mean changes most. The largest change comes first."""
    means, squares = _moments(numbers, gamma)
    order, variances = np.argsort(progress, kind="stable"), squares.sum(axis=0) + 1e-300
    changes = []
    for state, weights in enumerate(gamma[order].T):
        sums = np.cumsum(weights[:, None] * (numbers[order] - means[state]), axis=0)
        before = np.cumsum(weights)
        after = before[-1] - before
        gains = (sums**2 / variances).sum(axis=1) * (1 / (before + 1) + 1 / (after + 1))
        changes.append((gains.max(), state, progress[order[gains.argmax()]]))
    for _, state, last in sorted(changes, reverse=True):
        yield state, progress > last


def _moments(numbers: np.ndarray, gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(states, columns) means, and sums of squares about them."""
    counts = gamma.sum(axis=0)[:, None] + 1e-9
    means = gamma.T @ numbers / counts
    return means, np.maximum(gamma.T @ numbers**2 - counts * means**2, 0)


def _closest_pairs(numbers: np.ndarray, gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(pairs, 2) states, the closest first, and the distances between their means."""
    means, pairs = state_means(numbers, gamma), np.column_stack(np.triu_indices(gamma.shape[1], 1))
    distances = np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)
    order = np.argsort(distances, kind="stable")
    return pairs[order], distances[order]


def _merged(gamma: np.ndarray, kept: int, freed: int) -> np.ndarray:
    new = gamma.copy()
    new[:, kept] += gamma[:, freed]
    new[:, freed] = 0
    return new
