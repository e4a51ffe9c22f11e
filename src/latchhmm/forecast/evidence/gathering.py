"""What is known of a fit: its quality on held-out cases, and its rules' counts on all of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import call
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.forecast.evidence.alarms import Alarms
from latchhmm.forecast.evidence.cohort import Cohort, OverParts, in_parts, weighted_sample
from latchhmm.forecast.evidence.holding import Selector, unexplained
from latchhmm.forecast.evidence.late import late_signs
from latchhmm.forecast.evidence.leaks import filled_columns
from latchhmm.forecast.evidence.performance import Performance, added, losses
from latchhmm.forecast.evidence.record import Evidence, FeatureCounts, StoredSurrogate
from latchhmm.forecast.evidence.search import Finder
from latchhmm.forecast.evidence.supports import add_supports
from latchhmm.latches.blocks.graph import StateGraph
from latchhmm.latches.blocks.matching import Matcher
from latchhmm.latches.blocks.surrogates import SurrogateSearch, tests_to_json
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import features, predict
from latchhmm.workers import SERIAL, Workers

_MOST_TO_RANK_BY = 20_000
_MOST_TO_ACCOUNT_FOR = 2000
_MOST_FOR_SURROGATES = 1000
_LEAST_FOR_SURROGATE = 0.002  # of the cases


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


def gather_evidence(
    models: Models,
    finder: Finder,
    trained: Examples,
    held_out: Examples | None,
    over_held_out: OverParts | None = None,
    over_all: OverParts | None = None,
    workers: Workers = SERIAL,
) -> Evidence:
    """With no examples `held_out`, the quality is that on those `trained` on. For a folder, the
    two functions stand in for `held_out` and for `finder.examples`."""
    over_all = over_all or _in_memory(finder.examples)
    over_held_out = over_held_out or _in_memory(held_out or trained)
    tasks: list[Callable[[], Any]] = [
        partial(_of_rules, models, finder, trained, over_all),
        partial(_measured, models, finder.positive, trained, over_held_out),
    ]
    evidence, total = workers.map(call, tasks)
    evidence.held_out = held_out is not None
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


def _of_rules(models: Models, finder: Finder, trained: Examples, over_all: OverParts) -> Evidence:
    model = models.final
    evidence = _from_training(model, trained, finder.positive)
    evidence.filled = filled_columns(finder.examples.events, model.columns)
    evidence.late = late_signs(finder.examples)
    if shown := add_supports(evidence, model, models.n_proposed, finder, over_all):
        evidence.accounted = _accounted(models, shown, trained)
    return evidence


def _measured(
    models: Models, positive: list[int], trained: Examples, over_held_out: OverParts
) -> _Measurement:
    typical = None
    if trained.classes and trained.question.has_stage:
        typical = _counts(models.measured, weighted_sample(trained, _MOST_TO_RANK_BY)).typical
    parts = over_held_out(partial(_measure, models, typical, positive))
    return reduce(lambda one, other: _Measurement(*map(added, one, other)), parts)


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


def _accounted(models: Models, findings: list[Selector], trained: Examples) -> float:
    """The share of what the model adds to the baseline's answers that the findings alone tell."""
    sample = weighted_sample(trained, _MOST_TO_ACCOUNT_FOR)
    effects = predict(models.final, sample.moments) - predict(models.baseline, sample.moments)
    return round(1 - unexplained(models.final, findings, sample, effects), 2)


def _from_training(model: RuleModel, trained: Examples, positive: list[int]) -> Evidence:
    """What ranks the rules, and puts graded ones into words."""
    sample = weighted_sample(trained, _MOST_TO_RANK_BY)
    evidence = Evidence(positive, trained.question)
    evidence.trained = _counts(model, sample)
    if not model.is_crisp:
        few = weighted_sample(sample, _MOST_FOR_SURROGATES)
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
