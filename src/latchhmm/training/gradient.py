"""Training blocks together under an additive output, by gradient descent.

Each block sits in a SIMD lane. The backward pass is Baum-Welch's, started from the loss's
gradient instead of from the outputs, so each block learns what the others leave unexplained.
"""

from typing import NamedTuple

import numpy as np

from latchhmm.inference.filtering import numbered, softmax
from latchhmm.inference.lanes import Lanes, choose_layout
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.model.structure import Structure


class Point(NamedTuple):
    """Parameters, or the loss's gradient by them."""

    move_logits: np.ndarray  # (blocks, inputs, rows, width)
    weights: np.ndarray  # (contexts, blocks * states, outputs)
    bias: np.ndarray  # (contexts, outputs)


class Batch(NamedTuple):
    steps: Steps  # with outputs replaced by their ranks
    contexts: np.ndarray  # (outputs,) as are the rest
    truth: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, steps: Steps) -> "Batch":
        contexts, truth = np.divmod(steps.outputs[steps.output_steps], steps.n_outputs)
        return cls(numbered(steps), contexts, truth, steps.output_weights)


class Ensemble:
    """Blocks of one structure. It holds no parameters."""

    def __init__(self, structure: Structure, workers: Workers = SERIAL) -> None:
        self.structure, self.workers = structure, workers

    def moves(self, point: Point) -> np.ndarray:
        odds = np.exp(point.move_logits) * self.structure.rows.allowed
        return odds / (odds @ np.ones(odds.shape[-1], odds.dtype))[..., None]

    def states(self, moves: np.ndarray, batch: Batch) -> tuple[Lanes, np.ndarray]:
        """The blocks in their lanes, and (outputs, blocks * states) state probabilities."""
        layout = choose_layout(self.structure, 8, 1 << 30, np.float32)
        lanes = Lanes(self.structure, moves.astype(float), layout)
        found = lanes.zeros(lanes.n_groups, len(batch.truth), self.structure.n_states)
        self._workers_for(batch).map(
            lambda group: lanes.sweep("states", group, batch.steps, slice(None), found[group]),
            range(lanes.n_groups),
        )
        return lanes, lanes.unpack(found).transpose(1, 0, 2).reshape(len(batch.truth), -1)

    def logits(self, point: Point, batch: Batch, states: np.ndarray) -> np.ndarray:
        logits = point.bias[batch.contexts]
        for context, rows in _by_context(batch):
            logits[rows] += states[rows] @ point.weights[context]
        return logits

    def gradient(self, point: Point, batch: Batch) -> tuple[float, Point]:
        """The batch's loss in nats, and its gradient."""
        moves = self.moves(point)
        lanes, states = self.states(moves, batch)
        errors, picked = softmax(self.logits(point, batch, states)), np.arange(len(states))
        loss = -float(batch.weights @ np.log(errors[picked, batch.truth] + 1e-30))
        errors[picked, batch.truth] -= 1
        errors *= batch.weights[:, None]
        by_weights, by_bias = np.zeros_like(point.weights), np.zeros_like(point.bias)
        by_states = np.empty_like(states)
        for context, rows in _by_context(batch):
            by_weights[context], by_bias[context] = states[rows].T @ errors[rows], errors[rows].sum(0)
            by_states[rows] = errors[rows] @ point.weights[context].T
        seeds = lanes.pack(by_states.reshape(len(states), len(moves), -1).transpose(1, 0, 2))
        swept = self._workers_for(batch).map(
            lambda group: lanes.sweep("gradient", group, batch.steps, slice(None), seeds[group]),
            range(lanes.n_groups),
        )
        by_logs = lanes.move_counts(np.array([part.arc_counts for part in swept], float))
        by_logits = by_logs - moves * (by_logs @ np.ones(moves.shape[-1]))[..., None]
        return loss, Point(by_logits.astype(moves.dtype), by_weights, by_bias)

    def _workers_for(self, batch: Batch) -> Workers:
        return self.workers if len(batch.steps.inputs) * self.structure.n_arcs > 300_000 else SERIAL


class Adam:
    """Kingma and Ba's optimiser, with a learning rate for each part of a `Point`."""

    def __init__(self, point: Point, rates: tuple[float, float, float]) -> None:
        self.point, self._rates, self._n_steps = point, rates, 0
        self._means = [np.zeros_like(part) for part in point]
        self._squares = [np.zeros_like(part) for part in point]

    def step(self, gradient: Point, floor: float, pace: float = 1.0) -> None:
        """Move `point` in place. Gradients well below `floor` are too weak to be followed."""
        self._n_steps += 1
        pace *= (1 - 0.99**self._n_steps) ** 0.5 / (1 - 0.9**self._n_steps)
        for part, slope, mean, square, rate in zip(
            self.point, gradient, self._means, self._squares, self._rates, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            part -= rate * pace * mean / (np.sqrt(square) + floor)
        np.clip(self.point.move_logits, -25, 25, out=self.point.move_logits)


def _by_context(batch: Batch) -> list[tuple[int, slice | np.ndarray]]:
    if batch.steps.n_contexts == 1:
        return [(0, slice(None))]
    order = np.argsort(batch.contexts, kind="stable")
    contexts, firsts = np.unique(batch.contexts[order], return_index=True)
    return list(zip(contexts.tolist(), np.split(order, firsts[1:]), strict=False))
