"""When an export was taken: as given, or else at its last time that is no stray date."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from latchhmm.errors import InputError
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import seconds_of
from latchhmm.reading.times.seconds import DAY, time_text
from latchhmm.words import Remarks, counted

# Stray dates are few, and lie past a gap. That is a share of the time before it, within bounds
# that a long weekend stays under and a mistyped year exceeds. A brief log needs less.
MOST_STRAYS, ROWS_FOR_A_STRAY = 1000, 50
GAP_SHARE, GAP_BOUNDS, GAP_OF_A_BRIEF_LOG = 0.05, (5 * DAY, 90 * DAY), 10


class Extent(NamedTuple):
    """What it takes to find a log's end. The parts of a folder each give one."""

    n_rows: int
    first: float
    latest: list[float]  # descending

    @classmethod
    def of(cls, seconds: np.ndarray) -> Self:
        n_earlier = max(len(seconds) - MOST_STRAYS - 1, 0)
        latest = np.sort(np.partition(seconds, n_earlier)[n_earlier:])[::-1]
        return cls(len(seconds), float(seconds.min()), latest.tolist())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        latest = sorted((time for part in parts for time in part.latest), reverse=True)
        first = min(part.first for part in parts)
        return cls(sum(part.n_rows for part in parts), first, latest[: MOST_STRAYS + 1])

    @property
    def n_strays(self) -> int:
        latest = np.array(self.latest[: self.n_rows // ROWS_FOR_A_STRAY + 1])
        before = latest[1:] - self.first
        longest = np.minimum(np.clip(GAP_SHARE * before, *GAP_BOUNDS), GAP_OF_A_BRIEF_LOG * before)
        is_past_gap = (latest[:-1] - latest[1:] > longest) & (before > 0)
        return int(np.flatnonzero(is_past_gap).max(initial=-1)) + 1


def given_time(as_of: Any, schema: LogSchema) -> float:
    try:
        return seconds_of(as_of, schema)
    except InputError as error:
        raise InputError(f"--as-of: {error}") from None


def span_of(
    extent: Extent, as_of: Any, schema: LogSchema, is_dated: bool, remarks: Remarks
) -> tuple[float, float]:
    """The log's first time, and the time of the export."""
    if as_of is not None:
        if (seconds := given_time(as_of, schema)) < extent.first:
            raise InputError(
                f"--as-of {time_text(seconds, is_dated)} is before the log's first event, "
                f"at {time_text(extent.first, is_dated)}"
            )
        return extent.first, seconds
    end = extent.latest[n_strays := extent.n_strays]
    if n_strays and (schema.forecasts or schema.slower_than or schema.at_age):
        remarks.warnings.append(
            f"the log is taken to end at {time_text(end, is_dated)}, apart from "
            f"{counted(n_strays, 'stray date')} up to {time_text(extent.latest[0], is_dated)}. "
            "If it was exported later, give --as-of"
        )
    return extent.first, end
