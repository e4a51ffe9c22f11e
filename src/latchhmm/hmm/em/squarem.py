"""EM with squared extrapolation (SQUAREM; Varadhan and Roland, 2008), for runs side by side."""

from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

Update = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (runs, parameters) to each run's objective there, and its parameters after one update."""

_WINDOW = 6  # Updates over which a gain is judged: two cycles, since a leap may fail.
_GROWTH = 4.0  # of the longest stride, after one that gained


class Point(NamedTuple):
    theta: np.ndarray
    score: float
    following: np.ndarray


class Best(NamedTuple):
    theta: np.ndarray
    history: np.ndarray  # the objective of its run's best point, after each update
    converged: bool
    n_updates: int  # of the run that went on longest


def squarem(
    update: Update, starts: np.ndarray, max_iter: int, tol: float, stop: Callable[[int], bool]
) -> Best:
    """A run ends when it gains less than `tol` of its objective, or could not catch up with the
    best at its present pace. With `tol=0`, every run has `max_iter` updates."""
    runs = [_ascent(theta) for theta in starts]
    trials, best = np.array([next(run) for run in runs]), starts.copy()
    history = np.full((_WINDOW, len(runs)), -np.inf).tolist()
    active, n_done, converged = np.arange(len(runs)), np.zeros(len(runs), int), np.zeros(len(runs))
    for done in range(max_iter + 1):
        with np.errstate(all="ignore"):  # A leap may overflow, and is then refused.
            scores, following = update(trials[active])
        scores[~np.isfinite(following.sum(axis=1) + scores)] = -np.inf
        tops = np.array(history[-1])
        for i, score, theta in zip(active, scores, following, strict=True):
            point = Point(trials[i].copy(), score, theta)
            if score > tops[i]:
                tops[i], best[i] = score, point.theta
            trials[i] = runs[i].send(point)
        history.append(tops)
        n_done[active] = done
        if tol and done >= _WINDOW:
            gains = tops[active] - history[-1 - _WINDOW][active]
            converged[active] = gains <= tol * abs(tops[active])
            reach = tops[active] + gains * (max_iter - done) / _WINDOW
            active = active[(reach >= tops.max()) & (converged[active] == 0)]
        if not len(active) or (done and stop(done)):
            break
    i = np.argmax(history[-1])
    own = np.array(history)[_WINDOW + 1 : _WINDOW + 1 + n_done[i], i]
    return Best(best[i], own, bool(converged[i]) and len(own) < max_iter, done)


def _ascent(theta: np.ndarray) -> Generator[np.ndarray, Point, None]:
    """One run. It yields the parameters to try next, and is sent what an update makes of them."""
    point, longest = (yield theta), 1.0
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
        stride = np.clip(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-300), 1, longest)
        leap = yield point.theta + 2 * stride * step + stride**2 * bend
        if leap.score > -np.inf:
            leap = yield leap.following  # This settles what the leap stirred up.
        point = leap if leap.score >= plain.score else plain
        if point is plain:
            longest = max(stride / _GROWTH, 1)
        elif stride == longest:
            longest *= _GROWTH
