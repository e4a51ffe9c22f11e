import numpy as np
import pytest
from scipy.special import log_softmax

from latchhmm.data.events import encode
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.gradient.descent import Batch, Point, gradient, moves_of
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure


def plain_loss(structure, point, is_open, rows, labels, weights):
    blocks = [Block(structure, np.arange(3), m) for m in moves_of(point.move_logits, is_open)]
    tables, loss = [block.dense(3) for block in blocks], 0.0
    for row, label, weight in zip(rows, labels, weights, strict=True):
        states = [block.initial for block in blocks]
        for x in row:
            states = [state @ table[x] for state, table in zip(states, tables, strict=True)]
        logits = point.bias + np.concatenate(states) @ point.weights
        loss -= weight * log_softmax(logits if len(logits) > 1 else [0, logits[0]])[label]
    return loss


@pytest.mark.parametrize(
    ("structure", "n_classes", "n_logits"),
    [(Structure.latches(3, 3), 2, 1), (Structure.of(Component("soft", 4)), 3, 3)],
)
def test_gradient_matches_finite_differences(structure, n_classes, n_logits):
    rng = np.random.default_rng(0)
    rows = [[0, 1, 2], [], *(rng.integers(0, 3, n).tolist() for n in range(1, 7))]
    labels, weights = rng.integers(0, n_classes, len(rows)), rng.uniform(1, 3, len(rows))
    shapes = (10, 3, *structure.staying.shape), (10 * structure.n_states, n_logits), (n_logits,)
    point = Point(*(rng.normal(0, 0.7, shape) for shape in shapes))
    is_open = (rng.random(shapes[0]) < 0.8) | (structure.staying == 1)
    batch = Batch.of(Steps.labelled(encode(rows), labels, weights, n_classes))
    loss, slope = gradient(structure, point, is_open, batch)

    def loss_at(moved):
        return plain_loss(structure, moved, is_open, rows, labels, weights)

    assert loss == pytest.approx(loss_at(point), rel=1e-5)
    for name, part in point._asdict().items():
        step = rng.normal(0, 1e-5, part.shape)
        ahead, behind = (loss_at(point._replace(**{name: part + s})) for s in (step, -step))
        assert (getattr(slope, name) * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-3)
