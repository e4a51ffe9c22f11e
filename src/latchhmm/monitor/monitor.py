"""Scoring cases while they run. This module loads no scikit-learn, so `watch` starts quickly."""

import math
import time as system_time
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from latchhmm.atomic import StrPath
from latchhmm.data.events import ABSENT, offsets_of
from latchhmm.data.symbols import plain
from latchhmm.errors import InputError, LatchWarning
from latchhmm.explain.reasons import Reasons
from latchhmm.monitor import online, snapshot
from latchhmm.monitor.open_cases import Keys
from latchhmm.monitor.tracking import Tracker
from latchhmm.monitor.watched import Watched
from latchhmm.reading.cells import as_text, tidy
from latchhmm.reading.live.clock import seconds_of
from latchhmm.reading.live.reader import Arrivals, LiveReader
from latchhmm.reading.log import EventLog
from latchhmm.reading.marks import PLAIN, symbol_marker
from latchhmm.reading.options import Options, as_seconds
from latchhmm.reading.streams import case_name
from latchhmm.reading.times import FIRST_UNIX_TIME
from latchhmm.reading.timestamps import time_text
from latchhmm.words import counted, quoted

Alert = dict[str, Any]

MAX_CASES = 2_000_000
_MOST_UNSEEN = 10  # names to warn about


class Monitor:
    """Follow many cases at once, and alert when a class of interest becomes likely.

    An alert is a dict with `case`, `class`, `probability` and `reason`. A case alerts once for
    each class. `len(monitor)` counts the open cases, and `case in monitor` asks about one.

    Parameters
    ----------
    model : a fitted LatchClassifier, or the path of a saved one.
    threshold : the probability at which a class alerts.
    positive : the class or classes of interest. By default, the model's own.
    idle : drop a case after a silence this long, such as "12h". Events' own times count,
        or the clock where they have none.
    max_cases : with more open cases than this, those silent for longest are dropped.
    names : descriptions to use in reasons, in place of the events' codes.
    like : the EventLog that a model fitted in Python learnt from, which says how to read lines
        and which events end a case. A model from `latchhmm fit` knows that already.

    Attributes
    ----------
    classes_ : the classes, in the order of `predict_proba`.
    meaning : a sentence on how to read the probabilities.
    """

    def __init__(
        self,
        model: Any,
        *,
        threshold: float = 0.5,
        positive: Any = None,
        idle: Any = None,
        max_cases: int = MAX_CASES,
        names: Mapping[Any, str] | None = None,
        like: EventLog | None = None,
    ) -> None:
        _check_settings(threshold, max_cases)
        self._idle = math.inf if idle is None else as_seconds(idle, "idle")
        if not self._idle > 0:
            raise InputError("--idle must be longer than zero")
        self._watched = watched = Watched.of(model, like)
        self.classes_, self.meaning = list(watched.model.output_symbols), watched.meaning
        policy = online.Policy(float(threshold), watched.positions(positive), 0.0, 0.0, False)
        self._tracker = Tracker(online.OnlineFilter(watched.model), policy, int(max_cases))
        self._reasons = Reasons(watched.model, names, watched.evidence)
        self._unseen: set[Any] = set()
        self._warned: set[str] = set()
        self._n_events = self._n_alerts = self._n_bad = 0
        self._read_with(Options())

    def update(self, case: Any, event: Any, time: Any = None) -> list[Alert]:
        """Take one event, named as in the training sequences, and return the alerts it raises.

        `time` is a datetime, its text, or seconds since 1970. By default it is now.
        """
        event = plain(event)
        seconds = system_time.time() if time is None else seconds_of(time, self._reader.schema)
        mark = self._mark_of(event)
        code = self._code(event, mark == PLAIN)
        self._n_events += 1
        events = np.array([[code]], np.int32), np.array([mark], np.int32), np.array([seconds])
        crossings = self._tracker.advance(Keys.one(_key(case)), *events)
        is_dated = seconds >= FIRST_UNIX_TIME
        alerts = [
            a
            for found in crossings
            for a in self._alerts(found, [case] * len(found.events), is_dated)
        ]
        self._warn_of_losses()
        return alerts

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
        cases, rows = self._tracker.cases, [self._row(case)]
        states = self._tracker.filter.states(cases.numbers[rows], cases.flags[rows])
        return self._watched.model.output.read(states)[0]

    def close(self, case: Any) -> None:
        """Forget a case, if it is open. Another event with its id starts a new one."""
        if (row := self._tracker.row_of(_key(case))) is not None:
            self._tracker.forget(row)

    def save(self, path: StrPath) -> None:
        """Write a snapshot of the open cases, whole or not at all."""
        snapshot.write(path, self._tracker, self._reader.header, self._reader.clock.latest)

    def restore(self, path: StrPath) -> None:
        """Take the open cases from a snapshot that was made with the same model."""
        self._reader.earlier_header, self._reader.clock.latest = snapshot.read(path, self._tracker)

    @property
    def summary(self) -> str:
        """One line on what this monitor has seen."""
        counts = [counted(self._n_events, "event"), counted(self._n_alerts, "alert")]
        losses = (
            (self._n_bad, "bad line", "skipped"),
            (self._reader.n_unmatched, "line", "with no case left out"),
            (int(self._tracker.totals[online.N_LATE]), "event", "out of order"),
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
        schema = self._reader.schema
        self._mark_of = lru_cache(2**12)(symbol_marker(schema))
        self._tracker.policy = self._tracker.policy._replace(
            silence=float(min(self._idle, schema.gap or math.inf)),
            window=float(schema.window or math.inf),
            is_stream=schema.cuts_streams,
        )

    def _has_read_nothing(self) -> bool:
        return not self._n_events and self._n_bad + self._reader.n_unmatched > 0

    def _row(self, case: Any) -> int:
        if (row := self._tracker.row_of(_key(case))) is None:
            raise KeyError(f"case {quoted(case)} is not open")
        return row

    def _batches(self, data: bytes | str, final: bool) -> Iterator[list[Alert]]:
        for found, bad_lines in self._reader.read_ahead(data, final=final):
            for arrivals in found:
                yield list(self._score(arrivals))
            self._n_bad += len(bad_lines)
            for number, reason in bad_lines:
                _warn(f"line {number} skipped: {reason}")
        self._warn_of_losses()

    def _score(self, arrivals: Arrivals) -> Iterator[Alert]:
        n_events, columns = len(arrivals.lines), [*arrivals.attributes, arrivals.symbols]
        inputs = np.empty((n_events, len(columns)), np.int32)
        for i, column in enumerate(columns):
            is_used = np.zeros(len(column.values) + 1, bool)
            is_used[column.codes[arrivals.marks == PLAIN]] = True
            inputs[:, i] = column.spread(list(map(self._code, column.values, is_used)), ABSENT)
        seconds = (
            np.full(n_events, system_time.time()) if arrivals.seconds is None else arrivals.seconds
        )
        self._n_events += n_events
        for found in self._tracker.advance(_keys(arrivals.cases), inputs, arrivals.marks, seconds):
            cases = arrivals.cases.gather(found.events).to_list()
            places = {"line": arrivals.lines[found.events].tolist()}
            if arrivals.times is not None:
                places["time"] = [tidy(as_text(t)) for t in arrivals.times.gather(found.events)]
            for i, alert in enumerate(self._alerts(found, cases, self._reader.clock.is_dated)):
                yield alert | {name: values[i] for name, values in places.items()}

    def _alerts(self, found: online.Crossings, cases: list[Any], is_dated: bool) -> Iterator[Alert]:
        self._n_alerts += len(cases)
        states = self._tracker.filter.states(found.numbers, found.flags)
        for i, (case, label) in enumerate(zip(cases, found.classes.tolist(), strict=True)):
            if self._tracker.policy.is_stream:
                start, repeat = found.numbers[i, [online.START_TIME, online.REPEAT]]
                case = case_name(_key(case), time_text(start, is_dated), int(repeat))
            yield {
                "case": case,
                "class": self.classes_[label],
                "probability": float(found.probabilities[i]),
                "reason": self._reasons.because(states[i], label),
            }

    def _code(self, symbol: Any, is_used: bool) -> int:
        code = self._watched.codes.get(symbol, ABSENT)
        is_news = code == ABSENT and is_used and symbol not in self._unseen
        if is_news and len(self._unseen) < _MOST_UNSEEN:
            self._unseen.add(symbol)
            more = " Further ones are not reported." * (len(self._unseen) == _MOST_UNSEEN)
            _warn(f"{quoted(symbol)} was not seen in training, so it changes nothing.{more}")
        return code

    def _warn_of_losses(self) -> None:
        tracker = self._tracker
        if tracker.totals[online.N_LATE]:
            self._warn_once(
                "some events come after later ones of their case. They are scored in order of "
                "arrival, whereas training and `predict` sort by time"
            )
        if tracker.n_evicted:
            self._warn_once(
                f"more than {tracker.max_cases:,} cases are open, so those silent for longest are "
                "dropped. Raise --max-cases, or let cases finish with --end or --idle"
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _warn(message)


def _check_settings(threshold: Any, max_cases: Any) -> None:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"--threshold must be a probability from 0 to 1, not {threshold!r}")
    if not (isinstance(max_cases, Integral) and int(max_cases) >= 1):
        raise InputError(f"--max-cases must be at least 1, not {max_cases!r}")


def _warn(message: str) -> None:
    # `warnings.warn` would remember every message for ever, to show each only once.
    warnings.warn_explicit(message, LatchWarning, "latchhmm.Monitor", 0)


def _key(case: Any) -> str:
    """Ids are text, as in a file: 7 and "7" are one case."""
    return tidy(case if type(case) is str else as_text(plain(case)))


def _keys(cases: pl.Series) -> Keys:
    if len(cases) == 1:
        return Keys.one(cases.item())
    text = bytearray(cases.str.join("").cast(pl.Binary).item())
    return Keys(np.frombuffer(text, np.uint8), offsets_of(cases.str.len_bytes().to_numpy()))
