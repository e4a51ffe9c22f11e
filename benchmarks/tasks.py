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


def exclusive_or(rng, n, length):
    present = rng.random((n, 2)) < 0.5
    symbols = rng.permuted(np.where(present, [A, B], -1), axis=1)
    return _plant(rng, _fillers(rng, n, length), symbols), present[:, 0] ^ present[:, 1]


def first_after_trigger(rng, n, length):
    """A and B are a fifth of the events each. The first of them after the trigger decides."""
    x = _fillers(rng, n, length)
    common = rng.random(x.shape, dtype=np.float32) < 0.4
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
