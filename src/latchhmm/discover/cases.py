"""A log's cases, and which of them may still be running."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.data.symbols import Symbol
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema

_WHOLE_WINDOW = 0.9  # A day's file holds a little less than a day.
_LIKELY_TO_GO_ON = 0.05


@dataclass(frozen=True, eq=False)
class Cases:
    events: Events
    schema: LogSchema
    silence: np.ndarray  # (cases,) seconds from the last event to the export; NaN without times
    has_ended: np.ndarray  # (cases,) at an --end, or with its --window or --gap
    units: np.ndarray | None = None  # (cases,) equal within a --group

    @classmethod
    def of(cls, source: EventLog | Events) -> Self:
        """Bare sequences are whole."""
        if isinstance(source, Events):
            return cls(
                source, LogSchema(), np.full(len(source), np.nan), np.ones(len(source), bool)
            )
        events, schema, endings = source.coded, source.schema, source.endings
        assert endings is not None
        has_ended = ~np.isinf(endings.seconds) & bool(schema.end)
        lasts = Moments.at_end(events).now
        if lasts is None:
            return cls(events, schema, np.full(len(events), np.nan), has_ended, source.units)
        silence = np.maximum(source.period.as_of - lasts, 0)
        if schema.gap:
            has_ended |= silence > schema.gap
        if schema.window:
            has_ended |= source.period.as_of - _starts(events) >= _WHOLE_WINDOW * schema.window
        return cls(events, schema, silence, has_ended, source.units)

    def __len__(self) -> int:
        return len(self.events)

    def take(self, rows: np.ndarray) -> Self:
        units = None if self.units is None else self.units[rows]
        parts = self.silence[rows], self.has_ended[rows], units
        return type(self)(self.events.take(rows), self.schema, *parts)

    def recode(self, symbols: tuple[Symbol, ...]) -> Self:
        parts = self.silence, self.has_ended, self.units
        return type(self)(self.events.recode(symbols), self.schema, *parts)

    @property
    def share_a_clock(self) -> bool:
        """False where each case's times count from its own start, so that there is no "now"."""
        if self.events.times is None or self.schema.window:
            return False
        _, counts = np.unique(_starts(self.events), return_counts=True)
        return bool(counts.max() <= len(self) / 2)

    def are_over(self, share_a_clock: bool) -> np.ndarray:
        """(cases,): those of which no more is expected, however short their silence. Where
        nothing can tell, that is all."""
        can_tell = share_a_clock or self.schema.end or self.schema.cuts_streams
        return self.has_ended if can_tell else np.ones(len(self), bool)

    def look_finished(self) -> np.ndarray:
        """(cases,): those that are over, or silent for longer than cases go on after."""
        is_over = self.are_over(self.share_a_clock)
        if not self.share_a_clock or self.schema.end or self.schema.gap:
            return is_over
        events, finished = self.events, np.zeros(len(self), bool)
        assert events.times is not None
        goes_on = np.flatnonzero(np.diff(events.owners) == 0)
        waits, before = np.diff(events.times)[goes_on], events.codes[goes_on]
        lasts = np.where(events.lengths > 0, events.codes[events.offsets[1:] - 1], -1)
        order = np.argsort(before, kind="stable")
        for code in np.unique(lasts).tolist():
            own = np.flatnonzero(lasts == code)
            start, stop = np.searchsorted(before, [code, code + 1], sorter=order)
            later = np.sort(waits[order[start:stop]])
            silences = self.silence[own]
            # Of the silences after this event that were as long, some ended and some have not.
            n_ended = len(later) - np.searchsorted(later, silences)
            n_lasting = len(own) - np.searchsorted(np.sort(silences), silences)
            finished[own] = n_ended <= _LIKELY_TO_GO_ON * n_lasting
        return finished


def _starts(events: Events) -> np.ndarray:
    """(cases,): NaN for a case with no events."""
    firsts = Moments.after(events, np.arange(len(events)), np.minimum(events.lengths, 1)).now
    assert firsts is not None
    return firsts
