"""Between a call's `Observations` and a model: its codes, and the form of its regressions."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.hmm.emissions import EMISSIONS
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations, is_given
from latchhmm.hmm.regression import RegressionOutput, covariates_in, regressions_of

# A rating scale has fewer, and so has an input in bins. A measurement soon has more.
_MOST_FLOAT_SYMBOLS = {"X": 100, "Y": 20}
_FOR_FLOATS = {
    "X": "Give measurements as transition_covariates or emission_covariates",
    "Y": 'If they are measurements, use emission="gaussian"; if counts, emission="poisson"',
}


def for_training(data: Observations, origin: SequenceModel | None) -> Observations:
    """Over the symbols that `origin` knows, and then the others that occur."""
    if not len(data):
        raise InputError("X is empty: there are no sequences to learn from")
    if not data.outputs:
        raise InputError("Y is None: there are no outputs to learn from")
    known: list[tuple[Symbol, ...]] = [()] * len(data.outputs)
    if origin is not None:
        _check_form(origin, data)
        known = [part.symbols for part in origin.emissions]
    outputs, symbols = list(data.outputs), list(data.labels.symbols)
    for k, y in enumerate(data.outputs):
        if not is_given(y).any():
            place = f" in column {k}" if len(known) > 1 else ""
            raise InputError(f"Y has no outputs{place} to learn from")
        if symbols[k]:
            events = _over(known[k], Events(symbols[k], y, data.offsets))
            outputs[k], symbols[k] = events.codes, events.symbols
            _warn_of_floats("Y", events.symbols)
    _warn_of_floats("X", data.labels.inputs)
    _warn_of_a_column(data)
    inputs = _over(() if origin is None else origin.input_symbols, _inputs_of(data))
    labels = data.labels._replace(inputs=inputs.symbols, symbols=tuple(symbols))
    return replace(data, inputs=inputs.codes, outputs=tuple(outputs), labels=labels)


def for_model(data: Observations, model: SequenceModel) -> tuple[Observations, np.ndarray, str]:
    """In the model's codes. Outputs that it has never seen go missing: returns which steps had
    one, and the first few of them."""
    _check_form(model, data)
    _warn_of_a_column(data)
    inputs = _inputs_of(data)
    if unseen := unseen_symbols(inputs, model.input_symbols):
        warn(f"inputs that were not seen in training leave the state as it is: {unseen}")
    is_unseen = np.zeros(len(data.inputs), bool)
    outputs, names = [], []
    for k, part in enumerate(model.emissions):
        if not data.outputs:
            outputs.append(np.full(len(is_unseen), np.int32(ABSENT) if part.symbols else np.nan))
        elif part.symbols:
            given = Events(data.labels.symbols[k], data.outputs[k], data.offsets)
            outputs.append(given.recode(part.symbols).codes)
            if unseen := unseen_symbols(given, part.symbols):
                names.append(unseen)
                is_unseen |= (given.codes != ABSENT) & (outputs[k] == ABSENT)
        else:
            outputs.append(data.outputs[k])
    symbols = tuple(part.symbols for part in model.emissions)
    labels = data.labels._replace(inputs=model.input_symbols, symbols=symbols)
    codes = inputs.recode(model.input_symbols).codes
    data = replace(data, inputs=codes, outputs=tuple(outputs), labels=labels)
    return data, is_unseen, ", ".join(names)


def unseen_symbols(given: Events, known: tuple[Symbol, ...]) -> str:
    """The first few symbols that occur in `given` and are not known; empty if there is none."""
    unknown = set(given.symbols).difference(known)
    names = [f"{s!r:.40}" for s in (given.occurring() if unknown else ()) if s in unknown]
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def transition_covariates(data: Observations) -> Covariates:
    return _covariates(data.transition_covariates, data.labels.transition_covariates, "z")


def _covariates(values: np.ndarray, names: tuple[str, ...] | None, letter: str) -> Covariates:
    """Columns that came without names are numbered."""
    return Covariates.of(names or _numbered(letter, values.shape[1]), values)


def new_output(data: Observations, kinds: tuple[str, ...]) -> RegressionOutput:
    """With no parameters yet."""
    labels, parts = data.labels, []
    covariates = _covariates(data.emission_covariates, labels.emission_covariates, "w")
    sizes = len(labels.inputs) + (labels.inputs != NO_INPUTS), 1 + len(covariates.names)
    names = labels.outputs or (_numbered("y", len(kinds)) if len(kinds) > 1 else ("y",))
    for name, kind, symbols, y in zip(names, kinds, labels.symbols, data.outputs, strict=True):
        constants = EMISSIONS[kind].constants(y[is_given(y)])
        parts.append(EMISSIONS[kind](name, symbols, *sizes, np.zeros((0, 0)), **constants))
    return RegressionOutput(tuple(parts), covariates)


def widened(origin: SequenceModel, data: Observations) -> tuple[Any, RegressionOutput]:
    """The regressions of `origin`, with room for the new symbols of `for_training`."""
    (transitions, output), inputs = regressions_of(origin), data.labels.inputs
    contexts = np.arange(len(inputs) + (inputs != NO_INPUTS))
    parts = [part.in_contexts(np.minimum(contexts, part.n_contexts - 1)) for part in output.parts]
    for k, symbols in enumerate(data.labels.symbols):
        if symbols:
            parts[k] = parts[k].with_symbols(symbols)  # type: ignore[attr-defined]
    return transitions.with_inputs(len(inputs)), replace(output, parts=tuple(parts))


def _warn_of_floats(name: str, symbols: tuple[Symbol, ...]) -> None:
    parts = (s if isinstance(s, tuple) else (s,) for s in symbols)
    n = len({part for part in chain.from_iterable(parts) if isinstance(part, float)})
    if n > _MOST_FLOAT_SYMBOLS[name]:
        warn(
            f"{name} has {n:,} distinct floats, and each is taken for a category of its own. "
            + _FOR_FLOATS[name]
        )


def _warn_of_a_column(data: Observations) -> None:
    """Other libraries take one sequence as a column."""
    if data.labels.inputs == NO_INPUTS and len(data) > 1 and np.diff(data.offsets).max() == 1:
        warn(
            f"the data is {len(data):,} sequences of one step each, which have no transitions. "
            "If it is one sequence, put it in a list: [y]"
        )


def _check_form(model: SequenceModel, data: Observations) -> None:
    has_inputs = model.input_symbols != NO_INPUTS
    if has_inputs != (data.labels.inputs != NO_INPUTS) and len(data.inputs):
        raise InputError(
            "the model was fitted with inputs, so give X"
            if has_inputs
            else "the model was fitted without inputs, so X must be None, and the outputs come "
            "second"
        )
    own, columns = [part.name for part in model.emissions], data.labels.outputs or ()
    if any(name in own and name != its for name, its in zip(columns, own, strict=False)):
        raise InputError(
            f"the model's outputs are {', '.join(own)}, but Y has {', '.join(columns)}"
        )
    of_moves, of_outputs = covariates_in(model)
    _check_covariates(data, "transition_covariates", of_moves.names, "z")
    _check_covariates(data, "emission_covariates", of_outputs.names, "w")


def _check_covariates(
    data: Observations, keyword: str, expected: tuple[str, ...], letter: str
) -> None:
    n_given, names = getattr(data, keyword).shape[1], getattr(data.labels, keyword)
    is_misnamed = names not in (None, expected) and expected != _numbered(letter, n_given)
    if n_given != len(expected) or is_misnamed:
        had = f"{len(expected)} {keyword} ({', '.join(expected)})" if expected else f"no {keyword}"
        now = f"{n_given} ({', '.join(names)})" if names else n_given or "none"
        raise InputError(f"the model was fitted with {had}, but was given {now}")


def _numbered(letter: str, n: int) -> tuple[str, ...]:
    return tuple(f"{letter}{j}" for j in range(n))


def _inputs_of(data: Observations) -> Events:
    return Events(data.labels.inputs, data.inputs, data.offsets)


def _over(known: tuple[Symbol, ...], events: Events) -> Events:
    return events.recode(tuple(dict.fromkeys([*known, *events.occurring()])))
