"""Rules with times and values, against `predict` at every moment when anything could change."""

import random
import warnings
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from latchhmm import InputError, LatchWarning, Monitor
from latchhmm.data.moments import Moments
from latchhmm.forecast.alerting import loop, timers
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.latches.latch import Latch
from latchhmm.latches.prediction import features, predict
from latchhmm.latches.rules import Test
from latchhmm.latches.triggers import Comparison, Silence, Value
from latchhmm.monitor import tracking
from latchhmm.reading.schema import LogSchema
from tests import live_models
from tests.live_models import a_then_b, classifier
from tests.monitor.feeds import (
    B_LATELY,
    B_OCCURS,
    FORECAST,
    QUIET_AFTER_A,
    THREE_STEPS,
    started,
    with_rules,
)
from tests.random_rules import REGIONS, SYMBOLS, random_model
from tests.reading.logs import as_csv, read

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* not seen in training")

HEADER = "case", "event", "time", "amount", "region"
USE = {"use": ["time", "amount", "region"]}
START = 1_700_000_000


def random_rows(rng, n_rows=150, n_cases=12, extra=("Z",), disorder=0):
    rows, time = [], START
    for _ in range(n_rows):
        time += rng.choice([0, 0, 1, 1, 2])
        values = rng.choice(["", *range(9)]), rng.choice(["", "west", *REGIONS])
        stamp = time - rng.randint(0, disorder) * (rng.random() < 0.2)
        rows.append(
            (f"c{rng.randrange(n_cases)}", rng.choice([*SYMBOLS * 4, *extra]), stamp, *values)
        )
    return rows


def mixed_model(seed):
    """Rules, beside crisp and graded blocks for every other seed."""
    rng = np.random.default_rng(seed)
    rules = random_model(rng, classes=("x", "y", "z"))
    if seed % 2:
        return rules
    blocks = live_models.random_model(rng, SYMBOLS)
    weights = np.concatenate([blocks.output.weights, rules.output.weights], axis=1)
    return replace(blocks, output=AdditiveOutput(rules.output.bias, weights), rules=rules.rules)


def reads_clock(rule):
    return any(t.latch.is_timed or isinstance(t.latch.set_by, Silence) for t in rule.tests)


def all_moments(events, end):
    """(case, events seen, now, whether at an event). Thresholds and times are whole seconds."""
    for case, times in enumerate(events.split(events.times)):
        for seen, (time, until) in enumerate(zip(times, [*times[1:], end], strict=True), 1):
            yield case, seen, time, True
            later = np.arange(time + 0.5, min(until, time + 8) + 0.1, 0.5)
            yield from ((case, seen, now, False) for now in later)


def forecasts(model, events, end):
    """(case, whole second, probabilities) at each event, and whenever time changes a rule."""
    case, seen, now, is_event = map(np.array, zip(*all_moments(events, end), strict=True))
    moments = Moments(events, case, seen, now)
    found = np.vstack([part for _, part in features(model, moments)])
    is_event[1:] |= (found[1:] != found[:-1]).any(axis=1)
    return list(zip(case[is_event], now[is_event], predict(model, moments)[is_event], strict=True))


def seconds(alert):
    return int(datetime.fromisoformat(alert["time"]).timestamp())


def assert_same(alerts, expected):
    found = sorted((a["case"], seconds(a), a["class"], a["probability"]) for a in alerts)
    assert [x[:3] for x in found] == [x[:3] for x in sorted(expected)]
    assert [x[3] for x in found] == pytest.approx([x[3] for x in sorted(expected)], abs=1e-12)


def watching(model, schema, **settings):
    return Monitor(classifier(model, schema), positive=list(model.output_symbols), **settings)


@pytest.mark.parametrize("seed", range(6))
def test_a_case_alerts_at_the_first_moment_when_predict_reaches_the_threshold(seed):
    rows, model = random_rows(random.Random(seed), 150, 20), mixed_model(seed)
    model.output.weights[0, -len(model.rules) :][list(map(reads_clock, model.rules))] *= 4
    log = read(content := as_csv(HEADER, rows), **USE)
    first = {}
    for case, now, p in forecasts(model, log.coded, rows[-1][2]):
        for y in np.flatnonzero(p >= 0.5):
            name, label = log.cases[case], model.output_symbols[y]
            first.setdefault((name, label), (name, int(now), label, p[y]))
    monitor, one_by_one = watching(model, log.schema), watching(model, log.schema)
    assert_same(monitor.feed(content), first.values())
    alerts = [
        alert
        for case, event, time, amount, region in rows
        for alert in one_by_one.update(case, event, time, {"amount": amount, "region": region})
    ]
    assert_same(alerts, first.values())
    at_end = [monitor.predict_proba(case) for case in log.cases]
    np.testing.assert_allclose(at_end, predict(model, log.moments()), atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_no_alert_is_lost_by_passing_over_cases_that_are_far_from_the_threshold(seed):
    rows, rng = random_rows(random.Random(seed), 200, 50), np.random.default_rng(seed)
    model = random_model(rng, 40, ("x", "y", "z")[: 2 + seed % 2])
    model.output.weights[0][[not reads_clock(rule) for rule in model.rules]] /= 8
    log = read(content := as_csv(HEADER, rows), **USE)
    found = forecasts(model, log.coded, rows[-1][2])
    for share in 0.7, 0.9, 0.97:
        threshold, first = np.quantile([p[1] for *_, p in found], share) * (1 - 1e-9), {}
        for case, now, p in found:
            if p[1] >= threshold:
                first.setdefault(case, (log.cases[case], int(now), "y", p[1]))
        monitor = Monitor(classifier(model, log.schema), threshold=threshold, positive="y")
        assert_same(monitor.feed(content), first.values())


@pytest.mark.parametrize("point", [{"at_step": 3}, {"at_age": "9s"}, {"at_event": "B"}])
@pytest.mark.parametrize("seed", range(3))
def test_a_case_is_judged_at_its_point_alone(point, seed):
    rows = random_rows(random.Random(seed), 200, extra=("Z", "Ping", "Ping"))
    rows += [(f"c{case}", "B", rows[-1][2] + 20, "", "") for case in range(12)]
    log = read(content := as_csv(HEADER, rows), ignore="Ping", **USE, **point)
    model = mixed_model(seed)
    monitor, p = watching(model, log.schema, threshold=0.3), predict(model, log.moments())
    alerts = {(a["case"], a["class"]): a["probability"] for a in monitor.feed(content)}
    expected = {(log.cases[i], model.output_symbols[y]): p[i, y] for i, y in np.argwhere(p >= 0.3)}
    assert alerts == pytest.approx(expected, abs=1e-12)
    np.testing.assert_allclose(list(map(monitor.predict_proba, log.cases)), p, atol=1e-12)


@pytest.mark.parametrize("cut", [{"window": "9s"}, {"gap": "5s"}, {"window": "9s", "gap": "6s"}])
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_is_forecast_from_the_history_that_training_gives_it(cut, seed):
    rows = random_rows(random.Random(seed), 200, 3, extra=("Done", "Ping"))
    rows.append(("c0", "Fail", rows[-1][2], "", ""))
    marks = {"outcome": "Fail", "end": "Done", "ignore": "Ping"}
    log = read(content := as_csv(HEADER, rows), within="4s", **marks, **USE, **cut)
    model, streams, expected, ends = mixed_model(2 * seed + 1), log.histories(), [], {}
    model = replace(model, rules=tuple(r for r in model.rules if not r.is_stage) * 2)
    model = replace(model, rules=model.rules[: model.output.weights.shape[1]])
    no_events = streams.events.take(np.array([0]), np.array([0]))
    (at_start,) = predict(model, Moments.at_end(no_events))
    names = list(dict.fromkeys(row[0] for row in rows))
    for history, now, p in forecasts(model, streams.events, rows[-1][2] + 20):
        if now > min(streams.closed[history], rows[-1][2]):
            continue
        for y, label in enumerate(model.output_symbols):
            # An episode is over a horizon after the forecast was last up.
            over = ends.get((history, y), -np.inf)
            if p[y] >= 0.4 and p[y] > at_start[y] * (1 + 1e-12):
                if now >= over:
                    expected.append((names[streams.subject[history]], int(now), label, p[y]))
                ends[history, y] = np.inf
            elif over == np.inf:
                ends[history, y] = now + 4
    assert len(expected) > 3
    assert_same(watching(model, log.schema, threshold=0.4).feed(content), expected)


SETTINGS = {
    "timers": ({}, {}),
    "lateness": ({}, {"lateness": 3}),
    "idle": ({"end": "Done"}, {"idle": 12}),
    "eviction": ({"end": "Done"}, {"max_cases": 7, "lateness": 1}),
    "gap": ({"gap": "6s", "end": "Done"}, {"lateness": 2}),
    "window": ({"window": "15s"}, {"max_cases": 9}),
    "forecast": ({"window": "9s", "gap": "12s", "outcome": "Done"}, {}),
    "age": ({"at_age": "9s"}, {"idle": 14}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_neither_cuts_nor_snapshots_change_anything(name, tmp_path, monkeypatch):
    for module, constant in (tracking, "SWEEP_AFTER"), (timers, "_SPARE"):
        monkeypatch.setattr(module, constant, 7)
    monkeypatch.setattr(tracking, "REMEMBERED_ENDINGS", 2)
    monkeypatch.setattr(loop, "_FOUND_AT_ONCE", 2)
    rng, (options, settings) = random.Random(name), SETTINGS[name]
    content = as_csv(HEADER, random_rows(rng, 400, 16, ("Z", "Done"), disorder=30))
    schema, model = read(content, **USE, **options).schema, mixed_model(len(name))

    def run(cuts, restarts):
        monitor, alerts, counts = watching(model, schema, **settings), [], np.zeros(2)
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            alerts += [alert | {"line": 0} for alert in monitor.feed(content[start:end])]
            if restarts or end is None:
                counts += monitor._pipeline.notices.n_late, monitor._tracker.n_evicted
                monitor.save(tmp_path / "state")
                monitor = watching(model, schema, **settings)
                monitor.restore(tmp_path / "state")
        cases = [f"c{case}" for case in range(16) if f"c{case}" in monitor]
        return alerts, counts.tolist(), {c: monitor.predict_proba(c).tolist() for c in cases}

    line_ends = [at + 1 for at, byte in enumerate(content) if byte == ord("\n")]
    with warnings.catch_warnings(action="ignore", category=LatchWarning):
        whole = run([], False)
        assert len(whole[0]) > 5
        assert [count > 0 for count in whole[1]] == [True, "max_cases" in settings]
        assert run(sorted(rng.sample(range(len(content)), 9)), False) == whole
        assert run(sorted(rng.sample(line_ends, 7)), True) == whole


def lines(*rows):
    return "".join(f"{case},{event},2024-05-01 {clock}\n" for case, event, clock in rows)


def test_another_case_shows_that_a_silence_has_lasted():
    monitor = started(with_rules(-2, (4, QUIET_AFTER_A)))
    assert monitor.feed(lines(("k", "A", "10:00"), ("other", "C", "10:10"))) == []
    (alert,) = monitor.feed(lines(("other", "C", "10:30")))
    assert (alert["case"], alert["line"], alert["time"][:16]) == ("k", 4, "2024-05-01 10:10")


def test_a_case_waits_for_no_change_that_could_not_raise_an_alert():
    monitor = started(with_rules(-2, (1.5, QUIET_AFTER_A), (1, B_OCCURS)))
    monitor.feed(lines(("far", "A", "10:00"), ("near", "B", "10:00"), ("near", "A", "10:00")))
    assert monitor._tracker.totals[loop.N_TIMERS] == 1
    assert [alert["case"] for alert in monitor.feed(lines(("x", "C", "11:00")))] == ["near"]


def test_a_caller_can_let_time_pass():
    monitor = Monitor(classifier(with_rules(-2, (4, QUIET_AFTER_A))))
    monitor.update("k", "A", 0)
    assert [len(monitor.advance(time)) for time in (600, 601, 9999)] == [0, 1, 0]
    assert monitor.summary == "1 event, 1 alert, 1 case open"


def test_lateness_waits_for_a_line_that_breaks_the_silence():
    text = lines(("k", "A", "10:00"), ("j", "A", "10:00"), ("x", "C", "10:12"), ("k", "C", "10:09"))
    patient = started(with_rules(-2, (4, QUIET_AFTER_A)), lateness="5m")
    assert patient.feed(text) == []
    assert [alert["case"] for alert in patient.feed(lines(("x", "C", "10:16")))] == ["j"]
    with pytest.warns(LatchWarning, match="1 event came later than allowed.*--lateness 3m"):
        assert len(started(with_rules(-2, (4, QUIET_AFTER_A))).feed(text)) == 2


@pytest.mark.parametrize(("n_between", "n_alerts"), [(50, 1), (5000, 0)])
def test_a_slow_host_is_never_lost_silently(n_between, n_alerts):
    monitor = started(a_then_b(), LogSchema(gap=600.0))
    monitor.feed(lines(("slow", "A", "10:00"), *[("busy", "C", "11:00")] * n_between))
    with pytest.warns(LatchWarning, match="later than allowed, up to 59m"):
        assert len(monitor.feed(lines(("slow", "B", "10:01")))) == n_alerts


def test_a_forecast_does_not_alert_on_a_case_for_being_young():
    monitor = started(with_rules(1, (1, B_OCCURS)), FORECAST)
    assert "A case starts at 73% for 'bad'" in monitor.meaning
    assert "--early" not in monitor.meaning
    assert [len(monitor.update("k", event)) for event in "ACB"] == [0, 0, 1]


def test_nor_for_its_stage_alone():
    monitor = started(with_rules(-2, (3, THREE_STEPS), (1, B_OCCURS)), FORECAST)
    assert [len(monitor.update("k", event)) for event in "ACCCB"] == [0, 0, 0, 0, 1]
    only_stage = started(with_rules(-2, (3, THREE_STEPS)), FORECAST)
    assert "never alerts" in only_stage.meaning
    assert not any(only_stage.update("k", event) for event in "ABCABC")


LARGE = Test(Latch(Value(column="amount"), "last"), Comparison(">", 100))
AMOUNTS = LogSchema(use={"amount": "numbers"})


def test_a_caller_hears_of_values_that_cannot_be_used():
    monitor = Monitor(classifier(with_rules(-2, (4, LARGE)), AMOUNTS))
    with pytest.warns(LatchWarning, match="the rules test 'amount'"):
        monitor.update(1, "A")
    with pytest.warns(LatchWarning, match="holds numbers"):
        monitor.update(1, "A", values={"amount": "lots"})
    assert [len(monitor.update(1, "A", values={"Amount": x})) for x in (7, "$1,200")] == [0, 1]


def test_a_number_is_read_alike_whatever_lines_come_with_it():
    text = 'case,event,amount\n1,A,"1,200"\n2,A,"0,5"\n3,A,"7,25"\n'
    for pieces in [text], text.splitlines(keepends=True):
        monitor = Monitor(classifier(with_rules(-2, (4, LARGE)), AMOUNTS))
        assert [alert["case"] for piece in pieces for alert in monitor.feed(piece)] == ["1"]


def test_a_value_need_not_be_in_the_first_record():
    monitor = Monitor(classifier(with_rules(-2, (4, LARGE)), AMOUNTS))
    text = '{"case": 1, "event": "A"}\n{"case": 1, "event": "B", "amount": 500}\n'
    assert [alert["line"] for alert in monitor.feed(text)] == [2]


def test_a_model_that_tests_time_refuses_a_log_without_it():
    with pytest.raises(InputError, match="no times"):
        Monitor(classifier(with_rules(-2, (4, B_LATELY)))).feed("case,event\nk,A\n")
