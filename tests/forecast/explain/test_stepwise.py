import numpy as np
import pytest

from examples.apply_rules import holding
from latchhmm import IOHMM, MIOFHMM
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput
from tests.forecast.explain import models


@pytest.fixture
def turnstile():
    """States 2 and 3 only remember the last answer, and so act as states 1 and 0 do."""
    trans = np.eye(4)[[[1, 2, 2, 1], [0, 3, 3, 0]]]
    emit = np.eye(4)[[[0, 0, 1, 0], [2, 2, 2, 3]]]
    outputs = ["open", "refund", "alarm", "pass"]
    return IOHMM.from_dense(np.eye(4)[0], trans, emit, ["coin", "push"], outputs)


def test_a_machine_is_told_by_its_minimal_states(turnstile):
    assert list(map(str, turnstile.rules())) == [
        "The last event is not `coin`: next, `coin` gives `open`; `push` gives `alarm`",
        "The last event is `coin`: next, `coin` gives `refund`; `push` gives `pass`",
    ]
    assert turnstile.diagram().svg.count('class="node"') == 2
    assert 's1 -> s1 [label="coin / refund"]' in turnstile.diagram().dot


def test_json_rules_give_the_next_output(turnstile):
    stated = turnstile.rules().to_json()
    case = np.random.default_rng(0).choice(["coin", "push"], 20).tolist()
    for t, expected in enumerate(turnstile.predict_proba([case])[0]):
        (rule,) = holding(stated, case[:t])
        found = {row["event"]: row["probabilities"] for row in rule["outputs"]}[case[t]]
        assert found == pytest.approx(expected)


def test_a_chain_that_no_input_drives_keeps_its_states():
    emit = np.array([[[0.9, 0.1], [0.2, 0.8]]])
    model = IOHMM.from_dense([0.6, 0.4], [[[0.7, 0.3], [0.3, 0.7]]], emit, ["t"], ["dry", "wet"])
    assert str(model.rules()[1]) == (
        "State 1: y is `wet` (80%) or `dry` (20%); 30% of steps move on to state 0; "
        "a stay lasts 3.3 steps on average; 40% of sequences start here"
    )
    assert model.diagram().svg.count(">30%<") == 2


def test_added_blocks_say_which_output_they_favour():
    weights = np.zeros((7, 2, 2))
    weights[5, 1, 1] = 3
    output = AdditiveOutput(np.zeros((7, 2)), weights)
    rules = Rules(
        Explainer(SequenceModel(models.EVENTS, ("no", "yes"), (models.latch("A"),), output))
    )
    assert list(map(str, rules)) == ["`A` occurs: `F` is likelier to give `yes`"]


def test_a_fitted_model_explains_itself_and_draws_in_a_notebook():
    X = [[*case, "?"] for case in models.sequences(np.random.default_rng(0), 200)]
    Y = [[*[None] * (len(x) - 1), "A" in x] for x in X]
    model = MIOFHMM(n_latches=1, n_values=2, random_state=0)
    assert "image/svg+xml" not in model._repr_mimebundle_()
    model.fit(X, Y)
    assert model.rules()[1].condition == "`A` occurs"
    assert "gives `True`" in model.rules()[1].consequence
    assert [turn.event for turn in model.story(["B", "A", "C", "?"]).turns if turn.latches] == ["A"]
    assert model._repr_mimebundle_()["image/svg+xml"].startswith("<svg")
