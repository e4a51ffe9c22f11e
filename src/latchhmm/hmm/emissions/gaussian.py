"""A real number, with a mean that is linear in the covariates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from latchhmm.errors import InputError
from latchhmm.hmm.emissions.base import Emission, Estimate, Statistics, named, solved
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.jit import kernel
from latchhmm.jit.codegen import Array, covering, each, over_rows

_PRIOR_OUTPUTS = 1e-3  # The prior's weight, which decides the variance of a state that is empty.
_JITTER = 1e-9  # of the information, for a context that is empty or covariates that are collinear


@dataclass(frozen=True, eq=False)
class Gaussian(Emission):
    """`theta` is for standard scores, and ends in the log of a variance that contexts share.

    The prior adds `least_squares` to each state's sum of squares, so no variance can collapse
    onto one output or a run of equal ones.
    """

    kind = "gaussian"

    centre: float
    scale: float
    least_squares: float

    @classmethod
    def constants(cls, y: np.ndarray) -> dict[str, float]:
        # The small steps from one output to the next show the noise, or the rounding, within a
        # state. The spread of all outputs would swamp states that are narrow and far apart.
        scale = float(y.std()) if np.ptp(y) else 1.0
        steps = abs(np.diff(y)) / scale
        small = np.quantile(steps[steps > 0], 0.1) if steps.any() else 1.0
        least_squares = 0.1 * max(float(small), 1e-6) ** 2
        return {"centre": float(y.mean()), "scale": scale, "least_squares": least_squares}

    def check(self) -> None:
        if not (self.scale > 0 and self.least_squares > 0 and abs(self.theta[-1]).max() < 700):
            raise InputError(f"the variances of {self.name!r} must be positive and finite")

    @property
    def n_parameters(self) -> int:
        return super().n_parameters + 1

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
        return Statistics(np.vstack([of_means, of_variance]), design.outer_sums(weights))

    def maximise(self, statistics: Statistics) -> np.ndarray:
        gradient, products = statistics
        variance, weight = np.exp(self.theta[-1]), products[:, 0, 0].sum(axis=0)
        sums = (gradient[:-1] * variance).reshape(self.n_contexts, self.n_features, -1)
        jitter = np.eye(self.n_features)[..., None] * _JITTER * (1 + products[:, :1, :1])
        step = solved(products + jitter, sums)
        squares = (2 * gradient[-1] + weight) * variance - (step * sums).sum(axis=(0, 1))
        variance = (np.maximum(squares, 0) + self.least_squares) / (weight + _PRIOR_OUTPUTS)
        return np.vstack([self.theta[:-1] + step.reshape(-1, len(weight)), np.log(variance)])

    def log_prior(self) -> np.ndarray:
        return -(_PRIOR_OUTPUTS * self.theta[-1] + self.least_squares * np.exp(-self.theta[-1])) / 2

    def forecasts(self, design: Design) -> np.ndarray:
        means = self.centre + self.scale * design.times(self.coefficients[:, :, 0])
        return np.stack(np.broadcast_arrays(means, self._deviations), axis=1)

    def sample(self, forecasts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(*forecasts.T)

    def estimates(self, covariates: Covariates) -> Iterator[Estimate]:
        coefficients = self.scale * self.coefficients[:, :, 0]
        coefficients[:, 0] += self.centre
        if covariates.names:
            yield from named(coefficients, covariates, "mean")
        else:
            yield from (Estimate(c, "mean", means) for c, (means,) in enumerate(coefficients))
        yield Estimate(None, "sd", self._deviations)

    @property
    def _deviations(self) -> np.ndarray:
        return self.scale * np.exp(self.theta[-1] / 2)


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
