"""What Baum-Welch, the queries and the model file ask of an emission."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.emissions.design import Covariates, Design

# The precision of a normal prior on each slope. It keeps one finite where a covariate separates
# the outcomes, and moves a likelihood by next to nothing.
RIDGE = 1e-4
LARGEST = 1e100  # of an output or a covariate, so that sums of squares cannot overflow


class Statistics(NamedTuple):
    """All that an M-step sees of the data. Those of disjoint data add up."""

    gradient: np.ndarray  # like `theta`: of the expected log-likelihood
    information: np.ndarray  # (contexts, ..., states): its curvature, in the emission's own form

    def plus(self, other: "Statistics") -> "Statistics":
        return Statistics(self.gradient + other.gradient, self.information + other.information)


class Estimate(NamedTuple):
    """A parameter as a user would name it."""

    context: int | None  # None for one that all contexts share
    name: str
    values: np.ndarray  # (states,)
    term: str | None = None  # of a linear predictor: "intercept", or a covariate


@dataclass(frozen=True, eq=False)
class Emission(ABC):
    """One output, as a generalised linear model for each context and state.

    States never interact here, so the states of several restarts are simply more columns. The
    fields are what a model file keeps, and a subclass's own are floats.
    """

    kind: ClassVar[str]

    name: str
    symbols: tuple[Symbol, ...]  # what an output's codes stand for; none for a number
    n_contexts: int
    n_features: int
    theta: np.ndarray  # (parameters, states): any real numbers, the coefficients first

    @classmethod
    def constants(cls, y: np.ndarray) -> dict[str, Any]:
        """A subclass's own fields, from the outputs of training."""
        return {}

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        """Which of these numbers cannot be outputs, and what they should be."""
        return abs(y) > LARGEST, f"a number that is not too large, within {LARGEST:g} of 0"

    def check(self) -> None:  # noqa: B027
        """Raise InputError if a subclass's own fields, as read from a file, make no sense."""

    @property
    def n_predictors(self) -> int:
        """The linear functions of the features that each state has."""
        return 1

    @property
    def n_parameters(self) -> int:
        """Of each state."""
        return self.n_contexts * self.n_features * self.n_predictors

    @property
    def coefficients(self) -> np.ndarray:
        """(contexts, features, predictors, states): a view of `theta`."""
        shape = self.n_contexts, self.n_features, self.n_predictors
        return self.theta[: math.prod(shape)].reshape(*shape, self.theta.shape[1])

    @property
    def typical_design(self) -> Design:
        """A row for each context, with every covariate at its mean."""
        features = np.eye(1, self.n_features).repeat(self.n_contexts, axis=0)
        return Design(np.arange(self.n_contexts, dtype=np.int32), features, self.n_contexts)

    def having(self, theta: np.ndarray) -> Self:
        return replace(self, theta=theta)

    def blank(self, n_states: int) -> Self:
        return self.having(np.zeros((self.n_parameters, n_states)))

    def in_contexts(self, contexts: np.ndarray) -> Self:
        """With a context for each of `contexts`, which are copies of its own."""
        rows = np.arange(len(self.theta))
        own, shared = np.split(rows, [self.coefficients[..., 0].size])
        rows = np.append(own.reshape(self.n_contexts, -1)[contexts], shared)
        return replace(self, n_contexts=len(contexts), theta=self.theta[rows])

    @abstractmethod
    def log_likelihoods(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, Any]:
        """(rows, states) log p(y | state), and whatever saves `statistics` some work."""

    @abstractmethod
    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, worked: Any
    ) -> Statistics:
        """Of outputs that belong to each state with the (rows, states) weights `gamma`."""

    @abstractmethod
    def maximise(self, statistics: Statistics) -> np.ndarray:
        """The M-step's `theta`: the maximum where it has a closed form, or else a step uphill."""

    @abstractmethod
    def log_prior(self) -> np.ndarray:
        """(states,)"""

    @property
    def forecast_names(self) -> tuple[Symbol, ...]:
        return "mean", "sd"

    @abstractmethod
    def forecasts(self, design: Design) -> np.ndarray:
        """(rows, `forecast_names`, states)"""

    def mixed(self, design: Design, states: np.ndarray) -> np.ndarray:
        """(rows, `forecast_names`), where each row's state has the given probabilities."""
        means, deviations = self.forecasts(design).transpose(1, 0, 2)
        mean = (states * means).sum(axis=1, keepdims=True)
        variance = (states * (deviations**2 + (means - mean) ** 2)).sum(axis=1, keepdims=True)
        return np.hstack([mean, np.sqrt(variance)])

    def predictions(self, forecasts: np.ndarray) -> np.ndarray:
        """(rows,): the best guess from each of (rows, `forecast_names`)."""
        return forecasts[:, 0]

    @abstractmethod
    def sample(self, forecasts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(rows,): a draw from each of one state's (rows, `forecast_names`)."""

    @abstractmethod
    def estimates(self, covariates: Covariates) -> Iterator[Estimate]: ...


def named(coefficients: np.ndarray, covariates: Covariates, of: str) -> Iterator[Estimate]:
    """The (contexts, features, states) coefficients of one predictor, in the covariates' units."""
    for context, rows in enumerate(covariates.in_own_units(coefficients)):
        for name, values in zip(("intercept", *covariates.names), rows, strict=True):
            yield Estimate(context, of, values, name)


def solved(information: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Newton's step, from (contexts, n, n, states) and (contexts, n, states)."""
    right = gradient.transpose(0, 2, 1)[..., None]
    return np.linalg.solve(information.transpose(0, 3, 1, 2), right)[..., 0].transpose(0, 2, 1)


def damped_step(information: np.ndarray, gradient: np.ndarray, now: np.ndarray) -> np.ndarray:
    """As `solved`, but never far beyond the size of the coefficients `now`. Newton's own step
    is huge wherever the curvature has died away, as it does at a probability near 0 or 1."""
    longest = 2 + np.linalg.norm(now, axis=1) / 2
    damping = RIDGE + np.linalg.norm(gradient, axis=1) / longest
    return solved(information + np.eye(now.shape[1])[..., None] * damping[:, None, None], gradient)
