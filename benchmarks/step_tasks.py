"""Seeded synthetic tasks with outputs at every step. Each is `task(rng, n, ...) -> (X, Y)`."""

import numpy as np


def _lists(*arrays):
    return tuple(array.tolist() for array in arrays)


def _text(rng, symbols, shape, chances=None):
    return rng.choice(np.array(list(symbols), object), shape, p=chances)


def memory_and_parity(rng, n, length=200):
    """A or B first, then bits, with more As and Bs in place of some zeros. Each output is the
    parity of the ones so far, but the last input asks for the first."""
    bits = rng.integers(0, 2, (n, length + 2))
    bits[:, 0] = 0
    x, y = bits.astype(str).astype(object), np.array(["even", "odd"], object)[bits.cumsum(1) % 2]
    x = np.where((bits == 0) & (rng.random(x.shape) < 0.3), _text(rng, "AB", x.shape), x)
    x[:, 0] = y[:, -1] = _text(rng, "AB", n)
    x[:, -1] = "?"
    return _lists(x, y)


def _latest(x, symbols, default):
    """At each step, the last of `symbols` so far."""
    at = np.maximum.accumulate(np.where(np.isin(x, symbols), np.arange(x.shape[1]), -1), axis=1)
    return np.where(at < 0, default, np.take_along_axis(x, at, axis=1))


def last_value(rng, n, length=100):
    """About four stores of A, B or C among fillers. The last input asks for the latest."""
    rate = 4 / length
    x = _text(rng, "ABCwxyz", (n, length), [rate / 3] * 3 + [(1 - rate) / 4] * 4)
    x[:, -1] = "?"
    y = np.full(x.shape, None)
    y[:, -1] = _latest(x, list("ABC"), "nothing")[:, -1]
    return _lists(x, y)


def door(rng, n, length=100):
    """A door opens and closes about three times each. Each knock asks how it stands."""
    rate = 3 / length
    symbols = ["open", "close", "knock", "x", "y", "z"]
    x = _text(rng, symbols, (n, length), [rate, rate, rate] + [1 / 3 - rate] * 3)
    x[:, -1] = "knock"
    is_open = _latest(x, ["open", "close"], "close") == "open"
    return _lists(x, np.where(x == "knock", np.where(is_open, "open", "closed"), None))


def _things(rng, n, length, n_things):
    """Inputs in which each thing is set low or high about twice, and (n, length, things) signs
    of its first setting so far."""
    is_setting = rng.random((n, length)) < min(2 * n_things / length, 0.5)
    thing, is_high = rng.integers(0, n_things, (n, length)), rng.integers(0, 2, (n, length))
    names = np.array([[f"{i} low", f"{i} high"] for i in range(n_things)], object)
    x = np.where(is_setting, names[thing, is_high], _text(rng, "wxyz", (n, length)))
    signs, now, rows = np.zeros((n, length, n_things), np.int8), np.zeros((n, n_things)), range(n)
    for t in range(length):
        sets = is_setting[:, t] & (now[rows, thing[:, t]] == 0)
        now[rows, thing[:, t]] += sets * (2 * is_high[:, t] - 1)
        signs[:, t] = now
    return x, is_setting, signs


def many_things(rng, n, length=100, n_things=12):
    """Questions, at any step, ask how one of the things was first set."""
    x, is_setting, signs = _things(rng, n, length, n_things)
    asks = ~is_setting & (rng.random(x.shape) < 0.4)
    asked = rng.integers(0, n_things, x.shape)
    answers = np.take_along_axis(signs, asked[..., None], axis=2)[..., 0]
    x = np.where(asks, np.array([f"{i}?" for i in range(n_things)], object)[asked], x)
    return _lists(x, np.where(asks, np.array(["unset", "high", "low"], object)[answers], None))


def many_things_vote(rng, n, length=100, n_things=12):
    """One label, at the last step: whether more things were first set high than low."""
    x, _, signs = _things(rng, n, length, n_things)
    x[:, -1] = "?"
    y = np.full(x.shape, None)
    y[:, -1] = np.where(signs[:, -2].sum(axis=1) > 0, "yes", "no")
    return _lists(x, y)


def accuracy(predicted, truth):
    """The share of the given outputs that are right."""
    pairs = (
        pair for rows in zip(predicted, truth, strict=True) for pair in zip(*rows, strict=True)
    )
    return float(np.mean([guess == y for guess, y in pairs if y is not None]))


def last_accuracy(predicted, truth):
    return accuracy([row[-1:] for row in predicted], [row[-1:] for row in truth])
