"""Independent crisp latches, and the regression of a group of outputs on their values.

A crisp latch is a race: the first of its inputs to occur sets it. So its value at every output
follows from where each input first occurs in each sequence, with no pass over the steps. A soft
latch may instead be rewritten, so that the latest of its inputs decides.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latchhmm.hmm import logistic
from latchhmm.hmm.steps import Steps

PENALTY = 0.02
"""On half the squared weights. It is small, because outputs are often certain."""

_CONTEXT_PENALTY = 1.0  # A context departs from the shared bias only on evidence.
_MOST_OWN_BIASES = 32  # Each is a feature, and a Newton step grows with their square.
_MOST_RENEWALS = 12  # of the curvature, in one regression
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Race:
    moves: dict[int, int]  # the value that each input sets
    set_at: np.ndarray  # (sequences,) the step that sets it
    value: np.ndarray  # (sequences,)
    latest: np.ndarray | None = None  # (steps,) its values, if it is rewritten

    @property
    def n_values(self) -> int:
        """Counting 0."""
        return max(1, *self.moves.values()) + 1

    @property
    def is_rewritten(self) -> bool:
        return self.latest is not None

    @property
    def n_choices(self) -> int:
        """That its description names: each input, and that it is rewritten."""
        return len(self.moves) + 1 if self.is_rewritten else len(self.moves)


class FirstOccurrences:
    """The first occurrence of each input in each sequence, ordered by input."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.sequence_at = np.repeat(np.arange(len(steps)), steps.lengths)
        keys = steps.inputs.astype(np.int64) * len(steps) + self.sequence_at
        keys, at = np.unique(keys, return_index=True)
        acts = keys < steps.n_inputs * len(steps)
        self.step = at[acts]
        inputs, self.sequence = np.divmod(keys[acts], len(steps))
        self.offsets = np.searchsorted(inputs, np.arange(steps.n_inputs + 1))

    def race(self, moves: dict[int, int], rewritten: bool = False) -> Race:
        """Values are renumbered to leave no gap."""
        rank = {value: i for i, value in enumerate(sorted({0, *moves.values()}))}
        moves = {x: rank[value] for x, value in moves.items()}
        set_at = np.full(len(self.steps), _NEVER)
        value = np.zeros(len(self.steps), np.int64)
        for x, target in moves.items():
            own = slice(self.offsets[x], self.offsets[x + 1])
            wins = self.step[own] < set_at[self.sequence[own]]
            won = self.sequence[own][wins]
            set_at[won] = self.step[own][wins]
            value[won] = target
        return Race(moves, set_at, value, self._latest(moves) if rewritten else None)

    def _latest(self, moves: dict[int, int]) -> np.ndarray:
        steps = self.steps
        targets = np.full(self.steps.n_inputs + 1, -1, np.int16)
        targets[list(moves)] = list(moves.values())
        written, starts = targets[steps.inputs], steps.offsets[:-1][steps.lengths > 0]
        written[starts] = np.maximum(written[starts], 0)
        writes = np.flatnonzero(written >= 0)
        return np.repeat(written[writes], np.diff(writes, append=len(written)))

    def commonest(self, n_inputs: int) -> list[int]:
        """The inputs that occur in the most sequences."""
        return np.argsort(-np.diff(self.offsets), kind="stable")[:n_inputs].tolist()


class Regression(NamedTuple):
    races: tuple[Race, ...]
    coefficients: np.ndarray  # (features, logits): biases, then each race's values from 1
    loss: float  # nats for the outputs
    length: float  # and for the weights too


class Group:
    """The outputs in some contexts, which share their weights."""

    def __init__(self, firsts: FirstOccurrences, contexts: np.ndarray) -> None:
        steps, self.firsts, self.contexts = firsts.steps, firsts, contexts
        inside = np.isin(steps.outputs[steps.output_steps] // steps.n_outputs, contexts)
        self.step, self.weights = steps.output_steps[inside], steps.output_weights[inside]
        self.sequence = firsts.sequence_at[self.step]
        context, symbols = np.divmod(steps.outputs[self.step], steps.n_outputs)
        self.classes, self.labels = np.unique(symbols, return_inverse=True)
        # The commonest contexts may depart from the shared bias.
        by_count = contexts[np.argsort(-steps.output_counts[contexts].sum(axis=1), kind="stable")]
        n_own_biases = _MOST_OWN_BIASES if len(contexts) > 1 else 0
        self.own_bias = by_count[:n_own_biases]
        rank = np.zeros(steps.n_contexts, np.int64)
        rank[self.own_bias] = np.arange(1, len(self.own_bias) + 1)
        self._bias_value = rank[context]
        self.per_weight = 0.5 * math.log(1 + self.weights.sum()) * (len(self.classes) - 1)

    def values(self, race: Race) -> np.ndarray:
        """(outputs,)"""
        if race.latest is not None:
            return race.latest[self.step]
        return np.where(self.step >= race.set_at[self.sequence], race.value[self.sequence], 0)

    def regress(self, races: tuple[Race, ...], near: Regression | None = None) -> Regression:
        """`near` is a regression on mostly the same races, to start from."""
        columns, sizes = self._columns(races)
        rows, weights = _distinct(
            [*columns, self.labels], [*sizes, len(self.classes)], self.weights
        )
        features = _one_hot([column[rows] for column in columns], sizes)
        labels = self.labels[rows]
        penalties = np.full(len(features), PENALTY)
        penalties[1 : sizes[0]] = _CONTEXT_PENALTY
        start = np.zeros((len(features), logistic.n_logits(len(self.classes))))
        if near is not None:
            known = dict(zip((None, *near.races), self.parts(near), strict=True))
            for race, part in zip(
                (None, *races), self.parts(Regression(races, start, 0, 0)), strict=True
            ):
                part[:] = known.get(race, 0)

        def evaluate(point: np.ndarray, curved: bool) -> logistic.Slopes:
            errors = logistic.residuals(point.T @ features, labels, weights)
            return logistic.slopes(features, errors, curved)

        # Curvature changes by orders of magnitude as outputs become certain, so it is renewed.
        point = start
        for _ in range(_MOST_RENEWALS):
            earlier = point
            point = logistic.minimise(evaluate, point, penalties, 0.02, max_steps=3)
            if point is earlier:
                break
        loss = float(evaluate(point, False).loss)
        size = (penalties @ point**2).sum() / 2
        n_weights = len(self.contexts) + sum(race.n_values - 1 for race in races)
        return Regression(races, point, loss, loss + size + n_weights * self.per_weight)

    def parts(self, regression: Regression) -> list[np.ndarray]:
        """Views of the coefficients: the biases', then each race's."""
        sizes = [1 + len(self.own_bias), *(race.n_values - 1 for race in regression.races)]
        return np.split(regression.coefficients, np.cumsum(sizes)[:-1])

    def derivatives(self, regression: Regression) -> np.ndarray:
        """(outputs, 2 * logits): the loss's first derivatives by the logits, then its second."""
        logits = regression.coefficients.T @ _one_hot(*self._columns(regression.races))
        errors = logistic.residuals(logits, self.labels, self.weights)
        return np.concatenate([errors.first, errors.second]).T

    def sums_after(self, per_output: np.ndarray, rivals: list[Race | None]) -> np.ndarray:
        """(rivals, inputs, columns): sums over the outputs from each input's first occurrence
        on, in the sequences where it comes before the rival race is decided."""
        from scipy.sparse import csr_array  # Slow to import, and no classifier needs it.

        firsts, (entries, first, stop) = self.firsts, self._spans
        running = np.concatenate([np.zeros((1, per_output.shape[1])), per_output.cumsum(axis=0)])
        after = running[stop] - running[first]
        offsets = np.searchsorted(entries, firsts.offsets)
        index = np.arange(len(entries))
        step = firsts.step[entries]
        sequence = firsts.sequence[entries]
        sums = []
        for rival in rivals:
            wins = step < (_NEVER if rival is None else rival.set_at[sequence])
            shape = len(offsets) - 1, len(entries)
            sums.append(csr_array((wins.astype(float), index, offsets), shape) @ after)
        return np.array(sums)

    @property
    def _spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first occurrences that have outputs from then on, and the range of those."""
        steps = self.firsts.steps
        before = np.zeros(len(steps.inputs) + 1, np.int64)
        before[self.step + 1] = 1
        before = before.cumsum()
        first, stop = before[self.firsts.step], before[steps.offsets[1:]][self.firsts.sequence]
        entries = np.flatnonzero(stop > first)
        return entries, first[entries], stop[entries]

    def _columns(self, races: tuple[Race, ...]) -> tuple[list[np.ndarray], list[int]]:
        columns = [self._bias_value, *map(self.values, races)]
        return columns, [1 + len(self.own_bias), *(race.n_values for race in races)]


def _one_hot(columns: list[np.ndarray], sizes: list[int]) -> np.ndarray:
    """(features, rows): the constant, then each column's values from 1."""
    levels = (np.arange(1, size)[:, None] == c for c, size in zip(columns, sizes, strict=True))
    return np.concatenate([np.ones((1, len(columns[0]))), *levels])


def _distinct(
    columns: list[np.ndarray], sizes: list[int], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and the total weight of its kind."""
    keys = np.zeros(len(weights), np.int64)
    n_keys = 1
    for column, size in zip(columns, sizes, strict=True):
        if n_keys * size >= 2**62:
            keys, n_keys = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, n_keys = keys * size + column, n_keys * size
    _, rows, kind = np.unique(keys, return_index=True, return_inverse=True)
    return rows, np.bincount(kind, weights)
