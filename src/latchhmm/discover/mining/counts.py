"""Invariants of which events occur, how often, and which equally often."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from latchhmm.discover.invariants.base import SIDES
from latchhmm.discover.invariants.counts import AtLeast, AtMost, Balance, NothingNew
from latchhmm.discover.mining import tails
from latchhmm.discover.mining.occurrences import LEAST_CASES, Occurrences
from latchhmm.discover.mining.proposal import Proposal

_MOST_BROKEN_PAIR = 0.05  # of the cases that have either event
_MOST_BROKEN_SUM = 0.1
_MOST_TERMS = 4  # of a sum
_FIXED = 0.8  # With one count in this share of all cases, an event needs no equality.


def of_occurrence(seen: Occurrences, new_event: int, are_periods: bool) -> Iterator[Proposal]:
    n_cases = len(seen.events)
    for most in 0, 2, 10, 100:
        yield Proposal(NothingNew(event=new_event, most=most, cases=n_cases), n_cases * (most + 1))
    for code in range(new_event):
        yield Proposal(AtMost(event=code, most=0, cases=n_cases), n_cases)
        cases, counts = seen.of(code)
        if len(cases):
            yield from _at_most(code, counts, n_cases, are_periods)
        if seen.is_finished[cases].any():
            yield from _at_least(seen, code, are_periods)


def _at_most(code: int, counts: np.ndarray, n_cases: int, are_periods: bool) -> Iterator[Proposal]:
    median, spread = tails.median_and_spread(counts)
    coverage = len(counts) / n_cases
    usual = 0 if are_periods and coverage < 0.5 else int(median)
    if len(counts) < LEAST_CASES:  # Too few to show a spread, so only a surge counts.
        limits = tails.upper_limits(median, float(counts.max()), n_cases, tails.FAR)
    elif spread == 0 and not are_periods:
        fixed = AtMost(event=code, most=usual, usual=usual, cases=len(counts))
        yield Proposal(fixed, len(counts), interest=coverage)
        limits = tails.upper_limits(median, 1.0, len(counts), tails.FAR[:1])
    else:
        # Where a period starts is chance, so even a steady count varies as Poisson's does.
        spread = max(spread, math.sqrt(median)) if are_periods else spread
        limits = tails.upper_limits(median, spread, len(counts), tails.NEAR[2:])
        limits += tails.upper_limits(median, spread, n_cases, tails.FAR)
    if are_periods and (record := 2.0 * counts.max()) > limits[-len(tails.FAR)].value:
        # Bursts in training pass the other limits, and must not hide one that dwarfs them.
        limits.append(tails.Limit(record, n_cases, tails.ceiling_at(tails.FAR[0])))
        limits.sort()
    for limit in limits:
        most = int(tails.rounded_up(limit.value, limit.value - median))
        cases = n_cases if are_periods else len(counts)
        invariant = AtMost(event=code, most=most, usual=usual, cases=cases)
        # A period's count varies by chance, so there a limit with some room still says something.
        is_telling = len(counts) >= LEAST_CASES and (
            are_periods or tails.is_informative(most, counts)
        )
        yield Proposal(invariant, limit.stake, limit.ceiling, coverage / 4 if is_telling else 0.0)


def _at_least(seen: Occurrences, code: int, are_periods: bool) -> Iterator[Proposal]:
    cases, counts = seen.of(code)
    counts, n_cases = counts[seen.is_finished[cases]], int(seen.is_finished.sum())
    low, usual = np.quantile(counts, [1 - tails.BULK, 0.5], method="higher").tolist()
    coverage = len(counts) / n_cases
    # Where many running cases lack it yet, "always" is a guess about how they will end, which
    # the finished ones must bear out fully.
    n_lacking_yet = np.sum(~seen.is_finished) - np.sum(~seen.is_finished[cases])
    is_guess = n_lacking_yet > (1 - tails.BULK) * len(seen.events)
    if coverage > (0.99 if is_guess else 0.5):
        # A template that is always there in numbers has surely vanished, however short the log.
        stake = n_cases * math.sqrt(low) if are_periods else n_cases
        always = AtLeast(event=code, least=1, usual=usual, cases=n_cases)
        yield Proposal(always, stake, interest=coverage / 2)
    if len(counts) < LEAST_CASES:
        return
    if low == usual > 1 and not are_periods:
        yield Proposal(AtLeast(event=code, least=low, usual=usual, cases=len(counts)), len(counts))
    elif low // 4 > 1:
        fewer = AtLeast(event=code, least=low // 4, usual=usual, cases=len(counts))
        yield Proposal(fewer, len(counts), tails.ceiling_at(tails.NEAR[-1]))


def of_equal_counts(seen: Occurrences) -> Iterator[Proposal]:
    """Sums of counts, each added or taken away, that come to the same in nearly all cases."""
    counts = np.asfortranarray(seen.counts[seen.is_finished])
    if len(counts) < LEAST_CASES:
        return
    varying = [
        column
        for column, own in enumerate(counts.T)
        if _share_of_mode(own) < _FIXED or np.mean(own == 0) >= _FIXED
    ]
    found = np.zeros((0, counts.shape[1]))
    for signs in [*_equal_pairs(counts, varying), *_constant_sums(counts, varying)]:
        with_it = np.vstack([found, signs])
        if np.linalg.matrix_rank(with_it) == len(with_it):  # or it follows from the others
            found = with_it
            yield from _balances(seen, counts, signs)


def _share_of_mode(numbers: np.ndarray) -> float:
    return np.bincount(numbers - numbers.min()).max() / len(numbers)


def _equal_pairs(counts: np.ndarray, columns: list[int]) -> Iterator[np.ndarray]:
    """The least broken first."""
    has = (counts > 0).astype(np.float32)
    both = has.T @ has
    pairs = []
    for a, b in combinations(columns, 2):
        either = both[a, a] + both[b, b] - both[a, b]
        if either >= LEAST_CASES and either - both[a, b] < _MOST_BROKEN_PAIR * either:
            pairs.append((np.count_nonzero(counts[:, a] != counts[:, b]) / either, a, b))
    for share, a, b in sorted(pairs):
        if share < _MOST_BROKEN_PAIR:
            signs = np.zeros(counts.shape[1], np.int32)
            signs[[a, b]] = 1, -1
            yield signs


def _constant_sums(counts: np.ndarray, columns: list[int]) -> Iterator[np.ndarray]:
    """From each event, greedily add or take away the one that most lowers the sum's variance."""
    if len(columns) < 2:
        return
    own = counts[:, columns]
    covariance = np.cov(np.minimum(own, np.quantile(own, 0.995, axis=0).clip(min=1)).T)
    for start in range(len(columns)):
        signs = np.zeros(len(columns), np.int32)
        signs[start] = 1
        for _ in range(_MOST_TERMS - 1):
            shared = covariance @ signs
            change = np.where(signs == 0, covariance.diagonal() - 2 * abs(shared), np.inf)
            if change[best := change.argmin()] >= 0:
                break
            signs[best] = -np.sign(shared[best])
            sums, usual = _sums(own, signs)
            is_pair = np.count_nonzero(signs) == 2 and signs.sum() == usual == 0
            if not is_pair and np.mean(sums != usual) < _MOST_BROKEN_SUM:
                whole = np.zeros(counts.shape[1], np.int32)
                whole[columns] = signs
                yield whole
                break


def _sums(counts: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, int]:
    """The sum in each case to which it applies, and its median. A case with none of the events
    would keep a sum of zero whatever the process, and so says nothing for it."""
    terms = counts[:, signs != 0]
    sums, has_any = terms @ signs[signs != 0], terms.any(axis=1)
    usual = int(np.median(sums[has_any])) if has_any.any() else 0
    return (sums if usual else sums[has_any]), usual


def _balances(seen: Occurrences, counts: np.ndarray, signs: np.ndarray) -> Iterator[Proposal]:
    sums, usual = _sums(counts, signs)
    if len(sums) < LEAST_CASES:
        return
    if usual < 0 or (usual == 0 and signs.sum() > 0):
        signs, usual, sums = -signs, -usual, -sums  # It reads better the other way round.
    common = np.array(seen.common)
    events, others = tuple(common[signs > 0].tolist()), tuple(common[signs < 0].tolist())
    by_code = np.zeros(len(seen.support), np.int64)
    by_code[common] = signs
    so_far = np.cumsum(by_code[seen.events.codes])
    so_far -= np.append(0, so_far)[seen.events.offsets[seen.owners]]
    varies = 1 - min(_share_of_mode(counts[:, c]) for c in np.flatnonzero(signs))
    for side, direction in SIDES:
        ever = np.unique(seen.owners[direction * (so_far - usual) > 0])
        at_end = np.count_nonzero(direction * (sums - usual) > 0)
        is_lasting = direction * usual >= 0 and seen.is_finished[ever].sum() <= at_end
        balance = Balance(
            events=events,
            others=others,
            usual=usual,
            side=side,
            is_lasting=bool(is_lasting),
            cases=len(sums),
        )
        yield Proposal(balance, len(sums), interest=varies * len(sums) / len(counts))
