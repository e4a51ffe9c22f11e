"""A fit from end to end: question, moments, model, evidence. It needs no scikit-learn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.control import Control, Progress, deferred_interrupt, one_blas_thread
from latchhmm.data import arguments
from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast import folds, holding_out, labels
from latchhmm.forecast.evidence import split
from latchhmm.forecast.evidence.cohort import OverParts
from latchhmm.forecast.evidence.dependence import Dependence
from latchhmm.forecast.evidence.gathering import Models, gather_evidence
from latchhmm.forecast.evidence.leaks import Leak, leaks
from latchhmm.forecast.evidence.leaky_columns import without_leaky_columns
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.evidence.search import Finder
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.learners import Goal, is_faultless, labelled_steps
from latchhmm.forecast.learning import FitResult, fit, refitted
from latchhmm.forecast.negations import without_negations
from latchhmm.forecast.refit import in_memory
from latchhmm.forecast.select import Finished
from latchhmm.forecast.ties import do_ties_matter
from latchhmm.hmm.outputs import AdditiveOutput, DurationOutput, TableOutput
from latchhmm.hmm.search import memory
from latchhmm.latches.expressions.parsing import needs
from latchhmm.latches.model import RuleModel
from latchhmm.model_file import Saved
from latchhmm.reading.assembling.judging import first_times
from latchhmm.reading.log import EventLog
from latchhmm.reading.question.durations import round_down
from latchhmm.reading.schema import LogSchema
from latchhmm.words import counted, duration_text, percent
from latchhmm.workers import SERIAL, Workers

MOST_CLASSES = 200
# On a small log a real gain need not show in a fifth of the cases. A model stands if validation
# saved this many nats, as luck does once in 400 times, and the held-out cases do not refute it.
_CLEAR_SAVING, _REFUTED = 6.0, -2.0
_LEAST_FOLLOWED = 0.25  # of the cases, unless they are many all the same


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


class Testbed(NamedTuple):
    """What a fit's models are measured on."""

    finder: Finder
    is_split_chosen: bool  # as by time, so that to lose on it is no mere bad luck
    over_held_out: OverParts | None = None  # of a folder, as in `gather_evidence`
    over_all: OverParts | None = None
    workers: Workers = SERIAL


def fit_log(
    given: FitSettings, log: EventLog, by: str = "random", progress: Progress | None = None
) -> Fitted:
    """`by` says which fifth is held out: a "random" one, or the latest by "time"."""
    examples = log.examples()
    marks = holding_out.latest(examples, log) if by == "time" else None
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
    examples, left_out = without_leaky_columns(_checked(examples, schema), insisted(given, schema))
    if is_held_out is None or is_held_out.any():
        examples = holding_out.with_copies_grouped(examples)
    held_out = (
        holding_out.at_random(examples, rng)
        if is_held_out is None
        else examples.weights * is_held_out
    )
    if given.early and examples.question.judged == "end":
        examples, case = examples.at_every_step()
        held_out = held_out[case]
    goal = given.goal(examples)
    if goal.is_block_only and examples.question.in_silences:  # A block cannot tell the time.
        rows = np.flatnonzero(examples.moments.is_at_event)
        examples, held_out = examples.take(rows), held_out[rows]
    positive = labels.positive(given.positive, outcomes, examples.classes)
    finder = Finder(examples, positive)
    with controlled(given, progress) as control:
        result = learn(examples, held_out, finder.in_goal(goal), rng, control)
        if result.shares is not None or goal.class_weights is not None:
            totals = in_memory(result.trained), in_memory(examples)
            # A sample of moments has some of nearly every case, and the rest say little more.
            is_larger = not examples.question.has_stage or examples.n_groups > folds.MOST_MOMENTS
            result = refitted(result, *totals, result.shares, goal, is_larger)
        marks = None if result.held_out is None else held_out > 0
        found = leaks(examples, schema, result.chosen.measured, result.baseline.measured, marks)
        testbed = Testbed(finder, is_held_out is not None, workers=control.workers)
        fitted = concluded(result, goal, testbed, left_out + found, schema, control.stopped)
    if marks is not None and (held_out == examples.weights)[marks].all():
        fitted.evidence.split = split.remember(fitted.model, examples, marks)
    return fitted


def insisted(given: FitSettings, schema: LogSchema | None) -> list[str]:
    """The columns that --use or the user's rules name, which are used even if they leak."""
    return [*(schema.insisted if schema else ()), *needs(given.expressions).columns]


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
    testbed: Testbed,
    found: list[Leak],
    schema: LogSchema | None,
    stopped: str | None,
) -> Fitted:
    """With the chosen model if anything of it holds up, and otherwise that of the stage alone."""
    chosen = without_negations(result.chosen, result.trained, goal.rules)
    baseline = result.baseline
    if result.trained.question.is_duration:
        chosen, baseline = _never_negative(chosen), _never_negative(baseline)

    def evidence_for(one: Finished) -> Evidence:
        models = Models(one.model, one.measured, baseline.measured, one.n_proposed)
        parts = testbed.over_held_out, testbed.over_all, testbed.workers
        return gather_evidence(models, testbed.finder, result.trained, result.held_out, *parts)

    model, evidence = chosen.model, evidence_for(chosen)
    is_judged = result.held_out is not None and not _is_blind(model)
    has_support = evidence.has_finding or evidence.beats_baseline or result.saving > _CLEAR_SAVING
    worse = _worse(evidence) if is_judged else None
    is_refuted = worse and (testbed.is_split_chosen or (evidence.advantage or 0) <= _REFUTED)
    may_fall = is_judged and not (goal.is_block_only or goal.rules)
    if may_fall and (is_refuted or not has_support):
        model, evidence = baseline.model, evidence_for(baseline)
        loss = f"{worse}, so only the baseline is saved" if has_support else None
    elif worse and not is_refuted:
        loss = f"{worse}. That may be chance, but they are not shown to be better"
    else:
        loss = worse
    evidence.size_curve, evidence.leaks = [*result.size_curve], found
    warnings = [*map(str, found), *cautions(model, evidence, result, goal, stopped, loss)]
    if (
        not (evidence.has_finding or _is_blind(model))
        and Dependence(testbed.finder.examples).are_classes_apart
    ):
        warnings.append(
            "the classes lie in separate periods, so no rule can be told from any other change "
            "between those. If the times mean nothing, give --no-time"
        )
    reading = None if schema is None else reading_for(model, schema, result.trained)
    return Fitted(model, evidence, reading, warnings, stopped)


def _worse(evidence: Evidence) -> str | None:
    """In words, if the model loses to its baseline on the figure that it was fitted for."""
    own, baseline = dict[str, Any](evidence.quality or {}), dict[str, Any](evidence.baseline or {})
    number_key = "mae" if evidence.question.is_duration else "rmse"
    key = "log_loss" if "log_loss" in own else number_key
    if key not in baseline or own[key] <= baseline[key]:
        return None
    what = "log-loss" if key == "log_loss" else "error"
    more = percent(own[key] / baseline[key] - 1) if baseline[key] else "much"
    return f"on the held-out cases the rules did worse than the baseline, with {more} more {what}"


def cautions(
    model: RuleModel,
    evidence: Evidence,
    result: FitResult,
    goal: Goal,
    stopped: str | None,
    loss: str | None,
) -> Iterator[str]:
    """`loss` tells of a defeat by the baseline."""
    if goal.is_block_only and (result.trained.events.columns or evidence.question.uses_time):
        yield (
            "one block sees only the names of events, so no value or time was used. To use them, "
            "leave out --latches, --values and --inference"
        )
    if stopped:
        yield f"the fit stopped early because {stopped}; it keeps its best model so far"
    if loss:
        yield loss
    elif stopped:
        return
    elif result.is_doubtful:
        yield "the model fits every case, but there are too few cases to rule out chance"
    elif _is_blind(model) and goal.is_block_only and goal.max_rules:
        yield f"no block was found within --max-rules {goal.max_rules}, so the model has no latch"
    elif _is_blind(model) and model.rules:
        yield "nothing tells more than how far a case has got, so the model knows only that"
    elif _is_blind(model) and evidence.late:
        yield "the only signs of the outcome come too late to warn, so the model has no latch"
    elif _is_blind(model):
        yield "no event bears on the label beyond chance, so the model has no latch"


def reading_for(model: RuleModel, schema: LogSchema, examples: Examples) -> dict[str, Any]:
    """New data need bring only what the rules test."""
    use = {name: kind for name, kind in schema.use.items() if name in model.columns}
    uses_time = schema.uses_time and model.uses_time
    schema = replace(schema, use=use, insisted=(), uses_time=uses_time)
    if not model.uses_clock:
        schema = replace(schema, uses_clock=False, uses_weekday=False)
    if schema.time and not schema.order:
        schema = replace(schema, ties_matter=do_ties_matter(model, examples, len(schema.attribute)))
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


def _checked(examples: Examples, schema: LogSchema | None) -> Examples:
    """Over the events that occur, so that any other is unseen when predicting."""
    check_class_count(len(examples.classes))
    if schema is not None and schema.asks_outcome and not schema.forecasts:
        raise InputError(
            "these cases stop at their outcome while the others run on, which gives the label "
            "away. Read the log with outcome= and without like=, to forecast the outcome"
        )
    _check_followed(examples)
    events: Events = examples.events.recode(examples.events.occurring())
    if not events.symbols:
        raise InputError("every sequence is empty, so there is nothing to learn from")
    return examples.with_events(events)


def _check_followed(examples: Examples) -> None:
    """Refuse a horizon that leaves a few of the oldest cases to speak for all."""
    horizon, histories = examples.question.horizon, examples.histories
    if not horizon or histories is None or examples.question.judged != "every step":
        return
    n_cases, n_followed = len(histories.subject), examples.n_groups
    starts = first_times(histories.events)
    is_few = n_followed < min(holding_out.LEAST_TO_HOLD_OUT, _LEAST_FOLLOWED * n_cases)
    if is_few and (usual := round_down(histories.period.as_of - np.nanmedian(starts))) < horizon:
        raise InputError(
            f"too little of the log has been followed for {duration_text(horizon)}: only "
            f"{n_followed:,} of its {counted(n_cases, 'case')} began that long before it ends. "
            f"Ask instead with --within {duration_text(usual)}, or export a longer period"
        )


def _check_classes(examples: Examples, is_training: np.ndarray) -> None:
    if not is_training.any():
        raise InputError("every case is held out, so there is nothing to learn from")
    present = examples.targets[is_training]
    if examples.classes and (present == present[0]).all():
        which = "case" if len(examples.classes) == 1 else "training case"
        if examples.question.is_forecast:  # Cases may have outcomes that no moment comes before.
            which = f"moment of a {which}"
        advice = ""
        if examples.question.horizon:
            advice = ". If the log is too short to show both, export more or change --within"
        raise InputError(
            f"every {which} has the label {examples.classes[present[0]]!r:.60}, "
            f"and learning needs two classes or more{advice}"
        )
