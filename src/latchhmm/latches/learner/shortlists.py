"""Cheap trials, on a sample, of families of latches that are too large to bin and scan whole."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.data.question import Question
from latchhmm.latches.latch import Keeps, Latch
from latchhmm.latches.learner import settings
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.proposing import Proposer
from latchhmm.latches.learner.splitting import Scan
from latchhmm.latches.triggers import Event
from latchhmm.workers import Workers

# Enough to see a test that would save its penalty.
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
    """The latches of two of the events whose being set says most about the proposer's errors.
    Two events that say nothing alone may do so by their order."""
    rows = np.flatnonzero(proposer.slopes[:, -1])
    rows = _thinned(rows, _MOST_MOMENTS, moments.seen[rows].sum())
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


class Shortlist:
    """A fixed sample of the moments, so that each latch is binned on it only once."""

    def __init__(self, moments: Moments, question: Question, workers: Workers) -> None:
        self._moments, self._question, self._workers = moments, question, workers
        # The moments of one case share a pass over its events, which thinning would not shorten.
        n_events = 0 if question.has_stage else moments.seen.sum()
        self._rows = _thinned(np.arange(len(moments)), 3 * _MOST_MOMENTS, n_events)

    @cached_property
    def _sample(self) -> Binned:
        return Binned(self._moments.take(self._rows), self._question, self._workers)

    def most_telling(self, latches: Iterable[Latch], proposer: Proposer) -> list[Latch]:
        """Those that say most about the proposer's errors, beyond that their events occur."""
        latches = list(latches)
        if not latches:
            return []
        named = dict.fromkeys(x for latch in latches for x in latch.events)
        keeps: Keeps = "count" if self._question.look_back is None else "ago"
        plain = {x: Latch(Event(events=(x,)), keeps) for x in named}
        sample, slopes = self._sample, proposer.slopes[self._rows]
        features = sample.add([*plain.values(), *latches])
        scan = Scan(sample, features, slopes[:, -1] > 0, slopes, proposer.price, proposer.damping)
        gains = dict(zip(features.tolist(), scan.gains.tolist(), strict=True))

        def gain(latch: Latch) -> float:
            return gains.get(sample.row_of(latch), 0.0)  # A constant latch has no feature.

        beyond = {one: gain(one) - max(gain(plain[x]) for x in one.events) for one in latches}
        best = sorted(latches, key=lambda one: -beyond[one])[: settings.MOST_SHORTLISTED]
        return [one for one in best if beyond[one] > settings.LEAST_SHORTLISTED_GAIN]


def _thinned(rows: np.ndarray, most_moments: int, n_events: int) -> np.ndarray:
    return rows[:: int(max(len(rows) / most_moments, n_events / _MOST_EVENTS)) + 1]
