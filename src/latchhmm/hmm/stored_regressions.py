"""An HMM of regressions as JSON values, and back. Every emission is stored by its own fields."""

import dataclasses
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from latchhmm import stored
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.emissions import EMISSIONS, Categorical, Emission
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.regression import RegressionOutput, Transitions, regression_model, regressions_of
from latchhmm.hmm.structure import Structure
from latchhmm.stored import Finite, Record


class _Covariate(Record):
    name: str
    centre: Finite
    scale: Annotated[float, Meta(gt=0, le=1e308)]


class _Emission(Record):
    kind: str
    name: str
    theta: list[Any]
    symbols: list[Any] = []  # noqa: RUF012
    constants: dict[str, Finite] = {}  # noqa: RUF012


class Regressions(Record):
    learn_start: bool
    transition_covariates: list[_Covariate]
    transitions: list[Any]
    emission_covariates: list[_Covariate]
    emissions: Annotated[list[_Emission], Meta(min_length=1)]


def to_record(model: SequenceModel) -> Regressions:
    transitions, output = regressions_of(model)
    of_moves, of_outputs = (
        [_Covariate(*column) for column in zip(*part.covariates, strict=True)]
        for part in (transitions, output)
    )
    emissions = [
        _Emission(e.kind, e.name, e.theta.tolist(), list(e.symbols), _constants(e))
        for e in output.parts
    ]
    theta = transitions.theta.tolist()
    return Regressions(transitions.learn_start, of_moves, theta, of_outputs, emissions)


def from_record(
    record: Regressions,
    inputs: tuple[Symbol, ...],
    symbols: list[tuple[Symbol, ...]],
    structure: Structure,
) -> SequenceModel:
    """`symbols` are those of each emission, checked."""
    if not inputs or len(set(structure.sizes)) != 1:
        raise InputError("regressions need an input symbol, and components of one size")
    of_moves, of_outputs = (
        Covariates(*zip(*map(msgspec.structs.astuple, columns), strict=True))
        for columns in (record.transition_covariates, record.emission_covariates)
    )
    if not limits.is_within_limits(structure, len(inputs) * (1 + len(of_moves.names))):
        raise InputError(f"its block needs tables of more than {limits.TABLE_CELLS:,} numbers")
    transitions = Transitions.of(structure, len(inputs), of_moves, record.learn_start)
    theta = _theta(record.transitions, "transitions", transitions.theta.shape)
    sizes, parts = (len(inputs) + (inputs != NO_INPUTS), 1 + len(of_outputs.names)), []
    for k, (own, codes) in enumerate(zip(record.emissions, symbols, strict=True)):
        kind = EMISSIONS.get(own.kind)
        is_whole = kind is not None and set(_own_fields(kind)) == set(own.constants)
        if kind is None or not is_whole or bool(codes) != (kind is Categorical):
            raise InputError(f"emissions[{k}] is not a whole emission of a known kind")
        constants: dict[str, Any] = own.constants
        part = kind(own.name, codes, *sizes, np.zeros((0, 0)), **constants)
        shape = part.n_parameters, structure.n_states
        parts.append(part.having(_theta(own.theta, f"emissions[{k}].theta", shape)))
        parts[-1].check()
    output = RegressionOutput(tuple(parts), of_outputs)
    return regression_model(inputs, transitions.having(theta), output)


def _constants(emission: Emission) -> dict[str, float]:
    return {name: getattr(emission, name) for name in _own_fields(type(emission))}


def _own_fields(kind: type[Emission]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)[len(dataclasses.fields(Emission)) :]]


def _theta(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    theta = stored.numbers(value, place, shape)
    if abs(theta).max(initial=0) > limits.WEIGHT:
        raise InputError(f"{place} has a weight beyond {limits.WEIGHT:g}")
    return theta
