import json
from dataclasses import replace

import numpy as np
import pytest

from latchhmm import InputError
from latchhmm.forecast.evidence import cohort, gathering, split
from latchhmm.forecast.evidence.record import Evidence
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.rules import Rules
from tests.forecast.explain import models

MODEL = models.additive([models.latch("A"), models.soft_latch({"B": 0.5})], [2, 1])


def leaves(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)]
    return [value]


def test_a_weight_counts_as_so_many_cases():
    cases = models.sampled(MODEL, 50)
    weighted = replace(cases, weights=np.full(50, 3.0))
    rows = np.repeat(np.arange(50), 3)
    repeated = cases.of_cases(cases.events.take(rows), cases.targets[rows], cases.classes)
    found, expected = (models.evidence(MODEL, one, one) for one in (weighted, repeated))
    assert found["quality"]["cases"] == 150
    assert leaves(found) == pytest.approx(leaves(expected), abs=1e-5)


def test_parts_add_up_to_the_whole(monkeypatch):
    whole = models.measured(MODEL)
    monkeypatch.setattr(cohort, "_MOST_AT_ONCE", 300)
    parts = models.measured(MODEL)
    for stored in whole, parts:
        for support in stored["supports"]:
            assert support["rate"].pop("usual") == pytest.approx(0.35, abs=0.1)
    assert leaves(parts) == pytest.approx(leaves(whole))


def test_a_sample_of_many_training_cases_stands_for_all(monkeypatch):
    whole = models.measured(MODEL, 3000)["trained"]["states"]
    monkeypatch.setattr(gathering, "_MOST_TO_RANK_BY", 1000)
    np.testing.assert_allclose(models.measured(MODEL, 3000)["trained"]["states"], whole, rtol=0.2)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize(
    "junk", [None, "x", -1, 1e300, float("nan"), [], {}, [[1], 2], [9]], ids=str
)
def test_damage_anywhere_is_refused_or_harmless(junk):
    text, n_refused = json.dumps(models.measured(MODEL, 50) | {"size_curve": [[0, 0.7]]}), 0
    for *way, last in filter(None, places(json.loads(text))):
        stored = part = json.loads(text)
        for key in way:
            part = part[key]
        part[last] = junk
        try:
            assert "nan" not in str(Rules(Explainer(MODEL, stored)))
        except InputError as error:
            n_refused += "evidence is damaged" in str(error)
    assert n_refused > 15


def test_counts_that_do_not_add_up_are_refused():
    stored = models.measured(MODEL, 50)
    stored["trained"]["states"][1][1] += 5
    with pytest.raises(InputError, match="trained counts do not add up"):
        Evidence.of(MODEL, stored)


def test_held_out_cases_are_recalled_for_the_very_same_log_only():
    cases, mask = models.sampled(MODEL, 21), np.arange(21) % 4 == 0
    stored = json.loads(json.dumps(split.remember(MODEL, cases, mask)))
    turned = cases.of_cases(cases.events.take(np.arange(21)[::-1]), cases.targets, cases.classes)
    assert (split.recall(MODEL, stored, cases) == mask).all()
    assert split.recall(MODEL, stored, replace(cases, targets=1 - cases.targets)) is None
    assert split.recall(MODEL, stored, turned) is None
    assert split.recall(MODEL, stored | {"held_out": 7}, cases) is None
