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
from latchhmm.forecast.select import Finished, select, size_curve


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
    candidates = [baseline := rules.baseline()]
    block, is_doubtful = learners.faultless_block(folds, goal, rng, control), False
    is_open = block is None and not goal.is_block_only
    if is_open:
        candidates.append(rules.strong_rules())
    if block is None:
        block, is_doubtful = learners.exact_block(
            folds, goal, rules.hints, rules.loss, rng, control
        )
    if block is not None:
        candidates.append(learners.block_candidate(block, folds, rules.toll_for(block)))
    if is_open and folds.n_validated:
        if block is not None and block.is_crisp:
            candidates.append(rules.strong_rules(block))
        candidates += rules.more_rules()
        if goal.wants_graded and select(candidates) is not baseline:
            candidates += learners.graded_candidates(folds, goal, select(candidates), rng, control)
    chosen = select(candidates) if is_open and not is_doubtful else candidates[-1]

    control.progress("finishing on all cases", 0.85)
    finished, total = chosen.finish(), float(folds.validation.sum())
    return FitResult(
        finished,
        baseline.finish(),
        with_weights(examples, examples.weights - held_out),
        with_weights(examples, held_out) if held_out.any() else None,
        (baseline.loss - chosen.loss) / chosen.nat if folds.n_validated else 0.0,
        size_curve(candidates, chosen, finished.model.n_latches, total) if held_out.any() else [],
        is_doubtful,
        folds.shares,
    )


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
        pairs = (finished.measured, training), (finished.model, everything)
        measured, model = (
            refit(*pair, shares, goal.class_weights, is_larger=is_larger) for pair in pairs
        )
        return Finished(measured, model, finished.n_proposed)

    return replace(result, chosen=on_all(result.chosen), baseline=on_all(result.baseline))
