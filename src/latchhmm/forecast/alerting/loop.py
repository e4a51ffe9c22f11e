"""The loop that opens and ends cases, steps their latches, lets time pass, and judges them."""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.forecast.alerting import episodes, timers
from latchhmm.forecast.alerting.episodes import Changes, Policy
from latchhmm.forecast.alerting.rows import (
    DUE,
    FINISHED,
    HUSHED,
    LAST_TIME,
    OPEN,
    PROGRESS,
    REPEAT,
    SCORES,
    SERIAL,
    START_TIME,
    STATUS,
    TICK,
    UNUSED,
    CaseRows,
    Tables,
    add_up,
    foresee,
    move_graded,
    next_tick,
    review,
)
from latchhmm.jit import bind, inlined, kernel
from latchhmm.latches.comparisons import TIME_MARGIN
from latchhmm.latches.latching import step
from latchhmm.latches.registers import TIME

CLOCK, PING, STEP, END = range(4)
"""What an event does: it only tells the time; it opens its case or shows that it is not idle; it
is also an input; or it ends its case."""

N_EVENTS, N_OPEN, N_DISORDERED, N_TIMERS, N_FOUND = TOTALS = range(5)

_DROPPED, _OPENED, _ADDED, _ENDED = range(4)  # what becomes of an event
_LOOK_AHEAD = 16
_FOUND_AT_ONCE = 1024


class Batch(NamedTuple):
    inputs: np.ndarray  # (events, attributes + 1) codes; the attributes open a case
    marks: np.ndarray  # (events,) int8: CLOCK, PING, STEP or END
    seconds: np.ndarray
    values: np.ndarray  # (sources, inputs.size + 1): those of each input, and then NaN
    progress: np.ndarray  # (events,) whether each counts towards being judged
    is_outcome: np.ndarray

    @classmethod
    def blank(cls, mark: int, seconds: np.ndarray, width: int, n_sources: int) -> "Batch":
        """Events with no input and no value."""
        size = len(seconds)
        return cls(
            np.full((size, width), ABSENT, np.int64),
            np.full(size, mark, np.int8),
            seconds,
            np.full((n_sources, size * width + 1), np.nan),
            np.zeros(size, bool),
            np.zeros(size, bool),
        )

    def take(self, rows: np.ndarray) -> "Batch":
        width = self.inputs.shape[1]
        columns = rows[:, None] * width + np.arange(width)
        return Batch(
            self.inputs[rows],
            self.marks[rows],
            self.seconds[rows],
            self.values.take(np.append(columns, -1), axis=1),
            self.progress[rows],
            self.is_outcome[rows],
        )

    def followed_by(self, other: "Batch") -> "Batch":
        return Batch(
            np.concatenate([self.inputs, other.inputs]),
            np.concatenate([self.marks, other.marks]),
            np.concatenate([self.seconds, other.seconds]),
            np.hstack([self.values[:, :-1], other.values]),
            np.concatenate([self.progress, other.progress]),
            np.concatenate([self.is_outcome, other.is_outcome]),
        )


class Found(NamedTuple):
    """Each change of an episode, with its case as it was then."""

    events: np.ndarray  # which event did it, or showed that the time had come
    rows: np.ndarray
    watches: np.ndarray
    kinds: np.ndarray
    is_timed: np.ndarray
    numbers: np.ndarray


class Scratch(NamedTuple):
    scores: np.ndarray
    added: np.ndarray  # by the timed rules
    rise: np.ndarray  # (classes,)
    flips: np.ndarray  # (2, timed rules) as `foresee` lists them
    written: np.ndarray  # as `step` lists them
    changes: Changes
    fetched: np.ndarray


class Loop:
    """`advance`, with the arrays that it needs besides the cases and the events."""

    def __init__(self, rows: CaseRows, policy: Policy) -> None:
        self.totals = np.zeros(len(TOTALS), np.int64)
        self._heap = np.zeros((0, 2))
        n_scores, n_changes = rows.layout.rise - SCORES, 2 * len(policy.classes)
        scratch = Scratch(
            np.zeros(n_scores),
            np.zeros(n_scores),
            np.zeros(len(policy.at_start)),
            np.zeros((2, len(rows.timed.rules))),
            np.zeros(len(rows.latches.table.instructions) + 1, np.uint32),
            Changes(np.zeros(n_changes, np.int64), np.zeros(n_changes, np.int64)),
            np.zeros(1, np.int64),
        )
        size = _FOUND_AT_ONCE + n_changes
        columns = [np.zeros(size, dtype) for dtype in (*[np.int64] * 4, bool)]
        self._found = Found._make([*columns, np.zeros((size, rows.fresh.shape[1]))])
        self._advance = bind(advance, rows.tables, policy, scratch, self._found, self.totals)

    def set_timers(self, numbers: np.ndarray) -> None:
        """Afresh, as is needed whenever the rows or their DUE times were changed from outside."""
        due = np.where(numbers[:, STATUS] == OPEN, numbers[:, DUE], np.inf)
        self._heap, self.totals[N_TIMERS] = timers.heap_of(due)

    def run(
        self, batch: Batch, rows: np.ndarray, begin: int, numbers: np.ndarray, levels: np.ndarray
    ) -> tuple[int, Found]:
        """Take some of the events from `begin`, whose cases are in `rows`. Returns the first that
        was not taken, and what was found, which lasts until the next call."""
        if self.totals[N_TIMERS] == len(self._heap):
            self.set_timers(numbers)
        self.totals[N_FOUND] = 0
        stop = self._advance(batch, rows, begin, numbers, levels, self._heap)
        return stop, Found._make(part[: self.totals[N_FOUND]] for part in self._found)


@kernel
def advance(
    tables: Tables,
    policy: Policy,
    scratch: Scratch,
    found: Found,
    totals: np.ndarray,
    batch: Batch,
    rows: np.ndarray,
    begin: int,
    numbers: np.ndarray,
    levels: np.ndarray,
    heap: np.ndarray,
) -> int:
    """It stops early when `found` or the heap is full, or too many cases are open.

    Each turn takes a timer or an event. Before an event come the timers that its time has passed.
    """
    layout, changes = tables.layout, scratch.changes
    i, fetched, end = begin, begin, begin + len(rows)
    room = len(found.rows) - len(changes.kinds)
    while i < end and totals[N_FOUND] < room and totals[N_TIMERS] < len(heap):
        while fetched < min(i - i % _LOOK_AHEAD + _LOOK_AHEAD, end):
            scratch.fetched[0] += _prefetch(numbers, levels, rows[fetched - begin])
            fetched += 1
        event, r, time = i, rows[i - begin], batch.seconds[i]
        is_timed = totals[N_TIMERS] > 0 and heap[0, 0] <= time + TIME_MARGIN
        if is_timed:
            due, r = heap[0, 0], int(heap[0, 1])
            timers.drop_earliest(heap, totals[N_TIMERS])
            totals[N_TIMERS] -= 1
            if numbers[r, DUE] != due or numbers[r, STATUS] != OPEN:
                continue
            scratch.fetched[0] += _prefetch(numbers, levels, r)
        row = numbers[r]
        x, own = row[layout.registers :], row[layout.episodes :]
        was_due = row[DUE] if row[STATUS] == OPEN and not is_timed else math.inf

        if is_timed:
            effect = _let_time_pass(policy, row, x, totals)
        else:
            i += 1
            effect = _admit(policy, tables, row, levels[r], time, batch.marks[event], totals)
            if batch.is_outcome[event]:
                effect = _note_outcome(policy, row, own, time, effect)
            if effect == _DROPPED:
                continue
            x[TIME] = max(time, row[LAST_TIME])
            row[PROGRESS] += batch.progress[event]

        # The inputs: a new case's attributes, and then the event, or whatever closes a case.
        last = batch.inputs.shape[1] - 1
        for j in range(0 if effect == _OPENED else last, last + 1):
            code, column = batch.inputs[event, j], event * (last + 1) + j
            if effect == _ENDED:
                code, column = policy.closing_code, batch.inputs.size
            elif j == last and (is_timed or batch.marks[event] != STEP):
                code = ABSENT
            is_spent = episodes.has_said_all(policy, own)
            if code != ABSENT and (policy.keeps_state or not is_spent):
                n = step(tables.latches, x, code, x[TIME], batch.values, column, scratch.written)
                if not is_spent:
                    for k in range(n):
                        review(tables, scratch.written[k], row, x, levels[r])
                move_graded(tables.graded, row[layout.graded :], code)

        n_changes, due = 0, math.inf
        if effect == _ENDED:
            is_judged = policy.closing_code != ABSENT
        else:
            is_judged = _is_asked(policy, row, x[TIME])
        if is_judged:
            n_changes, due = _judge(tables, policy, scratch, row, levels[r])
        if effect == _ENDED:
            n_changes = episodes.close(policy, own, changes, n_changes)
        else:
            row[DUE] = _next_due(policy, row, own, x[TIME], due)
            if row[DUE] != was_due and row[DUE] < math.inf:
                timers.push(heap, totals[N_TIMERS], row[DUE], float(r))
                totals[N_TIMERS] += 1

        for k in range(n_changes):
            at = totals[N_FOUND] + k
            found.events[at], found.rows[at], found.is_timed[at] = event, r, is_timed
            found.watches[at], found.kinds[at] = changes.watches[k], changes.kinds[k]
            for j in range(len(row)):
                found.numbers[at, j] = row[j]
        totals[N_FOUND] += n_changes
        if totals[N_OPEN] > policy.max_cases and not is_timed:
            break
    return i


@inlined
def _prefetch(numbers: np.ndarray, levels: np.ndarray, r: int) -> int:
    """Loads with no branch between them wait for memory together. The sum keeps them alive."""
    row, own = numbers[r].view(np.int64), levels[r]
    total = row[-1] + (own[-1] if len(own) else 0)
    for j in range(0, len(row), 8):
        total += row[np.uint64(j)]
    for j in range(0, len(own), 64 // own.itemsize):
        total += own[np.uint64(j)]
    return total


@inlined
def _is_stale(policy: Policy, row: np.ndarray, now: float) -> bool:
    return now - row[LAST_TIME] > policy.silence or now >= row[START_TIME] + policy.window


@inlined
def _let_time_pass(policy: Policy, row: np.ndarray, x: np.ndarray, totals: np.ndarray) -> int:
    """Bring a case to its DUE time. At its point, its clock stops."""
    now, point = row[DUE], row[START_TIME] + policy.at_age
    if now > point + TIME_MARGIN and row[PROGRESS] < policy.point:
        row[PROGRESS] += 1
        x[TIME] = point
    elif _is_stale(policy, row, now) and _minds_closing(policy):
        x[TIME] = now
        row[STATUS] = FINISHED if policy.is_stream else UNUSED
        totals[N_OPEN] -= 1
        return _ENDED
    elif row[PROGRESS] < policy.point:
        x[TIME] = now
    return _ADDED


@inlined
def _minds_closing(policy: Policy) -> bool:
    """Otherwise a stale case needs no timer: its next event, or a sweep, finds it so."""
    return policy.tells_ends or policy.closing_code != ABSENT


@inlined
def _admit(
    policy: Policy,
    tables: Tables,
    row: np.ndarray,
    levels: np.ndarray,
    now: float,
    mark: int,
    totals: np.ndarray,
) -> int:
    """Open or end an event's case. Returns what becomes of the event."""
    totals[N_EVENTS] += 1
    if row[STATUS] == UNUSED:
        row[HUSHED] = -math.inf
    if mark == CLOCK:
        return _DROPPED
    row[SERIAL] = totals[N_EVENTS]
    was_open, is_stale = row[STATUS] == OPEN, _is_stale(policy, row, now)
    if row[STATUS] == FINISHED and not (policy.is_stream or is_stale):
        return _DROPPED
    if mark == END:
        totals[N_OPEN] -= was_open
        row[STATUS], row[LAST_TIME] = FINISHED, now
        return _ENDED if was_open else _DROPPED
    if was_open and not is_stale:
        totals[N_DISORDERED] += now < row[LAST_TIME]
        row[LAST_TIME] = max(now, row[LAST_TIME])  # so that no wait is negative
        return _DROPPED if row[PROGRESS] >= policy.point else _ADDED
    totals[N_OPEN] += not was_open
    repeat = row[REPEAT] + 1 if row[STATUS] != UNUSED and row[START_TIME] == now else 1.0
    hushed = row[HUSHED]
    for j in range(len(row)):
        row[j] = tables.fresh[0, j]
    for j in range(len(levels)):
        levels[j] = tables.fresh_levels[0, j]
    row[STATUS], row[SERIAL], row[REPEAT], row[HUSHED] = OPEN, totals[N_EVENTS], repeat, hushed
    row[LAST_TIME] = row[START_TIME] = now
    return _OPENED


@inlined
def _note_outcome(policy: Policy, row: np.ndarray, own: np.ndarray, now: float, effect: int) -> int:
    """Returns what becomes of the event: one that is no input still has its case judged."""
    if policy.burst > 0:
        row[HUSHED] = now + policy.burst
        if row[STATUS] == UNUSED:  # A stream's first event may come within the burst.
            row[STATUS], row[LAST_TIME] = FINISHED, now
    if row[STATUS] != OPEN or not policy.recurs:
        return effect
    episodes.settle(policy, own, now)
    return _ADDED if effect == _DROPPED else effect


@inlined
def _is_asked(policy: Policy, row: np.ndarray, now: float) -> bool:
    """A case is judged at its point if it has one, and otherwise from its first step on."""
    needed = policy.point if policy.point < math.inf else 1.0
    return row[PROGRESS] >= needed and now >= row[HUSHED] and not _is_stale(policy, row, now)


@inlined
def _judge(
    tables: Tables, policy: Policy, scratch: Scratch, row: np.ndarray, levels: np.ndarray
) -> tuple[int, float]:
    """Returns how many of a case's episodes changed, and when time alone may next change one."""
    layout, scores, added = tables.layout, scratch.scores, scratch.added
    x, own = row[layout.registers :], row[layout.episodes :]
    add_up(tables, row, scores)
    if not episodes.may_change(policy, own, scores, row[layout.rise :]):
        return 0, math.inf
    n_flips = foresee(tables, x, levels, added, scratch.flips)
    for y in range(len(scores)):
        scores[y] += added[y]
        added[y] = scores[y]  # a copy, which judging turns into probabilities
    n_changes = episodes.judge(policy, own, x[TIME], added, scratch.changes)
    return n_changes, _first_to_matter(policy, own, scratch, tables.timed.rises, n_flips)


@inlined
def _first_to_matter(
    policy: Policy, own: np.ndarray, scratch: Scratch, rises: np.ndarray, n_flips: int
) -> float:
    """The time of the first flip of a timed rule that, with those before it, could be enough."""
    scores, rise, flips = scratch.scores, scratch.rise, scratch.flips
    for y in range(len(rise)):
        rise[y] = 0.0
        for k in range(n_flips):
            rise[y] += rises[int(flips[1, k]), y]
    if not episodes.may_change(policy, own, scores, rise):
        return math.inf
    for y in range(len(rise)):
        rise[y] = 0.0
    for last in range(n_flips - 1, -1, -1):
        first = last
        for k in range(last):
            if flips[0, k] < flips[0, first]:
                first = k
        for y in range(len(rise)):
            rise[y] += rises[int(flips[1, first]), y]
        if episodes.may_change(policy, own, scores, rise):
            return flips[0, first]
        flips[0, first], flips[1, first] = flips[0, last], flips[1, last]
    return math.inf


@inlined
def _next_due(policy: Policy, row: np.ndarray, own: np.ndarray, now: float, flip: float) -> float:
    """When a case must next be looked at, if no event of its own comes first."""
    due = math.inf
    if policy.point == math.inf:
        if now < row[HUSHED]:
            due = row[HUSHED]
        else:
            due = min(next_tick(flip, now), episodes.next_fading(policy, own))
    elif row[PROGRESS] < policy.point:
        due = row[START_TIME] + policy.at_age + TICK
    if _minds_closing(policy):
        due = min(due, row[LAST_TIME] + policy.silence + TICK, row[START_TIME] + policy.window)
    return due if due > now else next_tick(now, now)
