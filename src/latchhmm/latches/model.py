"""The model of rules: one answer for a case, at any moment of it."""

from dataclasses import dataclass
from functools import cached_property

from latchhmm.hmm.model import BlockModel
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Rule


@dataclass(frozen=True, eq=False)
class RuleModel(BlockModel):
    """Rules, and any blocks of coupled latches, under an output of one context."""

    rules: tuple[Rule, ...] = ()  # only under an additive output

    @cached_property
    def latches(self) -> tuple[Latch, ...]:
        """Those that the rules test."""
        return tuple(dict.fromkeys(test.latch for rule in self.rules for test in rule.tests))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those that the rules test."""
        return tuple(dict.fromkeys(name for latch in self.latches for name in latch.columns))

    @property
    def uses_time(self) -> bool:
        return any(latch.uses_time for latch in self.latches)

    @property
    def uses_clock(self) -> bool:
        return any(latch.uses_clock for latch in self.latches)

    @property
    def n_features(self) -> int:
        """What the output reads: the states of all blocks, and then the rules."""
        return super().n_features + len(self.rules)

    @property
    def n_latches(self) -> int:
        return super().n_latches + len(self.latches)

    @property
    def knows_only_stage(self) -> bool:
        return not self.blocks and all(rule.is_stage for rule in self.rules)
