"""From checked rows to an event log: order them, cut them into cases, label and pack them."""

from collections import Counter
from dataclasses import replace
from typing import Literal

import numpy as np

from latchhmm.data.events import ABSENT, Column, Events, offsets_of
from latchhmm.data.symbols import in_order
from latchhmm.errors import InputError
from latchhmm.reading.cases import (
    Cut,
    NothingLeftError,
    Timeline,
    ambiguous_dates,
    chronological,
    cut_cases,
    one_per_case,
)
from latchhmm.reading.coding import Coded
from latchhmm.reading.labels import Labels, label_cases
from latchhmm.reading.log import EventLog
from latchhmm.reading.marks import OUTCOME, PLAIN
from latchhmm.reading.options import Options
from latchhmm.reading.rows import Rows
from latchhmm.reading.sidefiles import read_incidents
from latchhmm.reading.streams import split_streams, with_incidents
from latchhmm.reading.timestamps import time_text
from latchhmm.words import Remarks, counted, listed, quoted

# "required" and "optional" leave out the cases that have no label or are still running.
# "partial" keeps them with the label None, and "unused" labels nothing.
LabelUse = Literal["required", "optional", "partial", "unused"]


def assemble(rows: Rows, options: Options, use: LabelUse, remarks: Remarks) -> EventLog:
    """The log, with its labels' origin as the summary so far."""
    schema = rows.schema
    timeline, cases = _in_order(rows, options)
    dated = bool(rows.times) and rows.times[0].is_dated
    may_go_on = np.full(len(cases), bool(schema.end))
    if options.incidents is not None:
        timeline = _add_incidents(timeline, cases, rows, options, remarks)
    if schema.cuts_streams:
        timeline, cases, is_last = split_streams(timeline, cases, schema, dated, remarks)
        may_go_on = is_last & bool(schema.end)
    cut = cut_cases(timeline, None if schema.cuts_streams else schema.lead)
    log = replace(
        _packed(rows, timeline, cut, cases, remarks), is_dated=dated, unused=remarks.unused
    )
    labels = None if use == "unused" else label_cases(rows, timeline, cut, cases, options, remarks)
    return _labelled(log, labels, may_go_on & (cut.ending == PLAIN), use, remarks)


def _in_order(rows: Rows, options: Options) -> tuple[Timeline, list[str]]:
    usable = np.flatnonzero(rows.usable)
    case, readings = rows.case, rows.times
    if len(usable) < len(rows.usable):
        case, readings = case.take(usable), [reading.take(usable) for reading in readings]
    column = " ".join(rows.schema.time)
    if len(readings) > 1 and options.incidents is not None:
        raise ambiguous_dates(column, readings, "which events come before an incident")
    order = chronological(case.codes, readings, column, bool(rows.schema.durations))
    seconds = readings[0].seconds[order] if readings else None
    return Timeline(
        usable[order], case.codes[order], rows.marks[usable[order]], seconds
    ), case.values


def _add_incidents(
    timeline: Timeline, streams: list[str], rows: Rows, options: Options, remarks: Remarks
) -> Timeline:
    assert timeline.seconds is not None
    mark = OUTCOME + len(rows.schema.outcome)
    incidents = read_incidents(options, rows.schema, streams, mark, remarks)
    first, last = np.nanmin(timeline.seconds), np.nanmax(timeline.seconds)
    reach = sum(filter(None, (rows.schema.window, rows.schema.gap, rows.schema.lead)))
    if not ((incidents.seconds > first) & (incidents.seconds <= last + reach)).any():
        dated = rows.times[0].is_dated
        raise InputError(
            f"none of the --incidents falls within the log, which runs from "
            f"{time_text(first, dated)} to {time_text(last, dated)}"
        )
    return with_incidents(timeline, incidents)


def _packed(
    rows: Rows, timeline: Timeline, cut: Cut, cases: list[str], remarks: Remarks
) -> EventLog:
    """Each case's attributes, then its kept events."""
    kept = timeline if cut.kept.all() else timeline.take(cut.kept)
    first_rows = timeline.rows[timeline.firsts]
    symbols, seconds = Coded(rows.symbol.values, rows.symbol.codes[kept.rows]), kept.seconds
    source = kept.rows  # ABSENT for an attribute
    lengths = np.bincount(kept.case, minlength=len(cases))
    for name, attribute in reversed(list(zip(rows.schema.attribute, rows.attributes, strict=True))):
        values, varying = one_per_case(timeline, attribute.codes, last=False)
        late = np.flatnonzero(values != attribute.codes[first_rows])
        if len(unsettled := np.union1d(varying, late)):
            remarks.warnings.append(
                f"attribute {quoted(name)} changes or appears late in "
                f"{counted(len(unsettled), 'case')} ({listed((cases[i] for i in unsettled), 3)}). "
                "Its first value is used: make sure that it was known at the start"
            )
        has_value = values != ABSENT
        at = offsets_of(lengths)[:-1][has_value]
        codes = np.insert(symbols.codes, at, len(symbols.values) + values[has_value])
        symbols = Coded([*symbols.values, *attribute.values], codes)
        if seconds is not None and timeline.seconds is not None:
            seconds = np.insert(seconds, at, timeline.seconds[timeline.firsts][has_value])
        source = np.insert(source, at, ABSENT)
        lengths += has_value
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
    return log


def _sequences(column: Coded, offsets: np.ndarray) -> Events:
    return _only_used(Events(tuple(column.values), column.codes, offsets))


def _only_used(coded: Events) -> Events:
    used = np.flatnonzero(np.bincount(coded.codes + 1, minlength=1)[1:])
    return coded.recode(in_order({coded.symbols[code] for code in used.tolist()}))


def _labelled(
    log: EventLog, labels: Labels | None, running: np.ndarray, use: LabelUse, remarks: Remarks
) -> EventLog:
    leaves_out = use in ("required", "optional")
    if running.any():
        fate = " left out" if leaves_out else ""
        remarks.notes.append(f"{counted(running.sum(), 'case')} still running{fate}")
    known = ~running
    if labels is not None:
        codes = np.where(running, ABSENT, labels.coded.codes)
        if (unlabelled := known & (codes == ABSENT)).any() and leaves_out:
            examples = listed((log.cases[i] for i in np.flatnonzero(unlabelled)), 3)
            message = f"{counted(unlabelled.sum(), 'case')} with no label left out"
            remarks.notes.append(message)
            remarks.warnings.append(f"{message} ({examples})")
        known &= ~unlabelled
        values = [*labels.coded.values, None]
        per_case = [values[code] for code in codes.tolist()]
        tally = Counter(label for label in per_case if label is not None)
        classes = ", ".join(f"{label!s:.40} {count:,}" for label, count in tally.most_common(5))
        log = replace(
            log,
            labels=per_case,
            positive=labels.positive and [name for name in labels.positive if name in tally],
            summary=f"label {labels.origin} ({classes}{', ...' if len(tally) > 5 else ''})",
        )
    if leaves_out and not known.any():
        raise NothingLeftError(
            "every case is still running or has no label: check --end and --outcome"
        )
    if leaves_out and not known.all():
        log = log.take(known)
        outputs = None if log.coded_outputs is None else _only_used(log.coded_outputs)
        log = replace(log, coded=_only_used(log.coded), coded_outputs=outputs)
    return log
