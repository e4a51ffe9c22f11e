"""A model without inputs in the textbook's form: a first state, and one matrix of moves."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from latchhmm.hmm.emissions.gaussian import Gaussian
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.transitions import RegressionBlock

MIXING = 1e-100
"""If every state leads to every other this easily, none that underflows can matter later."""


class OrdinaryHMM(NamedTuple):
    moves: (
        np.ndarray
    )  # (2, states, states) into the first step, where all rows are alike, and later
    # (3, states) mean, peak and sharpness, where log p(y | s) = peak - sharpness (y - mean)^2.
    # To work that out is quicker than to read it from memory.
    curves: np.ndarray | None


_forms: WeakKeyDictionary[SequenceModel, OrdinaryHMM | None] = WeakKeyDictionary()


def ordinary_form(model: SequenceModel) -> OrdinaryHMM | None:
    """Of a model of one block, if it has one and it mixes."""
    if model not in _forms:
        _forms[model] = _worked_out(model)
    return _forms[model]


def _worked_out(model: SequenceModel) -> OrdinaryHMM | None:
    (block,) = model.blocks
    transitions = block.transitions if isinstance(block, RegressionBlock) else None
    if model.input_symbols != NO_INPUTS or (transitions and transitions.covariates.names):
        return None
    (later,) = block.dense(1)
    # A learnt or stationary start is the first step's state. Any other comes before that step.
    first = block.initial if transitions and transitions.start else block.initial @ later
    moves = np.array(np.broadcast_arrays(first, later))
    return OrdinaryHMM(moves, _curves(model)) if moves.min() >= MIXING else None


def _curves(model: SequenceModel) -> np.ndarray | None:
    emission, *others = model.emissions
    if others or not isinstance(emission, Gaussian) or emission.n_features > 1:
        return None
    means, deviations = emission.forecasts(emission.typical_design)[0]
    return np.array([means, -np.log(deviations * math.sqrt(2 * math.pi)), 0.5 / deviations**2])
