"""A model as a list of sentences, the most important first."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, overload

import msgspec
import numpy as np

from latchhmm.data.question import Question
from latchhmm.forecast.evidence.quality import whole_if_possible
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.explain.drivers import driver_lines, drivers
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.forecast.explain.rate_wording import (
    RateWords,
    effect_words,
    looks_like_gap,
    odds_words,
)
from latchhmm.forecast.explain.stepwise import StepFinding, step_findings
from latchhmm.latches.expressions.writing import write_rule
from latchhmm.latches.language.conditions import Condition, InState, condition_json, json_version
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.words import counted, percent, unmarked

MOST_SHOWN = 8
OTHER_RULES = "The model's other rules, of which nothing is claimed"


class StatedRule:
    """One sentence. `str(rule)` gives it whole, and `to_json()` its parts."""

    def __init__(self, finding: Finding | StepFinding) -> None:
        self._finding, self._explainer = finding, finding.explainer

    @property
    def condition(self) -> str:
        """When the rule holds."""
        return unmarked(condition_words(self._finding))

    @property
    def consequence(self) -> str:
        """What is seen in those cases or, unless it is a finding, what the model makes of it."""
        return self._consequence(with_effect=False)

    def _consequence(self, with_effect: bool) -> str:
        finding, is_table = self._finding, self._explainer.is_table
        if isinstance(finding, StepFinding):
            return unmarked(finding.consequence)
        rate, effect = finding.rate, effect_words(finding)
        if rate is None or not (finding.is_shown or is_table):
            return effect
        if rate.share is None:
            return f"{effect} by the model; no such case was counted"
        n_cases = self._explainer.evidence.n_cases
        seen = str(RateWords(finding, rate, None if is_table else n_cases))
        if len(finding.values) == 1:
            is_told = with_effect or looks_like_gap(finding, rate, n_cases)
            return f"{effect}; {seen}" if is_told else seen
        if not is_table and (with_effect or finding.support is None):
            return f"{seen}; odds {odds_words(finding.effect)}"
        return seen

    def to_json(self) -> dict[str, Any]:
        finding, model = self._finding, self._explainer.model
        stated = {
            "text": str(self),
            "when": condition_json(finding.description[0], model.input_symbols),
            "approximate": finding.is_approximate,
        }
        if isinstance(finding, StepFinding):
            return stated | finding.to_json()
        stated["probabilities" if self._explainer.is_table else "scores"] = finding.values.tolist()
        stated |= {"class": model.output_symbols[finding.label], "importance": finding.importance}
        if finding.is_stage:
            stated["stage"] = True
        if finding.rule is not None:
            rule = self._explainer.rules[finding.rule]
            stated["expression"] = write_rule(rule, model.input_symbols)
        if finding.support is not None:
            stated |= {"held_up": finding.support.held_up, "finding": finding.is_shown}
        if (rate := finding.rate) is not None:
            stated |= {"cases": whole_if_possible(rate.cases), "share": rate.share}
            stated |= {"overall": rate.usual, "interval": list(rate.interval)}
            ahead = {"seconds_ahead": rate.seconds_ahead, "events_ahead": rate.steps_ahead}
            stated |= {key: value for key, value in ahead.items() if value is not None}
        if finding.surrogate is not None:
            stated["likeness"] = finding.surrogate.likeness
        return stated

    def __str__(self) -> str:
        return f"{self.condition}: {self.consequence}"

    def __repr__(self) -> str:
        return f"<Rule {self}>"


class Rules(Sequence[StatedRule]):
    """All of a model's rules, findings first. Printing shows those, and says what is left out."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer = explainer
        self._findings = None if self._explainer.is_stepwise else Findings(self._explainer)
        found = step_findings(self._explainer) if self._findings is None else self._findings.all
        self._rules = [StatedRule(finding) for finding in found]

    def __len__(self) -> int:
        return len(self._rules)

    @overload
    def __getitem__(self, index: int) -> StatedRule: ...
    @overload
    def __getitem__(self, index: slice) -> list[StatedRule]: ...
    def __getitem__(self, index: int | slice) -> StatedRule | list[StatedRule]:
        return self._rules[index]

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, most: int | None = MOST_SHOWN) -> str:
        """The `most` most important findings, or with None every rule."""
        findings = self._findings
        n_findings = len(self if findings is None else findings.shown)
        n_shown = len(self) if most is None else min(most, n_findings)
        if findings is not None and most and not n_findings and _is_untried(findings):
            n_shown = min(most, sum(not finding.is_ordinary for finding in findings.all))
        width, lines = len(str(n_shown)), []
        for number, rule in enumerate(self[:n_shown], 1):
            consequence = rule._consequence(with_effect=most is None)
            lines += [f"{number:{width}}. {rule.condition}:", f"{'':{width}}  {consequence}"]
        if findings is None:
            return "\n".join([*lines, "", *step_notes(self._explainer, n_shown, len(self))])
        if n_shown > n_findings and self._explainer.evidence.supports is not None:
            lines.insert(2 * n_findings, f"\n{OTHER_RULES}:" if n_findings else "")
        if not n_findings:
            paragraphs = [[*no_finding(findings), *lines], late_lines(findings)]
            paragraphs.append(driver_lines(findings))
        else:
            if rest := remainder(findings, n_shown):
                lines.append(f"All other cases: {rest}")
            paragraphs = [lines, late_lines(findings), driver_lines(findings)]
            paragraphs.append(list(notes(findings, n_shown)))
        return "\n\n".join("\n".join(paragraph) for paragraph in paragraphs if paragraph)

    def to_json(self) -> dict[str, Any]:
        """Every rule, as JSON values. If `exact` is true, they alone give the predictions."""
        explainer, model, findings = self._explainer, self._explainer.model, self._findings
        conditions: list[Condition] = [rule._finding.description[0] for rule in self]
        tests = [test for condition in conditions for tests in condition for test in tests]
        combine = "step"
        if findings is not None:
            combine = "pick" if explainer.is_table else "sum" if findings.is_number else "add"
        return {
            "version": json_version(conditions),
            "exact": model.is_crisp and (explainer.is_table or not explainer.is_stepwise),
            "combine": combine,
            **({} if model.output.least is None else {"least": model.output.least}),
            "classes": list(model.output_symbols),
            "held_out": explainer.evidence.held_out,
            "base": None if findings is None else findings.base.tolist(),
            "rules": [rule.to_json() for rule in self],
            "drivers": [] if findings is None else [one.to_json() for one in drivers(findings)],
            "too_late": [msgspec.to_builtins(sign) for sign in explainer.evidence.late],
            "events": list(model.input_symbols),
            "machines": explainer.machines({t.block for t in tests if isinstance(t, InState)}),
        }

    def to_sql(
        self,
        dialect: str = "duckdb",
        table: str = "events",
        order: str | None = None,
        as_of: Any = None,
    ) -> str:
        """One SELECT, for "duckdb" or "postgres", over a table with the log's own columns.

        It gives `case`, the model's answer, `rule_N` for each rule, and a forecast's `status`. The
        column `order` breaks ties between equal times, and `as_of` is when the table was exported.
        A model that cannot be written exactly raises InputError.
        """
        from latchhmm.forecast.explain.sql import to_sql

        return to_sql(self._explainer, dialect, table, order, as_of)


def condition_words(finding: Finding | StepFinding) -> str:
    return finding.explainer.names.capitalised(finding.description[1])


def remainder(findings: Findings, n_shown: int) -> RateWords | None:
    """For the cases in which no shown rule holds, where those never overlap."""
    explainer, rest = findings.explainer, findings.all[n_shown:]
    if explainer.evidence.question.has_stage or findings.is_number:
        return None
    if not explainer.is_table:
        only = findings.all[0].rate if n_shown == 1 else None
        others = only and only.others(explainer.evidence.n_cases)
        return RateWords(findings.all[0], others) if others and others.share is not None else None
    # Surrogates may overlap, and leave gaps.
    if explainer.graph(0).automaton is None or len({finding.label for finding in rest}) != 1:
        return None
    rates = [rate for finding in rest if (rate := finding.rate) is not None]
    rate = reduce(add, rates) if rates else None
    return None if rate is None or rate.share is None else RateWords(rest[0], rate)


def _is_untried(findings: Findings) -> bool:
    """Whoever gives a handful of examples wants to see the block that fits them."""
    return findings.explainer.is_table and not findings.explainer.evidence.held_out


def late_lines(findings: Findings) -> list[str]:
    return [str(sign) for sign in findings.explainer.evidence.late]


def no_finding(findings: Findings) -> list[str]:
    """Why there is none, and what the model does instead."""
    evidence = findings.explainer.evidence
    others = [finding for finding in findings.all if not finding.is_stage]
    if not others and findings.all:
        is_stream = evidence.question.judged == "stream"
        stage = "how busy the log is" if is_stream else "how far a case has got"
        return [
            f"No finding: no rule held up, so nothing is known to predict this beyond {stage}.",
            "The model knows that alone.",
        ]
    if not others and evidence.late:
        return [
            "No finding: nothing was found that warns of this in time.",
            f"The forecast never changes. {_constant(findings)}.",
        ]
    if not others:
        what = "move the number" if findings.is_number else "tell the classes apart"
        return [
            f"No latch: no event, and no order of events, was found to {what}.",
            f"Every case gets the same answer. {_constant(findings)}.",
        ]
    rules = f"The model's {counted(len(others), 'rule')}, which --all lists,"
    verdict = "No finding: no single rule held up."
    if not evidence.held_out:
        return [verdict, f"{rules} may be chance: there were too few cases to hold any out."]
    baseline = "the stage alone" if evidence.question.has_stage else "one answer for every case"
    verb = "does" if len(others) == 1 else "together do"
    how = "better" if evidence.beats_baseline else "no clearly better"
    return [verdict, f"{rules} {verb} {how} on held-out cases than {baseline}."]


def _constant(findings: Findings) -> str:
    explainer, shares = findings.explainer, findings.shares
    if findings.is_number:
        return f"It is {rough_amount(findings.base[0], explainer.evidence.question.is_duration)}"
    largest = np.argsort(-shares, kind="stable")[:5]
    listed = ", ".join(f"{explainer.names.label(y)} {percent(shares[y])}" for y in largest)
    return f"The classes: {listed}{' and more' if len(shares) > 5 else ''}"


def notes(findings: Findings, n_shown: int) -> Iterator[str]:
    """What a reader must know to take the first rules at their true worth."""
    explainer, evidence, rest = (
        findings.explainer,
        findings.explainer.evidence,
        findings.all[n_shown:],
    )
    if rest and all(finding.is_stage for finding in rest):
        yield "The model's other rules, which --all lists, only know the stage."
    elif any(not finding.is_ordinary for finding in rest):
        yield _share_note(findings, n_shown)
    if not explainer.is_table and n_shown > len(findings.shown):
        changed = "number" if findings.is_number else "odds"
        yield f"Rules add up: each one that holds changes the {changed}, whatever the others do."
    if rough := [finding for finding in findings.all if finding.is_approximate]:
        share = percent(min(sum(finding.importance for finding in rough), 1.0))
        yield (
            f'Rules that begin "Roughly" carry {share} of the effect. Their words are the '
            "nearest to a latch that is set by degrees."
        )
    claim = ""
    if evidence.trained is not None and evidence.quality is not None:
        yield _counting_note(evidence)
        if evidence.counted is not None or (evidence.held_out and evidence.supports is not None):
            claim = "The chance of any false finding is 1%. "
    yield f"{claim}Rules show what goes with an outcome, not what causes it."


def _share_note(findings: Findings, n_shown: int) -> str:
    share, n_rules = findings.explainer.evidence.accounted, len(findings.all)
    n_told = len(findings.shown)
    if share is None:  # Older files did not measure it.
        share, n_told = sum(finding.importance for finding in findings.all[:n_shown]), n_shown
    if n_told == 1:
        subject = f"This one of {n_rules:,} rules accounts"
    elif n_told == n_shown:
        subject = f"These {n_told} of {n_rules:,} rules account"
    else:
        subject = f"With {counted(n_told - n_shown, 'more finding')}, these account"
    return f"{subject} for {percent(share)} of how the answers vary; --all lists the rest."


def counted_where(question: Question, n_cases: float, kind: str = "") -> str:
    where = counted(round(n_cases), f"{kind}case")
    if question.judged == "stream":
        where = f"{kind}time" if kind else "the whole log"
    if question.judged == "stream" or question.recurs:
        return f"{where}, whenever the rule starts to hold"
    return f"{where}, each when the rule first holds" if question.has_stage else where


def _counting_note(evidence: Evidence) -> str:
    """A file of version 1 or 2 has counts of the held-out cases alone."""
    kind, caution = "", ""
    if evidence.counted is None and evidence.held_out:
        kind = "held-out "
    elif evidence.counted is None:
        kind, caution = "training ", " None was held out, so the figures flatter."
    where = counted_where(evidence.question, evidence.n_cases, kind)
    return f"Counted on {where}, with 95% intervals.{caution}"


def step_notes(explainer: Explainer, n_shown: int, n_rules: int) -> Iterator[str]:
    if n_rules < 1 + explainer.is_table:
        yield "No latch: the output depends on the present input alone."
    if n_shown < n_rules:
        yield f"These are {n_shown} of {n_rules:,} rules."
    if not explainer.model.is_crisp:
        yield 'Rules that begin "Roughly" give the likeliest moves of a model that also has others.'
    yield "The figures are the model's own, not counts of held-out cases."
