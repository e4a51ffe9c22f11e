"""What `LatchClassifier` learns, on small seeded tasks."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from benchmarks import reliability, tasks
from latchhmm import LatchClassifier, LatchWarning, read_events

QUICK = {name: trial for name, trial in reliability.TRIALS.items() if trial.length == 100}


@pytest.mark.parametrize("name", QUICK)
def test_solves_each_task_at_ten_times_the_training_length(name):
    solved, _, _ = reliability.attempt(QUICK[name]._replace(stretch=10), seed=1000)
    assert solved


def many_causes(rng, n):
    """Each of 14 events adds to the log-odds, which no one block could hold."""
    present = rng.random((n, 14)) < 0.4
    x = [rng.permutation([*np.flatnonzero(row), *rng.integers(20, 24, 6)]) for row in present]
    chance = 1 / (1 + np.exp(present @ np.resize([1.5, -1.5], 14)))
    return x, rng.random(n) < chance, chance


def test_the_smallest_model_is_found():
    rng = np.random.default_rng(0)
    assert LatchClassifier(random_state=0).fit(*tasks.first_symbol(rng, 300, 30)).n_latches_ == 1
    assert LatchClassifier(random_state=0).fit(*tasks.order(rng, 300, 30)).n_latches_ == 2


def test_noise_gives_no_latch_and_says_so():
    x, y = tasks.random_labels(np.random.default_rng(0), 400, 30)
    with pytest.warns(LatchWarning, match="no latch"):
        model = LatchClassifier(random_state=0).fit(x, y)
    assert model.n_latches_ == 0
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], y.mean(), atol=0.01)


def test_a_trigger_that_works_70_percent_of_the_time_keeps_its_randomness():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, 4000)
    x = [rng.permutation([0] * count + rng.integers(1, 5, 20).tolist()) for count in counts]
    model = LatchClassifier(inference="exact", random_state=0)
    model.fit(x, rng.random(4000) < 1 - 0.3**counts)
    asked = [[0] * count + [1, 2, 3, 4] * 1000 for count in range(4)]
    np.testing.assert_allclose(model.predict_proba(asked)[:, 1], 1 - 0.3 ** np.arange(4), atol=0.03)
    assert model.n_latches_ == 1


def test_neighbours_are_learnt_though_no_hard_latch_sees_them():
    def task(n):
        x = np.random.default_rng(n).integers(0, 6, (n, 20))
        return x, ((x[:, :-1] == 0) & (x[:, 1:] == 1)).any(axis=1)

    assert LatchClassifier(random_state=0).fit(*task(600)).score(*task(500)) == 1


def test_many_causes_get_many_latches_and_a_limit_is_kept():
    rng = np.random.default_rng(0)
    (x, y, _), (x_test, y_test, chance) = many_causes(rng, 3000), many_causes(rng, 2000)
    free = LatchClassifier(random_state=0).fit(x, y)
    assert log_loss(y_test, free.predict_proba(x_test)) < 1.06 * log_loss(y_test, chance)
    sizes, losses = np.array(free.size_curve_).T
    assert (np.diff(sizes) > 0).all()
    assert losses[-1] < 0.8 * losses[0]
    assert free.n_latches_ in sizes
    assert 0 < LatchClassifier(max_latches=3, random_state=0).fit(x, y).n_latches_ <= 3


def test_copies_of_noise_are_not_remembered():
    x, y = tasks.random_labels(np.random.default_rng(0), 200, 30)
    with pytest.warns(LatchWarning):
        assert LatchClassifier(random_state=0).fit(x.repeat(3, 0), y.repeat(3)).n_latches_ == 0


def test_threads_do_not_change_a_model_of_many_latches():
    x, y, _ = many_causes(np.random.default_rng(1), 1000)
    one, two = (LatchClassifier(n_jobs=n, random_state=3).fit(x, y) for n in (1, 2))
    assert len(one.model_.rules) > 8
    np.testing.assert_array_equal(one.predict_proba(x), two.predict_proba(x))


def test_early_probabilities_are_calibrated_for_unfinished_cases():
    rng = np.random.default_rng(0)
    warned, failed = rng.random(3000) < 0.5, rng.random(3000)
    failed = failed < np.where(warned, 0.8, 0.1)
    x = [
        ["start", "warn" if w else "fine", "work", "crash" if f else "stop"]
        for w, f in zip(warned, failed, strict=True)
    ]
    model = LatchClassifier(early=True, random_state=0).fit(x, failed)
    asked = [["start"], ["start", "warn"], ["start", "fine", "work"], x[failed.argmax()]]
    np.testing.assert_allclose(model.predict_proba(asked)[:, 1], [0.45, 0.8, 0.1, 1], atol=0.04)


def test_a_rule_that_only_held_out_cases_show_is_still_learnt():
    x = [["a"]] * 60 + [["b"]] * 60 + [["c"]] * 20
    y = [0] * 60 + [1] * 60 + [2] * 20
    held_out = np.arange(140) >= 110
    assert LatchClassifier(random_state=0).fit(x, y, held_out=held_out).score(x, y) == 1


def test_a_sample_for_the_search_does_not_bias_the_probabilities(monkeypatch):
    monkeypatch.setattr("latchhmm.forecast.folds.MOST_MOMENTS", 600)
    rng = np.random.default_rng(0)
    x, is_marked = tasks.first_symbol(rng, 10_000, 12)
    y = rng.random(10_000) < np.where(is_marked, 0.1, 0.005)
    model = LatchClassifier(random_state=0).fit(x, y)
    expected = [y[is_marked == value].mean() for value in (0, 1)]
    np.testing.assert_allclose(model.predict_proba([[0, 20], [1, 20]])[:, 1], expected, atol=0.004)


def test_no_rule_is_invented_on_sepsis(shared):
    log = read_events(shared / "data" / "sepsis.csv.gz")
    with pytest.warns(LatchWarning, match="no latch"):
        assert LatchClassifier(random_state=0).fit(log.sequences, log.labels).n_latches_ == 0


def test_a_rule_too_large_for_one_block_is_still_crisp():
    def majority_of_seven(n):
        rng = np.random.default_rng(n)
        present = rng.random((n, 7)) < 0.5
        events = np.where(present, np.arange(7), 9)  # Fillers, or the length would tell.
        return rng.permuted(events, axis=1).tolist(), present.sum(1) > 3

    model = LatchClassifier(random_state=0).fit(*majority_of_seven(2000))
    assert model.model_.is_crisp
    assert model.score(*majority_of_seven(500)) == 1


def test_the_first_of_ten_events_takes_one_latch():
    x = np.random.default_rng(0).integers(0, 10, (800, 4))
    model = LatchClassifier(random_state=0).fit(x, x[:, 0])
    assert (model.n_latches_, model.score(x, x[:, 0])) == (1, 1)


@pytest.mark.parametrize("others", [[0], [0, 1]])
@pytest.mark.parametrize("n_rare", [1, 3])
def test_a_class_too_rare_to_hold_out_gets_no_invented_rule(others, n_rare):
    x = tasks.order(np.random.default_rng(0), 300, 10)[0]
    y = [9] * n_rare + np.resize(others, 300 - n_rare).tolist()
    with pytest.warns(LatchWarning, match="no latch"):
        assert LatchClassifier(random_state=0).fit(x, y).n_latches_ == 0


def test_counts_of_equal_cases_are_held_out_as_the_cases_would_be():
    x, y, counts = [["a"], ["a"], ["b"], ["b"]], [0, 1, 0, 1], [4000, 1000, 1000, 4000]
    quality = LatchClassifier(random_state=0).fit(x, y, counts).evidence_["quality"]
    assert quality["cases"] == pytest.approx(2000, rel=0.06)
    assert quality["accuracy"] == pytest.approx(0.8, abs=0.03)


def test_approximate_takes_n_latches_as_a_limit_on_few_cases_too():
    x, y = tasks.first_symbol(np.random.default_rng(0), 80, 10)
    assert LatchClassifier(40, inference="approximate", random_state=0).fit(x, y).n_latches_ == 1


def test_many_small_classes_are_learnt():
    x, y = [["start", i % 200] for i in range(1600)], np.arange(1600) % 200
    assert LatchClassifier(inference="approximate", random_state=0).fit(x, y).score(x, y) == 1


def test_a_faultless_block_has_no_rules_beside_it_in_a_log_with_times():
    x, y = tasks.nested_race(np.random.default_rng(0), 600, 12)
    case = np.arange(len(x)).repeat(12)
    columns = {"case": case, "event": x.ravel(), "label": y[case], "time": np.arange(x.size)}
    log = read_events(pl.DataFrame(columns), use_all=True)
    model = LatchClassifier(random_state=0).fit(log)
    assert (len(model.model_.blocks), model.model_.rules, model.score(log)) == (1, (), 1)


def test_a_streams_attribute_is_a_plain_test():
    rng = np.random.default_rng(0)
    machine = rng.integers(40, size=12_000)
    fails = rng.random(len(machine)) < np.where(machine % 4 == 0, 0.1, 0.005)
    columns = {
        "case": machine,
        "event": np.where(fails, "Fail", rng.choice(["Start", "Stop"], len(machine))),
        "time": np.sort(rng.integers(100 * 86_400, size=len(machine))) + 1_700_000_000,
        "make": np.array(["old", "new", "newer", "newest"])[machine % 4],
    }
    log = read_events(pl.DataFrame(columns), outcome="Fail", window="3d", within="1d", use=["make"])
    assert LatchClassifier(random_state=0).fit(log).rules()[0].condition == "make is old"
