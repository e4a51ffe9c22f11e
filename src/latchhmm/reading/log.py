"""The result of reading: cases, their events in order, and their labels."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from latchhmm.data.events import Events, spans
from latchhmm.errors import InputError
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.timestamps import time_text


@dataclass(frozen=True, eq=False, repr=False)
class EventLog:
    """What `read_events` returns.

    Attributes
    ----------
    cases : the id of each case, in order of first appearance.
    sequences : the events of each case, in order of time.
    labels : the label of each case, or None if the log has none.
    outputs : the output at each step of each case (None where there is none), or None.
    positive : the classes that stand for an outcome, where the options say which.
    times : seconds since 1970 (UTC) for all events, case after case, or None.
    summary : one line on how the data was understood.
    warnings : what may change how to read a result.
    unused : for each column that plays no part, why not.
    """

    cases: list[str]
    coded: Events
    labels: list[Any] | None = None
    coded_outputs: Events | None = None
    positive: list[Any] | None = None
    times: np.ndarray | None = None
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    schema: LogSchema = field(default_factory=LogSchema)
    is_dated: bool = True  # False where times are plain numbers
    starts: np.ndarray | None = None  # (readings, cases): several if dates could be either way
    unused: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cases)

    def __repr__(self) -> str:
        return f"<EventLog of {len(self):,} cases and {len(self.coded.codes):,} events>"

    @cached_property
    def sequences(self) -> list[list[Any]]:
        return list(self.coded)

    @cached_property
    def outputs(self) -> list[list[Any]] | None:
        return None if self.coded_outputs is None else list(self.coded_outputs)

    def time_text(self, seconds: float) -> str:
        """One of `times` as a date (in UTC if the log gave zones), or as the number it was."""
        return time_text(seconds, self.is_dated)

    def take(self, rows: Any) -> "EventLog":
        """The cases at the given positions, or those marked by a boolean array."""
        rows = np.arange(len(self))[rows]
        events, _ = spans(self.coded.offsets[rows], self.coded.lengths[rows])
        return replace(
            self,
            cases=[self.cases[row] for row in rows.tolist()],
            coded=self.coded.take(rows),
            labels=None if self.labels is None else [self.labels[row] for row in rows.tolist()],
            coded_outputs=None if self.coded_outputs is None else self.coded_outputs.take(rows),
            times=None if self.times is None else self.times[events],
            starts=None if self.starts is None else self.starts[:, rows],
        )

    def latest(self, fraction: float) -> np.ndarray:
        """Mark the given share of the cases: those that start last."""
        if not 0 < fraction < 1:
            raise InputError(f"the share of latest cases must lie between 0 and 1, not {fraction}")
        if self.starts is None:
            raise InputError("a split by time needs times: name their column with --time")
        count = min(max(round(fraction * len(self)), 1), len(self) - 1)
        order = np.argsort(np.nan_to_num(self.starts, nan=-np.inf), axis=1, kind="stable")
        marks = np.zeros(order.shape, bool)
        np.put_along_axis(marks, order[:, len(self) - count :], True, axis=1)
        if (marks != marks[0]).any():
            raise InputError(
                f"the dates in column {self.schema.time[0]!r} could be day first or month first, "
                "which changes the latest cases. Give --time-format day-first or month-first"
            )
        return marks[0]
