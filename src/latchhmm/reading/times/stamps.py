"""The kinds of timestamp that are looked for in a raw line. A model file names its kind."""

import re
from functools import cache

from latchhmm.reading.times.shapes import HALVES, MONTHS, ZONE_HOURS

IN_JSON = "json"  # the kind that is found by its key, anywhere in a line
_JSON_KEY = r'"(?:ts?|time|@?timestamp|date|datetime|[$]date)": ?"?'
# After a comma may come an address or a field, which the first two versions took for a fraction.
_FRACTION = r"[.:]\d{1,9}|,(?:\d{3}|\d{6,9})(?![\w,]|[.:/-]\d)|,\d{1,9}(?=Z|[+-]\d\d:?\d\d)"
_MONTH = f"(?:{'|'.join(name[:3].title() for name in MONTHS)})[a-z]*"
_ANY_MONTH = "|".join(sorted({name[:3] for names in MONTHS for name in names.split()}))
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d|[+-]\d\d| UTC| GMT)?"
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_DATE = rf"{_DAY}(?:[T_\t|;,-]|,? +)"
# Of the kinds that fit a log equally well, the first is taken.
STAMPS = {
    "numeric date": rf"{_DATE}CLOCK{_ZONE}",
    "day month year": rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]CLOCK{_ZONE}",
    "month day year": rf"{_MONTH} +\d\d?, \d{{4}} CLOCK",
    "ctime": rf"[A-Z][a-z]{{2}} {_MONTH} +\d\d? CLOCK(?: [A-Z]{{3,4}})? \d{{4}}",
    "named month": rf"(?:\d{{4}}[-/ ]{_MONTH}[-/ ]+\d\d?|{_MONTH}\.?[-/ ]+\d\d?[-/, ]+\d{{4}}"
    rf"|\d\d?[-/. ]+{_MONTH}\.?[-/, ]+(?:\d\d){{1,2}})[,T :]+(?:at )?CLOCK",
    "syslog with year": rf"{_MONTH} +\d\d? CLOCK (?:19|20)\d\d",
    "syslog": rf"{_MONTH} +\d\d? CLOCK",
    "day month": rf"\d\d?[-/ ]{_MONTH} CLOCK",
    "dotted clock": r"\d{4}[-.]\d\d[-.]\d\d[T _-]\d\d[.-]\d\d[.-]\d\d(?:[.:]\d{1,9})?",
    "minutes": rf"\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d{_ZONE}",
    "numeric minutes": rf"{_DATE}\d\d?:\d\d",
    "compact date": r"\d{8}[T -]CLOCK",
    "short date": r"\d{6} +CLOCK",
    "compact": r"(?:20)?\d\d[01]\d[0-3]\d[T ][0-2]\d[0-5]\d[0-5]\d",
    "unix": r"1\d{9}(?:\d{3}|\.\d{1,9})?",
    "month day": r"[0-3]\d[-./][0-3]\d CLOCK",
    "compact month day": r"(?<=^[A-Z])(?:0[1-9]|1[0-2])[0-3]\d CLOCK",
    "any month": rf"(?:\d\d?[-/. ]+)?(?i:{_ANY_MONTH}|mär|fév|aoû|déc)[^\W\d]{{0,2}}\.?[-/ ]+"
    r"\d{1,4}[: ]CLOCK",
    "date apart": rf"{_DAY}(?:[][ |,-]{{2,5}}| time=|\.? (?:{'|'.join(HALVES)}) ?)CLOCK",
    "clock first": r"CLOCK,? \d\d?[-/.]\d\d?[-/.](?:19|20)\d\d",
    "clock": "CLOCK",
    IN_JSON: rf"1\d{{9}}(?:\d{{3}}){{0,3}}(?:\.\d{{1,9}})?|{_DATE}CLOCK{_ZONE}",
}
# Whatever else says when it was: `pm`, a zone's name, an offset. Looking ahead saves time.
REST = re.compile(
    r"(?:(?<=T\d{6})[.,]\d{1,9})?(?: ?[AaPp](?:\. ?)?[Mm]\b\.?(?![:=]))?"
    rf"(?:(?<![ZCT]) ?(?=Z|[A-Z]{{3}})(?:{'|'.join(ZONE_HOURS).upper()})\b)?"
    r"(?:(?= ?\[?[+-])(?:(?<=[CT])[+-]\d\d?(?::?\d\d)?|(?<![ZCT]) ?[+-][01]\d:?[034][05]\b"
    r"|(?<![ZCT]) ?[+-](?:0\d|1[0-4])(?=[ \]])| \[[+-]\d\d:\d\d\]))?"
)


@cache
def stamp_finder(kind: str, version: int, with_rest: bool = False) -> re.Pattern[str]:
    """Its group 1 is the stamp less any `REST`. The first version found only padded clocks."""
    number = r"\d\d" if version == 1 else r"\d\d?"
    fraction = _FRACTION if version >= 3 else r"[.,:]\d{1,9}"
    stamp = STAMPS[kind].replace("CLOCK", rf"\d\d?:{number}:{number}(?:{fraction})?(?: [AP]M)?")
    rest = REST.pattern if with_rest and kind != "unix" else ""
    start = r"(?<![\w.:/-])"
    if "compact " in kind:  # It may follow a line's first letter, which gives its level.
        start = rf"(?:{start}|(?<=^[A-Z]))"
    if kind != "any month":
        start = rf"(?=[\dA-Z]){start}"
    return re.compile(rf"{_JSON_KEY if kind == IN_JSON else start}({stamp})(?!\d){rest}")


def stamp_reach(kind: str | None) -> int:
    """How many characters from the start of a line are searched."""
    return 100_000 if kind == IN_JSON else 120


def finder_for(pattern: str) -> re.Pattern[str]:
    """The same for the times that a pattern of strptime reads."""
    forms = {"Y": r"\d{4}", "f": r"\d{1,6}", "j": r"\d{1,3}", "z": r"(?:Z|[+-][\d:]{4,5})"}
    forms |= dict.fromkeys("ymdHIMS", r"\d\d?") | dict.fromkeys("aAbBpZ", "[A-Za-z]+")
    parts = re.split("%(.)", pattern)
    parts[::2] = (re.escape(text).replace(r"\ ", r"\s+") for text in parts[::2])
    parts[1::2] = (forms.get(name, r"\S+") for name in parts[1::2])
    return re.compile(rf"(?<!\d)({''.join(parts)})(?!\d){REST.pattern}")
