import json
from dataclasses import replace

import numpy as np
import pytest

from examples.apply_rules import probabilities
from latchhmm.data.moments import Moments
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from latchhmm.hmm.outputs import DurationOutput, NumberOutput
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language.conditions import Occurrence, Occurs, condition_of, json_version
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.quantities import duration_words
from latchhmm.latches.language.wording import say, say_not
from latchhmm.latches.latch import Latch
from latchhmm.latches.prediction import predict
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Age, Delay, Event, Silence, Span, Value, Wait
from latchhmm.words import unmarked
from tests import random_rules
from tests.forecast.explain.models import additive

EVENTS = "Order", "Ship", "Retry", "Reset", "GCS", "Payment"
ORDER, SHIP, RETRY, RESET, GCS, PAYMENT = ((code,) for code in range(6))
MINUTE, HOUR, DAY = 60, 3600, 86400
RETRIES, AMOUNT = Latch(Event(events=RETRY)), Value(events=PAYMENT, column="amount")
LARGE = Value(events=PAYMENT, column="amount", only=Comparison(">", 500))
LAST_GCS = Latch(Value(events=GCS, column="value"), "last")
REGION = Latch(Value(column="region", is_category=True, is_attribute=True), "last")
SOON = Delay(events=SHIP, since=0, latest=True, only=Comparison("<=", 20 * MINUTE))


def say_rule(rule, names):
    return say(condition_of(rule, len(names.events)), names)


def be(latch, operator, threshold=0.0, holds=True):
    if operator == "in":
        return Test(latch, Comparison("in", among=threshold), holds)
    return Test(latch, Comparison(operator, threshold), holds)


WORDS = {
    "`Retry` occurs at least 5 times": [be(RETRIES, ">", 4.5)],
    "`Retry` occurs at most twice": [be(RETRIES, ">=", 3, False)],
    "`Retry` occurs between 2 and 4 times": [be(RETRIES, ">=", 2), be(RETRIES, "<", 5)],
    "after the first `Order`, `Ship` comes before any `Reset`": [
        be(Latch(Event(events=SHIP), after=ORDER, until=RESET), ">=", 1)
    ],
    "no `Retry` since the last `Reset` (or the start)": [
        be(Latch(Event(events=RETRY), cleared_by=RESET), ">=", 1, False)
    ],
    "the last event is `Ship`": [be(Latch(Event(), "last"), "in", SHIP)],
    "the case has at least 5 events": [be(Latch(Event()), ">=", 5)],
    "the case is over 3 days old": [be(Latch(Event(), "first ago"), ">", 3 * DAY)],
    "`Retry` occurs 3 times within 10 minutes": [
        be(Latch(Span(events=RETRY, times=3), "least"), "<=", 10 * MINUTE)
    ],
    "`Retry` occurs at least 3 times in the last hour": [
        be(Latch(Event(events=RETRY), "ago", nth=3), "<=", HOUR)
    ],
    "a `Payment` with amount over 500": [be(Latch(AMOUNT, "most"), ">", 500)],
    "no `Payment` with amount over 500": [be(Latch(AMOUNT, "most"), ">", 500, False)],
    "the case is over 3 days old, and there is a `Payment` with amount over 500": [
        be(Latch(Event(), "first ago"), ">", 3 * DAY),
        be(Latch(AMOUNT, "most"), ">", 500),
    ],
    "`Payment` with amount over 500 occurs at most once": [be(Latch(LARGE), ">=", 2, False)],
    "a `Payment` with amount over 500, under 8 hours ago": [be(Latch(LARGE, "ago"), "<", 8 * HOUR)],
    "`Payment` with amount over 500 occurred at least twice, each under 8 hours ago": [
        be(Latch(LARGE, "ago", nth=2), "<", 8 * HOUR)
    ],
    "the second last `Payment` with amount over 500 was before now": [
        be(Latch(LARGE, "ago", nth=2), ">", 0)
    ],
    "at least 5 events occurred in the last hour": [be(Latch(Event(), "ago", nth=5), "<=", HOUR)],
    "the highest amount of `Payment` is at most 500": [be(Latch(AMOUNT, "most"), "<=", 500)],
    "the last `GCS` is under 13": [be(LAST_GCS, "<", 13)],
    "the last `GCS` is at least 13 or unknown": [be(LAST_GCS, "<", 13, False)],
    "the last `GCS` is between 9 and 12": [be(LAST_GCS, ">=", 9), be(LAST_GCS, ">", 12, False)],
    "the last `GCS` is over 8 but at most 12": [be(LAST_GCS, ">", 8), be(LAST_GCS, "<=", 12)],
    "region is north or `far east`": [be(REGION, "in", ("north", "far east"))],
    "region is unknown or other than north": [be(REGION, "in", ("north",), False)],
    "region is unknown or none of north and east": [be(REGION, "in", ("north", "east"), False)],
    "amount is never under 5": [be(Latch(Value(column="amount"), "least"), "<", 5, False)],
    "region is a1, a2, a3, a4 or one of 3 more": [
        be(REGION, "in", tuple(f"a{i}" for i in range(1, 8)))
    ],
    "`Ship` comes over 2 days after the first `Order`": [
        be(Latch(Delay(events=SHIP, since=0), "most"), ">", 2 * DAY)
    ],
    "`Ship` comes within 20 minutes of the latest `Order`, under 10 minutes ago": [
        be(Latch(SOON, "ago"), "<", 10 * MINUTE)
    ],
    "`Ship` never comes after a wait of over 9 days": [
        be(Latch(Wait(events=SHIP), "most"), ">", 9 * DAY, False)
    ],
    "`Ship` comes within 1 hour of the case's start": [
        be(Latch(Age(events=SHIP), "least"), "<=", HOUR)
    ],
    "a silence of over 1 hour after `Reset`": [be(Latch(Silence(previous=3), "most"), ">", HOUR)],
}


@pytest.mark.parametrize("words", WORDS)
def test_a_rule_reads_as_its_owner_would_say_it(words):
    names = Names(additive([], [], events=EVENTS))
    assert unmarked(say_rule(Rule(tuple(WORDS[words])), names)) == words


def test_an_event_that_beats_all_others_is_the_first_or_the_next():
    names = Names(additive([], [], events=tuple("ABCD")))
    first = Occurrence((0, 1), unless=(2, 3))
    later = replace(first, after=(Occurrence((3,)),))
    partly = replace(first, events=(0,))
    assert [unmarked(say(((Occurs(one),),), names)) for one in (first, later, partly)] == [
        "the first event is `A` or `B`",
        "after the first `D`, the next event is `A` or `B`",
        "`A` comes before any `C` or `D`",
    ]
    assert unmarked(say_not(((Occurs(first),),), names)) == "the first event is not `A` or `B`"


def test_a_column_that_begins_a_rule_keeps_its_spelling():
    rules = tuple(Rule((Test(latch, Comparison("known")),)) for latch in (REGION, LAST_GCS))
    model = replace(additive([], [], events=EVENTS), rules=rules)
    names = Names(model, columns=model.columns)
    assert [names.capitalised(say_rule(rule, names)).split()[0] for rule in rules] == [
        "region",
        "A",
    ]


def test_durations_are_exact_and_in_human_units():
    assert list(map(duration_words, [0.25, 5400, 6000, 30 * HOUR, 9 * DAY + HOUR])) == [
        *("0.25 seconds", "1.5 hours", "100 minutes", "30 hours", "9 days 1 hour")
    ]


def test_crossed_columns_leave_out_their_empty_parts():
    assert Names(additive([], [], events=(("Pay", ""), ("Pay", "card")))).events == [
        *("Pay", "Pay + card")
    ]


def test_only_times_and_values_need_version_2():
    versions = [json_version([condition_of(Rule(tuple(tests)), 6)]) for tests in WORDS.values()]
    assert versions == [1] * 7 + [2] * (len(WORDS) - 7)


def as_dicts(events, case):
    steps = []
    for t in range(events.offsets[case], events.offsets[case + 1]):
        values = {
            name: categories[int(values[t])] if categories else values[t]
            for name, (values, categories) in events.columns.items()
            if not np.isnan(values[t])
        }
        event = (*events.symbols, "unseen")[events.codes[t]]
        steps.append({"event": event, "time": events.times[t], "values": values})
    return steps


@pytest.mark.parametrize("seed", range(3))
def test_json_rules_alone_predict_as_the_model_does(seed):
    rng = np.random.default_rng(seed)
    model, events = random_rules.random_model(rng, 150), random_rules.random_events(rng, 30, 0.1)
    if seed < 2:
        kind = (NumberOutput, DurationOutput)[seed]
        output = kind(model.output.bias[:, :1], model.output.weights[:, :, :1])
        model = replace(model, output=output, output_symbols=("prediction",))
    stated = json.loads(json.dumps(Rules(Explainer(model)).to_json()))
    found = [probabilities(stated, as_dicts(events, case)) for case in range(len(events))]
    assert (stated["version"], stated["exact"]) == (3, True)
    np.testing.assert_allclose(found, predict(model, Moments.at_end(events)))
    assert not any("not so that" in rule["text"] for rule in stated["rules"])
