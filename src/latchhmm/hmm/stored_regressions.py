"""An HMM of regressions as JSON values, and back. Every emission is stored by its own fields."""

import dataclasses
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from latchhmm import stored
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.emissions import EMISSIONS, Categorical, Emission
from latchhmm.hmm.emissions.base import NO_PARAMETERS
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.lags import lag_names
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import n_output_contexts
from latchhmm.hmm.regression import RegressionOutput, regression_model, regressions_of
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions
from latchhmm.stored import Count, Finite, Record


class _Covariate(Record):
    name: str
    centre: Finite
    scale: Annotated[float, Meta(gt=0, le=1e308)]


class _Emission(Record):
    kind: str
    name: str
    theta: list[Any]
    symbols: list[Any] = []  # noqa: RUF012
    constants: dict[str, Any] = {}  # noqa: RUF012
    impossible: tuple[Count, ...] = ()  # positions in (contexts, symbols, states)


class Regressions(Record):
    learn_start: bool | Literal["stationary"]
    transition_covariates: list[_Covariate]
    transitions: list[Any]
    emission_covariates: list[_Covariate]
    emissions: Annotated[list[_Emission], Meta(min_length=1)]
    impossible_moves: tuple[Count, ...] = ()  # positions in (contexts, values, rows)
    lags: Count = 0
    shared: tuple[str, ...] = ()
    additive: bool = False


def to_record(model: SequenceModel) -> Regressions:
    transitions, output = regressions_of(model)
    of_moves, of_outputs = (
        [_Covariate(*column) for column in zip(*part.covariates, strict=True)]
        for part in (transitions, output)
    )
    emissions = [
        _Emission(e.kind, e.name, e.theta.tolist(), list(e.symbols), _constants(e), _impossible(e))
        for e in output.parts
    ]
    theta = transitions.theta.tolist()
    form = _impossible(transitions), output.lags, output.shared, output.is_additive
    return Regressions(transitions.start, of_moves, theta, of_outputs, emissions, *form)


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
    if transitions.is_stationary and (structure.n_latches or len(inputs) > 1 or of_moves.names):
        raise InputError("a stationary start needs free components whose moves never change")
    transitions = _filled(transitions, record.transitions, record.impossible_moves, "transitions")
    sizes = n_output_contexts(inputs), 1 + len(of_outputs.names)
    parts = tuple(
        _blank(own, codes, sizes, structure, f"emissions[{k}]")
        for k, (own, codes) in enumerate(zip(record.emissions, symbols, strict=True))
    )
    output = RegressionOutput(parts, of_outputs, record.lags, record.shared, record.additive)
    n_regressors = len(lag_names(output.sources, 1))
    if record.lags and not 0 < record.lags * n_regressors <= len(of_outputs.names):
        raise InputError("emission_covariates must end in the lags")
    n_coefficients = (1 + len(of_outputs.names)) * structure.n_states
    if (record.shared or record.additive) and n_coefficients**2 > limits.TABLE_CELLS:
        raise InputError("its states have too many coefficients to be tied")
    parts = tuple(
        _filled(part, own.theta, own.impossible, f"emissions[{k}].theta")
        for k, (part, own) in enumerate(
            zip(output.blank(structure).parts, record.emissions, strict=True)
        )
    )
    return regression_model(inputs, transitions, dataclasses.replace(output, parts=parts))


def _blank(
    record: _Emission,
    symbols: tuple[Symbol, ...],
    sizes: tuple[int, int],
    structure: Structure,
    place: str,
) -> Emission:
    kind = EMISSIONS.get(record.kind)
    is_whole = kind is not None and _own_fields(kind).keys() == record.constants.keys()
    if kind is None or not is_whole or bool(symbols) != (kind is Categorical):
        raise InputError(f"{place} is not a whole emission of a known kind")
    constants = {
        name: stored.checked(record.constants[name], of_type, f"{place}.constants.{name}")
        for name, of_type in _own_fields(kind).items()
    }
    part = kind(record.name, symbols, *sizes, NO_PARAMETERS, **constants)
    # Read now, so that the file's size bounds what is allocated for it.
    _theta(record.theta, f"{place}.theta", (part.n_parameters, structure.n_states))
    return part


def _filled(part: Any, theta: list[Any], impossible: tuple[int, ...], place: str) -> Any:
    part = part.having(_theta(theta, place, part.theta.shape))
    part.check()
    if not impossible:
        return part
    possible = np.ones((part.n_contexts, len(part.symbols), part.theta.shape[1]), bool)
    if max(impossible) < possible.size:
        possible.flat[list(impossible)] = False
    if possible.all() or not possible.any(axis=1).all():
        raise InputError(f"{place} must leave something possible, and rule out only what it has")
    return dataclasses.replace(part, possible=possible)


def _impossible(part: Emission) -> tuple[int, ...]:
    possible = getattr(part, "possible", None)
    return () if possible is None else tuple(np.flatnonzero(~possible).tolist())


def _constants(emission: Emission) -> dict[str, Any]:
    return {name: getattr(emission, name) for name in _own_fields(type(emission))}


def _own_fields(kind: type[Emission]) -> dict[str, Any]:
    """With their types."""
    own = dataclasses.fields(kind)[len(dataclasses.fields(Emission)) :]
    return {field.name: field.type for field in own if not field.kw_only}


def _theta(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    theta = stored.numbers(value, place, shape)
    if abs(theta).max(initial=0) > limits.WEIGHT:
        raise InputError(f"{place} has a weight beyond {limits.WEIGHT:g}")
    return theta
