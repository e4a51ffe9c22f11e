"""The latches that are worth trying: a family is a few lines here."""

from collections.abc import Iterator
from itertools import islice, permutations, product

import numpy as np
from msgspec.structs import replace

from latchhmm.data.events import Events
from latchhmm.data.question import Question
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Keeps, Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.profile import MOST_OF_A_COLUMN, LogProfile
from latchhmm.latches.learner.shortlists import ends_of
from latchhmm.latches.learner.thresholds import round_durations
from latchhmm.latches.triggers import (
    Age,
    AnyTrigger,
    Delay,
    Event,
    Hour,
    Match,
    Silence,
    Span,
    Value,
    Wait,
    Weekday,
)

SUMMARIES: tuple[Keeps, ...] = "last", "first", "most", "least", "mean", "total"
REPEATS = 2, 3, 5, 10
_BUSY = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100  # events, whose span says how busy a stream is
# Stretches of the day and of the week begin here. A rule's revision then tries every other start.
_FIRST_HOURS = 0, 6, 12, 18
_FIRST_DAYS = 5, 0, 2, 4
_SAME, _DIFFERENT = Comparison(">=", 1.0), Comparison("<", 1.0)


class Candidates:
    def __init__(self, events: Events, question: Question) -> None:
        self.log = LogProfile(events, question)
        self.question = question

    def of_stage(self) -> Iterator[Latch]:
        question = self.question
        if question.judged == "stream":
            yield from (Latch(Event(), "ago", nth=n) for n in _BUSY)
        if self.log.is_recent:
            return
        # Where outcomes recur, the number of a case's events says how active it is.
        if not (question.recurs and question.judged == "every step"):
            yield Latch(Event())
        if question.uses_age:
            yield Latch(Event(), "first ago")

    def of_passing_time(self) -> Iterator[Latch]:
        """The age, and the silence so far."""
        yield from (Latch(Event(), "first ago"), Latch(Silence(), "last"))

    def of_one_event(self) -> Iterator[Latch]:
        """The plainest come first, and are kept where two hold the same."""
        log, question = self.log, self.question
        yield from (log.occurring(Event(events=(x,))) for x in log.common)
        if not log.is_recent:
            yield from (Latch(Event(), "last"), Latch(Event(), "first"))
            if question.in_silences:
                yield Latch(Silence(), "last")
        for value in log.values.values():
            yield from self._of_column(value)
        if not question.uses_time:
            return
        for x in log.described:
            yield from self._of_times(x)
        if log.is_recent:
            yield from map(log.occurring, log.clock_windows())
        else:
            yield from (Latch(Silence(), "most"), Latch(Wait(), "last"), Latch(Wait(), "mean"))
            yield from (Latch(one, keeps) for keeps in ("first", "last") for one in self._clocks())

    def of_the_clock(self) -> Iterator[Latch]:
        """Each event in a stretch of the day or the week. They are many, and want a shortlist."""
        log = self.log
        for x in log.described:
            if log.is_recent:
                yield from map(log.occurring, log.clock_windows((x,)))
            else:
                yield from (Latch(replace(one, events=(x,)), "least") for one in self._clocks())

    def of_matches(self) -> Iterator[Latch]:
        """An event whose value is, or is not, that of an earlier one. They want a shortlist too."""
        log = self.log
        columns = [name for name in log.carriers if name not in log.mixed]
        for name in columns:
            carriers = [x for x in log.ranked if x in log.carriers[name]]
            earlier = [*carriers] if log.is_recent else [None, *carriers]
            pairs = sorted(product(range(len(earlier)), range(len(carriers))), key=_both_ranks)
            for i, j in pairs[: settings.MOST_MATCHES // len(columns) + 1]:
                match = self._match(name, earlier[i], carriers[j])
                yield from (log.occurring(replace(match, only=one)) for one in (_SAME, _DIFFERENT))

    def of_neighbours(self, most: int) -> Iterator[Latch]:
        """The commonest pairs of events of which one directly follows the other."""
        log = self.log
        codes = log.events.codes.astype(np.int64)
        n_inputs = len(log.totals)
        within = log.owners[1:] == log.owners[:-1]
        pairs, counts = np.unique((codes[:-1] * n_inputs + codes[1:])[within], return_counts=True)
        order = np.argsort(-counts, kind="stable")[:most]
        for pair in pairs[order[counts[order] >= settings.LEAST_CASES]].tolist():
            yield log.occurring(Event(events=(pair % n_inputs,), previous=pair // n_inputs))

    def of_two_events(self, most: int) -> Iterator[Latch]:
        """As many as are affordable, beginning with the pairs of the events that say most."""
        ranked = self.log.ranked
        first, last = ends_of(self.log.events, ranked)
        follows = np.array([np.count_nonzero(row < last, axis=1) for row in first])
        follows = (follows >= settings.LEAST_CASES) | (self.question.judged == "stream")
        found = (
            latch
            for i, j in sorted(permutations(range(len(ranked)), 2), key=_both_ranks)
            if follows[i, j]
            for latch in self.of_pair(ranked[i], ranked[j], is_ordered=not follows[j, i])
        )
        n_steps = 0
        for latch in islice(found, most):
            n_steps += self.log.totals[latch.set_by.events[0]]
            if n_steps > settings.MOST_STEPS:
                return
            yield latch

    def of_pair(self, a: int, b: int, is_ordered: bool) -> Iterator[Latch]:
        """`b` comes after `a` in some cases and, if `is_ordered`, hardly ever before."""
        event = Event(events=(b,))
        delay = Delay(events=(b,), since=a, latest=True)
        if self.log.is_recent:
            yield from self.soon(delay)
            return
        either_repeats = self.log.repeats[a] or self.log.repeats[b]
        if not is_ordered:
            yield Latch(event, after=(a,))
            yield Latch(event, until=(a,))
            if either_repeats:
                yield Latch(event, cleared_by=(a,))
            for value in self.log.values_at((b,)):
                if not value.is_category:
                    yield Latch(value, "most", after=(a,))
        if self.question.uses_time:
            yield Latch(replace(delay, latest=False), "first")
            if either_repeats:
                yield from (Latch(delay, "least"), Latch(delay, "most"))

    def soon(self, trigger: Delay | Span) -> Iterator[Latch]:
        """In a stream, how long ago it was last within the look-back, or a part of that."""
        limits = (self.question.look_back or 0.0) / np.array([1, 3, 12])
        for limit in round_durations(0.7 * limits, limits).tolist():
            yield Latch(replace(trigger, only=Comparison("<=", limit)), "ago")

    def _match(self, column: str, since: int | None, x: int) -> Match:
        match = Match(events=(x,), column=column, since=since)
        if since is None or self.question.look_back is None:
            return match
        lately = Delay(since=since, latest=True, only=Comparison("<=", self.question.look_back))
        return replace(match, also=(lately,))

    def _clocks(self) -> Iterator[AnyTrigger]:
        if self.question.uses_clock:
            yield from (Hour(start=hour) for hour in _FIRST_HOURS)
        if self.question.uses_weekday:
            yield from (Weekday(start=day) for day in _FIRST_DAYS)

    def _of_times(self, x: int) -> Iterator[Latch]:
        at = (x,)
        repeats = REPEATS if self.log.repeats[x] else ()
        if self.log.is_recent:
            yield from (Latch(Event(events=at), "ago", nth=n) for n in repeats)
            return
        yield Latch(Age(events=at), "first")
        yield Latch(Event(events=at), "ago")
        yield Latch(Silence(previous=x), "most")
        yield Latch(Wait(events=at), "most")
        yield from (Latch(Span(events=at, times=n), "least") for n in repeats[:3])
        if self.question.has_stage:
            nths = repeats if self.question.recurs else repeats[1:2]
            yield from (Latch(Event(events=at), "ago", nth=n) for n in nths)

    def _of_column(self, anywhere: Value) -> Iterator[Latch]:
        log, name = self.log, anywhere.column
        # A stream's next event must bring it again, since the monitor forgets an idle stream.
        is_at_hand = not (log.is_recent and np.isnan(log.events.columns[name].values).any())
        if name not in log.carriers and is_at_hand:
            yield Latch(replace(anywhere, is_attribute=True), "last")
            return
        carriers = log.carriers.get(name, ())
        at_each = [replace(anywhere, events=(x,)) for x in log.described if x in carriers]
        if anywhere.is_category:
            yield from map(log.occurring, log.narrowed(anywhere))
            if not log.is_recent:
                yield from (Latch(one, "last") for one in [anywhere, *at_each[:MOST_OF_A_COLUMN]])
                yield Latch(anywhere, "first")
            return
        if name in log.mixed:
            triggers = at_each
        elif len(at_each) == 1 and not log.is_recent:
            triggers = [anywhere]
        else:
            triggers = [anywhere, *at_each]
        for trigger in triggers:
            if log.is_recent:
                yield from map(log.occurring, log.narrowed(trigger))
            elif trigger.events and not log.repeats[trigger.events[0]]:
                yield Latch(trigger, "last")
            else:
                yield from (Latch(trigger, keeps) for keeps in SUMMARIES)


def _both_ranks(pair: tuple[int, int]) -> int:
    return (pair[0] + 1) * (pair[1] + 1)
