"""A rule as the learner holds it: its tests, where each holds, and its penalty."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.rules import Rule, Test


def is_occurrence(latch: Latch) -> bool:
    """Whether its tests read as "this occurs", as the least hour of an event's being low does."""
    is_on_the_clock = latch.keeps == "least" and latch.unit in ("hour", "weekday")
    return is_on_the_clock or latch.unit == "count"


def mostly_holds(holds: np.ndarray, frequencies: np.ndarray) -> bool:
    """`frequencies` are the moments' shares of the log."""
    return bool(holds @ frequencies > 0.5)


class Term(NamedTuple):
    test: Test
    holds: np.ndarray  # (moments,) bool
    penalty: float

    def negated(self) -> "Term":
        test = replace(self.test, holds=not self.test.holds)
        is_never = is_occurrence(test.latch) or test.comparison.operator == "known"
        extra = settings.NEVER_PENALTY if is_never else settings.NEGATION_PENALTY
        return Term(test, ~self.holds, self.penalty + extra)


@dataclass(frozen=True, eq=False)
class Conjunction:
    terms: tuple[Term, ...] = ()
    inflation: float = 1.0  # when it was added: see `Ensemble.inflation`

    @cached_property
    def rule(self) -> Rule:
        return Rule(tuple(term.test for term in self.terms))

    @cached_property
    def key(self) -> frozenset[Test]:
        return frozenset(term.test for term in self.terms)

    @cached_property
    def holds(self) -> np.ndarray:
        holds = self.terms[0].holds
        for term in self.terms[1:]:
            holds = holds & term.holds
        return holds

    @cached_property
    def partition(self) -> bytes:
        """Equal for those that pick the same moments, or just the others."""
        return np.packbits(self.holds != self.holds[0]).tobytes()

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.holds).astype(np.int32)

    @cached_property
    def penalty(self) -> float:
        joins = settings.JOIN_PENALTY * (len(self.terms) - 1)
        return sum(term.penalty for term in self.terms) + joins

    @property
    def inflated_penalty(self) -> float:
        """In the nats of moments that are not independent."""
        return self.penalty * self.inflation

    def is_exception(self, frequencies: np.ndarray) -> bool:
        """False where it describes the usual case by what it lacks. "No A, and no B" fits as well
        as a rule for A and one for B, and hides both causes."""
        negated = [not term.test.holds for term in self.terms]
        if len(negated) == 1 or not any(negated):
            return True
        return not all(negated) and not mostly_holds(self.holds, frequencies)

    def inflated(self, by: float) -> "Conjunction":
        return self if by == self.inflation else Conjunction(self.terms, by)

    def plus(self, term: Term) -> "Conjunction":
        """Without the tests that the new one implies."""
        kept = (old for old in self.terms if (term.holds > old.holds).any())
        return Conjunction((*kept, term))

    def less(self, position: int) -> "Conjunction":
        return Conjunction(self.terms[:position] + self.terms[position + 1 :])

    def with_term(self, position: int, term: Term) -> "Conjunction":
        return Conjunction((*self.terms[:position], term, *self.terms[position + 1 :]))


ALWAYS = Conjunction()


def distinct(rules: Iterable[Conjunction]) -> list[Conjunction]:
    """One for each set of tests."""
    return list({rule.key: rule for rule in rules}.values())


def n_latches(rules: Iterable[Conjunction]) -> int:
    return len({term.test.latch for rule in rules for term in rule.terms})
