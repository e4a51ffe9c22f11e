"""What a monitor says of its input: with counts, and seldom however long a trouble lasts."""

import math
import time
import warnings
from collections import Counter
from typing import Any

from latchhmm.errors import LatchWarning
from latchhmm.words import counted, duration_text, quoted

REPEAT_SECONDS = 600
_REPEAT_FACTOR = 10  # A notice also comes again when its count has grown so many times.
_NAMED_AT_ONCE = 10  # Later unseen events are only counted.
_MOST_NAMES = 1000
_UNSEEN_FOR_A_CHANGE = 50  # Any long log has a few events that training missed.


class Notices:
    def __init__(self) -> None:
        self.n_events = self.n_bad = self.n_unseen = 0
        self.n_late = self.n_stray = 0
        self._unseen = Counter[Any]()
        self._worst_delay = 0.0
        self._told: dict[str, tuple[int, float]] = {}  # the count, and when

    def skip(self, number: int, reason: str) -> None:
        self.n_bad += 1
        warn(f"line {number} skipped: {reason}")

    def count_unseen(self, symbol: Any, count: int) -> None:
        if symbol not in self._unseen and len(self._unseen) < _NAMED_AT_ONCE:
            warn(f"{quoted(symbol)} was not seen in training, so it changes nothing")
        if symbol in self._unseen or len(self._unseen) < _MOST_NAMES:
            self._unseen[symbol] += count

    def count_late(self, count: int, worst_delay: float) -> None:
        self.n_late += count
        self._worst_delay = max(self._worst_delay, worst_delay)

    def count_stray(self, line: int, seconds_ahead: float) -> None:
        self.n_stray += 1
        if self._is_due("stray", self.n_stray):
            what = f"line {line}" if line else "an event"
            distance = _rounded_up(abs(seconds_ahead))
            side = "later" if seconds_ahead > 0 else "earlier"
            warn(
                f"{what} is dated {distance} {side} than those around it, so it counts as having "
                f"come at the latest time in the log ({self.n_stray:,} so far)"
            )

    def tell(self, n_disordered: int, n_evicted: int, max_cases: int) -> None:
        if self.n_unseen >= _UNSEEN_FOR_A_CHANGE and self._is_due("unseen", self.n_unseen):
            commonest = ", ".join(f"{quoted(s)} ({n:,})" for s, n in self._unseen.most_common(3))
            warn(
                f"the log may have changed: {self.n_unseen:,} of {self.n_events:,} events so far "
                f"were not seen in training, most often {commonest}. If they matter, fit again"
            )
        if self._is_due("late", self.n_late):
            delay = _rounded_up(self._worst_delay)
            warn(
                f"{counted(self.n_late, 'event')} came later than allowed, up to {delay} behind "
                "the latest time in the log. A late event counts, but its case may already have "
                f"been judged silent or dropped. To wait for such events, give --lateness {delay}"
            )
        if self._is_due("disordered", n_disordered):
            warn(
                f"{counted(n_disordered, 'event')} came after a later one of the same case. Events "
                "are scored in order of arrival, unless --lateness is long enough to sort them"
            )
        if self._is_due("evicted", n_evicted):
            warn(
                f"more than {max_cases:,} cases are open, so those silent for longest are dropped "
                f"({n_evicted:,} so far). Raise --max-cases, or let cases finish with --end or "
                "--idle"
            )

    def tell_once(self, message: str) -> None:
        if self._is_due(message, 1):
            warn(message)

    def _is_due(self, kind: str, count: int) -> bool:
        (told, when), now = self._told.get(kind, (0, 0.0)), time.monotonic()
        is_due = count > told and (count >= _REPEAT_FACTOR * told or now - when >= REPEAT_SECONDS)
        if is_due:
            self._told[kind] = count, now
        return is_due


def _rounded_up(seconds: float) -> str:
    unit = next((size for size in (86400, 3600, 60) if seconds > 10 * size), 1)
    return duration_text(math.ceil(seconds / unit) * unit)


def warn(message: str) -> None:
    # `warnings.warn` would remember every message for ever, to show each only once.
    warnings.warn_explicit(message, LatchWarning, "latchhmm.Monitor", 0)
