"""The first pass: rows are dealt into parts by a hash of their case, so that no case is divided.

A spill file holds the rows of a few pieces: the offsets of its parts, then each part as Arrow.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.atomic import replacing
from latchhmm.data.events import offsets_of
from latchhmm.errors import InputError
from latchhmm.reading.decoding.case_ids import IN_MESSAGE
from latchhmm.reading.decoding.coding import as_strings, tidied
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.decoding.rows import count_lines
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.folder.job import LINE_BITS, Job, TaskResult, damaged, once
from latchhmm.reading.folder.pieces import blank_rows, pieces
from latchhmm.reading.schema import LogSchema

SPILL_CELLS = 8_000_000  # so that rows with many values take no more memory than plain ones
PLACE = " place"  # No column of a log has this name, since theirs are tidy.
_ROLES = ("case", "event", "lifecycle", "time", "order", "label", "attribute", "group")


class LogFile(NamedTuple):
    number: int
    path: str
    choice: LogSchema  # which of its columns play which part


@dataclass
class Split(TaskResult):
    """What one task of the first pass left."""

    spills: list[str] = field(default_factory=list)
    types: set[tuple[str, str]] = field(default_factory=set)  # columns, and the types that they had
    lines: dict[str, int] = field(default_factory=dict)  # masked, and counted to learn templates
    probe: int = 0  # a hash that every worker must agree on


class Spilled(NamedTuple):
    """What the whole first pass left."""

    names: list[str]
    as_text: list[str]  # columns whose type differs between files
    has_headers: bool  # which may repeat among the rows

    @staticmethod
    def of(splits: Sequence[Split], *, has_headers: bool) -> "Spilled":
        if len({some.probe for some in splits}) > 1:
            raise InputError("the workers hash differently: give them all one version of polars")
        n_types = Counter(name for name, _ in {pair for some in splits for pair in some.types})
        mixed = [name for name, count in n_types.items() if count > 1]
        return Spilled([name for some in splits for name in some.spills], mixed, has_headers)


def split(job: Job, sources: Sequence[LogFile]) -> Split:
    """Spill the rows of the sources."""
    return once(
        job.path(f"split-at-{sources[0].number}.json"), partial(_split, job, sources), Split
    )


def _split(job: Job, sources: Sequence[LogFile]) -> Split:
    found = Split()
    lines = Counter[str]()
    schema = job.schema
    spiller = _Spiller(job, f"rows-at-{sources[0].number}")
    values = [*schema.use, *job.options.use, *schema.columns("target")]
    if schema.raw:
        values.append("mark")
    for number, path, choice in sources:
        roles = [name for role in _ROLES for name in choice.columns(role)]
        roles = [name for name in [*roles, *choice.start] if name != IN_MESSAGE]
        wanted = None if job.options.use_all else [*roles, *values]
        for table in pieces(path, job.options, schema if schema.raw else job.wanted, roles, wanted):
            stack = Stack([table], [choice])
            start = number << LINE_BITS
            found.remarks.add(table.remarks)
            found.n_bad += len(table.faults)
            found.faults += [(start + line, reason) for _, line, reason in stack.faults(1)]
            if schema.makes_templates and not schema.templates:
                lines.update(count_lines(stack, schema))
            rest = [c.name for c in table.frame if c.name not in roles and not c.dtype.is_nested()]
            frame = _as_named(stack, schema, values + rest if job.options.use_all else values)
            frame = frame.with_columns(pl.Series(PLACE, stack.tables[0].lines + start))
            if blank := blank_rows(stack.tables[0]):
                frame = frame.filter(~np.isin(np.arange(len(frame)), blank))
            spiller.add(frame)
    spiller.flush()
    types = {(name, str(dtype)) for some in spiller.schemas for name, dtype in some.items()}
    probe = pl.Series(["latch"]).hash()[0]
    return replace(found, spills=spiller.names, types=types, lines=lines, probe=probe)


def _as_named(stack: Stack, schema: LogSchema, values: Sequence[str]) -> pl.DataFrame:
    """The columns under the schema's names, whatever this file calls them. A time is one column."""
    columns = dict[str, pl.Series]()
    for role in _ROLES:
        for i, name in enumerate(schema.columns(role)[: 1 if role == "time" else None]):
            columns.setdefault(name, stack.column(role, i))
    frame = stack.tables[0].frame
    own = stack.tables[0].frame.columns
    for name, its in zip_longest(schema.start, stack.choices[0].start[: len(schema.start)]):
        columns.setdefault(name, frame[its] if its else stack.named(name))
    for name in filter(None, (find_column(wanted, own) for wanted in values)):
        columns.setdefault(name, stack.named(name))
    return pl.DataFrame(columns)


class _Spiller:
    """Texts wait as codes, which are small, quick to reorder, and let each id be hashed once."""

    def __init__(self, job: Job, stem: str) -> None:
        self.job = job
        self.stem = stem
        self.names: list[str] = []
        self.schemas: list[pl.Schema] = []
        self._waiting: list[pl.DataFrame] = []
        self._codes: dict[str, pl.Categories] = defaultdict(pl.Categories.random)

    def add(self, frame: pl.DataFrame) -> None:
        if self.schemas[-1:] != [frame.schema]:
            self.flush()
            self.schemas.append(frame.schema)
        texts = (
            column
            for column in frame
            if column.dtype == pl.String and column.name not in self.job.schema.time
        )
        coded = [column.cast(pl.Categorical(self._codes[column.name])) for column in texts]
        self._waiting.append(frame.with_columns(coded))
        n_rows = sum(map(len, self._waiting))
        if n_rows >= self.job.spill_rows or n_rows * frame.width >= SPILL_CELLS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self.names.append(f"{self.stem}-{len(self.names)}.spill")
            frame = pl.concat(self._waiting, rechunk=True)
            self._waiting = []
            _write(self.job.path(self.names[-1]), frame, self.job)
            self._codes.clear()


def _write(path: str, frame: pl.DataFrame, job: Job) -> None:
    n_parts = job.n_parts
    case = job.schema.case
    part = _parts(frame[case], n_parts) if case and n_parts > 1 else np.zeros(len(frame), np.uint8)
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


def _parts(ids: pl.Series, n_parts: int) -> np.ndarray:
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
    return np.where(ids != "", ids.hash().to_numpy().clip(min=1), 0)


def read_part(job: Job, spilled: Spilled, part: int) -> pl.DataFrame | None:
    """The part's rows, in the order of the files."""
    frames = []
    as_text = spilled.as_text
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
    return pl.concat(plain, how="diagonal", rechunk=True) if plain else None


def _plain(column: pl.Series, as_text: Sequence[str]) -> pl.Series:
    is_text = column.name in as_text or isinstance(column.dtype, pl.Categorical)
    return as_strings(column).alias(column.name) if is_text else column
