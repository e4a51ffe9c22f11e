"""How the 1% chance of a false finding is shared among all the rules that a search could try.

This is Bonferroni's bound with weights. The plainest rules are the fewest, and get the most. It
depends on the log's events and columns, and never on its outcomes.
"""

import math
from functools import cached_property

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Events
from latchhmm.data.question import Question
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Keeps, Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event, Trigger

# The shares of the families, which sum to 1.
_OCCURRENCES = 0.4  # how often one event came
_COLUMNS = 0.22  # the last value in a column
_SUMMARIES = 0.18  # any other latch of one event, one column or both
_CLOCK = 0.04  # the hour or the weekday of any event
_RELATIONS = 0.08  # latches of several events, and the states of blocks
_CONJUNCTIONS = 0.08

_FORMS = 6  # of a latch: its first, last or mean value, say; or before, after and since an event
# Neighbouring thresholds pick nearly the same cases. They are worth this many independent tests.
_THRESHOLDS, _COUNTS, _PARTS_OF_A_WEEK = 15, 4, 10
_AT_LEAST_ONCE = 0.75  # of a count's share


class Multiplicity:
    def __init__(self, events: Events, question: Question) -> None:
        self._events, self._question = events, question
        self._columns = {name: one for name, one in events.columns.items() if name != UTC_OFFSET}
        self._n_values: dict[str, int] = {}
        self._n_events = max(len(events.symbols), 1)
        self._n_described = min(self._n_events, settings.MOST_DESCRIBED)

    def of_rule(self, rule: Rule) -> float:
        """Its share of the chance."""
        shares = [self.of_test(test) for test in rule.tests]
        if len(shares) == 1:
            return shares[0]
        return _CONJUNCTIONS * math.factorial(len(shares)) * math.prod(shares)

    def of_test(self, test: Test) -> float:
        latch = test.latch
        guards = math.prod(self._n_choices(part, part.only) for part in latch.set_by.parts)
        return self._of_latch(latch) * self._of_comparison(test) / guards

    def of_states(self, n_named: int, n_states: int) -> float:
        """For one of a block's states, where the block names so many events."""
        if n_named <= 1:
            return _OCCURRENCES * _AT_LEAST_ONCE / self._n_events
        return _RELATIONS / n_states * math.exp(-n_named * math.log(2 * self._n_described))

    def _of_latch(self, latch: Latch) -> float:
        n_events, n_columns = len(latch.events), len(latch.columns)
        n_guards = len(latch.set_by.also)
        if n_events > 1 or n_guards:
            choices = self._n_described**n_events * (len(self._columns) + 2) ** (
                n_columns + n_guards
            )
            return _RELATIONS / (_FORMS * choices)
        if n_events and latch == Latch(Event(events=latch.events), self._occurring):
            return _OCCURRENCES / self._n_events
        if n_columns and not n_events and latch.keeps == "last":
            return _COLUMNS / len(self._columns)
        if latch.uses_clock and not n_events:
            return _CLOCK / _FORMS
        return _SUMMARIES / self._n_summaries

    @property
    def _occurring(self) -> Keeps:
        return "count" if self._question.look_back is None else "ago"

    @cached_property
    def _n_summaries(self) -> int:
        """Of the times of each event, and of each column at each event that has it."""
        subjects = 1 + (self._n_described if self._question.uses_time else 0)
        for values, _ in self._columns.values():
            subjects += min(
                len(np.unique(self._events.codes[~np.isnan(values)])), self._n_described
            )
        return _FORMS * subjects

    def _of_comparison(self, test: Test) -> float:
        comparison = test.comparison
        if test.latch.unit == "count":
            is_once = comparison.threshold <= 1
            return _AT_LEAST_ONCE if is_once else (1 - _AT_LEAST_ONCE) / _COUNTS
        if test.latch.is_timed and comparison.has_threshold:
            return 1 / _THRESHOLDS
        return 1 / self._n_choices(test.latch.set_by, comparison)

    def _n_choices(self, trigger: Trigger, comparison: Comparison | None) -> float:
        """The tests of the trigger's number that are like this one."""
        if comparison is None or comparison.operator == "known":
            return 1
        if trigger.unit in ("hour", "weekday"):
            return _PARTS_OF_A_WEEK
        name = trigger.column_read or ""
        column = self._columns.get(name)
        if comparison.has_threshold:
            if column is None:
                return _THRESHOLDS
            if name not in self._n_values:
                known = column.values[~np.isnan(column.values)]
                self._n_values[name] = len(np.unique(known[:10_000]))
            return min(max(self._n_values[name] - 1, 1), _THRESHOLDS)
        n_names = self._n_events if column is None else len(column.categories or ())
        n_names = min(max(n_names, len(comparison.among)), settings.MOST_CATEGORIES)
        if n_names <= 2:
            return 1
        n_listed = max(min(len(comparison.among), n_names - len(comparison.among)), 1)
        return math.comb(n_names, n_listed) * 2 ** (n_listed - 1)
