"""What the HMM classes read: at each step an input, some outputs, and some covariates."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.symbols import Symbol

NO_INPUTS = ((),)
"""The input symbols of a model that has none: every step has the same, empty one."""


def n_output_contexts(inputs: tuple[Symbol, ...]) -> int:
    """One for each input, and a last one for inputs that training never had."""
    return 1 if inputs == NO_INPUTS else len(inputs) + 1


class Legend(NamedTuple):
    """What the codes stand for, and the names of the columns, or None if they came without."""

    inputs: tuple[Symbol, ...] = NO_INPUTS
    symbols: tuple[tuple[Symbol, ...], ...] = ()  # of each output; none for a number
    outputs: tuple[str, ...] | None = None
    transition_covariates: tuple[str, ...] | None = None
    emission_covariates: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Observations:
    """Sequence i is the steps `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray  # (sequences + 1,) int64
    inputs: np.ndarray  # (steps,) int32 codes, or ABSENT for an input that training never had
    outputs: tuple[np.ndarray, ...]  # int32 codes or ABSENT, or floats or NaN; a row for each step
    transition_covariates: np.ndarray  # (steps, columns)
    emission_covariates: np.ndarray  # (steps, columns)
    labels: Legend = field(default_factory=Legend)
    possible_states: np.ndarray | None = None  # (steps, states) bool, where some are known

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def has_output(self) -> np.ndarray:
        """(steps,)"""
        return np.logical_or.reduce([is_given(y) for y in self.outputs])

    @property
    def first_steps(self) -> np.ndarray:
        """Of the sequences that have one."""
        return self.offsets[:-1][np.diff(self.offsets) > 0]

    @property
    def progress(self) -> np.ndarray:
        """(steps,): the share of its sequence that comes before each."""
        lengths = np.diff(self.offsets)
        ages = np.arange(self.offsets[-1]) - self.offsets[:-1].repeat(lengths)
        return ages / lengths.repeat(lengths)

    def contexts(self, unknown: int) -> np.ndarray:
        """(steps,): the inputs, with the code `unknown` for ABSENT."""
        contexts = self.inputs.copy()
        if contexts.min(initial=0) == ABSENT:
            contexts[self.inputs == ABSENT] = unknown
        return contexts

    def split(self, per_step: np.ndarray) -> list[np.ndarray]:
        lengths = self.offsets[1:] - self.offsets[:-1]
        if len(self) and (lengths == lengths[0]).all():  # Three times as fast.
            return list(per_step.reshape(len(self), self.offsets[1], *per_step.shape[1:]))
        return [per_step[start:end] for start, end in pairwise(self.offsets.tolist())]

    def batches(self, n_steps: int) -> list["Observations"]:
        """Views of consecutive sequences, each with about `n_steps` steps or one sequence."""
        if self.offsets[-1] <= n_steps:
            return [self]
        edges = np.flatnonzero(np.diff(self.offsets[:-1] // max(n_steps, 1))) + 1
        return [self.between(*rows) for rows in pairwise([0, *edges, len(self)])]

    def between(self, first: int, stop: int) -> "Observations":
        """A view of consecutive sequences."""
        steps = slice(self.offsets[first], self.offsets[stop])
        return Observations(
            self.offsets[first : stop + 1] - self.offsets[first],
            self.inputs[steps],
            tuple(y[steps] for y in self.outputs),
            self.transition_covariates[steps],
            self.emission_covariates[steps],
            self.labels,
            None if self.possible_states is None else self.possible_states[steps],
        )


def is_given(outputs: np.ndarray) -> np.ndarray:
    """(steps,). Of several numbers, one is enough."""
    if outputs.dtype.kind != "f":
        return outputs != ABSENT
    if outputs.ndim < 2:
        return outputs == outputs  # Only NaN differs, and this takes one pass.
    is_gap = np.isnan(outputs)
    return ~is_gap.all(axis=1) if is_gap.any() else np.ones(len(outputs), bool)


def with_known_states(
    rows: np.ndarray, logs: np.ndarray, data: Observations
) -> tuple[np.ndarray, np.ndarray]:
    """From each step's row, or ABSENT, of (rows, states) log-likelihoods to the same, in which a
    state that is known not to hold is impossible."""
    if data.possible_states is None:
        return rows, logs
    by_step = np.vstack([logs, np.zeros(logs.shape[1])])[rows]
    return np.arange(len(rows), dtype=np.int32), np.where(data.possible_states, by_step, -np.inf)
