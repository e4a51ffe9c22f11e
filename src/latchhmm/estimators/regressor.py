"""A number for each sequence, as a scikit-learn regressor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.estimators.given_rules import WithGivenRules
from latchhmm.forecast import labels
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema


class LatchRegressor(RegressorMixin, WithGivenRules):
    """Learns which earlier events, values and waits add to a number, as exact rules.

    It predicts a mean, or for `remaining_time` a median, in seconds.

    Parameters
    ----------
    max_rules, max_latches : upper limits on the size of the model.
    rules : expressions, such as 'count("Retry") >= 3'. The model has them, with fitted weights.
    search : whether it may have other rules too. If not, it has only those of the stage.
    max_time : seconds after which the search keeps its best model so far, as it does on Ctrl-C.
    n_jobs : threads; -1 is every core. It does not change the model.
    random_state : a seed. One seed gives one model.
    """

    def __init__(
        self,
        *,
        max_rules: int | None = None,
        max_latches: int | None = None,
        rules: Sequence[str] | str | None = None,
        search: bool = True,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.max_latches = max_latches
        self._given_rules = rules
        self.search = search
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """(sequences,): for a log that forecasts, from each case's events so far."""
        return self._answers(X)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the variance that is explained, over the sequences or a log's moments."""
        examples, _ = self._examples(X, y, sample_weight)
        found = self.predict(examples.moments)
        return float(r2_score(examples.targets, found, sample_weight=examples.weights))

    def _of_cases(self, events: Events, y: Any) -> Examples:
        return Examples.of_cases(events, labels.numbers(y, len(events)), ())

    def _of_log(self, log: EventLog, y: Any) -> Examples:
        if y is not None and not log.schema.remaining_time:
            given = [*y] if log.labels is not None and [*y] == log.labels else None
            schema = replace(log.schema, target=log.schema.target or "y", forecasts=False)
            log = replace(log, labels=given or labels.numbers(y, len(log)).tolist(), schema=schema)
        self._check_question(log.schema)
        return log.examples()

    def _check_question(self, schema: LogSchema) -> None:
        if not schema.is_number:
            raise InputError(
                "the log has no number to predict: read it with target= or remaining_time=True"
            )

    def _restore(self, training: dict[str, Any]) -> None:
        if training or not self.model_.output.is_number:
            raise InputError("a regressor's output must be a number")
