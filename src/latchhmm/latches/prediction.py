"""What a model with a target for each case says at given moments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.hmm.inference.filtering import STEPS_WORTH_COMPILING, Filter
from latchhmm.hmm.steps import Steps
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.model import RuleModel
from latchhmm.workers import SERIAL, Workers

_BATCH_CELLS = 1 << 20  # features and events, so that a batch stays in the cache


class Features:
    """What a model's output reads. Rules and crisp blocks take the one step of `latching`."""

    def __init__(self, model: RuleModel, specialise: bool = False) -> None:
        self.model = model
        self.rule_set = RuleSet(model.rules, len(model.input_symbols), model.blocks)
        self.crisp = np.flatnonzero([block.is_crisp for block in model.blocks])
        self._filter = Filter(model, specialise)

    def at(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        """(moments, features), and what the latches of `rule_set` hold."""
        held = self.rule_set.latches.at(moments)
        found = self.of_held(held)
        if self._filter.graded:
            self._filter.fill_graded(Steps.asking(moments), found)
        return found, held

    def of_held(self, held: np.ndarray) -> np.ndarray:
        """(moments, features), with zeros for the blocks that are not crisp."""
        first_state = self.model.first_state
        found = np.empty((len(held), self.model.n_features))
        found[:, : first_state[-1]] = 0
        states = held[:, len(self.rule_set.position) :].astype(np.int64) + first_state[self.crisp]
        np.put_along_axis(found, states, 1.0, axis=1)
        if self.model.rules:
            found[:, first_state[-1] :] = self.rule_set.holding(held)
        return found


def predict(model: RuleModel, moments: Moments, workers: Workers = SERIAL) -> np.ndarray:
    """(moments, classes) probabilities, or (moments, 1) numbers. The symbols may be any."""
    stepper = _compiled(model, len(moments.events.codes) >= STEPS_WORTH_COMPILING)
    moments = _in_codes(model, moments)

    def of_batch(rows: slice) -> np.ndarray:
        return model.output.read(stepper.at(moments.between(rows))[0])

    return np.concatenate(workers.map(of_batch, _batches(model, moments)))


def features(model: RuleModel, moments: Moments) -> Iterator[tuple[slice, np.ndarray]]:
    """Batches of moments, with their (moments, `model.n_features`) features."""
    return ((rows, found) for rows, found, _ in features_and_held(model, moments))


def features_and_held(
    model: RuleModel, moments: Moments
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """The same, and what the latches of the model's `RuleSet` hold."""
    stepper, moments = _compiled(model, False), _in_codes(model, moments)
    for rows in _batches(model, moments):
        yield rows, *stepper.at(moments.between(rows))


@lru_cache(maxsize=4)
def _compiled(model: RuleModel, specialise: bool) -> Features:
    """For hundreds of rules this takes longer than predicting a thousand cases."""
    return Features(model, specialise)


def _in_codes(model: RuleModel, moments: Moments) -> Moments:
    return replace(moments, events=moments.events.recode(model.input_symbols))


def _batches(model: RuleModel, moments: Moments) -> list[slice]:
    return moments.batches(model.n_features + 1, _BATCH_CELLS)
