"""Fitting an HMM to a log with an output at every step, and measuring it on held-out cases."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latchhmm.control import Progress
from latchhmm.data import arguments
from latchhmm.data.events import ABSENT, Events
from latchhmm.data.moments import Examples
from latchhmm.errors import LatchWarning
from latchhmm.estimators.hmms.log_columns import Roles, measured
from latchhmm.forecast import holding_out
from latchhmm.hmm.regression import has_regressions
from latchhmm.reading.log import EventLog

_LEAST_TO_SPLIT = 20  # cases, each of which has many outputs


def fit_log(
    candidates: Sequence[Any], log: EventLog, roles: Roles, by: str, progress: Progress
) -> tuple[Any, dict[str, Any]]:
    """The candidate with the lowest BIC on the training cases is measured, and then trained on all.

    Returns it and its figures. `by` says which fifth is held out: a "random" one, or the latest
    by "time".
    """
    held_out, started = _held_out(log, roles, by, candidates[0].random_state), time.monotonic()
    training = roles.keywords(log if held_out is None else log.take(~held_out))
    first, *others = candidates
    said = [_fit_quietly(hmm, training, progress) for hmm in candidates]
    with warnings.catch_warnings(action="ignore", category=LatchWarning):
        if others:
            first = min(candidates, key=lambda hmm: hmm.bic(**training))
        final = first
        if held_out is not None:
            left = first.max_time and max(first.max_time - (time.monotonic() - started), 1e-3)
            running = {"max_time": left, "n_jobs": first.n_jobs, "random_state": first.random_state}
            final = type(first)(init=first, **running).fit(**roles.keywords(log), progress=progress)
            final.set_params(**first.get_params(deep=False))
    for warning in said[candidates.index(first)]:
        warnings.warn(warning.message, stacklevel=2)
    cases = log if held_out is None else log.take(held_out)
    figures = measured(roles.query(first.model_, cases, first.n_jobs))
    final.reading_ = log.schema.to_json()
    if not has_regressions(final.model_):  # Rules and a report can tell such a model.
        quality = {name: figures[name] for name in ("accuracy", "log_loss", "auc")}
        quality["cases"] = figures["outputs"]
        final.evidence_ = {"quality": quality, "held_out": cases is not log, "unit": "output"}
    return final, figures | {"held_out": cases is not log}


def _fit_quietly(
    hmm: Any, keywords: dict[str, Any], progress: Progress
) -> list[warnings.WarningMessage]:
    """Returns the warnings, which matter only if this candidate is chosen."""
    with warnings.catch_warnings(record=True, action="always") as said:
        hmm.fit(**keywords, progress=progress)
    return said


def _held_out(log: EventLog, roles: Roles, by: str, seed: Any) -> np.ndarray | None:
    """None unless the training cases teach something that the held-out ones can measure."""
    cases = replace(Examples.of_cases(log.coded, np.zeros(len(log)), ()), units=log.units)
    if by == "time":
        held_out = holding_out.latest(cases, log)
    else:
        held_out = holding_out.at_random(cases, arguments.generator(seed), _LEAST_TO_SPLIT) > 0
    is_held = np.repeat(held_out, log.coded.lengths)
    for y in roles.keywords(log)["Y"].values:
        codes = y.codes if isinstance(y, Events) else np.where(np.isnan(y), ABSENT, 0)
        if (np.intersect1d(codes[is_held], codes[~is_held]) == ABSENT).all():
            return None
    return held_out
