"""A picture of many rules: from the events, through the tests of them, to the answer.

An event has one box however many rules test it, so the picture shows what the rules share.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.forecast.explain.pictures import dot
from latchhmm.forecast.explain.rate_wording import odds_words
from latchhmm.forecast.explain.rules import MOST_SHOWN
from latchhmm.forecast.explain.stepwise import StepFinding, step_findings
from latchhmm.latches.language.conditions import Last, Occurs, Test
from latchhmm.latches.language.quantities import rough_amount
from latchhmm.latches.language.wording import say
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Test as LatchTest
from latchhmm.words import CLOSE, OPEN, unmarked

_TEST_STYLE = ', shape=plaintext, style="", margin="0.14,0.03", height=0.2'
_THICKEST = 4.0


class Flow:
    """`lines` is the body of the graph, for the findings or, with none, the first rules."""

    def __init__(self, explainer: Explainer, findings: Findings | None) -> None:
        self._explainer, self._names = explainer, explainer.names
        self.lines: list[str] = []
        self._boxes: dict[Hashable, str] = {}
        rules: list[Finding | StepFinding] = [
            *(findings.all if findings else step_findings(explainer))
        ]
        drawn = rules[: min(len(findings.shown if findings else ()) or len(rules), MOST_SHOWN)]
        self._greatest = max(getattr(rule, "importance", 0.0) for rule in drawn) or 1.0
        for number, rule in enumerate(drawn, 1):
            self._rule(number, rule)
        caption = ["A rule holds where all the tests that lead to it do."]
        if findings is not None:
            caption.append("A thick arrow matters more.")
        if findings is not None and not findings.shown:
            caption.append("None of these rules is a finding.")
        if len(rules) > len(drawn):
            caption.append(f"The first {len(drawn)} of {len(rules):,} rules.")
        self.lines.append(dot.caption(" ".join(caption)))

    def _rule(self, number: int, rule: Finding | StepFinding) -> None:
        name, (condition, words) = f"r{number}", rule.description
        if isinstance(rule, StepFinding):
            answers = [unmarked(answer, "") for answer in rule.answers(2)]
            self.lines.append(dot.node(name, [f"Rule {number}", *answers], dot.PLAIN))
        else:
            self._effect(name, number, rule)
        if len(condition) > 1 or not condition[0]:
            box = self._box(words, self._names.capitalised(words))
            self.lines.append(f"{box} -> {name};")
            return
        by_path: dict[tuple[str, ...], list[Test]] = defaultdict(list)
        for test in condition[0]:
            path, rest = self._path(test)
            by_path[path].append(rest)
        for path, tests in by_path.items():
            clause = say((tuple(tests),), self._names).removeprefix(f"{path[-1]} ")
            if rule.is_approximate:
                clause = f"roughly, {clause}"
            if (path, clause) not in self._boxes:
                box = self._box((path, clause), clause, _TEST_STYLE)
                self.lines.append(f"{self._end_of(path)} -> {box} [arrowhead=none];")
            self.lines.append(f"{self._boxes[path, clause]} -> {name};")

    def _effect(self, name: str, number: int, rule: Finding) -> None:
        if len(rule.values) > 1:
            title = f"Odds of {self._names.label(rule.label)}"
            size = odds_words(rule.effect).replace("multiplied by", "\u00d7")
            size = size.replace("divided by", "\u00f7")
        else:
            title, is_duration = "Prediction", self._explainer.evidence.question.is_duration
            size = rough_amount(abs(rule.effect), is_duration)
            size = ("+ " if rule.effect > 0 else "\u2212 ") + size
        colours = dot.RAISES if rule.effect > 0 else dot.LOWERS
        answer = self._box(("answer", title), title, ", penwidth=2, margin=0.25")
        width = 1 + (_THICKEST - 1) * rule.importance / self._greatest
        self.lines += [
            dot.node(name, [f"Rule {number}", size], colours),
            f'{name} -> {answer} [color="{colours[1]}", penwidth={width:.1f}];',
        ]

    def _path(self, test: Test) -> tuple[tuple[str, ...], Test]:
        """The boxes that lead to a test, earliest first, and what they leave to be said."""
        if isinstance(test, Occurs):
            *earlier, last = test.occurrence.chain
            if (
                earlier
                and test.holds
                and all(step.is_plain and len(step.after) < 2 for step in earlier)
            ):
                steps = [
                    self._subject(step.events) + (f" \u00d7{step.times}" if step.times > 1 else "")
                    for step in earlier
                ]
                return (*steps, self._subject(last.events)), Occurs(replace(last, after=()))
            return (self._subject(last.events),), test
        if isinstance(test, Last):
            return (self._subject(test.events),), test
        if not isinstance(test, LatchTest):
            return (self._explainer.title(test.block),), test
        trigger = test.latch.set_by
        if column := trigger.subject(self._names):
            return (column,), test
        if trigger.previous is not None and not trigger.events:
            return (self._subject((trigger.previous,)),), test
        references = [self._subject((code,)) for code in trigger.reference]
        return (*references, self._subject(trigger.events)), test

    def _subject(self, events: Codes) -> str:
        is_any = len(events) in (0, len(self._names.events)) and len(events) != 1
        return "the case" if is_any else self._names.one_of(events)

    def _end_of(self, path: tuple[str, ...]) -> str:
        if path not in self._boxes:
            box = self._box(path, path[-1])
            if len(path) > 1:
                self.lines.append(f'{self._end_of(path[:-1])} -> {box} [label="then"];')
        return self._boxes[path]

    def _box(self, key: Hashable, title: str, style: str = "") -> str:
        if key not in self._boxes:
            self._boxes[key] = name = f"b{len(self._boxes)}"
            is_one_name = title.count(OPEN) == 1 and title[0] + title[-1] == OPEN + CLOSE
            text = unmarked(title, "") if is_one_name else dot.quoted(title)
            self.lines.append(dot.node(name, [text], dot.PLAIN, style))
        return self._boxes[key]
