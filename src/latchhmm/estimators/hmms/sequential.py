"""What can be asked of any fitted model with outputs at every step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypedDict, Unpack

import numpy as np

from latchhmm.data import arguments
from latchhmm.data.events import Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.estimators.base import Estimator
from latchhmm.estimators.hmms import coding
from latchhmm.estimators.hmms.observing import Arguments
from latchhmm.hmm import dense, estimates
from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.inference.approximate import Approximate
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.inference.generating import sample_outputs
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations
from latchhmm.hmm.regression import has_regressions
from latchhmm.workers import Workers


class Covariates(TypedDict, total=False):
    """For each sequence, (steps, columns). A model needs those that it was fitted with."""

    transition_covariates: Any
    emission_covariates: Any


class SequenceQueries(Estimator[SequenceModel]):
    """X is a list of sequences of symbols, or None. `Y[i][t]` is the output at step t, or None.

    With several emissions, an output is a tuple, and so is whatever describes one.

    A sequence with an output that the model holds to be impossible, such as a symbol that
    training never had, has a log-likelihood of -inf. The other methods pass over that output.
    """

    n_jobs: int | None
    random_state: Any

    @property
    def input_symbols_(self) -> list[Symbol]:
        symbols = self._fitted().input_symbols
        return [] if symbols == NO_INPUTS else list(symbols)

    @property
    def output_symbols_(self) -> Any:
        """The columns of `predict_proba`."""
        return _one_or_all([list(part.forecast_names) for part in self._emissions()])

    @property
    def n_states_(self) -> int:
        """The joint states of all components."""
        return dense.n_joint_states(self._fitted())

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the model's shape, whether or not pruning set them to zero."""
        return estimates.n_parameters(self._fitted())

    def predict(self, X: Any, Y: Any = None, **covariates: Unpack[Covariates]) -> list[list[Any]]:
        """The likeliest symbol, or the expected number, at each step: see `predict_proba`."""
        data, forecasts = self._forecasts(X, Y, covariates)
        pairs = zip(self._emissions(), forecasts, strict=True)
        return self._named([part.predictions(own) for part, own in pairs], data)

    def predict_proba(self, X: Any, Y: Any = None, **covariates: Unpack[Covariates]) -> list[Any]:
        """For each sequence, (steps, outputs): p(y_t | inputs up to t, and any Y before t).

        For a number, the two columns are that distribution's mean and standard deviation.
        """
        data, forecasts = self._forecasts(X, Y, covariates)
        return [_one_or_all(own) for own in zip(*map(data.split, forecasts), strict=True)]

    def log_likelihood(self, X: Any, Y: Any, **covariates: Unpack[Covariates]) -> np.ndarray:
        """(sequences,): log p(outputs | inputs), in nats."""
        return self._scored(X, Y, covariates)[0]

    def score(self, X: Any, y: Any, **covariates: Unpack[Covariates]) -> float:
        """The log-likelihood for each step with an output, as model selection needs."""
        scores, n_outputs = self._scored(X, y, covariates)
        return float(scores.sum() / _some(n_outputs))

    def bic(self, X: Any, Y: Any, **covariates: Unpack[Covariates]) -> float:
        """-2 log-likelihood + n_parameters_ log(steps with an output). Lower is better."""
        scores, n_outputs = self._scored(X, Y, covariates)
        return float(self.n_parameters_ * math.log(_some(n_outputs)) - 2 * scores.sum())

    def posteriors(
        self, X: Any, Y: Any = None, **covariates: Unpack[Covariates]
    ) -> list[np.ndarray]:
        """For each sequence, (steps, joint states): p(s_t | X, Y), in `to_dense`'s order."""
        data = self._observed(X, Y, covariates)
        return data.split(self._posteriors(data))

    def marginals(
        self, X: Any, Y: Any = None, **covariates: Unpack[Covariates]
    ) -> list[np.ndarray]:
        """For each sequence, (steps, components, values): p(component's value at t | X, Y)."""
        data = self._observed(X, Y, covariates)
        sizes = [size for _, size in dense.components(self.model_)]
        result = np.zeros((len(data.inputs), len(sizes), max(sizes, default=1)))
        columns = iter(range(len(sizes)))
        with self._inference(data) as inference:
            for block, states in zip(self.model_.blocks, inference.posteriors(), strict=True):
                for values in block.structure.values.T:
                    result[:, next(columns)] = states @ np.eye(result.shape[2])[values]
        return data.split(result)

    def decode(self, X: Any, Y: Any = None, **covariates: Unpack[Covariates]) -> list[np.ndarray]:
        """For each sequence, (steps, components): the values on the likeliest path. 0 is U."""
        data = self._observed(X, Y, covariates)
        return data.split(self._decoded(data))

    def sample(
        self, X: Any, random_state: Any = None, **covariates: Unpack[Covariates]
    ) -> list[list[Any]]:
        """Outputs drawn for every step. `random_state` defaults to the model's own.

        With no inputs or covariates, `X=[[None] * 100]` asks for one sequence of 100 steps.
        """
        data = self._observed(X, None, covariates)
        rng = arguments.generator(self.random_state if random_state is None else random_state)
        return self._named(sample_outputs(self.model_, data, rng), data)

    def to_dense(self) -> dense.Dense:
        """`start[s]`, `trans[x, s, s']` and `emit[x, s', y]`, with covariates at their means.

        `start` comes before any input, unless it was learnt: then it is the first step's state.
        Joint states count in mixed radix, the first component being the most significant.
        """
        return dense.to_dense(self._fitted())

    def _emissions(self) -> tuple[Emission, ...]:
        model = self._fitted()
        return model.output.emissions(model.output_symbols)

    @contextmanager
    def _inference(self, data: Observations) -> Iterator[Exact | Approximate]:
        kind = Exact if self.model_.output.is_exact else Approximate
        with Workers(self.n_jobs) as workers:
            yield kind(self.model_, data, workers)

    def _coded(
        self, X: Any, Y: Any, covariates: Covariates
    ) -> tuple[Observations, np.ndarray, str]:
        kinds = tuple(part.kind for part in self._emissions())
        return coding.for_model(Arguments.of(kinds, X, Y, **covariates), self.model_)

    def _observed(self, X: Any, Y: Any, covariates: Covariates) -> Observations:
        data, _, unseen = self._coded(X, Y, covariates)
        if unseen:
            warn(f"outputs that were not seen in training count as missing: {unseen}")
        return data

    def _posteriors(self, data: Observations) -> np.ndarray:
        n_steps = len(data.inputs)
        if len(self.model_.blocks) > 1:
            dense.check_joint_size(max(n_steps, 1) * self.n_states_, "posteriors")
        with self._inference(data) as inference:
            return reduce(_outer_rows, inference.posteriors() or [np.ones((n_steps, 1))])

    def _decoded(self, data: Observations) -> np.ndarray:
        with self._inference(data) as inference:
            paths = inference.paths()
        if len(dense.components(self.model_)) == len(paths) == 1:
            return paths[0][:, None]
        blocks = zip(self.model_.blocks, paths, strict=True)
        values = [block.structure.values.take(path, axis=0) for block, path in blocks]
        return np.hstack([np.zeros((len(data.inputs), 0), np.int64), *values])

    def _forecasts(
        self, X: Any, Y: Any, covariates: Covariates
    ) -> tuple[Observations, list[np.ndarray]]:
        data, model = self._observed(X, Y, covariates), self.model_
        with self._inference(data) as inference:
            if Y is not None or has_regressions(model):
                return data, inference.forecasts()
            inputs = Events(model.input_symbols, data.inputs, data.offsets)
            steps = filtering.at_every_step(model, inputs)
            return data, [filtering.predict(model, steps, inference.workers)]

    def _named(self, columns: list[np.ndarray], data: Observations) -> list[list[Any]]:
        named = [
            list(Events(part.symbols, own, data.offsets))
            if part.symbols
            else [numbers.tolist() for numbers in data.split(own)]
            for part, own in zip(self._emissions(), columns, strict=True)
        ]
        if len(named) == 1:
            return named[0]
        return [list(zip(*sequence, strict=True)) for sequence in zip(*named, strict=True)]

    def _scored(self, X: Any, Y: Any, covariates: Covariates) -> tuple[np.ndarray, int]:
        """Each sequence's log-likelihood, and the number of steps with an output."""
        if Y is None:
            raise InputError("Y is None: there are no outputs to score")
        data, is_unseen, _ = self._coded(X, Y, covariates)
        with self._inference(data) as inference:
            scores = inference.log_likelihoods()
        scores[np.searchsorted(data.offsets, np.flatnonzero(is_unseen), side="right") - 1] = -np.inf
        return scores, int(np.count_nonzero(data.has_output | is_unseen))


def _one_or_all(each: Any) -> Any:
    return each[0] if len(each) == 1 else tuple(each)


def _some(n_outputs: int) -> int:
    if not n_outputs:
        raise InputError("Y has no outputs to score")
    return n_outputs


def _outer_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])
