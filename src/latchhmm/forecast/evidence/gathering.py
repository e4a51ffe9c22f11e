"""Measuring a fit on held-out cases: its quality, and which of its rules hold up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.cohort import Cohort, in_parts
from latchhmm.forecast.evidence.contrast import dense
from latchhmm.forecast.evidence.holding import Selector, holding
from latchhmm.forecast.evidence.performance import Performance, added, losses
from latchhmm.forecast.evidence.rates import Contrast, Rate
from latchhmm.forecast.evidence.record import Counts, Evidence, StoredSurrogate, Support
from latchhmm.forecast.evidence.significance import holm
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
_BASELINE_LEVELS = 10  # tell apart moments of one stage that the baseline tells apart
_MOST_OVERLAP = 0.8  # of two printed rules, as Jaccard's index or as a correlation


class Measurement(NamedTuple):
    """Each part adds up over shards."""

    performance: Performance
    baseline: Performance
    gain: np.ndarray  # the loss saved over the baseline, and its variance
    rates: list[Rate]
    contrasts: dict[int, Contrast]  # of the findings that are tested
    together: np.ndarray  # (tested, tested): the cases that both pick


def gather(
    model: RuleModel,
    measured: RuleModel,
    baseline: RuleModel,
    n_proposed: int,
    trained: Examples,
    held_out: Examples | None,
    positive: list[int] | None,
    over_shards: Callable[[Callable[[Examples], Measurement]], Iterable[Measurement]] | None = None,
) -> Evidence:
    """The evidence for `model`, from the held-out examples or, with none, from those `trained` on.

    `measured` gives the quality, and `baseline` knows only the stage. Neither has seen `held_out`,
    and only what `model` shares with `measured`, its blocks and its first `n_proposed` rules, can
    be a finding. By default, every class but the commonest is positive. `over_shards` applies a
    function to all the held-out examples of a folder, in place of `held_out`.
    """
    evidence = _from_training(model, trained, positive)
    evidence.held_out = held_out is not None
    explainer = Explainer(model, evidence)
    findings = Findings(explainer).all
    is_proposed = [finding.rule is None or finding.rule < n_proposed for finding in findings]
    tested = [i for i, finding in enumerate(findings) if is_proposed[i] and finding.is_shown]
    selectors = [finding.selector for finding in findings]
    task = partial(_measure, (model, measured, baseline), selectors, tested, evidence.positive)
    parts = over_shards(task) if over_shards else map(task, in_parts(held_out or trained))
    total = reduce(lambda one, other: Measurement(*map(added, one, other)), parts)

    p_values = [
        total.contrasts[i].p_value(findings[i].raises, bool(trained.classes)) for i in tested
    ]
    holds_up = holm(np.array(p_values)) & evidence.held_out
    held_up = {i for i, passes in zip(tested, holds_up, strict=True) if passes}
    may_print = [
        (i in held_up or held_out is None) and _agrees(findings[i], total.rates[i]) for i in tested
    ]
    repeats = _repeats([findings[i] for i in tested], total, explainer.is_table)
    kept: list[int] = []
    for k in np.flatnonzero(may_print).tolist():
        kept += [k] * (not repeats[k, kept].any())
    printed = {tested[k] for k in kept}
    evidence.supports = [
        Support(one.features, one.label, rate, is_proposed[i], i in held_up, i in printed)
        for i, (one, rate) in enumerate(zip(selectors, total.rates, strict=True))
    ]
    evidence.quality, evidence.baseline = total.performance.to_json(), total.baseline.to_json()
    saved, variance = total.gain.tolist()
    evidence.advantage = saved / variance**0.5 if variance > 1e-12 else 0.0
    if (quality := total.performance.quality) is not None:
        bins = np.round(quality.calibration(evidence.positive), 6).tolist()
        evidence.calibration = list(zip(*bins, strict=True))
    return evidence


def _measure(
    models: tuple[RuleModel, RuleModel, RuleModel],
    selectors: list[Selector],
    tested: list[int],
    positive: list[int],
    examples: Examples,
) -> Measurement:
    cohort, holds = Cohort(examples), holding(models[0], selectors, examples.moments)
    answers, blind = (predict(model, examples.moments) for model in models[1:])
    saved = examples.weights * (losses(blind, examples) - losses(answers, examples))
    level = blind[:, positive].sum(axis=1)
    edges = np.quantile(level, np.arange(1, _BASELINE_LEVELS) / _BASELINE_LEVELS)
    strata = dense(cohort.stages * _BASELINE_LEVELS + np.searchsorted(edges, level))
    firsts = np.flatnonzero(np.diff(cohort.subjects, prepend=-1))
    picked = np.logical_or.reduceat(holds[tested], firsts, axis=1)
    return Measurement(
        Performance.of(cohort, answers, positive),
        Performance.of(cohort, blind),
        np.array([saved.sum(), cohort.groups.variance(saved)]),
        [Rate.of(cohort, row, one.label) for row, one in zip(holds, selectors, strict=True)],
        {i: Contrast.of(cohort, strata, holds[i], selectors[i].label) for i in tested},
        (picked * examples.weights[firsts]) @ picked.T,
    )


def _agrees(finding: Finding, rate: Rate) -> bool:
    """Whether its rate points the same way as its weight, and as it did in training."""
    low, high = rate.sample.interval
    if finding.explainer.evidence.question.has_stage and low <= rate.usual <= high:
        return False  # It matters only some time after it first holds, which is what is printed.
    return (rate.total - rate.usual * rate.cases) * (1 if finding.raises else -1) > 0 and (
        finding.explainer.is_table or (finding.effect > 0) == finding.raises
    )


def _repeats(tested: list[Finding], total: Measurement, is_table: bool) -> np.ndarray:
    """(tested, tested): whether two differ only in their thresholds, or pick nearly the same cases
    or, where rules add up, nearly the opposite ones."""
    both = total.together / total.performance.cases
    each = np.diag(both)
    jaccard = both / np.maximum(each + each[:, None] - both, 1e-12)
    spread = np.sqrt(np.maximum(each * (1 - each), 1e-12))
    correlation = (both - np.outer(each, each)) / np.outer(spread, spread)
    overlap = np.maximum(jaccard, correlation if is_table else abs(correlation))
    forms = [*map(_form, tested)]
    form = np.array([forms.index(one) for one in forms])
    return (overlap > _MOST_OVERLAP) | (form == form[:, None])


def _form(finding: Finding) -> object:
    """A rule's tests without their thresholds. "High raises" says the same as "low lowers"."""
    if finding.rule is None:
        return finding
    tests = finding.explainer.rules[finding.rule].tests
    sides = [test.holds != test.comparison.operator.startswith("<") for test in tests]
    sides = [sides[0] == finding.raises] if len(tests) == 1 else sides
    pairs = zip(tests, sides, strict=True)
    # In a forecast, each further occurrence is a later and surer warning.
    is_growing = finding.explainer.evidence.question.judged == "every step" and finding.raises
    counts = {t.comparison.threshold for t in tests if is_growing and t.latch.unit == "count"}
    return finding.label, counts, {(t.latch, t.comparison.among, side) for t, side in pairs}


def _from_training(model: RuleModel, trained: Examples, positive: list[int] | None) -> Evidence:
    """What ranks the rules, and puts graded ones into words."""
    n_classes = len(trained.classes)
    if positive is None and n_classes:
        commonest = np.bincount(trained.targets, trained.weights, n_classes).argmax()
        positive = [y for y in range(n_classes) if y != commonest]
    sample = _sample(trained, _MOST_TO_RANK_BY)
    evidence = Evidence(list(map(int, positive or [0])), trained.question)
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


def _counts(model: RuleModel, examples: Examples) -> Counts:
    cohort, n_columns = Cohort(examples), len(model.output_symbols)
    values = np.column_stack([cohort.values(y) for y in range(n_columns)])
    each = values if examples.classes else np.ones_like(values)
    columns = np.hstack([each, values - cohort.usual]) * examples.weights[:, None]
    sums = np.zeros((model.n_features, 2 * n_columns))
    for rows, found in features(model, examples.moments):
        sums += found.T @ columns[rows]
    by_feature, excess = np.hsplit(sums.round(6), 2)
    return Counts((examples.weights @ each).round(6).tolist(), by_feature.tolist(), excess.tolist())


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
    kinds = examples.targets if examples.classes else np.zeros(len(examples), np.int64)
    sizes = np.bincount(kinds)
    strides = sizes * len(sizes) // most + 1
    chosen = [np.flatnonzero(kinds == y)[::stride] for y, stride in enumerate(strides)]
    rows = np.sort(np.concatenate(chosen))
    return replace(examples.take(rows), weights=(examples.weights * strides[kinds])[rows])
