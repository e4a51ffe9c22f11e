"""Labelled cases on disk: which are held out, a sample of them, and sums over all."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latchhmm.data.events import Events, offsets_of
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.learning.cases import HELD_OUT_SHARE, Cases
from latchhmm.reading.folder.job import Runner
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.store import Store
from latchhmm.reading.log import EventLog

SAMPLE_CASES = 40_000
SAMPLE_EVENTS = 3_000_000
LEAST_SAMPLE = 500
SHARDS_A_TASK = 4
_QUANTILES = 1000

Item = TypeVar("Item")


def in_groups(items: Sequence[Item], size: int | None = None) -> list[list[Item]]:
    """The groups depend on the data alone, so sums round alike however many workers there are."""
    size = size or SHARDS_A_TASK
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


@dataclass(frozen=True)
class Reader:
    """Gives each shard's cases in the codes of the whole log."""

    symbols: tuple[Symbol, ...]
    classes: tuple[Any, ...]
    seed: int
    latest_from: float | None = None  # Cases that start after this are held out; None is at random.

    def cases(self, shard: Shard) -> Cases:
        labels = shard.labels(self.classes)
        return Cases(shard.sequences().recode(self.symbols), labels, np.ones(len(labels)))

    def held_out(self, shard: Shard) -> np.ndarray:
        if self.latest_from is None:
            return self.draws(shard, purpose=0) < HELD_OUT_SHARE
        return shard.starts()[0] > self.latest_from

    def draws(self, shard: Shard, purpose: int) -> np.ndarray:
        """(cases,) uniform numbers, which are the same on any worker."""
        name = zlib.crc32(os.path.basename(shard.path).encode())
        return np.random.default_rng([self.seed, name, purpose]).random(len(shard.places()))


def latest_from(store: Store, runner: Runner) -> float:
    """The time after which the latest fifth of the cases start."""
    sketches = runner.map("finding the latest cases", _sketch_starts, store.shards)
    starts, weights = np.concatenate(sketches, axis=1)
    time = float(np.quantile(starts, 1 - HELD_OUT_SHARE, weights=weights, method="inverted_cdf"))
    if time == starts.max():
        raise InputError("too many cases start at the very same time to split them by time")
    return time


def _sketch_starts(shard: Shard) -> np.ndarray:
    """(2, points): evenly spaced starts, and how many cases each stands for."""
    readings = shard.starts()
    if not len(readings):
        raise InputError("a split by time needs times: name their column with --time")
    if len(readings) > 1:
        raise InputError(
            "the dates could be day first or month first, which a split by time must know. "
            "Give --time-format day-first or month-first"
        )
    points = np.sort(readings[0])[:: readings.shape[1] // _QUANTILES + 1]
    return np.array([points, np.full(len(points), readings.shape[1] / len(points))])


def sample_share(store: Store) -> float:
    """The share of the cases that the search has room for."""
    room = min(SAMPLE_CASES, SAMPLE_EVENTS * store.n_cases / max(store.n_events, 1))
    return min(max(room, LEAST_SAMPLE) / store.n_cases, 1.0)


def stratified_shares(store: Store) -> np.ndarray:
    """(classes,): each class's chance. A floor keeps a rare class whole."""
    sizes, share = np.array(list(store.classes.values())), sample_share(store)
    floor = share * store.n_cases / (2 * len(sizes))
    return np.clip(floor / sizes, share, 1.0)


class Sample(NamedTuple):
    log: EventLog  # in the order of the files
    held_out: np.ndarray


def sample(
    store: Store, reader: Reader, runner: Runner, shares: np.ndarray, *, only_held_out: bool = False
) -> Sample:
    """Each case is taken with the chance that `shares` gives to its class."""
    parts = runner.map("sampling", partial(_sample, reader, shares, only_held_out), store.shards)
    ids, codes, lengths, labels, held_out, places, starts = zip(*parts, strict=True)
    n_readings = max(map(len, starts))
    starts = tuple(np.resize(part, (n_readings, part.shape[1])) for part in starts)
    log = EventLog(
        [case for part in ids for case in part],
        Events(store.symbols, np.concatenate(codes), offsets_of(np.concatenate(lengths))),
        [reader.classes[y] for y in np.concatenate(labels).tolist()],
        positive=store.positive,
        summary=store.summary,
        warnings=store.warnings,
        schema=store.schema,
        starts=np.concatenate(starts, axis=1) if n_readings else None,
    )
    order = np.argsort(np.concatenate(places), kind="stable")
    return Sample(log.take(order), np.concatenate(held_out)[order])


def _sample(
    reader: Reader, shares: np.ndarray, only_held_out: bool, shard: Shard
) -> tuple[Any, ...]:
    cases, held_out, ids = reader.cases(shard), reader.held_out(shard), shard.cases()
    is_drawn = reader.draws(shard, purpose=1) < shares[cases.labels]
    rows = np.flatnonzero(is_drawn & held_out if only_held_out else is_drawn)
    taken = cases.sequences.take(rows)
    about = cases.labels[rows], held_out[rows], shard.places()[rows], shard.starts()[:, rows]
    return [ids[row] for row in rows.tolist()], taken.codes, taken.lengths, *about
