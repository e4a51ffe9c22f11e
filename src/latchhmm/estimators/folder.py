"""Fitting and predicting a log that need not fit in memory."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from latchhmm.atomic import StrPath
from latchhmm.control import Control, Progress
from latchhmm.data import arguments
from latchhmm.errors import InputError, LatchWarning
from latchhmm.flags import FLAGS
from latchhmm.forecast.answers import answers, emptied_columns
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.scoring import unseen_warning
from latchhmm.forecast.shards.folder_fitting import fit_stored
from latchhmm.forecast.shards.opening import Folder, Placement, open_folder
from latchhmm.forecast.shards.predicting import in_file_order, score
from latchhmm.reading.options import Options

if TYPE_CHECKING:
    from latchhmm.estimators.supervised import Supervised

Estimator = TypeVar("Estimator", bound="Supervised")

__all__ = ["Folder", "fit_folder", "predict_folder", "score"]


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
        for message in emptied_columns(model, classifier.evidence_, folder.sample()):
            warnings.warn(message, LatchWarning, stacklevel=2)
        for batch in in_file_order(folder, partial(answers, model)):
            found = np.array(batch["answer"].to_numpy())
            yield batch["case"].to_list(), found[:, 0] if model.output.is_number else found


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


def as_sources(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]
