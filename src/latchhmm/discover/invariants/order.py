"""What comes before what: across any gap, and from one event to the next."""

from typing import ClassVar

from latchhmm.discover.invariants.base import Invariant, Topic, occurs
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.names import Names
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event
from latchhmm.stored import Count


class Preceded(Invariant, frozen=True, kw_only=True):
    event: Count
    by: Codes

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        return (occurs(Latch(Event(events=(self.event,)), until=self.by)),)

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
        return (occurs(Latch(Event(events=(self.event,)), cleared_by=self.by)),)

    def statement(self, names: Names) -> str:
        return f"{names.event(self.event)} is followed, sooner or later, by {names.one_of(self.by)}"

    def breach(self, names: Names, held: float) -> str:
        return f"{names.event(self.event)} came with no {names.any_of(self.by)} after it"


class NotAfter(Invariant, frozen=True, kw_only=True):
    event: Count
    other: Count

    topic: ClassVar[Topic] = "order"

    def tests(self) -> tuple[Test, ...]:
        return (occurs(Latch(Event(events=(self.event,)), after=(self.other,))),)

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
