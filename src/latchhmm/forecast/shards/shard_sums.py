"""Sums over the examples on disk, for refitting an output. Only parameters and sums travel."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.shards.cluster import Cluster, Threads
from latchhmm.forecast.shards.shards import (
    SEARCH,
    Chances,
    Marked,
    Room,
    StoredExamples,
    class_totals,
    in_groups,
    sample_size,
    strata,
)
from latchhmm.reading.folder.shard import Shard

Arrays = tuple[np.ndarray, ...]

# Fitting k weights to n cases costs about k / 2n in log-loss, which no printed figure shows here.
REFIT = Room(500_000, 10_000_000, 250_000)
_EVENT_BYTES = 2**28  # Events with values are fewer, so that they stay in memory between sums.


class Kept(NamedTuple):
    """What a worker holds of a group of shards."""

    training: list[Examples]
    held_out: list[Examples]

    @property
    def nbytes(self) -> int:
        return sum(map(_size, self.training + self.held_out))


class Sums:
    """`of_training` and `of_all` are `Total`s. They run over all examples, or over as many from
    every shard as there is room for, weighted so that each class has its exact share."""

    def __init__(self, data: StoredExamples, columns: Set[str], runner: Threads | Cluster) -> None:
        question = data.store.schema.question
        width = 4 + 8 * (len(columns) + question.uses_age)
        room = REFIT._replace(events=min(REFIT.events, max(_EVENT_BYTES // width, SEARCH.events)))
        chances, self._runner = data.chances(room), runner
        load = partial(_load, data, chances, columns)
        self._kept = runner.keep("loading", load, in_groups(data.store.shards))
        self._factors = np.ones(len(data.weights))
        totals, size = self.of_all(_totals)
        self.sample = None if np.min(chances) == 1 else int(size)  # see `sample_size`
        factors = data.weights / totals
        self._factors = factors / factors.min()  # The rarest class claims no more than it has.

    def of_training(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return self._total(False, function, arguments)

    def of_all(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return self._total(True, function, arguments)

    def _total(self, is_all: bool, function: Callable[..., Arrays], arguments: Any) -> Arrays:
        task = partial(_on_kept, is_all, self._factors, function, arguments)
        return _added(self._runner.map_kept("finishing", task, self._kept))


def _load(
    data: StoredExamples, chances: Chances, columns: Set[str], shards: Sequence[Shard]
) -> Kept:
    drawn = (data.drawn(chances, shard) for shard in shards)
    marked = Marked.joined([one and _only(one, columns) for one in drawn])
    if marked is None:
        return Kept([], [])
    sides = marked.where(~marked.is_held_out), marked.where(marked.is_held_out)
    return Kept(*([side.examples] if side else [] for side in sides))


def _only(marked: Marked, columns: Set[str]) -> Marked:
    """What the rules can test. Every event stays, since even one that no rule names is a step."""
    examples, moments, events = marked.examples, marked.examples.moments, marked.examples.events
    events = replace(events, columns={n: c for n, c in events.columns.items() if n in columns})
    if not examples.question.uses_age:
        events, moments = replace(events, times=None), replace(moments, now=None)
    return marked._replace(examples=replace(examples, moments=replace(moments, events=events)))


def _size(examples: Examples) -> int:
    events = examples.events
    parts = vars(examples) | vars(examples.moments) | vars(events)
    arrays = [*parts.values(), *(column.values for column in events.columns.values())]
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def _on_kept(
    is_all: bool, factors: np.ndarray, function: Callable[..., Arrays], arguments: Any, kept: Kept
) -> Arrays:
    parts = kept.training + kept.held_out if is_all else kept.training
    weighted = (replace(one, weights=one.weights * factors[strata(one)]) for one in parts)
    return _added(function(one, *arguments) for one in weighted)


def _totals(examples: Examples) -> Arrays:
    return class_totals(examples), np.array(sample_size(examples))


def _added(parts: Iterable[Arrays]) -> Arrays:
    """A part with no examples is empty."""
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*filter(None, parts), strict=True))
