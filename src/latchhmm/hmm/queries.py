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
from latchhmm.hmm.arguments import observed, with_known
from latchhmm.hmm.emissions.categorical import symbol_tails
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.inference.approximate import Approximate
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations, is_given
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.timeline import StateTimeline, Track
from latchhmm.workers import Workers


class HMMQuery(NamedTuple):
    """A model, and some sequences in its codes."""

    model: SequenceModel
    data: Observations
    has_outputs: bool
    is_unseen: np.ndarray  # (steps,) where an output was one that training never had
    unseen: str  # the first few of those
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        model: SequenceModel,
        n_jobs: int | None,
        X: Any,
        Y: Any,
        known_states: Any = None,
        **covariates: Any,
    ) -> "HMMQuery":
        kinds = tuple(part.kind for part in model.emissions)
        data, is_unseen, unseen = coding.for_model(observed(kinds, X, Y, **covariates), model)
        if known_states is not None:
            if not model.output.is_exact:
                raise InputError('known_states needs a model with inference="exact"')
            data = with_known(data, known_states, model.blocks[0].structure)
        return cls(model, data, Y is not None, is_unseen, unseen, n_jobs)

    def passing_over_unseen(self) -> "HMMQuery":
        if not self.unseen:
            return self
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


def log_likelihoods(query: HMMQuery) -> np.ndarray:
    """(sequences,): log p(outputs | inputs)."""
    if not query.has_outputs:
        raise InputError("Y is None: there are no outputs to score")
    with query.inference() as inference:
        scores = inference.log_likelihoods()
    steps = np.flatnonzero(query.is_unseen)
    scores[np.searchsorted(query.data.offsets, steps, side="right") - 1] = -np.inf
    return scores


def forecasts(query: HMMQuery) -> list[np.ndarray]:
    """For each emission, of a step's output given the inputs so far and the outputs before it."""
    model, data = query.model, query.data
    if has_regressions(model) and regressions_of(model)[1].lags and not query.has_outputs:
        raise InputError("a model with lags forecasts from the earlier outputs, so give Y")
    with query.inference() as inference:
        if query.has_outputs or has_regressions(model) or data.possible_states is not None:
            return inference.forecasts()
        inputs = Events(model.input_symbols, data.inputs, data.offsets)
        steps = filtering.at_every_step(model, inputs)
        return [filtering.predict(model, steps, inference.workers)]


def posteriors(query: HMMQuery) -> np.ndarray:
    """(steps, joint states): p(s_t | all inputs and outputs)."""
    _check_joint_size(query, "posteriors")
    with query.inference() as inference:
        return _joint(inference.posteriors(), len(query.data.inputs))


def filtered(query: HMMQuery) -> np.ndarray:
    """(steps, joint states): p(s_t | the inputs and outputs up to t)."""
    _check_joint_size(query, "filtered")
    with query.inference() as inference:
        return _joint(inference.filtered(), len(query.data.inputs))


def residuals(query: HMMQuery) -> list[np.ndarray]:
    """For each emission, where each output lies in its forecast, as a standard normal score."""
    from scipy.special import ndtri

    if not query.has_outputs:
        raise InputError("Y is None: there are no outputs to have residuals")
    results = []
    for y, (below, above) in zip(query.data.outputs, _tails(query), strict=True):
        # From the nearer tail, which has not rounded to 1.
        scores = np.sign(above - below) * ndtri(np.clip(np.minimum(below, above), 1e-300, 1))
        scores[~is_given(y)] = np.nan
        results.append(scores)
    return results


def _tails(query: HMMQuery) -> Iterator[Sequence[np.ndarray]]:
    model, data = query.model, query.data
    if not has_regressions(model):
        yield symbol_tails(data.outputs[0], *forecasts(query))
        return
    with query.inference() as inference:
        (states,) = inference.predicted_states()
    design = regressions_of(model)[1].design(data)
    for part, y in zip(model.emissions, data.outputs, strict=True):
        yield [np.einsum("r...s,rs->r...", tail, states) for tail in part.tails(y, design)]


def marginals(query: HMMQuery) -> np.ndarray:
    """(steps, components, values)"""
    sizes = [size for _, size in dense.components(query.model)]
    result = np.zeros((len(query.data.inputs), len(sizes), max(sizes, default=1)))
    columns = iter(range(len(sizes)))
    with query.inference() as inference:
        for block, states in zip(query.model.blocks, inference.posteriors(), strict=True):
            for values in block.structure.values.T:
                result[:, next(columns)] = states @ np.eye(result.shape[2])[values]
    return result


def likeliest_values(query: HMMQuery) -> np.ndarray:
    """(steps, components), on the likeliest path."""
    with query.inference() as inference:
        paths = inference.paths()
    if len(dense.components(query.model)) == len(paths) == 1:
        return paths[0][:, None]
    blocks = zip(query.model.blocks, paths, strict=True)
    values = [block.structure.values.take(path, axis=0) for block, path in blocks]
    return np.hstack([np.zeros((len(query.data.inputs), 0), np.int64), *values])


def timeline(query: HMMQuery, sequence: int) -> StateTimeline:
    if not isinstance(sequence, int | np.integer) or not 0 <= sequence < len(query.data):
        raise InputError(
            f"sequence must be a position from 0 to {len(query.data) - 1}, not {sequence!r}"
        )
    query = query._replace(data=query.data.between(sequence, sequence + 1))
    joint = Structure(dense.components(query.model))
    gamma, path = posteriors(query), likeliest_values(query) @ joint.strides
    names = estimates.state_names(joint)
    tracks = [
        Track(name, part.symbols, column)
        for part, y in zip(query.model.emissions, query.data.outputs, strict=True)
        for name, column in zip(part.columns, np.atleast_2d(y.T), strict=True)
    ]
    return StateTimeline(names, gamma, path, tracks)


def as_outputs(query: HMMQuery, columns: Sequence[np.ndarray]) -> list[list[Any]]:
    """From each emission's codes or numbers to a list for each sequence, in the form of Y."""
    data, named = query.data, []
    for part, column in zip(query.model.emissions, columns, strict=True):
        if part.symbols:
            named.append(list(Events(part.symbols, column, data.offsets)))
        elif part.is_vector and len(columns) > 1:  # A step's tuple has each number by itself.
            named += [[numbers.tolist() for numbers in data.split(own)] for own in column.T]
        else:
            named.append([numbers.tolist() for numbers in data.split(column)])
    if len(named) == 1:
        return named[0]
    return [list(zip(*sequence, strict=True)) for sequence in zip(*named, strict=True)]


def _check_joint_size(query: HMMQuery, method: str) -> None:
    if len(query.model.blocks) > 1:
        n_steps = max(len(query.data.inputs), 1)
        dense.check_joint_size(n_steps * dense.n_joint_states(query.model), method)


def _joint(by_block: list[np.ndarray], n_steps: int) -> np.ndarray:
    """The blocks are independent, and the first is the most significant."""

    def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, :, None] * right[:, None]).reshape(n_steps, left.shape[1] * right.shape[1])

    return reduce(outer, by_block or [np.ones((n_steps, 1))])
