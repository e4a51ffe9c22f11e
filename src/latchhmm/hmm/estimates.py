"""The parameters of a model with outputs at every step, counted and labelled."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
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
    n_inputs, n_levels = (
        len(model.input_symbols),
        1 + int(model.first_state[-1]) - len(model.blocks),
    )
    allowed = [block.structure.rows.allowed for block in model.blocks]
    of_moves = n_inputs * sum(int(rows.sum()) - len(rows) for rows in allowed)
    if has_regressions(model):
        transitions, _ = regressions_of(model)
        of_start = sum(size - 1 for size in transitions.structure.sizes) * transitions.learn_start
        of_start *= transitions.n_features if transitions.has_sloped_start else 1
        of_moves = of_moves * transitions.n_features + of_start
    emissions = model.output.emissions(model.output_symbols)
    return of_moves + n_levels * sum(
        replace(e, n_contexts=n_inputs).n_parameters for e in emissions
    )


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


def _cells(model: SequenceModel) -> Iterator[tuple[str, str, Any, str, str | None, float] | None]:
    """Each value of each part's `estimates`, or None for one that the model never uses."""
    (transitions, output), symbols = regressions_of(model), model.input_symbols
    structure, n_inputs = transitions.structure, len(symbols)
    inputs = dict(enumerate(() if symbols == NO_INPUTS else symbols))
    rows, states = structure.rows, state_names(structure)
    for context, name, values, term in transitions.estimates(transitions.covariates):
        for state, component, value in zip(
            rows.state, rows.component, values.tolist(), strict=True
        ):
            own = f"component {component}, {name}" if len(structure.sizes) > 1 else name
            if context != n_inputs:
                yield "transition", states[state], inputs.get(context or 0), own, term, value
            else:
                yield None if state else ("start", "", None, own, term, value)
    for emission in output.parts:
        for context, name, values, term in emission.estimates(output.covariates):
            symbol = None if context is None else inputs.get(context)
            for label, value in zip(states, values.tolist(), strict=True):
                yield (
                    None
                    if context == n_inputs
                    else (emission.name, label, symbol, name, term, value)
                )
