import re

import numpy as np
import pytest

from latchhmm import Binner
from latchhmm.paper import tasks


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pairs(sample):
    return zip(sample.inputs, sample.outputs, strict=True)


@pytest.mark.parametrize("lag", [1, 6])
def test_latch_task_ends_with_u_after_a_and_v_after_b(rng, lag):
    fillers = lag - 1
    pattern = f"A[CD]{{{fillers}}}E[XYZ]{{{lag}}}U|B[CD]{{{fillers}}}E[XYZ]{{{lag}}}V"
    sample = tasks.latch(rng, 100, lag)
    assert all(re.fullmatch(pattern, "".join(x + y)) for x, y in pairs(sample))
    assert set(sample.answers) == {0, 1}


def test_order_task_names_its_two_critical_symbols(rng):
    sample = tasks.order(rng, 200, 7)
    for x, y in pairs(sample):
        critical = re.fullmatch("S[CDFG]*([AB])[CDFG]*([AB])[CDFG]*E", "".join(x))
        assert y == ["no class"] * 6 + ["".join(critical.groups())]
    assert set(sample.answers) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("task", "n_bins", "n_symbols", "lengths", "places"),
    [
        (tasks.value, 10, 30, range(2, 11), {0}),
        (tasks.marker, 2, 82, range(5, 21), {0, 1, 2, 3, 4}),
    ],
)
def test_one_value_is_stored_and_asked_for(rng, task, n_bins, n_symbols, lengths, places):
    sample, seen = task(rng, 500), set()
    for x, y in pairs(sample):
        bins, markers = zip(*x, strict=True)
        assert (markers.count(1.0), markers.count(0.0), markers[-1]) == (1, 1, 0.0)
        assert y == [None] * (len(x) - 1) + [bins[markers.index(1.0)]]
        seen.add(markers.index(1.0))
    assert seen == places
    assert set(sample.inputs.lengths) == set(lengths)
    assert len(set(sample.inputs.codes)) == len(sample.inputs.symbols) == n_symbols
    # The LSTM and the HMMs are shown the same thing.
    binner = Binner(n_bins, columns=[0], value_range=(0, 1))
    assert binner.fit_transform(sample.inputs.split(sample.reals)) == list(sample.inputs)


@pytest.mark.parametrize("a", [1, 5, 30])
def test_marker_test_puts_99_percent_on_the_a_largest(rng, a):
    markers = tasks.marker(rng, 5000, a).reals[:, 1]
    neutral = markers[(markers > 0) & (markers < 1)]
    assert neutral.max() == 0.975
    assert (neutral > 0.99 - a * 0.025).mean() == pytest.approx(0.99, abs=0.002)
