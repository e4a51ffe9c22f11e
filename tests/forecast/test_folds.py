from dataclasses import replace

import numpy as np
import pytest

from latchhmm.data.events import Column, encode
from latchhmm.data.moments import Examples
from latchhmm.data.question import Question
from latchhmm.forecast import folds, holding_out


def cases(x, seed=0):
    return Examples.of_cases(
        encode(x), np.random.default_rng(seed).integers(2, size=len(x)), (0, 1)
    )


def test_a_case_is_on_one_side_with_all_its_moments_and_counts_about_once():
    rng = np.random.default_rng(0)
    examples, _ = cases(rng.integers(50, size=(500, 10))).at_every_step()
    held_out = holding_out.at_random(examples, rng)
    assert set(np.bincount(examples.groups, held_out)) == {0, 10}
    assert held_out.mean() == pytest.approx(0.2, abs=0.01)
    assert folds.design_effect(examples) == pytest.approx(10)
    assert 500 <= folds.fold(examples, held_out, rng).everything.sum() < 1000


def test_improbable_copies_are_one_group_and_short_equal_cases_are_not():
    rng = np.random.default_rng(0)
    assert (
        holding_out.with_copies_grouped(
            cases(rng.integers(9, size=(100, 20)).repeat(3, 0))
        ).n_groups
        == 100
    )
    assert holding_out.with_copies_grouped(cases(rng.integers(9, size=(300, 2)))).n_groups == 300


def test_cases_of_equal_events_are_merged_unless_their_times_or_values_count():
    rng = np.random.default_rng(0)
    plain = cases([["a", "b"]] * 200)

    def n_rows(question=Question(), **more):  # noqa: B008
        moments = type(plain.moments).at_end(replace(plain.events, **more))
        examples = replace(plain, moments=moments, question=question)
        return len(folds.fold(examples, np.zeros(200), rng).examples)

    times = np.cumsum(rng.random(400))
    assert n_rows() == n_rows(times=times) == 2
    assert n_rows(Question(uses_time=True), times=times) == 200
    assert n_rows(columns={"amount": Column(times)}) == 200


def test_a_class_of_few_cases_gets_fewer_moments_of_a_sample(monkeypatch):
    monkeypatch.setattr(folds, "MOST_MOMENTS", 3000)
    rng = np.random.default_rng(0)
    events = encode(rng.integers(9, size=(1000, 40)))
    examples, _ = Examples.of_cases(events, 1 * (np.arange(1000) < 100), (0, 1)).at_every_step()
    sample = folds.fold(examples, np.zeros(len(examples)), rng).examples
    common, rare = np.bincount(sample.targets)
    assert common / rare == pytest.approx(3, rel=0.1)
