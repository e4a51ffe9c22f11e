"""The M-step, and the loops that alternate it with the E-step."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.inference.expectation import Counts, ParameterBatch
from latchhmm.hmm.structure import Structure
from latchhmm.jit import kernel

EStep = Callable[[ParameterBatch], Counts]


class Prior(NamedTuple):
    """Pseudo-counts, and the weight of the penalty that pushes a soft latch's rows to 0 or 1.

    log prior = stay * sum log p(stay) + output * sum log p(y) + crispness * sum p(soft move)^2.
    A move that is exactly zero has been pruned: it stays zero, and has no prior.
    """

    stay: float = 1.0
    output: float = 0.1
    crispness: float = 2.0


DEFAULT_PRIOR = Prior()


def maximise(runs: ParameterBatch, counts: Counts, prior: Prior = DEFAULT_PRIOR) -> ParameterBatch:
    """Parameters with a higher log-likelihood plus log-prior. Unvisited rows keep their values."""
    moves, priors = np.empty(runs.moves.shape), _row_priors(runs.structure, prior)
    _normalise(_by_row(counts.moves), _by_row(runs.moves), *priors, _by_row(moves))
    emit = counts.emit + prior.output
    totals = emit.sum(axis=2, keepdims=True)
    if prior.output:
        emit /= totals
    else:
        emit = np.divide(emit, totals, out=runs.emit.copy(), where=totals > 0)
    return ParameterBatch(runs.structure, moves, emit, runs.start)


def log_prior(runs: ParameterBatch, prior: Prior = DEFAULT_PRIOR) -> np.ndarray:
    """(runs,)"""
    total = np.zeros(len(runs))
    _add_log_prior(_by_row(runs.moves), *_row_priors(runs.structure, prior), total)
    if prior.output:  # Only a model given by the user has zeros here, and only before an update.
        total += prior.output * np.log(np.maximum(runs.emit, 1e-300)).sum(axis=(1, 2, 3))
    return total


class Trained(NamedTuple):
    runs: ParameterBatch
    counts: Counts  # under `runs`
    history: np.ndarray  # (updates, runs) log-likelihood plus log-prior after each update
    converged: np.ndarray  # (runs,) whether the last update gained less than `tol`


def baum_welch(
    runs: ParameterBatch,
    e_step: EStep,
    max_iter: int,
    tol: float,
    prior: Prior = DEFAULT_PRIOR,
    stop: Callable[[ParameterBatch], bool] = lambda runs: False,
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


class OverrelaxedEM:
    """Baum-Welch with longer strides, for the search, where only the end point matters.

    Each update multiplies the moves by the plain update's ratios raised to a power. The power
    grows while a run gains. After a loss, the run takes the plain update from where it was.
    (Adaptive over-relaxation: Salakhutdinov and Roweis, 2003.)
    """

    def __init__(self, runs: ParameterBatch, e_step: EStep) -> None:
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
        self._next = replace(plain, moves=np.zeros(plain.moves.shape))
        _stretch(_by_row(tried.moves), _by_row(plain.moves), self._power, _by_row(self._next.moves))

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


def _by_row(moves: np.ndarray) -> np.ndarray:
    """(runs, inputs * rows, width), in the one memory layout that the kernels are compiled for."""
    n_runs, n_inputs, n_rows, width = moves.shape
    return np.ascontiguousarray(moves).reshape(n_runs, n_inputs * n_rows, width)


@kernel
def _normalise(
    counts: np.ndarray,
    old: np.ndarray,
    stay: np.ndarray,
    for_stay: float,
    crispness: np.ndarray,
    new: np.ndarray,
) -> None:
    for run in range(old.shape[0]):
        for i in range(old.shape[1]):
            row, total = i % len(stay), 0.0
            for v in range(old.shape[2]):
                # Generalised EM: p^2 >= q^2 (1 + 2 log(p / q)), which acts as a pseudo-count.
                q = old[run, i, v]
                new[run, i, v] = counts[run, i, v] + 2 * crispness[row] * q * q
                new[run, i, v] += for_stay * (v == stay[row] and q > 0)
                total += new[run, i, v]
            for v in range(old.shape[2]):
                new[run, i, v] = new[run, i, v] / total if total > 0 else old[run, i, v]


@kernel
def _add_log_prior(
    moves: np.ndarray, stay: np.ndarray, for_stay: float, crispness: np.ndarray, totals: np.ndarray
) -> None:
    for run in range(moves.shape[0]):
        for i in range(moves.shape[1]):
            row = i % len(stay)
            if 0 < moves[run, i, stay[row]] < 1:
                totals[run] += for_stay * math.log(moves[run, i, stay[row]])
            if crispness[row] > 0:
                totals[run] -= crispness[row]  # So that a crisp row scores zero.
                for v in range(moves.shape[2]):
                    totals[run] += crispness[row] * moves[run, i, v] * moves[run, i, v]


@kernel
def _stretch(old: np.ndarray, new: np.ndarray, powers: np.ndarray, result: np.ndarray) -> None:
    for run in range(old.shape[0]):
        for i in range(old.shape[1]):
            total = 0.0
            for v in range(old.shape[2]):
                if new[run, i, v] > 0 and old[run, i, v] > 0:
                    ratio = new[run, i, v] / old[run, i, v]
                    ratio = 0.5 if ratio < 0.5 else 2.0 if ratio > 2 else ratio
                    result[run, i, v] = new[run, i, v] * ratio ** (powers[run] - 1)
                    total += result[run, i, v]
            for v in range(old.shape[2]):
                result[run, i, v] /= total
