"""The queries' kernels, at sizes that fill their vectors in every way."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.inference import exact, log_domain, reference
from latchhmm.hmm.inference.exact import Trellis
from latchhmm.hmm.inference.simd import abreast, lanes
from latchhmm.hmm.structure import Component, Structure
from tests.hmm.inference.examples import (
    block_of,
    chain_of,
    dense_of,
    observations_of,
    random_runs,
    random_steps,
    sequences_of,
    smoothed,
    two_valued_latch,
)

FREE = [Structure.of(Component("free", n)) for n in (1, 3, 7, 9, 14, 27, 33, 62)]


def trellis_of(runs, steps):
    layout = lanes.choose_layout(runs.structure, 1, 1 << 30, np.float64)
    evidence = steps.outputs, chain_of(runs).log_emit
    return Trellis.of(block_of(runs), observations_of(steps), steps.n_inputs, evidence, layout)


@pytest.mark.parametrize("structure", [*FREE, Structure.latches(3, 4)], ids=str)
def test_queries_match_the_reference_across_rescalings_and_checkpoints(structure, monkeypatch):
    monkeypatch.setattr(lanes, "_ALPHA_BYTES", 0)
    monkeypatch.setattr(log_domain, "counts", None)  # The slow path must not cover for a kernel.
    monkeypatch.setattr(log_domain, "states", None)
    rng = np.random.default_rng(0)
    steps = random_steps(rng, [0, 1, 400, 2])
    runs = random_runs(rng, structure, steps, 1)
    trellis = trellis_of(runs, steps)
    scores, predicted, filtered, gamma, _ = zip(*smoothed(runs, steps), strict=True)
    assert_allclose(trellis.log_likelihoods(), scores, rtol=1e-12, atol=1e-12)
    assert_allclose(trellis.states("predicted"), np.concatenate(predicted), atol=1e-12)
    assert_allclose(trellis.states("filtered"), np.concatenate(filtered), atol=1e-12)
    assert_allclose(trellis.states("posteriors"), np.concatenate(gamma), atol=1e-12)
    paths = [reference.viterbi(*dense_of(runs), x, y) for x, y in sequences_of(steps)]
    assert_array_equal(trellis.paths(), np.concatenate(paths))


@pytest.mark.parametrize("n", [280, 300, 310, 320, 330, 400])
def test_a_value_that_is_on_the_edge_of_underflow_comes_back(n):
    trellis = trellis_of(*two_valued_latch(n, n))
    assert_allclose(trellis.log_likelihoods(), [n * np.log(0.09)], rtol=1e-12)
    assert_allclose(trellis.states("posteriors"), [[0, 0.5, 0.5]] * 2 * n, atol=1e-9)


@pytest.mark.parametrize("n", [100, 300, 330, 400])
def test_filtering_sees_a_value_that_leads_only_in_the_middle(n):
    runs, steps = two_valued_latch(n, n + 10, 2 * n)
    (truth,) = smoothed(runs, steps)
    assert truth.filtered[2 * n + 5, 2] > 0.99
    assert_allclose(trellis_of(runs, steps).states("filtered"), truth.filtered, atol=1e-9)
    assert_allclose(trellis_of(runs, steps).states("predicted"), truth.predicted, atol=1e-9)


def without_inputs(n_states):
    """Sequences of many lengths, whose first steps have a table of their own."""
    rng = np.random.default_rng(0)
    steps = random_steps(rng, [0, 1, *rng.integers(70, 100, 17), 0, 60])
    inputs = np.zeros_like(steps.inputs)
    inputs[steps.offsets[:-1][steps.lengths > 0]] = 1
    outputs = np.where(steps.outputs < 0, -1, inputs * 3 + steps.outputs % 3).astype(np.int32)
    steps = replace(steps, inputs=inputs, outputs=outputs)
    return random_runs(rng, Structure.of(Component("free", n_states)), steps, 1), steps


@pytest.mark.parametrize("n_states", [3, 15])
def test_sequences_abreast_match_the_reference(n_states, monkeypatch):
    monkeypatch.setattr(abreast, "_FEWEST_STEPS", 0)
    monkeypatch.setattr(lanes.Lanes, "sweep", None)  # No other path must cover for the kernel.
    monkeypatch.setattr(exact, "likeliest_paths", None)
    runs, steps = without_inputs(n_states)
    trellis = trellis_of(runs, steps)
    scores, predicted, filtered, _, _ = zip(*smoothed(runs, steps), strict=True)
    assert_allclose(trellis.log_likelihoods(), scores, rtol=1e-12, atol=1e-12)
    assert_allclose(trellis.states("predicted"), np.concatenate(predicted), atol=1e-12)
    assert_allclose(trellis.states("filtered"), np.concatenate(filtered), atol=1e-12)
    paths = [reference.viterbi(*dense_of(runs), x, y) for x, y in sequences_of(steps)]
    assert_array_equal(trellis.paths(), np.concatenate(paths))


def test_an_impossible_output_spoils_no_sequence_beside_it(monkeypatch):
    runs, steps = without_inputs(3)
    runs.emit[0, 2, 0] = 0
    steps.outputs[50] = 6
    answers = []
    for fewest_steps in 0, 10**9:
        monkeypatch.setattr(abreast, "_FEWEST_STEPS", fewest_steps)
        trellis = trellis_of(runs, steps)
        answers.append([trellis.log_likelihoods(), trellis.states("filtered"), trellis.paths()])
    assert np.flatnonzero(np.isinf(answers[0][0])).tolist() == [2]
    for found, expected in zip(*answers, strict=True):
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("step", [0, 1, 2, -1])
def test_sequences_that_differ_in_one_input_do_not_go_abreast(step, monkeypatch):
    monkeypatch.setattr(abreast, "_FEWEST_STEPS", 0)
    _, steps = without_inputs(3)
    assert abreast.Abreast.if_suited(steps, 3)
    steps.inputs[step] = 1 - steps.inputs[step]
    assert not abreast.Abreast.if_suited(steps, 3)
