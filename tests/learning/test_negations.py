import numpy as np
import pytest

from benchmarks import forecasts
from latchhmm import LatchClassifier
from latchhmm.data.moments import Examples, Moments
from latchhmm.inference.prediction import predict
from latchhmm.learning.negations import without_negations
from latchhmm.learning.select import Finished
from tests.random_rules import random_events, random_model


@pytest.mark.parametrize("max_rules", [None, 200])
def test_restating_negated_rules_changes_no_prediction(max_rules):
    rng = np.random.default_rng(0)
    model, events = random_model(rng, 200), random_events(rng)
    trained, _ = Examples.of_cases(events, np.zeros(40, int), model.output_symbols).at_every_step()
    _, turned, n_proposed = without_negations(Finished(model, model, 150), trained, max_rules)
    negated = [r for r in turned.rules[:n_proposed] if not any(test.holds for test in r.tests)]
    assert {len(rule.tests) for rule in negated} == ({2, 3} if max_rules else set())
    assert len(turned.rules) <= (max_rules or np.inf)
    assert set(turned.rules[n_proposed:]) <= set(model.rules[150:])
    moments = Moments.at_every_step(events)
    np.testing.assert_allclose(predict(turned, moments), predict(model, moments))


def test_each_of_two_sufficient_causes_is_a_finding():
    def hazard(events):
        return 0.002 + 0.4 * (events.count("A") > 1 or events.count("B") > 1)

    log = forecasts.process(np.random.default_rng(0), 1200, hazard)
    text = str(LatchClassifier(random_state=0, n_jobs=1).fit(log).rules())
    assert "`A` occurs at least twice" in text
    assert "`B` occurs at least twice" in text
