"""Seeded synthetic tasks. Each is `task(rng, n, length) -> (sequences, labels)`.

Only the fillers grow with the length. Sequences are rows of integers: fillers count up from
FILLER, and the symbols that matter are below it.
"""

from functools import partial

import numpy as np

A, B, C, TRIGGER = 0, 1, 2, 3
FILLER = 20


def _fillers(rng, n, length, n_fillers=4):
    return rng.integers(FILLER, FILLER + n_fillers, (n, length), dtype=np.int32)


def _places(rng, n, length, k):
    """(n, k) distinct positions, ascending in each row."""
    return np.sort(rng.integers(0, length - k + 1, (n, k)), axis=1) + np.arange(k)


def _plant(rng, x, symbols):
    """Put each row of `symbols` at random places, in order. A negative one is left out."""
    rows, places = np.arange(len(x))[:, None], _places(rng, *x.shape, symbols.shape[1])
    x[rows, places] = np.where(symbols < 0, x[rows, places], symbols)
    return x


def first_symbol(rng, n, length):
    x = _fillers(rng, n, length)
    x[:, 0] = labels = rng.integers(0, 2, n)
    return x, labels


def order(rng, n, length, k=2, n_fillers=4):
    """k symbols, each A or B. The class is which they were, in order."""
    symbols = rng.integers(0, 2, (n, k))
    return _plant(rng, _fillers(rng, n, length, n_fillers), symbols), symbols @ 2 ** np.arange(k)


def stored_value(rng, n, length):
    values = rng.integers(0, 10, (n, 1))
    return _plant(rng, _fillers(rng, n, length), values), values[:, 0]


def exclusive_or(rng, n, length, k=2, n_others=0):
    """Whether an odd number of k symbols occur. The others are as rare, and mean nothing."""
    present = rng.random((n, k + n_others)) < 0.5
    symbols = rng.permuted(np.where(present, np.arange(k + n_others), -1), axis=1)
    return _plant(rng, _fillers(rng, n, length), symbols), present[:, :k].sum(axis=1) % 2 == 1


def _shuffled(rng, n, k):
    """(n, k) symbols in a random order, and the place of each symbol."""
    symbols = rng.permuted(np.tile(np.arange(k), (n, 1)), axis=1)
    return symbols, symbols.argsort(axis=1).T


def in_the_middle(rng, n, length, n_fillers=4):
    """A, B and C occur once each. Whether B lies between the others."""
    symbols, (a, b, c) = _shuffled(rng, n, 3)
    return _plant(rng, _fillers(rng, n, length, n_fillers), symbols), (a < b) == (b < c)


def cyclic_order(rng, n, length):
    """A, B and C occur once each. Whether as ABC, BCA or CAB."""
    symbols, (a, b, c) = _shuffled(rng, n, 3)
    return _plant(rng, _fillers(rng, n, length), symbols), (a < b) ^ (b < c) ^ (a < c)


def four_in_order(rng, n, length):
    """Four symbols occur once each. Whether in one order of the 24."""
    symbols, _ = _shuffled(rng, n, 4)
    return _plant(rng, _fillers(rng, n, length), symbols), (symbols == np.arange(4)).all(axis=1)


def four_in_turn(rng, n, length):
    """Four symbols occur about three times each. Whether one of each can be picked in order."""
    symbols = rng.integers(0, 4, (n, 12))
    n_found = np.zeros(n, int)
    for column in symbols.T:
        n_found += column == n_found
    return _plant(rng, _fillers(rng, n, length), symbols), n_found == 4


def vote(rng, n, length, n_races=12):
    """Symbols race in pairs, and some pairs never start. Whether more are won by the even one."""
    symbols = rng.integers(0, 2 * n_races, (n, 2 * n_races))
    votes = np.zeros((n, n_races), int)
    for column in symbols.T[::-1]:
        votes[np.arange(n), column // 2] = 1 - 2 * (column % 2)
    x = _fillers(rng, n, length) + 2 * n_races
    return _plant(rng, x, symbols), votes.sum(axis=1) > 0


def reversed_by_third(rng, n, length):
    """Whether A comes before B, but the other way round if C occurs."""
    symbols, (a, b, _) = _shuffled(rng, n, 3)
    has_c = rng.random(n) < 0.5
    symbols[(symbols == C) & ~has_c[:, None]] = -1
    return _plant(rng, _fillers(rng, n, length), symbols), (a < b) ^ has_c


def nested_race(rng, n, length):
    """The first of three symbols decides which two others race from then on."""
    symbols, places = _shuffled(rng, n, 9)
    branch, start, cases = places[:3].argmin(axis=0), places[:3].min(axis=0), np.arange(n)
    one, other = (places[first + 2 * branch, cases] for first in (3, 4))
    one, other = np.where(one > start, one, 9), np.where(other > start, other, 9)
    return _plant(rng, _fillers(rng, n, length), symbols), 2 * branch + (one < other)


def first_after_trigger(rng, n, length, share=0.4):
    """A and B together are `share` of the events. The first of them after the trigger decides."""
    x = _fillers(rng, n, length)
    common = rng.random(x.shape, dtype=np.float32) < share
    common[:, -1] = True
    x[common] = rng.integers(0, 2, common.sum())
    at = rng.integers(0, length - 1, n)
    x[np.arange(n), at] = TRIGGER
    deciding = ((x <= B) & (np.arange(length) > at[:, None])).argmax(axis=1)
    return x, x[np.arange(n), deciding]


def b_before_c(rng, n, length):
    """Whether, after the first A, a B comes before any C."""
    symbols = rng.integers(0, 3, (n, 6))
    started = np.cumsum(symbols == A, axis=1) > 0
    deciding = started & (symbols != A)
    labels = deciding.any(axis=1) & (symbols[np.arange(n), deciding.argmax(axis=1)] == B)
    return _plant(rng, _fillers(rng, n, length), symbols), labels


def three_times(rng, n, length):
    counts = rng.integers(0, 6, n)
    symbols = np.where(np.arange(5) < counts[:, None], A, -1)
    return _plant(rng, _fillers(rng, n, length), symbols), counts >= 3


def rare_pair(rng, n, length):
    """One case in 100 has A, then B. Many others have B then A, or one of them."""
    patterns = np.array([[A, B], [B, A], [A, -1], [B, -1], [-1, -1]])
    kinds = rng.choice(5, n, p=[0.01, 0.24, 0.25, 0.25, 0.25])
    return _plant(rng, _fillers(rng, n, length), patterns[kinds]), kinds == 0


def random_labels(rng, n, length):
    return order(rng, n, length)[0], rng.integers(0, 2, n)


order_of_three = partial(order, k=3)


def mislabelled(rng, labels, share):
    """The labels, with `share` of them replaced by another class."""
    classes, codes = np.unique(labels, return_inverse=True)
    shift = rng.integers(1, len(classes), len(codes)) * (rng.random(len(codes)) < share)
    return classes[(codes + shift) % len(classes)]
