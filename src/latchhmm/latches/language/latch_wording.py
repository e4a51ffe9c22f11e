"""Tests of what a latch holds, in English: its counts, values and times."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.conditions import count_range
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import (
    duration_words,
    how_many,
    number_words,
    ordinal,
    rough_duration,
    times_words,
)
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event, Trigger, range_words
from latchhmm.words import OPEN, counted

_HOW_OFTEN = {
    (-1,): "less often than",
    (-1, 0): "at most as often as",
    (0,): "as often as",
    (0, 1): "at least as often as",
    (1,): "more often than",
}
_EXTREME_NUMBERS = {"most": "highest", "least": "lowest"}
_EXTREME_DURATIONS = {"most": "longest", "least": "shortest"}


class _NoVerb(str):
    """Such as "a `Payment` with amount over 500", which reads well only by itself."""


def say_tests(tests: Sequence[Test], names: Names, is_alone: bool = True) -> str:
    """Tests of one latch. Two bounds become one range."""
    text = _all(tests, names)
    return f"there is {text}" if isinstance(text, _NoVerb) and not is_alone else str(text)


def _all(tests: Sequence[Test], names: Names) -> str:
    latch = tests[0].latch
    if latch.keeps == "count":
        ranges = [count_range(test) for test in tests]
        return _count(latch, max(low for low, _ in ranges), min(high for _, high in ranges), names)
    if latch.keeps == "difference" and all(test.comparison.has_threshold for test in tests):
        return _difference(tests, names)
    if len(tests) == 1:
        return _one(tests[0], names)
    # Beside a test that needs the number to be known, a negation is only the opposite bound.
    if any(test.holds for test in tests) and all(t.comparison.has_threshold for t in tests):
        bounds = [t.comparison if t.holds else t.comparison.opposite() for t in tests]
        return _compared(latch, _bound(latch, bounds, names), names)
    return ", and ".join(say_tests([test], names, is_alone=False) for test in tests)


def latch_noun(latch: Latch, names: Names) -> str:
    """What it holds, such as "the last amount of `Payment`"."""
    trigger = latch.set_by
    if latch.keeps == "count":
        if latch.is_stage:
            return "the number of events"
        return _phrase("the number of", _step(latch, names, plural=True), _scope(latch, names))
    if latch.keeps == "difference":
        counted_noun = latch_noun(replace(latch, keeps="count", minus=()), names)
        return f"{counted_noun} less that of {names.one_of(latch.minus)}"
    if latch.is_timed:
        is_age = latch.is_stage and latch.keeps == "first ago"
        return "the case's age" if is_age else f"the time since {_which_step(latch, names)}"
    extremes = _EXTREME_DURATIONS if trigger.is_duration else _EXTREME_NUMBERS
    which = extremes.get(latch.keeps, latch.keeps)
    only = trigger.bound(names, [trigger.only]) if trigger.only else ""
    only = _and([only, *_guards(trigger, names)])
    limits = _phrase(only and f"of those {only}", _after(latch, names), _scope(latch, names))
    return _phrase(trigger.measure(names, which), limits and f"({limits})")


def held_words(latch: Latch, number: float) -> str:
    """A case's own figure, or nothing where it has none or the test's words already give it."""
    if math.isnan(number) or latch.unit in ("category", "event") or latch.nth > 1:
        return ""
    if latch.unit == "count":
        if latch.is_stage:
            return counted(int(number), "event")
        return times_words(int(number)) if number > 1 else ""
    if latch.unit == "number":
        digits = 4 if latch.keeps == "mean" else 12
        figure = number_words(float(f"{number:.{digits}g}"))
        return _phrase(_EXTREME_NUMBERS.get(latch.keeps), figure)
    if latch.unit != "duration":
        return latch.set_by.figure(number)
    length = rough_duration(number)
    if latch.is_current_silence or (latch.is_stage and latch.keeps == "first ago"):
        return length
    if latch.is_timed:
        return f"{length} ago" if number else "just now"
    is_one_wait = latch.keeps not in ("total", "mean") and latch.set_by.is_one_wait
    return f"waited {length}" if is_one_wait else length


def _one(test: Test, names: Names) -> str:
    latch, comparison, trigger = test.latch, test.comparison, test.latch.set_by
    bound = _bound(latch, [comparison], names)
    is_over, is_under = comparison.operator in (">", ">="), comparison.operator in ("<", "<=")
    # "The highest is over 5" is said as "one is over 5".
    says_any = (latch.keeps == "most" and is_over) or (latch.keeps == "least" and is_under)
    low, high = (latch.nth, math.inf) if test.holds else (0, latch.nth - 1)
    place = _after(latch, names).removeprefix("directly ")
    if latch.is_current_silence:
        if comparison.has_threshold and not place:  # Every case has a last event.
            own = comparison if test.holds else comparison.opposite()
            length = _bound(latch, [own], names)
            if own.operator in (">", ">="):
                return f"nothing has happened for {length}"
            return f"the last event was {length} ago"
    elif own_words := trigger.exceeding(bound, place, test.holds):
        if is_over:
            return _NoVerb(own_words)
    elif comparison.operator == "known" and (latch.is_timed or trigger.only is None):
        return _count(latch, low, high, names, bound="")
    elif says_any and trigger.only is None:
        return _count(latch, low, high, names, bound)
    elif latch.keeps == "ago" and is_under:
        return _count(latch, low, high, names, recently=_recently(comparison))
    if comparison.operator == "known":
        return f"{latch_noun(latch, names)} is {'known' if test.holds else 'unknown'}"
    if latch.unit == "event":
        listed = names.one_of(tuple(map(int, comparison.among)))
        return f"{latch_noun(latch, names)} {'is' if test.holds else 'is not'} {listed}"
    if test.holds:
        return _compared(latch, bound, names)
    if comparison.operator == "in":
        listed = names.terms(list(map(str, comparison.among)), "and")
        other = "none of" if len(comparison.among) > 1 else "other than"
        return f"{latch_noun(latch, names)} is unknown or {other} {listed}"
    opposite = _bound(latch, [comparison.opposite()], names)
    text = _compared(latch, opposite, names)
    if latch.is_stage and latch.nth == 1:  # Every case has an age, and a last event.
        return text
    return f"{text} (or never)" if latch.is_timed else f"{text} or unknown"


def _recently(comparison: Comparison) -> str:
    """Such as "in the last hour", of a time since an event that is under a bound."""
    if not comparison.threshold:
        return "just now"
    length = duration_words(comparison.threshold)
    if comparison.operator == "<":
        return f"under {length} ago"
    is_one_unit = length.count(" ") == 1
    return f"in the last {length.removeprefix('1 ') if is_one_unit else length}"


def _difference(tests: Sequence[Test], names: Names) -> str:
    """It is always known, so a negation is only the opposite bound."""
    latch = tests[0].latch
    bounds = [test.comparison if test.holds else test.comparison.opposite() for test in tests]
    is_plain = latch == Latch(Event(events=latch.set_by.events), "difference", minus=latch.minus)
    if is_plain and latch.set_by.events and all(bound.threshold == 0 for bound in bounds):
        signs = tuple(sign for sign in (-1, 0, 1) if all(bound.passes(sign) for bound in bounds))
        if signs in _HOW_OFTEN:
            one, other = names.one_of(latch.set_by.events), names.one_of(latch.minus)
            return f"{one} occurs {_HOW_OFTEN[signs]} {other}"
    return _compared(latch, _bound(latch, bounds, names), names)


def _compared(latch: Latch, bound: str, names: Names) -> str:
    if latch.is_stage and latch.keeps == "first ago":
        return f"the case is {bound} old"
    if latch.is_timed:
        when = {"over 0 seconds": "before now", "at most 0 seconds": "just now"}
        return f"{_which_step(latch, names)} was {when.get(bound, f'{bound} ago')}"
    return f"{latch_noun(latch, names)} is {bound}"


def _count(
    latch: Latch, low: int, high: float, names: Names, bound: str | None = None, recently: str = ""
) -> str:
    """From `low` to `high` of its steps, or of those whose number is within the `bound`."""
    trigger = latch.set_by
    passing, after = _passing(latch, names, bound), _after(latch, names)
    kind, one = names.any_of(trigger.events), names.one_of(trigger.events)
    is_any, is_never = (low, high) == (1, math.inf), not high
    never = "never" if is_never else ""

    limits = _phrase(recently, _scope(latch, names))
    if limits:
        # Without a comma, one bound would run into the next.
        ends_in_a_time = trigger.parts[-1].is_duration
        has_comma = ends_in_a_time or (recently.endswith(" ago") and (is_any or is_never))
        if low > 1 and recently.endswith(" ago"):
            limits = f", each {limits}"
        else:
            limits = f", {limits}" if passing and has_comma else f" {limits}"

    if latch.is_stage and not is_never:  # A stream is no case.
        events = how_many(low, high, "event")
        return f"{events} occurred{limits}" if recently else f"the case has {events}{limits}"
    if (column := trigger.subject(names)) and not (after or trigger.also):
        bound = trigger.bound(names, [trigger.only]) if trigger.only else bound
        often = "" if is_never or is_any else how_many(low, high)
        if is_any and not limits:
            often = "at some point"
        return _phrase(column, "is", never, bound or "known", often) + limits
    if not trigger.verb or (latch.cleared_by and is_never):
        step = _phrase(kind, after, passing)
        if is_never:
            return _NoVerb(f"no {step}{limits}")
        if is_any:
            article = "an" if step.lstrip(OPEN)[:1] in "aeiouAEIOU" else "a"
            return _NoVerb(f"{article} {step}{limits}")
    verb = trigger.verb or "occurs"
    if verb == "occurs" and recently.endswith(" ago"):
        verb = "occurred"
    if is_never and (recently or len(trigger.events) != 1):
        return _phrase("no", kind, verb, after, passing) + limits
    subject = "an event" if one == "any event" else one
    if not trigger.verb:
        return _phrase(subject, after, passing, verb, how_many(low, high)) + limits
    text = _phrase(subject, never, verb, after, passing)
    if is_never or is_any:
        return text + limits
    return f"{text}{',' if passing else ''} {how_many(low, high)}{limits}"


def _passing(latch: Latch, names: Names, bound: str | None = None) -> str:
    trigger = latch.set_by
    if trigger.only is not None:
        bound = trigger.bound(names, [trigger.only])
    return _and([trigger.passing(names, bound or ""), *_guards(trigger, names)])


def _guards(trigger: Trigger, names: Names) -> list[str]:
    texts = []
    for guard in trigger.also:
        if guard.reference:  # It is "the previous `A`" only at an `A`.
            guard = replace(guard, events=trigger.events)
        texts.append(guard.passing(names, guard.bound(names, [guard.only]) if guard.only else ""))
    return texts


def _and(conditions: Sequence[str]) -> str:
    """Such as "with amount over 2000 and channel phone"."""
    conditions = [text for text in conditions if text]
    said = conditions[:1]
    for before, text in pairwise(conditions):
        said.append(text.removeprefix("with ") if before.startswith("with ") else text)
    return " and ".join(said)


def _step(latch: Latch, names: Names, plural: bool = False) -> str:
    kind = names.any_of(latch.set_by.events)
    if plural:
        kind = kind.replace("event", "events", 1) if kind.startswith("event") else f"{kind} events"
    passing = _passing(latch, names)
    verb = latch.set_by.verb.removesuffix("s") if plural else latch.set_by.verb
    return _phrase(kind, _after(latch, names), passing and verb and f"that {verb}", passing)


def _which_step(latch: Latch, names: Names) -> str:
    which = "first" if latch.keeps == "first ago" else "last"
    which = f"{ordinal(latch.nth)} last" if latch.nth > 1 else which
    return _phrase("the", which, _step(latch, names), _scope(latch, names))


def _after(latch: Latch, names: Names) -> str:
    previous = latch.set_by.previous
    return "" if previous is None else f"directly after {names.one_of((previous,))}"


def _scope(latch: Latch, names: Names) -> str:
    """The stretch of the case that it looks at."""
    parts = [f"after the first {names.any_of(latch.after)}"] if latch.after else []
    if latch.until:
        # The event that ends the stretch is itself within it, which shows only if it counts.
        if not latch.set_by.events or not set(latch.until).isdisjoint(latch.set_by.events):
            limit = "up to the next" if latch.after else "up to the first"
        else:
            limit = "before any later" if latch.after else "before any"
        parts.append(f"{limit} {names.any_of(latch.until)}")
    if latch.cleared_by:
        parts.append(since_words(latch.cleared_by, names))
    return " and ".join(parts)


def since_words(resets: Sequence[int], names: Names) -> str:
    return f"since the last {names.any_of(resets)} (or the start)"


def _bound(latch: Latch, comparisons: Sequence[Comparison], names: Names) -> str:
    """What the latch holds if it passes them all, such as "over 2 days" or "north or east"."""
    if latch.is_timed or latch.keeps == "difference":
        return range_words(comparisons, latch.is_timed)
    return latch.set_by.bound(names, comparisons)


def _phrase(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
