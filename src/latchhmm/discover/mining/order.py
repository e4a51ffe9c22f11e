"""Invariants of what comes before what: across any gap, and from one event to the next."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from latchhmm.discover.invariants.order import (
    Followed,
    NotAfter,
    NotFirst,
    NotLast,
    NotNext,
    Preceded,
)
from latchhmm.discover.mining.occurrences import LEAST_CASES, NEVER, Occurrences
from latchhmm.discover.mining.proposal import MOST_BROKEN, Proposal

_LEAST_TRUST = 0.02
_OF_CONCURRENT = 0.1  # Events that come in either order are neighbours by accident.
_OF_THE_OBVIOUS = 0.3  # the interest of coming after what opens a case, or before what closes it
_TIER = 4  # Events that never came next share a rule if their support is within this factor.


def across_gaps(seen: Occurrences) -> Iterator[Proposal]:
    common, n_cases = seen.common, len(seen.events)
    has = seen.counts > 0
    shape = len(common), len(common)
    # Row a and column b: the cases with no b before their first a, with no b after their last a,
    # and with a b after their first a.
    unpreceded, unfollowed, later = (np.zeros(shape, np.int64) for _ in range(3))
    for a in range(len(common)):
        first, last = seen.first[has[:, a]], seen.last[has[:, a]]
        unpreceded[a] = (first >= first[:, [a]]).sum(axis=0)
        later[a] = (last > first[:, [a]]).sum(axis=0)
        last = last[seen.is_finished[has[:, a]]]
        unfollowed[a] = (last <= last[:, [a]]).sum(axis=0)

    having = np.broadcast_to(has.sum(axis=0)[:, None], shape)
    direct = _direct(unpreceded, having)
    for a, b in np.argwhere(direct).tolist():
        n = int(having[a, b])
        is_opening = np.mean(seen.first[:, b] == 0) > 1 - MOST_BROKEN
        interest = n / n_cases * (_OF_THE_OBVIOUS if is_opening else 1.0)
        yield Proposal(Preceded(event=common[a], by=(common[b],), cases=n), n, interest=interest)
    yield from _preceded_by_either(seen, unpreceded)

    last_places = seen.events.lengths[seen.is_finished] - 1
    finished = np.broadcast_to(has[seen.is_finished].sum(axis=0)[:, None], shape)
    for a, b in np.argwhere(_direct(unfollowed, finished)).tolist():
        n = int(finished[a, b])
        followed = Followed(event=common[a], by=(common[b],), cases=n)
        is_closing = np.mean(seen.last[seen.is_finished, b] == last_places) > 1 - MOST_BROKEN
        interest = n / n_cases * (_OF_THE_OBVIOUS if is_closing else 0.9)
        yield Proposal(followed, n, interest=interest)

    both = (has.T.astype(np.float32) @ has.astype(np.float32)).astype(np.int64)
    for a, b in np.argwhere(_direct(later, both)).tolist():
        n = int(both[a, b])
        not_after = NotAfter(event=common[b], other=common[a], cases=n)
        yield Proposal(not_after, n, interest=0.5 * n / n_cases)


def _direct(broken: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The pairs that nearly always hold, less those that follow from two others about as firm."""
    holds = (cases >= LEAST_CASES) & (broken < MOST_BROKEN * cases)
    np.fill_diagonal(holds, False)
    rate = np.where(holds, broken / np.maximum(cases, 1), np.inf)
    direct = holds.copy()
    for a, b in np.argwhere(holds).tolist():
        tolerated = 4 * (broken[a, b] + 1) / cases[a, b]
        is_shown = cases[a] >= cases[a, b] / 2  # The event between must be there to show it.
        between = direct[a] & direct[:, b] & is_shown
        if (between & (np.maximum(rate[a], rate[:, b]) <= tolerated)).any():
            direct[a, b] = False
    return direct


def _preceded_by_either(seen: Occurrences, unpreceded: np.ndarray) -> Iterator[Proposal]:
    """Two alternatives, such as an approval by hand or by the system, of which one must come."""
    common = seen.common
    for a in range(len(common)):
        first = seen.first[seen.first[:, a] != NEVER]
        n = len(first)
        optional = np.flatnonzero(
            (unpreceded[a] >= MOST_BROKEN * n) & (unpreceded[a] <= (1 - MOST_BROKEN) * n)
        )
        if len(optional) < 2:
            continue
        lacks = (first[:, optional] >= first[:, [a]]).astype(np.float32)
        neither = lacks.T @ lacks
        by_chance = np.outer(neither.diagonal(), neither.diagonal()) / n
        is_pair = np.triu((neither < by_chance / 10) & (by_chance >= LEAST_CASES / 2), 1)
        if not is_pair.any():
            continue
        # Of several such pairs, the one that comes latest says most.
        places = np.where(lacks == 0, first[:, optional], 0).sum(axis=0) / (1 - lacks).sum(axis=0)
        lateness = np.where(is_pair, np.add.outer(places, places), -1)
        b, c = np.unravel_index(lateness.argmax(), lateness.shape)
        by = common[optional[b]], common[optional[c]]
        interest = 0.8 * n / len(seen.events)
        yield Proposal(Preceded(event=common[a], by=by, cases=n), n, interest=interest)


def of_neighbours(seen: Occurrences) -> Iterator[Proposal]:
    """What seldom comes first, next or last. The stake is the support of the rarer event of a
    pair, since a rare event is no stranger for being rare here too."""
    events, n_cases = seen.events, len(seen.events)
    firsts = events.codes[events.offsets[:-1][events.lengths > 0]]
    starting = np.bincount(firsts, minlength=len(seen.support))
    for codes, stake in _seldom(seen, starting, n_cases, np.ones(len(seen.common))):
        yield Proposal(NotFirst(events=codes, cases=n_cases), stake)
    is_last = np.append(seen.positions[1:] == 0, True)
    for column, (at, steps) in enumerate(seen.steps.items()):
        n = int(seen.support[at])
        steps = steps[~is_last[steps]]
        pairs = np.unique(seen.owners[steps] * len(seen.support) + events.codes[steps + 1])
        followers = np.bincount(pairs % len(seen.support), minlength=len(seen.support))
        factors = np.where(_are_concurrent(seen, column), _OF_CONCURRENT, 1.0)
        for codes, stake in _seldom(seen, followers, n, factors):
            yield Proposal(NotNext(at=at, events=codes, cases=n), stake)
        n_finished = int(seen.is_finished[seen.of(at)[0]].sum())
        yield Proposal(NotLast(event=at, cases=n_finished), n_finished)


def _are_concurrent(seen: Occurrences, column: int) -> np.ndarray:
    """(common,): whether each often comes first before this event does, and often after."""
    first = seen.first[seen.first[:, column] != NEVER]
    both = (first != NEVER).sum(axis=0)
    before = (first < first[:, [column]]).sum(axis=0)
    return np.minimum(before, both - before) > MOST_BROKEN * both


def _seldom(
    seen: Occurrences, cases: np.ndarray, n_cases: int, factors: np.ndarray
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Events that few of `n_cases` have in some place, alone or in groups, each with its stake."""
    never = defaultdict(list)
    for code, factor in zip(seen.common, factors.tolist(), strict=True):
        support = min(n_cases, int(seen.support[code]))
        stake = factor * support
        if not cases[code]:
            never[int(np.log(n_cases / stake) / np.log(_TIER))].append((code, stake))
        elif cases[code] < MOST_BROKEN * support:
            yield (code,), stake
    for tier in never.values():
        codes, stakes = zip(*tier, strict=True)
        yield codes, float(np.median(stakes))


def trust_in_order(seen: Occurrences) -> float:
    """The share of the cases whose order the clock settles. Where two events share a time, and are
    seen to do so in either order, the file's order is an accident of how its sources were merged.
    """
    events = seen.events
    if events.times is None:
        return 1.0
    n_symbols = len(seen.support)
    is_tied = (np.diff(events.times) == 0) & (np.diff(events.codes) != 0) & (seen.positions[1:] > 0)
    tied = np.flatnonzero(is_tied)
    before, after = events.codes[tied].astype(np.int64), events.codes[tied + 1].astype(np.int64)
    pairs, counts = np.unique(before * n_symbols + after, return_counts=True)
    usual = pairs[counts >= MOST_BROKEN * len(events)]
    is_accident = np.isin(after * n_symbols + before, usual)
    is_accident &= np.isin(before * n_symbols + after, usual)
    n_unsettled = len(np.unique(seen.owners[tied[is_accident]]))
    return max(1 - n_unsettled / len(events), _LEAST_TRUST)
