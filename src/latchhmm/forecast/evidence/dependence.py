"""The ways in which a log's moments may depend on one another, for a test to allow for."""

from functools import cached_property

import numpy as np

from latchhmm.data.events import UTC_OFFSET
from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.contrast import Stretches, Units, dense

_DAY = 86_400
_WEEK = 7 * _DAY
_CASES_IN_A_STRETCH = 20  # Comparing only these costs a twentieth of the evidence.
_MOST_PERIODS, _LEAST_IN_A_PERIOD = 8, 200  # cases
_CALENDAR_UNITS = 50
# With fewer values, a number is taken to name kinds of case, and no customers or machines.
_FEWEST_TESTED_VALUES, _FEWEST_VALUES = 8, 20
_APART = 0.8  # of the variance of the classes
_LEAST_SHARING = 2  # cases for each value


class Dependence:
    """Arrays are (moments,)."""

    def __init__(self, examples: Examples) -> None:
        self._examples, self._moments = examples, examples.moments
        self._question = examples.question
        self._is_stream = examples.question.judged == "stream"

    @cached_property
    def cases(self) -> np.ndarray:
        """Moments that may well share one outcome: a group's, or in a stream a horizon's."""
        if self._is_stream and self._question.horizon and self._moments.now is not None:
            return dense(self._moments.now // self._question.horizon)
        return dense(self._examples.groups)

    @cached_property
    def owners(self) -> list[Units]:
        """What several cases belong to: a --group, or the value of a number that never changes in a
        case and that many share, as a customer's credit limit. In a stream, its stretch of time."""
        examples, found = self._examples, []
        if examples.units is not None:
            found.append(Units(dense(examples.units)))
        if self._is_stream:
            found.append(Units(dense(examples.groups)))
        for values in self._attributes.values():
            units = self.sharing(values, _FEWEST_VALUES)
            if units is not None and _effective_number(units) >= _FEWEST_TESTED_VALUES:
                found.append(units)
        return found

    @cached_property
    def units(self) -> list[Units]:
        """Those, and the moments that may share a part of their outcome."""
        found, moments, horizon = [*self.owners], self._moments, self._question.horizon
        if self._is_stream:
            if (streams := dense(moments.case)).max() >= _FEWEST_VALUES:
                found.append(Units(streams))
        elif self._question.has_stage and self._starts is not None and moments.now is not None:
            found += self.calendar
            if horizon:
                blocks = dense(np.nan_to_num(moments.now) // horizon)
                found.append(Units(dense(self.cases * (blocks.max() + 1) + blocks)))
        return found

    @cached_property
    def calendar(self) -> list[Units]:
        """Equal lengths of the log's time, where its cases start at different times."""
        if self._times is None or self.stretches is None:
            return []
        since = self._times - self._times.min()
        return [Units(dense(since * _CALENDAR_UNITS // since.max()))]

    @cached_property
    def days(self) -> list[Units]:
        """Cases of one weekday, or of one hour, are evidence of it only if they span many days."""
        return [] if self._times is None else [Units(dense(self._times // _DAY))]

    @cached_property
    def stretches(self) -> Stretches | None:
        """A few cases each, in the order of their starts. They share any trend, or a bad week."""
        if self._is_stream or self._starts is None:
            return None
        starts = self._starts[self._first_of_case]
        # None lies across two periods, whose different levels would show within it.
        periods = (np.arange(1, len(self.periods) + 1) @ self.periods)[self._first_of_case]
        long, short = (
            dense(
                np.searchsorted(np.sort(starts)[size : -size // 2 : size], starts, "right")
                + periods
            )
            for size in (_CASES_IN_A_STRETCH, 2)
        )
        return Stretches(long[self.cases], short[self.cases]) if long.any() else None

    @property
    def are_classes_apart(self) -> bool:
        """Whether nearly every stretch has one class alone, which leaves nothing to compare."""
        if self.stretches is None or not self._examples.classes:
            return False
        targets, stretches = self._examples.targets, self.stretches.long
        is_usual = targets == np.bincount(targets).argmax()
        shares = np.bincount(stretches, is_usual) / np.bincount(stretches)
        return bool(np.var(shares[stretches]) > _APART * np.var(is_usual))

    @cached_property
    def periods(self) -> np.ndarray:
        """(periods - 1, moments) bool: long ones, of whole weeks where the log has many."""
        times = self._moments.now if self._is_stream else self._starts
        n_periods = (
            _MOST_PERIODS if self._is_stream else (self.cases.max() + 1) // _LEAST_IN_A_PERIOD
        )
        n_periods = min(n_periods, _MOST_PERIODS)
        if times is None or n_periods < 2:
            return np.zeros((0, len(self._moments)), bool)
        edges = np.quantile(times, np.arange(1, n_periods) / n_periods)
        if self._question.uses_clock:
            cycle = _WEEK if self._question.uses_weekday else _DAY
            edges = times.min() + ((edges - times.min()) / cycle).round() * cycle
        period = dense(np.searchsorted(edges, times, "right"))
        return period == np.arange(1, period.max() + 1)[:, None]

    def of_column(self, name: str) -> Units | None:
        """For a rule that tests it, if it is a number that never changes in a case."""
        return self.sharing(self._attributes[name]) if name in self._attributes else None

    def sharing(self, numbers: np.ndarray, fewest: int = _FEWEST_TESTED_VALUES) -> Units | None:
        """The moments of each value, if many cases share those. A case with none is its own."""
        is_known = np.isfinite(numbers)
        value, cases = dense(numbers[is_known]), self.cases[is_known]
        n_values = int(value.max(initial=-1)) + 1
        if n_values < fewest:
            return None
        if len(np.unique(cases * n_values + value)) < _LEAST_SHARING * n_values:
            return None
        keys, rank = self.cases + n_values, np.full(len(numbers), 0.5)
        keys[is_known] = value
        sizes = np.bincount(value)
        rank[is_known] = (np.cumsum(sizes) - sizes / 2)[value] / len(value)
        return Units(dense(keys), rank)

    @cached_property
    def _first_of_case(self) -> np.ndarray:
        return np.unique(self.cases, return_index=True)[1]

    @cached_property
    def _times(self) -> np.ndarray | None:
        now = self._moments.now
        return np.nan_to_num(now) if self._question.has_stage and now is not None else self._starts

    @cached_property
    def _starts(self) -> np.ndarray | None:
        events = self._moments.events
        if events.times is None:
            return None
        return np.nan_to_num(np.append(events.times, 0.0)[events.offsets[self._moments.case]])

    @cached_property
    def _attributes(self) -> dict[str, np.ndarray]:
        """The columns of numbers that have at most one value in each case."""
        events, found = self._moments.events, {}
        owners = events.owners if events.columns else None
        for name, (values, categories) in events.columns.items():
            if categories is None and name != UTC_OFFSET and owners is not None:
                known = np.flatnonzero(~np.isnan(values))
                by_case = np.full(len(events), np.nan)
                by_case[owners[known]] = values[known]
                if (by_case[owners[known]] == values[known]).all():
                    found[name] = by_case[self._moments.case]
        return found


def _effective_number(units: Units) -> float:
    """Few where most cases have one of a few values, as with kinds of case."""
    sizes = np.bincount(units.of)
    return float(sizes.sum() ** 2 / (sizes @ sizes))
