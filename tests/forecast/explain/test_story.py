import numpy as np
import pytest

from latchhmm.data.events import encode
from latchhmm.data.moments import Moments
from latchhmm.forecast.explain import story
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.reasons import Reasons
from latchhmm.forecast.explain.story import tell
from latchhmm.latches import prediction
from latchhmm.latches.rules import Rule
from tests.forecast.evidence.studies import SYMBOLS, model_of, occurs
from tests.forecast.explain import models
from tests.forecast.explain.models import additive, latch


def test_a_story_says_which_event_set_which_latch():
    model = models.race_after_trigger()
    told = tell(
        Explainer(model, models.measured(model)),
        encode([["C", "D", "A", "?", "A", "B", "C"]]),
        "7",
        str,
    )
    assert [turn[:4] for turn in told.turns] == [(3, "A", "2", [1]), (6, "B", "5", [2])]
    assert str(told).splitlines()[0] == (
        "Case 7 has 7 events, and ends at fraud 94%. Before any event: 1.0%."
    )
    assert str(told).splitlines()[-3:] == [
        "Event 6, time 5: `B` sets latch 2",
        "  rule 1: After the first `A`, `B` comes before any `C`",
        "  fraud 1.0% -> 94%",
    ]


@pytest.mark.parametrize("length", [0, 1, 40])
def test_the_course_is_the_prediction_for_each_prefix(length, monkeypatch):
    rng = np.random.default_rng(length)
    grown = models.random_grown(rng, 10)
    blocks = [*grown.blocks, models.soft_latch({"A": 0.2})]
    model = additive(blocks, [rng.normal(size=b.structure.n_states - 1) for b in blocks])
    case = rng.choice(models.EVENTS, length).tolist()
    whole = tell(Explainer(model), encode([case]))
    prefixes = [case[:t] for t in range(length + 1)]
    np.testing.assert_allclose(whole.probabilities, models.predicted(model, prefixes))
    monkeypatch.setattr(story, "_WINDOW_CELLS", 100)
    assert tell(Explainer(model), encode([case])).to_json() == whole.to_json()


def reason(model, case, label):
    states = next(prediction.features(model, Moments.at_end(encode([list(case)]))))[1][0]
    return Reasons(model, {"A": "Move"}, models.measured(model)).because(
        states[None], np.array([label])
    )[0]


def test_a_reason_is_what_pushes_the_class_up():
    added = additive([latch("A"), latch("B"), latch("C")], [3, 0.2, -4])
    assert reason(models.race_after_trigger(), "ADB", 1) == (
        "After the first `Move`, `B` comes before any `C`"
    )
    assert reason(added, "ABC", 1) == "`Move` occurs"
    assert reason(added, "ABC", 0) == "`C` occurs"
    assert reason(added, "D", 1) == "`C` never occurs"
    assert reason(additive([], []), "A", 1).startswith("No event")


def test_a_rule_of_several_tests_that_fails_is_the_last_resort():
    both = Rule(occurs("A").tests + occurs("B").tests)
    model = model_of([both, occurs("C")], [4, 0.5])
    reasons = Reasons(model)
    features = np.array([[0.0, 0], [0, 1]])
    assert reasons.because(features, np.array([0, 0])) == [
        "`C` never occurs",
        "Rule 1 does not hold (`A` occurs, and `B` occurs)",
    ]


def test_the_strongest_rules_are_cited_in_order_for_any_number_of_cases():
    rng = np.random.default_rng(0)
    weights = dict(zip(SYMBOLS, [3, 2.5, 2, 1.4, 1, 0.6], strict=True))
    reasons = Reasons(model_of(list(map(occurs, weights)), weights.values()))
    cases = [rng.choice(SYMBOLS, 3).tolist() for _ in range(300)]
    features = np.array([[name in case for name in weights] for case in cases], float)
    for case, line in zip(cases, reasons.because(features, np.ones(300, int)), strict=True):
        own = sorted(set(case))
        strong = [name for name in own if 2 * weights[name] >= weights[own[0]]]
        assert line == "; ".join(f"`{name}` occurs" for name in strong[:2])


def test_a_story_of_a_number_names_no_class_and_says_case_once():
    told = tell(Explainer(model_of([occurs("A")], [2], 5.0, ())), encode([["A"]]), "Case 7")
    assert str(told).startswith("Case 7 has 1 event, and ends at 7. Before any event: 5.")
