"""Where the fields of a written time are, judged by its shape: its text with every digit a 0."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from latchhmm.reading.times.seconds import HAS_CLOCK, HAS_DATE, HAS_YEAR, HAS_ZONE

LONGEST = 80  # characters in a time
SAME_DIGITS = bytes.maketrans(b"123456789", b"000000000")
STAND_IN_YEAR = 2000  # for dates that have none; a leap year, so that 29 February exists

# In English, German, French, Spanish, Italian, Portuguese and Dutch, less accents and repeats.
MONTHS = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1},
    **{"mesz": 2, "eet": 2, "eest": 3, "msk": 3, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6},
    **{"pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
}
# In Korean, Chinese and Japanese, `am` and `pm` stand before the clock.
HALVES = {"오전": "a", "오후": "p", "上午": "a", "下午": "p", "午前": "a", "午後": "p"}

# Groups are named as strptime's directives are. `z` and `zz` are an offset's hours and minutes.
_AFTER_CLOCK = (
    rf" *(?:(?P<half>[ap])\.? ?m\.?|uhr)? *(?P<zone>{'|'.join(ZONE_HOURS)})? ?"
    r"(?:\[?(?P<sign>[+-])(?P<z>00?)(?::?(?P<zz>00))?\]?(?: ?(?:[a-z]{3,4}|[(\[][^0]*[)\]]))?)?"
    r"(?:(?<=z)\[[^0]*\])?(?: +(?P<year>0000))?\]?"
)
_WHOLE_DATE = r"(?P<date>0+[./ -]+\w+[./ -]+0+|0{8}|0{6})"
_CLOCK = r"(?<!0)(?P<H>00?)[:時时](?P<M>00?)分?(?:(?::|(?<=分))(?P<S>00?)(?:[.,:](?P<f>0+))?秒?)?"
_FORMS = tuple(
    re.compile(form.replace("REST", _AFTER_CLOCK))
    for form in (
        rf"(?P<date>[^:]*?:?){_CLOCK}REST",
        r"(?P<date>[^:]*)",
        r"(?P<date>0{8})(?P<H>00)(?:(?P<M>00)(?:(?P<S>00)[.,]?(?P<f>0+)?)?)?REST",
        _WHOLE_DATE + r"(?:[t _,:-]+| klo?\.? | à )(?P<H>00|0(?!0))"
        r"(?:[h. -]?(?P<M>00)(?:[. -]?(?P<S>00)[.,:]?(?P<f>0+)?)?)?REST",
        rf"{_CLOCK}REST[ ,]+(?P<date>[^:]+)",
    )
)
_IN_DATE = re.compile(r"0+|[^\W\d_]+|[^\s,;|./:_='\[\]\u200e-]")
_FILLER = re.compile(
    r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|mo|di|mi|do|fr|sa|so|st|nd|rd|th|t|time|at|of|de|um|om"
    rf"|klo?|às?|[@年月日]|日?({'|'.join(HALVES)})"
)
_DIRECTIVES = {"day-first": "dmY", "month-first": "mdY", "year-first": "Ymd"}
_PART_OF = {"H": HAS_CLOCK, "d": HAS_DATE, "Y": HAS_YEAR, "y": HAS_YEAR}

Span = tuple[int, int]


class TimeLayout(NamedTuple):
    """What all the times of one shape have in common."""

    spans: tuple[tuple[str, Span], ...]  # where each directive's digits are, from left to right
    month: int  # if it is spelt out, and else 0
    half: str | None  # "a" or "p"
    sign: int  # of the offset that is written in digits
    offset: float  # in seconds, of the zone that is named
    parts: int


def shape_of(text: str) -> str:
    return text.encode().translate(SAME_DIGITS).decode()


@lru_cache(maxsize=4096)
def layout_of(shape: str, order: str) -> TimeLayout | None:
    """None unless every character is accounted for, so that no time is read in part."""
    for form in _FORMS if len(shape) <= LONGEST else ():
        if (match := form.fullmatch(shape.lower())) and (date := _date(match, order)):
            groups = match.groupdict()
            (spans, month) = date
            spans |= {g: match.span(g) for g in ("H", "M", "S", "f", "z", "zz") if groups.get(g)}
            zone, sign = groups.get("zone"), groups.get("sign")
            parts = sum({_PART_OF[name] for name in spans if name in _PART_OF})
            if zone or sign:
                parts |= HAS_ZONE
            offset = 3600 * ZONE_HOURS[zone] if zone and not sign else 0
            ordered = tuple(sorted(spans.items(), key=lambda item: item[1]))
            half = next((HALVES[word] for word in HALVES if word in shape), groups.get("half"))
            return TimeLayout(ordered, month, half, -1 if sign == "-" else 1, offset, parts)
    return None


def _date(match: re.Match[str], order: str) -> tuple[dict[str, Span], int] | None:
    """The spans of the date's numbers, and its month if that is a word."""
    found = _IN_DATE.finditer(match.string, *match.span("date"))
    tokens = [token for token in found if not _FILLER.fullmatch(token[0])]
    numbers = [token.span() for token in tokens if token[0][0] == "0"]
    months = [_month(token[0]) for token in tokens if token[0][0] != "0"]
    numbers += [match.span("year")] if match.groupdict().get("year") else []
    widths = [end - start for start, end in numbers]
    has_clock = "H" in match.groupdict()
    if months:
        names = {1: "d", 2: "Yd" if widths[:1] == [4] else "dY"}.get(len(numbers), "?")
    elif widths in ([6], [8]):
        start, end = numbers[0]
        names = "Ymd"
        numbers = [(start, end - 4), (end - 4, end - 2), (end - 2, end)]
    elif widths == [4] and has_clock:
        start, end = numbers[0]
        names = "md"
        numbers = [(start, end - 2), (end - 2, end)]
    elif len(numbers) == 3:
        names = "Ymd" if widths[0] == 4 else _DIRECTIVES[order]
    elif has_clock:
        names = _DIRECTIVES[order].strip("Y") if numbers else ""
    else:  # Without a clock, 3-4 could be anything.
        return None
    if names == "?" or len(names) != len(numbers) or len(months) > 1 or 0 in months:
        return None
    spans = {}
    for name, (start, end) in zip(names, numbers, strict=True):
        if end - start not in ((2, 4) if name == "Y" else (1, 2)):
            return None
        spans["y" if name == "Y" and end - start == 2 else name] = start, end
    return spans, sum(months)


def _month(word: str) -> int:
    """From 1, or 0 if the word starts the name of no month, or of several."""
    plain = unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
    found = [n for n, names in enumerate(MONTHS, 1) if f" {plain}" in f" {names}"]
    return found[0] if len(found) == 1 and len(plain) >= 3 else 0
