"""Small models and logs whose right alerts can be told at a glance."""

from datetime import datetime, timedelta

import numpy as np

from latchhmm import Monitor
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event, Silence
from latchhmm.reading.schema import LogSchema
from tests.live_models import classifier

HEADER = "case,event,time\n"
START = datetime(2024, 5, 1)
QUIET_AFTER_A = Test(Latch(Silence(previous=0), "most"), Comparison(">", 600))
B_LATELY = Test(Latch(Event(events=(1,)), "ago"), Comparison("<", 600))
B_OCCURS = Test(Latch(Event(events=(1,))), Comparison(">=", 1))
B_AFTER_A = Test(Latch(Event(events=(1,)), after=(0,)), Comparison(">=", 1))
TWO_BS = Test(Latch(Event(events=(1,))), Comparison(">=", 2))
THREE_STEPS = Test(Latch(Event()), Comparison(">=", 3))
FORECAST = LogSchema(outcome=("Fail",), forecasts=True)


def with_rules(bias, *weighted, symbols=("A", "B", "C")):
    """The log-odds of "bad" are `bias`, plus the weight of each (weight, *tests) that holds."""
    weights = np.array([[[0, weight] for weight, *_ in weighted]], float)
    rules = tuple(Rule(tuple(tests)) for _, *tests in weighted)
    output = AdditiveOutput(np.array([[0, bias]], float), weights)
    return RuleModel(symbols, ("fine", "bad"), (), output, rules)


def line(case, event, seconds):
    return f"{case},{event},{START + timedelta(seconds=seconds)}\n"


def minutes(*rows):
    return "".join(line(case, event, 60 * minute) for case, event, minute in rows)


def minute_of(alert):
    return (datetime.fromisoformat(alert["time"]) - START).total_seconds() / 60


def busy_rows(rng, n_cases=150):
    """(case, event, seconds) in order of time. Some cases fall silent for a quarter of an hour."""
    rows = []
    for case in range(n_cases):
        time = rng.randrange(20_000)
        for _ in range(6):
            rows.append((f"k{case}", rng.choice("AABCCC"), time))
            time += 900 if rng.random() < 0.1 else rng.randrange(1, 40)
        rows.append((f"k{case}", "Done", time))
    return sorted(rows, key=lambda row: row[2])


def started(model, schema=None, **settings):
    monitor = Monitor(classifier(model, schema), **settings)
    monitor.feed(HEADER)
    return monitor


def without_lines(alerts):
    return [{key: x for key, x in alert.items() if key != "line"} for alert in alerts]
