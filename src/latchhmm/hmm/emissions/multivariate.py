"""Several real numbers that are jointly Gaussian, with a full covariance matrix for each state.

With z = (features, y), the log-density is linear in the products z_i z_j, and their weighted sums
are the sufficient statistics. So each half of an update is one matrix product, for all states and
restarts at once. Where some of an output's numbers are missing, the others are still scored.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm.emissions.base import (
    ENTERED_SQUARES,
    Emission,
    Positive,
    Statistics,
    entered_numbers,
    in_states,
)
from latchhmm.hmm.emissions.design import Design, pair_products, pairs_of
from latchhmm.hmm.emissions.gaussian import PRIOR_OUTPUTS, Gaussian, jittered
from latchhmm.stored import Finite

_BLOCK_CELLS = 1 << 16  # of products at a time, which then stay in the cache
_SINGULAR = 1e-12  # an eigenvalue, as a share of the largest
_MOST_LOG = 40.0  # of a diagonal entry of the whitening matrix


class _Rows(NamedTuple):
    """Outputs as z. Each pair of a context and a pattern of gaps has its own quadratic form."""

    z: np.ndarray  # (features + dimensions, rows), with 0 for a gap
    forms: np.ndarray  # (rows,) context * patterns + pattern
    n_forms: int
    gaps: np.ndarray  # (patterns, dimensions) bool

    def blocks(self) -> Iterator[tuple[slice, Design]]:
        size = max(2 * _BLOCK_CELLS // len(self.z) ** 2, 256, 4 * self.n_forms)
        for first in range(0, len(self.forms), size):
            rows = slice(first, first + size)
            yield rows, Design(self.forms[rows], pair_products(self.z, rows).T, self.n_forms)


@dataclass(frozen=True, eq=False)
class MultivariateGaussian(Emission):
    """`theta` is for standard scores. Its spreads are the lower triangle of W, with the logs of the
    diagonal, where the precision is W'W. The prior is that of a `Gaussian` for each dimension.

    Within this class, matrices have the states first, as `np.linalg` wants.
    """

    kind = "multivariate_gaussian"
    is_vector = True
    n_fitting_steps = 2

    dimensions: tuple[str, ...]
    centres: tuple[Finite, ...]
    scales: tuple[Positive, ...]
    least_squares: tuple[Positive, ...]

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        _refuse_singular(y, columns)
        each = [Gaussian.constants(column[~np.isnan(column)], ()) for column in y.T.copy()]
        centres, scales, least_squares = zip(*(one.values() for one in each), strict=True)
        return {
            "dimensions": columns,
            "centres": centres,
            "scales": scales,
            "least_squares": least_squares,
        }

    @classmethod
    def entered(cls, name: str, n_states: int, mean: Any, covariance: Any) -> Self:
        d = np.array(mean, object, ndmin=1).shape[-1]
        mean = entered_numbers(mean, "mean", (n_states, d))
        covariance = entered_numbers(covariance, "covariance", (n_states, d, d))
        for s, matrix in enumerate(covariance):
            if not (np.allclose(matrix, matrix.T, atol=0) and _is_positive_definite(matrix)):
                raise InputError(f"covariance[{s}] must be symmetric and positive definite")
        centres, variances = mean.mean(axis=0), covariance.diagonal(axis1=1, axis2=2)
        scales = np.sqrt(variances.mean(axis=0) + mean.var(axis=0))
        spreads = _spreads_of(covariance / np.outer(scales, scales))
        theta = np.vstack([((mean - centres) / scales).T, spreads])
        least_squares = ENTERED_SQUARES * variances.min(axis=0) / scales**2
        constants = (tuple(each.tolist()) for each in (centres, scales, least_squares))
        return cls(name, (), 1, 1, theta, tuple(f"{name}{j}" for j in range(d)), *constants)

    def check(self) -> None:
        own = self.dimensions, self.centres, self.scales, self.least_squares
        if len(set(map(len, own))) > 1 or not self.dimensions:
            raise InputError(f"{self.name!r} must have each constant for each dimension")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.dimensions

    @property
    def n_predictors(self) -> int:
        return len(self.dimensions)

    @property
    def n_spreads(self) -> int:
        return self.n_predictors * (self.n_predictors + 1) // 2

    @property
    def variances(self) -> np.ndarray:
        """Along the narrowest direction."""
        return 1 / np.linalg.eigvalsh(self._precision)[:, -1]

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        rows, precision = self._rows(y, design), self._precision[:, None]
        of_gaps, log_determinants = self._given_the_rest(rows.gaps)
        of_given = precision - precision @ of_gaps @ precision  # (states, patterns, d, d)
        residual = self._residual[:, :, None]
        forms = -(residual.mT @ of_given[:, None] @ residual) / 2
        log_diagonal = np.log(self._whitening.diagonal(axis1=1, axis2=2))
        peaks = log_diagonal.sum(axis=1, keepdims=True) - log_determinants / 2
        peaks -= ~rows.gaps @ np.log(math.sqrt(2 * math.pi) * np.array(self.scales))
        forms[..., 0, 0] += peaks[:, None]  # The first feature is 1.
        left, right, _ = pairs_of(len(rows.z))
        weights = forms[..., left, right] * np.where(left == right, 1, 2)
        weights = np.moveaxis(weights, 0, -1).reshape(rows.n_forms, len(left), -1)
        logs = np.empty((len(y), len(forms)))
        for own, products in rows.blocks():
            logs[own] = products.times(weights)
        return logs, (rows, of_gaps)

    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, worked: Any
    ) -> Statistics:
        (rows, of_gaps), n, n_states = worked, self.n_features, gamma.shape[1]
        left, _, places = pairs_of(len(rows.z))
        sums = np.zeros((rows.n_forms, len(left), n_states))
        for own, products in rows.blocks():
            sums += products.sums(gamma[own])
        moments = np.moveaxis(sums, -1, 0)[..., places]
        moments = moments.reshape(n_states, self.n_contexts, len(rows.gaps), *places.shape)
        # A gap's residual is taken at its expectation, and its variance is added.
        filling = np.eye(self.n_predictors) - of_gaps @ self._precision[:, None]
        residual = filling[:, None] @ self._residual[:, :, None]
        crossed, weights = moments @ residual.mT, moments[..., 0, 0].sum(axis=1)
        squares = (residual @ crossed).sum(axis=(1, 2))
        squares += np.einsum("sp,spij->sij", weights, of_gaps)
        crossed = crossed[..., :n, :].sum(axis=2)  # (states, contexts, features, dimensions)
        by_means = (crossed @ self._precision[:, None]).reshape(n_states, -1).T
        by_whitening = -self._whitening @ squares
        i = np.arange(self.n_predictors)
        by_whitening[:, i, i] *= self._whitening[:, i, i]
        by_whitening[:, i, i] += weights.sum(axis=1, keepdims=True)
        gradient = np.vstack([by_means, _lower_triangle(by_whitening)])
        information = np.moveaxis(moments[..., :n, :n].sum(axis=2), 0, -1)
        return Statistics(gradient, information, (crossed, squares))

    def maximise(self, statistics: Statistics) -> np.ndarray:
        gradient, products, (crossed, squares) = statistics
        step = self._mean_step(gradient[: self.n_coefficients], jittered(products), crossed)
        moved = (step.mT @ crossed).sum(axis=1)
        squares = squares - moved - moved.mT + np.diag(self.least_squares)
        squares += (step.mT @ np.moveaxis(products, -1, 0) @ step).sum(axis=1)
        weights = self.ties.pooled(products[:, 0, 0].sum(axis=0) + PRIOR_OUTPUTS)
        covariance = self.ties.pooled(np.moveaxis(squares, 0, -1)) / weights
        means = self.theta[: self.n_coefficients] + step.reshape(len(step), -1).T
        return np.vstack([means, _spreads_of(np.moveaxis(covariance, -1, 0))])

    def _mean_step(
        self, gradient: np.ndarray, products: np.ndarray, crossed: np.ndarray
    ) -> np.ndarray:
        """Like `crossed`. Least squares, which the covariance affects only if states are tied."""
        if self.ties.basis is None:
            return np.linalg.solve(np.moveaxis(products, -1, 0), crossed)
        shape = self.n_contexts, self.n_features * self.n_predictors, len(crossed)
        information = np.einsum("cfgs,sij->cfigjs", products, self._precision)
        information = information.reshape(*shape[:2], *shape[1:])
        step = self.ties.solved(information, gradient.reshape(shape))
        return np.moveaxis(step, -1, 0).reshape(crossed.shape)

    def log_prior(self) -> np.ndarray:
        log_diagonal = np.log(self._whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
        precisions = self._precision.diagonal(axis1=1, axis2=2)
        return PRIOR_OUTPUTS * log_diagonal - precisions @ self.least_squares / 2

    @property
    def forecast_names(self) -> tuple[Symbol, ...]:
        return "mean", *(f"covariance with {name}" for name in self.dimensions)

    def forecasts(self, design: Design) -> np.ndarray:
        """(rows, 1 + dimensions, dimensions, states): the mean, and then the covariance."""
        covariance = np.moveaxis(self._covariance, 0, -1)
        repeated = np.broadcast_to(covariance, (len(design), *covariance.shape))
        return np.concatenate([self._means(design)[:, None], repeated], axis=1)

    def mixed(self, design: Design, states: np.ndarray) -> np.ndarray:
        means = self._means(design)
        mean = means @ states[..., None]
        between = (means - mean) * states[:, None] @ (means - mean).mT
        within = np.tensordot(states, self._covariance, 1)
        return np.concatenate([mean.mT, within + between], axis=1)

    def deviations(self, forecasts: np.ndarray) -> np.ndarray:
        return np.sqrt(forecasts[:, 1:].diagonal(axis1=1, axis2=2))

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """(rows, dimensions, states): of each dimension alone."""
        from scipy.special import ndtr

        scores = (y[..., None] - self._means(design)) / self._deviations
        return ndtr(scores), ndtr(-scores)

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.normal(size=(len(states), self.n_predictors))
        for s in np.unique(states):
            noise[states == s] = noise[states == s] @ self._colouring[s].T
        return in_states(self._means(design), states) + noise

    def predictors(self) -> Iterator[tuple[str, np.ndarray]]:
        for j, name in enumerate(self.dimensions):
            coefficients = self.scales[j] * self.coefficients[:, :, j]
            coefficients[:, 0] += self.centres[j]
            yield f"mean of {name}", coefficients

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, coefficients[:, 0]) for name, coefficients in self.predictors())

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        names, deviations = self.dimensions, self._deviations
        yield from ((f"sd of {name}", own) for name, own in zip(names, deviations, strict=True))
        for i, j in zip(*np.triu_indices(len(names), 1), strict=True):
            correlation = self._covariance[:, i, j] / (deviations[i] * deviations[j])
            yield f"correlation of {names[i]} and {names[j]}", correlation

    def _rows(self, y: np.ndarray, design: Design) -> _Rows:
        z = np.empty((self.n_features + self.n_predictors, len(y)))
        z[: self.n_features] = design.features.T
        scores = z[self.n_features :]
        np.subtract(y.T, np.array(self.centres)[:, None], out=scores)
        scores *= 1 / np.array(self.scales)[:, None]
        if not (is_gap := np.isnan(scores)).any():
            return _Rows(z, design.contexts, self.n_contexts, np.zeros((1, len(scores)), bool))
        scores[is_gap] = 0
        keys = np.ascontiguousarray(is_gap.T).view(f"V{len(scores)}").ravel()
        _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
        forms = design.crossed(patterns, len(firsts))
        return _Rows(z, forms.contexts, forms.n_contexts, is_gap.T[firsts])

    def _given_the_rest(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each state and pattern: the gaps' covariance given the other dimensions, with zeros
        around it, and the log-determinant of its inverse."""
        shape, d = (self.theta.shape[1], len(gaps)), self.n_predictors
        if not gaps.any():
            return np.zeros((*shape, d, d)), np.zeros(shape)
        is_inside = gaps[:, :, None] & gaps[:, None]
        values, vectors = np.linalg.eigh(np.where(is_inside, self._precision[:, None], np.eye(d)))
        values = np.maximum(values, 1e-300)
        return vectors / values[..., None, :] @ vectors.mT * is_inside, np.log(values).sum(axis=-1)

    def _means(self, design: Design) -> np.ndarray:
        """(rows, dimensions, states)"""
        centres, scales = np.array([self.centres, self.scales])[..., None]
        return centres + scales * design.times(self.coefficients)

    @cached_property
    def _residual(self) -> np.ndarray:
        """(states, contexts, dimensions, len(z)): this times z is y less its mean."""
        slopes = self.coefficients.transpose(3, 0, 2, 1)
        ones = np.broadcast_to(np.eye(self.n_predictors), (*slopes.shape[:3], self.n_predictors))
        return np.concatenate([-slopes, ones], axis=3)

    @cached_property
    def _whitening(self) -> np.ndarray:
        d, i = self.n_predictors, np.arange(self.n_predictors)
        matrix = np.zeros((self.theta.shape[1], d, d))
        matrix[:, *np.tril_indices(d)] = self.spreads.T
        matrix[:, i, i] = np.exp(np.clip(matrix[:, i, i], -_MOST_LOG, _MOST_LOG))
        return matrix

    @cached_property
    def _precision(self) -> np.ndarray:
        return self._whitening.mT @ self._whitening

    @cached_property
    def _colouring(self) -> np.ndarray:
        """The covariance's Cholesky factor, in the data's units, as are the next two."""
        return np.array(self.scales)[:, None] * np.linalg.inv(self._whitening)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return self._colouring @ self._colouring.mT

    @property
    def _deviations(self) -> np.ndarray:
        """(dimensions, states)"""
        return np.sqrt(self._covariance.diagonal(axis1=1, axis2=2)).T


def _spreads_of(covariance: np.ndarray) -> np.ndarray:
    """From (states, d, d). Rounding, or a leap that failed, may have left one indefinite."""
    is_finite = np.isfinite(covariance).all(axis=(1, 2), keepdims=True)
    identity, i = np.eye(covariance.shape[1]), np.arange(covariance.shape[1])
    covariance = np.where(is_finite, covariance, identity)
    values = np.linalg.eigvalsh(covariance)
    lacking = np.maximum(1e-14 * abs(values).max(axis=1) + 1e-30 - values[:, 0], 0)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + lacking[:, None, None] * identity))
    whitening[:, i, i] = np.log(whitening[:, i, i])
    return _lower_triangle(whitening)


def _lower_triangle(matrices: np.ndarray) -> np.ndarray:
    return matrices[:, *np.tril_indices(matrices.shape[1])].T


def _is_positive_definite(covariance: np.ndarray) -> bool:
    if (covariance.diagonal() <= 0).any():
        return False
    deviations = np.sqrt(covariance.diagonal())
    return bool(np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] > _SINGULAR)


def _refuse_singular(y: np.ndarray, names: tuple[str, ...]) -> None:
    """No state could have a proper covariance."""
    singular = "the outputs' covariance is singular:"
    for name, column in zip(names, y.T, strict=True):
        given = column[~np.isnan(column)]
        if not len(given) or not np.ptp(given):
            raise InputError(f"{singular} {name!r} never varies. Leave it out")
    if len(y) <= len(names):
        raise InputError(
            f"{singular} {len(names):,} dimensions need more than {len(y):,} steps. "
            "A sequence is (steps, dimensions)"
        )
    whole = y[~np.isnan(y).any(axis=1)]
    if len(whole) <= len(names):  # Then the gaps hide whether it is.
        return
    scores = (whole - whole.mean(axis=0)) / np.nanstd(y, axis=0)
    values, vectors = np.linalg.eigh(scores.T @ scores / len(whole))
    if values[0] < _SINGULAR:
        bound = [repr(name) for name, v in zip(names, vectors[:, 0], strict=True) if abs(v) > 1e-4]
        raise InputError(
            f"{singular} each of {', '.join(bound)} follows from the others. Leave one out"
        )
