from collections import Counter

import numpy as np
import pytest

from latchhmm.data.events import encode
from latchhmm.inference.steps import Steps
from latchhmm.learning.labelled import prefixes


def shares(steps):
    rows = np.split(steps.inputs, steps.offsets[1:-1])
    keys = [(tuple(row[:-1]), label) for row, label in zip(rows, steps.labels, strict=True)]
    return dict(zip(keys, steps.weights / steps.weights.sum(), strict=True))


def test_every_prefix_is_a_case_and_equal_ones_merge():
    rows, labels, weights = [[0, 1, 1], [0, 1], [], [0, 0]], [0, 0, 1, 1], [1, 2, 1, 3]
    steps = Steps.labelled(encode(rows), np.array(labels), np.array(weights), 2)
    counts = Counter()
    for row, label, weight in zip(rows, labels, weights, strict=True):
        for end in range(bool(row), len(row) + 1):
            counts[tuple(row[:end]), label] += weight
    expected = {key: count / counts.total() for key, count in counts.items()}
    cases = prefixes.as_cases(steps, 100, 1000, np.random.default_rng(0))
    assert shares(cases) == pytest.approx(expected)


def test_a_sample_keeps_the_share_of_each_length():
    rng = np.random.default_rng(0)
    steps = Steps.labelled(
        encode(rng.integers(0, 3, (2000, 20))), np.arange(2000) % 2, [1] * 2000, 2
    )
    cases = prefixes.as_cases(steps, 8000, 10**9, rng)
    assert len(cases) < 8400
    by_length = np.bincount(cases.lengths - 1, cases.weights)[1:] / cases.weights.sum()
    np.testing.assert_allclose(by_length, 1 / 20, rtol=0.2)
