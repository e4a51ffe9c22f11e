"""A count, with a rate whose logarithm is linear in the covariates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latchhmm.hmm.emissions.base import RIDGE, Emission, Estimate, Statistics, damped_step, named
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.emissions.exponential import exponentials

_MOST_LOG_RATE = 43.0  # NumPy can draw no larger count, and sums of these cannot overflow.


@dataclass(frozen=True, eq=False)
class Poisson(Emission):
    """log rate = `offset` + features @ coefficients, with a ridge on all of them."""

    kind = "poisson"

    offset: float  # the log of the mean count

    @classmethod
    def constants(cls, y: np.ndarray) -> dict[str, float]:
        return {"offset": float(np.log(max(y.sum(), 1) / len(y)))}

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        return (y < 0) | (np.floor(y) < y) | (y > 2**53), "a count: a whole number from 0 up"

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import gammaln

        log_rates = self._log_rates(design)
        rates = exponentials(log_rates)
        return y[:, None] * log_rates - rates - gammaln(y + 1)[:, None], rates

    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, rates: np.ndarray
    ) -> Statistics:
        gradient = design.sums(gamma * (y[:, None] - rates))
        return Statistics(gradient.reshape(self.theta.shape), design.outer_sums(gamma * rates))

    def maximise(self, statistics: Statistics) -> np.ndarray:
        now = self.coefficients[:, :, 0]
        gradient = statistics.gradient.reshape(now.shape) - RIDGE * now
        return (now + damped_step(statistics.information, gradient, now)).reshape(self.theta.shape)

    def log_prior(self) -> np.ndarray:
        return -RIDGE / 2 * (self.theta**2).sum(axis=0)

    def forecasts(self, design: Design) -> np.ndarray:
        rates = np.exp(self._log_rates(design))
        return np.stack([rates, np.sqrt(rates)], axis=1)

    def sample(self, forecasts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(forecasts[:, 0])

    def estimates(self, covariates: Covariates) -> Iterator[Estimate]:
        coefficients = self.coefficients[:, :, 0].copy()
        coefficients[:, 0] += self.offset
        if covariates.names:
            return named(coefficients, covariates, "log rate")
        return (Estimate(c, "rate", np.exp(logs)) for c, (logs,) in enumerate(coefficients))

    def _log_rates(self, design: Design) -> np.ndarray:
        return np.minimum(self.offset + design.times(self.coefficients[:, :, 0]), _MOST_LOG_RATE)
