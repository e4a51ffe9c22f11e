import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from latchhmm import InputError, LatchClassifier, LatchWarning, fit_folder
from latchhmm.forecast.shards import checkpoint
from tests import folders

FIXTURES = Path(__file__).parent


@pytest.fixture(autouse=True)
def small(monkeypatch):
    folders.shrink(monkeypatch)


class KilledError(Exception):
    pass


def killed_at(stage, calls=2):
    seen = []

    def progress(now, _):
        seen.append(now)
        if seen.count(stage) >= calls:
            raise KilledError

    return progress


def fit(folder, progress=None, seed=0, inference="auto", **options):
    classifier = folders.grower(random_state=seed, inference=inference)
    path = folder.parent / "checkpoint"
    return fit_folder(classifier, folder, checkpoint=path, progress=progress, **options)


def saved(classifier, path):
    classifier.save(path)
    return path.read_bytes()


def test_a_fit_killed_at_every_stage_goes_on_to_the_same_model(tmp_path):
    folder, stages = folders.many_causes(tmp_path / "log"), []
    expected = fit_folder(folders.grower(), folder)
    for stage in "reading", "encoding", "sampling", "searching", "finishing", "measuring":
        with pytest.raises(KilledError):
            fit(folder, killed_at(stage))
    resumed = fit(folder, lambda stage, _: stages.append(stage))
    assert not {"reading", "encoding", "searching"} & set(stages)
    assert os.listdir(tmp_path) == ["log"]
    assert saved(resumed, tmp_path / "a") == saved(expected, tmp_path / "b")


def test_ctrl_c_in_the_search_gives_a_model_and_keeps_the_checkpoint(tmp_path):
    folder, sent = folders.many_causes(tmp_path / "log"), []

    def interrupt(stage, _):
        if stage == "searching" and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    with pytest.warns(LatchWarning, match="interrupted"):
        hasty = fit(folder, interrupt)
    assert "store.json" in os.listdir(tmp_path / "checkpoint")
    assert hasty.n_latches_ < fit(folder).n_latches_


def test_a_checkpoint_is_refused_for_other_settings_or_data(tmp_path):
    folder = folders.rare_pair(tmp_path / "log", kind="csv")
    with pytest.raises(KilledError):
        fit(folder, killed_at("sampling"))
    before = sorted(os.listdir(tmp_path / "checkpoint"))
    with pytest.raises(InputError, match="other settings for the model"):
        fit(folder, seed=1)
    with pytest.raises(InputError, match="other settings for reading"):
        fit(folder, ignore="e20")
    with (folder / "part-2.csv").open("a") as stream:
        stream.write("c1,e1,1,False\n")
    with pytest.raises(InputError, match="from other data"):
        fit(folder)
    assert sorted(os.listdir(tmp_path / "checkpoint")) == before


def test_a_second_fit_is_refused_and_the_first_goes_on(tmp_path):
    folder, refusals = folders.rare_pair(tmp_path / "log"), []

    def intrude(stage, _):
        if stage == "sampling":
            with pytest.raises(InputError) as refusal:
                fit(folder)
            refusals.append(refusal.value)

    assert fit(folder, intrude).n_latches_
    assert "checkpoint is in use by another run" in str(refusals[0])
    assert os.listdir(tmp_path) == ["log"]


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    folder = folders.rare_pair(tmp_path / "log")
    with pytest.raises(InputError, match="is not a checkpoint"):
        fit_folder(LatchClassifier(), folder, checkpoint=folder)
    assert len(os.listdir(folder)) == 3


def test_bad_input_leaves_no_checkpoint(tmp_path):
    with pytest.raises(InputError, match="no column 'nothing'"):
        fit(folders.rare_pair(tmp_path / "log"), label="nothing")
    assert os.listdir(tmp_path) == ["log"]


def test_the_scratch_of_a_killed_run_goes_with_the_next_and_that_of_a_live_one_stays(tmp_path):
    program = f"""
import os, signal
from latchhmm.forecast.shards.checkpoint import scratch_folder
with scratch_folder({str(tmp_path)!r}):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    subprocess.run([sys.executable, "-c", program], check=False)
    [abandoned] = tmp_path.iterdir()
    (others := tmp_path / "latchhmm-notes").mkdir()
    with checkpoint.scratch_folder(tmp_path) as live, checkpoint.scratch_folder(tmp_path):
        assert os.path.isdir(live)
        assert not abandoned.exists()
    assert list(tmp_path.iterdir()) == [others]


def stored(root, version):
    """A checkpoint that has encoded its log, of which only size and time count."""
    shutil.copytree(FIXTURES / f"checkpoint_v{version}", root / "checkpoint")
    (root / "log").mkdir()
    (root / "log" / "log.csv").write_bytes(b"?" * 30_000)
    os.utime(root / "log" / "log.csv", (10**9, 10**9))
    return root / "log"


def resumed(root, version, progress=None):
    if version == 1:
        return fit(root / "log", progress, inference="approximate")
    return fit(root / "log", progress, outcome="Refund", end="Close", use="amount")


@pytest.mark.filterwarnings("ignore:the last event")
def test_a_checkpoint_of_version_1_still_resumes(tmp_path):
    stored(tmp_path, 1)
    assert list(resumed(tmp_path, 1).predict([["a", "x", "b"], ["b", "x", "a"]])) == ["yes", "no"]


@pytest.mark.parametrize(("version", "flags"), [(1, {}), (2, {"whole_case": True})])
def test_one_that_cut_whole_cases_at_an_outcome_goes_on_as_a_forecast(tmp_path, version, flags):
    folder, options = folders.orders(tmp_path / "log", 700), {"outcome": "Refund", "use": "amount"}
    with pytest.raises(KilledError):
        fit(folder, killed_at("sampling"), **options)
    header, store = (tmp_path / "checkpoint" / name for name in ("checkpoint.json", "store.json"))
    found = json.loads(header.read_text())
    header.write_text(json.dumps(found | {"version": version, "reading": found["reading"] | flags}))
    store.write_text(store.read_text().replace('"forecasts": true', '"forecasts": false'))
    assert fit(folder, **options).evidence_["question"]["is_forecast"]


def test_one_that_had_not_encoded_its_log_reads_it_again(tmp_path):
    folder, header = folders.rare_pair(tmp_path / "log"), tmp_path / "checkpoint/checkpoint.json"
    with pytest.raises(KilledError):
        fit(folder, killed_at("encoding"))
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": 1}))
    for path in header.parent.glob("split-*"):
        path.write_text('{"as": "the release wrote it"}')
    assert fit(folder).n_latches_


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_one_resumes_after_its_search(tmp_path, version):
    stages = []
    stored(tmp_path, version)
    model = resumed(tmp_path, version, lambda stage, _: stages.append(stage))
    assert "searching" not in stages
    assert "amount is" in str(model.rules()[0])


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "shard-0.npz"), *((2, name) for name in sorted(os.listdir(FIXTURES / "checkpoint_v2")))],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, version, name):
    stored(tmp_path, version)
    path = tmp_path / "checkpoint" / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=name):
        resumed(tmp_path, version)


def test_a_newer_checkpoint_is_refused(tmp_path):
    stored(tmp_path, 2)
    (tmp_path / "checkpoint" / "checkpoint.json").write_text(
        json.dumps({"version": checkpoint.VERSION + 1})
    )
    with pytest.raises(InputError, match="another version"):
        resumed(tmp_path, 2)
