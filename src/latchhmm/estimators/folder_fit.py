"""Fitting a classifier to a log on disk: the search sees a sample, and the output sees all."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from latchhmm.atomic import StrPath
from latchhmm.data.symbols import Symbol
from latchhmm.estimators import settings
from latchhmm.estimators.classifier import LatchClassifier, _constant, _examples
from latchhmm.estimators.fitting import fit_labels, fit_log
from latchhmm.estimators.folder import (
    Folder,
    Placement,
    as_sources,
    check_classifier,
    open_folder,
    reading_options,
)
from latchhmm.estimators.loading import load
from latchhmm.explain.gathering import gather
from latchhmm.learning.blas import one_blas_thread
from latchhmm.learning.cases import HELD_OUT_SHARE, Cases
from latchhmm.learning.cluster import checkpoint, shards
from latchhmm.learning.cluster.shard_sums import Sums
from latchhmm.learning.cluster.shards import Reader, Sample
from latchhmm.learning.control import Control, Progress
from latchhmm.learning.refit import finish, reweighted
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Model
from latchhmm.reading.log import EventLog


def fit_folder(
    classifier: LatchClassifier,
    source: StrPath | Sequence[StrPath],
    *,
    split: Literal["random", "time"] = "random",
    client: Any = None,
    scratch: StrPath | None = None,
    checkpoint: StrPath | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> LatchClassifier:
    """Fit `classifier` to a log that need not fit in memory, and return it.

    Parameters
    ----------
    source : a folder of Parquet or CSV files, or a list of such files and folders.
    split : hold out a "random" fifth of the cases, or the latest by "time".
    client : a dask.distributed Client. Its workers must see `source` and `scratch`.
    scratch : where the encoded log is kept meanwhile; by default the temporary folder.
    checkpoint : a folder in place of `scratch`, which is kept if the fit does not end, so that
        the same call goes on from there.
    progress : called with the name of a stage, and the fraction of it that is done.
    options : how to read the log, as in `read_events`.
    """
    check_classifier(classifier)
    classifier._check_settings()
    settings.check_choice("split", split, "random", "time")
    placement = Placement(
        client, classifier.n_jobs, scratch, checkpoint, progress or Control.progress
    )
    with open_folder(
        as_sources(source), reading_options(options), None, "required", placement
    ) as data:
        fit_stored(classifier, data, split)
    return classifier


def fit_stored(classifier: LatchClassifier, folder: Folder, split: str) -> Callable[[], EventLog]:
    """Returns a function that gives cases for a report: the log, or some held-out ones."""
    store, runner = folder.store, folder.runner
    reader = Reader(store.symbols, tuple(store.classes), _seed(classifier, folder, split))
    share = shards.sample_share(store)
    if share == 1:
        log = shards.sample(store, reader, runner, np.ones(len(reader.classes))).log
        fit_log(classifier, log, split, runner.progress)
        folder.is_finished = not _was_interrupted(classifier)
        return lambda: log
    if split == "time":
        reader = replace(reader, latest_from=shards.latest_from(store, runner))
    shares = shards.stratified_shares(store)
    sample = shards.sample(store, reader, runner, shares)
    searched = _search(classifier, sample, folder)
    _finish(classifier, searched, sample, shares, reader, folder)
    evenly = np.full(len(shares), min(share / HELD_OUT_SHARE, 1.0))
    return lambda: shards.sample(store, reader, runner, evenly, only_held_out=True).log


def _seed(classifier: LatchClassifier, folder: Folder, split: str) -> int:
    seed = int(settings.generator(classifier.random_state).integers(2**32))
    if not folder.is_checkpoint:
        return seed
    defaults, given = LatchClassifier().get_params(), {"split": split}
    for name, value in classifier._kept_settings().items():
        if name != "n_jobs" and settings.to_json(value) != defaults.get(name):
            given[name] = settings.to_json(value)
    return checkpoint.agree_on_settings(folder.path, given, seed)


def _was_interrupted(classifier: LatchClassifier) -> bool:
    return "interrupted" in (getattr(classifier, "_stopped", None) or "")


def _search(classifier: LatchClassifier, sample: Sample, folder: Folder) -> LatchClassifier:
    """Each sampled case counts once. Weighted to stand for the rest, noise would pass for rules."""
    path = os.path.join(folder.path, "searched.latch")
    if os.path.exists(path):
        return load(path)
    searched = clone(classifier).set_params(class_weight=None)
    progress = folder.runner.progress
    fit_labels(searched, sample.log, sample.held_out, lambda _, done: progress("searching", done))
    progress("searching", 1.0)
    folder.is_finished = not _was_interrupted(searched)
    if folder.is_checkpoint and folder.is_finished:
        searched.save(path)
    return searched


def _finish(
    classifier: LatchClassifier,
    searched: LatchClassifier,
    sample: Sample,
    shares: np.ndarray,
    reader: Reader,
    folder: Folder,
) -> None:
    store, found = folder.store, searched.evidence_ or {}
    model = _knowing(_at_true_rates(searched.model_, shares), store.symbols)
    reader = replace(reader, symbols=model.input_symbols)
    goal = classifier._goal(reader.classes, np.array([*store.classes.values()], float))
    journal = folder.path if folder.is_checkpoint and folder.is_finished else None
    sums = Sums(store.shards, reader, model, goal, folder.runner, journal)
    with one_blas_thread():
        measured = finish(model, sums.of_training, goal.class_weights)
        finished = finish(model, sums.of_all, goal.class_weights)
        labels = np.array([reader.classes.index(label) for label in sample.log.labels or []])
        cases = Cases(sample.log.coded, labels, 1 / shares[labels])
        trained, held_out = (
            cases.take(np.flatnonzero(sample.held_out == is_it)) for is_it in (0, 1)
        )
        evidence = gather(
            finished,
            measured,
            _constant(measured, trained),
            0,
            _examples(trained, reader.classes),
            _examples(held_out, reader.classes),
            found["positive"],
            lambda task: sums.over_held_out(partial(_on_cases, task, reader.classes)),
        )
    classifier._adopt(finished)
    evidence.size_curve, evidence.sample = found["size_curve"], len(labels)
    classifier.evidence_ = evidence.to_json()
    classifier.reading_ = store.schema.to_json()


def _at_true_rates(model: Model, shares: np.ndarray) -> Model:
    """Undo the sample's favour to rare classes, so that finishing starts close to its end."""
    if not isinstance(model.output, TableOutput):
        return reweighted(model, shares.min() / shares)
    table = model.output.table / shares
    return replace(model, output=TableOutput(table / table.sum(axis=2, keepdims=True)))


def _knowing(model: Model, symbols: tuple[Symbol, ...]) -> Model:
    """Events too rare for the sample move nothing, but should not be called unseen later."""
    if any(kind == "free" for block in model.blocks for kind, _ in block.structure.components):
        return model  # Rules about the previous event take every known event to move its block.
    return replace(model, input_symbols=tuple(dict.fromkeys([*model.input_symbols, *symbols])))


def _on_cases(task: Callable[..., Any], classes: tuple[Symbol, ...], cases: Cases) -> Any:
    return task(_examples(cases, classes))
