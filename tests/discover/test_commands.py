import io
import json
import subprocess
import sys
from xml.etree import ElementTree

import duckdb
import numpy as np
import polars as pl
import pytest

from latchhmm import LatchDetector, load, read_events
from latchhmm.cli.main import main
from latchhmm.discover import learning
from tests.discover.processes import FAULTS, purchases
from tests.folders import shrink


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


@pytest.fixture(scope="module")
def model(detector, tmp_path_factory):
    detector.save(path := tmp_path_factory.mktemp("model") / "model")
    return path


@pytest.fixture
def log(faulty, tmp_path):
    (tmp_path / "logs").mkdir()
    faulty.write_csv(path := tmp_path / "logs" / "log.csv")
    return path


def table(text):
    return pl.read_csv(io.StringIO(text))


def test_with_no_flag_it_prints_three_short_lists(run, log):
    text = run("discover", log)
    dependencies, invariants, unusual = (part.splitlines() for part in text.split("\n\n"))
    assert "After `Ship` comes `Courier`" in dependencies[1]
    assert "if `Rush` came earlier" in dependencies[1]
    assert (invariants[0], unusual[0][:14]) == ("Invariants", "Unusual cases:")
    assert len(text.splitlines()) < 40


def test_the_json_agrees_with_predict(run, log, tmp_path):
    found = json.loads(run("discover", log, "-o", tmp_path / "model", "--json"))
    assert found["dependencies"][0].keys() >= {
        "text",
        "earlier",
        "at",
        "next",
        "share",
        "otherwise",
    }
    assert found["invariants"][0].keys() == {"text", "cases", "broken"}
    scored = table(run("predict", tmp_path / "model", log))
    assert scored.columns == ["case", "score", "unusual", "reason"]
    unusual = (
        scored.filter("unusual").drop("unusual").sort("score", descending=True, maintain_order=True)
    )
    assert unusual.to_dicts() == found["unusual"] != []


def test_a_folder_gives_what_its_files_do(run, model, log, monkeypatch):
    shrink(monkeypatch)
    purchases(6, 900, list(FAULTS)).write_csv(log)
    for command in "predict", "evaluate":
        assert run(command, model, log.parent) == run(command, model, log)
    whole, parts = (json.loads(run("discover", data, "--json")) for data in (log, log.parent))
    assert parts["invariants"] == whole["invariants"]
    assert {one["case"] for one in parts["unusual"]} == {one["case"] for one in whole["unusual"]}

    monkeypatch.setattr(learning, "_MOST_CASES", 400)
    sampled = json.loads(run("discover", log.parent, "--json"))
    assert max(one["cases"] for one in sampled["invariants"]) == 400
    assert {one["case"] for one in sampled["unusual"]} >= set(FAULTS)


def test_evaluate_measures_it_where_there_are_labels(run, model, log, faulty):
    facts = json.loads(run("evaluate", model, log, "--json"))
    assert (facts["anomalies"], facts["recall"], facts["normal"]) == (len(FAULTS), 1.0, "normal")
    assert f"F1 {facts['f1']:.3f}" in run("evaluate", model, log)
    faulty.drop("label").write_csv(log)
    assert "no labels" in run("evaluate", model, log)


def test_explain_tells_the_model_or_a_case(run, model, log):
    assert "Invariants" in run("explain", model)
    assert run("explain", model, "--all").count("\n") > 100
    assert "is unusual" in run("explain", model, log, "--id", "role")
    story = json.loads(run("explain", model, log, "--id", "role", "--format", "json"))
    assert story["breaches"][0]["text"].startswith("the role of `Approve` was not manager")
    assert "no case 'rule'" in run("explain", model, log, "--id", "rule", status=2)
    picture = ElementTree.fromstring(run("explain", model, "--format", "svg"))
    assert "Rush" in "".join(picture.itertext())


def test_check_reads_the_expressions_of_the_invariants(run, model, log, tmp_path):
    (tmp_path / "rules").write_text(text := run("explain", model, "--format", "rules"))
    checked = json.loads(run("check", log, "--rules", tmp_path / "rules", "--json"))["rules"]
    assert len(checked) == sum(not line.startswith("#") for line in text.splitlines())
    assert [
        one["cases"] for one in checked if "role" in one["text"] and "Approve" in one["text"]
    ] == [1]


@pytest.mark.parametrize("options", [{"time": False}, {}, {"end": "Close"}])
def test_the_query_gives_the_same_scores(faulty, options):
    detector = LatchDetector().fit(read_events(purchases(0, 150), use_all=True, **options))
    events = faulty[:-25].with_row_index("seq")  # The last cases are still running.
    log = read_events(events, like=detector)
    rows = duckdb.sql(detector.rules().to_sql()).pl()
    rows = pl.DataFrame({"case": log.cases}).join(rows, on="case", maintain_order="left")
    assert np.allclose(rows["score"], -detector.score_samples(log))
    assert np.array_equal(rows["unusual"], detector.predict(log) < 0)


def test_names_stay_text_in_the_report(run, faulty, log, tmp_path):
    hostile = "<script>alert(1)</script>"
    faulty.with_columns(pl.col("event", "case").replace(["Rush", "role"], hostile)).write_csv(log)
    first, second = tmp_path / "first.html", tmp_path / "second.html"
    run("discover", log, "-o", tmp_path / "model", "--report", first)
    run("report", tmp_path / "model", log, "-o", second)
    for page in first.read_text(), second.read_text():
        assert "<script" not in page
        assert "<svg" in page
        assert "&lt;script&gt;" in page.partition('id="unusual"')[2]


def test_a_file_spells_the_numbers_of_a_model_fitted_in_python(run, tmp_path):
    LatchDetector().fit([[1, 2, 3]] * 200).save(tmp_path / "model")
    (tmp_path / "log.csv").write_text("case,event\na,1\na,2\na,3\nb,1\nb,3\n")
    scored = table(run("predict", tmp_path / "model", tmp_path / "log.csv"))
    assert scored["unusual"].to_list() == [False, True]
    assert load(tmp_path / "model").predict([[1, 2, 3]]).tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,event\n", "no events"),
        ("case,event\na,x\na,y\n", "only 1 case"),
        ("case,event\n" + "".join(f"c{i // 5},e{i}\n" for i in range(200)), "every event differs"),
    ],
)
def test_a_log_with_nothing_to_learn_gets_a_message_and_no_file(run, tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    assert message in run("discover", tmp_path / "log.csv", "-o", tmp_path / "model", status=2)
    assert not (tmp_path / "model").exists()


def test_the_command_loads_no_slow_library(log):
    program = (
        "import sys; from latchhmm.cli.main import main; main(['discover', sys.argv[1]]); "
        "sys.exit(any(name in sys.modules for name in ('sklearn', 'scipy', 'sqlglot', 'pm4py')))"
    )
    subprocess.run([sys.executable, "-c", program, log], check=True, capture_output=True)
