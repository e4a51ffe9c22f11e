"""Restating negated rules, so that they speak of what happens and not of the usual case.

A forecast's rule is counted when it first holds. "No `A` yet" holds from the start of every case,
so it could never be seen to matter, whereas "`A` occurs" can.
"""

from collections.abc import Collection

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.select import Finished
from latchhmm.latches.additive import Additive
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.learner.conjunctions import mostly_holds
from latchhmm.latches.rules import Rule, Test

_SAMPLE = 500  # moments, to see whether a rule mostly holds


def without_negations(
    finished: Finished, trained: Examples, kept: Collection[Rule] = ()
) -> Finished:
    """The same predictions, where a rule of one negated test that holds from the start, or mostly,
    has become its opposite, unless it is among those `kept`. Rules that are the same become one."""
    model = finished.model
    negated = [rule for rule in model.rules if not (rule.tests[1:] or rule.tests[0].holds)]
    negated = [rule for rule in negated if rule not in kept]
    if negated and trained.question.judged != "every step":
        sample = trained.take(np.arange(0, len(trained), len(trained) // _SAMPLE + 1))
        holds = RuleSet(negated, len(model.input_symbols)).at(sample.moments)
        frequencies = sample.weights / sample.weights.sum()
        negated = [rule for k, rule in enumerate(negated) if mostly_holds(holds[:, k], frequencies)]
    if not negated and len(set(model.rules)) == len(model.rules):
        return finished
    others, of_rules = np.split(Additive.of(model).coefficients.copy(), [-len(model.rules)])
    weights: dict[Rule, np.ndarray] = {}
    n_proposed = 0
    for i, (rule, weight) in enumerate(zip(model.rules, of_rules, strict=True)):
        if rule in negated:
            others[0] += weight
            rule = Rule((Test(rule.tests[0].latch, rule.tests[0].comparison),))
            weight = -weight
        weights[rule] = weights.get(rule, 0) + weight
        if i < finished.n_proposed:
            n_proposed = len(weights)
    turned = Additive(model.blocks, np.vstack([others, *weights.values()]), tuple(weights))
    return Finished(
        finished.measured, turned.model(model.input_symbols, trained.classes), n_proposed
    )
