"""What each candidate latch holds at each moment, as a byte: its bin."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import UTC_OFFSET
from latchhmm.data.moments import Moments
from latchhmm.data.question import Question
from latchhmm.jit import kernel
from latchhmm.latches.comparisons import TIME_MARGIN, Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import Latches
from latchhmm.latches.learner import penalties, settings, thresholds
from latchhmm.latches.rules import Test
from latchhmm.workers import SERIAL, Workers

UNKNOWN = 0
_CONSTANT = -1  # in the place of a row, for a latch that is always in one bin
_EDGES = 64  # a power of two, for the bisection
_TAILS = np.array([0.004, 0.01, 0.02])
_SHARES = np.concatenate([_TAILS, np.arange(1, 28) / 28, 1 - _TAILS[::-1]])
_REACH = np.minimum(np.minimum(_SHARES, 1 - _SHARES) / 3, 1 / 56)  # how far rounding may go
_SAMPLE = 2000  # moments that set the edges
_CHUNK_CELLS = 1_000_000
_TASK_EVENTS = 100_000  # Fewer are not worth waking a thread for.
_SPARSE = 0.5  # With more moments outside its usual bin, a feature is quicker to scan whole.
_BRIEF = 60.0  # Seconds. Where events are further apart, no threshold is part of a second.


class Feature(NamedTuple):
    """Bin 0 is unknown. Bin b of a category is `names[b - 1]`, and a last one is for any other.
    Bin b of a number lies above b - 1 of its `edges`, or for whole steps at them or above."""

    latch: Latch
    edges: np.ndarray
    names: tuple[str | int, ...]


class Binned:
    """Latches are added a family at a time. One that holds what another does is left out.

    What `known`, of the same moments, has binned already is copied from there.
    """

    def __init__(
        self,
        moments: Moments,
        question: Question,
        workers: Workers = SERIAL,
        known: "Binned | None" = None,
    ) -> None:
        self._known = known
        self.workers = workers
        self.moments = moments
        n_events = max(len(moments.events.codes) // workers.n_threads + 1, _TASK_EVENTS)
        self._parts = [moments.between(rows) for rows in moments.batches(0, n_events)]
        self.look_back = question.look_back
        self.features: list[Feature] = []
        self.bins = np.empty((0, len(moments)), np.uint8)  # has room for more features
        # For each feature: its bins, whether they are categories, its usual bin, and the span of
        # `unusual` that lists the moments in any other, which is empty if those are many.
        self.layout = np.zeros((0, 5), np.int64)
        self.unusual = np.zeros(0, np.int32)  # has room too
        self.penalties = np.zeros(0)
        self._added: dict[Latch, tuple[Feature, int]] = {}  # with the row of `bins` that it equals
        self._sizes: dict[int, np.ndarray] = {}
        self._held: dict[Latch, np.ndarray] = {}
        self._row_of_digest: dict[int, int] = {}
        events = moments.events
        self._names = {
            name: [column.categories[code] for code in _commonest(column.values)]
            for name, column in events.columns.items()
            if column.categories is not None
        }
        self._n_columns = len(events.columns.keys() - {UTC_OFFSET})
        self._events = _commonest(events.codes)
        waits = np.zeros(0) if events.times is None else np.diff(events.times)
        is_brief = (waits > 0).any() and np.quantile(waits[waits > 0], 0.9) < _BRIEF
        self.least_duration = 0.0 if is_brief else 1.0

    def __len__(self) -> int:
        return len(self.features)

    def add(self, latches: Iterable[Latch]) -> np.ndarray:
        """Returns the positions of their features, new or not."""
        latches = dict.fromkeys(latches)
        new = [latch for latch in latches if latch not in self._added]
        if len(self) + len(new) > len(self.bins):
            self.bins = _enlarged(self.bins[: len(self)], len(self) + len(new) + 1000)
        size = max(_CHUNK_CELLS // len(self.moments), 64)
        chunks = [new[start : start + size] for start in range(0, len(new), size)]
        for features, bins in self.workers.map(self._copied_or_binned, chunks):
            self._append(features, bins)
        rows = dict.fromkeys(map(self.row_of, latches))
        return np.array([row for row in rows if row != _CONSTANT], np.int64)

    def row_of(self, latch: Latch) -> int:
        """Of `bins`, for one that has been added; -1 if it is always in one bin."""
        return self._added[latch][1]

    def sizes(self, row: int) -> np.ndarray:
        """The moments in each of a feature's bins."""
        if row not in self._sizes:
            self._sizes[row] = np.bincount(self.bins[row], minlength=256)
        return self._sizes[row]

    def held_by(self, latch: Latch) -> np.ndarray:
        """(moments,). It takes a pass over the events, and every fold asks for the same few."""
        if latch not in self._held:
            known = None if self._known is None else self._known._held.get(latch)
            self._held[latch] = self.held([latch])[:, 0] if known is None else known
        return self._held[latch]

    def penalty(self, latch: Latch) -> float:
        return penalties.of_latch(latch, len(self.moments.events.symbols), self._n_columns)

    def held(self, latches: list[Latch]) -> np.ndarray:
        """(moments, latches). What is older than a stream's look-back is infinitely long ago."""
        columns = {column for latch in latches for column in latch.columns}
        names = [(c, name) for c, names in self._names.items() if c in columns for name in names]
        compiled = Latches(latches, len(self.moments.events.symbols), (), names)
        parts = self.workers.map(compiled.at, self._parts)
        held = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.look_back is not None:
            is_timed = np.array([latch.is_timed for latch in latches])
            held[~(held <= self.look_back + TIME_MARGIN) & is_timed] = np.inf
        return held

    def _copied_or_binned(self, latches: list[Latch]) -> tuple[list[Feature], np.ndarray]:
        if self._known is None:
            return self._binned(latches)
        found: dict[Latch, tuple[Feature, np.ndarray]] = {}
        constant = np.zeros(len(self.moments), np.uint8)
        for latch in latches:
            if latch in self._known._added:
                feature, row = self._known._added[latch]
                found[latch] = feature, constant if row == _CONSTANT else self._known.bins[row]
        if rest := [latch for latch in latches if latch not in found]:
            found.update(zip(rest, zip(*self._binned(rest), strict=True), strict=True))
        return [found[one][0] for one in latches], np.array([found[one][1] for one in latches])

    def _binned(self, latches: list[Latch]) -> tuple[list[Feature], np.ndarray]:
        held = self.held(latches)
        units = np.array([latch.unit for latch in latches])
        edges = self._edges(held, units)
        bounds = edges.copy()
        bounds[units == "duration"] += TIME_MARGIN
        is_stepped = np.isin(units, ["count", *thresholds.STEPS])
        bounds[is_stepped] = np.nextafter(edges[is_stepped], -np.inf)
        for f, latch in enumerate(latches):
            if latch.keeps in ("total", "mean"):
                bounds[f] += Test(latch, Comparison(">", abs(edges[f, 0]))).margin
        bins = np.empty((len(latches), len(held)), np.uint8)
        _bisect(held, bounds, bins)
        features = [Feature(latch, row, ()) for latch, row in zip(latches, edges, strict=True)]
        for f in np.flatnonzero((units == "category") | (units == "event")).tolist():
            bins[f], names = self._categories(latches[f], held[:, f])
            features[f] = features[f]._replace(names=names)
        return features, bins

    def _append(self, features: list[Feature], bins: np.ndarray) -> None:
        lowest, highest = bins.min(axis=1), bins.max(axis=1)
        kept: list[int] = []
        for f, feature in enumerate(features):
            row, next_row = _CONSTANT, len(self) + len(kept)
            if lowest[f] < highest[f]:
                row = self._row_of_digest.setdefault(hash(bins[f].tobytes()), next_row)
            if row == next_row:
                kept.append(f)
            self._added[feature.latch] = feature, row
        features, bins, highest = [features[f] for f in kept], bins[kept], highest[kept]
        usual = np.median(bins[:, :: bins.shape[1] // 100 + 1], axis=1).astype(np.uint8)
        lists = [np.flatnonzero(row != one) for row, one in zip(bins, usual, strict=True)]
        lists = [rows if len(rows) < _SPARSE * bins.shape[1] else rows[:0] for rows in lists]
        ends = np.cumsum([self.layout[-1, -1] if len(self) else 0, *map(len, lists)])
        if ends[-1] > len(self.unusual):
            self.unusual = _enlarged(self.unusual[: ends[0]], 3 * ends[-1])
        for start, rows in zip(ends.tolist(), lists, strict=False):
            self.unusual[start : start + len(rows)] = rows
        is_category = [bool(feature.names) for feature in features]
        layout = np.column_stack([highest + 1.0, is_category, usual, ends[:-1], ends[1:]])
        self.layout = np.concatenate([self.layout, layout.astype(np.int64)])
        added = [self.penalty(one.latch) for one in features]
        self.penalties = np.append(self.penalties, added)
        self.bins[len(self) : len(self) + len(features)] = bins
        self.features += features

    def _edges(self, held: np.ndarray, units: np.ndarray) -> np.ndarray:
        """(latches, _EDGES) ascending, ending in infinities: round numbers near quantiles."""
        edges = np.full((len(units), _EDGES), np.inf)
        for unit, steps in {"count": thresholds.COUNTS.tolist(), **thresholds.STEPS}.items():
            edges[units == unit, : len(steps)] = steps
        sample = held[:: len(held) // _SAMPLE + 1]
        for unit in "number", "duration":
            values = np.ascontiguousarray(sample[:, units == unit].T)
            values[np.isnan(values)] = np.inf
            values.sort(axis=1)
            n_known = np.isfinite(values).sum(axis=1, keepdims=True)
            values[n_known[:, 0] == 0] = 0
            low, high = (
                np.take_along_axis(values, (n_known * shares).astype(np.int64), axis=1)
                for shares in (_SHARES - _REACH, _SHARES + _REACH)
            )
            # Clear of `high`, where many values may tie, and "over" would leave them all below.
            high = np.maximum(low, high - 1e-6 * abs(high))
            if unit == "number":
                found = thresholds.round_numbers(low, high)
            else:
                # Else one case in a tail would set a threshold of days to the second.
                low = np.where(high > 86_400, np.minimum(low, high - 3600), low)
                found = thresholds.round_durations(low, high)
                found = np.ceil(found) if self.least_duration else found
                found[:, -1] = self.look_back or found[:, -1]
            found.sort(axis=1)
            found[:, 1:][found[:, 1:] == found[:, :-1]] = np.inf
            edges[units == unit, : len(_SHARES)] = np.sort(found, axis=1)
        return edges

    def _categories(self, latch: Latch, held: np.ndarray) -> tuple[np.ndarray, tuple]:
        codes = np.nan_to_num(held, nan=-1).astype(np.int64)
        if latch.unit == "category":
            names = self._names[latch.columns[0]]
            return np.minimum(codes, len(names)) + 1, tuple(names)
        table = np.full(len(self.moments.events.symbols) + 1, len(self._events) + 1)
        table[self._events] = np.arange(len(self._events)) + 1
        table[-1] = UNKNOWN
        return table[codes], tuple(self._events)


def _enlarged(array: np.ndarray, n_rows: int) -> np.ndarray:
    larger = np.empty((n_rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _commonest(codes: np.ndarray) -> list[int]:
    counts = np.bincount(codes[codes >= 0].astype(np.int64))
    most = min(np.count_nonzero(counts), settings.MOST_CATEGORIES)
    return np.argsort(-counts, kind="stable")[:most].tolist()


@kernel
def _bisect(held: np.ndarray, bounds: np.ndarray, bins: np.ndarray) -> None:
    """A few moments at a time, so that rows are read and columns written within the cache."""
    for start in range(0, len(held), 64):
        for f in range(len(bounds)):
            edges = bounds[f]
            for m in range(start, min(start + 64, len(held))):
                number = held[m, f]
                below = 0
                if number > edges[0]:
                    for step in 32, 16, 8, 4, 2, 1:
                        below += step * (number > edges[below + step - 1])
                is_known = number == number
                bins[f, m] = below + is_known
