"""Latches as a table of instructions over a few numbers for each case, its registers.

`latching` runs the table. An instruction reads the registers as they were before the
event, and the work for an event does not depend on how many came before it.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

from latchhmm.latches.sources import Source

Codes = tuple[int, ...]
"""Events, as positions in a model's `input_symbols`."""

ZERO, ONE, NOTHING, TIME, CODE = FIXED = range(5)
"""Registers that every table has: three constants, and the time and the code of the event."""

FIRST, LAST, LEAST, MOST, ADD, LOOK_UP = range(6)
"""What an instruction does with its register."""

NUMBER = -1
"""As an instruction's `source`: the number that it tests."""


class Number(NamedTuple):
    """The event's value from a source, or else register `a` less register `b`. NaN is unknown."""

    a: int = CODE
    b: int = ZERO
    column: int = -1  # a position in `Registers.sources`
    is_equality: bool = False  # then it is 1 where that value equals register `b`, and else 0


class Guard(NamedTuple):
    number: Number
    bounds: tuple[float, float]


class When(NamedTuple):
    """The steps at which an instruction acts. Its number must be known, and within the bounds."""

    events: Codes = ()  # any, if empty
    previous: int | None = None
    number: Number = Number()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    gates: tuple[tuple[int, int], ...] = ()  # registers, and what each must hold
    guards: tuple[Guard, ...] = ()  # other numbers of the step, and their bounds


class Instruction(NamedTuple):
    register: int
    operation: int
    source: int  # a register, NUMBER, or for LOOK_UP a position in `successors`
    when: When


class Readout(NamedTuple):
    """At a moment: the larger of `a` less `b` and the time since `pending`, over `divisor`."""

    a: int
    b: int = ZERO
    pending: int = NOTHING
    divisor: int = ONE


class Registers:
    """Builds the table. A register is made after those that it reads, and only once."""

    def __init__(self) -> None:
        self.initial = [0.0, 1.0, math.nan, math.nan, math.nan]
        self.instructions: list[Instruction] = []
        self.successors: list[int] = []
        self.sources: dict[Source, list[str]] = {}  # those in use, with the categories in use
        self._made: dict[Hashable, int] = {}

    def add(self, initial: float) -> int:
        self.initial.append(initial)
        return len(self.initial) - 1

    def keep(
        self,
        operation: int,
        source: int,
        when: When,
        initial: int = NOTHING,
        cleared_by: Codes | None = None,
    ) -> int:
        """A register that starts as the constant `initial`, and returns to it on `cleared_by`.
        An event that both clears and sets it leaves it set."""
        key = operation, source, when, initial, cleared_by
        if key not in self._made:
            self._made[key] = register = self.add(self.initial[initial])
            self.instructions.append(Instruction(register, operation, source, when))
            if cleared_by is not None:
                self.instructions.append(Instruction(register, LAST, initial, When(cleared_by)))
        return self._made[key]

    def latest(self, when: When, nth: int = 1) -> int:
        """The time of the latest such step, or of the `nth` latest."""
        register = TIME
        for _ in range(nth):
            register = self.keep(LAST, register, when)
        return register

    @property
    def columns(self) -> list[str]:
        """Those of the log that the sources read."""
        return list(dict.fromkeys(source.column for source in self.sources if source.column))

    def source(self, source: Source) -> int:
        self.sources.setdefault(source, [])
        return list(self.sources).index(source)

    def categories(self, column: str) -> list[str]:
        """Those in use, each of which stands for its position."""
        return self.sources.setdefault(Source("category", column), [])

    def category(self, column: str, name: str) -> int:
        names = self.categories(column)
        if name not in names:
            names.append(name)
        return names.index(name)
