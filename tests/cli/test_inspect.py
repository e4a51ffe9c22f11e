import json

import pytest

from latchhmm.cli.main import main

LOG = "case,event,time,label\n1,B,2024-01-02,bad\n1,A,2024-01-01,bad\n2,A,2024-01-03,good\n"


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(text, *flags):
        (tmp_path / "log.csv").write_text(text)
        return main(["inspect", str(tmp_path / "log.csv"), *flags]), *capsys.readouterr()

    return run


def test_json_has_the_counts_and_one_line_says_how_the_file_was_understood(inspect):
    status, out, err = inspect(LOG, "--json")
    facts = json.loads(out)
    assert (status, facts["cases"], facts["events"], facts["symbols"]) == (0, 2, 3, 2)
    assert facts["labels"] == {"bad": 1, "good": 1}
    assert err.count("\n") == 1
    assert "case 'case', event 'event', time 'time', label 'label'" in err


def test_text_shows_an_example_and_cannot_drive_the_terminal(inspect):
    _, out, _ = inspect(LOG.replace("B", "\x1b[2J"))
    assert "example  1: A > \\x1b[2J" in out


def test_equal_sequences_with_different_labels_are_pointed_out(inspect):
    _, out, _ = inspect("case,event,label\n1,A,x\n2,A,y\n3,A,x\n4,B,x\n")
    assert "no model gets more than 75.0%" in out


def test_the_question_its_moments_and_the_columns_are_shown(inspect):
    text = "case,event,cost,team\n1,A,5,u\n1,B,,v\n1,X,,v\n2,A,7,u\n"
    _, out, err = inspect(text, "--outcome", "X", "--use", "cost")
    assert "question After each event of a case: will 'X' come later?" in out
    assert "moments  3 (X 66.7%, other 33.3%)" in out
    assert "cost  numbers from 5 to 7, on 67% of events" in out
    assert "team  not used: not asked for" in out
    assert "warning" not in err
    assert json.loads(inspect(text, "--target", "cost", "--json")[1])["labels"] is None


def test_flags_reach_the_reader(inspect):
    text = "case,v,mark\n1,0,a\n1,10,b\n"
    _, out, _ = inspect(text, "--json", "--event", "v", "--event", "mark", "--bins", "v=2")
    assert json.loads(out)["example"]["events"] == [["v<5", "a"], ["v>=5", "b"]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--case", "who"], "no column 'who'"),
        (["--window", "5"], "--window needs a duration with a unit"),
        (["--bins", "1"], "--bins needs a count"),
        (["--time", "time", "--no-time"], "contradict"),
        (["--encoding", "klingon"], "not an encoding"),
        (["--input-format", "pdf"], "--input-format must be one of"),
    ],
)
def test_a_bad_flag_is_one_line_and_status_2(inspect, flags, cause):
    status, out, err = inspect(LOG, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
