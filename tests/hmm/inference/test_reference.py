from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latchhmm.hmm.inference import reference


def tiny_problem(seed):
    rng = np.random.default_rng(seed)
    n_states, length = rng.integers(1, 4), rng.integers(1, 6)
    trans = rng.random((2, n_states, n_states))
    trans = trans * (rng.random(trans.shape) < 0.7) + 0.1 * np.eye(n_states)
    trans /= trans.sum(axis=2, keepdims=True)
    start, emit = rng.dirichlet(np.ones(n_states)), rng.dirichlet(np.ones(3), (2, n_states))
    return start, trans, emit, rng.integers(0, 2, length), rng.integers(-1, 3, length)


def every_path(start, trans, emit, x, y):
    """(paths, T + 1) states from s_0, and each path's p(states, y | x)."""
    paths = np.array(list(product(range(len(start)), repeat=len(x) + 1)))
    joint = start[paths[:, 0]]
    for t in range(len(x)):
        joint = joint * trans[x[t], paths[:, t], paths[:, t + 1]]
        if y[t] >= 0:
            joint = joint * emit[x[t], paths[:, t + 1], y[t]]
    return paths, joint


@pytest.mark.parametrize("seed", range(20))
def test_forward_backward_is_the_sum_over_all_paths(seed):
    start, trans, emit, x, y = problem = tiny_problem(seed)
    paths, joint = every_path(*problem)
    result = reference.forward_backward(*problem)
    assert_allclose(result.log_likelihood, np.log(joint.sum()), atol=1e-12)
    for t in range(len(x)):
        xi = np.zeros(trans.shape[1:])
        np.add.at(xi, (paths[:, t], paths[:, t + 1]), joint / joint.sum())
        assert_allclose(result.xi[t], xi, atol=1e-12)
        assert_allclose(result.gamma[t], xi.sum(axis=0), atol=1e-12)
        early, so_far = every_path(start, trans, emit, x[: t + 1], [*y[:t], -1])
        predicted = np.bincount(early[:, -1], so_far / so_far.sum())
        assert_allclose(result.predicted[t], predicted, atol=1e-12)
        early, so_far = every_path(start, trans, emit, x[: t + 1], y[: t + 1])
        filtered = np.bincount(early[:, -1], so_far / so_far.sum())
        assert_allclose(result.filtered[t], filtered, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_viterbi_finds_the_likeliest_of_all_paths(seed):
    problem = tiny_problem(seed)
    paths, joint = every_path(*problem)
    found = (paths[:, 1:] == reference.viterbi(*problem)).all(axis=1)
    assert joint[found].max() == pytest.approx(joint.max(), rel=1e-12)


def test_an_empty_sequence_is_certain():
    start, trans, emit, x, y = tiny_problem(0)
    result = reference.forward_backward(start, trans, emit, x[:0], y[:0])
    assert result.log_likelihood == 0
    assert result.gamma.shape == (0, len(start))
    assert reference.viterbi(start, trans, emit, x[:0], y[:0]).shape == (0,)
