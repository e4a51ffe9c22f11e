import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.inference.prediction import predict
from latchhmm.learning.additive import Additive
from tests.random_rules import random_events, random_model


def test_turning_negated_rules_round_changes_no_prediction():
    rng = np.random.default_rng(0)
    model, moments = random_model(rng, 60), Moments.at_every_step(random_events(rng))
    turned = Additive.of(model).without_negations().model(model.input_symbols, model.output_symbols)
    assert turned.rules != model.rules
    assert all(rule.tests[0].holds for rule in turned.rules if len(rule.tests) == 1)
    np.testing.assert_allclose(predict(turned, moments), predict(model, moments))
