from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit

from latchhmm.paper import lstm, tasks
from latchhmm.paper.lstm import CELL, IN, OUT, Weights


def plain_output(weights, inputs):
    units = expit(weights.hidden @ np.column_stack([np.ones(len(inputs)), inputs]).T)
    states = np.cumsum(units[:, IN] * (4 * units[:, CELL] - 2), axis=1)
    cells = units[:, OUT] * (2 * expit(states) - 1)
    return weights.output @ [1, *cells[:, -1]]


def large_weights(rng):
    return Weights(rng.normal(size=(2, 3, 3)), rng.normal(size=3))


def test_outputs_follow_the_equations_with_a_reset_between_sequences():
    rng = np.random.default_rng(0)
    weights, sample = large_weights(rng), tasks.marker(rng, 5)
    offsets = sample.inputs.offsets
    expected = [plain_output(weights, sample.reals[a:b]) for a, b in pairwise(offsets)]
    np.testing.assert_allclose(lstm.last_outputs(weights, sample.reals, offsets), expected)


@pytest.mark.parametrize("length", [1, 2, 9])
def test_update_follows_the_gradient_by_finite_differences(length):
    rng = np.random.default_rng(length)
    weights, inputs, target = large_weights(rng), rng.random((length, 2)), 0.3
    after = Weights(*(part.copy() for part in weights))
    lstm.train_epoch(after, inputs, np.array([0, length]), np.array([target]), np.arange(1))
    for part, updated in zip(weights, after, strict=True):
        gradient = np.zeros_like(part)
        for index in np.ndindex(part.shape):
            middle = part[index]
            for shift in (1e-5, -1e-5):
                part[index] = middle + shift
                gradient[index] += (plain_output(weights, inputs) - target) ** 2 / (4 * shift)
            part[index] = middle
        assert np.abs(gradient).min() > 1e-7
        np.testing.assert_allclose(part - updated, 0.1 * gradient, atol=1e-9)


def test_weights_start_as_the_paper_says():
    weights = lstm.initial_weights(np.random.default_rng(0))
    assert (weights.hidden[:, IN, 0] == -1).all()
    assert (np.abs(weights.hidden) > 0.1).sum() == 2
    assert np.abs(weights.output).max() <= 0.1
