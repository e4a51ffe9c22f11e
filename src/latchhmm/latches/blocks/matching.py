"""Checking conditions against many cases at once."""

from functools import reduce
from operator import and_

import numpy as np

from latchhmm.data.events import Events
from latchhmm.latches.language.conditions import Occurrence, Occurs
from latchhmm.latches.registers import Codes


class Matcher:
    """For occurrences that are plain chains, with no `before` and no `previous`."""

    def __init__(self, sequences: Events) -> None:
        self._codes, self._starts = sequences.codes, sequences.offsets[:-1]
        self._stops, self._never = sequences.offsets[1:], len(sequences.codes)
        self._places: dict[int, np.ndarray] = {}
        self._came: dict[Occurrence, np.ndarray] = {}
        self._first: dict[int, np.ndarray] = {}

    def when(self, occurrence: Occurrence) -> np.ndarray:
        """(cases,): its position among the events of all cases, or -1 if it never comes."""
        start = self._starts
        for step in occurrence.chain:
            found = self._next(step.events, start, step.times)
            if step.unless:
                found = np.where(self._next(step.unless, start, 1) < found, self._never, found)
            start = found + 1
        return np.where(found < self._stops, found, -1)

    def comes(self, occurrence: Occurrence) -> np.ndarray:
        """(cases,) bool"""
        if (came := self._came.get(occurrence)) is None:
            came = self._came[occurrence] = self.when(occurrence) >= 0
        return came

    def passes(self, tests: tuple[Occurs, ...]) -> np.ndarray:
        return reduce(and_, (self.comes(test.occurrence) == test.holds for test in tests))

    def _next(self, events: Codes, start: np.ndarray, times: int) -> np.ndarray:
        if times > 1 and len(events) > 1:
            for _ in range(times - 1):
                start = self._next(events, start, 1) + 1
            times = 1
        return reduce(np.minimum, (self._next_of(event, start, times) for event in events))

    def _next_of(self, event: int, start: np.ndarray, times: int) -> np.ndarray:
        if event not in self._places:
            self._places[event] = np.append(np.flatnonzero(self._codes == event), self._never)
            self._first[event] = np.searchsorted(self._places[event], self._starts)
        places = self._places[event]
        rank = self._first[event] if start is self._starts else np.searchsorted(places, start)
        return places.take(rank + times - 1, mode="clip")
