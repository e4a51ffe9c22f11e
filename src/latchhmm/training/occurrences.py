"""Where each token first and last occurs in each case: all that scoring a grown latch needs.

A token is an input, or one input directly after another.
"""

from typing import NamedTuple

import numpy as np

from latchhmm.inference.steps import Steps
from latchhmm.jit import kernel

NEVER = np.iinfo(np.int32).max
NO_INPUT = -1

_MOST_PAIRED_INPUTS = 512
_MOST_PAIRS = 1000
_LEAST_PAIR_CASES = 5


class Index(NamedTuple):
    """In compressed rows, one a case."""

    offsets: np.ndarray  # (cases + 1,)
    token: np.ndarray
    first: np.ndarray  # positions within the case
    last: np.ndarray


class Occurrences:
    def __init__(self, steps: Steps) -> None:
        """`steps` has a label for each case. Tokens below `steps.n_inputs` are the inputs."""
        self.steps, n_inputs = steps, steps.n_inputs
        frequency = np.bincount(steps.inputs, minlength=n_inputs + 1)[:-1]
        common = np.argsort(-frequency, kind="stable")[:_MOST_PAIRED_INPUTS]
        rank = np.full(n_inputs + 1, len(common), np.int32)
        rank[common] = np.arange(len(common))
        holders = _pair_holders(steps.inputs, steps.offsets, steps.weights, rank, len(common) + 1)
        holders[-1] = holders[:, -1] = 0
        pairs = np.flatnonzero(holders >= _LEAST_PAIR_CASES)
        pairs = pairs[np.argsort(-holders.flat[pairs], kind="stable")[:_MOST_PAIRS]]
        pair_token = np.full(holders.shape, -1, np.int32)
        pair_token.flat[pairs] = n_inputs + np.arange(len(pairs))
        earlier, later = np.unravel_index(pairs, holders.shape)
        # (tokens,): each token's input, and the input that must come directly before it
        self.input = np.append(np.arange(n_inputs), common[later])
        self.previous = np.append(np.full(n_inputs, NO_INPUT), common[earlier])
        self.index = Index(*_index(steps.inputs, steps.offsets, rank, pair_token, len(self.input)))
        self._by_token = np.argsort(self.index.token, kind="stable")
        self._token_offsets = np.searchsorted(
            self.index.token[self._by_token], np.arange(len(self.input) + 1)
        )
        self._case = np.repeat(np.arange(len(steps)), np.diff(self.index.offsets))
        # (cases,): the last event, or the inert input where there is none
        self.final = steps.inputs[np.maximum(steps.offsets[1:] - 2, steps.offsets[:-1])]

    def of(self, token: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cases that have the token, and its first and last position in each."""
        entries = self._by_token[self._token_offsets[token] : self._token_offsets[token + 1]]
        return self._case[entries], self.index.first[entries], self.index.last[entries]

    def next_after(self, token: int, times: np.ndarray) -> np.ndarray:
        """(cases,): the token's first position after `times`, or NEVER."""
        cases, _, last = self.of(token)
        steps, wanted = self.steps, (int(self.previous[token]), int(self.input[token]))
        return _next(steps.inputs, steps.offsets, cases[last > times[cases]], times, *wanted)

    def sums(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(2, tokens, columns): sums of the (cases, columns) `values` over the cases in which
        the token occurs after `times`, and over those in which it occurs only then."""
        sums = _sums(self.index, times, values, len(self.input))
        sums[0] += sums[1]
        return sums


@kernel
def _pair_holders(
    inputs: np.ndarray, offsets: np.ndarray, weights: np.ndarray, rank: np.ndarray, size: int
) -> np.ndarray:
    holders, last_holder = np.zeros((size, size)), np.full((size, size), -1, np.int32)
    for i in range(len(weights)):
        for t in range(offsets[i] + 1, offsets[i + 1]):
            earlier, later = rank[inputs[t - 1]], rank[inputs[t]]
            if last_holder[earlier, later] != i:
                last_holder[earlier, later] = i
                holders[earlier, later] += weights[i]
    return holders


@kernel
def _index(
    inputs: np.ndarray, offsets: np.ndarray, rank: np.ndarray, pair_token: np.ndarray, n_tokens: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    room = min(2 * len(inputs), n_tokens * len(offsets))
    token, first, last = (
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
    )
    starts, entry, n_entries = np.zeros(len(offsets), np.int64), np.full(n_tokens, -1), 0
    for i in range(len(offsets) - 1):
        earlier = rank[-1]
        for t in range(offsets[i + 1] - offsets[i] - 1):
            x = inputs[offsets[i] + t]
            for found in (x, pair_token[earlier, rank[x]]):
                if found >= 0:
                    if entry[found] < starts[i]:
                        entry[found], token[n_entries], first[n_entries] = n_entries, found, t
                        n_entries += 1
                    last[entry[found]] = t
            earlier = rank[x]
        starts[i + 1] = n_entries
    return starts, token[:n_entries].copy(), first[:n_entries].copy(), last[:n_entries].copy()


@kernel
def _next(
    inputs: np.ndarray,
    offsets: np.ndarray,
    cases: np.ndarray,
    times: np.ndarray,
    previous: int,
    wanted: int,
) -> np.ndarray:
    """The token must occur after `times` in each of `cases`."""
    found = np.full(len(times), NEVER, np.int32)
    for i in cases:
        t = offsets[i] + max(times[i] + 1, previous != NO_INPUT)
        while inputs[t] != wanted or (previous != NO_INPUT and inputs[t - 1] != previous):
            t += 1
        found[i] = t - offsets[i]
    return found


@kernel
def _sums(index: Index, times: np.ndarray, values: np.ndarray, n_tokens: int) -> np.ndarray:
    """By whether the token straddles the time or lies wholly after it."""
    sums = np.zeros((3, n_tokens, values.shape[1]))
    for i in range(len(times)):
        time = times[i]
        if time != NEVER:
            for k in range(index.offsets[i], index.offsets[i + 1]):
                side, token = (index.first[k] > time) + (index.last[k] > time), index.token[k]
                for column in range(values.shape[1]):
                    sums[side, token, column] += values[i, column]
    return sums[1:]
