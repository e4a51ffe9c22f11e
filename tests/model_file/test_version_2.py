"""Files of version 2, fitted to a synthetic log, with what `predict` wrote for them at the time.

They stand for files that users hold, so they are never made again.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from latchhmm import load
from latchhmm.cli.main import main

FIXTURES = Path(__file__).with_name("version_2")
CLASSES = {"forecast": "LatchClassifier", "number": "LatchRegressor", "gaussian": "IOHMM"}


@pytest.mark.parametrize("name", CLASSES)
def test_it_predicts_the_same_before_and_after_saving_again(name, tmp_path):
    model, out = load(FIXTURES / f"{name}.latch"), tmp_path / "out.csv"
    assert type(model).__name__ == CLASSES[name]
    model.save(tmp_path / "again")
    expected = pl.read_csv(FIXTURES / f"{name}.csv")
    for path in FIXTURES / f"{name}.latch", tmp_path / "again":
        assert main(["predict", str(path), str(FIXTURES / "log.csv"), "-o", str(out)]) == 0
        assert_frame_equal(pl.read_csv(out, columns=expected.columns), expected, rel_tol=1e-9)
