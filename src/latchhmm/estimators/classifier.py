"""A label for each sequence, as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin

from latchhmm.data.events import Events
from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.estimators.given_rules import WithGivenRules
from latchhmm.forecast import labels
from latchhmm.forecast.scoring import positions
from latchhmm.latches.model import RuleModel
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema


class LatchClassifier(ClassifierMixin, WithGivenRules):
    """Learns which earlier events, in what order, decide a sequence's label.

    Parameters
    ----------
    n_latches, n_values : the shape of one exact block, or "auto" to find the smallest model.
        `n_values` counts the uncommitted value.
    max_latches : an upper limit for "auto".
    max_rules : an upper limit on the rules of the whole model.
    early : learn from every prefix, so that an unfinished case gets a calibrated probability.
    soft : let a latch be rewritten where the data pays for it.
    n_free : ordinary components, which may take any value at any step, beside the latches.
    inference : "auto" for exact rules, "exact" for one block of coupled latches, or "approximate"
        for rules, with `n_latches` as an upper limit.
    class_weight : None, "balanced", or a weight for each class. It moves the probabilities, and
        never passes for evidence.
    positive : the class, or list of classes, that rules and alerts speak of. By default, every
        class but the commonest.
    rules : expressions, such as 'count("Retry") >= 3'. The model has them, with fitted weights.
    search : whether it may have other rules too. If not, it has only those of the stage.
    max_time : seconds after which the search keeps its best model so far, as it does on Ctrl-C.
    n_jobs : threads; -1 is every core. It does not change the model.
    random_state : a seed. One seed gives one model.

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns.
    n_latches_ : how many latches the model has; 0 if nothing bears on the label.
    size_curve_ : (latches, validation log-loss) for the best model found at each size.
    """

    def __init__(
        self,
        n_latches: int | Literal["auto"] = "auto",
        n_values: int | Literal["auto"] = "auto",
        *,
        max_latches: int | None = None,
        max_rules: int | None = None,
        early: bool = False,
        soft: bool = False,
        n_free: int = 0,
        inference: Literal["auto", "exact", "approximate"] = "auto",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        positive: Any = None,
        rules: Sequence[str] | str | None = None,
        search: bool = True,
        max_time: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_latches = n_latches
        self.n_values = n_values
        self.max_latches = max_latches
        self.max_rules = max_rules
        self.early = early
        self.soft = soft
        self.n_free = n_free
        self.inference = inference
        self.class_weight = class_weight
        self.positive = positive
        self._given_rules = rules
        self.search = search
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """(sequences, classes): for a log that forecasts, from each case's events so far.

        An input that training never saw leaves the state alone.
        """
        return self._answers(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the sequences, or of a log's moments, whose label is predicted."""
        model = self._fitted()
        examples, _ = self._examples(X, y, sample_weight)
        likeliest = self.predict_proba(examples.moments).argmax(axis=1)
        truth = positions(examples.classes, model.output_symbols)[examples.targets]
        return float(np.average(truth == likeliest, weights=examples.weights))

    @property
    def classes_(self) -> np.ndarray:
        return labels.as_array(self._fitted().output_symbols)

    def _of_cases(self, events: Events, y: Any) -> Examples:
        classes, targets = labels.encode_labels(y, len(events))
        return Examples.of_cases(events, targets.astype(np.int64), classes)

    def _of_log(self, log: EventLog, y: Any) -> Examples:
        if y is not None and not log.schema.forecasts and log.labels is None:
            return self._of_log(replace(log, labels=list(y)), y)
        self._check_question(log.schema)
        if y is None or list(y) == log.labels:
            return log.examples()
        classes, codes = labels.encode_labels(y, len(log))
        if not log.schema.forecasts:
            return replace(log, labels=[classes[code] for code in codes.tolist()]).examples()
        # scikit-learn may have renamed the log's own labels.
        examples = log.examples()
        pairs = set(zip(log.labels or (), codes.tolist(), strict=True))
        code_of = dict(pairs)
        is_renaming = len(pairs) == len(code_of) == len(classes)
        if not is_renaming or len(classes) < len(examples.classes):
            raise InputError("a log that forecasts has its own labels: leave y out")
        table = np.array([code_of[name] for name in examples.classes])
        return replace(examples, targets=table[examples.targets], classes=classes)

    def _check_question(self, schema: LogSchema) -> None:
        if schema.is_number:
            raise InputError("the log has a number to predict: use LatchRegressor")

    def _restore(self, training: dict[str, Any]) -> None:
        if (
            training
            or not isinstance(self.model_, RuleModel)
            or len(self.model_.output_symbols) < 2
        ):
            raise InputError("a classifier's output must have one context and two classes or more")
