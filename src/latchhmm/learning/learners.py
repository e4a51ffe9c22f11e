"""Each learner's candidates. None of them calls another, or knows which will be chosen."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.inference import prediction
from latchhmm.inference.steps import Steps
from latchhmm.learning import logistic, select
from latchhmm.learning.additive import Additive, blended
from latchhmm.learning.control import Control
from latchhmm.learning.folds import Folds
from latchhmm.learning.interrupts import should_stop
from latchhmm.learning.refit import in_memory, refit
from latchhmm.learning.rules import settings
from latchhmm.learning.rules.grower import Grower, Limits, n_latches
from latchhmm.learning.select import Candidate, Finished
from latchhmm.learning.structure.classifier_block import best_block
from latchhmm.learning.structure.shapes import Shapes
from latchhmm.model.parameters import Block, Model
from latchhmm.model.structure import Component, Structure

_FEW_CASES = 60
_MOST_BLOCKS = 8  # graded ones of each family: one vector of lanes
_UNVALIDATED_LEVEL = 1.2  # With no cases to check them on, rules must pay more.
_BLEND_BOOST = 1.05  # Models err apart, so the mean of their scores is less sure than it could be.


@dataclass(frozen=True)
class Goal:
    shapes: Shapes = Shapes()  # noqa: RUF009
    inference: Literal["auto", "exact", "approximate"] = "auto"
    max_rules: int | None = None
    class_weights: np.ndarray | None = None

    @property
    def is_block_only(self) -> bool:
        is_sized = self.shapes.n_latches is not None or self.shapes.n_values is not None
        return self.inference == "exact" or (self.inference == "auto" and is_sized)

    @property
    def may_be_graded(self) -> bool:
        return self.inference != "auto" or self.shapes.kind == "soft" or self.is_block_only

    @property
    def wants_graded(self) -> bool:
        return self.may_be_graded and not self.is_block_only and self.max_rules is None

    @property
    def most_latches(self) -> int | None:
        """Under approximate inference, `n_latches` is no more than an upper limit."""
        return self.shapes.n_latches or self.shapes.max_latches

    @property
    def block_shapes(self) -> Shapes:
        if self.inference != "approximate":
            return self.shapes
        return replace(self.shapes, n_latches=None, max_latches=self.most_latches)


class RuleLearner:
    """One grower for each fold that is left out, all taken through the same levels."""

    def __init__(self, folds: Folds, goal: Goal, control: Control) -> None:
        self.folds, self.goal, self.control = folds, goal, control
        examples = folds.examples
        self._scale = 1.0 if examples.classes else logistic.spread(examples.targets)
        self._centre = 0.0 if examples.classes else float(np.median(examples.targets))
        if not examples.classes:
            examples = replace(examples, targets=(examples.targets - self._centre) / self._scale)
        limits = Limits(goal.max_rules or np.inf, goal.most_latches or np.inf)
        grower = Grower(examples, logistic.loss_for(examples), limits, control)
        self._staged = [grower.on(learnt) for learnt, _ in folds.splits]
        for grower in self._staged:
            grower.grow_stage(is_baseline=examples.question.has_stage and not goal.is_block_only)
        self.hints: list[int] = []  # the events that the strong rules name

    def baseline(self) -> Candidate:
        """The stage alone."""
        return self._candidate(self._staged, (), 0.0, None, None)

    def candidates(self, block: Model | None = None) -> list[Candidate]:
        """Strong rules, and then ever more weak ones, beside the block if there is one."""
        blocks, growers = () if block is None else block.blocks, self._staged
        if block is None:
            growers[0].add_candidates()
        else:
            batches = prediction.features(block, self.folds.examples.moments)
            states = np.concatenate([batch for _, batch in batches])[:, 1:].T
            growers = [grower.beside(states, block.n_latches) for grower in growers]
        growers = [grower.copy() for grower in growers]
        level = 1.0 if self.folds.n_validated else _UNVALIDATED_LEVEL
        for grower in growers:
            grower.grow_strong(level)
        own = growers[0].strong[growers[0].n_stage :]
        self.hints += [x for rule in own for term in rule.terms for x in term.test.latch.events]
        found = [self._candidate(growers, blocks, select.STRONG_TOLL, level, None)]
        is_limited = min(growers[0].limits) <= settings.MOST_STRONG
        schedule = [(one, None) for one in settings.STRONG_LEVELS if is_limited]
        schedule = schedule or [(level, one) for one in settings.WEAK_LEVELS]  # type: ignore[misc]
        for strong, weak in schedule if self.folds.n_validated else ():
            best = select.select(found)
            is_past_best = len(found) > 2 and found[-1].loss > best.loss + select.WEAK_TOLL
            if is_past_best or best.loss < best.toll + 1 or should_stop(self.control):
                break
            self.control.progress(f"growing rules: {len(growers[0].rules)}", 0.4 + len(found) / 25)
            growers = [grower.copy() for grower in growers]
            for grower in growers:
                grower.grow_strong(strong) if weak is None else grower.grow_weak(weak)
            found.append(self._candidate(growers, blocks, select.WEAK_TOLL, strong, weak))
        return found

    def _candidate(
        self,
        growers: list[Grower],
        blocks: tuple[Block, ...],
        toll: float,
        strong: float | None,
        weak: float | None,
    ) -> Candidate:
        @cache
        def finish() -> Finished:
            measured = growers[0].on(self.folds.training)
            if strong is not None and self.folds.n_validated:
                measured.grow_strong(strong)
            if weak is not None:
                measured.grow_weak(weak, growers[0].weak)
            final = measured.on(self.folds.everything)
            if weak is not None:
                final.grow_weak(weak)
            models = (self._model(one, blocks) for one in (measured, final))
            return Finished(next(models), next(models), len(measured.strong))

        loss = sum(
            one.loss(one.scores, one.targets, checked).losses.sum()
            for one, (_, checked) in zip(growers, self.folds.splits, strict=True)
        )
        if not self.folds.n_validated:
            toll += sum(rule.charge for rule in growers[0].strong)
        if not self.folds.examples.classes:  # A nat is worth less where the errors are small.
            toll *= 2 * loss / self.folds.validation.sum()
        size = n_latches(growers[0].rules) + sum(block.structure.n_latches for block in blocks)
        return Candidate(size, float(loss), toll, finish)

    def _model(self, grower: Grower, blocks: tuple[Block, ...]) -> Model:
        coefficients = grower.coefficients * self._scale
        coefficients[0] += self._centre
        coefficients = np.insert(coefficients, [1] * len(blocks), 0, axis=0)
        part = Additive(blocks, coefficients, tuple(one.rule for one in grower.rules))
        return part.model(self.folds.examples.events.symbols, self.folds.examples.classes)


def exact_block(
    folds: Folds, goal: Goal, hints: list[int], rng: np.random.Generator, control: Control
) -> tuple[Model | None, bool]:
    """The block, and whether it fits every case with too few of them to rule out chance."""
    examples, shapes = folds.weighted(folds.training), goal.block_shapes
    is_few = not folds.n_validated and not examples.events.columns
    if not examples.classes or examples.question.look_back is not None:
        return None, False
    steps, alphabets = labelled_steps(examples), (examples.events.symbols, examples.classes)
    is_only_hope = is_few or goal.is_block_only or shapes.kind == "soft"
    search = partial(best_block, alphabets=alphabets, shapes=shapes, rng=rng, control=control)
    block = search(steps, hints=np.array(hints, np.int64), is_only_hope=is_only_hope)
    if is_doubtful := block is None and is_few and steps.weights.sum() < _FEW_CASES:
        # A handful of examples cannot pay for any rule, yet a user who gives them wants it.
        louder = replace(steps, weights=steps.weights * _FEW_CASES / steps.weights.sum())
        block = search(louder, hints=np.zeros(0, np.int64), is_only_hope=True)
        block = block if block is not None and is_faultless(block, examples) else None
    if block is None or not (block.is_crisp or goal.may_be_graded):
        return None, False
    return (block, is_doubtful) if n_rules(block) <= (goal.max_rules or np.inf) else (None, False)


def block_candidate(block: Model, folds: Folds) -> Candidate:
    def finish() -> Finished:
        measured = refit(block, in_memory(folds.weighted(folds.training)))
        return Finished(measured, refit(block, in_memory(folds.weighted(folds.everything))))

    return Candidate(block.n_latches, _validation_loss(block, folds), select.BLOCK_TOLL, finish)


def graded_candidates(
    folds: Folds, goal: Goal, rules: Candidate, rng: np.random.Generator, control: Control
) -> list[Candidate]:
    """Each family of graded blocks, their mean, and its mean with the best rules."""
    from latchhmm.learning.gradient.graded import Graded

    alphabets = folds.examples.events.symbols, folds.examples.classes
    learnt, checked = folds.splits[0]
    steps, noise = labelled_steps(folds.weighted(learnt)), rules.loss / folds.validation.sum()
    control.progress("training graded latches", 0.75)
    tasks = [(*one, noise, int(rng.integers(1 << 62))) for one in _families(goal.shapes)]
    trained = control.workers.map(lambda task: Graded(steps, *task).trained(steps, control), tasks)

    def candidate(members: list[Graded]) -> Candidate:
        def model(parts: list[Graded]) -> Model:
            share = _BLEND_BOOST / len(parts) if len(parts) > 1 else 1.0
            return blended([part.additive() for part in parts], share).model(*alphabets)

        def finish() -> Finished:
            everything = labelled_steps(folds.weighted(folds.everything))
            finished = control.workers.map(lambda one: one.finished(everything, control), members)
            return Finished(model(members), model(finished))

        # Only the first fold is unseen, so the loss there stands for that of all the folds.
        rough = model(members)
        loss = _loss(rough, folds.weighted(checked)) * folds.validation.sum() / checked.sum()
        return Candidate(rough.n_latches, loss, select.GRADED_TOLL, finish)

    found = [
        candidate(group) for group in [[one] for one in trained] + [trained][: len(trained) - 1]
    ]
    return [one for one in found if one.n_latches <= (goal.most_latches or np.inf)]


def _families(shapes: Shapes) -> list[tuple[Structure, int]]:
    """The structures of graded blocks to train, and how many of each."""
    if shapes.n_latches:
        return [(shapes.structure(shapes.n_values or 3), shapes.n_latches)]
    # Coupled latches see order. One that can be rewritten sees what happened lately.
    coupled = shapes.structure(*[shapes.n_values or 3] * 2)
    recent = Structure.of(Component("soft", shapes.n_values or 4))
    most = shapes.max_latches or 2 * _MOST_BLOCKS
    counts = ((one, min(_MOST_BLOCKS, most // one.n_latches)) for one in (coupled, recent))
    return [(structure, n_blocks) for structure, n_blocks in counts if n_blocks]


def labelled_steps(examples: Examples) -> Steps:
    prefixes, n_classes = examples.moments.prefixes(), len(examples.classes)
    return Steps.labelled(prefixes, examples.targets, examples.weights, n_classes).merged()


def is_faultless(model: Model, examples: Examples) -> bool:
    found = prediction.predict(model, examples.moments).argmax(axis=1)
    return bool((found == examples.targets).all())


def n_rules(block: Model) -> int:
    """States with one output are one rule."""
    return len(np.unique(block.output.read(np.eye(block.n_features)), axis=0))


def _validation_loss(model: Model, folds: Folds) -> float:
    return _loss(model, folds.weighted(folds.validation))


def _loss(model: Model, examples: Examples) -> float:
    found = prediction.predict(model, examples.moments)[np.arange(len(examples)), examples.targets]
    return float(-np.log(np.maximum(found, 1e-300)) @ examples.weights)
