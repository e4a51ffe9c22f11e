"""A learnt detector: a model of rules whose number is a case's score, and what each rule means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from latchhmm import model_file, stored
from latchhmm.atomic import StrPath
from latchhmm.data.events import ABSENT, NEW_EVENT
from latchhmm.data.symbols import Symbol
from latchhmm.discover.breaches import Breaches, Checker, settled
from latchhmm.discover.cases import Cases
from latchhmm.discover.dependencies import Dependency
from latchhmm.discover.invariants import AnyInvariant
from latchhmm.errors import InputError
from latchhmm.forecast.scoring import positions
from latchhmm.hmm.outputs import NumberOutput
from latchhmm.latches.language.names import Names
from latchhmm.latches.model import RuleModel
from latchhmm.reading.schema import LogSchema
from latchhmm.stored import Count, Finite, Record

ESTIMATOR = "LatchDetector"
"""What a model file names as its estimator."""


class Listed(Record):
    """A line of the short list: some invariants that are said together."""

    members: tuple[Count, ...]
    cases: Count
    broken: Count


class Learnt(Record):
    """What a model file keeps as `training`. The model has a rule for each of `invariants`."""

    invariants: list[AnyInvariant]
    listed: list[Listed]
    dependencies: list[Dependency]
    threshold: Finite  # the least score that is unusual
    n_cases: Count
    share_a_clock: bool = False  # whether a case that fell silent lately may still be running
    are_periods: bool = False  # whether the cases are the windows of a stream


class Scored(NamedTuple):
    scores: np.ndarray  # (cases,)
    breaches: Breaches


@dataclass(frozen=True, eq=False)
class Detector:
    model: RuleModel
    learnt: Learnt

    @classmethod
    def of(cls, symbols: tuple[Symbol, ...], learnt: Learnt, weights: np.ndarray) -> Self:
        output = NumberOutput(np.zeros((1, 1)), weights.reshape(1, -1, 1))
        rules = tuple(one.rule for one in learnt.invariants)
        return cls(RuleModel(symbols, ("score",), (), output, rules), learnt)

    @classmethod
    def stored_in(cls, model: Any, training: dict[str, Any]) -> Self:
        """The rules have been checked, so invariants that give the same rules are sound too."""
        learnt: Learnt = stored.checked(training, Learnt, "training")
        is_plain = isinstance(model, RuleModel) and model.output.is_number and not model.blocks
        if not is_plain or model.input_symbols[-1:] != (NEW_EVENT,):
            raise InputError("its model is not a detector's")
        if model.rules != tuple(one.rule for one in learnt.invariants) or not model.rules:
            raise InputError("its invariants do not match its rules")
        named = [c for d in learnt.dependencies for c in (*d.earlier, *d.since, d.at, d.next)]
        if not all(0 <= code < len(model.input_symbols) for code in named):
            raise InputError("a dependency names an event that the model lacks")
        if not all(0 <= max(one.members, default=-1) < len(model.rules) for one in learnt.listed):
            raise InputError("its list names an invariant that the model lacks")
        if learnt.threshold <= 0 or (model.output.by_feature < 0).any():
            raise InputError("its threshold and its weights must be above zero")
        return cls(model, learnt)

    @classmethod
    def saved_as(cls, saved: model_file.Saved, path: StrPath = "that was given") -> Self:
        try:
            return cls.stored_in(saved.model, saved.training)
        except InputError as error:
            raise model_file.damaged(path, error) from None

    @property
    def training(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.learnt)

    def reading(self, schema: LogSchema) -> dict[str, Any]:
        """How the log was read, less the columns that no rule tests, and so none need bring."""
        use = {name: kind for name, kind in schema.use.items() if name in self.model.columns}
        uses_time = self.model.uses_time or self.learnt.share_a_clock
        units = {name: unit for name, unit in schema.units.items() if name in use}
        schema = replace(schema, uses_clock=False, uses_weekday=False)
        return replace(schema, use=use, units=units, uses_time=uses_time).to_json()

    def saved(self, schema: LogSchema) -> model_file.Saved:
        return model_file.Saved(ESTIMATOR, {}, self.model, self.training, self.reading(schema))

    @property
    def weights(self) -> np.ndarray:
        """(rules,)"""
        return self.model.output.by_feature[0, :, 0]

    @property
    def noun(self) -> str:
        return "period" if self.learnt.are_periods else "case"

    def names(self, descriptions: Mapping[Any, Any] | None = None) -> Names:
        return Names(self.model, descriptions)

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self.model.rules, len(self.model.input_symbols))

    def codes_of(self, symbols: Sequence[Symbol]) -> np.ndarray:
        """A file's "7" is a model's number 7, and what it never saw is `new_code`."""
        codes = positions(symbols, self.model.input_symbols)
        return np.where(codes == ABSENT, np.int32(self.new_code), codes)

    @property
    def new_code(self) -> int:
        return len(self.model.input_symbols) - 1

    def score(self, cases: Cases) -> Scored:
        codes = self.codes_of(cases.events.symbols)[cases.events.codes]
        events = replace(cases.events, symbols=self.model.input_symbols, codes=codes)
        found = self._checker.at_end(events)
        is_over = cases.are_over(self.learnt.share_a_clock)
        found = settled(found, self.learnt.invariants, is_over, cases.silence)
        return Scored(np.bincount(found.moment, self.weights[found.rule], len(cases)), found)
