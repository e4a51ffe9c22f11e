"""Fitting an HMM to a log with an output at every step, and measuring it on held-out cases."""

import time
import warnings
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.errors import LatchWarning
from latchhmm.estimators import settings
from latchhmm.estimators.observing import Arguments
from latchhmm.estimators.scoring import Score
from latchhmm.learning.control import Progress
from latchhmm.learning.folds import HELD_OUT_SHARE
from latchhmm.reading.log import EventLog

_LEAST_TO_SPLIT = 20


def fit_outputs(hmm: Any, log: EventLog, held_out: np.ndarray | None, progress: Progress) -> None:
    """The search sees the training cases alone, and its model is then trained on with all."""
    if held_out is None and len(log) >= _LEAST_TO_SPLIT:
        ranks = settings.generator(hmm.random_state).permutation(len(log))
        held_out = ranks < HELD_OUT_SHARE * len(log)
    measured = log
    if held_out is None or not _share_an_output(log, held_out):
        first = hmm.fit(log.coded, log.coded_outputs, progress=progress).model_
    else:
        trained, measured, started = log.take(~held_out), log.take(held_out), time.monotonic()
        first = hmm.fit(trained.coded, trained.coded_outputs, progress=progress).model_
        left = hmm.max_time and max(hmm.max_time - (time.monotonic() - started), 1e-3)
        with warnings.catch_warnings():  # The first fit has said all there is to say.
            warnings.simplefilter("ignore", LatchWarning)
            hmm._train(
                Arguments.of(("categorical",), log.coded, log.coded_outputs), first, left, progress
            )
    assert measured.coded_outputs is not None
    score = Score.of_steps(first, measured.coded, measured.coded_outputs)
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
