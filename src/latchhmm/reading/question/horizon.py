"""The horizon of a forecast, where none is given."""

import numpy as np

from latchhmm.data.histories import Outcomes, elapsed
from latchhmm.reading.assembling.cases import Timeline, changes, run_ends
from latchhmm.reading.decoding.marks import END, OUTCOME
from latchhmm.reading.question.durations import round_down, round_nearest, round_up
from latchhmm.reading.question.outcomes import FEW_OUTCOMES
from latchhmm.reading.question.period import is_complete, times_in
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, duration_text, percent

NEARLY_ALL, _MOST = 0.99, 0.95  # of the outcomes
_CHEAP_SHARE = 0.2  # of the cases, which a longer horizon may cost without weighing it up
_LEAST_FOLLOWED = 0.05  # of the cases. An outcome that fewer could show counts as if so many had.
_LATE_SHARE = 0.15  # of the outcomes, past the horizon, of which the user is told
_LEAST_SHARE_OF_A_WAIT = 0.05  # between outcomes that recur


def of_cases(
    timeline: Timeline, schema: LogSchema, span: tuple[float, float], remarks: Remarks
) -> float | None:
    """The time within which nearly all outcomes come, as far as the log is long enough to show
    that of most of its cases. None if they take no time."""
    first, as_of = span
    origins = times_in(timeline)[timeline.firsts] + (schema.at_age or 0)
    lasts = run_ends(timeline.case)
    ends, comes = times_in(timeline)[lasts], timeline.marks[lasts] >= OUTCOME
    is_over = is_complete(timeline, schema, span)
    if schema.remaining_time:
        as_of -= 0 if is_over else schema.time_to_be_sure
        comes = timeline.marks[lasts] == END if schema.end else ends <= as_of
    times = elapsed(origins, ends)[comes & (ends <= as_of) & (ends >= origins)]
    followed = np.full(1, np.inf) if is_over else (as_of - origins)[origins <= as_of]
    if not times.any():
        return None
    everything = min(times.max(), 2 * _quantile(times, followed, NEARLY_ALL))
    if is_over:
        return _with_room_for_lead(everything, schema)
    cheap, affordable = np.quantile(followed, [_CHEAP_SHARE, 0.5])
    wanted = _with_room_for_lead(
        min(everything, max(_quantile(times, followed, _MOST), cheap)), schema
    )
    limit = round_nearest(min(affordable, (as_of - first) / 2))
    if wanted is None or wanted <= limit or limit <= (schema.lead or 0):
        return wanted
    late = np.average(times > limit, weights=_weights(times, followed))
    if late > _LATE_SHARE and len(times) >= FEW_OUTCOMES:
        remarks.warnings.append(_too_short(limit, late, schema))
    return limit


def of_recurring(
    incidents: Outcomes, n_events: int, schema: LogSchema, span: tuple[float, float]
) -> float | None:
    """Nearly every case has another outcome in the end. So this is the usual wait for one or, where
    other events come in between and may warn of it, about the wait for one of those."""
    first, as_of = span
    waits = np.diff(incidents.seconds, prepend=np.nan)[~changes(incidents.subject)]
    usual = _quantile(waits, as_of - incidents.seconds, 0.5) if len(waits) else np.inf
    usual = min(usual, round_down((as_of - first) / 4))
    share = max(len(incidents.seconds) / n_events, _LEAST_SHARE_OF_A_WAIT)
    return _with_room_for_lead(share * usual, schema)


def _too_short(horizon: float, late: float, schema: LogSchema) -> str:
    limit, share = duration_text(horizon), percent(late)
    start = "too little of the log has been followed long enough to see"
    if schema.remaining_time:
        return (
            f"{start} its cases end: at least {share} take over {limit}, which is as far as the "
            f"model can tell. Ask instead with --slower-than {limit}, or export a longer period"
        )
    return (
        f"{start} every outcome: at least {share} of them take over {limit}. The forecast is only "
        f"of those within {limit}. Choose a horizon with --within, or export a longer period"
    )


def _weights(times: np.ndarray, followed: np.ndarray) -> np.ndarray:
    """A time can show only in the cases that were followed so long, and stands for the others."""
    share = 1 - np.searchsorted(np.sort(followed), times) / len(followed)
    return 1 / np.maximum(share, _LEAST_FOLLOWED)


def _quantile(times: np.ndarray, followed: np.ndarray, share: float) -> float:
    weights = _weights(times, followed)
    return float(np.quantile(times, share, weights=weights, method="inverted_cdf"))


def _with_room_for_lead(seconds: float, schema: LogSchema) -> float | None:
    """A round horizon, of which --lead leaves half or more."""
    seconds = max(seconds, 2 * (schema.lead or 0))
    return round_up(seconds) if seconds else None
