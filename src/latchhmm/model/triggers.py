"""Tests of one step: its event, a value, a wait, the case's age. One class for each kind.

A trigger gives a number at the steps where it fires, and a latch keeps something of those
numbers. An event that training never saw is no step at all.
"""

import math
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from latchhmm.model.registers import FIRST, LAST, NOTHING, TIME, Codes, Number, Registers, When

MOST_REPEATS = 100
"""A latch that looks back over n occurrences needs n registers."""

TIME_MARGIN = 5e-7
"""Seconds. Times are exact to a microsecond, and their differences in floating point are not."""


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

    def number(self, registers: Registers) -> Number:
        raise NotImplementedError

    def pending(self, registers: Registers) -> int:
        """The register with the time from which its number is still growing, if it does."""
        return NOTHING

    def when(self, registers: Registers) -> When:
        bounds = (self.only or Comparison("known")).bounds(TIME_MARGIN * self.is_duration)
        return When(self.events, self.previous, self.number(registers), bounds)


class Event(Trigger, frozen=True):
    """Its number is the event's own code."""

    is_duration: ClassVar[bool] = False

    def number(self, registers: Registers) -> Number:
        return Number()


class Value(Trigger, frozen=True, kw_only=True):
    """The number or the category that the event has in a column."""

    column: str
    is_category: bool = False

    is_duration: ClassVar[bool] = False

    def number(self, registers: Registers) -> Number:
        return Number(column=registers.column(self.column))

    def when(self, registers: Registers) -> When:
        when = super().when(registers)
        if self.only is None or self.only.operator != "in":
            return when
        code = registers.category(self.column, str(self.only.among[0]))
        return when._replace(bounds=(code, code))


class Wait(Trigger, frozen=True):
    """The time since the event before."""

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.latest(When()))


class Silence(Wait, frozen=True):
    """A wait for any event after `previous`, or after any. The one that is going on counts too."""

    def pending(self, registers: Registers) -> int:
        if self.previous is None:
            return registers.latest(When())
        return registers.keep(LAST, TIME, When((self.previous,)), cleared_by=())


class Age(Trigger, frozen=True):
    """The time since the case's first event, at any later one."""

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.keep(FIRST, TIME, When()))


class Delay(Trigger, frozen=True, kw_only=True):
    """The time since the first, or the latest, earlier occurrence of the event `since`."""

    since: int
    latest: bool = False

    def number(self, registers: Registers) -> Number:
        start = registers.keep(LAST if self.latest else FIRST, TIME, When((self.since,)))
        return Number(TIME, start)


class Span(Trigger, frozen=True, kw_only=True):
    """The time that the last `times` of `events` took, this one among them."""

    times: Annotated[int, Meta(ge=2, le=MOST_REPEATS)]

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.latest(When(self.events), self.times - 1))


AnyTrigger = Event | Value | Wait | Silence | Age | Delay | Span
