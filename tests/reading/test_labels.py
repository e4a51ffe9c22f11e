import io

import pytest

from latchhmm import InputError
from tests.reading.logs import as_csv, by_case, labels_of, read

DAYS = {"1": "A B Fraud C", "2": "A Done B", "3": "A A", "4": "B Default", "5": "Fraud"}
LOG = as_csv(
    ["case", "event", "time"],
    [
        (case, event, f"2024-01-{day + 1:02}")
        for case, events in DAYS.items()
        for day, event in enumerate(events.split())
    ],
)


def test_a_label_may_stand_on_one_row_of_its_case():
    log = read("case,event,label\n1,A,\n1,B,bad\n2,A,good\n2,B,\n3,A,\n")
    assert labels_of(log) == {"1": "bad", "2": "good"}
    assert "1 case with no label left out ('3')" in log.warnings


def test_a_log_without_labels_has_none():
    assert read(LOG).labels is None


def test_an_outcome_labels_and_cuts_its_case():
    log = read(LOG, outcome="Fraud")
    assert log.labels == ["Fraud", "other", "other", "other", "Fraud"]
    assert (by_case(log)["1"], by_case(log)["5"], log.positive) == (["A", "B"], [], ["Fraud"])


def test_running_cases_stay_unless_there_are_no_times_to_say_how_long_they_were_followed():
    timed = read(LOG, outcome=["Fraud", "Default"], end="Done")
    assert timed.status.tolist() == ["outcome", "ended", "open", "outcome", "outcome"]
    log = read(LOG, outcome=["Fraud", "Default"], end="Done", time=False)
    assert labels_of(log) == {"1": "Fraud", "2": "other", "4": "Default", "5": "Fraud"}
    assert by_case(log)["2"] == ["A"]
    assert "1 case still running left out" in log.summary
    assert read(LOG, like=log).labels == ["Fraud", "other", None, "Default", "Fraud"]


def test_a_misspelt_outcome_gets_a_suggestion():
    with pytest.raises(InputError, match=r"'fraud' matches no event\. Did you mean 'Fraud'"):
        read(LOG, outcome="fraud")


def test_labels_by_duration():
    assert read(LOG, slower_than="2d").labels == ["slow", "fast", "fast", "fast", "fast"]


def test_ignored_events_go_and_attributes_come_first():
    text = "case,event,region\n1,Ping,north\n1,A,north\n2,A,\n"
    log = read(text, ignore="Ping", attribute="region")
    assert by_case(log) == {"1": ["region=north", "A"], "2": ["A"]}


@pytest.mark.parametrize(
    "labels",
    [
        "case,label\n5,y\n4,x\n3,x\n2,x\n1,y\n",
        "BlockId;Verdict\n1;y\n2;x\n3;x\n4;x\n5;y\n6;x\n",
        "1,y\n2,x\n3,x\n4,x\n5,y\n",
        "y\nx\nx\nx\ny\n",
        {1: "y", 2: "x", 3: "x", 4: "x", 5: "y"},
    ],
)
def test_labels_from_a_second_file(labels):
    log = read(LOG, labels=io.StringIO(labels) if isinstance(labels, str) else labels)
    assert log.labels == list("yxxxy")


def test_labels_that_fit_no_case_are_refused():
    with pytest.raises(InputError, match="labels none of the log's cases"):
        read(LOG, labels={"a": "x"})


def test_two_sources_of_labels_are_refused():
    with pytest.raises(InputError, match="--outcome and --slower-than both give labels"):
        read(LOG, outcome="Fraud", slower_than="1d")


def test_an_event_that_gives_the_label_away_is_pointed_out():
    rows = [
        (i, event, i % 3 == 0)
        for i in range(30)
        for event in ["A", "Refund" if i % 3 == 0 else "BC"[i % 2]]
    ]
    content = as_csv(["case", "event", "label"], rows)
    (warning,) = read(content).warnings
    assert warning.startswith("event 'Refund' gives the label away")
    assert read(content, ignore="Refund").warnings == []


def test_outputs_at_every_step():
    log = read("case,event,y,time\n1,B,,2\n1,A,on,1\n1,C,off,3\n", output="y")
    assert (log.sequences, log.outputs) == ([["A", "B", "C"]], [["on", None, "off"]])


def test_event_columns_are_binned_and_crossed():
    text = "case,value,mark\n1,0,a\n1,4.9,b\n1,5,a\n1,10,b\n"
    log = read(text, event=["value", "mark"], bins={"value": 2})
    assert log.sequences == [
        [("value<5", "a"), ("value<5", "b"), ("value>=5", "a"), ("value>=5", "b")]
    ]
    with pytest.raises(InputError, match="line 6: 'n/a' in column 'value' is not a number"):
        read(text + "1,n/a,a\n", like=log)


def test_quantile_bins_hold_equal_counts():
    log = read(as_csv(["case", "v"], [(1, 2**i) for i in range(12)]), event="v", bins="4:quantile")
    assert sorted(map(log.sequences[0].count, log.coded.symbols)) == [3] * 4


def test_the_latest_cases_are_those_that_start_last():
    log = read("case,event,time\na,A,5\na,A,99\nb,A,7\nc,A,1\nd,A,6\n")
    assert log.take(log.latest(0.5)).cases == ["b", "d"]
