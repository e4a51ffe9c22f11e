"""Numbers as people write them: with either decimal mark, with a unit, or as a duration.

`latches.sql.cells` reads with the same expressions, so they keep to what databases know too.
"""

import re
from collections import Counter

import numpy as np
import polars as pl

from latchhmm.reading.decoding.cells import MISSING, PADDING
from latchhmm.reading.decoding.coding import as_strings

OTHER_MARK = {".": ",", ",": "."}
SECONDS = "seconds"  # the unit of a column of durations, however they are written
# How R, pandas, spreadsheets and databases write that a cell has no value.
NO_NUMBER = (*MISSING, "None", "NaT", "-", "?", ".", "inf", "-inf", "Inf", "-Inf", "#DIV/0!")

TIME_UNITS = {
    "w|wks?|weeks?": 604800,
    "d|days?": 86400,
    "h|hrs?|hours?": 3600,
    "m|mins?|minutes?": 60,
    "s|secs?|seconds?": 1,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "us|\u00b5s|\u03bcs|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
}
_AMOUNTS = "".join(f"(?:([0-9]+(?:[.][0-9]+)?) ?(?:{names}),? ?)?" for names in TIME_UNITS)
DURATION = f"^-?{_AMOUNTS}$"  # a group for each of the units
DAYS_BEFORE_CLOCK = "^-[0-9]+ days?,? [+]?[0-9]+:"  # Python's minus is of the days alone.

_CURRENCY = re.compile(
    r"AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|"
    r"MYR|NGN|NOK|NZD|PKR|PLN|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR|"
    r"[A-Z]{1,3}\$|(?:Rs|Rp|kr|Fr)\.?"
)
_WITH_TEXT = (
    r"^[-(]?(?P<before>\pL[^0-9+(-]{0,20})?[-+(]?(?P<number>[0-9](?:[0-9.,' ]*[0-9])?)\)? ?"
    r"(?P<after>[\pL°][^0-9)]{0,20}[23]?)?\)?$"
)


def read_numbers(cells: pl.Series, mark: str, unit: str | None = None) -> np.ndarray:
    """Each cell is read by itself, or is NaN. `mark` decides only those that either could read."""
    values = _with_mark(cells, mark, unit)
    if len(rest := unread(cells, values)):
        values[rest] = _with_mark(cells[rest], OTHER_MARK[mark], unit)
    return values


def unread(cells: pl.Series, values: np.ndarray) -> np.ndarray:
    """The rows that hold something, yet gave no number."""
    is_unknown = np.isnan(values)
    if np.count_nonzero(is_unknown) == cells.null_count():
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(is_unknown & cells.is_not_null().to_numpy())
    return rows[is_filled(cells[rows])]


def is_filled(cells: pl.Series) -> np.ndarray:
    """Which cells claim to hold something, in a column of numbers."""
    if cells.dtype.is_float():
        return np.isfinite(cells.to_numpy())
    if cells.dtype != pl.String:
        return cells.is_not_null().to_numpy()
    return ~cells.str.strip_chars(PADDING).is_in(NO_NUMBER).fill_null(True).to_numpy()


class Marks:
    """What a column's cells show of their decimal mark."""

    def __init__(self, cells: pl.Series, unit: str | None = None) -> None:
        if cells.dtype != pl.String:
            cells = pl.Series(dtype=pl.String)
        cells = cells.unique(maintain_order=True)
        point, comma = (_with_mark(cells, mark, unit) for mark in OTHER_MARK)
        self.doubtful: list[str] = cells.filter(abs(point - comma) > 0).to_list()  # as 1.200 is
        self._whole = point[point == comma]
        self._lead_of_point = int(np.isfinite(point).sum() - np.isfinite(comma).sum())

    @property
    def shown(self) -> str | None:
        if self._lead_of_point:
            return "." if self._lead_of_point > 0 else ","
        # Decimals are padded with zeros in all cells or in none, so 1.200 beside 950 has none.
        padded = (re.search(r"([.,])\d\d0(?!\d)", text) for text in self.doubtful)
        found = next(filter(None, padded), None)
        n_hundreds = np.count_nonzero((abs(self._whole) >= 100) & (abs(self._whole) < 1000))
        return OTHER_MARK[found[1]] if found and n_hundreds >= 3 else None

    @property
    def has_whole_numbers(self) -> bool:
        return bool(self._whole.any())


def units_in(cells: pl.Series, counts: np.ndarray) -> Counter[str]:
    """How often each unit stands beside a number, in different `cells` that occur `counts` times.

    A word before a whole number makes a name, such as `Group 7`, unless it is a currency.
    """
    parts = cells.str.strip_chars(PADDING).str.extract_groups(_WITH_TEXT).struct.unnest()
    parts = parts.with_columns(count=counts, is_amount=pl.col("number").str.contains("[.,]"))
    groups = parts.group_by("before", "after", maintain_order=True)
    totals = groups.agg(pl.col("count").sum(), pl.col("is_amount").any())
    units = Counter[str]()
    for before, after, count, is_amount in totals.fill_null("").iter_rows():
        is_unit = _CURRENCY.fullmatch(before.strip()) or (is_amount and before.endswith(" "))
        if after and not before:
            units[after.removesuffix("s") if len(after) > 3 else after] += count
        elif is_unit and not after:
            units[before.strip()] += count
    return units


def unit_pattern(unit: str) -> str:
    """It matches the unit at either end of a cell. Its two groups are what must stay."""
    literal = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", unit)
    return f"^([-(]?){literal} ?| ?{literal}s?([)]?)$"


def duration_rewrites(mark: str) -> list[tuple[str, str]]:
    """Expressions and their replacements, which bring lower-case text to the form of DURATION."""
    return [
        (r"^(-?)p(?:([0-9]+[wd])t?|t)([0-9]|$)", r"\1\2\3"),  # ISO 8601
        (r"^([-+]?[0-9]+)[. ]([0-9]+:[0-9]+:)", r"\1d \2"),  # .NET's and Oracle's days
        (r"^([^:]*:[0-9]+:[0-9]+)[.,]", rf"\1{mark}"),
        (r"[+]?([0-9]+):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)$", r"\1h\2m\3s"),
        (rf"^(-?[1-9][0-9]{{0,2}})[{OTHER_MARK[mark]}]([0-9]{{3}})([^0-9])", r"\1\2\3"),
        (rf"([0-9])[{OTHER_MARK[mark]}]([0-9])", r"\1?\2"),
        (r"([0-9]),([0-9])", r"\1.\2"),
        (r"^[+]", ""),
        (r"^0$", "0s"),
    ]


def number_pattern(mark: str, between: str) -> str:
    """`between` matches what may separate thousands."""
    whole = f"[1-9][0-9]{{0,2}}(?:{between}[0-9]{{2,3}})*{between}[0-9]{{3}}|[0-9]*"
    return f"^[+-]?(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$"


def _with_mark(cells: pl.Series, mark: str, unit: str | None) -> np.ndarray:
    """NaN for a cell that is no finite number with that decimal mark."""
    if cells.dtype == pl.Duration:
        numbers = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Float32:  # Its 0.1 is not a double's, but its text is.
        numbers = cells.cast(pl.String).cast(pl.Float64)
    elif cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64)
    elif unit == SECONDS:
        numbers = _durations(as_strings(cells), mark)
    elif unit is not None:
        text = as_strings(cells).str.strip_chars(PADDING)
        numbers = _plain(text.str.replace(unit_pattern(unit), "${1}${2}"), mark)
    else:
        numbers = _plain(as_strings(cells), mark)
    values = numbers.to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _plain(cells: pl.Series, mark: str) -> pl.Series:
    if mark == ",":
        return _parsed(cells, mark)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    rest = (numbers.is_null() & cells.is_not_null()).arg_true()
    return numbers.scatter(rest, _parsed(cells[rest], mark))


def _parsed(cells: pl.Series, mark: str) -> pl.Series:
    if cells.str.contains("[a-df-zA-DF-Z]|^[^0-9]*$").all():  # The rest is slow, even for one.
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    between = rf"[{OTHER_MARK[mark]}'\x{{2019}}\s]"
    # Currency and percent signs go. An accountant's (12) and 12- are negative.
    text = pl.first().str.replace_all(r"\s*[\p{Sc}%]\s*", "").str.strip_chars()
    text = text.str.strip_chars(PADDING)
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)$", "-${1}${2}${3}")
    number = text.str.extract(number_pattern(mark, between), 0)
    digits = number.str.replace_all(between, "").str.replace(mark, ".", literal=True)
    return cells.to_frame().select(digits.cast(pl.Float64, strict=False)).to_series()


def _durations(cells: pl.Series, mark: str) -> pl.Series:
    written = cells.str.strip_chars(PADDING).str.to_lowercase()
    text = written
    for pattern, replacement in duration_rewrites(mark):
        text = text.str.replace(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
    amounts = text.str.extract_groups(DURATION).struct.unnest().cast(pl.Float64).to_numpy()
    is_duration = ~np.isnan(amounts).all(axis=1)
    terms = np.nan_to_num(amounts) * [*TIME_UNITS.values()]
    seconds = sum(terms.T)  # from left to right, as a query adds them
    is_negative = text.str.starts_with("-").fill_null(False).to_numpy()
    only_days = written.str.contains(DAYS_BEFORE_CLOCK).fill_null(False).to_numpy()
    seconds = np.select([only_days, is_negative], [seconds - 2 * terms[:, 1], -seconds], seconds)
    return pl.Series(np.where(is_duration, seconds, np.nan))
