"""The fast way to read ISO times: those spelt as the first one is, digit for digit."""

import re

import numpy as np
import polars as pl

from latchhmm.reading.timestamps import DAY

_SHAPE = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
    r"(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d))?)?",
    re.ASCII,
)
_BELOW = {"hour": 24, "minute": 60, "second": 60, "zone_hour": 20, "zone_minute": 60}
_FIRST_YEAR, _N_YEARS = 1600, 800
_MONTHS = np.arange(12 * _N_YEARS + 1) + np.datetime64(f"{_FIRST_YEAR}-01")
_FIRST_DAYS = _MONTHS.astype("datetime64[D]").astype(np.int32)


def read_iso(column: pl.Series) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Whole seconds (NaN for other rows), their fractions, and whether the times have a zone."""
    first = column.drop_nulls().head(1).to_list()
    if not first or not (shape := _SHAPE.fullmatch(first[0])):
        return None
    width = len(first[0])
    is_right = (column.str.len_bytes() == width).fill_null(False)
    if not is_right.all():
        column = column.zip_with(is_right, pl.Series(first))
    rows = column.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, width)).to_numpy()
    text, fits = np.array(rows.T, order="C"), is_right.to_numpy(writable=True)
    for position, character in enumerate(first[0]):
        if character.isdigit():
            text[position] -= ord("0")
            fits &= text[position] < 10
        elif position == shape.start("sign"):
            fits &= (text[position] == ord("+")) | (text[position] == ord("-"))
        else:
            fits &= text[position] == ord(character)

    def number(name: str) -> np.ndarray:
        value = np.zeros(len(fits), np.int32)
        for position in range(*shape.span(name)):
            value *= 10
            value += text[position]
        if name in _BELOW:
            np.logical_and(fits, value < _BELOW[name], out=fits)
        return value

    year, month, day = number("year") - _FIRST_YEAR, number("month") - 1, number("day") - 1
    fits &= (year >= 0) & (year < _N_YEARS) & (month >= 0) & (month < 12) & (day >= 0)
    month += 12 * year
    day += _FIRST_DAYS.take(month, mode="clip")
    fits &= day < _FIRST_DAYS.take(month + 1, mode="clip")
    seconds = number("hour") * 3600 + number("minute") * 60 + number("second")
    if shape["sign"]:
        offset = number("zone_hour") * 3600 + number("zone_minute") * 60
        seconds -= np.where(text[shape.start("sign")] == ord("+"), offset, -offset)
    whole = np.where(fits, day * float(DAY) + seconds, np.nan)
    return whole, number("fraction") / 10 ** len(shape["fraction"] or ""), bool(shape["zone"])
