"""The numbers that an event brings besides its code and its time, which `latching` reads."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Column, Events
from latchhmm.errors import InputError
from latchhmm.reading.decoding.values import id_number
from latchhmm.words import quoted

HOUR, DAY = 3600, 86400
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0.


class Source(NamedTuple):
    """A column's "number", or its "category" as a position in a list; whether that is "among"
    some; its "identity", which is equal where the values are; or the local "hour" or "weekday",
    counted from `start`."""

    form: Literal["number", "category", "among", "identity", "hour", "weekday"]
    column: str = ""
    among: tuple[str, ...] = ()
    start: int = 0

    def read(self, events: Events, categories: Sequence[str]) -> np.ndarray:
        """(events,), with NaN for what is unknown."""
        if self.form == "hour":
            return _remainder(_local_times(events) - self.start * HOUR, DAY) / HOUR
        if self.form == "weekday":
            days = np.floor(_local_times(events) / DAY)
            return _remainder(days + EPOCH_WEEKDAY - self.start, 7)
        column = self._column(events)
        if column.categories is None:
            return column.values
        if self.form == "category":
            return column.recode(categories)
        if self.form == "among":
            table = [float(name in self.among) for name in column.categories]
        elif self.form == "identity":
            table = [id_number(name) for name in column.categories]
        else:
            return column.values  # All are missing.
        positions = np.nan_to_num(column.values, nan=-1).astype(np.int64)
        return np.array([*table, np.nan])[positions]

    def _column(self, events: Events) -> Column:
        column = events.columns.get(self.column)
        if column is None:
            raise InputError(
                f"this model tests the column {quoted(self.column)}, and the data does not bring "
                "it. Read it with read_events(..., like=model)"
            )
        has_text = column.categories is not None
        is_unlike = self.form != "identity" and has_text != (self.form != "number")
        if is_unlike and not np.isnan(column.values).all():
            raise InputError(
                f"column {quoted(self.column)} holds {'text' if has_text else 'numbers'}, unlike "
                "in training. Read it with read_events(..., like=model)"
            )
        return column


def _remainder(numbers: np.ndarray, period: int) -> np.ndarray:
    """As the SQL has it. NumPy's own % of floats is slower."""
    return numbers - np.floor(numbers / period) * period


def _local_times(events: Events) -> np.ndarray:
    assert events.times is not None
    if UTC_OFFSET not in events.columns:
        return events.times
    return events.times + np.nan_to_num(events.columns[UTC_OFFSET].values)
