"""Hiding what varies in one line of text: numbers, addresses, ids and names."""

import re
from collections.abc import Callable
from functools import lru_cache

from latchhmm.reading.cells import tidy
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.time_shapes import MONTHS


def has_first_masking(schema: LogSchema) -> bool:
    return bool(schema.templates) and schema.masking is None


def masker(schema: LogSchema) -> Callable[[str], str]:
    return masked


WILDCARD = "<*>"
MOST_WORDS = 40
MOST_CHARACTERS = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PIECE = re.compile(r"[^\s=,;()\[\]{}<>\"'|]+")
_DAY_OR_MONTH = "|".join(["Mon|Tue|Wed|Thu|Fri|Sat|Sun", *(name[:3].title() for name in MONTHS)])
_VARIABLE = re.compile(
    r"\d|^[/~]\S*/|^\w+://|\w@\w|^[A-Za-z]:\\"  # a number, path, address or mailbox
    r"|^(?:[0-9a-fA-F]{2}[:-]){3}|^[a-fA-F]{8,}$"  # hexadecimal that happens to have no digit
    rf"|^(?:{_DAY_OR_MONTH})$"
)
_NAMED_VALUE = re.compile(r"[A-Za-z_]{2,}[.:]|[A-Za-z_]{2,}[.:]?$|")
_RUN = re.compile(r"<\*>(?:[ ,;:|]*<\*>)+")
_SAME_DIGITS = bytes.maketrans(b"123456789", b"000000000")


def masked(text: str) -> str:
    # Lines that differ only in their digits share an entry in the cache.
    return _masked(text[:MOST_CHARACTERS].encode().translate(_SAME_DIGITS))


@lru_cache(maxsize=2**16)
def _masked(line: bytes) -> str:
    text = _PIECE.sub(_mask_piece, tidy(_COLOUR.sub("", line.decode())))
    return " ".join(_RUN.sub(WILDCARD, " ".join(text.split())).split()[:MOST_WORDS]) or WILDCARD


def _mask_piece(match: re.Match[str]) -> str:
    piece = match[0]
    if not _VARIABLE.search(piece):
        return piece
    name = _NAMED_VALUE.match(piece)
    keeps_name = name and name[0] != piece and not re.search("[/@]|[a-z]\\.[a-z]", piece)
    return (name[0] if name and keeps_name else "") + WILDCARD
