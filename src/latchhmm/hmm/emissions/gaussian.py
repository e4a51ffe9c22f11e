"""A real number, with a mean that is linear in the covariates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latchhmm.errors import InputError
from latchhmm.hmm.emissions.base import (
    ENTERED_SQUARES,
    Emission,
    Positive,
    Statistics,
    entered_numbers,
    in_states,
    least_squares_of,
)
from latchhmm.hmm.emissions.design import Design
from latchhmm.jit import kernel
from latchhmm.jit.codegen import Array, covering, each, over_rows
from latchhmm.stored import Finite

PRIOR_OUTPUTS = 1e-3  # The prior's weight, which decides the variance of a state that is empty.
_JITTER = 1e-9  # of the information, for a context that is empty or covariates that are collinear


@dataclass(frozen=True, eq=False)
class Gaussian(Emission):
    """`theta` is for standard scores, and ends in the log of a variance that contexts share.

    The prior adds `least_squares` to each state's sum of squares, so no variance can collapse
    onto one output or a run of equal ones.
    """

    kind = "gaussian"
    n_fitting_steps = 2

    centre: Finite
    scale: Positive
    least_squares: Positive

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        scale = float(y.std()) if np.ptp(y) else 1.0
        least_squares = least_squares_of(np.diff(y) / scale)
        return {"centre": float(y.mean()), "scale": scale, "least_squares": least_squares}

    @classmethod
    def entered(cls, name: str, n_states: int, mean: Any, sd: Any) -> Self:
        mean = entered_numbers(mean, "mean", (n_states,))
        variances = entered_numbers(sd, "sd", (n_states,), True) ** 2
        centre, scale = float(mean.mean()), math.sqrt(variances.mean() + mean.var())
        theta = np.array([(mean - centre) / scale, np.log(variances / scale**2)])
        least_squares = ENTERED_SQUARES * float(variances.min()) / scale**2
        return cls(name, (), 1, 1, theta, centre, scale, least_squares)

    def check(self) -> None:
        if abs(self.theta[-1]).max() >= 700:
            raise InputError(f"the variances of {self.name!r} must be positive and finite")

    @property
    def n_spreads(self) -> int:
        return 1

    @property
    def variances(self) -> np.ndarray:
        return np.exp(self.theta[-1])

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        (rows, design), y = design.merged(), (y - self.centre) * (1 / self.scale)
        means, log_variance = design.times(self.coefficients[:, :, 0]), self.theta[-1]
        peak = -(log_variance + math.log(2 * math.pi * self.scale**2)) / 2
        logs = np.empty((len(y), len(peak)))
        arrays = y, rows, means, peak, np.exp(-log_variance) / 2, logs
        _score(len(peak), len(y), *map(np.ascontiguousarray, arrays))
        return logs, (y, rows, design, means)

    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, worked: Any
    ) -> Statistics:
        y, rows, design, means = worked
        weights, residuals, squares = moments = np.zeros((3, *means.shape))
        _add_moments(y, rows, means, gamma, *moments)
        precision = np.exp(-self.theta[-1])
        of_means = design.sums(residuals).reshape(-1, len(precision)) * precision
        of_variance = (squares.sum(axis=0) * precision - weights.sum(axis=0)) / 2
        return Statistics(np.concatenate([of_means, [of_variance]]), design.outer_sums(weights))

    def maximise(self, statistics: Statistics) -> np.ndarray:
        gradient, products, _ = statistics
        variance, weight = self.variances, products[:, 0, 0].sum(axis=0)
        by_means = gradient[:-1].reshape(self.n_contexts, self.n_features, -1)
        step = self.ties.solved(jittered(products) / variance, by_means)
        squares = (2 * gradient[-1] + weight - 2 * (step * by_means).sum(axis=(0, 1))) * variance
        squares += np.einsum("cfs,cfgs,cgs->s", step, products, step)
        squares = self.ties.pooled(np.maximum(squares, 0) + self.least_squares)
        variance = squares / self.ties.pooled(weight + PRIOR_OUTPUTS)
        return np.concatenate([self.theta[:-1] + step.reshape(-1, len(weight)), [np.log(variance)]])

    def log_prior(self) -> np.ndarray:
        return -(PRIOR_OUTPUTS * self.theta[-1] + self.least_squares * np.exp(-self.theta[-1])) / 2

    def forecasts(self, design: Design) -> np.ndarray:
        means = self._means(design)
        return np.stack(np.broadcast_arrays(means, self._deviations), axis=1)

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import ndtr

        scores = (y[:, None] - self._means(design)) / self._deviations
        return ndtr(scores), ndtr(-scores)

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(in_states(self._means(design), states), self._deviations[states])

    def predictors(self) -> Iterator[tuple[str, np.ndarray]]:
        coefficients = self.scale * self.coefficients[:, :, 0]
        coefficients[:, 0] += self.centre
        yield "mean", coefficients

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "mean", self._means(self.typical_design)

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "sd", self._deviations

    def _means(self, design: Design) -> np.ndarray:
        return self.centre + self.scale * design.times(self.coefficients[:, :, 0])

    @property
    def _deviations(self) -> np.ndarray:
        return self.scale * np.exp(self.theta[-1] / 2)


def jittered(products: np.ndarray) -> np.ndarray:
    """(contexts, features, features, states) weighted sums of squares, made invertible."""
    return products + np.eye(products.shape[1])[..., None] * _JITTER * (1 + products[:, :1, :1])


@over_rows
def _score(
    n: Any,
    n_rows: Any,
    y: Array,
    rows: Array,
    means: Array,
    peak: Array,
    sharpness: Array,
    logs: Array,
) -> None:
    """One pass, where NumPy would take five."""
    for i in each(n_rows):
        value, own = y.in_lanes(1)[i].spread_to(logs), means.at(rows[i] * n)
        for k in covering(n, logs.lanes):
            residual = value - own.at(k)[0]
            logs.at(i * n + k)[0] = peak.at(k)[0] - sharpness.at(k)[0] * (residual * residual)


@kernel
def _add_moments(
    y: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    gamma: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(y)):
        value, row = y[i], rows[i]
        for k in range(gamma.shape[1]):
            weight, residual = gamma[i, k], value - means[row, k]
            weights[row, k] += weight
            residuals[row, k] += weight * residual
            squares[row, k] += weight * residual * residual
