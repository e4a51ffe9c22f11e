"""Which cases are open. Those that are finished or idle are swept out now and then.

Sweeps come after set numbers of events, so that nothing depends on how the input is cut.
"""

import math
from collections.abc import Iterator

import numpy as np

from latchhmm.forecast.alerting.episodes import QUIET, Policy
from latchhmm.forecast.alerting.loop import N_DISORDERED, N_EVENTS, N_OPEN, Batch, Found, Loop
from latchhmm.forecast.alerting.rows import (
    DUE,
    FINISHED,
    LAST_TIME,
    OPEN,
    PROGRESS,
    SERIAL,
    START_TIME,
    STATUS,
    UNUSED,
    CaseRows,
)
from latchhmm.latches.registers import TIME
from latchhmm.monitor.open_cases import MISSING, Keys, OpenCases

REMEMBERED_ENDINGS = 100_000  # so that what follows an ending does not open a case
SWEEP_AFTER = 4096  # events, or as many as there are rows, which keeps the cost constant
_RECENT = 16  # A sweep goes by the earliest of so many times, lest a wrong date empty the table.
_LEAST_LOOKED_UP = 256


class Tracker:
    def __init__(self, rows: CaseRows, policy: Policy) -> None:
        self.rows, self.policy = rows, policy
        self._loop = Loop(rows, policy)
        self.totals = self._loop.totals
        self.recent = np.zeros(0)  # the times of the last few events
        self.sweep_at = SWEEP_AFTER
        self.n_evicted = 0
        self.cases = OpenCases(Keys.none(), rows.fresh[:0], rows.tables.fresh_levels[:0])

    @property
    def has_clock(self) -> bool:
        """Whether the time of one case's event can matter to another."""
        policy = self.policy
        if self.rows.has_timers or policy.recurs:
            return True
        return min(policy.silence, policy.window, policy.at_age) < math.inf

    @property
    def n_disordered(self) -> int:
        """The events that came after a later one of their case."""
        return int(self.totals[N_DISORDERED])

    def adopt(self, keys: Keys, numbers: np.ndarray, now: float = -math.inf) -> None:
        """Take cases of which only the state is known. Each is judged again before the next event:
        as it last was, or else `now`."""
        numbers[numbers[:, STATUS] != OPEN, DUE:] = self.rows.fresh[0, DUE:]
        self.cases = OpenCases(keys, numbers, self.rows.rescore(numbers))
        last_judged = np.fmax(numbers[:, self.rows.layout.registers + TIME], numbers[:, LAST_TIME])
        numbers[:, DUE] = np.maximum(last_judged, now)
        self.totals[N_OPEN] = np.count_nonzero(numbers[:, STATUS] == OPEN)
        self._loop.set_timers(numbers)

    def advance(self, keys: Keys, batch: Batch) -> Iterator[Found]:
        """Take the events in order. Each result, and its rows, last only until the next."""
        totals, cases, done = self.totals, self.cases, 0
        while done < len(batch.marks):
            # An eviction numbers the rows afresh, so few cases call for few look-ups at a time.
            most = self.policy.max_cases + _LEAST_LOOKED_UP
            end = done + min(most, self.sweep_at - int(totals[N_EVENTS]))
            first, own = done, cases.find(Keys(keys.text, keys.offsets[done : end + 1]), add=True)
            is_full = False
            while done < first + len(own) and not is_full:
                stop, found = self._loop.run(
                    batch, own[done - first :], done, cases.numbers, cases.levels
                )
                is_full = stop > done and totals[N_OPEN] > self.policy.max_cases
                done = stop
                if len(found.rows):
                    yield found
            times = batch.seconds[first:done]
            self.recent = np.concatenate([self.recent, times[-_RECENT:]])[-_RECENT:]
            if is_full or totals[N_EVENTS] >= self.sweep_at:
                self._sweep()

    def take_episodes(self, keys: Keys, earlier: np.ndarray, now: float) -> None:
        """Replace what the cases have alerted by what they had under another model, whose rows are
        `earlier`. One that has alerted and is not here starts with nothing else."""
        layout = self.rows.layout
        own = slice(layout.episodes, layout.graded)
        has_alerted = (earlier[:, own][:, ::2] != QUIET).any(axis=1)
        alerted = np.flatnonzero(has_alerted & (earlier[:, STATUS] == OPEN))
        rows = self.cases.find(keys.take(alerted), add=True)
        numbers = self.cases.numbers
        is_missing = numbers[rows, STATUS] == UNUSED
        numbers[rows[is_missing]] = earlier[alerted[is_missing]]
        numbers[:, own] = QUIET
        numbers[rows, own] = earlier[alerted, own]
        self.adopt(self.cases.keys, numbers, now)

    def open_cases(self) -> tuple[Keys, np.ndarray]:
        """Their ids and their last times, in the order of their last events."""
        rows = np.flatnonzero(self._are_open(slice(None)))
        rows = rows[np.argsort(self.cases.numbers[rows, SERIAL])]
        return self.cases.keys.take(rows), self.cases.numbers[rows, LAST_TIME]

    def row_of(self, key: str) -> int | None:
        """The row of a case that is open."""
        rows = self.cases.find(Keys.one(key), add=False)
        return int(rows[0]) if rows[0] != MISSING and self._are_open(rows)[0] else None

    def forecast(self, row: int) -> np.ndarray:
        """(classes,): at the moment when `predict` would judge the case."""
        numbers, policy = self.cases.numbers[[row]], self.policy
        if numbers[0, PROGRESS] < policy.point:  # At its point, a case's clock has stopped.
            now = numbers[0, LAST_TIME]
            if policy.at_age < math.inf:
                now = numbers[0, START_TIME] + policy.at_age
            elif self.rows.question.in_silences:
                now = self.recent.max(initial=now)
            numbers[0, self.rows.layout.registers + TIME] = now
        return self.rows.model.output.read(self.rows.read(numbers)[1])[0]

    def count(self) -> int:
        return int(np.count_nonzero(self._are_open(slice(None))))

    def forget(self, row: int) -> None:
        self.cases.numbers[row, STATUS] = UNUSED
        self.totals[N_OPEN] -= 1

    def _sweep(self) -> None:
        status, most = self.cases.numbers[:, STATUS], self.policy.max_cases
        is_live = ~self._are_stale(slice(None), self.recent.min())
        opened = np.flatnonzero(is_live & (status == OPEN))
        ended = np.flatnonzero(is_live & (status == FINISHED))
        if len(opened) > most:
            self.n_evicted += len(opened) - (most - most // 10)
            opened = self._newest(opened, most - most // 10)
        self.totals[N_OPEN] = len(opened)
        kept = np.concatenate([opened, self._newest(ended, REMEMBERED_ENDINGS)])
        self.sweep_at = int(self.totals[N_EVENTS]) + max(SWEEP_AFTER, len(kept))
        if 2 * len(kept) < len(self.cases):
            self.cases.keep(np.sort(kept))
            self._loop.set_timers(self.cases.numbers)
        else:  # Too few go to be worth moving the rest.
            status[np.delete(np.arange(len(status)), kept)] = UNUSED

    def _newest(self, rows: np.ndarray, count: int) -> np.ndarray:
        if len(rows) <= count:
            return rows
        return rows[np.argpartition(-self.cases.numbers[rows, SERIAL], count)[:count]]

    def _are_open(self, rows: np.ndarray | slice) -> np.ndarray:
        is_open = self.cases.numbers[rows, STATUS] == OPEN
        return is_open & ~self._are_stale(rows, self.recent[-1] if len(self.recent) else -math.inf)

    def _are_stale(self, rows: np.ndarray | slice, now: float) -> np.ndarray:
        numbers, policy = self.cases.numbers, self.policy
        is_silent = now - numbers[rows, LAST_TIME] > policy.silence
        return is_silent | (now >= numbers[rows, START_TIME] + policy.window)
