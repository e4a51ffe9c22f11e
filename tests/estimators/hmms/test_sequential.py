"""One battery of coherence tests, run on every kind of model with outputs at every step."""

import pickle
import warnings
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from latchhmm import IOFHMM, IOHMM, MIOFHMM, InputError, LatchWarning, load
from latchhmm.hmm.inference import reference

PLAIN = {"tol": 0, "max_iter": 8, "n_restarts": 2, "random_state": 0}
EXACT = {
    "one latch": MIOFHMM(1, 3, **PLAIN),
    "two latches": MIOFHMM(2, 3, **PLAIN),
    "random starts": MIOFHMM(2, 2, init="random", **PLAIN),
    "a free component": MIOFHMM(1, 2, n_free=1, **PLAIN),
    "soft": MIOFHMM(2, 2, soft=True, **PLAIN),
    "searched": MIOFHMM(random_state=0),
    "searched and padded": MIOFHMM(2, 4, random_state=0),
    "factorial": IOFHMM(2, 2, **PLAIN),
    "ordinary": IOHMM(4, **PLAIN),
    "one state": IOHMM(1, **PLAIN),
    "approximate and crisp": MIOFHMM(2, 3, inference="approximate", random_state=0),
}
MODELS = EXACT | {
    "approximate": MIOFHMM(3, 3, inference="approximate", **PLAIN),
    "approximate and soft": MIOFHMM(2, 2, n_free=1, soft=True, inference="approximate", **PLAIN),
}


def data(seed, n):
    """The output is mostly the first of "a" and 1 so far. Lengths start at 0 and 1."""
    rng, X, Y = np.random.default_rng(seed), [], []
    for length in [0, 1, *rng.integers(2, 12, n - 2)]:
        xs = [["a", 1, ("b", 2.5), "c"][i] for i in rng.integers(0, 4, length)]
        firsts = [next((x for x in xs[: t + 1] if x in ("a", 1)), "c") for t in range(length)]
        noisy = [y if rng.random() < 0.9 else "c" for y in firsts]
        X.append(xs)
        Y.append([y if rng.random() < 0.7 else None for y in noisy])
    return X, Y


TRAINING, (X, Y) = data(0, 150), data(1, 12)
FITTED = {}


def fitted(name):
    if name not in FITTED:
        FITTED[name] = clone(MODELS[name]).fit(*TRAINING)
    return FITTED[name]


@pytest.fixture(params=MODELS)
def model(request):
    return fitted(request.param)


@pytest.fixture(params=EXACT)
def exact(request):
    return fitted(request.param)


def coded(model, xs, ys):
    x = np.array([model.input_symbols_.index(x) for x in xs], int)
    return x, np.array([-1 if y is None else model.output_symbols_.index(y) for y in ys], int)


def all_close(left, right):
    for one, other in zip(left, right, strict=True):
        assert_allclose(one, other, atol=1e-9)


def test_inference_agrees_with_the_reference(exact):
    dense = exact.to_dense()
    results = exact.log_likelihood(X, Y), exact.posteriors(X, Y), exact.predict_proba(X, Y)
    for xs, ys, score, gamma, predicted in zip(X, Y, *results, strict=True):
        x, y = coded(exact, xs, ys)
        truth = reference.forward_backward(*dense, x, y)
        assert score == pytest.approx(truth.log_likelihood, abs=1e-9)
        assert_allclose(gamma, truth.gamma, atol=1e-9)
        assert_allclose(
            predicted, np.einsum("ts,tsy->ty", truth.predicted, dense.emit[x]), atol=1e-9
        )


def test_decoding_and_marginals_count_states_as_to_dense_does(exact):
    sizes = [size for block in exact.model_.blocks for size in block.structure.sizes]
    values = np.column_stack(np.unravel_index(np.arange(np.prod(sizes)), sizes))
    holds = np.eye(max(sizes))[values]
    results = exact.decode(X, Y), exact.marginals(X, Y), exact.posteriors(X, Y)
    for xs, ys, path, marginals, gamma in zip(X, Y, *results, strict=True):
        assert_array_equal(
            path, values[reference.viterbi(*exact.to_dense(), *coded(exact, xs, ys))]
        )
        assert_allclose(marginals, np.einsum("ts,shn->thn", gamma, holds), atol=1e-12)


def test_from_dense_gives_the_same_model(exact):
    twin = IOHMM.from_dense(*exact.to_dense(), exact.input_symbols_, exact.output_symbols_)
    assert_allclose(twin.log_likelihood(X, Y), exact.log_likelihood(X, Y), atol=1e-9)
    all_close(twin.predict_proba(X), exact.predict_proba(X))


def test_samples_follow_the_likelihood(exact):
    xs, n = ["c", "a", 1], 4000
    drawn = Counter(map(tuple, exact.sample([xs] * n, random_state=1)))
    chances = np.exp(exact.log_likelihood([xs] * len(drawn), list(drawn)))
    assert chances.sum() > 0.98
    assert (abs(np.array([*drawn.values()]) - n * chances) < 5 * np.sqrt(n * chances) + 2).all()


def test_the_likelihood_is_the_product_of_the_predictions(model):
    results = model.predict_proba(X, Y), model.log_likelihood(X, Y)
    for xs, ys, predicted, score in zip(X, Y, *results, strict=True):
        y = coded(model, xs, ys)[1]
        assert np.log(predicted[y >= 0, y[y >= 0]]).sum() == pytest.approx(score, abs=1e-9)


def test_with_no_outputs_given_prediction_is_from_the_inputs_alone(model):
    probabilities = model.predict_proba(X)
    all_close(model.predict_proba(X, [[None] * len(xs) for xs in X]), probabilities)
    likeliest = [[model.output_symbols_[y] for y in p.argmax(axis=1)] for p in probabilities]
    assert model.predict(X) == likeliest


def test_history_never_falls(model):
    assert np.isfinite(model.history_).all()
    assert (np.diff(model.history_) >= -1e-9 * abs(model.history_[0])).all()
    if model.tol == 0:
        assert len(model.history_) == model.max_iter
        assert not model.converged_


def test_every_row_is_a_distribution(model):
    for table in [*model.to_dense(), *model.marginals(X, Y), *model.posteriors(X, Y)]:
        assert (table >= 0).all()
        assert_allclose(table.sum(axis=-1), 1)


def test_a_ragged_batch_scores_as_its_sequences_do_alone(model):
    for method in model.log_likelihood, model.marginals, model.decode, model.predict_proba:
        all_close(method(X, Y), [method([xs], [ys])[0] for xs, ys in zip(X, Y, strict=True)])
        assert len(method([], [])) == 0
    assert model.log_likelihood(X, Y)[0] == 0
    assert model.predict([]) == model.sample([]) == []
    assert list(map(len, model.sample(X))) == list(map(len, X))


def test_an_unseen_input_leaves_the_state_alone_with_one_warning(model):
    with pytest.warns(LatchWarning, match="'new', 'newer'") as caught:
        (states,) = model.marginals([["a", "new", "newer", "c"]])
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(states, model.marginals([["a", "c"]])[0][[0, 0, 0, 1]], atol=1e-12)


def test_an_unseen_output_is_impossible_and_is_passed_over(model):
    xs, missing = ["a", "c", "c"], ["a", None, "a"]
    scores = model.log_likelihood([[], xs, xs], [[], ["new", "a", "a"], missing])
    assert list(np.isneginf(scores)) == [False, True, False]
    with pytest.warns(LatchWarning, match="count as missing: 'new'"):
        states = model.posteriors([xs], [["a", "new", "a"]])
    all_close(states, model.posteriors([xs], [missing]))


def test_saving_and_pickling_keep_everything(model, tmp_path):
    model.save(tmp_path / "m.latch")
    for twin in load(tmp_path / "m.latch"), pickle.loads(pickle.dumps(model)):
        assert type(twin) is type(model)
        assert twin.get_params() == model.get_params()
        assert repr(twin.input_symbols_) == repr([1, "a", "c", ("b", 2.5)])
        assert_array_equal(twin.log_likelihood(X, Y), model.log_likelihood(X, Y))
        assert_array_equal(twin.history_, model.history_)
        assert (twin.converged_, twin.bic(X, Y)) == (model.converged_, model.bic(X, Y))


def test_one_seed_gives_one_model_on_any_number_of_threads(model):
    twin = clone(model).set_params(n_jobs=3).fit(*TRAINING)
    for one, other in zip(twin.to_dense(), model.to_dense(), strict=True):
        assert_array_equal(one, other)


def test_a_fitted_model_continues_from_where_it_was(model):
    twin = clone(type(model)(init=model, max_iter=3, tol=0)).fit(*TRAINING)
    assert len(twin.history_) == 3
    assert twin.score(*TRAINING) > model.score(*TRAINING) - 0.01
    assert twin.to_dense().trans.shape == model.to_dense().trans.shape


def test_continuing_takes_in_new_symbols(model):
    more = [*TRAINING[0], ["A", "c"]], [*TRAINING[1], ["B", "c"]]
    twin = type(model)(init=model, max_iter=3, random_state=0).fit(*more)
    assert twin.input_symbols_ == [*model.input_symbols_, "A"]
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(twin.log_likelihood(*more)).all()


@pytest.mark.parametrize(
    ("name", "count"),
    [("one latch", 4 * (2 + 3 * 2)), ("two latches", 4 * (12 + 9 * 2)), ("ordinary", 4 * (12 + 8))],
)
def test_bic_charges_for_the_shape(name, count):
    model, n_outputs = fitted(name), sum(y is not None for ys in Y for y in ys)
    assert model.n_parameters_ == count
    expected = count * np.log(n_outputs) - 2 * model.log_likelihood(X, Y).sum()
    assert model.bic(X, Y) == pytest.approx(expected)


def test_questions_check_their_arguments():
    with pytest.raises(NotFittedError):
        MIOFHMM().predict(X)
    with pytest.raises(InputError, match=r"X\[0\] has length 2, but Y\[0\] has length 1"):
        fitted("ordinary").decode([["a", "c"]], [["a"]])
    with pytest.raises(InputError, match="no outputs"):
        fitted("ordinary").bic([["a"]], [[None]])
