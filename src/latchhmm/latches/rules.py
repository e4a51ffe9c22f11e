"""An exact rule: a few tests of what latches hold, joined by "and"."""

from collections.abc import Iterable

from msgspec import Struct

from latchhmm.latches.comparisons import TIME_MARGIN, Comparison
from latchhmm.latches.latch import Latch

SUM_MARGIN = 1e-9
"""A share of the threshold. A total or a mean rounds differently in each order of adding."""


class Test(Struct, frozen=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    """With `holds` false it is the comparison's opposite, and so passes where that is unknown."""

    latch: Latch
    comparison: Comparison
    holds: bool = True

    __test__ = False  # for pytest, which collects by name

    @property
    def margin(self) -> float:
        """What lies this close to the threshold counts as equal to it."""
        if self.latch.unit == "duration":
            return TIME_MARGIN
        if self.latch.keeps in ("total", "mean"):
            return SUM_MARGIN * max(abs(self.comparison.threshold), 1e-3)
        return 0.0


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    tests: tuple[Test, ...]

    @property
    def is_stage(self) -> bool:
        return all(test.latch.is_stage for test in self.tests)


def named_categories(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Each column that the rules read, with those of its categories that they name."""
    named: dict[str, set[str]] = {}
    for test in (test for rule in rules for test in rule.tests):
        trigger = test.latch.set_by
        compared = [(part, part.only) for part in trigger.parts] + [(trigger, test.comparison)]
        for part, comparison in compared:
            if part.column_read is not None:
                among = () if comparison is None else comparison.among
                named.setdefault(part.column_read, set()).update(map(str, among))
    return named
