"""Checking what a classifier is told about its cases: labels, weights and which to hold out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latchhmm.data.events import encode
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.learning.cases import HELD_OUT_SHARE
from latchhmm.learning.sampling import shuffled_by_group

LEAST_TO_HOLD_OUT = 100
"""With fewer cases than this, all of them are needed for learning."""


def encode_labels(y: Any, n_cases: int) -> tuple[tuple[Symbol, ...], np.ndarray]:
    """The classes in order, and each case's position among them."""
    if y is None:
        raise InputError("y is None: a classifier needs a label for each sequence")
    if isinstance(y, str | bytes | Mapping | set) or not hasattr(y, "__iter__"):
        raise InputError(f"y must be a list of labels, not {type(y).__name__}")
    if hasattr(y, "columns"):
        y = y.to_numpy()
    if isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    values = y.tolist() if isinstance(y, np.ndarray) else list(y)
    if len(values) != n_cases:
        raise InputError(f"X has {n_cases:,} sequences but y has {len(values):,} labels")
    try:
        coded = encode([values], "y")
    except InputError as error:
        message = str(error).replace("y[0][", "y[", 1).replace("a symbol", "a label")
        raise InputError(message) from None
    return coded.symbols, coded.codes


def as_array(classes: Sequence[Symbol]) -> np.ndarray:
    """Of NumPy's own type where that changes no label."""
    if len({type(one) for one in classes}) == 1 and not isinstance(classes[0], tuple):
        array = np.array(classes)
        if [(type(one), one) for one in array.tolist()] == [(type(one), one) for one in classes]:
            return array
    return np.fromiter(classes, object, len(classes))


def case_weights(sample_weight: Any, n_cases: int) -> np.ndarray:
    """Weights count cases. Ones that average less than 1 can only be shares, and are scaled up."""
    if sample_weight is None:
        return np.ones(n_cases)
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError):
        raise InputError("sample_weight must be a list of numbers") from None
    if weights.shape != (n_cases,):
        raise InputError(f"X has {n_cases:,} sequences but sample_weight has shape {weights.shape}")
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"sample_weight[{bad[0]}] is {weights[bad[0]]}, not a number of at least 0"
        )
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return weights / min(weights[weights > 0].mean(), 1.0)


def class_weights(setting: Any, classes: Sequence[Symbol], totals: np.ndarray) -> np.ndarray | None:
    """(classes,), from scikit-learn's `class_weight` and each class's total weight."""
    if setting is None:
        return None
    if not isinstance(setting, Mapping):
        return np.divide(totals.mean(), totals, out=np.ones(len(totals)), where=totals > 0)
    weights = np.ones(len(classes))
    weights[positions(list(setting), classes, "class_weight")] = list(setting.values())
    if not weights @ totals:
        raise InputError("every class_weight is zero")
    return weights


def positions(named: Any, classes: Sequence[Symbol], setting: str) -> list[int]:
    """Where one class, or each of a list of them, stands among `classes`."""
    named = list(named) if isinstance(named, list | np.ndarray) else [named]
    for one in named:
        if one not in classes:
            known = ", ".join(f"{label!r:.40}" for label in classes[:10])
            raise InputError(
                f"{setting} names {one!r:.60}, which is not among the classes: {known}"
            )
    return [classes.index(one) for one in named]


def held_out_weights(
    given: Any, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(cases,): how much of each row's weight is held out.

    A row that counts several cases is divided as they would be. Weights that are not whole, or
    that depend on the class alone, stand for importance, and dividing them would leak cases.
    """
    by_class = np.zeros(labels.max() + 1)
    by_class[labels] = weights
    are_counts = (weights % 1 == 0).all() and (weights != by_class[labels]).any()
    if given is None and are_counts and LEAST_TO_HOLD_OUT <= weights.sum() < 2**53:
        return rng.binomial(weights.astype(np.int64), HELD_OUT_SHARE).astype(float)
    return weights * held_out_cases(given, labels, rng)


def held_out_cases(given: Any, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(cases,) bool: the given marks, or a share of each class."""
    if given is not None:
        marks = np.asarray(given)
        if marks.dtype != bool or marks.shape != labels.shape:
            raise InputError(f"held_out must be {len(labels):,} booleans, one for each sequence")
        return marks
    marks = np.zeros(len(labels), bool)
    if len(labels) >= LEAST_TO_HOLD_OUT:
        order, rank = shuffled_by_group(labels, rng)
        marks[order] = rank + 1 <= HELD_OUT_SHARE * np.bincount(labels)[labels[order]] + 0.3
    return marks
