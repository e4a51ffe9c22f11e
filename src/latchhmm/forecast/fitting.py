"""A fit from end to end: question, moments, model, evidence. It needs no scikit-learn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latchhmm.control import Control, Progress, deferred_interrupt, one_blas_thread
from latchhmm.data import arguments
from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast import folds, labels
from latchhmm.forecast.evidence import split
from latchhmm.forecast.evidence.gathering import gather
from latchhmm.forecast.evidence.leaks import Leak, leaks
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.learners import Goal, is_faultless, labelled_steps
from latchhmm.forecast.learning import FitResult, fit, refitted
from latchhmm.forecast.negations import without_negations
from latchhmm.forecast.refit import in_memory
from latchhmm.forecast.select import Finished
from latchhmm.hmm.outputs import AdditiveOutput, DurationOutput, TableOutput
from latchhmm.hmm.search import memory
from latchhmm.latches.model import RuleModel
from latchhmm.model_file import Saved
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.workers import Workers

MOST_CLASSES = 200
# On a small log a real gain need not show in a fifth of the cases. A model stands if validation
# saved this many nats, as luck does once in 400 times, and the held-out cases do not refute it.
_CLEAR_SAVING, _REFUTED = 6.0, -2.0


@dataclass(frozen=True, eq=False)
class Fitted:
    model: RuleModel
    evidence: Evidence
    reading: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    stopped: str | None = None  # why the search was cut short, if it was

    def saved(self, given: FitSettings) -> Saved:
        is_number = self.model.output.is_number
        name, stored = (
            "LatchRegressor" if is_number else "LatchClassifier",
            given.to_json(is_number),
        )
        return Saved(name, stored, self.model, {}, self.reading, self.evidence.to_json())


def fit_log(
    given: FitSettings, log: EventLog, by: str = "random", progress: Progress | None = None
) -> Fitted:
    """`by` says which fifth is held out: a "random" one, or the latest by "time"."""
    examples = log.examples()
    marks = None
    if by == "time" and examples.question.judged == "stream":
        marks = examples.groups >= np.quantile(np.unique(examples.groups), 1 - folds.HELD_OUT_SHARE)
    elif by == "time":
        # Cases too recent to be examples must not use up the share.
        used, position = np.unique(examples.groups, return_inverse=True)
        marks = log.take(used).latest(folds.HELD_OUT_SHARE)[position]
    return fit_examples(given, examples, marks, progress, log.schema, log.positive)


def fit_examples(
    given: FitSettings,
    examples: Examples,
    is_held_out: np.ndarray | None,
    progress: Progress | None,
    schema: LogSchema | None = None,
    outcomes: list[Any] | None = None,
) -> Fitted:
    """Unless the settings name the classes of interest, they are the `outcomes`."""
    rng = arguments.generator(given.random_state)
    examples = _checked(examples)
    if is_held_out is None or is_held_out.any():
        examples = folds.with_copies_grouped(examples)
    held_out = (
        folds.held_out_weights(examples, rng)
        if is_held_out is None
        else examples.weights * is_held_out
    )
    if given.early and examples.question.judged == "end":
        examples, case = examples.at_every_step()
        held_out = held_out[case]
    goal = given.goal(examples)
    positive = labels.positive(given.positive, outcomes, examples.classes)
    with controlled(given, progress) as control:
        result = learn(examples, held_out, goal, rng, control)
        if result.shares is not None or goal.class_weights is not None:
            totals = in_memory(result.trained), in_memory(examples)
            # A sample of moments has some of nearly every case, and the rest say little more.
            is_larger = not examples.question.has_stage or examples.n_groups > folds.MOST_MOMENTS
            result = refitted(result, *totals, result.shares, goal, is_larger)
        marks = None if result.held_out is None else held_out > 0
        found = leaks(examples, schema, result.chosen.measured, result.baseline.measured, marks)
        fitted = concluded(result, goal, positive, found, schema, control.stopped)
    if marks is not None and (held_out == examples.weights)[marks].all():
        fitted.evidence.split = split.remember(fitted.model, examples, marks)
    return fitted


@contextmanager
def controlled(given: FitSettings, progress: Progress | None) -> Iterator[Control]:
    with Workers(given.n_jobs) as workers, one_blas_thread():
        yield Control(workers, given.max_time, progress or Control.progress)


def learn(
    examples: Examples, held_out: np.ndarray, goal: Goal, rng: np.random.Generator, control: Control
) -> FitResult:
    _check_classes(examples, examples.weights > held_out)
    if goal.is_block_only or goal.shapes.n_values or goal.shapes.n_free:
        some = examples.take(np.arange(min(len(examples), 1000)))
        memory.check_fits(goal.block_shapes, labelled_steps(some), 16, "n_latches", "n_values")
    with deferred_interrupt(control):
        result = fit(examples, held_out, goal, rng, control)
        if _lacks_examples(result):
            again = fit(examples, 0 * held_out, goal, rng, control)
            result = again if is_faultless(again.chosen.model, examples) else result
    return result


def concluded(
    result: FitResult,
    goal: Goal,
    positive: list[int] | None,
    found: list[Leak],
    schema: LogSchema | None,
    stopped: str | None,
    over_shards: Callable | None = None,
) -> Fitted:
    """`over_shards` is as in `gather`."""
    model, evidence = standing(result, goal, positive, over_shards)
    evidence.leaks = found
    reading = None if schema is None else reading_for(model, schema)
    warnings = [*cautions(model, evidence, result, goal, stopped)]
    return Fitted(model, evidence, reading, warnings, stopped)


def standing(
    result: FitResult, goal: Goal, positive: list[int] | None, over_shards: Callable | None
) -> tuple[RuleModel, Evidence]:
    """The chosen model if anything of it holds up, and otherwise that of the stage alone."""

    def evidence_for(one: Finished) -> Evidence:
        models = one.model, one.measured, baseline.measured
        return gather(
            *models, one.n_proposed, result.trained, result.held_out, positive, over_shards
        )

    chosen, baseline = without_negations(result.chosen, result.trained), result.baseline
    if result.trained.question.is_duration:
        chosen, baseline = _never_negative(chosen), _never_negative(baseline)
    model, evidence = chosen.model, evidence_for(chosen)
    is_validated = result.saving > _CLEAR_SAVING and (evidence.advantage or 0) > _REFUTED
    stands = evidence.has_finding or evidence.beats_baseline or is_validated
    if not (stands or goal.is_block_only or result.held_out is None or _is_blind(model)):
        model, evidence = baseline.model, evidence_for(baseline)
    evidence.size_curve = [*result.size_curve]
    return model, evidence


def cautions(
    model: RuleModel, evidence: Evidence, result: FitResult, goal: Goal, stopped: str | None
) -> Iterator[str]:
    yield from map(str, evidence.leaks)
    if goal.is_block_only and (result.trained.events.columns or evidence.question.uses_time):
        yield (
            "one block sees only the names of events, so no value or time was used. To use them, "
            "leave out --latches, --values and --inference"
        )
    if stopped:
        yield f"the fit stopped early because {stopped}; it keeps its best model so far"
    elif result.is_doubtful:
        yield "the model fits every case, but there are too few cases to rule out chance"
    elif _is_blind(model) and goal.is_block_only and goal.max_rules:
        yield f"no block was found within --max-rules {goal.max_rules}, so the model has no latch"
    elif _is_blind(model) and model.rules:
        yield "nothing tells more than how far a case has got, so the model knows only that"
    elif _is_blind(model):
        yield "no event bears on the label beyond chance, so the model has no latch"


def reading_for(model: RuleModel, schema: LogSchema) -> dict[str, Any]:
    """New data need bring only what the rules test."""
    use = {name: kind for name, kind in schema.use.items() if name in model.columns}
    uses_time = schema.uses_time and model.uses_time
    schema = replace(schema, use=use, insisted=(), uses_time=uses_time)
    if not model.uses_clock:
        schema = replace(schema, uses_clock=False, uses_weekday=False)
    return schema.to_json()


def check_class_count(n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise InputError(
            f"there are {n_classes:,} distinct labels, and the limit is {MOST_CLASSES}. "
            "A label must be a class: for a number, use --target or LatchRegressor"
        )


def _never_negative(finished: Finished) -> Finished:
    def floored(model: RuleModel) -> RuleModel:
        assert isinstance(model.output, AdditiveOutput)
        return replace(model, output=DurationOutput(model.output.bias, model.output.weights))

    return finished._replace(model=floored(finished.model), measured=floored(finished.measured))


def _is_blind(model: RuleModel) -> bool:
    is_moved = any(len(block.inputs) for block in model.blocks)
    return not is_moved and all(rule.is_stage for rule in model.rules)


def _lacks_examples(result: FitResult) -> bool:
    """Whether the labels follow an exact rule, part of which shows in held-out cases alone."""
    model = result.chosen.measured
    if result.held_out is None or not isinstance(model.output, TableOutput):
        return False
    return not is_faultless(model, result.held_out) and is_faultless(model, result.trained)


def _checked(examples: Examples) -> Examples:
    """Over the events that occur, so that any other is unseen when predicting."""
    check_class_count(len(examples.classes))
    events: Events = examples.events.recode(examples.events.occurring())
    if not events.symbols:
        raise InputError("every sequence is empty, so there is nothing to learn from")
    return replace(examples, moments=replace(examples.moments, events=events))


def _check_classes(examples: Examples, is_training: np.ndarray) -> None:
    if not is_training.any():
        raise InputError("every case is held out, so there is nothing to learn from")
    present = examples.targets[is_training]
    if examples.classes and (present == present[0]).all():
        which = "case" if len(examples.classes) == 1 else "training case"
        if examples.question.is_forecast:  # Cases may have outcomes that no moment comes before.
            which = f"moment of a {which}"
        raise InputError(
            f"every {which} has the label {examples.classes[present[0]]!r:.60}, "
            "and learning needs two classes or more"
        )
