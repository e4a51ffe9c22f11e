"""What is asked for, and the candidates made of blocks: one exact, or many graded."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from latchhmm.control import Control
from latchhmm.data.moments import Examples
from latchhmm.forecast import select
from latchhmm.forecast.classifier_block import best_block
from latchhmm.forecast.folds import LEAST_TO_HOLD_OUT, Folds
from latchhmm.forecast.refit import in_memory, refit
from latchhmm.forecast.select import Candidate, Finished
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Structure
from latchhmm.latches import prediction
from latchhmm.latches.additive import blended
from latchhmm.latches.model import RuleModel

_FEW_CASES = 60
_MOST_BLOCKS = 8  # graded ones of each family: one vector of lanes
_BLEND_BOOST = 1.05  # Models err apart, so the mean of their scores is less sure than it could be.


@dataclass(frozen=True)
class Goal:
    shapes: Shapes = Shapes()  # noqa: RUF009
    inference: Literal["auto", "exact", "approximate"] = "auto"
    max_rules: int | None = None
    class_weights: np.ndarray | None = None
    shares: np.ndarray | None = None  # (classes or 1,) of a log that the examples are a sample of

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


def faultless_block(
    folds: Folds, goal: Goal, rng: np.random.Generator, control: Control
) -> RuleModel | None:
    """One that is right on every training case, which leaves the other learners nothing to do."""
    examples = folds.examples
    sees_more = examples.events.columns or examples.events.times is not None
    if sees_more or examples.question.has_stage or goal.may_be_graded or not folds.n_validated:
        return None
    block, _ = exact_block(folds, goal, [], 0.0, rng, control)
    return block if block and is_faultless(block, folds.weighted(folds.training)) else None


def exact_block(
    folds: Folds,
    goal: Goal,
    hints: list[int],
    rival: float,
    rng: np.random.Generator,
    control: Control,
) -> tuple[RuleModel | None, bool]:
    """The block, and whether it fits every case with too few of them to rule out chance.

    `hints` are the events that the strong rules name, and `rival` is their loss.
    """
    examples, shapes = folds.weighted(folds.training), goal.block_shapes
    if not examples.classes or examples.question.look_back is not None:
        return None, False
    steps, alphabets = labelled_steps(examples), (examples.events.symbols, examples.classes)
    given = np.array(hints, np.int64)
    search = partial(
        best_block, alphabets=alphabets, shapes=shapes, hints=given, rng=rng, control=control
    )
    block = search(steps, is_only_hope=goal.is_block_only or shapes.kind == "soft", rival=rival)
    is_doubtful, total = False, steps.weights.sum()
    has_values = bool(examples.events.columns)
    if (
        block is None
        and total < LEAST_TO_HOLD_OUT
        and not (examples.question.has_stage or has_values)
    ):
        block = search(steps, is_only_hope=True)
        if is_doubtful := block is None and total < _FEW_CASES and not hints:
            # A handful of examples cannot pay for any rule, yet a user who gives them wants it.
            block = search(
                replace(steps, weights=steps.weights * _FEW_CASES / total), is_only_hope=True
            )
            block = block if block is not None and is_faultless(block, examples) else None
    if block is None or not (block.is_crisp or goal.may_be_graded):
        return None, False
    return (block, is_doubtful) if n_rules(block) <= (goal.max_rules or np.inf) else (None, False)


def block_candidate(block: RuleModel, folds: Folds, toll: float) -> Candidate:
    def finish() -> Finished:
        measured = refit(block, in_memory(folds.weighted(folds.training * folds.effect)))
        return Finished(
            measured, refit(block, in_memory(folds.weighted(folds.everything * folds.effect)))
        )

    # With no cases to validate on, rules pay their charges, and a block pays for its events.
    toll += (
        select.BLOCK_TOLL if folds.n_validated else select.EVENT_TOLL * len(block.blocks[0].inputs)
    )
    return Candidate(block.n_latches, _validation_loss(block, folds), toll, finish)


def graded_candidates(
    folds: Folds, goal: Goal, rules: Candidate, rng: np.random.Generator, control: Control
) -> list[Candidate]:
    """Each family of graded blocks, their mean, and its mean with the best rules."""
    from latchhmm.forecast.graded import Graded

    alphabets = folds.examples.events.symbols, folds.examples.classes
    learnt, checked = folds.splits[0]
    steps, noise = labelled_steps(folds.weighted(learnt)), rules.loss / folds.validation.sum()
    control.progress("training graded latches", 0.75)
    tasks = [(*one, noise, int(rng.integers(1 << 62))) for one in _families(goal.shapes)]
    trained = control.workers.map(lambda task: Graded(steps, *task).trained(steps, control), tasks)

    def candidate(members: list[Graded]) -> Candidate:
        def model(parts: list[Graded]) -> RuleModel:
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


def is_faultless(model: RuleModel, examples: Examples) -> bool:
    found = prediction.predict(model, examples.moments).argmax(axis=1)
    return bool((found == examples.targets).all())


def n_rules(block: RuleModel) -> int:
    """States with one output are one rule."""
    return len(np.unique(block.output.read(np.eye(block.n_features)), axis=0))


def _validation_loss(model: RuleModel, folds: Folds) -> float:
    return _loss(model, folds.weighted(folds.validation))


def _loss(model: RuleModel, examples: Examples) -> float:
    found = prediction.predict(model, examples.moments)[np.arange(len(examples)), examples.targets]
    return float(-np.log(np.maximum(found, 1e-300)) @ examples.weights)
