"""One of some symbols, through a softmax. It serves as an output, and as a component's move."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.emissions.base import RIDGE, Emission, Estimate, Statistics, damped_step, named
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.emissions.exponential import LEAST_LOG, exponentials

# Each symbol counts as seen this often, with the covariates at their means. That leaves none
# impossible, and costs a likelihood about this much for each probability that would be zero.
PSEUDO_COUNT = 1e-4


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """The predictors are the log-odds of each later symbol against the first."""

    kind = "categorical"

    def with_table(self, table: np.ndarray) -> Self:
        """With these (contexts, symbols, states) probabilities, whatever the covariates."""
        logs, new = np.log(np.maximum(table, np.exp(LEAST_LOG / 2))), self.blank(table.shape[2])
        new.coefficients[:, 0] = logs[:, 1:] - logs[:, :1]
        return new

    def with_symbols(self, symbols: tuple[Symbol, ...]) -> Self:
        """With more symbols after its own, which start unlikely."""
        new = replace(self, symbols=symbols).blank(self.theta.shape[1])
        new.coefficients[:, 0] = np.log(PSEUDO_COUNT)
        new.coefficients[:, :, : self.n_predictors] = self.coefficients
        return new

    @property
    def n_predictors(self) -> int:
        return len(self.symbols) - 1

    @property
    def pseudo_counts(self) -> Any:
        """One number, or (contexts, symbols, states)."""
        return PSEUDO_COUNT

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        if self.n_features == 1:
            return self._typical()[1][y, design.contexts], None
        probabilities, logits, totals = _softmax(design.times(self.coefficients))
        return logits[y, np.arange(len(y))] - np.log(totals), probabilities.transpose(1, 0, 2)

    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, probabilities: Any
    ) -> Statistics:
        if self.n_features == 1:  # A table needs no array over rows and symbols at once.
            counts = design.crossed(y, len(self.symbols)).sums(gamma)
            design = self.typical_design
            counts = counts.reshape(self.n_contexts, len(self.symbols), -1)
            return self.statistics_of_counts(design, counts, self.forecasts(design))
        is_later = y[:, None] == np.arange(1, len(self.symbols))
        return self._statistics(design, gamma[:, None] * is_later[..., None], gamma, probabilities)

    def statistics_of_counts(
        self, design: Design, counts: np.ndarray, probabilities: np.ndarray
    ) -> Statistics:
        """From how often each symbol came. Both arrays are (rows, symbols, states)."""
        return self._statistics(design, counts[:, 1:], counts.sum(axis=1), probabilities)

    def _statistics(
        self, design: Design, later: np.ndarray, totals: np.ndarray, probabilities: np.ndarray
    ) -> Statistics:
        p = probabilities[:, 1:]
        expected = totals[:, None] * p
        gradient = design.sums(later - expected).reshape(self.theta.shape)
        if self.n_features == 1:
            return Statistics(gradient, design.sums(totals))
        shape = self.n_features, self.n_predictors
        information = np.empty((self.n_contexts, *shape, *shape, totals.shape[1]))
        for j, is_same in enumerate(np.eye(self.n_predictors)[..., None]):
            information[:, :, j] = design.outer_sums(expected[:, j, None] * (is_same - p))
        return Statistics(gradient, information)

    def maximise(self, statistics: Statistics) -> np.ndarray:
        now, p = self.coefficients, self._typical()[0].transpose(1, 0, 2)
        gradient, information = statistics.gradient.reshape(now.shape), statistics.information
        if self.n_features == 1:
            excess = np.concatenate([-gradient.sum(axis=2), gradient[:, 0]], axis=1)
            logs = np.log(np.maximum(information * p + excess, 0) + self.pseudo_counts)
            return (logs[:, 1:] - logs[:, :1]).reshape(self.theta.shape)
        design = self.typical_design
        prior = self.statistics_of_counts(design, np.full(p.shape, self.pseudo_counts), p)
        gradient = gradient + prior.gradient.reshape(now.shape)
        gradient[:, 1:] -= RIDGE * now[:, 1:]
        shape = self.n_contexts, self.n_features * self.n_predictors, now.shape[3]
        information = (information + prior.information).reshape(*shape[:2], *shape[1:])
        step = damped_step(information, gradient.reshape(shape), now.reshape(shape))
        return self.theta + step.reshape(self.theta.shape)

    def log_prior(self) -> np.ndarray:
        slopes = (self.coefficients[:, 1:] ** 2).sum(axis=(0, 1, 2))
        logs = self._typical()[1].transpose(1, 0, 2)
        return (self.pseudo_counts * logs).sum(axis=(0, 1)) - RIDGE / 2 * slopes

    @property
    def forecast_names(self) -> tuple[Symbol, ...]:
        return self.symbols

    def forecasts(self, design: Design) -> np.ndarray:
        if self.n_features == 1:
            return self._typical()[0].transpose(1, 0, 2)[design.contexts]
        return _softmax(design.times(self.coefficients))[0].transpose(1, 0, 2)

    def mixed(self, design: Design, states: np.ndarray) -> np.ndarray:
        return np.einsum("rys,rs->ry", self.forecasts(design), states)

    def predictions(self, forecasts: np.ndarray) -> np.ndarray:
        return forecasts.argmax(axis=1)

    def sample(self, forecasts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cumulative = forecasts.cumsum(axis=1)
        return (cumulative <= rng.random((len(forecasts), 1)) * cumulative[:, -1:]).sum(axis=1)

    def estimates(self, covariates: Covariates) -> Iterator[Estimate]:
        if covariates.names:
            for j, symbol in enumerate(self.symbols[1:]):
                odds = f"log-odds of {symbol} against {self.symbols[0]}"
                yield from named(self.coefficients[:, :, j], covariates, odds)
        else:
            for symbol, rows in zip(self.symbols, self._typical()[0], strict=True):
                yield from (Estimate(c, f"p({symbol})", values) for c, values in enumerate(rows))

    def _typical(self) -> tuple[np.ndarray, np.ndarray]:
        """(symbols, contexts, states) probabilities at the covariates' means, and their logs."""
        probabilities, logits, totals = _softmax(self.coefficients[:, 0])
        return probabilities, logits - np.log(totals)


def _softmax(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (rows, symbols - 1, states) log-odds: (symbols, rows, states) probabilities, none of
    them zero, and their logits, with the (rows, states) totals that normalise those."""
    logits = np.zeros((odds.shape[1] + 1, len(odds), odds.shape[2]))
    logits[1:] = odds.transpose(1, 0, 2)
    logits -= logits.max(axis=0)
    probabilities = exponentials(np.maximum(logits, LEAST_LOG))
    totals = probabilities.sum(axis=0)
    probabilities /= totals
    return probabilities, logits, totals
