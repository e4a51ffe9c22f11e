"""Which cases break which invariants, found by the one step that all latches take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.discover.invariants.base import Invariant
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.rules import Rule

_BATCH_CELLS = 1 << 20


class Breaches(NamedTuple):
    """Each array is (breaches,), in order of moment."""

    moment: np.ndarray
    rule: np.ndarray
    held: np.ndarray  # what the latch of the rule's first test holds

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(*(array[kept] for array in self))


class Checker:
    def __init__(self, rules: Sequence[Rule], n_inputs: int) -> None:
        self._rule_set = RuleSet(rules, n_inputs)
        self._latch_of = np.array([self._rule_set.position[r.tests[0].latch] for r in rules], int)

    def at(self, moments: Moments) -> Breaches:
        return Breaches(*map(np.concatenate, zip(*self._batches(moments), strict=True)))

    def at_end(self, events: Events) -> Breaches:
        return self.at(Moments.at_end(events))

    def _batches(self, moments: Moments) -> Iterator[Breaches]:
        for rows in moments.batches(len(self._latch_of) + 1, _BATCH_CELLS):
            held = self._rule_set.latches.at(moments.between(rows))
            moment, rule = np.divmod(
                np.flatnonzero(self._rule_set.holding(held)), len(self._latch_of)
            )
            yield Breaches(moment + rows.start, rule, held[moment, self._latch_of[rule]])


def settled(
    breaches: Breaches, invariants: Sequence[Invariant], is_over: np.ndarray, silence: np.ndarray
) -> Breaches:
    """Less those that a running case may yet mend."""
    needs_end = np.array([one.needs_end for one in invariants], bool)
    deadlines = np.array([np.inf if one.deadline is None else one.deadline for one in invariants])
    is_late = silence[breaches.moment].round(6) > deadlines[breaches.rule]
    return breaches.where(~needs_end[breaches.rule] | is_over[breaches.moment] | is_late)
