import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.data.events import encode
from latchhmm.hmm.steps import Steps
from tests.hmm.inference.examples import random_steps, sequences_of


def as_lists(steps):
    return [(x.tolist(), y.tolist()) for x, y in sequences_of(steps)]


def test_a_label_is_the_output_of_an_inert_last_step():
    steps = Steps.labelled(encode([["a", "b"], [], ["b"]]), np.array([1, 0, 1]), [1, 2, 3], 2)
    assert as_lists(steps) == [([0, 1, 2], [-1, -1, 1]), ([2], [0]), ([1, 2], [-1, 1])]
    assert_array_equal(steps.labels, [1, 0, 1])
    assert_array_equal(steps.output_counts, [[2, 4]])


def test_a_paired_output_has_its_own_input_as_context():
    inputs = encode([["a", "b", "z", "a"]]).recode(("a", "b"))
    steps = Steps.paired(inputs, encode([[1, 0, 1, None]], allow_none=True))
    assert_array_equal(steps.inputs, [0, 1, 2, 0])
    assert_array_equal(steps.output_counts, [[0, 1], [1, 0], [0, 1]])


def test_merging_adds_the_weights_of_equal_sequences():
    rng = np.random.default_rng(0)
    steps = random_steps(rng, rng.integers(0, 4, 300), n_inputs=1, n_outputs=2)
    expected = {}
    for sequence, weight in zip(as_lists(steps), steps.weights, strict=True):
        expected[repr(sequence)] = expected.get(repr(sequence), 0) + weight
    merged = steps.merged()
    assert list(map(repr, as_lists(merged))) == list(expected)
    assert_allclose(merged.weights, list(expected.values()))


def test_only_keeps_the_steps_that_act_before_the_last_output():
    inputs = encode([list("abcab"), list("cc")])
    outputs = encode([[None, 0, 1, None, 1], [None, None]], allow_none=True)
    steps = Steps.paired(inputs, outputs)
    assert as_lists(steps.only(np.array([2]))) == [([1, 0, 1], [0, 1, 1]), ([], [])]
    assert as_lists(steps.only(np.array([0]), np.array([2]))) == [([0, 1], [-1, 1]), ([], [])]


def test_take_and_between_select_whole_sequences():
    steps = random_steps(np.random.default_rng(1), [3, 0, 5, 2])
    whole = as_lists(steps)
    assert as_lists(steps.take(np.array([3, 1, 0]))) == [whole[3], whole[1], whole[0]]
    assert as_lists(steps.between(1, 3)) == whole[1:3]
