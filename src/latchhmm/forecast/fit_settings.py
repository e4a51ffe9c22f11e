"""The settings of a classifier or a regressor, apart from scikit-learn, which is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from latchhmm.data import arguments
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast import labels
from latchhmm.forecast.declared import DEFAULTS, FOR_NUMBERS, SETTINGS, DeclaredSettings
from latchhmm.forecast.learners import Goal
from latchhmm.hmm.search.shapes import Shapes


@dataclass(frozen=True)
class FitSettings(DeclaredSettings):
    """A bad one raises InputError."""

    def __post_init__(self) -> None:
        for name in SETTINGS:
            _check_kind(name, getattr(self, name))
        if self.max_latches and self.n_latches != "auto" and self.n_latches > self.max_latches:
            raise InputError(
                f"n_latches is {self.n_latches}, but max_latches is {self.max_latches}"
            )
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                arguments.check_number(f"class_weight[{label!r:.40}]", weight)
        else:
            arguments.check_choice("class_weight", self.class_weight, None, "balanced")
        arguments.check_jobs(self.n_jobs)
        arguments.check_seed(self.random_state)

    @classmethod
    def of(cls, estimator: Any) -> "FitSettings":
        names = (name for name in SETTINGS if hasattr(estimator, name))
        return cls(**{name: getattr(estimator, name) for name in names})

    def goal(self, examples: Examples, totals: np.ndarray | None = None) -> Goal:
        """`totals` is each class's weight in the data, if the examples are only a sample."""
        weights = None
        if examples.classes:
            totals = np.bincount(examples.targets, examples.weights) if totals is None else totals
            weights = labels.class_weights(self.class_weight, examples.classes, totals)
        else:
            self._check_for_number()
        shapes = Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free, self.max_latches)
        goal = Goal(shapes, self.inference, self.max_rules, weights)
        if goal.is_block_only and examples.question.look_back is not None:
            raise InputError(
                "one block of write-once latches cannot forget, as a forecast with --window must. "
                "Leave out --latches, --values and --inference"
            )
        return goal

    def to_json(self, is_number: bool) -> dict[str, Any]:
        names = FOR_NUMBERS if is_number else list(SETTINGS)
        return {name: arguments.to_json(getattr(self, name)) for name in sorted(names)}

    def _check_for_number(self) -> None:
        for name, setting in SETTINGS.items():
            if name not in FOR_NUMBERS and getattr(self, name) != DEFAULTS[name]:
                raise InputError(
                    f"{setting.flag or name} is for classes, and this log has a number to predict"
                )


def _check_kind(name: str, value: Any) -> None:
    setting, default = SETTINGS[name], DEFAULTS[name]
    if setting.kind == "whole":
        others = () if isinstance(default, int) else (default,)
        arguments.check_whole(name, value, setting.least, *others)
    elif setting.kind == "switch":
        arguments.check_flag(name, value)
    elif setting.kind == "choice":
        arguments.check_choice(name, value, default, *setting.choices)
    elif setting.kind == "seconds":
        arguments.check_number(name, value, None)
