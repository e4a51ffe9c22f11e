from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.inference import expectation
from latchhmm.hmm.inference.expectation import ParameterBatch, expected_counts
from latchhmm.hmm.inference.simd import lanes
from latchhmm.hmm.inference.simd.lanes import chunks_of
from latchhmm.hmm.inference.simd.paired import paired_if_suited, schedule_of
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.hmm.structure import Component, Structure
from latchhmm.workers import Workers
from tests.hmm.inference.examples import (
    assert_same_counts,
    log_likelihoods,
    random_runs,
    random_steps,
    random_structure,
    reference_counts,
    two_valued_latch,
)

ANY_SHAPE = Layout("list", 4, np.float64)
SINGLE = Layout("list", 8, np.float32)
PAIRED = Layout("paired", 4, np.float64, Structure.latches(3))
TWO_LATCHES = Structure.latches(3, 3)
MIXED = Structure.of(Component("latch", 2), Component("free", 3))
RAGGED = [0, 1, 37, 2, 0, 16, 15, 1]


def free(*sizes):
    return Structure.of(*(Component("free", size) for size in sizes))


SPECIALISED = [
    (TWO_LATCHES, Layout("unrolled", 4, np.float64, TWO_LATCHES)),
    (TWO_LATCHES, Layout("unrolled", 8, np.float32, TWO_LATCHES)),
    (MIXED, Layout("unrolled", 1, np.float64, MIXED)),
    (Structure.latches(2, 2, 3), Layout("tiled", 4, np.float64, Structure.latches(3))),
    (Structure.latches(4, 3), PAIRED),
    (Structure.latches(2, 3, 3), Layout("tiled", 4, np.float64, TWO_LATCHES)),
    (MIXED, Layout("tiled", 8, np.float64, free(3))),
    (free(3, 5), Layout("dense", 1, np.float64, free(3, 5))),
    (free(53), Layout("dense", 1, np.float64, free(53))),
    (free(16), Layout("dense", 1, np.float32, free(16))),
]


def tolerance_of(layout):
    return 1e-9 if layout.dtype is np.float64 else 1e-3


@pytest.fixture
def kernel_only(monkeypatch):
    """Fails a test in which the slow path would cover for a wrong kernel."""
    monkeypatch.setattr(expectation.log_domain, "counts", lambda *_: pytest.fail("used logs"))
    monkeypatch.setattr(expectation, "_SinglePrecisionError", None)


@pytest.fixture(params=["whole", "checkpointed"])
def segments(request, monkeypatch):
    if request.param == "checkpointed":
        monkeypatch.setattr(lanes, "_ALPHA_BYTES", 0)


@pytest.mark.usefixtures("kernel_only", "segments")
@pytest.mark.parametrize("layout", [ANY_SHAPE, SINGLE], ids=["float64", "float32"])
@pytest.mark.parametrize("seed", range(12))
def test_the_arc_list_kernel_matches_the_reference_on_random_shapes(seed, layout):
    rng = np.random.default_rng(seed)
    steps = random_steps(rng, RAGGED, *rng.integers(1, 5, 2).tolist(), observed=rng.random())
    runs = random_runs(rng, random_structure(rng), steps, rng.integers(1, 10), zeros=0.3)
    found = expected_counts(runs, steps, layout)
    assert_same_counts(found, reference_counts(runs, steps), tolerance_of(layout))


@pytest.mark.usefixtures("kernel_only", "segments")
@pytest.mark.parametrize(("structure", "layout"), SPECIALISED)
@pytest.mark.parametrize("observed", [0.1, 1])
def test_specialised_kernels_match_the_reference(structure, layout, observed):
    rng = np.random.default_rng(1)
    steps = random_steps(rng, RAGGED, observed=observed)
    runs = random_runs(rng, structure, steps, layout.lanes + 1, zeros=0.2)
    found = expected_counts(runs, steps, layout)
    assert_same_counts(found, reference_counts(runs, steps), tolerance_of(layout))


@pytest.mark.usefixtures("kernel_only")
def test_a_large_model_goes_in_pairs_through_several_pools_and_rescalings():
    rng = np.random.default_rng(1)
    steps = random_steps(rng, [*RAGGED, *rng.integers(90, 120, 12)], 1, 9, observed=0.8)
    runs = random_runs(rng, Structure.latches(3, 3, 3), steps, 2)
    layout = Layout("unrolled", 4, np.float64, runs.structure)
    assert paired_if_suited(layout, runs.structure, steps).walk == "paired"
    pools, turns, _ = schedule_of(steps, steps.offsets[:-1], steps.offsets[1:])
    assert len(pools) > 3
    assert len(turns) < 0.65 * len(steps.inputs)
    for _ in range(2):  # The second has the first one's schedule.
        assert_same_counts(expected_counts(runs, steps, layout), reference_counts(runs, steps))


def test_counts_match_hmmlearn_where_the_input_is_constant():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(2)
    steps = random_steps(rng, [40, 25, 1], n_inputs=0, observed=1)
    steps = replace(steps, n_inputs=1, weights=np.ones(3))
    runs = random_runs(rng, free(4), steps, 1)
    peer = hmm.CategoricalHMM(4, n_features=3, init_params="", params="e", n_iter=1)
    # hmmlearn's first state emits, whereas ours comes before the first input.
    peer.startprob_, peer.transmat_ = runs.start @ runs.moves[0, 0], runs.moves[0, 0]
    peer.emissionprob_ = runs.emit[0, 0].T
    data = steps.outputs[:, None], steps.lengths
    counts, _ = expected_counts(runs, steps, ANY_SHAPE)
    assert_allclose(counts.log_likelihood, peer.score(*data), rtol=1e-9)
    emit = counts.emit[0, 0] / counts.emit[0, 0].sum(axis=0)
    assert_allclose(emit.T, peer.fit(*data).emissionprob_, rtol=1e-9)


@pytest.mark.parametrize("layout", [ANY_SHAPE, SINGLE], ids=["float64", "float32"])
@pytest.mark.parametrize(
    "phases",
    [(1000, 2000), (33_000, 67_000), (1000, 3000, 1000), (60, 180, 60), (1000, 2000, 1000)],
    ids=str,
)
def test_a_value_that_underflows_and_then_recovers_is_not_lost(phases, layout):
    runs, steps = two_valued_latch(*phases)
    outputs = np.bincount(steps.outputs)
    joint = np.log(0.5) + outputs @ np.log(runs.emit[0, 0, :, 1:])
    posterior = np.exp(joint - np.logaddexp(*joint))
    counts, _ = expected_counts(runs, steps, layout)
    assert_allclose(counts.log_likelihood, np.logaddexp(*joint), rtol=1e-9)
    assert_allclose(counts.moves[0, 0, 0], [0, *posterior], atol=1e-9)
    assert_allclose(counts.emit[0, 0, :, 1:], np.outer(outputs, posterior), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("layout", [ANY_SHAPE, PAIRED], ids=["list", "paired"])
def test_sequences_redone_in_logs_add_to_those_that_were_not(layout):
    runs, steps = two_valued_latch(5, 3, 400, 800, 2, 6)
    steps = replace(steps, offsets=np.array([0, 8, 1208, 1216]), weights=np.array([2.0, 3, 5]))
    calm = replace(runs, emit=np.full_like(runs.emit, 0.5))
    runs = replace(runs.take([0] * 5), emit=np.concatenate([calm.emit, runs.emit] * 3)[:5])
    assert_same_counts(expected_counts(runs, steps, layout), reference_counts(runs, steps))


@pytest.mark.parametrize(("layout", "length"), [(ANY_SHAPE, 322), (SINGLE, 40)])
def test_an_impossible_move_to_a_far_better_state_counts_zero(layout, length):
    runs, steps = two_valued_latch(0, length)
    runs.moves[:] = [0, 1, 0]
    counts, _ = expected_counts(runs, steps.take(np.zeros(50, int)), layout)
    assert_allclose(counts.moves[0, 0, 0], [0, 50, 0], rtol=1e-5)


def test_an_impossible_sequence_scores_minus_infinity_and_adds_no_counts():
    runs, steps = two_valued_latch(4, 2)
    runs.emit[0, 0, :, 1:] = np.eye(2)
    steps = replace(steps, offsets=np.array([0, 3, 6]), weights=np.ones(2))
    counts, scores = expected_counts(runs, steps, ANY_SHAPE)
    assert_allclose(scores, [[np.log(0.5), -np.inf]])
    assert_allclose(counts.moves[0, 0, 0], [0, 1, 0], atol=1e-12)
    assert_allclose(counts.emit[0, 0], [[0, 3, 0], [0, 0, 0]], atol=1e-12)


def test_a_ragged_batch_scores_as_its_sequences_do_alone():
    rng = np.random.default_rng(3)
    steps = random_steps(rng, RAGGED)
    runs = random_runs(rng, MIXED, steps, 2)
    alone = [log_likelihoods(runs, steps.between(i, i + 1)) for i in range(len(steps))]
    assert_array_equal(log_likelihoods(runs, steps), np.hstack(alone))


def test_no_sequences_and_no_components_are_no_special_cases():
    rng = np.random.default_rng(4)
    steps = random_steps(rng, RAGGED)
    runs = random_runs(rng, Structure.of(), steps, 2)
    assert_same_counts(expected_counts(runs, steps, ANY_SHAPE), reference_counts(runs, steps))
    counts, scores = expected_counts(runs, steps.between(0, 0), ANY_SHAPE)
    assert scores.shape == (2, 0)
    assert not counts.emit.any()


@pytest.mark.parametrize("layout", [ANY_SHAPE, SINGLE], ids=["float64", "float32"])
def test_results_are_the_same_to_the_bit_for_any_number_of_threads(layout):
    rng = np.random.default_rng(5)
    steps = random_steps(rng, rng.integers(0, 200, 1700), observed=0.1)
    runs = random_runs(rng, TWO_LATCHES, steps, 9)
    assert len(chunks_of(steps, TWO_LATCHES)) > 2
    serial = expected_counts(runs, steps, layout)
    for n_jobs in (2, 5):
        with Workers(n_jobs) as workers:
            assert_same_counts(expected_counts(runs, steps, layout, workers), serial, tolerance=0)


def test_chunks_add_up_to_the_whole(monkeypatch):
    rng = np.random.default_rng(6)
    steps = random_steps(rng, RAGGED)
    runs = random_runs(rng, TWO_LATCHES, steps, 5)
    monkeypatch.setattr(lanes, "_MOST_CHUNK_STEPS", 10)
    assert len(chunks_of(steps, TWO_LATCHES)) > 2
    assert_same_counts(expected_counts(runs, steps, ANY_SHAPE), reference_counts(runs, steps))


def test_strided_and_read_only_parameters_give_the_same_counts():
    rng = np.random.default_rng(7)
    steps = random_steps(rng, RAGGED)
    runs = random_runs(rng, MIXED, steps, 3)
    awkward = ParameterBatch(
        MIXED, np.asfortranarray(runs.moves), np.asfortranarray(runs.emit), runs.start
    )
    awkward.moves.flags.writeable = awkward.emit.flags.writeable = False
    found = expected_counts(awkward, steps, ANY_SHAPE)
    assert_same_counts(found, expected_counts(runs, steps, ANY_SHAPE), tolerance=0)
