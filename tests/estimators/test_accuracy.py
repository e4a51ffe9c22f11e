"""A guard on the headline accuracy: a synthetic log with many causes, whose chances are known."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from latchhmm import LatchClassifier, read_events

HOUR, DAY = 3600, 86_400
A_MONDAY = 1_704_067_200
EVENTS = ["Call", "Mail", "Pay", "Retry", "Review", "Visit"]
REGIONS = {"north": 0.8, "east": 0.4, "south": 0.0, "west": -0.4, "centre": -0.8}


@cache
def rich_log(seed, n_cases=5000, length=10):
    """The log, and each case's chance. Counts, an order, amounts, waits, the weekday and two
    attributes all add to the log-odds, some of them smoothly."""
    rng = np.random.default_rng(seed)
    events = rng.choice(EVENTS, (n_cases, length))
    waits = rng.exponential(rng.uniform(1, 9, (n_cases, 1)) * HOUR, events.shape).round() + 1
    seconds = rng.integers(70 * DAY, size=(n_cases, 1)) + waits.cumsum(axis=1)
    amounts = np.where(events == "Pay", rng.lognormal(5, 1, events.shape).round(2), np.nan)
    region, age = rng.choice(list(REGIONS), n_cases), rng.integers(18, 90, n_cases)

    def first(name):
        return np.where(events == name, np.arange(length), length).min(axis=1)

    log_odds = (
        0.5 * (events == "Retry").sum(axis=1)
        - 0.3 * (events == "Visit").sum(axis=1)
        + 0.9 * (first("Call") < first("Review"))
        + 1.2 * ((amounts > 400).any(axis=1) & (age < 50))
        + 0.7 * np.log(waits[:, 1:].max(axis=1) / (12 * HOUR))
        + 0.8 * (seconds[:, 0] // DAY % 7 >= 5)
        + np.array([REGIONS[name] for name in region])
        + 0.02 * (age - 50)
    )
    chance = 1 / (1 + np.exp(1.5 - log_odds))
    of_cases = {"case": np.arange(n_cases), "region": region, "age": age}
    of_cases["label"] = rng.random(n_cases) < chance
    of_events = {"event": events, "timestamp": A_MONDAY + seconds.astype(int), "amount": amounts}
    columns = {name: values.repeat(length) for name, values in of_cases.items()}
    columns |= {name: values.ravel() for name, values in of_events.items()}
    frame = pl.DataFrame(columns, nan_to_null=True).with_columns(pl.from_epoch("timestamp"))
    return read_events(frame, use_all=True), chance


def share_of_the_possible_gain(model):
    """Of the expected log-loss on fresh cases, between the class shares and the true chances."""
    log, chance = rich_log(1)

    def loss(p):
        weights = np.append(1 - chance, chance)
        return log_loss(np.repeat([0, 1], len(p)), np.tile(p, 2), sample_weight=weights)

    blind = loss(np.full(len(chance), chance.mean()))
    return (blind - loss(model.predict_proba(log)[:, 1])) / (blind - loss(chance))


@pytest.mark.parametrize(("max_rules", "least_share"), [(None, 0.88), (10, 0.74)])
def test_accuracy_on_a_rich_log_has_not_fallen(max_rules, least_share):
    model = LatchClassifier(max_rules=max_rules, random_state=0).fit(rich_log(0)[0])
    assert share_of_the_possible_gain(model) > least_share
    assert max_rules in (None, len(model.rules()))
