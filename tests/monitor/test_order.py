"""Lines that come out of order, and dates that are wrong."""

import random

import pytest

from latchhmm import LatchWarning, Monitor
from latchhmm.reading.schema import LogSchema
from tests.live_models import classifier
from tests.monitor.feeds import (
    B_AFTER_A,
    QUIET_AFTER_A,
    busy_rows,
    line,
    minutes,
    started,
    with_rules,
    without_lines,
)

pytestmark = pytest.mark.filterwarnings("error")

MODEL = with_rules(-2, (4, QUIET_AFTER_A), (4, B_AFTER_A))
ENDS = LogSchema(end=("Done",))
DAY = 86400


def alerts_of(rows, pieces=1, **settings):
    monitor, size = started(MODEL, ENDS, **settings), len(rows) // pieces + 1
    texts = (
        "".join(line(*row) for row in rows[at : at + size]) for at in range(0, len(rows), size)
    )
    return [alert for text in texts for alert in monitor.feed(text)] + monitor.feed("", final=True)


@pytest.mark.parametrize("resolved", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_within_the_lateness_the_alerts_are_those_of_the_sorted_log(seed, resolved):
    rng = random.Random(seed)
    rows = busy_rows(rng)
    arriving = sorted(rows, key=lambda row: row[2] + (45 if row[1] == "A" else rng.random()))
    in_order = sorted(arriving, key=lambda row: row[2])
    expected = without_lines(alerts_of(in_order, resolved=resolved))
    found = alerts_of(arriving, lateness="1m", resolved=resolved)
    assert without_lines(found) == expected
    assert alerts_of(arriving, pieces=23, lateness="1m", resolved=resolved) == found
    with pytest.warns(LatchWarning):
        assert without_lines(alerts_of(arriving, resolved=resolved)) != expected


def test_a_caller_s_events_are_put_in_order_too():
    monitor = Monitor(classifier(MODEL), lateness=60)
    assert monitor.update("k", "B", 30) + monitor.update("k", "A", 10) == []
    assert "2 events waiting" in monitor.summary
    assert [(alert["case"], alert["time"]) for alert in monitor.advance(90)] == [("k", "30")]


@pytest.mark.parametrize("lateness", [None, "1m"])
@pytest.mark.parametrize("days", [18 * 365, 365, 30, 1, -365, -3650])
@pytest.mark.parametrize("case", ["typo", "an open one"])
def test_one_wrong_date_changes_no_alert(days, case, lateness):
    rows = busy_rows(random.Random(0))
    at = next(i for i in range(700, 800) if rows[i][1] == "C" and rows[i - 1][1] == "C")
    right = (case if case == "typo" else rows[at - 1][0], "C", rows[at - 1][2])
    wrong = (*right[:2], right[2] + days * DAY)
    expected = alerts_of([*rows[:at], right, *rows[at:]], lateness=lateness)
    with pytest.warns(LatchWarning, match=f"line {at + 2} is dated"):
        assert alerts_of([*rows[:at], wrong, *rows[at:]], lateness=lateness) == expected


@pytest.mark.parametrize("at", [0, -1])
def test_nor_on_the_first_or_the_last_line(at):
    rows = busy_rows(random.Random(1))[:600]
    stray = [(rows[at][0], "C", 18 * 365 * DAY)]
    expected = without_lines(alerts_of(rows, lateness="1m"))
    with pytest.warns(LatchWarning, match="later than those around it"):
        found = alerts_of(stray + rows if at == 0 else rows + stray, lateness="1m")
    assert without_lines(found) == expected


def test_a_far_line_waits_for_the_next_to_bear_it_out():
    monitor = started(MODEL)
    monitor.feed("".join(line("busy", "C", second) for second in range(600)))
    assert monitor.feed(minutes(("k", "A", 11), ("busy", "C", 5000))) == []
    assert [alert["case"] for alert in monitor.feed(minutes(("busy", "C", 5001)))] == ["k"]


def test_a_last_line_some_days_later_is_believed():
    monitor = started(MODEL)
    monitor.feed("".join(line("busy", "C", second) for second in range(600)))
    text = minutes(("k", "A", 11), ("busy", "C", 5000))
    assert [alert["case"] for alert in monitor.feed(text, final=True)] == ["k"]


def test_a_caller_s_mistyped_year_moves_nothing():
    monitor = Monitor(classifier(MODEL))
    monitor.update("k", "A", "2024-05-01 10:00")
    assert monitor.update("x", "C", "2042-05-01 10:01") == []
    with pytest.warns(LatchWarning, match="an event is dated"):
        assert monitor.update("k", "C", "2024-05-01 10:02") == []


def test_no_silence_is_measured_from_a_stray_line_alone():
    """Its case would seem to have been silent since a time that is only a guess."""
    monitor = started(MODEL)
    lines = minutes(("busy", "C", 0), ("typo", "A", 10**7), ("busy", "C", 1), ("busy", "C", 30))
    with pytest.warns(LatchWarning, match="line 3 is dated"):
        assert monitor.feed(lines) == []
    assert [alert["case"] for alert in monitor.feed(minutes(("typo", "B", 31)))] == ["typo"]
