"""The parameters of a model with outputs at every step, counted and labelled."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.emissions.base import Emission, NamedValues
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.structure import Structure


class Parameter(NamedTuple):
    part: str  # "start", "transition", or an output's name
    state: str  # the one that a transition leaves, or that gives the output
    input: "Symbol | None"  # None where there are no inputs, or all share the parameter
    name: str
    term: str | None  # where `name` is linear in the covariates: "intercept", or one of them
    estimate: float
    std_error: float  # NaN where there is none


def n_parameters(model: SequenceModel) -> int:
    """The free parameters of the model's shape, whether or not pruning set them to zero."""
    n_inputs = len(model.input_symbols)
    if has_regressions(model):
        transitions, output = regressions_of(model)
        of_outputs = sum(part.n_free(n_inputs, model.n_features) for part in output.parts)
        return transitions.n_free_in_all + of_outputs
    allowed = [block.structure.rows.allowed for block in model.blocks]
    of_moves = sum(int(rows.sum()) - len(rows) for rows in allowed)
    n_levels = 1 + model.n_features - len(model.blocks)
    return n_inputs * (of_moves + n_levels * (len(model.output_symbols) - 1))


def parameters(model: SequenceModel, errors: np.ndarray | None = None) -> list[Parameter]:
    """Of a model of one exact block. `errors` are as from `standard_errors`."""
    found = [
        Parameter(*row, np.nan if errors is None else float(errors[i]))
        for i, row in enumerate(_cells(model))
        if row is not None
    ]
    if not has_regressions(model):  # A table's zeros came back from logits as tiny numbers.
        found = [row._replace(estimate=round(row.estimate, 100)) for row in found]
    parts = list(dict.fromkeys(["start", *(row.part for row in found)]))
    states = {name: i for i, name in enumerate(["", *state_names(model.blocks[0].structure)])}
    inputs = {symbol: i for i, symbol in enumerate([*model.input_symbols, None])}
    return sorted(found, key=lambda p: (parts.index(p.part), states[p.state], inputs[p.input]))


def n_estimates(model: SequenceModel) -> int:
    """The length of the model's `standard_errors`."""
    return sum(1 for _ in _cells(model))


def state_names(structure: Structure) -> list[str]:
    """A joint state lists its components' values."""
    return [",".join(map(str, values)) or "0" for values in structure.values.tolist()]


def estimates_of(part: Emission, covariates: Covariates) -> Iterator[NamedValues]:
    return chain(part.estimates(covariates), part.effects(covariates))


def _cells(model: SequenceModel) -> Iterator[tuple[str, str, Any, str, str | None, float] | None]:
    """Each value of each part's `estimates`, or None for one that the model never uses."""
    (transitions, output), symbols = regressions_of(model), model.input_symbols
    structure, n_inputs = transitions.structure, len(symbols)
    inputs = dict(enumerate(() if symbols == NO_INPUTS else symbols))
    rows, states = structure.rows, state_names(structure)
    for context, name, values, term, only in estimates_of(transitions, transitions.covariates):
        for row, value in enumerate(values.tolist()):
            state, is_start = rows.state[row], context == n_inputs
            own = f"component {rows.component[row]}, {name}" if len(structure.sizes) > 1 else name
            if (only is not None and not only[row]) or (is_start and state):
                yield None
            elif is_start:
                yield "start", "", None, own, term, value
            else:
                yield "transition", states[state], inputs.get(context or 0), own, term, value
    for emission in output.parts:
        for context, name, values, term, only in estimates_of(emission, output.covariates):
            symbol = None if context is None else inputs.get(context)
            for state, value in enumerate(values.tolist()):
                if context == n_inputs or (only is not None and not only[state]):
                    yield None
                else:
                    yield emission.name, states[state], symbol, name, term, value
