"""Which parts of a time a column has, and one time from the parts in several columns."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from latchhmm.reading.decoding.cells import as_number
from latchhmm.reading.decoding.coding import as_strings, texts
from latchhmm.reading.times.parsing import SPREADSHEET_1970, by_python, read_times
from latchhmm.reading.times.seconds import DATE_ORDERS, DAY, BareClock
from latchhmm.reading.times.shapes import layout_of, shape_of

_JUDGED = 50  # values, which are enough to tell what a column holds
_DIGITS = {"nano|nsec": 9, "micro|usec": 6}  # of a fraction, by the name of its column
_MIDNIGHT = r",?[ T](0?0:00(:00)?(\.0+)?Z?|12:00(:00)? ?AM)$"
# Databases and spreadsheets write a time of day after the first day of their calendar.
NO_DATE = r"(?:(?:1899-12-3[01]|19[07]0-01-01)[T ]|[0-9./-]{4,6}(?:1899|1900) )"
_BARE_CLOCKS: dict[BareClock, str] = {
    "HHMM": r"\d{1,4}",
    "HHMMSS": r"\d{1,6}",
    "share of the day": r"0|0\.\d+",
    "H.MM": r"\d\d?(\.[0-5]\d?)?",
}
_ENDS_IN_SECONDS = r":\d\d?:\d\d?$|\d \d{6}$|^\d{9,10}$|^\d{4}( \d\d){5}$"


def joined(columns: Sequence[pl.Series], clock: BareClock | None = None) -> pl.Series:
    """Numbers get back the zeros or the format that a spreadsheet has taken from them.

    `clock` is how the last column was written in training, which a few rows may not show.
    """
    if len(columns) == 1:
        return columns[0]
    text, *parts = (as_strings(column).str.strip_chars().replace("", None) for column in columns)
    if _all(text, r"[2-5]\d{4}") and not _all(text, r"\d(0[1-9]|1[0-2])[0-3]\d"):
        text = (text.cast(pl.Int32) - SPREADSHEET_1970).cast(pl.Date).cast(pl.String)
    text = _padded(text.str.replace(_MIDNIGHT, ""), 2)
    for part, column in zip(parts, columns[1:], strict=True):
        if text.str.contains(_ENDS_IN_SECONDS).any() and _all(part.fill_null("0"), r"\d+"):
            digits = (n for unit, n in _DIGITS.items() if re.search(unit, column.name, re.I))
            text = text + "." + _padded(part.fill_null("0"), next(digits, 3))
        else:
            text = text + " " + _in_full(part, clock if column is columns[-1] else None)
    return text


def bare_clock_of(column: pl.Series) -> BareClock | None:
    """The first that fits all of its cells. One of two digits at most holds hours or minutes."""
    text = as_strings(column).str.strip_chars().replace("", None)
    if _all(text, r"\d\d?"):
        return None
    return next((clock for clock, cell in _BARE_CLOCKS.items() if _all(text, cell)), None)


def _in_full(part: pl.Series, clock: BareClock | None) -> pl.Series:
    if clock is None or not _all(part, _BARE_CLOCKS[clock]):
        clock = bare_clock_of(part)
    if clock == "share of the day":
        nanoseconds = (part.cast(pl.Float64) * DAY * 1000).round().cast(pl.Int64) * 10**6
        return as_strings(nanoseconds.cast(pl.Time))
    if clock == "H.MM":
        return part.str.replace(r"^(\d+)$", "${1}.0").str.replace(r"(\.\d)$", "${1}0")
    if clock:
        return part.str.zfill(len(clock))
    return part.str.replace(NO_DATE, "") if _all(part, f"{NO_DATE}[ -~]+") else _padded(part, 2)


def _all(column: pl.Series, expression: str) -> bool:
    whole = f"(?-u)^(?:{expression})$"
    filled = column.drop_nulls()
    return (
        len(filled) > 0 and filled[:1].str.contains(whole)[0] and filled.str.contains(whole).all()
    )


def _padded(column: pl.Series, step: int) -> pl.Series:
    """Whole numbers, all as wide as the widest, in a multiple of `step` digits."""
    if not _all(column, r"\d+"):
        return column
    width = int(column.drop_nulls().str.len_bytes().to_numpy().max())
    return column.str.zfill(width + -width % step)


def parts_in(sample: pl.Series) -> np.ndarray:
    """For some of the different values, the parts of a time that it has. Numbers have none."""
    if sample.dtype.is_temporal():
        return read_times(sample.drop_nulls())[0].parts
    values = texts(sample).values if sample.dtype == pl.String else []
    return np.array([_parts_of(text) for text in values[:: len(values) // _JUDGED + 1]], np.uint8)


@lru_cache(maxsize=2**10)
def _parts_of(text: str) -> int:
    layouts = (layout_of(shape_of(text), order) for order in DATE_ORDERS)
    read = (layout for layout in layouts if layout and not math.isnan(by_python(text, layout)))
    return next((layout.parts for layout in read), 0) if math.isnan(as_number(text)) else 0


def share_of_dates(sample: pl.Series) -> float:
    """How many of the values that are filled in are dates or times of day, not numbers."""
    return np.count_nonzero(parts := parts_in(sample)) / max(len(parts), 1)
