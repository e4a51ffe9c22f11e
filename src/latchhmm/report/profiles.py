"""What a rule tests: the rate against the value, the count or the wait, around its threshold."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.significance import Estimate, kish
from latchhmm.forecast.explain.findings import Finding
from latchhmm.forecast.explain.rules import MOST_SHOWN
from latchhmm.latches.language.conditions import count_range
from latchhmm.latches.language.latch_wording import latch_noun
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.learner.thresholds import round_durations, round_numbers
from latchhmm.latches.rules import Rule, Test
from latchhmm.report.study import Study

_MOST_PROFILES = 6
_BANDS_A_SIDE = 4
_LEAST_IN_A_BAND = 15
_TICK_ROOM = 40  # characters
_SHORT_UNITS = ("d", 86400), ("h", 3600), ("m", 60), ("s", 1)


class RateProfile(NamedTuple):
    """Bands of the value, in order."""

    number: int  # of the rule
    noun: str  # marked as a sentence is
    label: int
    is_conditional: bool  # whether only the cases that pass the rule's other tests count
    ticks: list[str]  # between the bands, or for a count one for each
    threshold: int  # the last band below it
    bands: list[Estimate]
    passes: list[bool]


def profiles_of(study: Study) -> list[RateProfile]:
    """For the first findings. A latch that several test is drawn once."""
    model, wanted = study.explainer.rule_model, dict[object, tuple[int, Finding, Test]]()
    for number, finding in enumerate(study.findings.shown[:MOST_SHOWN], 1):
        for test in () if finding.rule is None else model.rules[finding.rule].tests:
            is_occurrence = test.latch.unit == "count" and count_range(test) in (
                (0, 0),
                (1, np.inf),
            )
            is_measured = test.latch.unit in ("count", "number", "duration")
            if test.comparison.has_threshold and is_measured and not is_occurrence:
                wanted.setdefault(test.latch, (number, finding, test))
    if not wanted or not study.has_labels:
        return []
    return list(islice(_profiles(study, list(wanted.values())), _MOST_PROFILES))


def _profiles(study: Study, wanted: list[tuple[int, Finding, Test]]) -> Iterator[RateProfile]:
    model, cohort = study.explainer.rule_model, study.cohort
    rules = []
    for _, finding, test in wanted:
        tests = model.rules[finding.rule or 0].tests
        rules += [Rule((test,)), Rule(tuple(other for other in tests if other.latch != test.latch))]
    rule_set = RuleSet(rules, len(model.input_symbols))
    held = rule_set.latches.at(cohort.moments)
    holds = rule_set.holding(held)
    for i, (number, finding, test) in enumerate(wanted):
        values = held[:, rule_set.position[test.latch]]
        rows = np.flatnonzero(holds[:, 2 * i + 1] & ~np.isnan(values))
        edges, threshold, band = _bands(values[rows], test)
        if len(edges) < 2 or threshold is None:
            continue  # The rule's own bar says as much.
        members = [rows[band == k] for k in range(len(edges) + 1)]
        if cohort.question.judged == "every step":  # As a rule is counted, or the two would differ.
            members = [cohort.onsets(np.bincount(own, minlength=len(held)) > 0) for own in members]
        yield RateProfile(
            number,
            study.explainer.names.capitalised(latch_noun(test.latch, study.explainer.names)),
            finding.label,
            bool(rules[2 * i + 1].tests),
            count_ticks(values[rows], band, len(members))
            if test.latch.unit == "count"
            else [short_amount(edge, test.latch.unit == "duration") for edge in edges],
            threshold,
            [mean_of(cohort, own, finding.label) for own in members],
            [bool(holds[own[0], 2 * i]) for own in members],
        )


def _bands(values: np.ndarray, test: Test) -> tuple[list[float], int | None, np.ndarray]:
    """Round edges near quantiles of each side, the threshold's position, and each value's band."""
    threshold, operator = test.comparison.threshold, test.comparison.operator
    nudge = (test.margin or 1e-12 * (abs(threshold) + 1)) * (1 if operator in (">", "<=") else -1)
    sides = values[values <= threshold + nudge], values[values > threshold + nudge]
    if not all(map(len, sides)):
        return [], None, values
    rounded = round_durations if test.latch.unit == "duration" else round_numbers
    shares, edges = np.arange(1, _BANDS_A_SIDE) / _BANDS_A_SIDE, [threshold]
    for side in sides:
        if test.latch.unit == "count":
            near = np.quantile(side, [*shares, 0.95], method="lower") + (nudge < 0)
        else:
            near = rounded(*(np.quantile(side, shares + d, method="lower") for d in (-0.06, 0.06)))
        for edge in np.unique(near).tolist():
            tried = np.sort([*edges, edge])
            sizes = np.bincount(np.searchsorted(tried + nudge, values), minlength=len(tried) + 1)
            k = int(np.searchsorted(tried, edge))
            edges = tried.tolist() if sizes[k : k + 2].min() >= _LEAST_IN_A_BAND else edges
    return edges, edges.index(threshold), np.searchsorted(np.add(edges, nudge), values)


def mean_of(cohort: Cohort, rows: np.ndarray, label: int) -> Estimate:
    weights, values = cohort.weights[rows], cohort.values(label)[rows]
    squares = None if cohort.examples.classes else float(weights @ values**2)
    return kish(weights.sum(), weights @ values, cohort.blocks.variance(weights, rows), squares)


def count_ticks(counts: np.ndarray, band: np.ndarray, n_bands: int) -> list[str]:
    """Each band's range, or only its start where ranges would run into one another."""
    ranges = [
        (int(own.min()), int(own.max())) for own in (counts[band == k] for k in range(n_bands))
    ]
    ticks = [f"{low}" if low == high else f"{low}\u2013{high}" for low, high in ranges]
    if max(map(len, ticks)) * n_bands <= _TICK_ROOM:
        return ticks
    return [f"{low}" if low == high else f"{low}+" for low, high in ranges]


def short_amount(edge: float, is_duration: bool) -> str:
    if not is_duration:
        return rough_amount(edge, False, 4)
    unit, size = next(
        (pair for pair in _SHORT_UNITS if edge >= 2 * pair[1] or edge == pair[1]), _SHORT_UNITS[-1]
    )
    return f"{rough_amount(edge / size, False, 3)}{unit}"
