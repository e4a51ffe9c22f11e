"""A model as a list of sentences, the most important first."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from latchhmm.explain.conditions import Condition, InState, condition_json
from latchhmm.explain.evidence import Counts
from latchhmm.explain.findings import Finding, Findings
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.names import capitalised, percent, unmarked
from latchhmm.explain.quality import interval, whole_if_possible
from latchhmm.explain.stepwise import StepFinding, step_findings
from latchhmm.words import counted

JSON_VERSION = 1
MOST_SHOWN = 8


class Support(NamedTuple):
    """How often one class was seen in some cases, and in all."""

    cases: float
    share: float | None
    interval: tuple[float, float]
    overall: float
    is_approximate: bool  # whether cases were counted in part

    @classmethod
    def of(cls, own: np.ndarray, everywhere: Counts, y: int, is_approximate: bool) -> "Support":
        cases, hits = float(own.sum()), float(own[y])
        overall = float(everywhere.classes[y] / everywhere.classes.sum())
        share = hits / cases if cases >= 0.5 else None
        return cls(whole_if_possible(cases), share, interval(hits, cases), overall, is_approximate)

    def words(self, label: str) -> str:
        cases = "about " * self.is_approximate + counted(round(self.cases), "case")
        low, high = map(percent, self.interval)
        share = percent(self.share or 0.0)
        return f"{label} in {share} of {cases} ({low} to {high}; {percent(self.overall)} overall)"


class Rule:
    """One sentence. `str(rule)` gives it whole, and `to_json()` its parts."""

    def __init__(self, finding: Finding | StepFinding, findings: Findings | None) -> None:
        self._finding, self._findings, self._meanings = finding, findings, finding.meanings

    @property
    def condition(self) -> str:
        """When the rule holds."""
        return unmarked(condition_words(self._finding))

    @property
    def consequence(self) -> str:
        """What is seen in those cases."""
        if isinstance(self._finding, StepFinding):
            return unmarked(self._finding.consequence)
        assert self._findings is not None
        finding, support = self._finding, support_of(self._finding)
        label, effect = (
            self._meanings.names.label(finding.label),
            effect_of(finding, self._findings),
        )
        if support is None or support.share is None:
            source = "" if support is None else " by the model; no such case was counted"
            odds = "" if self._meanings.is_table else "the odds of "
            return f"{odds}{label} {effect}{source}"
        seen = support.words(label)
        return seen if self._meanings.is_table else f"{seen}; odds {effect}"

    def to_json(self) -> dict[str, Any]:
        finding, model = self._finding, self._meanings.model
        stated = {
            "text": str(self),
            "when": condition_json(finding.description[0], model.input_symbols),
            "approximate": finding.is_approximate,
        }
        if isinstance(finding, StepFinding):
            return stated | finding.to_json()
        stated["probabilities" if self._meanings.is_table else "scores"] = finding.values.tolist()
        stated |= {"class": model.output_symbols[finding.label], "importance": finding.importance}
        if (support := support_of(finding)) is not None:
            stated |= {"cases": support.cases, "share": support.share, "overall": support.overall}
            stated["interval"] = list(support.interval)
        if finding.sketch is not None:
            stated["likeness"] = finding.sketch.likeness
        return stated

    def __str__(self) -> str:
        return f"{self.condition}: {self.consequence}"

    def __repr__(self) -> str:
        return f"<Rule {self}>"


class Rules(Sequence[Rule]):
    """All of a model's rules. Printing shows the most important, and says what is left out."""

    def __init__(self, meanings: Meanings) -> None:
        self._meanings = meanings
        self._findings = None if self._meanings.is_stepwise else Findings(self._meanings)
        found = step_findings(self._meanings) if self._findings is None else self._findings.all
        self._rules = [Rule(finding, self._findings) for finding in found]

    def __len__(self) -> int:
        return len(self._rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> list[Rule]: ...
    def __getitem__(self, index: int | slice) -> Rule | list[Rule]:
        return self._rules[index]

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = MOST_SHOWN) -> str:
        """The `most` most important rules, or with None every one."""
        n_shown = len(self) if most is None else min(most, len(self))
        if most is not None and self._findings is not None:
            n_shown = n_worth_showing(self._findings, most)
        width, lines = len(str(n_shown)), []
        for number, rule in enumerate(self[:n_shown], 1):
            lines += [f"{number:{width}}. {rule.condition}:", f"{'':{width}}  {rule.consequence}"]
        if self._findings is None:
            return "\n".join([*lines, "", *step_notes(self._meanings, n_shown, len(self))])
        if not self:
            return "\n".join(no_latch(self._findings))
        if rest := remainder(self._findings, n_shown):
            lines.append(f"All other cases: {rest}")
        return "\n".join([*lines, "", *notes(self._findings, n_shown)])

    def to_json(self) -> dict[str, Any]:
        """Every rule, as JSON values. If `exact` is true, they alone give the predictions."""
        meanings, model = self._meanings, self._meanings.model
        conditions: list[Condition] = [rule._finding.description[0] for rule in self]
        tests = [test for condition in conditions for tests in condition for test in tests]
        combine = "pick" if meanings.is_table else "add"
        return {
            "version": JSON_VERSION,
            "exact": model.is_crisp and (meanings.is_table or not meanings.is_stepwise),
            "combine": "step" if meanings.is_stepwise else combine,
            "classes": list(model.output_symbols),
            "held_out": meanings.evidence.held_out,
            "base": None if self._findings is None else self._findings.base.tolist(),
            "rules": [rule.to_json() for rule in self],
            "events": list(model.input_symbols),
            "machines": meanings.machines({t.block for t in tests if isinstance(t, InState)}),
        }


def condition_words(finding: Finding | StepFinding) -> str:
    return capitalised(finding.description[1])


def support_of(finding: Finding) -> Support | None:
    measured = finding.meanings.evidence.measured
    if measured is None:
        return None
    if finding.sketch is not None:
        return Support.of(finding.sketch.counts, measured, finding.label, False)
    return Support.of(finding.counted(measured), measured, finding.label, finding.is_approximate)


def effect_of(finding: Finding, findings: Findings) -> str:
    """The probability that it gives, or what it does to the odds."""
    if findings.meanings.is_table:
        return percent(finding.values[finding.label])
    return odds_words(findings.log_odds(finding.values)[finding.label])


def odds_words(log_odds: float) -> str:
    factor = np.exp(min(abs(log_odds), 20))
    size = f"{factor:,.{0 if factor >= 10 else 1 if factor >= 1.2 else 2}f}"
    size = "over a million" if factor > 1e6 else size
    return f"{'multiplied' if log_odds >= 0 else 'divided'} by {size}"


def n_worth_showing(findings: Findings, most: int) -> int:
    return min(most, sum(not finding.is_ordinary for finding in findings.all))


def remaining_support(findings: Findings, n_shown: int) -> tuple[int, Support] | None:
    """A class, and its share in the cases that no shown rule of a table covers."""
    evidence, rest = findings.meanings.evidence, findings.all[n_shown:]
    if not findings.meanings.is_table or evidence.measured is None or not rest:
        return None
    if findings.meanings.graph(0).automaton is None:  # Sketches may overlap, and leave gaps.
        return None
    own = np.sum([finding.counted(evidence.measured) for finding in rest], axis=0)
    y = evidence.positive[0] if len(evidence.positive) == 1 else int(own.argmax())
    support = Support.of(own, evidence.measured, y, rest[0].is_approximate)
    return None if support.share is None else (y, support)


def remainder(findings: Findings, n_shown: int) -> str:
    if (found := remaining_support(findings, n_shown)) is None:
        return ""
    return found[1].words(findings.meanings.names.label(found[0]))


def no_latch(findings: Findings) -> list[str]:
    shares = findings.shares
    largest = np.argsort(-shares, kind="stable")[:5]
    listed = ", ".join(f"{findings.meanings.names.label(y)} {percent(shares[y])}" for y in largest)
    return [
        "No latch: no event, and no order of events, was found to tell the classes apart.",
        f"Every case gets the same answer. The classes: {listed}{', ...' * (len(shares) > 5)}.",
    ]


def notes(findings: Findings, n_shown: int) -> Iterator[str]:
    """What a reader must know to take the first rules at their true worth."""
    meanings, evidence, rest = findings.meanings, findings.meanings.evidence, findings.all[n_shown:]
    if any(not finding.is_ordinary for finding in rest):
        share = percent(sum(finding.importance for finding in findings.all[:n_shown]))
        yield f"These {n_shown} of {len(findings.all):,} rules carry {share} of the model's effect."
    if not meanings.is_table:
        yield "Rules add up: each one that holds changes the odds, whatever the others do."
    if rough := [finding for finding in findings.all if finding.is_approximate]:
        share = percent(min(sum(finding.importance for finding in rough), 1.0))
        yield (
            f'Rules that begin "Roughly" carry {share} of the effect. Their words are the '
            "nearest to a latch that is set by degrees."
        )
    if evidence.measured is not None:
        kind = "held-out" if evidence.held_out else "training"
        cases = counted(round(evidence.measured.classes.sum()), f"{kind} case")
        caution = "" if evidence.held_out else " None was held out, so the figures flatter."
        yield f"Counted on {cases}, with 95% intervals.{caution}"
    yield "Rules show what goes with an outcome, not what causes it."


def step_notes(meanings: Meanings, n_shown: int, n_rules: int) -> Iterator[str]:
    if n_rules < 1 + meanings.is_table:
        yield "No latch: the output depends on the present input alone."
    if n_shown < n_rules:
        yield f"These are {n_shown} of {n_rules:,} rules."
    if not meanings.model.is_crisp:
        yield 'Rules that begin "Roughly" give the likeliest moves of a model that also has others.'
    yield "The figures are the model's own, not counts of held-out cases."
