"""The greedy learner's fast paths, each beside a plain reference."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.control import Control
from latchhmm.data.events import encode
from latchhmm.data.moments import Examples, Moments
from latchhmm.data.question import Question
from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import RuleSet
from latchhmm.latches.learner import binning, neighbours, settings, strong, thresholds, weak
from latchhmm.latches.learner.binning import Binned
from latchhmm.latches.learner.candidates import Candidates
from latchhmm.latches.learner.conjunctions import Conjunction
from latchhmm.latches.learner.ensemble import Ensemble, Limits
from latchhmm.latches.learner.search import RuleSearch
from latchhmm.latches.learner.splitting import saving
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event
from latchhmm.workers import Workers
from tests.random_rules import SYMBOLS, random_events

CASES = Question(uses_time=True, uses_clock=True, uses_weekday=True)
STREAM = replace(CASES, judged="stream", is_forecast=True, horizon=5.0, look_back=8.0)


def ensemble_for(question, seed, n_classes=2):
    rng = np.random.default_rng(seed)
    moments = Moments.at_every_step(random_events(rng, 60))
    moments = replace(moments, now=moments.now + 0.5 * (question is STREAM))
    targets, weights = rng.integers(n_classes, size=len(moments)), np.ones(len(moments))
    examples = Examples(moments, targets, tuple(range(n_classes)), weights, moments.case, question)
    binned, latches = Binned(moments, question), Candidates(moments.events, question)
    binned.add([*latches.of_stage(), *latches.of_one_event(), *latches.of_neighbours(20)])
    binned.add([*latches.of_two_events(100), *latches.of_the_clock(), *latches.of_matches()])
    binned.add(
        [x for feature in binned.features[::9] for x in neighbours.near(feature.latch, latches)]
    )
    return Ensemble.empty(examples, binned, Limits(), weights / weights.sum()).on(
        1.0 * (rng.random(len(targets)) < 0.8)
    )


@pytest.mark.parametrize("question", [CASES, STREAM])
@pytest.mark.parametrize("seed", range(2))
def test_a_test_read_off_the_bins_holds_where_prediction_says(question, seed):
    ensemble = ensemble_for(question, seed)
    proposer = ensemble.proposer(0.1)
    scan = proposer.scan(Conjunction())
    terms = [term for k in scan.best(10_000) for term in scan.sides(k)]
    terms += [proposer.rounded(Conjunction(), term) for term in terms[::5]]
    assert len(terms) > 100
    holds = RuleSet([Rule((term.test,)) for term in terms], len(SYMBOLS)).at(
        proposer.binned.moments
    )
    assert_array_equal(holds.T, [term.holds for term in terms])
    if question is STREAM:  # Nothing older than the look-back may count.
        assert {term.test.latch.keeps for term in terms} == {"ago"}
        assert max(term.test.comparison.threshold for term in terms) <= STREAM.look_back


@pytest.mark.parametrize("question", [CASES, STREAM])
def test_every_neighbour_of_a_neighbour_has_a_meaning(question):
    binned = ensemble_for(question, 0).binned
    latches = Candidates(binned.moments.events, question)
    further = (x for one in binned.features[::7] for x in neighbours.near(one.latch, latches))
    assert {latch.flaw() for latch in further} == {None}


def test_a_fresh_search_copies_the_bins_that_it_would_have_made():
    examples = ensemble_for(CASES, 0).examples
    used, new = RuleSearch(examples, Control()), RuleSearch(examples, Control())
    used.add_latches(used.staged(1.0 * (examples.groups % 2)))
    fresh = used.afresh()
    for search in fresh, new:
        search.add_latches(search.staged(examples.weights))
    assert [one.latch for one in fresh.binned.features] == [
        one.latch for one in new.binned.features
    ]
    assert_array_equal(fresh.binned.bins[: len(new.binned)], new.binned.bins[: len(new.binned)])


def test_threads_that_share_the_cases_make_the_same_bins(monkeypatch):
    whole = ensemble_for(CASES, 0).binned
    monkeypatch.setattr(binning, "_TASK_EVENTS", 10)
    with Workers(3) as workers:
        shared = Binned(whole.moments, CASES, workers)
        shared.add(one.latch for one in whole.features)
    assert_array_equal(shared.bins[: len(shared)], whole.bins[: len(whole)])


def taught_by_three_events():
    """A and B each decide a little, and a C comes with either, so that it says most by itself."""
    has = np.random.default_rng(0).random((2000, 2)) < 0.3
    events = encode([["-", *compress("ABC", [a, b, a or b])] for a, b in has])
    examples = Examples.of_cases(events, np.arange(len(has)) % 2, (0, 1))
    search = RuleSearch(examples, Control())
    ensemble = search.empty(examples.weights, Limits(rules=2))
    search.binned.add(Latch(Event(events=(x,))) for x in range(len(events.symbols)))
    return search, ensemble.taught_by(replace(ensemble, scores=(has @ [1.5, 1.0] - 1)[None]))


def test_a_swap_drops_the_first_rule_where_two_others_do_better():
    def names(ensemble):
        latches = (term.test.latch for rule in ensemble.strong for term in rule.terms)
        return {search.examples.events.symbols[x] for latch in latches for x in latch.events}

    search, pupil = taught_by_three_events()
    symbols = search.examples.events.symbols
    rules = [
        Rule((Test(Latch(Event(events=(symbols.index(name),))), Comparison(">=", 1)),))
        for name in "CA"
    ]
    greedy = strong.with_best_of(pupil, search.conjunctions(rules))
    assert names(greedy) == {"A", "C"}
    assert names(strong.swapped(greedy, settings.TAUGHT_LEVEL, Control())) == {"A", "B"}


def test_a_rule_that_is_held_back_is_not_added_again():
    _, pupil = taught_by_three_events()
    scan = pupil.proposer(1.0).scan(Conjunction())
    rule, opposite = (Conjunction((term,)) for term in scan.sides(scan.best(1)[0]))
    held_back = pupil.inserted(0, rule, ridge=1000.0)
    assert strong.with_best_of(held_back, [rule, opposite]).strong == (rule,)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_scan_finds_the_best_of_all_splits(n_classes):
    ensemble = ensemble_for(CASES, 0, n_classes)
    proposer, binned = ensemble.proposer(0.0), ensemble.binned
    root = proposer.scan(Conjunction())
    parent = Conjunction((max(root.sides(root.best(1)[0]), key=lambda term: term.holds.sum()),))
    under = parent.holds & (ensemble.weights > 0)
    _, first, second = (part * under for part in ensemble.errors)

    def gain(part):
        share = (second @ part) / second.sum(axis=1)
        slope = first @ part - share * first.sum(axis=1)
        return saving(slope, (second @ part) * (1 - share), ensemble.damping).sum()

    for feature, bins, found in zip(binned.features, binned.bins, proposer.scan(parent).gains):  # noqa: B905
        used = np.unique(bins[under & (bins > 0)])
        parts = [bins >= b for b in used] + [(bins > 0) & (bins <= b) for b in used]
        if feature.names:  # Lists take categories in the order of their smoothed effects.
            parts = []
            for slope, curvature in zip(first, second, strict=True):
                excess = slope - curvature * slope.sum() / curvature.sum()
                effects = np.array(
                    [excess @ (bins == b) / (curvature @ (bins == b) + 5) for b in used]
                )
                for signed in effects, -effects:
                    order = used[np.argsort(-signed)[: np.count_nonzero(signed > 0)]]
                    parts += [np.isin(bins, order[: n + 1]) for n in range(len(order))]
        assert found == pytest.approx(max(map(gain, parts), default=0), rel=0.04, abs=1e-3)


def test_weak_weights_meet_the_conditions_of_the_lasso():
    level, ensemble = 0.3, ensemble_for(CASES, 1)
    ensemble = weak._descended(weak.grow(ensemble, level, Control()), level, 150)
    (bias, *weights), holds = ensemble.coefficients[:, 0], [one.holds for one in ensemble.weak]
    assert len(weights) > 10
    assert_allclose(ensemble.scores[0], bias + np.array(weights) @ holds, atol=1e-6)
    _, (first,), (second,) = ensemble.errors
    spread = (holds @ second) * (1 - holds @ second / second.sum())
    least_z = level * np.sqrt([2 * one.penalty for one in ensemble.weak])
    pull = np.sign(weights) * least_z * np.sqrt(spread + ensemble.damping)
    assert_allclose(-(holds @ first), pull + settings.WEAK_RIDGE * spread * weights, atol=0.01)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (480, 530, 500),
        (0.27, 0.33, 0.3),
        (7.33, 7.37, 7.35),
        (-2.4, -1.7, -2),
        (-0.1, 0.2, 0),
        (13, 13, 13),
    ],
)
def test_thresholds_are_round(low, high, expected):
    assert thresholds.round_numbers(np.array([low]), np.array([high])).tolist() == [expected]


def test_durations_are_round_in_human_units():
    low, high = np.array([[3400, 1100, 160_000, 44], [3700, 1250, 180_000, 46]])
    assert thresholds.round_durations(low, high).tolist() == [3600, 1200, 172_800, 45]


def test_a_taught_ensemble_has_the_slopes_of_its_teachers_probabilities():
    ensemble = ensemble_for(CASES, 0)
    teacher = replace(ensemble, scores=np.random.default_rng(0).normal(size=ensemble.scores.shape))
    taught = ensemble.taught_by(teacher)
    own, wanted = (1 / (1 + np.exp(-one.scores)) for one in (taught, teacher))
    assert_allclose(taught.errors.first, ensemble.weights * (own - wanted), atol=1e-12)
    assert own.mean() == pytest.approx(np.average(wanted[0], weights=ensemble.weights), abs=0.02)


def test_a_rule_that_lasts_a_case_says_less_than_one_that_comes_and_goes():
    ensemble, rng = ensemble_for(CASES, 0), np.random.default_rng(0)
    groups = ensemble.examples.groups
    examples = replace(
        ensemble.examples,
        targets=rng.integers(2, size=60)[groups],
        question=replace(CASES, judged="every step"),
    )
    ensemble = replace(ensemble, examples=examples).on(np.ones(len(groups)))
    columns = np.array([rng.random(60)[groups], rng.random(len(groups))]) < 0.5
    lasting, brief = ensemble.inflation(columns.astype(np.float32))
    assert lasting > 3
    assert brief == pytest.approx(1, rel=0.4)
