"""Checking what a classifier is told about its cases: labels, weights and which to hold out."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from latchhmm.data.events import encode
from latchhmm.data.moments import LARGEST_TARGET
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.words import listed

_MOST_FRACTIONS = 10  # distinct labels, where some are not whole numbers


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
    _refuse_continuous(values)
    try:
        coded = encode([values], "y")
    except InputError as error:
        message = str(error).replace("y[0][", "y[", 1).replace("a symbol", "a label")
        raise InputError(message) from None
    return coded.symbols, coded.codes


def _refuse_continuous(values: list[Any]) -> None:
    """A few fractions that recur, such as 0.5 and 2.0, may be the names of classes."""
    if not all(isinstance(value, Real) for value in values):
        return
    distinct = {value for value in values if math.isfinite(value)}
    is_measured = len(distinct) > _MOST_FRACTIONS or len(distinct) > max(len(values) / 2, 2)
    if is_measured and any(value % 1 for value in distinct):
        raise InputError(
            f"y is continuous: it has {len(distinct):,} distinct numbers, and not all are whole. "
            "Use LatchRegressor or, if they do name classes, give them as text"
        )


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


def numbers(y: Any, n_cases: int) -> np.ndarray:
    try:
        values = np.array(y, float)
    except (TypeError, ValueError):
        raise InputError("y must be a list of numbers, one for each sequence") from None
    if values.shape not in ((n_cases,), (n_cases, 1)):
        raise InputError(f"X has {n_cases:,} sequences but y has shape {values.shape}")
    if len(bad := np.flatnonzero(~(abs(values) < LARGEST_TARGET))):
        raise InputError(f"y[{bad[0]}] is {values.flat[bad[0]]}, not a number that can be learnt")
    return values.ravel()


def class_weights(setting: Any, classes: Sequence[Symbol], totals: np.ndarray) -> np.ndarray | None:
    """(classes,), from scikit-learn's `class_weight` and each class's total weight."""
    if setting is None:
        return None
    if not isinstance(setting, Mapping):
        return np.divide(totals.mean(), totals, out=np.ones(len(totals)), where=totals > 0)
    kinds = {isinstance(one, str) for one in classes}
    absent = [one for one in setting if one not in classes and isinstance(one, str) in kinds]
    if absent:  # A fold of a cross-validation may lack a rare class.
        warn(f"class_weight names {listed(absent)}, which no case here has")
    named = [one for one in setting if one not in absent]
    weights = np.ones(len(classes))
    weights[positions(named, classes, "class_weight")] = [setting[one] for one in named]
    if not weights @ totals:
        raise InputError("every class_weight is zero")
    return weights


def positive(named: Any, outcomes: list[Any] | None, classes: Sequence[Symbol]) -> list[int] | None:
    """The positions of the classes of interest: those named, or else a log's outcomes."""
    names = np.ravel(np.array(named, object))
    are_codes = bool(classes) and all(type(one) is int for one in classes)
    if are_codes and len(names) and all(isinstance(one, str) for one in names):
        # cross_val_predict and VotingClassifier recode labels, and `positive` changes only words.
        warn(f"positive names {listed(names)}, but the labels are numbers, so it is passed over")
    elif named is not None:
        return positions(named, classes, "positive") or None
    return [classes.index(one) for one in outcomes or () if one in classes] or None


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


def marks(held_out: Any, n_cases: int) -> np.ndarray:
    given = np.asarray(held_out)
    if given.dtype != bool or given.shape != (n_cases,):
        raise InputError(f"held_out must be {n_cases:,} booleans, one for each sequence")
    return given
