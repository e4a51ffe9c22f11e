"""Generalised EM for independent blocks under an additive output.

The E-step filters with `inference.approximate`, then runs forward-backward on each block with
its messages for output probabilities, a block to a SIMD lane. Moves get Baum-Welch's update and
weights a Newton step. The posteriors are approximate, so a step is shortened until it gains.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from latchhmm.control import Control, deferred_interrupt, should_stop
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.em.baum_welch import log_prior, maximise
from latchhmm.hmm.inference.approximate import AssumedDensity, additive
from latchhmm.hmm.inference.expectation import Counts, ParameterBatch, expected_counts
from latchhmm.hmm.inference.filtering import numbered
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.races.latches import PENALTY
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.jit import kernel

_MOST_HALVINGS = 5
_LONGEST_STEP = 3.0  # of a weight


class TrainedWeights(NamedTuple):
    """Which weights are trained. The bias is not: the weights of value 0 stand in for it."""

    leader: np.ndarray  # (contexts,) those with one leader share their weights
    is_weighed: np.ndarray  # (contexts, blocks) bool

    @classmethod
    def open(cls, model: SequenceModel) -> Self:
        n_contexts = model.output.n_contexts
        return cls(np.arange(n_contexts), np.ones((n_contexts, len(model.blocks)), bool))


class Expected(NamedTuple):
    moves: list[np.ndarray]  # for each block, counts like its `moves`
    gradient: np.ndarray  # of the expected log-likelihood, like the output's `weights`
    curvature: np.ndarray


class ApproximateEM:
    def __init__(
        self, model: SequenceModel, ties: TrainedWeights, steps: Steps, control: Control
    ) -> None:
        self.model, self.ties, self.steps, self.control = model, ties, steps, control
        self.objective = self._objective(model)
        self._stride = 1.0

    def run(self, max_iter: int, tol: float) -> tuple[np.ndarray, bool]:
        """The objective after each update, and whether it met `tol` before `max_iter`."""
        history: list[float] = []
        with deferred_interrupt(self.control):
            while len(history) < max_iter:
                before = self.objective
                self._update()
                history.append(self.objective)
                self.control.progress("training", 0.8 + 0.2 * len(history) / max_iter)
                # Certain outputs take the objective towards zero, where no gain is small.
                if tol and self.objective - before <= tol * max(abs(before), 1000):
                    return np.array(history), len(history) < max_iter
                if should_stop(self.control):
                    break
        return np.array(history), False

    def _update(self) -> None:
        model, leader = self.model, self.ties.leader
        found = expected(model, self.steps, self.control)
        gradient, curvature = np.zeros((2, *found.gradient.shape))
        np.add.at(gradient, leader, found.gradient)
        np.add.at(curvature, leader, found.curvature)
        step = (gradient[leader] - PENALTY * additive(model).weights) / (
            curvature[leader] + PENALTY
        )
        is_weighed = np.repeat(self.ties.is_weighed, np.diff(model.first_state), axis=1)
        # Every block and every output makes up the same error, so they must share the step.
        sharers = 1 + np.sqrt(self.ties.is_weighed.sum(axis=1))[:, None, None]
        step = np.clip(step / sharers, -_LONGEST_STEP, _LONGEST_STEP) * is_weighed[..., None]
        targets = list(map(_maximised, model.blocks, found.moves))
        for _ in range(_MOST_HALVINGS):
            share = min(1.0, 2 * self._stride)
            blocks = tuple(
                replace(block, moves=block.moves + share * (target - block.moves))
                for block, target in zip(model.blocks, targets, strict=True)
            )
            output = replace(model.output, weights=additive(model).weights + self._stride * step)
            tried = replace(model, blocks=blocks, output=output)
            if (objective := self._objective(tried)) >= self.objective:
                self.model, self.objective = tried, objective
                self._stride = min(1.25 * self._stride, 2.0)
                return
            self._stride /= 2

    def _objective(self, model: SequenceModel) -> float:
        """Log-likelihood plus log-prior."""
        scores = AssumedDensity(model).filter(self.steps).log_likelihoods
        weights = additive(model).weights[np.unique(self.ties.leader)]
        of_moves = sum(log_prior(_as_run(block))[0] for block in model.blocks if not block.is_crisp)
        return float(
            (scores * self.steps.weights).sum() + of_moves - PENALTY * (weights**2).sum() / 2
        )


def expected(model: SequenceModel, steps: Steps, control: Control) -> Expected:
    """The E-step, in batches of sequences so that the messages fit in memory."""
    weights = np.ascontiguousarray(additive(model).weights)
    first_state = model.first_state
    total = Expected(
        [np.zeros(b.moves.shape) for b in model.blocks], *np.zeros((2, *weights.shape))
    )
    alike: dict[Structure, list[int]] = defaultdict(list)
    for b, block in enumerate(model.blocks):
        alike[block.structure].append(b)
    moves = {
        structure: np.stack([model.blocks[b].moves_for(steps.n_inputs) for b in members])
        for structure, members in alike.items()
    }
    inference = AssumedDensity(model)
    for batch in inference.batches(steps):
        if not (n_outputs := len(batch.output_steps)):
            continue
        messages, chances = inference.messages(batch)
        contexts, truth = np.divmod(batch.outputs[batch.output_steps], steps.n_outputs)
        ranked = replace(numbered(batch), n_contexts=n_outputs, n_outputs=1)
        gamma = np.empty(messages.shape)
        for structure, members in alike.items():
            states = first_state[members, None] + np.arange(structure.n_states)
            emit = messages[:, states].transpose(1, 0, 2)[:, :, None]
            layout = choose_layout(structure, len(members), 0, np.float64, False)
            runs = ParameterBatch(structure, moves[structure], emit)
            counts = expected_counts(runs, ranked, layout, control.workers)[0]
            gamma[:, states] = counts.emit[:, :, 0].transpose(1, 0, 2)
            for b, of_block in zip(members, counts.moves, strict=True):
                total.moves[b] += of_block[model.blocks[b].inputs]
        _add_slopes(gamma, chances, contexts, truth, total.gradient, total.curvature)
    return total


def _as_run(block: Block) -> ParameterBatch:
    return ParameterBatch(
        block.structure, block.moves[None], np.ones((1, 1, 1, block.structure.n_states))
    )


def _maximised(block: Block, counts: np.ndarray) -> np.ndarray:
    run = _as_run(block)
    return maximise(run, Counts(np.zeros(1), counts[None], run.emit)).moves[0]


@kernel
def _add_slopes(
    gamma: np.ndarray,
    chances: np.ndarray,
    contexts: np.ndarray,
    truth: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    for j, s, k in np.ndindex(chances.shape):
        p = chances[j, s, k]
        gradient[contexts[j], s, k] += gamma[j, s] * ((k == truth[j]) - p)
        curvature[contexts[j], s, k] += gamma[j, s] * p * (1 - p)
