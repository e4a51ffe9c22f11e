"""Refitting a classifier's output on more data than the search saw. Its blocks stay as they are.

Data is reached only through a `Total`, so the same code serves memory, disk and a cluster.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from latchhmm.inference.filtering import Filter
from latchhmm.inference.steps import Steps
from latchhmm.learning import logistic
from latchhmm.learning.additive import Additive
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Model

Total = Callable[..., tuple[np.ndarray, ...]]
"""`total(function, *arguments)` is the sum over shards of `function(steps, *arguments)`."""

_BATCH_CELLS = 1 << 22
_PSEUDO_CASES = 0.3  # for each class, shared out at the base rates
_TABLE_UPDATES = 8


def in_memory(steps: Steps) -> Total:
    return lambda function, *arguments: function(steps, *arguments)


def finish(
    model: Model, total: Total, class_weights: np.ndarray | None = None, tie: bool = False
) -> Model:
    """Weights that are zero stay zero, and states with equal outputs keep equal ones.

    With `tie`, which states share an output is decided afresh.
    """
    if isinstance(model.output, TableOutput):
        return _finish_table(model, total, class_weights, tie)
    start = Additive.of(model).coefficients
    used = np.flatnonzero(start[1:].any(axis=1))
    penalties = np.append(logistic.LEAST_PENALTY, np.ones(len(used)))

    def evaluate(point: np.ndarray, curved: bool) -> logistic.Slopes:
        return logistic.Slopes(*total(_slopes, model, used, point, curved))

    rows, coefficients = np.append(0, used + 1), np.zeros_like(start)
    coefficients[rows] = logistic.minimise(evaluate, start[rows], penalties, 0.1, max_steps=12)
    refitted = Additive(model.blocks, coefficients).model(model.input_symbols, model.output_symbols)
    return reweighted(refitted, class_weights)


def reweighted(model: Model, class_weights: np.ndarray | None) -> Model:
    """An additive model as it would be if each class were that many times as common."""
    if class_weights is None:
        return model
    assert not isinstance(model.output, TableOutput)
    bias = model.output.bias + np.log(np.maximum(class_weights, 1e-30))
    return replace(model, output=replace(model.output, bias=bias))


def _finish_table(model: Model, total: Total, class_weights: np.ndarray | None, tie: bool) -> Model:
    assert isinstance(model.output, TableOutput)
    table = model.output.table[0]
    groups = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    for update in range(1 if model.is_crisp else _TABLE_UPDATES):
        (counts,) = total(_state_counts, model, table)
        if tie and update == 0:
            groups = _alike(counts)
        if class_weights is not None:
            counts *= class_weights * counts.sum() / (counts @ class_weights).sum()
        shared = (groups[:, None] == groups) @ counts
        shared += _PSEUDO_CASES * counts.shape[1] * _base_rates(counts)
        table = shared / shared.sum(axis=1, keepdims=True)
    return replace(model, output=TableOutput(table[None]))


def _base_rates(counts: np.ndarray) -> np.ndarray:
    by_class = counts.sum(axis=0) + 0.5
    return by_class / by_class.sum()


def _alike(counts: np.ndarray) -> np.ndarray:
    """(states,): groups of states whose labels are likelier under one distribution than two."""
    visited = np.flatnonzero(counts.sum(axis=1) >= 0.5)
    groups = np.full(len(counts), -1)
    groups[visited] = visited

    @cache
    def evidence(*members: int) -> float:
        pooled, prior = counts[list(members)].sum(axis=0), np.full(counts.shape[1], _PSEUDO_CASES)
        each = (gammaln(pooled + prior) - gammaln(prior)).sum()
        return each - gammaln(pooled.sum() + prior.sum()) + gammaln(prior.sum())

    # Only states that predict the same class may share, so no prediction changes.
    for y in np.unique(counts[visited].argmax(axis=1)):
        states = visited[counts[visited].argmax(axis=1) == y]
        states = states[np.argsort(counts[states, y] / counts[states].sum(axis=1))]
        chain: list[tuple[int, ...]] = [(int(s),) for s in states]
        while len(chain) > 1:
            pairs = pairwise(chain)
            gains = [evidence(*a, *b) - evidence(*a) - evidence(*b) for a, b in pairs]
            if gains[k := int(np.argmax(gains))] < -1:
                break
            chain[k : k + 2] = [chain[k] + chain[k + 1]]
            groups[list(chain[k])] = chain[k][0]
    return groups


def _state_counts(steps: Steps, model: Model, table: np.ndarray) -> tuple[np.ndarray]:
    """(states, classes): the expected cases of each class in each state."""
    counts = np.zeros(table.shape)
    for states, labels, weights in _batches(steps, model):
        joint = states * np.maximum(table.T[labels], 1e-300)
        np.add.at(counts.T, labels, joint * (weights / joint.sum(axis=1))[:, None])
    return (counts,)


def _slopes(
    steps: Steps, model: Model, used: np.ndarray, point: np.ndarray, curved: bool
) -> tuple[np.ndarray, ...]:
    parts = []
    for states, labels, weights in _batches(steps, model):
        features = np.concatenate([np.ones((1, len(states))), states[:, used].T])
        errors = logistic.residuals(point.T @ features, labels, weights)
        parts.append(logistic.slopes(features, errors, curved))
    return tuple(np.sum(terms, axis=0) for terms in zip(*parts, strict=True))


def _batches(steps: Steps, model: Model) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The state probabilities, labels and weights of a bounded number of outputs at a time."""
    stepper = Filter(model)
    done = np.searchsorted(steps.output_steps, steps.offsets[:-1])
    batch = done * int(model.first_state[-1] + 1) // _BATCH_CELLS
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(steps)]
    for first, stop in pairwise(edges):
        part = steps.between(first, stop) if len(edges) > 2 else steps
        yield stepper.states(part), part.outputs[part.output_steps], part.output_weights
