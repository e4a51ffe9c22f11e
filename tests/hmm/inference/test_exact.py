"""The queries' kernels, at sizes that fill their vectors in every way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.inference import log_domain, reference
from latchhmm.hmm.inference.exact import Trellis
from latchhmm.hmm.inference.simd import lanes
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

FREE = [Structure.of(Component("free", n)) for n in (1, 3, 7, 9, 14, 33, 62)]


def trellis_of(runs, steps):
    layout = lanes.choose_layout(runs.structure, 1, 1 << 30, np.float64)
    evidence = steps.outputs, chain_of(runs).log_emit
    return Trellis.of(block_of(runs), observations_of(steps), steps.n_inputs, evidence, layout)


@pytest.mark.parametrize("structure", [*FREE, Structure.latches(3, 4)], ids=str)
def test_queries_match_the_reference(structure, monkeypatch):
    """Across rescalings and checkpoints."""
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
