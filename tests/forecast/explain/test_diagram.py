import re
from xml.etree import ElementTree

import numpy as np
import pytest

from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.pictures.diagram import diagram_of
from latchhmm.latches.blocks.automaton import Automaton
from latchhmm.words import spelled_out
from tests.forecast.explain import models
from tests.forecast.explain.models import additive, latch, table


def drawn(model, kind, evidence=None):
    """The text of each node or edge of the picture."""
    root = ElementTree.fromstring(diagram_of(Explainer(model, evidence)).svg)
    tags = {tag.tag.split("}")[1] for tag in root.iter()}
    assert tags <= {"svg", "g", "text", "path", "polygon", "polyline"}
    groups = (group for group in root.iter() if group.get("class") == kind)
    return [" ".join(tag.text for tag in group if tag.text) for group in groups]


def test_unreachable_and_equivalent_states_are_gone():
    model = models.race_after_trigger()
    assert len(drawn(model, "node")) == 4  # of 9
    assert sorted(drawn(model, "edge")) == ["A", "B", "C"]
    assert "State 2, rule 1 fraud 94%" in drawn(model, "node", models.measured(model))


@pytest.mark.parametrize("seed", range(10))
def test_a_minimal_automaton_behaves_alike_and_has_no_two_states_alike(seed):
    rng = np.random.default_rng(seed)
    moves, kinds = rng.integers(7, size=(7, 2)), rng.integers(2, size=7)
    small = Automaton.minimal([(0,), (1,)], moves, kinds.tolist())
    reached, futures = {0}, kinds[:, None]
    for _ in range(7):
        reached |= set(moves[list(reached)].ravel())
        futures = np.column_stack([kinds, futures[moves[:, 0]], futures[moves[:, 1]]])
    assert len(small.members) == len({futures[state].tobytes() for state in reached})
    assert all(len(np.unique(futures[members], axis=0)) == 1 for members in small.members)


def test_gates_lead_from_one_event_to_the_next():
    blocks = [
        latch("A"),
        latch("A", (0, 1)),
        latch("A", (1, 1)),
        latch("C"),
        latch("B", (2, 1), (3, 0)),
    ]
    model = additive(blocks, [0, 0, 0, 0, 2])
    assert sorted(drawn(model, "node")) == [
        "B",
        "Odds of fraud",
        "Rule 1 \u00d7 7.4",
        "comes before the case's first “C”",
        "“A” \u00d73",
    ]
    assert [text for text in drawn(model, "edge") if text] == ["then"]


def test_rules_share_the_box_of_an_event():
    model = models.shop()
    assert drawn(model, "node").count("Payment") == 1
    assert {"comes over 2 days after the first “Order”", "is north or east"} < {
        *drawn(model, "node")
    }


def test_a_hundred_latches_stay_few_boxes():
    model = models.random_grown(np.random.default_rng(0), 100)
    assert len(drawn(model, "node")) < 60
    assert re.search(r"The first 8 of \d+ rules", diagram_of(Explainer(model)).svg)


def test_uncertain_moves_carry_their_probability():
    model = table(models.soft_latch({"A": 0.4, "B": 0.001}), lambda values: values[0])
    assert drawn(model, "edge") == ["A (40%)"]


@pytest.mark.parametrize("name", [*models.HOSTILE, "\\", "é 漢 🙂", "a&#60;b", "x]]>--y"])
def test_any_name_stays_text(name):
    model = table(latch("A"), lambda values: values[0], events=(name, *"BCDEF"))
    (text,) = drawn(model, "edge")
    assert "".join(text.split()) == "".join(spelled_out(name).split())
