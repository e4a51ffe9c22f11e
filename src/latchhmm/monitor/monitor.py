"""Scoring cases while they run. This module loads no scikit-learn, so `watch` starts quickly."""

import math
import time as system_time
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from latchhmm.atomic import StrPath
from latchhmm.data.events import offsets_of
from latchhmm.data.symbols import plain
from latchhmm.errors import InputError
from latchhmm.forecast.explain.reasons import Reasons
from latchhmm.latches.registers import TIME
from latchhmm.monitor import online, snapshot
from latchhmm.monitor.batches import Encoder
from latchhmm.monitor.notices import Notices
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.rows import LAST_TIME, PROGRESS, REPEAT, START_TIME
from latchhmm.monitor.tracking import Tracker
from latchhmm.monitor.watched import Watched
from latchhmm.reading.assembling.streams import case_name
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.live.reader import Arrivals, LiveReader
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import Options, as_seconds
from latchhmm.reading.times.clock import seconds_of
from latchhmm.reading.times.seconds import FIRST_UNIX_TIME, time_text
from latchhmm.words import counted, quoted

Alert = dict[str, Any]

MAX_CASES = 2_000_000


class Monitor:
    """Follow many cases at once, and alert when a class of interest becomes likely.

    An alert is a dict with `case`, `class`, `probability` and `reason`. One that the passing of
    time raised also has that `time`. A case alerts once for each class, and a stream that is
    forecast again and again. `len(monitor)` counts the open cases, and `case in monitor` asks
    about one.

    Parameters
    ----------
    model : a fitted LatchClassifier, or the path of a saved one.
    threshold : the probability at which a class alerts.
    positive : the class or classes of interest. By default, the model's own.
    idle : drop a case after a silence this long, such as "12h". Events' own times count,
        or the clock where they have none.
    lateness : how far an event may be behind the latest time so far, such as "5m". Silences are
        judged this much later. By default, events are expected in order of time.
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
    ) -> None:
        idle = math.inf if idle is None else as_seconds(idle, "idle")
        lateness = 0.0 if lateness is None else as_seconds(lateness, "lateness")
        _check_settings(threshold, max_cases, idle, lateness)
        self._watched = watched = Watched.of(model, like)
        policy = watched.policy(float(threshold), positive, int(max_cases), idle, lateness)
        self.classes_, self.meaning = list(watched.model.output_symbols), watched.meaning(policy)
        self._tracker = Tracker(watched.rows, policy)
        self._reasons = Reasons(watched.model, names, watched.evidence)
        self._notices, self._last_line = Notices(), 0
        self._read_with(Options())

    def update(
        self, case: Any, event: Any, time: Any = None, values: Mapping[str, Any] | None = None
    ) -> list[Alert]:
        """Take one event, named as in the training sequences, and return the alerts it raises.

        `time` is a datetime, its text, or seconds since 1970. By default it is now. `values` has
        the event's value in each column that the rules test; one that is left out is missing.
        """
        key = _key(case)
        alerts = self._take_one(key, self._encoder.one(plain(event), self._seconds(time), values))
        return [alert | {"case": case} if alert["case"] == key else alert for alert in alerts]

    def advance(self, time: Any = None) -> list[Alert]:
        """Say that `time` has come, by default now, and return the alerts that this raises."""
        return self._take_one("", self._encoder.no_event(self._seconds(time)))

    def feed(self, data: bytes | str, *, final: bool = False) -> list[Alert]:
        """Take the next piece of a log, and return the alerts that its lines raise.

        The log is CSV with a header, JSON Lines, or raw lines if the model learnt from those. A
        piece may end anywhere, and `final` says that no more will come. A bad line is skipped
        with a LatchWarning. These alerts also have `line`, and `time` if the log has times.
        """
        if not isinstance(data, bytes | str):
            raise InputError(f"feed takes text or bytes, not {type(data).__name__}")
        return [alert for alerts in self._batches(data, final) for alert in alerts]

    def predict_proba(self, case: Any) -> np.ndarray:
        """(classes,): what the classifier gives for the events of an open case so far."""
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
        snapshot.write(path, self._tracker, self._reader.header, self._reader.clock.latest)

    def restore(self, path: StrPath) -> None:
        """Take the open cases from a snapshot that was made with the same model."""
        self._reader.earlier_header, self._reader.clock.latest = snapshot.read(path, self._tracker)

    @property
    def summary(self) -> str:
        """One line on what this monitor has seen."""
        notices = self._notices
        counts = [counted(notices.n_events, "event"), counted(notices.n_alerts, "alert")]
        losses = (
            (notices.n_bad, "bad line", "skipped"),
            (self._reader.n_unmatched, "line", "with no case left out"),
            (notices.n_unseen, "event", "not seen in training"),
            (notices.n_late, "event", "later than allowed"),
            (int(self._tracker.totals[online.N_DISORDERED]), "event", "out of order"),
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
        self._encoder = Encoder(self._watched, self._reader.schema, self._notices)

    def _has_read_nothing(self) -> bool:
        return not self._notices.n_events and self._notices.n_bad + self._reader.n_unmatched > 0

    def _seconds(self, time: Any) -> float:
        return system_time.time() if time is None else seconds_of(time, self._reader.schema)

    def _take_one(self, key: str, batch: online.Batch) -> list[Alert]:
        found = self._take(Keys.one(key), batch, batch.seconds[0] >= FIRST_UNIX_TIME)
        self._tell()
        return [alert for _, alert in found]

    def _batches(self, data: bytes | str, final: bool) -> Iterator[list[Alert]]:
        for found, bad_lines in self._reader.read_ahead(data, final=final):
            yield from map(self._take_lines, found)
            for number, reason in bad_lines:
                self._notices.skip(number, reason)
        for message in self._reader.warnings:
            self._notices.tell_once(message)
        self._tell()

    def _take_lines(self, arrivals: Arrivals) -> list[Alert]:
        batch = self._encoder.lines(arrivals)
        found = self._take(_keys(arrivals.cases), batch, self._reader.clock.is_dated)
        events, self._last_line = [i for i, _ in found], int(arrivals.lines[-1])
        places = {"line": arrivals.lines[events].tolist()}
        if found and arrivals.times is not None:
            places["time"] = [tidy(as_text(time)) for time in arrivals.times.gather(events)]
        for name, column in places.items():
            for (_, alert), value in zip(found, column, strict=True):
                alert[name] = alert.pop(name, value)
        return [alert for _, alert in found]

    def _take(self, keys: Keys, batch: online.Batch, is_dated: bool) -> list[tuple[int, Alert]]:
        """The alerts in order, each with the position of the event that brought it."""
        tracker, found = self._tracker, list[tuple[tuple[int, bool, float], Alert]]()
        if tracker.minds_lateness:
            self._notices.count_late(tracker.delays(batch.seconds), tracker.policy.lateness)
        for crossings in tracker.advance(keys, batch):
            times = crossings.numbers[:, tracker.rows.layout.registers + TIME].tolist()
            order = zip(
                crossings.events.tolist(), (~crossings.is_timed).tolist(), times, strict=True
            )
            found += zip(order, self._alerts(crossings, times, is_dated), strict=True)
        self._notices.n_alerts += len(found)
        found.sort(key=lambda pair: (pair[0], pair[1]["case"]))
        return [(order[0], alert) for order, alert in found]

    def _alerts(
        self, found: online.Crossings, times: list[float], is_dated: bool
    ) -> Iterator[Alert]:
        keys, policy = self._tracker.cases.keys, self._tracker.policy
        held, features = self._tracker.rows.read(found.numbers)
        probabilities = self._watched.model.output.read(features)
        reasons = self._reasons.because(features, found.classes, held)
        for i, label in enumerate(found.classes.tolist()):
            case = keys.name(found.rows[i])
            if policy.is_stream and not self._watched.schema.forecasts_streams:
                start, repeat = found.numbers[i, [START_TIME, REPEAT]]
                case = case_name(case, time_text(start, is_dated), int(repeat))
            alert = {
                "case": case,
                "class": self.classes_[label],
                "probability": float(probabilities[i, label]),
                "reason": reasons[i],
            }
            if found.is_timed[i]:  # "Over ten minutes" holds from a microsecond later.
                alert["time"] = time_text(round(times[i], 3), is_dated)
            yield alert

    def _tell(self) -> None:
        tracker = self._tracker
        n_disordered = int(tracker.totals[online.N_DISORDERED])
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


def _keys(cases: pl.Series) -> Keys:
    if len(cases) == 1:
        return Keys.one(cases.item())
    text = bytearray(cases.str.join("").cast(pl.Binary).item())
    return Keys(np.frombuffer(text, np.uint8), offsets_of(cases.str.len_bytes().to_numpy()))
