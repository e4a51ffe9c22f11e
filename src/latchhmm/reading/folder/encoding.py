"""The last pass: each part is read as a log of its own, by the code that reads any log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latchhmm.data.histories import Period
from latchhmm.errors import InputError
from latchhmm.reading.assembling.assembly import assemble, export_of, ordered
from latchhmm.reading.assembling.cases import NothingLeftError
from latchhmm.reading.assembling.checks import log_warnings
from latchhmm.reading.assembling.summary import count_labels, describe_roles
from latchhmm.reading.decoding.rows import Rows, decode, read_rows
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.folder.job import LINE_BITS, Job, once
from latchhmm.reading.folder.labelling import with_labels_of
from latchhmm.reading.folder.shard import Shard, shard_name
from latchhmm.reading.folder.splitting import PLACE, Spilled, read_part
from latchhmm.reading.folder.store import Part
from latchhmm.reading.formats.table import Table
from latchhmm.reading.log import EventLog
from latchhmm.reading.question.period import Extent
from latchhmm.reading.question.settling import Export
from latchhmm.reading.times.clock import Clock
from latchhmm.reading.times.seconds import HAS_DATE, HAS_YEAR
from latchhmm.words import Remarks, Tally, counted, quoted


class Reading(NamedTuple):
    """One way to read a part's times."""

    style: str | None
    is_dated: bool
    extent: Extent


class _PartStack(Stack):
    def drop_blank(self, suspects: np.ndarray) -> None:
        """The first pass has, since it alone sees every column."""


def part_stack(job: Job, spilled: Spilled, part: int) -> Stack | None:
    """The part's rows. Their places stand for line numbers."""
    if (frame := read_part(job, spilled, part)) is None:
        return None
    places = frame.drop_in_place(PLACE).to_numpy()
    table = Table("the log", "", frame, places, header=frame.columns if spilled.has_headers else [])
    table.has_columns = not job.schema.raw
    stack = _PartStack([table], [replace(job.schema, time=job.schema.time[:1])])
    stack.files = (places >> LINE_BITS).astype(np.int32)
    return stack


def look_at_times(job: Job, spilled: Spilled, part: int) -> list[Reading]:
    """Each reading that the part's own times allow."""

    def readings() -> list[Reading]:
        if (stack := part_stack(job, spilled, part)) is None:
            return []
        schema = replace(job.schema, date_order=None, use={})
        rows = decode(stack, schema, job.options, Clock(schema, job.options), Remarks())
        if not rows.usable.any():
            return []
        return [Reading(t.style, t.is_dated, Extent.of(t.seconds[rows.usable])) for t in rows.times]

    return once(job.path(f"part-times-{part}.json"), readings, list[Reading])


def export_of_part(job: Job, spilled: Spilled, part: int) -> Export | None:
    """What it takes to settle the question."""
    if (stack := part_stack(job, spilled, part)) is None:
        return None
    rows = read_rows(stack, replace(job.schema, use={}), job.options, Remarks())
    if not rows.usable.any():
        return None
    try:
        return export_of(rows, ordered(rows, job.options, Remarks(), job.span))
    except NothingLeftError:
        return None


def encode(job: Job, spilled: Spilled, part: int) -> Part:
    """Write the part's shard, and return what the whole log needs to know of it."""
    return once(job.path(f"part-shard-{part}.json"), partial(_encode, job, spilled, part), Part)


def _encode(job: Job, spilled: Spilled, number: int) -> Part:
    part = Part(number=number)
    if (stack := part_stack(job, spilled, number)) is None:
        return part
    rows = read_rows(stack, job.schema, job.options, part.remarks)
    # A bad row is reported only once all parts are read, so that it is the first of the log.
    part.faults = [(place, reason) for _, place, reason in stack.faults(1)]
    part.n_bad, part.has_rows = stack.n_bad, bool(rows.usable.any())
    if not part.has_rows or (part.n_bad and not job.options.skip_bad_rows):
        return part
    _check_streamable(rows, job)
    part.style = rows.times[0].style if len(rows.times) == 1 else None
    part.schema, part.known = rows.schema.to_json(), sorted(rows.known)
    options = with_labels_of(job, number) if job.use != "unused" else job.options
    try:
        if options.labels == {}:
            part.remarks.notes.append(
                Tally(len(rows.case.values), "case", "with no label left out")
            )
            return part
        whole = ordered(rows, options, part.remarks, job.span)
        period = job.period or Period(*whole.span)
        log = assemble(rows, whole, period, options, job.use, part.remarks)
    except NothingLeftError as error:
        part.why_empty = str(error)
        return part
    Shard(job.path(shard_name(number))).write(log, _places_of(log, rows))
    part.roles = describe_roles(rows.schema, not job.schema.raw, rows.times, log.cases[0])
    _describe(log, part)
    sample = f"among {counted(len(log), 'case')} taken at random, " if job.n_parts > 1 else ""
    part.warnings = [sample + warning for warning in log_warnings(log)] if number == 0 else []
    return part


def _check_streamable(rows: Rows, job: Job) -> None:
    for times in rows.times[:1] if job.n_parts > 1 else ():
        if not times.has(HAS_YEAR) and (times.has(HAS_DATE) or job.schema.raw):
            raise InputError(
                f"the times in column {quoted(' '.join(job.schema.time))} have no year, so their "
                "order depends on the rows around them, and they cannot be streamed. Name the "
                "files, to read them in memory"
            )


def _describe(log: EventLog, part: Part) -> None:
    part.n_cases, part.n_events = len(log), len(log.coded.codes)
    part.symbols, part.positive, part.origin = list(log.coded.symbols), log.positive, log.origin
    columns = log.coded.columns.items()
    part.categories = {name: c.categories for name, c in columns if c.categories is not None}
    tally = count_labels(log)
    is_number = log.schema.is_number and tally
    part.labels = [(min(tally), 1), (max(tally), 1)] if is_number else tally.most_common()
    part.has_labels = log.labels is not None


def _places_of(log: EventLog, rows: Rows) -> np.ndarray:
    first = np.zeros(len(rows.case.values), np.int64)
    first[rows.case.codes[rows.usable][::-1]] = rows.stack.tables[0].lines[rows.usable][::-1]
    place_of = dict(zip(rows.case.values, first.tolist(), strict=True))
    names: Sequence[str] = log.cases
    if log.schema.cuts_streams:
        names = [_stream_of(case, place_of) for case in names]
    return np.maximum.accumulate(np.fromiter(map(place_of.__getitem__, names), np.int64))


def _stream_of(case: str, streams: dict[str, int]) -> str:
    """A case that was cut from a stream has the stream's name, and then its time."""
    while (case := case.rpartition(" ")[0]) and case not in streams:
        pass
    return case
