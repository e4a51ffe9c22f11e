"""What can be asked of any fitted model with outputs at every step."""

import math
from functools import reduce
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Events, encode
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.estimators import settings
from latchhmm.estimators.base import Estimator, unseen_symbols, warn
from latchhmm.estimators.explaining import Explaining
from latchhmm.inference import filtering
from latchhmm.inference.approximate import Approximate
from latchhmm.inference.exact import Exact
from latchhmm.inference.generating import sample_outputs
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import Workers
from latchhmm.model import dense
from latchhmm.model.outputs import TableOutput


class SequenceModel(Explaining, Estimator):
    """X is a list of sequences of symbols. `Y[i][t]` is the output at step t, or None.

    A sequence with an output that the model holds to be impossible, such as a symbol that
    training never had, has a log-likelihood of -inf. The other methods pass over that output.
    """

    n_jobs: int | None
    random_state: Any

    @property
    def input_symbols_(self) -> list[Symbol]:
        return list(self._fitted().input_symbols)

    @property
    def output_symbols_(self) -> list[Symbol]:
        return list(self._fitted().output_symbols)

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the model's shape, whether or not pruning set them to zero."""
        model = self._fitted()
        allowed = [block.structure.rows.allowed for block in model.blocks]
        per_input = sum(int(rows.sum()) - len(rows) for rows in allowed)
        n_levels = 1 + int(model.first_state[-1]) - len(model.blocks)
        return len(model.input_symbols) * (per_input + n_levels * (len(model.output_symbols) - 1))

    def predict(self, X: Any) -> list[list[Any]]:
        """The likeliest output at each step of each sequence, from the inputs alone."""
        inputs = self._inputs(X)
        return self._named(self._probabilities(inputs).argmax(axis=1), inputs)

    def predict_proba(self, X: Any, Y: Any = None) -> list[np.ndarray]:
        """For each sequence, (steps, outputs): p(y_t | inputs up to t, and any Y before t)."""
        if Y is None:
            inputs = self._inputs(X)
            return inputs.split(self._probabilities(inputs))
        inputs, steps = self._evidence(X, Y)
        return inputs.split(self._inference().predictions(steps))

    def log_likelihood(self, X: Any, Y: Any) -> np.ndarray:
        """(sequences,): log p(outputs | inputs), in nats."""
        return self._scored(X, Y)[0]

    def score(self, X: Any, y: Any) -> float:
        """The log-likelihood for each output, as scikit-learn's model selection needs."""
        scores, n_outputs = self._scored(X, y)
        return float(scores.sum() / _some(n_outputs))

    def bic(self, X: Any, Y: Any) -> float:
        """-2 log-likelihood + n_parameters_ log(number of outputs). Lower is better."""
        scores, n_outputs = self._scored(X, Y)
        return float(self.n_parameters_ * math.log(_some(n_outputs)) - 2 * scores.sum())

    def posteriors(self, X: Any, Y: Any = None) -> list[np.ndarray]:
        """For each sequence, (steps, joint states): p(s_t | X, Y), in `to_dense`'s order."""
        inputs, steps = self._evidence(X, Y)
        n_steps, model = len(steps.inputs), self.model_
        if len(model.blocks) > 1:
            dense.check_joint_size(max(n_steps, 1) * dense.n_joint_states(model), "posteriors")
        of_blocks = self._inference().posteriors(steps) or [np.ones((n_steps, 1))]
        return inputs.split(reduce(_outer_rows, of_blocks))

    def marginals(self, X: Any, Y: Any = None) -> list[np.ndarray]:
        """For each sequence, (steps, components, values): p(component's value at t | X, Y)."""
        inputs, steps = self._evidence(X, Y)
        sizes = [size for _, size in dense.components(self.model_)]
        result = np.zeros((len(steps.inputs), len(sizes), max(sizes, default=1)))
        columns = iter(range(len(sizes)))
        for block, states in zip(
            self.model_.blocks, self._inference().posteriors(steps), strict=True
        ):
            for values in block.structure.values.T:
                result[:, next(columns)] = states @ np.eye(result.shape[2])[values]
        return inputs.split(result)

    def decode(self, X: Any, Y: Any = None) -> list[np.ndarray]:
        """For each sequence, (steps, components): the values on the likeliest path. 0 is U."""
        inputs, steps = self._evidence(X, Y)
        paths = zip(self.model_.blocks, self._inference().paths(steps), strict=True)
        values = [block.structure.values[path] for block, path in paths]
        return inputs.split(np.hstack([np.zeros((len(steps.inputs), 0), np.int64), *values]))

    def sample(self, X: Any, random_state: Any = None) -> list[list[Any]]:
        """Outputs drawn for every step. `random_state` defaults to the model's own."""
        inputs, steps = self._evidence(X, None)
        rng = settings.generator(self.random_state if random_state is None else random_state)
        return self._named(sample_outputs(self.model_, steps, rng), inputs)

    def to_dense(self) -> dense.Dense:
        """`start[s]` before any input, `trans[x, s, s']` and `emit[x, s', y]`.

        Joint states count in mixed radix, the first component being the most significant.
        """
        return dense.to_dense(self._fitted())

    def _inference(self) -> Exact | Approximate:
        model = self._fitted()
        return Exact(model) if isinstance(model.output, TableOutput) else Approximate(model)

    def _probabilities(self, inputs: Events) -> np.ndarray:
        steps = filtering.at_every_step(self.model_, inputs)
        with Workers(self.n_jobs) as workers:
            return filtering.predict(self.model_, steps, workers)

    def _named(self, codes: np.ndarray, inputs: Events) -> list[list[Any]]:
        return list(Events(self.model_.output_symbols, codes, inputs.offsets))

    def _evidence(self, X: Any, Y: Any) -> tuple[Events, Steps]:
        inputs, symbols = self._inputs(X), self.model_.output_symbols
        if Y is None:
            outputs = Events(symbols, np.full_like(inputs.codes, ABSENT), inputs.offsets)
        else:
            outputs = outputs_for(inputs, Y)
        if unseen := unseen_symbols(outputs, symbols):
            warn(f"outputs that were not seen in training count as missing: {unseen}")
        return inputs, Steps.paired(inputs, outputs.recode(symbols))

    def _scored(self, X: Any, Y: Any) -> tuple[np.ndarray, int]:
        """Each sequence's log-likelihood, and the number of outputs."""
        inputs = self._inputs(X)
        outputs = outputs_for(inputs, Y)
        known = outputs.recode(self.model_.output_symbols)
        with Workers(self.n_jobs) as workers:
            scores = self._inference().log_likelihoods(Steps.paired(inputs, known), workers)
        is_given = outputs.codes != ABSENT
        impossible = np.flatnonzero(is_given & (known.codes == ABSENT))
        scores[np.searchsorted(inputs.offsets, impossible, side="right") - 1] = -np.inf
        return scores, int(is_given.sum())


def outputs_for(inputs: Events, Y: Any) -> Events:
    outputs = encode(Y, "Y", allow_none=True)
    if len(outputs) != len(inputs):
        raise InputError(f"X has {len(inputs):,} sequences, but Y has {len(outputs):,}")
    if len(unlike := np.flatnonzero(inputs.lengths != outputs.lengths)):
        i = unlike[0]
        raise InputError(
            f"X[{i}] has length {inputs.lengths[i]:,}, but Y[{i}] has length "
            f"{outputs.lengths[i]:,}. Give None for a step with no output"
        )
    return outputs


def _some(n_outputs: int) -> int:
    if not n_outputs:
        raise InputError("Y has no outputs to score")
    return n_outputs


def _outer_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), left.shape[1] * right.shape[1])
