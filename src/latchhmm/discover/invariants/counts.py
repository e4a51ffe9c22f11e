"""Which events occur, how often, and which equally often."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from latchhmm.discover.invariants.base import MOST_NAMED, Invariant, Side, Topic, occurs
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import (
    times_words,
)
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event
from latchhmm.stored import Count
from latchhmm.words import counted, joined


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
        return (too_few,) if self.least == 1 else (too_few, occurs(_count(self.event)))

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
    side: Side  # on which it is broken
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


def _count(event: int) -> Latch:
    return Latch(Event(events=(event,)))


def _all_of(names: Names, events: Codes) -> str:
    parts = [names.event(code) for code in events]
    if len(parts) > MOST_NAMED + 1:
        parts[MOST_NAMED:] = [f"{len(parts) - MOST_NAMED} more"]
    return joined(parts, "and")
