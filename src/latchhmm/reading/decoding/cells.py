"""The text of one cell. Files, frames and live lines all come through here."""

import datetime
import math
import re
import unicodedata
import uuid
from typing import Any

PADDING = " \t\r\n\x0b\x0c\x00\ufeff\u200b"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_WIDE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))")


def as_shown(line: str) -> str:
    """A line as a terminal shows it: with no codes for colours, and with plain spaces."""
    is_plain = line.isascii() and "\x1b" not in line
    return line if is_plain else _WIDE_SPACE.sub(" ", COLOUR.sub("", line))


def tidy(text: str) -> str:
    """Remove what nobody can see: padding, kinds of space, and two spellings of one accent."""
    if not text.isascii():
        text = _WIDE_SPACE.sub(" ", unicodedata.normalize("NFC", text))
    return text.strip(PADDING)


def encodable(text: str) -> str:
    """JSON and the names of files can spell half a character, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def as_text(value: Any) -> str:
    """A typed value as a text file would hold it. A missing value, or an object, is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and {*map(type, value)} <= {str, int}:
        return str([str(item) for item in value])  # as a list of ids is written
    if value is None or isinstance(value, list | dict):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # One gap turns a column of whole numbers into floats, which must not rename them.
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
        is_text = text.isprintable() and text.encode() == value
        return str(uuid.UUID(bytes=value)) if len(value) == 16 and not is_text else text
    return str(value)


def as_number(text: str) -> float:
    """The number in `text`, or NaN. `12,5` is one, but `1,234` could be two, so it is not."""
    if len(text) > 400 or not _NUMBER.fullmatch(text):
        return math.nan
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else math.nan
