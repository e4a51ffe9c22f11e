"""What a question leaves open, worked out from its log: the horizon, whether the outcome recurs,
its bursts, and how often to look. A model remembers all of it."""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT, offsets_of
from latchhmm.data.histories import Outcomes, Period, elapsed
from latchhmm.reading.assembling.cases import Timeline, changes, until_first
from latchhmm.reading.decoding.marks import END, IGNORED, OUTCOME, PLAIN
from latchhmm.reading.question.clock import thinned_length
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import DAY, time_text
from latchhmm.words import Remarks, duration_text, percent

_ROUND = np.concatenate(
    [
        [step * 10.0**power for power in range(-6, 0) for step in (1, 2, 5)],
        *(np.array([1, 2, 3, 5, 10, 15, 20, 30, 45]) * unit for unit in (1, 60)),
        np.array([1, 2, 3, 4, 6, 8, 12, 18]) * 3600,
        np.array([1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 540]) * DAY,
        np.array([2, 3, 5, 10, 20, 50, 100]) * 365 * DAY,
    ]
).round(6)

_NEARLY_ALL, _MOST = 0.99, 0.95  # of the outcomes, or of the waits
_CHEAP_SHARE = 0.2  # of the cases, which a longer horizon may cost without weighing it up
_LEAST_FOLLOWED = 0.05  # of the cases. An outcome that fewer could show counts as if so many had.
_LATE_SHARE = 0.15  # of the outcomes, past the horizon, of which the user is told
_FEW = 20  # outcomes, from which nothing is concluded
_BURST_RATIO, _LONGEST_BURST = 10, DAY  # In a burst, outcomes come this many times as fast.
_FEW_CASES, _HORIZONS_OF_A_STREAM = 200, 20
_HORIZONS_IN_A_WAIT = 20  # between outcomes that recur, at most
_MOST_MISSING, _MOST_MISSING_SHARE = 5, 0.02  # of running cases, that chance may have kept out
_MOST_BY_THE_CLOCK, _LOOKS_IN_A_HORIZON = 100_000, 4  # of recurring cases


def settled(
    timeline: Timeline,
    schema: LogSchema,
    span: tuple[float, float],
    n_parts: int,
    remarks: Remarks,
) -> LogSchema:
    """`timeline` holds one of the log's `n_parts`, which is a fair sample of its cases."""
    if schema.slower_than and not schema.end:
        return _with_waits(schema, timeline, span)
    if not schema.forecasts:
        return schema
    timeline = timeline.take(timeline.marks != IGNORED)
    if not len(timeline.rows):
        return schema
    if schema.forecasts_streams:
        return _of_streams(timeline, schema, span)
    timeline = timeline.take(until_first(timeline.case, timeline.marks == END))
    if schema.recurring is None:
        schema = replace(schema, recurring=_recurs(timeline, schema))
    if schema.recurring:
        return _of_recurring_cases(timeline, schema, span, n_parts)
    timeline = timeline.take(until_first(timeline.case, timeline.marks >= END))
    return _of_cases(timeline, schema, span, remarks)


def period_of(
    timeline: Timeline,
    schema: LogSchema,
    span: tuple[float, float],
    is_dated: bool,
    remarks: Remarks,
) -> Period:
    first, question = span[0], schema.question
    if question.in_silences:
        first = _first_watched(outcomes_of(timeline), schema, span)
    if first > span[0]:
        start = time_text(round(first), is_dated)
        remarks.notes.append(f"judged from {start}, since no outcome was recorded for so long")
    is_settled = schema.spacing is not None or schema.longest_wait is not None
    may_be_over = is_settled and question.judged != "stream"
    return Period(first, span[1], is_complete=may_be_over and _is_complete(timeline, schema, span))


def has_own_clocks(timeline: Timeline, span: tuple[float, float], is_dated: bool) -> bool:
    """Whether times count from each case's own start, so that the log has no common "now"."""
    starts = _seconds(timeline)[timeline.firsts]
    is_calendar = is_dated and span[1] - span[0] >= DAY
    return not is_calendar and len(starts) > 1 and bool(np.mean(starts == span[0]) >= 0.9)


def outcomes_of(timeline: Timeline) -> Outcomes:
    is_outcome = timeline.marks >= OUTCOME
    rows, case, marks, seconds = timeline.take(is_outcome)
    seconds = np.full(len(rows), np.nan) if seconds is None else seconds
    n_steps = offsets_of(timeline.marks == PLAIN)
    seen = n_steps[:-1][is_outcome] - n_steps[np.searchsorted(timeline.case, case)]
    return Outcomes(case, seconds, marks - OUTCOME + 1, rows != ABSENT, seen)


def _of_streams(timeline: Timeline, schema: LogSchema, span: tuple[float, float]) -> LogSchema:
    recurring = _recurs(timeline, schema) if schema.recurring is None else schema.recurring
    burst = _burst(outcomes_of(timeline), schema.horizon or 0, span[1])
    return replace(schema, recurring=recurring, burst=burst, spacing=schema.stream_spacing)


def _of_recurring_cases(
    timeline: Timeline, schema: LogSchema, span: tuple[float, float], n_parts: int
) -> LogSchema:
    """Nearly all of them have another outcome in the end. So the horizon is the usual wait for
    one or, where other events come in between and may warn of it, the wait for one of those."""
    outcomes, (first, as_of) = outcomes_of(timeline), span
    burst = _burst(outcomes, schema.within or np.inf, as_of)
    subject, seconds, *_ = outcomes.take(outcomes.starts_incident(burst or 0))
    is_again = ~changes(subject)
    if not schema.within:
        waits = np.diff(seconds, prepend=np.nan)[is_again]
        usual = _quantile(waits, as_of - seconds, 0.5) if len(waits) else np.inf
        usual = min(usual, round_down((as_of - first) / 4))
        share = max(len(seconds) / len(timeline.rows), 1 / _HORIZONS_IN_A_WAIT)
        horizon = _at_least(share * usual, schema)
        schema = replace(schema, usual_horizon=horizon)
    schema = _with_waits(replace(schema, burst=burst), timeline, span)
    if not (horizon := schema.horizon or 0):
        return schema
    watched = _time_watched(timeline, schema, as_of)
    most = max(_MOST_BY_THE_CLOCK / n_parts, len(timeline.rows) / 2)
    is_endless = (
        len(timeline.firsts) * n_parts < _FEW_CASES
        and as_of - first >= _HORIZONS_OF_A_STREAM * horizon
        and not (schema.has_point or schema.group)
    )
    spacing = max(horizon / _LOOKS_IN_A_HORIZON, watched / most)
    return replace(schema, spacing=spacing, endless=is_endless)


def _of_cases(
    timeline: Timeline, schema: LogSchema, span: tuple[float, float], remarks: Remarks
) -> LogSchema:
    schema = _with_waits(schema, timeline, span)
    if not schema.within:
        schema = replace(schema, usual_horizon=_horizon(timeline, schema, span, remarks))
    if not schema.horizon:
        return replace(schema, usual_wait=None, longest_wait=None)
    # Half as many as there are events keep a fit quick, but a short case needs a few too.
    wanted = max(len(timeline.rows) / 2, 2 * len(timeline.firsts))
    return replace(schema, spacing=_time_watched(timeline, schema, span[1]) / wanted or 1.0)


def _horizon(
    timeline: Timeline, schema: LogSchema, span: tuple[float, float], remarks: Remarks
) -> float | None:
    """The time within which nearly all outcomes come, as far as the log is long enough to show
    that of most of its cases. None if they take no time."""
    first, as_of = span
    origins = _seconds(timeline)[timeline.firsts] + (schema.at_age or 0)
    lasts = np.roll(changes(timeline.case), -1)
    ends, comes = _seconds(timeline)[lasts], timeline.marks[lasts] >= OUTCOME
    is_complete = _is_complete(timeline, schema, span)
    if schema.remaining_time:
        as_of -= 0 if is_complete else schema.time_to_be_sure
        comes = timeline.marks[lasts] == END if schema.end else ends <= as_of
    times = elapsed(origins, ends)[comes & (ends <= as_of) & (ends >= origins)]
    followed = np.full(1, np.inf) if is_complete else (as_of - origins)[origins <= as_of]
    if not times.any():
        return None
    everything = min(times.max(), 2 * _quantile(times, followed, _NEARLY_ALL))
    if is_complete:
        return _at_least(everything, schema)
    cheap, affordable = np.quantile(followed, [_CHEAP_SHARE, 0.5])
    wanted = _at_least(min(everything, max(_quantile(times, followed, _MOST), cheap)), schema)
    limit = _nearest(min(affordable, (as_of - first) / 2))
    if wanted is None or wanted <= limit or limit <= (schema.lead or 0):
        return wanted
    late = np.average(times > limit, weights=_weights(times, followed))
    if late > _LATE_SHARE and len(times) >= _FEW:
        remarks.warnings.append(_too_short(limit, late, schema))
    return limit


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


def _at_least(seconds: float, schema: LogSchema) -> float | None:
    """A round horizon, of which --lead leaves half or more."""
    if not (seconds := max(seconds, 2 * (schema.lead or 0))):
        return None
    return float(_ROUND[min(np.searchsorted(_ROUND, seconds), len(_ROUND) - 1)])


def round_down(seconds: float) -> float:
    return float(_ROUND[max(np.searchsorted(_ROUND, seconds, "right") - 1, 0)])


def _nearest(seconds: float) -> float:
    return float(_ROUND[np.argmin(abs(np.log(_ROUND / max(seconds, _ROUND[0]))))])


def _is_complete(timeline: Timeline, schema: LogSchema, span: tuple[float, float]) -> bool:
    """With no --end, the sign is that cases stopped starting long ago, and have died down."""
    first, as_of = span
    if schema.end:
        stops = timeline.marks == END if schema.recurring else timeline.marks >= END
        if len(np.unique(timeline.case[stops])) < len(timeline.firsts):
            return False
        ends = _seconds(timeline)[stops][changes(timeline.case[stops])]
        return not _lacks_running_cases(_seconds(timeline)[timeline.firsts], ends, as_of)
    is_ending = timeline.marks >= OUTCOME if schema.outcome else np.roll(changes(timeline.case), -1)
    starts, ends = _seconds(timeline)[timeline.firsts], _seconds(timeline)[is_ending]
    if schema.recurring or not len(ends) or starts.max() > (first + as_of) / 2:
        return False
    return bool(np.mean(ends > as_of - (as_of - first) / 10) < 0.02)


def _lacks_running_cases(starts: np.ndarray, ends: np.ndarray, as_of: float) -> bool:
    """Whether only closed cases were exported, so that of the recent ones only the quick are there.
    The sign is that many would still be running, had they taken as long as the others."""
    n_shorter = np.searchsorted(np.sort(ends - starts), as_of - starts, "right")
    n_missing = np.sum(1 - n_shorter / len(starts))
    return bool(n_missing > max(_MOST_MISSING, _MOST_MISSING_SHARE * len(starts)))


def _recurs(timeline: Timeline, schema: LogSchema) -> bool:
    """Whether most cases that have an outcome have that one again, after something else or on
    another day. Less than that is one outcome, written on several lines."""
    if schema.remaining_time or set(schema.outcome) & set(schema.end):
        return False
    rows = np.flatnonzero(timeline.marks >= OUTCOME)
    if not schema.outcome and not schema.cuts_streams:  # Nothing in the log shows an incident.
        return True
    rows = rows[np.lexsort((timeline.marks[rows], timeline.case[rows]))]
    case, gaps = timeline.case[rows], np.diff(_seconds(timeline)[rows], prepend=np.nan)
    n_others = np.diff(np.cumsum(timeline.marks == PLAIN)[rows], prepend=0)
    is_apart = ((n_others > 0) & (gaps > 1)) | (gaps >= _LONGEST_BURST)
    is_again = ~changes(case) & ~changes(timeline.marks[rows]) & is_apart
    return 2 * len(np.unique(case[is_again])) > len(np.unique(case))


def _burst(outcomes: Outcomes, horizon: float, as_of: float) -> float | None:
    """The longest gap up to which an outcome follows the last far faster than it does later."""
    is_last = np.roll(changes(outcomes.subject), -1)
    gaps = np.where(is_last, as_of, np.roll(outcomes.seconds, -1)) - outcomes.seconds
    edges = _ROUND[(min(1, horizon / 100) <= _ROUND) & (min(horizon, _LONGEST_BURST) >= _ROUND)]
    for high in edges[::-1].tolist():
        low = high / 3
        n_within = np.count_nonzero(~is_last & (gaps >= low) & (gaps < high))
        n_later = np.count_nonzero(~is_last & (gaps >= high))
        time_within, time_later = (
            (np.clip(gaps, low, high) - low).sum(),
            (gaps - high).clip(0).sum(),
        )
        if n_within >= 5 and n_within * time_later > _BURST_RATIO * (n_later + 1) * time_within:
            return high
    return None


def _first_watched(outcomes: Outcomes, schema: LogSchema, span: tuple[float, float]) -> float:
    """A log may reach back to before anybody recorded outcomes, which says nothing about them."""
    first, as_of = span
    times = np.unique(outcomes.seconds[outcomes.starts_incident(schema.burst or 0)])
    if len(times) < _FEW:
        return first
    usual_gap = (as_of - times[0]) / len(times)
    start = times[0] - max(usual_gap, schema.horizon or 0)
    return float(start) if start - first > max(10 * usual_gap, (as_of - first) / 10) else first


def _with_waits(schema: LogSchema, timeline: Timeline, span: tuple[float, float]) -> LogSchema:
    waits = np.diff(_seconds(timeline))[~changes(timeline.case)[1:]]
    if not waits.any():
        return schema
    longest = min(float(np.quantile(waits[waits > 0], _NEARLY_ALL)), (span[1] - span[0]) / 4)
    usual = float(waits.clip(max=longest).mean())
    return replace(schema, usual_wait=usual or None, longest_wait=longest or None)


def _time_watched(timeline: Timeline, schema: LogSchema, as_of: float) -> float:
    """The sum of the silences, as far as the clock looks into them."""
    seconds, is_last = _seconds(timeline), np.roll(changes(timeline.case), -1)
    is_over = timeline.marks == END if schema.recurring else timeline.marks >= END
    silences = np.where(is_last, as_of, np.roll(seconds, -1)) - seconds
    silences = silences[~is_over].clip(min=0)
    if schema.time_to_be_sure:
        return float(silences.clip(max=schema.time_to_be_sure).sum())
    return float(thinned_length(silences, schema.sight).sum())


def _seconds(timeline: Timeline) -> np.ndarray:
    assert timeline.seconds is not None
    return timeline.seconds
