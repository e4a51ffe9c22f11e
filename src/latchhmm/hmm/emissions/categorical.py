"""One of some symbols, through a softmax. It serves as an output, and as a component's move."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.symbols import Symbol, plain
from latchhmm.errors import InputError
from latchhmm.hmm.emissions.base import (
    NO_PARAMETERS,
    RIDGE,
    Emission,
    Statistics,
    expected_rows,
    in_states,
)
from latchhmm.hmm.emissions.design import Design
from latchhmm.hmm.emissions.exponential import LEAST_LOG, exponentials

# Each symbol counts as seen this often, with the covariates at their means. That leaves none
# impossible, and costs a likelihood about this much for each probability that would be zero.
PSEUDO_COUNT = 1e-4


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """The predictors are the log-odds of each later symbol against the first."""

    kind = "categorical"

    # (contexts, symbols, states), unless all are. What is not possible stays so in training.
    possible: np.ndarray | None = field(default=None, kw_only=True)

    @classmethod
    def entered(cls, name: str, n_states: int, probabilities: Any, symbols: Any = None) -> Self:
        if symbols is None:
            symbols = range(np.array(probabilities, object, ndmin=1).shape[-1])
        symbols = entered_symbols(symbols, "symbols")
        table = entered_distributions(probabilities, "probabilities", (n_states, len(symbols)))
        return cls(name, symbols, 1, 1, NO_PARAMETERS).with_exact_table(table.T[None])

    @classmethod
    def regressors(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {}

    def with_table(self, table: np.ndarray) -> Self:
        """With these (contexts, symbols, states) probabilities, whatever the covariates."""
        new = self.blank(table.shape[2])
        new.coefficients[:, 0] = new._odds(np.log(np.maximum(table, np.exp(LEAST_LOG / 2))))
        return new

    def with_exact_table(self, table: np.ndarray) -> Self:
        """The same, where a zero is not possible."""
        return replace(self, possible=None if table.all() else table > 0).with_table(table)

    def with_room_for(self, y: np.ndarray, symbols: tuple[Symbol, ...]) -> Self:
        """The new symbols start unlikely."""
        possible = self.possible
        if possible is not None:
            more = (0, 0), (0, len(symbols) - len(self.symbols)), (0, 0)
            possible = np.pad(possible, more, constant_values=True)
        new = replace(self, symbols=symbols, possible=possible).blank(self.theta.shape[1])
        new.coefficients[:, 0] = np.log(PSEUDO_COUNT)
        new.coefficients[:, :, : self.n_predictors] = self.coefficients
        return new

    def in_contexts(self, contexts: np.ndarray) -> Self:
        possible = None if self.possible is None else self.possible[contexts]
        return replace(super().in_contexts(contexts), possible=possible)

    def n_free(self, n_contexts: int, n_states: int) -> int:
        n_closed = 0 if self.possible is None else int((~self.possible[:n_contexts]).sum())
        return super().n_free(n_contexts, n_states) - n_closed * self.n_features

    @property
    def is_table(self) -> bool:
        """Whether the M-step only has to count."""
        return self.n_features == 1 and self.ties.basis is None

    @property
    def n_predictors(self) -> int:
        return len(self.symbols) - 1

    @property
    def pseudo_counts(self) -> Any:
        """One number, or (contexts, symbols, states)."""
        return PSEUDO_COUNT

    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        if self.n_features == 1:
            return self._typical[1][y, design.contexts], None
        probabilities, logits, totals = self._softmax(design)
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
        if self.is_table:
            return Statistics(gradient, design.sums(totals))
        shape = self.n_features, self.n_predictors
        information = np.empty((self.n_contexts, *shape, *shape, totals.shape[1]))
        for j, is_same in enumerate(np.eye(self.n_predictors)[..., None]):
            information[:, :, j] = design.outer_sums(expected[:, j, None] * (is_same - p))
        return Statistics(gradient, information)

    def maximise(self, statistics: Statistics) -> np.ndarray:
        now, p = self.coefficients, self._typical[0].transpose(1, 0, 2)
        gradient, information = statistics.gradient.reshape(now.shape), statistics.information
        if self.is_table:
            excess = np.concatenate([-gradient.sum(axis=2), gradient[:, 0]], axis=1)
            logs = np.log(np.maximum(information * p + excess, 0) + self.pseudo_counts)
            return self._odds(logs).reshape(self.theta.shape)
        design = self.typical_design
        prior = self.statistics_of_counts(design, np.where(p > 0, self.pseudo_counts, 0), p)
        gradient = gradient + prior.gradient.reshape(now.shape)
        gradient[:, 1:] -= RIDGE * now[:, 1:]
        shape = self.n_contexts, self.n_features * self.n_predictors, now.shape[3]
        information = (information + prior.information).reshape(*shape[:2], *shape[1:])
        step = self.damped_step(information, gradient.reshape(shape))
        return self.theta + step.reshape(self.theta.shape)

    def log_prior(self) -> np.ndarray:
        slopes = (self.coefficients[:, 1:] ** 2).sum(axis=(0, 1, 2))
        logs = self._typical[1].transpose(1, 0, 2)
        if self.possible is not None:
            logs = np.where(self._is_possible, logs, 0)
        return (self.pseudo_counts * logs).sum(axis=(0, 1)) - RIDGE / 2 * slopes

    @property
    def forecast_names(self) -> tuple[Symbol, ...]:
        return self.symbols

    def forecasts(self, design: Design) -> np.ndarray:
        if self.n_features == 1:
            return self._typical[0].transpose(1, 0, 2)[design.contexts]
        return self._softmax(design)[0].transpose(1, 0, 2)

    def mixed(self, design: Design, states: np.ndarray) -> np.ndarray:
        rows, design = design.merged()
        table = self.forecasts(design).transpose(0, 2, 1)
        return states @ table[0] if len(table) == 1 else expected_rows(states, rows, table)

    def predictions(self, forecasts: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(forecasts[:, 0]), ABSENT, forecasts.argmax(axis=1))

    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        return symbol_tails(y, self.forecasts(design))

    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return drawn_symbols(in_states(self.forecasts(design), states), rng)

    def predictors(self) -> Iterator[tuple[str, np.ndarray]]:
        for j, symbol in enumerate(self.symbols[1:]):
            yield f"log-odds of {symbol} against {self.symbols[0]}", self.coefficients[:, :, j]

    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        for symbol, by_context in zip(self.symbols, self._typical[0], strict=True):
            yield f"p({symbol})", by_context

    @property
    def _is_possible(self) -> np.ndarray:
        """`possible`, with its states for every run."""
        assert self.possible is not None
        return self.possible.repeat(self.theta.shape[1] // self.possible.shape[2], axis=2)

    @cached_property
    def _typical(self) -> tuple[np.ndarray, np.ndarray]:
        """(symbols, contexts, states) probabilities at the covariates' means, and their logs."""
        probabilities, logits, totals = self._softmax(self.typical_design)
        return probabilities, logits - np.log(totals)

    def _odds(self, logs: np.ndarray) -> np.ndarray:
        """From (contexts, symbols, states) logs of any multiple of the probabilities."""
        if self.possible is not None:  # An impossible symbol is put level with the first possible.
            first = np.take_along_axis(logs, self._is_possible.argmax(axis=1)[:, None], axis=1)
            logs = np.where(self._is_possible, logs, first)
        return logs[:, 1:] - logs[:, :1]

    def _softmax(self, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(symbols, rows, states) probabilities, which are zero only if impossible, and their
        logits, with the (rows, states) totals that normalise those."""
        logits = np.zeros((len(self.symbols), len(design), self.theta.shape[1]))
        logits[1:] = design.times(self.coefficients).transpose(1, 0, 2)
        if self.possible is not None:
            is_impossible = ~self._is_possible[design.contexts].transpose(1, 0, 2)
            logits[is_impossible] = -np.inf
        logits -= logits.max(axis=0)
        probabilities = exponentials(np.maximum(logits, LEAST_LOG))
        if self.possible is not None:
            probabilities[is_impossible] = 0
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        return probabilities, logits, totals


def drawn_symbols(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(rows,), from (rows, symbols)."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)


def symbol_tails(y: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Emission.tails`, from (rows, symbols, ...), with the symbols in their order."""
    below = (1 + np.sign(y[:, None] - np.arange(probabilities.shape[1]))) / 2
    lower, upper = (np.einsum("ry,ry...->r...", own, probabilities) for own in (below, 1 - below))
    return lower, upper


def entered_symbols(given: Any, name: str) -> tuple[Symbol, ...]:
    if not hasattr(given, "__iter__") or isinstance(given, set | frozenset):
        raise InputError(f"{name} must list the symbols in the order of their axis")
    symbols = tuple(map(plain, given))
    if not symbols or len(set(symbols)) < len(symbols):
        raise InputError(f"{name} must name at least one symbol, and none twice")
    return symbols


def entered_distributions(given: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    try:
        array = np.array(given, float, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if array.ndim != len(shape) or not (None in shape or array.shape == shape):
        expected = "(states,)" if None in shape else shape
        raise InputError(f"{name} must have shape {expected}, not {array.shape}")
    totals = array.sum(axis=-1, keepdims=True)
    sound = (array >= 0).all(axis=-1) & (abs(totals[..., 0] - 1) < 1e-5)
    if not sound.all():
        row = np.argwhere(~sound)[0].tolist() if array.ndim > 1 else ""
        raise InputError(f"{name}{row} must hold probabilities that sum to 1")
    # Rows that were rounded, to float32 say, would add their error to the likelihood at each step.
    return np.where(abs(totals - 1) < 1e-14, array, array / totals)
