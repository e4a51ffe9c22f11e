"""What a model with a target for each case says at given moments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.inference.filtering import STEPS_WORTH_COMPILING, Filter
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.model.parameters import Model

_BATCH_CELLS = 1 << 20  # features and events, so that a batch stays in the cache


def predict(model: Model, moments: Moments, workers: Workers = SERIAL) -> np.ndarray:
    """(moments, classes) probabilities, or (moments, 1) numbers. The symbols may be any."""
    stepper = _compiled(model, len(moments.events.codes) >= STEPS_WORTH_COMPILING)
    moments = _in_codes(model, moments)

    def of_batch(rows: slice) -> np.ndarray:
        return model.output.read(_features(stepper, moments.between(rows))[0])

    return np.concatenate(workers.map(of_batch, _batches(model, moments)))


def features(model: Model, moments: Moments) -> Iterator[tuple[slice, np.ndarray]]:
    """Batches of moments, with their (moments, `model.n_features`) features."""
    return ((rows, found) for rows, found, _ in features_and_held(model, moments))


def features_and_held(
    model: Model, moments: Moments
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """The same, and what the latches of the model's `RuleSet` hold."""
    stepper, moments = _compiled(model, False), _in_codes(model, moments)
    for rows in _batches(model, moments):
        yield rows, *_features(stepper, moments.between(rows))


@lru_cache(maxsize=4)
def _compiled(model: Model, specialise: bool) -> Filter:
    """For hundreds of rules this takes longer than predicting a thousand cases."""
    return Filter(model, specialise)


def _in_codes(model: Model, moments: Moments) -> Moments:
    return replace(moments, events=moments.events.recode(model.input_symbols))


def _batches(model: Model, moments: Moments) -> list[slice]:
    return moments.batches(model.n_features + 1, _BATCH_CELLS)


def _features(stepper: Filter, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    held = stepper.rule_set.latches.at(moments)
    found = stepper.features_of(held)
    if stepper.soft:
        stepper.fill_graded(Steps.asking(moments), found)
    return found, held
