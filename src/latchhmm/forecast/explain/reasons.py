"""Why one case gets its answer, in a line."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.moments import Moments
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.jit import kernel
from latchhmm.latches.language.conditions import condition_of
from latchhmm.latches.language.latch_wording import held_words, latch_noun
from latchhmm.latches.language.wording import say, say_not
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import features_and_held
from latchhmm.latches.rules import Rule, Test
from latchhmm.words import counted, shortened, unmarked

LINE = 120  # characters in a reason
_MOST_REASONS = 2
_CANDIDATES = 6  # Steps of one measure often rank together, and only the strongest is cited.
_LEAST_PUSH = 0.5  # of the strongest
_UNMEASURED_SHARE = 0.1
_NO_REASON = "No event in this case speaks for it: this is how common it is"
_LAST_RESORT = 1e-9  # a factor on its push
_MOST_CHOICES = 4096
_MOST_REMEMBERED = 256  # figures for each clause


class Clause(NamedTuple):
    words: str
    latch: Latch | None
    column: int  # the latch's place
    said: dict[float, str]  # with a figure, since those recur
    is_vague: bool = False
    is_own_category: bool = False  # whether it lists categories, of which the case has one


class _Citation(NamedTuple):
    """What is cited of all the cases that have the same candidates."""

    cited: list[tuple[int, bool]]  # findings, and whether each holds
    columns: list[int]  # the latches whose figures are given
    said: dict[tuple[float | None, ...], str]  # for such figures, since they recur


class Pushes(NamedTuple):
    """Each array is (classes, findings)."""

    each: np.ndarray  # what a finding adds to the class's log-odds
    most: np.ndarray  # how far it can push a case from the usual, by holding or by failing to
    order: np.ndarray  # by that, so that a search for the strongest can stop early

    @classmethod
    def of(cls, each: np.ndarray, usual: np.ndarray) -> "Pushes":
        most = np.maximum((1 - usual) * each, -usual * each)
        return cls(each, most, np.argsort(-most, axis=1, kind="stable"))


class OwnWords:
    """A rule's words with one case's own figures, from what the model's latches hold."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._names = findings.all, findings.explainer.names
        model = self._model = findings.explainer.rule_model
        self._rule_set = RuleSet(model.rules, len(model.input_symbols))
        self._clauses: dict[tuple[int, bool], list[Clause]] = {}

    def say(self, i: int, holds: bool, held: np.ndarray | None) -> str:
        """Of finding i, or of its opposite."""
        return ", and ".join(self.parts(i, holds, held))

    def parts(self, i: int, holds: bool, held: np.ndarray | None) -> list[str]:
        parts = []
        for clause in self.clauses(i, holds):
            words, latch, column, said, _, _ = clause
            if latch is None or held is None or math.isnan(number := held.item(column)):
                parts.append(words)
            elif (text := said.get(number)) is not None:
                parts.append(text)
            else:
                if len(said) == _MOST_REMEMBERED:
                    said.clear()
                parts.append(said.setdefault(number, self._with_figure(clause, latch, number)))
        return parts

    def clauses(self, i: int, holds: bool) -> list[Clause]:
        """One for each latch that it tests. Each is made once."""
        if (found := self._clauses.get((i, holds))) is None:
            found = self._clauses[i, holds] = self._held(i) if holds else self._failed(i)
        return found

    def _held(self, i: int) -> list[Clause]:
        finding, names, found = self._findings[i], self._names, []
        if finding.rule is None:
            return [Clause(unmarked(finding.description[1]), None, 0, {})]
        alike: dict[Latch, list[Test]] = defaultdict(list)
        for test in self._model.rules[finding.rule].tests:
            alike[test.latch].append(test)
        # What did not happen says least, and a line that is too long loses its last clauses.
        for latch, tests in sorted(alike.items(), key=lambda own: not any(t.holds for t in own[1])):
            text = say(condition_of(Rule(tuple(tests)), len(names.events)), names, len(alike) == 1)
            is_listed = latch.unit == "category" and all(
                t.holds and t.comparison.among for t in tests
            )
            column = self._rule_set.position[latch]
            found.append(Clause(unmarked(text), latch, column, {}, is_own_category=is_listed))
        return sorted(found, key=lambda clause: clause.words.startswith("after "))

    def _failed(self, i: int) -> list[Clause]:
        finding, (first, *others) = self._findings[i], self.clauses(i, True)
        if not others and (text := say_not(finding.description[0], self._names)):
            text = unmarked(f"roughly, {text}" if finding.is_approximate else text)
            return [Clause(text, first.latch, first.column, {})]
        text = f"rule {i + 1} does not hold ({self.say(i, True, None)})"
        return [Clause(text, None, 0, {}, is_vague=True)]

    def _with_figure(self, clause: Clause, latch: Latch, number: float) -> str:
        words, own = clause.words, self._figure(latch, number)
        if not own:
            return words
        if clause.is_own_category:  # The rest of the list says nothing of this case.
            return f"{unmarked(latch_noun(latch, self._names))} is {own}"
        words = words.removesuffix(" or unknown").removesuffix(" (or never)")
        for which in "highest ", "lowest ":
            own = own.removeprefix(which) if words.startswith(f"the {which}") else own
        return words if words.endswith(f" {own}") else f"{words} ({own})"

    def _figure(self, latch: Latch, number: float) -> str:
        column = latch.set_by.column_read
        if column is None or latch.unit != "category":
            return held_words(latch, number)
        named = self._rule_set.latches.registers.categories(column)[int(number) :]
        return unmarked(self._names.term(named[0])) if named else ""


class Reasons:
    """The rules that push a case furthest from the usual. `usual` is how often each holds."""

    def __init__(
        self, model: RuleModel, names: Mapping[Any, Any] | None = None, evidence: Any = None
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
        each = np.reshape(pushes, (len(states), len(model.output_symbols))).T.copy()
        if findings.is_number:
            each = np.vstack([each, -each])
        self._pushes = Pushes.of(each, self.usual)
        # That several tests do not all pass says little of the case.
        is_one = [f.rule is None or len(model.rules[f.rule].tests) == 1 for f in findings.all]
        self._opposite_weight = np.where(is_one, 1.0, _LAST_RESORT)
        is_stage = [f.rule is not None and model.rules[f.rule].is_stage for f in findings.all]
        self._beyond_stage = Pushes.of(np.where(is_stage, 0.0, each), self.usual)
        # Plain dicts, since this object is pickled for a cluster's workers.
        self._choices: dict[bytes, _Citation] = {}

    def because(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        held: np.ndarray | None = None,
        cites_stage: bool = True,
    ) -> list[str]:
        """For each case, what speaks for the class at its position in `labels`. For a number, 0 is
        higher and 1 lower. `features` and `held` are as `features_and_held` gives them."""
        if held is None:
            held = np.full((len(features), len(self._explainer.rule_model.latches)), np.nan)
        pushes = self._pushes if cites_stage else self._beyond_stage
        lines = self._cited(features, labels, held, pushes)
        capitalised = self._explainer.names.capitalised
        worded = {line: capitalised(line) or _NO_REASON for line in set(lines)}
        return list(map(worded.__getitem__, lines))

    def at(self, moments: Moments) -> list[str]:
        """For each moment, which way it differs from a usual case, and why."""
        model, findings, lines = self._explainer.rule_model, self.findings, []
        titles = [f"Towards {self._explainer.names.label(y)}" for y in range(len(findings.base))]
        usual = findings.shares
        if findings.is_number:
            titles, usual = ["Higher", "Lower"], findings.base + self.usual @ self._pushes.each[0]
        for _, features, held in features_and_held(model, moments):
            excess = model.output.read(features) - usual
            labels = np.where(excess[:, 0] < 0, 1, 0) if findings.is_number else excess.argmax(1)
            cited = self._cited(features, labels, held, self._pushes)
            pairs = zip(labels.tolist(), cited, strict=True)
            lines += [
                f"{titles[y]}: {text}" if text else "No rule sets it apart" for y, text in pairs
            ]
        return lines

    def _cited(
        self, features: np.ndarray, labels: np.ndarray, held: np.ndarray, pushes: Pushes
    ) -> list[str]:
        if not len(self._first):
            return [""] * len(features)
        is_table = self._explainer.is_table
        candidates = np.empty((len(features), 1 if is_table else _CANDIDATES), np.int32)
        findings = self._states, np.append(self._first, len(self._states)), self.usual
        scratch = np.empty(len(self._first)), np.empty(len(self._first), np.int32)
        weights = pushes, self._opposite_weight
        _strongest(features, labels, *findings, *weights, is_table, *scratch, candidates)
        lines = []
        for i, key in enumerate(candidates.view(f"V{4 * candidates.shape[1]}").ravel().tolist()):
            cited, columns, said = self._choices.get(key) or self._remember(key)
            figures = tuple([x if (x := held.item(i, column)) == x else None for column in columns])
            if (line := said.get(figures)) is None:
                if len(said) == _MOST_REMEMBERED:
                    said.clear()
                parts = [self._words.parts(f, holds, held[i]) for f, holds in cited]
                line = said[figures] = _on_a_line(parts)
            lines.append(line)
        return lines

    def _remember(self, candidates: bytes) -> _Citation:
        if len(self._choices) >= _MOST_CHOICES:
            self._choices.clear()
        cited = self._choose(np.frombuffer(candidates, np.int32).tolist())
        clauses = [clause for i, holds in cited for clause in self._words.clauses(i, holds)]
        columns = [clause.column for clause in clauses if clause.latch is not None]
        return self._choices.setdefault(candidates, _Citation(cited, columns, {}))

    def _choose(self, candidates: list[int]) -> list[tuple[int, bool]]:
        found = [(code // 2, code % 2 == 1) for code in candidates if code >= 0]
        chosen, cited = [], set[int]()
        for i, holds in found:
            clauses = self._words.clauses(i, holds)
            latches = {clause.column for clause in clauses if clause.latch is not None}
            if not (clauses[0].is_vague or (latches and latches <= cited)):
                chosen.append((i, holds))
                cited |= latches
            if len(chosen) == _MOST_REASONS:
                break
        return chosen or found[:1]


@kernel
def _strongest(
    features: np.ndarray,
    labels: np.ndarray,
    states: np.ndarray,
    first: np.ndarray,
    usual: np.ndarray,
    pushes: Pushes,
    opposite_weight: np.ndarray,
    is_table: bool,
    push: np.ndarray,
    codes: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """The findings that push each case furthest, as 2 * position + whether it holds, or -1."""
    for row in range(len(features)):
        y, n_pushing, strongest = labels[row], 0, 0.0
        for f in pushes.order[y]:
            if pushes.most[y, f] < _LEAST_PUSH * strongest:
                break
            holds = 0.0
            for k in range(first[f], first[f + 1]):
                holds += features[row, states[k]]
            is_above = holds > usual[f]
            own = (holds - usual[f]) * pushes.each[y, f]
            if not is_table:
                if (holds > 0.5) != is_above:  # Never cite what is more false than true.
                    continue
                own *= 1.0 if is_above else opposite_weight[f]
            if own > 0 and own >= _LEAST_PUSH * strongest:
                push[n_pushing], codes[n_pushing] = own, 2 * f + is_above
                n_pushing += 1
                strongest = max(strongest, own)
        for place in range(candidates.shape[1]):
            best = 0
            for k in range(n_pushing):
                if push[k] > push[best]:
                    best = k
            is_strong = n_pushing > 0 and push[best] >= _LEAST_PUSH * strongest
            candidates[row, place] = codes[best] if is_strong else -1
            push[best] = 0.0


def _on_a_line(reasons: list[list[str]]) -> str:
    """As many of the reasons as fit, each of which is a list of clauses. If even the first does
    not, it says how many clauses it leaves out."""
    texts = [", and ".join(clauses) for clauses in reasons]
    while len(texts) > 1 and len("; ".join(texts)) > LINE:
        texts.pop()
    if len(line := "; ".join(texts)) <= LINE:
        return line
    clauses, rest = list(reasons[0]), ""
    while len(clauses) > 1 and len(line) > LINE:
        clauses.pop()
        rest = f", and {counted(len(reasons[0]) - len(clauses), 'more condition')}"
        line = ", and ".join(clauses) + rest
    return shortened(", and ".join(clauses), LINE - len(rest)) + rest
