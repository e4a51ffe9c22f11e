"""`fit(log)`: times, values, forecasts and numbers, on small seeded synthetic logs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_predict, cross_val_score, train_test_split

from benchmarks import forecasts, planted
from latchhmm import InputError, LatchClassifier, LatchRegressor, LatchWarning, load, read_events

DAY = 86_400


@pytest.mark.parametrize("name", planted.TASKS)
def test_a_planted_rule_of_time_or_value_is_found(name):
    found, model, _ = planted.attempt(name, seed=1001, n_cases=1500)
    assert found, model.rules().text(None)


def test_columns_of_noise_give_no_rule():
    with pytest.warns(LatchWarning, match="no latch"):
        assert planted.on_noise(seed=1000, n_cases=700)[0]


def tickets(n, seed, finished=True):
    """`Complain` raises the chance of `Escalate` from 10% to 70%, and `Wait` adds six days."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(n):
        complains, waits = rng.random(2) < 0.4
        events = ["Open", "Complain" if complains else "Note", "Wait" if waits else "Reply"]
        days = [0, 1, 2, 5 + 6 * waits + rng.normal(0, 0.5)]
        events += ["Escalate" if rng.random() < 0.1 + 0.6 * complains else "Close"] * finished
        cost = 100 + 50 * complains + rng.normal(0, 5)
        rows += [
            (case, x, 1.7e9 + case + DAY * t, cost) for x, t in zip(events, days, strict=False)
        ]
    return pl.DataFrame(rows, ["case", "event", "timestamp", "cost"], orient="row")


@pytest.fixture(scope="module")
def forecasting():
    return read_events(tickets(1500, 0), outcome="Escalate", end="Close")


def test_a_forecast_is_calibrated_on_unfinished_cases(forecasting, tmp_path):
    LatchClassifier(random_state=0).fit(forecasting).save(tmp_path / "model")
    model = load(tmp_path / "model")
    today = read_events(tickets(50, 1, finished=False), like=model)
    expected = [0.7 if "Complain" in case else 0.1 for case in today.coded]
    found = model.predict_proba(today)[:, list(model.classes_).index("Escalate")]
    np.testing.assert_allclose(found, expected, atol=0.04)
    assert "Complain" in model.rules()[0].condition or "Note" in model.rules()[0].condition


def test_scikit_learn_folds_a_log_by_case(forecasting):
    log, model = forecasting[:400], LatchClassifier(random_state=0)
    assert cross_val_score(model, log, log.labels, cv=2).min() > 0.7
    found = cross_val_predict(model, log, log.labels, cv=2, method="predict_proba")
    complains = np.array(["Complain" in case for case in log.coded])
    assert found[complains, 0].min() > 0.5 > found[~complains, 0].max()


def test_sequences_cut_at_their_outcome_are_refused_even_after_a_split(forecasting):
    X, _, y, _ = train_test_split(forecasting.sequences, forecasting.labels, random_state=0)
    with pytest.raises(InputError, match=r"Use fit\(log\)"):
        LatchClassifier().fit(X, y)


def test_new_data_need_bring_only_the_columns_that_rules_test():
    frame = planted.frame(planted.attribute_and_order, np.random.default_rng(0), 600)
    model = LatchClassifier(random_state=0).fit(read_events(frame, use_all=True))
    assert model.score(read_events(frame.drop("amount"), like=model)) == 1
    with pytest.raises(InputError, match="region"):
        model.predict([["Check", "Approve"]])


def test_the_time_that_remains_is_learnt_as_days_that_add_up(tmp_path):
    log = read_events(tickets(600, 0), remaining_time=True, end=["Close", "Escalate"])
    LatchRegressor(random_state=0).fit(log).save(tmp_path / "model")
    model = load(tmp_path / "model")
    today = read_events(tickets(20, 1, finished=False), like=model)
    expected = [9 if "Wait" in case else 3 for case in today.coded]
    np.testing.assert_allclose(model.predict(today) / DAY, expected, atol=0.6)
    assert model.score(log) > 0.1


def test_a_number_is_learnt_from_a_column_or_from_y():
    log = read_events(tickets(500, 0), target="cost")
    for model in LatchRegressor().fit(log), LatchRegressor().fit(log.sequences, log.labels):
        found = model.predict(
            [["Open", "Note", "Wait", "Close"], ["Open", "Complain", "Wait", "Close"]]
        )
        np.testing.assert_allclose(found, [100, 150], atol=2)
    with pytest.raises(InputError, match="use LatchRegressor"):
        LatchClassifier().fit(log)


@pytest.mark.parametrize(
    ("y", "message"), [([1.0, np.nan], r"y\[1\] is nan"), (["a", "b"], "numbers"), ([1], "shape")]
)
def test_a_bad_number_is_named(y, message):
    with pytest.raises(InputError, match=message):
        LatchRegressor().fit([["a"], ["b"]], y)


def test_a_number_that_nothing_predicts_gets_its_mean():
    rng = np.random.default_rng(0)
    x, y = rng.integers(9, size=(500, 12)), rng.normal(5e9, 1e9, 500)
    with pytest.warns(LatchWarning, match="no latch"):
        np.testing.assert_allclose(
            LatchRegressor(random_state=0).fit(x, y).predict(x), y.mean(), 1e-3
        )


def test_an_event_is_counted_with_a_category_that_others_have_too():
    rng, case = np.random.default_rng(0), np.arange(30_000) // 20
    events, statuses = (
        rng.choice(["Log in", *"ABC"], 30_000),
        rng.choice([*"xyz", "failed"], 30_000),
    )
    label = np.bincount(case, (events == "Log in") & (statuses == "failed")) >= 2
    label ^= rng.random(1500) < 0.05
    rows = pl.DataFrame({"case": case, "event": events, "status": statuses, "label": label[case]})
    (rule,) = LatchClassifier(random_state=0).fit(read_events(rows, use="status")).rules()
    assert rule.condition == "`Log in` with status failed occurs at least twice"


@pytest.mark.parametrize("seed", range(3))
def test_a_short_rule_is_preferred_to_a_block_that_imitates_it(seed):
    rng = np.random.default_rng(seed)
    x = [rng.choice(list("AB" + "cdefghij" * 2), rng.integers(8, 40)).tolist() for _ in range(3000)]
    y = np.array(["".join(one).rfind("A") > "".join(one).rfind("B") for one in x])
    model = LatchClassifier(random_state=0).fit(x, y ^ (rng.random(3000) < 0.05))
    assert [rule.condition for rule in model.rules()] == ["`A` occurs with no `B` after it"]


def test_a_list_of_tables_is_not_read_as_their_column_names():
    with pytest.raises(InputError, match=r"X\[0\] is a table"):
        LatchClassifier().fit([pd.DataFrame({"event": ["A", "B"]})] * 2, [0, 1])


def test_a_burst_in_a_stream_is_a_warning_after_it_is_over():
    rng = np.random.default_rng(0)
    times, is_retry = np.sort(rng.uniform(0, 20 * DAY, 20_000)), rng.random(20_000) < 0.1
    retries = times[is_retry]
    crashes = retries[2:][retries[2:] - retries[:-2] < 600]
    events = [*np.where(is_retry, "Retry", rng.choice([*"ABC"], 20_000)), *["Crash"] * len(crashes)]
    rows = forecasts.frame(np.append(times, crashes + rng.uniform(300, 600, len(crashes))), events)
    log = read_events(rows, outcome="Crash", window="30m", within="10m")
    top = LatchClassifier(random_state=0).fit(log).rules()[0]
    assert top.condition.startswith("`Retry` occurred 3 times within 10 minutes")


def test_a_cause_that_soon_ends_its_case_is_a_finding():
    def hazard(events):
        return 0.3 if "A" in events and events[events.index("A") :].count("B") >= 3 else 0.003

    log = forecasts.process(np.random.default_rng(0), 3000, hazard)
    text = str(LatchClassifier(random_state=0).fit(log).rules())
    assert "the first `A`, `B` occurs at least 3 times" in text
