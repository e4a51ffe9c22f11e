"""Conditions in English."""

import math
from dataclasses import replace

from msgspec import structs

from latchhmm.latches.language.conditions import Condition, InState, Last, Occurrence, Occurs, Test
from latchhmm.latches.language.latch_wording import say_tests, since_words
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import how_many, ordinal, times_words
from latchhmm.latches.rules import Test as LatchTest
from latchhmm.words import counted, joined

_MOST_ALTERNATIVES = 3
_NOT_SO = "it is not so that"


def say(condition: Condition, names: Names, is_alone: bool = True) -> str:
    alternatives = [_all_of(tests, names, is_alone) for tests in condition[:_MOST_ALTERNATIVES]]
    if n_more := len(condition) - len(alternatives):
        alternatives.append(f"{counted(n_more, 'other arrangement')} of such events")
    return "; or ".join(alternatives)


def say_not(condition: Condition, names: Names) -> str | None:
    """The opposite, if it has plain words."""
    if not len(condition) == len(condition[0]) == 1:
        return None
    text = _test(_negated(condition[0][0]), names)
    return None if text.startswith(_NOT_SO) else text


def _negated(test: Test) -> Test:
    if isinstance(test, LatchTest):
        return structs.replace(test, holds=not test.holds)
    return replace(test, holds=not test.holds)


def _all_of(tests: tuple[Test, ...], names: Names, is_alone: bool) -> str:
    absent = [test.occurrence for test in tests if isinstance(test, Occurs) and not test.holds]
    of_latches = [test for test in tests if isinstance(test, LatchTest)]
    clauses = []
    for test in tests:
        if isinstance(test, LatchTest):
            alike = [other for other in of_latches if other.latch == test.latch]
            if test is alike[0]:  # The tests of one latch are said together, once.
                clauses.append(say_tests(alike, names, is_alone and len(alike) == len(tests)))
        elif not isinstance(test, Occurs):
            clauses.append(_test(test, names))
        elif test.holds:
            clauses.append(_then_nothing(test.occurrence, absent, names))
    bare = [occurrence for occurrence in absent if occurrence == Occurrence(occurrence.events)]
    if bare:
        events = sorted({code for occurrence in bare for code in occurrence.events})
        clauses.append(_never(Occurrence(tuple(events)), names))
    clauses += [_never(occurrence, names) for occurrence in absent if occurrence not in bare]
    if of_latches:  # What follows "after the first" could be read as coming after it too.
        clauses.sort(key=lambda clause: clause.startswith("after "))
    return ", and ".join(clauses) or "always"


def _then_nothing(occurrence: Occurrence, absent: list[Occurrence], names: Names) -> str:
    """Also says, and takes out of `absent`, what does not follow the occurrence."""
    most: float = math.inf
    for other in absent.copy():
        is_more_of_it = other.times > occurrence.times and occurrence.is_plain
        if is_more_of_it and replace(other, times=occurrence.times) == occurrence:
            absent.remove(other)
            most = min(most, other.times - 1)
    text = _occurs(occurrence, names, most)
    sequels = [other for other in absent if other == Occurrence(other.events, (occurrence,))]
    if not sequels:
        return text
    absent[:] = [other for other in absent if other not in sequels]
    events = sorted({code for other in sequels for code in other.events})
    return f"{text}, and no {names.any_of(events)} follows"


def _test(test: Test, names: Names) -> str:
    if isinstance(test, LatchTest):
        return say_tests([test], names)
    if isinstance(test, InState):
        return test.words if test.holds else f"{_NOT_SO} {test.words}"
    if isinstance(test, Last):
        return _last(test, names)
    return (_occurs if test.holds else _never)(test.occurrence, names)


def _last(test: Last, names: Names) -> str:
    if len(test.among) == len(names.events):
        return f"the last event is {'' if test.holds else 'not '}{names.one_of(test.events)}"
    resets = sorted(set(test.among).difference(test.events))
    if not resets:
        return _test(Occurs(Occurrence(test.events), test.holds), names)
    if test.holds:
        return f"{names.one_of(test.events)} occurs with no {names.any_of(resets)} after it"
    return f"no {names.any_of(test.events)} {since_words(resets, names)}"


def _occurs(occurrence: Occurrence, names: Names, most: float = math.inf) -> str:
    *earlier, _ = occurrence.chain
    if _is_length(occurrence, names):
        return f"the case has {how_many(occurrence.times, most, 'event')}"
    last = say_step(occurrence, names, most)
    if not earlier:
        return last
    if _are_landmarks(earlier):
        return f"after {_landmarks(earlier, names)}, {last}"
    return ", then ".join([*(say_step(step, names) for step in earlier), last])


def _never(occurrence: Occurrence, names: Names) -> str:
    *earlier, _ = occurrence.chain
    kind, one = names.any_of(occurrence.events), names.one_of(occurrence.events)
    simple = len(occurrence.after) < 2 and not occurrence.before and _are_landmarks(earlier)
    since = f" after {_landmarks(earlier, names)}" if simple and earlier else ""
    if _is_length(occurrence, names):
        return f"the case has {how_many(0, occurrence.times - 1, 'event')}"
    if not earlier and _is_next(occurrence, names):
        return f"the first event is not {one}"
    if simple and occurrence.is_plain and occurrence.times > 1:
        return f"{one} occurs at most {times_words(occurrence.times - 1)}{since}"
    if simple and occurrence.is_plain:
        single = len(occurrence.events) == 1
        return f"{one} never occurs{since}" if single else f"no {kind} occurs{since}"
    if simple and occurrence.times == 1 and not occurrence.previous:
        guard = names.one_of(occurrence.unless)
        if not earlier:
            return f"{one} never occurs without {guard} earlier"
        return f"{one} never occurs{since} without {guard} in between"
    if simple and occurrence.times == 1 and not occurrence.unless:
        return f"{one} never directly follows {names.one_of(occurrence.previous)}{since}"
    if simple:
        step = _predicate(replace(occurrence, unless=(), times=1), names)
        often = how_many(0, occurrence.times - 1)
        step = f"{step} {often}" if occurrence.times > 1 else f"never {step}"
        limit = f" before any {names.any_of(occurrence.unless)}" if occurrence.unless else ""
        return f"{one} {step}{since}{' and' if since and limit else ''}{limit}"
    return f"{_NOT_SO} {_occurs(occurrence, names)}"


def _is_length(occurrence: Occurrence, names: Names) -> bool:
    is_any = len(occurrence.events) == len(names.events) > 1
    return is_any and occurrence.is_plain and not occurrence.after


def _is_next(step: Occurrence, names: Names) -> bool:
    """Whether it must come before all the other events, of which there are several."""
    if step.times > 1 or step.before or step.previous or len(step.after) > 1:
        return False
    return len(step.unless) > 1 and len({*step.events, *step.unless}) == len(names.events)


def _are_landmarks(steps: list[Occurrence]) -> bool:
    return all(step.is_plain and len(step.after) < 2 for step in steps)


def _landmarks(steps: list[Occurrence], names: Names) -> str:
    first = f"the {ordinal(steps[0].times)} {names.any_of(steps[0].events)}"
    later = (
        names.one_of(step.events) + (f" {times_words(step.times)}" if step.times > 1 else "")
        for step in steps[1:]
    )
    return " and then ".join([first, *later])


def say_step(step: Occurrence, names: Names, most: float = math.inf) -> str:
    """One step, without the single step that it may follow."""
    if most == math.inf and _is_next(step, names):
        return f"the {'next' if step.after else 'first'} event is {names.one_of(step.events)}"
    return f"{names.one_of(step.events)} {_predicate(step, names, most)}"


def _predicate(step: Occurrence, names: Names, most: float = math.inf) -> str:
    is_race = bool(step.unless or step.before) and step.times == 1
    if step.previous:
        text = f"directly follows {names.one_of(step.previous)}"
    else:
        text = "comes" if is_race else "occurs"
    if step.times > 1 or most < math.inf:
        text += f" {how_many(step.times, most)}"
    if len(step.after) > 1:
        text += f" once {joined([f'({_occurs(other, names)})' for other in step.after], 'and')}"
    limits = [f"before any {names.any_of(step.unless)}"] if step.unless else []
    for other in step.before:  # One event may be both, and then it counts.
        relation = "before" if set(other.events).isdisjoint(step.events) else "no later than"
        limits.append(f"{relation} {_as_noun(other, names)}")
    return " ".join([text, joined(limits, "and")]) if limits else text


def _as_noun(occurrence: Occurrence, names: Names) -> str:
    *earlier, _ = occurrence.chain
    kind = names.any_of(occurrence.events)
    if not occurrence.after and occurrence.is_plain:
        return f"the case's {ordinal(occurrence.times)} {kind}"
    if occurrence.times > 1 or len(occurrence.after) > 1 or not _are_landmarks(earlier):
        return f"the point when ({_occurs(occurrence, names)})"
    since = f" after {_landmarks(earlier, names)}" if earlier else ""
    if occurrence.is_plain:
        return f"any {kind} that comes{since}"
    return f"any {kind} that{f',{since},' if since else ' itself'} {_predicate(occurrence, names)}"
