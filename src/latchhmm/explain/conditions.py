"""The language that rules are stated in. Events are codes of the model's input symbols."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from latchhmm.data.symbols import Symbol

Codes: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Occurrence:
    """The point at which one of `events` has occurred `times` times since every one of `after`.

    It never comes if one of `unless` occurs in that stretch, or if one of `before` comes earlier.
    Given `previous`, only an event directly after one of those counts.
    """

    events: Codes
    after: tuple["Occurrence", ...] = ()
    unless: Codes = ()
    before: tuple["Occurrence", ...] = ()
    previous: Codes = ()
    times: int = 1

    @property
    def is_plain(self) -> bool:
        """Whether it asks for no more than occurrences, after whatever it follows."""
        return not (self.unless or self.before or self.previous)

    @cached_property
    def size(self) -> int:
        return 1 + sum(other.size for other in self.after + self.before)

    @property
    def chain(self) -> list["Occurrence"]:
        """The steps that lead to it one by one, ending with itself."""
        return [*(self.after[0].chain if len(self.after) == 1 else []), self]

    def counted(self) -> "Occurrence":
        """A repeat of the step before becomes a count."""
        if len(self.after) != 1:
            return self
        earlier = self.after[0]
        if replace(self, after=earlier.after, times=earlier.times) != earlier:
            return self
        return replace(earlier, times=earlier.times + self.times)

    def to_json(self, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
        parts = {
            "events": [symbols[code] for code in self.events],
            "times": self.times if self.times > 1 else None,
            "previous": [symbols[code] for code in self.previous],
            "after": [moment.to_json(symbols) for moment in self.after],
            "unless": [symbols[code] for code in self.unless],
            "before": [moment.to_json(symbols) for moment in self.before],
        }
        return {key: value for key, value in parts.items() if value}


@dataclass(frozen=True)
class Occurs:
    moment: Occurrence
    holds: bool = True  # False: it never does


@dataclass(frozen=True)
class Last:
    """The last of the events `among` is one of `events`."""

    events: Codes
    among: Codes
    holds: bool = True


@dataclass(frozen=True)
class InState:
    """For what has no simple words: the block ends in one of `states`."""

    block: int
    states: tuple[int, ...]
    words: str
    holds: bool = True


Test: TypeAlias = Occurs | Last | InState
Condition: TypeAlias = tuple[tuple[Test, ...], ...]
"""Holds if all the tests of any one alternative do."""


def condition_json(condition: Condition, symbols: tuple[Symbol, ...]) -> list[list[dict[str, Any]]]:
    return [[_test_json(test, symbols) for test in tests] for tests in condition]


def _test_json(test: Test, symbols: tuple[Symbol, ...]) -> dict[str, Any]:
    stated: dict[str, Any]
    if isinstance(test, Occurs):
        stated = {"occurs": test.moment.to_json(symbols)}
    elif isinstance(test, Last):
        stated = {"last": [symbols[code] for code in test.events]}
        if len(test.among) < len(symbols):
            stated["among"] = [symbols[code] for code in test.among]
    else:
        stated = {"machine": str(test.block), "states": list(test.states)}
    return stated if test.holds else {"not": stated}
