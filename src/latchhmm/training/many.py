"""Models of many latches under an additive output: grown, graded, and blends of the two."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from latchhmm.inference.filtering import state_probabilities
from latchhmm.inference.steps import Steps
from latchhmm.model.parameters import Model
from latchhmm.model.structure import Component, Structure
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

_MOST_GROWN = 300
_LEAST_GAIN = 0.4
_PATIENCE = 4  # rounds of growth that may fail to lower the held-out loss
_GRADED_BLOCKS = 8
_LEAST_LEAD = 1.5  # Standard errors by which grown latches must help, for graded ones to be tried.
# Models err apart, so the mean of their logits is less sure than it could be.
_BLEND_BOOST = 1.05

_Build = Callable[[Steps | None], Additive]


class _Member(NamedTuple):
    size: int
    logits: np.ndarray  # (logits, held-out cases)
    build: _Build
    is_crisp: bool
    is_faultless: bool = False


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

    def options(self, shapes: Shapes, choose: Callable[[list[Option]], Option]) -> list[Option]:
        """Models of the kind and size that `shapes` allows. What `choose` prefers among those so
        far decides which are tried next."""
        most = shapes.n_latches or shapes.max_latches
        grown = list(self._grown(most or _MOST_GROWN))
        options = [self._option(member) for member in grown]
        weights = self.held_out.weights
        best = selection.frontier(options, weights)[-1]
        has_signal = selection.beats(best, options[0], _LEAST_LEAD, weights)
        families = _families(shapes, most) if has_signal and not grown[-1].is_faultless else []
        noise = selection.mean_loss(best, weights)
        while families and not should_stop(self.control):
            self.control.progress("training graded latches", 0.75)
            seeds = self.rng.integers(1 << 62, size=len(families)).tolist()
            tasks = [(*family, noise, seed) for family, seed in zip(families, seeds, strict=True)]
            graded = self.control.workers.map(lambda task: self._graded(*task), tasks)
            groups = [[member] for member in graded] + [graded] * (len(graded) > 1)
            blends = groups + [[member, *group] for member in grown[2:] for group in groups]
            fitting = (one for one in blends if sum(m.size for m in one) <= (most or np.inf))
            options += [self._option(*members) for members in fitting]
            # A smaller one can win only where its larger kin has.
            winner = choose(options).losses
            families = [
                (structure, n_blocks // 2)
                for (structure, n_blocks), member in zip(families, graded, strict=True)
                if n_blocks > 1 and np.array_equal(self._losses(member.logits), winner)
            ]
        return options

    def _grown(self, most: int) -> Iterator[_Member]:
        growth, best, waited = Growth(self.occurrences), np.inf, 0
        for turn in range(most + 1):
            size = len(growth.grown)
            build = partial(self._refitted, growth.grown[:], growth.coefficients, growth.penalties)
            member = self._member(build, is_crisp=True)
            if growth.is_faultless and self._losses(member.logits).max() < np.log(2):
                yield member._replace(is_faultless=True)
                return
            yield member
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

    def _graded(self, structure: Structure, n_blocks: int, noise: float, seed: int) -> _Member:
        graded = Graded(self.steps, structure, n_blocks, noise, seed)
        build = partial(self._finished, graded.trained(self.steps, self.control))
        return self._member(build)

    def _finished(self, graded: Graded, steps: Steps | None) -> Additive:
        return (graded if steps is None else graded.finished(steps, self.control)).additive()

    def _member(self, build: _Build, is_crisp: bool = False) -> _Member:
        part = build(None)
        size = sum(block.structure.n_latches for block in part.blocks)
        return _Member(
            size, part.coefficients.T @ self._features(part, self.held_out), build, is_crisp
        )

    def _features(self, part: Additive, steps: Steps) -> np.ndarray:
        states = state_probabilities(part.model(*self.alphabets), steps)
        return np.concatenate([np.ones((1, len(steps))), states.T])

    def _losses(self, logits: np.ndarray) -> np.ndarray:
        return -logistic.log_probabilities(logits)[self.held_out.labels, np.arange(logits.shape[1])]

    def _option(self, *members: _Member) -> Option:
        share = _BLEND_BOOST / len(members) if len(members) > 1 else 1.0

        def build(steps: Steps | None) -> Model:
            parts = self.control.workers.map(lambda member: member.build(steps), members)
            return blended(parts, share).model(*self.alphabets)

        losses = self._losses(share * np.sum([member.logits for member in members], axis=0))
        is_plain = all(member.is_crisp for member in members)
        size = sum(member.size for member in members)
        return Option(size, losses, build, is_plain, members[0].is_faultless)


def _families(shapes: Shapes, most: int | None) -> list[tuple[Structure, int]]:
    """The structures of graded blocks to train, and how many of each."""
    if shapes.n_latches:
        return [(shapes.structure(shapes.n_values or 3), shapes.n_latches)]
    # Coupled latches see order. One that can be rewritten sees what happened lately.
    coupled = shapes.structure(*[shapes.n_values or 3] * 2)
    recent = Structure.of(Component("soft", shapes.n_values or 4))
    counts = (
        (one, min(_GRADED_BLOCKS, (most or 99) // one.n_latches)) for one in (coupled, recent)
    )
    return [(structure, n_blocks) for structure, n_blocks in counts if n_blocks]
