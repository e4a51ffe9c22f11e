"""The latches that differ from a given one in a single part, which a rule's revision tries."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.candidates import REPEATS, SUMMARIES, Candidates
from latchhmm.latches.learner.profile import LogProfile
from latchhmm.latches.learner.thresholds import STEPS, round_durations, round_numbers
from latchhmm.latches.triggers import Event, Span, Trigger

_MOST_ALTERNATIVES = 4  # events that one trigger lists
_MOST_CATEGORIES = 8  # of a column, that are tried as a second condition or as an alternative


def near(latch: Latch, candidates: Candidates) -> Iterator[Latch]:
    log, trigger = candidates.log, latch.set_by
    others = [x for x in log.ranked[: settings.MOST_NEIGHBOURS] if x not in latch.events]
    yield from (replace(latch, set_by=one) for one in _adjusted(trigger, log))
    for i, guard in enumerate(trigger.also):
        for one in _adjusted(guard, log):
            also = *trigger.also[:i], one, *trigger.also[i + 1 :]
            yield replace(latch, set_by=replace(trigger, also=also))
    if latch.keeps == "ago":
        yield from (replace(latch, nth=n) for n in range(1, 11))
    yield from _with_a_second_condition(latch, log)
    if not trigger.events:
        if trigger.only is not None and not trigger.is_duration:
            yield from (replace(latch, set_by=replace(trigger, events=(x,))) for x in others)
        return
    if trigger.previous is None and latch.keeps != "first ago":
        yield from _with_a_value(latch, log)
    if log.is_recent:
        if trigger == Event(events=trigger.events):  # A burst, which may be over by now.
            yield from candidates.soon(Span(events=trigger.events, times=max(latch.nth, 2)))
        for x in others:
            yield from candidates.of_pair(x, trigger.events[0], is_ordered=False)
    elif trigger.is_duration and trigger.reference:
        for one in trigger, *trigger.variants():
            yield from (Latch(one, keeps) for keeps in ("first", "last", "least", "most"))  # type: ignore[arg-type]
    elif _is_of_one_step(trigger) and not latch.is_timed:
        yield from _with_another_summary(latch)
        yield from _with_another_event(latch, others)
        if trigger.only and log.question.uses_time and latch == Latch(trigger):
            yield from (Latch(trigger, "ago", nth=n) for n in (1, *REPEATS))


def _is_of_one_step(trigger: Trigger) -> bool:
    """Any other is hard enough to read without a clause."""
    return trigger.previous is None and (trigger.is_one_wait or not trigger.is_duration)


def _adjusted(trigger: Trigger, log: LogProfile) -> Iterator[Any]:
    """With other fields of its own, another threshold, or one more category."""
    if not (log.is_recent and trigger.reference):  # The first such event may be past the look-back.
        yield from trigger.variants()
    only = trigger.only
    if only is None:
        return
    if only.has_threshold:
        for threshold in _thresholds(trigger, only.threshold, log.question.look_back):
            yield replace(trigger, only=replace(only, threshold=threshold))
    if trigger.unit in ("hour", "weekday"):  # The same end, from another start.
        ends_at = trigger.figure(only.threshold)
        for one in trigger.variants():
            lengths = (n for n in STEPS[trigger.unit] if one.figure(n) == ends_at)
            yield from (replace(one, only=replace(only, threshold=n)) for n in lengths)
    if only.operator == "in" and len(only.among) < _MOST_ALTERNATIVES:
        value = replace(log.values[trigger.columns[0]], events=trigger.events)
        common = [one.only.among[0] for one in log.narrowed(value) if one.only]
        for added in common[:_MOST_CATEGORIES]:
            among = tuple(name for name in common if name == added or name in only.among)
            yield replace(trigger, only=Comparison("in", among=among))


def _thresholds(trigger: Trigger, old: float, look_back: float | None) -> list[float]:
    if trigger.unit in STEPS:
        return STEPS[trigger.unit]
    scaled = old * np.geomspace(0.4, 2.5, 21)
    low, high = np.sort([scaled / 1.05, scaled * 1.05], axis=0)
    if trigger.is_duration:
        return np.unique(np.minimum(round_durations(low, high), look_back or np.inf)).tolist()
    return np.unique(round_numbers(low, high)).tolist()


def _with_a_value(latch: Latch, log: LogProfile) -> Iterator[Latch]:
    """The extremes of its event's numbers, and that event with certain values alone."""
    own = latch.set_by
    keeps = latch.keeps if latch.keeps == "ago" else "count"
    for value in log.values_at(own.events):
        if own.unit != "event" and own.column_read != value.column:
            continue
        if not value.is_category and latch.keeps == "count" and not latch.cleared_by:
            extreme = replace(value, also=own.also)
            yield from (replace(latch, set_by=extreme, keeps=one) for one in ("most", "least"))
        for one in log.narrowed(value):
            yield replace(latch, set_by=replace(one, also=own.also), keeps=keeps)


def _with_a_second_condition(latch: Latch, log: LogProfile) -> Iterator[Latch]:
    """Where an event occurs only once, two tests of a rule say the same."""
    own = latch.set_by
    is_open = own.unit != "event" and not (own.is_duration or own.also)
    if not is_open or latch.keeps not in ("count", "ago", "most", "least", "total"):
        return
    events = own.events or _sole_carrier(own, log)
    if events and not log.repeats[events[0]]:
        return
    if events:
        values = list(log.values_at(events))
    else:
        values = [value for name, value in log.values.items() if name in log.carriers]
    values = [one for one in values if one.column != own.column_read]
    guards: list[Any] = [x for one in values for x in log.narrowed(one)[:_MOST_CATEGORIES]]
    guards += (window for window in log.clock_windows() if window.unit != own.unit)
    for guard in guards:
        yield replace(latch, set_by=replace(own, events=events, also=(replace(guard, events=()),)))
    if latch.keeps == "count" and own.only and not latch.cleared_by:
        # A number that is kept gets its best threshold at once, and a guard's only by trials.
        for value in values:
            if not value.is_category:
                guarded = replace(value, also=(replace(own, events=()),))
                yield from (replace(latch, set_by=guarded, keeps=one) for one in ("most", "least"))


def _sole_carrier(trigger: Trigger, log: LogProfile) -> tuple[int, ...]:
    carriers = log.carriers.get(trigger.column_read or "", set())
    return tuple(carriers) if len(carriers) == 1 else ()


def _with_another_summary(latch: Latch) -> Iterator[Latch]:
    trigger = latch.set_by
    if latch.unit == "number":
        yield from (replace(latch, keeps=keeps) for keeps in SUMMARIES)
    elif trigger.unit in ("hour", "weekday", "match") and not latch.cleared_by:
        bare = replace(trigger, only=None)
        yield from (replace(latch, set_by=bare, keeps=keeps) for keeps in ("first", "last"))


def _with_another_event(latch: Latch, others: Sequence[int]) -> Iterator[Latch]:
    """Each variant still reads as one clause."""
    trigger = latch.set_by
    for x in others:
        if not latch.cleared_by:
            yield replace(latch, after=(x,))
        if latch.keeps != "count":
            continue
        if not latch.cleared_by:
            yield replace(latch, until=tuple(sorted((*latch.until, x))))
        if not (latch.after or latch.until):
            yield replace(latch, cleared_by=tuple(sorted((*latch.cleared_by, x))))
        if trigger.unit == "event" and len(trigger.events) < _MOST_ALTERNATIVES:
            yield replace(latch, set_by=Event(events=tuple(sorted((*trigger.events, x)))))
