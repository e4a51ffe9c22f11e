"""One battery, for every kind of HMM of regressions."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from latchhmm import load
from latchhmm.hmm.em import regression_em
from latchhmm.hmm.em.regression_em import RegressionEM, joined
from latchhmm.hmm.inference import exact, reference
from latchhmm.hmm.regression import regressions_of
from latchhmm.workers import SERIAL
from tests.estimators.hmms.regression_models import KINDS, Twin, fitted


@pytest.fixture(params=KINDS)
def case(request):
    return fitted(request.param)


def ask(case, method, model=None):
    return getattr(model or case.model, method)(case.X, case.Y, **case.covariates)


def test_queries_agree_with_the_reference_on_the_summarys_parameters(case, monkeypatch):
    monkeypatch.setattr(exact, "_BATCH_CELLS", 1)
    twin, strides = Twin(case.model), case.model.model_.blocks[0].structure.strides
    scores, gamma, paths = (ask(case, name) for name in ("log_likelihood", "posteriors", "decode"))
    assert scores[1] == 0
    for i in 0, 2, 4:
        arguments = twin.arguments(case, i)
        truth = reference.forward_backward(*arguments)
        assert scores[i] == pytest.approx(truth.log_likelihood, abs=1e-6)
        assert_allclose(gamma[i], truth.gamma, atol=1e-6)
        assert_array_equal(paths[i] @ strides, reference.viterbi(*arguments))


def test_a_forecast_is_the_ratio_of_two_likelihoods(case):
    model, parts, t = case.model, case.model.model_.output.parts, 12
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


def test_training_never_falls_and_goes_on_from_where_it_was(case):
    history = case.model.history_
    assert (np.diff(history) >= 0).all()
    more = clone(case.model).set_params(init=case.model).fit(case.X, case.Y, **case.covariates)
    assert more.history_[0] >= history[-1] - 1e-3


def test_threads_change_nothing(case):
    again = clone(case.model).set_params(n_jobs=2).fit(case.X, case.Y, **case.covariates)
    assert_array_equal(again.history_, case.model.history_)


def test_a_saved_model_says_the_same(case, tmp_path):
    case.model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(case.model)):
        assert_array_equal(ask(case, "log_likelihood", copy), ask(case, "log_likelihood"))
        assert ask(case, "predict", copy) == ask(case, "predict")
        assert copy.summary().to_json() == case.model.summary().to_json()
        assert copy.get_params() == case.model.get_params()


def test_samples_have_the_forecast_means(case):
    n, parts = 1500, case.model.model_.output.parts
    X = [[None] * 6 if case.X is None else case.X[0][:6]] * n
    covariates = {name: [own[0][:6]] * n for name, own in case.covariates.items()}
    drawn = np.array(case.model.sample(X, **covariates), object).reshape(n, 6, len(parts))
    forecasts = case.model.predict_proba(X, **covariates)[0]
    for k, part in enumerate(parts):
        forecast = forecasts[k] if len(parts) > 1 else forecasts
        values = drawn[..., k] == part.symbols[0] if part.symbols else drawn[..., k].astype(float)
        spread = 0.5 if part.symbols else forecast[:, 1]
        assert (abs(values.mean(axis=0) - forecast[:, 0]) < 4 * spread / np.sqrt(n)).all()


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
