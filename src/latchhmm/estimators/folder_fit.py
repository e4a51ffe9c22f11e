"""A fit on a log on disk. It takes the line of `fitting`, whose learners see only a sample."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.control import Control, Progress
from latchhmm.data import arguments
from latchhmm.data.moments import Examples
from latchhmm.errors import warn
from latchhmm.estimators.folder import (
    Folder,
    Placement,
    as_sources,
    check_supervised,
    open_folder,
    reading_options,
)
from latchhmm.forecast import fitting, folds, labels
from latchhmm.forecast.evidence.leaks import Leak, leaks
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.fitting import Fitted
from latchhmm.forecast.learners import Goal
from latchhmm.forecast.learning import FitResult, refitted
from latchhmm.forecast.shards import checkpoint, searched, shards
from latchhmm.forecast.shards.shard_sums import Sums
from latchhmm.forecast.shards.shards import Marked, StoredExamples, class_totals, strata
from latchhmm.reading.asking import CUT_WARNING
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.log import EventLog

if TYPE_CHECKING:
    from latchhmm.estimators.supervised import Supervised

Estimator = TypeVar("Estimator", bound="Supervised")

# Shards are measured until this many moments were held out, and this many cases of each class.
MEASURED_MOMENTS, MEASURED_OF_A_CLASS = 1_000_000, 2000
_MEASURED_EVENTS = 10_000_000  # of streams, which are measured together
_EVENTS_FOR_LEAKS = 1_000_000  # A leak is something that most cases of a class do.


def fit_folder(
    classifier: Estimator,
    source: StrPath | Sequence[StrPath],
    *,
    split: Literal["random", "time"] = "random",
    client: Any = None,
    scratch: StrPath | None = None,
    checkpoint: StrPath | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Estimator:
    """Fit a LatchClassifier or a LatchRegressor to a log that need not fit in memory; return it.

    Parameters
    ----------
    source : a folder of log files, or a list of such files and folders.
    split : hold out a "random" fifth of the cases, or the latest by "time".
    client : a dask.distributed Client. Its workers must see `source` and `scratch`.
    scratch : where the encoded log is kept meanwhile; by default the temporary folder.
    checkpoint : a folder in place of `scratch`, which is kept if the fit does not end, so that
        the same call goes on from there.
    progress : called with the name of a stage, and the fraction of it that is done.
    options : how to read the log, as in `read_events`.
    """
    check_supervised(classifier)
    given, how = FitSettings.of(classifier), reading_options(options)
    arguments.check_choice("split", split, "random", "time")
    placement = Placement(client, given.n_jobs, scratch, checkpoint, progress or Control.progress)
    with open_folder(as_sources(source), how, None, "required", placement) as folder:
        classifier._check_question(folder.store.schema)
        classifier._take(fit_stored(given, folder, split)[0])
    return classifier


def fit_stored(
    given: FitSettings, folder: Folder, by: str
) -> tuple[Fitted, Callable[[], EventLog]]:
    """And a function that gives cases for a report: the log, or some that were held out."""
    store, runner, seed = folder.store, folder.runner, _seed(given, folder, by)
    fitting.check_class_count(len(store.classes))
    if store.schema.asks_outcome and not (store.schema.forecasts or CUT_WARNING in store.warnings):
        warn(f"{CUT_WARNING}. This checkpoint began that way: delete it to forecast")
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
    examples = folds.with_copies_grouped(sample.examples)
    shares = class_totals(examples) / data.weights
    goal = replace(given.goal(examples, data.weights), shares=shares)
    positive = labels.positive(given.positive, store.positive, data.classes)
    with fitting.controlled(given, lambda _, done: runner.progress("searching", done)) as control:
        held_out = examples.weights * sample.is_held_out
        result = _learnt(examples, held_out, goal, data.seed, control, folder)

        result, refit_sample = _refitted(result, shares, goal, data, folder)
        found, measured = _leaks(data, result), _to_measure(data)
        result, over_shards = _with_held_out(result, data, measured, folder)
        about = positive, found, store.schema, control.stopped
        fitted = fitting.concluded(result, goal, *about, over_shards)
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


def _leaks(data: StoredExamples, result: FitResult) -> list[Leak]:
    """In whole shards, since a sample that favours outcomes would make them follow anything."""
    some = data.first_shards(_EVENTS_FOR_LEAKS / data.store.n_events)
    if (marked := Marked.joined([*map(data.marked, some)])) is None:
        return []
    models = result.chosen.measured, result.baseline.measured
    marks = None if result.held_out is None else marked.is_held_out
    return leaks(marked.examples, data.store.schema, *models, marks)


def _to_measure(data: StoredExamples) -> list[Shard]:
    wanted = max(MEASURED_MOMENTS / data.moments.sum(), MEASURED_OF_A_CLASS / data.cases.min())
    most = 1.0 if data.stretches is None else _MEASURED_EVENTS / data.store.n_events
    return data.first_shards(min(wanted / folds.HELD_OUT_SHARE, most))


def _with_held_out(
    result: FitResult, data: StoredExamples, some: list[Shard], folder: Folder
) -> tuple[FitResult, Callable | None]:
    """And a function to measure with, shard by shard. Streams share their stretches of time, and
    often their incidents, so their shards are no independent evidence and are brought together."""

    def over_shards(task: Callable[[Examples], Any]) -> Iterable[Any]:
        return filter(None, folder.runner.map("measuring", partial(_measure, data, task), some))

    if result.held_out is None:
        return result, None
    if data.stretches is None:
        return result, over_shards
    marked = Marked.joined(folder.runner.map("measuring", data.held_out, some))
    return replace(result, held_out=marked.examples if marked else result.held_out), None


def _measure(data: StoredExamples, task: Callable[[Examples], Any], shard: Shard) -> Any:
    marked = data.held_out(shard)
    return marked and task(marked.examples)


def _seed(given: FitSettings, folder: Folder, by: str) -> int:
    seed = int(arguments.generator(given.random_state).integers(2**32))
    if not folder.is_checkpoint:
        return seed
    usual, own = (one.to_json(False) for one in (FitSettings(), replace(given, n_jobs=-1)))
    changed = {name: value for name, value in own.items() if value != usual[name]}
    return checkpoint.agree_on_settings(folder.path, {"split": by} | changed, seed)
