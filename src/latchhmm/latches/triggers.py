"""Tests of one step: its event, a value, a wait, the case's age. One class for each kind.

A trigger gives a number at the steps where it fires, and a latch keeps something of those
numbers. An event that training never saw is no step at all. Each kind gives that number as
registers, in words and in SQL. Its JSON is its fields.
"""

import math
from typing import Annotated, ClassVar, Literal, Protocol

from msgspec import Meta, Struct

from latchhmm.latches.registers import FIRST, LAST, NOTHING, TIME, Codes, Number, Registers, When

MOST_REPEATS = 100
"""A latch that looks back over n occurrences needs n registers."""

TIME_MARGIN = 5e-7
"""Seconds. Times are exact to a microsecond, and their differences in floating point are not."""

_GENERIC_COLUMNS = {"value", "val", "valuenum", "reading", "result", "measurement", "number"}
"""They hold whatever the event measures, so the event names the number."""


class Words(Protocol):
    """What `explain.names.Names` offers a trigger."""

    def any_of(self, codes: Codes) -> str: ...
    def one_of(self, codes: Codes) -> str: ...
    def term(self, text: str) -> str: ...


class Sql(Protocol):
    """What `explain.sql` offers it. A step has `id`, `step`, `event`, `time` and `now`, and the
    window `earlier` holds the case's steps before it."""

    def is_event(self, codes: Codes) -> str: ...
    def value(self, column: str) -> str: ...


class Comparison(Struct, frozen=True, forbid_unknown_fields=True):
    """A test of a number against a threshold, or of a category or an event against a list.

    What is unknown passes no comparison. "known" passes all else.
    """

    operator: Literal[">", ">=", "<", "<=", "in", "known"]
    threshold: float = 0.0
    among: tuple[str | int, ...] = ()

    def bounds(self, margin: float = 0.0) -> tuple[float, float]:
        """The least and the most that pass. What is within `margin` equals the threshold."""
        low, high = self.threshold - margin, self.threshold + margin
        return {
            ">": (math.nextafter(high, math.inf), math.inf),
            ">=": (low, math.inf),
            "<": (-math.inf, math.nextafter(low, -math.inf)),
            "<=": (-math.inf, high),
        }.get(self.operator, (-math.inf, math.inf))


class Trigger(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag=str.lower,
):
    """Fires at one of `events` (at any, if there is none) that comes directly after `previous`,
    where its number is known and passes `only`. In `only`, "in" lists a single category."""

    events: Codes = ()
    previous: int | None = None
    only: Comparison | None = None

    is_duration: ClassVar[bool] = True
    verb: ClassVar[str] = "comes"  # between the event and `passing`, if any

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the log that it reads."""
        return ()

    def number(self, registers: Registers) -> Number:
        raise NotImplementedError

    def pending(self, registers: Registers) -> int:
        """The register with the time from which its number is still growing, if it does."""
        return NOTHING

    def when(self, registers: Registers) -> When:
        bounds = (self.only or Comparison("known")).bounds(TIME_MARGIN * self.is_duration)
        return When(self.events, self.previous, self.number(registers), bounds)

    def passing(self, words: Words, bound: str) -> str:
        """What is said of a step whose number is within a bound such as "over 2 days"."""
        raise NotImplementedError

    def measure(self, words: Words, which: str) -> str:
        """Its number as a noun. `which` is such as "last" or "longest"."""
        raise NotImplementedError

    def sql(self, query: Sql) -> str:
        """Its number at a step, or NULL."""
        raise NotImplementedError

    def pending_sql(self, query: Sql) -> str | None:
        """The number that is still growing after a case's last step, if one does."""
        return None


class Event(Trigger, frozen=True):
    """Its number is the event's own code."""

    is_duration: ClassVar[bool] = False
    verb: ClassVar[str] = "occurs"

    def number(self, registers: Registers) -> Number:
        return Number()

    def measure(self, words: Words, which: str) -> str:
        return f"the {which} {words.any_of(self.events)}"

    def sql(self, query: Sql) -> str:
        return "event"


class Value(Trigger, frozen=True, kw_only=True):
    """The number or the category that the event has in a column."""

    column: str
    is_category: bool = False
    is_attribute: bool = False  # for words alone: no training case had two values

    is_duration: ClassVar[bool] = False
    verb: ClassVar[str] = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def number(self, registers: Registers) -> Number:
        return Number(column=registers.column(self.column))

    def when(self, registers: Registers) -> When:
        when = super().when(registers)
        if self.only is None or self.only.operator != "in":
            return when
        code = registers.category(self.column, str(self.only.among[0]))
        return when._replace(bounds=(code, code))

    @property
    def _is_generic(self) -> bool:
        return (
            bool(self.events) and not self.is_category and self.column.lower() in _GENERIC_COLUMNS
        )

    def passing(self, words: Words, bound: str) -> str:
        if self._is_generic and bound:
            return f"of {bound}" if bound.startswith("at ") else bound
        return f"with {words.term(self.column)} {bound or 'known'}"

    def measure(self, words: Words, which: str) -> str:
        if self._is_generic:
            return f"the {which} {words.any_of(self.events)}"
        if self.events:
            return f"the {which} {words.term(self.column)} of {words.one_of(self.events)}"
        is_plain = self.is_attribute and which != "total"
        return f"the {which} " * (not is_plain) + words.term(self.column)

    def sql(self, query: Sql) -> str:
        return query.value(self.column)


class Wait(Trigger, frozen=True):
    """The time since the event before."""

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.latest(When()))

    def passing(self, words: Words, bound: str) -> str:
        return f"after a wait of {bound}" if bound else "after another event"

    def measure(self, words: Words, which: str) -> str:
        if which == "last":
            return f"the wait before the last {words.any_of(self.events)}"
        place = f"before {words.one_of(self.events)}" if self.events else "between events"
        return f"the {which} wait {place}"

    def sql(self, query: Sql) -> str:
        return "time - lag(time) OVER earlier"


class Silence(Wait, frozen=True):
    """A wait for any event after `previous`, or after any. The one that is going on counts too."""

    def pending(self, registers: Registers) -> int:
        if self.previous is None:
            return registers.latest(When())
        return registers.keep(LAST, TIME, When((self.previous,)), cleared_by=())

    def measure(self, words: Words, which: str) -> str:
        return f"the {which} silence"

    def pending_sql(self, query: Sql) -> str:
        if self.previous is None:
            return "now - time"
        return f"CASE WHEN {query.is_event((self.previous,))} THEN now - time END"


class Age(Trigger, frozen=True):
    """The time since the case's first event, at any later one."""

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.keep(FIRST, TIME, When()))

    def passing(self, words: Words, bound: str) -> str:
        return f"{_within(bound)} the case's start"

    def measure(self, words: Words, which: str) -> str:
        return _time_from("the case's start", words, self.events, which, "first")

    def sql(self, query: Sql) -> str:
        return "time - min(time) OVER earlier"


class Delay(Trigger, frozen=True, kw_only=True):
    """The time since the first, or the latest, earlier occurrence of the event `since`."""

    since: int
    latest: bool = False

    def number(self, registers: Registers) -> Number:
        start = registers.keep(LAST if self.latest else FIRST, TIME, When((self.since,)))
        return Number(TIME, start)

    def passing(self, words: Words, bound: str) -> str:
        return f"{_within(bound)} {self._start(words)}"

    def measure(self, words: Words, which: str) -> str:
        if self.latest:
            start = words.one_of((self.since,))
            return f"the {which} time to {words.one_of(self.events)} from the latest {start}"
        return _time_from(self._start(words), words, self.events, which)

    def _start(self, words: Words) -> str:
        is_own = self.since in self.events or not self.events
        which = "first" if not self.latest else "previous" if is_own else "latest"
        return f"the {which} {words.any_of((self.since,))}"

    def sql(self, query: Sql) -> str:
        start = f"CASE WHEN {query.is_event((self.since,))} THEN time END"
        return f"time - {'max' if self.latest else 'min'}({start}) OVER earlier"


class Span(Trigger, frozen=True, kw_only=True):
    """The time that the last `times` of `events` took, this one among them."""

    times: Annotated[int, Meta(ge=2, le=MOST_REPEATS)]

    verb: ClassVar[str] = "occurs"

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.latest(When(self.events), self.times - 1))

    def passing(self, words: Words, bound: str) -> str:
        times = "twice" if self.times == 2 else f"{self.times} times"
        if bound.startswith(("over", "at least")):
            return f"{times} running with {bound} from first to last"
        return f"{times} {f'in {bound}'.replace('in at most', 'within')}" if bound else times

    def measure(self, words: Words, which: str) -> str:
        kind = f" of {words.one_of(self.events)}" if self.events else ""
        return f"the {which} time for {self.times} successive events{kind}"

    def sql(self, query: Sql) -> str:
        alike = (
            f"PARTITION BY id, {query.is_event(self.events)}" if self.events else "PARTITION BY id"
        )
        return f"time - lag(time, {self.times - 1}) OVER ({alike} ORDER BY step)"


def _within(bound: str) -> str:
    """The words before a starting point."""
    if bound.startswith("at most "):
        return f"within {bound.removeprefix('at most ')} of"
    return f"{bound} after".strip()


def _time_from(start: str, words: Words, events: Codes, which: str, soonest: str = "next") -> str:
    """From a fixed point, the first is the shortest and the last is the longest."""
    end = {"first": soonest, "shortest": soonest, "last": "last", "longest": "last"}.get(which)
    if end is None:
        return f"the {which} time from {start} to {words.one_of(events)}"
    return f"the time from {start} to the {end} {words.any_of(events)}"


AnyTrigger = Event | Value | Wait | Silence | Age | Delay | Span
