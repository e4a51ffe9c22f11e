"""From a path or a stream to bytes, and from bytes to UTF-8 with plain line ends."""

import gzip
import io
import math
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import encodable

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "utf_32": "UTF-32", "cp1252": "cp1252"}
TOO_LONG = f"longer than {limits.LINE_BYTES // limits.MEBIBYTE} MiB, the limit for one line"


def check_sources(sources: Sequence[Any]) -> None:
    if not sources:
        raise InputError("no data was given to read")
    seen = set()
    for path in (os.fsdecode(s) for s in sources if isinstance(s, str | os.PathLike)):
        # `realpath` raises at a NUL, which is reported when the file is opened.
        if (real := path if "\0" in path else os.path.realpath(path)) in seen:
            raise InputError(f"{path} is given twice, which would double its events")
        seen.add(real)


def read_source(source: Any) -> tuple[str, bytes]:
    """The name and unpacked content of a path, an open file, or "-" for standard input."""
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads standard input, but nothing is piped in")
        name = "standard input"
        data = b"".join(_pieces(getattr(sys.stdin, "buffer", sys.stdin), name))
    elif isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        data = _read_file(name)
    elif hasattr(source, "read"):
        name = str(getattr(source, "name", "the stream"))
        data = b"".join(_pieces(source, name))
    else:
        raise InputError(
            f"cannot read events from {type(source).__name__}: give a path, an open file, "
            "or a pandas or polars frame"
        )
    name = encodable(name)
    return name, _gunzipped(data, name) if data.startswith(b"\x1f\x8b") else data


def _read_file(path: str) -> bytes:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder: name the files in it")
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            if not os.path.isfile(stream.name):
                return b"".join(_pieces(stream, path))
            if os.path.getsize(stream.name) > limits.UNBROKEN_BYTES:
                deque(_pieces(stream, path), maxlen=0)
                stream.seek(0)
            return stream.read()
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path:.200}: {getattr(error, 'strerror', error)}") from None


def _pieces(stream: Any, name: str) -> Iterator[bytes]:
    """Refuse an endless line before it fills the memory, whatever the format turns out to be."""
    unbroken = 0
    needs_lines = None
    while piece := stream.read(limits.READ_BYTES):
        piece = piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
        if needs_lines is None:
            needs_lines = not re.match(rb"(\xef\xbb\xbf)?\s*[<\[]", piece)
        unbroken = 0 if b"\n" in piece or b"\r" in piece else unbroken + len(piece)
        if needs_lines and unbroken > limits.UNBROKEN_BYTES:
            raise InputError(f"{name} has no line end in {unbroken // limits.MEBIBYTE:,} MiB")
        yield piece


def _gunzipped(packed: bytes, name: str) -> bytes:
    with unpacking(name), gzip.open(io.BytesIO(packed)) as stream:
        member = zlib.decompressobj(zlib.MAX_WBITS + 16)
        data = member.decompress(packed, limits.TRUSTED_BYTES)
        if member.eof and not member.unused_data:
            return data
        measure_unpacked(stream, 0, len(packed), name)
        stream.seek(0)
        return stream.read()


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InputError(f"{name} is cut off: its compressed data ends too early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None


def measure_unpacked(stream: IO[bytes] | gzip.GzipFile, size: int, packed: int, name: str) -> int:
    """Add what is left in `stream` to `size` without keeping it, and refuse too much."""
    most = max(limits.TRUSTED_BYTES, packed * limits.COMPRESSION_RATIO)
    most = min(most, limits.UNPACKED_BYTES)
    while chunk := stream.read(4 * limits.MEBIBYTE):
        size += len(chunk)
        if size > most:
            raise InputError(
                f"{name} unpacks to more than {most // limits.MEBIBYTE:,} MiB, the limit for a "
                "file of its size. If that is meant, unpack it first"
            )
    return size


def encoding_of(data: bytes) -> str | None:
    """None if it is not text. Left to choose among all encodings, the library guesses wrong."""
    if data.isascii():  # It needs no decoding, so the library need not be loaded.
        return "UTF-8"
    from charset_normalizer import from_bytes

    found = from_bytes(data, cp_isolation=[*_ENCODINGS], threshold=math.inf)
    # Its own favourite can be cp1252 for good UTF-8, so the order is ours.
    fitting = {name for match in found for name in match.could_be_from_charset}
    return next((shown for name, shown in _ENCODINGS.items() if name in fitting), None)


def as_utf8(data: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8 with LF line ends, and the encoding that it had."""
    used = encoding or encoding_of(data)
    try:
        if used and (used != "UTF-8" or not data.isascii()):
            data = data.decode(used).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(f"--encoding {used!r} is not an encoding of text") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {used} throughout ({error}). Check --encoding") from None
    if not used or 4 * data[:4096].count(0) > len(data[:4096]):
        raise InputError(f"{name} is not text in UTF-8, cp1252 or marked UTF-16: give --encoding")
    return plain_line_ends(data), used


def plain_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def check_line_lengths(data: bytes, name: str, first_line: int) -> None:
    if (start := find_long_line(data)) is not None:
        line = data.count(b"\n", 0, start) + first_line
        raise InputError(f"{name}, line {line}: {TOO_LONG}")


def find_long_line(data: bytes) -> int | None:
    start = 0
    while len(data) - start > limits.LINE_BYTES:
        end = data.rfind(b"\n", start, start + limits.LINE_BYTES + 1)
        if end < 0:
            return start
        start = end + 1
    return None
