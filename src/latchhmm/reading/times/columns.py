"""Finding a time by what the columns hold, and the rest of one that a column has part of."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import MISSING
from latchhmm.reading.decoding.coding import as_strings, texts
from latchhmm.reading.formats.header import USUAL_NAMES, name_key
from latchhmm.reading.times.parsing import COMPACT_DATE, WRAPPED_COUNT, read_times
from latchhmm.reading.times.parts import NO_DATE, joined, parts_in
from latchhmm.reading.times.seconds import (
    DAY,
    HAS_CLOCK,
    HAS_DATE,
    HAS_YEAR,
    HAS_ZONE,
    UNIX_TIMES,
    WHOLE,
)
from latchhmm.words import listed, quoted

_DATE_FIELDS = "year|jahr|année|año", "month|monat|mois|mes", "day|date|dayofmonth|tag|jour|día"
_CLOCK_FIELDS = "hour|hr|hh", "minute|min|mm", "second|sec|ss"
_FRACTION = "ms|[mun]secs?|(milli|micro|nano)(s|seconds?|ofsecond)?"
_ZONE_NAME = re.compile(r"tz|timezone|^zone$|^(utc|gmt)?offset")
_TIME_NAME = re.compile(
    r"time|date|datum|stamp|epoch|when|created|updated|(_at|At|\bts|_ts)$", re.I
)
_ID_NAME = re.compile(
    r"(id|key|number|num|(?<!na)no|nr|code|phone|account|amount|size|bytes|hash|ip)$"
)
_DATE_NAME = re.compile(r"(date|day|datum|tag)$")
_CLOCK_NAME = re.compile(r"(time|zeit|hora|heure|clock)$")
_LENGTH_NAME = re.compile(r"duration|dauer|length|wait|latency|spent|taken")
_SINCE_NAME = re.compile(
    r"^(t$|time(?!out|s$))|stamp|(relative|elapsed)time|hour(ofday)?$|midnight"
)
_IN_UTC = re.compile("utc|gmt", re.I)
_STOPWATCH = r"^[0-9]+(:[0-5][0-9])+([.,][0-9]+)?$"
_LONG_NUMBER = (
    r"^(?:\D*[(\[:= ])?([0-9]{9,19}(?:[.,][0-9]+)?|[0-9]{5}[.,][0-9]{4,}"
    r"|[0-9](?:[.,][0-9]+)?[eE]\+?[0-9]{1,2})(?:[+-][0-9]{4})?\D{0,3}$"
)
_WRITTEN = r"(20\d\d|\d[./-]\w+[./-]\d\d ).*\d:\d\d|^20\d\d-([01]\d|[WQ]\d\d?)$"
_WRITTEN_IN_PART = r"\d:\d\d|\d[./-]\w+[./-]\d\d|^\W*20\d\d\W|^\d\d?(\D\d{3}){3,}$"
_DATE_SHAPE = re.compile(
    r".{0,12}?(?<![\d.])(?:(?:19|20)\d\d([-./_|])\w{1,9}\1\d\d?|\d{4}[年년] ?\d\d?\D ?\d\d?"
    r"|\d\d?([-./_| ])\w{1,9}\2(?:19|20)\d\d"
    r"|\d\d?([-/])\w{1,3}\3\d\d|[A-Z][a-z]{2,8} \d\d?, (?:19|20)\d\d)(?!\d)(?:$|\D.{0,30}$)"
)
_JUDGED = 20  # cells
_UNIX = rf"^\d{{9,19}}(\.\d*)?$|{WRAPPED_COUNT}"
_UNITS = DAY, 1, 1e-3, 1e-6, 1e-7, 1e-9  # in seconds
_EPOCHS = np.array(["0001", "1601", "1900", "1970"], "M8[s]").astype(float)


def time_by_content(sample: pl.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """The candidates for the time, each a list of columns, where none has a usual name."""
    names = [n for n in names if _is_filled(sample[n]) and not _LENGTH_NAME.search(name_key(n))]
    parts = {name: _parts(sample[name]) for name in names}
    unix = [name for name in names if _is_unix(name, sample[name])]
    whole = [name for name in names if parts[name] & WHOLE == WHOLE]
    for key in USUAL_NAMES["time"].split():
        if nested := [n for n in whole + unix if name_key(n.rpartition(".")[2]) == key]:
            return [[name] for name in nested]
    year = next((name for name in names if name_key(name).endswith("year")), "")
    date = _named(names, _DATE_FIELDS, year)
    clock = _clock_fields(names, year)
    clocks = [name for name in names if parts[name] & WHOLE == HAS_CLOCK]
    if not clock and len(clocks) == 1 and len(date) > 2:
        clock = clocks
    is_best = len(date + clock) > 2 and (len(clock) > 1 or not whole + unix)
    if is_best and _parts_of(sample, date + clock) & HAS_DATE:
        return [date + clock]
    dated = [name for name in names if parts[name] & HAS_YEAR]
    dated = [name for name in dated if sample[name].n_unique() > 1] or dated
    unix = [name for name in unix if _TIME_NAME.search(name)] or unix
    if not dated and len({_order(sample[name]) for name in unix}) == 1:
        return [unix[:1]]
    is_split = len(clocks) == len(dated) == 1 and _is_date(sample[dated[0]])
    found = clocks if is_split else dated or [name for name in names if parts[name]]
    return [[name] for name in found]


def completed(sample: pl.DataFrame, name: str, others: list[str], *, is_named: bool) -> list[str]:
    """`name`, and the columns that hold what it lacks: a date, a clock, a year, `pm` or a zone."""
    if not (others := [other for other in others if not sample[other].dtype.is_nested()]):
        return [name]
    # `Start Time` may be only the time of day, and then `Start Date` is the rest.
    key = name_key(name)
    parts = _parts(sample[name])
    twin = _named(others, [key.replace(*(("time", "date") if "time" in key else ("date", "time")))])
    if parts & WHOLE == HAS_CLOCK:
        names = _with_date(sample, name, others, twin)
    elif not parts & HAS_CLOCK and twin and _is_bare_clock(sample[name]):
        names = [*twin, name] if _parts_of(sample, [*twin, name]) & HAS_CLOCK else [name]
    elif _is_date(sample[name]) or (twin and not parts):
        names = _with_clock(sample, name, twin if is_named else others, twin)
    else:
        names = [name]
    parts = parts if names == [name] else _parts_of(sample, names)
    fractions = [n for n in _named(others, [_FRACTION], name) if _holds(sample[n], r"\d{1,9}")]
    if parts & HAS_CLOCK:
        year = [] if parts & HAS_YEAR else _named(others, ["year"])
        names = [*year, *names] if year and _parts_of(sample, [*year, *names]) else names
        names += [n for n in fractions if _parts_of(sample, [*names, n])]
        names += [n for n in others if _is_half_of_day(sample, names, n)][:1]
        for zone in others:
            is_zone = _ZONE_NAME.search(name_key(zone)) and not _IN_UTC.search(name)
            if is_zone and _parts_of(sample, [*names, zone]) & ~parts & HAS_ZONE:
                names.append(zone)
    elif fractions and _holds(sample[name], r"\d{9,10}"):
        names += fractions
    return names


def _is_half_of_day(sample: pl.DataFrame, time: list[str], name: str) -> bool:
    """Whether the column says am or pm, beside a clock that never passes 12."""
    if sample[name].dtype != pl.String or not _holds(sample[name], r"[AaPp]\.?[Mm]\.?"):
        return False
    readings = (read_times(joined([sample[n] for n in own]))[0] for own in (time, [*time, name]))
    without, with_half = (np.isnan(times.whole).sum() for times in readings)
    return without == with_half


def _with_date(sample: pl.DataFrame, clock: str, others: list[str], twin: list[str]) -> list[str]:
    for date in twin, _named(others, _DATE_FIELDS, clock):
        if date and _parts_of(sample, [*date, clock]) & HAS_DATE:
            return [*date, clock]
    dates = [name for name in others if _is_date(sample[name])]
    dates = [name for name in dates if sample[name].n_unique() > 1] or dates[:1]
    if len(dates) > 1:
        raise InputError(
            f"column {quoted(clock)} holds times of day, and columns {listed(dates)} could each "
            f"be their date. Give --time {quoted(dates[0])} --time {quoted(clock)}, or another"
        )
    whole = [name for name in others if _parts(sample[name]) & WHOLE == WHOLE]
    if not dates and len(whole) == 1 and _agree(sample[whole[0]], sample[clock], np.mod):
        return whole
    return [*(dates or twin), clock]  # A date that cannot be read is refused, not passed over.


def _with_clock(sample: pl.DataFrame, date: str, others: list[str], twin: list[str]) -> list[str]:
    clocks = [name for name in others if _is_clock(name, sample[name])]
    for clock in twin, _clock_fields(others, date), clocks if len(clocks) == 1 else []:
        if clock and _parts_of(sample, [date, *clock]) & HAS_CLOCK:
            return [date, *clock]
    whole = [n for n in others if _parts(sample[n]) & WHOLE == WHOLE or _is_unix(n, sample[n])]
    return [n for n in whole if _agree(sample[n], sample[date], np.floor_divide)][:1] or [date]


def look_like_times(sample: pl.DataFrame, names: list[str], time: Sequence[str]) -> list[str]:
    """The columns that may hold a time, or a part of one, which the chosen `time` lacks."""
    names = [n for n in names if not sample[n].dtype.is_nested() and sample[n].n_unique() > 1]
    if not time:
        return [name for name in names if _may_be_time(name, sample[name])]
    chosen = joined([sample[name] for name in time])
    if names and _is_date(chosen):
        return [name for name in names if _may_be_clock(name, sample[name])]
    if not names or not len(chosen.drop_nulls()) or read_times(chosen)[0].is_dated:
        return []
    return [n for n in names if _parts(sample[n]) & HAS_DATE or _DATE_NAME.search(name_key(n))]


def date_in(column: pl.Series) -> str | None:
    """One of its cells, if most are shaped like dates, whether or not they can be read."""
    if column.dtype not in (pl.String, pl.Int64, pl.Date, pl.Datetime):
        return None
    cells = [text for text in as_strings(column.drop_nulls()).to_list() if text not in MISSING]
    is_id = _ID_NAME.search(name_key(column.name))
    if cells and not is_id and all(re.fullmatch(COMPACT_DATE, text) for text in cells):
        return cells[0]
    dates = [text for text in cells[:_JUDGED] if _DATE_SHAPE.match(text)]
    return dates[0] if 2 * len(dates) > len(cells[:_JUDGED]) else None


def _may_be_time(name: str, column: pl.Series) -> bool:
    """It may be in a style that cannot be read, or a count from the start of something."""
    if _parts(column) or date_in(column):
        return True
    if _is_of_our_age(name, column) or _is_count_of_time(name, column):
        return True
    if not _LENGTH_NAME.search(name_key(name)) and _share(column, _STOPWATCH) > 0.9:
        return True
    written = rf"{_WRITTEN}|{_WRITTEN_IN_PART}" if _TIME_NAME.search(name) else _WRITTEN
    return _share(column, f"^.{{0,30}}({written}).{{0,50}}$") > 0.9


def _is_of_our_age(name: str, column: pl.Series) -> bool:
    """Whether each cell has one number, which is recent by some usual epoch and unit."""
    if _ID_NAME.search(name_key(name)) or _share(column, _LONG_NUMBER) < 0.9:
        return False
    digits = as_strings(column).str.extract(_LONG_NUMBER).drop_nulls().str.replace(",", ".")
    counts = digits.cast(pl.Float64).to_numpy()[:, None, None]
    seconds = counts * np.array(_UNITS)[:, None] + _EPOCHS
    return bool(((UNIX_TIMES[0] < seconds) & (seconds < UNIX_TIMES[1])).any((1, 2)).mean() > 0.9)


def _may_be_clock(name: str, column: pl.Series) -> bool:
    is_spelt = _holds(column, r"((1?\d|2[0-3])?[0-5]\d|\d)?[0-5]\d|\d|PT\d+H\d+M\d+S")
    if is_spelt and _share(column, ".{5}") > 0.5 and not _ID_NAME.search(name_key(name)):
        return True
    return _is_clock(name, column) or _is_count_of_time(name, column)


def _is_count_of_time(name: str, column: pl.Series) -> bool:
    is_named = _SINCE_NAME.search(key := name_key(name)) and not _LENGTH_NAME.search(key)
    return bool(is_named) and _holds(column, r"[\d.]+")


def unread_zones(sample: pl.DataFrame, names: list[str], time: Sequence[str]) -> list[str]:
    """The columns that may hold the different zones of times that are written with none."""
    names = [
        n for n in names if re.search("tz|timezone|(utc|gmt)offset|offset(h|min)", name_key(n))
    ]
    names = [n for n in names if not sample[n].dtype.is_nested() and sample[n].n_unique() > 1]
    is_local = names and time and _parts_of(sample, time) & (HAS_CLOCK | HAS_ZONE) == HAS_CLOCK
    return names if is_local and not _IN_UTC.search(" ".join(time)) else []


def _named(names: Sequence[str], keys: Sequence[str], beside: str = "") -> list[str]:
    """For each of the expressions, the first column whose name it spells. That name may start as
    `beside` does, as with `tv_sec` and `tv_usec`."""
    stem = re.sub("(year|date|time|(epoch)?sec(ond)?s?)$", "", name_key(beside))
    spelt = (f"({stem}|{name_key(beside)})?({key})" for key in keys)
    found = (next((n for n in names if re.fullmatch(key, name_key(n))), None) for key in spelt)
    return [name for name in found if name]


def _clock_fields(names: Sequence[str], beside: str = "") -> list[str]:
    """The hour, the minute and the second, up to the first that is missing."""
    found = takewhile(bool, (_named(names, [key], beside) for key in _CLOCK_FIELDS))
    return [name for (name,) in found]


def _parts(column: pl.Series, share: float = 0.5) -> int:
    """The parts of a time that the column has, if more than this share of its values are times."""
    parts = parts_in(column)
    if np.count_nonzero(parts) > share * len(parts):
        found = int(np.bitwise_or.reduce(parts))
        may_be_clock = found & WHOLE == WHOLE and _CLOCK_NAME.search(name_key(column.name))
        return HAS_CLOCK if may_be_clock and _holds(column, f"{NO_DATE}.+") else found
    if _ID_NAME.search(name_key(column.name)) or _share(column, f"^{COMPACT_DATE}$") < 1:
        return 0
    return int(np.bitwise_or.reduce(read_times(column)[0].parts))


def _parts_of(sample: pl.DataFrame, names: Sequence[str]) -> int:
    """Nearly all must be read, since some numbers make a time of day by chance."""
    return _parts(joined([sample[name] for name in names]), 0.9)


def _share(column: pl.Series, expression: str) -> float:
    text = as_strings(column).drop_nulls().str.strip_chars()
    return len(text.filter(text.str.contains(expression))) / max(len(text.filter(text != "")), 1)


def _holds(column: pl.Series, expression: str) -> bool:
    """Whether every cell that is filled in is spelt so. Most columns fail at their first."""
    first = str(next(iter(column.head(1)), None) or "").strip()
    if column.dtype == pl.String and first and not re.fullmatch(expression, first):
        return False
    return _share(column, f"^(?:{expression})$") == 1


def _is_filled(column: pl.Series) -> bool:
    return not column.dtype.is_nested() and 2 * (texts(column).codes != ABSENT).sum() > len(column)


def _is_bare_clock(column: pl.Series) -> bool:
    """A time of day that is one only beside a date, such as 93005, 9.30.05 or 0.4."""
    if _holds(column, r"\d\d?([h.][0-5]\d|[.-]\d\d[.-]\d\d)|0(\.\d+)?"):
        return True
    return _holds(column, r"\d{1,6}") and _share(column, r"\d{3}") > 0


def _is_clock(name: str, column: pl.Series) -> bool:
    if _LENGTH_NAME.search(key := name_key(name)):
        return False
    is_bare = _CLOCK_NAME.search(key) or _share(column, r"^0\d[0-5]\d[0-5]\d$")
    return _parts(column) & WHOLE == HAS_CLOCK or bool(is_bare and _is_bare_clock(column))


def _is_date(column: pl.Series) -> bool:
    """Whether these are dates with no time of day, or all at midnight."""
    if re.search(r"[ T]\d\d?:\d?[1-9]", str(next(iter(column.drop_nulls()), ""))):
        return False
    return bool(_parts(column) & HAS_DATE) and not np.nansum(read_times(column)[0].seconds % DAY)


def _agree(whole: pl.Series, part: pl.Series, of: np.ufunc) -> bool:
    """Whether `part` has the days of these times, or their times of day, as `of` picks."""
    own = of(read_times(whole)[0].whole, DAY)
    return any(np.array_equal(own, of(times.whole, DAY)) for times in read_times(part))


def _is_unix(name: str, column: pl.Series) -> bool:
    if _ID_NAME.search(name_key(name)) or _share(column, _UNIX) < 0.9:
        return False
    seconds = read_times(column)[0].seconds
    return bool(np.mean((UNIX_TIMES[0] < seconds) & (seconds < UNIX_TIMES[1])) > 0.9)


def _order(column: pl.Series) -> bytes:
    return np.argsort(read_times(column)[0].seconds, kind="stable").tobytes()
