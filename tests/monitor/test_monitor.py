import datetime
import random
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latchhmm import InputError, LatchWarning, Monitor
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput
from latchhmm.latches.model import RuleModel
from latchhmm.monitor import notices, pipeline, tracking
from latchhmm.reading.schema import LogSchema
from tests.live_models import KINDS, a_then_b, classifier, in_batch, random_model
from tests.reading.logs import as_csv, as_jsonl, read

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:more than 100 cases", "ignore:.* later than allowed"
)


def watching(schema=None, **settings):
    return Monitor(classifier(a_then_b(), schema), **settings)


def play(monitor, *events):
    return [alert["case"] for event in events for alert in monitor.update(*event)]


def first_crossings(model, cases, sequences, threshold, n_attributes=0):
    """{(case, class): probability} from the batch code, run on every prefix."""
    owners, prefixes = zip(
        *(
            (case, events[:n])
            for case, events in zip(cases, sequences, strict=True)
            for n in range(n_attributes + 1, len(events) + 1)
        ),
        strict=True,
    )
    found = {}
    for case, row in zip(owners, in_batch(model, prefixes), strict=True):
        for y in np.flatnonzero(row >= threshold):
            found.setdefault((case, model.output_symbols[y]), row[y])
    return found


def by_case_and_class(alerts):
    found = {(alert["case"], alert["class"]): alert["probability"] for alert in alerts}
    assert len(found) == len(alerts)
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_and_alerts_equal_the_batch_ones(kind, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, "abcde", kind)
    monitor, seen, alerts = Monitor(classifier(model), threshold=0.34), {}, []
    for case, event in zip(
        rng.integers(12, size=80).tolist(), rng.choice(list("abcde"), 80), strict=True
    ):
        seen.setdefault(case, []).append(event)
        alerts += monitor.update(case, event)
        assert_allclose(monitor.predict_proba(case), in_batch(model, [seen[case]])[0], atol=1e-12)
    expected = first_crossings(model, list(seen), seen.values(), 0.34)
    assert by_case_and_class(alerts) == pytest.approx(expected, abs=1e-12)


SETTINGS = {
    "plain": {},
    "endings": {"outcome": "Stop", "end": "Done", "ignore": "Ping"},
    "attributes": {"attribute": ["region", "size"], "bins": {"size": 3}, "outcome": "Stop"},
    "crossed": {"event": ["event", "amount"], "bins": {"amount": "2:quantile"}, "ignore": "Ping"},
    "window": {"window": "30s", "outcome": "Stop", "ignore": "Ping"},
    "gap": {"gap": "6s", "outcome": "Stop", "end": "Done", "attribute": "region"},
    "both": {"gap": "9s", "window": "20s"},
}


def random_rows(rng, n_rows=300):
    names = ["A", "B", "é,x", 'q"r', "Ping"] * 5 + ["Stop", "Done"]
    moment = datetime.datetime(2024, 3, 20, 9)
    for _ in range(n_rows):
        moment += datetime.timedelta(seconds=rng.choice([0, 0, 1, 2]))
        case = rng.randrange(9)
        stage = rng.choice(["start", "complete"])
        cells = rng.choice(names), stage, f"{moment:%d/%m/%Y %H:%M:%S}", rng.randrange(50)
        yield f"c{case}" + "é" * (case % 2), *cells, "NS"[case % 2], case


def assert_live_equals_batch(content, options, rng):
    log = read(content, like=read(content, **options))
    schema = replace(log.schema, forecasts=False)
    model = random_model(np.random.default_rng(rng.randrange(99)), log.coded.symbols)
    monitor = Monitor(classifier(model, schema), threshold=0.4)
    cuts = sorted([*rng.sample(range(len(content)), 4), *rng.sample(range(3000, 5000), 12)])
    pieces = [content[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    alerts = [alert for piece in pieces for alert in monitor.feed(piece)]
    expected = first_crossings(model, log.cases, list(log.coded), 0.4, len(log.schema.attribute))
    assert len(expected) > 5
    assert by_case_and_class(alerts) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("write", [as_csv, as_jsonl])
@pytest.mark.parametrize("name", SETTINGS)
def test_lines_are_read_as_the_batch_reader_reads_them(name, write):
    rng = random.Random(name)
    header = ["case", "event", "lifecycle", "time", "amount", "region", "size"]
    assert_live_equals_batch(write(header, random_rows(rng)), SETTINGS[name], rng)


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": r"job=(\d+)", "outcome": "crash", "recurring": False},
        {"gap": "5s", "ignore": "ping", "end": "crash"},
    ],
)
def test_raw_lines_are_read_as_the_batch_reader_reads_them(options):
    rng, moment = random.Random(0), datetime.datetime(2023, 12, 31, 23, 55)
    texts = ["read {} bytes", "ping", "slow disk {}\n  at x.y(Z:{})", "login of the user {}"] * 4
    lines = []
    for _ in range(200):
        moment += datetime.timedelta(seconds=rng.choice([0, 1, 2, 8]))
        text = rng.choice([*texts, "crash"]).replace("{}", rng.choice(["7", "81", *"uvwxyz"]))
        lines.append(f"{moment:%b %d %H:%M:%S} host job={rng.randrange(9)} {text}\n")
    assert_live_equals_batch("".join(lines).encode(), options, rng)


def test_an_ending_named_in_a_stack_trace_finishes_the_case():
    options = {"pattern": r"job=(\d+)", "outcome": "IOException"}
    lines = ["job=1 write failed\n", "java.io.IOException: full\n"]
    monitor = watching(like=read("".join(lines), **options))
    with pytest.warns(LatchWarning, match="not seen in training"):
        monitor.feed(lines[0])
    assert 1 in monitor
    monitor.feed(lines[1])
    assert 1 not in monitor


def test_an_alert_comes_once_and_says_why():
    monitor = watching(names={"A": "address changed"})
    assert play(monitor, ("k", "B"), ("k", "A"), ("other", "B")) == []
    (alert,) = monitor.update("k", "B")
    assert (alert["case"], alert["class"]) == ("k", "bad")
    assert alert["probability"] == pytest.approx(0.9)
    assert "address changed" in alert["reason"]
    assert play(monitor, ("k", "B"), ("k", "A")) == []
    assert monitor.summary == "6 events, 1 alert, 2 cases open"


@pytest.mark.parametrize("piece", [5000, pipeline.PIECE_BYTES])
def test_a_long_text_with_many_alerts(monkeypatch, piece):
    monkeypatch.setattr(pipeline, "PIECE_BYTES", piece)
    text = "case,event\n" + "".join(f"{i},{event}\n" for event in "AB" for i in range(3000))
    alerts = watching().feed(text)
    assert [(alert["case"], alert["line"]) for alert in alerts] == [
        (str(i), 3002 + i) for i in range(3000)
    ]


def test_positive_chooses_the_classes_that_alert():
    assert [alert["class"] for alert in watching(positive="fine").update(1, "C")] == ["fine"]


def test_text_finds_the_inputs_of_a_model_that_was_fitted_on_numbers():
    monitor = Monitor(classifier(a_then_b((1, 2.5, 3))))
    assert len(monitor.feed("case,event\nk,1\nk,2.5", final=True)) == 1


def test_a_finished_case_is_dropped_and_what_follows_its_ending_is_ignored():
    monitor = watching(LogSchema(outcome=("Stop",), ignore=("A",)))
    assert play(monitor, (1, "C"), (1, "Stop"), (1, "B"), (2, "A"), (2, "B")) == []
    assert (len(monitor), 1 in monitor, 2 in monitor) == (1, False, True)
    with pytest.raises(KeyError, match="not open"):
        monitor.predict_proba(1)


def test_a_closed_case_starts_afresh():
    monitor = watching()
    monitor.update(1, "A")
    monitor.close(1)
    assert (len(monitor), play(monitor, (1, "B"))) == (0, [])


def test_an_idle_case_is_dropped():
    monitor, start = watching(idle="1h"), datetime.datetime(2024, 1, 1)
    assert play(monitor, ("old", "A", start), ("new", "A", "2024-01-01 00:50")) == []
    assert play(monitor, ("new", "B", "2024-01-01T01:01Z")) == ["new"]
    assert ("old" in monitor, len(monitor)) == (False, 1)
    assert play(monitor, ("old", "B", start + datetime.timedelta(hours=2))) == []


@pytest.mark.parametrize("how", ["end", "idle", "max_cases"])
def test_memory_is_bounded_and_a_busy_case_keeps_its_state(monkeypatch, how):
    monkeypatch.setattr(tracking, "REMEMBERED_ENDINGS", 100)
    monkeypatch.setattr(tracking, "SWEEP_AFTER", 100)
    settings = {} if how == "end" else {how: 100}
    monitor = watching(LogSchema(end=("Done",)), **settings)
    monitor.feed("case,event,time\nbusy,A,0\n")
    last = "Done" if how == "end" else "C"
    for first in range(0, 2000, 50):
        lines = (f"{i},A,{i}\n{i},{last},{i}\nbusy,C,{i}\n" for i in range(first, first + 50))
        monitor.feed("".join(lines))
        assert len(monitor._tracker.cases) < 250
    assert len(monitor.feed("busy,B,2000\n")) == 1


def test_an_unseen_event_changes_nothing_and_is_reported_once():
    monitor = watching()
    with pytest.warns(LatchWarning, match="'Z' was not seen in training") as caught:
        assert play(monitor, (1, "A"), (1, "Z"), (1, "Z"), (1, "B")) == [1]
    assert len(caught) == 1


def test_a_changed_log_is_noticed_with_counts_at_a_bounded_rate(monkeypatch):
    monitor, pieces = watching(), ["1,New\n1,New\n1,Odd\n1,A\n" * 25] * 40
    monitor.feed("case,event\n")
    with pytest.warns(LatchWarning) as caught:
        assert not any(map(monitor.feed, pieces))
    changes = [str(w.message) for w in caught if "may have changed" in str(w.message)]
    assert len(changes) == 2
    assert "750 of 1,000 events so far" in changes[1]
    assert "'New' (500), 'Odd' (250)" in changes[1]
    monkeypatch.setattr(notices, "REPEAT_SECONDS", 0)
    with pytest.warns(LatchWarning, match="3,001 of 4,001"):
        monitor.update(1, "New")
    monitor.update(1, "A")
    assert "3,001 events not seen in training" in monitor.summary


def test_events_out_of_order_are_reported():
    with pytest.warns(LatchWarning, match="scored in order of arrival"):
        watching().feed("case,event,time\n1,B,5\n1,A,4\n")


def test_it_says_what_a_probability_means():
    assert "if the case ended now" in watching().meaning
    assert "ended now" not in Monitor(classifier(a_then_b(), early=True)).meaning


def test_a_log_that_asks_for_a_forecast_does_not_make_a_model_one():
    log = read("case,event\n1,A\n1,Stop\n2,B\n", outcome="Stop")
    assert "if the case ended now" in watching(like=log).meaning
    assert "will 'Stop' come later" in watching(log.schema, like=log).meaning


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"threshold": 80}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"positive": "Bad"}, "'Bad' is not a class. The classes are: 'fine', 'bad'"),
        ({"positive": []}, "is not a class"),
        ({"idle": "soon"}, "needs a duration"),
        ({"idle": 0}, "longer than zero"),
        ({"lateness": -1}, "zero or more"),
        ({"max_cases": 0}, "at least 1"),
        ({"like": "log.csv"}, "must be an EventLog"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(InputError, match=cause):
        watching(**settings)


def test_only_a_fitted_classifier_can_be_watched():
    with pytest.raises(InputError, match="needs a fitted classifier"):
        Monitor(object())
    stepwise = SequenceModel(
        ("a",), (0, 1), (), AdditiveOutput(np.zeros((2, 2)), np.zeros((2, 0, 2)))
    )
    with pytest.raises(InputError, match="output at every step"):
        Monitor(classifier(stepwise))
    number = RuleModel(
        ("a",), ("prediction",), (), NumberOutput(np.zeros((1, 1)), np.zeros((1, 0, 1)))
    )
    with pytest.raises(InputError, match="predicts a number"):
        Monitor(classifier(number))


def test_an_error_in_a_later_piece_comes_after_the_alerts_before_it():
    def pieces():
        yield b"case,event\n1,A\n1,B\n"
        raise InputError("refused")

    batches = watching()._pipeline.take_pieces(pieces())
    assert [alert["case"] for alert in next(batches)] == ["1"]
    with pytest.raises(InputError, match="refused"):
        next(batches)
