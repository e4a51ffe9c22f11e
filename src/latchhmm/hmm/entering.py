"""A model from parameters that the user has, and from no data."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latchhmm.data import arguments
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.dense import FirstState
from latchhmm.hmm.emissions import EMISSIONS, Categorical, Emission
from latchhmm.hmm.emissions.base import NO_PARAMETERS
from latchhmm.hmm.emissions.categorical import entered_distributions, entered_symbols
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.regression import RegressionOutput, regression_model
from latchhmm.hmm.structure import Component, Structure
from latchhmm.hmm.transitions import Transitions


def from_parameters(
    start: Any, transitions: Any, kinds: Sequence[str], given: dict[str, Any]
) -> SequenceModel:
    """The ordinary HMM. `given` are the emission's parameters, or `outputs` with those of each."""
    parameters = given["outputs"] if given.keys() == {"outputs"} else [given]
    is_list = isinstance(parameters, list | tuple) and len(parameters) == len(kinds)
    if not (is_list and all(isinstance(own, Mapping) for own in parameters)):
        raise InputError("give outputs=[{...}, ...], with a dict of parameters for each emission")
    start = entered_distributions(start, "start", (None,))
    structure = _structure(len(start), 1)
    trans = entered_distributions(transitions, "transitions", (len(start), len(start)))
    names = [f"y{k}" for k in range(len(kinds))] if len(kinds) > 1 else ["y"]
    parts = [_emission(*each, len(start)) for each in zip(kinds, names, parameters, strict=True)]
    return _with_first_state(structure, NO_INPUTS, start, trans[None], parts)


def from_dense(
    start: Any,
    trans: Any,
    emit: Any,
    input_symbols: Any,
    output_symbols: Any,
    learn_start: bool | None,
) -> SequenceModel:
    """One free component. An unseen input gets the mean output over the inputs."""
    has_inputs = input_symbols is not None and np.size(np.array(input_symbols, object)) > 0
    if learn_start is None:
        learn_start = isinstance(start, FirstState) or not has_inputs
    arguments.check_flag("learn_start", learn_start)
    if not (has_inputs or learn_start):
        raise InputError("with no input_symbols, start is the first step's state: learn_start=True")
    if _is_other_output(output_symbols):
        raise InputError("from_dense is for one output of symbols. For others, use from_parameters")
    inputs = entered_symbols(input_symbols, "input_symbols") if has_inputs else NO_INPUTS
    outputs = entered_symbols(output_symbols, "output_symbols")
    start = entered_distributions(start, "start", (None,))
    n_states, structure = len(start), _structure(len(start), len(inputs))
    trans = entered_distributions(trans, "trans", (len(inputs), n_states, n_states))
    table = entered_distributions(emit, "emit", (len(inputs), n_states, len(outputs)))
    if has_inputs:
        table = np.concatenate([table, table.mean(axis=0, keepdims=True)])
    if learn_start:
        part = Categorical("y", outputs, len(table), 1, NO_PARAMETERS).with_exact_table(table.mT)
        return _with_first_state(structure, inputs, start, trans, [part])
    block = Block(structure, np.arange(len(inputs)), trans, start=start)
    return SequenceModel(inputs, outputs, (block,), TableOutput(table))


def _is_other_output(names: Any) -> bool:
    """Whether they are the `output_symbols_` of several outputs, or of a number."""
    if not isinstance(names, list | tuple) or len(names) < 2:
        return False
    is_number = names[0] == "mean" and str(names[1]).startswith(("sd", "covariance with"))
    return is_number or isinstance(names[0], list)


def _structure(n_states: int, n_inputs: int) -> Structure:
    structure = Structure.of(Component("free", n_states))
    if not limits.is_within_limits(structure, n_inputs):
        raise InputError(f"{n_states:,} states and {n_inputs:,} inputs are too many")
    return structure


def _emission(kind: str, name: str, parameters: Mapping[str, Any], n_states: int) -> Emission:
    entered = EMISSIONS[kind].entered
    wanted = list(inspect.signature(entered).parameters.values())[2:]
    needed = {p.name for p in wanted if p.default is p.empty}
    if not needed <= parameters.keys() <= {p.name for p in wanted}:
        names = ", ".join(p.name if p.name in needed else f"optionally {p.name}" for p in wanted)
        given = ", ".join(map(str, parameters)) or "nothing"
        message = f"emission={kind!r} takes {names}, but was given {given}"
        if kind == "categorical":
            message += '. For numbers, name their kind too, as in emission="gaussian"'
        raise InputError(message)
    return entered(name, n_states, **parameters)


def _with_first_state(
    structure: Structure,
    inputs: tuple[Symbol, ...],
    start: np.ndarray,
    trans: np.ndarray,
    parts: list[Emission],
) -> SequenceModel:
    table = np.concatenate([trans, np.broadcast_to(start, trans[:1].shape)])
    moves = Transitions.of(structure, len(inputs), Covariates(), True).with_exact_table(table.mT)
    return regression_model(inputs, moves, RegressionOutput(tuple(parts), Covariates()))
