"""Invariants of the time that a step, or a whole case, takes."""

from collections.abc import Iterator

import numpy as np

from latchhmm.discover.invariants.values import Takes
from latchhmm.discover.mining import tails
from latchhmm.discover.mining.occurrences import LEAST_CASES, NEVER, Occurrences
from latchhmm.discover.mining.proposal import MOST_BROKEN, Proposal

_TOO_SOON = 10  # times sooner than the soonest hundredth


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
    if events and since is None:  # The time since whatever came before says little.
        interest = 0.0
    for limit in tails.upper_limits(median, spread, len(seconds)):
        value = tails.duration_rounded_up(limit.value, limit.value - median)
        share = min(value / usual_length, 1.0)
        takes = Takes(
            events=events, since=since, side=">", limit=value, usual=median, cases=len(seconds)
        )
        # Of two steps, the one that varies less says more.
        tightness = median / value + 0.01 if tails.is_informative(value, seconds) else 0.0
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
        yield Proposal(takes, share * len(seconds), share * tails.ceiling_at(_TOO_SOON))
