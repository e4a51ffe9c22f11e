"""Small blocks trained together under an additive output, by gradient descent.

Each block sits in a SIMD lane. The backward pass is Baum-Welch's, started from the loss's
gradient instead of from the outputs, so each block learns what the others leave unexplained.
"""

from typing import NamedTuple

import numpy as np

from latchhmm.hmm import logistic
from latchhmm.hmm.inference.filtering import numbered
from latchhmm.hmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure


class Point(NamedTuple):
    """Parameters, or the loss's gradient by them."""

    move_logits: np.ndarray  # (blocks, inputs, rows, width)
    weights: np.ndarray  # (blocks * states, logits)
    bias: np.ndarray  # (logits,)


class Batch(NamedTuple):
    labelled: Steps
    ranked: Steps

    @classmethod
    def of(cls, steps: Steps) -> "Batch":
        return cls(steps, numbered(steps))


def moves_of(move_logits: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """The softmax over the values that `is_open` allows."""
    odds = np.exp(move_logits) * is_open
    return odds / _row_sums(odds)


def gradient(
    structure: Structure, point: Point, is_open: np.ndarray, batch: Batch
) -> tuple[float, Point]:
    """The batch's loss in nats, and its gradient."""
    moves, n_cases = moves_of(point.move_logits, is_open), len(batch.labelled)
    # Thousands of calls share the kernel, so it is worth compiling for this one structure.
    lanes = Lanes(structure, moves, choose_layout(structure, 8, 1 << 30, np.float32))
    found = lanes.zeros(lanes.n_groups, n_cases, structure.n_states)
    for group in range(lanes.n_groups):
        lanes.sweep("states", group, batch.ranked, slice(None), found[group])
    states = lanes.unpack(found).transpose(0, 2, 1).reshape(-1, n_cases)
    logits = point.bias[:, None] + point.weights.T @ states
    errors = logistic.residuals(logits, batch.labelled.labels, batch.labelled.weights)
    by_states = (point.weights @ errors.first).reshape(len(moves), -1, n_cases)
    seeds = lanes.pack(by_states.transpose(0, 2, 1))
    on_arcs = [
        lanes.sweep("gradient", group, batch.ranked, slice(None), seeds[group]).arc_counts
        for group in range(lanes.n_groups)
    ]
    by_logs = lanes.move_counts(np.array(on_arcs, float))
    slope = Point(
        by_logs - moves * _row_sums(by_logs), states @ errors.first.T, errors.first.sum(1)
    )
    return float(errors.losses.sum()), slope


class Adam:
    """Kingma and Ba's optimiser, with a learning rate for each part of a `Point`."""

    def __init__(self, point: Point, rates: tuple[float, float, float]) -> None:
        self.point, self._rates, self._n_steps = point, rates, 0
        self._means = [np.zeros_like(part) for part in point]
        self._squares = [np.zeros_like(part) for part in point]

    def step(self, slope: Point, floor: float, pace: float) -> None:
        """Move `point` in place. Gradients well below `floor` are too weak to be followed."""
        self._n_steps += 1
        pace *= (1 - 0.99**self._n_steps) ** 0.5 / (1 - 0.9**self._n_steps)
        for part, by_part, mean, square, rate in zip(
            self.point, slope, self._means, self._squares, self._rates, strict=True
        ):
            mean += 0.1 * (by_part - mean)
            square += 0.01 * (by_part * by_part - square)
            part -= rate * pace * mean / (np.sqrt(square) + floor)
        np.clip(self.point.move_logits, -25, 25, out=self.point.move_logits)


def _row_sums(table: np.ndarray) -> np.ndarray:
    # NumPy reduces slowly over a short last axis.
    return sum(table[..., v : v + 1] for v in range(table.shape[-1]))  # type: ignore[return-value]
