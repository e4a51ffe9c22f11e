import numpy as np
import pytest

from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from latchhmm.latches.rules import Rule
from tests.forecast.evidence.studies import evidence_of, has, model_of, occurs, whole_cases
from tests.forecast.explain import models


def drivers_of(model, evidence=None):
    return {
        one["name"]: one["share"] for one in Rules(Explainer(model, evidence)).to_json()["drivers"]
    }


def test_a_driver_s_share_is_its_weight_times_its_covariance_with_the_outcome():
    def risk(events):
        return 0.05 + 0.5 * has(events, "A") + 0.3 * (has(events, "B") & has(events, "C"))

    cases = whole_cases(np.random.default_rng(0), 3000, risk)
    model = model_of([occurs("A"), Rule(occurs("B").tests + occurs("C").tests)], [2, 1.5])
    a, b, c = (has(cases.events, name) for name in "ABC")
    gains = np.array([2 * np.cov(a, cases.targets)[0, 1], 1.5 * np.cov(b & c, cases.targets)[0, 1]])
    first, second = gains / gains.sum()
    assert drivers_of(model, evidence_of(model, cases, cases).to_json()) == pytest.approx(
        {"A": first, "B": second / 2, "C": second / 2}
    )


def test_a_test_of_a_value_counts_for_its_column_and_one_of_a_delay_for_its_events():
    found = drivers_of(models.shop())
    assert found.keys() == {"Order", "Ship", "amount", "region", "Payment"}
    assert sum(found.values()) == pytest.approx(1)


def test_a_block_is_driven_by_the_events_that_move_it():
    model = models.race_after_trigger()
    assert drivers_of(model, models.measured(model)) == pytest.approx(dict.fromkeys("ABC", 1 / 3))
