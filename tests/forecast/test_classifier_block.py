"""The exact block for labelled cases, and the tree that gives it leads."""

from functools import partial

import numpy as np
import pytest

from benchmarks import tasks
from latchhmm import read_events
from latchhmm.control import Control
from latchhmm.data.events import encode
from latchhmm.forecast.classifier_block import best_block
from latchhmm.hmm.inference.filtering import predict
from latchhmm.hmm.search.problem import View
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.search.splits import Node
from latchhmm.hmm.search.tree import Tree, thinned
from latchhmm.hmm.steps import Steps

NO_HINTS = np.zeros(0, np.int64)


def labelled(x, y, symbols=None):
    """The steps, and their input symbols."""
    events, (classes, labels) = encode(x), np.unique(y, return_inverse=True)
    events = events.recode(symbols) if symbols else events
    return Steps.labelled(events, labels, np.ones(len(y)), len(classes)).merged(), events.symbols


def block_for(x, y, hints=(), is_only_hope=False, control=None, rival=np.inf):
    steps, symbols = labelled(x, y)
    alphabets, codes = (symbols, tuple(range(steps.n_outputs))), [symbols.index(h) for h in hints]
    rng, control = np.random.default_rng(0), control or Control()
    hints = np.array(codes)
    return best_block(steps, alphabets, Shapes(), hints, is_only_hope, rng, control, rival)


def is_faultless(model, x, y):
    steps, _ = labelled(x, y, model.input_symbols)
    return (predict(model, steps).argmax(axis=1) == steps.labels).all()


def used(model):
    return {model.input_symbols[x] for x in model.blocks[0].inputs}


@pytest.fixture
def no_baum_welch(monkeypatch):
    monkeypatch.setattr(View, "e_step", lambda *_: pytest.fail("Baum-Welch was run"))


@pytest.mark.parametrize(
    ("task", "inputs"),
    [
        (partial(tasks.exclusive_or, k=3, n_others=12), {0, 1, 2}),
        (partial(tasks.exclusive_or, k=4), {0, 1, 2, 3}),
        (partial(tasks.in_the_middle, n_fillers=50), {0, 1, 2}),
        (partial(tasks.first_after_trigger, share=1 / 3), {0, 1, 3}),
    ],
    ids=["parity of three", "parity of four", "in the middle", "after a trigger"],
)
def test_the_tree_names_inputs_that_say_nothing_alone(task, inputs):
    rng = np.random.default_rng(0)
    x, y = task(rng, 800, 100)
    steps, symbols = labelled(x, tasks.mislabelled(rng, y, 0.15))
    tree = Tree(steps, NO_HINTS, np.zeros(len(steps)))
    assert tree.is_sharp
    assert {symbols[x] for x in tree.inputs} == inputs


def test_faint_splits_on_fillers_do_not_hide_an_interaction():
    """An event in the middle is seldom early, so its order with a filler says a little."""
    rng = np.random.default_rng(0)
    steps, symbols = labelled(*tasks.in_the_middle(rng, 3000, 60))
    assert {symbols[x] for x in Tree(steps, NO_HINTS, np.zeros(len(steps))).inputs} == {0, 1, 2}


def test_occurrences_agree_with_reading_the_sequences():
    rng = np.random.default_rng(0)
    x = [rng.integers(0, 6, n).tolist() for n in rng.integers(0, 12, 60)]
    steps, _ = labelled(x, rng.integers(0, 2, 60))
    inputs, rows = np.array([0, 2, 5]), np.arange(1, len(steps), 2)
    since = rng.integers(0, 14, len(rows))
    first, times = Node(steps, inputs, rows).occurrences(since)
    for i, row in enumerate(rows):
        rest = steps.inputs[steps.offsets[row] : steps.offsets[row + 1]][since[i] :].tolist()
        assert times[:, i].tolist() == [rest.count(x) for x in inputs]
        assert list(first[:, i]) == [rest.index(x) if x in rest else steps.longest for x in inputs]


def test_a_sample_keeps_a_rare_class_whole():
    rng = np.random.default_rng(0)
    steps, _ = labelled(rng.integers(0, 9, (20_000, 12)), np.arange(20_000) < 50)
    sample = thinned(steps, rng)
    assert len(sample) < 3300
    assert sample.output_counts[0, 1] == 50


def test_a_noisy_rule_gives_a_crisp_block_of_its_own_events():
    rng = np.random.default_rng(0)
    x, y = tasks.nested_race(rng, 1000, 30)
    model = block_for(x, tasks.mislabelled(rng, y, 0.1))
    assert model.is_crisp
    assert used(model) == set(range(9))
    assert is_faultless(model, *tasks.nested_race(rng, 300, 300))


def test_wrong_labels_do_not_spread_one_value_over_many_latches():
    rng = np.random.default_rng(0)
    x, y = tasks.stored_value(rng, 800, 30)
    assert block_for(x, tasks.mislabelled(rng, y, 0.1)).n_latches == 1


def test_moves_are_graded_only_where_the_block_is_the_only_hope():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, 3000)
    x = [rng.permutation([0] * count + [1, 1]) for count in counts]
    y = rng.random(3000) < 1 - 0.3**counts
    assert block_for(x, y).is_crisp
    (block,) = block_for(x, y, is_only_hope=True).blocks
    assert block.moves[0, 0] == pytest.approx([0.3, 0.7], abs=0.04)


def test_a_hint_names_an_input_too_rare_to_be_tested():
    rng = np.random.default_rng(0)
    x, y = rng.integers(1, 400, (1000, 100)), np.arange(1000) < 60
    x[y, 50] = 0
    assert block_for(x, y) is None
    assert used(block_for(x, y, hints=[0])) == {0}


def test_no_block_is_sought_where_a_rival_is_far_ahead_of_the_tree():
    rng = np.random.default_rng(0)
    x, y = tasks.exclusive_or(rng, 8000, 20)
    y = tasks.mislabelled(rng, y, 0.1)  # Which leaves 0.33 nats a case.
    assert block_for(x, y, rival=0.33 * 8000) is not None
    assert block_for(x, y, rival=0.2 * 8000) is None


def test_a_search_that_is_out_of_time_gives_nothing():
    x, y = tasks.order(np.random.default_rng(0), 300, 20)
    control = Control(max_time=-1)
    assert block_for(x, y, control=control) is None
    assert control.stopped


@pytest.mark.usefixtures("no_baum_welch")
class TestWithoutASharpRule:
    @pytest.mark.parametrize("n_classes", [1, 2, 200])
    def test_random_labels(self, n_classes):
        rng = np.random.default_rng(0)
        assert block_for(rng.integers(0, 30, (2000, 20)), rng.integers(0, n_classes, 2000)) is None

    def test_no_events(self):
        assert block_for([[], []], [0, 1]) is None

    def test_many_causes(self):
        rng = np.random.default_rng(0)
        present = rng.random((3000, 14)) < 0.4
        y = rng.random(3000) < 1 / (1 + np.exp(present @ np.resize([1.5, -1.5], 14)))
        assert block_for([rng.permutation(np.flatnonzero(row)) for row in present], y) is None

    @pytest.mark.parametrize("name", ["bpic2013", "hdfs"])
    def test_real_logs(self, shared, name):
        log = read_events(shared / "data" / f"{name}.csv.gz", time=False)
        assert block_for(log.sequences, log.labels) is None


def test_the_known_rule_of_a_real_log_is_found(shared):
    log = read_events(shared / "data" / "rich" / "sc1_strategy.csv.gz")
    model = block_for(log.sequences, log.labels)
    assert used(model) >= {"Citadel", "RoboBay", "FirstExpansion", "Archives", "Legs", "Observory"}
    steps, _ = labelled(log.sequences, log.labels)
    is_right = predict(model, steps).argmax(axis=1) == steps.labels
    assert np.average(is_right, weights=steps.weights) > 0.99
