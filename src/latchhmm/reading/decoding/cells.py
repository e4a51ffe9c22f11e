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
WIDE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
DIGITS = "0123456789"
WIDE_DIGITS = "".join(chr(ord(digit) + 0xFEE0) for digit in DIGITS)  # of East Asian keyboards
_NARROW = str.maketrans(WIDE_DIGITS, DIGITS)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))")


def as_shown(line: str) -> str:
    """A line as a terminal shows it: with no codes for colours, and with plain spaces."""
    is_plain = line.isascii() and "\x1b" not in line
    return line if is_plain else WIDE_SPACE.sub(" ", COLOUR.sub("", line))


def tidy(text: str) -> str:
    """Remove what nobody can see: padding, kinds of space, and two spellings of one accent.

    Full-width digits are plain ones too, except in a word of a script that has them by custom.
    """
    if text.isascii():
        return text.strip(PADDING)
    text = WIDE_SPACE.sub(" ", unicodedata.normalize("NFC", text)).strip(PADDING)
    narrow = text.translate(_NARROW)
    return narrow if narrow.isascii() else text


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
