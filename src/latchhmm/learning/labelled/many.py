"""Models of many latches under an additive output: races, grown, graded, and blends of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latchhmm.inference.filtering import state_probabilities
from latchhmm.inference.steps import Steps
from latchhmm.learning import logistic
from latchhmm.learning.additive import Additive, blended
from latchhmm.learning.control import Control
from latchhmm.learning.gradient.graded import Graded
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.labelled import selection
from latchhmm.learning.labelled.growing import Growth
from latchhmm.learning.labelled.grown import as_blocks
from latchhmm.learning.labelled.occurrences import Occurrences
from latchhmm.learning.labelled.one_block import Alphabets
from latchhmm.learning.labelled.selection import Option
from latchhmm.learning.races.latches import PENALTY as RACE_PENALTY
from latchhmm.learning.stepwise.independent import crisp_races
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model.parameters import Model
from latchhmm.model.structure import Component, Structure

_MOST_GROWN, _MOST_RACES = 300, 32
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
        races = self._races(
            replace(shapes, n_latches=None, n_free=0, max_latches=most or _MOST_RACES)
        )
        options = [self._option(member) for member in (*grown, races)]
        options += self._blends([races], grown[1:], most)
        weights = self.held_out.weights
        best = selection.frontier(options, weights)[-1]
        has_signal = selection.beats(best, options[0], _LEAST_LEAD, weights)
        is_done = grown[-1].is_faultless or races.is_faultless
        families = _families(shapes, most) if has_signal and not is_done else []
        noise = selection.mean_loss(best, weights)
        while families and not should_stop(self.control):
            self.control.progress("training graded latches", 0.75)
            seeds = self.rng.integers(1 << 62, size=len(families)).tolist()
            tasks = [(*family, noise, seed) for family, seed in zip(families, seeds, strict=True)]
            graded = self.control.workers.map(lambda task: self._graded(*task), tasks)
            for group in [[member] for member in graded] + [graded] * (len(graded) > 1):
                options += self._blends(group, [None, races, *grown[2:]], most)
            # A smaller one can win only where its larger kin has.
            winner = choose(options).losses
            families = [
                (structure, n_blocks // 2)
                for (structure, n_blocks), member in zip(families, graded, strict=True)
                if n_blocks > 1 and np.array_equal(self._losses(member.logits), winner)
            ]
        return options

    def _blends(
        self, group: list[_Member], partners: Sequence[_Member | None], most: int | None
    ) -> list[Option]:
        blends = (group if one is None else [one, *group] for one in partners)
        return [self._option(*b) for b in blends if sum(one.size for one in b) <= (most or np.inf)]

    def _races(self, shapes: Shapes) -> _Member:
        """Independent crisp latches, each set by the first of several events."""
        part = Additive.of(crisp_races(self.steps, shapes, self.control))
        rows = np.append(0, np.flatnonzero(part.coefficients[1:].any(axis=1)) + 1)
        penalties = np.full(len(rows), RACE_PENALTY)
        member = self._member(partial(self._refitted, part, rows, penalties), is_crisp=True)
        logits = part.coefficients.T @ self._features(part, self.steps)
        is_faultless = _are_right(logits, self.steps) and _are_right(member.logits, self.held_out)
        return member._replace(is_faultless=is_faultless)

    def _grown(self, most: int) -> Iterator[_Member]:
        growth, best, waited = Growth(self.occurrences), np.inf, 0
        for turn in range(most + 1):
            size = len(growth.grown)
            blocks, states = as_blocks(growth.grown, self.steps.n_inputs)
            n_states = sum(block.structure.n_states for block in blocks)
            part = Additive(tuple(blocks), np.zeros((1 + n_states, len(growth.logits))))
            part.coefficients[rows := np.append(0, states + 1)] = growth.coefficients
            build = partial(self._refitted, part, rows, growth.penalties)
            member = self._member(build, is_crisp=True)
            if _are_right(growth.logits, self.steps) and _are_right(member.logits, self.held_out):
                yield member._replace(is_faultless=True)
                return
            yield member
            loss = self._losses(member.logits) @ self.held_out.weights
            best, waited = min(best, loss), 0 if loss < best else waited + 1
            # With many classes, the first latches may not yet make up for the fitted base rates.
            has_stalled = waited >= _PATIENCE and size > max(8, self.steps.n_outputs // 2)
            if size >= most or has_stalled or should_stop(self.control):
                return
            self.control.progress(f"growing latches: {size}", 0.5 + 0.2 * turn / (turn + 8))
            room = min(max(2, size // 3), most - size)
            extend = partial(growth.extend, room, _LEAST_GAIN)
            if not ((turn % 4 and extend(thorough=False)) or extend(thorough=True)):
                return

    def _refitted(
        self, part: Additive, rows: np.ndarray, penalties: np.ndarray, steps: Steps | None
    ) -> Additive:
        """Only the given rows of the coefficients are in use."""
        if steps is None:
            return part
        features, refitted = self._features(part, steps)[rows], part.coefficients.copy()
        refitted[rows] = logistic.fit(features.astype(np.float32), steps, refitted[rows], penalties)
        return Additive(part.blocks, refitted)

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
        return Option(size, losses, build, is_plain, all(one.is_faultless for one in members))


def _are_right(logits: np.ndarray, steps: Steps) -> bool:
    return bool((logistic.log_probabilities(logits).argmax(axis=0) == steps.labels).all())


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
