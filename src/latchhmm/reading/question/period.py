"""When an export was taken, and whether any case was running then."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from latchhmm.errors import InputError
from latchhmm.reading.assembling.cases import Timeline, changes, run_ends
from latchhmm.reading.decoding.marks import END, OUTCOME
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.clock import seconds_of
from latchhmm.reading.times.seconds import DAY, time_text
from latchhmm.words import Remarks, counted

# Stray dates are few, and lie past a gap. That is a share of the time before it, within bounds
# that a long weekend stays under and a mistyped year exceeds. A brief log needs less.
MOST_STRAYS, ROWS_FOR_A_STRAY = 1000, 50
GAP_SHARE, GAP_BOUNDS, GAP_OF_A_BRIEF_LOG = 0.05, (5 * DAY, 90 * DAY), 10
_MOST_MISSING, _MOST_MISSING_SHARE = 5, 0.02  # running cases, that chance may have kept out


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
    """The log's first time, and that of the export: as given, or its last that is no stray date."""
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


def has_own_clocks(timeline: Timeline, span: tuple[float, float], is_dated: bool) -> bool:
    """Whether times count from each case's own start, so that the log has no common "now"."""
    starts = times_in(timeline)[timeline.firsts]
    is_calendar = is_dated and span[1] - span[0] >= DAY
    return not is_calendar and len(starts) > 1 and bool(np.mean(starts == span[0]) >= 0.9)


def closing_events(timeline: Timeline, schema: LogSchema) -> np.ndarray:
    """(events,) bool: an --end, or an outcome that does not recur."""
    return timeline.marks == END if schema.recurring else timeline.marks >= END


def is_complete(timeline: Timeline, schema: LogSchema, span: tuple[float, float]) -> bool:
    """With no --end, the sign is that cases stopped starting long ago, and have died down."""
    first, as_of = span
    if schema.end:
        stops = closing_events(timeline, schema)
        if len(np.unique(timeline.case[stops])) < len(timeline.firsts):
            return False
        ends = times_in(timeline)[stops][changes(timeline.case[stops])]
        return not _lacks_running_cases(times_in(timeline)[timeline.firsts], ends, as_of)
    is_ending = timeline.marks >= OUTCOME if schema.outcome else run_ends(timeline.case)
    starts, ends = times_in(timeline)[timeline.firsts], times_in(timeline)[is_ending]
    if schema.recurring or not len(ends) or starts.max() > (first + as_of) / 2:
        return False
    return bool(np.mean(ends > as_of - (as_of - first) / 10) < 0.02)


def _lacks_running_cases(starts: np.ndarray, ends: np.ndarray, as_of: float) -> bool:
    """Whether only closed cases were exported, so that of the recent ones only the quick are there.
    The sign is that many would still be running, had they taken as long as the others."""
    n_shorter = np.searchsorted(np.sort(ends - starts), as_of - starts, "right")
    n_missing = np.sum(1 - n_shorter / len(starts))
    return bool(n_missing > max(_MOST_MISSING, _MOST_MISSING_SHARE * len(starts)))


def times_in(timeline: Timeline) -> np.ndarray:
    assert timeline.seconds is not None
    return timeline.seconds
