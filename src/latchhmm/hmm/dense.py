"""A model with outputs at every step as the textbook's three arrays, and back."""

from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol, plain
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.structure import Component, Structure


class Dense(NamedTuple):
    start: np.ndarray  # (states,) p(s) before any input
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
    return Dense(start, trans, model.output.by_joint_state(model.first_state, n_inputs))


def check_joint_size(n_cells: int, method: str) -> None:
    if n_cells > 4 * limits.TABLE_CELLS:
        raise InputError(
            f"{method} lists every joint state, and this model has too many for that. "
            "Use marginals or decode, which work for any number of latches"
        )


def from_dense(
    start: Any, trans: Any, emit: Any, input_symbols: Any, output_symbols: Any
) -> SequenceModel:
    """One free component. An unseen input gets the mean output over the inputs."""
    inputs = _symbols(input_symbols, "input_symbols")
    outputs = _symbols(output_symbols, "output_symbols")
    start = _distributions(start, "start", (None,))
    n_states = len(start)
    structure = Structure.of(Component("free", n_states))
    if not limits.is_within_limits(structure, len(inputs)):
        raise InputError(f"{n_states:,} states and {len(inputs):,} inputs are too many")
    trans = _distributions(trans, "trans", (len(inputs), n_states, n_states))
    emit = _distributions(emit, "emit", (len(inputs), n_states, len(outputs)))
    block = Block(structure, np.arange(len(inputs)), trans, start=start)
    table = np.concatenate([emit, emit.mean(axis=0, keepdims=True)])
    return SequenceModel(inputs, outputs, (block,), TableOutput(table))


def _symbols(given: Any, name: str) -> tuple[Symbol, ...]:
    if not hasattr(given, "__iter__") or isinstance(given, set | frozenset):
        raise InputError(f"{name} must list the symbols in the order of their axis")
    symbols = tuple(map(plain, given))
    if not symbols or len(set(symbols)) < len(symbols):
        raise InputError(f"{name} must name at least one symbol, and none twice")
    return symbols


def _distributions(given: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    try:
        array = np.array(given, float, order="C")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if array.ndim != len(shape) or not (None in shape or array.shape == shape):
        expected = "(states,)" if None in shape else shape
        raise InputError(f"{name} must have shape {expected}, not {array.shape}")
    totals = array.sum(axis=-1, keepdims=True)
    sound = (array >= 0).all(axis=-1) & (abs(totals[..., 0] - 1) < 1e-5)
    if not sound.all():
        row = np.argwhere(~sound)[0].tolist() if array.ndim > 1 else ""
        raise InputError(f"{name}{row} must hold probabilities that sum to 1")
    # Rows that were rounded, to float32 say, would add their error to the likelihood at each step.
    return np.where(abs(totals - 1) < 1e-14, array, array / totals)
