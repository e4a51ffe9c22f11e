"""New starts from a fit, by merging two of its states and splitting a third.

Baum-Welch cannot do that itself: it gets stuck with two states on one cluster of the outputs, and
one state on two. All functions take and give (steps, states) posteriors.
"""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from latchhmm.hmm.observations import Observations

_PAIRS = 3  # the closest, each of which is merged in some starts
_ALIKE = 1.5  # standard deviations between means, within which two states are one cluster


def numbers_of(data: Observations) -> np.ndarray:
    """(steps, columns): the outputs that are numbers, with their means for gaps."""
    columns = [y for y in data.outputs if y.dtype.kind == "f"]
    numbers = np.column_stack([np.zeros((len(data.inputs), 0)), *columns])
    return np.nan_to_num(numbers - np.nanmean(numbers, axis=0))


def state_means(numbers: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """(states, columns), in standard deviations within a state."""
    means, squares = _moments(numbers, gamma)
    return means / np.sqrt(squares.sum(axis=0) / len(numbers) + 1e-300)


def merged_and_split(numbers: np.ndarray, gamma: np.ndarray, n: int) -> Iterator[np.ndarray]:
    """Up to `n` ways. The closest pairs are merged, and the widest states cut at their means."""
    means, squares = _moments(numbers, gamma)
    shares = squares / (squares.sum(axis=0) + 1e-300)
    widest = np.argsort(-shares.max(axis=1) / np.sqrt(gamma.sum(axis=0) + 1))
    pairs = _closest_pairs(numbers, gamma)[0][:_PAIRS]
    ways = ((s, *pair) for s, pair in product(widest, pairs) if s not in pair)
    for cut, kept, freed in islice(ways, n):
        column, new = shares[cut].argmax(), _merged(gamma, kept, freed)
        new[:, freed] = gamma[:, cut] * (numbers[:, column] > means[cut, column])
        new[:, cut] -= new[:, freed]
        yield new


def without_duplicates(numbers: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Where two states are one cluster, one is left empty: a joint state may never occur."""
    pairs, distances = _closest_pairs(numbers, gamma)
    is_empty = np.zeros(gamma.shape[1], bool)
    for kept, freed in pairs[distances < _ALIKE]:
        if not (is_empty[kept] or is_empty[freed]):
            gamma, is_empty[freed] = _merged(gamma, kept, freed), True
    return gamma


def flows_of(gamma: np.ndarray) -> np.ndarray:
    """(states, states): about how often each move was made."""
    return gamma[:-1].T @ gamma[1:]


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
