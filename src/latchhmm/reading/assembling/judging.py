"""How cases end, and the points at which --at-* judges them, which never depend on the future."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.histories import Period, elapsed
from latchhmm.data.moments import Moments
from latchhmm.data.symbols import Symbol
from latchhmm.reading.decoding.marks import END, symbol_marker
from latchhmm.reading.schema import LogSchema

OPEN, ENDED, HAD_OUTCOME = "open", "ended", "outcome"


class Endings(NamedTuple):
    """What the events of a cut case no longer show. Each array is (cases,)."""

    seconds: np.ndarray  # when it ended: infinite if it is still running, NaN without times
    steps: np.ndarray  # its events before that, attributes among them
    attributes: np.ndarray  # how many of its first events are attributes, and so no steps
    is_outcome: np.ndarray  # whether an outcome ended it
    is_known: np.ndarray  # whether it can be learnt from

    def take(self, rows: np.ndarray) -> "Endings":
        return Endings(*(array[rows] for array in self))

    def are_open(self, schema: LogSchema, period: Period) -> np.ndarray:
        """With no --end only an outcome closes a case, or a long silence where its end is asked."""
        if schema.end:
            return np.isinf(self.seconds)
        if schema.remaining_time and schema.spacing:
            return ~(elapsed(self.seconds, period.as_of) > schema.time_to_be_sure)
        return ~self.is_outcome


def at_point(
    events: Events, schema: LogSchema, endings: Endings, period: Period
) -> tuple[Moments, np.ndarray]:
    """Each case at its --at-* point, or at its end if it has none, and which cases reach it."""
    cases, lengths = np.arange(len(events)), events.lengths
    if schema.at_age is not None:
        starts = first_times(events)
        is_seen = elapsed(starts[events.owners], times_of(events)) <= schema.at_age
        seen = np.bincount(events.owners[is_seen], minlength=len(events))
        now = starts + schema.at_age
        left = elapsed(now, endings.seconds)
        # With no --end, to ask for a later event would keep only the cases that have one.
        is_open = left > 0 if schema.end else (left > 0) | ~endings.is_outcome
        reached = (seen > endings.attributes) & is_open & (elapsed(now, period.as_of) >= 0)
        reached &= ~endings.is_outcome | (left >= (schema.lead or 0))
        return Moments(events, cases, seen, now), reached
    if schema.at_step is not None:
        wanted = endings.attributes + schema.at_step
    elif schema.at_event is not None:
        wanted = _first_occurrences(events, schema.at_event, schema)
    else:
        wanted = lengths
    return Moments.after(events, cases, np.minimum(wanted, lengths)), wanted <= lengths


def at_steps(events: Events, endings: Endings) -> Moments:
    """Each case after each of its steps."""
    moments = Moments.at_every_step(events)
    if not endings.attributes.any():
        return moments
    steps = moments.seen > endings.attributes[moments.case]
    return Moments.after(events, moments.case[steps], moments.seen[steps])


def times_of(events: Events) -> np.ndarray:
    assert events.times is not None
    return events.times


def first_times(events: Events) -> np.ndarray:
    """(cases,): NaN for a case with no events."""
    return np.append(times_of(events), np.nan)[np.where(events.lengths, events.offsets[:-1], -1)]


def are_named(symbols: tuple[Symbol, ...], name: str, schema: LogSchema) -> np.ndarray:
    """Which symbols answer to `name`, as they would to --end."""
    mark_of = symbol_marker(replace(schema, outcome=(), end=(name,), ignore=()))
    return np.array([mark_of(symbol) == END for symbol in symbols], bool)


def _first_occurrences(events: Events, name: str, schema: LogSchema) -> np.ndarray:
    """(cases,): the events up to and including the first `name`, or more than the case has."""
    matches = are_named(events.symbols, name, schema)
    positions = np.append(np.flatnonzero(matches[events.codes]), len(events.codes))
    starts = events.offsets[:-1]
    return positions[np.searchsorted(positions, starts)] - starts + 1
