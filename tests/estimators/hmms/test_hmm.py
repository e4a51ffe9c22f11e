import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from benchmarks import step_tasks
from latchhmm import IOFHMM, IOHMM, MIOFHMM, InputError, LatchWarning

X, Y = step_tasks.door(np.random.default_rng(0), 60, length=15)


def random_iohmm(rng, n_states=3, n_inputs=2, n_outputs=3):
    start = rng.dirichlet(np.ones(n_states))
    trans = rng.dirichlet(np.ones(n_states), (n_inputs, n_states))
    emit = rng.dirichlet(np.ones(n_outputs), (n_inputs, n_states))
    return IOHMM.from_dense(start, trans, emit, range(n_inputs), range(n_outputs))


def test_a_constant_input_gives_hmmlearns_results():
    hmm = pytest.importorskip("hmmlearn.hmm")
    ours = random_iohmm(np.random.default_rng(0), n_inputs=1)
    start, (trans,), (emit,) = ours.to_dense()
    theirs = hmm.CategoricalHMM(3, n_features=3)
    theirs.startprob_, theirs.transmat_, theirs.emissionprob_ = start @ trans, trans, emit
    xs = [[0] * 200]
    ys = ours.sample(xs, random_state=0)
    assert ours.log_likelihood(xs, ys)[0] == pytest.approx(theirs.score(np.array(ys).T), abs=1e-9)
    assert_allclose(ours.posteriors(xs, ys)[0], theirs.predict_proba(np.array(ys).T), atol=1e-9)
    assert_array_equal(ours.decode(xs, ys)[0][5:, 0], theirs.predict(np.array(ys).T)[5:])


def test_sampled_parameters_come_back():
    trans = [[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.05, 0.95]]]
    truth = IOHMM.from_dense([1, 0], trans, [[[0.9, 0.1], [0.15, 0.85]]] * 2, "ab", "xy")
    xs = np.random.default_rng(0).choice(["a", "b"], (600, 25))
    model = IOHMM(2, random_state=0).fit(xs, truth.sample(xs, random_state=1))
    for found, true in zip(model.to_dense(), truth.to_dense(), strict=True):
        assert_allclose(found, true, atol=0.06)


def test_late_outputs_overturn_early_ones_across_100_000_steps():
    trans = [[[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]]
    model = IOHMM.from_dense([1, 0, 0], trans, [[[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]]], [0], [0, 1])
    xs, ys = [[0] * 100_000], [[0] * 40_000 + [1] * 60_000]
    truth = np.log(0.5) + 40_000 * np.log(0.1) + 60_000 * np.log(0.9)
    assert model.log_likelihood(xs, ys)[0] == pytest.approx(truth, rel=1e-9)
    assert_allclose(model.posteriors(xs, ys)[0][:, 2], 1)
    assert (model.decode(xs, ys)[0] == 2).all()


@pytest.mark.parametrize("at", [0, 2, 4])
@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_an_input_acts_on_its_own_step(at, inference):
    def case(trigger):
        return ["go" if t == trigger else "-" for t in range(5)], [t >= trigger for t in range(5)]

    xs, ys = zip(*map(case, [0, 1, 2, 3, 4, 5] * 10), strict=True)
    model = MIOFHMM(1, 2, inference=inference, random_state=0).fit(xs, ys)
    assert model.predict([xs[at]]) == [ys[at]]
    assert model.decode([xs[at]], [ys[at]])[0][:, 0].tolist() == ys[at]


def test_an_output_of_probability_zero_gives_no_nan():
    trans = [[[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]]
    model = IOHMM.from_dense([1, 0, 0], trans, [[[1, 0], [1, 0], [0, 1]]], "x", "ab")
    xs, ys = [["x"] * 3] * 2, [list("abb"), list("aaa")]
    assert_allclose(model.log_likelihood(xs, ys), [-np.inf, np.log(0.5)])
    assert_allclose(model.posteriors(xs, ys), np.eye(3)[[[2] * 3, [1] * 3]], atol=1e-12)
    assert np.squeeze(model.decode(xs, ys)).tolist() == [[2] * 3, [1] * 3]
    assert_allclose(np.sum(model.predict_proba(xs, ys), axis=2), 1)
    with pytest.raises(InputError, match="impossible"):
        IOHMM(init=model).fit(xs, ys)


def test_a_pair_never_seen_with_an_output_backs_off_to_the_state():
    xs, ys = [list("-A?"), list("-B?"), list("--?")] * 30, [[None, None, y] for y in [1, 2, 0] * 30]
    model = MIOFHMM(random_state=0).fit(xs, ys)
    assert model.predict([["A", "-"], ["-", "B"]]) == [[1, 1], [0, 2]]
    with pytest.warns(LatchWarning):
        assert model.predict([["B", "new"]]) == [[2, 2]]


@pytest.mark.parametrize("max_iter", [1, 3])
def test_reaching_max_iter_is_not_convergence(max_iter):
    model = MIOFHMM(max_iter=max_iter, random_state=0).fit(X, Y)
    assert (model.converged_, len(model.history_), model.n_updates_) == (False, max_iter, max_iter)


def test_the_stopping_rule_is_a_relative_gain():
    model = IOHMM(2, n_restarts=1, max_iter=1000, tol=1e-4, random_state=0).fit(X, Y)
    gains = np.diff(model.history_) / abs(model.history_[1:])
    assert model.converged_
    assert gains[-1] <= 1e-4 < gains[:-1].min()


def test_continuing_is_the_same_as_not_stopping():
    plain = {"tol": 0, "n_restarts": 1, "random_state": 0}
    whole, half = (IOHMM(3, max_iter=n, **plain).fit(X, Y) for n in (6, 3))
    assert_allclose(IOHMM(init=half, max_iter=3, **plain).fit(X, Y).history_, whole.history_[3:])


def test_the_hash_seed_does_not_matter(tmp_path):
    MIOFHMM(soft=True, random_state=0).fit(X, Y).save(tmp_path / "here")
    script = "import sys, latchhmm; model = latchhmm.MIOFHMM(soft=True, random_state=0)\n"
    script += f"model.fit({X}, {Y}).save(sys.argv[1])"
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "there"], env=environment, check=True)
    assert (tmp_path / "there").read_text() == (tmp_path / "here").read_text()


@pytest.mark.parametrize("model", [MIOFHMM(2, 3), IOFHMM(2, 3), IOHMM(9)], ids=repr)
@pytest.mark.parametrize("ys", [[[0, 1], [1], []], [[0, 0], [0], []]])
def test_tiny_data_still_gives_the_shape_asked_for(model, ys):
    assert model.fit([["a", "b"], ["b"], []], ys).to_dense().trans.shape == (2, 9, 9)


@pytest.mark.parametrize("inference", ["exact", "approximate"])
def test_noise_gives_no_latch_and_says_so(inference, tmp_path):
    rng = np.random.default_rng(0)
    xs, ys = rng.integers(0, 3, (2, 50, 6))
    with pytest.warns(LatchWarning, match="no latch"):
        model = MIOFHMM(inference=inference, random_state=0).fit(xs, ys)
    assert model.n_latches_ == 0
    assert model.decode(xs, ys)[0].shape == (6, 0)
    assert_allclose(model.posteriors(xs, ys), np.ones((50, 6, 1)))
    assert len(model.sample(xs)) == 50
    model.save(tmp_path / "m.latch")


@pytest.mark.parametrize("settings", [{}, {"tol": 0}, {"inference": "approximate"}], ids=str)
def test_max_time_keeps_the_best_so_far(settings):
    with pytest.warns(LatchWarning, match="max_time"):
        model = MIOFHMM(2, 3, max_time=0, n_jobs=1, **settings).fit(X, Y)
    assert len(model.history_) == 1
    assert np.isfinite(model.log_likelihood(X, Y)).all()


@pytest.mark.parametrize("settings", [{}, {"tol": 0}, {"inference": "approximate"}], ids=str)
def test_ctrl_c_keeps_the_best_so_far(settings):
    stages = []

    def press_once(stage, fraction):
        stages.append(stage)
        if len(stages) == 2:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(LatchWarning, match="interrupted"):
            model = MIOFHMM(n_jobs=1, random_state=0, **settings).fit(X, Y, progress=press_once)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(model.history_) <= 2
    assert np.isfinite(model.log_likelihood(X, Y)).all()


def test_grid_search_prefers_the_model_with_a_state():
    search = GridSearchCV(IOHMM(random_state=0), {"n_states": [1, 2]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"n_states": 2}


@pytest.mark.parametrize(
    ("xs", "ys", "message"),
    [
        ([["a"]], [[0], [1]], "X has 1 sequences, but Y has 2"),
        ([["a"], ["a", "b"]], [[0], [1]], r"X\[1\] has length 2, but Y\[1\] has length 1"),
        ([], [], "X is empty"),
        ([[], ["a"]], [[], [None]], "Y has no outputs"),
        ([["a", np.nan]], [[0, 1]], r"X\[0\]\[1\]: NaN"),
        ([["a", "b"]], [[0, np.nan]], r"Y\[0\]\[1\]: NaN.*missing output is None"),
        ([["a", None]], [[0, 1]], r"X\[0\]\[1\]"),
        ([["a"], ["b"]], [0, 1], r"Y\[0\] is 0, not a sequence"),
    ],
)
def test_bad_data_is_refused(xs, ys, message):
    with pytest.raises(InputError, match=message):
        MIOFHMM().fit(xs, ys)


@pytest.mark.parametrize(
    "model",
    [
        MIOFHMM(n_latches=0),
        MIOFHMM(n_latches=True),
        MIOFHMM(n_values=1),
        MIOFHMM(n_values=2.5),
        MIOFHMM(n_free=-1),
        MIOFHMM(soft="yes"),
        MIOFHMM(inference="fast"),
        MIOFHMM(init="warm"),
        MIOFHMM(init=MIOFHMM()),
        IOFHMM(n_factors="auto"),
        IOHMM(n_states=0),
        IOHMM(n_restarts=0),
        IOHMM(max_iter=0),
        IOHMM(tol=np.nan),
        IOHMM(max_time=-1),
        IOHMM(n_jobs=0),
        IOHMM(random_state="seed"),
    ],
    ids=repr,
)
def test_a_bad_setting_is_named(model):
    name = repr(model).split("(")[1].split("=")[0]
    with pytest.raises(InputError, match=f"^{name} must be"):
        model.fit(X, Y)


def test_a_setting_may_not_contradict_init():
    with pytest.raises(InputError, match="n_states is 4, but the model given as init has 3"):
        IOHMM(4, init=random_iohmm(np.random.default_rng(0))).fit([[0]], [[0]])


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (MIOFHMM(30, 3), r'n_latches=\d, n_values=3.*inference="approximate"'),
        (MIOFHMM(10**12, 10**12), r"n_latches=1, n_values=\d+"),
        (MIOFHMM(10**9, 3, inference="approximate"), r"n_latches \+ n_free up to \d"),
        (IOFHMM(12, 4), r"n_factors=\d, n_values=4"),
        (IOHMM(10**6), r"n_states=\d{3,4}\b"),
    ],
    ids=repr,
)
def test_a_shape_too_large_for_memory_is_told_what_would_fit(model, advice):
    with pytest.raises(InputError, match=f"too large for memory.*What would fit: .*{advice}"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, [0.5, 0.6], "start must hold probabilities"),
        (0, 1, r"start must have shape \(states,\)"),
        (1, [[[1, 0], [np.nan, 1]]], r"trans\[0, 1\] must hold probabilities"),
        (1, [[[1, 0], [-1, 2]]], r"trans\[0, 1\] must hold probabilities"),
        (1, [[1, 0], [0, 1]], r"trans must have shape \(1, 2, 2\)"),
        (2, "text", "emit must be an array"),
        (4, "aa", "none twice"),
    ],
)
def test_from_dense_checks_its_arrays(position, value, message):
    arguments = [[1, 0], [np.eye(2)], [np.eye(2)], "x", "ab"]
    arguments[position] = value
    with pytest.raises(InputError, match=message):
        IOHMM.from_dense(*arguments)
