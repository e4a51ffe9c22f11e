import numpy as np
import pytest

from latchhmm.data.events import encode
from latchhmm.data.moments import Examples
from latchhmm.forecast.refit import in_memory, refit
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.structure import Structure
from latchhmm.latches.additive import Additive
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Event

ALPHABETS = (0, 1, 2), (0, 1)
FIRST_EVENT = Block(Structure.latches(4), np.arange(3), np.eye(4)[1:, None, :])
TWO_FIRST = Rule((Test(Latch(Event(events=(2,)), until=(0, 1)), Comparison(">=", 1)),))


@pytest.fixture
def examples():
    """The label is 1 in 20% of the cases that start with 0 or 1, and in 90% of the rest."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (30_000, 3))
    labels = rng.random(len(x)) < np.where(x[:, 0] == 2, 0.9, 0.2)
    return Examples.of_cases(encode(x), labels.astype(int), (0, 1))


def test_states_with_like_labels_share_an_output(examples):
    rough = RuleModel(*ALPHABETS, (FIRST_EVENT,), TableOutput(np.full((1, 4, 2), 0.5)))
    table = refit(rough, in_memory(examples), tie=True).output.table[0]
    np.testing.assert_array_equal(table[1], table[2])
    np.testing.assert_allclose(table[:, 1], [examples.targets.mean(), 0.2, 0.2, 0.9], atol=0.01)


def test_shards_give_the_model_that_the_whole_does_at_the_true_rates(examples):
    model = Additive((), np.array([[0.0], [3.0]]), (TWO_FIRST,)).model(*ALPHABETS)
    shares = np.array([0.1, 0.5])
    whole = refit(model, in_memory(examples), shares)

    def total(function, *arguments):
        shards = map(examples.take, np.split(np.arange(len(examples)), [700]))
        first, second = (function(shard, *arguments) for shard in shards)
        return tuple(a + b for a, b in zip(first, second, strict=True))

    np.testing.assert_allclose(refit(model, total, shares).output.weights, whole.output.weights)
    found = np.unique(predict(whole, examples.moments)[:, 1])
    np.testing.assert_allclose(found, [0.2, 0.9], atol=0.015)
