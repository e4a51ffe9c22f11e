"""The cells of a column that rules may test, as numbers or as categories."""

import re

import numpy as np
import polars as pl

from latchhmm.data.events import Column
from latchhmm.reading.cells import PADDING
from latchhmm.reading.coding import as_strings, texts
from latchhmm.reading.schema import ValueKind
from latchhmm.reading.stack import Stack
from latchhmm.words import Remarks, counted, quoted

# How R, pandas, spreadsheets and databases write that a cell has no value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
NO_NUMBER = (*MISSING, "None", "-", "?", ".")


def read_column(stack: Stack, name: str, kind: ValueKind, remarks: Remarks) -> Column:
    """A value for each row. Text where a number belongs is missing, with a warning."""
    cells = stack.named(name)
    column = as_values(cells, kind)
    if kind != "categories" and not cells.dtype.is_numeric():
        unread = np.flatnonzero(np.isnan(column.values) & stack.usable)
        if len(bad := unread[is_filled(cells.gather(unread))]):
            remarks.warnings.append(
                f"column {quoted(name)} holds numbers, so {counted(len(bad), 'cell')} of text, "
                f"such as {quoted(cells[int(bad[0])])}, count as missing"
            )
    return column


def as_values(cells: pl.Series, kind: ValueKind) -> Column:
    """`kind` settles what 1,234 is, unless these cells show that they are written the other way."""
    if kind == "categories":
        coded = texts(cells).map(category)
        names = tuple(sorted(coded.values))
        position = {name: i for i, name in enumerate(names)}
        return Column(coded.spread([position[name] for name in coded.values], np.nan, float), names)
    point, comma = both_readings(cells)
    usual, other = (point, comma) if kind == "numbers" else (comma, point)
    if np.isnan(other).sum() < np.isnan(usual).sum():
        usual, other = other, usual
    return Column(np.where(np.isnan(usual), other, usual))


def category(text: str) -> str | None:
    """One spelling for what programs save differently: `True` and `TRUE`, or 12 and 12.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return None if text in MISSING else text[:-2] if re.fullmatch(r"-?\d+\.0", text) else text


def is_filled(cells: pl.Series) -> np.ndarray:
    """Which cells claim to hold something, in a column of numbers."""
    if cells.dtype != pl.String:
        return cells.is_not_null().to_numpy()
    return ~cells.str.strip_chars(PADDING).is_in(NO_NUMBER).fill_null(True).to_numpy()


def both_readings(cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers with a decimal point, and with a decimal comma. NaN where there is none."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.Float32 or not cells.dtype.is_numeric():
        cells = cells.cast(pl.String) if cells.dtype == pl.Float32 else as_strings(cells)
    plain = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String:
        return _finite(plain), _finite(plain)
    if plain.null_count() == cells.null_count():  # As programs write them, and quick to read.
        has_point = cells.str.contains(".", literal=True).fill_null(False).to_numpy()
        if cells.str.contains(r"\.(?:\d{0,2}|\d{4,})$").any() or not has_point.any():
            return _finite(plain), np.where(has_point, np.nan, _finite(plain))
    # Currency and percent signs go. An accountant's (12) and 12- are negative.
    text = cells.str.replace_all(r"\s*[\p{Sc}%]\s*", "").str.strip_chars().str.strip_chars(PADDING)
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)$", "-${1}${2}${3}")
    return _parsed(text, ".", ","), _parsed(text, ",", ".")


def _parsed(text: pl.Series, decimal: str, thousands: str) -> np.ndarray:
    between = rf"[{thousands}'\x{{2019}}\s]"
    whole = rf"[1-9]\d{{0,2}}(?:{between}\d{{2,3}})*{between}\d{{3}}|\d*"
    number = text.str.extract(rf"^[+-]?(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$", 0)
    digits = number.str.replace_all(between, "").str.replace(decimal, ".", literal=True)
    return _finite(digits.cast(pl.Float64, strict=False))


def _finite(numbers: pl.Series) -> np.ndarray:
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
