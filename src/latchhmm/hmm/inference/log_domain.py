"""Filtering and smoothing for one model, in logs, so that no state is ever lost.

Rescaling each step is not enough for latches. No arc re-enters a committed state, so once its
alpha underflows it is gone, however strongly later outputs favour it.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from latchhmm.hmm.steps import Steps
from latchhmm.jit import inlined, kernel

Given = Literal["predicted", "filtered", "posteriors"]
"""Which outputs a step's state is given: the earlier ones, its own too, or all."""

# A sum above this has lost nothing that matters to terms that underflowed.
_SAFE_SUM = 1e-280


class Chain(NamedTuple):
    """One model."""

    start: np.ndarray  # (states,)
    table: np.ndarray  # (inputs + 1, arcs)
    log_emit: np.ndarray  # (output codes, states)
    source: np.ndarray  # (arcs,)
    target: np.ndarray  # (arcs,)

    def matrices(self) -> np.ndarray:
        """(inputs + 1, states, states)"""
        matrices = np.zeros((len(self.table), len(self.start), len(self.start)))
        matrices[:, self.source, self.target] = self.table
        return matrices


class _Logs(NamedTuple):
    start: np.ndarray
    table: np.ndarray
    emit: np.ndarray


class _Recursions(NamedTuple):
    """For a run of steps."""

    alpha: np.ndarray  # (steps + 1, states)
    beta: np.ndarray  # (steps + 1, states)
    prior: np.ndarray  # (steps, states) alpha before each output
    rows: np.ndarray  # (4, states)

    @classmethod
    def of(cls, n_steps: int, n_states: int) -> "_Recursions":
        return cls(*(np.zeros((n, n_states)) for n in (n_steps + 1, n_steps + 1, n_steps, 4)))


def states(chain: Chain, steps: Steps, given: Given) -> np.ndarray:
    """(steps, states): p(s_t | some of the outputs). NaN where one of those is impossible."""
    scratch = _Recursions.of(steps.longest, len(chain.start))
    result = np.empty((len(steps.inputs), len(chain.start)))
    data = steps.inputs, steps.outputs, steps.offsets
    is_smoothed, is_predicted = given == "posteriors", given == "predicted"
    _fill_states(chain, _logs(chain), *data, is_smoothed, is_predicted, scratch, result)
    return result


def counts(chain: Chain, steps: Steps, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Log-likelihoods of the sequences `rows`, and their expected arc and output counts."""
    logs = _logs(chain)
    scores = np.empty(len(rows))
    on_arcs, on_outputs = np.zeros_like(chain.table), np.zeros_like(chain.log_emit)
    scratch = _Recursions.of(math.isqrt(steps.longest) + 1, len(chain.start))
    checkpoints = np.empty_like(scratch.alpha)
    for i, row in enumerate(rows):
        span = slice(*steps.offsets[row : row + 2])
        x, y, weight = steps.inputs[span], steps.outputs[span], steps.weights[row]
        scores[i] = _count(chain, logs, x, y, weight, scratch, checkpoints, on_arcs, on_outputs)
    return scores, on_arcs, on_outputs


def _logs(chain: Chain) -> _Logs:
    with np.errstate(divide="ignore"):
        return _Logs(np.log(chain.start), np.log(chain.table), chain.log_emit)


@kernel
def _normalise(logs: np.ndarray) -> float:
    """Subtract, and return, the log of the sum."""
    top = -np.inf
    for value in logs:
        top = max(top, value)
    total = 0.0
    for value in logs:
        total += math.exp(value - top)
    shift = top + math.log(total) if top > -np.inf else -np.inf
    for s in range(len(logs)):
        logs[s] -= shift
    return shift


@kernel
def _carry(
    before: np.ndarray,
    table: np.ndarray,
    log_table: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    after: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """after[s'] = log sum_s exp(before[s]) table[s -> s'], for a normalised `before`.

    Sums in plain numbers, and pays for a logarithm an arc only where that is not safe.
    """
    plain, sums = scratch[0], scratch[1]
    for s in range(len(before)):
        plain[s] = math.exp(before[s])
        sums[s] = 0.0
    for arc in range(len(table)):
        sums[target[arc]] += plain[source[arc]] * table[arc]
    all_safe = True
    for s in range(len(after)):
        after[s] = -np.inf if sums[s] < _SAFE_SUM else math.log(sums[s])
        all_safe &= after[s] != -np.inf
    if not all_safe:
        for arc in range(len(table)):
            term = before[source[arc]] + log_table[arc]
            if sums[target[arc]] < _SAFE_SUM and term > -np.inf:
                after[target[arc]] = np.logaddexp(after[target[arc]], term)


@kernel
def _forward(
    chain: Chain, logs: _Logs, x: np.ndarray, y: np.ndarray, scratch: _Recursions
) -> float:
    """From `alpha[0]`, fill `alpha[t + 1]` after each output and `prior[t]` before it."""
    alpha = scratch.alpha
    prior = scratch.prior
    score = 0.0
    for t in range(len(x)):
        table, log_table = chain.table[x[t]], logs.table[x[t]]
        _carry(alpha[t], table, log_table, chain.source, chain.target, prior[t], scratch.rows)
        for s in range(alpha.shape[1]):
            alpha[t + 1, s] = prior[t, s] + (logs.emit[y[t], s] if y[t] >= 0 else 0.0)
        if y[t] >= 0 and score > -np.inf:
            score += _normalise(alpha[t + 1])
    return score


@kernel
def _backward(
    chain: Chain, logs: _Logs, x: np.ndarray, y: np.ndarray, scratch: _Recursions
) -> None:
    """From `beta[len(x)]`, fill the rest. Each row is right up to a constant."""
    beta = scratch.beta
    later = scratch.rows[2]
    for t in range(len(x) - 1, -1, -1):
        for s in range(len(later)):
            later[s] = beta[t + 1, s] + (logs.emit[y[t], s] if y[t] >= 0 else 0.0)
        _normalise(later)
        table, log_table = chain.table[x[t]], logs.table[x[t]]
        _carry(later, table, log_table, chain.target, chain.source, beta[t], scratch.rows)


@inlined
def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning to a slice would check for overlap, and need numba's runtime."""
    for s in range(len(source)):
        target[s] = source[s]


@kernel
def _fill_states(
    chain: Chain,
    logs: _Logs,
    x: np.ndarray,
    y: np.ndarray,
    offsets: np.ndarray,
    is_smoothed: bool,
    is_predicted: bool,
    scratch: _Recursions,
    result: np.ndarray,
) -> None:
    alpha, beta, prior, _ = scratch
    for i in range(len(offsets) - 1):
        first, stop = offsets[i], offsets[i + 1]
        copy_row(logs.start, alpha[0])
        _forward(chain, logs, x[first:stop], y[first:stop], scratch)
        beta[: stop - first + 1] = 0.0
        if is_smoothed:
            _backward(chain, logs, x[first:stop], y[first:stop], scratch)
        for t in range(stop - first):
            row = result[first + t]
            for s in range(len(row)):
                row[s] = prior[t, s] if is_predicted else alpha[t + 1, s] + beta[t + 1, s]
            _normalise(row)
            for s in range(len(row)):
                row[s] = math.exp(row[s])


@kernel
def _count(
    chain: Chain,
    logs: _Logs,
    x: np.ndarray,
    y: np.ndarray,
    weight: float,
    scratch: _Recursions,
    checkpoints: np.ndarray,
    on_arcs: np.ndarray,
    on_outputs: np.ndarray,
) -> float:
    """Keeps alpha every sqrt(T) steps, and redoes the steps between on the way back."""
    n_states = len(chain.start)
    segment = int(math.sqrt(len(x))) + 1
    n_segments = math.ceil(len(x) / segment)
    alpha = scratch.alpha
    beta = scratch.beta
    prior = scratch.prior
    gamma = scratch.rows[3]
    beta[0, :] = 0.0
    copy_row(logs.start, alpha[0])
    score = 0.0
    for k in range(n_segments):
        xs, ys = x[k * segment : (k + 1) * segment], y[k * segment : (k + 1) * segment]
        copy_row(alpha[0], checkpoints[k])
        score += _forward(chain, logs, xs, ys, scratch)
        if score == -np.inf:
            return score
        copy_row(alpha[len(xs)], alpha[0])
    for k in range(n_segments - 1, -1, -1):
        xs, ys = x[k * segment : (k + 1) * segment], y[k * segment : (k + 1) * segment]
        copy_row(checkpoints[k], alpha[0])
        _forward(chain, logs, xs, ys, scratch)
        copy_row(beta[0], beta[len(xs)])
        _backward(chain, logs, xs, ys, scratch)
        for t in range(len(xs)):
            for s in range(n_states):
                gamma[s] = alpha[t + 1, s] + beta[t + 1, s]
            _normalise(gamma)
            for arc in range(len(chain.source)):
                # p(s, s' | everything) = p(s' | everything) p(s | s', the past)
                s, later = chain.source[arc], chain.target[arc]
                if gamma[later] > -745:
                    step_back = alpha[t, s] + logs.table[xs[t], arc] - prior[t, later]
                    on_arcs[xs[t], arc] += weight * math.exp(gamma[later] + step_back)
            if ys[t] >= 0:
                for s in range(n_states):
                    on_outputs[ys[t], s] += weight * math.exp(gamma[s])
    return score
