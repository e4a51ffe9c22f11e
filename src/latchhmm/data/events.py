"""Cases of events, packed into arrays: a code for each event, and its time and values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import chain, compress, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol, in_order, plain
from latchhmm.errors import InputError

ABSENT = -1
"""The code of a missing output, or of an input that the model has never seen."""

NEW_EVENT = "\0new event"
"""A symbol that no log has. In an alphabet that holds it, it stands for all the symbols outside,
so that a detector can count the events that it never saw."""

UTC_OFFSET = "\0utc offset"
"""The key of a column that reading derives, and that no header can name: the seconds that the
local clock is ahead of `Events.times`. Without it, the times are the local clock's."""


class Column(NamedTuple):
    """A value for each event. NaN is missing, and a category is its position in `categories`."""

    values: np.ndarray  # (events,) float64
    categories: tuple[str, ...] | None = None  # None for numbers

    def recode(self, categories: Sequence[str]) -> np.ndarray:
        """The values as positions in another list. A category outside it is one past its end."""
        position = {name: i for i, name in enumerate(categories)}
        table = [position.get(name, len(position)) for name in self.categories or ()]
        return np.array([*table, np.nan])[np.fmax(self.values, -1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Events:
    """Case i is `codes[offsets[i]:offsets[i + 1]]`, and code c stands for `symbols[c]`.

    Only this class cuts and compares cases, so times and values cannot be left behind.
    """

    symbols: tuple[Symbol, ...]
    codes: np.ndarray  # (events,) int32
    offsets: np.ndarray  # (cases + 1,) int64
    times: np.ndarray | None = None  # (events,) seconds, ascending within a case
    columns: Mapping[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Any]]:
        names = np.fromiter(chain(self.symbols, [None]), object, len(self.symbols) + 1)
        return (part.tolist() for part in self.split(names[self.codes]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """(events,): the case of each."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def occurring(self) -> tuple[Symbol, ...]:
        """Some cases keep the alphabet of all, so not every symbol need occur."""
        occurs = np.zeros(len(self.symbols) + 1, bool)  # ABSENT lands in the last.
        occurs[self.codes] = True
        return tuple(compress(self.symbols, occurs))

    def varying(self, column: str) -> np.ndarray:
        """(cases,): whether the column has two different known values in each."""
        values = self.columns[column].values
        is_known = ~np.isnan(values)
        values, owners = values[is_known], self.owners[is_known]
        differs = (owners[1:] == owners[:-1]) & (values[1:] != values[:-1])
        return np.bincount(owners[1:][differs], minlength=len(self)) > 0

    def split(self, per_event: np.ndarray) -> list[np.ndarray]:
        """Cut an array with a row per event into one array per case."""
        return [per_event[start:end] for start, end in pairwise(self.offsets.tolist())]

    def take(self, rows: np.ndarray, lengths: np.ndarray | None = None) -> "Events":
        """The cases at the integer positions `rows`, or their first `lengths` events."""
        lengths = self.offsets[rows + 1] - self.offsets[rows] if lengths is None else lengths
        return self.gather(*spans(self.offsets[rows], lengths))

    def where(self, kept: np.ndarray) -> "Events":
        """The same cases, with only the events that the (events,) booleans mark."""
        positions = np.flatnonzero(kept)
        return self.gather(positions, np.searchsorted(positions, self.offsets))

    def gather(self, positions: np.ndarray | slice, offsets: np.ndarray) -> "Events":
        """The events at `positions`, as the cases that `offsets` divides them into."""
        times = None if self.times is None else self.times[positions]
        columns = {n: Column(c.values[positions], c.categories) for n, c in self.columns.items()}
        return Events(self.symbols, self.codes[positions], offsets, times, columns)

    def recode(self, symbols: tuple[Symbol, ...]) -> "Events":
        """The same cases over another alphabet. Symbols outside it become ABSENT, or NEW_EVENT."""
        if symbols == self.symbols:
            return self
        code_of = {symbol: code for code, symbol in enumerate(symbols)}
        unknown = code_of.get(NEW_EVENT, ABSENT)
        table = np.array([*(code_of.get(s, unknown) for s in self.symbols), ABSENT], np.int32)
        return replace(self, symbols=symbols, codes=table[self.codes])

    def digests(self, rows: Any = slice(-1), lengths: np.ndarray | None = None) -> np.ndarray:
        """(cases,) uint64: equal for cases of the same events, waits and values, and otherwise
        only by a chance of one in 2^64. Drop `times` first to compare without them.
        `rows` and `lengths` are as in `take`."""
        starts = np.repeat(self.offsets[:-1], self.lengths)
        steps = mixed((np.arange(len(starts)) - starts << 32) + self.codes + 2)
        ages = [] if self.times is None else [self.times - self.times[starts]]
        for values in *ages, *(column.values for column in self.columns.values()):
            steps = mixed(steps + np.nan_to_num(values + 0.0, nan=np.inf).view(np.uint64))
        sums, first = np.append(np.uint64(0), np.cumsum(steps)), self.offsets[rows]
        return sums[first + (self.lengths if lengths is None else lengths)] - sums[first]


def mixed(keys: np.ndarray) -> np.ndarray:
    """Multiplications and shifts, after which every bit depends on all of a key's."""
    keys = keys.view(np.uint64)
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(32)) * np.uint64(0x2545F4914F6CDD1D)
    return keys ^ keys >> np.uint64(29)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions covered by the given spans, end to end, and the offsets of the spans."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


def encode(data: Any, name: str = "X", *, allow_none: bool = False) -> Events:
    """Pack a collection of sequences. With `allow_none`, None is a missing value."""
    if isinstance(data, Events):
        return data
    rows = _rows(data, name)
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    first_seen: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = _codes(rows, first_seen, offsets[-1])
        found = [None if allow_none and raw is None else plain(raw) for raw in first_seen]
    except (TypeError, InputError):
        _refuse_first_bad_symbol(rows, name, allow_none)
        raise
    symbols = in_order({symbol for symbol in found if symbol is not None})
    code_of: dict[Any, int] = {symbol: code for code, symbol in enumerate(symbols)}
    table = np.array([code_of.get(symbol, ABSENT) for symbol in found], np.int32)
    return Events(symbols, table[codes], offsets)


def _codes(rows: list[Any], code_of: dict[Any, int], n_events: int) -> np.ndarray:
    try:  # Most alphabets fit a byte, and `bytes` collects codes faster than NumPy does.
        return np.frombuffer(bytes(map(code_of.__getitem__, chain.from_iterable(rows))), np.uint8)
    except ValueError:
        return np.fromiter(map(code_of.__getitem__, chain.from_iterable(rows)), np.int32, n_events)


def _rows(data: Any, name: str) -> list[Any]:
    if hasattr(data, "columns"):
        raise InputError(
            f"{name} is a table, not a list of sequences. Use read_events(table) if it has one "
            "event a row, or table.to_numpy() if it has one sequence a row"
        )
    if isinstance(data, str | bytes | Mapping | Set) or not hasattr(data, "__iter__"):
        raise InputError(f"{name} must be a list of sequences, not {type(data).__name__}")
    rows = data.to_list() if hasattr(data, "to_list") else list(data)
    if set(map(type, rows)) <= {list, tuple}:
        return rows
    return [_row(row, f"{name}[{index}]") for index, row in enumerate(rows)]


def _row(row: Any, place: str) -> Sequence[Any]:
    if isinstance(row, str | bytes):
        raise InputError(
            f"{place} is the text {row!r:.40}, not a sequence of symbols. "
            "Use text.split() for words or list(text) for characters"
        )
    if hasattr(row, "columns"):
        raise InputError(f"{place} is a table, not a sequence of symbols. Give one of its columns")
    if isinstance(row, np.ndarray) and row.ndim == 2:
        return [tuple(step) for step in row.tolist()]
    if isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype.kind not in "mM":
        return row.tolist()
    if isinstance(row, Mapping | Set) or not hasattr(row, "__len__") or np.isscalar(row):
        raise InputError(f"{place} is {row!r:.40}, not a sequence of symbols")
    return list(row)


def _refuse_first_bad_symbol(rows: list[Any], name: str, allow_none: bool) -> None:
    for index, row in enumerate(rows):
        for step, value in enumerate(row):
            try:
                if not (allow_none and value is None):
                    plain(value)
            except InputError as error:
                hint = "; a missing output is None" if allow_none else ""
                raise InputError(f"{name}[{index}][{step}]: {error}{hint}") from None
