import numpy as np
import pytest

from latchhmm.data.events import encode
from latchhmm.inference.filtering import state_probabilities
from latchhmm.inference.steps import Steps
from latchhmm.learning.additive import Additive
from latchhmm.learning.labelled.growing import Growth
from latchhmm.learning.labelled.grown import ROOT, Grown, as_blocks
from latchhmm.learning.labelled.occurrences import NEVER, NO_INPUT, Occurrences


def labelled(rows, labels):
    labels = np.array(labels, int)
    return Steps.labelled(encode(rows), labels, np.ones(len(rows)), labels.max() + 1)


def random_rows(rng, n=400, n_symbols=5):
    return [rng.integers(0, n_symbols, rng.integers(0, 12)).tolist() for _ in range(n)]


def plain_features(grown, row):
    """Which of `grown` hold after `row`, straight from their definition."""
    held, previous = [False] * len(grown), NO_INPUT
    for x in row:
        before = held[:]
        for index, one in enumerate(grown):
            if one.kind == "ending":
                held[index] = x == one.input
            elif x == one.input and one.previous in (NO_INPUT, previous):
                held[index] |= one.other == ROOT or before[one.other] == (one.kind == "once")
        previous = x
    return held


@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_features_agree_with_the_definition_and_with_the_blocks(n_classes):
    rng = np.random.default_rng(n_classes)
    rows = random_rows(rng)
    steps = labelled(rows, rng.integers(0, n_classes, len(rows)))
    growth = Growth(Occurrences(steps))
    for turn in range(12):
        growth.extend(8, 0.1, thorough=turn % 2 == 0)
    assert {one.kind for one in growth.grown} >= {"once", "until"}
    assert any(one.previous != NO_INPUT for one in growth.grown)
    expected = np.array([plain_features(growth.grown, row) for row in rows])
    np.testing.assert_array_equal(growth.features[1:].T, expected)
    blocks, states = as_blocks(growth.grown, steps.n_inputs)
    model = Additive(tuple(blocks), np.zeros((1, 1))).model(tuple(range(5)), (0, 1))
    np.testing.assert_array_equal(state_probabilities(model, steps)[:, states], expected)


def test_sums_split_cases_by_where_the_token_falls():
    rng = np.random.default_rng(0)
    rows = random_rows(rng, 60)
    occurrences = Occurrences(labelled(rows, np.arange(60) % 2))
    times = np.where(rng.random(60) < 0.2, NEVER, rng.integers(-1, 6, 60)).astype(np.int32)
    values = rng.normal(size=(60, 2))
    expected = np.zeros((2, len(occurrences.input), 2))
    for token, (x, previous) in enumerate(
        zip(occurrences.input, occurrences.previous, strict=True)
    ):
        for row, time, value in zip(rows, times, values, strict=True):
            before = [NO_INPUT, *row]
            places = [
                t for t in range(len(row)) if row[t] == x and previous in (NO_INPUT, before[t])
            ]
            if places:
                expected[:, token] += np.outer([places[-1] > time, places[0] > time], value)
    np.testing.assert_allclose(occurrences.sums(times, values), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda row: 2 in row, Grown("once", 2)),
        (lambda row: row[-1:] == [3], Grown("ending", 3)),
        (lambda row: "1, 4" in str(row), Grown("once", 4, previous=1)),
    ],
)
def test_the_first_latch_is_the_planted_one(rule, expected):
    rows = random_rows(np.random.default_rng(1))
    growth = Growth(Occurrences(labelled(rows, [rule(row) for row in rows])))
    assert growth.extend(1, growth.significance, thorough=True)
    assert growth.grown == [expected]


def test_noise_is_seldom_significant():
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        growth = Growth(Occurrences(labelled(random_rows(rng), rng.integers(0, 2, 400))))
        found += growth.extend(4, growth.significance, thorough=True)
    assert found <= 4
