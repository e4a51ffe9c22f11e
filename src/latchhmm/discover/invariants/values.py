"""The time that a step takes, usual values, and matching ids."""

from typing import ClassVar

from latchhmm.discover.invariants.base import MOST_NAMED, Invariant, Side, Topic, occurs
from latchhmm.latches import triggers
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import (
    duration_words,
    number_words,
    rough_amount,
    rough_duration,
)
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Age, AnyTrigger, Delay, Value, Wait
from latchhmm.stored import Count, Finite

_DIGITS = 5  # of a value in a reason


class Bounded(Invariant, frozen=True, kw_only=True):
    """A number of `events`, or of any event, does not pass the `limit` on one `side`."""

    events: Codes
    side: Side
    limit: Finite
    usual: Finite  # the median

    def trigger(self) -> AnyTrigger:
        raise NotImplementedError

    def tests(self) -> tuple[Test, ...]:
        latch = Latch(self.trigger(), "most" if self.side == ">" else "least")
        return (Test(latch, Comparison(self.side, self.limit)),)


class Takes(Bounded, frozen=True, kw_only=True):
    """The time since the latest `since`, or else since the event before. With no `events`, it is
    the time that the whole case takes."""

    since: Count | None = None

    topic: ClassVar[Topic] = "time"

    def trigger(self) -> AnyTrigger:
        if not self.events:
            return Age()
        if self.since is None:
            return Wait(events=self.events)
        return Delay(events=self.events, since=self.since, latest=True)

    def statement(self, names: Names) -> str:
        bound = f"{'at most' if self.side == '>' else 'at least'} {duration_words(self.limit)}"
        if not self.events:
            return f"a case takes {bound}"
        return f"{names.one_of(self.events)} comes {bound} after {self._start(names)}"

    def breach(self, names: Names, held: float) -> str:
        took, usual = rough_duration(held), f"where {rough_duration(self.usual)} is usual"
        if not self.events:
            return f"the case took {took}, {usual}"
        return f"{names.one_of(self.events)} came {took} after {self._start(names)}, {usual}"

    def _start(self, names: Names) -> str:
        return "the event before" if self.since is None else names.event(self.since)


class InRange(Bounded, frozen=True, kw_only=True):
    column: str

    topic: ClassVar[Topic] = "value"

    def trigger(self) -> AnyTrigger:
        return Value(events=self.events, column=self.column)

    def statement(self, names: Names) -> str:
        bound = f"{'at most' if self.side == '>' else 'at least'} {number_words(self.limit)}"
        return f"{_value_of(names, self.column, self.events)} is {bound}"

    def breach(self, names: Names, held: float) -> str:
        value = _value_of(names, self.column, self.events)
        was, usual = (rough_amount(n, False, _DIGITS) for n in (held, self.usual))
        return f"{value} was {was}, where {usual} is usual"


class UsualCategory(Invariant, frozen=True, kw_only=True):
    event: Count
    column: str
    usual: tuple[str, ...]

    topic: ClassVar[Topic] = "value"

    def tests(self) -> tuple[Test, ...]:
        other = Comparison("not in", among=self.usual)
        trigger = Value(events=(self.event,), column=self.column, is_category=True, only=other)
        return (occurs(Latch(trigger)),)

    def statement(self, names: Names) -> str:
        return f"{_value_of(names, self.column, (self.event,))} is {names.terms(self.usual)}"

    def breach(self, names: Names, held: float) -> str:
        value = _value_of(names, self.column, (self.event,))
        if len(self.usual) > MOST_NAMED:
            return f"{value} was none of its {len(self.usual)} usual ones"
        return f"{value} was not {names.terms(self.usual)}"


class SameId(Invariant, frozen=True, kw_only=True):
    """The id of `events` is that of the latest `since`. With neither, it never changes."""

    column: str
    events: Codes = ()
    since: Count | None = None

    topic: ClassVar[Topic] = "id"

    def tests(self) -> tuple[Test, ...]:
        differs = Comparison("<", 1)
        trigger = triggers.Match(
            events=self.events, column=self.column, since=self.since, only=differs
        )
        return (occurs(Latch(trigger)),)

    def statement(self, names: Names) -> str:
        value = _value_of(names, self.column, self.events)
        if self.since is None:
            return f"{value} stays the same throughout a case"
        return f"{value} is that of the latest {names.event(self.since)}"

    def breach(self, names: Names, held: float) -> str:
        value = _value_of(names, self.column, self.events)
        if self.since is None:
            return f"{value} changed within the case"
        return f"{value} was not that of the latest {names.event(self.since)}"


def _value_of(names: Names, column: str, events: Codes) -> str:
    value = f"the {names.term(column)}"
    return f"{value} of {names.one_of(events)}" if events else value
