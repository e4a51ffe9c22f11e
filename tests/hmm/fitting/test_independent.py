"""Fitting for approximate inference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import step_tasks
from benchmarks.step_tasks import accuracy
from latchhmm import MIOFHMM, InputError
from latchhmm.hmm.races.latches import FirstOccurrences, Group
from tests.hmm.inference.examples import random_steps, sequences_of


def approximate(*shape, **settings):
    return MIOFHMM(*shape, inference="approximate", random_state=0, **settings)


def test_twelve_things_are_remembered_by_twelve_latches():
    rng = np.random.default_rng(0)
    model = approximate().fit(*step_tasks.many_things(rng, 200))
    X, Y = step_tasks.many_things(rng, 20, length=1000)
    assert accuracy(model.predict(X), Y) == 1
    assert model.n_latches_ == 12


def test_a_label_at_the_last_step_may_follow_any_input():
    rng = np.random.default_rng(0)
    X, Y = step_tasks.many_things_vote(rng, 700, length=30, n_things=5)
    X = [[*xs[:-1], f"end {rng.integers(20)}"] for xs in X]
    assert accuracy(approximate(5, 3).fit(X[:500], Y[:500]).predict(X[500:]), Y[500:]) == 1


def test_hundreds_of_latches_have_marginals_but_no_joint_states():
    X, Y = step_tasks.many_things(np.random.default_rng(0), 10, length=20, n_things=2)
    model = approximate(256, 3, tol=0, max_iter=2).fit(X, Y)
    assert model.marginals(X, Y)[0].shape == (20, 256, 3)
    for method in model.to_dense, lambda: model.posteriors(X, Y):
        with pytest.raises(InputError, match="Use marginals"):
            method()


def test_a_trigger_that_sometimes_fails_is_told_by_the_earlier_outputs():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((400, 12)) < 0.1, "go", "-")
    Y = ((X == "go") & (rng.random(X.shape) < 0.7)).cumsum(axis=1) > 0
    model = approximate().fit(X, Y)
    xs = ["go", "-", "-", "-"]
    worked, failed = model.predict_proba([xs, xs], [[True] * 4, [False] * 4])
    assert worked[-1, 1] > 0.9
    assert failed[-1, 1] < 0.1


def test_a_race_is_found_when_both_of_its_inputs_always_occur():
    rng = np.random.default_rng(0)
    X = [[*rng.permutation(list("ABCDEF--")), "1", "2", "3"] for _ in range(300)]
    Y = [[None] * 8 + [xs.index(a) < xs.index(b) for a, b in ("AB", "CD", "EF")] for xs in X]
    model = approximate().fit(X[:200], Y[:200])
    assert (accuracy(model.predict(X[200:]), Y[200:]), model.n_latches_) == (1, 3)


def test_a_soft_latch_is_rewritten():
    rng = np.random.default_rng(0)
    model = approximate(soft=True).fit(*step_tasks.door(rng, 300, length=30))
    X, Y = step_tasks.door(rng, 50, length=500)
    assert accuracy(model.predict(X), Y) == 1


@pytest.mark.parametrize("seed", range(3))
def test_races_and_their_sums_agree_with_stepping_through_the_sequences(seed):
    rng = np.random.default_rng(seed)
    steps, moves = random_steps(rng, [9, 0, 1, 14, 6], n_inputs=5), {1: 2, 3: 1}
    firsts = FirstOccurrences(steps)
    group, race = Group(firsts, np.array([0, 1, 4])), firsts.race(moves)
    per_output = rng.random((len(group.step), 2))
    values, sums = [], np.zeros((2, 5, 2))
    for x, y in sequences_of(steps):
        value, occurred, ahead = 0, set(), set()
        for t in range(len(x)):
            value = value or moves.get(x[t], 0)
            occurred |= {x[t]} - {5}
            ahead = ahead if value else set(occurred)
            if y[t] >= 0 and x[t] in group.contexts:
                sums[0, list(occurred)] += per_output[len(values)]
                sums[1, list(ahead)] += per_output[len(values)]
                values.append(value)
    assert group.values(race).tolist() == values
    assert_allclose(group.sums_after(per_output, [None, race]), sums, atol=1e-12)
