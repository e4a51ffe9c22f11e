from dataclasses import replace

import numpy as np

from benchmarks import forecasts
from latchhmm import LatchClassifier
from latchhmm.data.moments import Examples, Moments
from latchhmm.forecast.negations import without_negations
from latchhmm.forecast.select import Finished
from latchhmm.latches.prediction import predict
from latchhmm.latches.rules import Rule, Test
from tests.random_rules import random_events, random_model


def test_turning_negated_rules_round_changes_no_prediction():
    rng = np.random.default_rng(0)
    model, events = random_model(rng, 60), random_events(rng)
    trained, _ = Examples.of_cases(events, np.zeros(40, int), model.output_symbols).at_every_step()
    first = model.rules[0].tests[0]
    pair = (Rule((Test(first.latch, first.comparison, holds),)) for holds in (False, True))
    model = replace(model, rules=(*pair, *model.rules[2:]))
    _, turned, n_proposed = without_negations(Finished(model, model, 10), trained)
    assert (len(turned.rules), n_proposed) == (59, 9)
    assert all(rule.tests[0].holds for rule in turned.rules if len(rule.tests) == 1)
    moments = Moments.at_every_step(events)
    np.testing.assert_allclose(predict(turned, moments), predict(model, moments))


def test_a_rule_that_was_learnt_twice_is_stated_once():
    rng = np.random.default_rng(0)
    model, events = random_model(rng, 2), random_events(rng)
    trained, _ = Examples.of_cases(events, np.zeros(40, int), model.output_symbols).at_every_step()
    first = model.rules[0].tests[0]
    model = replace(model, rules=(rule := Rule((Test(first.latch, first.comparison),)), rule))
    _, merged, n_proposed = without_negations(Finished(model, model, 2), trained)
    assert (merged.rules, n_proposed) == ((rule,), 1)
    moments = Moments.at_every_step(events)
    np.testing.assert_allclose(predict(merged, moments), predict(model, moments))


def test_each_of_two_sufficient_causes_is_a_finding():
    def hazard(events):
        return 0.002 + 0.4 * (events.count("A") > 1 or events.count("B") > 1)

    log = forecasts.process(np.random.default_rng(0), 1200, hazard)
    text = str(LatchClassifier(random_state=0, n_jobs=1).fit(log).rules())
    assert "`A` occurs at least twice" in text
    assert "`B` occurs at least twice" in text
