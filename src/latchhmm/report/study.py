"""A model set beside a log: which moments may judge it, and what it makes of them."""

from functools import cached_property

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.errors import InputError
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.drift import Change, Movement, changes
from latchhmm.forecast.evidence.leaky_columns import without_columns
from latchhmm.forecast.evidence.split import recall
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.scoring import Score, Scorer, as_fitted, examples_of, in_terms_of
from latchhmm.latches.prediction import predict
from latchhmm.reading.log import EventLog

_MOST_STUDIED = 30_000  # moments


class Study:
    def __init__(self, explainer: Explainer, log: EventLog) -> None:
        self.explainer, self.log, self.findings = explainer, log, Findings(explainer)
        self.examples, self.unknown = in_terms_of(explainer.rule_model, examples_of(log))
        self.has_labels = log.labels is not None and len(self.examples) > 0
        if not len(self.examples):
            self.examples = in_terms_of(explainer.rule_model, examples_of(log, has_labels=False))[0]
        if not len(self.examples):
            raise InputError("no case of the log has got as far as the model needs")
        self.examples = as_fitted(explainer.evidence.question, self.examples)
        left_out = [leak for leak in explainer.evidence.leaks if leak.kind == "column"]
        self.examples = without_columns(self.examples, left_out)  # or the baseline would use them
        self.held_out = recall(explainer.rule_model, explainer.evidence.split, self.examples)
        """Marks them if this is the log that the model learnt from; otherwise None."""
        self.is_new = self.held_out is None
        fairest = self.held_out if self.held_out is not None and self.held_out.any() else None
        self.sample = some(self.examples, fairest)
        """What example cases and gaps are drawn from."""

    @property
    def source(self) -> str:
        if self.held_out is None:
            return "cases of this log"
        return "held-out cases" if self.held_out.any() else "training cases"

    @cached_property
    def answers(self) -> np.ndarray:
        """(moments of the sample, outputs)"""
        return predict(self.explainer.rule_model, self.sample.moments)

    @cached_property
    def score(self) -> Score:
        """Of a new log, or else of the sample."""
        return Scorer.of(self.findings, self.has_labels)(
            self.examples if self.is_new else self.sample
        )

    @cached_property
    def changes(self) -> list[Change]:
        if not self.is_new or self.explainer.evidence.trained is None:
            return []
        return changes(self.findings, self.score.rates or [], self.score.n_counted, self.has_labels)

    @cached_property
    def movement(self) -> Movement | None:
        if not (self.is_new and self.has_labels) or self.score.performance is None:
            return None
        return Movement.of(self.explainer, self.score.performance)

    @cached_property
    def cohort(self) -> Cohort:
        """What the pictures are drawn from, training cases included."""
        return Cohort(some(self.examples))


def some(examples: Examples, among: np.ndarray | None = None) -> Examples:
    """Evenly spaced groups of those marked, few enough to draw from at once."""
    rows = np.arange(len(examples)) if among is None else np.flatnonzero(among)
    stride = len(rows) // _MOST_STUDIED + 1
    return examples.take(rows[dense(examples.groups[rows]) % stride == 0])
