from dataclasses import replace

import numpy as np
import pytest

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.drift import changes, verdict
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.scoring import Scorer
from tests.forecast.evidence.studies import (
    CLASSES,
    SYMBOLS,
    events_of,
    evidence_of,
    has,
    model_of,
    occurs,
    whole_cases,
)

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
    chances = np.array([0.3, 1, 1, 1, 1.7, 1]) / 6
    found, old, new = compared(1, 600, 300, chances=chances, has_labels=False)
    (change,) = (change for change in found if change.drifted)
    assert change.to_json()["text"] == "`A` occurs"
    assert change.old.mean == pytest.approx(has(old.events, "A").mean())
    assert change.new.mean == pytest.approx(has(new.events, "A").mean())


@pytest.mark.parametrize(
    "move", [lambda p: p + 0.12, lambda p: 3 * p / (1 + 2 * p)], ids=["points", "odds"]
)
def test_a_rule_that_moves_with_all_the_cases_has_not_changed(move):
    found, _, _ = compared(0, 4000, 4000, lambda events: move(usual(events)))
    assert found[0].new.mean > found[0].old.mean + 0.08
    assert verdict(found) == "No rule has changed its rate beyond that."


@pytest.mark.parametrize("has_labels", [True, False])
def test_other_customers_are_no_drift_under_a_group(has_labels):
    def cases(rng, is_grouped):
        customer = rng.integers(30, size=2400)
        events = events_of(rng, np.full(2400, 1))
        has_a = rng.random(2400) < rng.beta(2, 2, 30)[customer]
        events = replace(events, codes=np.where(has_a, 0, 2).astype(np.int32))
        risk = np.where(has_a, rng.beta(4, 2, 30)[customer], 0.05)
        examples = Examples.of_cases(events, 1 * (rng.random(2400) < risk), CLASSES)
        return replace(examples, units=customer if is_grouped else None)

    def n_alarms(is_grouped):
        model, total = model_of([occurs("A")], [3]), 0
        for rng in map(np.random.default_rng, range(20)):
            old = cases(rng, is_grouped)
            findings = Findings(Explainer(model, evidence_of(model, old, old).to_json()))
            score = Scorer.of(findings, has_labels)(cases(rng, is_grouped))
            total += changes(findings, score.rates, score.n_counted, has_labels)[0].drifted
        return total

    assert n_alarms(True) <= 1 < n_alarms(False)
