"""Forecasts for the cases that are open at an export: right, and the same by every road."""

import io
import json

import numpy as np
import polars as pl
import pytest

from benchmarks import open_cases
from benchmarks.open_cases import DAY, EXPORT_DAY, START
from latchhmm import LatchClassifier, Monitor, load, read_events
from latchhmm.cli.main import main
from latchhmm.forecast import holding_out
from latchhmm.forecast.folds import fold
from tests import folders
from tests.latches.databases import DuckDB

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
IS_EXPORTED = pl.col("time") <= START + EXPORT_DAY * DAY
AS_OF = "2024-05-03 12:00"  # some days after the last event
QUESTIONS = {
    "stalls": (open_cases.stalls, "Refund", ["--end", "Close"]),
    "customers": (open_cases.customers, "Order", ["--within", "14d"]),
}


@pytest.mark.parametrize("name", open_cases.SYNTHETIC)
def test_they_are_calibrated_in_long_silences_too(name):
    """With so few cases, chance alone gives a gap of about two points."""
    scored = open_cases.on_synthetic(name, seed=0, n_cases=2000, has_rival=False)
    assert abs(scored.gap()) < 0.05
    assert abs(scored.gap(scored.long_silent)) < 0.06


@pytest.mark.parametrize(("make", "outcome", "flags"), QUESTIONS.values(), ids=QUESTIONS)
def test_memory_a_folder_sql_and_watch_agree(make, outcome, flags, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(folders.building, "PART_ROWS", (1000, 1000))
    rows = make(np.random.default_rng(0), 500).filter(IS_EXPORTED)
    (folder := tmp_path / "log").mkdir()
    rows.write_csv(file := folder / "log.csv")

    def printed(*words):
        assert main([*map(str, words)]) == 0
        return capsys.readouterr().out

    question = "--outcome", outcome, *flags, "--seed", 0, "--jobs", 1, "--json"
    fits = [printed("fit", data, "-o", tmp_path / "model", *question) for data in (folder, file)]
    assert json.loads(fits[0]) == json.loads(fits[1])
    texts = [
        printed("predict", tmp_path / "model", one, "--as-of", AS_OF) for one in (file, folder)
    ]
    assert texts[0] == texts[1]
    expected = pl.read_csv(io.StringIO(texts[0])).sort("case")
    chances = expected[f"p_{outcome}"].to_numpy()

    model, database = load(tmp_path / "model"), DuckDB()
    assert model.model_.uses_time
    database.load("events", rows)
    found = database.run(model.rules().to_sql(as_of=AS_OF)).sort(pl.col("case").cast(pl.Int64))
    assert found["status"].to_list() == expected["status"].to_list()
    assert found[f"p_{outcome}"].to_numpy() == pytest.approx(chances)

    monitor, is_open = Monitor(model), (expected["status"] == "open").to_numpy()
    monitor.feed(file.read_bytes())
    monitor.advance(AS_OF)
    watched = [monitor.predict_proba(str(case))[0] for case in expected["case"].filter(is_open)]
    np.testing.assert_allclose(watched, chances[is_open])


def test_many_moments_that_are_nearly_alike_teach_no_false_steps():
    """Every event is an `Order`, so moments differ in little but their times."""
    rows = open_cases.customers(np.random.default_rng(0), 10_000).filter(IS_EXPORTED)
    log = read_events(rows, outcome="Order")
    evidence = LatchClassifier(random_state=0, max_rules=9).fit(log).evidence_
    assert evidence["quality"]["log_loss"] < 0.95 * evidence["baseline"]["log_loss"]


def test_events_with_no_times_are_judged_at_the_usual_pace():
    rows = open_cases.claims(np.random.default_rng(0), 1500, refund_days=30, close_days=8)
    model = LatchClassifier(random_state=0).fit(read_events(rows, outcome="Refund", end="Close"))
    young, old = model.predict_proba([["Open"], ["Open", *"ABCDEABC"]])[:, 0]
    assert young < 0.25
    assert old > 0.75


def test_a_group_is_held_out_and_validated_together():
    rows = open_cases.stalls(np.random.default_rng(0), 600).with_columns(shop=pl.col("case") % 40)
    log = read_events(rows, outcome="Refund", end="Close", group="shop")
    examples, rng = log.examples(), np.random.default_rng(0)
    at_random = holding_out.at_random(examples, rng)
    for is_held_out in at_random > 0, holding_out.latest(examples, log):
        held, kept = (set(examples.units[side]) for side in (is_held_out, ~is_held_out))
        assert (len(held), len(kept)) == (8, 32)
    folds = fold(examples, at_random, rng)
    assert len(set(folds.examples.units)) == 40
