from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from latchhmm import EventLog, read_events
from latchhmm.data.events import Column
from latchhmm.data.moments import Examples
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Value
from latchhmm.report.baseline import boosted
from latchhmm.report.categories import members_of
from latchhmm.report.effects import effects_of
from latchhmm.report.page import write_report
from latchhmm.report.profiles import profiles_of
from latchhmm.report.study import Study
from tests.forecast.evidence.studies import (
    CLASSES,
    events_of,
    evidence_of,
    forecast,
    has,
    model_of,
    occurs,
)

COLUMN = "<b>amount</b>"
LARGE = Test(Latch(Value(column=COLUMN, is_attribute=True), "last"), Comparison(">", 500.0))


@pytest.fixture(scope="module")
def cases():
    """Fraud needs both an `A` and a large amount."""
    rng = np.random.default_rng(0)
    events, amounts = events_of(rng, np.full(3000, 4)), rng.integers(0, 50, 3000) * 20.0
    events = replace(events, columns={COLUMN: Column(np.repeat(amounts, 4))})
    is_fraud = rng.random(3000) < 0.05 + 0.8 * (has(events, "A") & (amounts > 500))
    return Examples.of_cases(events, is_fraud.astype(int), CLASSES), amounts


@pytest.mark.parametrize("most_features", [12, 300])
def test_the_baseline_gets_the_columns_and_is_as_good_as_one_given_the_true_causes(
    cases, most_features, monkeypatch
):
    monkeypatch.setattr("latchhmm.report.baseline._MOST_FEATURES", most_features)
    (examples, amounts), held = cases, np.arange(3000) % 3 == 0
    X, y = np.column_stack([has(examples.events, "A"), amounts]), examples.targets
    with threadpool_limits(1):  # Its threads spin for minutes on a busy machine.
        rival = HistGradientBoostingClassifier(max_iter=40, max_depth=3).fit(X[~held], y[~held])
        expected = log_loss(y[held], rival.predict_proba(X[held]))
    assert boosted(examples, held)["log_loss"] == pytest.approx(expected, rel=0.06)
    assert boosted(examples, held, is_blind=True)["auc"] == 0.5


def test_the_baseline_finds_nothing_in_noise(cases):
    noise = replace(cases[0], targets=np.random.default_rng(1).integers(2, size=3000))
    assert boosted(noise, None)["auc"] == pytest.approx(0.5, abs=0.04)


def test_folds_do_not_push_the_baseline_of_a_rare_outcome_below_chance():
    def auc(seed):
        rng = np.random.default_rng(seed)
        events = events_of(rng, rng.integers(5, 40, 1500))
        return boosted(forecast(events, rng.random(1500) < 0.03), None, is_blind=True)["auc"]

    assert np.mean(list(map(auc, range(6)))) == pytest.approx(0.5, abs=0.03)


def test_a_profile_gives_the_rate_on_each_side_of_the_threshold(cases, tmp_path):
    examples, amounts = cases
    model = model_of([Rule((*occurs("A").tests, LARGE))], [4])
    evidence = evidence_of(model, examples, examples).to_json()
    log = EventLog(
        list(map(str, range(3000))), examples.events, [CLASSES[y] for y in examples.targets]
    )
    (profile,) = profiles_of(Study(Explainer(model, evidence), log))
    assert profile.ticks[profile.threshold] == "500"
    assert profile.passes == [k > profile.threshold for k in range(len(profile.bands))]
    edges = [-1, *map(float, profile.ticks), np.inf]
    for band, low, high in zip(profile.bands, edges, edges[1:], strict=False):
        own = examples.targets[has(examples.events, "A") & (low < amounts) & (amounts <= high)]
        assert band[:2] == pytest.approx((own.mean(), len(own)))
    write_report(tmp_path / "page.html", model, evidence, log)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert 'class="threshold"' in page
    assert COLUMN not in page


def test_a_forecast_s_picture_counts_cases_as_its_rule_does(tmp_path):
    """Cases that escalate are short, so counting moments would give a far lower rate."""
    rng, rows = np.random.default_rng(0), ["case,event,amount"]
    for case, amount in enumerate(10 * rng.integers(1, 100, 1500)):
        escalates = rng.random() < (0.6 if amount > 500 else 0.1)
        events = ["Open", "Escalate"] if escalates else ["Open", *["Work"] * 5, "Close"]
        rows += [f"{case},{event},{amount}" for event in events]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    log = read_events(tmp_path / "log.csv", outcome="Escalate", end="Close", use=["amount"])
    large = Test(Latch(Value(column="amount", is_attribute=True), "last"), Comparison(">", 500.0))
    model = replace(
        model_of([Rule((large,))], [2], classes=("other", "Escalate")),
        input_symbols=log.coded.symbols,
    )
    (profile,) = profiles_of(Study(Explainer(model), log))
    rates = np.array([band.mean for band in profile.bands])
    assert rates[profile.passes].mean() == pytest.approx(0.6, abs=0.05)


def test_a_driver_is_drawn_against_its_value_and_a_list_gives_each_member_s_rate(cases, tmp_path):
    examples, amounts = cases
    teams = ("<i>small</i>", "large", "other")
    team = np.random.default_rng(1).choice(3, 3000, p=[0.05, 0.4, 0.55])
    columns = {**examples.events.columns, "team": Column(np.repeat(1.0 * team, 4), teams)}
    events = replace(examples.events, columns=columns)
    targets = examples.targets | ((team < 2) & (np.arange(3000) % 2 == 0))
    examples = Examples.of_cases(events, targets, CLASSES)
    latch = Latch(Value(column="team", is_category=True, is_attribute=True), "last")
    listed = Test(latch, Comparison("in", among=teams[:2]))
    model = model_of([Rule((LARGE,)), Rule((listed,))], [2, 1.5])
    evidence = evidence_of(model, examples, examples).to_json()
    log = EventLog(list(map(str, range(3000))), events, [CLASSES[y] for y in targets])
    study = Study(Explainer(model, evidence), log)

    (members,) = members_of(study)
    assert [row[:3] for row in members.rows] == [
        (teams[k], (team == k).sum(), pytest.approx(targets[team == k].mean())) for k in (1, 0)
    ]
    (drawn,) = (one for one in effects_of(study) if one.bands)
    large = (amounts > 500).mean()
    assert (drawn.bands[0], drawn.bands[-1]) == pytest.approx((-2 * large, 2 - 2 * large))
    write_report(tmp_path / "page.html", model, evidence, log)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert 'class="raises"' in page
    assert teams[0] not in page
