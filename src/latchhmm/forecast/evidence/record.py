"""What a model file keeps of the data, so that rules and figures can be given without it."""

import json
import sys
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.forecast.evidence.late import LateSign
from latchhmm.forecast.evidence.leaks import Filled, Leak
from latchhmm.forecast.evidence.performance import Figures
from latchhmm.forecast.evidence.rates import Rate, Size, Sum
from latchhmm.hmm.model import BlockModel
from latchhmm.latches.blocks.surrogates import Surrogate, tests_from_json
from latchhmm.stored import Count, Record, checked

CLEAR_ADVANTAGE = 2.33
"""Standard errors by which a model that knows no more beats the baseline once in 100 times."""


class FeatureCounts(Record, dict=True):
    """Moments, by class. A number has one column, and counts every moment in it."""

    by_class: list[Size] = msgspec.field(name="classes")
    by_feature: list[list[Size]] = msgspec.field(name="states")
    # (features, classes): the cases of the class, or the sum of the numbers, beyond the stage's
    excess: list[list[Sum]] | None = None

    @cached_property
    def classes(self) -> np.ndarray:
        return np.array(self.by_class)

    @cached_property
    def states(self) -> np.ndarray:
        """(features, classes): those in which it holds, in expectation."""
        return np.reshape(self.by_feature, (-1, len(self.by_class)))

    @property
    def typical(self) -> np.ndarray:
        """(features,): the mean of each."""
        return self.states.sum(axis=1) / self.classes.sum()


class Support(Record):
    """What was measured of one rule, or of a block's states that act as one."""

    features: tuple[Count, ...]
    label: Count
    rate: Rate
    is_proposed: bool = False  # whether its rate is fair to compare a new log's with
    held_up: bool = False
    is_finding: bool = False  # whether it is printed
    place: Count = 0  # Findings are printed in this order, and then by importance.


class StoredSurrogate(Record):
    tests: Any
    likeness: Size
    counts: tuple[Size, ...] = ()  # by class, in files that have no `supports`


class Evidence(Record, dict=True):
    """A model that was never measured has only the defaults."""

    positive: list[Count] = msgspec.field(default_factory=list)
    question: Question = Question()
    held_out: bool = False  # False: everything was measured on the training cases
    quality: Figures | None = None
    baseline: Figures | None = None  # the quality of the stage alone
    advantage: Sum | None = None  # over it, in standard errors
    calibration: list[tuple[Size, Size, Size]] | None = None  # see `Calibration`
    trained: FeatureCounts | None = None  # ranks the rules
    supports: list[Support] | None = None
    measured: FeatureCounts | None = None  # in their place in the oldest files, with no tests
    counted: Size | None = None  # the cases that `supports` are out of; None for those of `quality`
    accounted: Size | None = None  # the share of the model's effect that its findings tell
    leaks: list[Leak] = msgspec.field(default_factory=list)
    late: list[LateSign] = msgspec.field(default_factory=list)
    filled: dict[str, Filled] = msgspec.field(default_factory=dict)  # by tested column
    per_case: list[Size] | None = msgspec.field(default=None, name="event_rates")  # (inputs,)
    stored_surrogates: dict[str, StoredSurrogate] = msgspec.field(default={}, name="sketches")
    size_curve: list[tuple[Size, Size]] | None = None  # latches and log-loss
    split: Any = None  # see `split.recall`
    # Where a folder is too large for all of it to count:
    sample: Count | None = None  # the cases, or a stream's moments, that the search saw
    refit_sample: Count | None = None  # those that the output was then fitted to
    measured_share: Size | None = None  # of the held-out ones
    unit: str = "case"  # what `quality` counts

    @classmethod
    def of(cls, model: BlockModel, stored: Any) -> Self:
        """Raise InputError if `stored` is damaged or belongs to another model."""
        if isinstance(stored, cls):
            return stored
        try:
            evidence: Self = checked({} if stored is None else stored, cls, "evidence")
            evidence._check(model)
        except InputError as error:
            raise InputError(f"the model's evidence is damaged: {error}") from None
        n_classes = len(model.output_symbols)
        evidence.positive = [*dict.fromkeys(evidence.positive or range(n_classes == 2, n_classes))]
        return evidence

    def to_json(self) -> dict[str, Any]:
        stated: dict[str, Any] = json.loads(msgspec.json.encode(self))
        return {"held_out": self.held_out} | stated

    @property
    def n_cases(self) -> float:
        """Those that the rules were counted on. In a stream, they are moments."""
        if self.counted is not None:
            return self.counted
        return 0.0 if self.quality is None else self.quality["cases"]

    @property
    def has_finding(self) -> bool:
        return any(support.is_finding for support in self.supports or ())

    @property
    def beats_baseline(self) -> bool:
        return (self.advantage or 0.0) >= CLEAR_ADVANTAGE

    @cached_property
    def event_rates(self) -> np.ndarray | None:
        """(inputs,): occurrences in a case."""
        return None if self.per_case is None else np.array(self.per_case)

    @cached_property
    def surrogates(self) -> dict[int, Surrogate]:
        """By state, among all blocks'."""
        return {
            int(state): Surrogate(
                tests_from_json(s.tests, sys.maxsize), s.likeness, np.array(s.counts)
            )
            for state, s in self.stored_surrogates.items()
        }

    def _check(self, model: BlockModel) -> None:
        n_classes, n_inputs = len(model.output_symbols), len(model.input_symbols)
        labels = [*self.positive, *(support.label for support in self.supports or ())]
        _require(max(labels, default=0) < n_classes, "it names a class that the model lacks")
        _require(self.per_case is None or len(self.per_case) == n_inputs, "it has other events")
        codes = [code for filled in self.filled.values() for code in filled.events]
        _require(max(codes, default=-1) < n_inputs, "it names an event that the model lacks")
        is_measured = self.measured is not None or self.supports is not None
        _require(is_measured == (self.trained is not None), "some of its counts are missing")
        _require(self.quality is not None or self.supports is None, "its quality is missing")
        for name, counts in ("trained", self.trained), ("measured", self.measured):
            if counts is not None:
                _require(_adds_up(counts, model), f"the {name} counts do not add up")
        states = set(map(str, range(model.first_state[-1])))
        for state, surrogate in self.stored_surrogates.items():
            is_counted = self.measured is None or len(surrogate.counts) == n_classes
            _require(state in states and is_counted, "a surrogate does not fit the model")
            tests_from_json(surrogate.tests, n_inputs)
        is_number = model.output.is_number
        needed = {"cases", "mae", "rmse"} if is_number else {"cases", "accuracy", "log_loss", "auc"}
        for figures in self.quality, self.baseline:
            if figures is not None:
                _require(needed <= figures.keys(), f"its quality needs {', '.join(sorted(needed))}")
                _require(figures["cases"] > 0, "its quality is of no case")
                if "confusion" in figures:
                    sizes = list(map(len, figures["confusion"]))
                    _require(sizes == [n_classes] * n_classes, "its quality has other classes")


def _adds_up(counts: FeatureCounts, model: BlockModel) -> bool:
    n_classes, first = len(model.output_symbols), model.first_state
    tables = [table for table in (counts.by_feature, counts.excess) if table is not None]
    shape = [n_classes] * model.n_features
    if len(counts.by_class) != n_classes or any(list(map(len, t)) != shape for t in tables):
        return False
    by_block = np.add.reduceat(counts.states[: first[-1]], first[:-1])
    return any(counts.by_class) and np.allclose(by_block, counts.classes, rtol=1e-4, atol=0.01)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise InputError(fault)
