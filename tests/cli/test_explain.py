import json

import numpy as np
import pytest

from latchhmm import LatchClassifier
from latchhmm.cli.main import main
from tests.explain import models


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
