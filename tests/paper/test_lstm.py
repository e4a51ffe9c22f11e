from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit

from latchhmm.paper import lstm, tasks
from latchhmm.paper.lstm import CELL, FIRST_RECURRENT, IN, OUT, Weights


def plain_forward(weights, inputs, given=None):
    """The equations. Returns the output, and the activities that each step read.

    With `given`, each step reads those activities instead, as the truncated gradient assumes.
    """
    state, activities, read = np.zeros(2), np.zeros((2, 3)), []
    for t, step in enumerate(inputs):
        read.append(activities if given is None else given[t])
        activities = expit(weights.hidden @ np.concatenate([[1], step, read[-1].ravel()]))
        state = state + activities[:, IN] * (4 * activities[:, CELL] - 2)
        activities[:, CELL] = activities[:, OUT] * (2 * expit(state) - 1)
    return weights.output @ [1, *activities[:, CELL]], read


def large_weights(rng):
    return Weights(rng.normal(size=(2, 3, lstm.N_SOURCES)), rng.normal(size=3))


def gradient_followed(weights, inputs, target):
    after = Weights(*(part.copy() for part in weights))
    lstm.train_epoch(after, inputs, np.array([0, len(inputs)]), np.array([target]), np.arange(1))
    return [(old - new) / lstm.LEARNING_RATE for old, new in zip(weights, after, strict=True)]


def finite_differences(weights, inputs, target, given):
    gradients = [np.zeros_like(part) for part in weights]
    for part, gradient in zip(weights, gradients, strict=True):
        for index in np.ndindex(part.shape):
            middle = part[index]
            for shift in (1e-5, -1e-5):
                part[index] = middle + shift
                loss = (plain_forward(weights, inputs, given)[0] - target) ** 2 / 2
                gradient[index] += loss / (2 * shift)
            part[index] = middle
    return gradients


def test_outputs_follow_the_equations_with_a_reset_between_sequences():
    rng = np.random.default_rng(0)
    weights, sample = large_weights(rng), tasks.marker(rng, 5)
    offsets = sample.inputs.offsets
    expected = [plain_forward(weights, sample.reals[a:b])[0] for a, b in pairwise(offsets)]
    np.testing.assert_allclose(lstm.last_outputs(weights, sample.reals, offsets), expected)


@pytest.mark.parametrize("length", [1, 2, 9])
def test_update_follows_the_truncated_gradient(length):
    rng = np.random.default_rng(length)
    weights, inputs = large_weights(rng), rng.random((length, 2))
    expected = finite_differences(weights, inputs, 0.3, given=plain_forward(weights, inputs)[1])
    for found, wanted in zip(gradient_followed(weights, inputs, 0.3), expected, strict=True):
        assert np.abs(wanted).max() > 1e-3
        np.testing.assert_allclose(found, wanted, atol=1e-8)


def test_gradient_is_exact_when_only_the_self_connections_carry_the_past():
    rng = np.random.default_rng(3)
    weights, inputs = large_weights(rng), rng.random((9, 2))
    weights.hidden[..., FIRST_RECURRENT:] = 0
    expected = finite_differences(weights, inputs, 0.3, given=None)
    for found, wanted in zip(gradient_followed(weights, inputs, 0.3), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)


def test_weights_start_as_the_paper_says():
    weights = lstm.initial_weights(np.random.default_rng(0))
    assert (weights.hidden[:, IN, 0] == -1).all()
    assert (np.abs(weights.hidden) > 0.1).sum() == 2
    assert np.abs(weights.output).max() <= 0.1
