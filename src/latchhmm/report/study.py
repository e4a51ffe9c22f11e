"""A classifier set beside a log: which cases may judge it, and what it makes of them."""

from functools import cached_property

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.data.moments import Examples, Moments
from latchhmm.estimators.scoring import positions
from latchhmm.explain.findings import Finding, Findings
from latchhmm.explain.holding import holding
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.split import recall
from latchhmm.inference.filtering import at_end, predict
from latchhmm.learning.cases import Cases
from latchhmm.reading.log import EventLog
from latchhmm.report.baseline import at_most

_MOST_STUDIED = 30_000


class Study:
    def __init__(self, meanings: Meanings, log: EventLog) -> None:
        self.meanings, self.log, self.findings = meanings, log, Findings(meanings)
        model, evidence = meanings.model, meanings.evidence
        labels = positions(log.labels or [None] * len(log), model.output_symbols).astype(np.int64)
        self.cases = Cases(log.coded, labels, np.ones(len(log)))
        self.held_out = recall(
            model, evidence.split, Examples.of_cases(log.coded, labels, model.output_symbols)
        )
        """Marks them if this is the log that the model learnt from; otherwise None."""
        self.rows = at_most(self._fairest_rows(), _MOST_STUDIED)
        """The cases that examples and gaps are drawn from."""
        self.sample = self.cases.take(self.rows)

    @property
    def has_labels(self) -> bool:
        return bool((self.sample.labels != ABSENT).all())

    @property
    def source(self) -> str:
        if self.held_out is None:
            return "cases of this log"
        return "held-out cases" if self.held_out.any() else "training cases"

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(cases of the sample, classes)"""
        return predict(self.meanings.model, at_end(self.meanings.model, self.sample.sequences))

    def holds(self, finding: Finding) -> np.ndarray:
        """(cases of the sample,) bool"""
        moments = Moments.at_end(self.sample.sequences)
        return holding(self.meanings.model, [finding.selector], moments)[0]

    def _fairest_rows(self) -> np.ndarray:
        if self.held_out is not None and self.held_out.any():
            return np.flatnonzero(self.held_out)
        labelled = np.flatnonzero(self.cases.labels != ABSENT)
        return labelled if len(labelled) else np.arange(len(self.cases))
