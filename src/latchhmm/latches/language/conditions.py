"""The language that rules are stated in. Events are codes of the model's input symbols."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from msgspec import to_builtins

from latchhmm.data.symbols import Symbol
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Rule
from latchhmm.latches.rules import Test as LatchTest
from latchhmm.latches.triggers import Trigger

_EVENT_FIELDS = "events", "previous", "since", "after", "until", "cleared_by", "minus"


@dataclass(frozen=True)
class Occurrence:
    """The point at which one of `events` has occurred `times` times since every one of `after`.

    It never comes if one of `unless` occurs in that stretch, or if one of `before` comes earlier.
    Given `previous`, only an event directly after one of those counts.
    """

    events: Codes
    after: tuple["Occurrence", ...] = ()
    unless: Codes = ()
    before: tuple["Occurrence", ...] = ()
    previous: Codes = ()
    times: int = 1

    @property
    def is_plain(self) -> bool:
        """Whether it asks for no more than occurrences, after whatever it follows."""
        return not (self.unless or self.before or self.previous)

    @cached_property
    def size(self) -> int:
        return 1 + sum(other.size for other in self.after + self.before)

    @property
    def chain(self) -> list["Occurrence"]:
        """The steps that lead to it one by one, ending with itself."""
        return [*(self.after[0].chain if len(self.after) == 1 else []), self]

    def counted(self) -> "Occurrence":
        """A repeat of the step before becomes a count."""
        if len(self.after) != 1:
            return self
        earlier = self.after[0]
        if replace(self, after=earlier.after, times=earlier.times) != earlier:
            return self
        return replace(earlier, times=earlier.times + self.times)

    def to_json(self, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
        parts = {
            "events": [symbols[code] for code in self.events],
            "times": self.times if self.times > 1 else None,
            "previous": [symbols[code] for code in self.previous],
            "after": [occurrence.to_json(symbols) for occurrence in self.after],
            "unless": [symbols[code] for code in self.unless],
            "before": [occurrence.to_json(symbols) for occurrence in self.before],
        }
        return {key: value for key, value in parts.items() if value}


@dataclass(frozen=True)
class Occurs:
    occurrence: Occurrence
    holds: bool = True  # False: it never does


@dataclass(frozen=True)
class Last:
    """The last of the events `among` is one of `events`."""

    events: Codes
    among: Codes
    holds: bool = True


@dataclass(frozen=True)
class InState:
    """For what has no simple words: the block ends in one of `states`."""

    block: int
    states: tuple[int, ...]
    words: str
    holds: bool = True


Test: TypeAlias = Occurs | Last | InState | LatchTest
Condition: TypeAlias = tuple[tuple[Test, ...], ...]
"""Holds if all the tests of any one alternative do."""


def condition_of(rule: Rule, n_inputs: int) -> Condition:
    """What needs no time and no value is stated as occurrences, as a block's states are."""
    return (tuple(_stated(test, tuple(range(n_inputs))) for test in rule.tests),)


def count_range(test: LatchTest) -> tuple[int, float]:
    """The least and the most that a count may be."""
    low, high = test.comparison.bounds()
    if low > -math.inf:
        return (max(math.ceil(low), 0), math.inf) if test.holds else (0, math.ceil(low) - 1)
    if high < math.inf:
        return (0, math.floor(high)) if test.holds else (math.floor(high) + 1, math.inf)
    return 0, math.inf if test.holds else -1


def _stated(test: LatchTest, every_event: Codes) -> Test:
    latch, trigger = test.latch, test.latch.set_by
    if trigger.unit != "event" or trigger.only is not None or trigger.also:
        return test
    events, is_bare = trigger.events or every_event, not (latch.after or latch.until)
    previous = () if trigger.previous is None else (trigger.previous,)
    if latch.keeps == "count":
        low, high = count_range(test)
        times, holds = (low, True) if high == math.inf else (int(high) + 1, False)
        if times > 0 and not latch.cleared_by:
            after = (Occurrence(latch.after),) if latch.after else ()
            return Occurs(Occurrence(events, after, latch.until, (), previous, times), holds)
        if times == 1 and is_bare and not previous:
            return Last(events, tuple(sorted({*events, *latch.cleared_by})), holds)
    elif is_bare and not previous and (listed := {*events} & {*test.comparison.among}):
        chosen, others = (tuple(x for x in events if (x in listed) == side) for side in (1, 0))
        if latch.keeps == "last":
            return Last(chosen, events, test.holds)
        if latch.keeps == "first":
            return Occurs(Occurrence(chosen, unless=others), test.holds)
    return test


def json_version(conditions: Iterable[Condition]) -> int:
    """A reader of version 1 knows occurrences, last events and machines. Version 2 adds latches,
    and version 3 the clock, matches, differences and further conditions on one event."""
    tests = (test for condition in conditions for tests in condition for test in tests)
    latches = [test.latch for test in tests if isinstance(test, LatchTest)]
    for latch in latches:
        trigger = latch.set_by
        is_excluding = trigger.only is not None and trigger.only.operator == "not in"
        if (
            trigger.also
            or latch.uses_clock
            or trigger.unit == "match"
            or latch.minus
            or latch.is_current_silence
            or is_excluding
        ):
            return 3
    return 2 if latches else 1


def condition_json(condition: Condition, symbols: tuple[Symbol, ...]) -> list[list[dict[str, Any]]]:
    return [[_test_json(test, symbols) for test in tests] for tests in condition]


def _test_json(test: Test, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
    stated: dict[str, Any]
    if isinstance(test, Occurs):
        stated = {"occurs": test.occurrence.to_json(symbols)}
    elif isinstance(test, Last):
        stated = {"last": [symbols[code] for code in test.events]}
        if len(test.among) < len(symbols):
            stated["among"] = [symbols[code] for code in test.among]
    elif isinstance(test, LatchTest):
        among = [
            symbols[int(x)] if test.latch.unit == "event" else x for x in test.comparison.among
        ]
        stated = {"latch": _latch_json(test.latch, symbols)}
        stated |= _comparison_json(test.comparison, test.margin) | ({"in": among} if among else {})
    else:
        stated = {"machine": str(test.block), "states": list(test.states)}
    return stated if test.holds else {"not": stated}


def _latch_json(latch: Latch, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
    """Its fields beside its trigger's, with events by name."""
    own = _by_name(to_builtins(latch), symbols)
    del own["set_by"]
    return {"keeps": latch.keeps} | _trigger_json(latch.set_by, symbols) | own


def _trigger_json(trigger: Trigger, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
    stated = _by_name(to_builtins(trigger), symbols)
    if trigger.only is not None:
        stated["only"] = _comparison_json(trigger.only, trigger.margin)
    if trigger.also:
        stated["also"] = [_trigger_json(guard, symbols) for guard in trigger.also]
    return stated


def _by_name(stated: dict[str, Any], symbols: tuple[Symbol, ...]) -> dict[str, Any]:
    for key in stated.keys() & _EVENT_FIELDS:
        codes = stated[key]
        stated[key] = symbols[codes] if isinstance(codes, int) else [symbols[x] for x in codes]
    return stated


def _comparison_json(comparison: Comparison, margin: float) -> dict[str, Any]:
    if not comparison.has_threshold:
        return {comparison.operator: list(comparison.among)} if comparison.among else {}
    return {comparison.operator: comparison.threshold} | ({"margin": margin} if margin else {})
