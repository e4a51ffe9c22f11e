"""A cheap test of the order of every two events, since two that say nothing alone may in order."""

from collections.abc import Iterator, Sequence

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.latches.latch import Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.proposing import Proposer
from latchhmm.latches.triggers import Event

# Enough to see an order that would save its penalty.
_MOST_MOMENTS = 3000
_MOST_EVENTS = 500_000


def ends_of(events: Events, chosen: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """(chosen, cases): the first and the last position of each event; far off if there is none."""
    rank = np.full(len(events.symbols), len(chosen))
    rank[list(chosen)] = np.arange(len(chosen))
    steps = np.arange(len(events.codes))
    shape = len(chosen) + 1, len(events)
    first, last = np.full(shape, len(steps), np.int32), np.full(shape, -1, np.int32)
    cells = rank[events.codes] * shape[1] + events.owners
    # Of several writes to a cell, the last one stays.
    first.ravel()[cells[::-1]] = steps[::-1]
    last.ravel()[cells] = steps
    return first[:-1], last[:-1]


def telling_orders(moments: Moments, chosen: Sequence[int], proposer: Proposer) -> Iterator[Latch]:
    """The latches of two of the events whose being set says most about the proposer's errors."""
    rows = np.flatnonzero(proposer.slopes[:, -1])
    excess = max(len(rows) / _MOST_MOMENTS, moments.seen[rows].sum() / _MOST_EVENTS)
    rows = rows[:: int(excess) + 1]
    names = Events(moments.events.symbols, moments.events.codes, moments.events.offsets)
    first, last = ends_of(names.take(moments.case[rows], moments.seen[rows]), chosen)
    slopes = proposer.slopes[rows].astype(np.float32)
    # For each part of a latch: b sets it where the first array's row b is below the second's row a.
    kinds = {"until": (first, first), "after": (-last, -first), "cleared_by": (-last, -last)}
    sums = [[(own < other) @ slopes for own in owns] for owns, other in kinds.values()]
    gains = proposer.gains(np.array(sums), slopes.sum(axis=0))
    # What an order says beyond its first event's occurring at all.
    gains -= proposer.gains((last >= 0) @ slopes, slopes.sum(axis=0))[:, None]
    gains[:, np.eye(len(chosen), dtype=bool)] = 0
    best = np.argsort(-gains, axis=None, kind="stable")[: settings.MOST_ORDERS]
    for kind, b, a in zip(*np.unravel_index(best[gains.flat[best] > 1], gains.shape), strict=True):
        yield Latch(Event(events=(chosen[b],)), **{list(kinds)[kind]: (chosen[a],)})  # type: ignore[arg-type]
