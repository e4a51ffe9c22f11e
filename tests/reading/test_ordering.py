"""Events of equal time."""

import pytest

from latchhmm import InputError, read_events
from tests.reading.logs import as_csv, by_case, read

HEADER = ["case", "event", "time"]
ROWS = [
    (case, event, f"2024-05-0{day} 09:00")
    for event, day in zip("ABCDE", (1, 1, 2, 3, 3), strict=True)
    for case in "xy"
]
EXPECTED = {"x": list("ABCDE"), "y": list("ABCDE")}


@pytest.mark.parametrize("rows", [ROWS[::-1], ROWS[::-2] + ROWS[-2::-2]])
def test_a_file_that_is_newest_first_has_its_ties_reversed_too(rows):
    log = read(as_csv(HEADER, rows))
    assert (by_case(log), "newest first" in log.summary) == (EXPECTED, True)


def test_cases_that_are_listed_newest_first_keep_their_own_order():
    rows = [(m, e, f"2024-0{m}-0{day}") for m in (9, 8, 7, 6) for e, day in ("A1", "B1", "C2")]
    assert read(as_csv(HEADER, rows)).sequences == [list("ABC")] * 4


def test_a_date_for_each_case_does_not_show_the_direction():
    log = read(as_csv(HEADER, [(m, e, f"2024-0{m}-01") for m in (9, 8, 7, 6) for e in "AB"]))
    assert (log.sequences, "may be newest first" in log.warnings[0]) == ([["A", "B"]] * 4, True)


def test_each_file_has_its_own_direction(tmp_path):
    (tmp_path / "a.csv").write_bytes(as_csv(HEADER, ROWS[::2][::-1]))
    (tmp_path / "b.csv").write_bytes(as_csv(HEADER, ROWS[1::2]))
    assert by_case(read_events([tmp_path / "a.csv", tmp_path / "b.csv"])) == EXPECTED


@pytest.mark.parametrize(
    ("column", "options", "keys"),
    [
        ("Sort Key", {}, ("9", "10", "")),
        ("step_no", {}, ("9", "10", "11")),
        ("n", {"order": "n"}, ("-1", "0.5", "2")),
        ("n", {"order": "n"}, ("9007199254740992", "9007199254740993", "9007199254740994")),
        ("n", {"order": "n"}, ("a1", "a2", "b")),
        ("n", {"order": "n"}, ("999", "1,000", "1,001")),
        ("n", {"order": "n"}, ("7", "1.000", "1.001")),
        ("n", {"order": "n"}, ("1.9", "1.10", "1.11")),
        ("n", {"order": "n"}, ("1", "1.125", "1.5")),
        ("n", {"order": "n"}, ("0.05", "0.10", "0.25")),
        ("n", {"order": "n"}, ("30/04/2024", "01/05/2024", "02/05/2024")),
    ],
)
def test_a_column_breaks_ties_but_does_not_overrule_the_time(column, options, keys):
    rows = [(1, "CBA"[i], "2024-05-02", key) for i, key in enumerate(reversed(keys))]
    content = as_csv([*HEADER, column], [*rows, (1, "first", "2024-05-01", keys[2])])
    log = read(content, **options)
    assert log.sequences == read(content, like=log).sequences == [["first", "A", "B", "C"]]


def test_numbers_that_contradict_the_order_of_a_file_with_no_times_are_named():
    assert "--order 'seq_nr'" in read("case,event,seq_nr\n1,B,2\n1,A,1\n").warnings[0]
    assert read("case,event,seq_nr\n1,A,1\n1,B,2\n2,A,1\n").warnings == []


def test_an_order_needs_no_time_but_must_be_there():
    assert read("case,event,n\n1,B,2\n1,A,1\n", order="n").sequences == [["A", "B"]]
    with pytest.raises(InputError, match=r"no column 'm'\. Give --order"):
        read("case,event,n\n1,B,2\n", order="m")


@pytest.mark.parametrize("stride", [1, 10])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_column_that_would_break_ties_another_way_is_named(stride, newest_first):
    def warnings(events):
        rows = [
            (case, event, f"2024-05-0{day} 09:00", stride * "ABCDE".index(event), 7 * case % 3)
            for case in range(6)
            for event, day in zip(events, (1, 1, 2, 3, 4), strict=True)
        ]
        return read(as_csv([*HEADER, "place", "n"], rows[:: 1 - 2 * newest_first])).warnings

    assert warnings("ABCDE") == []
    (warning,) = warnings("BACDE")
    assert "--order 'place'" in warning


def test_so_is_one_that_numbers_the_events_of_a_log_with_no_times():
    (warning,) = read("case,event,idx,n\n1,B,1,5\n1,A,0,9\n1,C,2,2\n").warnings
    assert "--order 'idx'" in warning
