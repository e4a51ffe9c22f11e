"""What the states of a model have in common: coefficients, a sum over components, a spread."""

from dataclasses import dataclass

import numpy as np

from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.structure import Structure


@dataclass(frozen=True, eq=False)
class Ties:
    """Each is a linear constraint, so an M-step that keeps it is a Newton step in a subspace.

    The last axis of an array is states, each for every run.
    """

    n_states: int = 1
    basis: np.ndarray | None = None  # (features, states, free): spans a predictor's coefficients
    has_one_spread: bool = False
    effects: np.ndarray | None = None  # if additive, the states with one component away from 0

    @classmethod
    def of(
        cls,
        structure: Structure,
        covariates: Covariates,
        is_shared: list[bool],
        has_one_spread: bool,
        is_additive: bool,
    ) -> "Ties":
        """`is_shared` is for the intercept, and then for each covariate."""
        n_states = structure.n_states
        if not (is_additive or any(is_shared)):
            return cls(n_states, None, has_one_spread)
        ones, own, effects = np.ones((n_states, 1)), np.eye(n_states), None
        if is_additive:
            indicators = structure.values[:, :, None] == np.arange(1, structure.width)
            own = np.hstack([ones, indicators.reshape(n_states, -1)])
            effects = np.count_nonzero(structure.values, axis=1) == 1
        # The intercept that users mean is at covariates of 0, and the stored one at their means.
        units = np.eye(len(is_shared))
        units[0, 1:] = np.divide(covariates.centres, covariates.scales)
        spans = [
            np.kron(unit[:, None], ones if shared else own)
            for unit, shared in zip(units.T, is_shared, strict=True)
        ]
        basis = np.linalg.qr(np.hstack(spans)).Q.reshape(len(units), n_states, -1)
        return cls(n_states, basis, has_one_spread, effects)

    def pooled(self, sums: np.ndarray) -> np.ndarray:
        """What each state's spread is estimated from: its own sums, or those of all states."""
        if not self.has_one_spread:
            return sums
        by_state = sums.reshape(*sums.shape[:-1], self.n_states, -1)
        return by_state.sum(axis=-2, keepdims=True).repeat(self.n_states, -2).reshape(sums.shape)

    def projected(self, coefficients: np.ndarray) -> np.ndarray:
        """The nearest (contexts, features, predictors, states) coefficients that keep the ties."""
        if self.basis is None:
            return coefficients
        by_state = coefficients.reshape(*coefficients.shape[:3], self.n_states, -1)
        free = np.einsum("fsj,cfpsr->cjpr", self.basis, by_state)
        return np.einsum("fsj,cjpr->cfpsr", self.basis, free).reshape(coefficients.shape)

    def solved(self, information: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Newton's step, from (contexts, n, n, states) and (contexts, n, states). The n are the
        features, each for every predictor."""
        if self.basis is None:
            right = gradient.transpose(0, 2, 1)[..., None]
            step = np.linalg.solve(information.transpose(0, 3, 1, 2), right)
            return step[..., 0].transpose(0, 2, 1)
        n_contexts, n, _ = gradient.shape
        basis = self.for_predictors(n // len(self.basis)).transpose(1, 0, 2)  # (states, n, free)
        curvature = information.reshape(n_contexts, n, n, self.n_states, -1)
        slope = gradient.reshape(n_contexts, n, self.n_states, -1)
        left = (basis.mT @ curvature.transpose(0, 4, 3, 1, 2) @ basis).sum(axis=2)
        right = np.einsum("snj,cnsr->crj", basis, slope)
        free = np.linalg.solve(left, right[..., None])[..., 0]
        return np.einsum("snj,crj->cnsr", basis, free).reshape(gradient.shape)

    def for_predictors(self, n_predictors: int) -> np.ndarray:
        """(features * predictors, states, free * predictors): `basis`, for each predictor."""
        assert self.basis is not None
        if n_predictors == 1:
            return self.basis
        n_features, n_states, n_free = self.basis.shape
        basis = np.einsum("fsj,pq->fpsjq", self.basis, np.eye(n_predictors))
        return basis.reshape(n_features * n_predictors, n_states, n_free * n_predictors)
