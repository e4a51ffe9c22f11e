import os

import numpy as np
import polars as pl
import pytest

from benchmarks import tasks
from examples.apply_rules import holding
from latchhmm import (
    MIOFHMM,
    InputError,
    LatchClassifier,
    LatchWarning,
    fit_folder,
    load,
    predict_folder,
    read_events,
)
from latchhmm.forecast.shards import cluster, predicting, shards
from tests import folders


@pytest.fixture(autouse=True)
def small(monkeypatch):
    folders.shrink(monkeypatch)


def whole(folder):
    return read_events(sorted(folder.iterdir()))


def test_a_rare_class_is_kept_for_the_search_and_given_its_true_rate(tmp_path):
    folder = folders.rare_pair(tmp_path / "log")
    log, classifier = whole(folder), fit_folder(LatchClassifier(random_state=0), folder)
    assert classifier.score(log.sequences, log.labels) == 1
    evidence = classifier.evidence_
    assert evidence["sample"] < 800
    assert evidence["quality"]["cases"] == pytest.approx(800, abs=80)
    assert sum(evidence["quality"]["confusion"][1]) < 20
    classifier.save(tmp_path / "model")
    assert str(load(tmp_path / "model").rules()) == str(classifier.rules())


@pytest.mark.parametrize(
    "settings",
    [{}, {"early": True}, {"class_weight": "balanced"}, {"inference": "exact", "max_latches": 1}],
    ids=str,
)
def test_the_output_is_calibrated_on_all_the_cases(tmp_path, settings):
    folder = folders.many_causes(tmp_path / "log")
    classifier = fit_folder(folders.grower(**settings), folder)
    log = whole(folder)
    examples = log.examples().at_every_step()[0] if "early" in settings else log.examples()
    weights = np.ones(len(examples))
    if "class_weight" in settings:
        weights = 1 / np.bincount(examples.targets)[examples.targets]
    found = classifier.predict_proba(examples.moments)[:, 1]
    assert classifier.n_latches_ >= 1
    assert np.average(found - examples.targets, weights=weights) == pytest.approx(0, abs=0.01)


def test_noise_gives_no_latch_however_many_cases_the_sample_stands_for(tmp_path):
    sequences, labels = tasks.random_labels(np.random.default_rng(0), 4000, 8)
    folder = folders.write_cases(tmp_path / "log", sequences, labels)
    with pytest.warns(LatchWarning, match="no latch"):
        classifier = fit_folder(LatchClassifier(random_state=0), folder)
    assert classifier.predict_proba([[]])[0, 1] == pytest.approx(labels.mean(), abs=0.005)


def test_neither_threads_nor_free_memory_change_the_model(tmp_path, monkeypatch):
    folder = folders.many_causes(tmp_path / "log")
    one = fit_folder(folders.grower(n_jobs=1), folder)
    monkeypatch.setattr(cluster, "KEPT_BYTES", 1)
    two = fit_folder(folders.grower(n_jobs=2), folder)
    assert np.array_equal(one.model_.output.weights, two.model_.output.weights)
    assert one.evidence_ == two.evidence_


def test_a_log_that_fits_the_sample_gives_the_model_that_memory_does(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SEARCH", shards.SEARCH._replace(cases=5000))
    folder = folders.many_causes(tmp_path / "log")
    log, streamed = whole(folder), fit_folder(folders.grower(), folder)
    expected = folders.grower().fit(log.sequences, log.labels)
    assert np.array_equal(streamed.predict_proba(log.coded), expected.predict_proba(log.coded))


def test_a_split_by_time_measures_the_latest_fifth(tmp_path):
    sequences, labels = tasks.first_symbol(np.random.default_rng(0), 4000, 8)
    labels[3200:] = 1 - labels[3200:]
    folder = folders.write_cases(tmp_path / "log", sequences, labels)
    classifier = LatchClassifier(n_latches=1, n_values=3, random_state=0)
    with pytest.warns(LatchWarning, match="worse than the baseline.*log-loss$"):
        quality = fit_folder(classifier, folder, split="time").evidence_["quality"]
    assert quality["cases"] == pytest.approx(800, abs=10)
    assert quality["accuracy"] < 0.02


def test_rules_are_counted_on_all_the_cases(tmp_path):
    """A trigger that works half the time needs a block that is not crisp."""
    rng = np.random.default_rng(0)
    sequences = rng.integers(0, 6, (4000, 8))
    labels = (rng.random(sequences.shape) < 0.5 * (sequences == 0)).any(axis=1)
    folder = folders.write_cases(tmp_path / "log", sequences, labels)
    classifier = fit_folder(LatchClassifier(1, 2, random_state=0), folder, split="time")
    model, log = classifier.model_, whole(folder)
    stated = classifier.rules().to_json()
    holds = np.array([stated["rules"][0] in holding(stated, case) for case in log.sequences])
    assert not model.is_crisp
    assert stated["rules"][0]["cases"] == holds.sum()
    truth = np.equal(log.labels, stated["rules"][0]["class"])
    assert stated["rules"][0]["share"] == pytest.approx(truth[holds].mean())


def test_predictions_come_in_batches_in_the_order_of_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "BATCH_CASES", 1000)
    folder, scratch = folders.rare_pair(tmp_path / "log"), tmp_path / "scratch"
    scratch.mkdir()
    log = whole(folder)
    classifier = LatchClassifier(random_state=0).fit(log.sequences, log.labels)
    cases, found = zip(*predict_folder(classifier, folder, scratch=scratch), strict=True)
    assert len(cases) > 2
    assert [case for batch in cases for case in batch] == log.cases
    assert np.array_equal(np.concatenate(found), classifier.predict_proba(log.sequences))
    abandoned = predict_folder(classifier, folder, scratch=scratch)
    next(abandoned)
    assert os.listdir(scratch)
    abandoned.close()
    assert not os.listdir(scratch)


@pytest.mark.parametrize("stage", ["reading", "encoding", "sampling", "finishing"])
def test_ctrl_c_leaves_no_scratch_files(tmp_path, stage):
    def interrupt(now, _):
        if now == stage:
            raise KeyboardInterrupt

    folder = folders.rare_pair(tmp_path / "log")
    with pytest.raises(KeyboardInterrupt):
        fit_folder(folders.grower(), folder, scratch=tmp_path, progress=interrupt)
    assert os.listdir(tmp_path) == ["log"]


def test_bad_input_is_refused_and_leaves_no_scratch_files(tmp_path):
    folder = tmp_path / "log"
    folder.mkdir()
    pl.DataFrame({"case": [1, 2], "event": ["a", "b"]}).write_parquet(folder / "0.parquet")
    with pytest.raises(InputError, match="no labels"):
        fit_folder(LatchClassifier(), folder, scratch=tmp_path)
    with pytest.raises(InputError, match="only a LatchClassifier"):
        fit_folder(MIOFHMM(), folder)
    with pytest.raises(InputError, match="must be a dask"):
        fit_folder(LatchClassifier(), folder, client="a text")
    with pytest.raises(TypeError, match="'lable'"):
        fit_folder(LatchClassifier(), folder, lable="x")
    assert os.listdir(tmp_path) == ["log"]
