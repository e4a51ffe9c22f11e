"""The M-step, and the loops that alternate it with the E-step."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latchhmm.inference.expectation import Counts, Runs
from latchhmm.jit import kernel
from latchhmm.model.structure import Structure

EStep = Callable[[Runs], Counts]


class Prior(NamedTuple):
    """Pseudo-counts, and the weight of the penalty that pushes a soft latch's rows to 0 or 1.

    log prior = stay * sum log p(stay) + output * sum log p(y) + crispness * sum p(soft move)^2.
    A move that is exactly zero has been pruned: it stays zero, and has no prior.
    """

    stay: float = 1.0
    output: float = 0.1
    crispness: float = 2.0


DEFAULT_PRIOR = Prior()


def maximise(runs: Runs, counts: Counts, prior: Prior = DEFAULT_PRIOR) -> Runs:
    """Parameters with a higher log-likelihood plus log-prior. Unvisited rows keep their values."""
    moves = _normalised(counts.moves, runs.moves, *_row_priors(runs.structure, prior))
    emit = counts.emit + prior.output
    totals = emit.sum(axis=2, keepdims=True)
    emit = np.divide(emit, totals, out=runs.emit.copy(), where=totals > 0)
    return Runs(runs.structure, moves, emit, runs.start)


def log_prior(runs: Runs, prior: Prior = DEFAULT_PRIOR) -> np.ndarray:
    """(runs,)"""
    total = _log_prior_of_moves(runs.moves, *_row_priors(runs.structure, prior))
    if prior.output:  # Only a model given by the user has zeros here, and only before an update.
        total += prior.output * np.log(np.maximum(runs.emit, 1e-300)).sum(axis=(1, 2, 3))
    return total


class Trained(NamedTuple):
    runs: Runs
    counts: Counts  # under `runs`
    history: np.ndarray  # (updates, runs) log-likelihood plus log-prior after each update
    converged: np.ndarray  # (runs,) whether the last update gained less than `tol`


def baum_welch(
    runs: Runs,
    e_step: EStep,
    max_iter: int,
    tol: float,
    prior: Prior = DEFAULT_PRIOR,
    stop: Callable[[Runs], bool] = lambda runs: False,
) -> Trained:
    """Update until no run gains more than `tol` of its objective, or `max_iter` times."""
    counts = e_step(runs)
    history = [counts.log_likelihood + log_prior(runs, prior)]
    converged = np.zeros(len(runs), bool)
    for _ in range(max_iter):
        runs = maximise(runs, counts, prior)
        counts = e_step(runs)
        history.append(counts.log_likelihood + log_prior(runs, prior))
        converged = (history[-1] - history[-2] <= tol * np.abs(history[-1])) & (tol > 0)
        if converged.all() or stop(runs):
            break
    return Trained(runs, counts, np.array(history[1:]).reshape(-1, len(runs)), converged)


class Climb:
    """Baum-Welch with longer strides, for the search, where only the end point matters.

    Each update multiplies the moves by the plain update's ratios raised to a power. The power
    grows while a run gains. After a loss, the run takes the plain update from where it was.
    (Adaptive over-relaxation: Salakhutdinov and Roweis, 2003.)
    """

    def __init__(self, runs: Runs, e_step: EStep) -> None:
        self._e_step = e_step
        self._next = self.runs = runs  # `runs` is the plain update of each run's best point.
        self._power = np.ones(len(runs))
        self.scores = np.full(len(runs), -np.inf)
        self.gains = np.full(len(runs), np.inf)

    def update(self) -> None:
        tried = self._next
        counts = self._e_step(tried)
        scores = counts.log_likelihood + log_prior(tried)
        gained = (scores >= self.scores) | (self._power == 1)
        plain = maximise(tried, counts)
        plain.moves[~gained], plain.emit[~gained] = (
            self.runs.moves[~gained],
            self.runs.emit[~gained],
        )
        self.gains = np.where(gained, scores - self.scores, self.gains)
        self.scores = np.where(gained, scores, self.scores)
        self._power = np.where(gained, np.minimum(self._power * 1.5, 8.0), 1.0)
        self.runs = plain
        self._next = replace(plain, moves=_stretched(tried.moves, plain.moves, self._power))

    def keep_best(self, n_runs: int) -> None:
        """Drop the runs that lag, counting a run that is still gaining as further on."""
        best = np.argsort(-(self.scores + 3 * np.nan_to_num(self.gains, posinf=0)), kind="stable")
        best = best[:n_runs]
        self.runs, self._next = self.runs.take(best), self._next.take(best)
        self._power, self.scores, self.gains = (
            self._power[best],
            self.scores[best],
            self.gains[best],
        )


@lru_cache(maxsize=256)
def _row_priors(structure: Structure, prior: Prior) -> tuple[np.ndarray, float, np.ndarray]:
    is_soft = np.array([kind == "soft" for kind, _ in structure.components], bool)
    crispness = is_soft[structure.rows.component] * float(prior.crispness)
    return structure.rows.stay, float(prior.stay), crispness


@kernel
def _normalised(
    counts: np.ndarray, old: np.ndarray, stay: np.ndarray, for_stay: float, crispness: np.ndarray
) -> np.ndarray:
    new = np.empty(old.shape)
    for run, x, row in np.ndindex(old.shape[:3]):
        total = 0.0
        for v in range(old.shape[3]):
            # Generalised EM: p^2 >= q^2 (1 + 2 log(p / q)), which acts as a pseudo-count.
            count = counts[run, x, row, v] + 2 * crispness[row] * old[run, x, row, v] ** 2
            if v == stay[row] and old[run, x, row, v] > 0:
                count += for_stay
            new[run, x, row, v] = count
            total += count
        for v in range(old.shape[3]):
            new[run, x, row, v] = new[run, x, row, v] / total if total > 0 else old[run, x, row, v]
    return new


@kernel
def _log_prior_of_moves(
    moves: np.ndarray, stay: np.ndarray, for_stay: float, crispness: np.ndarray
) -> np.ndarray:
    totals = np.zeros(len(moves))
    for run, x, row in np.ndindex(moves.shape[:3]):
        if 0 < moves[run, x, row, stay[row]] < 1:
            totals[run] += for_stay * np.log(moves[run, x, row, stay[row]])
        if crispness[row] > 0:
            totals[run] -= crispness[row]  # So that a crisp row scores zero.
            for v in range(moves.shape[3]):
                totals[run] += crispness[row] * moves[run, x, row, v] ** 2
    return totals


@kernel
def _stretched(old: np.ndarray, new: np.ndarray, powers: np.ndarray) -> np.ndarray:
    result = np.zeros(old.shape)
    for run, x, row in np.ndindex(old.shape[:3]):
        total = 0.0
        for v in range(old.shape[3]):
            if new[run, x, row, v] > 0 and old[run, x, row, v] > 0:
                ratio = min(max(new[run, x, row, v] / old[run, x, row, v], 0.5), 2.0)
                result[run, x, row, v] = new[run, x, row, v] * ratio ** (powers[run] - 1)
                total += result[run, x, row, v]
        for v in range(old.shape[3]):
            result[run, x, row, v] /= total
    return result
