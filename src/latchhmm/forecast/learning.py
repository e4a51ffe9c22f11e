"""From examples to a model, in a straight line."""

from dataclasses import dataclass, replace

import numpy as np

from latchhmm.control import Control
from latchhmm.data.moments import Examples
from latchhmm.forecast import learners
from latchhmm.forecast.folds import fold, with_weights
from latchhmm.forecast.learners import Goal
from latchhmm.forecast.refit import Total, refit
from latchhmm.forecast.rule_path import RulePath
from latchhmm.forecast.select import Contender, Finished, select, size_curve


@dataclass(frozen=True, eq=False)
class FitResult:
    chosen: Finished
    baseline: Finished  # of the stage alone
    trained: Examples
    held_out: Examples | None
    saving: float  # nats by which the choice beat the baseline in validation
    size_curve: list[tuple[int, float]]  # latches and validation loss
    is_doubtful: bool  # It fits every case, but there are too few to rule out chance.
    shares: np.ndarray | None  # of each class, that the learners saw; None for all


def fit(
    examples: Examples, held_out: np.ndarray, goal: Goal, rng: np.random.Generator, control: Control
) -> FitResult:
    """`held_out` is how much of each example's weight is kept back for measuring."""
    folds = fold(examples, held_out, rng)
    rules = RulePath(folds, goal, control)
    baseline = rules.baseline()
    contenders, is_doubtful = [rules.unsearched()], False
    if goal.searches:
        contenders, is_doubtful = _searched(contenders[0], rules, goal, rng)
    is_imposed = is_doubtful or goal.is_block_only
    chosen = contenders[-1] if is_imposed else select(contenders)

    control.progress("finishing on all cases", 0.85)
    finished = chosen.finish()
    curve = size_curve(contenders, chosen, finished.model.n_latches, folds.validation.sum())
    return FitResult(
        finished,
        baseline.finish(),
        with_weights(examples, examples.weights - held_out),
        with_weights(examples, held_out) if held_out.any() else None,
        (baseline.loss - chosen.loss) / chosen.nat if folds.n_validated else 0.0,
        curve if held_out.any() else [],
        is_doubtful,
        folds.shares,
    )


def _searched(
    unsearched: Contender, rules: RulePath, goal: Goal, rng: np.random.Generator
) -> tuple[list[Contender], bool]:
    """And whether the last fits every case, with too few of them to rule out chance."""
    folds, control = rules.folds, rules.control
    if (block := learners.faultless_block(folds, goal, rng, control)) is not None:
        return [unsearched, learners.block_contender(block, folds, 0.0)], False
    contenders = [unsearched]
    if not goal.is_block_only:
        contenders.append(rules.strong_rules())
    block, is_doubtful = learners.exact_block(folds, goal, rules.hints, rules.loss, rng, control)
    if block is not None and not goal.rules:
        contenders.append(learners.block_contender(block, folds, rules.penalty_for(block)))
        if learners.is_faultless(block, folds.weighted(folds.training)):
            return contenders, is_doubtful  # Rules beside it would only restate it.
    if folds.n_validated and not goal.is_block_only:
        if block is not None and block.is_crisp:
            contenders.append(rules.strong_rules(block))
        contenders += rules.of_races()
        contenders += rules.more_rules()
    return contenders, is_doubtful and not goal.rules


def refitted(
    result: FitResult,
    training: Total,
    everything: Total,
    shares: np.ndarray | None,
    goal: Goal,
    is_larger: bool = True,
) -> FitResult:
    """For all the data, of which the learners saw `shares`, and for the goal's class weights."""

    def on_all(finished: Finished) -> Finished:
        measured = refit(
            finished.measured, training, shares, goal.class_weights, is_larger=is_larger
        )
        model = refit(finished.model, everything, shares, goal.class_weights, is_larger=is_larger)
        return Finished(measured, model, finished.n_proposed)

    return replace(result, chosen=on_all(result.chosen), baseline=on_all(result.baseline))
