"""Tests of what a latch holds, in English: its counts, values and times."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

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
from latchhmm.latches.triggers import Comparison, Silence, Span, Value
from latchhmm.words import OPEN, counted

_RELATIONS = {">": "over", ">=": "at least", "<": "under", "<=": "at most"}
_OPPOSITES = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}
_EXTREMES = {"most": ("highest", "longest"), "least": ("lowest", "shortest")}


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
    if len(tests) == 1:
        return _one(tests[0], names)
    # Beside a test that needs the number to be known, a negation is only the opposite bound.
    if any(test.holds for test in tests) and all(
        t.comparison.operator in _RELATIONS for t in tests
    ):
        bounds = [t.comparison if t.holds else _opposite(t.comparison) for t in tests]
        return _compared(latch, _bound(bounds, latch.unit == "duration", names), names)
    return ", and ".join(say_tests([test], names, is_alone=False) for test in tests)


def latch_noun(latch: Latch, names: Names) -> str:
    """What it holds, such as "the last amount of `Payment`"."""
    trigger = latch.set_by
    if latch.keeps == "count":
        if latch.is_stage:
            return "the number of events"
        return _phrase("the number of", _step(latch, names, plural=True), _scope(latch, names))
    if latch.is_timed:
        is_age = latch.is_stage and latch.keeps == "first ago"
        return "the case's age" if is_age else f"the time since {_which_step(latch, names)}"
    which = _EXTREMES[latch.keeps][trigger.is_duration] if latch.keeps in _EXTREMES else latch.keeps
    only = _bound([trigger.only], trigger.is_duration, names) if trigger.only else ""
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
        figure = number_words(float(f"{number:.{4 if latch.keeps == 'mean' else 12}g}"))
        return _phrase(_EXTREMES.get(latch.keeps, ("",))[0], figure)
    length = rough_duration(number)
    if latch.is_stage and latch.keeps == "first ago":
        return length
    if latch.is_timed:
        return f"{length} ago" if number else "just now"
    is_one_wait = latch.keeps not in ("total", "mean") and not isinstance(latch.set_by, Span)
    return f"waited {length}" if is_one_wait else length


def _one(test: Test, names: Names) -> str:
    latch, comparison, trigger = test.latch, test.comparison, test.latch.set_by
    is_duration, side = latch.unit == "duration", comparison.operator[0]
    bound = _bound([comparison], is_duration, names)
    low, high = (latch.nth, math.inf) if test.holds else (0, latch.nth - 1)
    if isinstance(trigger, Silence):
        place = _after(latch, names).removeprefix("directly ")
        if side == ">" and test.holds and place:
            return _NoVerb(f"nothing for {bound} {place}")
        if side == ">":
            return _NoVerb(_phrase("a" if test.holds else "no", f"silence of {bound}", place))
    elif comparison.operator == "known" and (latch.is_timed or trigger.only is None):
        return _count(latch, low, high, names, bound="")
    elif (latch.keeps, side) in (("most", ">"), ("least", "<")) and trigger.only is None:
        return _count(latch, low, high, names, bound)
    elif (latch.keeps, side) == ("ago", "<"):
        length = duration_words(comparison.threshold)
        length = length.removeprefix("1 ") if length.count(" ") == 1 else length
        recently = f"in the last {length}" if comparison.operator == "<=" else f"{bound} ago"
        recently = recently if comparison.threshold else "just now"
        return _count(latch, low, high, names, recently=recently)
    if comparison.operator == "known":
        return f"{latch_noun(latch, names)} is {'known' if test.holds else 'unknown'}"
    if latch.unit == "event":
        listed = names.one_of(tuple(map(int, comparison.among)))
        return f"{latch_noun(latch, names)} is {'not ' * (not test.holds)}{listed}"
    if test.holds:
        return _compared(latch, bound, names)
    if comparison.operator == "in":
        listed = names.terms(list(map(str, comparison.among)), "and")
        other = "none of" if len(comparison.among) > 1 else "other than"
        return f"{latch_noun(latch, names)} is unknown or {other} {listed}"
    opposite = _bound([_opposite(comparison)], is_duration, names)
    text = _compared(latch, opposite, names)
    if latch.is_stage and latch.nth == 1:  # Every case has an age, and a last event.
        return text
    return f"{text} (or never)" if latch.is_timed else f"{text} or unknown"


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
    trigger, scope = latch.set_by, _scope(latch, names)
    passing = _passing(latch, names, bound)
    limits = _phrase(recently, scope)
    is_any = (low, high) == (1, math.inf)
    # One bound would run into the next.
    has_comma = trigger.is_duration or (recently.endswith(" ago") and (is_any or not high))
    limits = f", {limits}" if limits and passing and has_comma else f" {limits}".rstrip()
    kind, one, after = (
        names.any_of(trigger.events),
        names.one_of(trigger.events),
        _after(latch, names),
    )
    if latch.is_stage and high:  # A stream is no case.
        events = how_many(low, high, "event")
        return f"{events} occurred{limits}" if recently else f"the case has {events}{limits}"
    if isinstance(trigger, Value) and not (trigger.events or after):
        bound = _bound([trigger.only], False, names) if trigger.only else bound
        often = (
            "" if not high else "at some point" * (not limits) if is_any else how_many(low, high)
        )
        return (
            _phrase(names.term(trigger.column), "is", "never" * (not high), bound or "known", often)
            + limits
        )
    if isinstance(trigger, Value) or (latch.cleared_by and not high):
        step = _phrase(kind, after, passing)
        if not high:
            return _NoVerb(f"no {step}{limits}")
        if is_any:
            article = "an" if step.lstrip(OPEN)[:1] in "aeiouAEIOU" else "a"
            return _NoVerb(f"{article} {step}{limits}")
    verb = trigger.verb or "occurs"
    verb = "occurred" if verb == "occurs" and recently.endswith(" ago") else verb
    if not high and (recently or len(trigger.events) != 1):
        return _phrase("no", kind, verb, after, passing) + limits
    subject = "an event" if one == "any event" else one
    if isinstance(trigger, Value):
        return _phrase(subject, after, passing, verb, how_many(low, high)) + limits
    text = _phrase(subject, "never" * (not high), verb, after, passing)
    if not high or is_any:
        return text + limits
    return f"{text}{',' * bool(passing)} {how_many(low, high)}{limits}"


def _passing(latch: Latch, names: Names, bound: str | None = None) -> str:
    trigger = latch.set_by
    if latch.unit == "event" or not (trigger.is_duration or isinstance(trigger, Value)):
        return ""
    if trigger.only is not None:
        bound = _bound([trigger.only], trigger.is_duration, names)
    return trigger.passing(names, bound or "")


def _step(latch: Latch, names: Names, plural: bool = False) -> str:
    kind = names.any_of(latch.set_by.events)
    if plural:
        kind = kind.replace("event", "events", 1) if kind.startswith("event") else f"{kind} events"
    passing = _passing(latch, names)
    verb = f"that {latch.set_by.verb.removesuffix('s' * plural)}" if latch.set_by.verb else ""
    return _phrase(kind, _after(latch, names), passing and verb, passing)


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
        takes_it = not latch.set_by.events or not set(latch.until).isdisjoint(latch.set_by.events)
        words = ("before any", "before any later"), ("up to the first", "up to the next")
        parts.append(f"{words[takes_it][bool(latch.after)]} {names.any_of(latch.until)}")
    if latch.cleared_by:
        parts.append(since_words(latch.cleared_by, names))
    return " and ".join(parts)


def since_words(resets: Sequence[int], names: Names) -> str:
    return f"since the last {names.any_of(resets)} (or the start)"


def _bound(comparisons: Sequence[Comparison], is_duration: bool, names: Names) -> str:
    """Such as "over 2 days", "between 3 and 7" or "north or east"."""
    if comparisons[0].operator in ("in", "known"):
        return names.terms(list(map(str, comparisons[0].among))) if comparisons[0].among else ""
    size = duration_words if is_duration else number_words
    lower = sorted((c for c in comparisons if c.operator[0] == ">"), key=Comparison.bounds)[-1:]
    upper = sorted((c for c in comparisons if c.operator[0] == "<"), key=Comparison.bounds)[:1]
    if [c.operator for c in lower + upper] == [">=", "<="]:
        low, high = size(lower[0].threshold), size(upper[0].threshold)
        return f"exactly {low}" if low == high else f"between {low} and {high}"
    return " but ".join(f"{_RELATIONS[c.operator]} {size(c.threshold)}" for c in lower + upper)


def _opposite(comparison: Comparison) -> Comparison:
    return replace(comparison, operator=_OPPOSITES[comparison.operator])


def _phrase(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
