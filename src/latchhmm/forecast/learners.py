"""What is asked for, and the contender that is one exact block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from latchhmm.control import Control
from latchhmm.data.moments import Examples
from latchhmm.forecast import select
from latchhmm.forecast.classifier_block import best_block
from latchhmm.forecast.folds import Folds, with_weights
from latchhmm.forecast.holding_out import LEAST_TO_HOLD_OUT
from latchhmm.forecast.refit import in_memory, refit
from latchhmm.forecast.select import Contender, Finished
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.steps import Steps
from latchhmm.latches import prediction
from latchhmm.latches.learner.search import RuleSearch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule

_FEW_CASES = 60
_MOST_STEPS = 4_000_000  # in all the prefixes that the search for a block sees


@dataclass(frozen=True)
class Goal:
    shapes: Shapes = Shapes()  # noqa: RUF009
    inference: Literal["auto", "exact", "approximate"] = "auto"
    max_rules: int | None = None
    class_weights: np.ndarray | None = None
    shares: np.ndarray | None = None  # (classes or 1,) of a log that the examples are a sample of
    rules: tuple[Rule, ...] = ()  # that the user gave, which the model must have
    searches: bool = True  # whether it may have others than those and the stage's
    # Gives the rules that lead the final model, from a new search and the weights of all moments.
    find: Callable[[RuleSearch, np.ndarray], Sequence[Rule]] | None = None

    @property
    def is_block_only(self) -> bool:
        is_sized = self.shapes.n_latches is not None or self.shapes.n_values is not None
        return self.inference == "exact" or (self.inference == "auto" and is_sized)

    @property
    def may_be_graded(self) -> bool:
        """Whether the block's moves may be probabilities."""
        return self.inference != "auto" or self.shapes.kind == "soft" or self.is_block_only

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
    is_plain = not (sees_more or examples.question.has_stage or goal.may_be_graded or goal.rules)
    if not (is_plain and folds.n_validated):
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
    if not folds.examples.classes or folds.examples.question.look_back is not None:
        return None, False
    examples = with_weights(_without_values(folds.examples), folds.training)
    shapes = goal.block_shapes
    steps = labelled_steps(examples)
    search = partial(
        best_block,
        alphabets=(examples.events.symbols, examples.classes),
        shapes=shapes,
        hints=np.array(hints, np.int64),
        rng=rng,
        control=control,
    )
    block = search(steps, is_only_hope=goal.is_block_only or shapes.kind == "soft", rival=rival)
    total = steps.weights.sum()
    is_plain = not (examples.question.has_stage or folds.examples.events.columns)
    is_doubtful = False
    if block is None and total < LEAST_TO_HOLD_OUT and is_plain:
        block = search(steps, is_only_hope=True)
        is_doubtful = block is None and total < _FEW_CASES and not hints
    if is_doubtful:
        # A handful of examples cannot justify any rule, yet a user who gives them wants it.
        block = search(
            replace(steps, weights=steps.weights * _FEW_CASES / total), is_only_hope=True
        )
        if block is not None and not is_faultless(block, examples):
            block = None
    if block is None or not (block.is_crisp or goal.may_be_graded):
        return None, False
    if n_rules(block) > (goal.max_rules or np.inf):
        return None, False
    return block, is_doubtful


def _without_values(examples: Examples) -> Examples:
    """A block reads none, and every sample of the events would copy them."""
    events = replace(examples.events, columns={})
    return examples.with_events(events)


def block_contender(block: RuleModel, folds: Folds, penalty: float) -> Contender:
    def refitted(weights: np.ndarray) -> RuleModel:
        return refit(block, in_memory(folds.weighted(weights * folds.effect)))

    def finish() -> Finished:
        return Finished(refitted(folds.training), refitted(folds.everything))

    if folds.n_validated:
        penalty += select.BLOCK_PENALTY
    else:  # Rules then count their own penalties too.
        penalty += select.BLOCK_EVENT_PENALTY * len(block.blocks[0].inputs)
    loss = _loss(block, folds.weighted(folds.validation))
    return Contender(block.n_latches, loss, penalty, finish)


def labelled_steps(examples: Examples) -> Steps:
    """Each moment's events as a sequence. Those grow with the square of a case's length, so only
    the moments at events are taken, and of those the earliest."""
    if examples.question.has_stage:
        moments = examples.moments
        is_taken = moments.is_at_event if moments.is_at_event.any() else np.ones(len(moments), bool)
        lengths = np.sort(moments.seen[is_taken])
        n_fitting = int(np.searchsorted(np.cumsum(lengths), _MOST_STEPS, "right"))
        is_taken &= moments.seen <= lengths[max(n_fitting - 1, 0)]
        examples = examples.take(np.flatnonzero(is_taken))
    prefixes = examples.moments.prefixes()
    n_classes = len(examples.classes)
    return Steps.labelled(prefixes, examples.targets, examples.weights, n_classes).merged()


def is_faultless(model: RuleModel, examples: Examples) -> bool:
    found = prediction.predict(model, examples.moments).argmax(axis=1)
    return bool((found == examples.targets).all())


def n_rules(block: RuleModel) -> int:
    """States with one output are one rule."""
    return len(np.unique(block.output.read(np.eye(block.n_features)), axis=0))


def _loss(model: RuleModel, examples: Examples) -> float:
    found = prediction.predict(model, examples.moments)[np.arange(len(examples)), examples.targets]
    return float(-np.log(np.maximum(found, 1e-300)) @ examples.weights)
