"""What a log offers a latch: its events, which of them bring which columns, and usual values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from latchhmm.data.events import UTC_OFFSET, Events
from latchhmm.data.question import Question
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.thresholds import round_numbers
from latchhmm.latches.registers import Codes
from latchhmm.latches.triggers import AnyTrigger, Hour, Value, Weekday

MOST_OF_A_COLUMN = 24  # categories that get a count, and events that get a category
_MIXED = 0.1  # of the variance, left once the event is known


class LogProfile:
    """In a stream with a look-back (`is_recent`) every latch but an attribute's holds how long
    ago something was. Older things then stop counting by themselves, and the monitor need keep no
    window of events."""

    def __init__(self, events: Events, question: Question) -> None:
        self.events = events
        self.question = question
        self.is_recent = question.look_back is not None
        self.owners = events.owners
        n_inputs = len(events.symbols)
        self.totals = np.bincount(events.codes, minlength=n_inputs)
        pairs = np.sort(self.owners * n_inputs + events.codes)  # `np.unique` is far slower.
        n_holders = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % n_inputs, None, n_inputs)
        self.repeats = self.totals >= n_holders + settings.LEAST_CASES  # (inputs,) within cases
        by_total = np.argsort(-self.totals, kind="stable")[: np.count_nonzero(self.totals)]
        self.common: list[int] = by_total[: settings.MOST_COUNTED].tolist()
        frequent = [x for x in self.common if self.totals[x] >= settings.LEAST_CASES]
        self.described = frequent[: settings.MOST_DESCRIBED]
        self.ranked = self.common  # Once `rank` is called, those that say most come first.
        # The columns whose values may be compared with a constant, which ids may not.
        self.values = {
            name: Value(column=name, is_category=column.categories is not None)
            for name, column in events.columns.items()
            if name != UTC_OFFSET and name not in question.id_columns
        }
        self._narrowed: dict[Value, list[Value]] = {}

    def rank(self, telling: Iterable[Latch]) -> None:
        named = (x for latch in telling for x in latch.events)
        self.ranked = list(dict.fromkeys([*named, *self.common]))[: settings.MOST_DESCRIBED]

    def occurring(self, trigger: AnyTrigger) -> Latch:
        return Latch(trigger, "ago" if self.is_recent else "count")

    @cached_property
    def carriers(self) -> dict[str, set[int]]:
        """The events that have a value in each column. A case's attribute is not among them."""
        found = {}
        for name in *self.values, *self.question.id_columns:
            if name not in self.events.columns:
                continue
            known = np.flatnonzero(~np.isnan(self.events.columns[name].values))
            is_at_start = (known == self.events.offsets[self.owners[known]]).any()
            if not is_at_start or self.events.varying(name).any():
                counts = np.bincount(self.events.codes[known])
                found[name] = set(np.flatnonzero(counts >= settings.LEAST_CASES).tolist())
        return found

    @cached_property
    def mixed(self) -> set[str]:
        """The columns of numbers in which each event seems to have a unit of its own."""
        numbers = (name for name, value in self.values.items() if not value.is_category)
        return {name for name in numbers if name in self.carriers and self._is_mixed(name)}

    def values_at(self, events: Codes) -> Iterator[Value]:
        """The values that the first of these events brings."""
        for name, value in self.values.items():
            if events[0] in self.carriers.get(name, ()):
                yield replace(value, events=events)

    def narrowed(self, trigger: Value) -> list[Value]:
        """To each of its commonest categories, or to its high or its low numbers."""
        if trigger not in self._narrowed:
            values, categories = self.events.columns[trigger.column]
            if trigger.events:
                values = values[np.isin(self.events.codes, trigger.events)]
            values = values[~np.isnan(values)]
            tests = _extremes(values) if categories is None else _commonest(values, categories)
            self._narrowed[trigger] = [replace(trigger, only=only) for only in tests]
        return self._narrowed[trigger]

    def clock_windows(self, events: Codes = ()) -> Iterator[AnyTrigger]:
        """Each quarter of the day, the weekend and the working week."""
        if self.question.uses_clock:
            for start in 0, 6, 12, 18:
                yield Hour(events=events, start=start, only=Comparison("<", 6.0))
        if self.question.uses_weekday:
            for start, n_days in (5, 2.0), (0, 5.0):
                yield Weekday(events=events, start=start, only=Comparison("<", n_days))

    def _is_mixed(self, name: str) -> bool:
        values = self.events.columns[name].values
        known = ~np.isnan(values)
        codes = self.events.codes[known]
        sizes = np.log1p(abs(values[known]))
        means = np.bincount(codes, sizes) / np.maximum(np.bincount(codes), 1)
        return bool(len(sizes) and (sizes - means[codes]).var() < _MIXED * sizes.var())


def _commonest(codes: np.ndarray, categories: Sequence[str]) -> Iterator[Comparison]:
    counts = np.bincount(codes.astype(np.int64))
    for code in np.argsort(-counts, kind="stable")[:MOST_OF_A_COLUMN].tolist():
        if counts[code]:
            yield Comparison("in", among=(categories[code],))


def _extremes(numbers: np.ndarray) -> Iterator[Comparison]:
    if not len(numbers):
        return
    for share in 0.01, 0.1, 0.3:
        for operator, middle in (">", 1 - share), ("<", share):
            low, high = np.quantile(numbers, [[middle - share / 3], [middle + share / 3]])
            yield Comparison(operator, float(round_numbers(low, high)[0]))  # type: ignore[arg-type]
