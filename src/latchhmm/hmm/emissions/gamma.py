"""A positive number, with a mean whose logarithm is linear in the covariates, or else zero."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm.emissions.base import (
    ENTERED_SQUARES,
    LARGEST,
    Positive,
    entered_numbers,
    in_states,
    least_squares_of,
)
from latchhmm.hmm.emissions.design import Design
from latchhmm.hmm.emissions.exponential import exponentials
from latchhmm.hmm.emissions.newton import Derivatives, NewtonEmission

_NEW_ZEROS = -5.0  # The log-odds of a zero, when the first one turns up.
_MOST_LOG_RATIO = 300.0  # of an output to its mean, so that no product overflows


@dataclass(frozen=True, eq=False)
class Gamma(NewtonEmission):
    """Its `concentration` is the shape. With `has_zeros`, `theta` ends in the log-odds of a zero,
    and the mean and the shape are those of the other outputs."""

    kind = "gamma"
    predictor_name = "log mean"
    most_predictor = 240.0

    least_squares: Positive  # of the logarithms
    has_zeros: bool

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        if not (positive := y[y > 0]).size:
            raise InputError(f"the gamma output {columns[0]!r} is 0 at every step")
        return {
            "offset": float(np.log(positive.mean())),
            "least_squares": least_squares_of(np.diff(np.log(positive))),
            "has_zeros": len(positive) < len(y),
        }

    @classmethod
    def entered(cls, name: str, n_states: int, mean: Any, sd: Any, zero_mass: Any = None) -> Self:
        mean = entered_numbers(mean, "mean", (n_states,), True)
        log_shapes = 2 * np.log(mean / entered_numbers(sd, "sd", (n_states,), True))
        rows = [np.log(mean), log_shapes]
        if zero_mass is not None:
            mass = entered_numbers(zero_mass, "zero_mass", (n_states,))
            if ((mass < 0) | (mass >= 1)).any():
                raise InputError("zero_mass must hold probabilities below 1")
            rows.append(np.log(np.maximum(mass, 1 / LARGEST) / (1 - mass)))
        least_squares = ENTERED_SQUARES * float(np.exp(-log_shapes.max()))
        return cls(name, (), 1, 1, np.array(rows), 0.0, least_squares, zero_mass is not None)

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        return (y < 0) | (y > LARGEST), f"a number from 0 up to {LARGEST:g}"

    @classmethod
    def regressors(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {f"log(1 + {columns[0]})": np.log1p(y)}

    def bears_on_spread(self, y: np.ndarray) -> np.ndarray:
        return y > 0

    def is_unseen(self, y: np.ndarray) -> np.ndarray | None:
        return None if self.has_zeros else y == 0

    def with_room_for(self, y: np.ndarray, symbols: tuple[Symbol, ...]) -> Self:
        if self.has_zeros or not (y == 0).any():
            return self
        theta = np.vstack([self.theta, np.full(self.theta.shape[1], _NEW_ZEROS)])
        return replace(self, theta=theta, has_zeros=True)

    @property
    def n_spreads(self) -> int:
        return 1

    @property
    def n_parameters(self) -> int:
        return super().n_parameters + (1 if self.has_zeros else 0)

    @property
    def prior_squares(self) -> float:
        return self.least_squares

    @property
    def variances(self) -> np.ndarray:
        return 1 / self.concentration

    @property
    def zero_mass(self) -> np.ndarray:
        """(states,)"""
        if not self.has_zeros:
            return np.zeros(self.theta.shape[1])
        return np.exp(-np.logaddexp(0, -self.theta[-1]))

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        from scipy.special import gammaln

        shape, log_y = self.concentration, np.log(np.where(y > 0, y, 1))[:, None]
        log_ratios = np.minimum(log_y - self.predictor(design), _MOST_LOG_RATIO)
        ratios = exponentials(log_ratios)
        logs = shape * (log_ratios - ratios) + (shape * np.log(shape) - gammaln(shape)) - log_y
        if self.has_zeros:
            logs -= np.logaddexp(0, self.theta[-1])
            logs[y == 0] = -np.logaddexp(0, -self.theta[-1])
        return logs, (ratios, log_ratios)

    def derivatives(self, y: np.ndarray, worked: Any) -> list[Derivatives]:
        from scipy.special import digamma, zeta

        (ratios, log_ratios), shape, is_zero = worked, self.concentration, y[:, None] == 0
        weights = np.where(is_zero, 0.0, shape)
        # Between the expected curvature and the observed, a step is close to log(y / mean).
        by_mean = weights * (ratios - 1), weights * (ratios + 1) / 2
        by_shape = (
            weights * (np.log(shape) - digamma(shape) + 1 + log_ratios - ratios),
            weights * (shape * zeta(2, shape) - 1),
        )
        if not self.has_zeros:
            return [by_mean, by_shape]
        mass = self.zero_mass
        return [by_mean, by_shape, (is_zero - mass, mass * (1 - mass))]

    def forecasts(self, design: Design) -> np.ndarray:
        means, zero = np.exp(self.predictor(design)), self.zero_mass
        spread = np.sqrt((1 - zero) * (1 / self.concentration + zero))
        return np.stack([(1 - zero) * means, spread * means], axis=1)

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import gammainc, gammaincc

        shape, zero = self.concentration, self.zero_mass
        scaled = y[:, None] * shape * np.exp(-self.predictor(design))
        half = np.where(y[:, None] == 0, zero / 2, 0)
        below = zero - half + (1 - zero) * gammainc(shape, scaled)
        return below, half + (1 - zero) * gammaincc(shape, scaled)

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shape, means = self.concentration[states], np.exp(in_states(self.predictor(design), states))
        positive = np.maximum(rng.gamma(shape, means / shape), 1e-300)
        return np.where(rng.random(len(states)) < self.zero_mass[states], 0.0, positive)

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        means = np.exp(self.predictor(self.typical_design))
        yield "mean", means
        yield "sd", means / np.sqrt(self.concentration)

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "shape", self.concentration
        if self.has_zeros:
            yield "zero_mass", self.zero_mass
