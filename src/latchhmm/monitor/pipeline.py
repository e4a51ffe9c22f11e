"""The way from a log's bytes to its alerts: reading, ordering, tracking and wording."""

import math
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.forecast.alerting import loop
from latchhmm.monitor.ahead import worked_ahead
from latchhmm.monitor.alerts import Alert, Alerts, TimeForm, Unworded
from latchhmm.monitor.batches import Encoder
from latchhmm.monitor.lines_read import LinesRead
from latchhmm.monitor.notices import Notices, warn
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.order import Order, Parcel
from latchhmm.monitor.snapshot import Snapshot
from latchhmm.monitor.tracking import Tracker
from latchhmm.monitor.watched import Watched
from latchhmm.reading.live.lines import BadLine
from latchhmm.reading.live.reader import Arrivals, LiveReader
from latchhmm.reading.options import Options, as_seconds
from latchhmm.words import counted

MAX_CASES = 2_000_000
PIECE_BYTES = 2**21


class _Piece(NamedTuple):
    """What the reader made of some bytes, and what it knew after them."""

    arrivals: list[Arrivals]
    bad_lines: list[BadLine]
    header: str | None
    time_parts: int


class Pipeline:
    """What `Monitor` and `watch` share. The settings are `Monitor`'s, and `options` are reading
    flags to lay over what the model remembers."""

    def __init__(
        self,
        watched: Watched,
        options: Options,
        *,
        threshold: float,
        positive: Any,
        idle: Any,
        lateness: Any,
        max_cases: int,
        names: Mapping[Any, str] | None,
        resolved: bool,
    ) -> None:
        idle = math.inf if idle is None else as_seconds(idle, "idle")
        lateness = 0.0 if lateness is None else as_seconds(lateness, "lateness")
        _check_settings(threshold, max_cases, idle, lateness)
        policy = watched.policy(float(threshold), positive, idle, int(max_cases), bool(resolved))
        self.watched, self.meaning = watched, watched.meaning(policy)
        self.notices = Notices()
        self.lines_read = LinesRead()
        self.reader = LiveReader(watched.schema, options)
        self.reader.sieve = self.lines_read.sieve
        self.encoder = Encoder(watched, self.reader.schema, self.notices)
        nothing = self.marks(Keys.none(), loop.CLOCK, np.zeros(0))
        self.order = Order(lateness, nothing, self.notices, policy.has_point)
        self.tracker = Tracker(watched.rows, policy)
        self.alerts = Alerts(watched, self.tracker, names)
        self.superseded: Snapshot | None = None  # another model's, until its cases are rebuilt
        self._last_heard = time.monotonic()

    def marks(self, keys: Keys, mark: int, seconds: np.ndarray) -> Parcel:
        """Events that are no inputs and no lines."""
        return Parcel(keys, self.encoder.blank(mark, seconds), np.zeros(len(seconds), np.int64))

    def take_text(self, data: bytes | str, *, final: bool = False) -> Iterator[list[Alert]]:
        """The alerts of the lines that `data` completes. With `final`, it completes them all.

        A long text goes in pieces: one is read while the last is scored, and the one before worded.
        """
        ahead = worked_ahead if len(data) > PIECE_BYTES else closing
        try:
            with ahead(self._read(data, final)) as pieces, ahead(self._score(pieces)) as found:
                for of_piece in found:
                    yield [alert for parts in of_piece for alert in self.alerts.worded(parts)]
        finally:
            self.lines_read.abandon()
        if self.lines_read.n_old and not self.lines_read.is_searching:
            self.end_rebuilding()
        for message in self.reader.warnings:
            self.notices.tell_once(message)
        self._tell()

    def take_event(self, parcel: Parcel, trusted: float) -> list[Alert]:
        """An event from a caller. Its time is not doubted if it jumps by up to `trusted`."""
        self.end_rebuilding()
        alerts = self._alerts_of(self._in_order(parcel, trusted))
        self._tell()
        return alerts

    def after_lull(self) -> list[Alert]:
        """Once a live feed has been quiet for the lateness, no earlier event is on its way."""
        if self.superseded or time.monotonic() - self._last_heard < self.order.lateness:
            return []
        return self._alerts_of(self.order.release())

    def finish(self) -> list[Alert]:
        """No more will come, so nothing need wait."""
        alerts = self._alerts_of(self.order.finish())
        if self.watched.ends_with_input(has_times=self.alerts.time_form is not None):
            keys, last_times = self.tracker.open_cases()
            alerts += self.alerts.of(self.marks(keys, loop.END, last_times))
        self._tell()
        return alerts

    def end_rebuilding(self) -> None:
        """From now on lines are new, and the cases have alerted as they had under the old model."""
        if (earlier := self.superseded) is None:
            return
        self.superseded = None
        if n_missing := earlier.lines.count - min(self.lines_read.n_old, earlier.lines.count):
            warn(
                "the snapshot was made with another model, and the log was not sent from its top, "
                f"so the open cases lack the events of {counted(n_missing, 'earlier line')}"
            )
        now = self.tracker.recent.max(initial=-math.inf)
        self.tracker.take_episodes(earlier.keys, earlier.numbers, now)

    @property
    def has_read_nothing(self) -> bool:
        """Whether there were lines, and none of them was an event."""
        n_read = self.notices.n_events + self.lines_read.n_old
        return not n_read and self.notices.n_bad + self.reader.n_unmatched > 0

    @property
    def summary(self) -> str:
        notices, tracker = self.notices, self.tracker
        counts = [counted(notices.n_events, "event"), counted(self.alerts.n_raised, "alert")]
        losses = (
            (self.lines_read.n_old, "line", "read before"),
            (notices.n_bad, "bad line", "skipped"),
            (self.reader.n_unmatched, "line", "with no case left out"),
            (notices.n_unseen, "event", "not seen in training"),
            (notices.n_late, "event", "later than allowed"),
            (notices.n_stray, "event", "with a stray date"),
            (self.order.held.size + self.order.doubted.size, "event", "waiting"),
            (tracker.n_disordered, "event", "out of order"),
            (tracker.n_evicted, "case", "dropped for room"),
        )
        counts += [f"{counted(n, noun)} {fate}" for n, noun, fate in losses if n]
        return ", ".join([*counts, f"{counted(tracker.count(), 'case')} open"])

    def _read(self, data: bytes | str, final: bool) -> Generator[_Piece, None, None]:
        reader = self.reader
        for start in range(0, max(len(data), 1), PIECE_BYTES):
            end = start + PIECE_BYTES
            arrivals = list(reader.read(data[start:end], final=final and end >= len(data)))
            yield _Piece(arrivals, reader.pop_bad_lines(), reader.header, reader.clock.parts)

    def _score(self, pieces: Iterable[_Piece]) -> Generator[list[list[Unworded]], None, None]:
        """For each piece, what is found in each of its parcels."""
        for piece in pieces:
            found: list[list[Unworded]] = []
            for arrivals in piece.arrivals:
                found += map(self.alerts.found_in, self._new_in_order(arrivals, piece.time_parts))
            for number, reason in piece.bad_lines:
                self.notices.skip(number, reason)
            if self.reader.sieve is not None:
                self.lines_read.commit(piece.header)
            yield found

    def _new_in_order(self, arrivals: Arrivals, time_parts: int) -> Iterable[Parcel]:
        parcel = Parcel(Keys.of(arrivals.cases), self.encoder.lines(arrivals), arrivals.lines)
        trusted = math.inf
        if arrivals.times is not None:
            form = self.alerts.time_form or TimeForm.like(0, arrivals.times[0])
            self.alerts.time_form = form._replace(parts=time_parts)
            trusted = 0.0
        if self.superseded is not None:
            n_old = int(np.searchsorted(parcel.lines, self.lines_read.last_old, "right"))
            for ready in self._in_order(parcel.between(0, n_old), trusted):
                for _ in self.tracker.advance(ready.keys, ready.batch):
                    pass  # What this model would have said of the past is no news.
            if n_old == parcel.size:
                return []
            self.end_rebuilding()
            parcel = parcel.between(n_old, parcel.size)
        return self._in_order(parcel, trusted)

    def _in_order(self, parcel: Parcel, trusted: float) -> Iterable[Parcel]:
        if not (self.tracker.has_clock or self.order.lateness or self.order.held.size):
            return [parcel]
        # After a real lull, the next line is that much later.
        heard, self._last_heard = self._last_heard, time.monotonic()
        return self.order.take(parcel, max(trusted, 2 * (self._last_heard - heard)))

    def _alerts_of(self, parcels: Iterable[Parcel]) -> list[Alert]:
        return [alert for parcel in parcels for alert in self.alerts.of(parcel)]

    def _tell(self) -> None:
        tracker = self.tracker
        self.notices.tell(tracker.n_disordered, tracker.n_evicted, tracker.policy.max_cases)


def _check_settings(threshold: Any, max_cases: Any, idle: float, lateness: float) -> None:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"--threshold must be a probability from 0 to 1, not {threshold!r}")
    if not (isinstance(max_cases, Integral) and int(max_cases) >= 1):
        raise InputError(f"--max-cases must be at least 1, not {max_cases!r}")
    if not idle > 0:
        raise InputError("--idle must be longer than zero")
    if not 0 <= lateness < math.inf:
        raise InputError("--lateness must be a duration of zero or more")
