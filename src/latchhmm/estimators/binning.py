"""A transformer from sequences of real values to sequences of symbols."""

from collections.abc import Sequence
from itertools import chain, pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latchhmm.data.events import offsets_of
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.bins import STRATEGIES, bin_of, find_edges


class Binner(TransformerMixin, BaseEstimator):
    """Replace real values by bin numbers, and cross them with the other columns of each step.

    A sequence is a list of rows such as `(0.37, "store")`, or a (steps, columns) array. Each
    row becomes a tuple such as `(3, "store")`. A sequence of bare numbers becomes bin numbers.

    Parameters
    ----------
    n_bins : bins for each binned column. Tied values may leave fewer.
    strategy : "uniform" for bins of equal width, or "quantile" for bins of equal count.
    columns : positions of the columns to bin. By default, those that hold only numbers, with
        more than `n_bins` distinct values.
    value_range : `(low, high)` for uniform bins, in place of the range of the training data.
        Values outside the range fall in the first or the last bin.

    Attributes
    ----------
    edges_ : for each binned column, the edges between its bins.
    n_columns_ : the width of a step.
    """

    def __init__(
        self,
        n_bins: int = 10,
        *,
        strategy: str = "uniform",
        columns: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.strategy = strategy
        self.columns = columns
        self.value_range = value_range

    def fit(self, X: Any, y: Any = None) -> Self:
        self._check_settings()
        columns, offsets = _columns(X)
        if not columns:
            raise InputError("X has no steps to find bins from")
        if self.columns is None:
            chosen = [i for i, column in enumerate(columns) if self._is_continuous(column)]
        else:
            chosen = list(self.columns)
        if not all(isinstance(i, Integral) and 0 <= i < len(columns) for i in chosen):
            raise InputError(f"columns must lie from 0 to {len(columns) - 1}, not {chosen}")
        span = None if self.value_range is None else (self.value_range[0], self.value_range[1])
        self.edges_ = {
            int(i): np.array(
                find_edges(_numbers(columns[i], offsets), self.n_bins, self.strategy, span)
            )
            for i in chosen
        }
        self.n_columns_ = len(columns)
        return self

    def transform(self, X: Any) -> list[list[Any]]:
        check_is_fitted(self)
        columns, offsets = _columns(X)
        if not columns:
            return [[] for _ in offsets[1:]]
        if len(columns) != self.n_columns_:
            raise InputError(f"a step has {len(columns)} values, but {self.n_columns_} in training")
        for i, edges in self.edges_.items():
            columns[i] = bin_of(_numbers(columns[i], offsets), edges).tolist()
        steps = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        return [steps[start:end] for start, end in pairwise(offsets.tolist())]

    def _is_continuous(self, column: list[Any]) -> bool:
        numeric = all(issubclass(kind, Real) for kind in set(map(type, column)))
        return numeric and len(set(column)) > self.n_bins

    def _check_settings(self) -> None:
        if not isinstance(self.n_bins, Integral) or not 2 <= self.n_bins <= limits.BINS:
            raise InputError(f"n_bins must be from 2 to {limits.BINS:,}, not {self.n_bins!r}")
        if self.strategy not in STRATEGIES:
            raise InputError(f"strategy must be 'uniform' or 'quantile', not {self.strategy!r}")
        if self.columns is not None and np.ndim(self.columns) != 1:
            raise InputError(f"columns must be a list of positions, not {self.columns!r}")
        if (span := self.value_range) is None:
            return
        if self.strategy != "uniform":
            raise InputError("value_range applies only to strategy='uniform'")
        is_pair = np.shape(span) == (2,) and all(isinstance(end, Real) for end in span)
        if not (is_pair and -np.inf < span[0] < span[1] < np.inf):
            raise InputError(f"value_range must be (low, high) with low < high, not {span!r}")


def _columns(X: Any) -> tuple[list[list[Any]], np.ndarray]:
    """The steps of all sequences end to end, column by column, and the sequences' offsets."""
    if hasattr(X, "columns") or isinstance(X, str) or not hasattr(X, "__iter__"):
        raise InputError(f"X must be a list of sequences, not {type(X).__name__}")
    sequences = [_steps(sequence, index) for index, sequence in enumerate(X)]
    offsets = offsets_of(np.array([len(sequence) for sequence in sequences], np.int64))
    steps = list(chain.from_iterable(sequences))
    widths = [len(step) if isinstance(step, list | tuple | np.ndarray) else None for step in steps]
    if len(set(widths)) > 1:
        odd = next(i for i, width in enumerate(widths) if width != widths[0])
        raise InputError(f"{_place(odd, offsets)} is {steps[odd]!r:.40}, unlike {steps[0]!r:.40}")
    if not steps:
        return [], offsets
    if widths[0] is None:
        return [steps], offsets
    return [[step[i] for step in steps] for i in range(widths[0])], offsets


def _steps(sequence: Any, index: int) -> Sequence[Any]:
    if hasattr(sequence, "to_numpy"):
        sequence = sequence.to_numpy()
    if isinstance(sequence, np.ndarray):
        sequence = sequence.tolist()
    if not isinstance(sequence, list | tuple | range):
        raise InputError(f"X[{index}] is {sequence!r:.40}, not a sequence of steps")
    return sequence


def _numbers(column: list[Any], offsets: np.ndarray) -> np.ndarray:
    if all(issubclass(kind, Real) for kind in set(map(type, column))):
        numbers = np.array(column, float)
    else:
        numbers = np.array(
            [value if isinstance(value, Real) else np.nan for value in column], float
        )
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise InputError(
            f"{_place(bad[0], offsets)}: {column[bad[0]]!r:.40} is not a finite number"
        )
    return numbers


def _place(step: int, offsets: np.ndarray) -> str:
    sequence = np.searchsorted(offsets, step, side="right") - 1
    return f"X[{sequence}][{step - offsets[sequence]}]"
