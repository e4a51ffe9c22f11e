"""From settings and training data to regressions that have a form, but no parameters yet."""

from dataclasses import replace

import numpy as np

from latchhmm.errors import InputError
from latchhmm.hmm.coding import numbered
from latchhmm.hmm.emissions import EMISSIONS
from latchhmm.hmm.emissions.base import NO_PARAMETERS
from latchhmm.hmm.emissions.design import Covariates
from latchhmm.hmm.lags import Source, lag_names, with_lags
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.observations import NO_INPUTS, Observations, is_given, n_output_contexts
from latchhmm.hmm.regression import RegressionOutput, regressions_of
from latchhmm.hmm.settings import Settings
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Transitions


def lagged(data: Observations, settings: Settings) -> Observations:
    if not settings.lags:
        return data
    sources = _sources(data, settings.kinds)
    if not lag_names(sources, 1):
        raise InputError("lags are of numbers. To depend on an earlier symbol, give it as input X")
    if settings.lags < np.diff(data.offsets).max():
        data = with_lags(data, sources, settings.lags)
        if all(is_given(y).any() for y in data.outputs):
            return data
    raise InputError(
        f"with lags={settings.lags}, no output is left to learn from: each needs that many "
        "before it, with none missing"
    )


def new_transitions(data: Observations, settings: Settings, structure: Structure) -> Transitions:
    values, start = data.transition_covariates, settings.start
    names = data.labels.transition_covariates or numbered("z", values.shape[1])
    if start == "stationary":
        _check_stationary(data, structure, settings.allowed)
    elif data.labels.inputs == NO_INPUTS:
        start = True
    covariates = Covariates.of(names, values)
    return Transitions.of(structure, len(data.labels.inputs), covariates, start, settings.allowed)


def new_output(data: Observations, settings: Settings) -> RegressionOutput:
    """For any number of states. `data` is as from `lagged`."""
    labels, sources = data.labels, _sources(data, settings.kinds)
    of_lags = lag_names(sources, settings.lags)
    n_given = data.emission_covariates.shape[1] - len(of_lags)
    names = (labels.emission_covariates or numbered("w", n_given)) + of_lags
    sizes = n_output_contexts(labels.inputs), 1 + len(names)
    parts = []
    for (kind, columns), symbols, y in zip(sources, labels.symbols, data.outputs, strict=True):
        name = "y" if kind.is_vector else columns[0]
        constants = kind.constants(y[is_given(y)], columns)
        parts.append(kind(name, symbols, *sizes, NO_PARAMETERS, **constants))
    covariates = Covariates.of(names, data.emission_covariates)
    form = settings.lags, settings.shared, settings.is_additive
    return RegressionOutput(tuple(parts), covariates, *form)


def widened(origin: SequenceModel, data: Observations) -> tuple[Transitions, RegressionOutput]:
    """The regressions of `origin`, with room for the inputs and the outputs that are new."""
    (transitions, output), inputs = regressions_of(origin), data.labels.inputs
    contexts = np.arange(n_output_contexts(inputs))
    parts = tuple(
        part.in_contexts(np.minimum(contexts, part.n_contexts - 1)).with_room_for(y, symbols)
        for part, y, symbols in zip(output.parts, data.outputs, data.labels.symbols, strict=True)
    )
    return transitions.with_inputs(len(inputs)), replace(output, parts=parts)


def _sources(data: Observations, kinds: tuple[str, ...]) -> list[Source]:
    """Outputs that came without names are numbered."""
    widths = [y.shape[1] if y.ndim > 1 else 1 for y in data.outputs]
    names = iter(data.labels.outputs or (numbered("y", sum(widths)) if sum(widths) > 1 else "y"))
    return [
        (EMISSIONS[kind], tuple(next(names) for _ in range(width)))
        for kind, width in zip(kinds, widths, strict=True)
    ]


def _check_stationary(data: Observations, structure: Structure, allowed: np.ndarray | None) -> None:
    cause = None
    if structure.n_latches:
        cause = "a latch would always start set"
    elif len(data.labels.inputs) > 1:
        cause = "the moves depend on the inputs X"
    elif data.transition_covariates.size:
        cause = "the moves depend on transition_covariates"
    elif allowed is not None:
        reaches = allowed | np.eye(structure.width, dtype=bool)
        if not np.linalg.matrix_power(reaches, structure.width).all():
            cause = "allowed has a state that cannot be reached again once it is left"
    if cause:
        raise InputError(
            f'learn_start="stationary" cannot be used, as {cause}. Use learn_start=True'
        )
