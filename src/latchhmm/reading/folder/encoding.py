"""The second pass: each part is read as a log of its own, by the code that reads any log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.assembly import assemble
from latchhmm.reading.cases import NothingLeftError
from latchhmm.reading.checks import log_warnings
from latchhmm.reading.folder.files import is_parquet
from latchhmm.reading.folder.job import LINE_BITS, Job, once
from latchhmm.reading.folder.labelling import with_labels_of
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.splitting import PLACE, Spilled, read_part, spilled_columns
from latchhmm.reading.formats.table import Table
from latchhmm.reading.log import EventLog
from latchhmm.reading.rows import Rows, read_rows
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.stack import Stack
from latchhmm.reading.summary import describe_roles
from latchhmm.reading.timestamps import Instant
from latchhmm.words import Remarks, added_up, counted, quoted


class _PartStack(Stack):
    """A bad row is reported only once all parts are read, so that it is the first of the log."""

    def drop_blank(self, suspects: np.ndarray) -> None:
        """The first pass has, since it alone sees every column."""

    def settle(self, skip_bad_rows: bool, remarks: Remarks) -> None:
        if not self.usable.any() or (self._faults and not skip_bad_rows):
            raise NothingLeftError("")

    def facts(self) -> dict[str, Any]:
        faults = [(place, reason) for _, place, reason in self._faults]
        return {"faults": faults, "n_bad": self._n_bad, "n_usable": int(self.usable.sum())}


def settle_bad_rows(
    job: Job, files: Sequence[str], facts: Sequence[dict[str, Any]], remarks: Remarks
) -> None:
    """Stop at the first bad row of the whole log, or count them all, as one Stack would."""
    faults = [fault for some in facts for fault in some.get("faults", [])]
    place, reason = min(faults, default=(0, ""))
    number, line = divmod(place, 1 << LINE_BITS)
    table = Table(files[number], "", pl.DataFrame({PLACE: [place]}), np.array([line]))
    table.unit = "row" if is_parquet(table.name) else "line"
    table.faults = [(line, reason)] * bool(faults)
    stack = Stack([table], [LogSchema()])
    stack._n_bad = sum(some.get("n_bad", 0) for some in facts)
    stack.usable[0] = any(some.get("n_usable") for some in facts)
    stack.settle(job.options.skip_bad_rows, remarks)


def shard_name(part: int) -> str:
    return f"shard-{part}.npz"


def encode(job: Job, spilled: Spilled, settles_dates: bool, part: int) -> dict[str, Any]:
    """Write the part's shard, and return what the whole log needs to know of it.

    Until `settles_dates`, a part whose dates could be in either order waits for the others.
    """
    record = job.path(f"part-{part}{'-settled' * settles_dates}.json")
    return once(record, lambda: _encode(job, spilled, settles_dates, part))


def _encode(job: Job, spilled: Spilled, settles_dates: bool, part: int) -> dict[str, Any]:
    frame = read_part(job, spilled, part)
    facts: dict[str, Any] = {"part": part}
    if frame is None:
        return facts
    places = frame[PLACE].to_numpy()
    table = Table("", "", frame, places, header=frame.columns * spilled.may_repeat_header)
    stack, remarks = _PartStack([table], [spilled_columns(job.schema)]), Remarks()
    schema = job.schema if settles_dates else replace(job.schema, date_order=None)
    try:
        rows = read_rows(stack, schema, job.options, remarks)
        if len(rows.times) > 1 and not settles_dates:
            return facts | {"undecided": True}
        facts |= _about_rows(rows, job, remarks)
        options = with_labels_of(job, part) if job.use != "unused" else job.options
        if options.labels == {}:
            remarks.notes.append(f"{counted(len(rows.case.values), 'case')} with no label left out")
            raise NothingLeftError("")
        log = assemble(rows, options, job.use, remarks)
    except NothingLeftError as error:
        facts["why_empty"] = str(error)
    else:
        Shard(job.path(shard_name(part))).write(log, _places_of(log, rows, places))
        facts |= _about_log(log, job, part)
    return (
        facts
        | stack.facts()
        | {"notes": added_up(remarks.notes), "warnings": added_up(remarks.warnings)}
    )


def _about_rows(rows: Rows, job: Job, remarks: Remarks) -> dict[str, Any]:
    if rows.times:
        times = rows.times[0] if rows.usable.all() else rows.times[0].take(rows.usable)
        name = quoted(" ".join(rows.schema.time))
        if job.n_parts > 1 and not times.parts[Instant._fields.index("has_year")].all():
            raise InputError(
                f"the dates in column {name} have no year, so their order depends on the rows "
                "around them, and they cannot be streamed. Name the files, to read them in memory"
            )
        if times.mixes_zones:
            remarks.warnings.append(
                f"some times in column {name} have a zone and some have none. "
                "Those with none are taken as UTC"
            )
    return {
        "style": rows.times[0].style if len(rows.times) == 1 else None,
        "recipe": rows.schema.to_json(),  # The name that checkpoints have for it.
        "roles": describe_roles(rows.schema, True, rows.times, ""),
        "known": sorted(rows.known),
        "has_label_column": bool(rows.label and rows.label.values),
    }


def _about_log(log: EventLog, job: Job, part: int) -> dict[str, Any]:
    sample = f"among {counted(len(log), 'case')} taken at random, " * (job.n_parts > 1)
    return {
        "cases": len(log),
        "events": len(log.coded.codes),
        "symbols": log.coded.symbols,
        "labels": log.labels and Counter(log.labels).most_common(),
        "positive": log.positive,
        "label_summary": log.summary,
        "is_dated": log.is_dated,
        "doubts": [sample + warning for warning in log_warnings(log)] if part == 0 else [],
    }


def _places_of(log: EventLog, rows: Rows, places: np.ndarray) -> np.ndarray:
    first = np.zeros(len(rows.case.values), np.int64)
    first[rows.case.codes[rows.usable][::-1]] = places[rows.usable][::-1]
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
