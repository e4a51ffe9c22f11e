"""Words for a state that holds by degrees: the short condition that follows it most closely.

Such a state has no exact words. A surrogate is fitted to it on training cases, and is then counted
as it is written, so that a reader who checks a rule against the log finds the same figures.
"""

from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.latches.blocks.graph import StateGraph
from latchhmm.latches.blocks.matching import Matcher
from latchhmm.latches.language.conditions import Occurrence, Occurs

Tests = tuple[Occurs, ...]

_MOST_DRIVERS = 16  # of each edge
_MOST_PAIRED = 5
_REPEATS = (1, 2, 3, 5, 10, 20, 50)
_MOST_CHANGES = 6
_WORTH_A_WORD = 0.02  # of correlation
_MOST_STEPS = 100


class Surrogate(NamedTuple):
    tests: Tests
    likeness: float  # its correlation with the state's probability
    counts: np.ndarray  # (classes,) measured cases that pass the tests


def tests_to_json(tests: Tests) -> list[Any]:
    return [
        [test.holds, [[list(s.events), list(s.unless), s.times] for s in test.occurrence.chain]]
        for test in tests
    ]


def tests_from_json(stored: Any, n_inputs: int) -> Tests:
    tests = []
    try:
        for holds, steps in stored:
            after: tuple[Occurrence, ...] = ()
            for events, unless, times in steps:
                known = all(type(x) is int and 0 <= x < n_inputs for x in events + unless)
                if not (known and events and type(times) is int and 0 < times < 1e6):
                    raise ValueError
                after = (Occurrence(tuple(events), after, tuple(unless), times=times),)
            if not isinstance(holds, bool) or not 0 < len(steps) <= _MOST_STEPS:
                raise ValueError
            tests.append(Occurs(after[0], holds))
    except (TypeError, ValueError):
        tests = []
    if not tests:
        raise InputError("a surrogate's tests are malformed")
    return tuple(tests)


class SurrogateSearch:
    def __init__(self, graph: StateGraph, matcher: Matcher, weights: np.ndarray) -> None:
        self.graph, self.matcher = graph, matcher
        self.weights = (weights / weights.sum()).astype(np.float32)
        edges = [edge for out in graph.edges for edge in out.values()]
        self.drivers = sorted({x for edge in edges for x in edge.events[:_MOST_DRIVERS]})
        self.presence = np.array([matcher.comes(Occurrence((x,))) for x in self.drivers])

    def surrogate(self, node: int, target: np.ndarray) -> tuple[Tests, float]:
        """`target` is each case's probability of that state of the graph."""
        target = target - self.weights @ target
        target = self.weights * target / np.sqrt(self.weights @ target**2 + 1e-300)
        target = target.astype(np.float32)
        route = self.graph.roughly(node)[0]
        extras = self._short_tests(route, target)
        passing = np.array([self.matcher.passes((test,)) for test in extras])
        costs = [_cost((test,)) for test in extras]
        best: Tests = ()
        for _ in range(_MOST_CHANGES):
            so_far = self.matcher.passes(best) if best else np.ones(len(target), bool)
            extra = extras[int((self._likeness(passing & so_far, target) - costs).argmax())]
            added = self._best(self.presence | so_far, target, 2)
            excluded = self._best(~self.presence & so_far, target, 2)
            options = [best, (*best, extra), *_widened(best, added + excluded)]
            chosen = max(filter(None, options), key=lambda tests: self._score(tests, target))
            if chosen == best:
                break
            best = chosen
        # The likeliest route can say more than these steps find, such as a race after a trigger.
        best = max(filter(None, [best, route]), key=lambda tests: self._score(tests, target))
        return best, float(self._likeness(self.matcher.passes(best), target))

    def _short_tests(self, route: Tests, target: np.ndarray) -> list[Occurs]:
        on_route = [x for test in route for step in test.occurrence.chain for x in step.events]
        raising, lowering = (
            self._best(rows, target, 3) for rows in (self.presence, ~self.presence)
        )
        events = list(dict.fromkeys(on_route[:2] + raising + lowering))
        occurrences = [Occurrence((x,), times=n) for x in events for n in _REPEATS]
        for a, b in permutations(events[:_MOST_PAIRED], 2):
            occurrences += [Occurrence((a,), unless=(b,)), Occurrence((b,), (Occurrence((a,)),))]
        absent = [Occurs(occurrence, False) for occurrence in occurrences if occurrence.is_plain]
        return [*map(Occurs, occurrences), *absent]

    def _best(self, passing: np.ndarray, target: np.ndarray, n: int) -> list[int]:
        """The drivers whose rows of `passing` follow the target most closely."""
        order = np.argsort(-self._likeness(passing, target), kind="stable")
        return [self.drivers[i] for i in order[:n]]

    def _score(self, tests: Tests, target: np.ndarray) -> float:
        return float(self._likeness(self.matcher.passes(tests), target)) - _cost(tests)

    def _likeness(self, passing: np.ndarray, target: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose threads would cost more than these small sums.
        passing = passing.astype(np.float32)
        share, covariance = (np.einsum("...i,i", passing, row) for row in (self.weights, target))
        return covariance / np.sqrt(np.maximum(share * (1 - share), 1e-5))


def _widened(tests: Tests, events: list[int]) -> list[Tests]:
    """Each way to add one event to the last step of a test."""
    options = []
    for i, test in enumerate(tests):
        occurrence = test.occurrence
        for x in sorted(set(events).difference(occurrence.events + occurrence.unless)):
            wider = (
                [replace(occurrence, events=(*occurrence.events, x))]
                if occurrence.times == 1
                else []
            )
            wider += (
                [replace(occurrence, unless=(*occurrence.unless, x))] if occurrence.unless else []
            )
            options += [(*tests[:i], Occurs(m, test.holds), *tests[i + 1 :]) for m in wider]
    return options


def _cost(tests: Tests) -> float:
    steps = {step for test in tests for step in test.occurrence.chain}
    return _WORTH_A_WORD * sum(len(s.events) + len(s.unless) + (s.times > 1) / 2 for s in steps)
