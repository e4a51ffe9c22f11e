import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import KBinsDiscretizer

from latchhmm import Binner, InputError


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_bins_match_scikit_learns(strategy):
    values = np.random.default_rng(0).exponential(size=(20, 10))
    peer = KBinsDiscretizer(5, encode="ordinal", strategy=strategy)
    expected = peer.fit_transform(values.reshape(-1, 1)).reshape(values.shape)
    assert Binner(5, strategy=strategy).fit_transform(values) == expected.tolist()


def test_a_real_column_is_binned_and_crossed_with_the_others():
    X = [[(0.0, "store"), (0.3, "skip")], [], [(0.99, "skip"), (7.0, "store")]]
    binner = Binner(10, columns=[0], value_range=(0, 1))
    assert binner.fit_transform(X) == [[(0, "store"), (3, "skip")], [], [(9, "skip"), (9, "store")]]


def test_a_column_with_few_values_is_left_alone():
    X = [np.column_stack([np.linspace(0, 1, 6), [-1, 0, 1] * 2])]
    assert Binner(3).fit_transform(X) == [[(0, -1), (0, 0), (1, 1), (1, -1), (2, 0), (2, 1)]]


def test_clone_and_pickle():
    binner = Binner(2).fit([[0.0, 1.0, 4.0]])
    assert pickle.loads(pickle.dumps(binner)).transform([[1.9, 2.0]]) == [[0, 1]]
    with pytest.raises(NotFittedError):
        clone(binner).transform([[1.0]])


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({"n_bins": 1}, [[1.0]], "n_bins must be"),
        ({"strategy": "kmeans"}, [[1.0]], "strategy must be"),
        ({"columns": [1]}, [[1.0]], "columns must lie from 0 to 0"),
        ({"value_range": (1, 0)}, [[1.0]], "low < high"),
        ({"columns": [0]}, [[1.0], [2.0, np.nan]], r"X\[1\]\[1\]: nan is not a finite number"),
        ({}, [[(1, 2), (1,)]], r"X\[0\]\[1\] is \(1,\)"),
        ({}, [1.0, 2.0], "not a sequence of steps"),
    ],
)
def test_bad_input_names_its_place(settings, X, cause):
    with pytest.raises(InputError, match=cause):
        Binner(**settings).fit(X)
