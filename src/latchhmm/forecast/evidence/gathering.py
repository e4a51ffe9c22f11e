"""What is known of a fit: its quality on held-out cases, and its rules' counts on all of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.alarms import Alarms
from latchhmm.forecast.evidence.cohort import Cohort, evenly_spaced, in_parts
from latchhmm.forecast.evidence.holding import Selector, holding, rates_of
from latchhmm.forecast.evidence.late import late_signs
from latchhmm.forecast.evidence.leaks import filled_columns
from latchhmm.forecast.evidence.performance import Performance, added, losses
from latchhmm.forecast.evidence.rates import Rate
from latchhmm.forecast.evidence.record import Evidence, FeatureCounts, StoredSurrogate, Support
from latchhmm.forecast.evidence.search import Finder
from latchhmm.forecast.evidence.trial import Subject, Trial, Verdict
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Finding, Findings
from latchhmm.latches.blocks.graph import StateGraph
from latchhmm.latches.blocks.matching import Matcher
from latchhmm.latches.blocks.surrogates import SurrogateSearch, tests_to_json
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import features, predict

_MOST_TO_RANK_BY = 20_000
_MOST_FOR_SURROGATES = 1000
_LEAST_FOR_SURROGATE = 0.002  # of the cases
_MOST_TRIED = 24  # of a model's own rules

OverParts = Callable[[Callable[[Examples], Any]], Iterable[Any]]
"""Applies a function to some examples, a few whole groups at a time."""


class Models(NamedTuple):
    final: RuleModel
    measured: RuleModel  # gives the quality, and has not seen the held-out cases
    baseline: RuleModel  # nor has this, which knows only the stage
    n_proposed: int  # the first rules of `final`, which alone may be findings


class _Measurement(NamedTuple):
    """Each part adds up over shards."""

    performance: Performance
    baseline: Performance
    gain: np.ndarray  # the loss saved over the baseline, and its variance


class _Tested(NamedTuple):
    verdict: Verdict
    is_admitted: bool


def gather_evidence(
    models: Models,
    finder: Finder,
    trained: Examples,
    held_out: Examples | None,
    over_held_out: OverParts | None = None,
    over_all: OverParts | None = None,
) -> Evidence:
    """With no examples `held_out`, the quality is that on those `trained` on. For a folder, the
    two functions stand in for `held_out` and for `finder.examples`."""
    model = models.final
    evidence = _from_training(model, trained, finder.positive)
    evidence.held_out = held_out is not None
    evidence.filled = filled_columns(finder.examples.events, model.columns)
    evidence.late = late_signs(finder.examples)
    _add_supports(evidence, models, finder, over_all or _in_memory(finder.examples))

    over_held_out = over_held_out or _in_memory(held_out or trained)
    typical = None
    if trained.classes and trained.question.has_stage:
        typical = _counts(models.measured, _sample(trained, _MOST_TO_RANK_BY)).typical
    parts = over_held_out(partial(_measure, models, typical, evidence.positive))
    total = reduce(lambda one, other: _Measurement(*map(added, one, other)), parts)
    evidence.quality = total.performance.to_json()
    evidence.baseline = total.baseline.to_json()
    saved, variance = total.gain.tolist()
    evidence.advantage = saved / variance**0.5 if variance > 1e-12 else 0.0
    if (quality := total.performance.quality) is not None:
        bins = np.round(quality.calibration(evidence.positive), 6).tolist()
        evidence.calibration = list(zip(*bins, strict=True))
    return evidence


def _in_memory(examples: Examples) -> OverParts:
    return lambda task: map(task, in_parts(examples))


def _measure(
    models: Models, typical: np.ndarray | None, positive: list[int], examples: Examples
) -> _Measurement:
    cohort = Cohort(examples)
    answers = predict(models.measured, examples.moments)
    blind = predict(models.baseline, examples.moments)
    saved = examples.weights * (losses(blind, examples) - losses(answers, examples))
    alarms = Alarms.of(models.measured, typical, examples, positive, is_part=True)
    return _Measurement(
        replace(Performance.of(cohort, answers, by_prefix=True), alarms=alarms),
        Performance.of(cohort, blind),
        np.array([saved.sum(), cohort.groups.variance(saved)]),
    )


def _add_supports(evidence: Evidence, models: Models, finder: Finder, over_all: OverParts) -> None:
    model = models.final
    explainer = Explainer(model, evidence)
    findings = Findings(explainer).all
    tested = _tested(models, findings, finder)
    for finding, (verdict, _) in tested.items():
        finding.label = verdict.label
    selectors = [finding.selector._replace(is_claimed=finding in tested) for finding in findings]
    evidence.counted, rates = reduce(added, over_all(partial(_count, model, selectors)))
    places = {finding: place for place, finding in enumerate(tested)}
    evidence.supports = []
    for finding, selector, rate in zip(findings, selectors, rates, strict=True):
        support = Support(selector.features, selector.label, rate)
        if finding in tested:
            verdict, is_admitted = tested[finding]
            # The more cases a rule has, the more of its luck lies in the others.
            is_once = not evidence.question.has_stage
            rest = 1 - rate.cases / evidence.n_cases if is_once else 1.0
            rate.luck = verdict.luck * max(rest, 0.0) ** 0.5
            support.held_up = verdict.holds_up
            support.is_proposed = verdict.holds_up or explainer.is_table
            support.is_finding = is_admitted and _shows(rate, verdict, evidence)
            support.place = 0 if explainer.is_table else places[finding]
        evidence.supports.append(support)


def _tested(models: Models, findings: list[Finding], finder: Finder) -> dict[Finding, _Tested]:
    """In the order of their tests. The search's verdicts stand, unless a block goes before them."""
    model = models.final
    by_rule = {model.rules[one.rule]: one for one in findings if one.rule is not None}
    states = [one for one in findings if one.rule is None and not one.is_ordinary]
    rules = [rule for rule in model.rules[: models.n_proposed] if not by_rule[rule].is_stage]
    if not finder.has_room:
        rules = sorted(rules, key=lambda rule: -by_rule[rule].gain)[:_MOST_TRIED]
    elif not states and list(verdicts := finder.verdicts or {}) == rules:
        return {by_rule[rule]: _Tested(verdicts[rule], True) for rule in rules}
    if not states and not rules:
        return {}

    trial, tested = Trial(finder.examples, finder.positive), {}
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


def _n_named(model: RuleModel, finding: Finding) -> int:
    """The events that a block's state depends on, as it is printed."""
    if finding.surrogate is not None:
        steps = [step for test in finding.surrogate.tests for step in test.occurrence.chain]
        return sum(len(step.events) for step in steps)
    return len(model.blocks[finding.block].inputs)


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


def _from_training(model: RuleModel, trained: Examples, positive: list[int]) -> Evidence:
    """What ranks the rules, and puts graded ones into words."""
    sample = _sample(trained, _MOST_TO_RANK_BY)
    evidence = Evidence(positive, trained.question)
    evidence.trained = _counts(model, sample)
    if not model.is_crisp:
        few = _sample(sample, _MOST_FOR_SURROGATES)
        sample = few if trained.question.has_stage else sample  # Prefixes are many and long.
        known = sample.moments.prefixes().recode(model.input_symbols)
        weights = np.repeat(sample.weights / sample.weights.sum(), known.lengths)
        rates = np.bincount(known.codes + 1, weights, len(model.input_symbols) + 1)[1:].round(6)
        evidence.per_case = rates.tolist()
        evidence.stored_surrogates = dict(_surrogates(model, few, rates))
    return evidence


def _counts(model: RuleModel, examples: Examples) -> FeatureCounts:
    cohort, n_columns = Cohort(examples), len(model.output_symbols)
    values = np.column_stack([cohort.values(y) for y in range(n_columns)])
    each = values if examples.classes else np.ones_like(values)
    columns = np.hstack([each, values - cohort.usual]) * examples.weights[:, None]
    sums = np.zeros((model.n_features, 2 * n_columns))
    for rows, found in features(model, examples.moments):
        sums += found.T @ columns[rows]
    by_feature, excess = np.hsplit(sums.round(6), 2)
    return FeatureCounts(
        (examples.weights @ each).round(6).tolist(), by_feature.tolist(), excess.tolist()
    )


def _surrogates(
    model: RuleModel, sample: Examples, rates: np.ndarray
) -> Iterator[tuple[str, StoredSurrogate]]:
    states = np.concatenate([batch for _, batch in features(model, sample.moments)])
    matcher = Matcher(sample.moments.prefixes().recode(model.input_symbols))
    for block, first in zip(model.blocks, model.first_state.tolist(), strict=False):
        graph = (
            None if block.is_crisp else StateGraph.of(block, range(block.structure.n_states), rates)
        )
        if graph is None or graph.automaton is not None or not any(graph.edges):
            continue
        search = SurrogateSearch(graph, matcher, sample.weights)
        for node, (state,) in enumerate(graph.members):
            target = states[:, first + state]
            if np.average(target, weights=sample.weights) >= _LEAST_FOR_SURROGATE:
                tests, likeness = search.surrogate(node, target)
                surrogate = StoredSurrogate(tests_to_json(tests), round(max(likeness, 0.0), 3))
                yield str(first + state), surrogate


def _sample(examples: Examples, most: int) -> Examples:
    """Evenly spaced moments of each class, weighted to stand for all."""
    if len(examples) <= most:
        return examples
    rows, factors = evenly_spaced(examples, most)
    return replace(examples.take(rows), weights=examples.weights[rows] * factors)
