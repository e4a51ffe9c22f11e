import numpy as np
import pytest

from latchhmm.forecast.evidence.drift import changes, verdict
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.scoring import Scorer
from tests.forecast.evidence.studies import SYMBOLS, evidence_of, has, model_of, occurs, whole_cases

MODEL = model_of(list(map(occurs, SYMBOLS)), [2, 1, 0.1, 0.1, 0.1, 0.1])


def usual(events):
    return 0.05 + 0.5 * has(events, "A") + 0.3 * has(events, "B")


def compared(seed, n_old, n_new, risk=usual, chances=None, has_labels=True):
    rng = np.random.default_rng(seed)
    old, new = whole_cases(rng, n_old, usual), whole_cases(rng, n_new, risk, chances)
    findings = Findings(Explainer(MODEL, evidence_of(MODEL, old, old).to_json()))
    score = Scorer.of(findings, has_labels)(new)
    return changes(findings, score.rates, score.n_counted, has_labels), old, new


def test_a_changed_rule_comes_first_with_its_old_and_new_rate():
    def shifted(events):  # Only the rate of B moves, since others gain what they lose.
        return usual(events) - 0.3 * has(events, "B") + 0.3 * (1 - has(events, "B")) * 0.9

    found, old, new = compared(0, 1000, 1000, shifted)
    assert found[0].to_json() == {
        "text": "`B` occurs",
        "rule": 2,
        "cases": has(new.events, "B").sum(),
        "share": pytest.approx(new.targets[has(new.events, "B")].mean()),
        "stored_share": pytest.approx(old.targets[has(old.events, "B")].mean()),
        "drifted": True,
    }
    assert verdict(found).startswith("1 rule has changed its rate")


@pytest.mark.parametrize("has_labels", [True, False])
def test_the_error_of_a_small_old_count_is_not_drift_in_a_large_log(has_labels):
    runs = (compared(seed, 60, 3000, has_labels=has_labels)[0] for seed in range(25))
    assert sum(found[0].drifted for found in runs) <= 1


def test_without_labels_it_compares_how_often_each_rule_holds():
    chances = np.array([1, 1, 1, 1, 1.8, 0.2]) / 6
    found, old, new = compared(1, 300, 300, chances=chances, has_labels=False)
    drifted = {change.to_json()["text"]: change for change in found if change.drifted}
    assert drifted.keys() == {"`E` occurs", "`F` occurs"}
    assert drifted["`F` occurs"].old.mean == pytest.approx(has(old.events, "F").mean())
    assert drifted["`F` occurs"].new.mean == pytest.approx(has(new.events, "F").mean())
