"""Choosing among models of many sizes, by their loss on held-out cases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.inference.steps import Steps
from latchhmm.model.parameters import Model

_TOLERANCE, _LEAST_TOLERANCE = 0.01, 0.0001  # a share of the loss, and nats
# Most of a prefix's loss is a future that no model knows, so 1% of it is much of what can be known.
_EARLY_TOLERANCE = 0.002
# Where errors are rare, a few cases carry the loss, and even a large saving is not significant.
_LARGE_SAVING = 0.2
_LEAD_OVER_PLAIN, _NATS_OVER_PLAIN = 2.0, 0.0005
_MOST_PLAIN = 24  # More rules than this are no easier to take in than graded latches.


class Option(NamedTuple):
    size: int  # latches
    losses: np.ndarray  # (held-out cases,) nats
    build: Callable[[Steps | None], Model]  # as it was measured, or finished on the given cases
    is_plain: bool = True  # whether rules in words say all that it does
    is_faultless: bool = False  # whether it is crisp, and right on every case, held out or not


def mean_loss(option: Option, weights: np.ndarray) -> float:
    return float(option.losses @ weights / weights.sum())


def frontier(options: Sequence[Option], weights: np.ndarray) -> list[Option]:
    """By size, the options that beat every smaller one."""
    best: list[Option] = []
    for option in sorted(options, key=lambda one: (one.size, mean_loss(one, weights))):
        if not best or mean_loss(option, weights) < mean_loss(best[-1], weights):
            best.append(option)
    return best


def size_curve(
    options: Sequence[Option], chosen: Option, weights: np.ndarray
) -> list[tuple[int, float]]:
    """Size and loss along the frontier: where it falls visibly, where it ends, and the choice."""
    front, points = frontier(options, weights), {}
    shown = np.inf
    for option in front:
        loss = mean_loss(option, weights)
        if loss < shown - max(loss * _TOLERANCE / 2, _LEAST_TOLERANCE) or option is front[-1]:
            points[option.size] = shown = loss
    points[chosen.size] = mean_loss(chosen, weights)
    return sorted(points.items())


def choose(
    options: Sequence[Option],
    incumbent: Option,
    least_lead: float,
    weights: np.ndarray,
    early: bool = False,
) -> Option:
    """The smallest that is faultless, or else about as good as the best.

    The best of many is often best by luck. So it must clearly beat the plain options before
    they are given up, and beat the incumbent by `least_lead` standard errors.
    """
    if faultless := [one for one in options if one.is_faultless]:
        return min(faultless, key=lambda one: one.size)
    best = frontier(options, weights)[-1]
    plain = [one for one in options if one.is_plain and one.size <= _MOST_PLAIN]
    if not beats(best, incumbent, least_lead, weights):
        return incumbent
    best_plain = frontier(plain, weights)[-1]
    saving = mean_loss(best_plain, weights) - mean_loss(best, weights)
    if saving < _NATS_OVER_PLAIN or not beats(best, best_plain, _LEAD_OVER_PLAIN, weights):
        options = plain
    least = min(mean_loss(option, weights) for option in options)
    limit = least + max(least * (_EARLY_TOLERANCE if early else _TOLERANCE), _LEAST_TOLERANCE)
    return next(one for one in frontier(options, weights) if mean_loss(one, weights) <= limit)


def beats(option: Option, rival: Option, least_lead: float, weights: np.ndarray) -> bool:
    saved = rival.losses - option.losses
    mean = saved @ weights / weights.sum()
    lead = saved @ weights / np.sqrt((saved - mean) ** 2 @ weights + 1e-12)
    return bool(
        lead > least_lead or (lead > 1 and mean > _LARGE_SAVING * mean_loss(rival, weights))
    )
