"""Files of versions 2 and 3, fitted to synthetic logs, with what `predict` wrote at the time.

They stand for files that users hold, so they are never made again.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from latchhmm import load
from latchhmm.cli.main import main

CLASSES = {
    "version_2/forecast": "LatchClassifier",
    "version_2/number": "LatchRegressor",
    "version_2/gaussian": "IOHMM",
    "version_3/forecast": "LatchClassifier",  # with each kind of test that this version added
}


@pytest.mark.parametrize("name", CLASSES)
def test_it_predicts_the_same_before_and_after_saving_again(name, tmp_path):
    fixture = Path(__file__).parent / f"{name}.latch"
    model, out = load(fixture), tmp_path / "out.csv"
    assert type(model).__name__ == CLASSES[name]
    model.save(tmp_path / "again")
    expected = pl.read_csv(fixture.with_suffix(".csv"))
    for path in fixture, tmp_path / "again":
        assert main(["predict", str(path), str(fixture.with_name("log.csv")), "-o", str(out)]) == 0
        assert_frame_equal(pl.read_csv(out, columns=expected.columns), expected, rel_tol=1e-9)
