"""A column as its distinct values and a code per row, so that Python sees each value once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.reading.decoding.cells import PADDING, as_text, tidy

FEW = 16  # rows, for which plain Python is quicker than a call into polars


class Coded(NamedTuple):
    values: list[Any]  # in order of first appearance
    codes: np.ndarray  # (rows,) int32; ABSENT for an empty cell

    def renamed(self, names: Sequence[Any]) -> "Coded":
        """Give each value a new name. Equal names merge, and None or "" is empty."""
        code_of: dict[Any, int] = {}
        table = [
            ABSENT if name is None or name == "" else code_of.setdefault(name, len(code_of))
            for name in names
        ]
        unchanged = len(code_of) == len(table)
        return Coded(list(code_of), self.codes if unchanged else self.spread(table, ABSENT))

    def map(self, rename: Callable[[Any], Any]) -> "Coded":
        return self.renamed([rename(value) for value in self.values])

    def spread(self, per_value: Any, empty: Any, dtype: Any = np.int32) -> np.ndarray:
        """(rows,): for each row, the entry of `per_value` that belongs to its value."""
        return np.concatenate([np.asarray(per_value, dtype), np.array([empty], dtype)])[self.codes]

    def take(self, rows: np.ndarray) -> "Coded":
        """The given rows, and only the values that they use."""
        taken = distinct(pl.Series(self.codes[rows]))
        used, codes = taken.map(lambda code: None if code == ABSENT else code)
        return Coded([self.values[code] for code in used], codes)


def distinct(series: pl.Series) -> Coded:
    """Code a column by its values as they are."""
    if len(series) <= 64 * FEW and series.dtype in (pl.String, pl.Int64):  # It takes many calls.
        code_of: dict[Any, int] = {None: ABSENT}
        found = [code_of.setdefault(cell, len(code_of) - 1) for cell in series.to_list()]
        return Coded([*code_of][1:], np.array(found, np.int32))
    if series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
        values = series.drop_nulls().unique(maintain_order=True)
        table = np.full(len(values) + 1, ABSENT, np.int32)
        table[values.to_physical().to_numpy()] = np.arange(len(values))
        return Coded(
            values.to_list(), table[series.to_physical().fill_null(len(values)).to_numpy()]
        )
    values = series.drop_nulls().unique(maintain_order=True)
    numbers = pl.Series(np.arange(len(values), dtype=np.int32))
    codes = series.replace_strict(values, numbers, default=ABSENT, return_dtype=pl.Int32)
    return Coded(values.to_list(), codes.to_numpy())


def as_strings(series: pl.Series) -> pl.Series:
    """A column of any plain type, spelt as `as_text` spells one value."""
    if series.dtype == pl.String:
        return series
    if series.dtype == pl.Time:
        return series.dt.to_string()
    if not (series.dtype.is_float() or series.dtype in (pl.Binary, pl.Duration)):
        return series.cast(pl.String)
    values, codes = distinct(series)
    return pl.Series([*map(as_text, values), None], dtype=pl.String).gather(codes)


def texts(series: pl.Series) -> Coded:
    """Code a column by its tidy text."""
    return distinct(as_strings(series)).map(tidy)


def tidied(series: pl.Series) -> pl.Series:
    """A column's tidy text, for one with too many values to code. An empty cell is ""."""
    series = as_strings(series)
    if len(series) <= FEW:
        cells = [tidy(text or "") for text in series.to_list()]
        return series if cells == series.to_list() else pl.Series(cells, dtype=pl.String)
    series = series.fill_null("")
    text = series.str.join("").cast(pl.Binary).item()
    if np.frombuffer(text, np.int8).min(initial=127) > ord(" "):  # No padding, and all ASCII.
        return series
    series = series.str.strip_chars(PADDING)
    wide = (series.str.len_bytes() != series.str.len_chars()).arg_true()
    return (
        series.scatter(wide, [tidy(text) for text in series.gather(wide)]) if len(wide) else series
    )


def are_empty(tidy_texts: pl.Series) -> np.ndarray:
    if len(tidy_texts) <= FEW:
        return np.array([not text for text in tidy_texts.to_list()], bool)
    return (tidy_texts == "").to_numpy()


def crossed(columns: Sequence[Coded]) -> Coded:
    """Code the rows by the tuple of their values. An empty cell is "" in the tuple."""
    joint = Coded([(value,) for value in columns[0].values], columns[0].codes)
    for depth, column in enumerate(columns[1:], 1):
        heads = [("",) * depth, *joint.values]
        tails = ["", *column.values]
        pairs = distinct(pl.Series((joint.codes + np.int64(1)) * len(tails) + column.codes + 1))
        names = [(*heads[pair // len(tails)], tails[pair % len(tails)]) for pair in pairs.values]
        joint = Coded(names, pairs.codes)
    return joint
