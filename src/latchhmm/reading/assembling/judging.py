"""The moments at which cases are judged. None of them depends on what the case does later."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.data.symbols import Symbol
from latchhmm.reading.decoding.marks import END, symbol_marker
from latchhmm.reading.schema import LogSchema


class Endings(NamedTuple):
    """What the events of a cut case no longer show. Each array is (cases,)."""

    seconds: np.ndarray  # when it ended: infinite if it is still running, NaN without times
    steps: np.ndarray  # its events before that, attributes among them
    attributes: np.ndarray  # how many of its first events are attributes, and so no steps
    is_outcome: np.ndarray  # whether an outcome ended it
    is_known: np.ndarray  # whether it can be learnt from
    log_end: float  # the latest time in the whole log

    def take(self, rows: np.ndarray) -> "Endings":
        seconds, steps, attributes, is_outcome, is_known = (array[rows] for array in self[:5])
        return Endings(seconds, steps, attributes, is_outcome, is_known, self.log_end)


def elapsed(start: np.ndarray, end: np.ndarray | float) -> np.ndarray:
    """Times are exact to a microsecond, and their differences in floating point are not."""
    return np.round(end - start, 6)


def at_point(events: Events, schema: LogSchema, endings: Endings) -> tuple[Moments, np.ndarray]:
    """Each case at its --at-* point, or at its end if it has none, and which cases reach it."""
    cases, lengths = np.arange(len(events)), events.lengths
    if schema.at_age is not None:
        starts = first_times(events)
        is_seen = elapsed(starts[events.owners], times_of(events)) <= schema.at_age
        seen = np.bincount(events.owners[is_seen], minlength=len(events))
        now = starts + schema.at_age
        left = elapsed(now, endings.seconds)
        reached = (seen > endings.attributes) & (left > 0) & (elapsed(now, endings.log_end) >= 0)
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


def seconds_left(moments: Moments, endings: Endings) -> np.ndarray:
    """(moments,): until the case ends."""
    now = np.full(len(moments), np.nan) if moments.now is None else moments.now
    return elapsed(now, endings.seconds[moments.case])


def sees_horizon(moments: Moments, schema: LogSchema, endings: Endings) -> np.ndarray:
    """Which moments the log outlasts by the horizon. Keeping the others where their outcome did
    come would keep only the bad news."""
    if schema.within is None or moments.now is None:
        return np.ones(len(moments), bool)
    return elapsed(moments.now, endings.log_end) >= schema.within


def outcome_comes(moments: Moments, schema: LogSchema, endings: Endings) -> np.ndarray:
    comes = endings.is_outcome[moments.case]
    return comes & (seconds_left(moments, endings) <= schema.within) if schema.within else comes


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
