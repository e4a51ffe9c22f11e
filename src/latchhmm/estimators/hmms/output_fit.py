"""Fitting an HMM to a log with an output at every step, and measuring it on held-out cases."""

import copy
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from latchhmm.control import Progress
from latchhmm.data import arguments
from latchhmm.data.events import ABSENT, Events
from latchhmm.errors import InputError, LatchWarning
from latchhmm.forecast.folds import HELD_OUT_SHARE
from latchhmm.forecast.scoring import Score
from latchhmm.hmm import queries
from latchhmm.hmm.observations import is_given
from latchhmm.reading.log import EventLog

_LEAST_TO_SPLIT = 20

Keywords = Callable[[EventLog], dict[str, Any]]
"""From some cases to X, Y and the covariates, as the methods of an HMM take them."""


def fit_log(
    candidates: Sequence[Any], log: EventLog, keywords: Keywords, by: str, progress: Progress
) -> tuple[Any, Any, EventLog]:
    """The candidate with the lowest BIC on the training cases is then trained on with all.

    Returns it, the same as it was before that, and the cases to measure that one on. `by` says
    which fifth is held out: a "random" one, or the latest by "time".
    """
    held_out, started = _held_out(log, keywords, by, candidates[0].random_state), time.monotonic()
    trained = keywords(log if held_out is None else log.take(~held_out))
    for hmm in candidates:
        hmm.fit(**trained, progress=progress)
    with warnings.catch_warnings():  # The first fit has said all there is to say.
        warnings.simplefilter("ignore", LatchWarning)
        first = min(candidates, key=lambda hmm: hmm.bic(**trained)) if candidates[1:] else hmm
        final = copy.copy(first)
        if held_out is not None:
            left = final.max_time and max(final.max_time - (time.monotonic() - started), 1e-3)
            final.set_params(init=first, max_time=left).fit(**keywords(log), progress=progress)
            final.set_params(init=first.init, max_time=first.max_time)
    final.reading_ = log.schema.to_json()
    return final, first, log if held_out is None else log.take(held_out)


def fit_symbols(hmm: Any, log: EventLog, by: str, progress: Progress) -> Any:
    """The paper's model, of the log's `outputs`, with its quality for evidence."""
    final, first, measured = fit_log([hmm], log, _symbols_of, by, progress)
    assert measured.coded_outputs is not None
    score = Score.of_steps(first.model_, measured.coded, measured.coded_outputs)
    quality = {
        "cases": score.total,
        "accuracy": score.accuracy,
        "log_loss": score.quality.log_loss,
        "auc": score.quality.auc,
    }
    final.evidence_ = {"quality": quality, "held_out": measured is not log, "unit": "output"}
    return final


def measured(hmm: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """How well each output is forecast from the inputs so far and the outputs before it."""
    query = hmm._query(**keywords)
    data, forecasts = query.data, queries.forecasts(query)
    if not data.has_output.any():
        raise InputError("the data has no output that the model knows, so nothing can be measured")
    total, n_steps = queries.log_likelihoods(query).sum(), int(data.has_output.sum())
    rows = []
    for part, y, forecast in zip(hmm.model_.emissions, data.outputs, forecasts, strict=True):
        y, forecast = y[is_given(y)], forecast[is_given(y)]
        errors = part.predictions(forecast) - y
        row: dict[str, Any] = {"name": part.name, "outputs": len(y)}
        if len(y) and part.symbols:
            losses = -np.log(forecast[np.arange(len(y)), y])
            row |= {"accuracy": float((errors == 0).mean()), "log_loss": float(losses.mean())}
        elif len(y):
            row |= {"mae": float(abs(errors).mean()), "rmse": float(np.sqrt((errors**2).mean()))}
        rows.append(row)
    figures = {"cases": len(data), "outputs": n_steps, "log_likelihood": float(total)}
    alone = {key: value for key, value in rows[0].items() if key != "name" and len(rows) == 1}
    return figures | alone | {"emissions": rows}


def _symbols_of(log: EventLog) -> dict[str, Any]:
    return {"X": log.coded, "Y": log.coded_outputs}


def _held_out(log: EventLog, keywords: Keywords, by: str, seed: Any) -> np.ndarray | None:
    """None unless the training cases teach something that the held-out ones can measure."""
    if by == "time":
        held_out = log.latest(HELD_OUT_SHARE)
    elif len(log) >= _LEAST_TO_SPLIT:
        held_out = arguments.generator(seed).permutation(len(log)) < HELD_OUT_SHARE * len(log)
    else:
        return None
    Y, is_held = keywords(log)["Y"], np.repeat(held_out, log.coded.lengths)
    for y in [Y] if isinstance(Y, Events) else Y.values:
        codes = y.codes if isinstance(y, Events) else np.where(np.isnan(y), ABSENT, 0)
        if (np.intersect1d(codes[is_held], codes[~is_held]) == ABSENT).all():
            return None
    return held_out
