import io
import json
import os
import signal
import sys
import threading

import pytest

from latchhmm import Monitor, atomic
from latchhmm.cli import feeding
from latchhmm.cli.main import main
from latchhmm.monitor import pipeline, restarts
from tests.live_models import a_then_b, classifier, save
from tests.reading.logs import as_csv


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model.latch", classifier(a_then_b()))


@pytest.fixture
def watch(model, monkeypatch, capsys):
    def run(text, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        status, (out, err) = main(["watch", model, *flags]), capsys.readouterr()
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_alerts_go_to_standard_output_and_remarks_to_standard_error(watch):
    status, (alert,), err = watch("case,event,time\n7,A,10:00\n8,B,10:01\noops\n7,B,10:02")
    assert status == 0
    assert alert == {
        "case": "7",
        "class": "bad",
        "probability": pytest.approx(0.9),
        "reason": alert["reason"],
        "line": 5,
        "time": "10:02:00",
    }
    assert "if the case ended now" in err
    assert "line 4 skipped: no event" in err
    assert err.endswith("3 events, 1 alert, 1 bad line skipped, 2 cases open\n")


def test_flags(watch):
    text = "who,what\n1,A\n1,B\n2,A\n2,Done\n"
    flags = "--case", "who", "--event", "what", "--end", "Done"
    assert watch(text, *flags, "--threshold", "0.95")[1] == []
    _, alerts, err = watch(text, *flags, "--positive", "fine")
    assert [alert["case"] for alert in alerts] == ["1", "2"]
    assert "1 case open" in err


@pytest.mark.parametrize("flags", [("--pattern", "x"), ("--input-format", "xes"), ("--idle", "5")])
def test_a_flag_that_cannot_apply_is_refused(watch, flags):
    assert watch("case,event\n", *flags)[0] == 2


def test_input_with_no_header_is_an_error(watch):
    status, _, err = watch("1,A\n1,B\n")
    assert (status, "a header must come first" in err) == (2, True)


def test_names_cannot_drive_the_terminal(watch):
    _, (alert,), err = watch("case,event\n\x1b[2J,A\n\x1b[2J,B\n1,\x1b[2J\n")
    assert (alert["case"], "\x1b" in err) == ("\x1b[2J", False)


def test_state_survives_a_restart_with_or_without_a_header(watch, tmp_path):
    flags = "--snapshot", str(tmp_path / "state")
    assert watch("case,event\n1,A\n2,A\n", *flags)[1] == []
    assert [alert["case"] for alert in watch("1,B\n", *flags)[1]] == ["1"]
    assert [alert["case"] for alert in watch("event;case\nB;1\nB;2\n", *flags)[1]] == ["2"]


def full_disk():
    if not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    return open("/dev/full", "w")


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "w")


@pytest.mark.parametrize(("output", "status"), [(full_disk, 2), (closed_pipe, 141)])
def test_an_alert_counts_as_sent_only_once_it_is_written(
    watch, tmp_path, monkeypatch, output, status
):
    flags = "--snapshot", str(tmp_path / "state")
    watch("case,event\nearly,A\n", *flags)
    text = "late,B\nlate,A\nearly,B\n"  # Counted twice, these would make "late" alert too.
    with monkeypatch.context() as broken, output() as stream:
        broken.setattr("sys.stdout", stream)
        found, _, err = watch(text, *flags)
    assert (found, "again from line 1" in err) == (status, True)
    assert [alert["case"] for alert in watch(text, *flags)[1]] == ["early"]


def test_a_second_watch_on_one_snapshot_is_refused(watch, tmp_path):
    with atomic.exclusive(tmp_path / "state", "snapshot"):
        status, _, err = watch("case,event\n1,A\n", "--snapshot", str(tmp_path / "state"))
    assert (status, "in use by another run" in err, os.listdir(tmp_path)) == (
        2,
        True,
        ["model.latch"],
    )


def test_lateness_is_a_flag(watch):
    text = "case,event,time\n1,A,2024-05-01 10:05\n2,A,2024-05-01 10:00\n"
    assert "later than allowed" in watch(text, "--idle", "1h")[2]
    assert "later than allowed" not in watch(text, "--idle", "1h", "--lateness", "5m")[2]


def test_a_file_that_is_no_snapshot_is_not_overwritten(watch, tmp_path):
    (tmp_path / "log.csv").write_text("precious")
    assert watch("case,event\n", "--snapshot", str(tmp_path / "log.csv"))[0] == 2
    assert (tmp_path / "log.csv").read_text() == "precious"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_quiet_pipe_alerts_at_once_and_a_signal_saves_the_state(
    model, tmp_path, monkeypatch, stop, status
):
    reading, writing = os.pipe()
    printed = []

    class Signalling(io.StringIO):
        def flush(self):
            if not printed:
                printed.append(json.loads(self.getvalue()))
                signal.raise_signal(stop)

    os.write(writing, b"case,event\n2,A\n1,A\n1,B\n2,B")
    hang_up = threading.Timer(120, os.close, [writing])  # only if the alert never comes
    hang_up.start()
    monkeypatch.setattr("sys.stdout", Signalling())
    with open(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert main(["watch", model, "--snapshot", str(tmp_path / "state")]) == status
        hang_up.cancel()
        os.close(writing)
    monitor = Monitor(model)
    monitor.restore(tmp_path / "state")
    assert printed[0]["case"] == "1"
    assert [alert["case"] for case in "12" for alert in monitor.update(case, "B")] == ["2"]


def test_a_failed_snapshot_does_not_stop_the_alerts(watch, tmp_path, monkeypatch):
    failures = [OSError("No space left on device")]

    def save_once_full(_, path):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(restarts, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(restarts, "save", save_once_full)
    status, alerts, err = watch("case,event\n1,A\n1,B", "--snapshot", str(tmp_path / "state"))
    assert (status, len(alerts), "not saved: No space" in err) == (0, 1, True)


def test_an_alert_is_saved_long_before_a_minute_is_up(model, tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(restarts.time, "monotonic", lambda: now[0])
    saver = restarts.Saver(Monitor(model)._pipeline, str(tmp_path / "state"))
    now[0] = 5.0
    for has_alerted in False, True:
        saver.note_news(has_read=True, has_alerted=has_alerted)
        saver.save_if_due()
        assert (tmp_path / "state").exists() == has_alerted


def test_the_output_is_what_json_would_write(model, monkeypatch, capsys):
    monkeypatch.setattr(feeding, "_READ_BYTES", 16)
    monkeypatch.setattr(pipeline, "PIECE_BYTES", 40)
    cases = ["é\x7f\u202e😀", '}, {"case": 1', *map(str, range(20))]
    text = as_csv(["case", "event"], [(case, event) for event in "AB" for case in cases]).decode()
    monkeypatch.setattr("sys.stdin", io.StringIO(text))
    assert main(["watch", model]) == 0
    expected = Monitor(model).feed(text)
    assert len(expected) == len(cases)
    assert capsys.readouterr().out.splitlines() == list(map(json.dumps, expected))
