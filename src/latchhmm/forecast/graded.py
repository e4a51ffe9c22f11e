"""Graded latches, whose moves are probabilities, so that they weigh sets and repeats of events."""

import copy

import numpy as np

from latchhmm.control import Control, should_stop
from latchhmm.hmm import logistic
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em.starts import Starts
from latchhmm.hmm.gradient.descent import Adam, Batch, Point, gradient, moves_of
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.latches.additive import Additive

_MOST_INPUTS = 256
_BATCH_CASES, _BATCH_STEPS, _LEAST_BATCH = 192, 40_000, 16
_STINT_PASSES, _STINT_UPDATES = 6, (50, 100)
_RATES = 0.3, 0.05, 0.05
_WEIGHT_PENALTY = 1.0
_IDLE_SHARE = 0.4  # Each move is drawn towards this share of its input's hazard.
_NEGLIGIBLE = 0.01  # the chance of a move over all of an input's repeats in a case


class Graded:
    def __init__(
        self, steps: Steps, structure: Structure, n_blocks: int, noise: float, seed: int
    ) -> None:
        """`noise` is the loss per case of a fair model. The noisier the labels, the more firmly
        moves are held back."""
        self.structure, self._pull = structure, min(noise, 0.6) ** 2 + 0.003
        self.rng = rng = np.random.default_rng(seed)
        self.inputs = np.sort(steps.commonest_inputs(_MOST_INPUTS))
        starts = Starts(steps.only(self.inputs), rng)
        moves = starts.unseeded(structure, n_blocks)
        idle = np.where(structure.staying == 1, 1, starts.hazard[:, None, None] * _IDLE_SHARE)
        self._idle_logits, self._repeats = np.log(idle), starts.repeats[:, None, None]
        self._is_open = np.broadcast_to(structure.rows.allowed, moves.shape)
        shape = n_blocks * structure.n_states, logistic.n_logits(steps.n_outputs)
        bias = logistic.logits_of(starts.base_rates)[:, 0]
        self.point = Point(np.log(moves + 1e-9), rng.normal(0, 0.4, shape), bias)

    def trained(self, steps: Steps, control: Control) -> "Graded":
        """Learn, close the moves that do next to nothing, and let the rest make up for them."""
        self._descend(steps, control, 1.0, 0.7, 3)
        moves = moves_of(self.point.move_logits, self._is_open)
        self._is_open = (moves * self._repeats >= _NEGLIGIBLE) | (self.structure.staying == 1)
        self._descend(steps, control, 0.6, 0.0, 1)
        return self

    def finished(self, steps: Steps, control: Control) -> "Graded":
        """A copy that has gone on learning, from more cases."""
        later = copy.copy(self)
        later.point = Point(*(part.copy() for part in self.point))
        later._descend(steps, control, 0.7, 0.0, 2)
        return later

    def additive(self) -> Additive:
        structure, blocks, weights = self.structure, [], [self.point.bias[None]]
        by_block = np.split(self.point.weights, len(self.point.move_logits))
        for moves, of_block in zip(
            moves_of(self.point.move_logits, self._is_open), by_block, strict=True
        ):
            weights[0] = weights[0] + of_block[0]
            block = Block(structure, self.inputs, moves).trimmed()
            if len(block.inputs):
                blocks.append(block)
                weights.append(of_block - of_block[0])
        return Additive(tuple(blocks), np.concatenate(weights))

    def _descend(
        self, steps: Steps, control: Control, first: float, last: float, n_stints: int
    ) -> None:
        """The learning rate goes from `first` to `last` times the usual.

        Leaves `point` at a running mean of its last values, which has less of their noise.
        """
        steps = steps.only(self.inputs)
        n_batches = max(len(steps) // _BATCH_CASES, len(steps.inputs) // _BATCH_STEPS)
        n_batches = max(min(n_batches, len(steps) // _LEAST_BATCH), 1)
        stint = int(np.clip(_STINT_PASSES * n_batches, *_STINT_UPDATES))
        paces = np.linspace(first, last, n_stints * stint)
        parts = np.array_split(self.rng.permutation(len(steps)), n_batches)[: len(paces)]
        batches = [Batch.of(steps.take(rows)) for rows in parts]
        floor = 0.003 * (len(steps) / n_batches) ** 0.5
        adam = Adam(Point(*(part.copy() for part in self.point)), _RATES)
        for count, pace in enumerate(paces):
            if should_stop(control):
                break
            batch = batches[count % len(batches)]
            _, slope = gradient(self.structure, adam.point, self._is_open, batch)
            excess = adam.point.move_logits - self._idle_logits
            pull = self._pull * (excess + np.clip(excess, -1, 1))
            slope.move_logits[:] += pull * self._is_open / n_batches
            slope.weights[:] += _WEIGHT_PENALTY / n_batches * adam.point.weights
            adam.step(slope, floor, pace)
            for mean, part in zip(self.point, adam.point, strict=True):
                mean += 0.04 * (part - mean)
