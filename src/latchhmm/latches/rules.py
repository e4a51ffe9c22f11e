"""An exact rule: a few tests of what latches hold, joined by "and"."""

from msgspec import Struct

from latchhmm.latches.latch import Latch
from latchhmm.latches.triggers import TIME_MARGIN, Comparison

SUM_MARGIN = 1e-9
"""A share of the threshold. A total or a mean rounds differently in each order of adding."""


class Test(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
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
        is_sum = self.latch.keeps in ("total", "mean")
        return SUM_MARGIN * max(abs(self.comparison.threshold), 1e-3) * is_sum


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    tests: tuple[Test, ...]

    @property
    def is_stage(self) -> bool:
        return all(test.latch.is_stage for test in self.tests)
