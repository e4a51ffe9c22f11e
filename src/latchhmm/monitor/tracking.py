"""Which cases are open. Those that are finished or idle are swept out now and then."""

import math
from collections.abc import Iterator

import numpy as np

from latchhmm.monitor import online
from latchhmm.monitor.online import Crossings, EventBatch, OnlineFilter, Policy
from latchhmm.monitor.open_cases import MISSING, Keys

REMEMBERED_ENDINGS = 100_000  # so that what follows an ending does not open a case
_SWEEP_AFTER = 4096  # events, or as many as there are rows, which keeps the cost constant
_RECENT = 16


class Tracker:
    def __init__(self, model_filter: OnlineFilter, policy: Policy, max_cases: int) -> None:
        self.filter, self.policy, self.max_cases = model_filter, policy, max_cases
        self.cases = model_filter.no_cases()
        self.totals = np.zeros(3, np.int64)
        self.recent = np.zeros(0)  # the times of the last few events
        self.n_evicted = 0
        self._swept_at = 0

    def advance(
        self, keys: Keys, inputs: np.ndarray, marks: np.ndarray, seconds: np.ndarray
    ) -> Iterator[Crossings]:
        events = EventBatch(self.cases.find(keys, add=True), inputs, marks, seconds)
        yield from self.filter.advance(self.cases, events, self.policy, self.totals)
        self.recent = np.concatenate([self.recent, seconds[-_RECENT:]])[-_RECENT:]
        n_events, n_open, _ = self.totals.tolist()
        is_due = n_events - self._swept_at > max(_SWEEP_AFTER, len(self.cases))
        if is_due or n_open > self.max_cases:
            self.sweep()

    def row_of(self, key: str) -> int | None:
        """The row of a case that is open."""
        rows = self.cases.find(Keys.one(key), add=False)
        return int(rows[0]) if rows[0] != MISSING and self._are_open(rows)[0] else None

    def count(self) -> int:
        return int(np.count_nonzero(self._are_open(slice(None))))

    def forget(self, row: int) -> None:
        self.cases.flags[row, online.STATUS] = online.UNUSED
        self.totals[online.N_OPEN] -= 1

    def sweep(self) -> None:
        self._swept_at = int(self.totals[online.N_EVENTS])
        status = self.cases.flags[:, online.STATUS]
        # The earliest recent time, so that one wrong date does not empty the table.
        is_live = ~self._are_stale(slice(None), self.recent.min(initial=math.inf))
        opened = np.flatnonzero(is_live & (status == online.OPEN))
        ended = np.flatnonzero(is_live & (status == online.FINISHED))
        if len(opened) > self.max_cases:
            n_kept = self.max_cases - self.max_cases // 10
            self.n_evicted += len(opened) - n_kept
            opened = self._latest(opened, n_kept)
        self.totals[online.N_OPEN] = len(opened)
        kept = np.concatenate([opened, self._latest(ended, REMEMBERED_ENDINGS)])
        if len(kept) < len(self.cases):
            self.cases.keep(np.sort(kept))

    def _latest(self, rows: np.ndarray, count: int) -> np.ndarray:
        if len(rows) <= count:
            return rows
        return rows[np.argpartition(-self.cases.numbers[rows, online.LAST_EVENT], count)[:count]]

    def _are_open(self, rows: np.ndarray | slice) -> np.ndarray:
        is_open = self.cases.flags[rows, online.STATUS] == online.OPEN
        return is_open & ~self._are_stale(rows, self.recent[-1] if len(self.recent) else -math.inf)

    def _are_stale(self, rows: np.ndarray | slice, now: float) -> np.ndarray:
        numbers = self.cases.numbers[rows]
        is_silent = now - numbers[:, online.LAST_TIME] > self.policy.silence
        return is_silent | (now >= numbers[:, online.START_TIME] + self.policy.window)
