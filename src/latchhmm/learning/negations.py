"""Restating a forecast's rules so that they start to hold when something happens.

A rule is counted when it first holds. "No `A` and no `B` yet" holds from the start of every case,
so it could never be seen to matter, whereas "`A` occurs" and "`B` occurs" can.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.inference.latching import RuleSet
from latchhmm.learning.select import Finished
from latchhmm.model.outputs import AdditiveOutput
from latchhmm.model.rules import Rule, Test


def without_negations(finished: Finished, trained: Examples, max_rules: int | None) -> Finished:
    """The same predictions, since (1 - a)(1 - b) = 1 - a - b + ab. Only proposed rules are
    restated, as far as `max_rules` allows, and in a stream only those that mostly hold."""
    model, output = finished.model, finished.model.output
    proposed = model.rules[: finished.n_proposed]
    negated = [rule for rule in proposed if not any(test.holds for test in rule.tests)]
    if not (negated and trained.question.has_stage and isinstance(output, AdditiveOutput)):
        return finished
    if trained.question.judged == "stream":
        shares = trained.weights @ RuleSet(negated, len(model.input_symbols)).at(trained.moments)
        negated = [r for r, n in zip(negated, shares, strict=True) if 2 * n > trained.weights.sum()]
    of_blocks, of_rules = np.split(output.weights[0], model.first_state[-1:])
    bias, room = output.bias.copy(), (max_rules or np.inf) - len(model.rules)
    rules: dict[frozenset[Test], Rule] = {}
    weights: dict[frozenset[Test], np.ndarray] = {}
    for i, (rule, weight) in enumerate(zip(model.rules, of_rules, strict=True)):
        terms, n_more = [(rule.tests, weight)], 2 ** len(rule.tests) - 2
        if i < len(proposed) and rule in negated and n_more <= room:
            tests = [Test(test.latch, test.comparison) for test in rule.tests]
            sizes = range(1, len(tests) + 1)
            terms = [(some, (-1) ** n * weight) for n in sizes for some in combinations(tests, n)]
            bias, room = bias + weight, room - n_more
        for some, part in terms:
            rules.setdefault(key := frozenset(some), Rule(some))
            weights[key] = weights.get(key, 0) + part
        if i < len(proposed):
            n_proposed = len(rules)
    output = type(output)(bias, np.vstack([of_blocks, *weights.values()])[None])
    model = replace(model, output=output, rules=tuple(rules.values()))
    return Finished(finished.measured, model, n_proposed)
