"""Which of a model's rules are findings, in what order, and each rule's counts on all the cases."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.cohort import Cohort, OverParts, weighted_sample
from latchhmm.forecast.evidence.holding import Selector, holding, rates_of, unexplained
from latchhmm.forecast.evidence.performance import added
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.record import Evidence, Support
from latchhmm.forecast.evidence.search import Finder
from latchhmm.forecast.evidence.trial import Subject, Trial, Verdict
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.latches.language.conditions import Occurs
from latchhmm.latches.model import RuleModel

_MOST_TRIED = 24  # of a model's own rules
_MOST_COMPARED = 20_000  # moments
_CLEARLY_LESS = 0.9


class _Tested(NamedTuple):
    verdict: Verdict
    is_admitted: bool


def add_supports(
    evidence: Evidence, model: RuleModel, n_proposed: int, finder: Finder, over_all: OverParts
) -> list[Selector]:
    """Gives the findings. Only a block's states and the first `n_proposed` rules may be those."""
    explainer = Explainer(model, evidence)
    findings = Findings(explainer).all
    tested = _tested(model, n_proposed, findings, finder)
    for finding, (verdict, _) in tested.items():
        finding.label = verdict.label
    selectors = [finding.selector._replace(is_claimed=finding in tested) for finding in findings]
    evidence.counted, rates = reduce(added, over_all(partial(_count, model, selectors)))
    evidence.supports = []
    for finding, selector, rate in zip(findings, selectors, rates, strict=True):
        support = Support(selector.features, selector.label, rate)
        if finding in tested:
            verdict, is_admitted = tested[finding]
            # The more cases a rule has, the more of its luck lies in the others.
            rate.luck = verdict.luck * _share_of_others(rate, evidence) ** 0.5
            support.held_up = verdict.holds_up
            support.is_proposed = verdict.holds_up or explainer.is_table
            support.is_finding = is_admitted and _shows(rate, verdict, evidence)
        evidence.supports.append(support)
    if not explainer.is_table:
        shown = [support for support in evidence.supports if support.is_finding]
        for place, support in enumerate(sorted(shown, key=partial(_order, evidence))):
            support.place = place
    pairs = zip(selectors, evidence.supports, strict=True)
    return [selector for selector, support in pairs if support.is_finding]


def _order(evidence: Evidence, support: Support) -> tuple[bool, float]:
    """By the variance that its printed figures explain. A forecast's warnings come first."""
    rate = support.rate
    gap = (rate.share or 0.0) - rate.usual
    is_reassuring = evidence.question.has_stage and rate.squares is None and gap < 0
    return is_reassuring, -rate.cases * gap**2 / max(_share_of_others(rate, evidence), 1e-9)


def _share_of_others(rate: Rate, evidence: Evidence) -> float:
    """Of the cases that a rule's are compared with, those in which it does not hold."""
    return 1.0 if evidence.question.has_stage else max(1 - rate.cases / evidence.n_cases, 0.0)


def _tested(
    model: RuleModel, n_proposed: int, findings: list[Finding], finder: Finder
) -> dict[Finding, _Tested]:
    """In the order of their tests. The search's verdicts stand, unless a block goes before them."""
    by_rule = {model.rules[one.rule]: one for one in findings if one.rule is not None}
    states = [one for one in findings if one.rule is None and not one.is_ordinary]
    rules = [rule for rule in model.rules[:n_proposed] if not by_rule[rule].is_stage]
    if not finder.has_room:
        rules = sorted(rules, key=lambda rule: -by_rule[rule].gain)[:_MOST_TRIED]
    elif list(verdicts := finder.verdicts or {}) == rules:
        found = {by_rule[rule]: _Tested(verdicts[rule], True) for rule in rules}
        if not states or not _tell_more(model, states, list(found), finder.examples):
            return found
    if not states and not rules:
        return {}

    trial, tested = Trial(finder.examples, finder.labels), {}
    selectors = [one.selector for one in states]
    for one, holds in zip(states, holding(model, selectors, trial.examples.moments), strict=True):
        share = trial.multiplicity.of_states(_n_named(model, one), len(states))
        verdict = trial.judge(Subject(holds, share), one.label)
        # The states of a table exclude one another, so each is set against all the others.
        is_admitted = verdict.holds_up and (
            one.explainer.is_table or trial.admits(None, holds, verdict)
        )
        tested[one] = _Tested(verdict, is_admitted)
    for rule, subject in zip(rules, trial.subjects(rules), strict=True):
        verdict = trial.judge(subject)
        is_admitted = verdict.holds_up and trial.admits(rule, subject.holds, verdict)
        tested[by_rule[rule]] = _Tested(verdict, is_admitted)
    return tested


def _tell_more(
    model: RuleModel, states: list[Finding], rules: list[Finding], examples: Examples
) -> bool:
    """Whether a block's states leave clearly less of the outcome unexplained than the rules do. If
    not, the rules are better findings: they are shorter, and the same on every seed."""
    if not rules:
        return True
    cohort = Cohort(weighted_sample(examples, _MOST_COMPARED))
    values = np.column_stack([cohort.values(y) for y in range(len(model.output_symbols))])
    by_states, by_rules = (
        unexplained(model, [one.selector for one in some], cohort.examples, values - cohort.usual)
        for some in (states, rules)
    )
    return by_states < _CLEARLY_LESS * by_rules


def _n_named(model: RuleModel, finding: Finding) -> int:
    """The events that a block's state depends on, as it is printed."""
    tests = [test for alternative in finding.description[0] for test in alternative]
    occurrences = [test.occurrence for test in tests if isinstance(test, Occurs)]
    if len(occurrences) < len(tests):
        return len(model.blocks[finding.block].inputs)
    named: set[int] = set()
    while occurrences:
        one = occurrences.pop()
        named.update(one.events, one.unless, one.previous)
        occurrences += [*one.after, *one.before]
    return len(named)


def _count(model: RuleModel, selectors: list[Selector], examples: Examples) -> list[Any]:
    """The cases, and each selector's rate."""
    cohort = Cohort(examples)
    return [cohort.n_subjects, rates_of(model, selectors, cohort)]


def _shows(rate: Rate, verdict: Verdict, evidence: Evidence) -> bool:
    """Whether the rate that is printed bears the test out. A forecast's rule may matter only some
    time after it first holds, which is when it is counted."""
    if rate.share is None:
        return False
    low, high = rate.sample.interval if evidence.question.has_stage else (rate.share, rate.share)
    return low > rate.usual if verdict.contrast.z > 0 else high < rate.usual
