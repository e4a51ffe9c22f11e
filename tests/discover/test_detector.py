import datetime
import json
import pickle
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from latchhmm import InputError, LatchDetector, LatchWarning, load, model_file, read_events
from latchhmm.discover.invariants import AnyInvariant
from latchhmm.discover.listing import MOST_LISTED
from latchhmm.discover.quality import detection_figures, normal_label
from tests.discover.processes import FAULTS, markov_chain, purchases

REASONS = {
    "skipped": "`Approve`",
    "twice": "`Pay` occurred twice, where once is usual",
    "unpacked": "`Pick`",
    "stalled": "never occurred",
    "slow": "`Pay` came 21 days after `Ship`",
    "role": "the role of `Approve` was not manager, but clerk (never in 600 cases)",
    "amount": "the amount of `Pay` was 90,000",
    "payee": "the payee of `Pay` was not that of the latest `Add payee`",
    "new": "an event of a new kind occurred: `Bribe`",
    "wrong way": "`Rush`",
}


def test_each_fault_is_unusual_and_says_why(detector, faulty):
    log = read_events(faulty, like=detector)
    verdicts = dict(zip(log.cases, detector.predict(log), strict=True))
    reasons = dict(zip(log.cases, detector.reasons(log), strict=True))
    for fault in FAULTS:
        assert verdicts.pop(fault) == -1, fault
        assert REASONS[fault] in reasons[fault]
    assert list(verdicts.values()).count(-1) <= 3


def test_faults_in_training_are_found_there():
    log = read_events(purchases(2, 1000, list(FAULTS)), use_all=True)
    unusual = {c for c, y in zip(log.cases, LatchDetector().fit_predict(log), strict=True) if y < 0}
    assert unusual >= set(FAULTS)
    assert len(unusual) <= len(FAULTS) + 5


def test_anomalies_in_training_do_not_raise_the_threshold_to_their_own_level():
    """Forty anomalies of eight kinds, where the 99th percentile would flag ten."""
    cases = [list("abcdefghij") for _ in range(1000)]
    for i in range(40):
        del cases[i][1 + i % 8]
    assert LatchDetector().fit_predict(cases).tolist() == [-1] * 40 + [1] * 960


def test_slips_are_found_in_a_varied_log_whose_bulk_has_a_score_too():
    rng, cases = np.random.default_rng(0), [list(range(40)) for _ in range(1500)]
    for case in cases:  # Each has one of a dozen ordinary endings.
        case.append(100 + rng.integers(12))
    assert np.all(LatchDetector().fit_predict(cases) > 0)
    for case in cases[:200]:
        start, goal = rng.choice(40, 2, replace=False)
        case.insert(goal, case.pop(start))
    is_unusual = LatchDetector().fit_predict(cases) < 0
    assert is_unusual[:200].mean() > 0.8
    assert not is_unusual[200:].any()


@pytest.mark.parametrize("order", [0, 2])
def test_about_one_fresh_case_in_a_hundred_is_unusual_at_most(order):
    cases = markov_chain(np.random.default_rng(order), 4000, order, 12, 3, 30)
    assert np.mean(LatchDetector().fit(cases[:2000]).predict(cases[2000:]) < 0) <= 0.016


def test_the_list_is_short_and_covers_each_topic(detector):
    texts = [one["text"] for one in detector.rules().to_json()["invariants"]]
    assert len(texts) <= MOST_LISTED
    for words in (
        "comes only after",
        "each occur exactly once",
        "`Pack` occurs exactly as often as `Pick`",
        "comes at most",
        "The role of `Approve` is manager",
        "The payee of `Pay` is that of the latest `Add payee`",
    ):
        assert any(words in text for text in texts), words


def test_nothing_listed_follows_from_the_rest():
    cases = [["a", "b", "c", *["x", "y", "z"] * (i % 4)] for i in range(200)]
    texts = [one["text"] for one in LatchDetector().fit(cases).rules().to_json()["invariants"]]
    assert sum("as often as" in text for text in texts) == 2  # of x, y and z
    assert sum("`a`" in text and "`c`" in text for text in texts) == 1
    assert "`a`, `b` and `c` each occur exactly once" in texts
    assert not any("always occurs" in text for text in texts)


def test_a_limit_far_above_all_that_was_seen_is_not_listed():
    rows = purchases(0, 200).with_columns(fee=(pl.col("event") == "Pay") * pl.col("amount") // 149)
    rows = rows.with_columns(pl.col("fee").fill_null(pl.int_range(pl.len()) % 3 * 10))
    rules = LatchDetector().fit(read_events(rows, use=["fee"], time=False)).rules()
    assert "The fee of `Order` is at most" in rules.text(every=True)
    assert "fee" not in rules.text()


def test_the_counts_are_those_of_the_log():
    cases = [["Order", "Approve", *["Note"] * (i % 3), "Pay"] for i in range(397)]
    cases += [["Order", "Note", "Pay", "Approve"]] * 3
    detector = LatchDetector().fit(cases)
    line = {"text": "`Pay` comes only after `Approve`", "cases": 400, "broken": 3}
    assert line in detector.rules().to_json()["invariants"]
    assert detector.reasons(cases)[-1] == "`Pay` came with no `Approve` before it (3 of 400 cases)"


def test_cases_that_the_export_cut_short_are_not_unusual(detector):
    rows = purchases(3, 200)
    late = rows.group_by("case").agg(start=pl.col("time").min())
    # All start within two days, so that many are running at the export.
    rows = rows.join(late, on="case", maintain_order="left").with_columns(
        time=pl.col("time") - (pl.col("start") - pl.col("start").min()) * 0.97
    )
    as_of = rows["time"].min() + datetime.timedelta(hours=50)
    cut = rows.filter(pl.col("time") <= as_of).drop("start")
    n_open = cut["case"].n_unique() - (cut["event"] == "Close").sum()
    assert n_open > 50
    log = read_events(cut, use_all=True)
    assert np.sum(detector.predict(log) < 0) <= 2
    own = LatchDetector().fit(log)
    assert np.sum(own.predict(log) < 0) <= 2
    stalled = read_events(purchases(4, 50, ["stalled"]).drop("label"), like=own)
    assert own.predict(stalled)[0] == -1


@pytest.mark.filterwarnings("ignore:column 'is_anomaly' is named like a label")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("label", pl.col("label")),
        ("grade", pl.col("label")),
        ("code", pl.when(pl.col("label") == "bad").then(pl.col("case").rank("dense")).otherwise(0)),
        ("is_anomaly", pl.when(pl.col("event") == "Pay").then("label")),
    ],
)
def test_a_label_is_never_learnt_from(name, values):
    rows = purchases(5, 200, ["skipped", "twice", "role"])
    plain = rows.drop("label")
    with_it = plain.with_columns(rows.select(values.alias(name)))
    first, second = (LatchDetector().fit(read_events(r, use_all=True)) for r in (with_it, plain))
    assert first.model_.rules == second.model_.rules


def test_a_saved_detector_is_the_same(detector, faulty, tmp_path):
    detector.save(tmp_path / "model")
    log = read_events(faulty, like=detector)
    for again in load(tmp_path / "model"), pickle.loads(pickle.dumps(detector)):
        assert np.array_equal(again.decision_function(log), detector.decision_function(log))
        assert str(again.rules()) == str(detector.rules())


@pytest.mark.parametrize(
    "edit",
    [
        lambda training: training["invariants"].pop(),
        lambda training: training["dependencies"][0].update(at=999),
        lambda training: training["listed"][0].update(members=[10**6]),
        lambda training: training.update(threshold=0),
        lambda training: training.pop("n_cases"),
    ],
)
def test_an_edited_file_is_refused(detector, tmp_path, edit):
    detector.save(path := tmp_path / "model")
    document = json.loads(path.read_text())
    del document["checksum"]
    edit(document["training"])
    path.write_text(json.dumps(document | {"checksum": model_file.checksum(document)}))
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_it_is_an_outlier_detector_of_scikit_learn(detector):
    assert is_outlier_detector(detector)
    with pytest.raises(NotFittedError):
        clone(detector).predict([["a"]])


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "no events"),
        ([[], []], "no events"),
        ([["a", "b"]], "only 1 case, of 2 events"),
        ([[f"{i}.{j}" for j in range(5)] for i in range(30)], "nearly every event differs"),
    ],
)
def test_a_log_with_nothing_to_learn_is_refused(cases, message):
    with pytest.raises(InputError, match=message):
        LatchDetector().fit(cases)


def test_few_cases_and_empty_ones_work_with_a_warning():
    with pytest.warns(LatchWarning, match="only 8 cases"):
        detector = LatchDetector().fit([["a", "b"]] * 7 + [[]])
    assert detector.predict([["a", "b"], ["z"]]).tolist() == [1, -1]
    assert detector.predict([]).shape == (0,)


def test_the_figures_are_those_of_every_threshold():
    rng = np.random.default_rng(0)
    is_anomaly = rng.random(300) < 0.2
    scores = rng.poisson(1 + 2 * is_anomaly).astype(float)
    found = detection_figures(scores, is_anomaly, 3)

    def f1(least):
        return 2 * np.sum(is_anomaly[scores >= least]) / (np.sum(scores >= least) + sum(is_anomaly))

    assert found["f1"] == pytest.approx(f1(3))
    assert found["best_f1"] == pytest.approx(max(map(f1, scores)))
    assert found["auc"] == pytest.approx(roc_auc_score(is_anomaly, scores))
    assert normal_label(["x", "x", "Normal"]) == "Normal"
    assert normal_label(["x", "x", "y"]) == "x"


def test_a_stored_model_file_opens_and_scores_as_it_did():
    """The file holds every kind of invariant. It must never be written again."""
    stored = load(Path(__file__).parent / "detector-v3.json")
    assert {type(one) for one in stored.detector_.learnt.invariants} == set(get_args(AnyInvariant))
    log = read_events(purchases(1, 20, ["role", "payee"]).drop("label"), like=stored)
    assert np.flatnonzero(stored.predict(log) < 0).tolist() == [0, 1]
    assert stored.reasons(log)[0].startswith("the role of `Approve` was not manager, but clerk")
    assert "if `Rush` came earlier" in str(stored.rules())
