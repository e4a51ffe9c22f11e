"""What the classifier and the regressor share: one target for each case, or for each moment."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np

from latchhmm.control import Progress
from latchhmm.data.events import Events, encode
from latchhmm.data.moments import Examples, Moments
from latchhmm.errors import InputError, warn
from latchhmm.estimators.base import Estimator
from latchhmm.estimators.explaining import Explaining
from latchhmm.forecast import labels
from latchhmm.forecast.answers import emptied_columns
from latchhmm.forecast.fit_settings import FitSettings
from latchhmm.forecast.fitting import Fitted, fit_examples
from latchhmm.forecast.scoring import at_usual_pace, in_codes_of, unseen_warning
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import predict
from latchhmm.reading.log import CutSequence, EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.workers import Workers


class Supervised(Explaining, Estimator[RuleModel]):
    n_jobs: int | None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        held_out: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn, measure the model on held-out cases, then finish on all of them.

        `X` is a list of sequences, or an `EventLog`, which brings its own times, values, labels
        and question.
        `sample_weight` counts cases: 2 is as much evidence as two equal cases. `held_out` marks
        the cases to measure on; by default it is a fifth of each class, given 100 cases or more.
        `progress` is called with the name of the stage and the fraction that is done.
        """
        given, schema, outcomes = FitSettings.of(self), None, None
        if isinstance(X, EventLog):
            schema, outcomes = X.schema, X.positive
        elif _has_cut_sequences(X):
            raise InputError(
                "these sequences stop at their outcome while the others run on, which gives the "
                "label away. Use fit(log) on the EventLog itself, which forecasts the outcome"
            )
        examples, case = self._examples(X, y, sample_weight)
        if held_out is not None:
            held_out = labels.marks(held_out, len(X))[_needed(case, "held_out")]
        self._take(fit_examples(given, examples, held_out, progress, schema, outcomes))
        return self

    @property
    def n_latches_(self) -> int:
        return self._fitted().n_latches

    @property
    def size_curve_(self) -> list[tuple[int, float]]:
        self._fitted()
        return [(int(n), loss) for n, loss in (self.evidence_ or {}).get("size_curve") or []]

    @abstractmethod
    def _of_cases(self, events: Events, y: Any) -> Examples:
        """One example for each case, with its target in `y`."""

    @abstractmethod
    def _of_log(self, log: EventLog, y: Any) -> Examples:
        """The log's own examples. `y` is None, or has a target for each of its cases."""

    @abstractmethod
    def _check_question(self, schema: LogSchema) -> None:
        """Refuse a log whose target is not of this estimator's kind."""

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> tuple[Examples, np.ndarray | None]:
        """And each one's position in `X`, unless that is a stream."""
        if not len(X := X if isinstance(X, EventLog) else encode(X)):
            raise InputError("X has no sequences")
        examples = self._of_log(X, y) if isinstance(X, EventLog) else self._of_cases(X, y)
        case = None if examples.question.judged == "stream" else examples.groups
        if sample_weight is not None:
            weights = labels.case_weights(sample_weight, len(X))[_needed(case, "sample_weight")]
            examples = replace(examples, weights=weights).take(np.flatnonzero(weights))
            case = examples.groups
        return examples, case

    def _answers(self, X: Any) -> np.ndarray:
        model = self._fitted()
        if isinstance(X, EventLog | Moments):
            moments = X if isinstance(X, Moments) else X.moments()
            # The alphabet first, since finding what occurs is a pass over all the events.
            may_be_new = unseen_warning(model, moments.events.symbols)
            if may_be_new and (message := unseen_warning(model, moments.events.occurring())):
                warn(message)
            if isinstance(X, EventLog):
                for message in emptied_columns(model, self.evidence_, X):
                    warn(message)
            moments = replace(moments, events=in_codes_of(model, moments.events))
        else:
            moments = Moments.at_end(self._inputs(X))
        if self.reading_ and moments.now is None:
            moments = at_usual_pace(moments, LogSchema.from_json(self.reading_))
        with Workers(self.n_jobs) as workers:
            return predict(model, moments, workers)

    def _take(self, fitted: Fitted) -> None:
        self._adopt(fitted.model)
        self.evidence_, self.reading_ = fitted.evidence.to_json(), fitted.reading
        for message in fitted.warnings:
            warn(message)

    def _check_settings(self) -> None:
        FitSettings.of(self)

    def _training_record(self) -> dict[str, Any]:
        return {}


def _needed(case: np.ndarray | None, argument: str) -> np.ndarray:
    if case is None:
        raise InputError(f"{argument} is for cases, and a stream is judged by the clock")
    return case


def _has_cut_sequences(X: Any) -> bool:
    """An iterator is not looked into, since that would use it up."""
    return isinstance(X, Collection) and CutSequence in set(map(type, X))
