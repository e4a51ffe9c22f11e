"""Why one case gets its answer, in a line."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latchhmm.explain.findings import Findings
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.names import capitalised, unmarked
from latchhmm.explain.wording import say_not
from latchhmm.model.parameters import Model

_MOST_REASONS = 2
_LEAST_PUSH = 0.5  # of the strongest


class Reasons:
    """For a classifier. Each rule is put into words once, when it is first needed."""

    def __init__(
        self, model: Model, names: Mapping[Any, Any] | None = None, evidence: Any = None
    ) -> None:
        meanings = Meanings(model, evidence, names)
        findings, trained = Findings(meanings), meanings.evidence.trained
        self._meanings, self._findings = meanings, findings.all
        states = [finding.states for finding in findings.all]
        self._states = np.concatenate([np.zeros(0, np.int64), *states])
        self._first = np.cumsum([0, *map(len, states)])[:-1]
        self._usual = np.full(len(states), 0.0 if meanings.is_table else 0.1)
        pushes = [finding.values + 1e-12 for finding in findings.all]
        if not meanings.is_table:
            pushes = [findings.log_odds(finding.values) for finding in findings.all]
            if trained is not None:
                cases = [finding.counted(trained).sum() for finding in findings.all]
                self._usual = np.clip(np.array(cases) / trained.classes.sum(), 0.01, 0.99)
        self._pushes = np.reshape(pushes, (len(states), len(model.output_symbols))).T.copy()
        self._words: dict[tuple[int, bool], str] = {}

    def because(self, states: np.ndarray, label: int) -> str:
        """`states` is the probability of each block's states, and `label` a class's position."""
        if self._findings:
            holds = np.add.reduceat(states[self._states], self._first)
            push = (holds - self._usual) * self._pushes[label]
            if not self._meanings.is_table:  # Never cite what is more false than true.
                push[(holds > 0.5) != (holds > self._usual)] = 0
            most = 1 if self._meanings.is_table else _MOST_REASONS
            best = np.argsort(-push, kind="stable")[:most].tolist()
            if push[best[0]] > 0:
                strong = [i for i in best if push[i] >= _LEAST_PUSH * push[best[0]]]
                return capitalised(
                    "; ".join(self._say(i, holds[i] > self._usual[i]) for i in strong)
                )
        return "No event in this case speaks for it: this is how common it is"

    def _say(self, i: int, holds: bool) -> str:
        if (i, holds) not in self._words:
            finding = self._findings[i]
            condition, words = finding.description
            if not holds:
                words = "roughly, " * finding.is_approximate + say_not(
                    condition, self._meanings.names
                )
            self._words[i, holds] = unmarked(words)
        return self._words[i, holds]
