"""A latch: what sets it, what it waits for, what clears it, and what it keeps."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from latchhmm.latches import registers as r
from latchhmm.latches.registers import Codes, Readout, Registers, When
from latchhmm.latches.triggers import MOST_REPEATS, AnyTrigger, Event, Unit
from latchhmm.words import joined

Keeps = Literal[
    "count", "difference", "first", "last", "least", "most", "total", "mean", "ago", "first ago"
]

_OPERATIONS = {"first": r.FIRST, "last": r.LAST, "least": r.LEAST, "most": r.MOST}


class Latch(Struct, frozen=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    """It takes the steps at which `set_by` fires, once one of `after` has occurred and until one
    of `until` has occurred since. Both are judged before the step.

    Of those steps it keeps their "count"; the "difference" between that and the count of the
    events `minus`; the "first", "last", "least", "most", "total" or "mean" of the trigger's
    numbers; or how long "ago" the `nth` latest was, or the first ("first ago"). With no such step
    a count is 0, and all else is unknown. Only a count is ever cleared.
    """

    set_by: AnyTrigger
    keeps: Keeps = "count"
    after: Codes = ()
    until: Codes = ()
    cleared_by: Codes = ()
    nth: Annotated[int, Meta(ge=1, le=MOST_REPEATS)] = 1
    minus: Codes = ()

    @property
    def is_timed(self) -> bool:
        """Whether what it holds grows as time passes."""
        return self.keeps in ("ago", "first ago")

    @property
    def is_current_silence(self) -> bool:
        """Whether it holds the time since the last event. Unlike "ago", it is no stage."""
        return self.set_by.is_ongoing and self.keeps == "last"

    @property
    def uses_time(self) -> bool:
        return self.is_timed or self.set_by.uses_time

    @property
    def uses_clock(self) -> bool:
        return self.set_by.uses_clock

    @property
    def columns(self) -> tuple[str, ...]:
        return self.set_by.columns

    @property
    def unit(self) -> Unit | Literal["count"]:
        """The kind of thing that it holds."""
        if self.keeps == "count":
            return "count"
        if self.keeps == "difference":
            return "number"
        return "duration" if self.is_timed else self.set_by.unit

    @property
    def is_stage(self) -> bool:
        """Whether it only says how far the case has got: its events so far, or their times."""
        is_bare = self == Latch(Event(), self.keeps, nth=self.nth)
        return is_bare and self.unit != "event"

    @property
    def events(self) -> Codes:
        """Those that it names."""
        named = *self.set_by.named_events, *self.after, *self.until, *self.cleared_by, *self.minus
        return tuple(dict.fromkeys(named))

    def flaw(self) -> str | None:
        """Why it has no meaning, if it has none. Kernels check nothing, so all else must."""
        trigger = self.set_by
        summaries = ("first", "last") if trigger.unit == "category" else trigger.summaries
        if self.keeps not in ("count", "difference", "ago", "first ago", *summaries):
            return f"of this, only the {joined(summaries, 'or')} can be kept"
        if trigger.is_ongoing:
            is_limited = trigger.events or trigger.only or trigger.also or self.after or self.until
            if is_limited or self.keeps not in summaries:
                return "a silence is the last or the longest, after any event or after one kind"
        if self.cleared_by and self.keeps != "count":
            return "only a count can be cleared"
        if bool(self.minus) != (self.keeps == "difference"):
            return "a difference needs events to subtract, and nothing else takes them"
        if self.nth > 1 and self.keeps != "ago":
            return "only the time since an event can be of the nth latest"
        for guard in trigger.also:
            if not guard.is_guard or guard.events or guard.also or guard.previous is not None:
                return "a further condition must test a value, a wait or the clock"
        for part in trigger.parts:
            if part.only is None or part.only.operator == "known":
                continue
            if part.only.has_threshold == (part.unit == "category") or part.unit == "event":
                return f"a {part.unit} cannot be tested with {part.only.operator!r}"
            if not (part.only.has_threshold or part.only.among):
                return "its list of categories is empty"
        if self.unit == "category" and trigger.only is not None:
            return "a category that is kept cannot also be limited to some"
        return None

    def compile(self, registers: Registers) -> Readout:
        if self.is_current_silence:
            return Readout(r.TIME, self.set_by.pending(registers))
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
        if self.keeps == "difference":
            return Readout(count, registers.keep(r.ADD, r.ONE, When(self.minus), r.ZERO))
        return Readout(registers.keep(r.ADD, r.NUMBER, when), divisor=count)

    def _gates(self, registers: Registers) -> tuple[tuple[int, int], ...]:
        gates: tuple[tuple[int, int], ...] = ()
        for events, state in (self.after, 1), (self.until, 0):
            if events:
                has_occurred = registers.keep(r.LAST, r.ONE, When(events, gates=gates), r.ZERO)
                gates += ((has_occurred, state),)
        return gates
