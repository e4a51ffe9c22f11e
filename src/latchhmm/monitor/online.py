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
    Layout,
    Tables,
    answer,
    move_graded,
    review,
)
from latchhmm.reading.decoding.marks import END, IGNORED, PLAIN

CLOCK_ONLY = IGNORED - 1
"""The mark of a line that tells the time and nothing else."""

N_EVENTS, N_OPEN, N_DISORDERED, N_TIMERS, N_FOUND = TOTALS = range(5)

_DROPPED, _OPENED, _ADDED = range(3)  # what becomes of an event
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
    found: Crossings,
    totals: np.ndarray,
    scratch: np.ndarray,
    before: np.ndarray,
    batch: Batch,
    rows: np.ndarray,
    begin: int,
    numbers: np.ndarray,
    levels: np.ndarray,
    heap: np.ndarray,
) -> int:
    """Take the events from `begin`, whose cases are in `rows`. Returns the first not taken: it
    stops when `found` or the heap is full, or too many cases are open.

    Each turn takes a timer or an event. Before an event come the timers that its time has passed:
    its own case's by any amount, and the others' by the allowed lateness.
    """
    layout, latches, tests, terms, graded, fresh, fresh_levels = tables
    inputs, marks, seconds, values, progress = batch
    i, fetched, end, own = begin, begin, begin + len(rows), inputs.shape[1] - 1
    room = len(found.rows) - len(policy.positive)
    while i < end and totals[N_FOUND] < room and totals[N_TIMERS] < len(heap):
        while fetched < min(i - i % _LOOK_AHEAD + _LOOK_AHEAD, end):
            scratch[-1, 0] += _prefetch(numbers, levels, rows[fetched - begin])
            fetched += 1
        r, time, mark = rows[i - begin], seconds[i], marks[i]
        if totals[N_TIMERS] and heap[0, 0] <= time + TIME_MARGIN - policy.lateness:
            due, r, is_timed = heap[0, 0], int(heap[0, 1]), True
            timers.drop_earliest(heap, totals[N_TIMERS])
            totals[N_TIMERS] -= 1
            if numbers[r, DUE] != due or numbers[r, STATUS] != OPEN:
                continue
            scratch[-1, 0] += _prefetch(numbers, levels, r)
        else:
            is_timed = mark != CLOCK_ONLY and numbers[r, STATUS] == OPEN
            is_timed &= numbers[r, DUE] <= time + TIME_MARGIN
        row, event, first, last = numbers[r], i, TIME, TIME + 1
        x, was_due = row[layout.registers :], row[DUE] if row[STATUS] == OPEN else math.inf
        if is_timed:
            point = row[START_TIME] + policy.at_age
            row[PROGRESS] += row[DUE] > point + TIME_MARGIN
            x[TIME], row[DUE] = min(row[DUE], point), math.inf
        else:
            i += 1
            effect = _admit(policy, row, levels[r], fresh, fresh_levels, time, mark, totals)
            if effect == _DROPPED:
                continue
            # The clock's tests are up to date, unless timers have run past this event.
            first, last = TIME if x[TIME] > row[LAST_TIME] else TIME + 1, len(x)
            x[TIME] = row[LAST_TIME]
            for k in range(len(x)):
                before[k] = x[k]
            for j in range(0 if effect == _OPENED else own, own + (mark == PLAIN)):
                if inputs[event, j] != ABSENT:
                    column = event if j == own else len(marks)
                    step(latches, x, inputs[event, j], x[TIME], values, column)
                    move_graded(graded, row[layout.graded :], inputs[event, j])
            row[PROGRESS] += progress[event]
        has_changed = False
        for k in range(first, last):
            if (k == TIME) | ((x[k] != before[k]) & ((x[k] == x[k]) | (before[k] == before[k]))):
                has_changed |= review(terms, tests, latches.readouts, k, row, x, levels[r])
        if row[PROGRESS] >= policy.point:  # It is judged now, and then left alone.
            row[DUE], is_judged = math.inf, True
        else:
            row[DUE] = min(row[DUE], row[START_TIME] + policy.at_age + TICK)
            is_judged = policy.point == math.inf and (has_changed if is_timed else mark == PLAIN)
        if row[DUE] != was_due and row[DUE] < math.inf:
            timers.push(heap, totals[N_TIMERS], row[DUE], float(r))
            totals[N_TIMERS] += 1
        if is_judged and not _is_stale(policy, row, x[TIME]):
            start, classes = totals[N_FOUND], found.classes[totals[N_FOUND] :]
            totals[N_FOUND] += _judge(policy, layout, graded.weights, row, scratch, classes)
            for k in range(start, totals[N_FOUND]):
                found.events[k], found.rows[k], found.is_timed[k] = event, r, is_timed
                for j in range(len(row)):
                    found.numbers[k, j] = row[j]
        if totals[N_OPEN] > policy.max_cases and not is_timed:
            break
    return i


@inlined
def _prefetch(numbers: np.ndarray, levels: np.ndarray, r: int) -> int:
    """Loads with no branch between them wait for memory together. The sum keeps them alive."""
    total = int(numbers[r, -1] > 0)
    for j in range(0, numbers.shape[1], 8):
        total += numbers[r, j] > 0
    for j in range(0, levels.shape[1], 64):
        total += levels[r, j] > 0
    return total


@inlined
def _is_stale(policy: Policy, row: np.ndarray, now: float) -> bool:
    return now - row[LAST_TIME] > policy.silence or now >= row[START_TIME] + policy.window


@inlined
def _admit(
    policy: Policy,
    row: np.ndarray,
    levels: np.ndarray,
    fresh: np.ndarray,
    fresh_levels: np.ndarray,
    now: float,
    mark: int,
    totals: np.ndarray,
) -> int:
    """Open or end an event's case. Returns what becomes of the event."""
    totals[N_EVENTS] += 1
    if mark == CLOCK_ONLY:
        return _DROPPED
    row[SERIAL], was_open = totals[N_EVENTS], row[STATUS] == OPEN
    is_stale = _is_stale(policy, row, now)
    if row[STATUS] == FINISHED and not (policy.is_stream or is_stale):
        return _DROPPED
    if mark >= END:
        totals[N_OPEN] -= was_open
        row[STATUS], row[LAST_TIME] = FINISHED, now
        return _DROPPED
    if was_open and not is_stale:
        totals[N_DISORDERED] += now < row[LAST_TIME]
        row[LAST_TIME] = max(now, row[LAST_TIME])  # so that no wait is negative
        return _DROPPED if row[PROGRESS] >= policy.point else _ADDED
    totals[N_OPEN] += not was_open
    repeat = row[REPEAT] + 1 if row[STATUS] != UNUSED and row[START_TIME] == now else 1.0
    for j in range(len(row)):
        row[j] = fresh[0, j]
    for j in range(len(levels)):
        levels[j] = fresh_levels[0, j]
    row[STATUS], row[SERIAL], row[REPEAT] = OPEN, totals[N_EVENTS], repeat
    row[LAST_TIME] = row[START_TIME] = now
    return _OPENED


@inlined
def _judge(
    policy: Policy,
    layout: Layout,
    graded_weights: np.ndarray,
    row: np.ndarray,
    scratch: np.ndarray,
    classes: np.ndarray,
) -> int:
    """Put the classes that alert in `classes`, and return how many they are."""
    p, typical, muted, alpha = scratch[0], scratch[1], row[layout.muted :], row[layout.graded :]
    now, count = row[layout.registers + TIME], 0
    for y in range(len(p)):
        score = row[SCORES + y]
        for s in range(graded_weights.shape[1]):
            score += alpha[s] * graded_weights[y, s]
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
        muted[y], classes[count], count = now + policy.horizon, y, count + 1
    return count
