import csv
import io

import numpy as np
import pytest

from latchhmm.cli.csv_output import write_batches


def write_csv(path, header, columns):
    write_batches(path, header, [columns])


def test_text_that_a_spreadsheet_would_run_stays_text(capsys):
    risky = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =x", "\t=x"]
    safe = ["-1", "a=b", 'a"b,c\nd', "é"]
    write_csv(None, ["=case", "p"], [risky + safe, np.full(10, -0.5)])
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=case", "p"]
    assert rows == [[cell, "-0.5"] for cell in [*(f"'{text}" for text in risky), *safe]]


def test_an_interruption_leaves_the_old_file_whole(tmp_path):
    def batches():
        yield [["new"]]
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    write_csv(path, ["case"], [["old"]])
    with pytest.raises(KeyboardInterrupt):
        write_batches(path, ["case"], batches())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("case\nold\n", [path])
