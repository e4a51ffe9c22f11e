"""JSON Lines, or JSON with a list of objects. A nested key is a column such as `user.id`."""

import json
import re
import reprlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.formats.header import USUAL_NAMES, header_score, known_keys, name_key
from latchhmm.reading.formats.source import check_line_lengths
from latchhmm.reading.formats.table import Records, Table, column_names
from latchhmm.reading.schema import MASKING
from latchhmm.reading.times.stamps import stamp_finder

AFTER_PREFIX = re.compile(r'^[^{"][^{]*?[\s:|](?=\{\s*"[^"])')  # as containers' logs have it
_DECODER = json.JSONDecoder()
_RECORD = msgspec.json.Decoder(dict[str, Any])
_VALUE = re.compile(r"\S")
_NO_OBJECT = "not a JSON object"
_INNER_LIST = "a list within a list. Flatten the file to one JSON object, with keys, for each event"
_TIME_KEY = re.compile("time|date|stamp|^ts?$", re.IGNORECASE)
_TOO_DEEP = f"values are nested more than {limits.NESTING} deep"


def read_json(data: bytes, name: str, named: Collection[str], first_line: int) -> Table:
    """A record on each line, or else documents that are records or hold a list of them."""
    first = None
    with suppress(BadJson):
        first = parse_record(re.match(rb"\s*(.*)", data)[1].decode())  # type: ignore[index]
    if first is None or _records_in(
        first, named, name, is_alone=not re.match(rb"\s*+.*+\s*+\S", data)
    ):
        try:
            return _read_documents(data.decode(), name, named)
        except BadJson as error:
            if re.match(rb"\s*(\[\s*\{|\{\s*\n)", data):
                raise InputError(f"{name}: {error}") from None
    check_line_lengths(data, name, first_line)
    if table := read_flat(data, name):
        return replace(table, lines=table.lines + first_line - 1)
    records = Records(name)
    faults = []
    for line, text in enumerate(data.decode().split("\n"), first_line):
        if text.strip():
            try:
                records.add(flattened(parse_record(text)), line)
            except BadJson as error:
                faults.append((line, str(error)))
    return replace(records.table("JSON Lines"), faults=faults, inner_list=_inner_list(first))


def _read_documents(text: str, name: str, named: Collection[str]) -> Table:
    records = Records(name)
    at = 0
    inner_list = None
    while start := _VALUE.search(text, at):
        document, at = _decoded(text, start.start())
        is_alone = not records.lines and not _VALUE.search(text, at)
        inner_list = inner_list or _inner_list(document, least=2)
        try:
            for record in _records_of(document, named, name, is_alone):
                records.add(record, len(records.lines) + 1)
        except BadJson as error:
            raise InputError(f"{name}, record {len(records.lines) + 1}: {error}") from None
    return replace(records.table("JSON"), unit="record", inner_list=inner_list)


def _records_of(
    document: Any, named: Collection[str], name: str, is_alone: bool
) -> Iterator[dict[str, str]]:
    if isinstance(document, list):
        first = document[0] if document and type(document[0]) is dict else {}
        is_event = not {*map(name_key, first)}.isdisjoint(known_keys("event"))
        are_wrappers = not is_event and _records_in(first, named, name)
        for item in document:
            yield from _records_of(item, named, name, False) if are_wrappers else [flattened(item)]
        return
    whole = flattened(document)
    if not (inner := _records_in(document, named, name, is_alone)):
        yield whole
        return
    outer = flattened(_without_lists(document))
    # What stands beside the list holds for all of it, but of a file's only wrapper just the case.
    if is_alone:
        cases = {*USUAL_NAMES["case"].split(), *map(name_key, named)}
        outer = {key: cell for key, cell in outer.items() if name_key(key) in cases}
    yield from (outer | flattened(item) for item in inner)


def _records_in(
    document: dict[str, Any], named: Collection[str], name: str, is_alone: bool = False
) -> list[Any] | None:
    """The list of objects under one of the keys, if it is they that look like events."""
    if {"objectTypes", "objects"} <= document.keys() or "ocel:events" in document:
        raise InputError(
            f"{name} is an object-centric log (OCEL), whose events have no one case. Flatten it on "
            "a type of object, or export it as OCEL's CSV and name that type's column with --case"
        )
    try:
        own = flattened(_without_lists(document))
        lists = [
            (header_score([*flattened(found[0]), ""], named), found) for found in _lists(document)
        ]
    except (BadJson, RecursionError):
        return None
    score, found = max(lists, key=lambda pair: (pair[0], len(pair[1])), default=(0, None))
    keys = {name_key(key) for key, cell in own.items() if cell}
    if not found or (is_alone and score >= 2 and keys.isdisjoint(USUAL_NAMES["case"].split())):
        return found  # A reply's own `status` or `id` does not make it an event.
    if not keys.isdisjoint(USUAL_NAMES["event"].split()):
        return None
    own_score = header_score([*(key for key in own if own[key]), ""], named)
    return found if score > own_score or (not own_score and len(lists) == 1) else None


def _lists(document: dict[str, Any]) -> Iterator[list[Any]]:
    for value in document.values():
        if isinstance(value, dict):
            yield from _lists(value)
        elif _is_of_objects(value):
            yield value


def _inner_list(value: Any, least: int = 1) -> str | None:
    """The key of the longest of the deepest lists of objects, if `least` lists lead to it."""
    found = []
    waiting = [(0, "", value)]
    while waiting:
        depth, key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(depth, name, inner) for name, inner in value.items()]
        elif _is_of_objects(value):
            if value[0].keys() <= {"key", "name", "value"}:  # Attributes are no events.
                continue
            found.append((depth + 1, len(value), key))
            waiting.append((depth + 1, key, value[0]))
    depth, _, key = max(found, default=(0, 0, ""))
    return key if depth >= least else None


class BadJson(ValueError):
    """Says what is wrong, but not where."""


def _decoded(text: str, start: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise BadJson(f"not JSON ({error.msg}: {where}column {error.colno})") from None
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except ValueError:
        raise BadJson("a number is too long to read") from None


def parse_record(line: str) -> dict[str, Any]:
    try:
        return _RECORD.decode(line)
    except (msgspec.DecodeError, ValueError, RecursionError):  # json allows more, and says why.
        line = line.strip()
        prefix = AFTER_PREFIX.match(line)
        record, end = _decoded(line, prefix.end() if prefix else 0)
    if end != len(line):
        raise BadJson(f"not JSON (Extra data: column {end + 1})")
    if type(record) is not dict:
        raise BadJson(_NO_OBJECT)
    return _with_time_of(prefix[0], record) if prefix else record


def _with_time_of(prefix: str, record: dict[str, Any]) -> dict[str, Any]:
    """A record with no time of its own gets any that was written before it."""
    if not any(map(_TIME_KEY.search, record)):
        for kind in "numeric date", "syslog":
            if stamp := stamp_finder(kind, MASKING, with_rest=True).search(prefix):
                return {"time": stamp[0], **record}
    return record


def flattened(record: Any, prefix: str = "", depth: int = 1) -> dict[str, str]:
    """A list that is not one of ids is shown in brief, so that a message can say what it is."""
    if not isinstance(record, dict):
        raise BadJson(_INNER_LIST if isinstance(record, list) else _NO_OBJECT)
    if depth > limits.NESTING:
        raise BadJson(_TOO_DEEP)
    cells = {}
    for key, value in record.items():
        if type(value) is dict:
            cells.update(flattened(value, f"{prefix}{key}.", depth + 1))
        elif type(value) is list and value:
            cells[prefix + key] = as_text(value) or reprlib.repr(value)
        else:
            cells[prefix + key] = value if type(value) is str else as_text(value)
    return cells


def _without_lists(document: Any) -> Any:
    """What a wrapper says for itself, apart from the records that it holds."""
    if not isinstance(document, dict):
        return document
    kept = ((key, value) for key, value in document.items() if not _is_of_objects(value))
    return {key: _without_lists(value) for key, value in kept}


def _is_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def read_flat(data: bytes, name: str) -> Table | None:
    """The fast way, where each line is one object with nothing nested and the same keys."""
    data = data.rstrip()
    n_lines = data.count(b"\n") + 1
    if not data.startswith(b"{") or data.count(b"}\n{") != n_lines - 1 or b"\\u" in data:
        return None
    if data.count(b"{") != n_lines or b":[" in data or b": [" in data or b"[[" in data:
        return None
    try:
        first = parse_record((data[: data.find(b"\n")] if n_lines > 1 else data).decode())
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
