"""How a model's features become its answer. A new kind of output is one class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.symbols import Symbol
from latchhmm.hmm.emissions import Categorical, Emission
from latchhmm.hmm.emissions.base import expected_rows
from latchhmm.hmm.emissions.categorical import drawn_symbols
from latchhmm.hmm.observations import Observations, with_known_states


class Residuals(NamedTuple):
    """Each is weighted."""

    losses: np.ndarray  # (rows,)
    first: np.ndarray  # (scores, rows): the derivatives of the loss by each score
    second: np.ndarray  # (scores, rows)


class Output(ABC):
    """The methods after `read` serve models with an output at every step."""

    is_exact: ClassVar[bool] = False  # whether it is a mixture over the states of one block
    is_number: ClassVar[bool] = False  # whether the answer is a number, and not classes
    least: ClassVar[float | None] = None  # below which such a number never falls

    @property
    @abstractmethod
    def n_contexts(self) -> int: ...

    @abstractmethod
    def read(self, features: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        """(rows, outputs), from (rows, features): the probability of each state of each block,
        and then whether each rule holds. Without `contexts`, every row is in the first."""

    def emissions(self, symbols: tuple[Symbol, ...]) -> tuple[Emission, ...]:
        """What comes out at a step. Unless it is a regression, it has no parameters."""
        return (Categorical("y", symbols, self.n_contexts, 1, np.zeros((0, 0))),)

    def log_likelihoods(self, data: Observations) -> tuple[np.ndarray, np.ndarray]:
        """If `is_exact`: each step's row, or ABSENT, of (rows, states) log p(outputs | state)."""
        raise NotImplementedError

    def forecasts(self, features: np.ndarray, data: Observations) -> list[np.ndarray]:
        """For each emission, (steps, its `forecast_names`), from (steps, features)."""
        return [self.read(features, data.contexts(self.n_contexts - 1))]

    @abstractmethod
    def sample(
        self, states: np.ndarray, data: Observations, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """For each emission, a draw at each step, from (steps, blocks) positions among features."""

    @abstractmethod
    def by_joint_state(self, first_state: np.ndarray, n_inputs: int) -> Any:
        """(inputs, joint states, `forecast_names`), or a tuple of those for several emissions."""


@dataclass(frozen=True, eq=False)
class TableOutput(Output):
    """The paper's output, for a model of one block: p(y) = sum_s p(s) table[context, s, y]."""

    table: np.ndarray  # (contexts, states, outputs)

    is_exact = True

    @property
    def n_contexts(self) -> int:
        return len(self.table)

    @property
    def by_feature(self) -> np.ndarray:
        """(contexts, features, outputs): what each feature gives."""
        return self.table

    def read(self, features: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        return expected_rows(features, contexts, self.table)

    def log_likelihoods(self, data: Observations) -> tuple[np.ndarray, np.ndarray]:
        _, n_states, n_outputs = self.table.shape
        (y,), contexts = data.outputs, data.contexts(self.n_contexts - 1)
        with np.errstate(divide="ignore"):
            logs = np.log(self.table.transpose(0, 2, 1).reshape(-1, n_states))
        return with_known_states(np.where(y == ABSENT, y, contexts * n_outputs + y), logs, data)

    def sample(
        self, states: np.ndarray, data: Observations, rng: np.random.Generator
    ) -> list[np.ndarray]:
        return [drawn_symbols(self.table[data.inputs, states[:, 0]], rng)]

    def by_joint_state(self, first_state: np.ndarray, n_inputs: int) -> Any:
        return self.table[:n_inputs].copy()


@dataclass(frozen=True, eq=False)
class AdditiveOutput(Output):
    """p(y) = softmax(bias[context] + sum_f feature_f weights[context, f]).

    In learning, its coefficients are (1 + features, scores), the bias first. Two classes need one
    score, the second's, and more need one each.
    """

    bias: np.ndarray  # (contexts, outputs)
    weights: np.ndarray  # (contexts, features, outputs)

    @property
    def n_contexts(self) -> int:
        return len(self.bias)

    @property
    def by_feature(self) -> np.ndarray:
        """(contexts, features, outputs): what each feature adds to the scores."""
        return self.weights

    def read(self, features: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        bias = self.bias[0 if contexts is None else contexts]
        return self.link(bias + expected_rows(features, contexts, self.weights))

    def sample(
        self, states: np.ndarray, data: Observations, rng: np.random.Generator
    ) -> list[np.ndarray]:
        added = (self.weights[data.inputs, of_block] for of_block in states.T)
        return [drawn_symbols(self.link(sum(added, self.bias[data.inputs])), rng)]

    def by_joint_state(self, first_state: np.ndarray, n_inputs: int) -> Any:
        scores, n_outputs = self.bias[:n_inputs, None], self.bias.shape[1]
        for weights in np.split(self.weights[:n_inputs], first_state[1:], axis=1)[:-1]:
            scores = (scores[:, :, None] + weights[:, None]).reshape(n_inputs, -1, n_outputs)
        return self.link(scores.reshape(-1, n_outputs)).reshape(scores.shape)

    @staticmethod
    def link(scores: np.ndarray) -> np.ndarray:
        """From (rows, outputs) scores to the answer."""
        return softmax(scores)

    @staticmethod
    def residuals(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Residuals:
        """Of the log-loss in nats, for (scores, rows)."""
        if len(scores) == 1:
            (score,), truth = scores, targets == 1
            odds = np.exp(-abs(score))
            unlikelier = odds / (1 + odds)
            p = np.where(score > 0, 1 - unlikelier, unlikelier)[None]
            losses = np.log1p(odds) + abs(score) * (truth != (score > 0))
        else:
            shifted, truth = scores - scores.max(axis=0), np.arange(len(scores))[:, None] == targets
            total = (p := np.exp(shifted)).sum(axis=0)
            p /= total
            losses = np.log(total) - shifted[targets, np.arange(len(targets))]
        return Residuals(weights * losses, weights * (p - truth), weights * p * (1 - p))


class NumberOutput(AdditiveOutput):
    """A number: the bias, plus the weights of the features. It has one output."""

    is_number = True

    @staticmethod
    def link(scores: np.ndarray) -> np.ndarray:
        return scores

    @staticmethod
    def residuals(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Residuals:
        """Of half the squared error, which is in nats if the errors have a variance of 1."""
        errors = scores - targets
        return Residuals(weights * errors[0] ** 2 / 2, weights * errors, weights[None])


class DurationOutput(NumberOutput):
    """Seconds still to come. Rules that subtract can add up to less than none."""

    least = 0.0

    @staticmethod
    def link(scores: np.ndarray) -> np.ndarray:
        return np.maximum(scores, 0.0)


def softmax(logits: np.ndarray) -> np.ndarray:
    by_output = np.array(logits.T, order="C")  # NumPy reduces slowly over a short last axis.
    by_output -= by_output.max(axis=0)
    np.exp(by_output, out=by_output)
    by_output /= by_output.sum(axis=0)
    return np.ascontiguousarray(by_output.T)
