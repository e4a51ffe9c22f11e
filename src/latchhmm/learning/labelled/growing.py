"""Growing crisp latches one at a time, each chosen for the loss that it would save.

A round scans every token under some of the latches so far, keeps a shortlist, picks from it by
what each adds to all the others, and refits the output.
"""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.learning import logistic
from latchhmm.learning.labelled.grown import ROOT, Grown
from latchhmm.learning.labelled.occurrences import NEVER, Occurrences

_DAMPING = 1.0  # Added to a candidate's curvature, so that a handful of cases earns little.
_LUCK = 3.0  # Nats of a chosen latch's gain that are put down to its having been chosen.
_SHORTLIST = 64
_PER_PARENT = 8
_RESCANNED = 12
_SCANNED_ENTRIES = 6_000_000


class _Parent:
    """A latch under which tokens are scanned. It may itself be only a prospect."""

    def __init__(self, times: np.ndarray, index: int | None, token: int = -1) -> None:
        self.times, self.index, self.token = times, index, token
        self.promise = math.inf  # its best child's gain, when last scanned


class _Option(NamedTuple):
    gain: float
    kind: str
    token: int
    parent: _Parent

    @property
    def size(self) -> int:
        return 2 if self.parent.index is None else 1


class Growth:
    def __init__(self, occurrences: Occurrences, offset: np.ndarray | None = None) -> None:
        """`offset` is the (logits, cases) of a model whose errors are to be explained."""
        self.occurrences, self.steps = occurrences, occurrences.steps
        n_logits = logistic.n_logits(self.steps.n_outputs)
        self.offset = np.zeros((n_logits, 1)) if offset is None else offset
        self.grown: list[Grown] = []
        self.features = np.ones((1, len(self.steps)), np.float32)
        self.coefficients = np.zeros((1, n_logits))
        self.penalties = np.array([logistic.LEAST_PENALTY])
        self._root = _Parent(np.full(len(self.steps), -1, np.int32), ROOT)
        self._parents: list[_Parent] = []
        self._taken: set[tuple[str, int, int]] = set()
        self._prospects: dict[int, _Parent] = {}
        self._refit()

    @property
    def significance(self) -> float:
        """The gain, in nats, that the luckiest of many meaningless latches seldom reaches."""
        n_options = len(self.occurrences.input) * (2 + min(self.steps.n_inputs, 50))
        return math.log(n_options + 1) + 1.0 + 1.2 * (len(self.offset) - 1)

    def extend(self, n_latches: int, least_gain: float, thorough: bool = False) -> bool:
        """Add up to `n_latches` that each save `least_gain` nats. Returns whether any did."""
        options = [o for o in self._shortlist(thorough) if o.size <= n_latches]
        before = len(self.grown)
        columns = np.array([self._column(option) for option in options], np.float32)
        added: list[np.ndarray] = []
        for k, penalty in self._picks(options, columns, least_gain).items() if options else []:
            option, n_added = options[k], len(added)
            if len(self.grown) + option.size > before + n_latches:
                break
            if option.parent.index is None:
                added.append(self._adopt(_Option(0, "once", option.parent.token, self._root)))
            if (option.kind, option.token, option.parent.index) not in self._taken:
                added.append(self._adopt(option))
            self.penalties = np.append(self.penalties, [penalty] * (len(added) - n_added))
        if added:
            self.features = np.concatenate([self.features, added], dtype=np.float32)
            self.coefficients = np.pad(self.coefficients, ((0, len(added)), (0, 0)))
            self._refit()
        return bool(added)

    def _refit(self) -> None:
        # A weight that has proved larger than it first seemed is held back less.
        sizes = (self.coefficients**2).sum(axis=1) / max(len(self.offset) - 1, 1)
        deserved = logistic.LEAST_PENALTY + 2 * _LUCK / (sizes + 1e-9)
        self.penalties = np.minimum(self.penalties, deserved)
        features, steps, offset = self.features, self.steps, self.offset
        self.coefficients = logistic.fit(features, steps, self.coefficients, self.penalties, offset)
        self.logits = offset + self.coefficients.T.astype(np.float32) @ features
        self.errors = logistic.residuals(self.logits, steps.labels, steps.weights)

    def _shortlist(self, thorough: bool) -> list[_Option]:
        occurrences, errors = self.occurrences, self.errors
        values = np.concatenate([errors.first, errors.second]).T.copy()
        anywhere = occurrences.sums(self._root.times, values)[0]
        at_end = np.stack([np.bincount(occurrences.final, v, len(anywhere) + 1) for v in values.T])
        total = values.sum(axis=0)
        alone = _split_gains(anywhere, total)
        ending = _split_gains(at_end.T[: self.steps.n_inputs], total)
        options = self._best(alone, "once", self._root, _SHORTLIST // 2)
        options += self._best(ending, "ending", self._root, _PER_PARENT)
        for parent in self._to_scan(alone, anywhere, thorough):
            after, only_after = occurrences.sums(parent.times, values)
            once = _split_gains(after, values.T @ (parent.times != NEVER))
            until = _split_gains(only_after, anywhere)
            found = self._best(once, "once", parent, _PER_PARENT)
            found += self._best(until, "until", parent, _PER_PARENT // 2)
            parent.promise = max((option.gain / option.size for option in found), default=0.0)
            options += found
        return sorted(options, key=lambda option: -option.gain / option.size)[:_SHORTLIST]

    def _to_scan(self, alone: np.ndarray, anywhere: np.ndarray, thorough: bool) -> list[_Parent]:
        """New latches and promising ones. Inputs that do nothing alone may matter in pairs, so
        they are scanned too, as far as that is cheap."""
        if thorough:
            affordable = max(_SCANNED_ENTRIES // (len(self.occurrences.index.token) + 1), 8)
            present = np.flatnonzero(anywhere[: self.steps.n_inputs, -1] > 0)
            for x in present[np.argsort(-alone[present], kind="stable")][: min(affordable, 64)]:
                if x not in self._prospects:
                    times = self.occurrences.next_after(x, self._root.times)
                    self._prospects[x] = _Parent(times, None, int(x))
                    self._parents.append(self._prospects[x])
            return self._parents
        ranked = sorted(self._parents, key=lambda parent: -parent.promise)
        return ranked[: _RESCANNED + sum(parent.promise == math.inf for parent in ranked)]

    def _best(self, gains: np.ndarray, kind: str, parent: _Parent, n: int) -> list[_Option]:
        # Among equals the plain input comes first, being the simpler to read.
        tokens = np.argsort(-gains.astype(np.float32), kind="stable")[:n].tolist()
        return [
            _Option(gains[token], kind, token, parent)
            for token in tokens
            if gains[token] > 0.5 and (kind, token, parent.index) not in self._taken
        ]

    def _column(self, option: _Option) -> np.ndarray:
        if option.kind == "ending":
            return self.occurrences.final == option.token
        cases, first, last = self.occurrences.of(option.token)
        times, column = option.parent.times[cases], np.zeros(len(self.steps), bool)
        column[cases] = first <= times if option.kind == "until" else last > times
        return column

    def _picks(
        self, options: list[_Option], columns: np.ndarray, least_gain: float
    ) -> dict[int, float]:
        """Orthogonal least squares on the quadratic model of the loss. Gives each pick the
        penalty that shrinks its weight by the share of its gain that may be luck."""
        first, second = self.errors.first, logistic.pooled(self.errors.second).astype(np.float32)
        curvature = logistic.slopes(self.features, self.errors, True).curvature
        weighted = [columns * row for row in second]
        shared = np.array([self.features @ part.T for part in weighted], float)
        own = np.array([columns @ part.T for part in weighted], float)
        own -= shared.transpose(0, 2, 1) @ logistic.inverse(curvature, self.penalties) @ shared
        slope = first @ columns.T
        sizes = np.array([option.size for option in options])
        # A pair is harder to read than an input, and does not hold when fillers come between.
        pairs = np.array([option.token >= self.steps.n_inputs for option in options])
        overcount = 1.0 if len(first) == 1 else 1 - 1 / len(first)
        picks: dict[int, float] = {}
        best_gain = 0.0
        while len(picks) < len(options):
            spread = np.maximum(np.einsum("kii->ki", own), 0) + _DAMPING
            gains = overcount * (slope**2 / spread).sum(axis=0) / 2
            gains[list(picks)] = 0
            worth = np.where(gains > least_gain, gains / sizes * (1 - 0.05 * pairs), 0)
            k = int(np.argmax(worth))
            best_gain = max(best_gain, worth[k])
            if worth[k] <= best_gain / 4:  # The next round's scan is likely to find better.
                break
            picks[k] = logistic.LEAST_PENALTY + spread[:, k].mean() * _LUCK / gains[k]
            share = own[:, k] / (spread[:, k, None] - _DAMPING + picks[k])
            slope = slope - share * slope[:, k, None]
            own = own - share[:, :, None] * own[:, None, k]
        return picks

    def _adopt(self, option: _Option) -> np.ndarray:
        """Add the option's latch, and return its feature."""
        occurrences, (_, kind, token, parent) = self.occurrences, option
        assert parent.index is not None
        self._taken.add((kind, token, parent.index))
        x, previous = int(occurrences.input[token]), int(occurrences.previous[token])
        self.grown.append(Grown(kind, x, previous, parent.index))  # type: ignore[arg-type]
        column, index = self._column(option), len(self.grown) - 1
        if kind == "once" and parent is self._root and token in self._prospects:
            self._prospects[token].index = index
        elif kind != "ending":
            times = occurrences.next_after(token, (parent if kind == "once" else self._root).times)
            self._parents.append(_Parent(np.where(column, times, np.int32(NEVER)), index, token))
            if kind == "once" and parent is self._root:
                self._prospects[token] = self._parents[-1]
        return column


def _split_gains(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """(tokens,): the nats saved by giving a part of some cases its own weight. Both are sums
    of first and then second derivatives."""

    def saved(sums: np.ndarray) -> np.ndarray:
        first, second = sums[..., : part.shape[1] // 2], sums[..., part.shape[1] // 2 :]
        return (first**2 / (second + _DAMPING)).sum(axis=-1) / 2

    return saved(part) + saved(whole - part) - saved(whole)
