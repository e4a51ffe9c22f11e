"""A log that is too large for memory: opening it, and predicting and scoring a shard at a time."""

import operator
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from latchhmm.atomic import StrPath, replacing
from latchhmm.control import Progress
from latchhmm.errors import InputError, LatchWarning
from latchhmm.flags import FLAGS
from latchhmm.forecast.scoring import Score, Scorer, examples_of, moments_of, unseen_warning
from latchhmm.forecast.shards import checkpoint
from latchhmm.forecast.shards.cluster import Cluster, Threads
from latchhmm.forecast.shards.shards import in_groups
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.folder.building import build
from latchhmm.reading.folder.files import list_files
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.store import Store
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks

if TYPE_CHECKING:
    from latchhmm.forecast.explain.reasons import Reasons

Batch = tuple[list[str], np.ndarray, list[str]]  # cases, their answers, and any reasons

BATCH_CASES = 500_000
_SCORES_AT_ONCE = 64


@dataclass(frozen=True)
class Placement:
    """Where the work is done, and who hears of it."""

    client: Any
    n_jobs: int | None
    scratch: StrPath | None
    checkpoint: StrPath | None
    progress: Progress


@dataclass
class Folder:
    store: Store
    runner: Threads | Cluster
    path: str  # of the scratch folder or the checkpoint
    is_checkpoint: bool
    is_finished: bool = True  # False keeps the checkpoint for another run


@contextmanager
def open_folder(
    sources: Sequence[StrPath],
    options: Options,
    reading: dict[str, Any] | None,
    labels: Literal["required", "optional", "unused"],
    placement: Placement,
    tell: Callable[[str], None] = lambda summary: None,
) -> Iterator[Folder]:
    """The shards last as long as the block. Those of a checkpoint also outlast its failure."""
    remarks, remembered = Remarks(), None if reading is None else LogSchema.from_json(reading)
    is_raw = "pattern" in options.settings or (remembered is not None and remembered.raw)
    files, progress = list_files(sources, remarks, is_raw), placement.progress
    inputs = files
    for name in "labels", "incidents":
        if isinstance(side := getattr(options, name), str | os.PathLike):
            inputs = [*files, *list_files([side], remarks)[:1]]
            whole_path: Any = os.path.abspath(os.path.expanduser(side))
            options = replace(options, **{name: whole_path})
    runner: Threads | Cluster = Threads(placement.n_jobs, progress)
    if placement.client is not None:
        runner = Cluster(placement.client, progress)
    with ExitStack() as stack:
        if placement.checkpoint is None:
            path = stack.enter_context(checkpoint.scratch_folder(placement.scratch))
        else:
            how = {name: value for name, value in vars(options).items() if _is_given(value)}
            how.pop("may_forecast", None)
            path = stack.enter_context(checkpoint.opened(placement.checkpoint, inputs, how))
        runner.check_reach(inputs, path)
        store = build(files, options, remembered, labels, path, runner)
        tell(store.summary)
        for message in map(str, [*remarks.warnings, *store.warnings]):
            warnings.warn(message, LatchWarning, stacklevel=4)
        if labels == "required" and not store.classes:
            raise InputError(
                "the log has no labels. Say what to learn with --label COLUMN, --labels FILE, "
                "--outcome EVENT or --slower-than DURATION"
            )
        folder = Folder(store, runner, path, placement.checkpoint is not None)
        yield folder
        if folder.is_checkpoint and folder.is_finished:
            checkpoint.clear(path)


def _is_given(option: Any) -> bool:
    return bool(option) if isinstance(option, dict | tuple | bool) else option is not None


def as_sources(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def predict_folder(
    classifier: Any,
    source: StrPath | Sequence[StrPath],
    *,
    client: Any = None,
    scratch: StrPath | None = None,
    **options: Any,
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Batches of case ids and their `predict_proba`, or a regressor's `predict`, for a log that
    need not fit in memory.

    Cases come in order of first appearance. The log is read as the model's own was, unless
    `options` say otherwise. The arguments are those of `fit_folder`.
    """
    check_supervised(classifier)
    model = classifier._fitted()
    placement = Placement(client, classifier.n_jobs, scratch, None, lambda *_: None)
    given = reading_options(options)
    with open_folder(as_sources(source), given, classifier.reading_, "unused", placement) as folder:
        if message := unseen_warning(model, folder.store.symbols):
            warnings.warn(message, LatchWarning, stacklevel=2)
        for cases, found, _ in predictions(model, folder):
            yield cases, found[:, 0] if model.output.is_number else found


def check_supervised(estimator: Any) -> None:
    # Imported here, so that workers and the command line never load scikit-learn.
    from latchhmm.estimators.supervised import Supervised

    if not isinstance(estimator, Supervised):
        name = type(estimator).__name__
        raise InputError(f"only a LatchClassifier or a LatchRegressor streams its data, not {name}")


def reading_options(options: dict[str, Any]) -> Options:
    for name in options.keys() - FLAGS.keys():
        raise TypeError(f"{name!r} is not an option for reading a log")
    return Options.of(**options)


def predictions(
    model: RuleModel, folder: Folder, reasons: "Reasons | None" = None
) -> Iterator[Batch]:
    """Each shard's results go to disk, and are merged from there into the order of the files."""
    shards, task = folder.store.shards, partial(_predict, model, reasons, folder.store)
    marks = np.sort(np.concatenate(folder.runner.map("predicting", task, shards)))
    step = max(BATCH_CASES * len(marks) // folder.store.n_cases, 1)
    return _merged(shards, [0, *np.unique(marks[step::step]).tolist(), np.iinfo(np.int64).max])


def _merged(shards: list[Shard], edges: list[int]) -> Iterator[Batch]:
    for low, high in pairwise(edges):
        batch = pl.concat([_between(shard, low, high) for shard in shards])
        if len(batch := batch.sort("place", maintain_order=True)):
            why = batch["reason"].to_list() if "reason" in batch else []
            yield batch["case"].to_list(), np.array(batch["p"].to_numpy()), why


def _predict(model: RuleModel, reasons: "Reasons | None", store: Store, shard: Shard) -> np.ndarray:
    """Returns some evenly spaced places, from which batches of even size are planned."""
    places, log = shard.places(), store.log(shard)
    moments = moments_of(model, log)
    frame = pl.DataFrame({"place": places, "case": log.cases, "p": predict(model, moments)})
    if reasons is not None:
        frame = frame.with_columns(reason=pl.Series(reasons.at(moments)))
    with replacing(_results(shard)) as stream:
        frame.write_ipc(stream)
    return places[::64]


def _between(shard: Shard, low: int, high: int) -> pl.DataFrame:
    start, stop = np.searchsorted(shard.places(), [low, high]).tolist()
    return pl.scan_ipc(_results(shard), glob=False).slice(start, stop - start).collect()


def _results(shard: Shard) -> str:
    return f"{os.path.splitext(shard.path)[0]}.predicted"


def score(scorer: Scorer, folder: Folder) -> Score:
    task = partial(_score, scorer, folder.store)
    rounds = in_groups(in_groups(folder.store.shards), _SCORES_AT_ONCE)
    scores = (found for groups in rounds for found in folder.runner.map("scoring", task, groups))
    return reduce(operator.add, scores)


def _score(scorer: Scorer, store: Store, shards: list[Shard]) -> Score:
    total = Score()
    for shard in shards:
        with suppress(NothingLeftError):  # All of its moments may be too recent.
            total += scorer(examples_of(store.log(shard)))
    return total
