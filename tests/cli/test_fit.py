import json
import os
import signal
import zlib
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from benchmarks import tasks
from latchhmm import MIOFHMM, load
from latchhmm.cli import fit
from latchhmm.cli.main import main
from tests import folders


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """A folder that holds `log.csv`, in which the first event decides."""
    monkeypatch.chdir(tmp_path)
    write_log(*tasks.first_symbol(np.random.default_rng(0), 200, 5))


def write_log(sequences, labels):
    rows = [
        (f"c{case}", f"e{event}", case, f"class{labels[case]}")
        for case, events in enumerate(sequences)
        for event in events
    ]
    pl.DataFrame(rows, ["case", "event", "time", "label"], orient="row").write_csv("log.csv")


def test_it_prints_rules_and_quality_and_remembers_how_it_read(capsys, tmp_path):
    (tmp_path / "names.json").write_text('{"e0": "Opened", "e1": "Closed"}')
    flags = ["--names", "names.json", "--report", "page.html", "--positive", "class0"]
    assert main(["fit", "log.csv", "-o", "model", *flags]) == 0
    out, err = capsys.readouterr()
    assert "Opened" in out or "Closed" in out
    assert "On 40 held-out cases: accuracy 1.0000" in out
    assert out.startswith("From a whole case: what is its 'label'?")
    assert out.count("log-loss") == 1
    assert "200 cases, 1,000 events" in err
    assert load("model").reading_["label"] == "label"
    assert load("model").evidence_["positive"] == [0]
    assert (tmp_path / "page.html").read_text().startswith("<!")


def test_the_outcome_is_the_class_of_interest_even_if_it_is_common():
    write_log(np.array([[1, 2, 3]] * 150 + [[2, 2, 2]] * 50), [0] * 200)
    assert main(["fit", "log.csv", "-o", "model", "--outcome", "e3"]) == 0
    model = load("model")
    assert list(model.classes_[model.evidence_["positive"]]) == ["e3"]


def test_a_split_by_time_holds_out_the_latest_cases(capsys):
    sequences, labels = tasks.first_symbol(np.random.default_rng(0), 200, 5)
    write_log(sequences, np.append(labels[:160], np.ones(40, int)))
    assert main(["fit", "log.csv", "-o", "model", "--split", "time", "--latches", "1"]) == 0
    assert np.sum(load("model").evidence_["quality"]["confusion"], axis=1).tolist() == [0, 40]
    assert "the latest" in capsys.readouterr().out


def test_json_has_the_held_out_figures_beside_the_baseline(capsys):
    assert main(["fit", "log.csv", "-o", "model", "--json", "--max-rules", "2"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["cases"], facts["accuracy"]) == (40, 1)
    assert facts["baseline"]["log_loss"] == pytest.approx(np.log(2), abs=0.02)
    assert load("model").max_rules == 2


def test_all_prints_what_explain_does(capsys):
    assert main(["fit", "log.csv", "-o", "model", "--all"]) == 0
    fitted = capsys.readouterr().out
    assert main(["explain", "model", "--all"]) == 0
    assert capsys.readouterr().out.strip() in fitted


def test_it_says_when_there_is_no_latch(capsys):
    write_log(*tasks.random_labels(np.random.default_rng(0), 200, 5))
    assert main(["fit", "log.csv", "-o", "model"]) == 0
    assert "no latch" in capsys.readouterr().err


def test_outputs_at_every_step_reach_the_hmm(capsys):
    sequences, labels = tasks.first_symbol(np.random.default_rng(0), 100, 5)
    write_log(sequences, labels)
    assert main(["fit", "log.csv", "-o", "model", "--output", "label", "--latches", "1"]) == 0
    assert "On 100 held-out outputs: accuracy 1.0000" in capsys.readouterr().out
    assert isinstance(load("model"), MIOFHMM)
    assert main(["evaluate", "model", "log.csv", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["cases"], facts["outputs"], facts["accuracy"]) == (100, 500, 1)
    assert main(["predict", "model", "log.csv", "-o", "out.csv"]) == 0
    table = pl.read_csv("out.csv")
    assert table["step"].to_list() == [1, 2, 3, 4, 5] * 100
    assert table["prediction"].equals(pl.read_csv("log.csv")["label"], check_names=False)


def test_ctrl_c_in_the_search_still_saves_a_model(capsys, monkeypatch):
    sent = []

    @contextmanager
    def impatient():
        yield lambda *_: sent or sent.append(signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr(fit, "progress_bar", impatient)
    assert main(["fit", "log.csv", "-o", "model"]) == 0
    assert "interrupted" in capsys.readouterr().err
    assert list(load("model").classes_) == ["class0", "class1"]


def test_a_folder_is_streamed_and_its_checkpoint_removed(capsys, monkeypatch, tmp_path):
    folders.shrink(monkeypatch)
    folders.rare_pair(tmp_path / "logs", kind="csv")
    assert main(["fit", "logs", "-o", "model", "--report", "page.html", "--checkpoint"]) == 0
    assert "The search saw a sample" in capsys.readouterr().out
    assert sorted(os.listdir()) == ["log.csv", "logs", "model", "page.html"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing.csv -o model", "cannot read missing.csv"),
        ("log.csv -o nowhere/model", "its folder does not exist"),
        ("log.csv -o model --report nowhere/page.html", "its folder does not exist"),
        ("log.csv -o ./log.csv", "also uses it"),
        ("log.csv -o model --report model", "also uses it"),
        (". -o model.csv", "would be read as part of"),
        ("log.csv -o model --label verdict", "no column 'verdict'"),
        ("log.csv -o model --outcome e0 --ignore e0 --end e9 --slower-than 1d", "choose one"),
        ("log.csv -o model --slower-than 1d", "no case began as long"),
        ("log.csv -o model --slower-than 1s", "two classes"),
        ("log.csv -o model --target time --early --no-time", "--early is for classes"),
        ("log.csv -o model --positive class7", "not among the classes"),
        ("log.csv -o model --latches 30 --values 9", "would fit"),
        ("log.csv -o model --split time --no-time", "needs times"),
        ("log.csv -o model --output label --early", "cannot go with --output"),
        ("log.csv -o model --names missing.json", "missing.json"),
        ("log.csv -o model --scratch nowhere", "does not exist"),
        ("- -o model --checkpoint", "not a frame or a pipe"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(capsys, tmp_path, flags, message):
    before = (tmp_path / "log.csv").read_bytes()
    assert main(["fit", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["log.csv"]
    assert (tmp_path / "log.csv").read_bytes() == before


@pytest.mark.parametrize("text", ["", "case,event,label\n", "case,event\n1,a\n2,b\n"])
def test_no_data_or_no_labels_is_bad_input(capsys, tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    assert main(["fit", "log.csv", "-o", "model"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: ")


@pytest.mark.parametrize("flag", ["--latches=0", "--values=1", "--max-time=nan", "--jobs=0"])
def test_bad_numbers_are_bad_usage(capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "log.csv", "-o", "model", flag])
    assert flag.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("seed", ["0", "1"])
def test_two_latches_explain_hdfs(shared, capsys, seed):
    rows = pl.read_csv(shared / "data" / "hdfs.csv.gz", infer_schema=False)
    test_cases = [case for case in rows["case"].unique() if zlib.crc32(case.encode()) % 10 < 3]
    rows.filter(pl.col("case").is_in(test_cases)).write_csv("test.csv")
    rows.filter(~pl.col("case").is_in(test_cases)).write_csv("train.csv")
    assert main(["fit", "train.csv", "-o", "m", "--latches=2", "--values=3", "--seed", seed]) == 0
    capsys.readouterr()
    assert main(["evaluate", "m", "test.csv", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["cases"] == 6789
    assert facts["accuracy"] >= 0.998


def test_rules_that_lose_to_the_baseline_on_the_latest_cases_are_not_saved(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = ["case,event,time,label"]
    for case in range(600):
        event = rng.choice(["A", "B"])
        is_risky = (event == "A") == (case < 480)  # The latest fifth is the other way about.
        label = "bad" if rng.random() < (0.8 if is_risky else 0.2) else "good"
        for step, name in enumerate(["Open", event, rng.choice(["C", "D"])]):
            rows.append(f"{case},{name},{1_700_000_000 + 3600 * case + step},{label}")
    log, model = tmp_path / "log.csv", tmp_path / "model.latch"
    log.write_text("\n".join(rows))
    assert main(["fit", str(log), "--split", "time", "-o", str(model)]) == 0
    assert "so only the baseline is saved" in capsys.readouterr().err
    with_a, with_b = load(model).predict_proba([["Open", "A"], ["Open", "B"]])
    assert with_a == pytest.approx(with_b)
