"""The design matrix of a generalised linear model that has coefficients for each context."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from latchhmm.jit import kernel


class Covariates(NamedTuple):
    """Coefficients act on standard scores, so that no start, prior or step depends on units."""

    names: tuple[str, ...] = ()
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    @classmethod
    def of(cls, names: tuple[str, ...], values: np.ndarray) -> "Covariates":
        """NaN is a lag that is missing."""
        if not names:
            return cls()
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        scales = np.where(varies, np.nanstd(values, axis=0), 1.0)
        return cls(names, tuple(np.nanmean(values, axis=0).tolist()), tuple(scales.tolist()))

    def features(self, values: np.ndarray) -> np.ndarray:
        """(rows, 1 + covariates): a one, for the intercept, and then the standard scores."""
        features = np.ones((len(values), 1 + len(self.names)))
        if self.names:
            features[:, 1:] = (values - self.centres) / self.scales
        return features

    def in_own_units(self, coefficients: np.ndarray) -> np.ndarray:
        """(contexts, features, ...) coefficients, for the covariates as they were given."""
        change = np.diag(1 / np.array([1.0, *self.scales]))
        change[0, 1:] = -np.divide(self.centres, self.scales)
        return np.einsum("gf,cf...->cg...", change, coefficients)


@dataclass(frozen=True, eq=False)
class Design:
    """A row's features multiply the coefficients of its own context."""

    contexts: np.ndarray  # (rows,) int32
    features: np.ndarray  # (rows, features)
    n_contexts: int

    @classmethod
    def typical(cls, n_contexts: int, n_features: int) -> "Design":
        """A row for each context, with every covariate at its mean."""
        features = np.zeros((n_contexts, n_features))
        features[:, 0] = 1
        return cls(np.arange(n_contexts, dtype=np.int32), features, n_contexts)

    def __len__(self) -> int:
        return len(self.contexts)

    def take(self, rows: np.ndarray) -> "Design":
        return Design(self.contexts[rows], self.features[rows], self.n_contexts)

    def pooled(self) -> "Design":
        return Design(np.zeros_like(self.contexts), self.features, 1)

    def merged(self) -> tuple[np.ndarray, "Design"]:
        """Each row's place in a design that, without covariates, has one row for each context."""
        if self.features.shape[1] > 1:
            return np.arange(len(self), dtype=np.int32), self
        return self.contexts, Design.typical(self.n_contexts, 1)

    def crossed(self, codes: np.ndarray, n_codes: int) -> "Design":
        """With a context for each pair of a context and a row's code."""
        return Design(self.contexts * n_codes + codes, self.features, self.n_contexts * n_codes)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(contexts, features, ...) to (rows, ...)."""
        if self.features.shape[1] == 1:
            return coefficients[:, 0].take(self.contexts, axis=0)
        flat = coefficients.reshape(self._matrix.shape[0], -1)
        return (self._matrix.T @ flat).reshape(len(self), *coefficients.shape[2:])

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """(rows, ...) to (contexts, features, ...): the weighted sum of each feature."""
        return self._summed(self._matrix, weights)

    def outer_sums(self, weights: np.ndarray) -> np.ndarray:
        """(rows, ...) to (contexts, features, features, ...): the same for their products."""
        if self.features.shape[1] == 1:
            return self.sums(weights)[:, None]
        *_, places = pairs_of(self.features.shape[1])
        return self._summed(self._products, weights)[:, places]

    def _summed(self, matrix: Any, weights: np.ndarray) -> np.ndarray:
        sums = matrix @ weights.reshape(len(self), math.prod(weights.shape[1:]))
        return sums.reshape(self.n_contexts, len(sums) // self.n_contexts, *weights.shape[1:])

    @cached_property
    def _matrix(self) -> Any:
        return self._spread(self.features)

    @cached_property
    def _products(self) -> Any:
        return self._spread(pair_products(np.ascontiguousarray(self.features.T)).T)

    def _spread(self, values: np.ndarray) -> Any:
        """(contexts * columns, rows), with each row's values in its context's place."""
        if self.n_contexts == 1:
            return values.T
        from scipy.sparse import csc_array

        width = values.shape[1]
        columns = (self.contexts[:, None] * width + np.arange(width)).ravel()
        parts = values.ravel(), columns, np.arange(len(self) + 1) * width
        return csc_array(parts, shape=(self.n_contexts * width, len(self)))


@cache
def pairs_of(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair i <= j of `n` things, and (n, n) the place of each among the pairs."""
    left, right = np.triu_indices(n)
    places = np.zeros((n, n), np.int64)
    places[left, right] = places[right, left] = np.arange(len(left))
    return left, right, places


def pair_products(columns: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """From a contiguous (n, all rows) to (pairs, rows)."""
    left, right, _ = pairs_of(len(columns))
    first, stop, _ = rows.indices(columns.shape[1])
    products = np.empty((len(left), stop - first))
    _multiply_pairs(columns, left, right, first, products)
    return products


@kernel
def _multiply_pairs(
    columns: np.ndarray, left: np.ndarray, right: np.ndarray, first: int, products: np.ndarray
) -> None:
    for pair in range(len(left)):
        one, other = columns[left[pair], first:], columns[right[pair], first:]
        result = products[pair]
        for row in range(len(result)):
            result[row] = one[row] * other[row]
