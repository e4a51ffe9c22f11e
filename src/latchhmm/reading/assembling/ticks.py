"""The moments of a stream: ticks of the clock, each with the events since history was cleared."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.data.moments import Examples, Moments
from latchhmm.reading.assembling.cases import Timeline, changes
from latchhmm.reading.assembling.judging import elapsed, times_of
from latchhmm.reading.decoding.marks import END, OUTCOME, PLAIN
from latchhmm.reading.schema import LogSchema

TICKS_PER_HORIZON = 10  # or per look-back, if that is shorter
MOST_TICKS = 100_000
QUIET_TICKS = 20_000  # of those, what is kept for the silences where not all ticks fit
# A group is a stretch of time several times as long as the moments that overlap. Holding out a
# fifth needs a few dozen of them, and longer ones are safer against slow drifts.
OVERLAPS_PER_GROUP = 5
FEWEST_GROUPS, MOST_GROUPS = 30, 200


class Histories(NamedTuple):
    inputs: Timeline  # the plain events, with a case for each history
    stream: np.ndarray  # (histories,)
    cleared: np.ndarray  # (histories,) when it is cleared, or infinity


def histories_of(timeline: Timeline, schema: LogSchema) -> Histories:
    """A history is cleared by a gap, an ending and, without a window, an outcome line. Incidents
    clear nothing, since whoever watches the log does not see them."""
    rows, stream, marks, seconds = timeline
    assert seconds is not None
    clears = (marks == END) | ((marks >= OUTCOME) & (rows != ABSENT) & (schema.window is None))
    inputs = timeline.take(marks == PLAIN)
    times, n_clears = seconds[marks == PLAIN], np.cumsum(clears)[marks == PLAIN]
    gap = schema.gap or math.inf
    starts = changes(inputs.case) | changes(n_clears)
    starts[1:] |= np.diff(times) > gap
    lasts = np.flatnonzero(np.roll(starts, -1))
    following = n_clears[lasts]
    is_own = np.append(stream[clears], ABSENT)[following] == inputs.case[lasts]
    ended = np.where(is_own, np.append(seconds[clears], np.inf)[following], np.inf)
    cleared = np.minimum(ended, np.nextafter(times[lasts] + gap, np.inf))
    return Histories(inputs._replace(case=np.cumsum(starts) - 1), inputs.case[lasts], cleared)


@dataclass(frozen=True, eq=False)
class Streams:
    """All of a log's streams, and where the windows that are its cases lie in them."""

    events: Events  # a case for each history, stream after stream
    stream: np.ndarray  # (histories,)
    cleared: np.ndarray  # (histories,)
    outcomes: Timeline  # whose `case` is the stream
    names: tuple[str, ...]  # of no outcome, and then of each
    span: tuple[float, float]  # the first and last time in the whole log
    lasts: np.ndarray  # (windows,) ascending: the position in `events` of each one's last event
    windows: np.ndarray  # (cases,) which of them the log's cases are

    def take(self, rows: np.ndarray) -> "Streams":
        return replace(self, windows=self.windows[rows])

    def at_windows(self, schema: LogSchema) -> Moments:
        """Each case at its last event. Windows that come in order share their history."""
        events, lasts = self.events, self.lasts[self.windows]
        history, now = events.owners[lasts], times_of(events)[lasts]
        is_new = changes(history)
        is_new[1:] |= np.diff(lasts) < 0
        # An event within the look-back may itself be tested against an earlier one.
        since = now[is_new] - 2 * (schema.window or math.inf)
        starts = _search(events.owners, times_of(events), history[is_new], since, "left")
        case = np.cumsum(is_new) - 1
        seen = lasts + 1 - starts[case]
        return Moments(events.gather(*spans(starts, seen[np.roll(is_new, -1)])), case, seen, now)

    def examples(self, schema: LogSchema) -> Examples:
        """The ticks that belong to the cases, with the next outcome of the stream as the target.
        Its classes are all of `names`."""
        events, horizon = self.events, schema.horizon
        assert horizon is not None
        assert self.outcomes.seconds is not None
        history, now, weights = self._ticks(schema, horizon)
        ends = _search(events.owners, times_of(events), history, now, "right")
        is_empty = now >= self.cleared[history]
        stream = self.stream[history]
        which = _search(self.outcomes.case, self.outcomes.seconds, stream, now, "right")
        left = elapsed(now, np.append(self.outcomes.seconds, np.inf)[which])
        left[np.append(self.outcomes.case, ABSENT)[which] != stream] = np.inf
        comes = left <= horizon

        # Each history is followed by an empty case, for the ticks after it was cleared.
        doubled = replace(events, offsets=np.repeat(events.offsets, 2)[1:])
        seen = np.where(is_empty, 0, ends - events.offsets[history])
        examples = Examples(
            Moments(doubled, 2 * history + is_empty, seen, now),
            np.where(comes, np.append(self.outcomes.marks, 0)[which] - OUTCOME + 1, 0),
            self.names,
            weights,
            self.groups(schema, now),
            schema.question,
            seconds_left=np.where(comes, left, np.nan),
            outcome_id=np.where(comes, which, ABSENT),
        )
        window = np.searchsorted(self.lasts, ends - 1).clip(max=len(self.lasts) - 1)
        is_own = np.isin(window, self.windows)
        return examples.take(np.flatnonzero(is_own & (left >= (schema.lead or 0))))

    def _ticks(self, schema: LogSchema, horizon: float) -> tuple[np.ndarray, ...]:
        """The history, the time and the weight of each. A stream ticks from its first event until
        one horizon before the end of the whole log. Where that is too many ticks, those with no
        event in sight, which are all alike, are thinned first."""
        times, owners = times_of(self.events), self.events.owners
        sight = schema.window or schema.gap or 0
        is_first = changes(owners)
        is_first[1:] |= np.diff(times) > sight
        history, starts = owners[is_first], times[is_first]
        goes_on = np.roll(~changes(self.stream[history]), -1)
        stops = np.where(goes_on, np.roll(starts, -1), np.inf)
        fades = np.minimum(np.nextafter(times[np.roll(is_first, -1)] + sight, np.inf), stops)
        # (bursts, 3): each burst of events is busy from the first edge, and quiet from the second.
        edges = np.column_stack([starts, np.minimum(fades, self.cleared[history]), stops])
        edges = edges.clip(max=np.nextafter(self.span[1] - horizon, np.inf))

        finest = min(sight, horizon - (schema.lead or 0)) / TICKS_PER_HORIZON
        n_busy, n_quiet = np.diff(edges).sum(axis=0) / finest
        thinning = max(math.ceil(n_busy / (MOST_TICKS - min(n_quiet, QUIET_TICKS))), 1)
        weight = max(math.ceil(n_quiet / max(MOST_TICKS * thinning - n_busy, 1)), 1)
        spacings = finest * thinning * np.array([1, weight])
        firsts = np.ceil(edges[:, :2] / spacings).astype(np.int64)
        counts = np.ceil(edges[:, 1:] / spacings).astype(np.int64) - firsts
        piece = np.repeat(np.arange(counts.size), counts.ravel())
        ticks = spans(firsts.ravel(), counts.ravel())[0] * spacings[piece % 2]
        now = np.maximum(ticks, edges[:, :2].ravel()[piece])  # lest rounding put it just before
        return history[piece // 2], now, np.where(piece % 2, float(weight), 1.0)

    def groups(self, schema: LogSchema, now: np.ndarray) -> np.ndarray:
        """The stretch of time that each of `now` lies in."""
        first, last = self.span
        overlap = (schema.window or schema.gap or 0) + (schema.horizon or 0)
        length = np.clip(
            OVERLAPS_PER_GROUP * overlap,
            (last - first) / MOST_GROUPS,
            (last - first) / FEWEST_GROUPS,
        )
        return ((now - first) // length).astype(np.int64)


def _search(
    cases: np.ndarray, times: np.ndarray, case: np.ndarray, time: np.ndarray, side: Any
) -> np.ndarray:
    """`searchsorted` by case and then by time, which is how NumPy orders complex numbers."""
    keys, wanted = cases.astype(complex), case.astype(complex)
    keys.imag, wanted.imag = times, time
    return np.searchsorted(keys, wanted, side)
