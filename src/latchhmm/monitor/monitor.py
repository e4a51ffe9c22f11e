"""Scoring cases while they run, from Python."""

import math
import time as system_time
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.data.symbols import plain
from latchhmm.errors import InputError
from latchhmm.forecast.alerting.loop import CLOCK
from latchhmm.monitor import restarts
from latchhmm.monitor.alerts import Alert, TimeForm
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.order import NEARLY_A_YEAR, Parcel
from latchhmm.monitor.pipeline import MAX_CASES, Pipeline
from latchhmm.monitor.watched import Watched
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import Options
from latchhmm.reading.times.clock import one_time, seconds_of
from latchhmm.reading.times.seconds import FIRST_UNIX_TIME, HAS_ZONE, WHOLE
from latchhmm.words import quoted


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
        watched = Watched.of(model, like)
        self._pipeline = Pipeline(
            watched,
            Options(),
            threshold=threshold,
            positive=positive,
            idle=idle,
            lateness=lateness,
            max_cases=max_cases,
            names=names,
            resolved=resolved,
        )
        self._tracker = self._pipeline.tracker
        self.classes_, self.meaning = list(watched.model.output_symbols), self._pipeline.meaning

    def update(
        self, case: Any, event: Any, time: Any = None, values: Mapping[str, Any] | None = None
    ) -> list[Alert]:
        """Take one event, named as in the training sequences, and return the alerts it raises.

        `time` is a datetime, its text, or seconds since 1970. By default it is now. `values` has
        the event's value in each column that the rules test; one that is left out is missing.
        """
        key, seconds = _key(case), self._seconds(time)
        batch = self._pipeline.encoder.one(plain(event), time, seconds, values)
        parcel = Parcel(Keys.one(key), batch, np.zeros(1, np.int64))
        alerts = self._pipeline.take_event(parcel, math.inf if time is None else NEARLY_A_YEAR)
        return [alert | {"case": case} if alert["case"] == key else alert for alert in alerts]

    def advance(self, time: Any = None) -> list[Alert]:
        """Say that `time` has come, by default now, and return the alerts that this raises."""
        tick = self._pipeline.marks(Keys.one(""), CLOCK, np.array([self._seconds(time)]))
        return self._pipeline.take_event(tick, math.inf)

    def feed(self, data: bytes | str, *, final: bool = False) -> list[Alert]:
        """Take the next piece of a log, and return the alerts that its lines raise.

        The log is CSV with a header, JSON Lines, or raw lines if the model learnt from those. A
        piece may end anywhere, and `final` says that no more will come. A bad line is skipped
        with a LatchWarning, and those that a restored monitor had read are passed over. These
        alerts also have `line`.
        """
        if not isinstance(data, bytes | str):
            raise InputError(f"feed takes text or bytes, not {type(data).__name__}")
        alerts = [alert for some in self._pipeline.take_text(data, final=final) for alert in some]
        return alerts + self._pipeline.finish() if final else alerts

    def predict_proba(self, case: Any) -> np.ndarray:
        """(classes,): what `predict` gives for an open case, as of the latest time so far."""
        if (row := self._tracker.row_of(_key(case))) is None:
            raise KeyError(f"case {quoted(case)} is not open")
        return self._tracker.forecast(row)

    def close(self, case: Any) -> None:
        """Forget a case, if it is open. Another event with its id starts a new one."""
        if (row := self._tracker.row_of(_key(case))) is not None:
            self._tracker.forget(row)

    def save(self, path: StrPath) -> None:
        """Write a snapshot of the open cases, whole or not at all.

        It counts every alert so far as sent, so pass them on first.
        """
        restarts.save(self._pipeline, path)

    def restore(self, path: StrPath) -> None:
        """Go on from a snapshot. `feed` then takes either the new lines, or the log from its top.

        If another model made the snapshot, the lines that it had read rebuild the open cases, and
        none of its alerts is repeated.
        """
        restarts.restore(self._pipeline, path)

    @property
    def summary(self) -> str:
        """One line on what this monitor has seen."""
        return self._pipeline.summary

    def __len__(self) -> int:
        return self._tracker.count()

    def __contains__(self, case: Any) -> bool:
        return self._tracker.row_of(_key(case)) is not None

    def __repr__(self) -> str:
        return f"<Monitor: {self.summary}>"

    def _seconds(self, time: Any) -> float:
        """Of a time that a caller gives. Alerts' times are written like it."""
        schema, alerts = self._pipeline.reader.schema, self._pipeline.alerts
        if time is None:
            time = system_time.time()
            if not schema.time and not self._tracker.has_clock:
                return time
        if isinstance(time, Real):
            seconds = seconds_of(time, schema)
            alerts.time_form = TimeForm(WHOLE | HAS_ZONE if seconds >= FIRST_UNIX_TIME else 0, "T")
            return seconds
        read = one_time(time, schema)
        alerts.time_form = TimeForm.like(read.known_parts, time)
        return float(read.seconds[0])


def _key(case: Any) -> str:
    """Ids are text, as in a file: 7 and "7" are one case."""
    return tidy(case if type(case) is str else as_text(plain(case)))
