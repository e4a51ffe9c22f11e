"""Tables of categories, the largest first, each with its count and its rate."""

from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.search import by_member
from latchhmm.forecast.explain.rules import MOST_SHOWN
from latchhmm.latches.language.latch_wording import latch_noun
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import RuleSet
from latchhmm.report.study import Study


class Category(NamedTuple):
    name: str
    cases: float
    mean: float | None  # the share of the class, or the mean of the number; None with no labels
    effect: float | None = None


class Members(NamedTuple):
    number: int  # of the rule
    noun: str  # marked as a sentence is
    label: int
    rows: list[Category]


def members_of(study: Study) -> list[Members]:
    """For each list in the first findings, counted as the rule is."""
    model, names, found = study.explainer.rule_model, study.explainer.names, []
    cohort = Cohort(study.examples)
    for number, finding in enumerate(study.findings.shown[:MOST_SHOWN], 1):
        if finding.rule is None:
            continue
        rule = model.rules[finding.rule]
        for i, test in enumerate(rule.tests):
            among = test.comparison.among
            if len(among) < 2 or not test.holds or test.comparison.operator != "in":
                continue
            holds = RuleSet(by_member(rule, i), len(model.input_symbols)).at(cohort.moments)
            label = finding.label if study.has_labels else None
            rows = [
                category(cohort, name_of(study, test.latch, member), own, label)
                for member, own in zip(among, holds.T, strict=True)
            ]
            rows = sorted((row for row in rows if row.cases), key=lambda row: -row.cases)
            if rows:
                noun = names.capitalised(latch_noun(test.latch, names))
                found.append(Members(number, noun, finding.label, rows))
    return found


def name_of(study: Study, latch: Latch, member: str | int) -> str:
    return study.explainer.names.events[int(member)] if latch.unit == "event" else str(member)


def category(cohort: Cohort, name: str, holds: np.ndarray, label: int | None) -> Category:
    """`label` is None for a log that has none."""
    rows = cohort.onsets(holds)
    weights = cohort.copies[rows]
    if label is None or not len(rows):
        return Category(name, float(weights.sum()), None)
    mean = np.average(cohort.values(label)[rows], weights=weights)
    return Category(name, float(weights.sum()), float(mean))
