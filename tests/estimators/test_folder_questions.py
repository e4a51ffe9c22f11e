"""Forecasts and numbers, on folders that are larger than the search's sample."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from latchhmm import (
    InputError,
    LatchClassifier,
    LatchRegressor,
    fit_folder,
    predict_folder,
    read_events,
)
from latchhmm.cli.main import main
from latchhmm.forecast.shards import folder_fitting, shard_sums, shards
from latchhmm.forecast.shards.shards import Room
from tests import folders

REFUND = {"outcome": "Refund", "end": "Close", "use": "amount"}
QUICK = {"max_rules": 3, "n_jobs": 1, "random_state": 0}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    folders.shrink(monkeypatch)
    monkeypatch.setattr(shards, "SEARCH", shards.SEARCH._replace(moments=2500))


def streamed(model, path):
    return np.concatenate([found for _, found in predict_folder(model, path)])


@pytest.mark.parametrize(
    ("log", "split", "options", "cause"),
    [
        ("orders", "time", REFUND | {"within": "5h"}, "amount is (over|at least|at most) 70:"),
        ("orders", "random", REFUND | {"at_step": 2}, "amount is (over|at least|at most) 70:"),
        ("hosts", "random", {"outcome": "Crash", "window": "20m", "within": "10m"}, "Warn"),
    ],
    ids=["steps", "point", "stream"],
)
def test_a_forecast_finds_the_cause_and_is_calibrated(tmp_path, log, split, options, cause):
    path = getattr(folders, log)(tmp_path / "log")
    model = fit_folder(LatchClassifier(**QUICK), path, split=split, **options)
    whole = read_events(sorted(path.iterdir()), **options)
    examples = whole.examples()
    errors = model.predict_proba(examples.moments)[:, 1] - examples.targets
    assert model.evidence_["sample"] < len(examples)
    assert re.search(cause, str(model.rules()[0]))
    assert np.average(errors, weights=examples.weights) == pytest.approx(0, abs=0.003)
    today = read_events(sorted(path.iterdir()), like=model)
    assert np.array_equal(streamed(model, path), model.predict_proba(today))


def test_a_number_is_learnt_and_predicted(tmp_path):
    path, options = folders.orders(tmp_path / "log"), {"target": "cost", "use": "amount"}
    model = fit_folder(LatchRegressor(**QUICK), path, **options)
    whole = read_events(sorted(path.iterdir()), **options)
    assert model.evidence_["quality"]["rmse"] < 1.3
    assert np.array_equal(streamed(model, path), model.predict(whole))
    assert model.predict(whole).mean() == pytest.approx(np.mean(whole.labels), abs=0.02)
    with pytest.raises(InputError, match="use LatchRegressor"):
        fit_folder(LatchClassifier(), path, **options)


def test_an_event_that_is_recorded_with_the_outcome_is_not_learnt_from(tmp_path):
    rows = pl.read_parquet(folders.orders(tmp_path / "clean")).with_columns(
        pl.col("time").dt.epoch("s")
    )
    letters = rows.filter(event="Refund").with_columns(event=pl.lit("Letter"))
    path = folders.write_rows(tmp_path / "log", pl.concat([letters, rows]))
    model = fit_folder(LatchClassifier(**QUICK), path, **REFUND)
    assert "Letter" not in model.rules().text(None)


def test_the_commands_say_what_was_sampled_and_agree_with_memory(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shard_sums, "REFIT", Room(1200, 10**9, 10**9))
    monkeypatch.setattr(folder_fitting, "MEASURED_MOMENTS", 1000)
    monkeypatch.setattr(folder_fitting, "MEASURED_OF_A_CLASS", 10)
    path, model, page = folders.orders(tmp_path / "log"), tmp_path / "model", tmp_path / "page"

    def printed(*words):
        assert main([*map(str, words)]) == 0
        return capsys.readouterr().out

    flags = "--outcome", "Refund", "--end", "Close", "--use", "amount", "--max-rules", 3
    text = printed("fit", path, "-o", model, *flags, "--report", page)
    assert "then fitted to one of 1," in text
    assert "from a random 50% of all that was held out" in text
    assert "amount" in page.read_text()
    sources = [path], sorted(path.iterdir())
    found, expected = (printed("predict", model, *data, "--reasons") for data in sources)
    assert found == expected
    found, expected = (json.loads(printed("evaluate", model, *data, "--json")) for data in sources)
    assert found["log_loss"] == pytest.approx(expected["log_loss"])
    assert [rule["cases"] for rule in found["rules"]] == [r["cases"] for r in expected["rules"]]


def test_the_command_line_needs_no_scikit_learn():
    program = "import sys, latchhmm.estimators.folder; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_names_the_side_that_is_rarer_in_the_log_and_not_in_the_sample(tmp_path, seed):
    rng, case = np.random.default_rng(seed), np.arange(5000)
    amount = rng.integers(0, 100, len(case))
    label = np.where(rng.random(len(case)) < np.where(amount > 60, 0.15, 0.001), "bad", "ok")
    rows = {"case": "c" + pl.Series(case).cast(pl.String), "event": "Pay", "time": case}
    rows |= {"amount": amount, "label": label}
    folder = folders.write_rows(tmp_path / "log", pl.DataFrame(rows))
    model = fit_folder(LatchClassifier(random_state=0), folder, use=["amount"])
    assert "1. amount is over 60:" in str(model.rules())
