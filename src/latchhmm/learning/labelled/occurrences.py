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
        common = steps.commonest_inputs(_MOST_PAIRED_INPUTS)
        rank = np.full(n_inputs + 1, len(common), np.int32)
        rank[common] = np.arange(len(common))
        holders = np.zeros((len(common) + 1, len(common) + 1))
        last_holder = np.full(holders.shape, -1)
        _count_pairs(steps.inputs, steps.offsets, steps.weights, rank, holders, last_holder)
        holders[-1] = holders[:, -1] = 0
        pairs = np.flatnonzero(holders >= _LEAST_PAIR_CASES)
        pairs = pairs[np.argsort(-holders.flat[pairs], kind="stable")[:_MOST_PAIRS]]
        pair_token = np.full(holders.shape, -1, np.int32)
        pair_token.flat[pairs] = n_inputs + np.arange(len(pairs))
        earlier, later = np.unravel_index(pairs, holders.shape)
        # (tokens,): each token's input, and the input that must come directly before it
        self.input = np.append(np.arange(n_inputs), common[later])
        self.previous = np.append(np.full(n_inputs, NO_INPUT), common[earlier])
        room = min(2 * len(steps.inputs), len(self.input) * len(steps))
        index = Index(np.zeros(len(steps) + 1, np.int64), *np.empty((3, room), np.int32))
        _fill(index, steps.inputs, steps.offsets, rank, pair_token, np.full(len(self.input), -1))
        self.index = Index(index.offsets, *(part[: index.offsets[-1]].copy() for part in index[1:]))
        narrow = np.min_scalar_type(len(self.input))  # NumPy sorts short integers by radix.
        self._by_token = np.argsort(self.index.token.astype(narrow), kind="stable")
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
        found = np.full(len(times), NEVER, np.int32)
        _find(steps.inputs, steps.offsets, cases[last > times[cases]], times, *wanted, found)
        return found

    def sums(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(2, tokens, columns): sums of the (cases, columns) `values` over the cases in which
        the token occurs after `times`, and over those in which it occurs only then."""
        sums = np.zeros((3, len(self.input), values.shape[1]))
        _add_up(self.index, times, values, sums)
        sums[1] += sums[2]
        return sums[1:]


@kernel
def _count_pairs(
    inputs: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    rank: np.ndarray,
    holders: np.ndarray,
    last_holder: np.ndarray,
) -> None:
    for i in range(len(weights)):
        for t in range(offsets[i] + 1, offsets[i + 1]):
            earlier, later = rank[inputs[t - 1]], rank[inputs[t]]
            if last_holder[earlier, later] != i:
                last_holder[earlier, later] = i
                holders[earlier, later] += weights[i]


@kernel
def _fill(
    index: Index,
    inputs: np.ndarray,
    offsets: np.ndarray,
    rank: np.ndarray,
    pair_token: np.ndarray,
    entry: np.ndarray,
) -> None:
    """`entry` is scratch: each token's latest place in the index."""
    starts, token, first, last = index
    n_entries = 0
    for i in range(len(offsets) - 1):
        earlier = rank[-1]
        for t in range(offsets[i + 1] - offsets[i] - 1):
            x = inputs[offsets[i] + t]
            for turn in range(2):
                found = pair_token[earlier, rank[x]] if turn else x
                if found >= 0:
                    if entry[found] < starts[i]:
                        entry[found], token[n_entries], first[n_entries] = n_entries, found, t
                        n_entries += 1
                    last[entry[found]] = t
            earlier = rank[x]
        starts[i + 1] = n_entries


@kernel
def _find(
    inputs: np.ndarray,
    offsets: np.ndarray,
    cases: np.ndarray,
    times: np.ndarray,
    previous: int,
    wanted: int,
    found: np.ndarray,
) -> None:
    """The token must occur after `times` in each of `cases`."""
    for k in range(len(cases)):
        i = cases[k]
        t = offsets[i] + times[i] + 1
        # Before a case's first event stands another's inert end, which matches no input.
        while inputs[t] != wanted or (previous != NO_INPUT and inputs[t - 1] != previous):
            t += 1
        found[i] = t - offsets[i]


@kernel
def _add_up(index: Index, times: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """By whether the token lies before the time, straddles it, or lies wholly after it."""
    offsets, token, first, last = index
    for i in range(len(times)):
        time = times[i]
        if time != NEVER:
            for k in range(offsets[i], offsets[i + 1]):
                side = (first[k] > time) + (last[k] > time)
                for column in range(values.shape[1]):
                    sums[side, token[k], column] += values[i, column]
