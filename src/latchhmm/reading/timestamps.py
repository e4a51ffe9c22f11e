"""One timestamp, from text to seconds since 1970 and back. A time with no zone counts as UTC."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from latchhmm.errors import InputError
from latchhmm.reading.cells import as_number
from latchhmm.words import listed, quoted

DAY = 86400
DATE_ORDERS = ("day-first", "month-first", "year-first")
PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
SPREADSHEET = "spreadsheet"  # days since the end of 1899
SPREADSHEET_1970 = 25569
STAND_IN_YEAR = 2000  # for dates that have none; a leap year, so that 29 February exists
LONGEST = 80

# Splits off minutes, seconds and their fraction, which leaves few distinct values to look at.
# Python and polars both use it.
CLOCK = r"^((?:.*?[^0-9])??[0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]|60)(?:[.,:]([0-9]+))?)?(.*)$"

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_ZONE_HOURS = {
    **dict.fromkeys(["z", "utc", "gmt", "wet"], 0),
    **{"bst": 1, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_CLOCK = re.compile(CLOCK)
_HOUR = re.compile(r"(.*?)[ t,:_-]*(?:at )?(\d{1,2})")
_AFTER_CLOCK = re.compile(
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>[a-z]{1,4})? ?"
    r"(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?"
    r"(?(sign) ?(?:[a-z]{3,4}|[(\[].*[)\]])?)(?: (?P<year>\d{4}))?"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ?")
_OTHER_CLOCKS = (
    (re.compile(r"^(\d{8}|\d{6})[Tt _-](\d\d)(\d\d)(\d\d)(?!\d)"), r"\1 \2:\3:\4"),
    (re.compile(r"^(\d{8})(\d\d)(\d\d)(\d\d)(?!\d)"), r"\1 \2:\3:\4"),
    (re.compile(r"^(\d{8})(\d\d)(\d\d)$"), r"\1 \2:\3"),
    (re.compile(r"^(\d+[./-]\w+[./-]\d+)[T _-](\d\d?)[.-](\d\d)[.-](\d\d)"), r"\1 \2:\3:\4"),
    (re.compile(r"^(\d+[./-]\w+[./-]\d+) (\d\d?)\.(\d\d)$"), r"\1 \2:\3"),
)


class Instant(NamedTuple):
    """`whole` and `fraction` are apart because one float cannot hold nanoseconds since 1970."""

    whole: float
    fraction: float = 0.0
    has_zone: bool = False
    has_date: bool = True
    has_year: bool = True


def check_time_format(time_format: str) -> None:
    names = (*DATE_ORDERS, *PER_SECOND, SPREADSHEET)
    if time_format in names:
        return
    try:
        if "%" in time_format:
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(time_format), time_format)
            return
    except (ValueError, re.error):
        pass
    raise InputError(
        f"--time-format must be one of {listed(names)}, or a pattern such as "
        f"'%d.%m.%Y %H:%M', not {quoted(time_format)}"
    )


def read_moment(text: str, style: str) -> Instant | None:
    """Read `text` in a style that `check_time_format` accepts, or return None."""
    if len(text) > LONGEST:
        return None
    if "%" in style:
        return _by_pattern(text, style)
    if style not in DATE_ORDERS:
        return _by_count(text, style)
    if ":" not in text[:16]:
        for clock, usual in _OTHER_CLOCKS:
            text = clock.sub(usual, text)
    if not (parts := _CLOCK.match(text)):
        return _read_date(text.lower(), style)
    if not (hour := read_hour(parts[1], parts[5], style)):
        return None
    whole = hour.whole + int(parts[2]) * 60 + int(parts[3] or 0)
    return Instant(whole, float(f"0.{parts[4] or 0}"), *hour[2:])


@lru_cache(maxsize=4096)
def read_hour(head: str, tail: str, order: str) -> Instant | None:
    """The start of the hour, from the text before the minutes and after the seconds."""
    if len(head) + len(tail) > LONGEST:
        return None
    before, after = _HOUR.fullmatch(head.lower()), _AFTER_CLOCK.fullmatch(tail.lower())
    if not before or not after or after["zone"] not in (None, *_ZONE_HOURS):
        return None
    hour = int(before[2])
    if hour > (12 if after["half"] else 24):
        return None
    if after["half"]:
        hour = hour % 12 + 12 * (after["half"] == "p")
    offset = _ZONE_HOURS.get(after["zone"], 0) * 3600
    if after["sign"]:
        offset = int(after["hours"]) * 3600 + int(after["minutes"] or 0) * 60
        offset *= -1 if after["sign"] == "-" else 1
    words = f"{before[1]} {after['year'] or ''}".strip()
    day = _read_date(words, order) if words else Instant(0, has_date=False)
    has_zone = bool(after["zone"] or after["sign"])
    return day and day._replace(whole=day.whole + hour * 3600 - offset, has_zone=has_zone)


@lru_cache(maxsize=4096)
def _read_date(text: str, order: str) -> Instant | None:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text))
    if compact := re.fullmatch(r"((?:19|20)?\d\d)(\d\d)(\d\d)", text):
        return _day(*compact.groups())
    if not re.fullmatch(r"[0-9a-z][0-9a-z ,./年月日-]*", text):
        return None
    numbers, words = re.findall(r"\d+", text), re.findall(r"[a-z]+", text)
    if not words and len(numbers) == 3:
        first, second, third = numbers
        if len(first) == 4 or order == "year-first":
            return _day(first, second, third)
        return _day(third, second, first) if order == "day-first" else _day(third, first, second)
    if len(words) != 1 or len(words[0]) < 3 or not 1 <= len(numbers) <= 2:
        return None
    month = next((str(n) for n, name in enumerate(MONTHS, 1) if name.startswith(words[0])), "0")
    if len(numbers) == 1:
        day = _day(str(STAND_IN_YEAR), month, numbers[0])
        return day and day._replace(has_year=False)
    year, day_of_month = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return _day(year, month, day_of_month)


def _day(year: str, month: str, day: str) -> Instant | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return Instant(
            (date(century + int(year), int(month), int(day)) - date(1970, 1, 1)).days * DAY
        )
    except ValueError:
        return None


def _by_pattern(text: str, pattern: str) -> Instant | None:
    try:
        moment = datetime.strptime(text, pattern)
    except ValueError:
        return None
    whole = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC).timestamp()
    return Instant(whole, moment.microsecond / 1e6, moment.tzinfo is not None)


def _by_count(text: str, unit: str) -> Instant | None:
    if math.isnan(number := as_number(text)):
        return None
    if unit == SPREADSHEET:
        return Instant(round((number - SPREADSHEET_1970) * DAY, 3))
    whole, rest = divmod(int(text) if text.isdecimal() else number, PER_SECOND[unit])
    return Instant(whole, rest / PER_SECOND[unit])


def unit_of(number: float) -> str:
    """The unit that would make `number` a Unix time of our age. Small numbers are seconds."""
    if 3e11 <= number < 5e18:
        return (
            "milliseconds" if number < 3e14 else "microseconds" if number < 3e17 else "nanoseconds"
        )
    return "seconds"


def is_compact_date(text: str) -> bool:
    """Whether digits such as 20240131 or 20240131120000 spell a date of our age."""
    spelt = re.fullmatch(r"(19[5-9]|20[0-9])[0-9]{5}([0-9]{4}|[0-9]{6})?", text)
    return bool(spelt and read_moment(text, DATE_ORDERS[0]))


def time_text(seconds: float, dated: bool = True) -> str:
    """An ISO date and time, or the plain number where times are not dates."""
    if not dated or not -6.2e10 < seconds < 2.5e11:
        return f"{seconds:.6f}".rstrip("0").rstrip(".")
    text = (datetime(1970, 1, 1) + timedelta(seconds=float(seconds))).isoformat(" ")
    return text.removesuffix("000") if "." in text else text
