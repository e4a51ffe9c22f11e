"""`LatchDetector`: learning with no labels, behind scikit-learn's interface for outliers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from latchhmm.data.events import encode
from latchhmm.discover.cases import Cases
from latchhmm.discover.detector import Detector
from latchhmm.discover.discoveries import Discoveries
from latchhmm.discover.learning import learn
from latchhmm.discover.reasons import BreachWords
from latchhmm.estimators.base import Estimator
from latchhmm.forecast.explain.pictures.diagram import Diagram
from latchhmm.latches.model import RuleModel
from latchhmm.reading.log import EventLog
from latchhmm.words import unmarked


class LatchDetector(OutlierMixin, Estimator[RuleModel]):
    """Find a log's long-term dependencies and invariants, and the cases that break them.

    `X` is an EventLog, whose times and used columns count too, or a list of sequences. It may hold
    anomalies itself. Labels are never read.

    Attributes
    ----------
    threshold_ : the least score that is unusual. About 1% of a clean log's fresh cases reach it.
    offset_ : its negative, as scikit-learn's detectors have it.
    """

    detector_: Detector

    def fit(self, X: Any, y: Any = None) -> Self:
        cases = _cases(X)
        detector = learn(cases)
        self._adopt(detector.model)
        self._take(detector)
        if isinstance(X, EventLog):
            self.reading_ = detector.reading(X.schema)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """(cases,): the negative of the command's `score`, so that lower is stranger."""
        self._fitted()
        return 0.0 - self.detector_.score(_cases(X)).scores

    def decision_function(self, X: Any) -> np.ndarray:
        """(cases,): below zero for the unusual ones."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """(cases,): -1 for an unusual case, and 1 for any other."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def reasons(self, X: Any, names: Mapping[Any, str] | None = None) -> list[str]:
        """For each case, its strongest breach in words, or nothing if it has none to speak of."""
        self._fitted()
        cases, words = _cases(X), BreachWords(self.detector_, names)
        found = words.reasons(cases, self.detector_.score(cases), np.arange(len(cases)))
        return list(map(unmarked, found))

    def rules(self, names: Mapping[Any, str] | None = None) -> Discoveries:
        """The dependencies and the invariants: print them, or call `to_json()` or `to_sql()`."""
        self._fitted()
        return Discoveries(self.detector_, names, reading=self.reading_)

    def diagram(self, names: Mapping[Any, str] | None = None) -> Diagram:
        """Each earlier event, joined to the choice that it decides, as `.svg` and `.dot`."""
        return self.rules(names).diagram()

    def _take(self, detector: Detector) -> None:
        self.detector_, self.threshold_ = detector, detector.learnt.threshold
        # The threshold itself is unusual, and a decision of exactly zero is not.
        self.offset_ = -float(np.nextafter(self.threshold_, 0))

    def _check_settings(self) -> None:
        """It has none."""

    def _training_record(self) -> dict[str, Any]:
        return self.detector_.training

    def _restore(self, training: dict[str, Any]) -> None:
        self._take(Detector.stored_in(self.model_, training))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _cases(X: Any) -> Cases:
    return Cases.of(X if isinstance(X, EventLog) else encode(X))
