"""Reading the file that gives events their descriptions."""

import csv
import json
import re

from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import tidy
from latchhmm.reading.formats.source import as_utf8, read_source
from latchhmm.words import quoted

_SEPARATORS = "\t,;|"


def read_names(path: StrPath) -> dict[str, str]:
    """A JSON object, or lines of a code and its description. A header is just an unused code."""
    name, data = read_source(path)
    text = as_utf8(data, name, None)[0].decode().lstrip("\ufeff")
    if not text.strip():
        raise InputError(f"{name} is empty")
    if re.match(r'\s*(\{\s*["}]|\[\s*[\[{"])', text):
        return _from_json(text, name)
    names: dict[str, str] = {}
    for line, row in _rows(text, name):
        code, description = tidy(row[0]), tidy(row[1])
        if description and names.setdefault(code, description) != description:
            raise InputError(f"{name}, line {line}: {quoted(code)} has a description already")
    return names


def _from_json(text: str, name: str) -> dict[str, str]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None
    if not isinstance(names, dict) or not all(isinstance(value, str) for value in names.values()):
        raise InputError(f'{name} must be one object of texts, such as {{"E1": "Disk full"}}')
    return names


def _rows(text: str, name: str) -> list[tuple[int, list[str]]]:
    """Split by the separator that most lines have, or else at the first space."""
    text = re.sub(r"\Asep=.\r?(?=\n)", "", text.replace("\x1a", ""))
    lines = re.split(r"\r\n|\r|\n", text)
    filled = [line for line in lines if line.strip()]
    separator = max(_SEPARATORS, key=lambda mark: _fit(mark, filled))
    if 2 * _fit(separator, filled)[0] <= len(filled):
        rows = [(number, line.split(None, 1)) for number, line in enumerate(lines, 1)]
    else:
        reader = csv.reader(
            (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            rows = [(reader.line_num, row) for row in reader]
        except csv.Error as error:
            raise InputError(f"{name}, line {reader.line_num}: {error}") from None
    rows = [(line, row) for line, row in rows if tidy("".join(row))]
    width = min(len(row) for _, row in rows) if rows else 2
    for line, row in rows:
        if len(row) < 2:
            raise InputError(f"{name}, line {line}: expected an event and its description")
        if width == 2 and tidy("".join(row[2:])):  # The description holds the separator, unquoted.
            row[1] = f"{separator} ".join(row[1:])
    return rows


def _fit(separator: str, lines: list[str]) -> tuple[int, int]:
    """How many lines have it, and then how early."""
    places = [line.find(separator) for line in lines if separator in line]
    return len(places), -sum(places)
