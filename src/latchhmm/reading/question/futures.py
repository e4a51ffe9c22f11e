"""What follows each moment of a forecast, and whether the log can show that fairly."""

from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.histories import Histories, Period, elapsed
from latchhmm.data.moments import Examples, Moments
from latchhmm.reading.schema import LogSchema


def is_followed(now: np.ndarray, period: Period, schema: LogSchema) -> np.ndarray:
    """Whether the log goes on for a horizon after these times. To keep the others where their
    outcome did come would keep only the bad news, and only the quick."""
    if schema.horizon is None or period.is_complete:
        return np.ones(len(now), bool)
    return ~(elapsed(now, period.as_of) < schema.horizon + schema.time_to_be_sure)


def examples_at(
    moments: Moments, history: np.ndarray, histories: Histories, schema: LogSchema
) -> tuple[Examples, np.ndarray]:
    """The moments with their targets, and which of them may be learnt from. Each is in one of the
    `history`s, and their classes are all of the `names`."""
    question, period = schema.question, histories.period
    now = np.full(len(moments), np.nan) if moments.now is None else moments.now
    closed = elapsed(now, histories.closed[history])
    is_fair = is_followed(now, period, schema) & ~(now < period.first)
    is_stream = question.judged == "stream"
    groups = period.stretches(question, now) if is_stream else history
    about: dict[str, Any] = {"question": question, "histories": histories, "history": history}
    if schema.remaining_time:
        longest = np.inf if period.is_complete else schema.horizon or np.inf
        targets = np.clip(closed, 0, longest)
        return Examples(moments, targets, (), np.ones(len(now)), groups, **about), is_fair

    outcome, left, since = _next_outcome(now, histories.subject[history], histories, schema)
    comes = (outcome != ABSENT) & ~(left > (schema.horizon or np.inf))
    is_fair &= ~(left < (schema.lead or 0)) & (since >= question.burst)
    if schema.spacing is not None:
        is_fair &= ~(left < question.instant)
        if not schema.cuts_streams:  # To drop only those before an outcome would skew the rest.
            is_fair &= ~(closed < question.instant)
        if not question.recurs:  # It has come, but is no input, so no model could know.
            is_fair &= since >= question.instant
    examples = Examples(
        moments,
        np.where(comes, np.append(histories.outcomes.kind, 0)[outcome], 0),
        histories.names,
        np.ones(len(now)),
        groups,
        seconds_left=None if moments.now is None else np.where(comes, left, np.nan),
        outcome_id=np.where(comes, outcome, ABSENT),
        **about,
    )
    return examples, is_fair


def _next_outcome(
    now: np.ndarray, subject: np.ndarray, histories: Histories, schema: LogSchema
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its position or ABSENT, the seconds until it, and the seconds since the one before."""
    outcomes = histories.outcomes
    if schema.recurring or schema.forecasts_streams:
        outcome, left, since = outcomes.around(subject, now)
        return np.where(np.isinf(left), ABSENT, outcome), left, since
    # A case's only outcome comes after all of its events, even those of the same time.
    own = np.full(len(histories.subject), ABSENT)
    own[outcomes.subject] = np.arange(len(outcomes.subject))
    left = elapsed(now, np.append(outcomes.seconds, np.inf)[own[subject]])
    return own[subject], left, np.full(len(now), np.inf)
