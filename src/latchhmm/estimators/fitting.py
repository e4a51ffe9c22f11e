"""Fitting an estimator to a log that is in memory, and measuring it on held-out cases."""

from typing import Any

import numpy as np

from latchhmm.errors import InputError
from latchhmm.estimators.output_fit import fit_outputs
from latchhmm.learning.cases import HELD_OUT_SHARE
from latchhmm.learning.control import Progress
from latchhmm.reading.log import EventLog


def fit_log(estimator: Any, log: EventLog, split: str, progress: Progress) -> None:
    """`split` is "random" or "time". The estimator remembers how the log was read."""
    held_out = log.latest(HELD_OUT_SHARE) if split == "time" else None
    if log.coded_outputs is None:
        fit_labels(estimator, log, held_out, progress)
    elif log.labels is not None:
        raise InputError("the log has both labels and --output: choose one to learn")
    else:
        fit_outputs(estimator, log, held_out, progress)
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
