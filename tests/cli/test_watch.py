import io
import json
import os
import signal
import sys
import threading

import pytest

from latchhmm import Monitor
from latchhmm.cli import watch as command
from latchhmm.cli.main import main
from tests.live_models import a_then_b, classifier, save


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
        "time": "10:02",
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

    def save_once_full(self, path):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(command, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(Monitor, "save", save_once_full)
    status, alerts, err = watch("case,event\n1,A\n1,B", "--snapshot", str(tmp_path / "state"))
    assert (status, len(alerts), "not saved: No space" in err) == (0, 1, True)
