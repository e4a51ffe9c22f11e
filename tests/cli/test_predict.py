import io

import numpy as np
import polars as pl
import pytest

from latchhmm import LatchClassifier, load
from latchhmm.cli.main import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Fitted in Python on numbers, which a file can only spell."""
    path = tmp_path_factory.mktemp("model") / "model"
    X, y = [[1, 3, 3], [2, 3], [3, 1], [3, 3, 2]] * 30, [True, False] * 60
    LatchClassifier(random_state=0).fit(X, y).save(path)
    return str(path)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    path = tmp_path / "logs" / "log.csv"
    path.write_text("case,event\n=b,2\n007,3\n=b,9\n007,1\n7,3\n")
    return path


@pytest.mark.parametrize("is_streamed", [False, True])
def test_it_prints_what_the_library_predicts(model, log, capsys, is_streamed):
    assert main(["predict", model, str(log.parent if is_streamed else log)]) == 0
    out, err = capsys.readouterr()
    table = pl.read_csv(io.StringIO(out), infer_schema=False)
    assert table.columns == ["case", "prediction", "p_False", "p_True"]
    assert table["case"].to_list() == ["'=b", "007", "7"]
    assert table["prediction"][:2].to_list() == ["False", "True"]
    expected = load(model).predict_proba([[2], [3, 1], [3]])
    assert np.array_equal(table[:, 2:].cast(pl.Float64).to_numpy(), expected)
    assert err.count("not seen in training") == 1
    assert "'9'" in err


def test_it_never_writes_over_its_inputs(model, log, capsys):
    before = log.read_text()
    for data, out in (log, log), (log, model), (log.parent, log.with_name("out.csv")):
        assert main(["predict", model, str(data), "-o", str(out)]) == 2
        assert "cannot write" in capsys.readouterr().err
    assert log.read_text() == before
    assert load(model).n_latches_ == 1


def test_a_failure_leaves_the_old_output_whole(model, log, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    log.write_text("case,event\n1,2\n,3\n")
    assert main(["predict", model, str(log), "-o", str(out)]) == 2
    assert main(["predict", str(log), model, "-o", str(out)]) == 2
    assert out.read_text() == "old"
