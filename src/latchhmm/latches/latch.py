"""A latch: what sets it, what it waits for, what clears it, and what it keeps."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from latchhmm.latches import registers as r
from latchhmm.latches.registers import Codes, Readout, Registers, When
from latchhmm.latches.triggers import MOST_REPEATS, AnyTrigger, Event, Value

Keeps = Literal["count", "first", "last", "least", "most", "total", "mean", "ago", "first ago"]

_OPERATIONS = {"first": r.FIRST, "last": r.LAST, "least": r.LEAST, "most": r.MOST}


class Latch(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """It takes the steps at which `set_by` fires, once one of `after` has occurred and until one
    of `until` has occurred since. Both are judged before the step.

    Of those steps it keeps their "count"; the "first", "last", "least", "most", "total" or
    "mean" of the trigger's numbers; or how long "ago" the `nth` latest was, or the first ("first
    ago"). With no such step a count is 0, and all else is unknown. Only a count is ever cleared.
    """

    set_by: AnyTrigger
    keeps: Keeps = "count"
    after: Codes = ()
    until: Codes = ()
    cleared_by: Codes = ()
    nth: Annotated[int, Meta(ge=1, le=MOST_REPEATS)] = 1

    @property
    def is_timed(self) -> bool:
        """Whether what it holds grows as time passes."""
        return self.keeps in ("ago", "first ago")

    @property
    def uses_time(self) -> bool:
        return self.is_timed or self.set_by.is_duration

    @property
    def columns(self) -> tuple[str, ...]:
        return self.set_by.columns

    @property
    def unit(self) -> Literal["count", "duration", "number", "category", "event"]:
        """The kind of thing that it holds."""
        trigger = self.set_by
        if self.keeps == "count":
            return "count"
        if self.uses_time:
            return "duration"
        if isinstance(trigger, Value):
            return "category" if trigger.is_category else "number"
        return "event"

    @property
    def is_stage(self) -> bool:
        """Whether it only says how far the case has got: its events so far, or their times."""
        is_bare = self == Latch(Event(), self.keeps, nth=self.nth)
        return is_bare and self.unit != "event"

    @property
    def events(self) -> Codes:
        """Those that it names."""
        trigger = self.set_by
        others = (trigger.previous, getattr(trigger, "since", None))
        named = *trigger.events, *others, *self.after, *self.until, *self.cleared_by
        return tuple(dict.fromkeys(code for code in named if code is not None))

    def compile(self, registers: Registers) -> Readout:
        when = self.set_by.when(registers)._replace(gates=self._gates(registers))
        if self.keeps == "ago":
            return Readout(r.TIME, registers.latest(when, self.nth))
        if self.keeps == "first ago":
            return Readout(r.TIME, registers.keep(r.FIRST, r.TIME, when))
        if self.keeps in _OPERATIONS:
            kept = registers.keep(_OPERATIONS[self.keeps], r.NUMBER, when)
            return Readout(kept, pending=self.set_by.pending(registers))
        if self.keeps == "total":
            return Readout(registers.keep(r.ADD, r.NUMBER, when))
        count = registers.keep(r.ADD, r.ONE, when, r.ZERO, self.cleared_by or None)
        if self.keeps == "count":
            return Readout(count)
        return Readout(registers.keep(r.ADD, r.NUMBER, when), divisor=count)

    def _gates(self, registers: Registers) -> tuple[tuple[int, int], ...]:
        gates: tuple[tuple[int, int], ...] = ()
        for events, state in (self.after, 1), (self.until, 0):
            if events:
                has_occurred = registers.keep(r.LAST, r.ONE, When(events, gates=gates), r.ZERO)
                gates += ((has_occurred, state),)
        return gates
