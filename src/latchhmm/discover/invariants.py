"""What nearly always holds in a case. One class for each kind.

Each gives the rule that holds where it is broken, and says itself and its breach in words.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct

from latchhmm.latches import triggers
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import (
    duration_words,
    number_words,
    rough_duration,
    times_words,
)
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Age, AnyTrigger, Delay, Event, Value, Wait
from latchhmm.stored import Count, Finite
from latchhmm.words import counted, joined

Topic = Literal["occurrence", "order", "counts", "time", "value", "id"]

_MOST_NAMED = 5


class Invariant(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag=str.lower,
):
    """It applied to so many `cases` of the training log, and so many of those had it `broken`.

    One that `needs_end` may be broken for a while in any case. It counts once the case is over,
    or has been silent for longer than the `deadline`.
    """

    cases: Count
    broken: Count = 0
    deadline: Finite | None = None

    topic: ClassVar[Topic]

    @property
    def needs_end(self) -> bool:
        return False

    @property
    def rule(self) -> Rule:
        return Rule(self.tests())

    @property
    def is_late(self) -> Test | None:
        """Whether a case has been silent past the deadline, if there is one."""
        if self.deadline is None:
            return None
        return Test(Latch(Event(), "ago"), Comparison(">", self.deadline))

    def tests(self) -> tuple[Test, ...]:
        raise NotImplementedError

    def statement(self, names: Names) -> str:
        raise NotImplementedError

    def joint_statement(self, names: Names, all_of: Sequence["Invariant"]) -> str:
        """Of a group that it leads, such as the two sides of an equality."""
        return self.statement(names)

    def breach(self, names: Names, held: float) -> str:
        """What happened in a case in which the latch of the first test holds `held`."""
        raise NotImplementedError


class Proposal(NamedTuple):
    """Its weight will be `stake` over the cases that break it, and at most `ceiling`."""

    invariant: Invariant
    stake: float
    ceiling: float = math.inf
    interest: float = 0.0  # how much it says beside others of its topic; 0 is never listed


def _occurs(latch: Latch) -> Test:
    return Test(latch, Comparison(">=", 1))


def _count(event: int) -> Latch:
    return Latch(Event(events=(event,)))


def _all_of(names: Names, events: Codes) -> str:
    parts = [names.event(code) for code in events]
    if len(parts) > _MOST_NAMED + 1:
        parts[_MOST_NAMED:] = [f"{len(parts) - _MOST_NAMED} more"]
    return joined(parts, "and")


# Occurrence and counts


class NothingNew(Invariant, frozen=True, kw_only=True):
    """At most `most` events are of kinds that training never saw, whose code is `event`."""

    event: Count
    most: Count = 0

    topic: ClassVar[Topic] = "occurrence"

    def tests(self) -> tuple[Test, ...]:
        return (Test(_count(self.event), Comparison(">", self.most)),)

    def statement(self, names: Names) -> str:
        if not self.most:
            return "no new kind of event occurs"
        return f"new kinds of event occur at most {times_words(self.most)}"

    def breach(self, names: Names, held: float) -> str:
        if held == 1:
            return "an event of a new kind occurred"
        return f"{counted(int(held), 'event')} of new kinds occurred"


class AtMost(Invariant, frozen=True, kw_only=True):
    event: Count
    most: Count
    usual: Count = 0  # the median among the cases that have it, or 0 if most periods lack it

    topic: ClassVar[Topic] = "occurrence"

    def tests(self) -> tuple[Test, ...]:
        return (Test(_count(self.event), Comparison(">", self.most)),)

    def statement(self, names: Names) -> str:
        if not self.most:
            return f"{names.event(self.event)} does not occur"
        return f"{names.event(self.event)} occurs at most {times_words(self.most)}"

    def joint_statement(self, names: Names, all_of: Sequence[Invariant]) -> str:
        """With `AtLeast` the same number, for one event or several."""
        floors = [one for one in all_of if isinstance(one, AtLeast)]
        events = tuple(dict.fromkeys(one.event for one in floors))
        verb = "occurs" if len(events) == 1 else "each occur"
        text = f"{_all_of(names, events)} {verb} exactly {times_words(self.most)}"
        return text if any(one.least == 1 for one in floors) else f"{text}, if at all"

    def breach(self, names: Names, held: float) -> str:
        occurred, often = f"{names.event(self.event)} occurred", times_words(int(held))
        if not self.most:
            return f"the rare {occurred}" if held == 1 else f"the rare {occurred} {often}"
        usual = times_words(self.usual) if self.usual else "none"
        return f"{occurred} {often}, where {usual} is usual"


class AtLeast(Invariant, frozen=True, kw_only=True):
    """More than once is asked only of the cases that have the event at all."""

    event: Count
    least: Count
    usual: Count

    topic: ClassVar[Topic] = "occurrence"

    @property
    def needs_end(self) -> bool:
        return True

    def tests(self) -> tuple[Test, ...]:
        too_few = Test(_count(self.event), Comparison("<", self.least))
        return (too_few,) if self.least == 1 else (too_few, _occurs(_count(self.event)))

    def statement(self, names: Names) -> str:
        if self.least == 1:
            return f"{names.event(self.event)} always occurs"
        return f"{names.event(self.event)} occurs at least {times_words(self.least)}, if at all"

    def breach(self, names: Names, held: float) -> str:
        event, usual = names.event(self.event), f", where {times_words(self.usual)} is usual"
        if held:
            return f"{event} occurred only {times_words(int(held))}{usual}"
        return f"{event} never occurred{usual if self.usual > 1 else ''}"


class Balance(Invariant, frozen=True, kw_only=True):
    """One side of an equality: the count of `events` less that of `others` is `usual`."""

    events: Codes
    others: Codes
    usual: int
    side: Literal[">", "<"]  # on which it is broken
    is_lasting: bool = False  # whether it holds at every step, and not only at the end

    topic: ClassVar[Topic] = "counts"

    @property
    def needs_end(self) -> bool:
        return not self.is_lasting

    def tests(self) -> tuple[Test, ...]:
        keeps: Literal["count", "difference"] = "difference" if self.others else "count"
        latch = Latch(Event(events=self.events), keeps, minus=self.others)
        return (Test(latch, Comparison(self.side, self.usual)),)

    def statement(self, names: Names) -> str:
        limit = "at most" if self.side == ">" else "at least"
        return f"{self._subject(names, 'occurs', 'occur')} {limit} {self._often(names, self.usual)}"

    def joint_statement(self, names: Names, all_of: Sequence[Invariant]) -> str:
        return f"{self._subject(names, 'occurs', 'occur')} exactly {self._often(names, self.usual)}"

    def breach(self, names: Names, held: float) -> str:
        if not (held or self.others):
            return f"no {names.any_of(self.events)} occurred"
        text = f"{self._subject(names, 'occurred', 'occurred')} {self._often(names, int(held))}"
        if self.others and not self.usual:
            return text
        usual = times_words(abs(self.usual))
        if self.others:
            usual += " more" if self.usual > 0 else " less"
        return f"{text}, where {usual} is usual"

    def _subject(self, names: Names, singular: str, plural: str) -> str:
        verb = singular if len(self.events) == 1 else f"together {plural}"
        return f"{_all_of(names, self.events)} {verb}"

    def _often(self, names: Names, difference: int) -> str:
        if not self.others:
            return times_words(difference)
        others = _all_of(names, self.others) + (" together" if len(self.others) > 1 else "")
        if not difference:
            return f"as often as {others}"
        return (
            f"{times_words(abs(difference))} {'more' if difference > 0 else 'less'} than {others}"
        )


# Order


class Preceded(Invariant, frozen=True, kw_only=True):
    event: Count
    by: Codes

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        return (_occurs(Latch(Event(events=(self.event,)), until=self.by)),)

    def statement(self, names: Names) -> str:
        return f"{names.event(self.event)} comes only after {names.one_of(self.by)}"

    def breach(self, names: Names, held: float) -> str:
        return f"{names.event(self.event)} came with no {names.any_of(self.by)} before it"


class Followed(Invariant, frozen=True, kw_only=True):
    event: Count
    by: Codes

    topic: ClassVar[Topic] = "order"

    @property
    def needs_end(self) -> bool:
        return True

    def tests(self) -> tuple[Test, ...]:
        return (_occurs(Latch(Event(events=(self.event,)), cleared_by=self.by)),)

    def statement(self, names: Names) -> str:
        return f"{names.event(self.event)} is followed, sooner or later, by {names.one_of(self.by)}"

    def breach(self, names: Names, held: float) -> str:
        return f"{names.event(self.event)} came with no {names.any_of(self.by)} after it"


class NotAfter(Invariant, frozen=True, kw_only=True):
    event: Count
    other: Count

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        return (_occurs(Latch(Event(events=(self.event,)), after=(self.other,))),)

    def statement(self, names: Names) -> str:
        return f"{names.event(self.event)} never comes after {names.event(self.other)}"

    def breach(self, names: Names, held: float) -> str:
        return f"{names.event(self.event)} came after {names.event(self.other)}"


class NotNext(Invariant, frozen=True, kw_only=True):
    """None of `events` comes directly after `at`. A dependency may limit that to the time `after`
    some earlier events, or `until` them."""

    at: Count
    events: Codes
    after: Codes = ()
    until: Codes = ()

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        trigger = Event(events=self.events, previous=self.at)
        return (Test(Latch(trigger, "first", self.after, self.until), Comparison("known")),)

    def statement(self, names: Names) -> str:
        where = f"directly after {names.event(self.at)}{self._given(names)}"
        return f"no {names.any_of(self.events)} comes {where}"

    def breach(self, names: Names, held: float) -> str:
        where = f"directly after {names.event(self.at)}{self._given(names)}"
        return f"{names.event(int(held))} came {where}"

    def _given(self, names: Names) -> str:
        if self.after:
            return f", with {names.one_of(self.after)} earlier"
        return f", with no {names.any_of(self.until)} earlier" if self.until else ""


class NotFirst(Invariant, frozen=True, kw_only=True):
    events: Codes

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        return (Test(Latch(Event(), "first"), Comparison("in", among=self.events)),)

    def statement(self, names: Names) -> str:
        return f"no case begins with {names.one_of(self.events)}"

    def breach(self, names: Names, held: float) -> str:
        return f"the case began with {names.event(int(held))}"


class NotLast(Invariant, frozen=True, kw_only=True):
    event: Count

    topic: ClassVar[Topic] = "order"

    @property
    def needs_end(self) -> bool:
        return True

    def tests(self) -> tuple[Test, ...]:
        return (Test(Latch(Event(), "last"), Comparison("in", among=(self.event,))),)

    def statement(self, names: Names) -> str:
        return f"no case ends with {names.event(self.event)}"

    def breach(self, names: Names, held: float) -> str:
        return f"nothing came after {names.event(self.event)}"


# Times, values and ids


class Bounded(Invariant, frozen=True, kw_only=True):
    """A number of `events`, or of any event, does not pass the `limit` on one `side`."""

    events: Codes
    side: Literal[">", "<"]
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
        return f"{value} was {number_words(held)}, where {number_words(self.usual)} is usual"


class UsualCategory(Invariant, frozen=True, kw_only=True):
    event: Count
    column: str
    usual: tuple[str, ...]

    topic: ClassVar[Topic] = "value"

    def tests(self) -> tuple[Test, ...]:
        other = Comparison("not in", among=self.usual)
        trigger = Value(events=(self.event,), column=self.column, is_category=True, only=other)
        return (_occurs(Latch(trigger)),)

    def statement(self, names: Names) -> str:
        return f"{_value_of(names, self.column, (self.event,))} is {names.terms(self.usual)}"

    def breach(self, names: Names, held: float) -> str:
        value = _value_of(names, self.column, (self.event,))
        if len(self.usual) > _MOST_NAMED:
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
        return (_occurs(Latch(trigger)),)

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


AnyInvariant = (
    NothingNew
    | AtMost
    | AtLeast
    | Balance
    | Preceded
    | Followed
    | NotAfter
    | NotNext
    | NotFirst
    | NotLast
    | Takes
    | InRange
    | UsualCategory
    | SameId
)
