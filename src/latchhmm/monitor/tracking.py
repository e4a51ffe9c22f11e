"""Which cases are open. Those that are finished or idle are swept out now and then.

Sweeps come after set numbers of events, so that nothing depends on how the input is cut.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from latchhmm.jit import bind
from latchhmm.monitor import online, timers
from latchhmm.monitor.online import Batch, Crossings, Policy
from latchhmm.monitor.open_cases import MISSING, Keys, OpenCases
from latchhmm.monitor.rows import (
    DUE,
    FINISHED,
    LAST_TIME,
    OPEN,
    PROGRESS,
    SERIAL,
    START_TIME,
    STATUS,
    TICK,
    UNUSED,
    Rows,
)

REMEMBERED_ENDINGS = 100_000  # so that what follows an ending does not open a case
SWEEP_AFTER = 4096  # events, or as many as there are rows, which keeps the cost constant
_RECENT = 16  # A sweep goes by the earliest of so many times, lest a wrong date empty the table.
_CROSSINGS_AT_ONCE = 1024
_LEAST_LOOKED_UP = 256


class Tracker:
    def __init__(self, rows: Rows, policy: Policy) -> None:
        self.rows, self.policy = rows, policy
        self.totals = np.zeros(len(online.TOTALS), np.int64)
        self.recent = np.zeros(0)  # the times of the last few events
        self.latest = -math.inf  # of all times so far
        self.sweep_at = SWEEP_AFTER
        self.n_evicted = 0
        written = np.zeros(len(rows.latches.table.instructions) + 1, np.uint32)
        scratch = np.zeros((4, rows.layout.muted)), written, np.zeros((2, len(rows.timed.rules)))
        size = _CROSSINGS_AT_ONCE + len(policy.positive)
        columns = (np.zeros(size, dtype) for dtype in (np.int64, np.int64, np.int64, bool))
        self._found = Crossings._make([*columns, np.zeros((size, rows.fresh.shape[1]))])
        self._run = bind(online.advance, rows.tables, policy, self._found, self.totals, *scratch)
        self.adopt(OpenCases(Keys.none(), rows.fresh[:0], rows.tables.fresh_levels[:0]))

    @cached_property
    def minds_lateness(self) -> bool:
        """Whether one case's time can matter to another."""
        policy = self.policy
        return self.rows.has_timers or min(policy.silence, policy.window, policy.at_age) < math.inf

    def adopt(self, cases: OpenCases) -> None:
        """Take cases that were rescored, and so know nothing of a point."""
        self.cases, numbers, policy = cases, cases.numbers, self.policy
        due = np.minimum(numbers[:, DUE], numbers[:, START_TIME] + policy.at_age + TICK)
        numbers[:, DUE] = np.where(numbers[:, PROGRESS] < policy.point, due, np.inf)
        self.totals[online.N_OPEN] = np.count_nonzero(numbers[:, STATUS] == OPEN)
        self._set_timers()

    def advance(self, keys: Keys, batch: Batch) -> Iterator[Crossings]:
        """Take the events in order. Each result, and its rows, last only until the next."""
        totals, done = self.totals, 0
        while done < len(batch.marks):
            # An eviction numbers the rows afresh, so few cases call for few look-ups at a time.
            most = self.policy.max_cases + _LEAST_LOOKED_UP
            stop = done + min(most, self.sweep_at - int(totals[online.N_EVENTS]))
            own = self.cases.find(Keys(keys.text, keys.offsets[done : stop + 1]), add=True)
            totals[online.N_FOUND] = 0
            stop = self._run(batch, own, done, self.cases.numbers, self.cases.levels, self._heap)
            times, done = batch.seconds[done:stop], stop
            self.recent = np.concatenate([self.recent, times[-_RECENT:]])[-_RECENT:]
            n_events, n_open, _, _, n_found = totals.tolist()
            if n_found:
                yield Crossings(*(part[:n_found] for part in self._found))
            if n_events >= self.sweep_at or (len(times) and n_open > self.policy.max_cases):
                self._sweep()
            if totals[online.N_TIMERS] == len(self._heap):
                self._set_timers()

    def delays(self, seconds: np.ndarray) -> np.ndarray:
        """Note the times of the next events. Returns how far each is behind the latest."""
        latest = np.maximum(np.maximum.accumulate(seconds), self.latest)
        self.latest = float(latest[-1])
        return latest - seconds

    def row_of(self, key: str) -> int | None:
        """The row of a case that is open."""
        rows = self.cases.find(Keys.one(key), add=False)
        return int(rows[0]) if rows[0] != MISSING and self._are_open(rows)[0] else None

    def count(self) -> int:
        return int(np.count_nonzero(self._are_open(slice(None))))

    def forget(self, row: int) -> None:
        self.cases.numbers[row, STATUS] = UNUSED
        self.totals[online.N_OPEN] -= 1

    def _sweep(self) -> None:
        status, most = self.cases.numbers[:, STATUS], self.policy.max_cases
        is_live = ~self._are_stale(slice(None), self.recent.min())
        opened = np.flatnonzero(is_live & (status == OPEN))
        ended = np.flatnonzero(is_live & (status == FINISHED))
        if len(opened) > most:
            self.n_evicted += len(opened) - (most - most // 10)
            opened = self._newest(opened, most - most // 10)
        self.totals[online.N_OPEN] = len(opened)
        kept = np.concatenate([opened, self._newest(ended, REMEMBERED_ENDINGS)])
        self.sweep_at = int(self.totals[online.N_EVENTS]) + max(SWEEP_AFTER, len(kept))
        if 2 * len(kept) < len(self.cases):
            self.cases.keep(np.sort(kept))
            self._set_timers()
        else:  # Too few go to be worth moving the rest.
            status[np.delete(np.arange(len(status)), kept)] = UNUSED

    def _set_timers(self) -> None:
        numbers = self.cases.numbers
        due = np.where(numbers[:, STATUS] == OPEN, numbers[:, DUE], np.inf)
        self._heap, self.totals[online.N_TIMERS] = timers.heap_of(due)

    def _newest(self, rows: np.ndarray, count: int) -> np.ndarray:
        if len(rows) <= count:
            return rows
        return rows[np.argpartition(-self.cases.numbers[rows, SERIAL], count)[:count]]

    def _are_open(self, rows: np.ndarray | slice) -> np.ndarray:
        is_open = self.cases.numbers[rows, STATUS] == OPEN
        return is_open & ~self._are_stale(rows, self.recent[-1] if len(self.recent) else -math.inf)

    def _are_stale(self, rows: np.ndarray | slice, time: float) -> np.ndarray:
        numbers, policy, now = self.cases.numbers, self.policy, time - self.policy.lateness
        is_silent = now - numbers[rows, LAST_TIME] > policy.silence
        return is_silent | (now >= numbers[rows, START_TIME] + policy.window)
