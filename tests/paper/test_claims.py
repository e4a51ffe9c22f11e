"""The paper's qualitative claims, and what our defaults add, on small seeded runs."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from latchhmm.data.events import ABSENT
from latchhmm.paper import protocol, tasks
from latchhmm.paper.protocol import Experiment
from latchhmm.paper.results import Result
from latchhmm.paper.systems import LSTM, System, train

SCOPE = protocol.FULL._replace(
    lags=(2, 3, 4, 10, 1000), test_lengths=(10, 30, 1000, 100_000), marker_spreads=(1, 10, 39)
)


@cache
def measured(task, setting, name, training, n_runs=3):
    experiment = next(e for e in protocol.experiments(task, SCOPE) if e.setting == setting)
    if training == "published":
        tests = {key: draw for key, draw in experiment.tests.items() if key <= 1000}
        experiment = experiment._replace(tests=tests)
    entrant = next(system for system in protocol.SYSTEMS[task] if system.name == name), training
    runs = (protocol.replicate(experiment, [entrant], 1, i)[entrant] for i in range(n_runs))
    return Result(task, setting, *entrant, tuple(runs))


@pytest.mark.parametrize("name", ["MIOFHMM", "MIOHMM"])
def test_latches_need_few_updates_whatever_the_lag(name):
    for lag in (2, 4, 10):
        result = measured("latch", lag, name, "published")
        assert result.n_stuck == 0
        assert result.updates < 4


@pytest.mark.parametrize("name", ["IOFHMM", "IOHMM"])
def test_without_latches_updates_multiply_with_each_step_of_lag(name):
    two, three, four = (measured("latch", lag, name, "published").updates for lag in (2, 3, 4))
    assert three > 1.5 * two
    assert four > 1.5 * three


def test_without_latches_a_random_start_never_crosses_ten_steps():
    assert measured("latch", 10, "IOHMM", "published").n_stuck == 3


def test_it_is_the_noise_outputs_that_slow_a_random_start_at_long_lags():
    rng, system = np.random.default_rng(0), System("MIOHMM", 1, 5)
    noisy, validation = tasks.latch(rng, 200, 1000), tasks.latch(rng, 50, 1000)
    last_only = np.full_like(noisy.outputs.codes, ABSENT)
    last_only[noisy.last_steps] = noisy.answers
    quiet = replace(noisy, outputs=replace(noisy.outputs, codes=last_only))
    assert train(system, "published", quiet, validation, rng).updates == 1
    assert train(system, "published", noisy, validation, rng).updates > 5


def test_with_our_defaults_updates_are_flat_up_to_lag_1000():
    near, far = (measured("latch", lag, "MIOFHMM", "defaults", 2) for lag in (10, 1000))
    assert near.n_stuck == far.n_stuck == 0
    assert far.updates < 2 * near.updates


def test_with_our_defaults_the_iohmm_crosses_the_gap_too():
    assert measured("latch", 1000, "IOHMM", "defaults", 1).n_stuck == 0


@pytest.mark.parametrize(("task", "setting"), [("order", 7), ("value", None)])
def test_one_random_start_often_sticks_and_then_fails_the_training_set_too(task, setting):
    result = measured(task, setting, "MIOFHMM", "published", 6)
    assert 0 < result.n_stuck < 6
    assert not any(run.fits_training for run in result.runs if not run.learnt)


def test_the_iofhmm_learns_order_only_when_sequences_are_short():
    assert measured("order", 7, "IOFHMM", "published").n_stuck == 0
    long = Experiment("order", 30, partial(tasks.order, n=500, length=30), {})
    entrant = System("IOFHMM", 2, 3), "published"
    assert not protocol.replicate(long, [entrant], 1, 0)[entrant].learnt


def test_one_latch_cannot_represent_order_however_wide():
    rng, system = np.random.default_rng(0), System("MIOHMM", 1, 9)
    data, validation = tasks.order(rng, 500, 7), tasks.order(rng, 500, 7)
    assert not protocol.can_represent(system, "order")
    assert train(system, "defaults", data, validation, rng).error(validation) > 0.2


@pytest.mark.parametrize(("task", "setting"), [("order", 20), ("value", None), ("marker", None)])
def test_our_defaults_never_stick(task, setting):
    assert measured(task, setting, "MIOFHMM", "defaults").n_stuck == 0


@pytest.mark.parametrize(("task", "epochs"), [("value", 130), ("marker", 976)])
def test_the_lstm_learns_both_tasks_in_about_the_epochs_reported(task, epochs):
    result = measured(task, None, LSTM.name, "published")
    assert result.n_stuck == 0
    assert epochs / 2 < result.updates < epochs * 2


def test_length_ruins_the_lstm_and_leaves_the_latch_alone():
    rival = measured("value", None, "LSTM", "published").errors
    assert rival[10] < 0.05
    assert rival[30] > 0.3
    assert rival[1000] > 0.8
    assert measured("value", None, "MIOFHMM", "published", 6).errors[1000] < 0.01
    ours = measured("value", None, "MIOFHMM", "defaults").errors
    assert ours == dict.fromkeys(SCOPE.test_lengths, 0)


def test_markers_near_store_fool_the_lstm_and_not_the_latch():
    rival = measured("marker", None, "LSTM", "published").errors
    published = measured("marker", None, "MIOFHMM", "published").errors
    assert rival[1] > 5 * rival[39]
    assert all(published[a] < rival[a] for a in SCOPE.marker_spreads)
    ours = measured("marker", None, "MIOFHMM", "defaults").errors
    assert ours == dict.fromkeys(SCOPE.marker_spreads, 0)
