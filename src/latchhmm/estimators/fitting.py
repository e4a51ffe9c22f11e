"""Fitting an estimator to a log that is in memory, and measuring it on held-out cases."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError, LatchWarning
from latchhmm.estimators import settings
from latchhmm.estimators.scoring import Score
from latchhmm.learning.cases import HELD_OUT_SHARE
from latchhmm.learning.control import Progress
from latchhmm.reading.log import EventLog

_LEAST_TO_SPLIT = 20


def fit_log(estimator: Any, log: EventLog, split: str, progress: Progress) -> None:
    """`split` is "random" or "time". The estimator remembers how the log was read."""
    held_out = log.latest(HELD_OUT_SHARE) if split == "time" else None
    if log.coded_outputs is None:
        fit_labels(estimator, log, held_out, progress)
    elif log.labels is not None:
        raise InputError("the log has both labels and --output: choose one to learn")
    else:
        _fit_outputs(estimator, log, held_out, progress)
    estimator.reading_ = log.schema.to_json()


def fit_labels(
    classifier: Any, log: EventLog, held_out: np.ndarray | None, progress: Progress
) -> None:
    """Unless the classifier names the classes of interest, they are the log's outcomes."""
    given = classifier.positive
    try:
        classifier.positive = log.positive if given is None else given
        classifier.fit(log.coded, log.labels, held_out=held_out, progress=progress)
    finally:
        classifier.positive = given


def _fit_outputs(hmm: Any, log: EventLog, held_out: np.ndarray | None, progress: Progress) -> None:
    """The search sees the training cases alone, and its model is then trained on with all."""
    if held_out is None and len(log) >= _LEAST_TO_SPLIT:
        ranks = settings.generator(hmm.random_state).permutation(len(log))
        held_out = ranks < HELD_OUT_SHARE * len(log)
    measured = log
    if held_out is None or not _share_an_output(log, held_out):
        first = hmm.fit(log.coded, log.coded_outputs, progress=progress)
    else:
        trained, measured, started = log.take(~held_out), log.take(held_out), time.monotonic()
        first = clone(hmm).fit(trained.coded, trained.coded_outputs, progress=progress)
        given = hmm.get_params(deep=False)
        left = hmm.max_time and max(hmm.max_time - (time.monotonic() - started), 1e-3)
        with warnings.catch_warnings():  # The first fit has said all there is to say.
            warnings.simplefilter("ignore", LatchWarning)
            hmm.set_params(init=first, max_time=left)
            hmm.fit(log.coded, log.coded_outputs, progress=progress)
        hmm.set_params(**given)
    assert measured.coded_outputs is not None
    score = Score.of_steps(first.model_, measured.coded, measured.coded_outputs)
    quality = {
        "cases": score.total,
        "accuracy": score.accuracy,
        "log_loss": score.quality.log_loss,
        "auc": score.quality.auc,
    }
    hmm.evidence_ = {"quality": quality, "held_out": measured is not log, "unit": "output"}


def _share_an_output(log: EventLog, held_out: np.ndarray) -> bool:
    """Whether the training cases teach anything that the held-out ones can measure."""
    assert log.coded_outputs is not None
    codes, is_held = log.coded_outputs.codes, np.repeat(held_out, log.coded.lengths)
    return bool((np.intersect1d(codes[is_held], codes[~is_held]) != ABSENT).any())
