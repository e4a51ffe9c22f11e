import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from latchhmm.hmm.blocks import Block
from latchhmm.hmm.dense import to_dense
from latchhmm.hmm.inference import approximate, reference
from latchhmm.hmm.inference.approximate import Approximate
from latchhmm.hmm.inference.generating import sample_outputs
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from tests.hmm.inference.examples import (
    block_of,
    observations_of,
    random_runs,
    random_steps,
    random_structure,
    sequences_of,
)


def random_model(rng, steps, n_blocks):
    runs = (random_runs(rng, random_structure(rng), steps, 1, zeros=0.3) for _ in range(n_blocks))
    blocks = tuple(map(block_of, runs))
    weights = rng.normal(size=(4, sum(block.structure.n_states for block in blocks), 3))
    weights[0] = 0
    return SequenceModel(
        (0, 1, 2), (0, 1, 2), blocks, AdditiveOutput(rng.normal(size=(4, 3)), weights)
    )


def plain_filter(model, x, y):
    """The predictions, and for each block its (steps, states) messages."""
    q, predictions = [block.initial for block in model.blocks], np.zeros((len(x), 3))
    messages = [np.ones((len(x), len(each))) for each in q]
    for t in range(len(x)):
        weights = np.split(model.output.weights[x[t]], model.first_state[1:-1])
        q = [each @ block.dense(4)[x[t]] for each, block in zip(q, model.blocks, strict=True)]
        logits = model.output.bias[x[t]] + sum(map(np.matmul, q, weights))
        predictions[t] = softmax(logits)
        for b in range(len(q) if y[t] >= 0 else 0):
            messages[b][t] = softmax(logits - q[b] @ weights[b] + weights[b], axis=1)[:, y[t]]
            q[b] = q[b] * messages[b][t] / (q[b] @ messages[b][t])
    return predictions, messages


@pytest.mark.parametrize("seed", range(5))
def test_the_filter_and_its_smoother_agree_with_plain_twins(seed, monkeypatch):
    monkeypatch.setattr(approximate, "_BATCH_CELLS", 200)
    rng = np.random.default_rng(seed)
    steps = random_steps(rng, [7, 0, 1, 12, 5])
    model = random_model(rng, steps, 3)
    inference = Approximate(model, observations_of(steps))
    (predicted,), smoothed = inference.forecasts(), inference.posteriors()
    filtered, paths = inference.filtered(), inference.paths()
    for i, (x, y) in enumerate(sequences_of(steps)):
        own, (predictions, messages) = slice(*steps.offsets[i : i + 2]), plain_filter(model, x, y)
        assert_allclose(predicted[own], predictions, atol=1e-9)
        for b, block in enumerate(model.blocks):
            chain = (
                block.initial,
                block.dense(4)[x],
                messages[b][..., None],
                np.arange(len(x)),
                0 * y,
            )
            truth = reference.forward_backward(*chain)
            assert_allclose(smoothed[b][own], truth.gamma, atol=1e-9)
            assert_allclose(filtered[b][own], truth.filtered, atol=1e-9)
            assert_array_equal(paths[b][own], reference.viterbi(*chain))


def test_the_states_of_one_block_are_exact():
    rng = np.random.default_rng(0)
    steps = random_steps(rng, [30], n_inputs=2)
    model = random_model(rng, random_steps(rng, [1]), 1)
    truth = reference.forward_backward(*to_dense(model), *next(iter(sequences_of(steps))))
    steps = Steps(steps.inputs, steps.outputs, steps.offsets, steps.weights, 3, 4, 3)
    assert_allclose(
        Approximate(model, observations_of(steps)).posteriors()[0], truth.gamma, atol=1e-9
    )


def test_a_value_that_fell_far_behind_can_still_win():
    block = Block(Structure.latches(3), np.array([0]), np.array([[[0, 0.5, 0.5]]]))
    weights = np.log([[[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]]] * 2)
    model = SequenceModel((0,), (0, 1), (block,), AdditiveOutput(np.zeros((2, 2)), weights))
    y = np.repeat([0, 1], [1000, 2000]).astype(np.int32)
    steps = Steps(0 * y, y, np.array([0, 3000]), np.ones(1), 1, 2, 2)
    assert_allclose(
        Approximate(model, observations_of(steps)).forecasts()[0][[1998, 2999], 1],
        [0.1, 0.9],
        atol=0.01,
    )


def test_samples_follow_the_joint_model():
    rng, n = np.random.default_rng(1), 20_000
    model, x = random_model(rng, random_steps(rng, [1]), 2), np.array([1, 2, 1], np.int32)
    steps = Steps(np.tile(x, n), np.full(3 * n, -1), 3 * np.arange(n + 1), np.ones(n), 3, 4, 3)
    outcomes, counts = np.unique(
        sample_outputs(model, observations_of(steps), rng)[0].reshape(n, 3),
        axis=0,
        return_counts=True,
    )
    scores = [reference.forward_backward(*to_dense(model), x, y).log_likelihood for y in outcomes]
    assert_allclose(counts / n, np.exp(scores), atol=0.012)
