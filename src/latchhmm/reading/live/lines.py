"""From bytes that arrive in any pieces to whole lines of UTF-8."""

import codecs
from typing import NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.formats.source import TOO_LONG, encoding_of, find_long_line, plain_line_ends

# A stream cannot be judged whole, so its start has to say.
_MARKS = {
    **dict.fromkeys([codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE], "utf-32"),
    **dict.fromkeys([codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE], "utf-16"),
    codecs.BOM_UTF8: "utf-8-sig",
}


class BadLine(NamedTuple):
    number: int
    reason: str


class Lines(NamedTuple):
    text: bytes  # Every line ends in LF.
    first: int  # the number of the first line
    size: int  # in lines

    def numbered(self) -> enumerate[str]:
        return enumerate(self.text.decode().split("\n")[:-1], self.first)


class LineBuffer:
    """Holds back the unfinished last line. A line that cannot be used comes out blank."""

    def __init__(self, encoding: str | None, bad: list[BadLine]) -> None:
        self.bad = bad
        self.n_lines = 0
        self._decoder = _decoder(encoding) if encoding else None
        self._head: bytes | None = b""  # until there is enough to tell a byte-order mark
        self._rest = b""
        self._after_return = self._is_skipping = False

    def take(self, data: bytes | str, *, final: bool) -> Lines:
        if isinstance(data, str):
            data = data.removeprefix("\ufeff").encode(errors="backslashreplace")
        else:
            data = self._transcoded(data, final)
        text = self._rest + self._with_plain_ends(data)
        if final and (self._is_skipping or text) and not text.endswith(b"\n"):
            text += b"\n"
        if self._is_skipping:
            self._is_skipping = b"\n" not in text
            text = b"" if self._is_skipping else text[text.index(b"\n") :]
        end = text.rfind(b"\n") + 1
        text, self._rest = text[:end], text[end:]
        size = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        lines = Lines(self._checked(text), self.n_lines + 1, size)
        self.n_lines += lines.size
        if len(self._rest) > limits.LINE_BYTES:
            self.bad.append(BadLine(self.n_lines + 1, TOO_LONG))
            self._rest = b""
            self._is_skipping = True
        return lines

    def _transcoded(self, data: bytes, final: bool) -> bytes:
        if self._head is not None:
            data = self._head = self._head + data
            if len(data) < 4 and b"\n" not in data and not final:
                return b""
            self._head = None
            if data.startswith(b"\x1f\x8b"):
                raise InputError("the input is compressed: pipe it through gunzip")
            marked = (name for mark, name in _MARKS.items() if data.startswith(mark))
            if self._decoder is None and (name := next(marked, None)):
                self._decoder = _decoder(name)
        if self._decoder is None:
            return data
        try:
            return self._decoder.decode(data, final).encode(errors="backslashreplace")
        except UnicodeError as error:
            raise InputError(f"the input is not in the --encoding given: {error}") from None

    def _with_plain_ends(self, data: bytes) -> bytes:
        if data:
            skip = self._after_return and data.startswith(b"\n")
            self._after_return = data.endswith(b"\r")
            data = data[skip:]
        return plain_line_ends(data)

    def _checked(self, text: bytes) -> bytes:
        if find_long_line(text) is None and _is_utf8(text):
            return text
        lines = text.split(b"\n")
        for i, line in enumerate(lines):
            if len(line) > limits.LINE_BYTES:
                lines[i] = self._refused(i, TOO_LONG)
            elif not _is_utf8(line):
                found = encoding_of(line)
                reason = "the text is not UTF-8. Give --encoding"
                lines[i] = line.decode(found).encode() if found else self._refused(i, reason)
        return b"\n".join(lines)

    def _refused(self, position: int, reason: str) -> bytes:
        self.bad.append(BadLine(self.n_lines + 1 + position, reason))
        return b""


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeError:
        return False


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"x".decode(encoding, "replace")
    except (LookupError, UnicodeError):
        raise InputError(f"--encoding {encoding!r} is not an encoding of text") from None
    return codecs.getincrementaldecoder(encoding)("replace")
