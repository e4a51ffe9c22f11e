"""Finding a time by what the columns hold, and the rest of one that a column has part of."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.reading.decoding.coding import as_strings, texts
from latchhmm.reading.formats.header import USUAL_NAMES, name_key
from latchhmm.reading.times.parsing import joined, parts_in, read_times
from latchhmm.reading.times.seconds import DAY, HAS_CLOCK, HAS_DATE, HAS_YEAR, HAS_ZONE, WHOLE

UNIX_TIMES = 9e8, 2.2e9  # from 1998 to 2039
_FIELDS = ("year", "month", "day|date|dayofmonth", "hour", "minute|min", "second|sec")
_SUFFIXES = "ms|millis|milliseconds?|msecs?|usecs?|microseconds?|nanos", "ampm|meridiem"
_ZONES = "tz|zone|timezone|utcoffset|offset|tzoffset"
_TIME_NAME = re.compile(
    r"time|date|datum|stamp|epoch|when|created|updated|(_at|At|\bts|_ts)$", re.I
)
_ID_NAME = re.compile(r"(id|key|number|num|no|nr|code|phone|account|amount|size|bytes|hash|ip)$")
_LENGTH_NAME = re.compile(r"duration|dauer|length|wait|latency|spent|taken")


def time_by_content(sample: pl.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """The candidates for the time, each a list of columns, where none has a usual name."""
    names = [n for n in names if _is_filled(sample[n]) and not _LENGTH_NAME.search(name_key(n))]
    parts = {name: _parts(sample[name]) for name in names}
    unix = [name for name in names if _is_unix(name, sample[name])]
    whole = [name for name in names if parts[name] & WHOLE == WHOLE]
    for key in USUAL_NAMES["time"].split():
        if nested := [n for n in whole + unix if name_key(n.rpartition(".")[2]) == key]:
            return [[name] for name in nested]
    fields = _named(names, _FIELDS)
    if len(fields) > 2 and _parts(joined([sample[name] for name in fields]), 0.95) & HAS_DATE:
        return [fields]
    dated = [name for name in names if parts[name] & HAS_YEAR]
    unix = [name for name in unix if _TIME_NAME.search(name)] or unix
    if not dated and len({_order(sample[name]) for name in unix}) == 1:
        return [unix[:1]]
    clocks = [name for name in names if parts[name] & WHOLE == HAS_CLOCK]
    found = clocks if len(clocks) == len(dated) == 1 else dated or [n for n in names if parts[n]]
    return [[name] for name in found]


def completed(sample: pl.DataFrame, name: str, others: list[str], *, is_named: bool) -> list[str]:
    """`name`, and the columns that hold what it lacks: a date, a clock, a year, `pm` or a zone."""

    @cache
    def parts_of(*names: str, share: float = 0.5) -> int:
        return _parts(joined([sample[name] for name in names]), share)

    others = [other for other in others if not sample[other].dtype.is_nested()]
    if not others:
        return [name]
    names, parts = [name], parts_of(name)
    # `Start Time` may be only the time of day, and then `Start Date` is the rest.
    key = name_key(name)
    twin = _named(others, [key.replace(*(("time", "date") if "time" in key else ("date", "time")))])
    if parts & WHOLE == HAS_CLOCK:
        dated = [other for other in others if parts_of(other, name) & HAS_DATE]
        whole = [other for other in others if parts_of(other) & WHOLE == WHOLE]
        for date in twin, _named(others, _FIELDS[:3]), dated[:1] * (len(dated) == 1):
            if date and parts_of(*date, name) & HAS_DATE:
                names = [*date, name]
                break
        else:  # A date that cannot be read is refused, and not passed over.
            names = whole if len(whole) == 1 and not is_named else [*twin, name]
    elif not parts & HAS_CLOCK and _is_bare_clock(sample[name]):
        dates = twin or [other for other in others if parts_of(other) & HAS_DATE]
        if len(dates) == 1 and parts_of(*dates, name, share=0.95) & HAS_CLOCK:
            return [*dates, name]
    elif not is_named and (_is_date(sample[name]) or (not parts and twin)):
        clocks = [n for n in others if parts_of(n) & WHOLE == HAS_CLOCK]
        clocks = twin or [n for n in clocks if not _LENGTH_NAME.search(name_key(n))]
        if len(clocks) == 1 and parts_of(name, *clocks) & HAS_CLOCK:
            names = [name, *clocks]
        elif parts:
            names = [n for n in others if _is_on_days(sample[n], sample[name])][:1] or names
    if (parts := parts_of(*names)) & HAS_CLOCK:
        year = [] if parts & HAS_YEAR else _named(others, ["year"])
        names = [*year, *names] if year and parts_of(*year, *names) & HAS_YEAR else names
        for more in _named(others, [*_SUFFIXES, _ZONES]):
            found = parts_of(*names, more, share=0.95)
            is_zone = re.fullmatch(_ZONES, name_key(more))
            names += [more] * bool(found & ~parts & HAS_ZONE if is_zone else found)
    return names


def look_like_times(sample: pl.DataFrame, names: list[str], time: Sequence[str]) -> list[str]:
    """The columns that may hold a time, or a date, which the chosen `time` does not have."""
    names = [name for name in names if not sample[name].dtype.is_nested()]
    if time:
        chosen = joined([sample[name] for name in time])
        if not len(chosen.drop_nulls()) or read_times(chosen)[0].is_dated:
            return []
        dates = [n for n in names if _parts(sample[n]) & HAS_DATE or name_key(n).endswith("date")]
        return [name for name in dates if sample[name].n_unique() > 1]
    return [
        name
        for name in names
        if _parts(sample[name])
        or _is_unix(name, sample[name])
        or (
            _share(sample[name], r"^.{0,30}(\d:\d\d|\d[./-]\w+[./-]\d\d).{0,20}$") > 0.9
            and _TIME_NAME.search(name)
        )
    ]


def _named(names: Sequence[str], keys: Sequence[str]) -> list[str]:
    """For each of the expressions, the first column whose name it spells."""
    found = (next((n for n in names if re.fullmatch(key, name_key(n))), None) for key in keys)
    return [name for name in found if name]


def _parts(column: pl.Series, share: float = 0.5) -> int:
    """The parts of a time that the column has, if more than this share of its values are times."""
    parts = parts_in(column)
    return int(np.bitwise_or.reduce(parts)) if np.count_nonzero(parts) > share * len(parts) else 0


def _share(column: pl.Series, expression: str) -> float:
    text = as_strings(column).drop_nulls().str.strip_chars()
    return len(text.filter(text.str.contains(expression))) / max(len(text.filter(text != "")), 1)


def _is_filled(column: pl.Series) -> bool:
    return not column.dtype.is_nested() and 2 * (texts(column).codes != ABSENT).sum() > len(column)


def _is_bare_clock(column: pl.Series) -> bool:
    """A time of day that is one only beside a date, such as 93005 or 9.30.05."""
    if _share(column, r"^\d\d?(h\d\d|[.-]\d\d[.-]\d\d)$") == 1:
        return True
    return _share(column, r"^\d{1,6}$") == 1 and _share(column, r"\d{3}") > 0


def _is_date(column: pl.Series) -> bool:
    """Whether these are dates with no time of day, or all at midnight."""
    if re.search(r"[ T]\d\d?:\d?[1-9]", str(next(iter(column.drop_nulls()), ""))):
        return False
    is_compact = _share(column, r"^(19|20)\d\d[01]\d[0-3]\d$") == 1
    if not (is_compact or _parts(column) & HAS_DATE):
        return False
    return not np.nansum(read_times(column)[0].seconds % DAY)


def _is_on_days(column: pl.Series, dates: pl.Series) -> bool:
    """Whether the column has the same dates, and their times of day too."""
    if _parts(column) & WHOLE != WHOLE and not _is_unix("", column):
        return False
    days = read_times(column)[0].seconds // DAY
    return any(np.array_equal(days, times.seconds // DAY) for times in read_times(dates))


def _is_unix(name: str, column: pl.Series) -> bool:
    if _ID_NAME.search(name_key(name)) or _share(column, r"^\d{9,19}(\.\d*)?$") < 0.9:
        return False
    seconds = read_times(column)[0].seconds
    return bool(np.mean((UNIX_TIMES[0] < seconds) & (seconds < UNIX_TIMES[1])) > 0.9)


def _order(column: pl.Series) -> bytes:
    return np.argsort(read_times(column)[0].seconds, kind="stable").tobytes()
