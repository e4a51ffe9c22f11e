"""Choosing among models of many sizes, by their loss on held-out cases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.inference.steps import Steps
from latchhmm.model.parameters import Model

TOLERANCE = 0.01


class Option(NamedTuple):
    size: int  # latches
    losses: np.ndarray  # (held-out cases,) nats
    build: Callable[[Steps | None], Model]  # as it was measured, or finished on the given cases


def mean_loss(option: Option, weights: np.ndarray) -> float:
    return float(option.losses @ weights / weights.sum())


def frontier(options: Sequence[Option], weights: np.ndarray) -> list[Option]:
    """By size, the options that beat every smaller one."""
    best: list[Option] = []
    for option in sorted(options, key=lambda one: (one.size, mean_loss(one, weights))):
        if not best or mean_loss(option, weights) < mean_loss(best[-1], weights):
            best.append(option)
    return best


def smallest_near_best(options: Sequence[Option], weights: np.ndarray) -> Option:
    front = frontier(options, weights)
    limit = mean_loss(front[-1], weights) * (1 + TOLERANCE)
    return next(option for option in front if mean_loss(option, weights) <= limit)


def lead(option: Option, rival: Option, weights: np.ndarray) -> float:
    """By how many standard errors of their paired difference `option` beats `rival`."""
    saved = rival.losses - option.losses
    mean = saved @ weights / weights.sum()
    return float(saved @ weights / np.sqrt((saved - mean) ** 2 @ weights + 1e-12))
