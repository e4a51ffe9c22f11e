"""Findings, from whole fits on the synthetic logs of the benchmark."""

import numpy as np
import pytest

from benchmarks import findings as designs
from benchmarks.findings import findings, fitted, labelled, marked, table
from latchhmm.forecast.evidence.significance import LEVEL, luck, threshold


def test_the_findings_and_their_counts_are_the_same_on_every_seed():
    log = designs.many_small_causes(np.random.default_rng(1), 2500)
    one, other = (
        [str(rule) for rule in fitted(log, seed) if rule.to_json()["finding"]] for seed in (0, 1)
    )
    assert one == other
    assert len(one) >= 2


@pytest.mark.parametrize(
    "null",
    [
        designs.customers_seen_by_a_number,
        designs.customers_as_a_group,
        designs.shared_trend,
        designs.bad_weeks,
    ],
)
def test_dependent_cases_give_no_finding(null):
    assert findings(null(np.random.default_rng(0), 1000)) == []


def test_a_true_cause_is_found_under_a_trend():
    assert findings(designs.doubled_under_a_trend(np.random.default_rng(0))) == ["`X` occurs"]


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        (lambda x, big: 0.05 + 0.6 * (x & big), 1),
        (lambda x, big: 1 / (1 + np.exp(3 - 1.5 * x - 1.5 * big)), 2),
    ],
)
def test_two_tests_are_one_finding_only_where_they_do_not_simply_add_up(risk, expected):
    rng = np.random.default_rng(0)
    has_mark, is_big = rng.random((2, 2000)) < 0.35
    frame = marked(table(rng, 2000, size=np.where(is_big, "big", "small")), has_mark)
    found = findings(labelled(frame.drop("time", "amount"), risk(has_mark, is_big), rng))
    assert len(found) == expected
    assert all(name in " ".join(found) for name in ("`X`", "size"))


def test_a_list_of_categories_leads_with_the_largest():
    rng = np.random.default_rng(0)
    team = rng.choice(list("pqrstu"), 2000, p=[0.06, 0.2, 0.1, 0.22, 0.21, 0.21])
    frame = table(rng, 2000, team=team).drop("time", "amount")
    log = labelled(frame, np.where(team < "s", 0.7, 0.1), rng)
    assert findings(log) == ["team is q, r or p"]


def test_an_interval_that_allows_for_luck_holds_for_rules_that_were_chosen_by_their_z():
    level, rng = LEVEL / 1000, np.random.default_rng(0)
    for truth in 2.0, 3.5, 7.0:
        found = rng.normal(truth, 1, 20_000)
        found = found[found > threshold(level)][:300]
        lowest = np.array([z - 1.96 - luck(z, level, 0) for z in found])
        assert np.mean(lowest <= truth) >= 0.94
    assert luck(12, level, 0) == 0
