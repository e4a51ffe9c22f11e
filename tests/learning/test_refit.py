import numpy as np
import pytest

from latchhmm.data.events import encode
from latchhmm.inference.filtering import predict
from latchhmm.inference.steps import Steps
from latchhmm.learning import refit
from latchhmm.learning.additive import Additive, blended
from latchhmm.learning.labelled.grown import Grown, as_blocks
from latchhmm.learning.refit import finish, in_memory
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Block, Model
from latchhmm.model.structure import Structure

ALPHABETS = (0, 1, 2), (0, 1)
FIRST_EVENT = Block(Structure.latches(4), np.arange(3), np.eye(4)[1:, None, :])


@pytest.fixture
def steps():
    """The label is 1 in 20% of the cases that start with 0 or 1, and in 90% of the rest."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (3000, 3))
    labels = rng.random(3000) < np.where(x[:, 0] == 2, 0.9, 0.2)
    return Steps.labelled(encode(x), labels.astype(int), np.ones(3000), 2)


def additive(*grown):
    blocks, states = as_blocks(grown, 3)
    coefficients = np.zeros((1 + sum(block.structure.n_states for block in blocks), 1))
    coefficients[states + 1] = 0.5
    return Additive(tuple(blocks), coefficients)


def test_states_with_like_labels_share_an_output(steps):
    rough = Model(*ALPHABETS, (FIRST_EVENT,), TableOutput(np.full((1, 4, 2), 0.5)))
    table = finish(rough, in_memory(steps), tie=True).output.table[0]
    np.testing.assert_array_equal(table[1], table[2])
    np.testing.assert_allclose(table[:, 1], [steps.labels.mean(), 0.2, 0.2, 0.9], atol=0.025)


def test_shards_and_batches_give_the_model_that_the_whole_does(steps, monkeypatch):
    model = additive(Grown("once", 2), Grown("until", 0, other=0)).model(*ALPHABETS)
    whole = finish(model, in_memory(steps))

    def total(function, *arguments):
        parts = [function(steps.between(*rows), *arguments) for rows in ((0, 700), (700, 3000))]
        return tuple(first + second for first, second in zip(*parts, strict=True))

    monkeypatch.setattr(refit, "_BATCH_CELLS", 1000)
    np.testing.assert_allclose(finish(model, total).output.weights, whole.output.weights, 1e-8)
    assert predict(whole, steps)[:, 1].mean() == pytest.approx(steps.labels.mean(), abs=0.005)


def test_a_blend_adds_the_logits_of_its_parts(steps):
    parts = [
        additive(Grown("once", 1), Grown("once", 2, previous=0, other=0)),
        additive(Grown("once", 2), Grown("until", 0, other=0), Grown("ending", 1)),
    ]

    def logits(part):
        return np.diff(np.log(predict(part.model(*ALPHABETS), steps)))

    np.testing.assert_allclose(
        logits(blended(parts, 0.4)), 0.4 * sum(map(logits, parts)), atol=1e-12
    )
