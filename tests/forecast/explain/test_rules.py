import json
import re

import numpy as np
import pytest

from examples.apply_rules import holding, probabilities
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.outputs import TableOutput
from latchhmm.hmm.structure import Component, Structure
from latchhmm.latches.model import RuleModel
from tests.forecast.explain import models
from tests.forecast.explain.models import additive, block, latch, table


def rules_of(model, evidence=None, names=None):
    return Rules(Explainer(model, evidence, names))


def risky_condition(model):
    rules = rules_of(model)
    return max(rules, key=lambda rule: rule.to_json()["probabilities"][1]).condition


def assert_json_predicts(model, rng, evidence=None):
    stated = json.loads(json.dumps(rules_of(model, evidence).to_json()))
    X = models.sequences(rng, 150, (*models.EVENTS, "unseen"))
    assert stated["exact"]
    np.testing.assert_allclose([probabilities(stated, x) for x in X], models.predicted(model, X))
    if stated["combine"] == "pick" and stated["rules"]:
        assert {len(holding(stated, x)) for x in X} == {1}


@pytest.mark.parametrize(
    "structure",
    [
        Structure.latches(3, 3),
        Structure.latches(2, 2, 2),
        Structure.latches(3, 3, 3),
        Structure.latches(5),
        Structure.of(Component("soft", 3)),
        Structure.of(Component("latch", 2), Component("free", 2)),
    ],
    ids=str,
)
def test_json_rules_alone_predict_as_an_exact_block_does(structure):
    rng = np.random.default_rng(0)
    for density in 0.1, 0.15, 0.2, 0.3, 0.3, 0.5:
        assert_json_predicts(models.random_exact(rng, structure, density), rng)


@pytest.mark.parametrize("seed", range(8))
def test_json_rules_alone_predict_as_gated_latches_do(seed):
    rng = np.random.default_rng(seed)
    model = models.random_grown(rng, 25)
    assert_json_predicts(model, rng, models.measured(model, 200) if seed % 2 else None)


def independent(*events):
    structure = Structure.latches(*[2] * len(events))
    return block(structure, lambda _, event: [int(event in on) for on in events])


def chained(*events):
    def step(values, event):
        return [int(event == on and (i == 0 or values[i - 1])) for i, on in enumerate(events)]

    return block(Structure.latches(*[2] * len(events)), step)


RACE = block(Structure.latches(3), lambda _, event: [{"A": 1, "B": 2}.get(event, 0)])
RESET = block(models.free(2), lambda values, event: [{"A": 1, "B": 0}.get(event, values[0])])
PARITY = block(models.free(2), lambda values, event: [values[0] ^ (event == "A")])


@pytest.mark.parametrize(
    ("one", "risk", "words"),
    [
        (independent("A"), all, "`A` occurs"),
        (independent("AB"), all, "`A` or `B` occurs"),
        (independent("A"), lambda v: not v[0], "`A` never occurs"),
        (independent("A", "B"), any, "`A` or `B` occurs"),
        (independent("A", "B", "C"), all, "`A` occurs, and `B` occurs, and `C` occurs"),
        (independent("A", "B"), lambda v: v == (1, 0), "`A` occurs, and `B` never occurs"),
        (
            independent("A", "B"),
            lambda v: v[0] != v[1],
            "`A` occurs, and `B` never occurs; or `B` occurs, and `A` never occurs",
        ),
        (RACE, lambda v: v[0] == 1, "`A` comes before any `B`"),
        (RACE, lambda v: v[0] != 1, "`A` never occurs without `B` earlier"),
        (chained("A", "B"), all, "After the first `A`, `B` occurs"),
        (chained("A", "B"), lambda v: v == (1, 0), "`A` occurs, and no `B` follows"),
        (chained("A", "B"), lambda v: not v[1], "`B` never occurs after the first `A`"),
        (chained("A", "B", "C"), all, "After the first `A` and then `B`, `C` occurs"),
        (chained("A", "A", "A"), all, "`A` occurs at least 3 times"),
        (chained("A", "A", "A"), lambda v: not all(v), "`A` occurs at most twice"),
        (chained("A", "A", "A"), lambda v: sum(v) == 2, "`A` occurs exactly twice"),
        (chained("A", "A", "B"), all, "After the second `A`, `B` occurs"),
        (RESET, all, "`A` occurs with no `B` after it"),
        (PARITY, all, "The model is in state 1, as after `A`"),
    ],
)
def test_an_exact_block_is_told_by_its_behaviour(one, risk, words):
    assert risky_condition(table(one, risk)) == words


def test_grown_latches_are_told_with_their_gates():
    blocks = [
        models.last_event("D"),
        latch("A"),
        latch("C", (1, 1)),
        latch("B", (1, 1), (2, 0)),
        latch("A", (1, 1)),
        latch("A", (4, 1)),
        latch("E", (0, 1)),
        latch("F", (2, 0)),
    ]
    rules = rules_of(additive(blocks, [1, 0, 0, 5, 0, 4, 3, -2]))
    assert [rule.condition for rule in rules] == [
        "After the first `A`, `B` comes before any `C`",
        "`A` occurs at least 3 times",
        "`E` directly follows `D`",
        "`F` comes before any `C` that comes after the first `A`",
        "The last event is `D`",
    ]
    assert rules[3].consequence == "the odds of fraud divided by 7.4"


def test_support_is_counted_on_all_the_cases():
    model = models.race_after_trigger()
    cases = models.sampled(model, 700, seed=5)
    rules = rules_of(model, models.evidence(model, cases, cases.take(np.arange(140)), None))
    covered = np.array([bool(re.match("[^A]*A[^BC]*B", "".join(x))) for x in cases.events])
    first, share = rules[0].to_json(), cases.targets[covered].mean()
    assert (first["cases"], first["class"]) == (covered.sum(), "fraud")
    assert first["share"] == pytest.approx(share)
    assert first["interval"][0] < share < first["interval"][1]
    assert str(rules[0]).startswith(
        "After the first `A`, `B` comes before any `C`: "
        f"fraud in {share:.0%} of {covered.sum()} cases"
    )
    assert f"of {700 - covered.sum()} cases" in re.search("All other cases.*", str(rules))[0]
    assert "Counted on 700 cases" in str(rules)


def test_a_block_that_fits_a_handful_of_cases_is_shown_with_no_claim():
    model = models.race_after_trigger()
    text = str(rules_of(model, models.evidence(model, models.sampled(model, 30), None, [1])))
    assert text.startswith("No finding")
    assert "may be chance" in text
    assert "1. After the first `A`, `B` comes before any `C`" in text


def test_rules_left_out_are_owned_up_to():
    model = models.random_grown(np.random.default_rng(0), 40)
    rules = rules_of(model, models.measured(model))
    shares = [rule.to_json()["importance"] for rule in rules]
    assert sum(shares) == pytest.approx(1)
    n = sum(rule.to_json()["finding"] for rule in rules)
    assert re.search(rf"These {n} of {len(rules)} rules account for \d\d% of how", str(rules))
    assert f"{len(rules)}. " in rules.text(None)


def test_a_common_strong_rule_outranks_a_rare_or_weak_one():
    rare = [latch("A"), latch("A", (0, 1)), latch("A", (1, 1)), latch("A", (2, 1))]
    model = additive([*rare, latch("B"), latch("C")], [0, 0, 0, 4, 0.3, 3])
    assert rules_of(model, models.measured(model))[0].condition == "`C` occurs"


def test_a_block_that_is_not_crisp_is_marked_approximate():
    model = additive([models.soft_latch({"A": 0.3, "B": 0.001}), latch("C")], [4, 1])
    rules = rules_of(model, models.measured(model))
    assert rules[0].condition == "Roughly, `A` occurs"
    assert rules_of(model)[0].condition == "Roughly, `A` occurs, the more often the more so"
    assert [rule.to_json()["approximate"] for rule in rules] == [True, False]
    assert not rules.to_json()["exact"]
    assert re.search(r'"Roughly" carry \d\d% of the effect', str(rules))


@pytest.mark.parametrize("model", [additive([], []), table(latch("A"), lambda _: 0.2)])
def test_no_latch_is_said_plainly(model):
    rules = rules_of(model, models.measured(model))
    assert list(rules) == []
    assert str(rules).startswith("No latch")
    assert_json_predicts(model, np.random.default_rng(0))


def test_with_several_classes_each_rule_names_its_own():
    rows = np.array([[[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]])
    model = RuleModel(models.EVENTS, (0, 1, 2), (RACE,), TableOutput(rows))
    cases = models.sampled(model, 1000)
    rules = rules_of(model, models.evidence(model, cases, cases, None))
    assert {rule.condition: rule.consequence[:7] for rule in rules} == {
        "No `A` or `B` occurs": "class 0",
        "`A` comes before any `B`": "class 1",
        "`B` comes before any `A`": "class 2",
    }


def test_names_replace_codes_but_never_merge_two_events():
    model = models.race_after_trigger(events=(1, 2, 3, 4, 5, 6))
    names = {"1": "Move", 2: "Pay", 3: "Pay"}
    assert rules_of(model, models.measured(model), names)[0].condition == (
        "After the first `Move`, `Pay (2)` comes before any `Pay (3)`"
    )


def test_control_characters_in_names_are_spelled_out():
    model = models.race_after_trigger(events=models.HOSTILE[::-1])
    text = str(rules_of(model, models.measured(model)))
    assert "`\\x1b[31m\\x02\\n\\u202e`" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("seed", range(4))
def test_an_approximate_rule_is_counted_as_it_is_written(seed):
    rng, structure = np.random.default_rng(seed), Structure.latches(3, 3)
    leaks = rng.dirichlet([0.2] * 3, (6, 6)) * rng.random((6, 6, 1)) ** 2
    moves = leaks + structure.staying * (1 - leaks.sum(axis=2, keepdims=True))
    model = additive([Block(structure, np.arange(6), moves)], [rng.normal(size=8)])
    cases = models.sampled(model, 300)
    stated = rules_of(model, models.evidence(model, cases, cases, [1])).to_json()
    approximate = [rule for rule in stated["rules"] if "likeness" in rule]
    assert np.mean([rule["likeness"] for rule in approximate]) > 0.6
    for rule in approximate:
        assert rule["cases"] == sum(rule in holding(stated, case) for case in cases.events)
