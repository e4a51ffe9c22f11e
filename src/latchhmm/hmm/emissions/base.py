"""What Baum-Welch, the queries and the model file ask of an emission."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.emissions.ties import Ties
from latchhmm.jit import kernel

# The precision of a normal prior on each slope. It keeps one finite where a covariate separates
# the outcomes, and moves a likelihood by next to nothing.
RIDGE = 1e-4
LARGEST = 1e100  # of an output or a covariate, so that sums of squares cannot overflow
NO_PARAMETERS = np.zeros((0, 0))
# Parameters that were entered have no data to set a prior by. This, of a variance, is next to none.
ENTERED_SQUARES = 1e-6

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e308)]


class Statistics(NamedTuple):
    """All that an M-step sees of the data. Those of disjoint data add up."""

    gradient: np.ndarray  # like `theta`: of the expected log-likelihood
    information: np.ndarray  # (contexts, ..., states): the coefficients' curvature
    others: tuple[np.ndarray, ...] = ()  # whatever else the emission needs

    def plus(self, other: "Statistics") -> "Statistics":
        others = tuple(map(np.add, self.others, other.others))
        information = self.information + other.information
        return Statistics(self.gradient + other.gradient, information, others)


class NamedValues(NamedTuple):
    """A parameter as a user would name it."""

    context: int | None  # None for one that all contexts share
    name: str
    values: np.ndarray  # (states,)
    term: str | None = None  # of a linear predictor: "intercept", or a covariate
    only: np.ndarray | None = None  # (states,) bool, unless every state has it


@dataclass(frozen=True, eq=False)
class Emission(ABC):
    """One output, as a generalised linear model for each context and state.

    States interact only through `ties`, so the states of several restarts are simply more columns.
    A model file keeps a subclass's own fields, and checks them by their types.
    """

    kind: ClassVar[str]
    is_vector: ClassVar[bool] = False  # whether an output is several numbers
    n_fitting_steps: ClassVar[int] = 5  # M-steps that come close to the maximum, from nothing

    name: str
    symbols: tuple[Symbol, ...]  # what an output's codes stand for; none for a number
    n_contexts: int
    n_features: int
    theta: np.ndarray  # (parameters, states): any real numbers; coefficients, spreads, the rest
    ties: Ties = field(default_factory=Ties, kw_only=True)

    @classmethod
    def constants(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, Any]:
        """A subclass's own fields, from the outputs of training and their names."""
        return {}

    @classmethod
    @abstractmethod
    def entered(cls, name: str, n_states: int, *parameters: Any) -> Self:
        """With one context and no covariates. A subclass names its parameters as `estimates` do."""

    @classmethod
    def refuses(cls, y: np.ndarray) -> tuple[np.ndarray, str]:
        """Which of these numbers cannot be outputs, and what they should be."""
        is_large = (y > LARGEST) | (y < -LARGEST)
        return is_large, f"a number that is not too large, within {LARGEST:g} of 0"

    @classmethod
    def regressors(cls, y: np.ndarray, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
        """The covariates that an output gives to later steps, by name. A symbol gives none."""
        return dict(zip(columns, y.reshape(len(y), len(columns)).T, strict=True))

    def check(self) -> None:  # noqa: B027
        """Raise InputError if the fields, as read from a file, do not go together."""

    def bears_on_spread(self, y: np.ndarray) -> np.ndarray:
        """(rows,) bool: which of the outputs that are given `variances` are those of."""
        return np.ones(len(y), bool)

    def is_unseen(self, y: np.ndarray) -> np.ndarray | None:
        """Which numbers it holds to be impossible, only because training had none like them."""
        return None

    def with_room_for(self, y: np.ndarray, symbols: tuple[Symbol, ...]) -> Self:
        """Able to give these outputs too. `symbols` begin with its own."""
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of its values at one step."""
        return (self.name,)

    @property
    def n_predictors(self) -> int:
        """The linear functions of the features that each state has."""
        return 1

    @property
    def n_spreads(self) -> int:
        """The parameters of a state's variance, which its contexts share."""
        return 0

    @property
    def n_coefficients(self) -> int:
        return self.n_contexts * self.n_features * self.n_predictors

    @property
    def n_parameters(self) -> int:
        """Of each state."""
        return self.n_coefficients + self.n_spreads

    def n_free(self, n_contexts: int, n_states: int) -> int:
        """The free parameters of all states, in the first contexts."""
        basis = self.ties.basis
        each = self.n_features * n_states if basis is None else basis.shape[2]
        of_spreads = self.n_spreads * (1 if self.ties.has_one_spread else n_states)
        of_rest = (self.n_parameters - self.n_coefficients - self.n_spreads) * n_states
        return n_contexts * self.n_predictors * each + of_spreads + of_rest

    @property
    def coefficients(self) -> np.ndarray:
        """(contexts, features, predictors, states): a view of `theta`."""
        shape = self.n_contexts, self.n_features, self.n_predictors
        return self.theta[: math.prod(shape)].reshape(*shape, self.theta.shape[1])

    @property
    def spreads(self) -> np.ndarray:
        """(`n_spreads`, states): a view of `theta`."""
        return self.theta[self.n_coefficients :][: self.n_spreads]

    @property
    def variances(self) -> np.ndarray | None:
        """(states,), in any one unit, where a state could gain without bound by shrinking it."""
        return None

    @property
    def typical_design(self) -> Design:
        """A row for each context, with every covariate at its mean."""
        return Design.typical(self.n_contexts, self.n_features)

    def having(self, theta: np.ndarray) -> Self:
        return replace(self, theta=theta)

    def blank(self, n_states: int) -> Self:
        return self.having(np.zeros((self.n_parameters, n_states)))

    def tied(self) -> Self:
        """With the nearest parameters that keep its ties."""
        new = self.having(self.theta.copy())
        new.coefficients[:] = self.ties.projected(self.coefficients)
        if self.ties.has_one_spread and self.n_spreads:
            new.spreads[:] = self.ties.pooled(self.spreads) / self.ties.n_states
        return new

    def in_contexts(self, contexts: np.ndarray) -> Self:
        """With a context for each of `contexts`, which are copies of its own."""
        own, shared = np.split(np.arange(len(self.theta)), [self.n_coefficients])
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

    def damped_step(self, information: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """As `Ties.solved`, but never far beyond the coefficients' own size. Newton's step is huge
        wherever the curvature has died away, as it does at a probability near 0 or 1."""
        longest = 2 + np.linalg.norm(self.coefficients.reshape(gradient.shape), axis=1) / 2
        damping = RIDGE + np.linalg.norm(gradient, axis=1) / longest
        diagonal = np.eye(gradient.shape[1])[..., None] * damping[:, None, None]
        return self.ties.solved(information + diagonal, gradient)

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
        rows, design = design.merged()
        forecasts, moments = np.ascontiguousarray(self.forecasts(design)), np.empty((len(rows), 2))
        _mix(np.ascontiguousarray(states), rows, forecasts, moments)
        return moments

    def deviations(self, forecasts: np.ndarray) -> np.ndarray:
        """The standard deviations in what `mixed` gives."""
        return forecasts[:, 1]

    def predictions(self, forecasts: np.ndarray) -> np.ndarray:
        """The best guess from each row of what `mixed` gives."""
        return forecasts[:, 0]

    def errors(self, forecasts: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.predictions(forecasts) - y

    @abstractmethod
    def tails(self, y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each (rows, states): the probabilities below y and above it, with half of y's own."""

    @abstractmethod
    def sample(self, design: Design, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(rows,): a draw for each row, in its state."""

    @abstractmethod
    def predictors(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each one's name, and its (contexts, features, states) coefficients in the data's unit."""

    @abstractmethod
    def levels(self) -> Iterator[tuple[str, np.ndarray]]:
        """What stands for the predictors where there are no covariates: (contexts, states)."""

    def others(self) -> Iterator[tuple[str, np.ndarray]]:
        """The parameters that contexts share: (states,)."""
        yield from ()

    def estimates(self, covariates: Covariates) -> Iterator[NamedValues]:
        if covariates.names:
            for name, coefficients in self.predictors():
                yield from named(coefficients, covariates, name)
        else:
            for name, by_context in self.levels():
                yield from (NamedValues(c, name, values) for c, values in enumerate(by_context))
        yield from (NamedValues(None, name, values) for name, values in self.others())

    def effects(self, covariates: Covariates) -> Iterator[NamedValues]:
        """If it is additive, what each value of each component adds to each predictor."""
        for name, coefficients in self.predictors() if self.ties.effects is not None else ():
            for estimate in named(coefficients, covariates, f"effect on {name}"):
                by_state = estimate.values.reshape(self.ties.n_states, -1)
                term = estimate.term if covariates.names else None
                added = (by_state - by_state[0]).ravel()
                yield estimate._replace(values=added, term=term, only=self.ties.effects)


def named(coefficients: np.ndarray, covariates: Covariates, of: str) -> Iterator[NamedValues]:
    """The (contexts, features, states) coefficients of one predictor, in the covariates' units."""
    for context, rows in enumerate(covariates.in_own_units(coefficients)):
        for name, values in zip(("intercept", *covariates.names), rows, strict=True):
            yield NamedValues(context, of, values, name)


def least_squares_of(changes: np.ndarray) -> float:
    """What the prior adds to a state's sum of squares, from the changes between outputs.

    The small changes show the noise, or the rounding, within a state. The spread of all outputs
    would swamp states that are narrow and far apart.
    """
    sizes = abs(changes)
    small = np.quantile(sizes[sizes > 0], 0.1) if (sizes > 0).any() else 1.0
    return 0.1 * max(float(small), 1e-6) ** 2


def in_states(values: np.ndarray, states: np.ndarray) -> np.ndarray:
    """From (rows, ..., states), each row's own."""
    return values[np.arange(len(states)), ..., states]


def entered_numbers(
    given: Any, name: str, shape: tuple[int, ...], is_positive: bool = False
) -> np.ndarray:
    """A parameter that the user gave, for each state or once for all."""
    try:
        array = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if array.shape == (*shape, 1):  # as hmmlearn keeps a single feature
        array = array[..., 0]
    if array.shape not in (shape, shape[1:]):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    if not (abs(array) <= LARGEST).all() or (is_positive and not (array >= 1 / LARGEST).all()):
        raise InputError(f"{name} must hold {'positive' if is_positive else 'finite'} numbers")
    return np.broadcast_to(array, shape)


@kernel
def _mix(states: np.ndarray, rows: np.ndarray, forecasts: np.ndarray, moments: np.ndarray) -> None:
    """The mean and deviation of a mixture, from its (rows, 2, states) parts' own."""
    for i in range(len(rows)):
        mean = variance = 0.0
        for s in range(states.shape[1]):
            mean += states[i, s] * forecasts[rows[i], 0, s]
        for s in range(states.shape[1]):
            spread = forecasts[rows[i], 1, s] ** 2 + (forecasts[rows[i], 0, s] - mean) ** 2
            variance += states[i, s] * spread
        moments[i, 0], moments[i, 1] = mean, math.sqrt(variance)


def expected_rows(states: np.ndarray, contexts: np.ndarray | None, table: np.ndarray) -> np.ndarray:
    """result[i] = states[i] @ table[contexts[i]]. Unlike BLAS, it rounds equal rows alike."""
    rows = np.zeros(len(states), np.int64) if contexts is None else contexts.astype(np.int64)
    result = np.zeros((len(states), table.shape[2]))
    _add_rows(np.ascontiguousarray(states), rows, np.ascontiguousarray(table), result)
    return result


@kernel
def _add_rows(
    states: np.ndarray, contexts: np.ndarray, table: np.ndarray, result: np.ndarray
) -> None:
    for i in range(len(states)):
        for s in range(states.shape[1]):
            if states[i, s] != 0:
                for y in range(table.shape[2]):
                    result[i, y] += states[i, s] * table[contexts[i], s, y]
