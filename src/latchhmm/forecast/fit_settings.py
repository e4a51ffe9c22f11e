"""The settings of a classifier or a regressor, apart from scikit-learn, which is slow to import."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from latchhmm.data import arguments
from latchhmm.data.moments import Examples
from latchhmm.data.question import Question
from latchhmm.errors import InputError
from latchhmm.forecast import labels
from latchhmm.forecast.declared import DEFAULTS, FOR_NUMBERS, SETTINGS, DeclaredSettings
from latchhmm.forecast.learners import Goal
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.latches.expressions.parsing import parse_rule
from latchhmm.latches.expressions.syntax import Expression, expressions_of
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.rules import Rule, Test
from latchhmm.words import duration_text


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
        if not self.search and self.rules is None:
            raise InputError("--no-search needs the rules that the model is to have, in --rules")
        if isinstance(self.rules, Iterator):  # A second fit would find it empty.
            raise InputError("rules must be a list of expressions, not an iterator")
        n_rules = len(self.expressions)
        if self.max_rules and n_rules > self.max_rules:
            raise InputError(f"{n_rules:,} rules are given, but --max-rules is {self.max_rules}")

    @property
    def expressions(self) -> list[Expression]:
        return [] if self.rules is None else expressions_of(self.rules)

    @classmethod
    def of(cls, estimator: Any) -> "FitSettings":
        values = {name: getattr(estimator, name) for name in SETTINGS if hasattr(estimator, name)}
        values["rules"] = estimator._given_rules
        return cls(**values)

    def goal(self, examples: Examples, totals: np.ndarray | None = None) -> Goal:
        """`totals` is each class's weight in the data, if the examples are only a sample."""
        weights = None
        if examples.classes:
            totals = np.bincount(examples.targets, examples.weights) if totals is None else totals
            weights = labels.class_weights(self.class_weight, examples.classes, totals)
        else:
            self._check_for_number()
        shapes = Shapes.of(self.n_latches, self.n_values, self.soft, self.n_free, self.max_latches)
        rules = self._parsed(examples)
        goal = Goal(shapes, self.inference, self.max_rules, weights, None, rules, self.search)
        if goal.is_block_only and self.rules is not None:
            raise InputError(
                "one block of latches has no rules beside it. With --rules, leave out --latches, "
                "--values and --inference"
            )
        n_latches = len({test.latch for rule in rules for test in rule.tests})
        if n_latches > (goal.most_latches or np.inf):
            raise InputError(
                f"the rules have {n_latches:,} latches, and the limit is {goal.most_latches}"
            )
        if goal.is_block_only and examples.question.look_back is not None:
            raise InputError(
                "one block of write-once latches cannot forget, as a forecast with --window must. "
                "Leave out --latches, --values and --inference"
            )
        return goal

    def to_json(self, is_number: bool) -> dict[str, Any]:
        names = FOR_NUMBERS if is_number else list(SETTINGS)
        values = {name: getattr(self, name) for name in sorted(names)}
        if self.rules is not None:
            values["rules"] = [one.text for one in self.expressions]
        return {name: arguments.to_json(value) for name, value in values.items()}

    def _parsed(self, examples: Examples) -> tuple[Rule, ...]:
        vocabulary = Vocabulary(examples.events, examples.question)
        rules = []
        for expression in self.expressions:
            rules.append(parse_rule(expression, vocabulary))
            for test in rules[-1].tests:
                if cause := _why_unfit(test, examples.question):
                    raise expression.error(expression.tree, cause)
        return tuple(dict.fromkeys(rules))

    def _check_for_number(self) -> None:
        for name, setting in SETTINGS.items():
            if name not in FOR_NUMBERS and getattr(self, name) != DEFAULTS[name]:
                raise InputError(
                    f"{setting.flag or name} is for classes, and this log has a number to predict"
                )


def _why_unfit(test: Test, question: Question) -> str | None:
    """Why a model of this question cannot have the test, if it cannot."""
    latch, comparison = test.latch, test.comparison
    is_attribute = latch.keeps == "last" and latch.set_by.is_constant
    if question.look_back is not None and not is_attribute:
        is_recent = (
            comparison.operator in ("<", "<=") and comparison.threshold <= question.look_back
        )
        if not (latch.keeps == "ago" and is_recent):
            window = duration_text(question.look_back)
            example = f'ago("A") <= "{window}"'
            return f"nothing older than the --window counts, so each test must be like {example}"
        return None
    is_judged_in_silence = question.in_silences and (latch.is_current_silence or latch.is_stage)
    if latch.uses_time and not (question.uses_time or is_judged_in_silence):
        return "it tests times, so read the log with its time column in use="
    return None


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
