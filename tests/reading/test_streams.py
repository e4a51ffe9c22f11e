import io

import pytest

from latchhmm import InputError, LatchWarning, read_events
from tests.reading.logs import by_case, read

MINUTES = {0: "A", 4: "B", 9: "C", 10: "Crash", 11: "A", 40: "B", 45: "C", 52: "A"}
LOG = "event,time\n" + "".join(f"{e},2024-01-01 09:{m:02}\n" for m, e in MINUTES.items())

RAW = """\
starting up
2024-01-01 09:00:00,120 INFO job=17 read 512 bytes from 10.0.0.1:80
2024-01-01 09:00:01,000 INFO heartbeat
2024-01-01 09:00:02,000 ERROR job=17 write failed
java.io.IOException: disk full
\tat Writer.write(Writer.java:12)
2024-01-01 09:00:03,000 INFO job=18 read 9 bytes from 192.168.1.20:8080
"""


def test_a_window_starts_at_its_first_event():
    assert by_case(read(LOG, window="10m")) == {
        "2024-01-01 09:00:00": ["A", "B", "C"],
        "2024-01-01 09:10:00": ["Crash", "A"],
        "2024-01-01 09:40:00": ["B", "C"],
        "2024-01-01 09:52:00": ["A"],
    }


def test_a_new_case_starts_after_a_gap_and_after_each_outcome():
    log = read(LOG, gap="10m", outcome="Crash")
    assert log.sequences == [["A", "B", "C"], ["A"], ["B", "C", "A"]]
    assert log.labels == ["Crash", "other", "other"]


def test_an_empty_row_in_a_stream_is_ignored():
    assert by_case(read(LOG + ",\n", gap="10m")) == by_case(read(LOG, gap="10m"))


def test_lead_drops_what_comes_just_before_an_outcome():
    log = read(LOG, gap="10m", outcome="Crash", lead="5m")
    assert (log.sequences[0], log.labels[0]) == (["A", "B"], "Crash")


def test_outcomes_from_a_file_of_incident_times():
    log = read(LOG, gap="20m", incidents=io.StringIO("2024-01-01 09:05\n2024-01-01 09:50\n"))
    assert log.sequences == [["A", "B"], ["C", "Crash", "A"], ["B", "C"], ["A"]]
    assert log.labels == ["incident", "other", "incident", "other"]
    with pytest.raises(InputError, match="none of the --incidents falls within the log"):
        read(LOG, gap="20m", incidents=["2020-01-01 00:00"])


def test_each_host_is_a_stream_of_its_own():
    log = read("host,event,time\na,X,0\nb,Y,50\na,Z,100\nb,X,60\n", case="host", gap=60)
    assert by_case(log) == {"a 0": ["X"], "a 100": ["Z"], "b 50": ["Y", "X"]}


def test_a_log_with_no_cases_names_the_flags_that_make_some():
    with pytest.raises(InputError, match="--window or --gap"):
        read(LOG)
    with pytest.raises(InputError, match="--pattern REGEX"):
        read(RAW)


def test_raw_lines_become_templates_and_a_trace_stays_with_its_line():
    log = read(RAW, pattern=r"job=(\d+)")
    reading, failing = "INFO job=<*> read <*> bytes from <*>", "ERROR job=<*> write failed"
    assert by_case(log) == {"17": [reading, failing], "18": [reading]}
    assert "2 lines joined to the line above; 2 lines with no case left out" in log.summary


@pytest.mark.parametrize("outcome", ["ERROR .* failed", "IOException"])
def test_on_raw_lines_an_outcome_is_a_regular_expression(outcome):
    log = read(RAW, pattern=r"job=(\d+)", outcome=outcome)
    assert (log.labels, log.coded.lengths.tolist()) == ([outcome, "other"], [1, 1])


def test_words_that_vary_are_merged_and_remembered_but_opposites_are_not():
    users = ["ann", "bob", "eve", "joe", "kim"]
    lines = [f"s1 login of user {user} {end}\n" for user in users for end in ("failed", "accepted")]
    log = read("".join(lines) + "s1 idle\n" * 20, pattern=r"s\d+")
    assert log.coded.symbols == ("idle", "login of user <*> accepted", "login of user <*> failed")
    assert read("s2 login of user zed failed\n", like=log).sequences == [
        ["login of user <*> failed"]
    ]


@pytest.mark.parametrize(
    ("n_actions", "repeats", "n_others"), [(6, 1, 0), (8, 20, 900), (60, 5, 0)]
)
def test_the_word_that_says_what_happened_is_not_merged_away(n_actions, repeats, n_others):
    actions = [f"do{chr(97 + i // 20)}{chr(97 + i % 20)}" for i in range(n_actions)]
    lines = [f"INFO web s1 user=u7 did {action}\n" for action in actions] * repeats
    log = read("".join(lines) + "s1 idle\n" * n_others, pattern=r"s\d+")
    assert len(log.coded.symbols) == n_actions + bool(n_others)


def test_a_bad_pattern_is_named():
    with pytest.raises(InputError, match=r"--pattern '\(' is not a regular expression"):
        read(RAW, pattern="(")
    with pytest.raises(InputError, match="finds a case in no line"):
        read(RAW, pattern="nothing")


@pytest.mark.parametrize("year", [2016, 2017])
def test_incidents_may_have_a_year_where_the_log_has_none(year):
    lines = "".join(
        f"Mar  {day} 10:0{i}:00 web cron: {word}\n"
        for day in (3, 4)
        for i, word in enumerate(["up", "down"])
    )
    with pytest.warns(LatchWarning, match=f"by the --incidents it is of {year}"):
        log = read_events(io.StringIO(lines), gap="1h", incidents=[f"{year}-03-04 10:05"])
    assert log.labels == ["other", "incident"]
    with pytest.raises(InputError, match="could begin in 2016 or 2017"):
        read_events(
            io.StringIO(lines), gap="1h", incidents=["2016-03-04 10:05", "2017-03-03 10:05"]
        )
