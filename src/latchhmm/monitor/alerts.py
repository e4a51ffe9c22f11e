"""What the loop found, as the alerts that a user sees."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from latchhmm.forecast.alerting.episodes import RAISED, RESOLVED
from latchhmm.forecast.alerting.loop import Found
from latchhmm.forecast.alerting.rows import OPEN, REPEAT, START_TIME, STATUS
from latchhmm.latches.registers import TIME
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


class Alerts:
    def __init__(self, watched: Watched, tracker: Tracker, names: Mapping[Any, str] | None) -> None:
        self._watched, self._tracker = watched, tracker
        self._describe = watched.describer(names)
        self.time_form: TimeForm | None = None  # None if there are no times
        self.n_raised = 0

    def of(self, parcel: Parcel) -> list[Alert]:
        """Have the tracker take some events. Returns the alerts, in order."""
        alerts: list[Alert] = []
        keys: list[tuple[np.ndarray, ...]] = []
        for found in self._tracker.advance(parcel.keys, parcel.batch):
            seconds = found.numbers[:, self._tracker.rows.layout.registers + TIME].copy()
            cases = self._cases(found)
            alerts += self._worded(found, cases, parcel.lines[found.events], seconds)
            keys.append((np.array(cases), seconds, ~found.is_timed, found.events.copy()))
            self.n_raised += int(np.count_nonzero(found.kinds == RAISED))
        if len(alerts) < 2:
            return alerts
        order = np.lexsort([np.concatenate(parts) for parts in zip(*keys, strict=True)])
        return [alerts[i] for i in order.tolist()]

    def _cases(self, found: Found) -> list[str]:
        names = self._tracker.cases.keys.take(found.rows).names()
        if self._watched.schema.forecasts_streams or not self._tracker.policy.is_stream:
            return names
        is_dated = self.time_form is not None and bool(self.time_form.parts & HAS_DATE)
        windows = zip(names, found.numbers[:, [START_TIME, REPEAT]].tolist(), strict=True)
        return [
            case_name(name, time_text(start, is_dated), int(repeat))
            for name, (start, repeat) in windows
        ]

    def _worded(
        self, found: Found, cases: list[str], lines: np.ndarray, seconds: np.ndarray
    ) -> list[Alert]:
        held, features = self._tracker.rows.read(found.numbers)
        alerts = self._describe(cases, features, self._tracker.policy.classes[found.watches], held)
        for i in np.flatnonzero(found.kinds != RAISED).tolist():
            alerts[i]["resolved"] = is_over = bool(found.kinds[i] == RESOLVED)
            if is_over:
                is_open = found.numbers[i, STATUS] == OPEN
                alerts[i]["reason"] = _HAS_FALLEN if is_open else _HAS_ENDED
        for alert, line in zip(alerts, lines.tolist(), strict=True):
            if line:
                alert["line"] = line
        if self.time_form is not None:
            # "Over ten minutes" holds from a microsecond later, which is not worth showing.
            seconds = np.where(found.is_timed, seconds.round(3), seconds)
            for alert, text in zip(alerts, self.time_form.texts(seconds), strict=True):
                alert["time"] = text
        return alerts
