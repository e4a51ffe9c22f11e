"""The second file that may label a log: a label for each case, or the times of incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.assembling.cases import ambiguous_dates
from latchhmm.reading.assembling.streams import Incidents
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.decoding.coding import Coded, as_strings, texts
from latchhmm.reading.decoding.columns import find_column, usual_column
from latchhmm.reading.decoding.rows import label_values
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.formats.detect import read_table
from latchhmm.reading.formats.frames import from_objects
from latchhmm.reading.formats.table import Table
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import Clock
from latchhmm.reading.times.parsing import read_times
from latchhmm.reading.times.parts import share_of_dates
from latchhmm.reading.times.seconds import FIRST_UNIX_TIME, time_text
from latchhmm.reading.times.shapes import STAND_IN_YEAR
from latchhmm.words import Remarks, Tally, counted, listed, quoted


def labels_from_file(
    options: Options, schema: LogSchema, cases: list[str], remarks: Remarks
) -> Coded:
    """A label for each of `cases`. The file has a case and a label on each row, or only labels."""
    wanted = options.settings.get("label")
    table = _side_table(options.labels, LogSchema(case=schema.case, label=wanted))
    names = table.frame.columns
    if len(names) == 1:
        return _labels_in_order(table, len(cases))
    case = find_column(schema.case or "case", names) or usual_column("case", names, table.name)
    rest = [name for name in names if name != (case or names[0])]
    label = find_column(wanted, rest) if wanted else usual_column("label", rest, table.name)
    if not wanted and len(rest) == 1:
        label = rest[0]
    if label is None:
        raise InputError(
            f"{table.name}: cannot tell which column holds the label. "
            f"Give --label, from: {listed(rest)}"
        )
    if case is None and names[0] in set(cases):
        _demote_header(table)
    stack = Stack([table], [LogSchema(case=case or names[0], label=label)])
    ids, labels = texts(stack.column("case")), label_values(stack.column("label"), table.is_frame)
    stack.drop_blank(ids.codes == ABSENT)
    stack.reject(ids.codes == ABSENT, lambda _: "a label with no case")
    stack.settle(options.skip_bad_rows, remarks)

    label_of: dict[str, int] = {}
    conflicts: dict[str, None] = {}
    rows = stack.usable & (labels.codes != ABSENT)
    for id_code, code in zip(ids.codes[rows].tolist(), labels.codes[rows].tolist(), strict=True):
        if label_of.get(name := ids.values[id_code], code) != code:
            conflicts[name] = None
        label_of[name] = code
    if conflicts:
        remarks.warnings.append(conflict_warning(list(conflicts), table.name))
    codes = np.array([label_of.get(name, ABSENT) for name in cases], np.int32)
    if (codes == ABSENT).all():
        raise InputError(
            f"{table.name} labels none of the log's cases: it has {listed(label_of, 3) or 'none'}, "
            f"and the log has {listed(cases, 3)}"
        )
    if n_unused := len(label_of) - np.count_nonzero(codes != ABSENT):
        remarks.notes.append(Tally(int(n_unused), "label", "of cases not in the log"))
    return Coded(labels.values, codes)


def conflict_warning(cases: Sequence[str], where: str) -> Tally:
    examples = f"({listed(cases, 3)}). The last label of each is used"
    return Tally(len(cases), "case", "", f"conflicting labels in {where} for", examples)


def _labels_in_order(table: Table, n_cases: int) -> Coded:
    if table.header and np.count_nonzero(texts(table.frame.to_series()).codes >= 0) < n_cases:
        _demote_header(table)
    labels = label_values(table.frame.to_series(), table.is_frame)
    codes = labels.codes[labels.codes != ABSENT]
    if len(codes) != n_cases:
        raise InputError(
            f"{table.name} has {counted(len(codes), 'label')} and no case ids, but the log has "
            f"{counted(n_cases, 'case')}"
        )
    return Coded(labels.values, codes)


class IncidentList(NamedTuple):
    streams: Coded  # ABSENT for an incident of every stream
    seconds: np.ndarray


def read_incidents(
    options: Options,
    schema: LogSchema,
    streams: list[str],
    mark: int,
    span: tuple[float, float],
    remarks: Remarks,
) -> Incidents:
    """An incident ends the case of the stream that it names, or else of every stream."""
    found = options.incidents  # The parts of a folder are given it ready.
    if not isinstance(found, IncidentList):
        found = load_incidents(options, schema, streams, span, remarks)
    code_of = {name: code for code, name in enumerate(streams)}
    named = found.streams.spread(
        [code_of.get(name, ABSENT) for name in found.streams.values], ABSENT
    )
    own, shared = named != ABSENT, found.seconds[found.streams.codes == ABSENT]
    return Incidents(
        np.concatenate([named[own], np.repeat(np.arange(len(streams)), len(shared))]),
        np.concatenate([found.seconds[own], np.tile(shared, len(streams))]),
        mark,
    )


def load_incidents(
    options: Options,
    schema: LogSchema,
    streams: list[str],
    span: tuple[float, float],
    remarks: Remarks,
) -> IncidentList:
    """`streams` and `span`, the first and last time, are those of the whole log."""
    table = _side_table(options.incidents, LogSchema(case=schema.case))
    names = table.frame.columns
    time = usual_column("time", names, table.name)
    if time is None:
        time = next((name for name in names if share_of_dates(table.frame[name][:50])), names[0])
        if not np.isnan(read_times(pl.Series([time]), schema.time_format)[0].seconds):
            _demote_header(table)
    rest = [name for name in names if name != time]
    stream = _stream_column(table, rest, schema, streams) if schema.case else None
    stack = Stack([table], [LogSchema(case=stream, time=(time,))])
    column = stack.column("time")
    clock = Clock(replace(schema, raw=False), Options())
    clock.latest = span[0]
    readings = clock.read(column)
    if len(readings) > 1:
        raise ambiguous_dates(f"{time} of {table.name}", readings, "when the incidents were")
    seconds = readings[0].seconds
    stack.drop_blank(np.isnan(seconds))
    stack.reject(np.isnan(seconds), lambda row: f"cannot read {quoted(column[row])} as a time")
    stack.settle(options.skip_bad_rows, remarks)

    ids, known = texts(stack.column("case")), set(streams)
    is_known = ids.spread([name in known for name in ids.values], True, bool)
    if n_unknown := np.count_nonzero(stack.usable & ~is_known):
        remarks.warnings.append(
            f"{table.name}: {counted(n_unknown, 'incident')} left out for naming a stream that "
            "is not in the log"
        )
    rows, (first, last) = np.flatnonzero(stack.usable & is_known), span
    reach = sum(filter(None, (schema.window, schema.gap, schema.lead)))
    seconds = _in_years_of(seconds[rows], first, last + reach, remarks)
    if not ((seconds > first) & (seconds <= last + reach)).any():
        dated = last >= FIRST_UNIX_TIME
        raise InputError(
            f"none of the --incidents falls within the log, which runs from "
            f"{time_text(first, dated)} to {time_text(last, dated)}"
        )
    return IncidentList(ids.take(rows), seconds)


def _in_years_of(seconds: np.ndarray, first: float, last: float, remarks: Remarks) -> np.ndarray:
    """A log with no year stands in an early one, so incidents are moved back by whole years."""
    times = pl.Series(np.nan_to_num(np.append(first, seconds)).clip(0, 1e10) * 1e6).cast(
        pl.Datetime("us")
    )
    (year, *years), times = times.dt.year().to_list(), times[1:]
    if year not in (STAND_IN_YEAR, STAND_IN_YEAR + 1) or min(years, default=0) <= year + 1:
        return seconds
    shifts = {own - year - later for own in years for later in (0, 1)}
    moved = {n: times.dt.offset_by(f"-{n}y").dt.epoch("us").to_numpy() / 1e6 for n in shifts}
    fits = [n for n in sorted(shifts) if ((moved[n] > first) & (moved[n] <= last)).any()]
    if len(fits) > 1:
        raise InputError(
            f"the log has no year, and by the --incidents it could begin in {year + fits[0]} or "
            f"{year + fits[1]}. Keep only those of its own time"
        )
    remarks.warnings += [
        f"the log has no year: by the --incidents it is of {year + n}" for n in fits
    ]
    return moved[fits[0]] if fits else seconds


def _stream_column(
    table: Table, names: list[str], schema: LogSchema, streams: list[str]
) -> str | None:
    """The column named as the log's is, or else one that holds the names of its streams."""
    known = set(streams)
    by_content = (name for name in names if known.intersection(texts(table.frame[name]).values))
    return find_column(schema.case or "", names) or next(by_content, None)


def _side_table(source: Any, wanted: LogSchema) -> Table:
    if hasattr(source, "items") and not hasattr(source, "columns"):  # a dict or a pandas Series
        source = dict(source.items())
    if isinstance(source, Mapping):
        ids = pl.Series([as_text(case) for case in source], dtype=pl.String)
        source = pl.DataFrame({"case": ids, "label": from_objects(list(source.values()))})
    elif isinstance(source, list | tuple | np.ndarray | pl.Series):
        source = pl.DataFrame({"value": from_objects(np.asarray(source, object).tolist())})
    table = read_table(source, Options(), wanted, tables_only=True)
    if not table.frame.width:
        raise InputError(f"{table.name} is empty")
    return table


def _demote_header(table: Table) -> None:
    """The file has no header: its first row is data."""
    if table.header:
        first = pl.DataFrame(dict(zip(table.frame.columns, table.header, strict=True)))
        table.frame = pl.concat([first, pl.DataFrame([as_strings(part) for part in table.frame])])
        table.lines = np.append(table.lines[:1].sum() - 1 if len(table.lines) else 1, table.lines)
