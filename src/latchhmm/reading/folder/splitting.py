"""The first pass: rows are dealt into parts by a hash of their case, so that no case is divided.

A spill file holds the rows of a few pieces: the offsets of its parts, then each part as Arrow.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latchhmm.atomic import replacing
from latchhmm.data.events import offsets_of
from latchhmm.reading.coding import as_strings, tidied
from latchhmm.reading.folder.job import LINE_BITS, Job, damaged, once
from latchhmm.reading.folder.pieces import blank_rows, pieces
from latchhmm.reading.formats.table import Table
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.stack import Stack

PLACE = "place"
_ROLES = ("case", "event", "lifecycle", "time", "label", "output", "attribute")


class Source(NamedTuple):
    number: int
    path: str
    choice: LogSchema  # which of its columns play which part


class Spilled(NamedTuple):
    """What the first pass left."""

    names: list[str]
    as_text: list[str]  # columns whose type differs between files
    may_repeat_header: bool


def spilled_columns(schema: LogSchema) -> LogSchema:
    """The names that columns have in a spill file, whatever each source called them."""
    names: dict[str, Any] = {role: role if getattr(schema, role) else None for role in _ROLES}
    for role in "event", "attribute":
        names[role] = tuple(f"{role} {i}" for i in range(len(getattr(schema, role))))
    names["time"] = ("time",) * bool(schema.time)
    return LogSchema(**names)


def split(job: Job, sources: Sequence[Source]) -> dict[str, Any]:
    """Spill the rows of the sources, and return the files' names with what was noticed."""
    return once(job.path(f"split-{sources[0].number}.json"), lambda: _split(job, sources))


def _split(job: Job, sources: Sequence[Source]) -> dict[str, Any]:
    facts: dict[str, Any] = {"notes": [], "warnings": [], "n_bad": 0, "faults": []}
    spiller = _Spiller(job, f"rows-{sources[0].number}")
    for source in sources:
        needed = [name for role in _ROLES for name in _names(source.choice, role)]
        for table in pieces(source.path, job.options, job.wanted, dict.fromkeys(needed)):
            start = source.number << LINE_BITS
            facts["notes"] += table.remarks.notes
            facts["warnings"] += table.remarks.warnings
            facts["n_bad"] += len(table.faults)
            facts["faults"] += [(start + line, why) for line, why in sorted(table.faults)[:1]]
            frame = _by_role(table, source.choice, job.schema)
            frame = frame.with_columns(pl.Series(PLACE, table.lines + start))
            if blank := blank_rows(table):
                frame = frame.filter(~np.isin(np.arange(len(frame)), blank))
            spiller.add(frame)
    spiller.flush()
    types = {(name, str(dtype)) for schema in spiller.schemas for name, dtype in schema.items()}
    probe = str(pl.Series(["latch"]).hash()[0])
    return facts | {"spills": spiller.names, "types": sorted(types), "hash": probe}


class _Spiller:
    """Texts wait as codes, which are small, quick to reorder, and let each id be hashed once."""

    def __init__(self, job: Job, stem: str) -> None:
        self.job, self.stem = job, stem
        self.names: list[str] = []
        self.schemas: list[pl.Schema] = []
        self._waiting: list[pl.DataFrame] = []
        self._codes: dict[str, pl.Categories] = defaultdict(pl.Categories.random)

    def add(self, frame: pl.DataFrame) -> None:
        if self.schemas[-1:] != [frame.schema]:
            self.flush()
            self.schemas.append(frame.schema)
        texts = (column for column in frame if column.dtype == pl.String and column.name != "time")
        coded = [column.cast(pl.Categorical(self._codes[column.name])) for column in texts]
        self._waiting.append(frame.with_columns(coded))
        if sum(map(len, self._waiting)) >= self.job.spill_rows:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self.names.append(f"{self.stem}-{len(self.names)}.spill")
            frame, self._waiting = pl.concat(self._waiting, rechunk=True), []
            _write(self.job.path(self.names[-1]), frame, self.job.n_parts)
            self._codes.clear()


def _names(schema: LogSchema, role: str) -> tuple[str, ...]:
    names = getattr(schema, role) or ()
    return (names,) if isinstance(names, str) else names


def _by_role(table: Table, choice: LogSchema, schema: LogSchema) -> pl.DataFrame:
    stack, spilled = Stack([table], [choice]), spilled_columns(schema)
    return pl.DataFrame(
        stack.column(role, i).alias(name)
        for role in _ROLES
        for i, name in enumerate(_names(spilled, role))
    )


def _write(path: str, frame: pl.DataFrame, n_parts: int) -> None:
    part = _part_of_rows(frame, n_parts)
    frame = frame[np.argsort(part, kind="stable")]
    edges = offsets_of(np.bincount(part, minlength=n_parts)).tolist()
    with replacing(path) as stream:
        offsets = [stream.write(bytes(8 * (n_parts + 1)))]
        for start, end in pairwise(edges):
            packed = io.BytesIO()
            if end > start:
                frame[start:end].write_ipc_stream(packed)
            offsets.append(offsets[-1] + stream.write(packed.getbuffer()))
        stream.seek(0)
        stream.write(np.array(offsets, "<i8").tobytes())


def _part_of_rows(frame: pl.DataFrame, n_parts: int) -> np.ndarray:
    if n_parts == 1:
        return np.zeros(len(frame), np.uint8)
    ids = frame["case"]
    if isinstance(ids.dtype, pl.Categorical):
        values = ids.drop_nulls().unique()
        table = np.zeros(len(values) + 1, np.uint64)
        table[values.to_physical().to_numpy()] = _hashes(values)
        hashes = table[ids.to_physical().fill_null(len(values)).to_numpy()]
    else:
        hashes = _hashes(ids)
    if len(bad := np.flatnonzero(hashes == 0)):  # Rows with no case may be many.
        hashes[bad] = bad
    return (hashes % np.uint64(n_parts)).astype(np.min_scalar_type(n_parts))


def _hashes(ids: pl.Series) -> np.ndarray:
    """Ids that read as one case, such as 7 and " 7", hash alike. Only an empty one gives 0."""
    ids = tidied(ids)
    return ids.hash().to_numpy().clip(min=1) * (ids != "").to_numpy()


def read_part(job: Job, spilled: Spilled, part: int) -> pl.DataFrame | None:
    """The part's rows, in the order of the files."""
    frames, as_text = [], spilled.as_text
    for path in map(job.path, spilled.names):
        try:
            with open(path, "rb") as stream:
                stream.seek(8 * part)
                start, end = np.frombuffer(stream.read(16), "<i8").tolist()
                stream.seek(start)
                if end > start:
                    frames.append(pl.read_ipc_stream(stream.read(end - start)))
        except (ValueError, pl.exceptions.PolarsError):
            raise damaged(path) from None
    plain = [pl.DataFrame(_plain(column, as_text) for column in frame) for frame in frames]
    return pl.concat(plain, rechunk=True) if plain else None


def _plain(column: pl.Series, as_text: Sequence[str]) -> pl.Series:
    is_text = column.name in as_text or isinstance(column.dtype, pl.Categorical)
    return as_strings(column).alias(column.name) if is_text else column
