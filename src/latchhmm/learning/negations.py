"""Restating a forecast's rules so that they start to hold when something happens.

A rule is counted when it first holds. "No `A` yet" holds from the start of every case, so it
could never be seen to matter, whereas "`A` occurs" can.
"""

from latchhmm.data.moments import Examples
from latchhmm.inference.latching import RuleSet
from latchhmm.learning.additive import Additive
from latchhmm.model.parameters import Model
from latchhmm.model.rules import Rule, Test


def without_negations(model: Model, trained: Examples) -> Model:
    """The same predictions, where each rule of one negated test has become its opposite. In a
    stream, one that mostly fails is kept: there, what is missing can be the event."""
    if not (model.rules and trained.question.has_stage):
        return model
    rules, coefficients = list(model.rules), Additive.of(model).coefficients.copy()
    negated = [i for i, rule in enumerate(rules) if not (rule.tests[1:] or rule.tests[0].holds)]
    if trained.question.judged == "stream":
        holds = RuleSet([rules[i] for i in negated], len(model.input_symbols)).at(trained.moments)
        shares = trained.weights @ holds / trained.weights.sum()
        negated = [i for i, share in zip(negated, shares, strict=True) if share > 0.5]
    for i in negated:
        (test,), weight = rules[i].tests, coefficients[i - len(rules)]
        rules[i] = Rule((Test(test.latch, test.comparison),))
        coefficients[0] += weight
        weight *= -1
    turned = Additive(model.blocks, coefficients, tuple(rules))
    return turned.model(model.input_symbols, trained.classes)
