"""Putting each case's events in order, and cutting the case where it ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.reading.decoding.marks import END, OUTCOME, PLAIN
from latchhmm.reading.times.seconds import Times
from latchhmm.words import quoted


class NothingLeftError(InputError):
    """The rows were readable, but the options leave no case."""


class Timeline(NamedTuple):
    """Events case after case, in order of time. Each of the cases has at least one."""

    rows: np.ndarray  # ABSENT for an incident, which has no row
    case: np.ndarray  # ascending from 0
    marks: np.ndarray
    seconds: np.ndarray | None

    def take(self, which: np.ndarray) -> "Timeline":
        seconds = None if self.seconds is None else self.seconds[which]
        return Timeline(self.rows[which], self.case[which], self.marks[which], seconds)

    @property
    def firsts(self) -> np.ndarray:
        """(cases,): the position of each case's first event."""
        return np.flatnonzero(changes(self.case))


class Cut(NamedTuple):
    kept: np.ndarray  # (events,) bool
    ending: np.ndarray  # (cases,) the mark that ended the case, or PLAIN
    lasts: np.ndarray  # (cases,) the position of that mark, or else of the last event


def changes(values: np.ndarray) -> np.ndarray:
    """True at the first value, and wherever a value differs from the one before."""
    return np.concatenate([np.ones(min(len(values), 1), bool), values[1:] != values[:-1]])


def run_ends(values: np.ndarray) -> np.ndarray:
    """True at the last value, and wherever a value differs from the one after."""
    return np.roll(changes(values), -1)


def chronological(
    case: np.ndarray,
    readings: Sequence[Times],
    ties: Sequence[np.ndarray],
    column: str,
    measures_time: bool,
) -> np.ndarray:
    """Positions in order of case, then time, `ties` and file. Every reading must agree on them."""
    if not readings:
        return _sorting([case, *ties])
    order = _sorting([case, readings[0].seconds, readings[0].remainder, *ties])
    within = ~changes(case[order])[1:]
    for rival in readings[1:]:
        effect = None
        if not np.array_equal(order, _sorting([case, rival.seconds, rival.remainder, *ties])):
            effect = "the order of events"
        elif measures_time and np.diff((rival.seconds - readings[0].seconds)[order])[within].any():
            effect = "how far apart events are"
        if effect:
            raise ambiguous_dates(column, readings, effect)
    return order


def ambiguous_dates(column: str, readings: Sequence[Times], effect: str) -> InputError:
    styles = " or ".join(str(reading.style) for reading in readings)
    return InputError(
        f"the dates in column {quoted(column)} could be {styles.replace('-', ' ')}, which "
        f"changes {effect}. Give --time-format {styles}"
    )


def _sorting(keys: list[np.ndarray]) -> np.ndarray:
    """A stable sort by case and then by the other keys. Most files need the first at most."""
    order = np.arange(len(keys[0]))
    if not _are_sorted(keys[:1]):
        # With its row in the lower half each number is unique, so the fastest sort is stable.
        order = np.sort(keys[0].astype(np.int64) << 32 | order) & 0xFFFFFFFF
        keys = [key[order] for key in keys]
    if _are_sorted(keys):
        return order
    frame = pl.DataFrame({str(i): values for i, values in enumerate(keys)})
    return order[frame.select(pl.arg_sort_by(frame.columns, maintain_order=True))["0"].to_numpy()]


def _are_sorted(keys: list[np.ndarray]) -> bool:
    tied = np.ones(max(len(keys[0]) - 1, 0), bool)
    for key in keys:
        if (tied & ~(key[1:] >= key[:-1])).any():
            return False
        tied &= key[1:] == key[:-1]
    return True


def cut_cases(timeline: Timeline, lead: float | None) -> Cut:
    """Keep the plain events before a case's first ending, less the `lead` before an outcome."""
    firsts = timeline.firsts
    lasts = np.append(firsts[1:], len(timeline.case)) - 1
    ending = np.full(len(firsts), PLAIN)
    kept = timeline.marks == PLAIN
    if len(stops := np.flatnonzero(timeline.marks >= END)):
        stops = stops[changes(timeline.case[stops])]
        lasts[timeline.case[stops]] = stops
        ending[timeline.case[stops]] = timeline.marks[stops]
        kept &= np.arange(len(kept)) <= lasts[timeline.case]
    if lead is not None and timeline.seconds is not None:
        latest = np.where(ending >= OUTCOME, timeline.seconds[lasts] - lead, np.inf)
        kept &= timeline.seconds <= latest[timeline.case]
    return Cut(kept, ending, lasts)


def until_first(case: np.ndarray, is_stop: np.ndarray) -> np.ndarray:
    """Marks each case's events up to and with its first stop."""
    before = np.cumsum(is_stop) - is_stop
    return before == np.maximum.accumulate(np.where(changes(case), before, 0))


def one_per_case(timeline: Timeline, codes: np.ndarray, *, last: bool) -> tuple[np.ndarray, ...]:
    """For each case, the first or last of the rows' codes that is not ABSENT, and the cases
    in which the codes differ."""
    values = np.append(codes, ABSENT)[timeline.rows]
    filled = values != ABSENT
    case, values = timeline.case[filled], values[filled]
    is_first = changes(case)
    picked = np.roll(is_first, -1) if last else is_first
    chosen = np.full(timeline.case[-1] + 1, ABSENT, np.int32)
    chosen[case[picked]] = values[picked]
    return chosen, np.unique(case[changes(values) & ~is_first])
