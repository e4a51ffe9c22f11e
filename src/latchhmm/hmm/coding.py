"""Between a call's `Observations` and a model: its codes, and what it must be given."""

from dataclasses import replace
from itertools import chain

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError, warn
from latchhmm.hmm.lags import with_lags
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations, is_given
from latchhmm.hmm.regression import covariates_in, has_regressions, regressions_of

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
        _check_form(origin, without_additions(data, origin))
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


def without_additions(data: Observations, origin: SequenceModel) -> Observations:
    """Without the inputs, or either kind of covariates, if `origin` has none at all."""
    none, labels = np.zeros((len(data.inputs), 0)), data.labels
    of_moves, of_outputs = covariates_in(origin)
    if origin.input_symbols == NO_INPUTS:
        data = replace(data, inputs=np.zeros_like(data.inputs))
        labels = labels._replace(inputs=NO_INPUTS)
    if not of_moves.names:
        data = replace(data, transition_covariates=none)
        labels = labels._replace(transition_covariates=None)
    if not of_outputs.names:
        data = replace(data, emission_covariates=none)
        labels = labels._replace(emission_covariates=None)
    return replace(data, labels=labels)


def for_model(data: Observations, model: SequenceModel) -> tuple[Observations, np.ndarray, str]:
    """In the model's codes. Outputs that it has never seen go missing: returns which steps had
    one, and the first few of them."""
    _check_form(model, data)
    _warn_of_a_column(data)
    codes = known_inputs(_inputs_of(data), model.input_symbols).codes
    is_unseen = np.zeros(len(data.inputs), bool)
    outputs, names = [], []
    for k, part in enumerate(model.emissions):
        if not data.outputs or not len(is_unseen):
            shape = (len(is_unseen), len(part.columns)) if part.is_vector else len(is_unseen)
            outputs.append(np.full(shape, np.int32(ABSENT) if part.symbols else np.nan))
        elif part.symbols:
            given = Events(data.labels.symbols[k], data.outputs[k], data.offsets)
            outputs.append(given.recode(part.symbols).codes)
            if unseen := _unseen_symbols(given, part.symbols):
                names.append(unseen)
                is_unseen |= (given.codes != ABSENT) & (outputs[k] == ABSENT)
        elif (is_new := part.is_unseen(y := data.outputs[k])) is not None and is_new.any():
            outputs.append(np.where(is_new, np.nan, y))
            names.append(f"{y[is_new][0]:g}")
            is_unseen |= is_new
        else:
            outputs.append(y)
    symbols = tuple(part.symbols for part in model.emissions)
    labels = data.labels._replace(inputs=model.input_symbols, symbols=symbols)
    data = replace(data, inputs=codes, outputs=tuple(outputs), labels=labels)
    if has_regressions(model):
        _, output = regressions_of(model)
        data = with_lags(data, output.sources, output.lags)
    return data, is_unseen, ", ".join(names)


def known_inputs(given: Events, known: tuple[Symbol, ...]) -> Events:
    """In the codes of `known`, with one warning if it has other symbols."""
    if unseen := _unseen_symbols(given, known):
        warn(f"inputs that were not seen in training leave the state as it is: {unseen}")
    return given.recode(known)


def _unseen_symbols(given: Events, known: tuple[Symbol, ...]) -> str:
    """The first few symbols that occur in `given` and are not known; empty if there is none."""
    unknown = set(given.symbols).difference(known)
    names = [f"{s!r:.40}" for s in (given.occurring() if unknown else ()) if s in unknown]
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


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
    may_be_column = data.labels.inputs == NO_INPUTS and len(data) >= max(len(data.inputs), 2)
    if may_be_column and np.diff(data.offsets).max() == 1:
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
    own = [name for part in model.emissions for name in part.columns]
    columns, n_given = data.labels.outputs or (), sum(y[:1].size for y in data.outputs)
    if n_given not in (0, len(own)):
        raise InputError(f"the model has {len(own)} outputs at a step, but Y has {n_given}")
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
    is_misnamed = names not in (None, expected) and expected != numbered(letter, n_given)
    if n_given != len(expected) or is_misnamed:
        had = f"{len(expected)} {keyword} ({', '.join(expected)})" if expected else f"no {keyword}"
        now = f"{n_given} ({', '.join(names)})" if names else n_given or "none"
        raise InputError(f"the model was fitted with {had}, but was given {now}")


def numbered(letter: str, n: int) -> tuple[str, ...]:
    return tuple(f"{letter}{j}" for j in range(n))


def _inputs_of(data: Observations) -> Events:
    return Events(data.labels.inputs, data.inputs, data.offsets)


def _over(known: tuple[Symbol, ...], events: Events) -> Events:
    return events.recode(tuple(dict.fromkeys([*known, *events.occurring()])))
