"""Scoring cases while they run. This module loads no scikit-learn, so `watch` starts quickly."""

import math
import time as system_time
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.data.symbols import plain
from latchhmm.errors import InputError
from latchhmm.forecast.alerting import loop
from latchhmm.forecast.alerting.rows import LAST_TIME, PROGRESS, START_TIME
from latchhmm.latches.registers import TIME
from latchhmm.monitor import order, snapshot, tracking
from latchhmm.monitor.alerts import Alert, Alerts, TimeForm
from latchhmm.monitor.batches import Encoder
from latchhmm.monitor.lines_read import LinesRead
from latchhmm.monitor.notices import Notices, warn
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.order import Order, Parcel
from latchhmm.monitor.tracking import Tracker
from latchhmm.monitor.watched import Watched
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.live.reader import Arrivals, LiveReader
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import Options, as_seconds
from latchhmm.reading.times.clock import one_time, seconds_of
from latchhmm.reading.times.seconds import FIRST_UNIX_TIME, HAS_ZONE, WHOLE
from latchhmm.words import counted, quoted

MAX_CASES = 2_000_000


class Monitor:
    """Follow many cases at once, and alert when a class of interest becomes likely.

    An alert is a dict with `case`, `class`, `probability`, `reason` and, where there are times,
    `time`. A case alerts once for each class, and one whose outcome recurs once for each episode.
    A detector's has `score` in place of `class` and `probability`.
    `len(monitor)` counts the open cases, and `case in monitor` asks about one.

    Parameters
    ----------
    model : a fitted LatchClassifier or LatchDetector, or the path of a saved one.
    threshold : the probability at which a class alerts.
    positive : the class or classes of interest. By default, the model's own.
    idle : drop a case after a silence this long, such as "12h". Events' own times count,
        or the clock where they have none.
    lateness : how far an event may be behind the latest time so far, such as "5m". Events wait
        this long, and are then taken in order of time. By default they are taken as they come.
    resolved : also report when an alert stops being true, as a dict in which `resolved` is True.
    max_cases : with more open cases than this, those silent for longest are dropped.
    names : descriptions to use in reasons, in place of the events' codes.
    like : the EventLog whose sequences the model was fitted on, which says how to read lines and
        which events end a case. A model that was fitted on the log itself knows that already.

    Attributes
    ----------
    classes_ : the classes, in the order of `predict_proba`.
    meaning : how to read the probabilities.
    """

    def __init__(
        self,
        model: Any,
        *,
        threshold: float = 0.5,
        positive: Any = None,
        idle: Any = None,
        lateness: Any = None,
        max_cases: int = MAX_CASES,
        names: Mapping[Any, str] | None = None,
        like: EventLog | None = None,
        resolved: bool = False,
    ) -> None:
        idle = math.inf if idle is None else as_seconds(idle, "idle")
        lateness = 0.0 if lateness is None else as_seconds(lateness, "lateness")
        _check_settings(threshold, max_cases, idle, lateness)
        self._watched = watched = Watched.of(model, like)
        policy = watched.policy(float(threshold), positive, idle, int(max_cases), bool(resolved))
        self.classes_, self.meaning = list(watched.model.output_symbols), watched.meaning(policy)
        self._tracker = Tracker(watched.rows, policy)
        self._alerts = Alerts(watched, self._tracker, names)
        self._notices = Notices()
        self._lines_read = LinesRead()
        self._read_with(Options())
        self._order = Order(lateness, self._blank(Keys.none(), loop.CLOCK, 0.0), self._notices)
        self._last_heard = system_time.monotonic()
        self._retrained: snapshot.State | None = None  # until its cases have been rebuilt

    def update(
        self, case: Any, event: Any, time: Any = None, values: Mapping[str, Any] | None = None
    ) -> list[Alert]:
        """Take one event, named as in the training sequences, and return the alerts it raises.

        `time` is a datetime, its text, or seconds since 1970. By default it is now. `values` has
        the event's value in each column that the rules test; one that is left out is missing.
        """
        key, seconds = _key(case), self._seconds(time)
        batch = self._encoder.one(plain(event), time, seconds, values)
        parcel = Parcel(Keys.one(key), batch, np.zeros(1, np.int64))
        alerts = self._take_one(parcel, math.inf if time is None else order.NEARLY_A_YEAR)
        return [alert | {"case": case} if alert["case"] == key else alert for alert in alerts]

    def advance(self, time: Any = None) -> list[Alert]:
        """Say that `time` has come, by default now, and return the alerts that this raises."""
        return self._take_one(self._blank(Keys.one(""), loop.CLOCK, self._seconds(time)), math.inf)

    def feed(self, data: bytes | str, *, final: bool = False) -> list[Alert]:
        """Take the next piece of a log, and return the alerts that its lines raise.

        The log is CSV with a header, JSON Lines, or raw lines if the model learnt from those. A
        piece may end anywhere, and `final` says that no more will come. A bad line is skipped
        with a LatchWarning, and so are those that a restored monitor had read. These alerts also
        have `line`.
        """
        if not isinstance(data, bytes | str):
            raise InputError(f"feed takes text or bytes, not {type(data).__name__}")
        alerts = [alert for some in self._batches(data, final) for alert in some]
        return alerts + self._finish() if final else alerts

    def predict_proba(self, case: Any) -> np.ndarray:
        """(classes,): what the classifier gives for an open case, as of its last event."""
        tracker, policy = self._tracker, self._tracker.policy
        if (row := tracker.row_of(_key(case))) is None:
            raise KeyError(f"case {quoted(case)} is not open")
        numbers = tracker.cases.numbers[[row]]
        if numbers[0, PROGRESS] < policy.point:  # At its point, a case's clock has stopped.
            at_age = numbers[0, START_TIME] + policy.at_age
            now = at_age if math.isfinite(at_age) else numbers[0, LAST_TIME]
            numbers[0, tracker.rows.layout.registers + TIME] = now
        return self._watched.model.output.read(tracker.rows.read(numbers)[1])[0]

    def close(self, case: Any) -> None:
        """Forget a case, if it is open. Another event with its id starts a new one."""
        if (row := self._tracker.row_of(_key(case))) is not None:
            self._tracker.forget(row)

    def save(self, path: StrPath) -> None:
        """Write a snapshot of the open cases, whole or not at all.

        It counts every alert so far as sent, so pass them on first.
        """
        self._end_rebuilding()
        tracker, waiting = self._tracker, self._order.held.followed_by(self._order.doubted)
        n_events = int(tracker.totals[loop.N_EVENTS])
        latest, previous, reach = (None if math.isnan(x) else x for x in self._order.clock.tolist())
        progress = snapshot.Progress(
            events=n_events,
            recent=tracker.recent.tolist(),
            header=self._reader.header,
            time=self._reader.clock.latest,
            latest=latest,
            sweep_in=tracker.sweep_at - n_events,
            previous=previous,
            reach=reach,
            time_form=self._alerts.time_form,
            timeless=self._reader.timeless.waiting,
            doubted=self._order.doubted.size,
        )
        cases, lines = tracker.cases, self._lines_read.record
        state = snapshot.State(progress, cases.keys, cases.numbers, lines, waiting)
        snapshot.write(path, tracker.rows, state)

    def restore(self, path: StrPath) -> None:
        """Go on from a snapshot. `feed` then takes either the new lines, or the log from its top.

        If another model made the snapshot, the lines that it had read rebuild the open cases, and
        none of its alerts is repeated.
        """
        state = snapshot.read(path, self._tracker.rows)
        tracker, progress = self._tracker, state.progress
        has_times = progress.time_form is not None
        self._lines_read.resume(state.lines, skips=state.is_own, has_times=has_times)
        self._reader.earlier_header = progress.header
        if not state.is_own:
            self._retrained = state
            return
        self._reader.clock.latest = progress.time
        self._reader.timeless.waiting = progress.timeless
        if progress.time_form is not None:
            self._alerts.time_form = TimeForm(*progress.time_form)
        tracker.adopt(state.keys, state.numbers)
        tracker.recent = np.array(progress.recent, float)
        tracker.totals[loop.N_EVENTS] = progress.events
        tracker.sweep_at = progress.events + (progress.sweep_in or tracking.SWEEP_AFTER)
        if progress.reach is not None:
            self._order.clock[:] = np.array(
                [progress.latest, progress.previous, progress.reach], float
            )
        if state.waiting is not None and state.waiting.size:
            n_held = state.waiting.size - progress.doubted
            self._order.held = state.waiting.between(0, n_held)
            self._order.doubted = state.waiting.between(n_held, state.waiting.size)

    @property
    def summary(self) -> str:
        """One line on what this monitor has seen."""
        notices = self._notices
        counts = [counted(notices.n_events, "event"), counted(self._alerts.n_raised, "alert")]
        losses = (
            (self._lines_read.n_old, "line", "read before"),
            (notices.n_bad, "bad line", "skipped"),
            (self._reader.n_unmatched, "line", "with no case left out"),
            (notices.n_unseen, "event", "not seen in training"),
            (notices.n_late, "event", "later than allowed"),
            (notices.n_stray, "event", "with a stray date"),
            (self._order.held.size + self._order.doubted.size, "event", "waiting"),
            (int(self._tracker.totals[loop.N_DISORDERED]), "event", "out of order"),
            (self._tracker.n_evicted, "case", "dropped for room"),
        )
        counts += [f"{counted(n, noun)} {fate}" for n, noun, fate in losses if n]
        return ", ".join([*counts, f"{counted(len(self), 'case')} open"])

    def __len__(self) -> int:
        return self._tracker.count()

    def __contains__(self, case: Any) -> bool:
        return self._tracker.row_of(_key(case)) is not None

    def __repr__(self) -> str:
        return f"<Monitor: {self.summary}>"

    def _read_with(self, options: Options) -> None:
        """Lay the command line's reading flags over what the model remembers."""
        self._reader = LiveReader(self._watched.schema, options)
        self._reader.sieve = self._lines_read.sieve
        self._encoder = Encoder(self._watched, self._reader.schema, self._notices)

    def _has_read_nothing(self) -> bool:
        n_read = self._notices.n_events + self._lines_read.n_old
        return not n_read and self._notices.n_bad + self._reader.n_unmatched > 0

    def _seconds(self, time: Any) -> float:
        """Of a time that a caller gives. Alerts' times are written like it."""
        schema = self._reader.schema
        if time is None:
            time = system_time.time()
            if not schema.time and not self._tracker.has_clock:
                return time
        if isinstance(time, Real):
            seconds = seconds_of(time, schema)
            parts = WHOLE | HAS_ZONE if seconds >= FIRST_UNIX_TIME else 0
            self._alerts.time_form = TimeForm(parts, "T")
            return seconds
        read = one_time(time, schema)
        self._alerts.time_form = TimeForm.like(read.known_parts, time)
        return float(read.seconds[0])

    def _blank(self, keys: Keys, mark: int, seconds: float) -> Parcel:
        size = len(keys.offsets) - 1
        batch = self._encoder.blank(mark, np.full(size, seconds))
        return Parcel(keys, batch, np.zeros(size, np.int64))

    def _take_one(self, parcel: Parcel, trusted: float) -> list[Alert]:
        self._end_rebuilding()
        alerts = self._take(parcel, trusted)
        self._tell()
        return alerts

    def _batches(self, data: bytes | str, final: bool) -> Iterator[list[Alert]]:
        try:
            for found, bad_lines in self._reader.read_ahead(data, final=final):
                yield from map(self._take_lines, found)
                for number, reason in bad_lines:
                    self._notices.skip(number, reason)
                if self._reader.sieve is not None:
                    self._lines_read.commit(self._reader.header)
        finally:
            self._lines_read.abandon()
        if self._lines_read.n_old and not self._lines_read.is_searching:
            self._end_rebuilding()
        for message in self._reader.warnings:
            self._notices.tell_once(message)
        self._tell()

    def _take_lines(self, arrivals: Arrivals) -> list[Alert]:
        parcel = Parcel(Keys.of(arrivals.cases), self._encoder.lines(arrivals), arrivals.lines)
        trusted = math.inf
        if arrivals.times is not None:
            form = self._alerts.time_form or TimeForm.like(0, arrivals.times[0])
            self._alerts.time_form = form._replace(parts=self._reader.clock.parts)
            trusted = 0.0
        if self._retrained is not None:
            n_old = int(np.searchsorted(parcel.lines, self._lines_read.last_old, "right"))
            for ready in self._in_order(parcel.between(0, n_old), trusted):
                for _ in self._tracker.advance(ready.keys, ready.batch):
                    pass  # What this model would have said of the past is no news.
            if n_old == parcel.size:
                return []
            self._end_rebuilding()
            parcel = parcel.between(n_old, parcel.size)
        return self._take(parcel, trusted)

    def _end_rebuilding(self) -> None:
        if (earlier := self._retrained) is None:
            return
        self._retrained = None
        if not self._lines_read.n_old:
            warn(
                "the snapshot was made with another model, and the log was not sent from its top, "
                "so the cases that were open have lost their earlier events"
            )
        now = self._tracker.recent.max(initial=-math.inf)
        self._tracker.take_episodes(earlier.keys, earlier.numbers, now)

    def _take(self, parcel: Parcel, trusted: float) -> list[Alert]:
        return self._alerts_of(self._in_order(parcel, trusted))

    def _in_order(self, parcel: Parcel, trusted: float) -> Iterable[Parcel]:
        if not (self._tracker.has_clock or self._order.lateness or self._order.held.size):
            return [parcel]
        # After a real lull, the next line is that much later.
        heard, self._last_heard = self._last_heard, system_time.monotonic()
        return self._order.take(parcel, max(trusted, 2 * (self._last_heard - heard)))

    def _alerts_of(self, parcels: Iterable[Parcel]) -> list[Alert]:
        return [alert for parcel in parcels for alert in self._alerts.of(parcel)]

    def _after_lull(self) -> list[Alert]:
        """Once a live feed has been quiet for the lateness, no earlier event is on its way."""
        if self._retrained or system_time.monotonic() - self._last_heard < self._order.lateness:
            return []
        return self._alerts_of(self._order.release())

    def _finish(self) -> list[Alert]:
        """No more will come, so nothing need wait."""
        alerts = self._alerts_of(self._order.finish())
        if self._watched.ends_with_input(has_times=self._alerts.time_form is not None):
            keys, last_times = self._tracker.open_cases()
            ends = self._encoder.blank(loop.END, last_times)
            alerts += self._alerts.of(Parcel(keys, ends, np.zeros(len(last_times), np.int64)))
        self._tell()
        return alerts

    def _tell(self) -> None:
        tracker = self._tracker
        n_disordered = int(tracker.totals[loop.N_DISORDERED])
        self._notices.tell(n_disordered, tracker.n_evicted, tracker.policy.max_cases)


def _check_settings(threshold: Any, max_cases: Any, idle: float, lateness: float) -> None:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"--threshold must be a probability from 0 to 1, not {threshold!r}")
    if not (isinstance(max_cases, Integral) and int(max_cases) >= 1):
        raise InputError(f"--max-cases must be at least 1, not {max_cases!r}")
    if not idle > 0:
        raise InputError("--idle must be longer than zero")
    if not 0 <= lateness < math.inf:
        raise InputError("--lateness must be a duration of zero or more")


def _key(case: Any) -> str:
    """Ids are text, as in a file: 7 and "7" are one case."""
    return tidy(case if type(case) is str else as_text(plain(case)))
