"""Numbers as people write them: with either decimal mark, with a unit, or as a duration.

`latches.sql.cells` reads with the same expressions, so they keep to what databases know too.
"""

import re
from collections import Counter

import numpy as np
import polars as pl

from latchhmm.reading.decoding.cells import DIGITS, MISSING, PADDING, WIDE_DIGITS, WIDE_SPACE
from latchhmm.reading.decoding.coding import FEW, as_strings

OTHER_MARK = {".": ",", ",": "."}
ODD_SIGNS = f"{WIDE_DIGITS}\uff0e\uff0c\uff0d\u2212\u2019"
PLAIN_SIGNS = f"{DIGITS}.,--'"
CURRENCY_SIGNS = "$€£¥₹"
NO_CENTS = "([0-9])[.,]--?$"  # as in `12,-`
NEGATIVE = "^[(](.*)[)]$|^(.*)-$"  # as accountants write it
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
_AMOUNTS = "".join(f"(?:([0-9]+(?:[.][0-9]+)?) ?(?:{names})[.,]? ?)?" for names in TIME_UNITS)
DURATION = f"^-?{_AMOUNTS}$"  # a group for each of the units
DAYS_BEFORE_CLOCK = "^-[0-9]+ days?,? [+]?[0-9]+:"  # Python's minus is of the days alone.

_AROUND = " … "  # in a unit, between the text before the number and the text after it
# A currency, or a caption such as `Qty:`. Other words before a whole number make a name.
_BEFORE_AN_AMOUNT = re.compile(
    r"(?:AED|ARS|AUD|BDT|BGN|BRL|BTC|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|"
    r"INR|ISK|JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|"
    r"SAR|SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|VND|XAF|XOF|ZAR|Rs|Rp|kr|Fr|approx)\.? ?"
    r"|(?:[A-Z]{1,3}\$|ca\.|[~≈]) ?|[^\W\d]+ ?(?:: |= ?)",
    re.IGNORECASE,
)
_WITH_TEXT = (
    r"^[-(]?(?P<before>[\pL~≈][^0-9+(-]{0,20})?[-+(]?\p{Sc}? ?"
    r"(?P<number>[.]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][+-][0-9]+)?)\)? ?[\p{Sc}%]? ?"
    r"(?P<after>[\pL°/][^)]{0,20}|[(\[][^)]{1,20}[)\]])?\)?$"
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
    if len(cells) <= 16 * FEW:
        texts = ((text or "").strip(PADDING) for text in cells.to_list())
        return np.array([text not in NO_NUMBER for text in texts], bool)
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
    """How often each text stands about a number, in different `cells` that occur `counts` times.

    That of a name, such as `Group 7`, does not count.
    """
    parts = _spelt_plainly(cells).str.extract_groups(_WITH_TEXT).struct.unnest()
    parts = parts.with_columns(count=counts, is_amount=pl.col("number").str.contains("[.,]"))
    groups = parts.group_by("before", "after", maintain_order=True)
    totals = groups.agg(pl.col("count").sum(), pl.col("is_amount").any())
    units = Counter[str]()
    for before, after, count, is_amount in totals.fill_null("").iter_rows():
        is_caption = is_amount and before.endswith(" ")
        if before and not (is_caption or _BEFORE_AN_AMOUNT.fullmatch(before)):
            continue
        singular = after.removesuffix("s") if len(after) > 3 else after
        if unit := _AROUND.join(filter(None, [before.strip(), singular])):
            units[unit] += count
    return units


def unit_pattern(unit: str) -> str:
    """It matches the unit at either end of a cell. Its two groups are what must stay."""
    texts = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", unit).split(_AROUND)
    return f"^([-(]?){texts[0]} ?| ?{texts[-1]}s?([)]?)$"


def duration_rewrites(mark: str) -> list[tuple[str, str]]:
    """Expressions and their replacements, which bring lower-case text to the form of DURATION."""
    return [
        (r"^(-?)p(?:([0-9]+[wd])t?|t)([0-9]|$)", r"\1\2\3"),  # ISO 8601
        (r"^([-+]?[0-9]+)[.: ]([0-9]+:[0-9]+:)", r"\1d \2"),  # .NET's and Oracle's days
        (r"(d|days?),? ([0-9]+:[0-9]+)$", r"\1 \2:00"),
        (r"^([0-9]+:[0-5][0-9][.,][0-9]+)$", r"0:\1"),  # A fraction shows these to be seconds.
        (r"([0-9]h ?[0-5][0-9])$", r"\1m"),
        (" and ", " "),
        (r"^([^:]*:[0-9]+:[0-9]+)[.,]", rf"\1{mark}"),
        (r"[+]?([0-9]+):([0-5]?[0-9]):([0-5]?[0-9](?:[.,][0-9]+)?)$", r"\1h\2m\3s"),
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
        text = _spelt_plainly(as_strings(cells))
        numbers = _plain(text.str.replace_all(unit_pattern(unit), "${1}${2}"), mark)
    else:
        numbers = _plain(as_strings(cells), mark)
    values = numbers.to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _spelt_plainly(cells: pl.Series) -> pl.Series:
    """With no padding, and ASCII's spaces, digits and signs."""
    if cells.str.contains(f"{WIDE_SPACE.pattern}|[{ODD_SIGNS}]").any():
        cells = cells.str.replace_all(WIDE_SPACE.pattern, " ")
        cells = cells.str.replace_many([*ODD_SIGNS], [*PLAIN_SIGNS])
    return cells.str.strip_chars(PADDING)


def _plain(cells: pl.Series, mark: str) -> pl.Series:
    if mark == ",":
        return _parsed(cells, mark)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    rest = (numbers.is_null() & cells.is_not_null()).arg_true()
    return numbers.scatter(rest, _parsed(cells[rest], mark))


def _parsed(cells: pl.Series, mark: str) -> pl.Series:
    if cells.str.contains(r"[a-df-zA-DF-Z]|^\D*$").all():  # The rest is slow, even for one.
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    between = f"[{OTHER_MARK[mark]}' ]"
    text = _spelt_plainly(cells).str.replace_all(r" *[\p{Sc}%] *", "")
    if text.str.contains("[-)]$").any():
        text = text.str.replace(NO_CENTS, "${1}").str.replace(NEGATIVE, "-${1}${2}")
    is_number = text.str.contains(number_pattern(mark, between))
    digits = text.str.replace_many([OTHER_MARK[mark], "'", " ", mark], ["", "", "", "."])
    return digits.cast(pl.Float64, strict=False).set(~is_number.fill_null(False), None)


def _durations(cells: pl.Series, mark: str) -> pl.Series:
    written = _spelt_plainly(cells).str.to_lowercase()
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
