import datetime
import io

import numpy as np
import polars as pl

from latchhmm import LatchDetector, Monitor, read_events
from tests.discover.processes import FAULTS, markov_chain, purchases, server_lines


def alerts_on(detector, text):
    return {alert["case"]: alert for alert in Monitor(detector).feed(text, final=True)}


def test_it_alerts_at_the_event_that_breaks_a_rule_or_when_a_deadline_passes(detector, faulty):
    alerts = alerts_on(detector, faulty.write_csv())
    log = read_events(faulty, like=detector)
    unusual = {case for case, y in zip(log.cases, detector.predict(log), strict=True) if y < 0}
    assert alerts.keys() >= unusual >= set(FAULTS)
    assert len(alerts) <= len(unusual) + 3

    def event_of(case):
        row = faulty.row(alerts[case]["line"] - 2, named=True)
        return row["event"] if row["case"] == case else None

    at_once = {"role": "Approve", "amount": "Pay", "payee": "Pay", "twice": "Pay", "new": "Bribe"}
    assert {case: event_of(case) for case in at_once} == at_once
    assert event_of("skipped") == "Pick"
    for case in "stalled", "slow":
        last = faulty.filter(pl.col("case") == case, pl.col("event").is_in(["Post", "Courier"]))
        time = datetime.datetime.fromisoformat(alerts[case]["time"]).replace(tzinfo=None)
        assert 3 <= (time - last["time"].item()) / datetime.timedelta(hours=1) <= 4
        assert alerts[case]["reason"].startswith("after a silence of over 3")


def test_without_times_the_alerts_are_the_unusual_cases():
    cases = markov_chain(np.random.default_rng(0), 1500, 1, 8, 2, 12)
    rows = pl.DataFrame(
        [(f"c{i}", e) for i, case in enumerate(cases) for e in case],
        ["case", "event"],
        orient="row",
    )
    detector = LatchDetector().fit(read_events(rows[: len(rows) // 5]))
    log = read_events(rows, like=detector)
    unusual = {case for case, y in zip(log.cases, detector.predict(log), strict=True) if y < 0}
    assert alerts_on(detector, rows.write_csv()).keys() == unusual != set()


def test_an_ending_shows_what_is_missing_at_once():
    detector = LatchDetector().fit(read_events(purchases(0, 300), time=False, end="Close"))
    rows = purchases(1, 3).filter((pl.col("case") != "c1") | (pl.col("event") != "Pay"))
    [alert] = alerts_on(detector, rows.write_csv()).values()
    assert rows.row(alert["line"] - 2)[:2] == ("c1", "Close")
    assert "`Pay` never occurred" in alert["reason"]


def test_periods_with_a_new_a_vanished_or_a_surging_template():
    """Two restarts in training, with many rare templates at once, must not hide them."""
    week, night = server_lines(0, 168, restarts=(20, 90)), server_lines(1, 9, odd=True)
    detector = LatchDetector().fit(read_events(io.StringIO(week), window="1h"))
    log = read_events(io.StringIO(night), like=detector)
    assert np.flatnonzero(detector.predict(log) < 0).tolist() == [2, 4, 6]
    reasons = detector.reasons(log)
    assert "an event of a new kind occurred: `disk controller failure detected`" in reasons[2]
    assert "`heartbeat is healthy` never occurred, where 12 times is usual" in reasons[4]
    assert "`login refused` occurred 200 times, where 4 times is usual" in reasons[6]
    assert list(alerts_on(detector, night)) == [log.cases[hour] for hour in (2, 4, 6)]
