"""Cutting a stream that never ends, such as a host's log, into cases."""

from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.reading.assembling.cases import NothingLeftError, Timeline, changes, run_ends
from latchhmm.reading.decoding.marks import END, IGNORED, OUTCOME, PLAIN
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.seconds import time_text
from latchhmm.words import Remarks, Tally


class Incidents(NamedTuple):
    stream: np.ndarray
    seconds: np.ndarray
    mark: int


def case_name(stream: str, start: str, repeat: int) -> str:
    """`repeat` counts, from 1, the stream's cases that start at this very time."""
    return f"{stream} {start}".lstrip() + (f" #{repeat}" if repeat > 1 else "")


def with_incidents(timeline: Timeline, incidents: Incidents) -> Timeline:
    """An incident comes before the events of its own instant, which may well describe it."""
    assert timeline.seconds is not None
    count = len(incidents.stream)
    stream = np.concatenate([incidents.stream, timeline.case])
    seconds = np.concatenate([incidents.seconds, timeline.seconds])
    rows = np.concatenate([np.full(count, ABSENT), timeline.rows])
    marks = np.concatenate([np.full(count, incidents.mark), timeline.marks])
    return Timeline(rows, stream, marks, seconds).take(np.lexsort((seconds, stream)))


def with_outcomes_as_inputs(timeline: Timeline) -> Timeline:
    """Each outcome line is followed by itself as a plain event."""
    is_line = (timeline.marks >= OUTCOME) & (timeline.rows != ABSENT)
    positions = np.repeat(np.arange(len(is_line)), is_line + 1)
    doubled = timeline.take(positions)
    return doubled._replace(marks=np.where(changes(positions), doubled.marks, PLAIN))


def split_streams(
    timeline: Timeline, streams: list[str], schema: LogSchema, dated: bool, remarks: Remarks
) -> tuple[Timeline, list[str], np.ndarray]:
    """The cases, their names, and which are the last of their streams. A case starts with a stream,
    after an ending or a gap, and when its window has passed."""
    timeline = timeline.take(timeline.marks != IGNORED)
    if schema.lead is not None:
        timeline = _with_lead(timeline, schema.lead)
    rows, stream, marks, seconds = timeline
    assert seconds is not None
    starts = changes(stream)
    starts[1:] |= marks[:-1] >= END
    if schema.gap is not None:
        starts[1:] |= np.diff(seconds) > schema.gap
    if schema.window is not None:
        _start_windows(starts, seconds, schema.window)

    # An ending that starts a case has nothing before it to learn from.
    alone = starts & (marks != PLAIN)
    n_alone = int(np.sum(alone & (marks >= OUTCOME)))
    if n_alone and not schema.forecasts_streams:
        remarks.notes.append(Tally(n_alone, "outcome", "with no events before left out"))
    is_last = run_ends(stream[starts])[~alone[starts]]
    starts &= ~alone
    if not starts.any():
        raise NothingLeftError(
            "no events are left to make cases from: check --outcome, --lead, --ignore"
        )
    names, repeats = [], Counter[tuple[int, str]]()
    for code, start in zip(stream[starts].tolist(), seconds[starts].tolist(), strict=True):
        text = time_text(start, dated)
        repeats[code, text] += 1
        names.append(case_name(streams[code], text, repeats[code, text]))
    return Timeline(rows, np.cumsum(starts) - 1, marks, seconds).take(~alone), names, is_last


def _with_lead(timeline: Timeline, lead: float) -> Timeline:
    """Drop what comes within `lead` of an outcome, and move the outcome back to match."""
    rows, stream, marks, seconds = timeline
    assert seconds is not None
    outcomes = np.flatnonzero(marks >= OUTCOME)
    if not len(outcomes):
        return timeline
    following = outcomes[
        np.searchsorted(outcomes, np.arange(len(rows))).clip(max=len(outcomes) - 1)
    ]
    too_close = (np.arange(len(rows)) < following) & (stream == stream[following])
    too_close &= seconds > seconds[following] - lead
    moved = np.where(marks >= OUTCOME, seconds - lead, seconds)
    return Timeline(rows, stream, marks, moved).take(~too_close)


def _start_windows(starts: np.ndarray, seconds: np.ndarray, window: float) -> None:
    firsts = np.flatnonzero(starts)
    ends = np.append(firsts[1:], len(starts))[: len(firsts)]
    too_long = seconds[ends - 1] >= seconds[firsts] + window
    times = seconds.tolist()
    for at, end in zip(firsts[too_long].tolist(), ends[too_long].tolist(), strict=True):
        while (at := bisect_left(times, times[at] + window, at + 1, end)) < end:
            starts[at] = True
