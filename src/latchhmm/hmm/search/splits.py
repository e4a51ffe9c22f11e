"""Splitting labelled cases by tests of first occurrences, to see which inputs bear on the label.

Each family of tests is shortlisted by correlation with the label. The loss that a split saves
then decides.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import entropy
from latchhmm.hmm.steps import Steps
from latchhmm.jit import kernel


class CaseSplit(NamedTuple):
    gain: float  # nats saved, beyond what the luckiest of the tests would save by chance
    inputs: frozenset[int]
    parts: np.ndarray  # (cases,) the part that each falls in


_NO_SPLIT = CaseSplit(-math.inf, frozenset(), np.zeros(0))


class _Tests(NamedTuple):
    holds: np.ndarray  # (tests, cases) bool
    inputs: np.ndarray  # (tests, 2) those that each names


class Node:
    """Some of the cases. Tests name an input by its position in `inputs`."""

    def __init__(self, steps: Steps, inputs: np.ndarray, rows: np.ndarray) -> None:
        self.steps, self.inputs, self.rows = steps, inputs, rows
        classes, self._labels = np.unique(steps.labels[rows], return_inverse=True)
        is_class = self._labels[:, None] == np.arange(len(classes))
        self._counts = (is_class * steps.weights[rows, None]).astype(np.float32)
        self.totals = self._counts.sum(axis=0, dtype=float)
        self.loss = float(entropy(self.totals))

    def plain(self) -> CaseSplit:
        """An input occurs, occurs again, or comes before another."""
        first, times = self._from_start
        shortlist = self._telling(first, tuning.ORDERED_INPUTS)
        again = [_each(times >= n, shortlist) for n in (2, 3)]
        return self._best(_joined(_each(times > 0), *again, _orders(first, shortlist)))

    def after_trigger(self) -> CaseSplit:
        """After a trigger's first or second occurrence, an input occurs or precedes another."""
        splits = []
        triggers = self._trigger_like[: tuning.TRIGGERS]
        for trigger in triggers:
            since = np.zeros(len(self.rows), np.int32)
            first, times = self._from_start
            for _ in range(tuning.TRIGGER_REPEATS):
                if not times[trigger].any():
                    break
                since = since + first[trigger] + 1
                first, times = self.occurrences(since)
                shortlist = self._telling(first, tuning.INPUTS_AFTER_TRIGGER)
                tests = _joined(_each(times > 0, shortlist), _orders(first, shortlist))
                gain, inputs, parts = self._best(tests)
                named = inputs | {int(self.inputs[trigger])}
                splits.append(CaseSplit(gain - math.log(2 * len(triggers)), named, parts))
        return max(splits, key=lambda split: split.gain, default=_NO_SPLIT)

    def interaction(self) -> CaseSplit:
        """Two tests that say nothing alone. Each may itself be an exclusive-or of two inputs."""
        first, times = self._from_start
        paired = self._trigger_like[: tuning.PAIRED_INPUTS]
        pairs = paired[_pairs(len(paired))]
        just_one = _Tests((times[pairs[:, 0]] > 0) ^ (times[pairs[:, 1]] > 0), pairs)
        tests = _joined(
            _each(times > 0), _each(times > 1, paired), _orders(first, paired), just_one
        )
        varying = np.flatnonzero(tests.holds.any(axis=1) & ~tests.holds.all(axis=1))
        if not len(varying):
            return _NO_SPLIT
        # How two tests agree among some cases of the commonest class, less how among the others.
        products = np.zeros((len(varying), len(varying)), np.float32)
        is_commonest = self._labels == self.totals.argmax()
        for sign, side in (1, is_commonest), (-1, ~is_commonest):
            cases = np.flatnonzero(side)
            cases = cases[:: math.ceil(len(cases) / tuning.PAIRED_CASES)]
            signs = tests.holds[:, cases][varying] - np.float32(0.5)
            signs -= signs.mean(axis=1, keepdims=True)
            products += signs @ signs.T * np.float32(sign / len(cases))
        chosen = varying[list(np.unravel_index(np.abs(products).argmax(), products.shape))]
        parts = np.array([2, 1]) @ tests.holds[chosen]
        loss = entropy((parts == np.arange(4)[:, None]) @ self._counts).sum()
        gain = self.loss - loss - self._luck(products.size, 4)
        return CaseSplit(gain, self._named(tests.inputs[chosen]), parts)

    def _best(self, tests: _Tests) -> CaseSplit:
        inside = tests.holds.astype(np.float32) @ self._counts
        losses = entropy(inside) + entropy(self.totals - inside)
        best = int(losses.argmin())
        gain = self.loss - losses[best] - self._luck(len(self.inputs) ** 2, 2)
        return CaseSplit(gain, self._named(tests.inputs[best]), tests.holds[best])

    def _luck(self, n_tests: int, n_parts: int) -> float:
        return math.log(n_tests) + (n_parts - 1) * (len(self.totals) - 1) + tuning.SPLIT_MARGIN

    def _named(self, positions: np.ndarray) -> frozenset[int]:
        return frozenset(self.inputs[positions].ravel().tolist())

    def _telling(self, first: np.ndarray, n: int) -> np.ndarray:
        """The `n` inputs whose time of first occurrence correlates most with a common class."""
        if len(first) <= n:
            return np.arange(len(first))
        soon = np.log1p(first, dtype=np.float32)
        soon -= soon.mean(axis=1, keepdims=True)
        fit = ((soon @ self._errors) ** 2).sum(axis=1) / (np.einsum("ij,ij->i", soon, soon) + 1)
        return np.argsort(-fit, kind="stable")[:n]

    @cached_property
    def _errors(self) -> np.ndarray:
        """(cases, the commonest classes), each scaled by its spread."""
        common = np.argsort(-self.totals, kind="stable")[: tuning.CORRELATED_CLASSES]
        shares = self.totals[common] / self.totals.sum()
        errors = self._counts[:, common] - self.steps.weights[self.rows, None] * shares
        return (errors / np.sqrt(shares)).astype(np.float32)

    @cached_property
    def _trigger_like(self) -> np.ndarray:
        """All inputs, those first that many cases have and few repeat."""
        times = self._from_start[1]
        holders = np.count_nonzero(times, axis=1)
        repeats = (times.sum(axis=1) + 1) / (holders + 1)
        return np.argsort(-holders / repeats**4, kind="stable")

    @cached_property
    def _from_start(self) -> np.ndarray:
        return self.occurrences(np.zeros(len(self.rows), np.int32))

    def occurrences(self, since: np.ndarray) -> np.ndarray:
        """(2, inputs, cases): from each case's step `since` on, the steps until each input, and
        how often it occurs. One that never does is later than any that does."""
        steps = self.steps
        found = np.zeros((2, len(self.inputs) + 1, len(self.rows)), np.int32)
        found[0] = steps.longest
        position = np.full(steps.n_inputs + 1, len(self.inputs))
        position[self.inputs] = np.arange(len(self.inputs))
        starts = steps.offsets[self.rows] + since
        stops = steps.offsets[self.rows + 1]
        _find(steps.inputs, starts, stops, position, found)
        return found[:, :-1]


def _each(holds: np.ndarray, inputs: np.ndarray | None = None) -> _Tests:
    inputs = np.arange(len(holds)) if inputs is None else inputs
    return _Tests(holds[inputs], np.column_stack([inputs, inputs]))


def _orders(first: np.ndarray, inputs: np.ndarray) -> _Tests:
    pairs = inputs[_pairs(len(inputs))]
    return _Tests(first[pairs[:, 0]] < first[pairs[:, 1]], pairs)


def _pairs(n: int) -> np.ndarray:
    return np.argwhere(np.arange(n)[:, None] < np.arange(n))


def _joined(*families: _Tests) -> _Tests:
    return _Tests(*map(np.concatenate, zip(*families, strict=True)))


@kernel
def _find(
    inputs: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    position: np.ndarray,
    found: np.ndarray,
) -> None:
    for i in range(len(starts)):
        for t in range(stops[i] - 1, starts[i] - 1, -1):
            found[0, position[inputs[t]], i] = t - starts[i]
            found[1, position[inputs[t]], i] += 1
