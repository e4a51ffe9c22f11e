"""The latches that are worth trying: a family is a few lines here."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, permutations

import numpy as np
from msgspec.structs import replace

from latchhmm.data.events import Column, Events
from latchhmm.data.question import Question
from latchhmm.latches.latch import Keeps, Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.orders import ends_of
from latchhmm.latches.learner.thresholds import round_durations, round_numbers
from latchhmm.latches.triggers import (
    Age,
    AnyTrigger,
    Comparison,
    Delay,
    Event,
    Silence,
    Span,
    Value,
    Wait,
)

_SUMMARIES: tuple[Keeps, ...] = "last", "first", "most", "least", "mean", "total"
_MIXED = 0.1  # of the variance, left once the event is known
_REPEATS = 2, 3, 5, 10
_BUSY = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100  # events, whose span says how busy a stream is
_MOST_OF_A_COLUMN = 24  # categories that get a count, and events that get a category


class Candidates:
    """In a stream with a look-back every latch holds how long ago something was. Older things
    then stop counting by themselves, and the monitor need keep no window of events."""

    def __init__(self, events: Events, question: Question) -> None:
        self.events, self.question = events, question
        self.is_recent = question.look_back is not None
        self._owners, n_inputs = events.owners, len(events.symbols)
        self.totals = np.bincount(events.codes, minlength=n_inputs)
        pairs = np.unique(self._owners * n_inputs + events.codes)
        self._holders = np.bincount(pairs % n_inputs, minlength=n_inputs)
        self._repeats = self.totals >= self._holders + settings.LEAST_CASES
        ranked = np.argsort(-self.totals, kind="stable")[: np.count_nonzero(self.totals)]
        self.common: list[int] = ranked[: settings.MOST_COUNTED].tolist()
        self._narrower: dict[Value, list[Value]] = {}
        self.ranked = self.common  # Once `rank` is called, those that say most come first.

    def rank(self, telling: Iterable[Latch]) -> None:
        named = (x for latch in telling for x in latch.events)
        self.ranked = list(dict.fromkeys([*named, *self.common]))[: settings.MOST_DESCRIBED]

    def of_stage(self) -> Iterator[Latch]:
        if self.question.judged == "stream":
            yield from (Latch(Event(), "ago", nth=n) for n in _BUSY)
        if not self.is_recent:
            yield Latch(Event())
            yield from [Latch(Event(), "first ago")] * self.question.uses_time

    def of_one_event(self) -> Iterator[Latch]:
        """The plainest come first, and are kept where two hold the same."""
        yield from (self._occurring(Event(events=(x,))) for x in self.common)
        yield from [Latch(Event(), "last"), Latch(Event(), "first")] * (not self.is_recent)
        described = [x for x in self.common if self.totals[x] >= settings.LEAST_CASES]
        del described[settings.MOST_DESCRIBED :]
        for name, column in self.events.columns.items():
            yield from self._of_column(name, column, described)
        for x in described if self.question.uses_time else ():
            yield from self._of_times(x)
        if self.question.uses_time and not self.is_recent:
            yield from (Latch(Silence(), "most"), Latch(Wait(), "last"), Latch(Wait(), "mean"))

    def of_neighbours(self, most: int) -> Iterator[Latch]:
        """The commonest pairs of events of which one directly follows the other."""
        codes, n_inputs = self.events.codes.astype(np.int64), len(self.totals)
        within = self._owners[1:] == self._owners[:-1]
        pairs, counts = np.unique((codes[:-1] * n_inputs + codes[1:])[within], return_counts=True)
        order = np.argsort(-counts, kind="stable")[:most]
        for pair in pairs[order[counts[order] >= settings.LEAST_CASES]].tolist():
            yield self._occurring(Event(events=(pair % n_inputs,), previous=pair // n_inputs))

    def of_two_events(self, most: int) -> Iterator[Latch]:
        """As many as are affordable, beginning with the pairs of the events that say most."""
        ranked, steps = self.ranked, 0
        first, last = ends_of(self.events, ranked)
        follows = np.array([np.count_nonzero(row < last, axis=1) for row in first])
        follows = (follows >= settings.LEAST_CASES) | (self.question.judged == "stream")
        pairs = sorted(
            permutations(range(len(ranked)), 2), key=lambda ij: (ij[0] + 1) * (ij[1] + 1)
        )
        found = (
            latch
            for i, j in pairs
            if follows[i, j]
            for latch in self._of_pair(ranked[i], ranked[j], is_ordered=not follows[j, i])
        )
        for latch in islice(found, most):
            if (steps := steps + self.totals[latch.set_by.events[0]]) > settings.MOST_STEPS:
                return
            yield latch

    def near(self, latch: Latch) -> Iterator[Latch]:
        """Latches that differ from this one in a single part."""
        trigger = latch.set_by
        others = [x for x in self.ranked[: settings.MOST_NEIGHBOURS] if x not in latch.events]
        if isinstance(trigger, Span):
            yield from (replace(latch, set_by=replace(trigger, times=n)) for n in range(2, 11))
        if latch.keeps == "ago":
            yield from (replace(latch, nth=n) for n in range(1, 11))
        if trigger.only is not None and trigger.only.operator != "in":
            scaled = trigger.only.threshold * np.geomspace(0.4, 2.5, 21)
            rounded = round_durations if trigger.is_duration else round_numbers
            for threshold in np.unique(rounded(*np.sort([scaled / 1.05, scaled * 1.05], axis=0))):
                most = (trigger.is_duration and self.question.look_back) or np.inf
                only = replace(trigger.only, threshold=float(min(threshold, most)))
                yield replace(latch, set_by=replace(trigger, only=only))
        if not trigger.events:
            if trigger.only is not None and isinstance(trigger, Value):
                yield from (replace(latch, set_by=replace(trigger, events=(x,))) for x in others)
            return
        if trigger.previous is None and latch.keeps != "first ago":
            yield from self._with_a_value(latch)
        if self.is_recent:
            if trigger == Event(events=trigger.events):  # A burst, which may be over by now.
                yield from self._soon(Span(events=trigger.events, times=max(latch.nth, 2)))
            for x in others:
                yield from self._of_pair(x, trigger.events[0], is_ordered=False)
        elif isinstance(trigger, Delay):
            yield from (Latch(replace(trigger, latest=False), keeps) for keeps in ("first", "last"))
            yield from (Latch(replace(trigger, latest=True), keeps) for keeps in ("least", "most"))
        elif not isinstance(trigger, Span) and not latch.is_timed and trigger.previous is None:
            yield from _with_another_event(latch, others)
            if trigger.only and self.question.uses_time and latch == Latch(trigger):
                yield from (Latch(trigger, "ago", nth=n) for n in (1, *_REPEATS))

    def _with_a_value(self, latch: Latch) -> Iterator[Latch]:
        """The extremes of its event's numbers, and that event with certain values alone."""
        own, keeps = latch.set_by, latch.keeps if latch.keeps == "ago" else "count"
        for name, (_, categories) in self.events.columns.items():
            is_open = isinstance(own, Event) or (isinstance(own, Value) and own.column == name)
            if not (is_open and own.events[0] in (self._carriers[name] or ())):
                continue
            trigger = Value(events=own.events, column=name, is_category=categories is not None)
            if categories is None and latch.keeps == "count" and not latch.cleared_by:
                yield from (replace(latch, set_by=trigger, keeps=k) for k in ("most", "least"))
            yield from (replace(latch, set_by=x, keeps=keeps) for x in self._narrowed(trigger))

    def _narrowed(self, trigger: Value) -> list[Value]:
        """To each of its commonest categories, or to its high or its low numbers."""
        if trigger not in self._narrower:
            values, categories = self.events.columns[trigger.column]
            if trigger.events:
                values = values[np.isin(self.events.codes, trigger.events)]
            values = values[~np.isnan(values)]
            tests = _extremes(values) if categories is None else _commonest(values, categories)
            self._narrower[trigger] = [replace(trigger, only=only) for only in tests]
        return self._narrower[trigger]

    def _occurring(self, trigger: AnyTrigger) -> Latch:
        return Latch(trigger, "ago" if self.is_recent else "count")

    def _of_times(self, x: int) -> Iterator[Latch]:
        at, repeats = (x,), [n for n in _REPEATS if self._repeats[x]]
        if self.is_recent:
            yield from (Latch(Event(events=at), "ago", nth=n) for n in repeats)
            return
        yield Latch(Age(events=at), "first")
        yield Latch(Event(events=at), "ago")
        yield Latch(Silence(previous=x), "most")
        yield Latch(Wait(events=at), "most")
        yield from (Latch(Span(events=at, times=n), "least") for n in repeats[:3])
        if self.question.has_stage:
            yield from (Latch(Event(events=at), "ago", nth=n) for n in repeats[1:2])

    def _of_column(self, name: str, column: Column, described: list[int]) -> Iterator[Latch]:
        values, categories = column
        anywhere = Value(column=name, is_category=categories is not None)
        carriers = self._carriers[name]
        if carriers is None and not self.is_recent:
            yield Latch(replace(anywhere, is_attribute=True), "last")
            return
        at = [replace(anywhere, events=(x,)) for x in described if x in (carriers or ())]
        if categories is not None:
            yield from map(self._occurring, self._narrowed(anywhere))
            if not self.is_recent:
                yield from (Latch(one, "last") for one in [anywhere, *at[:_MOST_OF_A_COLUMN]])
                yield Latch(anywhere, "first")
        elif self.is_recent:
            for trigger in at if self._is_mixed(values) else [anywhere, *at]:
                yield from map(self._occurring, self._narrowed(trigger))
        else:
            for trigger in (
                at if self._is_mixed(values) else [anywhere, *at[: len(at) * (len(at) > 1)]]
            ):
                is_single = trigger.events and not self._repeats[trigger.events[0]]
                yield from (Latch(trigger, keeps) for keeps in _SUMMARIES[: 1 if is_single else 6])

    def _is_mixed(self, values: np.ndarray) -> bool:
        """Whether the event says most of what a number is, as where each has its own unit."""
        known = ~np.isnan(values)
        codes, sizes = self.events.codes[known], np.log1p(abs(values[known]))
        means = np.bincount(codes, sizes) / np.maximum(np.bincount(codes), 1)
        return bool(len(sizes) and (sizes - means[codes]).var() < _MIXED * sizes.var())

    def _of_pair(self, a: int, b: int, is_ordered: bool) -> Iterator[Latch]:
        """`b` comes after `a` in some cases and, if `is_ordered`, hardly ever before."""
        event, delay = Event(events=(b,)), Delay(events=(b,), since=a, latest=True)
        if self.is_recent:
            yield from self._soon(delay)
            return
        if not is_ordered:
            yield Latch(event, after=(a,))
            yield Latch(event, until=(a,))
            yield from [Latch(event, cleared_by=(a,))] * bool(self._repeats[[a, b]].any())
            for name, carriers in self._carriers.items():
                if b in (carriers or ()) and self.events.columns[name].categories is None:
                    yield Latch(Value(events=(b,), column=name), "most", after=(a,))
        if self.question.uses_time:
            yield Latch(replace(delay, latest=False), "first")
            if self._repeats[[a, b]].any():
                yield from (Latch(delay, "least"), Latch(delay, "most"))

    def _soon(self, trigger: Delay | Span) -> Iterator[Latch]:
        """In a stream, how long ago it was last within the look-back, or a part of that."""
        limits = (self.question.look_back or 0.0) / np.array([1, 3, 12])
        for limit in round_durations(0.7 * limits, limits).tolist():
            yield Latch(replace(trigger, only=Comparison("<=", limit)), "ago")

    @cached_property
    def _carriers(self) -> dict[str, set[int] | None]:
        """The events that have a value in each column; None where it is a case's attribute."""
        found: dict[str, set[int] | None] = {}
        for name, (values, _) in self.events.columns.items():
            known = np.flatnonzero(~np.isnan(values))
            differs = (np.diff(self._owners[known]) == 0) & (np.diff(values[known]) != 0)
            counts = np.bincount(self.events.codes[known])
            carriers = set(np.flatnonzero(counts >= settings.LEAST_CASES).tolist())
            is_early = (known == self.events.offsets[self._owners[known]]).any()
            found[name] = carriers if differs.any() or not is_early else None
        return found


def _commonest(codes: np.ndarray, categories: Sequence[str]) -> Iterator[Comparison]:
    counts = np.bincount(codes.astype(np.int64))
    for code in np.argsort(-counts, kind="stable")[:_MOST_OF_A_COLUMN].tolist():
        yield from [Comparison("in", among=(categories[code],))] * bool(counts[code])


def _extremes(numbers: np.ndarray) -> Iterator[Comparison]:
    for share in (0.01, 0.1, 0.3) if len(numbers) else ():
        for operator, middle in (">", 1 - share), ("<", share):
            low, high = np.quantile(numbers, [[middle - share / 3], [middle + share / 3]])
            yield Comparison(operator, float(round_numbers(low, high)[0]))  # type: ignore[arg-type]


def _with_another_event(latch: Latch, others: Sequence[int]) -> Iterator[Latch]:
    """Each variant still reads as one clause."""
    trigger, is_count = latch.set_by, latch.keeps == "count"
    if latch.unit == "number":
        yield from (replace(latch, keeps=keeps) for keeps in _SUMMARIES)
    for x in others:
        if not latch.cleared_by:
            yield replace(latch, after=(x,))
        if is_count and not latch.cleared_by:
            yield replace(latch, until=tuple(sorted((*latch.until, x))))
        if is_count and not (latch.after or latch.until):
            yield replace(latch, cleared_by=tuple(sorted((*latch.cleared_by, x))))
        if is_count and isinstance(trigger, Event) and len(trigger.events) < 4:
            yield replace(latch, set_by=Event(events=tuple(sorted((*trigger.events, x)))))
