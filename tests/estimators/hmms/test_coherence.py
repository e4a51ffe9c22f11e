"""One battery, for every kind of HMM of regressions."""

import json
import pickle
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from sklearn.base import clone

from latchhmm import load
from latchhmm.hmm.em import labelling, regression_em
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.inference import exact, reference
from latchhmm.hmm.queries import HMMQuery, log_likelihoods
from latchhmm.hmm.regression import regression_model, regressions_of
from latchhmm.workers import SERIAL
from tests.estimators.hmms.regression_models import ALL, KINDS, Case, Twin, fitted

pytestmark = pytest.mark.filterwarnings("ignore:.*degenerate")


@pytest.fixture(params=KINDS)
def case(request):
    return fitted(request.param)


def ask(case, method, model=None):
    return getattr(model or case.model, method)(case.X, case.Y, **case.covariates)


def test_queries_agree_with_the_reference_on_the_summarys_parameters(case, monkeypatch):
    monkeypatch.setattr(exact, "_BATCH_CELLS", 1)
    twin, strides = Twin(case.model), case.model.model_.blocks[0].structure.strides
    scores, gamma, paths = (ask(case, name) for name in ("log_likelihood", "posteriors", "decode"))
    filtered = ask(case, "filtered")
    assert scores[1] == 0
    assert ask(case, "aic") == pytest.approx(2 * case.model.n_parameters_ - 2 * scores.sum())
    for i in 2, 4:
        arguments = twin.arguments(case, i)
        truth = reference.forward_backward(*arguments)
        assert scores[i] == pytest.approx(truth.log_likelihood, abs=1e-6)
        assert_allclose(gamma[i], truth.gamma, atol=1e-6)
        assert_allclose(filtered[i], truth.filtered, atol=1e-6)
        assert_array_equal(paths[i] @ strides, reference.viterbi(*arguments))


def first_steps(case, n):
    def cut(sequences):
        return sequences and [sequences[0][:n]]

    covariates = {name: cut(own) for name, own in case.covariates.items()}
    return Case(case.model, cut(case.X), cut(case.Y), covariates)


def test_the_likelihood_is_a_sum_over_every_path(case):
    short = first_steps(case, 5)
    _, trans, emit, steps, _ = Twin(case.model).arguments(short, 0)
    paths = np.array([*product(range(case.model.n_states_), repeat=5)])
    before = np.insert(paths[:, :-1], 0, 0, axis=1)
    joint = (trans[steps, before, paths] * emit[steps, paths, 0]).prod(axis=1)
    assert ask(short, "log_likelihood")[0] == pytest.approx(np.log(joint.sum()), abs=1e-6)
    for gamma, states in zip(ask(short, "posteriors")[0], paths.T, strict=True):
        assert_allclose(gamma, np.bincount(states, joint) / joint.sum(), atol=1e-6)


def test_forecasts_and_residuals_mix_the_states_own(case):
    short, twin = first_steps(case, 8), Twin(case.model)
    predicted = reference.forward_backward(*twin.arguments(short, 0)).predicted
    results = [ask(short, name)[0] for name in ("predict_proba", "residuals")]
    results = list(zip(*results, strict=True)) if len(twin.parts) > 1 else [results]
    for t, (k, part) in product(range(8), enumerate(twin.parts)):
        forecast, residual = (each[t] for each in results[k])
        if (laws := twin.laws(short, 0, t)) is None:
            assert np.isnan([*forecast.flat, *np.ravel(residual)]).all()
            continue
        _, means, squares, middles = zip(*(each[k] for each in laws), strict=True)
        expected = mean = np.tensordot(predicted[t], means, 1)
        if part.kind == "von_mises":
            expected = np.angle(mean), np.sqrt(-2 * np.log(abs(mean)))
        elif not part.symbols:
            variance = np.tensordot(predicted[t], squares, 1) - np.multiply.outer(mean, mean)
            expected = [mean, *variance] if part.is_vector else [mean, np.sqrt(variance)]
        assert_allclose(forecast, expected, rtol=1e-5, atol=1e-5)
        y = twin.by_part(short.Y[0][t])[k]
        place = np.nan if set(y) == {None} else predicted[t] @ [middle(y) for middle in middles]
        assert_allclose(residual, ndtri(place), atol=1e-5)


@pytest.mark.parametrize("name", [name for name, own in KINDS.items() if {*own[2]} <= {*ALL}])
def test_a_forecast_is_the_ratio_of_two_likelihoods(name):
    case = fitted(name)
    model, parts, t = case.model, case.model.model_.output.parts, 11
    forecasts = ask(case, "predict_proba")[0]
    for k, part in enumerate(parts):
        grid = part.symbols or (
            np.arange(200) if part.kind == "poisson" else np.arange(960, 1040, 0.1)
        )
        lasts = [tuple(y if j == k else None for j in range(len(parts))) for y in [None, *grid]]
        Y = [[*case.Y[0][:t], last if len(parts) > 1 else last[0]] for last in lasts]
        X = case.X and [case.X[0][: t + 1]] * len(Y)
        covariates = {name: [own[0][: t + 1]] * len(Y) for name, own in case.covariates.items()}
        before, *after = model.log_likelihood(X, Y, **covariates)
        p = np.exp(after - before)
        if not part.symbols:
            mean = np.average(grid, weights=p)
            p = mean, np.sqrt(np.average((grid - mean) ** 2, weights=p))
        assert_allclose((forecasts[k] if len(parts) > 1 else forecasts)[t], p, rtol=1e-5)


def test_the_update_sees_the_likelihood_and_its_gradient_in_any_chunks(case, monkeypatch):
    monkeypatch.setattr(regression_em, "_MOST_STEPS", 50)
    transitions, output = regressions_of(case.model.model_)
    data = case.model._query(case.X, case.Y, **case.covariates).data
    problem = RegressionEM(transitions, output, data, 3, SERIAL)
    theta = joined([part.theta for part in (transitions, *output.parts)], 1)
    assert len(problem.chunks) > 1
    assert problem.update(theta)[0] == pytest.approx(case.model.history_[-1], abs=0.01)
    start, direction = np.random.default_rng(0).normal(0, 0.3, (2, theta.size))
    thetas = start + np.outer([0, 1e-5, -1e-5], direction)
    _, above, below = problem._expected(thetas)[0][1][:3]
    assert problem.gradients(thetas)[0] @ direction == pytest.approx((above - below) / 2e-5, 1e-5)


def test_training_keeps_what_is_tied_or_forbidden(case):
    model, values = case.model, {}
    for row in model.summary():
        if row.part not in ("start", "transition"):
            values.setdefault((row.part, row.input, row.name, row.term), []).append(row.estimate)
    shared = (model.shared,) if isinstance(model.shared, str) else model.shared or ()
    is_additive = getattr(model, "additive", False)
    for (part, x, name, term), by_state in values.items():
        is_spread = name in ("shape", "concentration", "dispersion") or "correlation" in name
        is_slope = term not in (None, "intercept")
        is_tied = term in shared or (is_spread and (is_additive or "variance" in shared))
        is_tied |= is_slope and ("slopes" in shared or "lags" in shared)
        if name.startswith("effect on") and (sums := values.get((part, x, name[10:], term))):
            assert_allclose(sums, sums[0] + np.array([0, *by_state, sum(by_state)]), rtol=1e-6)
        elif len(by_state) > 1 and (is_spread or term):
            assert is_tied == (np.ptp(by_state) <= 1e-7 * abs(by_state[0])), (part, name, term)
    if model.allowed is not None:
        assert_array_equal(model.to_dense().trans[0] > 0, model.allowed)


def test_training_never_falls_and_goes_on_from_where_it_was(case):
    history = case.model.history_
    assert (np.diff(history) >= 0).all()
    more = clone(case.model).set_params(init=case.model).fit(case.X, case.Y, **case.covariates)
    assert more.history_[0] >= history[-1] - 1e-3


@pytest.mark.parametrize("name", ["gaussian", "everything", "factorial", "latches", "trigger"])
def test_numbering_the_states_changes_no_likelihood(name):
    case = fitted(name)
    transitions, output = regressions_of(case.model.model_)
    rng = np.random.default_rng(0)
    parts = [part.having(rng.normal(0, 0.3, part.theta.shape)) for part in output.parts]
    scores = []
    for moves, own in (transitions, tuple(parts)), labelling.in_order(transitions, parts):
        model = regression_model(case.model.model_.input_symbols, moves, replace(output, parts=own))
        scores.append(log_likelihoods(HMMQuery.of(model, 1, case.X, case.Y, **case.covariates)))
    assert_allclose(*scores)


def test_threads_change_nothing(case):
    again = clone(case.model).set_params(n_jobs=2).fit(case.X, case.Y, **case.covariates)
    assert_array_equal(again.history_, case.model.history_)


def test_a_saved_model_says_the_same(case, tmp_path):
    case.model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(case.model)):
        # BLAS may round by where an array lies in memory.
        assert_allclose(ask(case, "log_likelihood", copy), ask(case, "log_likelihood"), rtol=1e-12)
        forecasts = (ask(case, "predict_proba", model)[0] for model in (copy, case.model))
        for found, expected in zip(*forecasts, strict=True):
            assert_allclose(found, expected, atol=1e-12)
        assert copy.summary().to_json() == case.model.summary().to_json()
        assert copy.get_params() == case.model.get_params()


def test_samples_have_the_forecast_means(case):
    n, parts, short = 1000, case.model.model_.output.parts, first_steps(case, 6)
    X = (short.X or [[None] * 6]) * n
    covariates = {name: own * n for name, own in short.covariates.items() if "known" not in name}
    drawn = case.model.sample(X, **covariates)
    residuals = case.model.residuals(X, drawn, **covariates)
    forecasts = case.model.predict_proba(X, drawn, **covariates)
    cells = np.array(drawn, object).reshape(n, 6, -1)
    places = np.cumsum([0, *(len(part.columns) for part in parts)])
    for k, part in enumerate(parts):
        y = cells[:, 2:, places[k] : places[k + 1]]
        y = y if part.is_vector else y[..., 0]
        forecast, scores = (
            np.array([one[k] if len(parts) > 1 else one for one in each])[:, 2:]
            for each in (forecasts, residuals)
        )
        forecast = forecast.reshape(-1, *forecast.shape[2:])
        if part.symbols:
            errors = 2 * ((y.ravel() == part.symbols[0]) - forecast[:, 0])
        else:
            errors = part.errors(forecast, y.reshape(len(forecast), *y.shape[2:]).astype(float))
            errors = (
                np.sin(errors) if part.kind == "von_mises" else errors / part.deviations(forecast)
            )
        assert (abs(errors.mean(axis=0)) < 4 / np.sqrt(len(errors))).all()
        if "gaussian" in part.kind or part.kind == "von_mises":
            assert scores.std() == pytest.approx(1, abs=0.05)


def test_it_describes_every_state(case):
    model, rules = case.model, case.model.rules()
    assert len(rules) == model.n_states_ == len(model.to_dense().start)
    assert "No latch" not in str(rules)
    assert len(json.loads(json.dumps(rules.to_json(), allow_nan=False))["states"]) == len(rules)
    assert model.diagram().dot.count("State ") == model.n_states_
    timeline = ask(case, "timeline")
    assert timeline.to_json()["stays"][-1]["last"] == len(case.Y[0])
    assert ElementTree.fromstring(timeline.svg).find("{*}polygon") is not None
    assert model.summary().to_polars().height == len(model.summary())
