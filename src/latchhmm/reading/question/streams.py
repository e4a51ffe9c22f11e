"""The moments of a stream: at random times and at signs, with the events since it was cleared."""

import math
from dataclasses import dataclass, replace

import numpy as np

from latchhmm.data.events import ABSENT, spans
from latchhmm.data.histories import Histories, position_in_time
from latchhmm.data.moments import Examples, Moments
from latchhmm.reading.assembling.cases import Timeline, changes, run_ends
from latchhmm.reading.assembling.judging import first_times, times_of
from latchhmm.reading.decoding.marks import END, OUTCOME, PLAIN
from latchhmm.reading.question.clock import chances, random_times
from latchhmm.reading.question.futures import examples_at
from latchhmm.reading.schema import LogSchema

MOST_BY_THE_CLOCK = 100_000
MOST_IN_QUIET = 20_000  # of those, what is kept for the silences where not all fit
_SIGN_SHARE = 0.3  # moments at events, for each by the clock
_LEAST_OF_A_SIGN = 300


def split_histories(
    timeline: Timeline, schema: LogSchema
) -> tuple[Timeline, np.ndarray, np.ndarray]:
    """The inputs with a case for each history, its stream, and when it is cleared.

    That is by a gap, an ending and, unless it recurs or there is a window, an outcome line.
    Incidents clear nothing, since whoever watches the log does not see them.
    """
    rows, stream, marks, seconds = timeline
    assert seconds is not None
    clears = marks == END
    if not (schema.window or schema.recurring):
        clears |= (marks >= OUTCOME) & (rows != ABSENT)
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
    return inputs._replace(case=np.cumsum(starts) - 1), inputs.case[lasts], cleared


@dataclass(frozen=True, eq=False)
class Streams:
    """All of a log's streams, and where the windows that are its cases lie in them."""

    histories: Histories
    lasts: np.ndarray  # (windows,) ascending: the position in their events of each one's last
    windows: np.ndarray  # (cases,) which of them the log's cases are
    names: tuple[str, ...]  # (subjects,)

    def take(self, rows: np.ndarray) -> "Streams":
        return replace(self, windows=self.windows[rows])

    @property
    def are_latest(self) -> np.ndarray:
        """(cases,): the last window of each stream."""
        subject = self.histories.subject[self.histories.events.owners[self.lasts]]
        return run_ends(subject)[self.windows]

    @property
    def are_open(self) -> np.ndarray:
        """(cases,): those of them whose stream has not been cleared since."""
        histories = self.histories
        closed = histories.closed[histories.events.owners[self.lasts[self.windows]]]
        return self.are_latest & (closed > histories.period.as_of)

    def at_windows(self, schema: LogSchema) -> Moments:
        """Each case at its last event, or now if it is open. Those in order share a history."""
        events, lasts = self.histories.events, self.lasts[self.windows]
        history, now = events.owners[lasts], times_of(events)[lasts]
        is_new = changes(history)
        is_new[1:] |= np.diff(lasts) < 0
        # An event within the look-back may itself be tested against an earlier one.
        since = now[is_new] - 2 * (schema.window or math.inf)
        starts = position_in_time(events.owners, times_of(events), history[is_new], since, "left")
        if schema.spacing is not None:
            lasts = np.where(self.are_open, events.offsets[history + 1] - 1, lasts)
            present = np.maximum(times_of(events)[lasts], self.histories.period.as_of)
            now = np.where(self.are_open, present, now)
        case = np.cumsum(is_new) - 1
        seen = lasts + 1 - starts[case]
        return Moments(events.gather(*spans(starts, seen[np.roll(is_new, -1)])), case, seen, now)

    def examples(self, schema: LogSchema) -> tuple[Examples, np.ndarray]:
        """The moments that belong to the log's cases, and the case of each."""
        histories, events = self.histories, self.histories.events
        history, now, weights = self._moments(schema)
        ends = position_in_time(events.owners, times_of(events), history, now, "right")
        # Each history is followed by an empty case, for the moments after it was cleared.
        is_empty = now >= histories.closed[history]
        doubled = replace(events, offsets=np.repeat(events.offsets, 2)[1:])
        seen = np.where(is_empty, 0, ends - events.offsets[history])
        moments = Moments(doubled, 2 * history + is_empty, seen, now)
        examples, is_fair = examples_at(moments, history, histories, schema)

        case_of = np.full(len(self.lasts), ABSENT)
        case_of[self.windows] = np.arange(len(self.windows))
        case = case_of[np.searchsorted(self.lasts, ends - 1).clip(max=len(self.lasts) - 1)]
        rows = np.flatnonzero(is_fair & (case != ABSENT))
        return replace(examples, weights=weights).take(rows), case[rows]

    def _moments(self, schema: LogSchema) -> tuple[np.ndarray, ...]:
        """The history, the time and the weight of each, in order."""
        parts = self._by_the_clock(schema)
        parts.append(self._at_signs(schema, _SIGN_SHARE * sum(len(part[0]) for part in parts)))
        history, now, weights = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((now, history))
        order = order[changes(history[order]) | changes(now[order])]
        return history[order], now[order], weights[order]

    def _by_the_clock(self, schema: LogSchema) -> list[tuple[np.ndarray, ...]]:
        """From a stream's first event until one horizon before the end of the log. Where that is
        too many, those with no event in sight, which are much alike, are thinned first."""
        histories, period = self.histories, self.histories.period
        times, owners = times_of(histories.events), histories.events.owners
        sight = schema.window or schema.gap or 0
        is_first = changes(owners)
        is_first[1:] |= np.diff(times) > sight
        history, starts = owners[is_first], times[is_first]
        goes_on = np.roll(~changes(histories.subject[history]), -1)
        stops = np.where(goes_on, np.roll(starts, -1), np.inf)
        fades = np.minimum(times[np.roll(is_first, -1)] + sight, stops)
        # (3, runs): each run of events is busy from the first edge, and quiet from the second.
        edges = np.array([starts, np.minimum(fades, histories.closed[history]), stops])
        edges = edges.clip(period.first, period.as_of - (schema.horizon or 0))

        finest = schema.stream_spacing
        n_busy, n_quiet = np.diff(edges, axis=0).sum(axis=1) / finest
        thinning = max(math.ceil(n_busy / (MOST_BY_THE_CLOCK - min(n_quiet, MOST_IN_QUIET))), 1)
        weight = max(math.ceil(n_quiet / max(MOST_BY_THE_CLOCK * thinning - n_busy, 1)), 1)
        keys = first_times(histories.events)[history]
        parts: list[tuple[np.ndarray, ...]] = []
        for start, stop, each in (edges[0], edges[1], 1), (edges[1], edges[2], weight):
            run, now = random_times(keys, start, stop, finest * thinning * each)
            parts.append((history[run], now, np.full(len(now), float(each))))
        return parts

    def _at_signs(self, schema: LogSchema, most: float) -> tuple[np.ndarray, ...]:
        """The clock would miss a sign that comes just before its outcome. So there is a moment at
        the first event of each kind in each of its steps, or for a common kind at some of those."""
        events = self.histories.events
        times, owners = times_of(events), events.owners
        steps = np.cumsum(changes(owners) | changes(times // schema.stream_spacing))
        rows = np.unique(steps * len(events.symbols) + events.codes, return_index=True)[1]
        counts = np.bincount(events.codes[rows])
        each = max(most / np.count_nonzero(counts), _LEAST_OF_A_SIGN)
        draws = chances(first_times(events)[owners[rows]], times[rows])
        rows = rows[draws * counts[events.codes[rows]] < each]
        return owners[rows], times[rows], np.ones(len(rows))
