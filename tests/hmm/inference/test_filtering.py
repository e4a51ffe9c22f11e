import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.inference import filtering
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput, TableOutput
from latchhmm.hmm.structure import Structure
from latchhmm.latches import prediction
from latchhmm.latches.model import RuleModel
from latchhmm.workers import Workers
from tests.hmm.inference.examples import random_structure

INPUTS, OUTPUTS = tuple("abcd"), (0, 1, 2)


def random_block(rng, crisp, gates=()):
    structure = random_structure(rng)
    inputs = np.flatnonzero(rng.random(len(INPUTS)) < 0.7)
    moves = rng.random((len(inputs), *structure.staying.shape)) * structure.rows.allowed
    if crisp:
        return Block(structure, inputs, np.eye(structure.width)[moves.argmax(axis=2)], gates)
    start = rng.dirichlet(np.ones(structure.n_states)) if rng.random() < 0.3 else None
    return Block(structure, inputs, moves / moves.sum(axis=2, keepdims=True), start=start)


def random_model(rng, n_contexts):
    blocks = []
    for _ in range(12):
        crisp = [b for b, block in enumerate(blocks) if block.is_crisp]
        read = rng.permutation(crisp)[: rng.integers(3)].tolist() if n_contexts == 1 else []
        reachable = [[0, *blocks[b].successors[:, 0].tolist()] for b in read]
        gates = tuple(map(Gate, read, map(rng.choice, reachable)))
        blocks.append(random_block(rng, rng.random() < 0.6, gates))
    n_states = sum(block.structure.n_states for block in blocks)
    bias, weights = rng.normal(size=(n_contexts, 3)), rng.normal(size=(n_contexts, n_states, 3))
    kind = RuleModel if n_contexts == 1 else SequenceModel
    return kind(INPUTS, OUTPUTS, tuple(blocks), AdditiveOutput(bias, weights))


def random_sequences(rng):
    """The model has never seen "z"."""
    return [rng.choice(list("abcdz"), length).tolist() for length in (0, 1, 12, 3, 0, 20)]


def at_end(model, sequences):
    return prediction.predict(model, Moments.at_end(encode(sequences)))


def features(model, moments):
    return np.concatenate([batch for _, batch in prediction.features(model, moments)])


def stepped(model, sequence):
    """(T + 1, states): every block's distribution before any input, and after each."""
    states = [[block.initial for block in model.blocks]]
    for symbol in sequence:
        before, after = states[-1], []
        for block, state in zip(model.blocks, before, strict=True):
            acts = symbol in INPUTS and all(before[b][s] == 1 for b, s in block.gates)
            after.append(state @ block.dense(len(INPUTS))[INPUTS.index(symbol)] if acts else state)
        states.append(after)
    return np.array([np.concatenate(blocks) for blocks in states])


@pytest.mark.parametrize("seed", range(8))
def test_predictions_at_the_end_match_stepping_each_block(seed):
    rng = np.random.default_rng(seed)
    model, sequences = random_model(rng, 1), random_sequences(rng)
    states = np.array([stepped(model, sequence)[-1] for sequence in sequences])
    assert_allclose(features(model, Moments.at_end(encode(sequences))), states, rtol=1e-9)
    expected = softmax(model.output.bias + states @ model.output.weights[0], axis=1)
    assert_allclose(at_end(model, sequences), expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_predictions_at_every_step_match_stepping_each_block(seed):
    n_contexts = len(INPUTS) + 1
    rng = np.random.default_rng(seed)
    model, sequences = random_model(rng, n_contexts), random_sequences(rng)
    states = np.concatenate([stepped(model, sequence)[1:] for sequence in sequences])
    contexts = ["abcdz".index(x) % n_contexts for sequence in sequences for x in sequence]
    output = model.output
    logits = output.bias[contexts] + np.einsum("ts,tsy->ty", states, output.weights[contexts])
    steps = filtering.at_every_step(model, encode(sequences))
    assert_allclose(filtering.predict(model, steps), softmax(logits, axis=1), rtol=1e-9)


def test_a_table_output_mixes_its_rows():
    rng = np.random.default_rng(0)
    block, sequences = random_block(rng, crisp=False), random_sequences(rng)
    table = rng.dirichlet(np.ones(3), (1, block.structure.n_states))
    model = RuleModel(INPUTS, OUTPUTS, (block,), TableOutput(table))
    expected = [stepped(model, sequence)[-1] @ table[0] for sequence in sequences]
    assert_allclose(at_end(model, sequences), expected)


def test_a_gate_sees_the_state_before_the_event_so_a_chain_counts():
    def on_a(*gates):
        return Block(Structure.latches(2), np.array([0]), np.array([[[0.0, 1.0]]]), gates)

    blocks = on_a(), on_a(Gate(0, 1)), on_a(Gate(1, 1))
    model = RuleModel(
        INPUTS, OUTPUTS, blocks, AdditiveOutput(np.zeros((1, 3)), np.zeros((1, 6, 3)))
    )
    is_set = features(model, Moments.at_every_step(encode([list("abaa")])))[:, 1::2]
    assert_array_equal(is_set, [[1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]])


def test_a_model_with_no_blocks_predicts_its_bias():
    output = AdditiveOutput(np.log([[0.2, 0.3, 0.5]]), np.zeros((1, 0, 3)))
    model = RuleModel(INPUTS, OUTPUTS, (), output)
    for sequences in ([], [[]], [["a"], ["z", "b"]]):
        found = at_end(model, sequences)
        assert_allclose(found, np.tile([0.2, 0.3, 0.5], (len(sequences), 1)))


def test_batches_and_threads_change_nothing(monkeypatch):
    rng = np.random.default_rng(1)
    model = random_model(rng, len(INPUTS) + 1)
    steps = filtering.at_every_step(model, encode(random_sequences(rng)))
    whole = filtering.predict(model, steps)
    monkeypatch.setattr(filtering, "_BATCH_CELLS", 50)
    with Workers(3) as workers:
        assert_array_equal(filtering.predict(model, steps, workers), whole)
