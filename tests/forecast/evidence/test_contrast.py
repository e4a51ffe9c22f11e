import numpy as np
import pytest
from scipy import stats

from latchhmm.forecast.evidence.contrast import Null, Sampling, Stretches, Units, dense


def p_value(holds, values, strata=None, *, cases=None, given=None, weights=None):
    sampling = Sampling(
        np.zeros(len(holds), int) if strata is None else dense(strata),
        np.ones(len(holds)) if weights is None else weights,
        None if cases is None else dense(cases),
    )
    return Null(values, sampling, given).test(holds).p_value


def test_a_plain_table_gets_about_the_tail_of_fisher_s_exact_test():
    for table in [[72, 168], [144, 816]], [[6, 1], [50, 950]], [[0, 200], [80, 720]]:
        counts = np.ravel(table)
        holds, values = np.repeat([1, 1, 0, 0], counts), np.repeat([1, 0, 1, 0], counts)
        exact = 2 * min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
        found = p_value(holds > 0, values > 0)
        assert 0.9 < stats.norm.isf(found / 2) / stats.norm.isf(exact / 2) < 1.02


def test_weights_count_as_copies():
    holds, values = np.array([1, 1, 0, 0]) > 0, np.array([1, 0, 1, 0]) > 0
    counts = np.array([30, 20, 100, 300])
    assert p_value(holds, values, weights=1.0 * counts) == pytest.approx(
        p_value(np.repeat(holds, counts), np.repeat(values, counts))
    )


@pytest.mark.parametrize("is_number", [False, True])
def test_what_a_stratum_or_an_earlier_rule_explains_is_no_evidence(is_number):
    rng = np.random.default_rng(0)
    cause = rng.random(3000) < 0.3
    proxy = rng.random(3000) < 0.1 + 0.7 * cause
    values = rng.lognormal(2 * cause) if is_number else rng.random(3000) < 0.02 + 0.8 * cause
    assert p_value(proxy, values) < 1e-20
    assert p_value(proxy, values, cause * 7) > 0.01
    assert p_value(proxy, values, given=cause[None]) > 0.01
    assert p_value(cause, values, given=proxy[None]) < 1e-20
    assert p_value(cause, values, given=cause[None]) == 1


def rare(rng):
    return p_value(rng.random(400) < 0.02, rng.random(400) < 0.03)


def long_tailed(rng):
    return p_value(rng.random(400) < 0.02, rng.lognormal(0, 2, 400))


def tiny_strata(rng):
    return p_value(rng.random(400) < 0.5, rng.random(400) < 0.5, np.arange(400) // 2)


def long_cases(rng):
    case = np.repeat(np.arange(100), rng.integers(1, 30, 100))
    return p_value((rng.random(100) < 0.1)[case], (rng.random(100) < 0.1)[case], cases=case)


def customers(rng):
    customer, credit = rng.integers(30, size=600), rng.random(30)
    values = rng.random(600) < rng.beta(1, 3, 30)[customer]
    units = Units(dense(customer), credit[customer])
    null = Null(values, Sampling(np.zeros(600, int), np.ones(600), units=(units,)))
    return null.test(credit[customer] > 0.8).p_value


def in_spells(rng, is_bad):
    order = np.arange(len(is_bad))
    stretches = Stretches(order // 20, order // 2)
    sampling = Sampling(0 * order, np.ones(len(order)), stretches=stretches)
    null = Null(rng.random(len(order)) < 0.1 + 0.6 * is_bad, sampling)
    return null.test(rng.random(len(order)) < 0.1 + 0.6 * is_bad).p_value


def bad_week(rng):
    return in_spells(rng, abs(np.arange(1000) - rng.integers(100, 900)) < 40)


@pytest.mark.parametrize("null", [rare, long_tailed, tiny_strata, long_cases, customers, bad_week])
def test_with_nothing_to_find_small_p_values_are_as_rare_as_they_say(null):
    p_values = np.array([null(np.random.default_rng(seed)) for seed in range(200)])
    assert (p_values < 0.05).sum() <= 18
    assert p_values.min() > 2e-4


def test_a_smooth_effect_of_a_shared_number_is_not_taken_for_dependence():
    rng = np.random.default_rng(0)
    level = rng.integers(10, size=5000)
    null = Null(rng.random(5000) < 0.05 + 0.06 * level, Sampling(0 * level, np.ones(5000)))
    assert null.test(level > 4, [Units(level, level / 9)]).z > 8
    assert null.test(level > 4, [Units(level)]).z < 5


def test_many_bad_spells_that_are_as_brief_as_a_stretch_are_no_evidence():
    is_bad = np.arange(3000) % 251 < 25
    assert min(in_spells(np.random.default_rng(seed), is_bad) for seed in range(40)) > 2e-4
