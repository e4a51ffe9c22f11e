"""Putting a feed's events in order of time, and keeping one wrong date from moving the clock.

Each line but the first is dealt with as if it had come alone, however the input is cut.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latchhmm.forecast.alerting.loop import CLOCK, Batch
from latchhmm.jit import kernel
from latchhmm.latches.comparisons import TIME_MARGIN
from latchhmm.monitor.notices import Notices
from latchhmm.monitor.open_cases import Keys

NEARLY_A_YEAR = 300 * 86400.0
"""A jump this long is always in doubt, unless the log has just made one like it."""

# The clock follows a line at once if it is within *reach*: some times the longest recent step
# between two lines.
_LEAST_REACH = 3600.0
_STEPS_IN_REACH = 10
_DECAY = 0.98  # of the reach, with each line

LATEST, PREVIOUS, REACH = range(3)
"""The clock, the time of the last line, and the reach."""


class Parcel(NamedTuple):
    keys: Keys
    batch: Batch
    lines: np.ndarray  # 0 for an event that was no line

    @property
    def size(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray) -> "Parcel":
        return Parcel(self.keys.take(rows), self.batch.take(rows), self.lines[rows])

    def between(self, start: int, stop: int) -> "Parcel":
        return self if (start, stop) == (0, self.size) else self.take(np.arange(start, stop))

    def followed_by(self, other: "Parcel") -> "Parcel":
        if not self.size:
            return other
        keys, batch = self.keys.followed_by(other.keys), self.batch.followed_by(other.batch)
        return Parcel(keys, batch, np.concatenate([self.lines, other.lines]))


class Order:
    """`nothing` is a parcel of no events, and `has_point` whether cases are judged only once."""

    def __init__(self, lateness: float, nothing: Parcel, notices: Notices, has_point: bool) -> None:
        self.lateness, self._nothing, self._notices = lateness, nothing, notices
        self._has_point = has_point
        self.clock = np.array([np.nan, np.nan, NEARLY_A_YEAR])
        self.held = nothing  # sorted, until no earlier event can come
        self.doubted = nothing  # a line that jumps out of reach, until the next one comes

    def take(self, parcel: Parcel, trusted: float = 0.0) -> Iterator[Parcel]:
        """The events whose turn has come. A jump of up to `trusted` is not doubted."""
        n_doubted = self.doubted.size
        parcel = self.doubted.followed_by(parcel)
        seconds, written = parcel.batch.seconds, parcel.batch.seconds.copy()
        latest, start = np.empty(parcel.size), 0
        is_first = math.isnan(self.clock[LATEST]) and parcel.size > 2
        if is_first and seconds[0] - seconds[1:3].max() > max(NEARLY_A_YEAR, trusted):
            seconds[0] = seconds[1]  # No clock can doubt a first line, but those with it can.
        while start < parcel.size:
            before = self.clock[LATEST]
            stop = _follow(self.clock, seconds, start, n_doubted, trusted, latest)
            if stop == start:
                break
            if latest[start] < before:  # The log has gone back for good.
                yield from self.release()
                before = -math.inf
            for row in (
                start + np.flatnonzero(seconds[start:stop] != written[start:stop])
            ).tolist():
                self._note_stray(parcel, row, written[row] - seconds[row])
            yield from self._in_turn(parcel.between(start, stop), latest[start:stop], before)
            start = stop
        self.doubted = parcel.between(start, parcel.size) if start < parcel.size else self._nothing

    def release(self) -> Iterator[Parcel]:
        """Wait no longer for earlier events."""
        held, self.held = self.held, self._nothing
        if held.size:
            yield held

    def finish(self) -> Iterator[Parcel]:
        """No line will come to bear a doubted one out."""
        last, self.doubted = self.doubted, self._nothing
        if last.size:
            jump = last.batch.seconds[0] - self.clock[LATEST]
            if abs(jump) > NEARLY_A_YEAR:
                self._note_stray(last, 0, jump)
                last.batch.seconds[0] = self.clock[LATEST]
            yield from self.take(last, trusted=math.inf)
        yield from self.release()

    def _note_stray(self, parcel: Parcel, row: int, seconds_ahead: float) -> None:
        self._notices.count_stray(int(parcel.lines[row]), seconds_ahead)
        if not self._has_point:  # A case of which nothing else is known is not judged yet.
            parcel.batch.progress[row] = False

    def _in_turn(self, parcel: Parcel, latest: np.ndarray, before: float) -> Iterator[Parcel]:
        """`latest` is the clock after each event, and `before` the clock before the first."""
        delays, now = latest - parcel.batch.seconds, latest - self.lateness
        n_late = int(np.count_nonzero(delays > self.lateness + TIME_MARGIN))
        self._notices.count_late(n_late, float(delays.max()))
        if not self.lateness and not self.held.size:
            yield parcel
            return
        # A line that moves the clock comes twice: as a tick of `now`, and in its own turn.
        waiting = self.held.followed_by(parcel)
        moves_clock = np.diff(latest, prepend=before) != 0
        new = np.repeat(np.arange(parcel.size), 1 + moves_clock)
        is_tick = np.append(new[1:] == new[:-1], False)
        own_turns = np.maximum(parcel.batch.seconds, now)  # A late event does not wait.
        turns = np.append(self.held.batch.seconds, np.where(is_tick, now[new], own_turns[new]))
        rows = np.append(np.arange(self.held.size), self.held.size + new)
        is_tick = np.append(np.zeros(self.held.size, bool), is_tick)
        order = np.argsort(turns, kind="stable")
        ready, rest = np.split(order, [np.count_nonzero(turns <= now[-1])])
        self.held = waiting.take(rows[rest])
        released = waiting.take(rows[ready])
        ticks = is_tick[ready]
        released.batch.marks[ticks] = CLOCK
        released.batch.is_outcome[ticks] = False
        released.batch.seconds[ticks] = turns[ready[ticks]]
        yield released


@kernel
def _follow(
    clock: np.ndarray,
    seconds: np.ndarray,
    start: int,
    n_doubted: int,
    trusted: float,
    latest: np.ndarray,
) -> int:
    """Move the clock on by the lines from `start`, and note it after each in `latest`.

    A line out of reach is believed if the next is nearer to it than to the clock. Otherwise it is
    given the clock's time. Returns the first line that is left: the last, if it is in doubt, or one
    that sets the clock back.
    """
    for i in range(start, len(seconds)):
        time = seconds[i]
        if math.isnan(clock[LATEST]):
            clock[LATEST] = clock[PREVIOUS] = time
        jump = time - clock[LATEST]
        is_back = jump < -max(NEARLY_A_YEAR, trusted)
        if i < n_doubted or is_back or jump > max(clock[REACH], trusted):
            if i + 1 == len(seconds):
                return i
            if abs(seconds[i + 1] - clock[LATEST]) <= abs(seconds[i + 1] - time):
                seconds[i] = time = clock[LATEST]
            elif jump < 0:
                if i > start:
                    return i
                clock[LATEST] = time
        step = abs(time - clock[PREVIOUS])
        clock[REACH] = max(clock[REACH] * _DECAY, _STEPS_IN_REACH * step, _LEAST_REACH)
        clock[PREVIOUS] = time
        clock[LATEST] = latest[i] = max(clock[LATEST], time)
    return len(seconds)
