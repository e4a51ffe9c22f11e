"""Which lines have been read, so that none counts twice when a log is sent again after a restart.

Lines are counted, and some of them are *landmarks*, whose hashes are kept: a fixed number spread
over all the lines, the first few of each file, and the latest. An input that is laid over those
at the right place agrees with every one. Headers and blank lines do not count, since they may come
any number of times.
"""

import math
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from latchhmm.jit import kernel
from latchhmm.reading.live.lines import Lines

SPREAD = 2**16  # landmarks, at most
LATEST = 1024
_MOST_FILES = 1000
_LONG = 16  # So many landmarks in a row are recognised anywhere, and fewer only up to the end.
_CHANCE = 1e-4  # that lines which the log often repeats are taken for old ones
_BLANK = 0  # a hash


class Landmarks(NamedTuple):
    n_lines: int
    positions: np.ndarray  # (landmarks,) ascending
    hashes: np.ndarray  # (landmarks,)
    tops: np.ndarray  # the position of the first line of each file
    headers: np.ndarray  # their hashes

    @classmethod
    def empty(cls) -> "Landmarks":
        none = np.zeros(0, np.int64)
        return cls(0, none, none, np.zeros(1, np.int64), none)

    @property
    def stride(self) -> int:
        """Every line at a multiple of this is a landmark."""
        return 1 << (self.n_lines // SPREAD).bit_length()

    def counts(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes != _BLANK) & ~np.isin(hashes, self.headers)

    def followed_by(self, hashes: np.ndarray) -> "Landmarks":
        counts = self.counts(hashes)
        ends = self.n_lines + np.cumsum(counts)
        tops = np.union1d(self.tops, ends[~counts & (hashes != _BLANK)])
        tops = np.union1d(tops[:1], tops[-_MOST_FILES:])
        whole = self._replace(n_lines=self.n_lines + int(counts.sum()), tops=tops)
        positions = np.concatenate([self.positions, np.arange(self.n_lines, whole.n_lines)])
        hashes = np.concatenate([self.hashes, hashes[counts]])
        is_kept = (positions % whole.stride == 0) | (positions >= whole.n_lines - LATEST)
        is_kept |= positions - tops[np.searchsorted(tops, positions, "right") - 1] < _LONG
        return whole._replace(positions=positions[is_kept], hashes=hashes[is_kept])


class Agreement(NamedTuple):
    """How far some lines agree with the landmarks, if the first has the position `start`."""

    start: int
    length: int  # lines, up to the last landmark that agrees
    n_landmarks: int
    n_distinct: int
    is_broken: bool  # whether one after them disagrees


class LinesRead:
    """It stands between the input and its parser: see `sieve`."""

    def __init__(self) -> None:
        self.patience = 0.0  # seconds that lines may wait for the first landmark to come
        self.last_old = 0  # the number in this input of the last line that was read before
        self.n_old = 0
        self.is_searching = False  # whether lines that come may still be old
        self._known = Landmarks.empty()
        self._scored: list[np.ndarray] = []  # the hashes of lines that `_known` does not have yet
        self._n_scored = 0
        self._passed: deque[np.ndarray] = deque()  # those of pieces that are still being scored
        self._header: str | None = None
        self._skips = self._has_times = False
        self._repeats = 0.0  # the share of the landmarks that equal an earlier one
        self._held = Lines(b"", 1, 0)
        self._start: int | None = None  # the position of the first held line, once that is known
        self._deadline = math.inf

    @property
    def landmarks(self) -> Landmarks:
        self._add_scored()
        return self._known

    def resume(self, known: Landmarks, *, skips: bool, has_times: bool) -> None:
        """Expect an input that may begin with lines of `known`. Without `skips`, they go on to be
        parsed like the others."""
        self._known, self._skips, self._has_times = known, skips, has_times
        self._scored, self._n_scored, self._header = [], 0, None
        self.is_searching = known.n_lines > 0
        self._repeats = 1 - len(np.unique(known.hashes)) / max(len(known.hashes), 1)

    def sieve(self, lines: Lines, final: bool) -> Lines:
        """The lines to parse. Those that may yet prove to be old are held back."""
        if not self.is_searching:
            self._passed.append(hashes_of(lines))
            return lines
        if self._held.size:
            lines = Lines(
                self._held.text + lines.text, self._held.first, self._held.size + lines.size
            )
        if lines.size and self._deadline == math.inf:
            self._deadline = time.monotonic() + self.patience
        hashes = hashes_of(lines)
        counted = np.flatnonzero(self._known.counts(hashes))
        has_header = bool(len(counted)) and bool(hashes[: counted[0]].any())
        n_old, self.is_searching = self._recognise(hashes[counted], has_header, final)
        cut = int(counted[n_old - 1]) + 1 if n_old else 0
        old, rest = _split(lines, cut)
        if n_old:
            self.n_old += n_old
            self.last_old = old.first + old.size - 1
        if self.is_searching:
            self._held = rest
            self._passed.append(hashes[:0])
            return _last_header(old, hashes, self._known) if self._skips else old
        self._held = Lines(b"", 1, 0)
        self._passed.append(hashes[cut:])
        if not self._skips:
            return lines
        header = _last_header(old, hashes, self._known)
        return Lines(header.text + rest.text, header.first, header.size + rest.size)

    def commit(self, header: str | None) -> None:
        """The earliest piece that passed the sieve has been scored. `header` is the parser's."""
        if header is not None and header != self._header:
            self._header, own = header, hashes_of(Lines(f"{header}\n".encode(), 1, 1))
            self._known = self._known._replace(headers=np.union1d(self._known.headers, own))
        self._scored.append(self._passed.popleft())
        self._n_scored += len(self._scored[-1]) + 1
        if self._n_scored > 4 * SPREAD:
            self._add_scored()

    def abandon(self) -> None:
        """What passed the sieve and is not committed will never be scored."""
        self._passed.clear()

    def _add_scored(self) -> None:
        if self._scored:
            self._known = self._known.followed_by(np.concatenate(self._scored))
            self._scored, self._n_scored = [], 0

    def _recognise(self, hashes: np.ndarray, has_header: bool, final: bool) -> tuple[int, bool]:
        """How many of these lines are old, and whether the rest must wait for more to tell."""
        known, n_old = self._known, 0
        while n_old < len(hashes):
            rest = hashes[n_old:]
            if self._start is not None:
                agreed = _agreement(known, rest, self._start)
            else:
                found, may_come = self._search(rest, has_header and not n_old, final)
                if found is None:
                    return n_old, may_come and not final
                agreed = found
            n_old += agreed.length
            self._start = agreed.start + agreed.length
            if self._start == known.n_lines:
                return n_old, False
            if not agreed.is_broken:
                return (len(hashes), False) if final else (n_old, True)
            self._start = None  # The log has lost or gained lines here.
        return n_old, not final

    def _search(
        self, hashes: np.ndarray, has_header: bool, final: bool
    ) -> tuple[Agreement | None, bool]:
        """The place of these lines among the old, if it is clear, or whether it may become so."""
        known = self._known
        may_come = self._may_precede_landmark(len(hashes))
        window = hashes[: known.stride + _LONG]
        for anchor in np.flatnonzero(np.isin(window, known.hashes))[:_LONG].tolist():
            start = _best_start(known, hashes, anchor)
            agreed = _agreement(known, hashes, start, anchor)
            is_long = agreed.n_landmarks >= _LONG
            is_rare = agreed.n_distinct > 1 and self._repeats**agreed.n_distinct < _CHANCE
            if is_rare and is_long:
                return agreed, False
            if start < 0 or _agreement(known, hashes, start).is_broken:
                continue
            # Few landmarks agree, so the lines must begin where a file began, or end where the
            # last run ended. A line with a time is seldom written twice, and so proves more.
            is_top = start in known.tops if has_header else start == len(known.headers) == 0
            is_whole = start + agreed.length == known.n_lines
            if is_top and (is_whole or final or is_long):
                return agreed, False
            if is_rare and (is_whole or (final and self._has_times)):
                return agreed, False
            may_come |= not is_whole and (is_top or self._has_times)
        return None, may_come

    def _may_precede_landmark(self, n_lines: int) -> bool:
        """Whether so few lines, of which none is known, could still be old ones."""
        if self.n_old and self._has_times and n_lines == 1:
            return True  # After a line that was changed, more old ones are likely.
        stride = self._known.stride
        return stride > 1 and n_lines < _LONG * stride and time.monotonic() < self._deadline


def _best_start(known: Landmarks, hashes: np.ndarray, anchor: int) -> int:
    """Of the places where the line `anchor` is a landmark, the first that those after it fit."""
    starts = known.positions[known.hashes == hashes[anchor]] - anchor
    for line in range(anchor + 1, min(anchor + _LONG, len(hashes))):
        nearest = np.searchsorted(known.positions, starts + line).clip(max=len(known.hashes) - 1)
        fits = (known.positions[nearest] != starts + line) | (known.hashes[nearest] == hashes[line])
        if not fits.any():
            break
        starts = starts[fits]
    return int(starts[0])


def _agreement(
    known: Landmarks, hashes: np.ndarray, start: int, first_compared: int = 0
) -> Agreement:
    low, high = np.searchsorted(known.positions, [start + first_compared, start + len(hashes)])
    lines, expected = known.positions[low:high] - start, known.hashes[low:high]
    wrong = np.flatnonzero(hashes[lines] != expected)
    n_agreeing = int(wrong[0]) if len(wrong) else len(lines)
    length = int(lines[n_agreeing - 1]) + 1 if n_agreeing else 0
    return Agreement(
        start, length, n_agreeing, len(np.unique(expected[:n_agreeing])), len(wrong) > 0
    )


def _starts(lines: Lines) -> np.ndarray:
    """(lines + 1,): where each begins in the text."""
    return np.append(0, np.flatnonzero(np.frombuffer(lines.text, np.uint8) == ord("\n")) + 1)


def _split(lines: Lines, size: int) -> tuple[Lines, Lines]:
    at = int(_starts(lines)[size]) if size else 0
    rest = Lines(lines.text[at:], lines.first + size, lines.size - size)
    return Lines(lines.text[:at], lines.first, size), rest


def _last_header(old: Lines, hashes: np.ndarray, known: Landmarks) -> Lines:
    """All that a parser needs of lines that are skipped, numbered as the last of them."""
    after, headers = old.first + old.size, np.isin(hashes[: old.size], known.headers)
    if not headers.any():
        return Lines(b"", after, 0)
    line, starts = np.flatnonzero(headers)[-1], _starts(old)
    return Lines(old.text[starts[line] : starts[line + 1]], after - 1, 1)


def hashes_of(lines: Lines) -> np.ndarray:
    hashes = np.empty(lines.size, np.int64)
    _hash_lines(np.frombuffer(lines.text, np.uint8), hashes)
    return hashes


@kernel
def _hash_lines(text: np.ndarray, hashes: np.ndarray) -> None:
    """Snapshots keep these, so they must never change."""
    mixed, line = np.uint64(_BLANK), 0
    for byte in text:
        if byte == 10:
            hashes[line] = mixed
            mixed = np.uint64(_BLANK)
            line += 1
        else:
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ byte) * np.uint64(0x9E3779B97F4A7C15)
