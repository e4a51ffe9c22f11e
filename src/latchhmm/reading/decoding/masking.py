"""Hiding what varies in one line of text, such as numbers, ids and names, but not its codes."""

import re
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus

from latchhmm.reading.decoding.cells import COLOUR, tidy
from latchhmm.reading.schema import MASKING, LogSchema, compiled
from latchhmm.reading.times.shapes import MONTHS, SAME_DIGITS

WILDCARD = "<*>"
MOST_WORDS = 40
MOST_CHARACTERS = 2000
METHOD = "(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)"
CODE_NAME = (
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # It starts a word, or a part of one such as httpCode.
    r"(?i:(?:status|err|error|exit|ret|return)(?:code)?|code|errno|exited with|rc|signal|sqlstate)"
)

_BETWEEN = r"\s=,;()\[\]{}<>\"'|"
_FIRST_PIECE = re.compile(rf"[^{_BETWEEN}]+")
_DAY_OR_MONTH = "|".join(["Mon|Tue|Wed|Thu|Fri|Sat|Sun", *(name[:3].title() for name in MONTHS)])
_VARIABLE = re.compile(
    r"\d|^[/~]\S*/|^\w+://|\w@\w|^[A-Za-z]:\\"  # a number, path, address or mailbox
    r"|^(?:[0-9a-fA-F]{2}[:-]){3}|^[a-fA-F]{8,}$"  # hexadecimal that happens to have no digit
    rf"|^(?:{_DAY_OR_MONTH})$"
)
_NAMED_VALUE = re.compile(r"[A-Za-z_]{2,}[.:]|[A-Za-z_]{2,}[.:]?$|")
_RUN = re.compile(r"<\*>(?:[ ,;:|]*<\*>)+")

# The rest is the second version's. These expressions see a line with every digit a 0.
_HELD = 0xF0000  # Characters from here on, which no script uses, stand in for what is kept.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai to Korean
_UNSPACED += "\uff00-\uff0f\uff1a-\uffef"  # wide forms, less their digits
_PIECE = re.compile(rf"[^{_BETWEEN}{_UNSPACED}{chr(_HELD)}-{chr(_HELD + MOST_CHARACTERS)}]+")
_REQUEST = re.compile(rf"(?P<request>{METHOD} /[^\s\"?]*)[^\s\"]*(?: HTTP/0(?:\.0)?)?")
_ACCESS_LOG = re.compile(rf"[^\"]*0\] \"(?={METHOD} /)([^\"]*\" 000) ")
_SHORT_NUMBER = re.compile(
    r"[ =:\"'\[](-?(?:[A-Z]{1,4}-?)?0{1,5})(?![\w/-]|[.:,]0"
    r"| (?:ms|s|sec|seconds|[kKM]?B|bytes)\b(?![=:]))"
)
# Such a number is a code if it has a code's name. After these others, it may be an HTTP status.
_BEFORE_CODE = re.compile(rf"{CODE_NAME}\"?(?:(?: ?[=:] ?| )[\"']?|=?\[)$")
_BEFORE_STATUS = re.compile(
    r'(?:(?:\s/\S*|://\S*|HTTP/\S*| ->)"? |\w="?|\w": ?'
    r"|(?i:http|returned|response|result|completed):? )$"
)
_CONTEXT = 16  # characters before a number that may hold its name
_STATUSES = {str(status.value) for status in HTTPStatus}
# Names, which follow group 1. The first of each pair is quicker to find, and must be there too.
_NAMES = [
    (re.compile(hint), re.compile(name))
    for hint, name in (
        (  # the value of a key such as user or host
            r'[="](?<=[rtedRTED].)',
            r"((?i:user|usr|host|server|node|owner|(?:user|host|login|account|customer|client|server|node)"
            r"_?(?:name|id))(?:=|\": ?)[\"\[]?)[^\s,;\"()\[\]{}<>]+",
        ),
        (r" user ", r"(\b(?:for|by|[Ii]nvalid|[Ii]llegal) user )(?!from )[\w.-]+"),
        (r" from 0", r"(\bfor )[\w.-]+(?= from 0+\.0)"),
        (  # a host's, or a program's
            r"\.(?:co|net|org|edu|gov|io|local|internal|lan|ac|exe|svc|cloud|de\b|fr\b)",
            r"()(?<![\w./@$\\-])(?:[\w-]+\.exe\b|(?:[a-z0-]+\.)+(?:com|net|org|edu|gov|io|local|"
            r"internal|lan|corp|svc|cloud|de|fr|(?:com|net|org|edu|co|ac)\.[a-z]{2})(?![\w(\[-]|\.\w))",
        ),
        # a thread's, where the logger's name follows and says more
        (r"\] ", r"(\[)(?<=[A-Z] \[)[^\[\]]+(?=\] +(?:[a-z]\w*\.){2,}[A-Z])"),
    )
]
_HEXADECIMAL = re.compile(r"[0a-f][0a-f-]{7,}")  # Ids that differ in letters would miss the cache.
_UNIT = re.compile(r" (?<=<\*> )(?:[KMGT]i?B|kB|B|ms|us|ns|s|secs?|min)\b(?![=:])|<(?=<\*>(?!>))")
_ASIDE = re.compile(r" \((?:<\*>)?\)")


def line_version(schema: LogSchema) -> int:
    """Templates need lines to be read as they were when the templates were learnt."""
    return (schema.masking or 1) if schema.templates else MASKING


def masker(schema: LogSchema) -> Callable[[str], str]:
    """Lines that differ only in their digits, as most do, share an entry in the caches."""
    if line_version(schema) == 1:
        return lambda text: _first_masked(text[:MOST_CHARACTERS].encode().translate(SAME_DIGITS))
    keeps = [compiled(expression, "keep") for expression in schema.keep]

    def masked(text: str) -> str:
        text = text[:MOST_CHARACTERS]
        shape = text.encode().translate(SAME_DIGITS)
        plain, codes = _codes(shape)
        if not codes and not keeps:
            return plain
        spans = [match.span() for keep in keeps for match in keep.finditer(text) if match[0]]
        spans += [(a, b) for a, b, is_sure in codes if is_sure or text[a:b] in _STATUSES]
        return _masked(shape, *[(start, text[start:end]) for start, end in spans])

    return masked


def has_codes(text: str) -> bool:
    """Whether masking may keep some of its digits."""
    return bool(_codes(text[:MOST_CHARACTERS].encode().translate(SAME_DIGITS))[1])


@lru_cache(maxsize=2**16)
def _first_masked(shape: bytes) -> str:
    return collapsed(_FIRST_PIECE.sub(_mask_piece, tidy(COLOUR.sub("", shape.decode()))))


@lru_cache(maxsize=2**16)
def _codes(shape: bytes) -> tuple[str, tuple[tuple[int, int, bool], ...]]:
    """The masked line if it has no code, or else where each is, and whether it surely is one."""
    line = shape.decode()
    codes = tuple(
        (start, end, is_code)
        for start, end in (match.span(1) for match in _SHORT_NUMBER.finditer(line))
        if (is_code := _names_code(line[max(start - _CONTEXT, 0) : start]))
        or (line[start:end] == "000" and _BEFORE_STATUS.search(line, 0, start))
    )
    return "" if codes else _masked.__wrapped__(shape), codes


@lru_cache(maxsize=2**12)
def _names_code(before: str) -> bool:
    return bool(_BEFORE_CODE.search(before))


@lru_cache(maxsize=2**16)
def _masked(shape: bytes, *kept: tuple[int, str]) -> str:
    """`kept` has the start and the text of each stretch that stays as it is."""
    held: list[str] = []

    def hold(text: str) -> str:
        held.append(text)
        return chr(_HELD + len(held) - 1)

    line = shape.decode()
    text = ""
    at = 0
    first, last = access.span(1) if (access := _ACCESS_LOG.match(line)) else (0, len(line))
    for start, stretch in sorted(kept):
        if start + len(stretch) > at:
            if start > at:
                text += line[max(at, first) : min(start, last)] or " "
            text += hold(stretch[max(at - start, 0) :])
            at = start + len(stretch)
    text = tidy(COLOUR.sub("", text + line[max(at, first) : last]))
    if " /" in text:
        text = _REQUEST.sub(lambda match: hold(_route(match["request"])), text)
    text = text.replace('"', "") if access else text
    text = _hidden(_HEXADECIMAL.sub(lambda run: "0" if "0" in run[0] else run[0], text))
    for i, stretch in reversed(list(enumerate(held))):  # A route may hold what was kept.
        text = text.replace(chr(_HELD + i), stretch)
    return " ".join(text.split())


@lru_cache(maxsize=2**16)
def _hidden(text: str) -> str:
    for hint, name in _NAMES:
        text = name.sub(r"\g<1>0", text) if hint.search(text) else text
    text = _UNIT.sub("", " ".join(map(_masked_word, text.split())))
    return collapsed(_ASIDE.sub("", _RUN.sub(WILDCARD, text)))


@lru_cache(maxsize=2**16)
def _masked_word(word: str) -> str:
    return _PIECE.sub(_mask_piece, word)


def _route(request: str) -> str:
    """A request's method and path, less its ids and the names of its images and scripts."""
    return re.sub(
        r"[^/]*(?:0[^/]*|\.(?:png|jpe?g|gif|svg|ico|css|js|woff|ttf)$)", WILDCARD, request
    )


def _mask_piece(match: re.Match[str]) -> str:
    piece = match[0]
    if not _VARIABLE.search(piece):
        return piece
    name = _NAMED_VALUE.match(piece)
    keeps_name = name and name[0] != piece and not re.search("[/@]|[a-z]\\.[a-z]", piece)
    return (name[0] if name and keeps_name else "") + WILDCARD


def collapsed(text: str) -> str:
    """With single spaces, one wildcard for each run of them, and no more than the first words."""
    return " ".join(_RUN.sub(WILDCARD, " ".join(text.split())).split()[:MOST_WORDS]) or WILDCARD
