"""A fit on a log on disk. It takes the line of `fitting`, whose learners see only a sample."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latchhmm.control import Control
from latchhmm.data import arguments
from latchhmm.data.moments import Examples
from latchhmm.forecast import fitting, holding_out, labels
from latchhmm.forecast.evidence.cohort import in_parts
from latchhmm.forecast.evidence.gathering import OverParts
from latchhmm.forecast.evidence.leaks import Leak, leaks
from latchhmm.forecast.evidence.leaky_columns import leaky_columns, without_columns
from latchhmm.forecast.evidence.search import Finder
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.fitting import Fitted
from latchhmm.forecast.learners import Goal
from latchhmm.forecast.learning import FitResult, refitted
from latchhmm.forecast.shards import checkpoint, searched, shards
from latchhmm.forecast.shards.opening import Folder
from latchhmm.forecast.shards.shard_sums import Sums
from latchhmm.forecast.shards.shards import Marked, StoredExamples, class_totals, strata
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.log import EventLog

Load = Callable[[Shard], Marked | None]

# Shards are measured until this many moments were held out, and this many cases of each class.
MEASURED_MOMENTS, MEASURED_OF_A_CLASS = 1_000_000, 2000
_COUNTED_OF_A_CLASS = 500
_MEASURED_EVENTS = 10_000_000  # where shards are measured together
_EVENTS_FOR_LEAKS = 1_000_000  # A leak is something that most cases of a class do.


def fit_stored(
    given: FitSettings, folder: Folder, by: str
) -> tuple[Fitted, Callable[[], EventLog]]:
    """And a function that gives cases for a report: the log, or some that were held out."""
    store, runner, seed = folder.store, folder.runner, _seed(given, folder, by)
    fitting.check_class_count(len(store.classes))
    share = shards.SEARCH.share(store.n_cases, store.n_events)
    if share == 1:
        log = shards.whole_log(store, runner)
        fitted, cases = fitting.fit_log(given, log, by, runner.progress), lambda: log
    else:
        data = StoredExamples.counted(store, runner, seed, given.early, by)
        fitted = _fit_sampled(given, data, folder)
        cases = partial(data.held_out_log, data.first_shards(share))
    folder.is_finished = "interrupted" not in (fitted.stopped or "")
    return fitted, cases


def _fit_sampled(given: FitSettings, data: StoredExamples, folder: Folder) -> Fitted:
    """A sampled moment counts once. Weighted to stand for the rest, noise would pass for rules."""
    store, runner = data.store, folder.runner
    draw = partial(data.drawn, data.chances(shards.SEARCH))
    sample = Marked.joined(runner.map("sampling", draw, store.shards))
    assert sample is not None
    whole = _whole_shards(data)
    left_out = leaky_columns(whole.examples, fitting.insisted(given, store.schema)) if whole else []
    examples = holding_out.with_copies_grouped(without_columns(sample.examples, left_out))
    shares = class_totals(examples) / data.weights
    goal = replace(given.goal(examples, data.weights), shares=shares)
    finder = Finder(examples, labels.positive(given.positive, store.positive, data.classes), shares)
    with fitting.controlled(given, lambda _, done: runner.progress("searching", done)) as control:
        held_out = examples.weights * sample.is_held_out
        result = _learnt(examples, held_out, finder.in_goal(goal), data.seed, control, folder)

        result, refit_sample = _refitted(result, shares, goal, data, folder)
        found = left_out + _leaks(data, whole, result)
        measured, counted = _to_measure(data)
        over_held_out = _over(data, data.held_out, measured, folder)
        over_all = _over(data, data.marked, counted, folder)
        if result.held_out is None:
            over_held_out = over_all
        testbed = fitting.Testbed(finder, data.is_by_time, over_held_out, over_all)
        fitted = fitting.concluded(result, goal, testbed, found, store.schema, control.stopped)
    evidence = fitted.evidence
    evidence.sample, evidence.refit_sample = shards.sample_size(examples), refit_sample
    if evidence.held_out and len(measured) < len(store.shards):
        evidence.measured_share = len(measured) / len(store.shards)
    return fitted


def _learnt(
    examples: Examples,
    held_out: np.ndarray,
    goal: Goal,
    seed: int,
    control: Control,
    folder: Folder,
) -> FitResult:
    path = os.path.join(folder.path, searched.NAME)
    if os.path.exists(path):
        return searched.read(path, examples, held_out)
    result = fitting.learn(examples, held_out, goal, np.random.default_rng(seed), control)
    control.progress("searching", 1.0)
    if folder.is_checkpoint and "interrupted" not in (control.stopped or ""):
        searched.write(path, result)
    return result


def _refitted(
    result: FitResult, shares: np.ndarray, goal: Goal, data: StoredExamples, folder: Folder
) -> tuple[FitResult, int | None]:
    """For the whole log, of whose classes the sample has `shares`; and `Sums.sample`."""
    models = result.chosen.model, result.chosen.measured
    sums = Sums(data, {name for model in models for name in model.columns}, folder.runner)
    seen = shares if result.shares is None else shares * result.shares
    training = sums.of_all if result.held_out is None else sums.of_training
    trained = replace(
        result.trained, weights=result.trained.weights / shares[strata(result.trained)]
    )
    return replace(
        refitted(result, training, sums.of_all, seen, goal), trained=trained
    ), sums.sample


def _whole_shards(data: StoredExamples) -> Marked | None:
    """To look for leaks in. A sample that favours outcomes would make them follow anything."""
    some = data.first_shards(_EVENTS_FOR_LEAKS / data.store.n_events)
    return Marked.joined([*map(data.marked, some)])


def _leaks(data: StoredExamples, whole: Marked | None, result: FitResult) -> list[Leak]:
    if whole is None:
        return []
    models = result.chosen.measured, result.baseline.measured
    marks = None if result.held_out is None else whole.is_held_out
    return leaks(whole.examples, data.store.schema, *models, marks)


def _to_measure(data: StoredExamples) -> tuple[list[Shard], list[Shard]]:
    """The shards whose held-out cases are measured, and the fewer on all of whose cases the rules
    are counted."""
    for_moments = MEASURED_MOMENTS / data.moments.sum()
    measured = max(for_moments, MEASURED_OF_A_CLASS / data.cases.min()) / holding_out.HELD_OUT_SHARE
    counted = max(for_moments, _COUNTED_OF_A_CLASS / data.cases.min())
    most = _MEASURED_EVENTS / data.store.n_events if data.are_units_shared else 1.0
    return data.first_shards(min(measured, most)), data.first_shards(min(counted, most))


def _over(data: StoredExamples, load: Load, some: list[Shard], folder: Folder) -> OverParts:
    """To measure shard by shard. Those that share stretches of time, or groups, are no independent
    evidence, and are brought together."""

    def over_shards(task: Callable[[Examples], Any]) -> Iterable[Any]:
        if not data.are_units_shared:
            return filter(None, folder.runner.map("measuring", partial(_measure, load, task), some))
        marked = Marked.joined(folder.runner.map("measuring", load, some))
        assert marked is not None
        return map(task, in_parts(marked.examples))

    return over_shards


def _measure(load: Load, task: Callable[[Examples], Any], shard: Shard) -> Any:
    marked = load(shard)
    return marked and task(marked.examples)


def _seed(given: FitSettings, folder: Folder, by: str) -> int:
    seed = int(arguments.generator(given.random_state).integers(2**32))
    if not folder.is_checkpoint:
        return seed
    usual, own = (one.to_json(False) for one in (FitSettings(), replace(given, n_jobs=-1)))
    changed = {name: value for name, value in own.items() if value != usual[name]}
    return checkpoint.agree_on_settings(folder.path, {"split": by} | changed, seed)
