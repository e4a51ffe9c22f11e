"""The model file remembers how its log was read, so `predict` and `watch` need no flags."""

import csv
import datetime
import io
import json
import random

import pytest

from latchhmm import Monitor, load
from latchhmm.cli.main import main
from tests.reading.logs import as_csv

START = datetime.datetime(2024, 3, 20)


def episodes(seed, count):
    """(number, start, steps, whether it fails): it fails if it swaps and then retries."""
    rng = random.Random(seed)
    for i in range(count):
        steps = rng.sample(["swap", "retry", "read", "write", "read"], 5)
        yield (
            i,
            START + datetime.timedelta(hours=i),
            steps,
            steps.index("swap") < steps.index("retry"),
        )


def orders(seed, count):
    rows = [
        (f"n{i}", step, f"{start + datetime.timedelta(minutes=t):%d/%m/%Y %H:%M}", 7 * i % 100, "x")
        for i, start, steps, fails in episodes(seed, count)
        for t, step in enumerate([*steps, "ping", "crash" if fails else "done"])
    ]
    return as_csv(["nr", "what", "when", "amount", "activity"], rows, delimiter=";").decode()


def lines(seed, count):
    return "".join(
        f"{start + datetime.timedelta(seconds=t)} job-{i} {step} of a file by u{seed}{i}\n"
        for i, start, steps, fails in episodes(seed, count)
        for t, step in enumerate([*steps, *["crash"] * fails])
    )


KINDS = {
    "columns and bins": (
        orders,
        "--case nr --event what --attribute amount --bins amount=3 --ignore ping --end done",
    ),
    "templates": (lines, r"--pattern job-\d+"),
    "stream": (lines, "--gap 10m --window 30m"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("write", "flags"), KINDS.values(), ids=KINDS)
def test_new_data_is_read_as_the_training_log_was(tmp_path, capsys, monkeypatch, write, flags):
    old, new, model = (str(tmp_path / name) for name in ("old.txt", "new.txt", "model.latch"))
    (tmp_path / "old.txt").write_text(write(0, 200))
    (tmp_path / "new.txt").write_text(text := write(1, 20))
    assert main(["fit", old, "-o", model, "--outcome", "crash", "--seed", "0", *flags.split()]) == 0
    capsys.readouterr()

    assert main(["predict", model, new]) == 0
    out, err = capsys.readouterr()
    predicted = list(csv.DictReader(io.StringIO(out)))
    is_warned = [row["prediction"] == "crash" for row in predicted]
    assert is_warned == [row["status"] == "outcome" for row in predicted]
    assert sum(is_warned) == sum(fails for *_, fails in episodes(1, 20))
    assert "warning:" not in err

    monkeypatch.setattr("sys.stdin", io.StringIO(text))
    assert main(["watch", model, "--threshold", "0.9"]) == 0
    out, err = capsys.readouterr()
    alerts = [json.loads(line) for line in out.splitlines()]
    failing = {row["case"] for row in predicted if row["prediction"] == "crash"}
    if "--window" in flags:  # An alert names its stream, and a row of `predict` its window.
        assert len(alerts) == len(failing)
    else:
        assert failing <= {alert["case"] for alert in alerts}
    assert "warning:" not in err
    assert Monitor(load(model), threshold=0.9).feed(text) == alerts
