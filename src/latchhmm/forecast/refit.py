"""Refitting an output on more data than the learners saw. Blocks and rules stay as they are.

Data is reached only through a `Total`, so the same code serves memory, disk and a cluster.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.folds import design_effect
from latchhmm.hmm import logistic, tables
from latchhmm.hmm.outputs import AdditiveOutput, TableOutput
from latchhmm.latches import prediction
from latchhmm.latches.additive import Additive
from latchhmm.latches.model import RuleModel

Total = Callable[..., tuple[np.ndarray, ...]]
"""`total(function, *arguments)` is the sum over shards of `function(examples, *arguments)`."""

# A weight is drawn to what the sample gave, as if that were known to 0.1. Without that, a little
# more data would undo the shrinkage of weak rules.
_PRIOR_PRECISION = 100.0
_MOST_STEPS = 3  # The start is close, and each step is a pass over all the data.


def in_memory(examples: Examples) -> Total:
    return lambda function, *arguments: function(examples, *arguments)


def refit(
    model: RuleModel,
    total: Total,
    shares: np.ndarray | None = None,
    class_weights: np.ndarray | None = None,
    tie: bool = False,
    is_larger: bool = True,
) -> RuleModel:
    """An additive output that has seen but `shares` of each class is put right for that, and is
    refitted if the data `is_larger` by enough cases to matter. States of a table with equal
    outputs keep equal ones, or with `tie` are grouped afresh."""
    if model.output.is_exact:

        def counts_for(table: np.ndarray) -> np.ndarray:
            return total(_state_counts, model, table)[0]

        table = cast(TableOutput, model.output).table[0] / (1.0 if shares is None else shares)
        table = tables.fitted(table, counts_for, model.is_crisp, class_weights, tie)
        return replace(model, output=TableOutput(table[None]))
    if shares is not None:
        model = _reweighted(model, 1 / shares)
        model = _refit_weights(model, total) if is_larger else model
    return model if class_weights is None else _reweighted(model, class_weights)


def _reweighted(model: RuleModel, class_weights: np.ndarray) -> RuleModel:
    """As it would be if each class were that many times as common."""
    output = cast(AdditiveOutput, model.output)
    logs = np.log(np.maximum(class_weights, 1e-30))
    return replace(model, output=replace(output, bias=output.bias + logs - logs.max()))


def _refit_weights(model: RuleModel, total: Total) -> RuleModel:
    start = Additive.of(model)
    rows = np.append(0, np.flatnonzero(start.coefficients[1:].any(axis=1)) + 1)
    is_number = len(model.output_symbols) == 1
    # A number is measured in units of the largest effect, so that the prior means the same.
    effects = start.coefficients[rows[1:] if len(rows) > 1 else rows]
    scale = float(abs(effects).max() or 1.0) if is_number else 1.0
    origin = start.coefficients[rows] / scale

    def evaluate(change: np.ndarray, curved: bool) -> logistic.Slopes:
        return logistic.Slopes(*total(_slopes, model, rows[1:] - 1, origin + change, scale, curved))

    ridges = np.append(1e-6, np.full(len(rows) - 1, _PRIOR_PRECISION))
    # A number's loss is not in nats, and its errors may be tiny beside its effects.
    tolerance = 1e-6 if is_number else 0.5
    change = logistic.minimise(evaluate, np.zeros_like(origin), ridges, tolerance, _MOST_STEPS)
    coefficients = start.coefficients.copy()
    coefficients[rows] = (origin + change) * scale
    classes = () if is_number else model.output_symbols
    return start._replace(coefficients=coefficients).model(model.input_symbols, classes)


def _state_counts(examples: Examples, model: RuleModel, table: np.ndarray) -> tuple[np.ndarray]:
    """(states, classes): the expected cases of each class in each state."""
    counts = np.zeros(table.shape)
    for rows, states in prediction.features(model, examples.moments):
        labels = examples.targets[rows]
        joint = states * np.maximum(table.T[labels], 1e-300)
        np.add.at(counts.T, labels, joint * (examples.weights[rows] / joint.sum(axis=1))[:, None])
    return (counts,)


def _slopes(
    examples: Examples,
    model: RuleModel,
    used: np.ndarray,
    point: np.ndarray,
    scale: float,
    curved: bool,
) -> tuple[np.ndarray, ...]:
    loss = logistic.loss_for(examples)
    targets = examples.targets if examples.classes else examples.targets / scale
    weights = examples.weights / design_effect(examples)
    parts = []
    for rows, found in prediction.features(model, examples.moments):
        features = np.ones((len(found), 1 + len(used)))
        features[:, 1:] = found if len(used) == found.shape[1] else found[:, used]
        errors = loss((features @ point).T, targets[rows], weights[rows])
        parts.append(logistic.slopes(features.T, errors, curved))
    return tuple(np.sum(terms, axis=0) for terms in zip(*parts, strict=True))
