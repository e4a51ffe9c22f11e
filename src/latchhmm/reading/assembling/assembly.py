"""From checked rows to an event log: order them, cut them into cases, label and pack them."""

from dataclasses import replace

import numpy as np

from latchhmm.data.events import ABSENT, Column, Events, offsets_of
from latchhmm.data.symbols import in_order
from latchhmm.reading.assembling.cases import (
    Cut,
    Timeline,
    ambiguous_dates,
    changes,
    chronological,
    cut_cases,
    one_per_case,
)
from latchhmm.reading.assembling.judging import Endings, elapsed
from latchhmm.reading.assembling.labels import INCIDENT, label_cases, label_durations
from latchhmm.reading.assembling.selecting import select_cases
from latchhmm.reading.assembling.sidefiles import read_incidents
from latchhmm.reading.assembling.streams import split_streams, with_incidents
from latchhmm.reading.assembling.ticks import Streams, histories_of
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.marks import OUTCOME, PLAIN, no_outcome
from latchhmm.reading.decoding.rows import Rows
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import LabelUse, Options
from latchhmm.words import Remarks, Tally, listed, quoted


def assemble(
    rows: Rows,
    options: Options,
    use: LabelUse,
    remarks: Remarks,
    span: tuple[float, float] | None = None,
) -> EventLog:
    """The log, all but its summary and warnings. Where `rows` are only a part of it, `span` is
    the first and last time of the whole."""
    schema = rows.schema
    timeline, cases = _in_order(rows, options)
    dated = bool(rows.times) and rows.times[0].is_dated
    if span is None:
        seconds = np.array([np.nan]) if timeline.seconds is None else timeline.seconds
        span = float(np.fmin.reduce(seconds)), float(np.fmax.reduce(seconds))
    may_go_on = np.full(len(cases), bool(schema.end))
    if options.incidents is not None:
        mark = OUTCOME + len(schema.outcome)
        incidents = read_incidents(options, schema, cases, mark, span, remarks)
        timeline = with_incidents(timeline, incidents)
    uncut = timeline
    if schema.cuts_streams:
        timeline, cases, is_last = split_streams(timeline, cases, schema, dated, remarks)
        may_go_on = is_last & bool(schema.end)
    cut = cut_cases(timeline, None if schema.cuts_streams else schema.lead)
    log, n_attributes = _packed(rows, timeline, cut.kept, cases, remarks)
    endings = _endings(timeline, cut, may_go_on, n_attributes, span[1])
    labels = None if use == "unused" else label_cases(rows, timeline, cut, cases, options, remarks)
    if schema.slower_than and timeline.seconds is not None and use != "unused":
        starts = timeline.seconds[timeline.firsts]
        labels = labels or label_durations(starts, endings, schema.slower_than)
        # Of younger cases only the fast have ended, so they would understate the rate.
        endings = endings._replace(is_known=elapsed(starts, span[1]) >= schema.slower_than)
        if count := int(np.sum(~endings.is_known & np.isfinite(endings.seconds))):
            remarks.notes.append(Tally(count, "case", "too recent to learn from"))
    remarks.warnings += options.passed_over(schema)
    log = replace(log, is_dated=dated, unused=remarks.unused, endings=endings)
    log, stays = select_cases(log, labels, use, remarks)
    if not stays.all() or schema.has_point:
        log = log.take(stays)
        outputs = None if log.coded_outputs is None else _only_used(log.coded_outputs)
        log = replace(log, coded=_only_used(log.coded), coded_outputs=outputs)
    if schema.forecasts_streams:
        last_rows = timeline.rows[cut.kept][np.roll(changes(timeline.case[cut.kept]), -1)]
        log = replace(log, streams=_streams(rows, uncut, last_rows[stays], span))
    return log


def _endings(
    timeline: Timeline, cut: Cut, may_go_on: np.ndarray, n_attributes: np.ndarray, log_end: float
) -> Endings:
    seconds = np.nan if timeline.seconds is None else timeline.seconds[cut.lasts]
    n_plain = offsets_of(timeline.marks == PLAIN)
    return Endings(
        np.where(may_go_on & (cut.ending == PLAIN), np.inf, seconds),
        n_plain[cut.lasts + 1] - n_plain[timeline.firsts] + n_attributes,
        n_attributes,
        cut.ending >= OUTCOME,
        np.ones(len(may_go_on), bool),
        log_end,
    )


def _streams(
    rows: Rows, timeline: Timeline, last_rows: np.ndarray, span: tuple[float, float]
) -> Streams:
    """`last_rows` has the row of each window's last event."""
    inputs, stream, cleared = histories_of(timeline, rows.schema)
    everything = np.ones(len(inputs.rows), bool)
    packed, n_attributes = _packed(rows, inputs, everything, [""] * len(stream), Remarks())
    position = np.zeros(len(rows.marks), np.int64)
    position[inputs.rows] = np.arange(len(inputs.rows)) + np.cumsum(n_attributes)[inputs.case]
    outcomes = timeline.take(timeline.marks >= OUTCOME)
    names = (no_outcome(rows.schema.outcome), *rows.schema.outcome, INCIDENT)
    lasts = position[last_rows]
    return Streams(
        packed.coded, stream, cleared, outcomes, names, span, lasts, np.arange(len(lasts))
    )


def _in_order(rows: Rows, options: Options) -> tuple[Timeline, list[str]]:
    usable = np.flatnonzero(rows.usable)
    case, readings = rows.case, rows.times
    if len(usable) < len(rows.usable):
        case, readings = case.take(usable), [reading.take(usable) for reading in readings]
    column, ties = " ".join(rows.schema.time), [key[usable] for key in rows.ties]
    if len(readings) > 1 and options.incidents is not None:
        raise ambiguous_dates(column, readings, "which events come before an incident")
    order = chronological(case.codes, readings, ties, column, bool(rows.schema.durations))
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
    coded = replace(_sequences(symbols, offsets), times=seconds, columns=columns)
    log = EventLog(cases, coded, times=seconds, schema=rows.schema)
    if rows.output is not None:
        outputs = np.append(rows.output.codes, ABSENT)[source]
        log = replace(log, coded_outputs=_sequences(Coded(rows.output.values, outputs), offsets))
    if rows.times:
        log = replace(log, starts=np.array([reading.seconds[first_rows] for reading in rows.times]))
    return log, lengths - n_kept


def _sequences(column: Coded, offsets: np.ndarray) -> Events:
    return _only_used(Events(tuple(column.values), column.codes, offsets))


def _only_used(coded: Events) -> Events:
    used = np.flatnonzero(np.bincount(coded.codes + 1, minlength=1)[1:])
    return coded.recode(in_order({coded.symbols[code] for code in used.tolist()}))
