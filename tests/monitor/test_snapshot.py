import hashlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from latchhmm import InputError, Monitor
from tests import random_rules
from tests.live_models import KINDS, classifier, random_model, save

FIXTURES = Path(__file__).parent / "snapshot_v1"
VERSION_2 = Path(__file__).parent / "snapshot_v2"
VERSION_3 = Path(__file__).parent / "snapshot_v3"


def restored(path, model=FIXTURES / "model.latch"):
    monitor = Monitor(model)
    monitor.restore(path)
    return monitor


@pytest.mark.parametrize("kind", KINDS)
def test_a_restart_changes_nothing(tmp_path, kind):
    rng = np.random.default_rng(0)
    fitted = classifier(random_model(rng, "abc", kind))
    before, after = (
        "".join(f"{rng.choice(list('abc'))};{rng.integers(40)}\n" for _ in range(60)) for _ in "12"
    )
    steady = Monitor(fitted)
    steady.feed("event;case\n" + before)
    steady.save(tmp_path / "state")
    restarted = restored(tmp_path / "state", fitted)
    alerts = [[a | {"line": 0} for a in monitor.feed(after)] for monitor in (steady, restarted)]
    assert (alerts[0], len(steady)) == (alerts[1], len(restarted))
    for case in filter(steady.__contains__, range(40)):
        assert_array_equal(restarted.predict_proba(case), steady.predict_proba(case))


def test_a_snapshot_of_version_1_still_loads():
    monitor = restored(FIXTURES / "open.snapshot")
    assert len(monitor) == 2
    assert [alert["case"] for alert in monitor.feed("k1,B\nk2,B\nk3,B\n")] == ["k1"]


def test_a_snapshot_of_version_2_keeps_its_values_timers_alerts_and_endings():
    monitor = restored(VERSION_2 / "open.snapshot", VERSION_2 / "model.latch")
    alerts = monitor.feed("k4,A,1100,\nk4,B,1101,1\nk3,B,1102,1\nk2,B,1700,1\n")
    assert [(a["case"], a["time"]) for a in alerts] == [("k1", "1620"), ("k2", "1700")]


def test_a_snapshot_of_version_3_keeps_its_lines_and_the_events_that_wait():
    """It was made by the model of version 2 from `read.csv`, with a lateness of a minute."""
    for again in (VERSION_3 / "read.csv").read_text(), "":
        monitor = Monitor(VERSION_2 / "model.latch", lateness=60)
        monitor.restore(VERSION_3 / "open.snapshot")
        alerts = monitor.feed(again + "k4,A,1190,\nk3,B,1210,1\nk2,B,1700,1\n", final=True)
        found = [(alert["case"], alert["time"]) for alert in alerts]
        assert found == [("k4", "1200"), ("k1", "1620"), ("k2", "1700")]
        assert ("9 lines read before" in monitor.summary) == bool(again)


def test_a_model_is_known_whether_or_not_it_was_saved(tmp_path):
    fitted = classifier(random_rules.random_model(np.random.default_rng(0), 40))
    monitor = Monitor(fitted)
    monitor.update("k", "A", 0, {})
    monitor.save(tmp_path / "state")
    assert "k" in restored(tmp_path / "state", save(tmp_path / "model", fitted))
    fitted.model_.output.weights[0, 7, 1] += 0.01
    assert "k" not in restored(tmp_path / "state", fitted)


def test_an_empty_monitor_can_be_saved(tmp_path):
    Monitor(FIXTURES / "model.latch").save(tmp_path / "state")
    assert len(restored(tmp_path / "state")) == 0


def test_an_old_snapshot_of_another_model_is_refused():
    other = classifier(random_model(np.random.default_rng(0), "ABC"))
    with pytest.raises(InputError, match="made with another model"):
        restored(FIXTURES / "open.snapshot", other)


def signed(content):
    return content + hashlib.sha256(content).digest()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda whole: b"", "not a latchhmm snapshot"),
        (lambda whole: whole[:60], "not JSON"),
        (lambda whole: whole[:-40], "cut off"),
        (lambda whole: whole.replace(b"k1", b"k9"), "checksum"),
        (lambda whole: whole.replace(b'"version": 1', b'"version": 4'), "Upgrade"),
        (lambda whole: signed(whole[:-33] + b"\x07"), "state that the model does not have"),
        (lambda whole: signed(whole[:-32].replace(b"k1", b"k2")), "names a case twice"),
        (lambda whole: signed(whole[:-32].replace(b'"cases": 2', b'"cases": 9')), "size"),
        (lambda whole: signed(whole[:-32].replace(b"k2\0", b"k2\x09")), "out of place"),
    ],
)
def test_a_damaged_snapshot_never_reaches_a_kernel(tmp_path, change, cause):
    (tmp_path / "state").write_bytes(change((FIXTURES / "open.snapshot").read_bytes()))
    with pytest.raises(InputError, match=cause):
        restored(tmp_path / "state")
