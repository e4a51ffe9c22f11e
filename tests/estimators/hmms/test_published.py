"""The models that people publish, against their figures, other libraries, or a planted truth."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from benchmarks import hmm_data
from latchhmm import IOFHMM, IOHMM, MIOFHMM, InputError, LatchWarning, load
from latchhmm.latches import serialising
from tests.estimators.hmms.regression_models import fitted

RUN = {"n_jobs": 1, "random_state": 0}
QUICK = {"n_restarts": 4} | RUN
VECTOR = "multivariate_gaussian"
STICKY = [[0.9, 0.1], [0.2, 0.8]]
TRUTHS = {
    "gaussian": {"mean": [0, 3], "sd": [1, 0.5]},
    "poisson": {"rate": [1, 6]},
    "negative_binomial": {"mean": [1, 20], "dispersion": [0.8, 0.2]},
    "gamma": {"mean": [0.3, 4], "sd": [0.3, 2], "zero_mass": [0.2, 0.05]},
    "von_mises": {"mean": [3.1, 0.2], "concentration": [3, 8]},
}

pytestmark = pytest.mark.filterwarnings("ignore:only one of the")


def column(model, name, field="estimate"):
    return np.array([getattr(row, field) for row in model.summary() if row.name == name])


def test_the_viterbi_example_of_wikipedia():
    symbols, emit = ["normal", "cold", "dizzy"], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
    model = IOHMM.from_parameters([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], emit, symbols)
    assert np.exp(model.log_likelihood(None, [symbols])) == pytest.approx(0.03628)
    assert model.decode(None, [symbols])[0].ravel().tolist() == [0, 0, 1]
    path = model.log_likelihood(None, [symbols], known_states=[[0, 0, 1]])
    assert np.exp(path) == pytest.approx(0.01512)
    emit = [[0.1, 0.4, 0.5], [0.6, 0.3, 0.1]]  # Its example of the weather.
    model = IOHMM.from_parameters([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], emit)
    assert np.exp(model.log_likelihood(None, [[0, 1, 2]])) == pytest.approx(0.033612)


@pytest.mark.parametrize("kind", TRUTHS)
def test_entered_parameters_come_back_from_their_sample(kind):
    truth = IOHMM.from_parameters([0.5, 0.5], STICKY, emission=kind, **TRUTHS[kind])
    Y = truth.sample([[None] * 1500], random_state=0)
    afresh = IOHMM(2, emission=kind, **QUICK).fit(None, Y)
    model = IOHMM(init=truth).fit(None, Y)
    assert afresh.score(None, Y) == pytest.approx(model.score(None, Y), abs=1e-4)
    for name, values in TRUTHS[kind].items():
        assert_allclose(column(truth, name), values)
        errors = column(model, name) - values
        if (kind, name) == ("von_mises", "mean"):
            errors = np.angle(np.exp(1j * errors))
        assert (abs(errors) < 3.5 * column(model, name, "std_error")).all()
        assert (column(model, name, "std_error") < 0.05 + 0.1 * np.abs(values)).all()


def test_one_state_is_scipys_fit():
    rng = np.random.default_rng(0)
    steps, turns = rng.gamma(2, 3, 400), rng.vonmises(3, 2, 400)
    model = IOHMM(1, emission=("gamma", "von_mises"), **QUICK)
    model.fit(None, [np.column_stack([steps, turns])])
    assert column(model, "shape") == pytest.approx(stats.gamma.fit(steps, floc=0)[0], rel=1e-3)
    kappa, direction, _ = stats.vonmises.fit(turns)
    assert column(model, "concentration") == pytest.approx(kappa, rel=1e-3)
    assert_allclose(column(model, "mean"), [steps.mean(), direction], rtol=1e-4)


def test_hmmlearn_agrees_on_full_and_tied_covariances():
    hmm = pytest.importorskip("hmmlearn.hmm")
    noise, states = hmm_data.correlated(np.random.default_rng(0), 600, (0.9, -0.9))
    for shared, form, y in (None, "full", noise), ("variance", "tied", noise + 4 * states[:, None]):
        model = IOHMM(2, emission=VECTOR, shared=shared, **QUICK).fit(None, [y])
        start, (trans,), (emit,) = model.to_dense()
        theirs = hmm.GaussianHMM(2, form, init_params="", n_iter=20, covars_prior=0)
        theirs.startprob_, theirs.transmat_, theirs.means_ = np.array(start), trans, emit[:, 0]
        theirs.covars_ = emit[0, 1:] if shared else emit[:, 1:]
        score, path = model.log_likelihood(None, [y])[0], model.decode(None, [y])[0][:, 0]
        assert theirs.score(y) == pytest.approx(score, abs=1e-7)
        assert_array_equal(path, theirs.predict(y))
        assert max((path == states).mean(), (path != states).mean()) > 0.97
        assert theirs.fit(y).score(y) == pytest.approx(score, abs=0.02)
        assert theirs.aic(y) == pytest.approx(model.aic(None, [y]), abs=0.05)
        twin = IOHMM.from_parameters(
            start, trans, emission=VECTOR, mean=emit[:, 0], covariance=emit[:, 1:]
        )
        assert twin.log_likelihood(None, [y])[0] == pytest.approx(score)


@pytest.mark.parametrize("shared", ["variance", "lags", "intercept"])
def test_statsmodels_agrees_on_a_switching_regression_and_its_errors(shared):
    module = pytest.importorskip("statsmodels.tsa.regime_switching.markov_regression")
    rng, y = np.random.default_rng(0), [5.0]
    for state in np.cumsum(rng.random(200) < 0.06) % 2:
        y.append(rng.normal(2 + state + (0.2 + 0.5 * state) * y[-1], 1 + state / 2))
    model = IOHMM(2, emission="gaussian", lags=1, shared=shared, learn_start="stationary", **RUN)
    model.fit(None, [y])
    switching = {"intercept": "trend", "lags": "exog", "variance": "variance"}
    theirs = module.MarkovRegression(
        y[1:],
        2,
        exog=y[:-1],
        **{f"switching_{its}": own != shared for own, its in switching.items()},
    )

    def as_theirs(field, of_sd):
        means = column(model, "mean", field)
        groups = {"intercept": means[::2], "lags": means[1::2], "variance": of_sd}
        kept = (values[: 1 if name == shared else 2] for name, values in groups.items())
        return np.concatenate([column(model, "p(next=0)", field), *kept])

    sd = column(model, "sd")
    result = theirs.smooth(as_theirs("estimate", sd**2), cov_type="approx")
    assert result.llf == pytest.approx(model.log_likelihood(None, [y])[0], abs=1e-6)
    assert result.aic == pytest.approx(model.aic(None, [y]), abs=1e-5)
    errors = as_theirs("std_error", 2 * sd * column(model, "sd", "std_error"))
    assert_allclose(errors, result.bse, rtol=0.01)
    assert (abs(theirs.score(result.params)) * errors < 0.05).all()
    assert_allclose(
        model.filtered(None, [y])[0][1:], result.filtered_marginal_probabilities, atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("fedfunds", {"shared": "variance"}, -508.636),
        ("fedfunds", {"shared": "variance", "lags": 1}, -264.711),
        ("areturns", {"lags": 1}, -745.798),
    ],
)
def test_the_published_switching_regressions(shared, name, settings, expected):
    Y = hmm_data.series(shared / "data" / "numeric", name)
    model = IOHMM(2, emission="gaussian", learn_start="stationary", **settings, **RUN).fit(None, Y)
    assert model.log_likelihood(None, Y)[0] == pytest.approx(expected, abs=0.01)


def test_the_published_elk(shared):
    Y, covariates = hmm_data.elk(shared / "data" / "numeric", is_as_published=True)
    model = IOHMM(2, emission=("gamma", "von_mises"), **QUICK).fit(None, Y, **covariates)
    assert model.log_likelihood(None, Y, **covariates).sum() == pytest.approx(-1892.95, abs=0.02)


@pytest.mark.parametrize("additive", [False, True])
def test_three_chains_are_told_apart_from_their_sum(additive):
    y, chains, truth = hmm_data.three_chains(np.random.default_rng(0), 1500)
    true = IOHMM.from_parameters(emission="gaussian", **truth)
    model = IOFHMM(3, 2, emission="gaussian", additive=additive, **RUN).fit(None, [y])
    assert model.score(None, [y]) > true.score(None, [y])
    assert (model.decode(None, [y])[0] == chains[:, ::-1]).mean() > 0.99  # The largest is first.
    assert model.n_parameters_ == 3 + 24 + (5 if additive else 16)
    if additive:
        assert_allclose(column(model, "effect on mean"), hmm_data.WEIGHTS, atol=0.05)


def test_three_latches_are_told_apart_from_their_sum():
    Y, latches = hmm_data.three_latches(np.random.default_rng(0), 40)
    model = MIOFHMM(3, 2, emission="gaussian", **RUN).fit(None, Y)
    assert (np.array(model.decode(None, Y)) == latches[..., ::-1]).mean() > 0.99


def test_noise_gives_no_hidden_latch(tmp_path):
    Y = list(np.random.default_rng(0).integers(2, size=(100, 20)))
    with pytest.warns(LatchWarning, match="has no latch"):
        MIOFHMM(**QUICK).fit(None, Y).save(tmp_path / "model")
    assert load(tmp_path / "model").n_latches_ == 0


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [3, 0, 4, 2, 1]])
def test_allowed_moves_find_the_order_of_their_states(order):
    rng, ring = np.random.default_rng(0), np.eye(5) + np.roll(np.eye(5), 1, axis=1)
    y = rng.normal(np.array(order)[np.cumsum(rng.random(600) < 0.1) % 5], 0.2)
    model = IOHMM(5, emission="gaussian", allowed=ring, n_restarts=8, **RUN).fit(None, [y])
    means = column(model, "mean").round()
    assert np.roll(means, -list(means).index(order[0])).tolist() == order
    assert model.n_parameters_ == 4 + 5 + 10


@pytest.mark.parametrize("seed", [8, 17, 19])
def test_change_points_are_found_though_a_level_comes_back(seed):
    y, stages = hmm_data.change_points(np.random.default_rng(seed))
    model = IOHMM(5, emission="gaussian", allowed=np.triu(np.ones((5, 5))), **RUN).fit(None, [y])
    assert (model.decode(None, [y])[0][:, 0] == stages).mean() > 0.97


@pytest.mark.parametrize("settings", [{}, {"learn_start": "stationary"}, {"shared": "mean"}])
def test_states_have_the_same_numbers_on_every_seed(settings):
    states = np.cumsum(np.random.default_rng(0).random(600) < 0.05) % 3
    means = 0 if "shared" in settings else np.array([9, -20, 0])[states]
    y = np.random.default_rng(1).normal(means, np.array([8, 0.1, 1])[states])
    for seed in range(3):
        model = IOHMM(3, emission="gaussian", n_restarts=8, random_state=seed, **settings)
        path = model.fit(None, [y]).decode(None, [y])[0][:, 0]
        assert (path == np.array([2, 0, 1])[states]).mean() > 0.95
        assert model.log_likelihood(None, [y])[0] == pytest.approx(model.history_[-1], abs=0.1)


def test_known_states_name_the_states_and_can_be_all_of_them():
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(400) < 0.1) % 3
    y = rng.normal(np.array([6, 0, 3])[states])
    model = IOHMM(3, emission="gaussian", **QUICK)
    model.fit(None, [y], known_states=[np.where(rng.random(400) < 0.05, states, -1)])
    assert_allclose(column(model, "mean"), [6, 0, 3], atol=0.3)
    model.fit(None, [y], known_states=[states])
    assert_allclose(column(model, "mean"), [y[states == s].mean() for s in range(3)], atol=1e-5)
    moves = np.bincount(3 * states[:-1] + states[1:], minlength=9).reshape(3, 3)
    assert_allclose(model.to_dense().trans[0], moves / moves.sum(axis=1)[:, None], atol=1e-4)


def test_known_states_may_be_of_one_component_in_a_model_of_tables():
    X, Y = [list("ab"), list("ba")], [[0, 1], [1, 1]]
    model = IOFHMM(2, 2, tol=0, max_iter=2, **QUICK).fit(X, Y)
    free = model.marginals(X, Y)[0][1, 1, 0]
    known = [[None, (None, 0)], None]
    assert model.marginals(X, Y, known_states=known)[0][1, 1, 0] == pytest.approx(1)
    gains = model.log_likelihood(X, Y, known_states=known) - model.log_likelihood(X, Y)
    assert_allclose(np.exp(gains), [free, 1])


def test_a_proper_optimum_beats_a_degenerate_one(shared):
    folder = shared / "data" / "numeric"
    model = IOHMM(3, emission="gaussian", n_restarts=32, **RUN)
    with pytest.warns(LatchWarning, match="passed over as degenerate.*equal 4"):
        model.fit(None, hmm_data.series(folder, "geyser", "duration"))
    assert column(model, "sd").min() > 0.1


def test_a_degenerate_optimum_with_no_rival_is_named():
    rng = np.random.default_rng(0)
    y = np.where(np.cumsum(rng.random(300) < 0.1) % 2, 0.0, rng.normal(5, 1, 300))
    with pytest.warns(LatchWarning, match="the fit is degenerate.*equal 0"):
        assert (
            IOHMM("auto", emission="gaussian", max_iter=20, **QUICK).fit(None, [y]).n_states_ == 2
        )
    other = rng.normal(size=300)
    with pytest.warns(LatchWarning, match="degenerate.*singular covariance"):
        IOHMM(2, emission=VECTOR, **QUICK).fit(None, [np.column_stack([other, other + y])])
    with warnings.catch_warnings(action="error"):  # A narrow state is no fault.
        IOHMM(2, emission="gaussian", **QUICK).fit(None, [y + rng.normal(0, 0.01, 300)])


def test_an_optimum_that_one_start_reached_is_named():
    y = np.random.default_rng(0).normal(size=200)
    with pytest.warns(LatchWarning, match="only one of the 3 starts"):
        IOHMM(5, emission="gaussian", shared="variance", n_restarts=3, **RUN).fit(None, [y])


def test_a_fit_that_is_cut_short_says_so():
    y = np.random.default_rng(0).normal(size=500)
    with pytest.warns(LatchWarning, match="still rising after max_iter=20"):
        assert not IOHMM(4, emission="gaussian", max_iter=20, **QUICK).fit(None, [y]).converged_


@pytest.mark.parametrize("has_inputs", [False, True])
def test_a_learnt_start_comes_back_through_from_dense(has_inputs):
    Y = [list("aab"), list("aabb"), list("ab")]
    X = [[0, 1, 0], [1, 1, 0, 0], [0, 1]] if has_inputs else None
    model = IOHMM(2, learn_start=True, max_iter=5, **QUICK).fit(X, Y)
    (start, *tables), symbols = model.to_dense(), (model.input_symbols_, model.output_symbols_)
    for twin in (
        IOHMM.from_dense(start, *tables, *symbols),
        IOHMM.from_dense(start.tolist(), *tables, *symbols, learn_start=True),
    ):
        assert_allclose(twin.log_likelihood(X, Y), model.log_likelihood(X, Y))
    numbers = fitted("gaussian").model
    with pytest.raises(InputError, match="use from_parameters"):
        IOHMM.from_dense(*numbers.to_dense(), [], numbers.output_symbols_)


def test_an_entered_zero_stays_zero_through_training_and_saving(tmp_path):
    entered = IOHMM.from_parameters([1, 0], [[0.5, 0.5], [0, 1]], [[1, 0], [0.5, 0.5]], "ab")
    IOHMM(init=entered).fit(None, [list("aabab"), list("aaab")]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    for found, given in zip(model.to_dense(), entered.to_dense(), strict=True):
        assert_array_equal(found == 0, given == 0)
    assert model.log_likelihood(None, [list("ba")])[0] == -np.inf
    with pytest.raises(InputError, match="impossible"):
        IOHMM(init=entered).fit(None, [list("ba")])


def test_entered_parameters_start_a_model_of_another_form():
    outputs = [TRUTHS["gaussian"], {"probabilities": STICKY}]
    kinds = "gaussian", "categorical"
    entered = IOHMM.from_parameters([0.5, 0.5], STICKY, emission=kinds, outputs=outputs)
    Y, Z = entered.sample([[None] * 400], 0), np.random.default_rng(0).normal(size=(1, 400))
    model = IOHMM(init=entered, lags=1, shared="variance")
    model.fit([list("ab") * 200], Y, transition_covariates=Z)
    assert_allclose(model.to_dense().emit[0][:2, :, 0], [[0, 3]] * 2, atol=0.4)
    assert np.ptp(column(model, "sd")) == 0
    assert {row.term for row in model.summary()} == {None, "intercept", "z0", "y0 lag 1"}


def test_a_zero_that_training_never_had_is_impossible_until_it_is_learnt():
    y = np.random.default_rng(0).gamma(2, size=50)
    model = IOHMM(1, emission="gamma", **QUICK).fit(None, [y])
    assert model.log_likelihood(None, [[1, 0]])[0] == -np.inf
    more = IOHMM(init=model).fit(None, [[*y, 0]])
    assert column(more, "zero_mass") == pytest.approx(1 / 51, rel=0.01)


@pytest.mark.parametrize(
    ("emission", "shape", "message"),
    [
        ("gaussian", (300, 2), r'list\(Y\).*\[Y\] with emission="multivariate_gaussian"'),
        ("gaussian", (12, 4), "12 sequences of 4 steps or"),
        ("categorical", (300, 1), "300 sequences of 1 step or"),
        (VECTOR, (300, 2), r"put it in a list: \[Y\]"),
        (("poisson", "poisson"), (5, 2), r"put it in a list: \[Y\]"),
    ],
)
def test_an_array_that_may_be_one_sequence_is_refused(emission, shape, message):
    with pytest.raises(InputError, match=message):
        IOHMM(2, emission=emission).fit(None, np.ones(shape, int))


def test_a_wider_array_is_taken_for_many_sequences_with_a_word():
    Y, model = np.ones((50, 13)), IOHMM(1, emission="gaussian", max_iter=1, **QUICK)
    with pytest.warns(LatchWarning, match="as in hmmlearn"):
        model.fit(None, Y)
    with warnings.catch_warnings(action="error"):
        model.fit(None, list(Y))


def test_one_sequence_as_a_list_of_steps_is_not_silently_many():
    steps = NUMBERS.tolist()
    with pytest.raises(InputError, match=r"put it in a list: \[Y\]"):
        IOHMM(2, emission=VECTOR).fit(None, steps)
    with pytest.warns(LatchWarning, match="as in hmmlearn"):
        IOHMM(1, emission="gaussian", max_iter=1, **QUICK).fit(None, steps)


NUMBERS = np.random.default_rng(0).normal(size=(30, 2))
GAUSSIAN = {"emission": "gaussian"}
STATIONARY = GAUSSIAN | {"learn_start": "stationary"}
FORWARDS = np.triu(np.ones((2, 2), bool))


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (IOHMM(2, emission="gamma"), {"Y": [[1, -1]]}, r"Y\[0\]\[1\] is -1.0, but a gamma"),
        (IOHMM(2, emission="gamma"), {"Y": [[0, 0]]}, "is 0 at every step"),
        (IOHMM(2, emission="von_mises"), {"Y": [[1, 90]]}, "90.0.*in radians"),
        (IOHMM(2, emission="negative_binomial"), {"Y": [[0.5]]}, "must be a count"),
        (IOHMM(2, emission=VECTOR), {"Y": [NUMBERS[:, [0, 1, 0]]]}, "singular.*'y0', 'y2' follows"),
        (IOHMM(2, emission=VECTOR), {"Y": [NUMBERS * [1, 0]]}, "singular: 'y1' never varies"),
        (IOHMM(2, emission=VECTOR), {"Y": [NUMBERS.T]}, "30 dimensions need more than 2 steps"),
        (IOHMM(2, emission=(VECTOR, VECTOR)), {}, "once at most"),
        (IOHMM(2, learn_start="steady"), {}, "learn_start must be"),
        (IOHMM(2, **STATIONARY), {"X": [[0, 1] * 15]}, "depend on the inputs"),
        (IOHMM(2, **STATIONARY), {"transition_covariates": [NUMBERS]}, "depend on transition_cov"),
        (IOHMM(2, allowed=FORWARDS, **STATIONARY), {}, "cannot be reached again"),
        (MIOFHMM(1, 2, **STATIONARY), {}, "a latch would always start set"),
        (IOHMM(2, lags=-1), {}, "lags must be"),
        (IOHMM(2, lags=30, **GAUSSIAN), {}, "no output is left"),
        (IOHMM(2, lags=1), {"Y": [list("abab")]}, "give it as input X"),
        (IOHMM(2, shared=1), {}, "shared must be"),
        (IOHMM(2, shared="slopes", **GAUSSIAN), {}, "can share 'variance', 'intercept'"),
        (IOHMM(2, shared="variance", emission="poisson"), {"Y": [[1]]}, "does not have"),
        (IOHMM(2, shared=("mean", "variance"), **GAUSSIAN), {}, "nothing is left"),
        (IOFHMM(additive=True, shared="mean", **GAUSSIAN), {}, "nothing is left"),
        (MIOFHMM(additive=True, inference="approximate"), {"X": [[0]], "Y": [[0]]}, "Use exact"),
        (IOHMM(3, allowed=FORWARDS), {}, r"allowed must have shape \(3, 3\)"),
        (IOHMM("auto", allowed=FORWARDS), {}, 'in place of "auto"'),
        (IOHMM(2, allowed=STICKY), {}, "True and False"),
        (IOHMM(2, allowed=[[1, 1], [0, 0]]), {}, "no move from 1"),
        (MIOFHMM(1, 2, allowed=[[1, 1], [1, 0]]), {}, "let a latch stay"),
        (IOHMM("auto", **GAUSSIAN), {"known_states": [[0] * 30]}, 'in place of "auto"'),
        (IOHMM(2, **GAUSSIAN), {"known_states": [[0] * 29]}, "has length 29"),
        (IOHMM(2, **GAUSSIAN), {"known_states": [[0, 2] * 15]}, r"\[0\]\[1\] is 2.*from 0 to 1"),
        (IOHMM(2, allowed=FORWARDS, **GAUSSIAN), {"known_states": [[0, 1] * 15]}, "is impossible"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(model, given, message):
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": None, "Y": [NUMBERS[:, 0]]} | given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "takes probabilities, optionally symbols, but was given nothing"),
        (GAUSSIAN | {"means": [0, 1], "sd": 1}, "takes mean, sd, but was given means, sd"),
        (GAUSSIAN | {"mean": [0, 1, 2], "sd": 1}, r"mean must have shape \(2,\)"),
        (GAUSSIAN | {"mean": [0, 1], "sd": [1, 0]}, "sd must hold positive"),
        ({"probabilities": [[0.5, 0.6], [1, 0]]}, r"probabilities\[0\] must hold"),
        ({"emission": VECTOR, "mean": np.eye(2), "covariance": np.ones((2, 2))}, "definite"),
        ({"emission": ("poisson", "poisson"), "rate": 1}, "a dict of parameters for each"),
    ],
)
def test_from_parameters_checks_them(given, message):
    with pytest.raises(InputError, match=message):
        IOHMM.from_parameters([0.5, 0.5], STICKY, **given)


def test_a_query_needs_the_lags_and_the_dimensions_of_the_fit():
    with pytest.raises(InputError, match="give Y"):
        fitted("lagged counts").model.predict([[None] * 3])
    with pytest.raises(InputError, match="has 3 outputs at a step, but Y has 2"):
        fitted("full covariance").model.decode(None, [NUMBERS])
    frame = pl.DataFrame(NUMBERS, ["east", "north"])
    model = IOHMM(1, emission=VECTOR, **QUICK).fit(None, [frame])
    assert "correlation of east and north" in str(model.rules())
    with pytest.raises(InputError, match="but Y has north, east"):
        model.score(None, [frame["north", "east"]])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("vector lags", lambda stored: stored.update(lags=2)),
        ("vector lags", lambda stored: stored.update(shared=["nothing"])),
        ("vector lags", lambda stored: stored.update(learn_start="stationary")),
        ("vector lags", lambda stored: stored["emissions"][1]["constants"]["scales"].pop()),
        ("vector lags", lambda stored: stored["emissions"][1].update(impossible=[0])),
        ("cycle", lambda stored: stored.update(impossible_moves=[0, 3, 6])),
        ("cycle", lambda stored: stored.update(impossible_moves=[9])),
        ("movement", lambda stored: stored["emissions"][0]["constants"].update(has_zeros=False)),
    ],
)
def test_a_damaged_model_is_refused(name, damage):
    stored = json.loads(json.dumps(serialising.to_json(fitted(name).model.model_)))
    damage(stored["regressions"])
    with pytest.raises(InputError):
        serialising.from_json(stored)
