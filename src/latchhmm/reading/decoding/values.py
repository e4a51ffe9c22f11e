"""The cells of a column that rules may test, as numbers or as categories."""

import re

import numpy as np
import polars as pl

from latchhmm.data.events import Column
from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import MISSING, PADDING
from latchhmm.reading.decoding.coding import as_strings, texts
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.schema import ValueKind
from latchhmm.words import Remarks, Tally, quoted

# How R, pandas, spreadsheets and databases write that a cell has no value.
NO_NUMBER = (*MISSING, "None", "-", "?", ".", "inf", "-inf", "Inf", "-Inf", "#DIV/0!")


def read_column(
    stack: Stack, name: str, kind: ValueKind, remarks: Remarks, *, is_whole: bool = True
) -> Column:
    """A value for each row. Text where a number belongs is missing, with a warning.

    Only a whole file may show another decimal mark: a piece of a live log could be cut anywhere.
    """
    cells = stack.named(name)
    if cells.dtype.is_nested():
        raise InputError(f"column {quoted(name)} holds lists, but an event has one value in each")
    if kind == "categories":
        return as_values(cells, kind)
    values = _numbers(cells, kind)
    if len(bad := _unread(cells, values, stack.usable)):
        values = as_values(cells, (decimal_mark(cells) if is_whole else None) or kind).values
        bad = _unread(cells, values, stack.usable)
    if len(bad):
        before = f"column {quoted(name)} holds numbers, but has text in"
        rest = f"(such as {quoted(as_strings(cells[bad[:1]])[0])}). Text counts as missing"
        remarks.warnings.append(Tally(len(bad), "cell", "", before, rest))
    return Column(values)


def as_values(cells: pl.Series, kind: ValueKind) -> Column:
    """Each cell is read by itself. `kind` settles what 1,234 is."""
    if kind == "categories":
        coded = texts(cells).map(category)
        names = tuple(sorted(coded.values))
        position = {name: i for i, name in enumerate(names)}
        return Column(coded.spread([position[name] for name in coded.values], np.nan, float), names)
    values = _numbers(cells, kind)
    if len(rest := _unread(cells, values)):
        values[rest] = _numbers(cells[rest], "decimal comma" if kind == "numbers" else "numbers")
    return Column(values)


def category(text: str) -> str | None:
    """One spelling for what programs save differently: `True` and `TRUE`, or 12 and 12.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text):
        return text[:-2]
    return None if text in MISSING else text


def decimal_mark(cells: pl.Series) -> ValueKind | None:
    """The way of writing numbers that explains more of the cells, if one does."""
    cells = cells.unique()
    point, comma = (np.isfinite(_numbers(cells, k)).sum() for k in ("numbers", "decimal comma"))
    return None if point == comma else "numbers" if point > comma else "decimal comma"


def is_filled(cells: pl.Series) -> np.ndarray:
    """Which cells claim to hold something, in a column of numbers."""
    if cells.dtype.is_float():
        return np.isfinite(cells.to_numpy())
    if cells.dtype != pl.String:
        return cells.is_not_null().to_numpy()
    return ~cells.str.strip_chars(PADDING).is_in(NO_NUMBER).fill_null(True).to_numpy()


def _unread(cells: pl.Series, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
    if np.count_nonzero(is_unknown := np.isnan(values)) == cells.null_count():
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(is_unknown & cells.is_not_null().to_numpy() & among)
    return rows[is_filled(cells[rows])]


def _numbers(cells: pl.Series, kind: str) -> np.ndarray:
    """NaN for a cell that is no finite number with that decimal mark."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.Float32:  # Its 0.1 is not a double's, but its text is.
        return _numbers(cells.cast(pl.String), "numbers")
    if not cells.dtype.is_numeric():
        cells = as_strings(cells)
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and kind != "numbers":
        numbers = _parsed(cells, ",", ".")
    elif cells.dtype == pl.String and numbers.null_count() > cells.null_count():
        rest = (numbers.is_null() & cells.is_not_null()).arg_true()
        numbers = numbers.scatter(rest, _parsed(cells[rest], ".", ","))
    values = numbers.to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values


def _parsed(cells: pl.Series, decimal: str, thousands: str) -> pl.Series:
    # Currency and percent signs go. An accountant's (12) and 12- are negative.
    text = cells.str.replace_all(r"\s*[\p{Sc}%]\s*", "").str.strip_chars().str.strip_chars(PADDING)
    text = text.str.replace(r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)$", "-${1}${2}${3}")
    between = rf"[{thousands}'\x{{2019}}\s]"
    whole = rf"[1-9]\d{{0,2}}(?:{between}\d{{2,3}})*{between}\d{{3}}|\d*"
    number = text.str.extract(rf"^[+-]?(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$", 0)
    digits = number.str.replace_all(between, "").str.replace(decimal, ".", literal=True)
    return digits.cast(pl.Float64, strict=False)
