"""One file as a series of tables, each of which fits in memory."""

import codecs
import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.folder.files import is_parquet
from latchhmm.reading.formats.detect import read_content, read_table
from latchhmm.reading.formats.frames import parquet_scan, parquet_table
from latchhmm.reading.formats.raw import last_entry
from latchhmm.reading.formats.source import plain_line_ends, unpacking
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema

PARQUET_ROWS = 2**20  # or fewer, in proportion, of rows that have more than the plain columns
_PLAIN_COLUMNS = 4
TEXT_BYTES = 32 * limits.MEBIBYTE
_NOT_PLAIN_TEXT = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"PK\x03\x04"
_HEAD_ROWS = 200
_HEAD_BYTES = 2**18
_MEASURED_BYTES = 4 * limits.MEBIBYTE


def first_rows(path: str, options: Options, wanted: LogSchema) -> tuple[Table, int]:
    """The top of the file, and about how many rows there are in all."""
    if is_parquet(path):
        with parquet_scan(path, path) as (scan, n_rows):
            return parquet_table(scan, path, 0, _HEAD_ROWS), n_rows
    if _is_one_piece(path):
        table = read_table(path, options, wanted)
        return table, len(table.frame)
    with _unpacked(path) as (stream, raw):
        text = next(_whole_lines(stream, path, _HEAD_BYTES), b"")
        n_lines = text.count(b"\n") + stream.read(_MEASURED_BYTES).count(b"\n")
        n_rows = n_lines * os.path.getsize(path) // max(raw.tell(), 1)
    return _text_table(text, path, options, wanted, 1), n_rows


def pieces(
    path: str, options: Options, wanted: LogSchema, roles: list[str], columns: list[str] | None
) -> Iterator[Table]:
    """Each table has `roles`, those of `columns` that the file has, and perhaps others."""
    if is_parquet(path):
        yield from _parquet_pieces(path, columns)
    elif _is_one_piece(path):
        yield read_table(path, options, wanted)
    else:
        for table in _text_pieces(path, options, wanted):
            absent = set(roles).difference(table.frame.columns)  # as JSON keys may be
            empty = [pl.Series(name, [None] * len(table.lines), pl.String) for name in absent]
            yield replace(table, frame=pl.DataFrame([*table.frame, *empty]))


def _is_one_piece(path: str) -> bool:
    """A JSON document cannot be cut between lines."""
    return path.lower().endswith((".json", ".json.gz")) and os.path.getsize(path) <= TEXT_BYTES


def _parquet_pieces(path: str, columns: list[str] | None) -> Iterator[Table]:
    with parquet_scan(path, path) as (scan, n_rows):
        names = column_names(scan.collect_schema().names(), path)
        narrow = scan
        found = dict.fromkeys(find_column(name, names) for name in columns or names)
        if None not in found:  # Otherwise some are fields of a struct.
            narrow = scan.select(pl.nth(names.index(name)).alias(name) for name in found if name)
        size = PARQUET_ROWS // max(len(found) // _PLAIN_COLUMNS, 1)
        for start in range(0, n_rows, size):
            table = parquet_table(narrow, path, start, size)
            # A row is blank only if the other columns are too.
            yield parquet_table(scan, path, start, size) if blank_rows(table) else table


def blank_rows(table: Table) -> list[int]:
    """The rows that hold nothing at all."""
    # Most rows show by their first byte that they are filled in, which is quick to see.
    column = table.frame.to_series()
    suspects = column.is_null()
    if column.dtype == pl.String:
        suspects |= (column < "!") | (column >= "\x7f")
    rows = suspects.arg_true().to_numpy()
    return rows[table.blank(rows)].tolist() if len(rows) else []


def _text_pieces(path: str, options: Options, wanted: LogSchema) -> Iterator[Table]:
    """Every piece is read as a file of its own, under the file's header if it has one."""
    header = b""
    n_lines = 0
    first = None
    kinds = set()
    with _unpacked(path) as (stream, _):
        for text in _whole_entries(_whole_lines(stream, path, TEXT_BYTES), wanted.raw):
            start = n_lines + 1 - header.count(b"\n")
            table = _text_table(header + text, path, options, wanted, start)
            if first is None:
                first = table
                header = _before_first_row(text, table) if table.separator else b""
                kind = "csv" if table.separator else "raw" if table.is_raw else "jsonl"
                options = replace(options, input_format=kind)
            if table.header[: len(first.header)] != first.header[: len(table.header)]:
                raise InputError(f"{path}: a second, different header follows line {n_lines}")
            kinds |= {table.kind} if not text.isascii() else set()
            if len(kinds) > 1:
                raise InputError(f"{path} is UTF-8 only in parts. Give --encoding")
            n_lines += text.count(b"\n")
            yield table


def _whole_entries(texts: Iterator[bytes], is_raw: bool) -> Iterator[bytes]:
    """In a raw log, a piece's last entry waits for the next, in which its stack trace may go on."""
    held = b""
    for text in texts:
        text = held + text
        end = last_entry(text) if is_raw else len(text)
        held = text[end:]
        yield from filter(None, [text[:end]])
    yield from filter(None, [held])


def _text_table(text: bytes, path: str, options: Options, wanted: LogSchema, start: int) -> Table:
    table = read_content(path, text, options, wanted, first_line=start)
    if table.whole_cases or table.unit != "line":
        raise _only_in_memory(path, f"is {table.kind}, which cannot be streamed")
    return table


def _before_first_row(text: bytes, table: Table) -> bytes:
    lines = [*table.lines[:1].tolist(), *(line for line, _ in table.faults)]
    return text[: -len(text.split(b"\n", min(lines) - 1)[-1])] if lines else text


@contextmanager
def _unpacked(path: str) -> Iterator[tuple[BinaryIO | gzip.GzipFile, BinaryIO]]:
    """The file's content, and the file."""
    with open(path, "rb") as raw, unpacking(path):
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw, raw


def _whole_lines(stream: BinaryIO | gzip.GzipFile, path: str, size: int) -> Iterator[bytes]:
    """About `size` bytes at a time, cut at the end of a line that is not within quotes."""
    text = stream.read(size)
    # In UTF-16 and in a workbook, a newline byte need not end a line.
    if text.startswith(_NOT_PLAIN_TEXT) or 4 * text[:4096].count(0) > len(text[:4096]):
        raise _only_in_memory(path, "is not text in UTF-8 or a one-byte encoding")
    while more := stream.readline(limits.LINE_BYTES):
        text += more
        if not text.endswith(b"\n") and len(more) == limits.LINE_BYTES:
            raise _only_in_memory(path, "has very long lines, or ends them with carriage returns")
        yield plain_line_ends(text + _rest_of_quoted_field(stream, text))
        text = stream.read(size)
    if text:
        yield plain_line_ends(text)


def _rest_of_quoted_field(stream: BinaryIO | gzip.GzipFile, text: bytes) -> bytes:
    """Stray quotes can mislead this count, but the reader refuses a field that is left open."""
    rest = bytearray()
    n_quotes = text.count(b'"')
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
