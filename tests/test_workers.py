import threading

import pytest

from latchhmm.workers import Workers


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1])
def test_results_keep_the_order_of_the_tasks(n_jobs):
    with Workers(n_jobs) as workers:
        assert workers.map(str, range(50)) == [str(number) for number in range(50)]


def test_tasks_run_at_once_and_no_thread_outlives_the_pool():
    before, meeting = set(threading.enumerate()), threading.Barrier(3, timeout=30)
    with Workers(3) as workers:
        assert sorted(workers.map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]
    assert set(threading.enumerate()) <= before


def test_an_error_in_a_task_reaches_the_caller():
    with Workers(3) as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda number: 1 / number, range(-20, 20))
