import json

import pytest
from matplotlib.image import imread

from latchhmm.cli.main import main
from latchhmm.paper import protocol


@pytest.fixture(autouse=True)
def tiny(monkeypatch, tmp_path):
    monkeypatch.setattr(protocol, "QUICK", protocol.Scope(1, (2, 3), (5,), (10, 30), (1, 39)))
    monkeypatch.chdir(tmp_path)


def test_whole_run_prints_tables_and_draws_three_figures(tmp_path, capsys):
    assert main(["paper", "--quick", "--jobs", "1", "-o", "new/figures"]) == 0
    out, err = capsys.readouterr()
    assert "cannot represent it" in out
    assert all(f"**{task} task**" in out for task in ("Latch", "Value", "Marker"))
    assert "0% latch 2" in err
    drawn = sorted((tmp_path / "new/figures").iterdir())
    assert [path.stem for path in drawn] == ["paper-latch", "paper-marker", "paper-value"]
    assert all(imread(path).std() > 0 for path in drawn)


def test_json_has_every_replication_of_the_chosen_tasks(tmp_path, capsys):
    assert main(["paper", "order", "--quick", "--json", "--seed", "3", "--jobs", "1"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["seed"], facts["replications"], facts["figures"]) == (3, 1, {})
    ours = facts["results"][1]
    assert (ours["task"], ours["system"], ours["training"]) == ("order", "MIOFHMM", "defaults")
    assert (ours["stuck"], ours["paper"]["stuck"]) == (0, 0.65)
    assert [run["updates"] for run in ours["runs"]] == [ours["updates"]]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["latch,ordre"], "there is no task 'ordre'; choose from latch, order, value, marker"),
        (["--seed", "-1"], "--seed must be 0 or more"),
        (["--jobs", "0"], "--jobs must be 1 or more"),
        (["-o", "taken"], "taken: it is not a folder"),
    ],
)
def test_bad_usage_is_refused_before_any_work(tmp_path, capsys, arguments, message):
    (tmp_path / "taken").write_text("mine")
    assert main(["paper", *arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
