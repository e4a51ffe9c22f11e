"""Emissions with one linear predictor, whose M-step is a Newton step."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latchhmm.hmm.emissions.base import RIDGE, Emission, Statistics
from latchhmm.hmm.emissions.design import Design
from latchhmm.stored import Finite

_LONGEST_STEP = 2.0

Derivatives = tuple[Any, Any]
"""Of log p(y | state) by one parameter: the slope, and a positive number like the curvature.
Each is (rows, states), or broadcasts to that."""


@dataclass(frozen=True, eq=False)
class NewtonEmission(Emission):
    """predictor = `offset` + features @ coefficients, with a ridge on every parameter.

    Any later parameters are orthogonal to the predictor, so each takes a step of its own. The
    spread is the log of something that grows as the distribution narrows.
    """

    predictor_name: ClassVar[str]
    most_predictor: ClassVar[float] = np.inf
    most_spread: ClassVar[float] = 25.0  # Beyond it, rounding would swamp the likelihood.

    offset: Finite

    @abstractmethod
    def derivatives(self, y: np.ndarray, worked: Any) -> list[Derivatives]:
        """By the predictor, and then by each later parameter."""

    @property
    def prior_squares(self) -> float:
        """The prior takes half of this times the `concentration` from the likelihood."""
        return 0.0

    @property
    def concentration(self) -> np.ndarray:
        """(states,)"""
        return np.exp(np.clip(self.spreads[0], -self.most_spread, self.most_spread))

    def predictor(self, design: Design) -> np.ndarray:
        """(rows, states)"""
        values = self.offset + design.times(self.coefficients[:, :, 0])
        return np.clip(values, -690, self.most_predictor)

    def statistics(
        self, y: np.ndarray, design: Design, gamma: np.ndarray, worked: Any
    ) -> Statistics:
        (slope, curvature), *later = self.derivatives(y, worked)
        gradient = design.sums(gamma * slope).reshape(-1, gamma.shape[1])
        of_later = np.zeros((2, len(later), gamma.shape[1]))
        for k, (own_slope, own_curvature) in enumerate(later):
            of_later[:, k] = (gamma * own_slope).sum(axis=0), (gamma * own_curvature).sum(axis=0)
        information = design.outer_sums(gamma * curvature)
        return Statistics(np.vstack([gradient, of_later[0]]), information, (of_later[1],))

    def maximise(self, statistics: Statistics) -> np.ndarray:
        n, gradient = self.n_coefficients, statistics.gradient - RIDGE * self.theta
        by_context = gradient[:n].reshape(self.n_contexts, self.n_features, -1)
        theta = self.theta.copy()
        theta[:n] += self.damped_step(statistics.information, by_context).reshape(n, -1)
        if self.n_spreads:
            slopes, curvatures = gradient[n:], statistics.others[0] + RIDGE
            slopes[0] = self.ties.pooled(slopes[0] - self.prior_squares * self.concentration / 2)
            curvatures[0] = self.ties.pooled(curvatures[0])
            # Near the optimum this is Newton's step, and for a Gaussian's precision it is exact.
            ratios = np.clip(1 - slopes / curvatures, *np.exp([-_LONGEST_STEP, _LONGEST_STEP]))
            theta[n:] = np.clip(theta[n:] - np.log(ratios), -self.most_spread, self.most_spread)
        return theta

    def log_prior(self) -> np.ndarray:
        ridge = RIDGE * (self.theta**2).sum(axis=0)
        return -(ridge + (self.prior_squares * self.concentration if self.n_spreads else 0)) / 2

    def predictors(self) -> Iterator[tuple[str, np.ndarray]]:
        coefficients = self.coefficients[:, :, 0].copy()
        coefficients[:, 0] += self.offset
        yield self.predictor_name, coefficients
