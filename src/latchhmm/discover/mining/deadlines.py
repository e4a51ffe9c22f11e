"""How long a running case may be silent before what it still lacks counts as missing."""

import numpy as np
from msgspec.structs import replace

from latchhmm.data.moments import Moments
from latchhmm.discover.breaches import Breaches, Checker
from latchhmm.discover.mining import tails
from latchhmm.discover.mining.occurrences import Occurrences
from latchhmm.discover.mining.proposal import LEAST_WEIGHT, Proposal

_MOST_SILENCES = 200_000
_LEAST_WAITING = 0.04  # the share of an invariant's cases whose silences can set its deadline
_MOST_OUTLASTING = 0.001  # of those cases


def with_deadlines(
    proposals: list[Proposal], seen: Occurrences, at_end: Breaches
) -> list[Proposal]:
    """A deadline is a silence that cases outlast, and still mend the breach, no more often than
    they break the invariant for good."""
    events, times = seen.events, seen.events.times
    assert times is not None
    waits = np.where(seen.positions[1:] > 0, np.diff(times), 0.0)  # after each event
    steps = _steps_before_silences(seen, waits)
    for_good = at_end.where(seen.is_finished[at_end.moment])
    broken = np.bincount(for_good.rule, minlength=len(proposals))
    waiting = [
        i
        for i, one in enumerate(proposals)
        if one.invariant.needs_end and broken[i] * LEAST_WEIGHT <= one.invariant.cases
    ]
    if not (waiting and len(steps)):
        return proposals

    moments = Moments.after(events, seen.owners[steps], seen.positions[steps].astype(np.int64) + 1)
    rules = [proposals[i].invariant.rule for i in waiting]
    for_a_while = Checker(rules, len(events.symbols)).at(moments)
    by_rule = np.argsort(for_a_while.rule.astype(np.int32), kind="stable")
    edges = np.searchsorted(for_a_while.rule[by_rule], np.arange(1, len(waiting)))
    proposals, longest = list(proposals), float(waits.max())
    for i, own in zip(waiting, np.split(steps[for_a_while.moment[by_rule]], edges), strict=True):
        invariant = proposals[i].invariant
        mended = own[~np.isin(seen.owners[own], at_end.moment[at_end.rule == i])]
        silences = np.sort(seen.largest_in_case(mended, waits[mended]))[::-1]
        if len(silences) > _LEAST_WAITING * invariant.cases:
            silence = silences[min(broken[i], int(_MOST_OUTLASTING * len(silences)))]
        else:  # With few silences to go by, only one longer than any in the log will do.
            silence = longest
        deadline = tails.duration_rounded_up(silence, silence)
        proposals[i] = proposals[i]._replace(invariant=replace(invariant, deadline=deadline))
    return proposals


def _steps_before_silences(seen: Occurrences, waits: np.ndarray) -> np.ndarray:
    """Of too many, the longest, which decide most deadlines, and all those of some cases."""
    steps = np.flatnonzero(waits > 0)
    if len(steps) <= _MOST_SILENCES:
        return steps
    share = _MOST_SILENCES / 2 / len(steps)
    is_long = waits[steps] > np.quantile(waits[steps], 1 - share)
    return steps[is_long | (seen.owners[steps] % int(1 / share) == 0)]
