"""Columns that were filled in once the answer was known, as they look at the moments learnt from.

No honest column is nearly always right from a case's first moment. An event may be, so a column
that only says which event came is not accused.
"""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Column
from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.leaks import Leak
from latchhmm.reading.decoding.columns import find_column

_MOST_MOMENTS = 100_000
_FEWEST_CASES = 10  # on each side, for a match with the answer not to be chance
_MOST_CLASSES = 10
_MOST_WRONG = 0.01  # of the smaller side, for a column that settles the class
_LEAST_KNOWN = 0.5  # of the cases of each side
# A column that only one class has: the share of the exceptions that chance would give, the number
# that it must give, and the share of the class that must have it.
_MOST_EXCEPTIONS, _FEWEST_EXPECTED = 0.015, 20
_LEAST_COVERED, _NEARLY_ALL = 0.3, 0.9
# The rank correlation at which a column is the target in another unit. A time is often rounded.
_IN_STEP, _TIME_IN_STEP = 0.999, 0.99


def without_leaky_columns(
    examples: Examples, insisted: Iterable[str] = ()
) -> tuple[Examples, list[Leak]]:
    """`insisted` are the names that --use gave."""
    found = leaky_columns(examples, insisted)
    return without_columns(examples, found), found


def leaky_columns(examples: Examples, insisted: Iterable[str] = ()) -> list[Leak]:
    columns, question = examples.events.columns, examples.question
    spared = {UTC_OFFSET, *question.id_columns}
    spared |= {find_column(name, list(columns)) or name for name in insisted}
    judge, found = _Judge(examples), []
    for name, column in columns.items():
        if name not in spared and (share := judge.given_away(column)):
            cure = f"If it is known in time, give --use {shlex.quote(name)}"
            found.append(Leak("column", [name], share, len(judge.firsts), cure))
    return found


def without_columns(examples: Examples, leaks: list[Leak]) -> Examples:
    if not leaks:
        return examples
    names = {name for leak in leaks for name in leak.names}
    kept = {name: one for name, one in examples.events.columns.items() if name not in names}
    events = replace(examples.events, columns=kept)
    return examples.with_events(events)


class _Judge:
    def __init__(self, examples: Examples) -> None:
        self._examples, self._moments = examples, examples.moments
        self._is_stream = examples.question.judged == "stream" or examples.question.recurs

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first moment of each case."""
        return np.flatnonzero(np.diff(self._moments.case, prepend=-1))

    @cached_property
    def _rows(self) -> np.ndarray:
        """Moments at which a value has just been written."""
        rows = np.flatnonzero(self._moments.is_at_event & (self._moments.seen > 0))
        return rows[:: len(rows) // _MOST_MOMENTS + 1]

    def given_away(self, column: Column) -> float:
        """The share of the cases, or of the moments, in which it tells the answer; else 0."""
        examples, is_category = self._examples, column.categories is not None
        values = self._latest(column.values)
        share = 0.0 if is_category else self._as_number(values)
        if share or not examples.classes:
            return share
        for y in np.argsort(-np.bincount(examples.targets))[:_MOST_CLASSES].tolist():
            if share := self._as_class(column, values, examples.targets == y):
                break
        return share

    def _latest(self, values: np.ndarray) -> np.ndarray:
        """(moments,): the last value that each has seen, or NaN."""
        moments, known = self._moments, np.flatnonzero(~np.isnan(values))
        starts = moments.events.offsets[moments.case]
        latest = np.append(known, -1)[np.searchsorted(known, starts + moments.seen) - 1]
        return np.append(values, np.nan)[np.where(latest >= starts, latest, -1)]

    def _as_number(self, values: np.ndarray) -> float:
        """Whether it is the number to predict or the time to the outcome, or the whole duration."""
        examples, moments, rows = self._examples, self._moments, self._rows
        answers = examples.seconds_left if examples.classes else examples.targets
        if answers is None:
            return 0.0
        is_time = bool(examples.classes) or examples.question.is_duration
        options = [answers[rows]]
        if is_time and moments.now is not None and moments.events.times is not None:
            starts = moments.events.times[moments.events.offsets[moments.case[rows]]]
            options.append(answers[rows] + moments.now[rows] - starts)
        values = values[rows]
        is_asked = ~np.isnan(options[0])
        if not examples.classes and examples.question.horizon:  # Longer times are cut there.
            is_asked &= options[0] < examples.question.horizon
        is_used = is_asked & ~np.isnan(values) & (values != _filler(values))
        n_cases = len(np.unique(moments.case[rows[is_used]]))
        if n_cases < 2 * _FEWEST_CASES or is_used.sum() < _LEAST_KNOWN * is_asked.sum():
            return 0.0
        likeness = max(abs(_rank_correlation(values[is_used], one[is_used])) for one in options)
        is_in_step = likeness >= (_TIME_IN_STEP if is_time else _IN_STEP)
        return float(is_used.sum() / is_asked.sum()) if is_in_step else 0.0

    def _as_class(self, column: Column, values: np.ndarray, members: np.ndarray) -> float:
        moments, firsts, is_category = self._moments, self.firsts, column.categories is not None
        events = moments.events
        if self._is_stream:
            rows, members = self._rows, members[self._rows]
        else:  # Under a horizon, only a case's later moments have its outcome.
            rows, members = firsts, np.logical_or.reduceat(members, firsts)
        starts = np.minimum(events.offsets[moments.case[rows]], len(events.codes) - 1)
        lasts = np.maximum(starts + moments.seen[rows] - 1, 0)

        share = _settled(values[rows], members, is_category)
        if not share and not self._is_stream:
            # What a later event brings may be an honest sign, however sure.
            share = _filled_for_one_side(column.values[starts], members, is_category)
        if not share:
            return 0.0
        carriers = self._latest(np.where(np.isnan(column.values), np.nan, events.codes))[rows]
        codes = events.codes[starts].astype(float), events.codes[lasts].astype(float), carriers
        is_told_by_events = any(_settled(one, members, is_category=True) for one in codes)
        return 0.0 if is_told_by_events else share


def _filler(values: np.ndarray) -> float:
    """The value that stands for none, such as 0, if many rows have one and the same."""
    known, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_filler = len(known) > 2 * _FEWEST_CASES and counts.max() > 0.02 * len(values)
    return float(known[counts.argmax()]) if is_filler else np.nan


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    def ranks(values: np.ndarray) -> np.ndarray:
        position = dense(values)
        sizes = np.bincount(position)
        return (np.cumsum(sizes) - sizes / 2)[position] - len(values) / 2

    x, y = ranks(one), ranks(other)
    return float(x @ y / max(np.sqrt((x @ x) * (y @ y)), 1e-12))


def _settled(values: np.ndarray, members: np.ndarray, is_category: bool) -> float:
    """The share of the rows that have a value, if a threshold or some categories pick out the
    members among them."""
    is_known = ~np.isnan(values)
    position = dense(values[is_known])
    inside = np.bincount(position, members[is_known])
    outside = np.bincount(position, ~members[is_known])
    smaller = min(inside.sum(), outside.sum())
    if smaller < _FEWEST_CASES:
        return 0.0
    if min(inside.sum() / members.sum(), outside.sum() / (~members).sum()) < _LEAST_KNOWN:
        return 0.0
    if is_category:  # Enough categories would fit any answers.
        wrong = np.minimum(inside, outside).sum() if len(inside) <= smaller / 2 else smaller
    else:
        if_above = np.cumsum(inside - outside) + outside.sum()
        wrong = min(if_above.min(), is_known.sum() - if_above.max())
    return float((is_known.sum() - wrong) / len(values)) if wrong <= _MOST_WRONG * smaller else 0.0


def _filled_for_one_side(values: np.ndarray, members: np.ndarray, is_category: bool) -> float:
    """The share of the rows that it gets right, if all but the members have one and the same
    value, or none, as with the amount of a refund."""
    if members.all() or not members.any():
        return 0.0
    position = dense(np.nan_to_num(values, nan=np.inf))
    usual = np.bincount(position[~members]).argmax()
    is_filled = position != usual
    expected = is_filled.sum() * (~members).mean()
    if expected < _FEWEST_EXPECTED or (is_filled & ~members).sum() > _MOST_EXCEPTIONS * expected:
        return 0.0
    # One kind of case may well never have the outcome, or always. A blank is another matter.
    blank = values[position == usual][0]
    is_blank = np.isnan(blank) or (blank <= 0 and not is_category)
    is_suspect = is_blank and members.mean() <= 0.5
    is_leak = is_filled[members].mean() >= (_LEAST_COVERED if is_suspect else _NEARLY_ALL)
    return float((is_filled == members).mean()) if is_leak else 0.0
