"""Rows with a start and a completion, and rows with no time at all."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from latchhmm import InputError
from latchhmm.reading.folder import building
from latchhmm.reading.live.reader import LiveReader
from latchhmm.reading.options import Options
from tests.reading.folder.test_building import assert_reads_alike, random_rows, write
from tests.reading.logs import as_csv, as_jsonl, by_case, read

DAY = "2024-05-13"
WORK = [
    ("Build", "08:00", "11:00"),
    ("Ask", "09:00", "09:30"),
    ("Mail", "", "12:00"),
    ("Call", "13:00", ""),
]


def work(start="Start Timestamp", end="Complete Timestamp", write=as_csv):
    rows = [(1, event, *(clock and f"{DAY} {clock}" for clock in pair)) for event, *pair in WORK]
    return write(["case", "event", start, end], rows)


def live(content, schema):
    """Line by line: each event's case, symbol, time and values, and the bad lines."""
    reader, found = LiveReader(schema, Options()), []
    for line in [*content.splitlines(keepends=True), b""]:
        for some in reader.read(line, final=not line):
            symbols = [some.symbols.values[code] for code in some.symbols.codes]
            values = (column.values for column in some.values.values())
            found += zip(some.cases, symbols, some.seconds, *values, strict=True)
    return found, reader.pop_bad_lines()


@pytest.mark.parametrize(
    "names",
    [
        ("Start Timestamp", "Complete Timestamp"),
        ("started_at", "finished_at"),
        ("start_timestamp", "time:timestamp"),
        ("taskBegin", "taskEnd"),
        ("start_time", "timestamp"),
        ("Fecha inicio", "Fecha fin"),
    ],
)
def test_an_event_counts_when_it_is_complete_and_its_duration_is_a_value(names):
    log = read(work(*names), use_all=True)
    table = log.to_polars()
    assert table["event"].to_list() == ["Ask", "Build", "Mail", "Call"]
    assert table["time"].dt.strftime("%H:%M").to_list() == ["09:30", "11:00", "12:00", "13:00"]
    assert (table["duration"].to_list(), log.warnings) == ([1800, 10800, None, None], [])


def test_two_times_that_the_user_names_are_a_start_and_a_completion():
    with pytest.raises(InputError, match="twice for a start and a completion"):
        read(work("in", "out"))
    log = read(work("in", "out"), time=["in", "out"], use="duration")
    for one in log, read(work("in", "out"), like=log):
        assert one.to_polars()["duration"].to_list() == [1800, 10800, None, None]


@pytest.mark.parametrize("nothing", ["-", "0000-00-00 00:00:00", "0001-01-01T00:00:00"])
def test_a_databases_placeholder_is_no_start(nothing):
    content = work().replace(b"Mail,,", f"Mail,{nothing},".encode())
    assert read(content, use="duration").to_polars()["duration"][2] is None


def test_the_start_of_a_whole_case_is_no_start_of_its_events():
    rows = [(1, event, f"{DAY} 07:00", f"{DAY} 0{8 + i}:00") for i, event in enumerate("AB")]
    assert read(as_csv(["case", "event", "start_time", "timestamp"], rows)).schema.start == ()


@pytest.mark.parametrize(
    "clocks",
    [("15", "930", "2105"), ("1500", "93000", "210500"), ("0.15", "9.3", "21.05")],
)
def test_a_clock_that_lost_its_zeros_is_read_alike_a_row_at_a_time(clocks):
    content = as_csv(["case", "event", "date", "time"], [(1, "A", DAY, clock) for clock in clocks])
    log = read(content, time=["date", "time"])
    assert log.to_polars()["time"].dt.strftime("%H:%M").to_list() == ["00:15", "09:30", "21:05"]
    events, bad = live(content, log.schema)
    assert ([seconds for *_, seconds in events], bad) == (log.times.tolist(), [])


def test_each_time_may_be_in_two_columns():
    header = "case,event,Start Date,Start Time,End Date,End Time"
    log = read(f"{header}\n1,A,{DAY},23:00,2024-05-14,01:00\n", use="duration")
    assert log.to_polars()["duration"].to_list() == [7200]


def test_a_start_may_be_empty_throughout():
    log = read(f"case,event,start_date,end_date\n1,A,,{DAY}\n")
    assert (log.schema.start, log.schema.time) == (("start_date",), ("end_date",))


def test_a_start_may_be_the_time_and_is_for_a_model_that_learnt_so():
    rows = [(1, event, f"{DAY} {start}", f"{DAY} {end}") for event, start, end in WORK[:2]]
    content = as_csv(["case", "event", "Start Time", "End Time"], rows)
    log = read(content, time="Start Time")
    assert log.sequences == read(content, like=log).sequences == [["Build", "Ask"]]
    earlier = replace(log, schema=replace(log.schema, time=("End Time",)))
    assert read(content, like=earlier).schema.start == ()


@pytest.mark.parametrize("ends", [("2024-06-01", "2024-06-01"), ("2024-06-01", "9999-12-31")])
def test_the_end_of_a_case_or_of_a_records_validity_is_no_completion(ends):
    rows = zip("11", "BA", ("2024-05-02", "2024-05-01"), ends, strict=True)
    log = read(as_csv(["case", "event", "start_date", "end_date"], rows))
    assert (log.schema.time, log.schema.start) == (("start_date",), ())


@pytest.mark.parametrize("write", [as_csv, as_jsonl])
def test_a_live_log_has_the_same_times_and_durations(write):
    log = read(work(write=write), use="duration")
    found, bad = live(work(write=write), log.schema)
    _, _, seconds, durations = zip(*sorted(found, key=lambda event: event[2]), strict=True)
    np.testing.assert_equal([seconds, durations], [log.times, log.coded.columns["duration"].values])
    assert not bad


def test_durations_do_not_give_away_that_a_whole_case_was_slow():
    assert not read(work(), slower_than="1m", use_all=True).schema.use
    with pytest.raises(InputError, match="give its label away"):
        read(work(), slower_than="1m", use="duration")


PATIENTS = (
    f"case,event,time\np,Female,\nq,Male,NA\nq,Admit,{DAY} 10:00\np,Admit,{DAY} 09:00\n"
    f"p,Leave,{DAY} 11:00\n"
)


def test_a_row_with_no_time_comes_first_in_its_case():
    log = read(f"{PATIENTS}q,Smoker,\n")
    assert by_case(log) == {"p": ["Female", "Admit", "Leave"], "q": ["Male", "Smoker", "Admit"]}
    assert (log.times % 86400 / 3600).tolist() == [9, 9, 11, 10, 10, 10]
    assert ("3 rows with no time put first" in log.summary, log.warnings) == (True, [])


def test_a_live_row_with_no_time_waits_for_its_case():
    log = read(PATIENTS)
    found, (bad,) = live(f"{PATIENTS}r,Male,\n".encode(), log.schema)
    assert sorted(found, key=lambda event: event[0]) == list(
        zip("pppqq", log.to_polars()["event"], log.times, strict=True)
    )
    assert bad.number == 7


def test_the_first_record_of_a_live_log_may_lack_the_key():
    content = b'{"case": "p", "event": "Male"}\n{"case": "p", "event": "In", "time": 7}\n'
    (arrivals,) = LiveReader(read(content).schema, Options()).read(content)
    assert arrivals.seconds.tolist() == [7, 7]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_folder_reads_alike(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(building, "PART_ROWS", (125, 125))
    row, minute = pl.int_range(pl.len()), pl.duration(minutes=1)
    rows = random_rows().with_columns(
        start_time=pl.when(row % 3 > 0).then("time"),
        end_time=pl.when(row % 7 > 0).then(pl.col("time") + minute * (row % 5)),
        text=pl.format("job={} {}", "case", "country"),
        cost=pl.format("{},5 EUR", row % 9),
    )
    (folder := tmp_path / "logs").mkdir()
    write(folder, rows.drop("time"), kind)
    assert_reads_alike(folder, use=["duration", "cost"], timezone="Asia/Tokyo")
    assert_reads_alike(folder, pattern=r"job=(\d+)", message="text")


def test_a_time_that_seems_to_have_been_lost_is_never_passed_over():
    assert "times elsewhere (such as 'Leave')" in read(f"{PATIENTS}q,Leave,\n").warnings[0]
    assert "no time at all" in read(f"{PATIENTS}r,Male,\n").warnings[0]
    with pytest.raises(InputError, match=r"line 7: no time.*which an ending needs"):
        read(f"{PATIENTS}q,Leave,\n", outcome="Leave")
