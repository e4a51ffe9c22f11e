"""`evaluate` counts the very alerts that `watch` prints, at every threshold."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from latchhmm import Monitor
from latchhmm.cli.main import main
from latchhmm.forecast.evidence.alarms import alarm_sentences
from tests.live_models import classifier, save
from tests.monitor.feeds import B_LATELY, HEADER, minutes, with_rules
from tests.random_rules import SYMBOLS, random_model
from tests.reading.logs import as_csv, read
from tests.released import observing

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")

COLUMNS = "case", "event", "time", "amount", "region", "label", "size"
FAIL = {"outcome": "Fail"}
# The options, and how many cases or streams there are.
QUESTIONS = {
    "cases": (FAIL | {"end": "Done", "recurring": False}, 60),
    "cases that never end": (FAIL | {"within": "9s", "recurring": False}, 60),
    "with a lead": (FAIL | {"end": "Done", "lead": "3s", "recurring": False}, 60),
    "with an attribute": (FAIL | {"end": "Done", "attribute": "size", "recurring": False}, 60),
    "recurring": (FAIL | {"within": "9s", "recurring": True, "end": "Done"}, 60),
    "endless": (FAIL | {"within": "3s", "recurring": True}, 3),
    "window": (FAIL | {"window": "9s", "within": "4s", "recurring": False, "end": "Done"}, 3),
    "window, recurring": (FAIL | {"window": "9s", "within": "4s", "recurring": True}, 3),
    "gap": (FAIL | {"gap": "5s", "recurring": False, "attribute": "size"}, 3),
    "at a step": (FAIL | {"end": "Done", "at_step": 2, "within": "30s", "recurring": False}, 60),
    "at an age": (FAIL | {"at_age": "6s", "within": "30s", "recurring": False}, 60),
    "at an event": (FAIL | {"end": "Done", "at_event": "B", "recurring": False}, 60),
    "labels": ({"label": "label"}, 60),
    "labels at a step": ({"label": "label", "at_step": 3}, 60),
}


def random_log(rng, n_cases):
    """Streams run throughout, and cases each for a part of the time."""
    rows, time = [], 1_700_000_000
    for i in range(400):
        time += rng.choice([0, 0, 1, 1, 2])
        case = rng.randrange(n_cases) if n_cases < 10 else i * n_cases // 400 + rng.randrange(6)
        event = rng.choice([*SYMBOLS * 4, "Z", "Ping", "Fail", "Fail", "Done"])
        values = rng.choice(["", *range(9)]), rng.choice(["", "north", "east", "south"])
        rows.append((f"c{case}", event, time, *values, ["other", "Fail"][case % 2], case % 3))
    return as_csv(COLUMNS, rows)


def evaluation(capsys, tmp_path, fitted, content):
    (tmp_path / "log.csv").write_bytes(content)
    paths = save(tmp_path / "model", fitted), str(tmp_path / "log.csv")
    assert main(["evaluate", *paths, "--json", "--jobs", "1"]) == 0
    return json.loads(capsys.readouterr().out)["alarms"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", QUESTIONS)
def test_evaluate_counts_what_watch_prints(name, seed, capsys, tmp_path):
    options, n_cases = QUESTIONS[name]
    content = random_log(random.Random(f"{name}{seed}"), n_cases)
    schema = read(content, use=["time", "amount", "region"], ignore="Ping", **options).schema
    if seed and n_cases < 10:
        schema = replace(schema, burst=3.0)
    model = random_model(np.random.default_rng([seed, len(name)]), 16, ("other", "Fail"))
    model = replace(model, input_symbols=(*SYMBOLS, "Fail", "size=1"))
    fitted = classifier(model, schema)
    rows = evaluation(capsys, tmp_path, fitted, content)[0::3]
    printed = [len(Monitor(fitted, threshold=row["threshold"]).feed(content)) for row in rows]
    assert [row["flagged"] for row in rows] == printed
    assert printed[0] > 0


@pytest.mark.parametrize(
    "name", ["timed", "cut", "forecast", "horizon", "aged", "stream", "window"]
)
def test_so_it_does_for_fitted_models(name):
    model, log = observing.files_of(name)
    rows = observing.evaluation(model, log)["alarms"][4::3]
    monitors = [Monitor(model, threshold=row["threshold"]) for row in rows]
    printed = [len(monitor.feed(log.read_bytes(), final=True)) for monitor in monitors]
    assert [row["flagged"] for row in rows] == printed
    assert printed[0] > 0


def test_what_is_right_and_caught_and_how_long_before(capsys, tmp_path):
    """The forecast is up for ten minutes after a B, and the horizon is half an hour."""
    day = 24 * 60
    events = [("A", 0), ("B", 100), ("B", 115), ("Fail", 127), ("Fail", 128), ("B", 300)]
    events += [("Fail", 500), ("B", 700), ("Fail", 707), ("B", 900), ("Fail", 913)]
    events += [("B", 2 * day + 20), ("A", 2 * day + 30)]
    content = (HEADER + minutes(*(("web", *event) for event in events))).encode()
    schema = read(content, outcome="Fail", window="1h", within="30m", recurring=False).schema
    model = replace(with_rules(-3, (4, B_LATELY)), output_symbols=("other", "Fail"))
    rows = evaluation(capsys, tmp_path, classifier(model, replace(schema, burst=120.0)), content)
    assert rows[7] == {
        "threshold": 0.5,
        "flagged": 5,
        "right": 3,
        "undecided": 1,
        "caught": 3,
        "outcomes": 4,
        "lead_seconds": 13 * 60,
        "false_per_day": pytest.approx(0.5),
    }
    assert list(alarm_sentences(rows)) == [
        "At a threshold of 0.5: 5 alerts, 1 false and 1 too recent to judge; 75% of 4 incidents "
        "caught, with a median lead time of 13 minutes, and 0.5 false alarms a day."
    ]
    unknown = [row | {"false_per_day": None} for row in rows]
    assert "a day" not in next(alarm_sentences(unknown))
