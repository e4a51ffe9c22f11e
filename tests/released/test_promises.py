"""What each release saved goes on giving the same results, and what it offered is still there."""

import json
import os
import shutil

import pytest

from latchhmm import LatchClassifier, fit_folder, load
from tests.released import observing
from tests.released.observing import FITTED, FIXTURES, HMMS, WATCHED, files_of

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")

# Sentences for people may be reworded, but not dropped.
PROSE = {"text", "reason", "latches"}


# Each has its upgrade step in CHANGELOG.md.
REMOVED = {"whole_case", "fit --whole-case"}
# The manual never showed these as calls.
INTERNAL = {"EventLog.examples", "EventLog.moments"}


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def assert_kept(now, then, place=""):
    """Equal to rounding, but that an object may have gained keys."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), place
        for key, part in then.items():
            if key in PROSE or (key == "rules" and "position" in then):
                assert bool(now[key]) == bool(part), f"{place}.{key}"
            else:
                assert_kept(now[key], part, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for i, parts in enumerate(zip(now, then, strict=True)):
            assert_kept(*parts, f"{place}[{i}]")
    else:
        # Graded latches are filtered in float32, which rounds differently on another CPU.
        assert now == (pytest.approx(then, abs=1e-5) if type(then) is float else then), place


def assert_view_kept(name, view, model):
    """But for three results that were wrong."""
    now, then = view(model, files_of(name)[1]), recorded(name)[view.__name__]
    if view is observing.rules and name in ("number", "remaining"):
        # A number's interval took 1.96 standard errors however few its cases, and was too narrow.
        for new, old in zip(now["rules"], then["rules"], strict=True):
            if interval := old.pop("interval", None):
                (low, high), width = interval, interval[1] - interval[0]
                assert new["interval"][0] <= low <= high <= new["interval"][1]
                assert sum(new["interval"]) == pytest.approx(low + high, abs=width / 100)
    if view is observing.evaluation and name == "stream":
        # A stream was scored on a grid of times, whose phase could flatter a model.
        assert then.keys() <= now.keys()
        assert now["auc"] == pytest.approx(then["auc"], abs=0.02)
        return
    if view is observing.evaluation and then.get("alarms"):
        # Alarms were not the alerts of `watch`, to which tests/monitor/test_promise.py holds them.
        for new, old in zip(now["alarms"], then.pop("alarms"), strict=True):
            assert old.keys() <= new.keys()
            assert (new["threshold"], new["outcomes"]) == (old["threshold"], old["outcomes"])
    assert_kept(now, then)


@pytest.mark.parametrize("view", observing.VIEWS, ids=lambda view: view.__name__)
@pytest.mark.parametrize("name", FITTED)
def test_a_fitted_model_says_the_same(name, view):
    assert_view_kept(name, view, files_of(name)[0])


@pytest.mark.parametrize("name", FITTED)
def test_saving_it_again_changes_nothing(name, tmp_path):
    load(files_of(name)[0]).save(tmp_path / "again")
    for view in observing.evaluation, observing.rules:
        assert_view_kept(name, view, tmp_path / "again")


@pytest.mark.parametrize("name", HMMS)
def test_an_hmm_says_the_same(name, tmp_path):
    load(FIXTURES / f"{name}.latch").save(tmp_path / "again")
    for path in FIXTURES / f"{name}.latch", tmp_path / "again":
        assert_kept(observing.hmm_results(path), recorded(name))


@pytest.mark.parametrize("name", WATCHED)
def test_a_snapshot_goes_on_to_the_same_alerts(name):
    assert_kept(observing.alerts_after_snapshot(name), recorded(name)["watch"])


def resumed(name, folder, **options):
    """The log is unreadable, but has the size and the time of the one that was encoded."""
    checkpoint = shutil.copytree(FIXTURES / name, folder / "checkpoint")
    log = folder / "log" / "log.csv"
    log.parent.mkdir()
    log.write_bytes(b"?" * recorded(name)["bytes"])
    os.utime(log, (10**9, 10**9))
    model = LatchClassifier(random_state=0, n_jobs=1)
    return fit_folder(model, log.parent, checkpoint=checkpoint, **options)


def test_the_checkpoint_of_a_forecast_resumes(tmp_path):
    model = resumed("checkpoint-2", tmp_path, **observing.CLAIMS)
    assert any("`Pay`" in str(rule) and "amount" in str(rule) for rule in model.rules()[:3])


def test_a_checkpoint_resumes_without_reading_its_log_again(tmp_path):
    model = resumed("checkpoint", tmp_path)
    assert list(model.predict([list("cAdB"), list("BeeA")])) == ["yes", "no"]


@pytest.mark.parametrize("release", ["interface", "interface-2"])
def test_every_call_still_binds_in_the_same_way(release):
    now = observing.signatures()
    for name, old in recorded(release)["signatures"].items():
        if name in INTERNAL:
            continue
        assert name in now
        if old is None:
            continue
        defaults = {key: default for key, kind, default in now[name] if "VAR" not in kind}
        positional = [[p[0] for p in each if p[1].startswith("POS")] for each in (old, now[name])]
        assert positional[1][: len(positional[0])] == positional[0], name
        for key, kind, default in old:
            if "VAR" in kind:
                assert kind in [p[1] for p in now[name]], name
            elif key not in REMOVED:
                assert key in defaults, name
                assert default in (None, defaults.pop(key)), (name, key)
        assert None not in defaults.values(), f"{name} requires a new argument"


@pytest.mark.parametrize("release", ["interface", "interface-2"])
def test_every_flag_is_still_taken(release):
    now, then = observing.flags(), recorded(release)["flags"]
    for flag, (n_values, is_required, choices) in then.items():
        if flag in REMOVED:
            continue
        assert flag in now
        assert now[flag][0] == n_values, flag
        assert now[flag][1] <= is_required, flag
        assert not now[flag][2] or set(choices) <= set(now[flag][2]), flag
