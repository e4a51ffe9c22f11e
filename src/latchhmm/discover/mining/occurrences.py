"""How often and where each event occurs in each case, which is most of what is mined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latchhmm.data.events import Events

LEAST_CASES = 20
"""An event needs so many cases before it is compared with other events."""

MOST_COMMON = 100
"""Only so many events are compared, since the pairs grow as the square."""

NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class Occurrences:
    """The tables have a column for each of `common`, and a row for each case."""

    events: Events
    is_finished: np.ndarray  # (cases,) False for a case that may still be running

    @cached_property
    def owners(self) -> np.ndarray:
        """(events,): the case of each."""
        return self.events.owners

    @cached_property
    def positions(self) -> np.ndarray:
        """(events,): how many came before each in its case."""
        return (np.arange(len(self.owners)) - self.events.offsets[self.owners]).astype(np.int32)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each event's pairs start, and each pair's case and count."""
        n_cases = len(self.events)
        keys = self.events.codes.astype(np.int64) * n_cases + self.owners
        keys, counts = np.unique(keys, return_counts=True)
        starts = np.searchsorted(keys, np.arange(len(self.events.symbols) + 1) * n_cases)
        return starts, keys % n_cases, counts

    def of(self, code: int) -> tuple[np.ndarray, np.ndarray]:
        """The cases that have an event, and its count in each."""
        starts, cases, counts = self._pairs
        own = slice(starts[code], starts[code + 1])
        return cases[own], counts[own]

    @cached_property
    def support(self) -> np.ndarray:
        """(symbols,): how many cases have each."""
        return np.diff(self._pairs[0])

    @cached_property
    def common(self) -> list[int]:
        """The codes of the events that most cases have, in ascending order."""
        codes = np.argsort(-self.support, kind="stable")[:MOST_COMMON]
        return sorted(codes[self.support[codes] >= LEAST_CASES].tolist())

    @cached_property
    def steps(self) -> dict[int, np.ndarray]:
        """For each of `common`, its ascending places in `events.codes`."""
        order = np.argsort(self.events.codes, kind="stable")
        edges = np.searchsorted(self.events.codes[order], np.arange(len(self.support) + 1))
        return {code: order[edges[code] : edges[code + 1]] for code in self.common}

    @cached_property
    def counts(self) -> np.ndarray:
        table = self._table(0)
        for column, code in enumerate(self.common):
            cases, counts = self.of(code)
            table[cases, column] = counts
        return table

    @cached_property
    def first(self) -> np.ndarray:
        """The position of the first occurrence, or NEVER."""
        table = self._table(NEVER)
        for column, steps in enumerate(self.steps.values()):
            np.minimum.at(table[:, column], self.owners[steps], self.positions[steps])
        return table

    @cached_property
    def last(self) -> np.ndarray:
        """The position of the last occurrence, or -1."""
        table = self._table(-1)
        for column, steps in enumerate(self.steps.values()):
            np.maximum.at(table[:, column], self.owners[steps], self.positions[steps])
        return table

    def latest_of(self, own: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """For each of `steps`, the latest earlier one of `own` in its case, or -1."""
        latest = np.append(own, -1)[np.searchsorted(own, steps) - 1]
        return np.where(latest >= steps - self.positions[steps], latest, -1)

    def largest_in_case(self, steps: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The largest of the `numbers` at the ascending `steps`, in each case that has one."""
        known = ~np.isnan(numbers)
        starts = np.flatnonzero(np.diff(self.owners[steps[known]], prepend=-1))
        return np.maximum.reduceat(numbers[known], starts)

    def _table(self, fill: int) -> np.ndarray:
        return np.full((len(self.events), len(self.common)), fill, np.int32, order="F")
