"""Sequences abreast, against the kernels that take them one by one."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latchhmm import IOHMM
from latchhmm.hmm.inference import exact
from latchhmm.hmm.inference.simd import abreast


def sequences(draw):
    """Of many lengths, some longer than a tile, with some outputs missing."""
    rng = np.random.default_rng(0)
    lengths = [0, 1, *rng.integers(70, 100, 17), 0, 60]
    return [[None if rng.random() < 0.2 else y for y in draw(rng, n).tolist()] for n in lengths]


SYMBOLS = sequences(lambda rng, n: rng.integers(3, size=n))
NUMBERS = sequences(lambda rng, n: rng.normal(5, 3, size=n))


def entered(n_states, emission):
    rng = np.random.default_rng(1)
    start, *moves = rng.dirichlet(np.ones(n_states), n_states + 1)
    if emission == "categorical":
        return IOHMM.from_parameters(start, moves, rng.dirichlet(np.ones(3), n_states))
    mean, sd = rng.uniform(1, 9, (2, n_states))
    return IOHMM.from_parameters(start, moves, emission="gaussian", mean=mean, sd=sd)


def answers(model, Y, **more):
    by_step = model.predict_proba, model.filtered, model.posteriors, model.decode
    joined = [np.concatenate(query(None, Y, **more)) for query in by_step]
    return [*joined, model.log_likelihood(None, Y, **more)]


def assert_same_abreast(ask, monkeypatch, *, may_give_way=False):
    expected = ask()
    monkeypatch.setattr(abreast, "_FEWEST_STEPS", 0)
    if not may_give_way:
        monkeypatch.setattr(exact.Trellis, "of", None)
    for found, truth in zip(ask(), expected, strict=True):
        assert_allclose(found, truth, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("n_states", "emission", "Y"),
    [(3, "categorical", SYMBOLS), (3, "gaussian", NUMBERS), (15, "gaussian", NUMBERS)],
    ids=["symbols", "numbers", "many states"],
)
def test_every_query_gives_the_same(n_states, emission, Y, monkeypatch):
    assert_same_abreast(partial(answers, entered(n_states, emission), Y), monkeypatch)


@pytest.mark.parametrize(
    "settings", [{"learn_start": False}, {"learn_start": "stationary"}, {"lags": 1}], ids=str
)
def test_each_kind_of_start_and_of_mean_gives_the_same(settings, monkeypatch):
    model = IOHMM(3, emission="gaussian", n_restarts=1, max_iter=2, random_state=0, **settings)
    assert_same_abreast(partial(answers, model.fit(None, NUMBERS), NUMBERS), monkeypatch)


def test_known_states_are_heeded(monkeypatch):
    known = [[2 if t % 9 == 4 else None for t in range(len(y))] for y in NUMBERS]
    ask = partial(answers, entered(3, "gaussian"), NUMBERS, known_states=known)
    assert_same_abreast(ask, monkeypatch)


def test_an_impossible_output_spoils_no_sequence_beside_it(monkeypatch):
    moves = np.full((3, 3), 0.1) + 0.7 * np.eye(3)
    model = IOHMM.from_parameters(moves[0], moves, np.hstack([moves, np.zeros((3, 1))]))
    Y = [*SYMBOLS, [0, 3, 1]]
    assert np.flatnonzero(np.isinf(model.log_likelihood(None, Y))).tolist() == [len(SYMBOLS)]
    assert_same_abreast(partial(answers, model, Y), monkeypatch, may_give_way=True)


def test_a_model_that_does_not_mix_is_left_to_the_careful_kernel(monkeypatch):
    monkeypatch.setattr(abreast, "_FEWEST_STEPS", 0)
    model = IOHMM.from_parameters([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    scores = model.log_likelihood(None, [[0] * 400 + [1] * 400] * 8)
    assert_allclose(scores, 400 * np.log(0.09))
