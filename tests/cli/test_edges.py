"""Odd questions get a sound answer, or a message that names the cause."""

import json

import numpy as np
import polars as pl
import pytest

from latchhmm import load, read_events
from latchhmm.cli.main import main


def cases(path, kinds, cost=1.0):
    """From the events of each kind of case, and the hours from each to the next."""
    rows = []
    for case in range(200):
        events, hours = kinds[case % len(kinds)]
        for step, event in enumerate(events):
            time = np.datetime64("2024-01-01T00:00:00") + (case + step * hours) * 3600
            rows.append((case, event, str(time), "B" in events, cost * (1 + case % 7)))
    pl.DataFrame(rows, ["case", "event", "time", "label", "cost"], orient="row").write_csv(path)
    return str(path)


@pytest.fixture
def fit(tmp_path, capsys):
    def run(kinds, *flags, status=0, cost=1.0):
        log = cases(tmp_path / "log.csv", kinds, cost)
        assert main(["fit", log, *flags, "-o", str(tmp_path / "model")]) == status
        return capsys.readouterr()

    return run


def test_a_remaining_time_is_never_negative(fit, tmp_path, capsys):
    kinds = [("CZ", 100), ("AZ", 1), ("BZ", 1), ("DZ", 100), ("EZ", 100)]
    fit(kinds, "--remaining-time", "--end", "Z")
    model = load(tmp_path / "model")
    output = model.model_.output
    assert (
        output.read(np.ones((1, model.model_.n_features)) * (output.weights[0, :, 0] < 0) * 9) == 0
    )
    new = cases(tmp_path / "new.csv", [("ABZ", 1)])
    assert model.predict(read_events(new, like=model)).min() >= 0
    assert main(["predict", str(tmp_path / "model"), new]) == 0
    assert "200 cases already over" in capsys.readouterr().err


def test_a_target_too_large_to_square_is_refused(fit):
    printed = fit([("AB", 1)], "--target", "cost", status=2, cost=-1e200)
    assert "column 'cost' has -7e+200, which is too large" in printed.err


def test_an_outcome_that_no_moment_comes_before_is_not_denied_of_the_cases(fit):
    printed = fit([("A", 1), ("BC", 1)], "--outcome", "A", status=2)
    assert "every moment of a case has the label 'other'" in printed.err


def test_one_block_says_what_it_could_not_use(fit):
    flags = "--label", "label", "--use", "cost", "--inference", "exact", "--max-rules", "1"
    printed = fit([("ABC", 1), ("ACC", 1)], *flags)
    assert "one block sees only the names of events" in printed.err
    assert "no block was found within --max-rules 1" in printed.err


def test_early_states_its_own_question(fit):
    printed = fit([("ABC", 1), ("ACC", 1)], "--label", "label", "--early")
    assert printed.out.startswith("After each event of a case: what is its 'label'?")


def test_counts_in_json_are_whole(fit):
    facts = json.loads(fit([("ABC", 1), ("ACC", 1)], "--label", "label", "--json").out)
    counts = facts["cases"], facts["baseline"]["cases"], *facts["confusion"][0]
    assert {type(count) for count in counts} == {int}
