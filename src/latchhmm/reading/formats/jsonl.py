"""JSON Lines, or one JSON array of objects. A nested key becomes a column such as `user.id`."""

import json
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.cells import as_text
from latchhmm.reading.formats.table import Records, Table, column_names

_DECODER = json.JSONDecoder()
_NO_OBJECT = "not a JSON object"
_TOO_DEEP = f"values are nested more than {limits.NESTING} deep"


def read_jsonl(data: bytes, name: str) -> Table:
    if table := read_flat(data, name):
        return table
    records, faults = Records(name), []
    for line, text in enumerate(data.decode().split("\n"), 1):
        if text.strip():
            try:
                records.add(flattened(parse_record(text)), line)
            except BadJson as error:
                faults.append((line, str(error)))
    table = records.table("JSON Lines")
    table.faults = faults
    return table


def read_json_array(data: bytes, name: str) -> Table:
    records, place = Records(name), name
    try:
        for number, item in enumerate(parse_json(data.decode()), 1):
            place = f"{name}, record {number}"
            records.add(flattened(item), number)
    except BadJson as error:
        raise InputError(f"{place}: {error}") from None
    table = records.table("JSON")
    table.unit = "record"
    return table


class BadJson(ValueError):
    """Says what is wrong, but not where."""


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise BadJson(f"not JSON ({error.msg}: {where}column {error.colno})") from None
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except ValueError:
        raise BadJson("a number is too long to read") from None


def parse_record(line: str) -> dict[str, Any]:
    try:  # Much of the time of `json.loads` goes on what it does around the parsing.
        record, end = _DECODER.raw_decode(line)
    except (ValueError, RecursionError):
        end = -1
    if end != len(line):
        record = parse_json(line)
    if type(record) is not dict:
        raise BadJson(_NO_OBJECT)
    return record


def flattened(record: Any, prefix: str = "", depth: int = 1) -> dict[str, str]:
    if not isinstance(record, dict):
        raise BadJson(_NO_OBJECT)
    if depth > limits.NESTING:
        raise BadJson(_TOO_DEEP)
    cells = {}
    for key, value in record.items():
        if type(value) is dict:
            cells.update(flattened(value, f"{prefix}{key}.", depth + 1))
        else:
            cells[prefix + key] = value if type(value) is str else as_text(value)
    return cells


def read_flat(data: bytes, name: str) -> Table | None:
    """The fast way, where each line is one object with nothing nested and the same keys."""
    data = data.rstrip()
    n_lines = data.count(b"\n") + 1
    if not data.startswith(b"{") or data.count(b"}\n{") != n_lines - 1 or b"\\u" in data:
        return None
    if data.count(b"{") != n_lines or b":[" in data or b": [" in data or b"[[" in data:
        return None
    try:
        first = parse_json((data[: data.find(b"\n")] if n_lines > 1 else data).decode())
        names = column_names(first, name)
        if n_lines * len(names) != data.count(b'":') or b'" :' in data:
            return None
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except (BadJson, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    kinds = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
    if dict(frame.schema) != {key: kinds.get(type(value)) for key, value in first.items()}:
        return None
    frame.columns = names
    return Table(name, "JSON Lines", frame, np.arange(1, len(frame) + 1))
