"""From checked rows to an event log: order them, cut them into cases, label and pack them."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, UTC_OFFSET, Column, Events, offsets_of
from latchhmm.data.histories import Histories, Outcomes, Period, elapsed
from latchhmm.data.symbols import in_order
from latchhmm.reading.assembling.cases import (
    Cut,
    NothingLeftError,
    Timeline,
    ambiguous_dates,
    chronological,
    cut_cases,
    one_per_case,
    run_ends,
    until_first,
)
from latchhmm.reading.assembling.judging import Endings, first_times
from latchhmm.reading.assembling.labels import Labels, label_cases, label_durations
from latchhmm.reading.assembling.selecting import select_cases
from latchhmm.reading.assembling.sidefiles import read_incidents
from latchhmm.reading.assembling.streams import (
    split_streams,
    with_incidents,
    with_outcomes_as_inputs,
)
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.marks import END, OUTCOME, PLAIN
from latchhmm.reading.decoding.rows import Rows
from latchhmm.reading.log import EventLog, outcome_names
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.question.outcomes import outcomes_of
from latchhmm.reading.question.period import Extent, given_time, span_of
from latchhmm.reading.question.settling import Export
from latchhmm.reading.question.streams import Streams, split_histories
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, Tally, listed, quoted


class Ordered(NamedTuple):
    """The usable rows up to --as-of, with any incidents among them."""

    timeline: Timeline
    cases: list[str]
    span: tuple[float, float]  # the first time of the whole log, and that of its export


def ordered(
    rows: Rows, options: Options, remarks: Remarks, span: tuple[float, float] | None = None
) -> Ordered:
    """Where `rows` are only a part of the log, `span` is that of the whole."""
    schema, usable = rows.schema, rows.usable
    if span is None and rows.times:
        extent = Extent.of(rows.times[0].seconds[usable & ~np.isnan(rows.times[0].seconds)])
        span = span_of(extent, options.as_of, schema, _is_dated(rows), remarks)
    if options.as_of is not None:
        is_later = usable & (rows.times[0].seconds > given_time(options.as_of, schema))
        if is_later.any():
            remarks.notes.append(Tally(int(is_later.sum()), "row", "after --as-of left out"))
        if not (usable := usable & ~is_later).any():
            raise NothingLeftError("every event comes after --as-of")
    timeline, cases = _in_order(rows, np.flatnonzero(usable), options)
    span = span or (np.nan, np.nan)
    if options.incidents is not None:
        mark = OUTCOME + len(schema.outcome)
        incidents = read_incidents(options, schema, cases, mark, span, remarks)
        timeline = with_incidents(timeline, incidents)
    return Ordered(timeline, cases, span)


def export_of(rows: Rows, log: Ordered) -> Export:
    return Export(log.timeline, log.span, _is_dated(rows))


def assemble(
    rows: Rows, whole: Ordered, period: Period, options: Options, use: LabelUse, remarks: Remarks
) -> EventLog:
    """The log, all but its summary and warnings. The schema of `rows` is settled."""
    schema, (timeline, cases, _) = rows.schema, whole
    # Without --end, a case that is judged by the clock stays open until its outcome.
    is_open_ended = bool(schema.end or (schema.spacing and not schema.remaining_time))
    may_go_on, outcomes, unsplit = np.full(len(cases), is_open_ended), None, timeline
    if schema.cuts_streams:
        unsplit = with_outcomes_as_inputs(timeline) if schema.recurring else timeline
        timeline, cases, is_last = split_streams(unsplit, cases, schema, _is_dated(rows), remarks)
        may_go_on = is_last & bool(schema.end)
    elif schema.forecasts:
        timeline, outcomes = _with_outcomes_apart(timeline, schema)
    cut = cut_cases(timeline, None if schema.cuts_streams else schema.lead)
    log, n_attributes = _packed(rows, timeline, cut.kept, cases, remarks)
    log = replace(
        log,
        is_dated=_is_dated(rows),
        unused=remarks.unused,
        period=period,
        endings=_endings(timeline, cut, may_go_on, n_attributes),
        outcomes=outcomes,
        units=_units(rows, timeline, cases),
    )
    if outcomes is not None and schema.lead and not schema.recurring:
        everything = cut_cases(timeline, None).kept
        log = replace(log, uncut=_packed(rows, timeline, everything, cases, Remarks())[0].coded)
    labels = None
    if use != "unused":
        labels = label_cases(rows, timeline, _as_labelled(cut, log), cases, options, remarks)
        if schema.slower_than:
            log, labels = _with_durations(log, labels, remarks)
    remarks.warnings += options.passed_over(schema)
    log, stays = select_cases(log, labels, use, remarks)
    if not stays.all() or schema.has_point:
        log = log.take(stays)
        outputs = None if log.coded_outputs is None else _only_used(log.coded_outputs)
        log = replace(log, coded=_only_used(log.coded), coded_outputs=outputs)
    if schema.forecasts_streams:
        last_rows = timeline.rows[cut.kept][run_ends(timeline.case[cut.kept])]
        log = replace(log, streams=_streams(rows, unsplit, whole.cases, last_rows[stays], period))
    return log


def _is_dated(rows: Rows) -> bool:
    return bool(rows.times) and rows.times[0].is_dated


def _with_outcomes_apart(timeline: Timeline, schema: LogSchema) -> tuple[Timeline, Outcomes]:
    """An outcome that recurs ends nothing, so its line becomes a plain event."""
    if not schema.recurring:
        is_kept = until_first(timeline.case, timeline.marks >= END)
        return timeline, outcomes_of(timeline.take(is_kept))
    timeline = with_outcomes_as_inputs(timeline)
    is_kept = until_first(timeline.case, timeline.marks == END)
    return timeline.take(timeline.marks < OUTCOME), outcomes_of(timeline.take(is_kept))


def _as_labelled(cut: Cut, log: EventLog) -> Cut:
    """Where the outcome recurs, a case is labelled by the first that follows its start."""
    if not log.schema.recurring or log.outcomes is None:
        return cut
    following, left, _ = log.outcomes.around(np.arange(len(log)), first_times(log.coded))
    marks = np.append(log.outcomes.kind, 0)[following] + OUTCOME - 1
    return cut._replace(ending=np.where(np.isfinite(left), marks, PLAIN))


def _with_durations(
    log: EventLog, labels: Labels | None, remarks: Remarks
) -> tuple[EventLog, Labels | None]:
    schema, endings, period = log.schema, log.endings, log.period
    assert schema.slower_than is not None
    assert endings is not None
    assert log.starts is not None
    labels = labels or label_durations(log.starts[0], endings, schema.slower_than, period.as_of)
    # Of younger cases only the fast have ended, so they would understate the rate.
    least_age = schema.slower_than + (0 if period.is_complete else schema.time_to_be_sure)
    is_known = elapsed(log.starts[0], period.as_of) >= least_age
    if count := int(np.sum(~is_known & np.isfinite(endings.seconds))):
        remarks.notes.append(Tally(count, "case", "too recent to learn from"))
    return replace(log, endings=endings._replace(is_known=is_known)), labels


def _endings(
    timeline: Timeline, cut: Cut, may_go_on: np.ndarray, n_attributes: np.ndarray
) -> Endings:
    seconds = np.nan if timeline.seconds is None else timeline.seconds[cut.lasts]
    n_plain = offsets_of(timeline.marks == PLAIN)
    return Endings(
        np.where(may_go_on & (cut.ending == PLAIN), np.inf, seconds),
        n_plain[cut.lasts + 1] - n_plain[timeline.firsts] + n_attributes,
        n_attributes,
        cut.ending >= OUTCOME,
        np.ones(len(may_go_on), bool),
    )


def _units(rows: Rows, timeline: Timeline, cases: list[str]) -> np.ndarray | None:
    """A hash of each case's first --group, and so the same in every part of a folder. A case
    that has none is a unit by itself."""
    if rows.group is None:
        return None
    codes, _ = one_per_case(timeline, rows.group.codes, last=False)
    units = Coded(rows.group.values, codes).spread([*map(_key, rows.group.values)], 0, np.int64)
    for row in np.flatnonzero(codes == ABSENT).tolist():
        units[row] = _key(f"\0{cases[row]}")
    return units


def _key(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def _streams(
    rows: Rows, timeline: Timeline, streams: list[str], last_rows: np.ndarray, period: Period
) -> Streams:
    """`last_rows` has the row of each window's last event."""
    inputs, stream, cleared = split_histories(timeline, rows.schema)
    everything = np.ones(len(inputs.rows), bool)
    packed, n_attributes = _packed(rows, inputs, everything, [""] * len(stream), Remarks())
    position = np.zeros(len(rows.marks), np.int64)
    position[inputs.rows] = np.arange(len(inputs.rows)) + np.cumsum(n_attributes)[inputs.case]
    outcomes, names = outcomes_of(timeline), outcome_names(rows.schema)
    histories = Histories(packed.coded, n_attributes, stream, cleared, outcomes, names, period)
    return Streams(histories, position[last_rows], np.arange(len(last_rows)), tuple(streams))


def _in_order(rows: Rows, usable: np.ndarray, options: Options) -> tuple[Timeline, list[str]]:
    case, readings = rows.case, rows.times
    if len(usable) < len(rows.usable):
        case, readings = case.take(usable), [reading.take(usable) for reading in readings]
    column, ties = " ".join(rows.schema.time), [key[usable] for key in rows.ties]
    if len(readings) > 1 and options.incidents is not None:
        raise ambiguous_dates(column, readings, "which events come before an incident")
    if len(readings) > 1 and options.as_of is not None:
        raise ambiguous_dates(column, readings, "which events come before --as-of")
    measures_time = bool(rows.schema.durations or "outcome" in options.settings)
    order = chronological(case.codes, readings, ties, column, measures_time)
    seconds = readings[0].seconds[order] if readings else None
    timeline = Timeline(usable[order], case.codes[order], rows.marks[usable[order]], seconds)
    return timeline, case.values


def _packed(
    rows: Rows, timeline: Timeline, is_kept: np.ndarray, cases: list[str], remarks: Remarks
) -> tuple[EventLog, np.ndarray]:
    """Each case's attributes, then its kept events; and how many attributes each has."""
    kept = timeline if is_kept.all() else timeline.take(is_kept)
    first_rows = timeline.rows[timeline.firsts]
    symbols, seconds = Coded(rows.symbol.values, rows.symbol.codes[kept.rows]), kept.seconds
    source = kept.rows  # ABSENT for an attribute
    lengths = n_kept = np.bincount(kept.case, minlength=len(cases))
    for name, attribute in reversed(list(zip(rows.schema.attribute, rows.attributes, strict=True))):
        values, varying = one_per_case(timeline, attribute.codes, last=False)
        late = np.flatnonzero(values != attribute.codes[first_rows])
        if len(unsettled := np.union1d(varying, late)):
            before = f"attribute {quoted(name)} changes or appears late in"
            rest = (
                f"({listed((cases[i] for i in unsettled), 3)}). "
                "Its first value is used: make sure that it was known at the start"
            )
            remarks.warnings.append(Tally(len(unsettled), "case", "", before, rest))
        has_value = values != ABSENT
        at = offsets_of(lengths)[:-1][has_value]
        codes = np.insert(symbols.codes, at, len(symbols.values) + values[has_value])
        symbols = Coded([*symbols.values, *attribute.values], codes)
        if seconds is not None and timeline.seconds is not None:
            seconds = np.insert(seconds, at, timeline.seconds[timeline.firsts][has_value])
        source = np.insert(source, at, ABSENT)
        lengths = lengths + has_value
    offsets = offsets_of(lengths)
    columns = {
        name: Column(np.append(column.values, np.nan)[source], column.categories)
        for name, column in rows.values.items()
    }
    if UTC_OFFSET in columns:  # An attribute has the time of its case's first row.
        is_attribute = source == ABSENT
        own_rows = np.repeat(first_rows, lengths)[is_attribute]
        columns[UTC_OFFSET].values[is_attribute] = rows.values[UTC_OFFSET].values[own_rows]
    coded = replace(_sequences(symbols, offsets), times=seconds, columns=columns)
    log = EventLog(cases, coded, times=seconds, schema=rows.schema)
    if rows.output is not None:
        outputs = np.append(rows.output.codes, ABSENT)[source]
        log = replace(log, coded_outputs=_sequences(Coded(rows.output.values, outputs), offsets))
    if rows.times:
        starts = np.array([reading.seconds[first_rows] for reading in rows.times])
        if rows.begins is not None:  # A case begins at its first start.
            begins = np.append(rows.begins, np.nan)[timeline.rows]
            starts[0] = np.fmin.reduceat(begins, timeline.firsts)
        log = replace(log, starts=starts)
    return log, lengths - n_kept


def _sequences(column: Coded, offsets: np.ndarray) -> Events:
    return _only_used(Events(tuple(column.values), column.codes, offsets))


def _only_used(coded: Events) -> Events:
    used = np.flatnonzero(np.bincount(coded.codes + 1, minlength=1)[1:])
    return coded.recode(in_order({coded.symbols[code] for code in used.tolist()}))
