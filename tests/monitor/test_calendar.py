"""Hours, weekdays, zones, two conditions on one event and matching ids, live and in batch."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from latchhmm import Monitor
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.prediction import predict
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Hour, Match, Value, Weekday
from tests.live_models import classifier
from tests.monitor.feeds import FORECAST, with_rules
from tests.reading.logs import as_csv, as_jsonl, read

COLUMNS = "case", "event", "time", "amount", "device"
BERLIN = ZoneInfo("Europe/Berlin")
AT_NIGHT = {"start": 22, "only": Comparison("<", 8.0)}
TRIGGERS = [
    Hour(**AT_NIGHT),
    Weekday(start=5, only=Comparison("<", 2.0)),
    Value(events=(0,), column="amount", only=Comparison(">", 50.0), also=(Hour(**AT_NIGHT),)),
    Match(events=(1,), column="device", since=0, only=Comparison(">=", 1.0)),
]
MODEL = with_rules(
    -2,
    *(
        (0.1 * n + 0.03 * i, Test(Latch(trigger), Comparison(">=", n)))
        for i, trigger in enumerate(TRIGGERS)
        for n in (1, 2, 3)
    ),
)
# How a time is written, and --timezone.
FORMS = {
    "as written": (lambda t: f"{t:%Y-%m-%d %H:%M:%S}", None),
    "with offsets": (lambda t: t.astimezone(BERLIN).isoformat(), None),
    "UTC, for another zone": (lambda t: t.isoformat(), "America/New_York"),
    "local times": (lambda t: f"{t.astimezone(BERLIN):%d.%m.%Y %H:%M}", "Europe/Berlin"),
    "Unix times": (lambda t: int(t.timestamp()), "Asia/Kolkata"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_case_has_the_probability_that_predict_gives(form, tmp_path):
    rng, (write, zone), rows = random.Random(form), FORMS[form], []
    time = datetime(2024, 3, 26, tzinfo=UTC)  # Berlin's clocks go forward on the 31st.
    for _ in range(120):
        time += timedelta(minutes=rng.randrange(200))
        values = rng.randrange(100), f"d{rng.randrange(3)}"
        rows.append((f"k{rng.randrange(10)}", rng.choice("ABC"), write(time), *values))
    content = as_csv(COLUMNS, rows)
    log = read(content, use=["time", "amount", "device"], timezone=zone)
    schema = replace(log.schema, use=log.schema.use | {"device": "ids"})
    fitted = classifier(MODEL, schema)
    log = read(content, like=replace(log, schema=schema))
    expected = predict(MODEL, log.moments())
    assert len(np.unique(expected[:, 1])) > 5

    from_csv, from_json, from_calls = (Monitor(fitted) for _ in range(3))
    from_csv.feed(as_csv(COLUMNS, rows[:60]))
    from_csv.save(tmp_path / "state")
    from_csv = Monitor(fitted)
    from_csv.restore(tmp_path / "state")
    from_csv.feed(content)
    from_json.feed(as_jsonl(COLUMNS, rows))
    for case, event, when, amount, device in rows:
        from_calls.update(case, event, when, {"amount": amount, "device": device})
    for monitor in from_csv, from_json, from_calls:
        np.testing.assert_allclose(list(map(monitor.predict_proba, log.cases)), expected)


def test_the_hour_of_a_first_event_is_no_part_of_where_every_case_starts():
    """Or a model that knows only a safe time of day would put the start above every forecast."""
    by_day = Test(Latch(Hour(start=6), "first"), Comparison("<", 18.0))
    rows = CaseRows(with_rules(3, (-6, by_day)), FORECAST.question, typical=np.array([0.5]))
    assert rows.forecast_at_start() == pytest.approx([0.5, 0.5])
