"""The kinds of timestamp that are looked for in a raw line. A model file names its kind."""

import re

from latchhmm.reading.timestamps import MONTHS

STAMP_WITHIN = 120  # characters from the start of a line
_MONTH = f"(?:{'|'.join(name[:3].title() for name in MONTHS)})[a-z]*"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9})?(?: [AP]M)?"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d|[+-]\d\d| UTC| GMT)?"
_KINDS = {
    "numeric date": rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}(?:[T_-]|,? +){_CLOCK}{_ZONE}",
    "day month year": rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]{_CLOCK}{_ZONE}",
    "month day year": rf"{_MONTH} +\d\d?, \d{{4}} {_CLOCK}",
    "ctime": rf"[A-Z][a-z]{{2}} {_MONTH} +\d\d? {_CLOCK}(?: [A-Z]{{3,4}})? \d{{4}}",
    "syslog": rf"{_MONTH} +\d\d? {_CLOCK}",
    "dotted clock": r"\d{4}-\d\d-\d\d[T _-]\d\d[.-]\d\d[.-]\d\d(?:\.\d{1,9})?",
    "minutes": rf"\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d{_ZONE}",
    "compact date": rf"\d{{8}}[T -]{_CLOCK}",
    "compact": r"(?:20)?\d\d[01]\d[0-3]\d[T ][0-2]\d[0-5]\d[0-5]\d",
    "unix": r"1\d{9}(?:\d{3}|\.\d{1,9})?",
    "month day": rf"[01]\d[-./][0-3]\d {_CLOCK}",
    "clock": _CLOCK,
}
STAMPS = {kind: re.compile(rf"(?<![\w.:/-])(?:{form})(?!\d)") for kind, form in _KINDS.items()}
