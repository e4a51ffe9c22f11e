"""Cases at the moments when they are judged, and what there is to learn about each moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.histories import Histories
from latchhmm.data.question import Question
from latchhmm.data.symbols import Symbol

LARGEST_TARGET = 1e40  # A model file keeps sums of their squares, which may reach 1e100.


@dataclass(frozen=True, eq=False)
class Moments:
    """Moment i is case `case[i]` after its first `seen[i]` events, at the time `now[i]`.

    Moments are in order of case and then of time, so one pass over the events serves them all.
    """

    events: Events
    case: np.ndarray  # (moments,) int64
    seen: np.ndarray  # (moments,) int64
    now: np.ndarray | None = None  # (moments,) seconds; None without times

    @classmethod
    def after(cls, events: Events, case: np.ndarray, seen: np.ndarray) -> Self:
        """At the time of the last event seen."""
        if events.times is None:
            return cls(events, case, seen)
        last = np.where(seen > 0, events.offsets[case] + seen - 1, -1)
        return cls(events, case, seen, np.append(events.times, np.nan)[last])

    @classmethod
    def at_end(cls, events: Events) -> Self:
        return cls.after(events, np.arange(len(events)), events.lengths)

    @classmethod
    def at_every_step(cls, events: Events) -> Self:
        case = events.owners
        return cls.after(events, case, np.arange(len(case)) - events.offsets[case] + 1)

    def __len__(self) -> int:
        return len(self.case)

    @property
    def is_at_event(self) -> np.ndarray:
        """(moments,): False for those in a silence, later than the last event that they see."""
        last = Moments.after(self.events, self.case, self.seen).now
        if self.now is None or last is None:
            return np.ones(len(self), bool)
        return self.now == last

    def take(self, rows: np.ndarray) -> Self:
        """The moments at the ascending positions `rows`, with only the events that they see."""
        case, seen = self.case[rows], self.seen[rows]
        is_last = np.append(case[1:] != case[:-1], True)[: len(case)]
        events = self.events.take(case[is_last], seen[is_last])
        now = None if self.now is None else self.now[rows]
        return type(self)(events, np.cumsum(is_last) - is_last, seen, now)

    def batches(self, cells_each: int, most_cells: int) -> list[slice]:
        """The moments of whole cases, with about `most_cells` events and cells in each span."""
        work = np.searchsorted(self.case, self.case) * cells_each + self.events.offsets[self.case]
        edges = np.flatnonzero(np.diff(work // most_cells)) + 1
        return [slice(*pair) for pair in pairwise([0, *edges.tolist(), len(self)])]

    def between(self, rows: slice) -> Self:
        """A view of consecutive moments."""
        case, seen, offsets = self.case[rows], self.seen[rows], self.events.offsets
        if len(case) == len(self):
            return self
        edges = offsets[case[0] : case[-1] + 2]
        events = self.events.gather(slice(edges[0], edges[-1]), edges - edges[0])
        now = None if self.now is None else self.now[rows]
        return type(self)(events, case - case[0], seen, now)

    def prefixes(self) -> Events:
        """Each moment's events as a case of their own."""
        return self.events.take(self.case, self.seen)


@dataclass(frozen=True, eq=False)
class Examples:
    """Moments, each with its target.

    Moments of one group are not independent: a group is a case, or in a stream a stretch of time.
    It is held out whole, and counts once in a standard error.
    """

    moments: Moments
    targets: np.ndarray  # (moments,) positions in `classes`, or numbers
    classes: tuple[Symbol, ...]  # none for a number
    weights: np.ndarray  # (moments,) positive: how many equal moments each one stands for
    groups: np.ndarray  # (moments,) int64, at least 0
    question: Question = field(default_factory=Question)
    # For a forecast, (moments,) each, and NaN or -1 where the target is no outcome:
    seconds_left: np.ndarray | None = None  # until the outcome; None without times
    steps_left: np.ndarray | None = None  # events before it; None in a stream
    outcome_id: np.ndarray | None = None  # which outcome or incident it is
    units: np.ndarray | None = None  # (moments,) int64 keys of any size: equal within a --group
    # From a log: all of that, which `take` leaves whole, and each moment's part.
    histories: Histories | None = None
    history: np.ndarray | None = None  # (moments,)

    @classmethod
    def of_cases(
        cls,
        events: Events,
        targets: np.ndarray,
        classes: tuple[Symbol, ...],
        weights: np.ndarray | None = None,
    ) -> Self:
        """One target for each whole case."""
        weights = np.ones(len(events)) if weights is None else weights
        return cls(Moments.at_end(events), targets, classes, weights, np.arange(len(events)))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def events(self) -> Events:
        return self.moments.events

    @cached_property
    def n_groups(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups)))

    def with_events(self, events: Events) -> Self:
        """The same moments, in another form of the same cases: recoded, or with fewer columns."""
        return replace(self, moments=replace(self.moments, events=events))

    def at_every_step(self) -> tuple[Self, np.ndarray]:
        """Whole cases' targets, asked for after each event, and the example that each came from.
        A case with no event keeps its one moment."""
        counts = np.maximum(self.moments.seen, 1)
        rows = np.repeat(np.arange(len(self)), counts)
        seen = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
        seen = np.minimum(seen, self.moments.seen[rows])
        moments = Moments.after(self.events, self.moments.case[rows], seen)
        _, colon, what = self.question.sentence.partition(":")
        sentence = what and f"After each event of a case{colon}{what}"
        question = replace(self.question, judged="every step", sentence=sentence)
        return replace(self, moments=moments, question=question, **self._arrays(rows)), rows

    def take(self, rows: np.ndarray) -> Self:
        """The examples at the ascending positions `rows`."""
        return replace(self, moments=self.moments.take(rows), **self._arrays(rows))

    def _arrays(self, rows: np.ndarray) -> dict[str, Any]:
        pairs = vars(self).items()
        return {name: value[rows] for name, value in pairs if isinstance(value, np.ndarray)}
