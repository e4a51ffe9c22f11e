"""The shortest condition found that holds exactly when an automaton ends in given states.

Each route to those states is a condition already, but a wordy one. So each is widened: of the
short tests that the route implies, a few are kept that together imply the goal. Every
implication is decided on automata, so the words are true of all sequences, not of a sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice, permutations, product
from operator import and_
from typing import NamedTuple

from latchhmm.latches.blocks.automaton import Automaton, Language, Word, has_cycle, reachable
from latchhmm.latches.language.conditions import Condition, Last, Occurrence, Occurs
from latchhmm.latches.registers import Codes

_MOST_ROUTES = 40
_MOST_STATES = 64
_MOST_SETS_TO_PAIR = 10
_MOST_LETTERS_IN_THREES = 6


class Clue(NamedTuple):
    """A test over letters, the words that pass it, and how hard it is to read."""

    test: Occurs | Last
    language: Language
    cost: float


def simplest(automaton: Automaton, states: Sequence[int]) -> Condition | None:
    """None if the language of conditions cannot say it, or only at great length."""
    small, goal = automaton.telling_apart(states)
    if not small.letters:
        return ((),)
    if len(small.moves) > _MOST_STATES:
        return None
    search = _Search(small, goal)
    whole = search.widened(goal, [])
    terms = search.by_routes()
    if whole is not None and (terms is None or _cost(whole) <= sum(map(_cost, terms))):
        terms = [whole]
    if terms is None:
        return None
    terms.sort(key=_cost)
    stated = ([_in_events(clue.test, small) for clue in term] for term in terms)
    return tuple(tuple(sorted(tests, key=_first_events)) for tests in stated)


class _Search:
    def __init__(self, automaton: Automaton, goal: Language) -> None:
        self.automaton, self.goal = automaton, goal
        self.n_letters = len(automaton.letters)
        self.everything = Language([[0] * self.n_letters], [True])
        self.clues = [clue for test in self._short_tests() for clue in self._both_ways(test)]

    def by_routes(self) -> list[list[Clue]] | None:
        moves = self.automaton.moves
        if has_cycle(moves):
            return None
        onward = [reachable(moves, state) for state in range(len(moves))]
        leads_on = [any(self.goal.accepts[state] for state in states) for states in onward]
        routes = list(islice(self._routes(0, (), leads_on), _MOST_ROUTES + 1))
        if len(routes) > _MOST_ROUTES:
            return None
        terms: list[list[Clue]] = []
        for route in sorted(routes, key=_cost):
            if not self._covered(language := self._all(route), terms):
                wider = self.widened(language, self._relaxed(route)) or route
                terms.append(min(wider, route, key=_cost))
        for term in sorted(terms, key=_cost, reverse=True):
            others = [other for other in terms if other is not term]
            if self._covered(self._all(term), others):
                terms = others
        return terms

    def widened(self, language: Language, more: list[Clue]) -> list[Clue] | None:
        """Cheap tests that `language` implies and that imply the goal."""
        implied, members = [], [language.example or ()]
        for clue in self.clues + more:
            if all(word in clue.language for word in members):
                stray = (language & ~clue.language).example
                if stray is None:
                    implied.append(clue)
                else:
                    members.append(stray)
        chosen: list[Clue] = []
        excluded: list[set[int]] = [set() for _ in implied]
        n_strays = 0
        while (stray := (self._all(chosen) & ~self.goal).example) is not None:
            excluding = [i for i, clue in enumerate(implied) if stray not in clue.language]
            if not excluding:
                return None
            for i in excluding:
                excluded[i].add(n_strays)
            n_strays += 1
            chosen = _cover(implied, excluded, n_strays)
        for clue in sorted(chosen, key=lambda clue: -clue.cost):
            if self._all(rest := [other for other in chosen if other is not clue]) <= self.goal:
                chosen = rest
        return chosen

    def _routes(
        self, state: int, so_far: tuple[Occurrence, ...], leads_on: list[bool]
    ) -> Iterator[list[Clue]]:
        exits = self.automaton.exits(state)
        leaving = tuple(sorted(letter for letters in exits.values() for letter in letters))
        if self.goal.accepts[state]:
            tests = [Occurs(occurrence) for occurrence in so_far]
            tests += [Occurs(Occurrence(leaving, so_far).counted(), False)] if leaving else []
            yield [self._clue(test) for test in tests]
        for target, letters in exits.items():
            if leads_on[target]:
                rivals = tuple(letter for letter in leaving if letter not in letters)
                step = Occurrence(letters, so_far, rivals).counted()
                yield from self._routes(target, (step,), leads_on)

    def _relaxed(self, route: list[Clue]) -> list[Clue]:
        """The route's own tests, and forms of them with fewer rivals or fewer steps."""
        forms = list(route)
        for clue in route:
            assert isinstance(clue.test, Occurs)
            chain = clue.test.occurrence.chain[-4:]
            for kept in product(("whole", "no rivals", "left out"), repeat=len(chain) - 1):
                after: tuple[Occurrence, ...] = ()
                for step, form in zip(chain, kept, strict=False):
                    if form != "left out":
                        rivals = step.unless if form == "whole" else ()
                        after = (replace(step, after=after, unless=rivals).counted(),)
                for rivals in dict.fromkeys([chain[-1].unless, ()]):
                    last = replace(chain[-1], after=after, unless=rivals).counted()
                    forms.append(self._clue(Occurs(last, clue.test.holds)))
        return forms

    def _short_tests(self) -> Iterator[Occurs | Last]:
        states = range(len(self.automaton.moves))
        singles = [(letter,) for letter in range(self.n_letters)]
        exits = [list(self.automaton.exits(state).values()) for state in states]
        edges = [letters for out in exits for letters in out]
        leaving = [tuple(sorted(sum(out, ()))) for out in exits if out]
        sets = list(dict.fromkeys(edges + singles + leaving))
        for letters in sets:
            yield from (Occurs(Occurrence(letters, times=n)) for n in range(1, min(len(states), 5)))
        for a, b in permutations(sets[:_MOST_SETS_TO_PAIR], 2):
            yield Occurs(Occurrence(a, (Occurrence(b),)))
            if set(a).isdisjoint(b):
                yield Occurs(Occurrence(a, unless=b))
                yield Last(a, tuple(sorted(a + b)))
        for a, b, c in permutations(singles[:_MOST_LETTERS_IN_THREES], 3):
            yield Occurs(Occurrence(b, (Occurrence(a),), c))

    def _both_ways(self, test: Occurs | Last) -> tuple[Clue, Clue]:
        clue = self._clue(test)
        # A negated race or order is harder to read than a negated occurrence.
        bare = isinstance(test, Occurs) and test.occurrence.is_plain and not test.occurrence.after
        return clue, Clue(replace(test, holds=False), ~clue.language, clue.cost + (not bare))

    def _clue(self, test: Occurs | Last) -> Clue:
        letters = range(self.n_letters)
        if isinstance(test, Last):
            moves = [
                [int(x in test.events) if x in test.among else state for x in letters]
                for state in (0, 1)
            ]
            return Clue(test, Language(moves, [False, True]), 2 + self._length(test.among))
        chain = test.occurrence.chain
        steps = [step for step in chain for _ in range(step.times)]
        done, failed = len(steps), len(steps) + 1
        moves = [
            [i + 1 if x in step.events else failed if x in step.unless else i for x in letters]
            for i, step in enumerate(steps)
        ]
        moves += [[done] * self.n_letters, [failed] * self.n_letters]
        language = Language(moves, [(state == done) == test.holds for state in range(failed + 1)])
        cost = 0.5 + sum(
            self._length(step.events) + self._length(step.unless) + 0.1 * step.times
            for step in chain
        )
        return Clue(test, language, cost)

    def _length(self, letters: Word) -> float:
        return len(self.automaton.events(letters)) ** 0.5

    def _all(self, clues: list[Clue]) -> Language:
        return reduce(and_, (clue.language for clue in clues), self.everything)

    def _covered(self, language: Language, terms: list[list[Clue]]) -> bool:
        return reduce(and_, (~self._all(term) for term in terms), language).example is None


def _cover(clues: list[Clue], excluded: list[set[int]], n_strays: int) -> list[Clue]:
    """Clues that between them exclude every stray word, chosen greedily."""
    chosen, left = [], set(range(n_strays))
    while left:
        best = max(range(len(clues)), key=lambda i: len(excluded[i] & left) / clues[i].cost)
        chosen.append(clues[best])
        left -= excluded[best]
    return chosen


def _cost(clues: list[Clue]) -> float:
    return 0.5 + sum(clue.cost for clue in clues)


def _first_events(test: Occurs | Last) -> Codes:
    return test.events if isinstance(test, Last) else test.occurrence.chain[0].events


def _in_events(test: Occurs | Last, automaton: Automaton) -> Occurs | Last:
    if isinstance(test, Last):
        return Last(automaton.events(test.events), automaton.events(test.among), test.holds)
    after: tuple[Occurrence, ...] = ()
    for step in test.occurrence.chain:
        events, rivals = automaton.events(step.events), automaton.events(step.unless)
        after = (Occurrence(events, after, rivals, times=step.times),)
    return Occurs(after[0], test.holds)
