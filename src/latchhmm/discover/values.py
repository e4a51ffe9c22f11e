"""Invariants of the time that a step takes, of usual values, and of matching ids."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from latchhmm.data.events import UTC_OFFSET, Column
from latchhmm.discover import tails
from latchhmm.discover.invariants import InRange, Proposal, SameId, Takes, UsualCategory
from latchhmm.discover.occurrences import LEAST_CASES, NEVER, Occurrences
from latchhmm.discover.order import MOST_BROKEN

_MOST_PAIRS = 300  # of a column and an event
_MOST_USUAL = 12  # categories of one event
_USUAL = 0.01  # A category is usual for an event if this share of its cases have it.
_MOST_ID_STEPS = 2000  # of one event, by which its earlier match is chosen
_TOO_SOON = 10  # times sooner than the soonest hundredth
_NAMES_A_VERDICT = re.compile(
    r"label|anomal|outlier|fraud|attack|malicious|ground.?truth|^(is.?)?(ab)?normal$|^target$|^y$",
    re.IGNORECASE,
)


def of_times(seen: Occurrences) -> Iterator[Proposal]:
    """A limit counts by the share of a usual case's time that it stands for, so that jitter in the
    quickest steps does not drown a delay that the case would feel."""
    events, times = seen.events, seen.events.times
    is_measured = seen.is_finished & (events.lengths > 1)
    if times is None or is_measured.sum() < LEAST_CASES:
        return
    lengths = times[events.offsets[1:][is_measured] - 1] - times[events.offsets[:-1][is_measured]]
    if not lengths.any():
        return
    usual_length = float(np.median(lengths) or lengths.mean())
    yield from _too_slow(seen, lengths, (), None, usual_length)
    for column, (code, steps) in enumerate(seen.steps.items()):
        since = _step_before(seen, column)
        starts = steps - 1 if since is None else seen.latest_of(seen.steps[since], steps)
        has_start = starts >= steps - seen.positions[steps]
        steps, seconds = steps[has_start], (times[steps] - times[starts])[has_start].round(6)
        longest = seen.largest_in_case(steps, seconds)
        if len(longest) >= LEAST_CASES:
            yield from _too_slow(seen, longest, (code,), since, usual_length)
            yield from _too_soon(-seen.largest_in_case(steps, -seconds), code, since, usual_length)


def _step_before(seen: Occurrences, column: int) -> int | None:
    """Of the events that nearly always come before one, the latest."""
    first = seen.first[seen.first[:, column] != NEVER]
    is_before = first < first[:, [column]]
    needed = np.flatnonzero(is_before.mean(axis=0) > 1 - MOST_BROKEN)
    if not len(needed):
        return None
    places = np.where(is_before[:, needed], first[:, needed], 0).sum(axis=0)
    return seen.common[needed[places.argmax()]]


def _too_slow(
    seen: Occurrences,
    seconds: np.ndarray,
    events: tuple[int, ...],
    since: int | None,
    usual_length: float,
) -> Iterator[Proposal]:
    median, spread = tails.median_and_spread(seconds)
    spread = max(spread, median / 10, usual_length / 1000, 1e-5)
    interest = len(seconds) / len(seen.events) * min(median / usual_length + 0.01, 1.0)
    for limit in tails.upper_limits(median, spread, len(seconds)):
        value = tails.duration_rounded_up(limit.value, limit.value - median)
        share = min(value / usual_length, 1.0)
        takes = Takes(
            events=events, since=since, side=">", limit=value, usual=median, cases=len(seconds)
        )
        # Of two steps, the one that varies less says more.
        tightness = median / value + 0.01
        yield Proposal(takes, share * limit.stake, share * limit.ceiling, interest * tightness)


def _too_soon(
    seconds: np.ndarray, event: int, since: int | None, usual_length: float
) -> Iterator[Proposal]:
    soonest, median = np.quantile(seconds, [0.01, 0.5], method="lower").tolist()
    if soonest / _TOO_SOON >= 1e-5:
        limit = tails.duration_rounded_up(soonest / _TOO_SOON, soonest)
        share = min(median / usual_length, 1.0)
        takes = Takes(
            events=(event,), since=since, side="<", limit=limit, usual=median, cases=len(seconds)
        )
        yield Proposal(takes, share * len(seconds), share * _TOO_SOON**2 / (1 - tails.BULK))


def of_columns(seen: Occurrences, id_columns: Collection[str]) -> Iterator[Proposal]:
    for name, column in seen.events.columns.items():
        if name == UTC_OFFSET or _NAMES_A_VERDICT.search(name):
            continue
        filled = np.flatnonzero(~np.isnan(column.values))
        values = column.values[filled]
        is_repeat = np.diff(seen.owners[filled]) == 0
        n_varying = len(np.unique(seen.owners[filled[1:][is_repeat & (np.diff(values) != 0)]]))
        n_repeating = len(np.unique(seen.owners[filled[1:][is_repeat]]))
        is_attribute = n_varying < MOST_BROKEN * n_repeating
        is_id = name in id_columns or len(column.categories or ()) > _MOST_USUAL
        if is_id and is_attribute and n_repeating >= LEAST_CASES:
            interest = n_repeating / len(seen.events) / 4
            yield Proposal(SameId(column=name, cases=n_repeating), n_repeating, interest=interest)
        if name in id_columns or column.categories is not None:
            # What a case is throughout, such as its region or its label, is no behaviour.
            if not is_attribute:
                yield from _of_categories(seen, name, column, is_id)
        elif len(np.unique(values[:100_000])) > 2:  # A flag has no range.
            places = [((), filled)] if is_attribute else _filled_steps(seen, column)
            for events, steps in places:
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
    for side, sign in (">", 1), ("<", -1):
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
                side=side,  # type: ignore[arg-type]
                limit=sign * tails.rounded_up(limit.value, limit.value - median),
                usual=sign * median,
                cases=len(extremes),
            )
            is_plain = sign < 0 and in_range.limit < 0 <= numbers.min()  # Nobody doubted it.
            interest = 0.0 if is_plain else len(extremes) / len(seen.events) / 4
            yield Proposal(in_range, limit.stake, limit.ceiling, interest)


def _of_categories(seen: Occurrences, name: str, column: Column, is_id: bool) -> Iterator[Proposal]:
    places = _filled_steps(seen, column)
    for (code,), steps in places:
        usual = list(_usual_categories(seen, name, column, code, steps))
        yield from usual
        if is_id and not usual:
            others = [other for (other,), _ in places]
            yield from _same_id(seen, name, column, code, steps, others)


def _usual_categories(
    seen: Occurrences, name: str, column: Column, code: int, steps: np.ndarray
) -> Iterator[Proposal]:
    if column.categories is None:
        return
    n_categories = len(column.categories)
    pairs = np.unique(seen.owners[steps] * n_categories + column.values[steps].astype(np.int64))
    cases = np.bincount(pairs % n_categories, minlength=n_categories)
    n = len(np.unique(pairs // n_categories))
    ranked = np.argsort(-cases, kind="stable")
    usual = ranked[cases[ranked] >= max(_USUAL * n, 2)]
    is_short_list = 0 < len(usual) <= _MOST_USUAL
    if n < LEAST_CASES or not is_short_list or cases.sum() - cases[usual].sum() > MOST_BROKEN * n:
        return
    elsewhere = column.values[:: len(column.values) // 20_000 + 1]
    elsewhere = elsewhere[~np.isnan(elsewhere)]
    ruled_out = 1 - np.isin(elsewhere, usual).mean() if len(elsewhere) else 0.0
    names = tuple(column.categories[position] for position in usual)
    invariant = UsualCategory(event=code, column=name, usual=names, cases=n)
    yield Proposal(invariant, n, interest=float(ruled_out) * n / len(seen.events) / len(usual))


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
