"""When an alert begins, when it is over, and how it is written."""

from dataclasses import replace

import pytest

from latchhmm import Monitor
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Event
from latchhmm.reading.schema import LogSchema
from tests.live_models import a_then_b, classifier
from tests.monitor.feeds import (
    B_LATELY,
    B_OCCURS,
    FORECAST,
    THREE_STEPS,
    minute_of,
    minutes,
    started,
    with_rules,
)

pytestmark = pytest.mark.filterwarnings("error")

STREAM = replace(FORECAST, window=3600.0, within=1800.0)
SIGN = with_rules(-2, (4, B_LATELY), symbols=("A", "B", "C", "Fail"))  # up for 10 minutes
NOT_CLEARED = Test(Latch(Event(events=(1,)), cleared_by=(2,)), Comparison(">=", 1))


def story(model, schema, events, **settings):
    """What `--resolved` prints of one case, as (minute, resolved or None). Without the flag, the
    alerts must be the same."""
    text = minutes(*(("k", event, minute) for event, minute in events), ("other", "A", 600))
    told = started(model, schema, resolved=True, **settings).feed(text)
    alerts = started(model, schema, **settings).feed(text)
    assert alerts == [alert for alert in told if "resolved" not in alert]
    return [(round(minute_of(alert)), alert.get("resolved")) for alert in told]


def test_a_forecast_that_wavers_alerts_once_and_is_over_a_horizon_after_its_last_rise():
    signs = [("B", minute) for minute in (0, 15, 45, 80, 121)]
    assert story(SIGN, STREAM, signs) == [(0, None), (120, True), (121, None), (161, True)]


@pytest.mark.parametrize("recurring", [False, True])
def test_an_outcome_settles_an_alert_so_that_the_next_sign_raises_another(recurring):
    events = [("B", 0), ("Fail", 5), ("B", 15), ("Fail", 28), ("B", 30)]
    expected = [(0, None), (10, True), (15, None), (28, True), (30, None), (70, True)]
    assert story(SIGN, replace(STREAM, recurring=recurring), events) == expected


def test_nothing_alerts_during_a_burst_of_outcomes():
    schema = replace(STREAM, recurring=True, burst=300.0)
    events = [("Fail", 0), ("B", 1), ("Fail", 4), ("B", 100)]
    assert [minute for minute, is_over in story(SIGN, schema, events) if not is_over] == [9, 100]


def test_a_case_alerts_once_and_its_alert_follows_the_risk():
    events = [("B", 0), ("C", 1), ("B", 2), ("Fail", 3)]
    expected = [(0, None), (1, True), (2, False), (3, True)]
    assert story(with_rules(-2, (4, NOT_CLEARED)), FORECAST, events) == expected


def test_a_small_fall_does_not_resolve_it():
    model = with_rules(-2, (1.9, B_OCCURS), (0.5, NOT_CLEARED))
    assert story(model, FORECAST, [("B", 0), ("C", 1), ("B", 2)]) == [(0, None)]


def test_an_alert_is_over_when_its_case_is_dropped_as_idle():
    model = with_rules(-2, (4, B_OCCURS))
    assert story(model, FORECAST, [("B", 0), ("C", 20)], idle="1h") == [(0, None), (80, True)]


def test_a_reason_is_more_than_the_stage():
    monitor = started(with_rules(-4, (4, THREE_STEPS), (0.5, B_OCCURS)), FORECAST)
    (alert,) = monitor.feed(minutes(("k", "A", 0), ("k", "C", 1), ("k", "B", 2)))
    assert alert["reason"].startswith("`B` occurs")
    assert "events" not in alert["reason"]


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("25/03/2024 09:05", "2024-03-25T09:05:00"),
        ("2024-03-25T09:05:00.250", "2024-03-25T09:05:00.250"),
        ("2024-03-25 09:05:00", "2024-03-25 09:05:00"),
        ("2024-03-25T09:05:00+02:00", "2024-03-25T07:05:00Z"),
        ("1711357500", "2024-03-25T09:05:00Z"),
        ("Mar 25 2024 9:05 PM", "2024-03-25T21:05:00"),
        ("12.5", "12.5"),
    ],
)
def test_an_alert_has_an_iso_time(written, printed):
    (alert,) = started(a_then_b()).feed(f"k,A,{written}\nk,B,{written}\n")
    assert alert["time"] == printed
    monitor = Monitor(classifier(a_then_b(), LogSchema(time=("time",))))
    (alert,) = monitor.update("k", "A", written) + monitor.update("k", "B", written)
    assert alert["time"] == printed
