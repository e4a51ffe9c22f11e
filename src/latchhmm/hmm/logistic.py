"""Fitting an additive output: logistic regression with a ridge on the squared weights.

Coefficients are (features, logits), and feature 0 is the constant 1. Two classes need one
logit, the second's; more need one each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput, Residuals

MOST_CURVATURES = 8
_ROUNDING = 0.1  # of a typical error


class Slopes(NamedTuple):
    """The loss in nats, and its derivatives. Those of disjoint data add up."""

    loss: np.ndarray  # ()
    gradient: np.ndarray  # (features, logits)
    curvature: np.ndarray  # (logits or 1, features, features); empty unless asked for


Loss = Callable[[np.ndarray, np.ndarray, np.ndarray], Residuals]
"""From (scores, rows), targets and weights."""

residuals = AdditiveOutput.residuals


def loss_for(examples: Examples) -> Loss:
    """The time that remains has a long tail and is judged by its absolute error, so it gets a
    median where another number gets a mean."""
    if examples.classes:
        return residuals
    return _absolute_error if examples.question.is_duration else NumberOutput.residuals


def spread(numbers: np.ndarray) -> float:
    return float(abs(numbers - np.median(numbers)).mean()) or 1.0


def _absolute_error(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Residuals:
    """Rounded near zero. The second derivative is that of a parabola that lies above it."""
    errors = scores - targets
    size = np.sqrt(errors**2 + _ROUNDING**2)
    return Residuals(weights * (size[0] - _ROUNDING), weights * errors / size, weights / size)


def n_logits(n_classes: int) -> int:
    return 1 if n_classes <= 2 else n_classes


def slopes(features: np.ndarray, errors: Residuals, curved: bool) -> Slopes:
    """`features` is (features, rows). The curvature leaves out the terms between logits."""
    gradient = features @ errors.first.T.astype(features.dtype)
    curvature = [row @ row.T for row in _scaled(features, errors)] if curved else []
    return Slopes(errors.losses.sum(), gradient.astype(float), np.array(curvature, float))


def pooled(second: np.ndarray) -> np.ndarray:
    """Many classes share one curvature, since it is the costly part."""
    return second if len(second) <= MOST_CURVATURES else second.mean(axis=0, keepdims=True)


def _scaled(features: np.ndarray, errors: Residuals) -> list[np.ndarray]:
    return [features * row for row in np.sqrt(pooled(errors.second)).astype(features.dtype)]


def inverse(curvature: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Of the penalised loss's curvature."""
    # The share of the diagonal absorbs the rounding of sums taken in float32.
    diagonal = ridges + 1e-6 * np.einsum("kii->ki", curvature)
    return np.linalg.inv(curvature + diagonal[:, :, None] * np.eye(curvature.shape[1]))


def fit(
    features: np.ndarray,
    loss: Loss,
    targets: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    ridges: np.ndarray,
) -> np.ndarray:
    """The coefficients for (features, rows) that are in memory."""

    def evaluate(point: np.ndarray, curved: bool) -> Slopes:
        scores = (point.T.astype(features.dtype) @ features).astype(float)
        return slopes(features, loss(scores, targets, weights), curved)

    return minimise(evaluate, start, ridges, tolerance=0.05)


def minimise(
    evaluate: Callable[[np.ndarray, bool], Slopes],
    start: np.ndarray,
    ridges: np.ndarray,
    tolerance: float,
    max_steps: int = 40,
) -> np.ndarray:
    """L-BFGS, scaled by the curvature at the start, until a step would gain under `tolerance`
    nats. Each feature's squared coefficients cost half of its entry in `ridges`."""
    ridge = ridges[:, None]

    def penalised(point: np.ndarray, curved: bool) -> Slopes:
        loss, gradient, curvature = evaluate(point, curved)
        return Slopes(loss + (ridge * point**2).sum() / 2, gradient + ridge * point, curvature)

    point = start
    here = penalised(start, True)
    scaling = inverse(here.curvature, ridges)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(max_steps):
        step = -_two_loop(here.gradient, scaling, history)
        expected = -float((step * here.gradient).sum())
        if expected < 2 * tolerance:
            break
        for _ in range(12):
            there = penalised(point + step, False)
            if there.loss <= here.loss - 1e-4 * expected:
                break
            step, expected = step / 3, expected / 3
        else:
            break
        history = [*history[-9:], (step, there.gradient - here.gradient)]
        point, here = point + step, there
    return point


def _two_loop(
    gradient: np.ndarray, scaling: np.ndarray, history: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """The two-loop recursion: the gradient times an estimate of the inverse Hessian."""
    shares = []
    for step, change in reversed(history):
        shares.append((step * gradient).sum() / (step * change).sum())
        gradient = gradient - shares[-1] * change
    result = (scaling @ gradient.T[:, :, None])[:, :, 0].T
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result = result + step * (share - (change * result).sum() / (step * change).sum())
    return result
