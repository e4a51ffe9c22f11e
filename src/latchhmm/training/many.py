"""Models of many latches under an additive output: grown, graded, and blends of the two."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from latchhmm.inference.filtering import state_probabilities
from latchhmm.inference.steps import Steps
from latchhmm.model.parameters import Model
from latchhmm.training import logistic, selection
from latchhmm.training.additive import Additive, blended
from latchhmm.training.control import Control
from latchhmm.training.exact import Alphabets
from latchhmm.training.graded import Graded
from latchhmm.training.growing import Growth
from latchhmm.training.grown import Grown, as_blocks
from latchhmm.training.interrupts import should_stop
from latchhmm.training.occurrences import Occurrences
from latchhmm.training.search import Shapes
from latchhmm.training.selection import Option

_MOST_GROWN = 200
_LEAST_GAIN = 0.7
_PATIENCE = 3  # rounds of growth that may fail to lower the held-out loss
_GRADED_BLOCKS = 8
# Two models err apart, so their mean is less sure than it could be. Hence shares over a half.
_BLENDS = (0.5, 0.5), (0.55, 0.55), (0.3, 0.7), (0.7, 0.3)


class _Member(NamedTuple):
    size: int
    logits: np.ndarray  # (logits, held-out cases)
    build: Callable[[Steps | None], Additive]


class ManyLatches:
    def __init__(
        self,
        occurrences: Occurrences,
        held_out: Steps,
        alphabets: Alphabets,
        rng: np.random.Generator,
        control: Control,
    ) -> None:
        self.occurrences, self.steps, self.held_out = occurrences, occurrences.steps, held_out
        self.alphabets, self.rng, self.control = alphabets, rng, control

    def options(self, shapes: Shapes, most: int | None) -> list[Option]:
        """Models of up to `most` latches, whose graded ones are of the kind that `shapes` says."""
        grown = list(self._grown(most or _MOST_GROWN))
        options = [self._option([member], [1.0]) for member in grown]
        weights = self.held_out.weights
        for graded in self._graded(shapes, most):
            alone = self._option([graded], [1.0])
            options.append(alone)
            for member in grown[1:]:
                if most is None or member.size + graded.size <= most:
                    options += [self._option([member, graded], shares) for shares in _BLENDS]
            # A smaller one can win only where this one would have.
            best = min(selection.mean_loss(option, weights) for option in options)
            if selection.mean_loss(alone, weights) > best * (1 + selection.TOLERANCE):
                break
        return options

    def _grown(self, most: int) -> Iterator[_Member]:
        growth, best, waited = Growth(self.occurrences), np.inf, 0
        for turn in range(most + 1):
            size = len(growth.grown)
            build = partial(self._refitted, growth.grown[:], growth.coefficients, growth.penalties)
            yield (member := self._member(size, build))
            loss = self._losses(member.logits) @ self.held_out.weights
            best, waited = min(best, loss), 0 if loss < best else waited + 1
            if size >= most or (waited >= _PATIENCE and size > 8) or should_stop(self.control):
                return
            self.control.progress(f"growing latches: {size}", 0.5 + 0.2 * turn / (turn + 8))
            room = min(max(2, size // 3), most - size)
            extend = partial(growth.extend, room, _LEAST_GAIN)
            if not ((turn % 4 and extend(thorough=False)) or extend(thorough=True)):
                return

    def _refitted(
        self, grown: list[Grown], fitted: np.ndarray, penalties: np.ndarray, steps: Steps | None
    ) -> Additive:
        blocks, states = as_blocks(grown, self.steps.n_inputs)
        n_states = sum(block.structure.n_states for block in blocks)
        result = Additive(tuple(blocks), np.zeros((1 + n_states, fitted.shape[1])))
        rows = np.append(0, states + 1)
        if steps is not None:
            features = self._features(result, steps)[rows].astype(np.float32)
            fitted = logistic.fit(features, steps, fitted, penalties)
        result.coefficients[rows] = fitted
        return result

    def _graded(self, shapes: Shapes, most: int | None) -> Iterator[_Member]:
        """The largest that is allowed, then ever smaller ones."""
        in_block = 1 if most == 1 or shapes.n_latches else 2
        structure = shapes.structure(*[shapes.n_values or 3] * in_block)
        n_blocks = shapes.n_latches or min(_GRADED_BLOCKS, (most or 99) // in_block)
        while n_blocks and not should_stop(self.control):
            self.control.progress(f"training {n_blocks * in_block} graded latches", 0.75)
            graded = Graded(self.steps, structure, n_blocks, self.rng)
            build = partial(self._finished, graded.trained(self.steps, self.control))
            yield self._member(in_block * len(build(None).blocks), build)
            n_blocks //= 3

    def _finished(self, graded: Graded, steps: Steps | None) -> Additive:
        return (graded if steps is None else graded.finished(steps, self.control)).additive()

    def _member(self, size: int, build: Callable[[Steps | None], Additive]) -> _Member:
        part = build(None)
        return _Member(size, part.coefficients.T @ self._features(part, self.held_out), build)

    def _features(self, part: Additive, steps: Steps) -> np.ndarray:
        states = state_probabilities(part.model(*self.alphabets), steps)
        return np.concatenate([np.ones((1, len(steps))), states.T])

    def _losses(self, logits: np.ndarray) -> np.ndarray:
        return -logistic.log_probabilities(logits)[self.held_out.labels, np.arange(logits.shape[1])]

    def _option(self, members: list[_Member], shares: list[float] | tuple[float, ...]) -> Option:
        def build(steps: Steps | None) -> Model:
            return blended([one.build(steps) for one in members], shares).model(*self.alphabets)

        logits = np.tensordot(shares, [member.logits for member in members], 1)
        return Option(sum(member.size for member in members), self._losses(logits), build)
