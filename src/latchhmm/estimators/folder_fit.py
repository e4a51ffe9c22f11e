"""Fitting a classifier to a log on disk: the search sees a sample, and the output sees all."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.estimators import settings
from latchhmm.estimators.classifier import LatchClassifier
from latchhmm.estimators.fit_settings import FitSettings
from latchhmm.estimators.fitting import Fitted, fit_log
from latchhmm.estimators.folder import (
    Folder,
    Placement,
    as_sources,
    check_classifier,
    open_folder,
    reading_options,
)
from latchhmm.learning.cluster import shards
from latchhmm.learning.cluster.shards import Reader
from latchhmm.learning.control import Control, Progress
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
        classifier._take(fit_stored(FitSettings.of(classifier), data, split)[0])
    return classifier


def fit_stored(
    given: FitSettings, folder: Folder, split: str
) -> tuple[Fitted, Callable[[], EventLog]]:
    """And a function that gives cases for a report."""
    store, runner = folder.store, folder.runner
    seed = int(settings.generator(given.random_state).integers(2**32))
    reader = Reader(store.symbols, tuple(store.classes), seed)
    shares = np.full(len(reader.classes), shards.sample_share(store))
    log = shards.sample(store, reader, runner, shares).log
    fitted = fit_log(given, log, split, runner.progress)
    folder.is_finished = "interrupted" not in (fitted.stopped or "")
    return fitted, lambda: log
