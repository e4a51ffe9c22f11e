"""Typed tables: Parquet files, and pandas or polars frames."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import as_text, encodable
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.reading.times.seconds import DAY
from latchhmm.reading.times.zones import is_zone
from latchhmm.words import quoted

_CALENDAR = -719_162, 2_932_896  # the days of 0001-01-01 and 9999-12-31, counted from 1970
_TICKS_IN_A_DAY = {"day": 1, "ms": DAY * 10**3, "us": DAY * 10**6}


def is_frame(source: Any) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (
        hasattr(source, "columns") and hasattr(source, "iloc")
    )


def read_frame(source: Any) -> Table:
    """Rows count from 0, as they do in the frame."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
    else:
        frame = _from_pandas(source)
    table = _table("the frame", "table", frame, first_row=0)
    table.is_frame = True
    return table


def read_parquet(data: bytes, name: str) -> Table:
    with parquet_scan(io.BytesIO(data), name) as (scan, n_rows):
        if n_rows > limits.PARQUET_ROWS:
            raise InputError(f"{name} has more than {limits.PARQUET_ROWS:,} rows, the limit")
        return parquet_table(scan, name)


@contextmanager
def parquet_scan(source: str | io.BytesIO, name: str) -> Iterator[tuple[pl.LazyFrame, int]]:
    """The file, and how many rows it has."""
    # Or polars would refuse a zone such as +05:30. Instants are stored in UTC whatever it is.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    os.environ.setdefault("POLARS_IMPORT_INTERVAL_AS_STRUCT", "1")  # Or it would panic at one.
    pl.Config.reload_env_vars()
    try:
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        yield scan, scan.select(pl.len()).collect().item()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{name} is a cut-off or damaged Parquet file, or has a column of a type that polars "
            f"does not know: {reason:.200}"
        ) from None


def parquet_table(scan: pl.LazyFrame, name: str, start: int = 0, size: int | None = None) -> Table:
    types = scan.collect_schema()
    readable = [i for i, dtype in enumerate(types.values()) if _is_readable(dtype)]
    frame = scan.select(pl.nth(readable)).slice(start, size).collect()
    table = _table(name, "Parquet", frame, first_row=start + 1)
    table.remarks.notes += [
        f"column {quoted(column)} not read (save it as text or as a plain number)"
        for column in types
        if column not in frame.columns
    ]
    return table


def _is_readable(dtype: Any) -> bool:
    """polars reads no interval, and no decimal of over 38 digits. A period is a bare count."""
    if isinstance(dtype, pl.Struct):
        is_interval = [part.name for part in dtype.fields] == ["months", "days", "nanoseconds"]
        return not is_interval and all(_is_readable(part.dtype) for part in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _is_readable(dtype.inner)
    if isinstance(dtype, pl.BaseExtension):
        return dtype.ext_name() != "pandas.period"
    if dtype.is_nested():  # a map, which no option could use
        return False
    return not isinstance(dtype, pl.Decimal) or (dtype.precision or 0) <= 38


def _table(name: str, kind: str, frame: pl.DataFrame, first_row: int) -> Table:
    columns = [column for nested in frame for column in _flattened(nested)]
    names = column_names((column.name for column in columns), name)
    frame = pl.DataFrame([column.alias(new) for column, new in zip(columns, names, strict=True)])
    return Table(name, kind, frame, np.arange(first_row, first_row + len(frame)), unit="row")


def _flattened(column: pl.Series) -> list[pl.Series]:
    if isinstance(column.dtype, pl.BaseExtension):
        return _flattened(column.ext.storage())
    if column.dtype == pl.Struct:
        parts = [part.alias(f"{column.name}.{part.name}") for part in column.struct.unnest()]
        return [leaf for part in parts for leaf in _flattened(part)]
    if column.dtype == pl.Object:
        return [from_objects(column.to_list()).alias(column.name)]
    if column.dtype in (pl.Date, pl.Datetime):
        column = _within_calendar(column)
    if isinstance(column.dtype, pl.Datetime) and (zone := column.dtype.time_zone):
        return [column if is_zone(zone) else _with_fixed_offset(column, column.dtype)]
    if column.dtype.is_float():
        return [column.fill_nan(None)]
    return [column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column]


def _within_calendar(column: pl.Series) -> pl.Series:
    """A database's `infinity` is noon of the calendar's last day, since polars cannot spell it."""
    ticks = column.to_physical()
    in_a_day = _TICKS_IN_A_DAY.get(getattr(column.dtype, "time_unit", "day"))
    if in_a_day is None:  # Nanoseconds end in 2262.
        return column
    first, last = (day * in_a_day + in_a_day // 2 for day in _CALENDAR)
    if ticks.is_between(first, last).all():
        return column
    return ticks.clip(first, last).cast(column.dtype)


def _with_fixed_offset(column: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """polars has no zone such as +05:30."""
    utc = column.to_physical().cast(pl.Datetime(dtype.time_unit))
    try:
        offset = datetime.strptime(str(dtype.time_zone), "%z").utcoffset()
    except ValueError:
        return utc.dt.replace_time_zone("UTC")
    return _with_offsets(utc, utc + offset)


def _with_offsets(utc: pl.Series, wall: pl.Series) -> pl.Series:
    """Times as text, which is the one way to keep offsets that are of no named zone."""
    minutes = (wall - utc).dt.total_minutes()
    spelt = {
        n: f"{'-' if n < 0 else '+'}{abs(n) // 60:02}:{abs(n) % 60:02}"
        for n in minutes.drop_nulls().unique()
    }
    offsets = minutes.replace_strict(spelt, default=None, return_dtype=pl.String)
    return wall.cast(pl.String) + offsets


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since polars' own conversion needs pyarrow and refuses mixed columns."""
    columns = [(name, frame.iloc[:, i]) for i, name in enumerate(frame.columns)]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            columns.append((name, frame.index.get_level_values(level).to_series()))
    names = column_names((str(name) for name, _ in columns), "the frame")
    return pl.DataFrame(
        [_from_series(series).alias(name) for name, (_, series) in zip(names, columns, strict=True)]
    )


def _from_series(series: Any) -> pl.Series:
    if (zone := getattr(series.dtype, "tz", None)) is not None:
        naive = f"datetime64[{series.dt.unit}]"
        utc = _from_series(series.dt.tz_convert(None).astype(naive))
        if is_zone(str(zone)):
            return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
        return _with_offsets(utc, _from_series(series.dt.tz_localize(None).astype(naive)))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufmM":
        in_seconds = series.dtype.kind in "mM" and series.dt.unit == "s"
        return pl.Series((series.dt.as_unit("ms") if in_seconds else series).to_numpy())
    try:
        codes, values = series.factorize()
    except TypeError:  # Its cells are lists or dicts.
        return from_objects(series.tolist())
    return from_objects([*values.tolist(), None]).gather(codes)


def from_objects(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {bool}) and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(values)
    return pl.Series([encodable(as_text(value)) or None for value in values], dtype=pl.String)
