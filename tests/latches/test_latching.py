from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm import InputError
from latchhmm.data.events import Column, Events
from latchhmm.data.moments import Moments
from latchhmm.latches import prediction
from latchhmm.latches.latch import Latch
from latchhmm.latches.latching import Latches, RuleSet
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Event, Value, Wait
from tests.random_rules import SYMBOLS, random_events, random_model, rule_holds, steps_of


@pytest.mark.parametrize("seed", range(6))
def test_rules_hold_where_the_plain_reference_says(seed):
    rng = np.random.default_rng(seed)
    events, rules = random_events(rng, 25, unseen=0.1), random_model(rng, 120).rules
    for moments in Moments.at_every_step(events), Moments.at_end(events):
        later = replace(moments, now=np.nan_to_num(moments.now) + 3 * (seed % 2))
        expected = [
            [rule_holds(rule, steps_of(events, case, seen), now) for rule in rules]
            for case, seen, now in zip(later.case, later.seen, later.now, strict=True)
        ]
        assert 0.05 < np.mean(expected) < 0.95
        assert_array_equal(RuleSet(rules, len(SYMBOLS)).at(later), expected)
        # Alone, a rule's pass skips the events that it does not read.
        alone = [RuleSet([rule], len(SYMBOLS)).at(later)[:, 0] for rule in rules[:40]]
        assert_array_equal(np.transpose(alone), np.array(expected)[:, :40])


@pytest.mark.parametrize("events", [(), (1,)])
def test_an_event_that_both_clears_and_sets_a_count_leaves_it_set(events):
    latch = Latch(Event(events=events, previous=0), cleared_by=(1,))
    case = Events(("A", "B"), np.array([0, 1, 0, 1, 1], np.int32), np.array([0, 5]))
    held = Latches([latch], 2).at(Moments.at_every_step(case))
    assert held[:, 0].tolist() == [0, 1, 1, 1, 0]


def test_batches_do_not_change_a_prediction(monkeypatch):
    rng = np.random.default_rng(1)
    moments, model = Moments.at_every_step(random_events(rng)), random_model(rng)
    whole = prediction.predict(model, moments)
    monkeypatch.setattr(prediction, "_BATCH_CELLS", 100)
    assert len(list(prediction.features(model, moments))) > 5
    assert_allclose(prediction.predict(model, moments), whole)


def test_a_wait_equal_to_its_threshold_is_not_over_it_whatever_the_rounding():
    times = 1.7e9 + np.arange(2000) / 10
    events = Events(("A",), np.zeros(2000, np.int32), np.arange(0, 2001, 2), times)
    rules = [Rule((Test(Latch(Wait(), "last"), Comparison(how, 0.1)),)) for how in (">", ">=")]
    assert RuleSet(rules, 1).at(Moments.at_end(events)).mean(axis=0).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("trigger", "message"),
    [(Wait(), "tests times"), (Value(column="x"), "'x' holds text"), (Value(column="y"), "'y'")],
)
def test_data_without_what_a_rule_tests_is_refused(trigger, message):
    columns = {"x": Column(np.zeros(1), ("a",))}
    events = Events(("A",), np.zeros(1, np.int32), np.arange(2), None, columns)
    rule = Rule((Test(Latch(trigger, "last"), Comparison(">", 1)),))
    with pytest.raises(InputError, match=message):
        RuleSet([rule], 1).at(Moments.at_end(events))
