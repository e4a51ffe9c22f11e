import numpy as np
import pytest
from scipy import stats

from latchhmm.forecast.evidence.significance import Estimate, fisher, holm, p_higher


def test_fisher_agrees_with_scipy():
    rng = np.random.default_rng(0)
    for _ in range(100):
        table = rng.integers(0, 10 ** rng.integers(1, 4, (2, 2)))
        table = table if np.linalg.det(table) > 0 else table[::-1]
        expected = stats.fisher_exact(table, "greater").pvalue
        assert fisher(*table.ravel().tolist()) == pytest.approx(expected, rel=1e-8)


def test_means_are_compared_no_more_boldly_than_welch_does():
    rng = np.random.default_rng(0)
    for size in 3, 10, 1000:
        a, b = rng.normal(1 + 6 / size**0.5, 2, size), rng.normal(1, 1, 5 * size)
        found = p_higher(*(Estimate(x.mean(), len(x), x.var(ddof=1)) for x in (a, b)))
        expected = stats.ttest_ind(a, b, equal_var=False, alternative="greater").pvalue
        assert 0.9 * expected <= found <= expected**0.5


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert holm(np.array([0.009, 0.001, 0.004])).all()
    assert holm(np.array([0.009, 0.001, 0.006])).tolist() == [False, True, False]
    assert holm(np.zeros(0)).tolist() == []


@pytest.mark.parametrize("size", [2, 3, 5, 30, 100_000])
def test_a_number_s_interval_is_student_s(size):
    values = np.random.default_rng(0).normal(size=size)
    expected = stats.t.interval(0.95, size - 1, values.mean(), stats.sem(values))
    assert Estimate(values.mean(), size, values.var()).interval == pytest.approx(expected, rel=1e-3)
