"""A log as a table again, so that a user can see what was read."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from latchhmm.data.events import UTC_OFFSET, Column
from latchhmm.reading.decoding.cells import as_text
from latchhmm.reading.formats.table import column_names

if TYPE_CHECKING:
    from latchhmm.reading.log import EventLog


def events_table(log: "EventLog") -> pl.DataFrame:
    events = log.coded
    names = [_event_name(symbol) for symbol in events.symbols]
    columns = {name: column for name, column in events.columns.items() if name != UTC_OFFSET}
    series = [
        pl.Series(log.cases, dtype=pl.String).gather(events.owners),
        pl.Series([*names, None], dtype=pl.String).gather(events.codes),
        _times(log),
        *(_cells(log, name, column) for name, column in columns.items()),
    ]
    header = column_names(["case", "event", "time", *columns], "the log")
    return pl.DataFrame(dict(zip(header, series, strict=True)))


def _event_name(symbol: object) -> str:
    """Crossed columns are joined as --outcome spells them."""
    return "+".join(map(as_text, symbol)) if isinstance(symbol, tuple) else as_text(symbol)


def _times(log: "EventLog") -> pl.Series:
    """In UTC if the log named zones or --timezone gave one. Plain numbers stay numbers."""
    seconds = log.coded.times
    if seconds is None:
        return pl.repeat(None, len(log.coded.codes), dtype=pl.Datetime("us"), eager=True)
    if not log.is_dated:
        return pl.Series(seconds)
    microseconds = pl.Series(np.round(seconds * 1e6)).cast(pl.Int64, strict=False)
    is_utc = log.schema.timezone is not None or log.schema.has_offsets
    return microseconds.cast(pl.Datetime("us", "UTC" if is_utc else None))


def _cells(log: "EventLog", name: str, column: Column) -> pl.Series:
    values = pl.Series(column.values, nan_to_null=True)
    if column.categories is not None:
        return pl.Series(column.categories, dtype=pl.String).gather(values.cast(pl.UInt32))
    if log.schema.use.get(name) == "ids":
        return pl.Series([log.id_texts.get(number) for number in values], dtype=pl.String)
    return values
