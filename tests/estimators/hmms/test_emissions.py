"""What is particular to emissions, covariates and learnt starts. All data is synthetic."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV

from benchmarks import hmm_data
from latchhmm import IOHMM, MIOFHMM, InputError, LatchWarning
from latchhmm.hmm.emissions.exponential import exponentials
from latchhmm.hmm.inference import log_domain
from latchhmm.hmm.inference.simd import lanes
from latchhmm.latches import serialising
from latchhmm.paper import tasks
from tests.estimators.hmms.regression_models import fitted

QUICK = {"n_restarts": 4, "n_jobs": 1, "random_state": 0}


def chain(rng, n, stay=0.9):
    return np.cumsum(rng.random(n) > stay) % 2


def estimates(model, name, field="estimate"):
    return np.array([getattr(row, field) for row in model.summary() if row.name == name])


def test_the_exponential_is_numpys():
    logs = np.append(np.linspace(-690, 700, 100_001), [0, -800, -np.inf])
    assert_allclose(exponentials(logs), np.exp(logs), rtol=1e-15)


def test_a_learnt_start_is_free_of_the_transitions():
    Y = [["a"] * 20] * 100 + [["b"] * 20] * 100
    for X, learn_start in (None, False), ([[0] * 20] * 200, True):
        model = IOHMM(2, learn_start=learn_start, **QUICK).fit(X, Y)
        assert model.log_likelihood(X, Y).sum() == pytest.approx(200 * np.log(0.5), abs=0.01)
        assert model.n_parameters_ == 5


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "categorical"])
def test_hmmlearn_agrees_and_finds_nothing_to_improve(kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    states = chain(rng, 1200).reshape(12, 100)
    Y = {
        "gaussian": rng.normal(3 * states, 1 + states),
        "poisson": rng.poisson(2 + 6 * states),
        "categorical": rng.binomial(3, 0.2 + 0.6 * states),
    }[kind]
    model = IOHMM(2, emission=kind, **QUICK).fit(None, Y)
    start, (trans,), (emit,) = model.to_dense()
    theirs = getattr(hmm, f"{kind.title()}HMM")(2, init_params="", n_iter=20)
    theirs.startprob_, theirs.transmat_ = start, trans
    theirs.means_ = theirs.lambdas_ = emit[:, :1]
    theirs.emissionprob_, theirs.n_features = emit, 4 if kind == "categorical" else 1
    if kind == "gaussian":
        theirs.covars_ = emit[:, 1:] ** 2
    flat, score = (Y.reshape(-1, 1), [100] * 12), model.log_likelihood(None, Y).sum()
    assert theirs.score(*flat) == pytest.approx(score, abs=1e-7)
    assert_allclose(np.vstack(model.posteriors(None, Y)), theirs.predict_proba(*flat), atol=1e-9)
    assert_array_equal(np.vstack(model.decode(None, Y))[:, 0], theirs.predict(*flat))
    assert theirs.fit(*flat).score(*flat) == pytest.approx(score, abs=0.02)


def test_one_state_is_an_ordinary_regression_with_its_standard_errors():
    rng = np.random.default_rng(0)
    w = rng.normal([5, 0], [2, 0.1], (600, 2))
    design, eta = np.column_stack([np.ones(600), w]), 0.3 * w[:, 0] + 4 * w[:, 1] - 1
    y = np.column_stack([rng.normal(eta), rng.poisson(np.exp(eta)), rng.random(600) < expit(eta)])
    model = IOHMM(1, emission=("gaussian", "poisson", "categorical"), **QUICK)
    model.fit(None, [y], emission_covariates=[w])
    rates = PoissonRegressor(alpha=0, tol=1e-10, fit_intercept=False).fit(design, y[:, 1])
    odds = LogisticRegression(C=1e12, tol=1e-10, fit_intercept=False).fit(design, y[:, 2])
    line, (squares,), *_ = np.linalg.lstsq(design, y[:, 0])
    for name, coefficients, weights in (
        ("mean", line, np.full(600, 600 / squares)),
        ("log rate", rates.coef_, rates.predict(design)),
        ("log-odds of 1 against 0", odds.coef_[0], odds.predict_proba(design).prod(axis=1)),
    ):
        errors = np.sqrt(np.diag(np.linalg.inv(design.T * weights @ design)))
        assert_allclose(estimates(model, name), coefficients, rtol=1e-3)
        assert_allclose(estimates(model, name, "std_error"), errors, rtol=1e-3)


def test_a_glm_hmm_with_driven_moves_comes_back_within_its_errors():
    rng, n, states = np.random.default_rng(1), 4000, [0]
    z, w = rng.normal(size=(2, n))
    for value in z[1:]:
        states.append(int(rng.random() < expit([-3 + value, 2][states[-1]])))
    y = rng.normal(np.where(states, -2 * w, 1 + w), 0.5)
    covariates = {"transition_covariates": [z], "emission_covariates": [w]}
    model = IOHMM(2, emission="gaussian", **QUICK).fit(None, [y], **covariates)
    truths = {"mean": [1, 1, 0, -2], "log-odds of next=1 against next=0": [-3, 1, 2, 0]}
    if estimates(model, "mean")[1] < 0:
        truths = dict(zip(truths, ([0, -2, 1, 1], [-2, 0, 3, -1]), strict=True))
    for name, truth in truths.items():
        errors = estimates(model, name, "std_error")
        assert (abs(estimates(model, name) - truth) < 3.5 * errors).all()
        assert errors.max() < 0.2


def test_auto_finds_the_states_that_there_are_and_none_in_noise():
    rng = np.random.default_rng(0)
    for levels in [0], [0, 3, 6]:
        y = rng.normal(rng.choice(levels, 40).repeat(10))
        assert IOHMM("auto", emission="gaussian", **QUICK).fit(None, [y]).n_states_ == len(levels)


def test_one_wide_state_does_not_hide_narrow_ones():
    rng, means = np.random.default_rng(0), np.array([0, 1, 2.5, 6, 7, 20])
    states = rng.integers(6, size=200).repeat(10)
    y = rng.normal(means[states], np.array([0.3, 0.5, 1, 0.3, 0.3, 5])[states])
    for seed in 0, 1:
        model = IOHMM(6, emission="gaussian", n_jobs=1, random_state=seed).fit(None, [y])
        assert_allclose(np.sort(estimates(model, "mean")), means, rtol=0.05, atol=0.2)


def test_a_latch_learns_the_marker_task_from_its_real_inputs():
    rng = np.random.default_rng(0)
    data, test = tasks.marker(rng, 1000), tasks.marker(rng, 300, a=1)
    model = MIOFHMM(1, 3, **QUICK)
    model.fit(None, data.outputs, transition_covariates=data.real_sequences)
    answers = model.predict(None, transition_covariates=test.real_sequences)
    assert [sequence[-1] for sequence in answers] == test.answers.tolist()


def test_latches_keep_symbols_over_a_long_lag_for_a_number():
    rng = np.random.default_rng(0)
    model = MIOFHMM(emission="gaussian", random_state=0, n_jobs=1)
    model.fit(*hmm_data.order_as_number(rng))
    X, Y = hmm_data.order_as_number(rng, 50, 2000)
    assert_allclose(np.array(model.predict(X))[:, -1], np.array(Y)[:, -1], atol=0.7)


def test_a_variance_does_not_collapse_or_swamp_narrow_states():
    rng = np.random.default_rng(0)
    ties = np.where(chain(rng, 400), 0.0, rng.normal(5, 1, 400).round(1))
    for y in ties, np.full(30, 7.0), np.array([1.0, 2.0]):
        model = IOHMM(3, emission="gaussian", **QUICK).fit(None, [y])
        assert estimates(model, "sd").min() > 1e-3
    far = IOHMM(2, emission="gaussian", **QUICK).fit(None, [rng.normal(1e5 * chain(rng, 400))])
    assert_allclose(estimates(far, "sd"), 1, rtol=0.15)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_latch_stays_exact_where_its_densities_underflow(is_large, monkeypatch):
    Y = np.random.default_rng(0).normal(np.tile([[0], [100]], (10, 1)), 1, (20, 10))
    model = MIOFHMM(1, 3, emission="gaussian", max_iter=19, **QUICK).fit(
        [["go"] + ["-"] * 9] * 20, Y
    )
    monkeypatch.setattr(lanes, "_STEPS_WORTH_COMPILING", 0 if is_large else 10**9)
    X, Y = [["go", *"----"]], [[0.0, 100.0, 100.0, 100.0, 0.0]]
    data = model._query(X, Y).data
    x, *_ = (block := model.model_.blocks[0]).moves_along(data, 2)
    logs = model.model_.output.log_likelihoods(data)[1]
    alpha = np.array([0, -np.inf, -np.inf])
    with np.errstate(divide="ignore"):
        for trans, emit in zip(np.log(block.dense(2)[x]), logs, strict=True):
            alpha = np.logaddexp.reduce(alpha[:, None] + trans) + emit
    assert model.log_likelihood(X, Y) == pytest.approx(np.logaddexp.reduce(alpha))
    assert model.posteriors(X, Y)[0][-1].argmax() == alpha.argmax() == model.decode(X, Y)[0][-1]


@pytest.mark.parametrize("n_states", [3, 9])
def test_the_kernels_for_large_data_agree_with_those_for_small(n_states, monkeypatch):
    Y = np.random.default_rng(0).normal(size=(5, 30))

    def results():
        model = IOHMM(n_states, emission="gaussian", n_restarts=1, max_iter=2, random_state=0)
        model.fit(None, Y)
        queries = model.log_likelihood, model.posteriors, model.decode
        return model.history_, *(query(None, Y) for query in queries)

    small = results()
    monkeypatch.setattr(lanes, "_STEPS_WORTH_COMPILING", 0)
    monkeypatch.setattr(log_domain, "counts", None)  # The slow path must not cover for a kernel.
    monkeypatch.setattr(log_domain, "states", None)
    for found, expected in zip(results(), small, strict=True):
        assert_allclose(found, expected, atol=1e-8)


def test_an_outlier_does_not_swamp_the_other_steps():
    model = IOHMM(2, emission="gaussian", **QUICK).fit(None, [[0, 0.1, 0.2, 4, 4.3, 4.1] * 5])
    before, _, after = model.decode(None, [[0, 1e9, 4]])[0]
    assert before != after


def test_a_column_of_outputs_is_not_silently_many_sequences():
    with pytest.warns(LatchWarning, match="9 sequences of one step each"):
        model = IOHMM(1, emission="gaussian", **QUICK).fit(None, np.arange(9.0)[:, None])
    with pytest.warns(LatchWarning, match="5 sequences of one step each"):
        model.decode(None, np.arange(5.0)[:, None])


@pytest.mark.parametrize("emission", ["categorical", "gaussian"])
def test_frames_and_masked_arrays_give_their_values_and_their_gaps(emission):
    x, y = list("abab"), [0, 1, None, 1]
    model = IOHMM(2, emission=emission, tol=0, max_iter=2, **QUICK).fit([x], [y])
    masked = np.ma.masked_equal([[0, 1, 7, 1]], 7)
    forms = [pd.Series(y)], [pd.Series(y, dtype="Int64")], [pd.DataFrame({"v": y})], masked
    for Y in *forms, list(masked), [pl.DataFrame({"v": y})], iter([pd.DataFrame({"v": y})]):
        assert model.score([pd.DataFrame({"x": x})], Y) == model.score([x], [y])


def test_a_frame_of_outputs_keeps_its_integers_and_its_order():
    frame = pd.DataFrame({"time": [0.1, 0.5, 0.3], "key": [0, 1, 1]})
    model = IOHMM(1, emission=("gaussian", "categorical"), **QUICK).fit(None, [frame])
    assert str(model.output_symbols_[1]) == "[0, 1]"
    with pytest.raises(InputError, match="outputs are time, key, but Y has key, time"):
        model.score(None, [frame[["key", "time"]]])
    with pytest.raises(InputError, match=r"summary\(X, Y\)"):
        model.summary([frame])
    with pytest.raises(InputError, match=r"Y\[0\]\[1\]\[0\] is <NA>"):
        model.score(None, [[(0.1, 0), (pd.NA, 1)]])


@pytest.mark.parametrize("shape", [(1, 120), (1, 60, 2)])
def test_measurements_given_as_inputs_are_pointed_to_covariates(shape):
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.warns(LatchWarning, match="X has 120 distinct floats.*emission_covariates"):
        IOHMM(1, max_iter=1, **QUICK).fit(X, np.zeros(shape[:2], int))


def test_every_form_of_the_same_outputs_scores_alike():
    case = fitted("factorial")
    rows, z = case.Y[0], case.covariates["transition_covariates"][0]
    frame = pl.DataFrame(rows, ["y0", "y1", "y2"], orient="row")
    nullable = pd.DataFrame(rows, columns=frame.columns).convert_dtypes()
    forms = nullable, rows, [list(row) for row in rows], np.array(rows, object), frame
    scores = [case.model.score(None, [y], transition_covariates=[z]) for y in forms]
    assert scores == [scores[0]] * 5
    with_nan = [np.array(y, float) for y in fitted("gaussian").Y]
    model = fitted("gaussian").model
    assert model.score(None, with_nan) == model.score(None, fitted("gaussian").Y)


def test_new_symbols_are_passed_over_and_can_then_be_learnt():
    model, X, Y, covariates = fitted("everything")
    X, Y = [["new", *X[0][1:]], *X[1:]], [[(1e3, 2, "s"), *Y[0][1:]], *Y[1:]]
    with pytest.warns(LatchWarning, match="not seen in training"):
        assert model.log_likelihood(X, Y, **covariates)[0] == -np.inf
    with pytest.warns(LatchWarning, match="not seen in training"):
        assert abs(model.predict(X, Y, **covariates)[0][0][0] - 1e3) < 10
    more = IOHMM(init=model, max_iter=5).fit(X, Y, **covariates)
    assert more.output_symbols_[2] == ["p", "q", "r", "s"]
    assert np.isfinite(more.score(X, Y, **covariates))


def test_model_selection_takes_none_at_every_step_for_x():
    rng = np.random.default_rng(0)
    Y = [rng.normal(5 * chain(rng, 50)) for _ in range(4)]
    search = GridSearchCV(IOHMM(emission="gaussian", **QUICK), {"n_states": [1, 2]}, cv=2)
    assert search.fit([[None] * 50] * 4, Y).best_params_ == {"n_states": 2}


def test_floats_taken_for_categories_get_a_warning():
    with pytest.warns(LatchWarning, match='50 distinct floats.*emission="gaussian"'):
        IOHMM(1, **QUICK).fit(None, [np.linspace(0, 1, 50)])
    with warnings.catch_warnings(action="error"):
        IOHMM(1, **QUICK).fit(None, [np.arange(50) % 5 / 2])


@pytest.mark.parametrize(
    ("emission", "Y", "Z", "message"),
    [
        (
            "poisson",
            [[1, 2], [3, -1]],
            None,
            r"Y\[1\]\[1\] is -1.0, but a poisson output must be a count",
        ),
        ("poisson", [[1.5]], None, "is 1.5, but a poisson"),
        ("gaussian", [[1.0, np.inf]], None, r"Y\[0\]\[1\] is inf"),
        ("gaussian", [[1.0, "2"]], None, r"Y\[0\]\[1\] is '2', but it must be a number"),
        ("gaussian", [1.0, 2.0], None, r"Put a single sequence in a list"),
        ("gaussian", [[(1, 2)]], None, "2 outputs at a step, but emission names 1"),
        ("gaussian", [[None, np.nan]], None, "no outputs to learn from"),
        ("gaussian", [[1e200, -1e200]], None, "too large"),
        ("normal", [[1.0]], None, "emission must be 'categorical' or 'gaussian' or 'poisson'"),
        ((), [[1.0]], None, "emission must be"),
        ("gaussian", [[1, 2]], [[[0, 1], [2, np.nan]]], r"covariates\[0\]\[1\]\[1\] is NaN"),
        ("gaussian", [[1, 2]], [[[0, 1], [2]]], r"covariates\[0\]\[1\] has 1 values"),
        ("gaussian", [[1], [2]], [[[0, 1]], [[2]]], r"covariates\[1\] has the columns 1, but"),
        ("gaussian", [[1, 2]], [[[0]]], r"Y\[0\] has length 2, but transition_covariates\[0\]"),
        ("gaussian", [[1, 2]], [[0, 1], [1, 2]], "Y has 1 sequences, but transition_covariates"),
    ],
)
def test_bad_data_is_refused_with_its_place(emission, Y, Z, message):
    with pytest.raises(InputError, match=message):
        IOHMM(2, emission=emission).fit(None, Y, transition_covariates=Z)


def test_a_query_must_bring_what_the_fit_had():
    frame = pl.DataFrame({"dose": [1.0, 2, 4], "age": [5, 3, 4]})
    model = IOHMM(1, emission="poisson", **QUICK).fit(
        None, [[1, 2, 3]], emission_covariates=[frame]
    )
    for X, W, message in (
        (None, None, r"with 2 emission_covariates \(dose, age\), but was given none"),
        (None, [frame[["age", "dose"]]], r"was given 2 \(age, dose\)"),
        ([list("abc")], [frame], "without inputs, so X must be None"),
    ):
        with pytest.raises(InputError, match=message):
            model.score(X, [[1, 2, 3]], emission_covariates=W)
    with pytest.raises(InputError, match="nothing says how long"):
        fitted("gaussian").model.sample(None)
    with pytest.raises(InputError, match="Use exact inference"):
        MIOFHMM(inference="approximate", emission="gaussian").fit([["a"]], [[1.0]])


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored["emissions"][0]["theta"].pop(),
        lambda stored: stored["emissions"][0]["constants"].update(scale=0),
        lambda stored: stored["emissions"][1].update(kind="gaussian"),
        lambda stored: stored["emissions"][2].update(symbols=[]),
        lambda stored: stored["transition_covariates"].pop(),
        lambda stored: stored.update(learn_start=True),
    ],
)
def test_a_damaged_model_is_refused(damage):
    stored = json.loads(json.dumps(serialising.to_json(fitted("everything").model.model_)))
    damage(stored["regressions"])
    with pytest.raises(InputError):
        serialising.from_json(stored)


def test_an_ordinary_hmm_of_symbols_is_told_by_its_states():
    rng = np.random.default_rng(0)
    Y = [np.where(rng.random(300) < 0.1 + 0.8 * chain(rng, 300), "<wet>", "dry").tolist()]
    X = [rng.choice(["a", "b"], 300).tolist()]
    model = IOHMM(2, tol=0, max_iter=30, **QUICK).fit(X, Y)
    assert "No latch" not in str(model.rules())
    errors = [row.std_error for row in model.summary(X, Y) if row.name == "p(dry)"]
    assert 0.01 < np.nanmedian(errors) < 0.1
    page = model._repr_mimebundle_()["text/html"]
    assert [text in page for text in ("<table>", "&lt;wet&gt;", "<wet>")] == [True, True, False]
