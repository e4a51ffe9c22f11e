"""The settings of a classifier or a regressor, apart from scikit-learn, which is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from latchhmm.data import arguments
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast import labels
from latchhmm.forecast.learners import Goal
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.words import flag

_FOR_NUMBERS = "max_rules", "max_latches", "max_time", "n_jobs", "random_state"


@dataclass(frozen=True)
class FitSettings:
    """As `LatchClassifier` documents them. A bad one raises InputError."""

    n_latches: Any = "auto"
    n_values: Any = "auto"
    max_latches: int | None = None
    max_rules: int | None = None
    early: bool = False
    soft: bool = False
    n_free: int = 0
    inference: Literal["auto", "exact", "approximate"] = "auto"
    class_weight: Any = None
    positive: Any = None
    max_time: float | None = None
    n_jobs: int | None = -1
    random_state: Any = None

    def __post_init__(self) -> None:
        arguments.check_whole("n_latches", self.n_latches, 1, "auto")
        arguments.check_whole("n_values", self.n_values, 2, "auto")
        arguments.check_whole("max_latches", self.max_latches, 1, None)
        arguments.check_whole("max_rules", self.max_rules, 1, None)
        if self.max_latches and self.n_latches != "auto" and self.n_latches > self.max_latches:
            raise InputError(
                f"n_latches is {self.n_latches}, but max_latches is {self.max_latches}"
            )
        arguments.check_flag("early", self.early)
        arguments.check_flag("soft", self.soft)
        arguments.check_whole("n_free", self.n_free, 0)
        arguments.check_choice("inference", self.inference, "auto", "exact", "approximate")
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                arguments.check_number(f"class_weight[{label!r:.40}]", weight)
        else:
            arguments.check_choice("class_weight", self.class_weight, None, "balanced")
        arguments.check_number("max_time", self.max_time, None)
        arguments.check_jobs(self.n_jobs)
        arguments.check_seed(self.random_state)

    @classmethod
    def of(cls, estimator: Any) -> "FitSettings":
        names = (item.name for item in fields(cls))
        return cls(**{name: getattr(estimator, name) for name in names if hasattr(estimator, name)})

    def goal(self, examples: Examples, totals: np.ndarray | None = None) -> Goal:
        """`totals` is each class's weight in the data, if the examples are only a sample."""
        classes, weights = examples.classes, None
        if classes:
            totals = np.bincount(examples.targets, examples.weights) if totals is None else totals
            weights = labels.class_weights(self.class_weight, classes, totals)
        for item in () if classes else fields(self):
            if item.name not in _FOR_NUMBERS and getattr(self, item.name) != item.default:
                name = flag(item.name.removeprefix("n_"))
                raise InputError(f"{name} is for classes, and this log has a number to predict")
        shapes = Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free, self.max_latches)
        goal = Goal(shapes, self.inference, self.max_rules, weights)
        if goal.is_block_only and examples.question.look_back is not None:
            raise InputError(
                "one block of write-once latches cannot forget, as a forecast with --window must. "
                "Leave out --latches, --values and --inference"
            )
        return goal

    def to_json(self, is_number: bool) -> dict[str, Any]:
        names = _FOR_NUMBERS if is_number else [item.name for item in fields(self)]
        return {name: arguments.to_json(getattr(self, name)) for name in sorted(names)}
