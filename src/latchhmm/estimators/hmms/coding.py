"""Between a call's `Arguments` and a model: its codes, and the form of its regressions."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.estimators.base import unseen_symbols
from latchhmm.estimators.hmms.observing import Arguments, Columns
from latchhmm.hmm.emissions import EMISSIONS
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations, is_given
from latchhmm.hmm.regression import RegressionOutput, covariates_in, regressions_of

# A rating scale has fewer, and so has an input in bins. A measurement soon has more.
_MOST_FLOAT_SYMBOLS = {"X": 100, "Y": 20}


def for_training(arguments: Arguments, origin: SequenceModel | None) -> Arguments:
    """Over the symbols that `origin` knows, and then the others that occur."""
    inputs, outputs = arguments.inputs, arguments.outputs
    if not len(inputs):
        raise InputError("X is empty: there are no sequences to learn from")
    if outputs is None:
        raise InputError("Y is None: there are no outputs to learn from")
    known: list[tuple[Symbol, ...]] = [()] * len(outputs.values)
    if origin is not None:
        _check_form(origin, arguments)
        known = [part.symbols for part in origin.output.emissions(origin.output_symbols)]
    columns = [_over(own, y) for own, y in zip(known, outputs.values, strict=True)]
    for k, column in enumerate(columns):
        if not is_given(_array(column)).any():
            raise InputError(
                f"Y has no outputs{f' in column {k}' * (len(known) > 1)} to learn from"
            )
        _warn_of_floats(
            "Y",
            column,
            'If they are measurements, use emission="gaussian"; if counts, emission="poisson"',
        )
    _warn_of_floats(
        "X", inputs, "Give measurements as transition_covariates or emission_covariates"
    )
    _warn_of_a_column(inputs)
    inputs = _over(() if origin is None else origin.input_symbols, inputs)
    return arguments._replace(inputs=inputs, outputs=outputs._replace(values=columns))


def for_model(arguments: Arguments, model: SequenceModel) -> tuple[Observations, np.ndarray, str]:
    """In the model's codes. Outputs that it has never seen go missing: returns which steps had
    one, and the first few of them."""
    _check_form(model, arguments)
    inputs, outputs = arguments.inputs, arguments.outputs
    _warn_of_a_column(inputs)
    if unseen := unseen_symbols(inputs, model.input_symbols):
        warn(f"inputs that were not seen in training leave the state as it is: {unseen}")
    columns, is_unseen, names = [], np.zeros(len(inputs.codes), bool), []
    for k, part in enumerate(model.output.emissions(model.output_symbols)):
        missing = np.int32(ABSENT) if part.symbols else np.nan
        column = np.full(len(is_unseen), missing) if outputs is None else outputs.values[k]
        if isinstance(column, Events):
            given, column = column, column.recode(part.symbols)
            if unseen := unseen_symbols(given, part.symbols):
                names.append(unseen)
                is_unseen |= (given.codes != ABSENT) & (column.codes == ABSENT)
        columns.append(column)
    coded = Columns(None, columns, inputs.offsets)
    data = observations(
        arguments._replace(inputs=inputs.recode(model.input_symbols), outputs=coded)
    )
    return data, is_unseen, ", ".join(names)


def observations(arguments: Arguments) -> Observations:
    inputs, outputs, *covariates = arguments
    assert outputs is not None
    of_moves, of_outputs = (
        np.zeros((len(inputs.codes), 0)) if columns is None else np.asarray(columns.values).T
        for columns in covariates
    )
    coded = tuple(map(_array, outputs.values))
    return Observations(inputs.offsets, _array(inputs), coded, of_moves, of_outputs)


def covariates_of(columns: Columns | None, letter: str) -> Covariates:
    """Columns that came without names are numbered."""
    if columns is None:
        return Covariates()
    names = columns.names or _numbered(letter, len(columns.values))
    return Covariates.of(names, np.asarray(columns.values).T)


def new_output(arguments: Arguments, kinds: tuple[str, ...]) -> RegressionOutput:
    """With no parameters yet."""
    inputs, outputs = arguments.inputs, arguments.outputs
    assert outputs is not None
    covariates, parts = covariates_of(arguments.emission_covariates, "w"), []
    sizes = len(inputs.symbols) + (inputs.symbols != NO_INPUTS), 1 + len(covariates.names)
    names = outputs.names or (_numbered("y", len(kinds)) if len(kinds) > 1 else ("y",))
    for name, kind, column in zip(names, kinds, outputs.values, strict=True):
        y, emission = _array(column), EMISSIONS[kind]
        symbols, constants = getattr(column, "symbols", ()), emission.constants(y[is_given(y)])
        parts.append(emission(name, symbols, *sizes, np.zeros((0, 0)), **constants))
    return RegressionOutput(tuple(parts), covariates)


def widened(origin: SequenceModel, arguments: Arguments) -> tuple[Any, RegressionOutput]:
    """The regressions of `origin`, with room for the new symbols of `for_training`."""
    (transitions, output), n_inputs = regressions_of(origin), len(arguments.inputs.symbols)
    assert arguments.outputs is not None
    contexts = np.arange(n_inputs + (arguments.inputs.symbols != NO_INPUTS))
    parts = [part.in_contexts(np.minimum(contexts, part.n_contexts - 1)) for part in output.parts]
    for k, column in enumerate(arguments.outputs.values):
        if isinstance(column, Events):
            parts[k] = parts[k].with_symbols(column.symbols)  # type: ignore[attr-defined]
    return transitions.with_inputs(n_inputs), replace(output, parts=tuple(parts))


def _warn_of_floats(name: str, column: Any, cure: str) -> None:
    parts = (s if isinstance(s, tuple) else (s,) for s in getattr(column, "symbols", ()))
    n = len({part for part in chain.from_iterable(parts) if isinstance(part, float)})
    if n > _MOST_FLOAT_SYMBOLS[name]:
        warn(
            f"{name} has {n:,} distinct floats, and each is taken for a category of its own. {cure}"
        )


def _warn_of_a_column(inputs: Events) -> None:
    """Other libraries take one sequence as a column."""
    if inputs.symbols == NO_INPUTS and len(inputs) > 1 and inputs.lengths.max() == 1:
        warn(
            f"the data is {len(inputs):,} sequences of one step each, which have no transitions. "
            "If it is one sequence, put it in a list: [y]"
        )


def _check_form(model: SequenceModel, arguments: Arguments) -> None:
    has_inputs = model.input_symbols != NO_INPUTS
    if has_inputs != (arguments.inputs.symbols != NO_INPUTS) and len(arguments.inputs.codes):
        cure = "give X" if has_inputs else "X must be None, and the outputs come second"
        raise InputError(f"the model was fitted with{'out' * (not has_inputs)} inputs, so {cure}")
    own = [part.name for part in model.output.emissions(model.output_symbols)]
    columns = getattr(arguments.outputs, "names", None) or ()
    if any(name in own and name != its for name, its in zip(columns, own, strict=False)):
        raise InputError(
            f"the model's outputs are {', '.join(own)}, but Y has {', '.join(columns)}"
        )
    known = [covariates.names for covariates in covariates_in(model)]
    for name, letter, expected in zip(Arguments._fields[2:], "zw", known, strict=True):
        given = getattr(arguments, name)
        n_given, names = (0, None) if given is None else (len(given.values), given.names)
        is_misnamed = names not in (None, expected) and expected != _numbered(letter, n_given)
        if n_given != len(expected) or is_misnamed:
            had = f"{len(expected)} {name} ({', '.join(expected)})" if expected else f"no {name}"
            now = f"{n_given} ({', '.join(names)})" if names else n_given or "none"
            raise InputError(f"the model was fitted with {had}, but was given {now}")


def _numbered(letter: str, n: int) -> tuple[str, ...]:
    return tuple(f"{letter}{j}" for j in range(n))


def _array(column: Events | np.ndarray) -> np.ndarray:
    return np.require(column.codes, np.int32, ["C", "W"]) if isinstance(column, Events) else column


def _over(known: tuple[Symbol, ...], column: Any) -> Any:
    if not isinstance(column, Events):
        return column
    return column.recode(tuple(dict.fromkeys([*known, *column.occurring()])))
