from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.em.baum_welch import OverrelaxedEM, Prior, baum_welch, log_prior, maximise
from latchhmm.hmm.inference.expectation import expected_counts
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.hmm.structure import Component, Structure
from tests.hmm.inference.examples import random_runs, random_steps, random_structure

NO_PRIOR = Prior(0, 0, 0)


def e_step_on(steps):
    return lambda runs: expected_counts(runs, steps, Layout("list", 4, np.float64))[0]


def problem(seed, structure=None):
    rng = np.random.default_rng(seed)
    steps = random_steps(rng, rng.integers(0, 15, 30))
    return random_runs(rng, structure or random_structure(rng), steps, 3, zeros=0.2), steps


def assert_distributions(runs):
    assert (runs.moves >= 0).all()
    assert_allclose(runs.moves.sum(axis=3), 1)
    assert_allclose(runs.emit.sum(axis=2), 1)


@pytest.mark.parametrize("prior", [Prior(), NO_PRIOR], ids=["prior", "no prior"])
@pytest.mark.parametrize("seed", range(8))
def test_the_objective_never_falls_and_zeros_stay_zero(seed, prior):
    runs, steps = problem(seed)
    trained = baum_welch(runs, e_step_on(steps), 30, 0, prior)
    assert np.diff(trained.history, axis=0).min() > -1e-9
    assert (trained.history[-1] > trained.history[0]).all()
    assert not trained.runs.moves[runs.moves == 0].any()
    assert_distributions(trained.runs)


def test_an_update_normalises_counts_plus_pseudo_counts():
    runs, steps = problem(0, Structure.latches(3, 2))
    counts = e_step_on(steps)(runs)
    updated = maximise(runs, counts, Prior(stay=2, output=0.5))
    moves, emit = counts.moves + 2 * runs.structure.staying, counts.emit + 0.5
    assert_allclose(updated.moves, moves / moves.sum(axis=3, keepdims=True))
    assert_allclose(updated.emit, emit / emit.sum(axis=2, keepdims=True))


def test_the_log_prior_is_as_documented():
    runs, _ = problem(1, Structure.of(Component("soft", 3)))
    stay = np.log(runs.moves[:, :, [0, 1, 2], [0, 1, 2]]).sum(axis=(1, 2))
    crispness = ((runs.moves**2).sum(axis=3) - 1).sum(axis=(1, 2))
    expected = 2 * stay + 3 * np.log(runs.emit).sum(axis=(1, 2, 3)) + 5 * crispness
    assert_allclose(log_prior(runs, Prior(2, 3, 5)), expected)


@pytest.mark.parametrize("prior", [Prior(), NO_PRIOR], ids=["prior", "no prior"])
def test_a_symbol_or_state_that_is_never_visited_leaves_distributions(prior):
    runs, steps = problem(2, Structure.latches(3, 3))
    runs.moves[..., 2] = 0
    runs = replace(runs, moves=runs.moves / runs.moves.sum(axis=3, keepdims=True), start=None)
    steps = steps.take(
        np.flatnonzero([0 not in x for x in np.split(steps.inputs, steps.offsets[1:-1])])
    )
    trained = baum_welch(runs, e_step_on(steps), 5, 0, prior)
    assert np.isfinite(trained.history).all()
    assert_distributions(trained.runs)


def test_reaching_max_iter_is_not_convergence():
    runs, steps = problem(3, Structure.latches(3))
    short = baum_welch(runs, e_step_on(steps), 3, 1e-6)
    assert len(short.history) == 3
    assert not short.converged.any()
    long = baum_welch(runs, e_step_on(steps), 5000, 1e-6)
    assert len(long.history) < 5000
    assert long.converged.all()


def test_a_tolerance_of_zero_runs_every_update_even_at_a_fixed_point():
    runs, steps = problem(4, Structure.of())
    trained = baum_welch(runs, e_step_on(steps), 7, 0)
    assert trained.history.shape == (7, 3)
    assert not trained.converged.any()


def test_the_result_holds_the_counts_and_objective_of_its_own_parameters():
    runs, steps = problem(5)
    trained = baum_welch(runs, e_step_on(steps), 4, 0)
    counts = e_step_on(steps)(trained.runs)
    assert_array_equal(trained.counts.moves, counts.moves)
    assert_array_equal(trained.history[-1], counts.log_likelihood + log_prior(trained.runs))


@pytest.mark.parametrize("seed", range(4))
def test_climbing_never_falls(seed):
    runs, steps = problem(seed)
    climb, scores = OverrelaxedEM(runs, e_step_on(steps)), []
    for _ in range(15):
        climb.update()
        scores.append(climb.scores)
    assert np.diff(scores, axis=0).min() > -1e-9
    assert (scores[-1] > scores[0]).all()
    assert_distributions(climb.runs)


def test_keep_best_drops_the_runs_that_lag():
    runs, steps = problem(6, Structure.latches(3))
    climb = OverrelaxedEM(runs, e_step_on(steps))
    for _ in range(200):
        climb.update()
    best = climb.scores.max()
    climb.keep_best(1)
    climb.update()
    assert_allclose(climb.scores, [best], rtol=1e-6)
