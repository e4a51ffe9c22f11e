"""`LatchClassifier` as an estimator: its inputs, its settings and scikit-learn's tools."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks import tasks
from latchhmm import InputError, LatchClassifier, LatchRegressor, LatchWarning, load
from latchhmm.forecast.declared import DEFAULTS, FOR_NUMBERS

X, Y = tasks.order(np.random.default_rng(0), 300, 20)
NOISY = tasks.mislabelled(np.random.default_rng(1), Y, 0.2)


@pytest.fixture(scope="module")
def fitted():
    return LatchClassifier(random_state=0).fit(X, Y)


def test_works_with_scikit_learns_tools(fitted):
    assert is_classifier(fitted)
    assert clone(fitted).get_params() == fitted.get_params()
    assert not hasattr(clone(fitted), "classes_")
    assert pickle.loads(pickle.dumps(fitted)).score(X, Y) == 1
    ragged = [[20] * (i % 3) + row for i, row in enumerate(X.tolist())]
    assert cross_val_score(clone(fitted), ragged, Y, cv=2, scoring="roc_auc_ovr").min() == 1
    search = GridSearchCV(LatchClassifier(n_values=3, random_state=0), {"n_latches": [1, 2]}, cv=2)
    assert search.fit(ragged, Y).best_params_ == {"n_latches": 2}
    backwards = make_pipeline(FunctionTransformer(np.fliplr), clone(fitted))
    assert backwards.fit(X, Y).score(X, Y) == 1


@pytest.mark.parametrize(
    "form", [list, tuple, lambda x: pd.Series(x.tolist(), index=-np.arange(300))]
)
def test_any_container_gives_the_same_model(fitted, form):
    other = LatchClassifier(random_state=0).fit(form(X), pd.Series(Y, index=-np.arange(300)))
    np.testing.assert_array_equal(other.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize(
    "classes", [("b", "a"), (False, True), (0.5, 2.0), (1, "1"), (("x", 1), ("x", 2)), (2**70, 3)]
)
def test_labels_keep_their_type_through_a_file(classes, tmp_path):
    x, y = [["p"], ["q"]] * 20, list(classes) * 20
    LatchClassifier(positive=classes[0]).fit(x, y).save(tmp_path / "m.latch")
    model = load(tmp_path / "m.latch")
    assert [(type(one), one) for one in model.predict(x).tolist()] == [(type(c), c) for c in y]
    assert model.score(x, y) == 1


def test_a_fixed_shape_is_the_shape_returned():
    model = LatchClassifier(n_latches=3, n_values=4, random_state=0).fit(X, Y)
    assert model.model_.blocks[0].structure.sizes == (4, 4, 4)
    assert (model.n_latches_, model.score(X, Y)) == (3, 1)


def test_a_handful_of_examples_is_fitted_with_a_warning():
    x, y = [["a", "b"], ["b", "a"]] * 2, ["ab", "ba"] * 2
    with pytest.warns(LatchWarning, match="too few cases"):
        assert LatchClassifier(random_state=0).fit(x, y).predict(x).tolist() == y


def test_empty_sequences_and_an_empty_batch():
    x, y = [[], ["a"], ["b"]] * 20, [0, 1, 0] * 20
    model = LatchClassifier(random_state=0).fit(x, y)
    assert model.predict([[], ["a"]]).tolist() == [0, 1]
    assert model.predict_proba([]).shape == (0, 2)


def test_an_unseen_input_leaves_the_state_alone_with_one_warning(fitted):
    with pytest.warns(LatchWarning, match="'new'") as caught:
        changed = fitted.predict_proba([["new", *row, "newer"] for row in X.tolist()])
    assert len(caught) == 1
    np.testing.assert_array_equal(changed, fitted.predict_proba(X))


def test_a_weight_counts_as_that_many_cases():
    counts, nobody = np.arange(300) % 3, np.zeros(300, bool)
    weighted = LatchClassifier(random_state=0).fit(X, NOISY, counts, held_out=nobody)
    copies = X.repeat(counts, axis=0), NOISY.repeat(counts)
    repeated = LatchClassifier(random_state=0).fit(*copies, held_out=nobody)
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_a_class_of_interest_survives_tools_that_recode_labels():
    names = np.where(Y == 0, "fraud", "genuine")
    model = LatchClassifier(positive="fraud", random_state=0)
    with pytest.warns(LatchWarning, match="labels are numbers"):
        found = cross_val_predict(model, X, names, cv=2, method="predict_proba")
    assert ((found[:, 0] > 0.5) == (names == "fraud")).mean() > 0.98


def test_a_class_weight_may_name_a_class_that_a_fold_lacks():
    with pytest.warns(LatchWarning, match="class_weight names 9"):
        model = LatchClassifier(class_weight={9: 2}, random_state=0).fit(X, Y)
    assert model.score(X, Y) == 1


def test_weights_that_sum_to_one_are_shares():
    assert LatchClassifier(random_state=0).fit(X, Y, np.full(300, 1 / 300)).score(X, Y) == 1


@pytest.mark.parametrize("inference", ["exact", "approximate"])
@pytest.mark.parametrize(("setting", "odds"), [(None, 1 / 4), ({1: 8}, 2), ("balanced", 9 / 4)])
def test_class_weight_multiplies_the_odds(inference, setting, odds):
    x, y = [["a"]] * 1000 + [["b"]] * 1000, [1] * 200 + [0] * 1800
    model = LatchClassifier(class_weight=setting, inference=inference, random_state=0).fit(x, y)
    against, towards = model.predict_proba([["a"]])[0]
    assert towards / against == pytest.approx(odds, rel=0.05)


def test_quality_is_measured_on_the_marked_cases_alone():
    held_out = np.arange(300) < 100
    model = LatchClassifier(random_state=0).fit(X, np.where(held_out, NOISY, Y), held_out=held_out)
    quality = model.evidence_["quality"]
    assert quality["cases"] == 100
    assert quality["accuracy"] == pytest.approx((NOISY == Y)[:100].mean())


def test_running_out_of_time_keeps_a_usable_model():
    with pytest.warns(LatchWarning, match="max_time"):
        model = LatchClassifier(max_time=0, random_state=0).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_ctrl_c_keeps_the_best_model_so_far():
    def interrupt_once_something_is_found(stage, fraction):
        if "no latch" not in stage and not sent:
            sent.append(stage)
            signal.raise_signal(signal.SIGINT)

    sent = []
    with pytest.warns(LatchWarning, match="interrupted"):
        model = LatchClassifier(random_state=0).fit(
            X, NOISY, progress=interrupt_once_something_is_found
        )
    assert model.n_latches_ > 0


def test_the_hash_seed_does_not_change_the_model():
    program = (
        "import numpy as np, latchhmm; rng = np.random.default_rng(0);"
        "x = rng.choice(list('abcdef'), (300, 6)).tolist();"
        "y = [str(('a' in row) ^ (rng.random() < 0.1)) for row in x];"
        "print(latchhmm.LatchClassifier(random_state=0).fit(x, y).predict_proba(x).tolist())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_the_estimators_take_the_declared_settings():
    assert LatchClassifier().get_params() == DEFAULTS
    assert LatchRegressor().get_params() == {name: DEFAULTS[name] for name in FOR_NUMBERS}


def test_predicting_before_fitting_is_refused():
    with pytest.raises(NotFittedError):
        LatchClassifier().predict(X)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, ([], []), "no sequences"),
        ({}, (X, Y[1:]), "300 sequences but y has 299"),
        ({}, (X, None), "y is None"),
        ({}, (X, [7] * 300), "every case has the label 7"),
        ({}, ([[], []], [0, 1]), "every sequence is empty"),
        ({}, ([[1], [2, float("nan")]], [0, 1]), r"X\[1\]\[1\]: NaN"),
        ({}, ([[1], [2]], [0, float("nan")]), r"y\[1\]: NaN cannot be a label"),
        ({}, ([[1], [2]], [0, None]), r"y\[1\]: None"),
        ({}, (["ab", "ba"], [0, 1]), "list\\(text\\)"),
        ({}, (X, np.arange(300)), "300 distinct labels"),
        ({}, (X[:150], np.linspace(0, 1, 150)), "continuous.*LatchRegressor"),
        ({}, (X, np.arange(300) % 40 / 10), "continuous"),
        ({}, (X[:6], [0.3, 1.7, 2.2, 0.9, 4.1, 3.0]), "continuous"),
        ({}, (X, Y, [1, 2]), "sample_weight has shape"),
        ({}, (X, Y, -np.ones(300)), r"sample_weight\[0\]"),
        ({}, (X, Y, np.zeros(300)), "every sample_weight is zero"),
        ({"n_latches": 0}, (X, Y), "n_latches must be"),
        ({"n_values": 1}, (X, Y), "n_values must be"),
        ({"n_latches": 3, "max_latches": 2}, (X, Y), "max_latches is 2"),
        ({"n_latches": 20, "n_values": 5}, (X, Y), "What would fit"),
        ({"class_weight": {"x": 2}}, (X, Y), "class_weight names 'x'"),
        ({"positive": 9}, (X, Y), "positive names 9"),
        ({"max_rules": 0}, (X, Y), "max_rules must be"),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        LatchClassifier(**settings).fit(*arguments)
