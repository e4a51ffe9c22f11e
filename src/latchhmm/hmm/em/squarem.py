"""EM with squared extrapolation (SQUAREM; Varadhan and Roland, 2008), for runs side by side."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

Update = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (runs, parameters) to each run's objective there, and its parameters after one update."""

_WINDOW = 6  # Updates over which a gain is judged: two cycles, since a leap may fail.
_GROWTH = 4.0  # of the longest stride, after one that gained


class _Point(NamedTuple):
    theta: np.ndarray
    score: float
    following: np.ndarray


class Ascent:
    """One start, and the best point that it has reached."""

    def __init__(self, theta: np.ndarray) -> None:
        self._ascent = _ascent(theta)
        self.theta = self.trial = next(self._ascent)
        self.score = -math.inf
        self.scores: list[float] = []  # at the start, and then after each update
        self.converged = False

    def take(self, score: float, following: np.ndarray, tol: float) -> None:
        """The result of an update at `trial`."""
        if score > self.score:
            self.theta, self.score = self.trial, score
        self.scores.append(self.score)
        self.converged = tol > 0 and self.gain <= tol * abs(self.score)
        self.trial = self._ascent.send(_Point(self.trial, score, following))

    @property
    def gain(self) -> float:
        """Over the last few updates."""
        if len(self.scores) <= _WINDOW:
            return math.inf
        return self.score - self.scores[-1 - _WINDOW]

    def could_reach(self, score: float, max_iter: int) -> bool:
        """At its present pace."""
        if self.converged or len(self.scores) > max_iter:
            return False
        n_left = max_iter + 1 - len(self.scores)
        return len(self.scores) <= _WINDOW or self.score + self.gain * n_left / _WINDOW >= score


def race(
    update: Update, runs: list[Ascent], max_iter: int, tol: float, stop: Callable[[int], bool]
) -> int:
    """Update each run until it gains less than `tol` of its objective, or could not catch up with
    the best. With `tol=0`, every run has `max_iter` updates. Returns the rounds that it took.

    Runs that fell behind can be raced again without those that led.
    """
    n_rounds = 0
    while True:
        best = max(run.score for run in runs) if tol else -math.inf
        active = [run for run in runs if run.could_reach(best, max_iter)]
        if not active or (n_rounds > 1 and stop(n_rounds - 1)):
            return n_rounds
        with np.errstate(all="ignore"):  # A leap may overflow, and is then refused.
            scores, following = update(np.array([run.trial for run in active]))
            scores[~np.isfinite(following.sum(axis=1) + scores)] = -np.inf
            for run, score, theta in zip(active, scores.tolist(), following, strict=True):
                run.take(score, theta, tol)
        n_rounds += 1


def _ascent(theta: np.ndarray) -> Generator[np.ndarray, _Point, None]:
    """One run. It yields the parameters to try next, and is sent what an update makes of them."""
    point, longest = (yield theta), 1.0
    while point.score == -math.inf:  # There is no way up from here.
        yield theta
    while True:
        step = point.following - point.theta
        plain = yield point.following
        if plain.score < point.score:  # A Newton step in the M-step went too far.
            while plain.score < point.score:
                step = step / 2
                plain = yield point.theta + step
            point = plain
            continue
        bend = plain.following - plain.theta - step
        stride = min(max(math.sqrt(step @ step / (bend @ bend + 1e-300)), 1), longest)
        leap = yield point.theta + 2 * stride * step + stride**2 * bend
        if leap.score > -math.inf:
            leap = yield leap.following  # This settles what the leap stirred up.
        point = leap if leap.score >= plain.score else plain
        if point is plain:
            longest = max(stride / _GROWTH, 1)
        elif stride == longest:
            longest *= _GROWTH
