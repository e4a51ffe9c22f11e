"""How outcomes come: once or again, singly or in bursts, and from when they are recorded."""

import numpy as np

from latchhmm.data.events import ABSENT, offsets_of
from latchhmm.data.histories import Outcomes
from latchhmm.reading.assembling.cases import Timeline, changes, run_ends
from latchhmm.reading.decoding.marks import OUTCOME, PLAIN
from latchhmm.reading.question.durations import ROUND
from latchhmm.reading.question.period import times_in
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import DAY

FEW_OUTCOMES = 20  # from which nothing is concluded
_BURST_RATIO, _LONGEST_BURST = 10, DAY  # In a burst, outcomes come this many times as fast.


def outcomes_of(timeline: Timeline) -> Outcomes:
    is_outcome = timeline.marks >= OUTCOME
    rows, case, marks, seconds = timeline.take(is_outcome)
    seconds = np.full(len(rows), np.nan) if seconds is None else seconds
    n_steps = offsets_of(timeline.marks == PLAIN)
    seen = n_steps[:-1][is_outcome] - n_steps[np.searchsorted(timeline.case, case)]
    return Outcomes(case, seconds, marks - OUTCOME + 1, rows != ABSENT, seen)


def recurs(timeline: Timeline, schema: LogSchema) -> bool:
    """Whether most cases that have an outcome have that one again, after something else or on
    another day. Less than that is one outcome, written on several lines."""
    if schema.remaining_time or set(schema.outcome) & set(schema.end):
        return False
    rows = np.flatnonzero(timeline.marks >= OUTCOME)
    if not schema.outcome and not schema.cuts_streams:  # Nothing in the log shows an incident.
        return True
    rows = rows[np.lexsort((timeline.marks[rows], timeline.case[rows]))]
    case, gaps = timeline.case[rows], np.diff(times_in(timeline)[rows], prepend=np.nan)
    n_others = np.diff(np.cumsum(timeline.marks == PLAIN)[rows], prepend=0)
    is_apart = ((n_others > 0) & (gaps > 1)) | (gaps >= _LONGEST_BURST)
    is_again = ~changes(case) & ~changes(timeline.marks[rows]) & is_apart
    return 2 * len(np.unique(case[is_again])) > len(np.unique(case))


def longest_burst_gap(outcomes: Outcomes, horizon: float, as_of: float) -> float | None:
    """The longest gap up to which an outcome follows the last far faster than it does later."""
    is_last = run_ends(outcomes.subject)
    gaps = np.where(is_last, as_of, np.roll(outcomes.seconds, -1)) - outcomes.seconds
    edges = ROUND[(min(1, horizon / 100) <= ROUND) & (min(horizon, _LONGEST_BURST) >= ROUND)]
    for high in edges[::-1].tolist():
        low = high / 3
        n_within = np.count_nonzero(~is_last & (gaps >= low) & (gaps < high))
        n_later = np.count_nonzero(~is_last & (gaps >= high))
        time_within, time_later = (
            (np.clip(gaps, low, high) - low).sum(),
            (gaps - high).clip(0).sum(),
        )
        if n_within >= 5 and n_within * time_later > _BURST_RATIO * (n_later + 1) * time_within:
            return high
    return None


def first_watched(outcomes: Outcomes, schema: LogSchema, span: tuple[float, float]) -> float:
    """A log may reach back to before anybody recorded outcomes, which says nothing about them."""
    first, as_of = span
    times = np.unique(outcomes.seconds[outcomes.starts_incident(schema.burst or 0)])
    if len(times) < FEW_OUTCOMES:
        return first
    usual_gap = (as_of - times[0]) / len(times)
    start = times[0] - max(usual_gap, schema.horizon or 0)
    return float(start) if start - first > max(10 * usual_gap, (as_of - first) / 10) else first
