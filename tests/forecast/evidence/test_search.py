"""Findings, from whole fits on the synthetic logs of the benchmark."""

import numpy as np
import polars as pl
import pytest

from benchmarks import findings as designs
from benchmarks.findings import findings, fitted, labelled, marked, table
from latchhmm import LatchWarning, read_events
from latchhmm.forecast.evidence.late import late_signs
from latchhmm.forecast.evidence.significance import LEVEL, luck, threshold

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")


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
        designs.one_change,
    ],
)
def test_dependent_cases_give_no_finding(null):
    assert findings(null(np.random.default_rng(0), 1000)) == []


def test_classes_that_lie_in_separate_periods_give_no_finding_and_it_says_why():
    rng, is_later = np.random.default_rng(0), np.arange(600) >= 400
    log = labelled(
        marked(table(rng, 600), rng.random(600) < 0.1 + 0.6 * is_later), 1.0 * is_later, rng
    )
    with pytest.warns(LatchWarning, match="separate periods"):
        assert findings(log) == []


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


def test_a_cause_behind_a_case_s_length_is_found():
    """Either of two events makes a case longer, so the learner's best rule is of its length."""
    rng = np.random.default_rng(0)
    extra = rng.choice(["", "Pay", "Appeal"], 1500, p=[0.8, 0.15, 0.05])
    rows = [(case, event) for case, last in enumerate(extra) for event in [*"ABC", last] if event]
    frame = pl.DataFrame(rows, ["case", "event"], orient="row")
    log = labelled(
        frame.with_columns(x=rng.random(len(frame))), np.where(extra != "", 0.8, 0.15), rng
    )
    assert " ".join(findings(log)).count("Appeal") == 1


def test_a_finding_speaks_of_the_few_cases_that_are_at_risk():
    rng = np.random.default_rng(0)
    has_mark = rng.random(1000) < 0.85
    frame = marked(table(rng, 1000), has_mark).drop("time", "amount")
    assert findings(labelled(frame, np.where(has_mark, 0.1, 0.6), rng)) == ["`X` never occurs"]


def test_with_no_usual_class_a_finding_speaks_of_the_one_that_it_raises():
    rng = np.random.default_rng(0)
    has_mark = rng.random(1000) < 0.2
    labels = np.where(has_mark, "approved", rng.choice(["approved", "lost", "refused"], 1000))
    frame = marked(table(rng, 1000), has_mark)
    log = read_events(frame.with_columns(label=labels[frame["case"].to_numpy()]))
    assert str(fitted(log)[0]).startswith("`X` occurs: approved in 100%")


def test_an_event_just_before_a_burst_of_outcomes_is_named_as_too_late():
    starts = 7200.0 * np.arange(40) + np.random.default_rng(0).uniform(0, 3600, 40)
    lines = [(start + 20 * k, "Init") for start in starts for k in range(10)]
    lines += [(second + 2, "Crash") for second, _ in lines]
    lines += [(second, "Tick") for second in np.arange(0, starts[-1], 500)]
    frame = pl.DataFrame(sorted(lines), ["time", "event"], orient="row")
    (sign,) = late_signs(read_events(frame, outcome="Crash", window="10m").examples())
    assert str(sign) == (
        "Too late to warn: `Init` comes typically 2 seconds before 40 outcomes (100% of all)."
    )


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


def test_a_stream_s_plain_signs_are_found_among_all_that_its_history_offers(shared):
    failures = [f"fail_comp{part}" for part in (1, 2, 3, 4)]
    path = shared / "data" / "streams" / "machines.csv.gz"
    found = findings(read_events(path, case="machineID", outcome=failures, use_all=True))
    for error in 1, 2, 3, 4, 5:
        assert any(text.startswith(f"`error{error}` occurs in the last") for text in found)
