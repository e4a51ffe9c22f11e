"""A model with outputs at every step as the textbook's three arrays."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.structure import Component, Structure


class FirstState(np.ndarray):
    """A start that is the first step's state, marked so that `from_dense` takes it for one."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is a plain array."""
        return array[()] if return_scalar else array.view(np.ndarray)


class Dense(NamedTuple):
    start: np.ndarray  # (states,) p(s) before any input, or a `FirstState`
    trans: np.ndarray  # (inputs, states, states) p(s' | s, x)
    emit: Any  # (inputs, states, outputs) p(y | s', x), or a mean and sd; a tuple for several


def n_joint_states(model: SequenceModel) -> int:
    return Structure(components(model)).n_states


def components(model: SequenceModel) -> tuple[Component, ...]:
    return tuple(part for block in model.blocks for part in block.structure.components)


def to_dense(model: SequenceModel) -> Dense:
    """For blocks without gates. The first block is the most significant in a joint state."""
    n_inputs, n_outputs = len(model.input_symbols), len(model.output_symbols)
    n_states = n_joint_states(model)
    check_joint_size(n_inputs * n_states * (n_states + n_outputs), "to_dense")
    start: np.ndarray = np.ones(1)
    trans = np.ones((n_inputs, 1, 1))
    for block in model.blocks:
        start = np.kron(start, block.initial)
        size = trans.shape[1] * block.structure.n_states
        trans = np.einsum("xab,xcd->xacbd", trans, block.dense(n_inputs))
        trans = trans.reshape(n_inputs, size, size)
    if has_regressions(model) and regressions_of(model)[0].start:
        start = start.view(FirstState)
    return Dense(start, trans, model.output.by_joint_state(model.first_state, n_inputs))


def check_joint_size(n_cells: int, method: str) -> None:
    if n_cells > 4 * limits.TABLE_CELLS:
        raise InputError(
            f"{method} lists every joint state, and this model has too many for that. "
            "Use marginals or decode, which work for any number of latches"
        )
