from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from latchhmm import read_events
from latchhmm.data.events import encode
from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence import leaks as module
from latchhmm.forecast.evidence.leaks import leaks
from tests.forecast.evidence.studies import CLASSES, model_of

BLIND = model_of([], [], 0.0)


def leaks_in(log):
    return leaks(log.examples(), log.schema, BLIND, BLIND, None)


def loans(seconds_before, pace=3600.0):
    """Every other case is declined, and has a `Send letter` shortly before."""
    rng, rows = np.random.default_rng(0), []
    for case in range(60):
        steps = [(pace * t, event) for t, event in enumerate(rng.choice([*"ABC"], 5).tolist())]
        ending = [(6 * pace - seconds_before, "Send letter"), (6 * pace, "Declined")]
        rows += [(case, *step) for step in steps + ending * (case % 2)]
    return pl.DataFrame(rows, ["case", "timestamp", "event"], orient="row")


def test_without_times_an_event_that_always_comes_directly_before_is_named():
    (leak,) = leaks_in(read_events(loans(1).drop("timestamp"), outcome="Declined"))
    assert (leak.kind, leak.names) == ("before outcome", ["Send letter"])


def labelled(sequences, labels):
    return Examples.of_cases(encode(sequences), np.asarray(labels, int), CLASSES)


def test_a_last_event_that_ends_cases_and_tells_their_label():
    rng = np.random.default_rng(0)
    starts, labels = rng.choice([*"ABC"], (200, 6)).tolist(), rng.random(200) < 0.3
    endings = np.where(labels, "A", rng.choice(["Go home", "Transfer"], 200, p=[0.7, 0.3]))
    cases = labelled([[*start, end] for start, end in zip(starts, endings, strict=True)], labels)
    (leak,) = leaks(cases, None, BLIND, BLIND, None)
    assert "--ignore 'Go home' --ignore Transfer" in str(leak)
    by_last = labelled(starts, [start[-1] == "A" for start in starts])
    assert "A" in leaks(by_last, None, BLIND, BLIND, None)[0].names
    by_first = labelled(starts, [start[0] == "A" for start in starts])
    assert leaks(by_first, None, BLIND, BLIND, None) == []


@pytest.mark.parametrize(
    ("length", "is_real", "is_named"), [(20, False, True), (20, True, False), (2, False, False)]
)
def test_copies_are_judged_by_the_quality_on_new_sequences(length, is_real, is_named, monkeypatch):
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.arange(200), np.arange(100, 250)])
    cases = labelled(rng.choice([*"ABCDEF"], (250, length))[rows], rng.integers(2, size=250)[rows])
    is_held_out, memoriser = np.arange(350) >= 200, replace(BLIND)

    def answers(model, _):
        knows = (model is memoriser) & (is_real | (rows[is_held_out] < 200))
        risk = 0.5 + knows * (cases.targets[is_held_out] - 0.5) * 0.9
        return np.column_stack([1 - risk, risk])

    monkeypatch.setattr(module, "predict", answers)
    found = leaks(cases, None, memoriser, BLIND, is_held_out)
    assert [leak.kind for leak in found] == ["copies"] * is_named
