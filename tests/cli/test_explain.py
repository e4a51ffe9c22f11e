import json

import numpy as np
import polars as pl
import pytest

from latchhmm import LatchClassifier, model_file, read_events
from latchhmm.cli.main import main
from latchhmm.hmm.outputs import NumberOutput
from tests.forecast.explain import models
from tests.latches.databases import DuckDB


@pytest.fixture(scope="module")
def fitted():
    """Its events are numbers, which a file holds as text."""
    X = models.sequences(np.random.default_rng(0), 300, (1, 2, 3))
    return LatchClassifier(positive="bad", random_state=0).fit(
        X, ["bad" if 2 in x else "ok" for x in X]
    )


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fitted.save("m")
    rows = ["k,1,2025-01-01 10:00,bad", "k,2,2025-01-02 10:00,bad", "k,9,2025-01-03 10:00,bad"]
    (tmp_path / "log.csv").write_text("\n".join(["case,event,time,label", *rows]))
    (tmp_path / "names.csv").write_text("2,Disk \x1b[2J full\n")
    (tmp_path / "others.csv").write_text("E2,Disk full\n")

    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


def test_each_format_is_what_the_library_gives(run, fitted):
    assert run("explain m").out == f"{fitted.rules()}\n"
    assert json.loads(run("explain m --format json").out) == fitted.rules().to_json()
    assert run("explain m --format dot").out == fitted.diagram().dot
    assert run("explain m --format svg").out == fitted.diagram().svg
    assert "2. `2` never occurs" in run("explain m --all").out


def test_names(run):
    assert "1. `Disk \\x1b[2J full` occurs" in run("explain m --names names.csv").out
    assert "describe none of the model's events" in run("explain m --names others.csv").err


def test_one_case(run, fitted):
    printed = run("explain m log.csv --id k")
    assert "Event 2, 2025-01-02 10:00:00: `2` sets latch 1" in printed.out
    assert "'9'" in printed.err
    story = json.loads(run("explain m log.csv --id k --format json").out)
    assert story["probabilities"] == pytest.approx(fitted.predict_proba([[1, 2]])[0])


def test_report(run, tmp_path):
    run("report m log.csv -o page.html --names names.csv")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<code>Disk \\x1b[2J full</code> occurs" in page
    assert "Caught" in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain m log.csv", "needs both DATA and --id"),
        ("explain m --id k", "needs both DATA and --id"),
        ("explain m log.csv --id kk", "no case 'kk'. Its cases include 'k'"),
        ("explain m log.csv --id k --format svg", "draws the model"),
        ("explain m --names missing.csv", "missing.csv"),
        ("explain log.csv", "log.csv"),
        ("report m log.csv -o m", "cannot write m"),
        ("report m log.csv -o no/page.html", "folder does not exist"),
        ("demo -o same --save-log same", "the same file"),
        ("demo --seed -1", "--seed"),
    ],
)
def test_bad_usage(command, message, run):
    assert message in run(command, status=2).err


@pytest.fixture
def shop(tmp_path):
    """Saves a model of times and values, and gives its path and its log's."""

    def saved(estimator="LatchClassifier"):
        (log := tmp_path / "shop.csv").write_text(models.SHOP_LOG)
        reading = read_events(log, use=["time", "amount", "region"]).schema.to_json()
        model = models.shop(NumberOutput) if estimator == "LatchRegressor" else models.shop()
        model_file.write(
            tmp_path / "shop.latch", model_file.Saved(estimator, {}, model, {}, reading)
        )
        return str(tmp_path / "shop.latch"), str(log)

    return saved


def test_a_story_has_times_and_values(shop, capsys):
    assert main(["explain", *shop(), "--id", "a"]) == 0
    assert capsys.readouterr().out.splitlines()[2:] == [
        "Event 2, 2024-03-02 00:00:00: `Payment` with amount 720",
        "  rule 2: There is a `Payment` with amount over 500 (highest 720), and region is north",
        "  rule 3: A `Payment` with amount over 700 (highest 720)",
        "  and 1 other rule",
        "  late 12% -> 82%",
        "",
        "Event 3, 2024-03-10 00:00:00: `Ship`",
        "  rule 1: `Ship` comes over 2 days after the first `Order` (waited 9 days)",
        "  late 82% -> 98.9%",
    ]


def test_reasons_give_a_case_its_own_values(shop, capsys):
    assert main(["predict", *shop(), "--reasons"]) == 0
    assert pl.read_csv(capsys.readouterr().out.encode())["reason"].to_list() == [
        "Towards late: `Ship` comes over 2 days after the first `Order` (waited 9 days)",
        "Towards fine: `Ship` never comes over 2 days after the first `Order`; "
        "no `Payment` with amount over 700 (highest 20)",
    ]


def test_a_number_is_predicted_with_its_reasons(shop, capsys):
    assert main(["predict", *shop("LatchRegressor"), "--reasons"]) == 0
    table = pl.read_csv(capsys.readouterr().out.encode())
    assert table.columns == ["case", "prediction", "reason"]
    assert table["prediction"].to_list() == [17.5, 10]
    assert [reason.split(":")[0] for reason in table["reason"]] == ["Higher", "Lower"]


def test_sql_reads_the_table_and_the_columns_that_are_named(shop, capsys):
    model, log = shop()
    assert main(["predict", model, log]) == 0
    expected = pl.read_csv(capsys.readouterr().out.encode())["p_late"].to_list()
    flags = ["--format", "sql", "--table", "main.my log", "--order", "n", "--case", "id"]
    assert main(["explain", model, *flags]) == 0
    database, sql = DuckDB(), capsys.readouterr().out
    database.load("my log", pl.read_csv(log).rename({"case": "id"}).with_row_index("n"))
    assert database.run(sql).sort("case")["p_late"].to_list() == pytest.approx(expected, abs=1e-9)
    assert database.run(f'SELECT "case" FROM ({sql}) WHERE rule_1').rows() == [("a",)]
    assert main(["explain", model, "--table", "events"]) == 2
