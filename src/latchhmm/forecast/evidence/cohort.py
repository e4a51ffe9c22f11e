"""Examples as a study would see them: by stage, by group, and from when a rule first holds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from latchhmm.data.histories import position_in_time
from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.dependence import Dependence

_EXACT_STEPS = 20  # beyond which stages differ by a share, as one more event says little
_STAGE_RATIO = 1.1
_MOST_OCTAVES = 64
_MOST_AT_ONCE = 250_000  # moments, each with a byte for every rule
_RECENT = 0.25  # of a stream's look-back

OverParts = Callable[[Callable[[Examples], Any]], Iterable[Any]]
"""Applies a function to some examples, a few whole groups at a time."""


class Cohort:
    """Arrays are (moments,) unless they say otherwise."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.question = examples, examples.question
        self.weights, self.moments = examples.weights, examples.moments
        self.is_stream = self.question.judged == "stream"
        self.copies = np.ones(len(examples)) if self.is_stream else self.weights
        """The cases that each stands for. A stream's weights only make up for skipped ticks."""

    def values(self, label: int) -> np.ndarray:
        """The number to predict, or 1 for the class `label`."""
        targets = self.examples.targets
        return (targets == label if self.examples.classes else targets).astype(float)

    @cached_property
    def follows(self) -> np.ndarray:
        """Whether the moment before is of the same case or stream."""
        if self.is_stream:
            return np.diff(self._now, prepend=np.inf) > 0
        return np.diff(self.moments.case, prepend=-1) == 0

    @cached_property
    def subjects(self) -> np.ndarray:
        """What a rule can pick: a case, or in a stream a moment."""
        return np.arange(len(self.weights)) if self.is_stream else np.cumsum(~self.follows) - 1

    @cached_property
    def n_subjects(self) -> float:
        return float(self.weights[np.diff(self.subjects, prepend=-1) > 0].sum())

    @cached_property
    def stages(self) -> np.ndarray:
        """Equal for moments that have got as far, or that are as busy. The same in any log."""
        moments, question = self.moments, self.question
        if not question.has_stage:
            return np.zeros(len(moments), np.int64)
        # Where the outcome recurs, how much has happened is news, and no stage.
        steps = np.zeros(len(moments), np.int64) if question.recurs else moments.seen
        timing = np.zeros(len(moments))
        if self.is_stream:
            steps = self._events_within(question.look_back) if question.look_back else steps
            timing = self._events_within(_RECENT * (question.look_back or question.horizon or 0))
        elif question.uses_age and moments.events.times is not None:
            starts = np.append(moments.events.times, np.nan)[moments.events.offsets[moments.case]]
            timing = np.nan_to_num(self._now - starts)
        beyond = np.log(np.maximum(steps / _EXACT_STEPS, 1)) / np.log(_STAGE_RATIO)
        octaves = np.clip(np.frexp(timing)[1], 0, _MOST_OCTAVES - 1)
        return (np.minimum(steps, _EXACT_STEPS) + beyond.astype(np.int64)) * _MOST_OCTAVES + octaves

    @cached_property
    def usual(self) -> np.ndarray:
        """(moments, classes or 1): each class's share, or the mean, at the moment's stage."""
        n_columns, stage = len(self.examples.classes) or 1, dense(self.stages)
        totals = [np.bincount(stage, self.weights * self.values(y)) for y in range(n_columns)]
        return (np.array(totals) / np.bincount(stage, self.weights)).T[stage]

    @cached_property
    def groups(self) -> "Clusters":
        return Clusters(self.examples.groups, self.copies)

    @cached_property
    def blocks(self) -> "Clusters":
        """Moments that may well share one outcome: a group's, or in a stream a horizon's."""
        if not self.is_stream:
            return self.groups
        return Clusters(self.dependence.cases, self.copies)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.examples)

    def onsets(self, holds: np.ndarray) -> np.ndarray:
        """The rows at which it first holds in a case, or each time that it starts to hold where
        the outcome may come many times."""
        rows = np.flatnonzero(holds)
        if self.is_stream or self.question.recurs:
            return rows[~(holds[rows - 1] & self.follows[rows])]
        return rows[np.diff(self.subjects[rows], prepend=-1) > 0]

    @property
    def _now(self) -> np.ndarray:
        assert self.moments.now is not None
        return self.moments.now

    def _events_within(self, seconds: float) -> np.ndarray:
        """Of those that each moment has seen."""
        events, case = self.moments.events, self.moments.case
        assert events.times is not None
        first = position_in_time(events.owners, events.times, case, self._now - seconds, "right")
        return np.maximum(events.offsets[case] + self.moments.seen - first, 0)


class Clusters:
    """Moments that are not independent. One with 2 `copies` stands for two independent ones."""

    def __init__(self, keys: np.ndarray, copies: np.ndarray) -> None:
        self._of = dense(keys)
        self._copies = np.bincount(self._of, copies) / np.bincount(self._of)

    def variance(self, terms: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
        """Of a sum of weighted terms of mean 0, one for each of `rows`."""
        totals = np.bincount(self._of[rows], terms, len(self._copies))
        return float(totals @ (totals / self._copies))


def in_parts(examples: Examples) -> Iterator[Examples]:
    """Whole groups, few enough at a time for every rule's truth to be held in memory."""
    n_parts = len(examples) // _MOST_AT_ONCE + 1
    if n_parts == 1:
        yield examples
        return
    whole = dense(examples.groups if examples.units is None else examples.units)
    part = whole * n_parts // (whole.max() + 1)
    yield from (examples.take(np.flatnonzero(part == k)) for k in np.unique(part))


def evenly_spaced(examples: Examples, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most so many rows, with all that there are of a rare class, and what each stands for."""
    kinds = examples.targets if examples.classes else np.zeros(len(examples), np.int64)
    sizes = np.bincount(kinds)
    if len(examples) <= most:
        return np.arange(len(examples)), np.ones(len(examples))
    strides = sizes * len(sizes) // most + 1
    chosen = [np.flatnonzero(kinds == y)[::stride] for y, stride in enumerate(strides)]
    rows = np.sort(np.concatenate(chosen))
    return rows, 1.0 * strides[kinds[rows]]


def weighted_sample(examples: Examples, most: int) -> Examples:
    """Evenly spaced moments of each class, weighted to stand for all."""
    if len(examples) <= most:
        return examples
    rows, factors = evenly_spaced(examples, most)
    return replace(examples.take(rows), weights=examples.weights[rows] * factors)
