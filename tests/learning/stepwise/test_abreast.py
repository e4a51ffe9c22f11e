from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from latchhmm.inference.expectation import expected_counts
from latchhmm.inference.simd.sweep import Layout
from latchhmm.inference.workers import Workers
from latchhmm.learning.stepwise.abreast import train_abreast
from latchhmm.model.structure import Structure
from tests.inference.examples import random_runs, random_steps


def train(n_runs, n_jobs, stop=lambda runs: False):
    rng = np.random.default_rng(0)
    steps = random_steps(rng, rng.integers(0, 60, 300))
    runs, layout = (
        random_runs(rng, Structure.latches(3, 3), steps, n_runs),
        Layout("list", 4, np.float64),
    )
    with Workers(n_jobs) as workers:

        def e_step(runs):
            return expected_counts(runs, steps, layout, workers)[0]

        return train_abreast(runs, e_step, 25, stop, len(steps.inputs), layout.lanes, workers)


@pytest.mark.parametrize(("n_runs", "n_jobs"), [(8, 2), (5, 2), (10, 2), (9, 7)])
def test_threads_change_no_bit(n_runs, n_jobs):
    alone, abreast = train(n_runs, 1), train(n_runs, n_jobs)
    assert abreast.history.shape == (25, n_runs)
    assert_array_equal(abreast.history, alone.history)
    assert_array_equal(abreast.runs.moves, alone.runs.moves)
    assert_array_equal(abreast.runs.emit, alone.runs.emit)
    assert_array_equal(abreast.counts.emit, alone.counts.emit)


def test_a_stop_ends_all_runs_at_the_same_update():
    updates = count(1)
    stopped = train(8, 2, stop=lambda runs: next(updates) == 3)
    assert_array_equal(stopped.history, train(8, 1).history[:20])
