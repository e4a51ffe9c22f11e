"""Deterministic automata: making them minimal, and combining them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from latchhmm.latches.registers import Codes

Word: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Automaton:
    """State 0 is the start. A letter stands for events that act alike; inert ones have none."""

    letters: list[Codes]
    moves: list[list[int]]  # [state][letter]
    members: list[list[int]]  # the original states that each state stands for

    @classmethod
    def minimal(
        cls, letters: Sequence[Codes], moves: np.ndarray, kinds: Sequence[Hashable], start: int = 0
    ) -> "Automaton":
        """Drop the states that cannot be reached, and merge those that no word leads to states
        of different `kinds`. `moves` is (states, letters)."""
        reached = reachable(moves.tolist(), start)
        position = np.zeros(len(moves), np.int64)
        position[reached] = np.arange(len(reached))
        moves = position[moves[reached]]
        group, coarser = _numbered([kinds[state] for state in reached]), None
        while coarser is None or group.max() > coarser.max():
            coarser = group
            group = _numbered([row.tobytes() for row in np.column_stack([group, group[moves]])])
        members: list[list[int]] = [[] for _ in range(group.max() + 1)]
        for state, g in zip(reached, group.tolist(), strict=True):
            members[g].append(state)
        merged = group[moves[np.unique(group, return_index=True)[1]]]
        alike: dict[Word, list[int]] = defaultdict(list)
        for events, column in zip(letters, merged.T.tolist(), strict=True):
            alike[tuple(column)] += events
        alike.pop(tuple(range(len(members))), None)
        table = [[column[state] for column in alike] for state in range(len(members))]
        return cls([tuple(sorted(events)) for events in alike.values()], table, members)

    def telling_apart(self, states: Sequence[int]) -> tuple["Automaton", "Language"]:
        """The smallest automaton that knows whether this one is in `states`, and those words."""
        kinds = [state in states for state in range(len(self.moves))]
        table = np.array(self.moves, np.int64).reshape(len(self.moves), len(self.letters))
        small = Automaton.minimal(self.letters, table, kinds)
        return small, Language(small.moves, [kinds[members[0]] for members in small.members])

    def events(self, letters: Sequence[int]) -> Codes:
        return tuple(sorted(code for letter in letters for code in self.letters[letter]))

    def exits(self, state: int) -> dict[int, Word]:
        """The letters that lead to each other state."""
        found: dict[int, Word] = defaultdict(tuple)
        for letter, target in enumerate(self.moves[state]):
            if target != state:
                found[target] += (letter,)
        return dict(found)

    def route(self, state: int) -> Codes:
        """A shortest run of events that ends in `state`."""
        word = Language(self.moves, [s == state for s in range(len(self.moves))]).example
        return tuple(self.letters[letter][0] for letter in word or ())


@dataclass(frozen=True, eq=False)
class Language:
    """The words that lead from state 0 to an accepting state."""

    moves: list[list[int]]
    accepts: list[bool]

    def __contains__(self, word: Word) -> bool:
        state = 0
        for letter in word:
            state = self.moves[state][letter]
        return self.accepts[state]

    def __invert__(self) -> "Language":
        return Language(self.moves, [not accepts for accepts in self.accepts])

    def __and__(self, other: "Language") -> "Language":
        pairs, number, moves = [(0, 0)], {(0, 0): 0}, []
        for mine, theirs in pairs:
            row = list(zip(self.moves[mine], other.moves[theirs], strict=True))
            for pair in row:
                if pair not in number:
                    number[pair] = len(pairs)
                    pairs.append(pair)
            moves.append([number[pair] for pair in row])
        return Language(moves, [self.accepts[a] and other.accepts[b] for a, b in pairs])

    def __le__(self, other: "Language") -> bool:
        return (self & ~other).example is None

    @cached_property
    def example(self) -> Word | None:
        """A shortest word, if there is any."""
        words: dict[int, Word] = {0: ()}
        for state in reachable(self.moves, 0):
            if self.accepts[state]:
                return words[state]
            for letter, target in enumerate(self.moves[state]):
                words.setdefault(target, (*words[state], letter))
        return None


def reachable(targets: Sequence[Sequence[int]], start: int) -> list[int]:
    """Nearest first."""
    order, seen = [start], {start}
    for state in order:
        new = [target for target in dict.fromkeys(targets[state]) if target not in seen]
        seen.update(new)
        order += new
    return order


def has_cycle(targets: Sequence[Sequence[int]]) -> bool:
    """Whether a state can be left and then entered again."""
    onward = [set(reachable(targets, state)) for state in range(len(targets))]
    return any(
        state in onward[to] for state, out in enumerate(targets) for to in out if to != state
    )


def _numbered(keys: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
