from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.inference import log_domain, reference, viterbi
from latchhmm.hmm.inference.viterbi import likeliest_paths
from tests.hmm.inference.examples import (
    chain_of,
    dense_of,
    random_runs,
    random_steps,
    random_structure,
    sequences_of,
    smoothed,
    two_valued_latch,
)


@pytest.fixture(params=range(10))
def problem(request):
    rng = np.random.default_rng(request.param)
    steps = random_steps(rng, [0, 1, 26, 9, 2])
    return random_runs(rng, random_structure(rng), steps, 1, zeros=0.3), steps


def test_states_match_the_reference(problem):
    runs, steps = problem
    _, predicted, filtered, gamma, _ = zip(*smoothed(runs, steps), strict=True)
    for given, truth in {"predicted": predicted, "filtered": filtered, "posteriors": gamma}.items():
        found = log_domain.states(chain_of(runs), steps, given)
        assert_allclose(found, np.concatenate(truth), rtol=1e-9)


def test_paths_match_the_reference(problem, monkeypatch):
    runs, steps = problem
    paths = [reference.viterbi(*dense_of(runs), x, y) for x, y in sequences_of(steps)]
    for cells in 0, 1000:  # as a list of arcs, and as a matrix
        monkeypatch.setattr(viterbi, "_MOST_CELLS_PER_ARC", cells)
        assert_array_equal(likeliest_paths(chain_of(runs), steps).states, np.concatenate(paths))


def test_counts_match_the_reference(problem):
    runs, steps = problem
    chain, (scores, *_, gamma, xi) = chain_of(runs), zip(*smoothed(runs, steps), strict=True)
    weights, seen = np.repeat(steps.weights, steps.lengths)[:, None], steps.output_steps
    on_arcs, on_outputs = np.zeros_like(chain.table), np.zeros_like(chain.log_emit)
    np.add.at(on_arcs, steps.inputs, weights * np.concatenate(xi)[:, chain.source, chain.target])
    np.add.at(on_outputs, steps.outputs[seen], (weights * np.concatenate(gamma))[seen])
    found = log_domain.counts(chain, steps, np.arange(len(steps)))
    for actual, desired in zip(found, (scores, on_arcs, on_outputs), strict=True):
        assert_allclose(actual, desired, rtol=1e-9, atol=1e-12)


def test_100_000_steps_that_favour_one_value_and_then_the_other():
    runs, steps = two_valued_latch(33_000, 67_000)
    chain = chain_of(runs)
    assert_allclose(log_domain.states(chain, steps, "posteriors"), [[0, 0, 1]] * 100_000, atol=1e-9)
    assert (likeliest_paths(chain, steps).states == 2).all()
    predicted = log_domain.states(chain, steps, "predicted")
    expected = [[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]]
    assert_allclose(predicted[[33_000, 66_000, -1]], expected, atol=1e-6)


def test_an_impossible_sequence_spoils_no_other():
    runs, steps = two_valued_latch(1, 2, 2)
    runs.emit[0, 0, :, 1:] = np.eye(2)
    steps = replace(steps, offsets=np.array([0, 3, 5]), weights=np.ones(2))
    chain = chain_of(runs)
    assert_array_equal(likeliest_paths(chain, steps).states, [-1, -1, -1, 1, 1])
    assert_allclose(
        log_domain.states(chain, steps, "posteriors"), [[np.nan] * 3] * 3 + [[0, 1, 0]] * 2
    )
    unknown = np.isnan(log_domain.states(chain, steps, "predicted")).all(axis=1)
    assert_array_equal(unknown, [False, False, True, False, False])
