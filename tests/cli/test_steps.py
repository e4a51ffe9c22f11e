"""The commands for an HMM with --emission or --use. The data is synthetic."""

import csv
import io
import json
import shutil

import numpy as np
import polars as pl
import pytest

from latchhmm import IOHMM, load
from latchhmm.cli.main import main


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capsys.readouterr()[bool(status)]

    return run


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 600
    state, dose = np.cumsum(rng.random(n) < 0.1) % 2, rng.normal(size=n)
    site = rng.choice(["east", "west"], n)
    level = rng.normal(10 * state + 2 * dose + (site == "west"), 0.3)
    columns = {"case": np.arange(n) // 20, "dose": dose, "site": site, "level": level}
    return pl.DataFrame(columns | {"ok": np.where(rng.random(n) < 0.1 + 0.8 * state, "yes", "no")})


def test_a_table_with_no_events_is_fitted_measured_predicted_and_explained(run, frame, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "model"
    frame.write_csv(log)
    flags = "--case case --output level,ok --emission gaussian,categorical --use dose --use site"
    flags += " --covariates emissions --states 2 --jobs 1 --json"
    fitted = json.loads(run("fit", log, "-o", model, *flags.split()))
    assert (fitted["held_out"], fitted["cases"]) == (True, 6)
    rows = json.loads(run("explain", model, "--format", "json"))["parameters"]
    for term, truth in ("dose", 2), ("site=west", 1):
        slopes = [row["estimate"] for row in rows if (row["part"], row["term"]) == ("level", term)]
        assert slopes == pytest.approx([truth] * 2, abs=0.15)
    figures = json.loads(run("evaluate", model, log, "--json"))
    predicted = list(csv.DictReader(io.StringIO(run("predict", model, log))))
    errors = (
        np.array([float(row["level_prediction"]) for row in predicted]) - frame["level"].to_numpy()
    )
    assert figures["emissions"][0]["mae"] == pytest.approx(abs(errors).mean())
    assert run("explain", model, log, "--id", 3).startswith("Step")
    frame.drop("level", "ok").write_csv(log)
    assert run("predict", model, log).count("\n") == 601
    frame.with_columns(dose=pl.when(pl.int_range(600) != 22).then("dose")).write_csv(log)
    assert "'dose' has no value at step 3 of case '1'" in run("predict", model, log, status=2)


def test_an_amount_that_only_one_event_has_sets_a_latch(run, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for case in range(150):
        amount = rng.uniform(0, 1000)
        rows += [
            (case, "open", None, None),
            (case, "pay", amount, None),
            (case, "wait", None, None),
        ]
        rows.append((case, "close", None, rng.poisson(30 if amount > 500 else 2)))
    log, model = tmp_path / "log.csv", tmp_path / "model"
    pl.DataFrame(rows, ["case", "event", "amount", "calls"], orient="row").write_csv(log)
    flags = "--output calls --emission poisson --use amount --covariates transitions --latches 1"
    figures = json.loads(run("fit", log, "-o", model, *flags.split(), "--values", 2, "--json"))
    assert figures["mae"] < 4.5
    assert load(model).n_latches_ == 1


def test_a_model_from_python_names_its_columns_by_its_frames(run, frame, tmp_path):
    cases = frame.partition_by("case")
    Y, W = [case["level"] for case in cases], [case.select("dose") for case in cases]
    model = IOHMM(2, emission="gaussian", n_restarts=4).fit(None, Y, emission_covariates=W)
    model.save(tmp_path / "model")
    frame.write_csv(tmp_path / "log.csv")
    figures = run("evaluate", tmp_path / "model", tmp_path / "log.csv", "--case", "case", "--json")
    expected = model.log_likelihood(None, Y, emission_covariates=W).sum()
    assert json.loads(figures)["log_likelihood"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label ok --event site --emission gaussian", "needs --output"),
        ("--output site --emission gaussian", "'site' must hold numbers"),
        (
            "--output level --emission poisson",
            "at step 1 of case '0', but a poisson output must be",
        ),
        ("--output level --emission gaussian,poisson", "a kind for each column"),
        ("--output level --emission gaussian --states 2 --latches 1", "no flag of latches"),
    ],
)
def test_flags_that_do_not_fit_are_refused(run, frame, tmp_path, flags, message):
    frame.write_csv(log := tmp_path / "log.csv")
    arguments = "fit", log, "--case", "case", "-o", tmp_path / "model", *flags.split()
    assert message in run(*arguments, status=2)


def test_a_table_with_no_events_gets_hints_that_lead_somewhere(run, frame, tmp_path):
    frame.write_csv(log := tmp_path / "log.csv")
    fit = "fit", log, "-o", tmp_path / "model", "--states", 2, "--output"
    assert "a kind for each column" in run(*fit, "level,dose", "--case", "case", status=2)
    assert "log-likelihood" in run(*fit, "ok", "--case", "case")


@pytest.mark.parametrize("others", [[], ["step", "state"]])
def test_a_file_with_no_cases_is_one_series(run, frame, tmp_path, others):
    log, model = tmp_path / "log.csv", tmp_path / "model"
    level = pl.when(pl.int_range(600) != 22).then("level")
    frame = frame.with_columns(level, step=pl.int_range(600), state=pl.col("level") > 5)
    frame.select("level", *others).write_csv(log, null_value="NA")
    flags = "--output level --emission gaussian --states 2 --jobs 1 --json"
    figures = json.loads(run("fit", log, "-o", model, *flags.split()))
    expected = load(model).log_likelihood(None, [frame["level"]])[0]
    assert (figures["cases"], figures["log_likelihood"]) == (1, pytest.approx(expected))
    shutil.copy(log, other := tmp_path / "other.csv")
    figures = json.loads(run("evaluate", model, log, other, "--json"))
    assert (figures["cases"], figures["log_likelihood"]) == (2, pytest.approx(2 * expected))


def test_the_commands_reach_every_emission(run, frame, tmp_path):
    rng, log, model = np.random.default_rng(0), tmp_path / "log.csv", tmp_path / "model"
    is_high = frame["level"].to_numpy() > 5
    frame.with_columns(
        step=rng.gamma(2, 1 + 3 * is_high) * (rng.random(600) > 0.1),
        turn=rng.vonmises(np.pi * is_high, 20),
        calls=rng.negative_binomial(3, 0.5 - 0.4 * is_high),
    ).write_csv(log)
    flags = "--case case --output step,level,dose,turn,calls --states 2 --jobs 1 --emission "
    flags += "gamma,multivariate_gaussian,von_mises,negative_binomial"
    assert "correlation of level and dose is 0.9" in run("fit", log, "-o", model, *flags.split())
    rows = json.loads(run("evaluate", model, log, "--json"))["emissions"]
    predicted = pl.read_csv(run("predict", model, log).encode())
    assert [row["name"] for row in rows] == ["step", "level", "dose", "turn", "calls"]
    assert rows[2]["mae"] == pytest.approx(abs(predicted["dose_prediction"] - frame["dose"]).mean())
    assert rows[3]["mae"] < 0.7  # An angle's error goes the short way round.
    assert run("explain", model, log, "--id", 3, "--format", "svg").count('<rect x="110"') >= 5
