"""Rules on trial: each is tested on all the cases, given the findings before it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.cohort import Cohort, evenly_spaced
from latchhmm.forecast.evidence.contrast import Contrast, Null, Sampling, Units, dense
from latchhmm.forecast.evidence.multiplicity import Multiplicity
from latchhmm.forecast.evidence.significance import LEVEL, luck
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.rules import Rule, Test

MOST_TESTED = 60_000  # moments
_MOST_CORRELATION = 0.8  # of two findings


class Subject(NamedTuple):
    """What a test needs to know of a rule."""

    holds: np.ndarray  # (moments,) bool
    share: float  # of the chance of a false finding: see `Multiplicity`
    units: Sequence[Units] = ()  # of the numbers that it tests
    uses_clock: bool = False
    n_cuts: int = 0  # the thresholds and lists in it that were chosen to fit


class Verdict(NamedTuple):
    label: int  # the class that it says most about
    contrast: Contrast
    level: float  # the p-value that it needs
    n_cuts: int = 0

    @property
    def holds_up(self) -> bool:
        return self.contrast.p_value <= self.level

    @property
    def luck(self) -> float:
        """Signed standard errors by which having been chosen may flatter its rate."""
        size = luck(abs(self.contrast.z), self.level, self.n_cuts) if self.holds_up else 0.0
        return size if self.contrast.z > 0 else -size


class Trial:
    """`labels` are the classes that a rule may speak of, or [0] for a number."""

    def __init__(self, examples: Examples, labels: Sequence[int]) -> None:
        rows, _ = evenly_spaced(examples, MOST_TESTED)
        self.examples = examples if len(rows) == len(examples) else examples.take(rows)
        self.cohort, self._labels = Cohort(self.examples), labels
        self.multiplicity = Multiplicity(self.examples.events, examples.question)
        self._holds: dict[Test, np.ndarray] = {}
        self._units: dict[Latch, list[Units]] = {}
        self._findings: list[np.ndarray] = []
        self._forms: set[object] = set()
        self._nulls: dict[int, Null] = {}

    def subjects(self, rules: Sequence[Rule]) -> list[Subject]:
        self.prepare([test for rule in rules for test in rule.tests])
        found = []
        for rule in rules:
            latches = dict.fromkeys(test.latch for test in rule.tests)
            uses_clock = any(latch.uses_clock for latch in latches)
            units = [one for latch in latches for one in self._units[latch]]
            if uses_clock:
                units += self.cohort.dependence.days
            holds = np.logical_and.reduce([self._holds[test] for test in rule.tests])
            share = self.multiplicity.of_rule(rule)
            found.append(Subject(holds, share, units, uses_clock, _n_cuts(rule)))
        return found

    def prepare(self, tests: Sequence[Test]) -> None:
        """Work out where they hold, in one pass over the events."""
        if not (new := [test for test in dict.fromkeys(tests) if test not in self._holds]):
            return
        rule_set = RuleSet([Rule((test,)) for test in new], len(self.examples.events.symbols))
        held = rule_set.latches.at(self.examples.moments)
        self._holds |= zip(new, np.ascontiguousarray(rule_set.holding(held).T), strict=True)
        dependence = self.cohort.dependence
        for latch, column in rule_set.position.items():
            if latch in self._units:
                continue
            if latch.unit == "number" and latch.columns:
                units = [dependence.sharing(held[:, column])]
            else:
                units = list(map(dependence.of_column, latch.columns))
            self._units[latch] = [one for one in units if one is not None]

    def judge(self, subject: Subject, label: int | None = None) -> Verdict:
        label = self._label_for(subject.holds) if label is None else label
        contrast = self._null(label).test(subject.holds, subject.units, not subject.uses_clock)
        return Verdict(label, contrast, LEVEL * subject.share / len(self._labels), subject.n_cuts)

    def beside(self, subject: Subject, others: list[np.ndarray], label: int) -> Contrast:
        """Given where some `others` hold too. The earlier findings keep their relative weights."""
        given = np.array([self._null(label).scores, *others])
        null = Null(self._values(label), self._sampling, given)
        return null.test(subject.holds, subject.units, not subject.uses_clock)

    def admits(self, rule: Rule | None, holds: np.ndarray, verdict: Verdict) -> bool:
        """Whether one that holds up is worth printing. If so, later rules must add to it."""
        if not self.bears_out(holds, verdict):
            return False
        raises = verdict.contrast.z > 0
        counts_differ = self.examples.question.judged == "every step"
        form = object() if rule is None else (verdict.label, _form(rule, raises, counts_differ))
        if form in self._forms or any(self.overlap(holds, one) for one in self._findings):
            return False
        self._forms.add(form)
        self._findings.append(holds)
        self._nulls.clear()
        return True

    def bears_out(self, holds: np.ndarray, verdict: Verdict) -> bool:
        """Whether their own rate points as the test does, and not only beside the other rules."""
        return (self._excess(holds, verdict.label) > 0) == (verdict.contrast.z > 0)

    def overlap(self, one: np.ndarray, other: np.ndarray) -> bool:
        """Whether they pick nearly the same moments, or nearly the opposite ones."""
        p, q, both = np.average([one, other, one & other], axis=1, weights=self.cohort.weights)
        return bool(abs(both - p * q) > _MOST_CORRELATION * np.sqrt(p * (1 - p) * q * (1 - q)))

    def _excess(self, holds: np.ndarray, label: int) -> float:
        """The cases of the class, or the sum of the numbers, beyond what their stages explain."""
        errors = self.cohort.values(label) - self.cohort.usual[:, label]
        return float(self.cohort.weights * holds @ errors)

    def _label_for(self, holds: np.ndarray) -> int:
        """The class that it raises most surely, or else lowers."""
        if len(self._labels) == 1:
            return self._labels[0]
        shares = self.cohort.weights @ self.cohort.usual[:, self._labels] + 1
        rough = np.array([self._excess(holds, y) for y in self._labels]) / np.sqrt(shares)
        return self._labels[int(np.argmax(np.maximum(rough, -rough / 2)))]

    def _null(self, label: int) -> Null:
        if label not in self._nulls:
            given = np.vstack([self.cohort.dependence.periods, *self._findings])
            self._nulls[label] = Null(self._values(label), self._sampling, given)
        return self._nulls[label]

    def _values(self, label: int) -> np.ndarray:
        targets = self.examples.targets
        return targets == label if self.examples.classes else targets.astype(float)

    @cached_property
    def _sampling(self) -> Sampling:
        cohort, dependence = self.cohort, self.cohort.dependence
        is_single = dependence.cases.max() + 1 == len(self.examples)
        return Sampling(
            dense(cohort.stages),
            cohort.copies,
            None if is_single else dependence.cases,
            tuple(dependence.units),
            dependence.stretches,
        )


def of_interest(
    examples: Examples, positive: list[int] | None, shares: np.ndarray | None = None
) -> list[int]:
    """The classes of interest: by default all but the commonest, and [0] for a number. The examples
    may be a sample, with these `shares` of each class."""
    if positive is None and examples.classes:
        commonest = np.argmax(_class_sizes(examples, shares))
        positive = [y for y in range(len(examples.classes)) if y != commonest]
    return list(map(int, positive or [0]))


def spoken_of(
    examples: Examples, positive: list[int] | None, shares: np.ndarray | None = None
) -> list[int]:
    """The classes that findings speak of: those, or all where none is the usual one."""
    if positive is None and len(examples.classes) > 2:
        sizes = _class_sizes(examples, shares)
        if 2 * sizes.max() < sizes.sum():
            return list(range(len(sizes)))
    return of_interest(examples, positive, shares)


def _class_sizes(examples: Examples, shares: np.ndarray | None) -> np.ndarray:
    sizes = np.bincount(examples.targets, examples.weights, len(examples.classes))
    return sizes if shares is None else sizes / shares


def _form(rule: Rule, raises: bool, counts_differ: bool) -> object:
    """Equal for rules that differ only in their thresholds. "High raises" says the same as "low
    lowers". In a forecast the `counts_differ`: each further occurrence is a surer warning."""
    sides = [test.holds != test.comparison.operator.startswith("<") for test in rule.tests]
    if len(sides) == 1:
        sides = [sides[0] == raises]
    parts = set()
    for test, side in zip(rule.tests, sides, strict=True):
        is_told_apart = counts_differ and raises and test.latch.unit == "count"
        threshold = test.comparison.threshold if is_told_apart else None
        parts.add((test.latch, frozenset(test.comparison.among), side, threshold))
    return frozenset(parts)


def _n_cuts(rule: Rule) -> int:
    n_cuts = len(rule.tests) - 1
    for test in rule.tests:
        n_cuts += sum(part.only is not None for part in test.latch.set_by.parts)
        if test.latch.unit != "count" and test.comparison.operator != "known":
            n_cuts += max(len(test.comparison.among) - 1, 1)
    return n_cuts
