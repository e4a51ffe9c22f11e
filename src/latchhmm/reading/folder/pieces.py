"""One file as a series of tables, each of which fits in memory."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.folder.files import is_parquet
from latchhmm.reading.formats.detect import read_table
from latchhmm.reading.formats.frames import read_frame
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema

PARQUET_ROWS = 2**20
CSV_BYTES = 32 * limits.MEBIBYTE
_NOT_PLAIN_TEXT = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"PK\x03\x04"
_HEAD_ROWS = 200
_HEAD_BYTES = 2**18
_MEASURED_BYTES = 4 * limits.MEBIBYTE


def first_rows(path: str, options: Options, wanted: LogSchema) -> tuple[Table, int]:
    """The top of the file, and about how many rows there are in all."""
    if is_parquet(path):
        with _parquet(path) as (scan, n_rows):
            return _parquet_table(scan, path, 0, _HEAD_ROWS), n_rows
    with _unpacked(path) as (stream, raw):
        text = next(_whole_records(stream, path, _HEAD_BYTES), b"")
        n_lines = text.count(b"\n") + stream.read(_MEASURED_BYTES).count(b"\n")
        n_rows = n_lines * os.path.getsize(path) // max(raw.tell(), 1)
    return _csv_table(text, path, options, wanted), n_rows


def pieces(
    path: str, options: Options, wanted: LogSchema, columns: Collection[str]
) -> Iterator[Table]:
    """Each table has `columns`, and the others too wherever a row may be blank."""
    return (
        _parquet_pieces(path, columns) if is_parquet(path) else _csv_pieces(path, options, wanted)
    )


@contextmanager
def _parquet(path: str) -> Iterator[tuple[pl.LazyFrame, int]]:
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        yield scan, scan.select(pl.len()).collect().item()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is a cut-off or damaged Parquet file: {reason:.200}") from None


def _parquet_pieces(path: str, columns: Collection[str]) -> Iterator[Table]:
    with _parquet(path) as (scan, n_rows):
        written = scan.collect_schema().names()
        names = dict(zip(column_names(written, path), written, strict=True))
        narrow = scan
        if names.keys() >= set(columns):  # Otherwise some are fields of a struct.
            narrow = scan.select(pl.nth(written.index(names[name])).alias(name) for name in columns)
        for start in range(0, n_rows, PARQUET_ROWS):
            table = _parquet_table(narrow, path, start, PARQUET_ROWS)
            if len(blank_rows(table)):
                table = _parquet_table(scan, path, start, PARQUET_ROWS)
            yield table


def _parquet_table(scan: pl.LazyFrame, path: str, start: int, n_rows: int) -> Table:
    table = read_frame(scan.slice(start, n_rows))
    lines = table.lines + start + 1
    return replace(table, name=path, kind="Parquet", lines=lines, is_frame=False)


def blank_rows(table: Table) -> list[int]:
    """The rows that hold nothing at all."""
    # Most rows show by their first byte that they are filled in, which is quick to see.
    column = table.frame.to_series()
    suspects = column < "!" if column.dtype == pl.String else column.is_null()
    if column.dtype == pl.String:
        suspects = (suspects | (column >= "\x7f")).fill_null(True)
    rows = suspects.arg_true().to_numpy()
    return rows[table.blank(rows)].tolist() if len(rows) else []


def _csv_pieces(path: str, options: Options, wanted: LogSchema) -> Iterator[Table]:
    """Every piece is given the file's header, and is then read as a file of its own."""
    header, n_lines, columns, kinds = b"", 0, None, set()
    with _unpacked(path) as (stream, _):
        for text in _whole_records(stream, path, CSV_BYTES):
            shift = n_lines - header.count(b"\n")
            try:
                table = _csv_table(header + text, path, options, wanted)
            except InputError as error:
                raise InputError(_renumbered(str(error), path, shift)) from None
            if columns is None:
                columns, header = table.frame.columns, _before_first_row(text, table)
                options = replace(options, input_format="csv")
            if table.frame.columns != columns:
                raise InputError(f"{path}: a second, different header follows line {n_lines}")
            kinds |= {table.kind} if not text.isascii() else set()
            if len(kinds) > 1:
                raise InputError(f"{path} is UTF-8 only in parts. Give --encoding")
            table.lines = table.lines + shift
            table.faults = [(line + shift, reason) for line, reason in table.faults]
            warnings = table.remarks.warnings
            warnings[:] = [_renumbered(warning, path, shift) for warning in warnings]
            n_lines += text.count(b"\n")
            yield table


def _csv_table(text: bytes, path: str, options: Options, wanted: LogSchema) -> Table:
    source = io.BytesIO(text)
    source.name = path
    table = read_table(source, options, wanted)
    if not table.kind.startswith(("CSV", "TSV")):
        raise _only_in_memory(path, f"is {table.kind}, and only Parquet and CSV are streamed")
    return table


def _before_first_row(text: bytes, table: Table) -> bytes:
    lines = [*table.lines[:1].tolist(), *(line for line, _ in table.faults)]
    return text[: -len(text.split(b"\n", min(lines) - 1)[-1])] if lines else text


def _renumbered(message: str, path: str, shift: int) -> str:
    place = re.compile(rf"(?<={re.escape(path)}, line )\d+")
    return place.sub(lambda line: str(int(line[0]) + shift), message)


@contextmanager
def _unpacked(path: str) -> Iterator[tuple[BinaryIO | gzip.GzipFile, BinaryIO]]:
    """The file's content, and the file."""
    with open(path, "rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw, raw
        except EOFError:
            raise InputError(f"{path} is cut off: its compressed data ends too early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file: {error}") from None


def _whole_records(stream: BinaryIO | gzip.GzipFile, path: str, size: int) -> Iterator[bytes]:
    """About `size` bytes at a time, cut at the end of a line that is not within quotes."""
    text = stream.read(size)
    # In UTF-16 and in a workbook, a newline byte need not end a line.
    if text.startswith(_NOT_PLAIN_TEXT) or 4 * text[:4096].count(0) > len(text[:4096]):
        raise _only_in_memory(path, "is not text in UTF-8 or a one-byte encoding")
    while more := stream.readline(limits.LINE_BYTES):
        text += more
        if not text.endswith(b"\n") and len(more) == limits.LINE_BYTES:
            raise _only_in_memory(path, "has very long lines, or ends them with carriage returns")
        yield _plain_line_ends(text + _rest_of_quoted_field(stream, text))
        text = stream.read(size)
    if text:
        yield _plain_line_ends(text)


def _plain_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _rest_of_quoted_field(stream: BinaryIO | gzip.GzipFile, text: bytes) -> bytes:
    """Stray quotes can mislead this count, but the reader refuses a field that is left open."""
    rest, n_quotes = bytearray(), text.count(b'"')
    while n_quotes % 2 and len(rest) < limits.LINE_BYTES:
        if not (line := stream.readline(limits.LINE_BYTES + 1)):
            break
        rest += line
        n_quotes += line.count(b'"')
    return bytes(rest)


def _only_in_memory(path: str, reason: str) -> InputError:
    return InputError(
        f"{path} {reason}. To read it in memory, name it without a folder, --checkpoint or "
        "--scheduler"
    )
