"""Where a model's findings hold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.moments import Examples, Moments
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.latches.blocks.matching import Matcher
from latchhmm.latches.blocks.surrogates import Tests
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import features


class Selector(NamedTuple):
    """As much of a finding as counting it needs, so that it can be sent to a worker."""

    features: tuple[int, ...]
    label: int
    surrogate: Tests | None = None  # a graded state is counted as it is written
    is_claimed: bool = False  # see `Rate.of`


def rates_of(model: RuleModel, selectors: Sequence[Selector], cohort: Cohort) -> list[Rate]:
    pairs = zip(holding(model, selectors, cohort.moments), selectors, strict=True)
    return [Rate.of(cohort, holds, one.label, one.is_claimed) for holds, one in pairs]


def holding(model: RuleModel, selectors: Sequence[Selector], moments: Moments) -> np.ndarray:
    """(selectors, moments) bool"""
    columns = [column for selector in selectors for column in selector.features]
    positions = np.array(columns) - model.first_state[-1]
    if len(moments) and 0 < len(positions) < len(model.rules) and positions.min() >= 0:
        # Only a few rules are wanted, so the others need not be stepped.
        rule_set = RuleSet([model.rules[i] for i in positions], len(model.input_symbols))
        return rule_set.at(replace(moments, events=moments.events.recode(model.input_symbols))).T
    holds = np.zeros((len(selectors), len(moments)), bool)
    firsts = np.cumsum([0, *(len(selector.features) for selector in selectors)])[:-1]
    for rows, found in features(model, moments) if selectors and len(moments) else ():
        shares = found.T[columns]
        holds[:, rows] = (
            np.add.reduceat(shares, firsts) if len(firsts) < len(columns) else shares
        ) > 0.5
    if any(selector.surrogate for selector in selectors):
        matcher = Matcher(moments.events.recode(model.input_symbols))
        stops = moments.events.offsets[moments.case] + moments.seen
        for row, selector in zip(holds, selectors, strict=True):
            row |= selector.surrogate is not None
            for test in selector.surrogate or ():
                position = matcher.when(test.occurrence)[moments.case]
                row &= ((position >= 0) & (position < stops)) == test.holds
    return holds


def unexplained(
    model: RuleModel, selectors: Sequence[Selector], examples: Examples, values: np.ndarray
) -> float:
    """The share of the variance of the (moments, columns) `values` that lies among moments at which
    the same findings hold."""
    holds = holding(model, selectors, examples.moments)
    pattern = np.zeros(len(examples), np.int64)
    for row in holds:
        pattern = dense(2 * pattern + row)
    weights, within, whole = examples.weights, 0.0, 0.0
    for column in values.T:
        means = np.bincount(pattern, weights * column) / np.bincount(pattern, weights)
        within += weights @ (column - means[pattern]) ** 2
        whole += weights @ (column - np.average(column, weights=weights)) ** 2
    n_free = max(len(examples) - pattern.max() - 1, 1)  # Each pattern's mean has been fitted.
    within *= (len(examples) - 1) / n_free
    return min(float(within / whole), 1.0) if whole else 0.0
