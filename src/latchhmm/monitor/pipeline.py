"""The way from a log's bytes to its alerts: reading, ordering, tracking and wording."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.forecast.alerting import loop
from latchhmm.monitor.ahead import in_step, worked_ahead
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
from latchhmm.reading.live.reader import LiveReader
from latchhmm.reading.options import Options, as_seconds
from latchhmm.words import counted

MAX_CASES = 2_000_000
PIECE_BYTES = 2**23
_RAW_PIECE_BYTES = 2**20  # Raw lines are slow to read, and scoring waits for the first piece.
_PIECES_AHEAD, _FOUND_AHEAD = 2, 32


class _Piece(NamedTuple):
    """What the reader made of some bytes, and what it knew after them."""

    parcels: list[Parcel]
    bad_lines: list[BadLine]
    header: str | None
    time_form: TimeForm | None


class Pipeline:
    """What `Monitor` and `watch` share. The settings are `Monitor`'s, and `options` are reading
    flags to lay over what the model remembers. Without `keeps_state`, nobody will save it or ask
    for a case's forecast."""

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
        keeps_state: bool = True,
    ) -> None:
        idle = math.inf if idle is None else as_seconds(idle, "idle")
        lateness = 0.0 if lateness is None else as_seconds(lateness, "lateness")
        _check_settings(threshold, max_cases, idle, lateness)
        policy = watched.policy(float(threshold), positive, idle, int(max_cases), bool(resolved))
        policy = policy._replace(keeps_state=keeps_state)
        self.watched, self.meaning = watched, watched.meaning(policy)
        self.piece_bytes = _RAW_PIECE_BYTES if watched.schema.raw else PIECE_BYTES
        self.notices = Notices()
        self.lines_read = LinesRead()
        self.reader = LiveReader(watched.schema, options)
        if keeps_state:
            self.reader.sieve = self.lines_read.sieve
        self.encoder = Encoder(watched, self.reader.schema, self.notices)
        nothing = self.marks(Keys.none(), loop.CLOCK, np.zeros(0))
        self.order = Order(lateness, nothing, self.notices, policy.has_point)
        self.tracker = Tracker(watched.rows, policy)
        self.alerts = Alerts(watched, self.tracker, names)
        self.superseded: Snapshot | None = None  # another model's, until its cases are rebuilt
        self._time_form: TimeForm | None = None  # of the lines read so far
        self._last_heard = time.monotonic()

    def marks(self, keys: Keys, mark: int, seconds: np.ndarray) -> Parcel:
        """Events that are no inputs and no lines."""
        return Parcel(keys, self.encoder.blank(mark, seconds), np.zeros(len(seconds), np.int64))

    def take_text(self, data: bytes | str, *, final: bool = False) -> Iterator[list[Alert]]:
        """The alerts of the lines that `data` completes. With `final`, it completes them all."""
        size = self.piece_bytes
        if len(data) <= size:
            return self._take([data], final, is_threaded=False)
        return self._take((data[at : at + size] for at in range(0, len(data), size)), final)

    def take_pieces(self, pieces: Iterable[bytes]) -> Iterator[list[Alert]]:
        """The same, for a text that is still arriving."""
        return self._take(pieces, final=False)

    def _take(
        self, pieces: Iterable[bytes | str], final: bool, is_threaded: bool = True
    ) -> Iterator[list[Alert]]:
        """Threads for reading and for scoring leave this one to word the alerts."""
        ahead = worked_ahead if is_threaded else in_step
        try:
            with (
                ahead(self._read(pieces, final), _PIECES_AHEAD) as read,
                ahead(self._score(read), _FOUND_AHEAD) as found,
            ):
                yield from map(self.alerts.worded, found)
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

    def after_lull(self) -> Iterator[list[Alert]]:
        """The alerts of what need wait no longer, now that a live feed is quiet."""
        yield from self.take_text(b"")  # lines that might have been old
        if not self.superseded and time.monotonic() - self._last_heard >= self.order.lateness:
            yield self._alerts_of(self.order.release())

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
        if n_missing := max(earlier.lines.n_lines - self.lines_read.n_old, 0):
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

    def _read(self, pieces: Iterable[bytes | str], final: bool) -> Iterator[_Piece]:
        for piece in pieces:
            yield self._read_one(piece, final=False)
        if final:
            yield self._read_one(b"", final=True)

    def _read_one(self, data: bytes | str, *, final: bool) -> _Piece:
        reader, parcels = self.reader, []
        for arrivals in reader.read(data, final=final):
            keys, batch = Keys.of(arrivals.cases), self.encoder.lines(arrivals)
            parcels.append(Parcel(keys, batch, arrivals.lines))
            if arrivals.times is not None:
                form = self._time_form or TimeForm.like(0, arrivals.times[0])
                self._time_form = form._replace(parts=reader.clock.parts)
        return _Piece(parcels, reader.pop_bad_lines(), reader.header, self._time_form)

    def _score(self, pieces: Iterable[_Piece]) -> Iterator[list[Unworded]]:
        for piece in pieces:
            self.alerts.time_form = piece.time_form or self.alerts.time_form
            trusted = 0.0 if piece.time_form else math.inf
            for parcel in piece.parcels:
                for ready in self._new_in_order(parcel, trusted):
                    yield from self.alerts.found_in(ready)
            for number, reason in piece.bad_lines:
                self.notices.skip(number, reason)
            if self.reader.sieve is not None:
                self.lines_read.commit(piece.header)

    def _new_in_order(self, parcel: Parcel, trusted: float) -> Iterable[Parcel]:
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
