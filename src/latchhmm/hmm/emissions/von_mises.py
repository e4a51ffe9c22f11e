"""An angle in radians, with a mean direction that is linear in the covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latchhmm.hmm.emissions.base import (
    ENTERED_SQUARES,
    Positive,
    entered_numbers,
    in_states,
    least_squares_of,
)
from latchhmm.hmm.emissions.design import Design
from latchhmm.hmm.emissions.newton import Derivatives, NewtonEmission

_FULL_TURN = 6.3  # 2 pi, however it was rounded


@dataclass(frozen=True, eq=False)
class VonMises(NewtonEmission):
    """Its forecasts are the circular mean, from -pi to pi, and the circular deviation."""

    kind = "von_mises"
    predictor_name = "mean"
    most_spread = 15.0

    least_squares: Positive

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        return {
            "offset": float(np.angle(np.exp(1j * y).sum())),
            "least_squares": least_squares_of(_wrapped(np.diff(y))),
        }

    @classmethod
    def entered(cls, name: str, n_states: int, mean: Any, concentration: Any) -> Self:
        mean = _wrapped(entered_numbers(mean, "mean", (n_states,)))
        kappa = entered_numbers(concentration, "concentration", (n_states,), True)
        least_squares = ENTERED_SQUARES / max(float(kappa.max()), 1)
        return cls(name, (), 1, 1, np.array([mean, np.log(kappa)]), 0.0, least_squares)

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        return abs(y) > _FULL_TURN, "an angle in radians, from -2 pi to 2 pi"

    @classmethod
    def regressors(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {f"cos({columns[0]})": np.cos(y), f"sin({columns[0]})": np.sin(y)}

    @property
    def n_spreads(self) -> int:
        return 1

    @property
    def prior_squares(self) -> float:
        return self.least_squares

    @property
    def variances(self) -> np.ndarray:
        return 1 / np.maximum(self.concentration, 0.5)  # No angle is wider than a uniform one.

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        from scipy.special import i0e

        (rows, design), kappa = design.merged(), self.concentration
        turns = np.exp(1j * y)[:, None] * np.exp(-1j * self.predictor(design))[rows]
        return kappa * (turns.real - 1) - np.log(2 * np.pi * i0e(kappa)), turns

    def derivatives(self, y: np.ndarray, turns: np.ndarray) -> list[Derivatives]:
        kappa, length = self.concentration, self._resultant_length
        # The expected curvature would vanish with a concentration that is still far too low.
        by_mean = kappa * turns.imag, kappa * np.maximum(length, 0.2)
        variance = 1 - length**2 - length / kappa
        return [by_mean, (kappa * (turns.real - length), kappa**2 * variance)]

    def forecasts(self, design: Design) -> np.ndarray:
        return _mean_and_deviation(self._resultants(design))

    def mixed(self, design: Design, states: np.ndarray) -> np.ndarray:
        return _mean_and_deviation((states * self._resultants(design)).sum(axis=1))

    def errors(self, forecasts: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _wrapped(super().errors(forecasts, y))

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """From -pi and up to pi. An angle of exactly pi, a straight turn back, is at no extreme."""
        from scipy.stats import vonmises

        angles = np.clip(_wrapped(y), 1e-3 - np.pi, np.pi - 1e-3)[:, None]
        cdf = vonmises(self.concentration, _wrapped(self.predictor(design))).cdf
        return cdf(angles) - cdf(-np.pi), cdf(np.pi) - cdf(angles)

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = in_states(self.predictor(design), states)
        return _wrapped(rng.vonmises(means, self.concentration[states]))

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "mean", _wrapped(self.predictor(self.typical_design))

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "concentration", self.concentration

    @property
    def _resultant_length(self) -> np.ndarray:
        """(states,): the expected cosine of the distance from the mean."""
        from scipy.special import i0e, i1e

        return i1e(self.concentration) / i0e(self.concentration)

    def _resultants(self, design: Design) -> np.ndarray:
        return self._resultant_length * np.exp(1j * self.predictor(design))


def _mean_and_deviation(resultants: np.ndarray) -> np.ndarray:
    lengths = np.clip(abs(resultants), 1e-300, 1)
    return np.stack([np.angle(resultants), np.sqrt(-2 * np.log(lengths))], axis=1)


def _wrapped(angles: np.ndarray) -> np.ndarray:
    """From just above -pi, up to pi."""
    return np.pi - (np.pi - angles) % (2 * np.pi)
