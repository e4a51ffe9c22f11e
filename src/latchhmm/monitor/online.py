"""The monitor's loop: it opens and ends cases, steps their latches, lets time pass, and alerts."""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.inference.latching import step
from latchhmm.jit import inlined, kernel
from latchhmm.model.registers import TIME
from latchhmm.model.triggers import TIME_MARGIN
from latchhmm.monitor import timers
from latchhmm.monitor.rows import (
    DUE,
    FINISHED,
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
    Tables,
    answer,
    move_graded,
    review,
)
from latchhmm.reading.marks import END, IGNORED, PLAIN

CLOCK_ONLY = IGNORED - 1
"""The mark of a line that tells the time and nothing else."""

N_EVENTS, N_OPEN, N_DISORDERED, N_TIMERS, N_FOUND = TOTALS = range(5)

_LOOK_AHEAD = 16
_ROUNDING = 1e-12  # Probabilities this close are equal: running sums round unlike `predict`'s.


class Policy(NamedTuple):
    """Durations are in seconds, and infinite where there is none."""

    threshold: float
    positive: np.ndarray  # the classes to alert on
    at_start: np.ndarray  # (classes,) what a forecast must exceed besides; empty for no such rule
    is_additive: bool
    max_cases: int
    lateness: float
    silence: float  # A longer one starts the case afresh,
    window: float  # and so does this age.
    is_stream: bool  # whether a new case starts after an ending
    horizon: float  # After this, or a fall below the threshold, a class may alert again.
    point: float  # the progress at which a case is judged, once
    at_age: float  # the age that counts as progress


class Batch(NamedTuple):
    inputs: np.ndarray  # (events, attributes + 1) codes; the attributes open a case
    marks: np.ndarray
    seconds: np.ndarray
    values: np.ndarray  # (columns, events + 1): the last are NaN, for attributes
    progress: np.ndarray  # (events,) whether each counts towards the point


class State(NamedTuple):
    numbers: np.ndarray  # (rows, numbers)
    levels: np.ndarray  # (rows, terms)
    fresh: np.ndarray  # the same two, for one case with no events
    fresh_levels: np.ndarray
    heap: np.ndarray
    totals: np.ndarray
    p: np.ndarray  # (2, classes) scratch


class Crossings(NamedTuple):
    """Each time that a class reached the threshold, with the case as it was then."""

    events: np.ndarray  # which event did it, or showed that the time had come
    rows: np.ndarray
    classes: np.ndarray
    is_timed: np.ndarray
    numbers: np.ndarray


@kernel
def advance(
    tables: Tables,
    policy: Policy,
    batch: Batch,
    rows: np.ndarray,
    begin: int,
    state: State,
    found: Crossings,
) -> int:
    """Take the events from `begin`, whose cases are in `rows`. Returns the first not taken: it
    stops when `found` or the heap is full, or too many cases are open.

    Before an event come the timers that its time has passed: all cases' by more than the allowed
    lateness, and its own case's by any amount.
    """
    numbers, levels, _, _, heap, totals, _ = state
    i, end, room = begin, begin + len(rows), len(found.rows) - len(policy.positive)
    while i < end and totals[N_FOUND] < room and totals[N_TIMERS] < len(heap):
        if (i - begin) % _LOOK_AHEAD == 0:
            found.numbers[-1, 0] = _prefetch(state, rows[i - begin : i - begin + _LOOK_AHEAD])
        r, time = rows[i - begin], batch.seconds[i] + TIME_MARGIN
        if totals[N_TIMERS] and heap[0, 0] <= time - policy.lateness:
            due, r = heap[0, 0], int(heap[0, 1])
            timers.drop_earliest(heap, totals[N_TIMERS])
            totals[N_TIMERS] -= 1
            if numbers[r, DUE] != due or numbers[r, STATUS] != OPEN:
                continue
            is_timed = True
        else:
            is_timed = numbers[r, STATUS] == OPEN and numbers[r, DUE] <= time
            is_timed &= batch.marks[i] != CLOCK_ONLY
        row, was_due = numbers[r], numbers[r, DUE] if numbers[r, STATUS] == OPEN else math.inf
        if is_timed:
            is_judged = _wake(tables, policy, row, levels[r])
        else:
            is_judged = _arrive(tables, policy, batch, i, state, r)
        if row[STATUS] == OPEN and row[DUE] != was_due and row[DUE] < math.inf:
            timers.push(heap, totals[N_TIMERS], row[DUE], float(r))
            totals[N_TIMERS] += 1
        if is_judged:
            _judge(tables, policy, state, r, i, is_timed, found)
        i += not is_timed
        if totals[N_OPEN] > policy.max_cases and not is_timed:
            break
    return i


@inlined
def _prefetch(state: State, rows: np.ndarray) -> float:
    """Loads with no branch between them wait for memory together. The sum keeps them alive."""
    total = 0.0
    for r in rows:
        for j in range(0, state.numbers.shape[1], 8):
            total += state.numbers[r, j]
        for j in range(0, state.levels.shape[1], 64):
            total += state.levels[r, j]
        total += state.numbers[r, -1]
    return total


@inlined
def _is_stale(policy: Policy, row: np.ndarray, now: float) -> bool:
    return now - row[LAST_TIME] > policy.silence or now >= row[START_TIME] + policy.window


@inlined
def _wake(tables: Tables, policy: Policy, row: np.ndarray, levels: np.ndarray) -> bool:
    """Move a case's clock on to its DUE. Returns whether to judge it."""
    point = row[START_TIME] + policy.at_age
    now, row[PROGRESS] = min(row[DUE], point), row[PROGRESS] + (row[DUE] > point + TIME_MARGIN)
    row[tables.layout.registers + TIME], row[DUE] = now, math.inf
    has_changed = review(tables, len(tables.terms.first) - 3, row, levels)
    return _settle(policy, row, has_changed) and not _is_stale(policy, row, now)


@inlined
def _settle(policy: Policy, row: np.ndarray, has_news: bool) -> bool:
    """Whether to judge a case. One with a point is judged there, and then left alone."""
    if row[PROGRESS] >= policy.point:
        row[DUE] = math.inf
        return True
    # Events at the very age still count.
    row[DUE] = min(row[DUE], row[START_TIME] + policy.at_age + TICK)
    return has_news and policy.point == math.inf


@inlined
def _arrive(tables: Tables, policy: Policy, batch: Batch, i: int, state: State, r: int) -> bool:
    """Take event i into row r. Returns whether to judge the case."""
    row, levels, totals, layout = state.numbers[r], state.levels[r], state.totals, tables.layout
    now, mark = batch.seconds[i], batch.marks[i]
    totals[N_EVENTS] += 1
    if mark == CLOCK_ONLY:
        return False
    row[SERIAL], was_open = totals[N_EVENTS], row[STATUS] == OPEN
    is_stale = _is_stale(policy, row, now)
    if row[STATUS] == FINISHED and not (policy.is_stream or is_stale):
        return False
    if mark >= END:
        totals[N_OPEN] -= was_open
        row[STATUS], row[LAST_TIME] = FINISHED, now
        return False
    is_new = is_stale or not was_open
    if is_new:
        totals[N_OPEN] += not was_open
        repeat = row[REPEAT] + 1 if row[STATUS] != UNUSED and row[START_TIME] == now else 1.0
        for j in range(len(row)):
            row[j] = state.fresh[0, j]
        for j in range(len(levels)):
            levels[j] = state.fresh_levels[0, j]
        row[STATUS], row[SERIAL], row[REPEAT] = OPEN, totals[N_EVENTS], repeat
        row[LAST_TIME] = row[START_TIME] = now
    totals[N_DISORDERED] += now < row[LAST_TIME]
    row[LAST_TIME] = now = max(now, row[LAST_TIME])  # so that no wait is negative
    if row[PROGRESS] >= policy.point:
        return False
    x, n_attributes = row[layout.registers :], batch.inputs.shape[1] - 1
    is_late, x[TIME] = x[TIME] > now, now
    if is_late:  # Timers have run past this event.
        review(tables, len(tables.terms.first) - 3, row, levels)
    for j in range(0 if is_new else n_attributes, n_attributes + (mark == PLAIN)):
        code = batch.inputs[i, j]
        if code != ABSENT:
            own = i if j == n_attributes else len(batch.marks)
            pair = step(tables.latches, x, code, now, batch.values, own)
            move_graded(tables.graded, row[layout.graded :], code)
            for turn in range(2):
                review(tables, code if turn else pair, row, levels)
    row[PROGRESS] += batch.progress[i]
    return _settle(policy, row, mark == PLAIN)


@inlined
def _judge(
    tables: Tables, policy: Policy, state: State, r: int, i: int, is_timed: bool, found: Crossings
) -> None:
    row, layout, weights = state.numbers[r], tables.layout, tables.graded.weights
    p, typical, muted, alpha = state.p[0], state.p[1], row[layout.muted :], row[layout.graded :]
    now = row[layout.registers + TIME]
    for y in range(len(p)):
        score = row[SCORES + y]
        for s in range(weights.shape[1]):
            score += alpha[s] * weights[y, s]
        p[y] = score
    answer(p, policy.is_additive)
    for y in policy.positive:
        if p[y] < policy.threshold * (1 - _ROUNDING):
            muted[y] = muted[y] if policy.horizon == math.inf else -math.inf
            continue
        if now < muted[y]:
            continue
        if len(policy.at_start):
            for other in range(len(p)):
                typical[other] = row[SCORES + len(p) + other]
            answer(typical, policy.is_additive)
            if p[y] <= max(policy.at_start[y], typical[y]) * (1 + _ROUNDING):
                continue
        muted[y], k = now + policy.horizon, state.totals[N_FOUND]
        found.events[k], found.rows[k], found.classes[k], found.is_timed[k] = i, r, y, is_timed
        for j in range(len(row)):
            found.numbers[k, j] = row[j]
        state.totals[N_FOUND] += 1
