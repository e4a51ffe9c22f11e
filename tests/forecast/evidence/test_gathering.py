from dataclasses import replace

import numpy as np
import pytest

from latchhmm.data.moments import Examples
from latchhmm.data.question import Question
from latchhmm.forecast.evidence.cohort import Cohort
from latchhmm.forecast.evidence.performance import Performance
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from tests.forecast.evidence.studies import (
    CLASSES,
    SYMBOLS,
    events_of,
    evidence_of,
    forecast,
    has,
    model_of,
    occurs,
    whole_cases,
)
from tests.forecast.explain import models


def rules_of(model, *arguments, **options):
    return Rules(Explainer(model, evidence_of(model, *arguments, **options).to_json()))


def findings(rules):
    return [rule.condition for rule in rules if rule.to_json()["finding"]]


def halves(seed, n, risk, chances=None):
    rng = np.random.default_rng(seed)
    return [whole_cases(rng, n, risk, chances) for _ in range(2)]


def by_a(events):
    return 0.1 + 0.6 * has(events, "A")


def test_only_what_holds_up_is_printed_and_every_rule_is_kept():
    model = model_of([occurs("B"), occurs("A")], [3, 2])
    rules = rules_of(model, *halves(0, 400, by_a))
    assert findings(rules) == ["`A` occurs"]
    assert [rule["held_up"] for rule in rules.to_json()["rules"]] == [True, False]
    assert "`B`" not in str(rules)
    assert "odds" not in rules[0].consequence
    assert "nothing is claimed:\n2. `B` occurs:\n   the odds of fraud multiplied" in rules.text(
        None
    )


def test_a_weak_rule_is_no_finding_but_its_event_is_a_driver():
    rules = rules_of(model_of([occurs("A")], [2]), *halves(0, 400, by_a), n_proposed=0)
    assert str(rules).startswith("No finding: no single rule held up")
    assert "does better on held-out cases" in str(rules)
    assert "100%  `A`" in str(rules)


def test_of_two_rules_that_pick_nearly_the_same_cases_one_is_printed():
    chances = [0.2, 0.005, 0.2, 0.2, 0.2, 0.195]
    model = model_of([occurs("A"), occurs("A", "B")], [2, 0.5])
    rules = rules_of(model, *halves(0, 600, by_a, chances))
    assert findings(rules) == ["`A` occurs"]


def test_one_threshold_of_a_latch_is_printed_with_the_rate_in_the_other_cases():
    def by_count(events):
        return np.array([0.05, 0.4, 0.9, 0.9, 0.9])[[case.count("A") for case in events]]

    trained, held_out = halves(0, 600, by_count)
    rules = rules_of(model_of([occurs("A"), occurs("A", times=2)], [2, 2]), trained, held_out)
    assert [rule["held_up"] for rule in rules.to_json()["rules"]] == [True, True]
    assert findings(rules) == ["`A` occurs"]
    others = trained.targets[~has(trained.events, "A")]
    assert f"All other cases: fraud in {others.mean():.1%} of {len(others)} cases" in str(rules)


def test_with_no_case_held_out_a_rule_is_tested_all_the_same():
    model = model_of([occurs("A")], [2])
    assert findings(rules_of(model, halves(0, 90, by_a)[0], None)) == ["`A` occurs"]
    assert findings(rules_of(model, halves(0, 20, by_a)[0], None)) == []


def n_fooled(examples_for, rules, n_seeds):
    """The same noise trains and is held out, so every rule points the way that it is tested."""
    model = model_of(rules, np.ones(len(rules)))
    found = (
        evidence_of(model, *[examples_for(np.random.default_rng(s))] * 2) for s in range(n_seeds)
    )
    return sum(any(support.held_up for support in one.supports) for one in found)


COUNTS = [occurs(name, times=times) for name in SYMBOLS for times in (1, 2, 3)]


def test_rare_rules_and_a_rare_class_hold_up_no_more_often_than_they_should():
    assert n_fooled(lambda rng: whole_cases(rng, 300, lambda _: 0.03), COUNTS, 60) <= 2


def test_copies_in_one_group_count_once():
    def copied(rng):
        cases, rows = whole_cases(rng, 60, lambda _: 0.5), np.repeat(np.arange(60), 8)
        events = replace(cases.events.take(rows), times=None)  # Equal starts would be a spell.
        return replace(cases.of_cases(events, cases.targets[rows], CLASSES), groups=rows)

    assert n_fooled(copied, COUNTS, 20) <= 1
    assert n_fooled(lambda rng: replace(copied(rng), groups=np.arange(480)), COUNTS, 10) >= 8


def long_cases_go_well(rng):
    lengths = rng.integers(1, 25, 500)
    return forecast(events_of(rng, lengths), rng.random(500) < np.where(lengths < 10, 0.8, 0.1))


def test_a_rule_that_only_stands_in_for_the_stage_does_not_hold_up():
    assert n_fooled(long_cases_go_well, COUNTS, 20) <= 1


def test_a_forecast_is_counted_when_its_rule_first_holds():
    rng = np.random.default_rng(0)
    events = events_of(rng, rng.integers(1, 8, 2000))
    is_outcome = rng.random(2000) < by_a(events)
    examples = forecast(events, is_outcome)
    model = model_of([occurs(times=3), occurs("A")], [0.5, 2])
    rules = rules_of(model, examples, examples)
    first, stage = rules.to_json()["rules"]
    cases = [
        (case.index("A"), len(case), y)
        for case, y in zip(events, is_outcome, strict=True)
        if "A" in case
    ]
    step, length, truth = np.array(cases).T
    at_stage = [is_outcome[events.lengths > k].mean() for k in step]
    assert (first["cases"], first["share"]) == (len(cases), pytest.approx(truth.mean()))
    assert first["overall"] == pytest.approx(np.mean(at_stage))
    assert first["seconds_ahead"] == 60 * np.median((length - step)[truth == 1])
    assert "at that stage), typically 3 minutes ahead" in str(rules)
    assert (stage["stage"], stage["finding"]) == (True, False)


def test_a_forecast_s_table_speaks_of_the_states_that_cases_enter():
    rng = np.random.default_rng(0)
    events = events_of(rng, rng.integers(8, 20, 1500))
    is_early = np.array(["A" in case[:4] for case in events])
    examples = forecast(events, rng.random(1500) < 0.6 - 0.55 * is_early)
    model = models.table(models.latch("A"), lambda values: 0.6 - 0.4 * values[0])
    found = rules_of(model, examples, examples, baseline=model_of([], []))
    assert findings(found) == ["`A` occurs"]


def test_the_headline_auc_compares_cases_at_the_same_stage():
    examples = long_cases_go_well(np.random.default_rng(0))
    seen, truth = examples.moments.seen, examples.targets == 1
    risk = np.round(0.8 - 0.02 * seen + np.random.default_rng(1).normal(0.03 * truth, 0.05), 2)
    figures = Performance.of(Cohort(examples), np.column_stack([1 - risk, risk])).to_json()
    wins = pairs = 0
    for stage in np.unique(stages := Cohort(examples).stages):
        assert len(set(seen[stages == stage])) == 1 or seen[stages == stage].min() >= 20
        gaps = risk[truth & (stages == stage), None] - risk[~truth & (stages == stage)]
        wins += ((gaps > 0).sum() + (gaps == 0).sum() / 2) / (stages == stage).sum()
        pairs += gaps.size / (stages == stage).sum()
    assert figures["auc"] == pytest.approx(wins / pairs)
    assert figures["pooled_auc"] > figures["auc"] + 0.02
    assert (figures["cases"], figures["moments"]) == (500, len(examples))


def test_a_number_has_rules_that_add_and_errors_for_figures():
    rng = np.random.default_rng(0)
    events = events_of(rng, np.full(400, 4))
    days = 2 + 6 * has(events, "A") + rng.normal(size=400)
    examples = replace(
        Examples.of_cases(events, 86400 * days, ()), question=Question(is_duration=True)
    )
    model = model_of([occurs("B"), occurs("A")], [100, 6 * 86400], 2 * 86400, ())
    rules, quality = (
        rules_of(model, examples, examples),
        evidence_of(model, examples, examples).quality,
    )
    assert findings(rules) == ["`A` occurs"]
    assert rules[0].consequence.startswith("adds 6 days")
    assert rules[0].to_json()["share"] == pytest.approx(86400 * days[has(events, "A")].mean())
    assert quality["mae"] == pytest.approx(
        86400 * abs(days - 2 - 6 * has(events, "A")).mean(), 0.01
    )
    assert quality["rmse"] == pytest.approx(86400, 0.1)
