"""A count, with a mean whose logarithm is linear in the covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from latchhmm.hmm.emissions.base import entered_numbers, in_states
from latchhmm.hmm.emissions.design import Design
from latchhmm.hmm.emissions.exponential import exponentials
from latchhmm.hmm.emissions.newton import Derivatives, NewtonEmission


@dataclass(frozen=True, eq=False)
class CountEmission(NewtonEmission):
    most_predictor = 43.0  # NumPy can draw no larger count, and sums of these cannot overflow.

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        return {"offset": float(np.log(max(y.sum(), 1) / len(y)))}

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        return (y < 0) | (np.floor(y) < y) | (y > 2**53), "a count: a whole number from 0 up"

    @classmethod
    def regressors(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {f"log(1 + {columns[0]})": np.log1p(y)}


@dataclass(frozen=True, eq=False)
class Poisson(CountEmission):
    kind = "poisson"
    predictor_name = "log rate"

    @classmethod
    def entered(cls, name: str, n_states: int, rate: Any) -> Self:
        return cls(name, (), 1, 1, np.log([entered_numbers(rate, "rate", (n_states,), True)]), 0.0)

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import gammaln

        log_rates = self.predictor(design)
        rates = exponentials(log_rates)
        return y[:, None] * log_rates - rates - gammaln(y + 1)[:, None], rates

    def derivatives(self, y: np.ndarray, rates: np.ndarray) -> list[Derivatives]:
        return [(y[:, None] - rates, rates)]

    def forecasts(self, design: Design) -> np.ndarray:
        rates = np.exp(self.predictor(design))
        return np.stack([rates, np.sqrt(rates)], axis=1)

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.stats import poisson

        return _tails(poisson(np.exp(self.predictor(design))), y[:, None])

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.exp(in_states(self.predictor(design), states)))

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "rate", np.exp(self.predictor(self.typical_design))


@dataclass(frozen=True, eq=False)
class NegativeBinomial(CountEmission):
    """variance = mean + dispersion * mean^2. Its `concentration`, 1 / dispersion, is the size."""

    kind = "negative_binomial"
    predictor_name = "log mean"
    most_spread = 15.0

    @classmethod
    def entered(cls, name: str, n_states: int, mean: Any, dispersion: Any) -> Self:
        mean = entered_numbers(mean, "mean", (n_states,), True)
        dispersion = entered_numbers(dispersion, "dispersion", (n_states,), True)
        return cls(name, (), 1, 1, np.log([mean, 1 / dispersion]), 0.0)

    @property
    def n_spreads(self) -> int:
        return 1

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        from scipy.special import gammaln

        size, log_odds = self.concentration, self.predictor(design) - np.log(self.concentration)
        odds = exponentials(log_odds)
        log_total = np.log1p(odds)
        counts, places = np.unique(y, return_inverse=True)  # There are few, and gammaln is slow.
        ways = gammaln(counts[:, None] + size) - gammaln(size) - gammaln(counts + 1)[:, None]
        logs = ways[places] + y[:, None] * (log_odds - log_total) - size * log_total
        return logs, (odds, log_total, counts, places)

    def derivatives(self, y: np.ndarray, worked: Any) -> list[Derivatives]:
        from scipy.special import digamma

        (odds, log_total, counts, places), size = worked, self.concentration
        by_mean = (y[:, None] - size * odds) / (1 + odds)
        ways = digamma(counts[:, None] + size) - digamma(size)
        by_size = size * (ways[places] - log_total) - by_mean
        # The size's information has no closed form, but is the mean square of its slope.
        return [(by_mean, size * odds / (1 + odds)), (by_size, by_size**2)]

    def forecasts(self, design: Design) -> np.ndarray:
        means = np.exp(self.predictor(design))
        return np.stack([means, np.sqrt(means + means**2 / self.concentration)], axis=1)

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        from scipy.stats import nbinom

        size, means = self.concentration, np.exp(self.predictor(design))
        return _tails(nbinom(size, size / (size + means)), y[:, None])

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size, means = self.concentration[states], np.exp(in_states(self.predictor(design), states))
        rates = np.minimum(rng.gamma(size, means / size), np.exp(self.most_predictor))
        return rng.poisson(rates)

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "mean", np.exp(self.predictor(self.typical_design))

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        yield "dispersion", 1 / self.concentration


def _tails(distribution: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    half = distribution.pmf(y) / 2
    return distribution.cdf(y - 1) + half, distribution.sf(y) + half
