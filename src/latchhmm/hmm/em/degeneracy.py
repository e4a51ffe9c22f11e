"""States that gain their likelihood by shrinking onto a few outputs, as any mixture's can."""

from typing import NamedTuple

import numpy as np

from latchhmm.hmm.emissions import Emission
from latchhmm.hmm.estimates import state_names
from latchhmm.hmm.inference.exact import Exact
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import Observations, is_given
from latchhmm.words import listed

_NARROW = 1 / 9  # of the variance that the outputs have in their states, on average
_FLAT = 1e-5  # an eigenvalue of a state's correlations
_FEWEST_VALUES = 2.0
_FEWEST_OUTPUTS = 4.0  # for each number that places a state's outputs in one direction


class Collapse(NamedTuple):
    state: str
    symptom: str  # a predicate, such as "has shrunk onto ..."

    @property
    def kept(self) -> str:
        """The warning about a fit that is returned all the same."""
        return (
            f"the fit is degenerate, and its likelihood means little: state {self.state} "
            f'{self.symptom}. Try fewer states, or shared="variance"'
        )

    @property
    def passed_over(self) -> str:
        return f"a likelier fit was passed over as degenerate: one of its states {self.symptom}"


def degeneracy(model: SequenceModel, data: Observations) -> Collapse | None:
    """A state that has collapsed, if one has."""
    suspects = [
        (part, y)
        for part, y in zip(model.emissions, data.outputs, strict=True)
        if part.variances is not None and part.variances.min() < _NARROW * part.variances.max()
    ]
    if not suspects:
        return None
    (gamma,) = Exact(model, data).posteriors()
    names = state_names(model.blocks[0].structure)
    for part, y in suspects:
        rows = part.bears_on_spread(y) & is_given(y)
        if found := _collapsed(part, y[rows], gamma[rows]):
            return Collapse(names[found[0]], found[1])
    return None


def _collapsed(part: Emission, y: np.ndarray, gamma: np.ndarray) -> tuple[int, str] | None:
    assert part.variances is not None
    counts, columns = gamma.sum(axis=0), y.reshape(len(y), -1).T
    is_narrow = part.variances < _NARROW * np.average(part.variances, weights=counts)
    for s in np.flatnonzero(is_narrow & (counts > 0.5)).tolist():
        if counts[s] < _FEWEST_OUTPUTS * (part.n_features + len(columns) - 1):
            return s, f"has shrunk onto only {counts[s]:.0f} of the outputs of {part.name!r}"
        for name, column in zip(part.columns, columns, strict=True):
            is_there = ~np.isnan(column)
            values, places = np.unique(column[is_there], return_inverse=True)
            weights = np.bincount(places, gamma[is_there, s])
            if weights.sum() ** 2 < _FEWEST_VALUES * (weights @ weights):
                commonest = values[weights.argmax()]
                return s, f"has shrunk onto outputs of {name!r} that equal {commonest:g}"
        if len(columns) > 1 and _is_flat(y, gamma[:, s]):
            names = listed(part.columns)
            return s, f"has a singular covariance: one of {names} follows from the rest"
    return None


def _is_flat(y: np.ndarray, weights: np.ndarray) -> bool:
    is_whole = ~np.isnan(y).any(axis=1)
    if weights[is_whole].sum() <= y.shape[1]:  # Then the gaps hide whether it is.
        return False
    covariance = np.cov(y[is_whole].T, aweights=weights[is_whole], bias=True)
    deviations = np.sqrt(covariance.diagonal()) + 1e-150
    return bool(np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < _FLAT)
