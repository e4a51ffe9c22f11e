import json

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from latchhmm import LatchClassifier, load, read_events
from latchhmm.cli.main import main
from tests import folders


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """An early model, its training log, and another log."""
    place = tmp_path_factory.mktemp("evaluate")
    log = read_events(sorted(folders.many_causes(place / "train").iterdir()))
    LatchClassifier(early=True, max_rules=6, random_state=0).fit(log.sequences, log.labels).save(
        place / "model"
    )
    folders.many_causes(place / "test", seed=1)
    return place


def evaluate(capsys, place, *data):
    assert main(["evaluate", str(place / "model"), *map(str, data), "--json"]) == 0
    out, err = capsys.readouterr()
    return json.loads(out), err


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_figures_are_those_of_scikit_learn(place, capsys, monkeypatch, is_streamed):
    folders.shrink(monkeypatch)
    files = sorted((place / "test").iterdir())
    facts, _ = evaluate(capsys, place, *([place / "test"] if is_streamed else files))
    model, log = load(place / "model"), read_events(files)
    found = model.predict_proba(log.sequences)
    assert facts["cases"] == 4000
    assert facts["accuracy"] == pytest.approx(model.score(log.sequences, log.labels))
    assert facts["log_loss"] == pytest.approx(log_loss(log.labels, found))
    assert facts["auc"] == pytest.approx(roc_auc_score(log.labels, found[:, 1]))
    assert [point["events"] for point in facts["auc_by_prefix"]] == [1, 2, 3, 4, 5, 7]
    after_three = model.predict_proba([events[:3] for events in log.sequences])[:, 1]
    assert facts["auc_by_prefix"][2]["auc"] == pytest.approx(roc_auc_score(log.labels, after_three))


def test_a_label_that_the_model_never_saw_is_a_mistake(place, capsys, tmp_path):
    (tmp_path / "log.csv").write_text("case,event,label\n1,e15,False\n2,e15,maybe\n")
    facts, err = evaluate(capsys, place, tmp_path / "log.csv")
    assert (facts["cases"], facts["accuracy"], facts["auc"]) == (2, 0.5, None)
    assert facts["log_loss"] == pytest.approx(
        -np.log(load(place / "model").predict_proba([["e15"]])[0, 0])
    )
    assert "never saw 'maybe' (1 case)" in err
    assert main(["evaluate", str(place / "model"), str(tmp_path / "log.csv")]) == 0
    assert "On 2 cases: accuracy 0.5000" in capsys.readouterr().out


def test_data_with_no_known_label_is_refused(place, capsys, tmp_path):
    (tmp_path / "log.csv").write_text("case,event,label\n1,e1,maybe\n")
    assert main(["evaluate", str(place / "model"), str(tmp_path / "log.csv")]) == 2
    assert "has only 'maybe'" in capsys.readouterr().err


@pytest.mark.parametrize("is_streamed", [False, True])
def test_without_labels_it_counts_the_rules(place, capsys, tmp_path, is_streamed):
    (tmp_path / "log.csv").write_text("case,event,time\n1,e1,1\n2,e15,2\n")
    facts, _ = evaluate(capsys, place, tmp_path if is_streamed else tmp_path / "log.csv")
    assert facts.keys() == {"cases", "rules"}
    assert [rule["share"] for rule in facts["rules"] if rule["text"] == "`e1` occurs"] == [0.5]


def test_an_early_model_s_rules_are_counted_as_they_were_in_the_fit(place, capsys):
    facts, _ = evaluate(capsys, place, *sorted((place / "test").iterdir()))
    assert facts["rules"]
    assert not any(rule["drifted"] for rule in facts["rules"])
