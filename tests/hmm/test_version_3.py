"""Model files of format version 3, fitted to synthetic data, with what each said when it was saved.

Between them they have every emission, lags, shared parameters, a stationary start, forbidden moves
and additive components. They must never be regenerated.
"""

import json
from pathlib import Path

import pytest

from latchhmm import load

FOLDER = Path(__file__).parent / "version_3"


@pytest.mark.parametrize("name", ["movement", "vector_lags", "additive", "cycle"])
def test_a_stored_model_says_what_it_said(name):
    model = load(FOLDER / f"{name}.latch")
    said = json.loads((FOLDER / f"{name}.json").read_text())
    assert model.log_likelihood(**said["given"])[0] == pytest.approx(said["log_likelihood"])
    assert model.n_parameters_ == said["n_parameters"]
    rows = model.summary().to_json()[-len(said["last_rows"]) :]
    for row, (part, label, estimate, error) in zip(rows, said["last_rows"], strict=True):
        assert (row["part"], row["name"], row["std_error"]) == (part, label, error)
        assert row["estimate"] == pytest.approx(estimate)
