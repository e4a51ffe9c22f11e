"""Why one case gets its answer, in a line."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.explain.explainer import Explainer
from latchhmm.explain.findings import Findings
from latchhmm.explain.language.conditions import condition_of
from latchhmm.explain.language.latch_wording import held_words
from latchhmm.explain.language.names import unmarked
from latchhmm.explain.language.wording import say, say_not
from latchhmm.inference.latching import RuleSet
from latchhmm.inference.prediction import features_and_held
from latchhmm.model.latches import Latch
from latchhmm.model.parameters import Model
from latchhmm.model.rules import Rule, Test
from latchhmm.model.triggers import Value

_MOST_REASONS = 2
_CANDIDATES = 6  # Steps of one measure often rank together, and only the strongest is cited.
_LEAST_PUSH = 0.5  # of the strongest
_UNMEASURED_SHARE = 0.1
_NO_REASON = "No event in this case speaks for it: this is how common it is"


class OwnWords:
    """A rule's words with one case's own figures, from what the model's latches hold."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._names = findings.all, findings.explainer.names
        model = self._model = findings.explainer.model
        self._rule_set = RuleSet(model.rules, len(model.input_symbols))
        self._clauses: dict[tuple[int, bool], list[tuple[str, Latch | None, int]]] = {}

    def say(self, i: int, holds: bool, held: np.ndarray | None) -> str:
        """Of finding i, or of its opposite."""
        parts = []
        for words, latch, column in self.clauses(i, holds):
            own = "" if latch is None or held is None else self._figure(latch, held.item(column))
            if own:
                words = words.removesuffix(" or unknown").removesuffix(" (or never)")
            parts.append(f"{words} ({own})" if own and not words.endswith(f" {own}") else words)
        return ", and ".join(parts)

    def clauses(self, i: int, holds: bool) -> list[tuple[str, Latch | None, int]]:
        """Words for each latch that it tests, and that latch's place. Each is made once."""
        if (found := self._clauses.get((i, holds))) is None:
            finding, names, words = self._findings[i], self._names, say if holds else say_not
            if finding.rule is None:
                condition, text = finding.description
                text = (
                    text
                    if holds
                    else "roughly, " * finding.is_approximate + words(condition, names)
                )
                found = [(unmarked(text), None, 0)]
            else:
                alike: dict[Latch, list[Test]] = defaultdict(list)
                for test in self._model.rules[finding.rule].tests:
                    alike[test.latch].append(test)
                found = []
                for latch, tests in alike.items():
                    text = words(condition_of(Rule(tuple(tests)), len(names.events)), names)
                    found.append((unmarked(text), latch, self._rule_set.position[latch]))
                found.sort(key=lambda clause: clause[0].startswith("after "))
            self._clauses[i, holds] = found
        return found

    def _figure(self, latch: Latch, number: float) -> str:
        trigger = latch.set_by
        if not (isinstance(trigger, Value) and latch.unit == "category") or math.isnan(number):
            return held_words(latch, number)
        named = self._rule_set.latches.registers.columns[trigger.column][int(number) :]
        return unmarked(self._names.term(named[0])) if named else ""


class Reasons:
    """The rules that push a case furthest from the usual. `usual` is how often each holds."""

    def __init__(
        self, model: Model, names: Mapping[Any, Any] | None = None, evidence: Any = None
    ) -> None:
        self._explainer = explainer = Explainer(model, evidence, names)
        self.findings = findings = Findings(explainer)
        self._words, trained = OwnWords(findings), explainer.evidence.trained
        states = [finding.states for finding in findings.all]
        self._states = np.concatenate([np.zeros(0, np.int64), *states])
        self._first = np.cumsum([0, *map(len, states)])[:-1]
        self.usual = np.full(len(states), 0.0 if explainer.is_table else _UNMEASURED_SHARE)
        pushes = [finding.values + 1e-12 for finding in findings.all]
        if not explainer.is_table:
            pushes = [findings.log_odds(finding.values) for finding in findings.all]
            if trained is not None:
                cases = [finding.counted(trained).sum() for finding in findings.all]
                self.usual = np.clip(np.array(cases) / trained.classes.sum(), 0.01, 0.99)
        self._pushes = np.reshape(pushes, (len(states), len(model.output_symbols))).T.copy()
        if findings.is_number:
            self._pushes = np.vstack([self._pushes, -self._pushes])
        # That several tests do not all pass says nothing of the case.
        self._has_opposite = np.array(
            [f.rule is None or len(model.rules[f.rule].tests) == 1 for f in findings.all], bool
        )

    def because(
        self, features: np.ndarray, labels: np.ndarray, held: np.ndarray | None = None
    ) -> list[str]:
        """For each case, what speaks for the class at its position in `labels`. For a number, 0 is
        higher and 1 lower. `features` and `held` are as `features_and_held` gives them."""
        texts = map(self._explainer.names.capitalised, self._cited(features, labels, held))
        return [text or _NO_REASON for text in texts]

    def at(self, moments: Moments) -> list[str]:
        """For each moment, which way it differs from a usual case, and why."""
        model, findings, lines = self._explainer.model, self.findings, []
        titles = [f"Towards {self._explainer.names.label(y)}" for y in range(len(findings.base))]
        usual = findings.shares
        if findings.is_number:
            titles, usual = ["Higher", "Lower"], findings.base + self.usual @ self._pushes[0]
        for _, features, held in features_and_held(model, moments):
            excess = model.output.read(features) - usual
            labels = (excess[:, 0] < 0) * 1 if findings.is_number else excess.argmax(axis=1)
            pairs = zip(labels.tolist(), self._cited(features, labels, held), strict=True)
            lines += [
                f"{titles[y]}: {text}" if text else "No rule sets it apart" for y, text in pairs
            ]
        return lines

    def _cited(
        self, features: np.ndarray, labels: np.ndarray, held: np.ndarray | None
    ) -> list[str]:
        if not len(self._first):
            return [""] * len(features)
        holds = np.add.reduceat(features[:, self._states], self._first, axis=1)
        push, is_above = (holds - self.usual) * self._pushes[labels], holds > self.usual
        if not self._explainer.is_table:  # Never cite what is more false than true.
            push[((holds > 0.5) != is_above) | ~(is_above | self._has_opposite)] = 0
        n_best = 1 if self._explainer.is_table else _CANDIDATES
        best = np.argsort(-push, axis=1, kind="stable")[:, :n_best]
        push, is_above = (np.take_along_axis(a, best, axis=1) for a in (push, is_above))
        best[(push <= 0) | (push < _LEAST_PUSH * push[:, :1])] = -1
        return [
            self._line(candidates, sides, None if held is None else held[row])
            for row, (candidates, sides) in enumerate(
                zip(best.tolist(), is_above.tolist(), strict=True)
            )
        ]

    def _line(self, candidates: list[int], sides: list[bool], held: np.ndarray | None) -> str:
        reasons, cited = list[str](), set[int]()
        for i, holds in zip(candidates, sides, strict=True):
            if i < 0 or len(reasons) == _MOST_REASONS:
                break
            latches = {column for _, latch, column in self._words.clauses(i, holds) if latch}
            if not (latches and latches <= cited):
                reasons.append(self._words.say(i, holds, held))
                cited |= latches
        return "; ".join(reasons)
