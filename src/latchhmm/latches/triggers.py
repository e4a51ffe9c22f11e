"""Tests of one step: its event, a value, a wait, the hour. One class for each kind.

A trigger gives a number at the steps where it fires, and a latch keeps something of those
numbers. An event that training never saw is no step at all. Each kind describes itself: as
registers, in words, as an expression and in SQL. Its JSON is its fields.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Protocol

from msgspec import Meta, Struct
from msgspec.structs import replace

from latchhmm.latches.comparisons import KNOWN, TIME_MARGIN, Comparison, tightest
from latchhmm.latches.language.quantities import (
    WEEKDAYS,
    clock_words,
    duration_words,
    number_words,
)
from latchhmm.latches.registers import (
    FIRST,
    LAST,
    NOTHING,
    NUMBER,
    TIME,
    Codes,
    Guard,
    Number,
    Registers,
    When,
)
from latchhmm.latches.sources import DAY, EPOCH_WEEKDAY, HOUR, Source
from latchhmm.words import joined

MOST_REPEATS = 100
"""A latch that looks back over n occurrences needs n registers."""

Unit = Literal["event", "number", "category", "duration", "hour", "weekday", "match"]

_GENERIC_COLUMNS = {"value", "val", "valuenum", "reading", "result", "measurement", "number"}
"""They hold whatever the event measures, so the event names the number."""

_RELATIONS = {">": "over", ">=": "at least", "<": "under", "<=": "at most"}


class Words(Protocol):
    """What `language.names.Names` offers a trigger."""

    def any_of(self, codes: Codes) -> str: ...
    def one_of(self, codes: Codes) -> str: ...
    def term(self, text: str) -> str: ...
    def terms(self, texts: Sequence[str], last: str = ...) -> str: ...


class Literals(Protocol):
    """What `expressions.writing` offers it."""

    def event(self, code: int) -> str: ...
    def text(self, text: str) -> str: ...


class Sql(Protocol):
    """What `sql.conditions` offers it. A step has `id`, `step`, `event`, `time`, `local` and
    `now`. The window `earlier` holds the case's steps before it, and `whole` all of them."""

    def is_event(self, codes: Codes) -> str: ...
    def value(self, column: str) -> str: ...
    def column(self, words: str, expression: str) -> str: ...


class Trigger(
    Struct,
    frozen=True,
    cache_hash=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag=str.lower,
):
    """Fires at one of `events` (at any, if there is none) that comes directly after `previous`,
    where its number is known and passes `only`, and where the guards in `also` fire too. A guard
    is a trigger with no `events`, `previous` or `also` of its own."""

    events: Codes = ()
    previous: int | None = None
    only: Comparison | None = None
    also: tuple["AnyTrigger", ...] = ()

    verb: ClassVar[str] = "comes"  # between the event and `passing`, if any
    summaries: ClassVar[tuple[str, ...]] = "first", "last", "least", "most", "total", "mean"
    penalty: ClassVar[float] = 0.5  # nats for naming this kind, beyond an event or a value
    is_one_wait: ClassVar[bool] = False
    is_ongoing: ClassVar[bool] = False  # whether its last number is still growing
    is_guard: ClassVar[bool] = True  # whether it may be one

    @property
    def unit(self) -> Unit:
        """The kind of thing that its number is."""
        return "duration"

    @property
    def is_duration(self) -> bool:
        return self.unit == "duration"

    @property
    def column_read(self) -> str | None:
        """The column of the log that its own number comes from."""
        return None

    @property
    def is_constant(self) -> bool:
        """Whether its number was the same throughout each training case."""
        return False

    @property
    def is_generic(self) -> bool:
        """Whether its column holds whatever the event measures, so that the event names it."""
        return False

    @property
    def reference(self) -> Codes:
        """The earlier events that its own number is measured from."""
        return ()

    @property
    def parts(self) -> tuple["Trigger", ...]:
        """Itself, and its guards."""
        return (self, *self.also)

    @property
    def columns(self) -> tuple[str, ...]:
        names = (part.column_read for part in self.parts)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def named_events(self) -> Codes:
        previous = () if self.previous is None else (self.previous,)
        return (*self.events, *previous, *(code for part in self.parts for code in part.reference))

    @property
    def uses_clock(self) -> bool:
        return any(part.unit in ("hour", "weekday") for part in self.parts)

    @property
    def uses_time(self) -> bool:
        return self.uses_clock or any(part.is_duration for part in self.parts)

    @property
    def margin(self) -> float:
        """A number this close to a threshold counts as equal to it."""
        return TIME_MARGIN if self.is_duration else 0.0

    def variants(self) -> list["Trigger"]:
        """Those that differ only in this kind's own fields, for a learner to try."""
        return []

    # As registers

    def number(self, registers: Registers) -> Number:
        raise NotImplementedError

    def pending(self, registers: Registers) -> int:
        """The register with the time from which its number is still growing, if it does."""
        return NOTHING

    def guard(self, registers: Registers) -> Guard:
        return Guard(self.number(registers), (self.only or KNOWN).bounds(self.margin))

    def when(self, registers: Registers) -> When:
        number, bounds = self.guard(registers)
        guards = tuple(other.guard(registers) for other in self.also)
        return When(self.events, self.previous, number, bounds, guards=guards)

    # In words

    def bound(self, words: Words, comparisons: Sequence[Comparison]) -> str:
        """What its number is if it passes them all: "over 2 days", or "north or east"."""
        if not comparisons[0].has_threshold:
            among = [str(name) for name in comparisons[0].among]
            if comparisons[0].operator == "not in":
                return f"other than {words.terms(among)}"
            return words.terms(among) if among else ""
        return self._range(words, comparisons)

    def _range(self, words: Words, comparisons: Sequence[Comparison]) -> str:
        return range_words(comparisons, self.is_duration)

    def passing(self, words: Words, bound: str) -> str:
        """What is said of a step whose number is within a bound such as "over 2 days"."""
        raise NotImplementedError

    def measure(self, words: Words, which: str) -> str:
        """Its number as a noun. `which` is such as "last" or "longest"."""
        raise NotImplementedError

    def figure(self, number: float) -> str:
        """One case's number, where that is a time of day or a weekday."""
        return ""

    def exceeding(self, bound: str, place: str, holds: bool) -> str | None:
        """Words of its own, if it has any, for its largest number being over a bound."""
        return None

    def subject(self, words: Words) -> str | None:
        """What it is about where that is no event, as in "amount is over 5 at some point"."""
        return None

    # As an expression, and in SQL

    def expression(self, literals: Literals) -> str:
        """Its number, as `expressions.parsing` reads it."""
        raise NotImplementedError

    def sql(self, query: Sql) -> str:
        """Its number at a step, or NULL."""
        raise NotImplementedError

    def pending_sql(self, query: Sql) -> str:
        """If `is_ongoing`: the number that is still growing after a case's last step."""
        raise NotImplementedError


class Event(Trigger, frozen=True):
    """Its number is the event's own code."""

    verb: ClassVar[str] = "occurs"
    summaries: ClassVar[tuple[str, ...]] = "first", "last"
    penalty: ClassVar[float] = 0.0
    is_guard: ClassVar[bool] = False

    @property
    def unit(self) -> Unit:
        return "event"

    def number(self, registers: Registers) -> Number:
        return Number()

    def passing(self, words: Words, bound: str) -> str:
        return ""

    def measure(self, words: Words, which: str) -> str:
        return f"the {which} {words.any_of(self.events)}"

    def expression(self, literals: Literals) -> str:
        return "event()"

    def sql(self, query: Sql) -> str:
        return "event"


class Value(Trigger, frozen=True, kw_only=True):
    """The number or the category that the event has in a column."""

    column: str
    is_category: bool = False
    is_attribute: bool = False  # for words alone: no training case had two values

    verb: ClassVar[str] = ""
    penalty: ClassVar[float] = 0.0

    @property
    def unit(self) -> Unit:
        return "category" if self.is_category else "number"

    @property
    def is_constant(self) -> bool:
        return self.is_attribute

    @property
    def column_read(self) -> str:
        return self.column

    def number(self, registers: Registers) -> Number:
        form: Literal["category", "number"] = "category" if self.is_category else "number"
        return Number(column=registers.source(Source(form, self.column)))

    def guard(self, registers: Registers) -> Guard:
        if self.only is None or not self.only.among:
            return super().guard(registers)
        among = tuple(str(name) for name in self.only.among)
        if len(among) > 1 or self.only.operator == "not in":
            is_among = Number(column=registers.source(Source("among", self.column, among)))
            return Guard(is_among, (1, 1) if self.only.operator == "in" else (0, 0))
        # The learner tries many single categories, and these share one row of values.
        code = registers.category(self.column, among[0])
        return Guard(self.number(registers), (code, code))

    @property
    def is_generic(self) -> bool:
        return (
            bool(self.events) and not self.is_category and self.column.lower() in _GENERIC_COLUMNS
        )

    def passing(self, words: Words, bound: str) -> str:
        if self.is_generic and bound:
            return f"of {bound}" if bound.startswith("at ") else bound
        return f"with {words.term(self.column)} {bound or 'known'}"

    def measure(self, words: Words, which: str) -> str:
        if self.is_generic:
            return f"the {which} {words.any_of(self.events)}"
        if self.events:
            return f"the {which} {words.term(self.column)} of {words.one_of(self.events)}"
        if self.is_attribute and which != "total":
            return words.term(self.column)
        return f"the {which} {words.term(self.column)}"

    def subject(self, words: Words) -> str | None:
        return None if self.events else words.term(self.column)

    def expression(self, literals: Literals) -> str:
        return f"value({literals.text(self.column)})"

    def sql(self, query: Sql) -> str:
        return query.value(self.column)


class Match(Trigger, frozen=True, kw_only=True):
    """1 if the event's value in a column equals an earlier one, and otherwise 0. That is the value
    of the latest `since` that has one, or of the first. With no `since`, of any event."""

    column: str
    since: int | None = None
    latest: bool = True

    verb: ClassVar[str] = ""
    summaries: ClassVar[tuple[str, ...]] = "first", "last"

    @property
    def unit(self) -> Unit:
        return "match"

    @property
    def column_read(self) -> str:
        return self.column

    @property
    def reference(self) -> Codes:
        return () if self.since is None else (self.since,)

    def variants(self) -> list[Trigger]:
        return [replace(self, latest=not self.latest)]

    def number(self, registers: Registers) -> Number:
        own = Number(column=registers.source(Source("identity", self.column)))
        earlier = registers.keep(
            LAST if self.latest else FIRST, NUMBER, When(self.reference, None, own)
        )
        return own._replace(b=earlier, is_equality=True)

    def _range(self, words: Words, comparisons: Sequence[Comparison]) -> str:
        earlier = f"that of {_earlier(words, self.reference, self.events, self.latest)}"
        same, other = (all(one.passes(number) for one in comparisons) for number in (1, 0))
        if same == other:
            return f"{'known' if same else 'both equal and unequal'} beside {earlier}"
        return earlier if same else f"not {earlier}"

    def passing(self, words: Words, bound: str) -> str:
        return f"whose {words.term(self.column)} is {bound or self._range(words, ())}"

    def measure(self, words: Words, which: str) -> str:
        return f"the {words.term(self.column)} of the {which} {words.any_of(self.events)}"

    def expression(self, literals: Literals) -> str:
        arguments = [literals.text(self.column), *map(literals.event, self.reference)]
        return f"{'same' if self.latest else 'same_as_first'}({', '.join(arguments)})"

    def sql(self, query: Sql) -> str:
        value = query.value(self.column)
        sets = f"{value} IS NOT NULL"
        if self.reference:
            sets += f" AND {query.is_event(self.reference)}"
        # PostgreSQL has no IGNORE NULLS, so the steps that share an earlier value are grouped.
        setting = f"{'max' if self.latest else 'min'}(CASE WHEN {sets} THEN step END)"
        start = query.column(f"step of {value}", f"{setting} OVER (PARTITION BY id ORDER BY step)")
        kept = f"max(CASE WHEN step = {start} THEN {value} END) OVER (PARTITION BY id, {start})"
        earlier = query.column(f"kept {value}", kept)
        return f"CAST({value} = lag({earlier}) OVER earlier AS INTEGER)"


class Hour(Trigger, frozen=True, kw_only=True):
    """The local time of day, in hours since `start` o'clock. So any stretch of the day, over
    midnight too, is one comparison."""

    start: Annotated[int, Meta(ge=0, le=23)] = 0

    verb: ClassVar[str] = ""
    summaries: ClassVar[tuple[str, ...]] = "first", "last", "least", "most"

    @property
    def unit(self) -> Unit:
        return "hour"

    def variants(self) -> list[Trigger]:
        return [replace(self, start=start) for start in range(24) if start != self.start]

    def number(self, registers: Registers) -> Number:
        return Number(column=registers.source(Source("hour", start=self.start)))

    def _range(self, words: Words, comparisons: Sequence[Comparison]) -> str:
        lower, upper = tightest(comparisons)
        low = 0.0 if lower is None else max(lower.threshold, 0.0)
        high = 24.0 if upper is None else min(upper.threshold, 24.0)
        first, last = self.figure(low), clock_words((self.start + high) % 24 or 24)
        if low > high or (low == high and not all(one.passes(low) for one in comparisons)):
            return "at no time of day"
        if low == high:
            return f"at {first}"
        includes_first = lower is None or lower.passes(low)
        includes_last = upper is not None and upper.passes(high)
        if includes_first:
            return f"between {first} and {last}{' inclusive' if includes_last else ''}"
        return f"after {first} and {'by' if includes_last else 'before'} {last}"

    def passing(self, words: Words, bound: str) -> str:
        return bound

    def measure(self, words: Words, which: str) -> str:
        return _on_the_clock(words, self.events, which, f"a day from {self.figure(0)}")

    def figure(self, number: float) -> str:
        return clock_words((self.start + number) % 24)

    def expression(self, literals: Literals) -> str:
        return f"hour(start={self.start})" if self.start else "hour()"

    def sql(self, query: Sql) -> str:
        seconds = f"(local - {self.start * HOUR})" if self.start else "local"
        return f"({seconds} - floor({seconds} / {DAY}) * {DAY}) / {HOUR}"


class Weekday(Trigger, frozen=True, kw_only=True):
    """The local day of the week, in whole days since the day `start`, of which Monday is 0."""

    start: Annotated[int, Meta(ge=0, le=6)] = 0

    verb: ClassVar[str] = ""
    summaries: ClassVar[tuple[str, ...]] = "first", "last", "least", "most"

    @property
    def unit(self) -> Unit:
        return "weekday"

    def variants(self) -> list[Trigger]:
        return [replace(self, start=start) for start in range(7) if start != self.start]

    def number(self, registers: Registers) -> Number:
        return Number(column=registers.source(Source("weekday", start=self.start)))

    def _range(self, words: Words, comparisons: Sequence[Comparison]) -> str:
        days = [self.figure(n) for n in range(7) if all(one.passes(n) for one in comparisons)]
        if len(days) in (0, 7):
            return "on any day" if days else "on no day"
        return f"on {days[0]} to {days[-1]}" if len(days) > 3 else f"on {joined(days, 'or')}"

    def passing(self, words: Words, bound: str) -> str:
        return bound

    def measure(self, words: Words, which: str) -> str:
        return _on_the_clock(words, self.events, which, f"a week from {self.figure(0)}")

    def figure(self, number: float) -> str:
        return WEEKDAYS[(self.start + int(number)) % 7]

    def expression(self, literals: Literals) -> str:
        return f"weekday(start={literals.text(self.figure(0))})" if self.start else "weekday()"

    def sql(self, query: Sql) -> str:
        days = f"(floor(local / {DAY}) + {EPOCH_WEEKDAY - self.start + 7})"
        return f"{days} - floor({days} / 7) * 7"


class Wait(Trigger, frozen=True):
    """The time since the event before."""

    is_one_wait: ClassVar[bool] = True

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.latest(When()))

    def passing(self, words: Words, bound: str) -> str:
        return f"after a wait of {bound}" if bound else "after another event"

    def measure(self, words: Words, which: str) -> str:
        if which == "last":
            return f"the wait before the last {words.any_of(self.events)}"
        place = f"before {words.one_of(self.events)}" if self.events else "between events"
        return f"the {which} wait {place}"

    def expression(self, literals: Literals) -> str:
        return "wait()"

    def sql(self, query: Sql) -> str:
        return "time - lag(time) OVER earlier"


class Silence(Wait, frozen=True):
    """A wait for any event after `previous`, or after any. The one that is going on counts too."""

    summaries: ClassVar[tuple[str, ...]] = "most", "last"
    is_ongoing: ClassVar[bool] = True
    is_guard: ClassVar[bool] = False

    def pending(self, registers: Registers) -> int:
        if self.previous is None:
            return registers.latest(When())
        return registers.keep(LAST, TIME, When((self.previous,)), cleared_by=())

    def measure(self, words: Words, which: str) -> str:
        return "the current silence" if which == "last" else f"the {which} silence"

    def exceeding(self, bound: str, place: str, holds: bool) -> str:
        return f"{'a' if holds else 'no'} silence of {bound} {place}".rstrip()

    def expression(self, literals: Literals) -> str:
        return "silence()"

    def pending_sql(self, query: Sql) -> str:
        if self.previous is None:
            return "now - time"
        return f"CASE WHEN {query.is_event((self.previous,))} THEN now - time END"


class Age(Trigger, frozen=True):
    """The time since the case's first event, at any later one."""

    is_one_wait: ClassVar[bool] = True

    def number(self, registers: Registers) -> Number:
        return Number(TIME, registers.keep(FIRST, TIME, When()))

    def passing(self, words: Words, bound: str) -> str:
        return f"{_within(bound)} the case's start"

    def measure(self, words: Words, which: str) -> str:
        return _time_from("the case's start", words, self.events, which, "first")

    def expression(self, literals: Literals) -> str:
        return "age()"

    def sql(self, query: Sql) -> str:
        return "time - min(time) OVER earlier"


class Delay(Trigger, frozen=True, kw_only=True):
    """The time since the first, or the latest, earlier occurrence of the event `since`."""

    since: int
    latest: bool = False

    is_one_wait: ClassVar[bool] = True

    @property
    def reference(self) -> Codes:
        return (self.since,)

    def variants(self) -> list[Trigger]:
        return [replace(self, latest=not self.latest)]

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
        return _earlier(words, self.reference, self.events, self.latest)

    def expression(self, literals: Literals) -> str:
        return f"{'since' if self.latest else 'since_first'}({literals.event(self.since)})"

    def sql(self, query: Sql) -> str:
        start = f"CASE WHEN {query.is_event((self.since,))} THEN time END"
        return f"time - {'max' if self.latest else 'min'}({start}) OVER earlier"


class Span(Trigger, frozen=True, kw_only=True):
    """The time that the last `times` of `events` took, this one among them."""

    times: Annotated[int, Meta(ge=2, le=MOST_REPEATS)]

    verb: ClassVar[str] = "occurs"
    is_guard: ClassVar[bool] = False

    def variants(self) -> list[Trigger]:
        return [replace(self, times=times) for times in range(2, 11) if times != self.times]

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

    def expression(self, literals: Literals) -> str:
        return f"span({self.times})"

    def sql(self, query: Sql) -> str:
        alike = (
            f"PARTITION BY id, {query.is_event(self.events)}" if self.events else "PARTITION BY id"
        )
        return f"time - lag(time, {self.times - 1}) OVER ({alike} ORDER BY step)"


def range_words(comparisons: Sequence[Comparison], is_duration: bool) -> str:
    """Such as "over 2 days" or "between 3 and 7", of comparisons with thresholds."""
    size = duration_words if is_duration else number_words
    bounds = [one for one in tightest(comparisons) if one is not None]
    if [one.operator for one in bounds] == [">=", "<="]:
        low, high = (size(one.threshold) for one in bounds)
        return f"exactly {low}" if low == high else f"between {low} and {high}"
    return " but ".join(f"{_RELATIONS[one.operator]} {size(one.threshold)}" for one in bounds)


def _earlier(words: Words, since: Codes, events: Codes, latest: bool) -> str:
    """Such as "the latest `A`"."""
    is_own = not (since and events) or since[0] in events
    which = "first" if not latest else "previous" if is_own else "latest"
    return f"the {which} {words.any_of(since)}"


def _on_the_clock(words: Words, events: Codes, which: str, period: str) -> str:
    end = {"lowest": "earliest", "highest": "latest"}.get(which)
    if end is None:
        return f"the {which} {words.any_of(events)}"
    return f"the {words.any_of(events)} that is {end} in {period}"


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


AnyTrigger = Event | Value | Match | Hour | Weekday | Wait | Silence | Age | Delay | Span
