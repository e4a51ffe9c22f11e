"""Many independent races, each between two events, that add up, as the votes of a committee do.

A race takes two rules, "A before any B" and "B before any A", since neither event need occur. The
second says little until all the other races are known, and by then the greedy search has patched
its model with rules that only resemble it.
"""

from collections.abc import Iterator

from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings, strong
from latchhmm.latches.learner.ensemble import Ensemble
from latchhmm.latches.learner.search import RuleSearch
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event

LEAST_RACES = 4  # An exact block holds fewer.


def races_of(ensemble: Ensemble) -> list[tuple[int, ...]]:
    """The pairs of events whose order is a rule by itself."""
    latches = (rule.terms[0].test.latch for rule in ensemble.own if len(rule.terms) == 1)
    orders = (one.events for one in latches if len(one.events) == 2 and one == _first(*one.events))
    return list(dict.fromkeys(tuple(sorted(pair)) for pair in orders))


def of_races_alone(bare: Ensemble, races: list[tuple[int, ...]], search: RuleSearch) -> Ensemble:
    """With both sides of these races, and of any that show beside them, as far as they pay."""
    ensemble = _with_both_sides(bare, races, search)
    further = races_of(search.grow(ensemble))
    if set(further) - set(races):
        ensemble = _with_both_sides(bare, further, search)
    return ensemble


def _with_both_sides(bare: Ensemble, races: list[tuple[int, ...]], search: RuleSearch) -> Ensemble:
    ensemble = bare
    for rule in search.conjunctions(list(_sides(races))):
        if ensemble.limits.allow([*ensemble.strong, rule]):
            ensemble = ensemble.inserted(len(ensemble.strong), rule, settings.LEAST_RIDGE)
    return strong.pruned(ensemble.refitted(), 1.0)


def _sides(races: list[tuple[int, ...]]) -> Iterator[Rule]:
    for a, b in races:
        for latch in _first(a, b), _first(b, a):
            yield Rule((Test(latch, Comparison(">=", 1.0)),))


def _first(a: int, b: int) -> Latch:
    return Latch(Event(events=(a,)), until=(b,))
