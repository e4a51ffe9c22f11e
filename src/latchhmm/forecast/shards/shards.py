"""Examples on disk: how many there are, which are held out, and samples of them.

Cases are dealt to shards by a hash of their names, so some of the shards are a fair sample too.
"""

import os
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.data.histories import position_in_time
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.symbols import in_order
from latchhmm.errors import InputError
from latchhmm.forecast.holding_out import HELD_OUT_SHARE, last_fifth, latest_units
from latchhmm.forecast.shards.joining import joined_examples, joined_logs
from latchhmm.reading.assembling.cases import NothingLeftError, changes
from latchhmm.reading.decoding.marks import no_outcome
from latchhmm.reading.folder.job import Runner
from latchhmm.reading.folder.shard import Shard
from latchhmm.reading.folder.store import Store
from latchhmm.reading.log import EventLog

Item = TypeVar("Item")


class Room(NamedTuple):
    """The size of a sample."""

    cases: int
    events: int
    moments: int  # of each class

    def share(self, n_cases: float, n_events: float) -> float:
        room = min(self.cases, self.events * n_cases / max(n_events, 1))
        return min(max(room, LEAST_SAMPLE) / n_cases, 1.0)


SEARCH = Room(40_000, 3_000_000, 40_000)  # a little more than the learners take
LEAST_SAMPLE = 500  # cases, however long they are
_LEAST_OF_A_CLASS = 20  # so that chance leaves none out
SHARDS_A_TASK = 4
_QUANTILES = 1000


def in_groups(items: Sequence[Item], size: int | None = None) -> list[list[Item]]:
    """The groups depend on the data alone, so sums round alike however many workers there are."""
    size = size or SHARDS_A_TASK
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


def whole_log(store: Store, runner: Runner) -> EventLog:
    """What reading the files in memory gives."""
    logs = runner.map("sampling", store.log, store.shards)
    return joined_logs(logs, np.concatenate([shard.places() for shard in store.shards]))


class Marked(NamedTuple):
    examples: Examples
    is_held_out: np.ndarray  # (moments,)

    @classmethod
    def joined(cls, parts: Sequence["Marked | None"]) -> "Marked | None":
        if not (found := [part for part in parts if part is not None]):
            return None
        examples, marks = zip(*found, strict=True)
        return cls(joined_examples(examples), np.concatenate(marks))

    def where(self, kept: np.ndarray) -> "Marked | None":
        if not len(rows := np.flatnonzero(kept)):
            return None
        return Marked(_within_sight(self.examples.take(rows)), self.is_held_out[rows])


class Chances(NamedTuple):
    """(classes or 1,) each. A moment is drawn if its case is, and then it is itself. Both depend
    on the moment's own target and on nothing else that comes later, least of all on the length."""

    case: np.ndarray
    moment: np.ndarray


@dataclass(frozen=True, eq=False)
class StoredExamples:
    """A task can be given this, and a shard. For a number there is one count, and no class."""

    store: Store
    seed: int
    early: bool
    classes: tuple[Any, ...]
    n_cases: int  # or pieces of streams; see `_cases`
    cases: np.ndarray  # (classes or 1,) that have a moment of the class
    moments: np.ndarray  # (classes or 1,)
    weights: np.ndarray  # (classes or 1,)
    is_by_time: bool
    # What is held out: units that shards share, or cases that start after a time, or else any.
    units: np.ndarray | None
    latest_from: float | None

    @classmethod
    def counted(
        cls, store: Store, runner: Runner, seed: int, early: bool, by: str
    ) -> "StoredExamples":
        found = runner.map("counting", partial(_count, store, early, by), store.shards)
        if not (counts := [one for one in found if isinstance(one, _Count)]):
            raise NothingLeftError(found[0])
        by_class = Counter[Any]()
        for count in counts:
            by_class.update(count.by_class)
        classes = () if store.schema.is_number else in_order(by_class)
        cases, moments, weights = np.array([by_class[one] for one in classes or [None]]).T
        units, latest_from = None, None
        if shared := [count.units for count in counts if count.units is not None]:
            keys, starts = np.concatenate(shared), np.concatenate([one.starts for one in counts])
            shuffled = np.random.default_rng(seed).permutation(np.unique(keys))
            units = latest_units(keys, starts) if by == "time" else last_fifth(shuffled)
        elif by == "time":
            latest_from = _latest_from(counts)
        sizes = sum(count.n_cases for count in counts), cases, moments, weights
        return cls(store, seed, early, classes, *sizes, by == "time", units, latest_from)

    @property
    def is_stream(self) -> bool:
        return self.store.schema.question.judged == "stream"

    @property
    def are_units_shared(self) -> bool:
        """Then shards are no independent evidence."""
        return self.units is not None

    def chances(self, room: Room) -> Chances:
        """Half of the room is shared evenly, which keeps a rare class whole."""
        share = room.share(self.n_cases, self.store.n_events)
        floor = max(share * self.n_cases / (2 * len(self.cases)), _LEAST_OF_A_CLASS)
        case = np.clip(floor / self.cases, share, 1.0)
        return Chances(case, np.minimum(room.moments / (case * self.moments), 1.0))

    def first_shards(self, share: float) -> list[Shard]:
        return self.store.shards[: int(np.ceil(share * len(self.store.shards)))]

    def marked(self, shard: Shard) -> Marked | None:
        """All of a shard's examples."""
        log = self.store.log(shard)
        return self._marked(log, self._are_held_out(shard, log))

    def held_out(self, shard: Shard) -> Marked | None:
        log = self.store.log(shard)
        marks = self._are_held_out(shard, log)
        marked = self._marked(log, marks, None if self.is_stream else marks)
        return marked and marked.where(marked.is_held_out)

    def drawn(self, chances: Chances, shard: Shard) -> Marked | None:
        log, rng = self.store.log(shard), _rng(shard)
        draws = rng.random(len(log))
        may_be = None if self.is_stream else draws < self._best_chance(chances, log)
        if (marked := self._marked(log, self._are_held_out(shard, log), may_be)) is None:
            return None
        case, y = _cases(marked.examples), strata(marked.examples)
        draws = rng.random(case[-1] + 1)[case] if may_be is None else draws[marked.examples.groups]
        marked = marked._replace(examples=replace(marked.examples, histories=None, history=None))
        return marked.where((draws < chances.case[y]) & (rng.random(len(y)) < chances.moment[y]))

    def held_out_log(self, shards: Sequence[Shard]) -> EventLog:
        logs, places = [], []
        for shard in shards:
            log = self.store.log(shard)
            marks = self._are_held_out(shard, log)
            logs.append(log.take(marks))
            places.append(shard.places()[marks])
        return joined_logs(logs, np.concatenate(places))

    def _marked(
        self, log: EventLog, is_held_out: np.ndarray, among: np.ndarray | None = None
    ) -> Marked | None:
        """The examples of the cases that `among` marks, in the classes of the whole log. It saves
        making a moment of every step of the others."""
        rows = np.arange(len(log)) if among is None else np.flatnonzero(among)
        if not len(rows):
            return None
        try:
            examples = _examples(log if len(rows) == len(log) else log.take(rows), self.early)
        except NothingLeftError:
            return None
        if examples.classes != self.classes:
            table = np.array([self.classes.index(one) for one in examples.classes])
            examples = replace(examples, targets=table[examples.targets], classes=self.classes)
        if self.is_stream and self.units is not None:
            keys = examples.groups if examples.units is None else examples.units
            return Marked(examples, np.isin(keys, self.units))
        groups = rows[examples.groups]
        return Marked(replace(examples, groups=groups), is_held_out[groups])

    def _best_chance(self, chances: Chances, log: EventLog) -> np.ndarray | float:
        """(cases,): a moment's class is its case's label, or in a forecast no outcome."""
        if not self.classes or log.schema.recurring:
            return float(chances.case.max())
        chance = dict(zip(self.classes, chances.case.tolist(), strict=True))
        least = chance.get(no_outcome(log.schema.outcome), 0.0) if log.schema.forecasts else 0.0
        return np.maximum([chance.get(label, 0.0) for label in log.labels or ()], least)

    def _are_held_out(self, shard: Shard, log: EventLog) -> np.ndarray:
        """(cases,). A stream's window goes with the stretch in which it starts."""
        if self.units is not None and log.units is not None:
            return np.isin(log.units, self.units)
        if self.units is not None:
            return np.isin(log.period.stretches(log.schema.question, _starts(log)), self.units)
        if self.latest_from is not None:
            return _starts(log) > self.latest_from
        return _rng(shard, self.seed + 1).random(len(log)) < HELD_OUT_SHARE


def _rng(shard: Shard, seed: int = 0) -> np.random.Generator:
    """The same on any worker. Samples are the same for every seed, too."""
    return np.random.default_rng([seed, zlib.crc32(os.path.basename(shard.path).encode())])


def strata(examples: Examples) -> np.ndarray:
    return examples.targets if examples.classes else np.zeros(len(examples), np.int64)


def class_totals(examples: Examples) -> np.ndarray:
    return np.bincount(strata(examples), examples.weights, len(examples.classes))


def sample_size(examples: Examples) -> int:
    """In cases, or in a stream's moments."""
    return len(examples) if examples.question.judged == "stream" else len(examples.events)


class _Count(NamedTuple):
    n_cases: int
    by_class: dict[Any, np.ndarray]  # the cases, the moments and their weight
    units: np.ndarray | None  # those of --group, or a stream's stretches
    starts: np.ndarray  # of each of those, or else evenly spaced ones of the cases


def _count(store: Store, early: bool, by: str, shard: Shard) -> _Count | str:
    """Or why the shard has no example."""
    log = store.log(shard)
    try:
        examples = _examples(log, early)
    except NothingLeftError as why:
        return str(why)
    case, y = _cases(examples), strata(examples)
    is_run = changes(case) | changes(y)
    pairs = np.unique(y[is_run] * len(case) + case[is_run])
    sizes = np.column_stack(
        [np.bincount(pairs // len(case)), np.bincount(y), class_totals(examples)]
    )
    by_class = dict(zip(examples.classes or [None], sizes, strict=True))
    return _Count(case[-1] + 1, by_class, *_units_and_starts(examples, log, by))


def _units_and_starts(
    examples: Examples, log: EventLog, by: str
) -> tuple[np.ndarray | None, np.ndarray]:
    """Of the examples alone: cases too recent to be any must not use up the held-out share."""
    units, starts = examples.units, examples.groups
    if examples.question.judged == "stream":
        units = starts if units is None else units
    elif by == "time":
        starts = _starts(log)[examples.groups]
    if units is None:
        starts = np.sort(starts[changes(examples.groups)])
        return None, starts[:: len(starts) // _QUANTILES + 1]
    order = np.argsort(starts, kind="stable")
    units, firsts = np.unique(units[order], return_index=True)
    return units, starts[order[firsts]]


def _examples(log: EventLog, early: bool) -> Examples:
    examples = log.examples()
    return examples.at_every_step()[0] if early and examples.question.judged == "end" else examples


def _cases(examples: Examples) -> np.ndarray:
    """(moments,) ascending from 0: what is drawn together. A stream may be one
    long history, of which each stretch of time is drawn by itself."""
    is_new = changes(examples.moments.case)
    if examples.question.judged == "stream":
        is_new |= changes(examples.groups)
    return np.cumsum(is_new) - 1


def _within_sight(examples: Examples) -> Examples:
    """Without the events that are too old for every moment. One within the look-back may itself
    be tested against an earlier one, so twice that is kept."""
    moments, events, look_back = examples.moments, examples.events, examples.question.look_back
    if look_back is None or events.times is None or moments.now is None:
        return examples
    firsts, size = events.offsets[moments.case], len(events.codes) + 1
    stops, since = firsts + moments.seen, moments.now - 2 * look_back
    starts = position_in_time(events.owners, events.times, moments.case, since, "left")
    starts = np.minimum(starts, stops)
    is_seen = np.cumsum(np.bincount(starts, None, size) - np.bincount(stops, None, size))[:-1] > 0
    before = offsets_of(is_seen)
    seen = before[stops] - before[firsts]
    return replace(
        examples, moments=Moments(events.where(is_seen), moments.case, seen, moments.now)
    )


def _starts(log: EventLog) -> np.ndarray:
    if log.starts is None:
        raise InputError("a split by time needs times: name their column with --time")
    if len(log.starts) > 1:
        raise InputError(
            "the dates could be day first or month first, which a split by time must know. "
            "Give --time-format day-first or month-first"
        )
    return np.nan_to_num(log.starts[0], nan=-np.inf)


def _latest_from(counts: Sequence[_Count]) -> float:
    starts = np.concatenate([count.starts for count in counts])
    weights = np.concatenate([np.full(len(c.starts), c.n_cases / len(c.starts)) for c in counts])
    time = float(np.quantile(starts, 1 - HELD_OUT_SHARE, weights=weights, method="inverted_cdf"))
    if time == starts.max():
        raise InputError("too many cases start at the very same time to split them by time")
    return time
