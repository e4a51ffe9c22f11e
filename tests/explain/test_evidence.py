import json

import numpy as np
import pytest

from latchhmm import InputError
from latchhmm.explain import evidence, split
from latchhmm.explain.evidence import Evidence, gather
from latchhmm.explain.meanings import Meanings
from latchhmm.explain.rules import Rules
from latchhmm.learning.cases import Cases
from tests.explain import models

MODEL = models.additive([models.latch("A"), models.soft_latch({"B": 0.5})], [2, 1])


def test_a_weight_counts_as_so_many_cases(monkeypatch):
    cases = models.sampled(MODEL, 50)
    weighted = Cases(cases.sequences, cases.labels, np.full(50, 3.0))
    repeated = cases.take(np.repeat(np.arange(50), 3))
    expected = gather(MODEL, repeated, repeated, None)
    monkeypatch.setattr(evidence, "_BATCH_CELLS", 30)
    found = gather(MODEL, weighted, weighted, None)
    assert found["measured"] == expected["measured"]
    assert found["event_rates"] == pytest.approx(expected["event_rates"])
    assert found["quality"]["log_loss"] == pytest.approx(expected["quality"]["log_loss"])
    assert found["quality"]["cases"] == 150


def test_a_sample_of_many_training_cases_stands_for_all(monkeypatch):
    cases = models.sampled(MODEL, 3000)
    whole = gather(MODEL, cases, cases, None)["trained"]["states"]
    monkeypatch.setattr(evidence, "_MOST_TO_RANK_BY", 1000)
    np.testing.assert_allclose(
        gather(MODEL, cases, cases, None)["trained"]["states"], whole, rtol=0.2
    )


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
            assert "nan" not in str(Rules(Meanings(MODEL, stored)))
        except InputError as error:
            n_refused += "evidence is damaged" in str(error)
    assert n_refused > 15


def test_counts_that_do_not_add_up_are_refused():
    stored = models.measured(MODEL, 50)
    stored["measured"]["states"][1][1] += 5
    with pytest.raises(InputError, match="measured counts do not add up"):
        Evidence.of(MODEL, stored)


def test_held_out_cases_are_recalled_for_the_very_same_log_only():
    cases, mask = models.sampled(MODEL, 21), np.arange(21) % 4 == 0
    stored = json.loads(json.dumps(split.remember(MODEL, cases.sequences, cases.labels, mask)))
    turned = cases.take(np.arange(21)[::-1])
    assert (split.recall(MODEL, stored, cases.sequences, cases.labels) == mask).all()
    assert split.recall(MODEL, stored, cases.sequences, 1 - cases.labels) is None
    assert split.recall(MODEL, stored, turned.sequences, turned.labels) is None
    assert split.recall(MODEL, stored | {"held_out": 7}, cases.sequences, cases.labels) is None
