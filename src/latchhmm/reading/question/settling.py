"""What a question leaves open, worked out from its log: the horizon, whether the outcome recurs,
its bursts, and how often to look. A model remembers all of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.histories import Period
from latchhmm.reading.assembling.cases import Timeline, changes, run_ends, until_first
from latchhmm.reading.decoding.marks import END, IGNORED
from latchhmm.reading.options import Options
from latchhmm.reading.question import horizon
from latchhmm.reading.question.clock import thinned_length
from latchhmm.reading.question.outcomes import (
    first_watched,
    longest_burst_gap,
    outcomes_of,
    recurs,
)
from latchhmm.reading.question.period import closing_events, has_own_clocks, is_complete, times_in
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import time_text
from latchhmm.words import Remarks

_FEW_CASES, _HORIZONS_OF_A_STREAM = 200, 20
_MOST_BY_THE_CLOCK, _LOOKS_IN_A_HORIZON = 100_000, 4  # of recurring cases


class Export(NamedTuple):
    """A log's events, or those of a fair `share` of its cases."""

    timeline: Timeline
    span: tuple[float, float]  # the first time of the whole log, and that of its export
    is_dated: bool
    share: float = 1.0


def settle(
    log: Export, schema: LogSchema, options: Options, is_new: bool, remarks: Remarks
) -> tuple[LogSchema, Period]:
    """A question that `is_new` is completed. That of a model stays as it is."""
    if log.timeline.seconds is None:
        return schema, Period()
    is_on_one_clock = schema.recurring or schema.cuts_streams or options.as_of
    if is_new and (is_on_one_clock or not has_own_clocks(log.timeline, log.span, log.is_dated)):
        schema = _completed(log, schema, remarks)
    return schema, _period(log, schema, remarks)


def _completed(log: Export, schema: LogSchema, remarks: Remarks) -> LogSchema:
    if schema.slower_than and not schema.end:
        return _with_waits(log, schema)
    if not schema.forecasts:
        return schema
    timeline = log.timeline.take(log.timeline.marks != IGNORED)
    if not len(timeline.rows):
        return schema
    if not schema.forecasts_streams:
        timeline = timeline.take(until_first(timeline.case, timeline.marks == END))
    if schema.recurring is None:
        schema = replace(schema, recurring=recurs(timeline, schema))
    if schema.forecasts_streams:
        burst = longest_burst_gap(outcomes_of(timeline), schema.horizon or 0, log.span[1])
        return replace(schema, burst=burst, spacing=schema.stream_spacing)
    if schema.recurring:
        return _of_recurring_cases(log._replace(timeline=timeline), schema)
    timeline = timeline.take(until_first(timeline.case, timeline.marks >= END))
    return _of_cases(log._replace(timeline=timeline), schema, remarks)


def _period(log: Export, schema: LogSchema, remarks: Remarks) -> Period:
    (first, as_of), question = log.span, schema.question
    if question.in_silences:
        first = first_watched(outcomes_of(log.timeline), schema, log.span)
    if first > log.span[0]:
        start = time_text(round(first), log.is_dated)
        remarks.notes.append(f"judged from {start}, since no outcome was recorded for so long")
    is_settled = schema.spacing is not None or schema.longest_wait is not None
    may_be_over = is_settled and question.judged != "stream"
    return Period(first, as_of, may_be_over and is_complete(log.timeline, schema, log.span))


def _of_cases(log: Export, schema: LogSchema, remarks: Remarks) -> LogSchema:
    timeline, schema = log.timeline, _with_waits(log, schema)
    if not schema.within:
        usual = horizon.of_cases(timeline, schema, log.span, remarks)
        schema = replace(schema, usual_horizon=usual)
    if not schema.horizon:
        return replace(schema, usual_wait=None, longest_wait=None)
    # Half as many as there are events keep a fit quick, but a short case needs a few too.
    wanted = max(len(timeline.rows) / 2, 2 * len(timeline.firsts))
    return replace(schema, spacing=_rounded(_time_watched(log, schema) / wanted) or 1.0)


def _of_recurring_cases(log: Export, schema: LogSchema) -> LogSchema:
    timeline, (first, as_of) = log.timeline, log.span
    outcomes = outcomes_of(timeline)
    burst = longest_burst_gap(outcomes, schema.within or np.inf, as_of)
    schema = _with_waits(log, replace(schema, burst=burst))
    if not schema.within:
        incidents = outcomes.take(outcomes.starts_incident(burst or 0))
        usual = horizon.of_recurring(incidents, len(timeline.rows), schema, log.span)
        schema = replace(schema, usual_horizon=usual)
    if not schema.horizon:
        return schema
    is_endless = (
        len(timeline.firsts) / log.share < _FEW_CASES
        and as_of - first >= _HORIZONS_OF_A_STREAM * schema.horizon
        and not (schema.has_point or schema.group)
    )
    most = max(_MOST_BY_THE_CLOCK * log.share, len(timeline.rows) / 2)
    spacing = max(schema.horizon / _LOOKS_IN_A_HORIZON, _time_watched(log, schema) / most)
    return replace(schema, spacing=_rounded(spacing), endless=is_endless)


def _with_waits(log: Export, schema: LogSchema) -> LogSchema:
    waits = np.diff(times_in(log.timeline))[~changes(log.timeline.case)[1:]]
    if not waits.any():
        return schema
    first, as_of = log.span
    longest = min(float(np.quantile(waits[waits > 0], horizon.NEARLY_ALL)), (as_of - first) / 4)
    usual = _rounded(waits.clip(max=longest).mean())
    return replace(schema, usual_wait=usual or None, longest_wait=longest or None)


def _time_watched(log: Export, schema: LogSchema) -> float:
    """The sum of the silences, as far as the clock looks into them."""
    timeline, as_of = log.timeline, log.span[1]
    seconds, is_last = times_in(timeline), run_ends(timeline.case)
    is_over = closing_events(timeline, schema)
    silences = (np.where(is_last, as_of, np.roll(seconds, -1)) - seconds)[~is_over].clip(min=0)
    if schema.time_to_be_sure:
        return float(silences.clip(max=schema.time_to_be_sure).sum())
    return float(thinned_length(silences, schema.sight).sum())


def _rounded(seconds: float) -> float:
    """A sum's last digits depend on the order of the cases, which a folder changes."""
    return float(f"{seconds:.3g}")
