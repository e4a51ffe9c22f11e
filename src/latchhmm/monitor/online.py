"""The monitor's loop: it opens and ends cases, steps their latches, lets time pass, and alerts."""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.jit import inlined, kernel
from latchhmm.latches.latching import step
from latchhmm.latches.registers import TIME
from latchhmm.latches.triggers import TIME_MARGIN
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
    foresee,
    move_graded,
    next_tick,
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
    at_start: np.ndarray  # (classes,) what a forecast must exceed besides
    bars: np.ndarray  # (classes,) log-odds below which there is surely no alert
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
    written: np.ndarray,
    changes: np.ndarray,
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
    layout, latches, tests, terms, timed, graded, fresh, fresh_levels = tables
    inputs, marks, seconds, values, progress = batch
    i, fetched, end, own = begin, begin, begin + len(rows), inputs.shape[1] - 1
    room, n_scores = len(found.rows) - len(policy.positive), layout.rise - SCORES
    scores, added, rise = scratch[0, :n_scores], scratch[1, :n_scores], scratch[2]
    rise = rise[: len(policy.bars)]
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
        row, muted, event = numbers[r], numbers[r, layout.muted :], i
        x, was_due = row[layout.registers :], row[DUE] if row[STATUS] == OPEN else math.inf
        if is_timed:
            point = row[START_TIME] + policy.at_age
            row[PROGRESS] += row[DUE] > point + TIME_MARGIN
            x[TIME] = min(row[DUE], point)
        else:
            i += 1
            effect = _admit(policy, row, levels[r], fresh, fresh_levels, time, mark, totals)
            if effect == _DROPPED:
                continue
            x[TIME] = row[LAST_TIME]
            for j in range(0 if effect == _OPENED else own, own + (mark == PLAIN)):
                code, column = inputs[event, j], event if j == own else len(marks)
                if code != ABSENT:
                    n = step(latches, x, code, x[TIME], values, column, written)
                    for k in range(0 if _has_said_all(policy, muted) else n):
                        review(terms, tests, latches.readouts, written[k], row, x, levels[r])
                    move_graded(graded, row[layout.graded :], code)
            row[PROGRESS] += progress[event]
        is_at_point = row[PROGRESS] >= policy.point  # It is judged now, and then left alone.
        row[DUE] = math.inf if is_at_point else row[START_TIME] + policy.at_age + TICK
        is_judged = is_at_point or policy.point == math.inf
        if is_judged:
            _add_up(row, layout, graded.weights, scores)
            is_judged = _may_alert(policy, muted, scores, row[layout.rise :])
        if is_judged:
            n = foresee(timed, tests, terms.clocks, latches.readouts, x, levels[r], added, changes)
            has_changed = False
            for y in range(n_scores):
                has_changed |= added[y] != row[layout.timed + y]
                scores[y], row[layout.timed + y] = scores[y] + added[y], added[y]
            if not is_at_point:
                due = _first_to_matter(policy, muted, scores, timed.rises, changes, n, rise)
                row[DUE] = next_tick(due, x[TIME])
                is_judged = has_changed if is_timed else mark == PLAIN
        if row[DUE] != was_due and row[DUE] < math.inf:
            timers.push(heap, totals[N_TIMERS], row[DUE], float(r))
            totals[N_TIMERS] += 1
        if is_judged and not _is_stale(policy, row, x[TIME]):
            start, classes = totals[N_FOUND], found.classes[totals[N_FOUND] :]
            totals[N_FOUND] += _judge(policy, muted, x[TIME], scores, classes)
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
def _add_up(
    row: np.ndarray, layout: Layout, graded_weights: np.ndarray, scores: np.ndarray
) -> None:
    """A case's scores, but for its timed rules."""
    for y in range(len(scores)):
        scores[y] = row[SCORES + y]
    for y in range(len(graded_weights)):
        score = scores[y]
        for s in range(graded_weights.shape[1]):
            score += row[layout.graded + s] * graded_weights[y, s]
        scores[y] = score


@inlined
def _has_said_all(policy: Policy, muted: np.ndarray) -> bool:
    """Such a case can never alert again, so its scores are not kept up."""
    is_muted = policy.horizon == math.inf
    for y in policy.positive:
        is_muted &= muted[y] == math.inf
    return is_muted


@inlined
def _may_alert(policy: Policy, muted: np.ndarray, scores: np.ndarray, rise: np.ndarray) -> bool:
    """False if a class's log-odds could `rise` and it would still neither alert nor be unmuted."""
    for y in policy.positive:
        if muted[y] == policy.horizon == math.inf:
            continue
        rival = -math.inf
        for other in range(len(policy.bars)):
            rival = rival if other == y else max(rival, scores[other])
        if muted[y] > -math.inf or scores[y] - rival + rise[y] >= policy.bars[y]:
            return True
    return False


@inlined
def _first_to_matter(
    policy: Policy,
    muted: np.ndarray,
    scores: np.ndarray,
    rises: np.ndarray,
    changes: np.ndarray,
    n_changes: int,
    rise: np.ndarray,
) -> float:
    """The time of the first change that, with those before it, could be enough for an alert."""
    for y in range(len(rise)):
        rise[y] = 0.0
        for k in range(n_changes):
            rise[y] += rises[int(changes[1, k]), y]
    if not _may_alert(policy, muted, scores, rise):
        return math.inf
    for y in range(len(rise)):
        rise[y] = 0.0
    for last in range(n_changes - 1, -1, -1):
        first, time = last, changes[0, last]
        for k in range(last):
            first, time = (k, changes[0, k]) if changes[0, k] < time else (first, time)
        for y in range(len(rise)):
            rise[y] += rises[int(changes[1, first]), y]
        if _may_alert(policy, muted, scores, rise):
            return time
        changes[0, first], changes[1, first] = changes[0, last], changes[1, last]
    return math.inf


@inlined
def _judge(
    policy: Policy, muted: np.ndarray, now: float, scores: np.ndarray, classes: np.ndarray
) -> int:
    """Put the classes that alert in `classes`, and return how many they are."""
    p, typical, count = scores[: len(policy.bars)], scores[len(policy.bars) :], 0
    answer(p, policy.is_additive)
    answer(typical, policy.is_additive)
    for y in policy.positive:
        if p[y] < policy.threshold * (1 - _ROUNDING):
            muted[y] = muted[y] if policy.horizon == math.inf else -math.inf
        elif now >= muted[y] and not (
            len(typical) and p[y] <= max(policy.at_start[y], typical[y]) * (1 + _ROUNDING)
        ):
            muted[y], classes[count], count = now + policy.horizon, y, count + 1
    return count
