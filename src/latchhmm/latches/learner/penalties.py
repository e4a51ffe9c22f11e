"""The nats that it takes to name a latch and a test of it."""

import math

from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.triggers import Event

_FIRST_EVENT = Latch(Event(), "first")
_N_THRESHOLDS = {"number": 1, "duration": 1, "hour": 3, "weekday": 2}  # A stretch has two ends.


def of_latch(latch: Latch, n_events: int, n_columns: int) -> float:
    """For the latch, and a threshold on it, in a log with so many kinds of event and columns."""
    trigger = latch.set_by
    names = len(latch.events) * math.log(n_events + 1)
    names += len(latch.columns) * math.log(n_columns + 1)
    is_plain_value = bool(trigger.columns) and not trigger.events
    details = [
        latch.keeps != "count" and not is_plain_value,
        latch.nth > 1,
        trigger.previous is not None,
    ]
    clauses = [
        latch.unit != "count" and bool(latch.after or latch.until),
        latch.nth > 1 and bool(trigger.only),
    ]
    # "The first event is A" often restates "A occurs", and reads worse.
    n_clauses = sum(clauses) + (2 if latch == _FIRST_EVENT else 0)
    n_further_events = max(len(latch.events) - 2, len(trigger.events) - 1, 0)
    n_thresholds = _N_THRESHOLDS.get(latch.unit, 0)
    for part in trigger.parts:
        if part.only is not None:
            n_thresholds += len(part.only.among) or _N_THRESHOLDS.get(part.unit, 1)
    return (
        settings.TEST_PENALTY
        + sum(part.penalty for part in trigger.parts)
        + settings.NAME_PENALTY * names
        + settings.DETAIL_PENALTY * sum(details)
        + settings.CLAUSE_PENALTY * n_clauses
        + settings.EVENT_PENALTY * n_further_events
        + settings.THRESHOLD_PENALTY * n_thresholds
        + settings.JOIN_PENALTY * len(trigger.also)
    )


def of_repeats(latch: Latch) -> float:
    """For asking that a count be over one, which makes any clause harder to read."""
    if latch.after or latch.until or latch.cleared_by:
        n_clauses = 2
    else:
        n_clauses = 1 if latch.set_by.only else 0
    return settings.THRESHOLD_PENALTY / 2 + settings.CLAUSE_PENALTY * n_clauses
