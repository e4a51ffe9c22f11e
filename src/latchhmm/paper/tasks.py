"""The paper's four tasks. Each is `task(rng, n, ...) -> TaskData`."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from latchhmm.data.events import ABSENT, Events, offsets_of
from latchhmm.estimators.binning import Binner
from latchhmm.reading.decoding.bins import bin_of

N_NEUTRAL = 39
"""The marker task's markers between 0 (ask) and 1 (store)."""


@dataclass(frozen=True, eq=False)
class TaskData:
    """Sequences of a task. The HMM classes take `inputs` and `outputs` as X and Y."""

    inputs: Events
    outputs: Events
    reals: np.ndarray | None = None  # (steps, 2) value and marker, as the LSTM reads them

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def last_steps(self) -> np.ndarray:
        return self.inputs.offsets[1:] - 1

    @cached_property
    def answers(self) -> np.ndarray:
        """(sequences,): the code of the last output, which is the one that is judged."""
        return self.outputs.codes[self.last_steps]

    @property
    def real_sequences(self) -> list[np.ndarray]:
        assert self.reals is not None
        return self.inputs.split(self.reals)

    def first(self, n: int) -> "TaskData":
        inputs, outputs = self.inputs.take(np.arange(n)), self.outputs.take(np.arange(n))
        return TaskData(
            inputs, outputs, None if self.reals is None else self.reals[: len(inputs.codes)]
        )


def latch(rng: np.random.Generator, n: int, lag: int) -> TaskData:
    """A or B, then fillers, then E. The outputs are noise until the last: U for A, V for B."""
    x = rng.integers(2, 4, (n, lag + 1), dtype=np.int32)
    y = rng.integers(2, 5, (n, lag + 1), dtype=np.int32)
    x[:, 0] = y[:, -1] = rng.integers(0, 2, n)
    x[:, -1] = 4
    return TaskData(_equally_long("ABCDE", x), _equally_long("UVXYZ", y))


def order(rng: np.random.Generator, n: int, length: int = 20) -> TaskData:
    """S, then two of A and B among fillers, then E, where the output is which two, in order."""
    x = rng.choice(np.array([2, 3, 5, 6], np.int32), (n, length))
    x[:, 0], x[:, -1] = 7, 4
    critical = rng.integers(0, 2, (n, 2))
    places = np.sort(rng.random((n, length - 2)).argsort(axis=1)[:, :2], axis=1) + 1
    np.put_along_axis(x, places, critical, axis=1)
    y = np.full_like(x, 4)
    y[:, -1] = critical @ [2, 1]
    classes = ("AA", "AB", "BA", "BB", "no class")
    return TaskData(_equally_long("ABCDEFGS", x), _equally_long(classes, y))


def value(rng: np.random.Generator, n: int, length: int | None = None) -> TaskData:
    """Store the first value, and give its bin, of 10, at the end. `length` is for a test."""
    lengths = rng.integers(2, 11, n) if length is None else np.full(n, length)
    neutral = np.ones(lengths.sum(), np.int32)
    return _store_and_ask(rng, lengths, np.zeros(n, np.int64), neutral, n_bins=10, n_markers=3)


def marker(rng: np.random.Generator, n: int, a: int | None = None) -> TaskData:
    """Store one of the first five values, among markers that come close to meaning "store".

    In a test, 99% of the neutral markers are among the `a` largest.
    """
    lengths = rng.integers(5, 21, n)
    stored_at = rng.integers(0, np.minimum(5, lengths - 1))
    if a is None:
        below_top = rng.integers(0, N_NEUTRAL, lengths.sum())
    else:
        spread = np.abs(rng.normal(0, a / NormalDist().inv_cdf(0.995), lengths.sum()))
        below_top = np.minimum(spread.astype(np.int64), N_NEUTRAL - 1)
    neutral = N_NEUTRAL - below_top
    return _store_and_ask(rng, lengths, stored_at, neutral, n_bins=2, n_markers=N_NEUTRAL + 2)


def _store_and_ask(
    rng: np.random.Generator,
    lengths: np.ndarray,
    stored_at: np.ndarray,
    neutral: np.ndarray,
    n_bins: int,
    n_markers: int,
) -> TaskData:
    """`neutral` picks each step's marker from `n_markers` evenly spaced in [0, 1]."""
    offsets, markers = offsets_of(lengths), np.arange(n_markers) / (n_markers - 1)
    stores, asks = offsets[:-1] + stored_at, offsets[1:] - 1
    marks = neutral.copy()
    marks[stores], marks[asks] = n_markers - 1, 0
    # Values are the bins' centres. Near an edge, no real output could be right every time.
    values = (rng.integers(0, n_bins, len(marks)) + 0.5) / n_bins
    # The long tests have millions of steps, so the binner's edges are applied to whole arrays.
    edges = Binner(n_bins, columns=[0], value_range=(0, 1)).fit([values[:1]]).edges_[0]
    bins = bin_of(values, edges)
    y = np.full(len(values), ABSENT, np.int32)
    y[asks] = bins[stores]
    symbols = tuple((b, m) for b in range(n_bins) for m in markers.tolist())
    return TaskData(
        Events(symbols, (bins * n_markers + marks).astype(np.int32), offsets),
        Events(tuple(range(n_bins)), y, offsets),
        np.column_stack([values, markers[marks]]),
    )


def _equally_long(symbols: str | tuple[str, ...], codes: np.ndarray) -> Events:
    n, length = codes.shape
    return Events(tuple(symbols), codes.ravel(), offsets_of(np.full(n, length)))
