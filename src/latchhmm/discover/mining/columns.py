"""Invariants of a log's other columns: usual values, and matching ids."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Column
from latchhmm.discover.invariants.base import SIDES
from latchhmm.discover.invariants.values import InRange, SameId, UsualCategory
from latchhmm.discover.mining import tails
from latchhmm.discover.mining.occurrences import LEAST_CASES, Occurrences
from latchhmm.discover.mining.proposal import MOST_BROKEN, Proposal
from latchhmm.errors import warn
from latchhmm.words import quoted

_MOST_PAIRS = 300  # of a column and an event
_MOST_USUAL = 12  # categories of one event
_USUAL = 0.01  # A category is usual for an event if this share of its cases have it.
_MOST_ID_STEPS = 2000  # of one event, by which its earlier match is chosen
_MOST_NAMED = 3  # usual categories, in the short list
_MOST_VALUES = 50_000  # of a column, by which its kind is judged
_NAMES_A_LABEL = re.compile(
    r"label|anomal|outlier|fraud|attack|malicious|ground.?truth|verdict"
    r"|^(is.?)?(ab)?normal$|^target$|^y$",
    re.IGNORECASE,
)


def of_columns(seen: Occurrences, id_columns: Collection[str]) -> Iterator[Proposal]:
    for name, column in seen.events.columns.items():
        if _NAMES_A_LABEL.search(name):
            warn(f"column {quoted(name)} is named like a label, so nothing is learnt from it")
        elif name != UTC_OFFSET:
            yield from _of_column(seen, name, column, name in id_columns)


def _of_column(seen: Occurrences, name: str, column: Column, has_ids: bool) -> Iterator[Proposal]:
    filled = np.flatnonzero(~np.isnan(column.values))
    n_varying = int(seen.events.varying(name).sum())
    n_repeating = int(np.sum(np.bincount(seen.owners[filled]) > 1))
    is_attribute = n_varying < MOST_BROKEN * n_repeating
    is_id = has_ids or len(column.categories or ()) > _MOST_USUAL
    if is_id and is_attribute and n_repeating >= LEAST_CASES:
        # With no exception, it is just how an export repeats what is known of the case.
        interest = n_repeating / len(seen.events) / 4 if n_varying else 0.0
        yield Proposal(SameId(column=name, cases=n_repeating), n_repeating, interest=interest)

    # The class that a case is in throughout, such as its region or its label, is no behaviour.
    if has_ids or column.categories is not None:
        if not is_attribute:
            yield from _of_categories(seen, name, column, is_id)
        return
    n_values = len(np.unique(column.values[filled[:: len(filled) // _MOST_VALUES + 1]]))
    if is_attribute and n_values > _MOST_USUAL:
        codes = np.unique(seen.events.codes[filled]).tolist()
        yield from _in_range(seen, name, tuple(codes) if len(codes) == 1 else (), filled)
    elif not is_attribute and n_values > 2:  # A flag has no range.
        for events, steps in _filled_steps(seen, column):
            yield from _in_range(seen, name, events, steps)


def _filled_steps(seen: Occurrences, column: Column) -> list[tuple[tuple[int, ...], np.ndarray]]:
    """For the events that most often have a value in the column."""
    found = [((code,), s[~np.isnan(column.values[s])]) for code, s in seen.steps.items()]
    found.sort(key=lambda pair: -len(pair[1]))
    enough = (pair for pair in found if len(pair[1]) >= LEAST_CASES)
    return list(islice(enough, max(_MOST_PAIRS // len(seen.events.columns), 3)))


def _in_range(
    seen: Occurrences, name: str, events: tuple[int, ...], steps: np.ndarray
) -> Iterator[Proposal]:
    numbers = seen.events.columns[name].values[steps]
    for side, sign in SIDES:
        extremes = seen.largest_in_case(steps, sign * numbers)
        if len(extremes) < LEAST_CASES:
            return
        median, spread = tails.median_and_spread(extremes)
        spread = spread or max(abs(median), float(extremes.std())) or 1.0
        if not 1e-100 < spread < 1e100:
            continue
        distances = (tails.NEAR[-1], *tails.FAR)
        for limit in tails.upper_limits(median, spread, len(extremes), distances):
            in_range = InRange(
                events=events,
                column=name,
                side=side,
                limit=sign * tails.rounded_up(limit.value, limit.value - median),
                usual=sign * median,
                cases=len(extremes),
            )
            is_plain = sign < 0 and in_range.limit < 0 <= numbers.min()  # Nobody doubted it.
            is_telling = not is_plain and tails.is_informative(limit.value, extremes)
            interest = len(extremes) / len(seen.events) / 4 if is_telling else 0.0
            yield Proposal(in_range, limit.stake, limit.ceiling, interest)


def _of_categories(seen: Occurrences, name: str, column: Column, is_id: bool) -> Iterator[Proposal]:
    places = _filled_steps(seen, column)
    known = column.values[~np.isnan(column.values)]
    totals = None if column.categories is None else np.bincount(known.astype(np.int64))
    for (code,), steps in places:
        usual = None if totals is None else _usual_categories(seen, name, code, steps, totals)
        if usual is not None:
            yield usual
        elif is_id:
            others = [other for (other,), _ in places]
            yield from _same_id(seen, name, column, code, steps, others)


def _usual_categories(
    seen: Occurrences, name: str, code: int, steps: np.ndarray, totals: np.ndarray
) -> Proposal | None:
    """`totals` counts each category over all events."""
    column, n_categories = seen.events.columns[name], len(totals)
    assert column.categories is not None
    pairs = np.unique(seen.owners[steps] * n_categories + column.values[steps].astype(np.int64))
    cases = np.bincount(pairs % n_categories, minlength=n_categories)
    n = len(np.unique(pairs // n_categories))
    ranked = np.argsort(-cases, kind="stable")
    usual = ranked[cases[ranked] >= max(_USUAL * n, 2)]
    is_short_list = 0 < len(usual) <= _MOST_USUAL
    if n < LEAST_CASES or not is_short_list or cases.sum() - cases[usual].sum() > MOST_BROKEN * n:
        return None
    ruled_out = 1 - totals[usual].sum() / totals.sum()
    names = tuple(column.categories[position] for position in usual)
    invariant = UsualCategory(event=code, column=name, usual=names, cases=n)
    interest = float(ruled_out) * n / len(seen.events) / len(usual)
    return Proposal(invariant, n, interest=interest if len(usual) <= _MOST_NAMED else 0.0)


def _same_id(
    seen: Occurrences, name: str, column: Column, code: int, steps: np.ndarray, others: list[int]
) -> Iterator[Proposal]:
    """With the earlier event whose id it most often has, if it nearly always does."""

    def earlier_ids(other: int, steps: np.ndarray) -> np.ndarray:
        own = seen.steps[other]
        latest = seen.latest_of(own[~np.isnan(column.values[own])], steps)
        return np.where(latest >= 0, column.values[latest], np.nan)

    some = steps[:: len(steps) // _MOST_ID_STEPS + 1]
    matches = {}
    for other in others:
        ids = earlier_ids(other, some)
        n_same = np.count_nonzero(ids == column.values[some])
        if n_same > (1 - MOST_BROKEN) * np.count_nonzero(~np.isnan(ids)):
            matches[other] = n_same
    if not matches:
        return
    since = max(matches, key=matches.__getitem__)
    n = len(np.unique(seen.owners[steps[~np.isnan(earlier_ids(since, steps))]]))
    if n >= LEAST_CASES:
        same = SameId(column=name, events=(code,), since=since, cases=n)
        yield Proposal(same, n, interest=n / len(seen.events))
