"""However a log is sent after a restart, the alerts are those of an unbroken run."""

import json
import random

import pytest

from latchhmm import LatchWarning, Monitor
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event
from latchhmm.monitor import lines_read
from latchhmm.reading.schema import LogSchema
from tests.live_models import classifier
from tests.monitor.feeds import (
    B_OCCURS,
    HEADER,
    QUIET_AFTER_A,
    TWO_BS,
    busy_rows,
    line,
    with_rules,
    without_lines,
)

pytestmark = pytest.mark.filterwarnings("error")

ENDS = LogSchema(end=("Done",))
TIMED = classifier(with_rules(-2, (4, QUIET_AFTER_A), (4, TWO_BS)), ENDS)
COUNTS = classifier(with_rules(-2, (4, TWO_BS)), ENDS)
FORMS = {
    "CSV": (TIMED, HEADER, line),
    "CSV with no times": (COUNTS, "case,event\n", lambda case, event, _: f"{case},{event}\n"),
    "JSON Lines": (
        TIMED,
        "",
        lambda *row: json.dumps(dict(zip(("case", "event", "time"), row, strict=True))) + "\n",
    ),
}
# For each run, the lines that it is sent: (with a header?, from, to).
RESTARTS = {
    "from the top": [(True, 0, 400), (True, 0, 700), (True, 0, None)],
    "new lines": [(True, 0, 400), (False, 400, 700), (True, 700, None)],
    "new lines, and then the top": [(True, 0, 400), (True, 400, 700), (True, 0, None)],
    "a file that was rotated earlier": [(True, 0, 700), (True, 333, None)],
    "the last ten lines": [(True, 0, 700), (False, 690, None)],
    "a stop while catching up": [(True, 0, 700), (True, 0, 300), (True, 0, None)],
    "nothing new": [(True, 0, 700), (True, 0, 700), (False, 700, None)],
}


def run(model, text, snapshot, piece=None, final=False, **settings):
    monitor = Monitor(model, **settings)
    monitor._pipeline.lines_read.patience = 600
    if snapshot.exists():
        monitor.restore(snapshot)
    pieces = [text[at : at + piece] for at in range(0, len(text), piece)] if piece else [text]
    alerts = [alert for one in pieces for alert in monitor.feed(one)]
    if final:
        alerts += monitor.feed("", final=True)
    else:
        alerts += [alert for some in monitor._pipeline.take_text("", final=True) for alert in some]
    monitor.save(snapshot)
    return without_lines(alerts)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("how", RESTARTS)
@pytest.mark.parametrize("form", FORMS)
def test_no_line_counts_twice(form, how, is_long, tmp_path, monkeypatch):
    if is_long:  # Then only one line in 16 is remembered, and the input comes in pieces.
        monkeypatch.setattr(lines_read, "SPREAD", 64)
        monkeypatch.setattr(lines_read, "LATEST", 20)
    model, header, write = FORMS[form]
    lines = [write(*row) for row in busy_rows(random.Random(how))]
    expected = run(model, header + "".join(lines), tmp_path / "unbroken")
    found = []
    for has_header, start, stop in RESTARTS[how]:
        text = "".join([header if has_header else "", *lines[start:stop]])
        found += run(model, text, tmp_path / "state", 3000 if is_long else None)
    assert len(expected) > 20
    assert found == expected


def test_a_new_line_that_equals_the_last_one_counts(tmp_path):
    same = line("k", "B", 5)
    assert run(TIMED, HEADER + line("k", "C", 0) + same, tmp_path / "state") == []
    assert len(run(TIMED, HEADER + same, tmp_path / "state")) == 1


def test_a_rotated_file_of_one_line_is_known(tmp_path):
    rotated = HEADER + line("k", "B", 5)
    assert run(TIMED, HEADER + line("k", "C", 0) + rotated, tmp_path / "state") == []
    assert run(TIMED, rotated + line("k", "C", 6), tmp_path / "state") == []


def test_lines_that_were_edited_or_lost_since_do_not_hide_the_rest(tmp_path):
    lines = [line(*row) for row in busy_rows(random.Random(0))]
    expected = run(TIMED, HEADER + "".join(lines), tmp_path / "unbroken")
    found = run(TIMED, HEADER + "".join(lines[:700]), tmp_path / "state")
    lines[200], lines[400:430] = line("redacted", "B", 0), []
    assert found + run(TIMED, HEADER + "".join(lines), tmp_path / "state") == expected


def test_events_that_wait_for_earlier_ones_survive_a_restart(tmp_path):
    rows = sorted(
        busy_rows(random.Random(0)), key=lambda row: row[2] + (500 if row[1] == "C" else 0)
    )
    text = HEADER + "".join(line(*row) for row in rows)
    expected = run(TIMED, text, tmp_path / "unbroken", final=True, lateness=500)
    found = []
    for n_lines in 300, 301, 650:
        top = "".join(text.splitlines(keepends=True)[:n_lines])
        found += run(TIMED, top, tmp_path / "state", lateness=500)
    assert found + run(TIMED, text, tmp_path / "state", final=True, lateness=500) == expected


def test_a_retrained_model_rebuilds_the_open_cases_and_repeats_no_alert(tmp_path):
    old = [("told", "B"), ("told", "B"), ("half", "B"), ("ended", "A"), ("ended", "Done")]
    old += [("now risky", "A")]
    new = [("told", "B"), ("half", "C"), ("half", "B"), ("half", "B")]
    lines = [line(case, event, i) for i, (case, event) in enumerate(old + new)]
    first = run(COUNTS, HEADER + "".join(lines[: len(old)]), tmp_path / "state")
    assert [alert["case"] for alert in first] == ["told"]
    three_bs = Test(Latch(Event(events=(1,))), Comparison(">=", 3))
    any_a = Test(Latch(Event(events=(0,))), Comparison(">=", 1))
    retrained = classifier(with_rules(-2, (4, three_bs), (4, any_a)), ENDS)
    second = run(retrained, HEADER + "".join(lines), tmp_path / "state")
    assert [alert["case"] for alert in second] == ["now risky", "half"]
    assert run(retrained, HEADER + "".join(lines), tmp_path / "state") == []


def test_without_the_old_lines_it_says_so_and_still_repeats_no_alert(tmp_path):
    run(COUNTS, HEADER + line("told", "B", 0) + line("told", "B", 1), tmp_path / "state")
    retrained = classifier(with_rules(-2, (4, B_OCCURS)), ENDS)
    with pytest.warns(LatchWarning, match="not sent from its top"):
        found = run(retrained, line("told", "B", 2) + line("k", "B", 3), tmp_path / "state")
    assert [alert["case"] for alert in found] == ["k"]
