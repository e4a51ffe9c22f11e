"""The equations in plain NumPy, in logs. Every fast path is tested against these.

All take `start[s]`, `trans[x, s, s']`, `emit[x, s', y]`, and one sequence of integer inputs `x`
and outputs `y`, in which -1 is a missing output.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp


class Smoothed(NamedTuple):
    log_likelihood: float  # log p(y | x)
    predicted: np.ndarray  # (T, S) p(s_t | x_1..t, y_1..t-1)
    filtered: np.ndarray  # (T, S) p(s_t | x_1..t, y_1..t)
    gamma: np.ndarray  # (T, S) p(s_t | x, y)
    xi: np.ndarray  # (T, S, S) p(s_t-1, s_t | x, y)


def forward_backward(
    start: np.ndarray, trans: np.ndarray, emit: np.ndarray, x: np.ndarray, y: np.ndarray
) -> Smoothed:
    log_start, a, b = _logs(start, trans, emit, x, y)
    alpha, beta = np.zeros((2, len(x) + 1, len(start)))
    predicted = np.zeros_like(b)
    evidence = np.zeros(len(x))
    alpha[0] = log_start
    for t in range(len(x)):
        predicted[t] = np.logaddexp.reduce(alpha[t][:, None] + a[t], axis=0)
        evidence[t] = np.logaddexp.reduce(predicted[t] + b[t])
        alpha[t + 1] = predicted[t] + b[t] - evidence[t]
    for t in reversed(range(len(x))):
        beta[t] = np.logaddexp.reduce(a[t] + b[t] + beta[t + 1], axis=1) - evidence[t]
    xi = alpha[:-1, :, None] + a + (b + beta[1:])[:, None, :]
    xi = np.exp(xi - logsumexp(xi, axis=(1, 2), keepdims=True)) if len(x) else xi
    return Smoothed(float(evidence.sum()), np.exp(predicted), np.exp(alpha[1:]), xi.sum(axis=1), xi)


def viterbi(
    start: np.ndarray, trans: np.ndarray, emit: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """(T,): the states s_1..s_T of the likeliest path."""
    delta, a, b = _logs(start, trans, emit, x, y)
    came_from = np.zeros(b.shape, int)
    for t in range(len(x)):
        came_from[t] = (delta[:, None] + a[t]).argmax(axis=0)
        delta = (delta[:, None] + a[t]).max(axis=0) + b[t]
    path = np.zeros(len(x), int)
    state = delta.argmax()
    for t in reversed(range(len(x))):
        path[t] = state
        state = came_from[t, state]
    return path


def _logs(
    start: np.ndarray, trans: np.ndarray, emit: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """log start, a[t, s, s'] = log p(s' | s, x_t) and b[t, s'] = log p(y_t | s', x_t)."""
    with np.errstate(divide="ignore"):
        return np.log(start), np.log(trans[x]), np.where(y[:, None] < 0, 0, np.log(emit[x, :, y]))
