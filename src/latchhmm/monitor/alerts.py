"""What the loop found, as the alerts that a user sees."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from latchhmm.forecast.alerting.episodes import RAISED, RESOLVED
from latchhmm.forecast.alerting.loop import Found
from latchhmm.forecast.alerting.rows import OPEN, REPEAT, START_TIME, STATUS
from latchhmm.latches.registers import TIME
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.order import Parcel
from latchhmm.monitor.tracking import Tracker
from latchhmm.monitor.watched import Watched
from latchhmm.reading.assembling.streams import case_name
from latchhmm.reading.times.seconds import HAS_CLOCK, HAS_DATE, HAS_ZONE, time_text

Alert = dict[str, Any]

_HAS_FALLEN = "The forecast has fallen"
_HAS_ENDED = "The case has ended"
_ISO_WITH_SPACE = re.compile(r"\s*\d{4}-\d\d-\d\d \d")
_ISO_YEARS = -6.2e10, 2.5e11  # in seconds: from the year 1 to 9999


class TimeForm(NamedTuple):
    """How the times of a log's alerts are written: by ISO 8601, unless they are plain numbers."""

    parts: int  # those that the log's times have
    separator: str

    @classmethod
    def like(cls, parts: int, written: Any) -> "TimeForm":
        """A log that has a space in place of the T, as RFC 3339 allows, keeps it."""
        return cls(parts, " " if _ISO_WITH_SPACE.match(str(written)) else "T")

    def texts(self, seconds: np.ndarray) -> list[str]:
        distinct, which = np.unique(seconds, return_inverse=True)
        is_in_range = _ISO_YEARS[0] < distinct[0] and distinct[-1] < _ISO_YEARS[1]
        if self.parts & (HAS_DATE | HAS_CLOCK) and is_in_range:
            stamps = np.datetime_as_string(np.round(distinct * 1e6).astype("M8[us]"))
            texts = list(map(self._shortened, stamps.tolist()))
        else:
            texts = [time_text(one, dated=False) for one in distinct.tolist()]
        return [texts[i] for i in which.tolist()]

    def _shortened(self, stamp: str) -> str:
        date, _, clock = stamp.removesuffix("000").removesuffix(".000").partition("T")
        if self.parts & HAS_ZONE:
            clock += "Z"
        return date + self.separator + clock if self.parts & HAS_DATE else clock


class Unworded(NamedTuple):
    """Some of what the loop found, with all else that its alerts need."""

    found: Found
    keys: Keys
    lines: np.ndarray
    time_form: TimeForm | None


class Alerts:
    """Finding and wording are apart, so that each can have a thread."""

    def __init__(self, watched: Watched, tracker: Tracker, names: Mapping[Any, str] | None) -> None:
        self._watched, self._tracker = watched, tracker
        self._describe = watched.describer(names)
        self._time_column = tracker.rows.layout.registers + TIME
        self.time_form: TimeForm | None = None  # None if there are no times
        self.n_raised = 0

    def of(self, parcel: Parcel) -> list[Alert]:
        return [alert for parts in self.found_in(parcel) for alert in self.worded(parts)]

    def found_in(self, parcel: Parcel) -> Iterator[list[Unworded]]:
        """Have the tracker take some events. All that one event brings is in one list."""
        parts: list[Unworded] = []
        for found in self._tracker.advance(parcel.keys, parcel.batch):
            if parts and found.events[0] > parts[-1].found.events[-1]:
                yield parts
                parts = []
            keys, lines = self._tracker.cases.keys.take(found.rows), parcel.lines[found.events]
            parts.append(Unworded(Found._make(map(np.copy, found)), keys, lines, self.time_form))
            self.n_raised += int(np.count_nonzero(found.kinds == RAISED))
        if parts:
            yield parts

    def worded(self, parts: list[Unworded]) -> list[Alert]:
        alerts = [alert for part in parts for alert in self._worded(part)]
        if not any(part.found.is_timed.any() for part in parts):
            return alerts
        # The timers that are due together come off the heap in no set order.
        events = np.concatenate([part.found.events for part in parts])
        is_timed = np.concatenate([part.found.is_timed for part in parts])
        seconds = np.concatenate([part.found.numbers[:, self._time_column] for part in parts])
        cases = np.array([alert["case"] for alert in alerts])
        return [alerts[i] for i in np.lexsort([cases, seconds, ~is_timed, events]).tolist()]

    def _cases(self, part: Unworded) -> list[str]:
        names = part.keys.names()
        if self._watched.schema.forecasts_streams or not self._tracker.policy.is_stream:
            return names
        is_dated = part.time_form is not None and bool(part.time_form.parts & HAS_DATE)
        windows = zip(names, part.found.numbers[:, [START_TIME, REPEAT]].tolist(), strict=True)
        return [
            case_name(name, time_text(start, is_dated), int(repeat))
            for name, (start, repeat) in windows
        ]

    def _worded(self, part: Unworded) -> list[Alert]:
        found, classes = part.found, self._tracker.policy.classes
        held, features = self._tracker.rows.read(found.numbers)
        alerts = self._describe(self._cases(part), features, classes[found.watches], held)
        for i in np.flatnonzero(found.kinds != RAISED).tolist():
            alerts[i]["resolved"] = is_over = bool(found.kinds[i] == RESOLVED)
            if is_over:
                is_open = found.numbers[i, STATUS] == OPEN
                alerts[i]["reason"] = _HAS_FALLEN if is_open else _HAS_ENDED
        for alert, line in zip(alerts, part.lines.tolist(), strict=True):
            if line:
                alert["line"] = line
        if part.time_form is not None:
            # "Over ten minutes" holds from a microsecond later, which is not worth showing.
            seconds = found.numbers[:, self._time_column]
            seconds = np.where(found.is_timed, seconds.round(3), seconds)
            for alert, text in zip(alerts, part.time_form.texts(seconds), strict=True):
                alert["time"] = text
        return alerts
