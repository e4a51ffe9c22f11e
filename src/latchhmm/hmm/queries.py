"""What can be asked of a fitted model about some sequences. Results have a row for each step of
all sequences, end to end, unless they say otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import Events
from latchhmm.errors import InputError, warn
from latchhmm.hmm import coding, dense, estimates
from latchhmm.hmm.arguments import observed
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.inference.approximate import Approximate
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.regression import has_regressions
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.timeline import Timeline
from latchhmm.workers import Workers


class Query(NamedTuple):
    """A model, and some sequences in its codes."""

    model: SequenceModel
    data: Observations
    has_outputs: bool
    is_unseen: np.ndarray  # (steps,) where an output was one that training never had
    unseen: str  # the first few of those
    n_jobs: int | None

    @classmethod
    def of(cls, model: SequenceModel, n_jobs: int | None, X: Any, Y: Any, **more: Any) -> "Query":
        kinds = tuple(part.kind for part in model.emissions)
        data, is_unseen, unseen = coding.for_model(observed(kinds, X, Y, **more), model)
        return cls(model, data, Y is not None, is_unseen, unseen, n_jobs)

    def passing_over_unseen(self) -> "Query":
        if self.unseen:
            warn(f"outputs that were not seen in training count as missing: {self.unseen}")
        return self._replace(is_unseen=np.zeros_like(self.is_unseen), unseen="")

    @property
    def n_outputs(self) -> int:
        """The steps that have one."""
        if not (n := int(np.count_nonzero(self.data.has_output | self.is_unseen))):
            raise InputError("Y has no outputs to score")
        return n

    @contextmanager
    def inference(self) -> Iterator[Exact | Approximate]:
        kind = Exact if self.model.output.is_exact else Approximate
        with Workers(self.n_jobs) as workers:
            yield kind(self.model, self.data, workers)


def log_likelihoods(query: Query) -> np.ndarray:
    """(sequences,): log p(outputs | inputs)."""
    if not query.has_outputs:
        raise InputError("Y is None: there are no outputs to score")
    with query.inference() as inference:
        scores = inference.log_likelihoods()
    steps = np.flatnonzero(query.is_unseen)
    scores[np.searchsorted(query.data.offsets, steps, side="right") - 1] = -np.inf
    return scores


def forecasts(query: Query) -> list[np.ndarray]:
    """For each emission, of a step's output given the inputs so far and the outputs before it."""
    model, data = query.model, query.data
    with query.inference() as inference:
        if query.has_outputs or has_regressions(model):
            return inference.forecasts()
        inputs = Events(model.input_symbols, data.inputs, data.offsets)
        steps = filtering.at_every_step(model, inputs)
        return [filtering.predict(model, steps, inference.workers)]


def posteriors(query: Query) -> np.ndarray:
    """(steps, joint states): p(s_t | all inputs and outputs)."""
    _check_joint_size(query, "posteriors")
    with query.inference() as inference:
        return _joint(inference.posteriors(), len(query.data.inputs))


def marginals(query: Query) -> np.ndarray:
    """(steps, components, values)"""
    sizes = [size for _, size in dense.components(query.model)]
    result = np.zeros((len(query.data.inputs), len(sizes), max(sizes, default=1)))
    columns = iter(range(len(sizes)))
    with query.inference() as inference:
        for block, states in zip(query.model.blocks, inference.posteriors(), strict=True):
            for values in block.structure.values.T:
                result[:, next(columns)] = states @ np.eye(result.shape[2])[values]
    return result


def likeliest_values(query: Query) -> np.ndarray:
    """(steps, components), on the likeliest path."""
    with query.inference() as inference:
        paths = inference.paths()
    if len(dense.components(query.model)) == len(paths) == 1:
        return paths[0][:, None]
    blocks = zip(query.model.blocks, paths, strict=True)
    values = [block.structure.values.take(path, axis=0) for block, path in blocks]
    return np.hstack([np.zeros((len(query.data.inputs), 0), np.int64), *values])


def timeline(query: Query, sequence: int) -> Timeline:
    if not isinstance(sequence, int | np.integer) or not 0 <= sequence < len(query.data):
        raise InputError(
            f"sequence must be a position from 0 to {len(query.data) - 1}, not {sequence!r}"
        )
    query = query._replace(data=query.data.between(sequence, sequence + 1))
    joint = Structure(dense.components(query.model))
    gamma, path = posteriors(query), likeliest_values(query) @ joint.strides
    names = estimates.state_names(joint)
    return Timeline(names, gamma, path, query.model.emissions, query.data.outputs)


def as_outputs(query: Query, columns: Sequence[np.ndarray]) -> list[list[Any]]:
    """From each emission's codes or numbers to a list for each sequence, in the form of Y."""
    data, named = query.data, []
    for part, column in zip(query.model.emissions, columns, strict=True):
        if part.symbols:
            named.append(list(Events(part.symbols, column, data.offsets)))
        else:
            named.append([numbers.tolist() for numbers in data.split(column)])
    if len(named) == 1:
        return named[0]
    return [list(zip(*sequence, strict=True)) for sequence in zip(*named, strict=True)]


def _check_joint_size(query: Query, method: str) -> None:
    if len(query.model.blocks) > 1:
        n_steps = max(len(query.data.inputs), 1)
        dense.check_joint_size(n_steps * dense.n_joint_states(query.model), method)


def _joint(by_block: list[np.ndarray], n_steps: int) -> np.ndarray:
    """The blocks are independent, and the first is the most significant."""

    def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, :, None] * right[:, None]).reshape(n_steps, left.shape[1] * right.shape[1])

    return reduce(outer, by_block or [np.ones((n_steps, 1))])
