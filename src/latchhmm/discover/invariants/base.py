"""What every kind of invariant has.

Each gives the rule that holds where it is broken, and says itself and its breach in words.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal

from msgspec import Struct

from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.names import Names
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event
from latchhmm.stored import Count, Finite

Topic = Literal["occurrence", "order", "counts", "time", "value", "id"]
Side = Literal[">", "<"]

SIDES: tuple[tuple[Side, int], ...] = (">", 1), ("<", -1)
"""Those on which a number may pass a limit, each with its sign."""

MOST_NAMED = 5


class Invariant(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag=str.lower,
):
    """It applied to so many `cases` of the training log, and so many of those had it `broken`.

    One that `needs_end` may be broken for a while in any case. It counts once the case is over,
    or has been silent for longer than the `deadline`.
    """

    cases: Count
    broken: Count = 0
    deadline: Finite | None = None

    topic: ClassVar[Topic]

    @property
    def needs_end(self) -> bool:
        return False

    @property
    def rule(self) -> Rule:
        return Rule(self.tests())

    @property
    def is_late(self) -> Test | None:
        """Whether a case has been silent past the deadline, if there is one."""
        if self.deadline is None:
            return None
        return Test(Latch(Event(), "ago"), Comparison(">", self.deadline))

    def tests(self) -> tuple[Test, ...]:
        raise NotImplementedError

    def statement(self, names: Names) -> str:
        raise NotImplementedError

    def joint_statement(self, names: Names, all_of: Sequence["Invariant"]) -> str:
        """Of a group that it leads, such as the two sides of an equality."""
        return self.statement(names)

    def breach(self, names: Names, held: float) -> str:
        """What happened in a case in which the latch of the first test holds `held`."""
        raise NotImplementedError


def occurs(latch: Latch) -> Test:
    return Test(latch, Comparison(">=", 1))
