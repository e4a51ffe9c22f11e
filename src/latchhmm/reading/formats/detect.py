"""Choosing a reader. Content decides, and the file's name only where content cannot."""

import re
from typing import Any

from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import as_shown
from latchhmm.reading.formats.delimited import read_delimited
from latchhmm.reading.formats.frames import is_frame, read_frame, read_parquet
from latchhmm.reading.formats.header import TITLE_ROWS, Header, find_header
from latchhmm.reading.formats.jsonl import AFTER_PREFIX, read_json
from latchhmm.reading.formats.lines import looks_like_abbadingo, read_abbadingo, read_sequences
from latchhmm.reading.formats.raw import find_stamp, read_raw, wants_lines
from latchhmm.reading.formats.source import as_utf8, check_line_lengths, read_source
from latchhmm.reading.formats.table import Table
from latchhmm.reading.formats.xes import read_xes
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema

_HEAD_BYTES = 2**18
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file: save it as xlsx or CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b": "an archive: unpack it first",
    rb"%PDF-|\x89PNG|SQLite format|ARROW1|\x93NUMPY": "not a kind of file that holds a log",
}
_CLOCK = re.compile(rb"\d:[0-5]\d:[0-5]\d|\d[T ]\d\d:[0-5]\d")
# A date, a time of day, a Unix time or an uptime, and then words.
_STAMPED = re.compile(
    r"\W{0,9}(?:(?:19|20)\d\d\D?[01]\d\D?[0-3]\d|\d\d?\D\d\d?\D(?:19|20)\d\d|\d\d:[0-5]\d"
    r"|1\d{9}|\d+\.\d{6})\S*\s.*[^\W\d]{2}"
)
_FIELDS_LINE = re.compile(rb"(?m)^#(?:Fields: |fields\t)(.*\S)[ \t]*")  # a web server's header
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|(\w+:)?log[\s>/])")


def read_table(
    source: Any, options: Options, schema: LogSchema, *, tables_only: bool = False
) -> Table:
    """With `tables_only`, text is never taken for sequences or for a raw log."""
    if is_frame(source):
        return read_frame(source)
    return read_content(*read_source(source), options, schema, tables_only=tables_only)


def read_content(
    name: str,
    data: bytes,
    options: Options,
    schema: LogSchema,
    *,
    tables_only: bool = False,
    first_line: int = 1,
) -> Table:
    """`first_line` numbers the lines of a piece from within a file."""
    for signature, what in _UNREAD.items():
        if re.match(signature, data):
            raise InputError(f"{name} is {what}")
    named = schema.named_columns
    kind = options.input_format or _SIGNATURES.get(data[:4])
    if kind == "parquet":
        return read_parquet(data, name)
    if kind == "xlsx":
        from latchhmm.reading.formats.workbook import read_workbook

        return read_workbook(data, name, named, options.sheet, options.separator)
    if kind in (None, "xes") and _XML.match(data) and options.encoding is None:
        return read_xes(data, name)
    data, encoding = as_utf8(data, name, options.encoding)
    if not data or data.isspace():
        raise InputError(f"{name} is empty")
    table = _read_text(data, name, options, schema, tables_only, first_line)
    if encoding != "UTF-8":
        table.kind += f" in {encoding}"
    if encoding == "cp1252" and options.encoding is None:
        table.remarks.warnings.append(
            f"{name} is not UTF-8, and was read as cp1252. If names look wrong, give --encoding"
        )
    return table


def _read_text(
    data: bytes, name: str, options: Options, schema: LogSchema, tables_only: bool, first_line: int
) -> Table:
    named = schema.named_columns
    separator = options.separator
    names_columns = (schema.event or schema.message) and not wants_lines(schema)
    if names_columns and (fields := _FIELDS_LINE.search(data, 0, _HEAD_BYTES)):
        separator = separator or ("\t" if b"\t" in fields[1] else " ")
        data = re.sub(rb"(?m)^#.*", b"", _FIELDS_LINE.sub(rb"\1", data))
    lines = data[:_HEAD_BYTES].decode(errors="ignore").split("\n")[:TITLE_ROWS]
    header = find_header(lines, named, separator or _stated_separator(lines[0]))
    kind = options.input_format or _text_format(data, name, lines, header, options, schema)
    if tables_only and kind != "jsonl":
        kind = "csv"
    if kind == "xes":
        return read_xes(data, name, "UTF-8")
    if kind == "sequences":
        return read_sequences(data, name, options.separator)
    if kind == "abbadingo":
        return read_abbadingo(data, name)
    if kind == "jsonl":
        return read_json(data, name, named, first_line)
    check_line_lengths(data, name, first_line)
    if kind == "raw":
        return read_raw(data, name, schema, first_line)
    return read_delimited(data, name, header, first_line)


def _stated_separator(line: str) -> str | None:
    """From a first line such as `sep=;`, which is written for Excel."""
    return line[4] if re.fullmatch(r"sep=[!#-~\t]", line) else None


def _text_format(
    data: bytes, name: str, lines: list[str], header: Header, options: Options, schema: LogSchema
) -> str:
    extension = name.lower().removesuffix(".gz").rpartition(".")[2]
    filled = [line for line in lines if line.strip()]
    if _XML.match(data):
        return "xes"
    if wants_lines(schema):
        return "raw"
    n_objects = sum(bool(re.match(r'\s*\{\s*["}]', line)) for line in filled)
    if re.match(rb'\s*(\[\s*)?\{\s*["}]', data) or 2 * n_objects >= max(len(filled), 1):
        return "jsonl"
    if header.score >= 2:
        return "csv"
    n_prefixed = sum(bool(AFTER_PREFIX.search(line)) for line in filled)
    if extension not in ("csv", "tsv") and not header.score and 2 * n_prefixed >= len(filled):
        return "jsonl" if schema.event or schema.message or schema.case else "raw"
    if looks_like_abbadingo(lines):
        return "abbadingo"
    if extension in ("jsonl", "ndjson", "json"):
        return "jsonl"
    if extension in ("xes", "xlsx", "parquet"):
        raise InputError(f"{name} is damaged, or is not {extension}. If not, give --input-format")
    if extension in ("csv", "tsv") or options.separator:
        return "csv"
    if extension == "log" or find_stamp(map(as_shown, lines), schema):
        return "raw"
    counts = [line.count(header.separator) for line in filled]
    is_ragged = header.separator == "\t" and len(set(counts)) > 1
    if not is_ragged and 2 * sum(map(bool, counts)) > len(counts):
        return "csv"
    has_stamps = 2 * sum(bool(_STAMPED.match(line)) for line in filled) > len(filled)
    return "raw" if has_stamps or _CLOCK.search(data, 0, _HEAD_BYTES) else "sequences"
