"""Lifecycles, cases and labels as other programs write them, and hints that lead somewhere."""

import json
import re
import shlex

import polars as pl
import pytest

from latchhmm import InputError, read_events
from latchhmm.reading.decoding.marks import OUTCOME, PLAIN, symbol_marker
from tests.reading.logs import as_csv, by_case, labels_of, read

STAGES = """case,event,phase
1,Check,complete
1,Pay,schedule
1,Pay,withdraw
2,Check,start
2,Check,complete
2,Pay,complete
"""


def test_a_lifecycle_is_found_by_its_values_and_an_outcome_is_a_completed_event():
    log = read(STAGES, outcome="Pay")
    assert list(log.coded) == [["Check", "Pay+schedule", "Pay+withdraw"], ["Check+start", "Check"]]
    assert log.labels == ["other", "Pay"]
    assert list(map(symbol_marker(log.schema), ["Pay+schedule", "Pay"])) == [PLAIN, OUTCOME]
    assert read(STAGES, outcome="Pay+withdraw").labels == ["Pay+withdraw", "other"]
    assert read(STAGES, ignore="Pay").sequences == [["Check"], ["Check+start", "Check"]]
    assert "'phase' holds stages" in read(STAGES, event="event", outcome="Pay").warnings[0]


@pytest.mark.parametrize(
    ("done", "other"), [("end", "begin"), ("Finished", "Started"), ("complete", "cancelled")]
)
def test_other_words_for_stages(done, other):
    log = read(f"case,event,phase\n1,Pay,{other}\n2,A,unknown\n2,Pay,{done}\n", outcome="Pay")
    assert log.labels == ["other", "Pay"]


@pytest.mark.parametrize("both", ["{a,b}", "[a, b]", "('a', 'b')", "['a' 'b']", "a b", "[a b]"])
@pytest.mark.parametrize("one", ["a", "{a}"])
def test_other_ways_to_list_ids(both, one):
    log = read(f'case,event\n{one},Pack\n"{both}",Ship\nb,Pay\n')
    assert by_case(log) == {"a": ["Pack", "Ship"], "b": ["Ship", "Pay"]}


@pytest.mark.parametrize("both", ["o1 o2", "o1;o2", "Order 1 Order 2"])
def test_what_may_be_a_list_of_ids_that_occur_nowhere_else_gets_a_warning(both):
    (warning,) = read(as_csv(["case", "event"], [(both, "A"), ("o3", "A")])).warnings
    assert f"{both!r} in column 'case' is taken as one id" in warning


def test_a_column_may_be_named_like_a_regular_expression():
    log = read("case,event,^a.*$\n1,A,5\n1,B,9\n", use="^a.*$")
    assert [column.values.tolist() for column in log.coded.columns.values()] == [[5, 9]]


def test_a_pair_whose_parts_are_no_ids_is_one_id():
    assert read('case,event\n"(1, 2)",A\n"(1, 3)",B\n').cases == ["(1, 2)", "(1, 3)"]


def test_a_status_that_is_no_lifecycle_stays_out():
    assert read("case,event,phase\n1,A,complete\n1,B,late\n").sequences == [["A", "B"]]


@pytest.mark.parametrize(
    "source",
    [
        "case,event\n['a'],Pack\n\"['a', 'b']\",Ship\n[],Idle\n,Idle\n['b'],Pay\n",
        '{"case": ["a"], "event": "Pack"}\n{"case": ["a", "b", "a"], "event": "Ship"}\n'
        '{"case": "b", "event": "Pay"}\n',
        'case,event\na,Pack\n"a, b",Ship\nb,Pay\n',
        pl.DataFrame({"case": [["a"], ["a", "b"], ["b"]], "event": ["Pack", "Ship", "Pay"]}),
    ],
    ids=["csv", "jsonl", "bare", "frame"],
)
def test_a_row_that_lists_several_ids_belongs_to_each(source):
    log = read(source) if isinstance(source, str) else read_events(source)
    assert by_case(log) == {"a": ["Pack", "Ship"], "b": ["Ship", "Pay"]}


@pytest.mark.parametrize("ids", [["[12]", "[main]"], ["1", "234", "1,234"], ["Lee", "Lee, Ann"]])
def test_brackets_or_commas_alone_make_no_list(ids):
    assert read("case;event\n" + "".join(f"{case};A\n" for case in ids)).cases == ids


@pytest.mark.parametrize(
    ("ids", "is_rounded"),
    [
        (["7,10023E+17", "7,10024E+17"], True),
        ([f"71002312345678{i}000" for i in range(1, 5)], True),
        ([f"71002312345678900{i}" for i in range(5)], False),
        (["3e10", "12E45"], False),
    ],
)
def test_ids_that_a_spreadsheet_rounded_get_a_warning(ids, is_rounded):
    log = read("case;event\n" + "".join(f"{case};A\n" for case in ids))
    assert any("rounded by a spreadsheet" in warning for warning in log.warnings) == is_rounded


def test_a_column_that_is_mostly_empty_is_not_guessed():
    text = "user,visitor,event\n,v1,A\n,v1,B\nann,v1,C\n"
    with pytest.raises(InputError, match=r"Give --case, from: .*'visitor'"):
        read(text)
    assert read(text.replace("visitor", "session")).cases == ["v1"]


@pytest.mark.parametrize("na", ["NA", "NULL", "\\N"])
def test_na_is_a_label_except_beside_another(na):
    log = read(f"case,event,label\n1,A,EU\n1,B,{na}\n2,A,{na}\n2,B,{na}\n")
    assert (labels_of(log), log.warnings) == ({"1": "EU", "2": na}, [])


def test_the_hint_for_whole_sequences_gives_them():
    text = "open;scan;close\nscan;open;close\nopen;open;scan\n"
    with pytest.raises(InputError, match="--input-format sequences") as refusal:
        read(text, name="a.csv")
    separator = shlex.split(str(refusal.value).rpartition("--separator")[2].rstrip("."))[0]
    log = read(text, input_format="sequences", separator=separator)
    assert log.sequences == [line.split(";") for line in text.split()]


def test_a_column_for_each_step_is_not_taken_for_sequences():
    with pytest.raises(InputError, match="melting") as refusal:
        read("id,step1,step2,label\n1,open,scan,ok\n2,scan,open,bad\n")
    assert "sequences" not in str(refusal.value)


@pytest.mark.parametrize("bins", ["x=2:quantile", ["x=2:quantile"], {"x": "2:quantile"}])
def test_bins_may_be_written_as_on_the_command_line(bins):
    log = read("case,x\n1,1\n1,2\n1,4\n1,90\n", event="x", bins=bins)
    assert log.sequences == [["x<3", "x<3", "x>=3", "x>=3"]]


@pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
def test_every_known_fault_is_read_rightly(shared):
    folder = shared / "formats" / "faults"
    for name, right in json.loads((folder / "expected.json").read_text()).items():
        try:
            log = read_events(folder / name, **right["options"])
            said = log.warnings
        except InputError as error:
            log, said = None, [str(error)]
        if any(re.search(right.get("or_message", "$^"), message) for message in said):
            continue
        assert log is not None, said
        ends = [re.findall(r"\w+", event)[-1] for event in log.sequences[0]]
        found = {"sequences": by_case(log), "order": ends, "labels": log.labels}
        found["symbols"] = len(log.coded.symbols)
        (key,) = right.keys() & found.keys()
        assert found[key] == right[key], name
