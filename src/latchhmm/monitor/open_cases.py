"""A hash table from case ids to rows of state, in a few flat arrays.

Python's dict would cost more time and memory for each case than its state does.
"""

import secrets
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from latchhmm.data.events import offsets_of, spans
from latchhmm.jit import kernel

MISSING = -1
_LOOK_AHEAD = 32
_GROWTH = 4  # Copying wide rows to fresh memory costs as much as scoring them.


class Keys(NamedTuple):
    """Key i is `text[offsets[i]:offsets[i + 1]]`."""

    text: np.ndarray  # (bytes,) uint8
    offsets: np.ndarray  # (keys + 1,) int64

    @classmethod
    def one(cls, key: str) -> "Keys":
        text = np.frombuffer(bytearray(key, "utf-8", "backslashreplace"), np.uint8)
        return cls(text, np.array([0, len(text)]))

    @classmethod
    def of(cls, names: pl.Series) -> "Keys":
        if len(names) == 1:
            return cls.one(names.item())
        text = bytearray(names.str.join("").cast(pl.Binary).item())
        return cls(np.frombuffer(text, np.uint8), offsets_of(names.str.len_bytes().to_numpy()))

    @classmethod
    def none(cls) -> "Keys":
        return cls(np.zeros(0, np.uint8), np.zeros(1, np.int64))

    def take(self, rows: np.ndarray) -> "Keys":
        starts = self.offsets[rows]
        positions, offsets = spans(starts, self.offsets[rows + 1] - starts)
        return Keys(self.text[positions], offsets)

    def followed_by(self, other: "Keys") -> "Keys":
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.text)])
        return Keys(np.concatenate([self.text, other.text]), offsets)

    def names(self) -> list[str]:
        text = self.text.tobytes()
        bounds = pairwise(self.offsets.tolist())
        return [text[start:end].decode(errors="replace") for start, end in bounds]


class OpenCases:
    """Row r of `numbers` and of `levels` belongs to key r. A new row is all zeros."""

    def __init__(self, keys: Keys, numbers: np.ndarray, levels: np.ndarray) -> None:
        self._seed = secrets.randbits(63)  # so that no choice of ids can collide
        self._fill(keys, numbers, levels)

    def __len__(self) -> int:
        return self._n_rows

    @property
    def keys(self) -> Keys:
        offsets = self._offsets[: len(self) + 1]
        return Keys(self._text[: offsets[-1]], offsets)

    @property
    def numbers(self) -> np.ndarray:
        return self._numbers[: len(self)]

    @property
    def levels(self) -> np.ndarray:
        return self._levels[: len(self)]

    def find(self, keys: Keys, *, add: bool) -> np.ndarray:
        """(keys,): the row of each key. One that is not there is added, or else MISSING."""
        hashes, rows = np.empty((2, len(keys.offsets) - 1), np.int64)
        if add:
            n_bytes = self._offsets[len(self)] + keys.offsets[-1] - keys.offsets[0]
            self._reserve(len(self) + len(rows), n_bytes)
        table = self._buckets, self._text, self._offsets
        self._n_rows = _find(*table, len(self), *keys, self._seed, add, hashes, rows)
        return rows

    def keep(self, rows: np.ndarray) -> None:
        """Drop every other row. Those that stay are numbered afresh."""
        self._fill(self.keys.take(rows), self._numbers[rows], self._levels[rows])

    def _fill(self, keys: Keys, numbers: np.ndarray, levels: np.ndarray) -> None:
        self._text, self._offsets = keys.text.copy(), keys.offsets.copy()
        self._numbers, self._levels = numbers, levels
        self._buckets = np.zeros(_n_buckets(len(numbers)), np.uint64)
        self._n_rows = 0
        self.find(keys, add=True)

    def _reserve(self, n_rows: int, n_bytes: int) -> None:
        if n_rows > len(self._numbers):
            self._numbers = _grown(self.numbers, _GROWTH * n_rows)
            self._levels = _grown(self.levels, _GROWTH * n_rows)
            self._offsets = _grown(self.keys.offsets, _GROWTH * n_rows + 1)
        if n_bytes > len(self._text):
            self._text = _grown(self.keys.text, 2 * n_bytes)
        if _n_buckets(n_rows) > len(self._buckets):
            old, self._buckets = self._buckets, np.zeros(_n_buckets(n_rows), np.uint64)
            _rehash(old, self._buckets)


def _n_buckets(n_rows: int) -> int:
    """A power of two, of which at most two thirds are in use."""
    return 1 << (3 * n_rows // 2 + 1).bit_length()


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    # The system hands out zeros only as they are touched, so spare rows take no memory.
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


@kernel
def _rehash(buckets: np.ndarray, larger: np.ndarray) -> None:
    """A bucket holds a hash in its upper half and its row plus one in the lower, or is zero."""
    size = len(larger)
    for bucket in buckets:
        if bucket:
            at = np.int64(bucket >> np.uint64(32)) & (size - 1)
            while larger[at]:
                at = (at + 1) & (size - 1)
            larger[at] = bucket


@kernel
def _find(
    buckets: np.ndarray,
    text: np.ndarray,
    offsets: np.ndarray,
    n_rows: int,
    wanted: np.ndarray,
    bounds: np.ndarray,
    seed: int,
    add: bool,
    hashes: np.ndarray,
    rows: np.ndarray,
) -> int:
    n_keys, mask, half = len(bounds) - 1, len(buckets) - 1, np.uint64(32)
    for i in range(n_keys):
        mixed = np.uint64(seed)
        for j in range(bounds[i], bounds[i + 1]):
            mixed = (mixed ^ (mixed >> half) ^ wanted[j]) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = mixed >> half
    for i in range(n_keys):
        if i % _LOOK_AHEAD == 0:
            # Loads with no branch between them overlap, which hides most of each cache miss.
            for j in range(i, min(i + _LOOK_AHEAD, n_keys)):
                rows[j] = buckets[hashes[j] & mask] & np.uint64(0xFFFFFFFF)
            for j in range(i, min(i + _LOOK_AHEAD, n_keys)):
                if len(text):
                    rows[j] = text[min(offsets[max(rows[j] - 1, 0)], len(text) - 1)]
        at, start, length = hashes[i] & mask, bounds[i], bounds[i + 1] - bounds[i]
        rows[i] = MISSING
        while buckets[at] and rows[i] == MISSING:
            row = np.int64(buckets[at] & np.uint64(0xFFFFFFFF)) - 1
            if np.int64(buckets[at] >> half) == hashes[i]:
                is_same = offsets[row + 1] - offsets[row] == length
                if is_same:
                    for j in range(length):
                        is_same &= text[offsets[row] + j] == wanted[start + j]
                if is_same:
                    rows[i] = row
            at = (at + 1) & mask
        if rows[i] == MISSING and add:
            for j in range(length):
                text[offsets[n_rows] + j] = wanted[start + j]
            offsets[n_rows + 1] = offsets[n_rows] + length
            buckets[at] = (np.uint64(hashes[i]) << half) | np.uint64(n_rows + 1)
            rows[i] = n_rows
            n_rows += 1
    return n_rows
