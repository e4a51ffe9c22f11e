"""Numbers with units, durations, and the decimal mark."""

import decimal
from dataclasses import replace

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latchhmm import InputError, read_events
from tests.reading.logs import as_csv, as_xlsx, read


def log_of(cells, separator=",", events="A", **options):
    rows = [(i, events[i % len(events)], cell) for i, cell in enumerate(cells)]
    return read(
        as_csv(["case", "event", "x"], rows, delimiter=separator), **options or {"use": "x"}
    )


def values(log):
    return log.to_polars()["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["CHF 1'200.50", "CHF 7", "-CHF 3"], [1200.5, 7, -3]),
        (["12,50 EUR", "1.200 EUR", "0"], [12.5, 1200, 0]),
        (["R$ 5", "R$ 6"], [5, 6]),
        (["1 item", "20 items", ""], [1, 20, None]),
        (["37.5°C", "-2°C"], [37.5, -2]),
        (["5m", "12m"], [5, 12]),
        (["$9.99/mo", "$120/mo"], [9.99, 120]),
        (["approx. 7 kg", "approx. 40 kg"], [7, 40]),
        (["Qty: 3", "Qty: 12"], [3, 12]),
        (["4 out of 5", "2 out of 5"], [4, 2]),
        (["\u22123 dB", ".5 dB", "2e-01 dB"], [-3, 0.5, 0.2]),
        (["1\u202f200,50\u00a0EUR", "7\u00a0EUR"], [1200.5, 7]),
        (["120,-", "9,50", "8-"], [120, 9.5, -8]),
        (["\uff11\uff0e\uff12", "3"], [1.2, 3]),
        (["1.125 s", "20.250 s"], [1.125, 20.25]),
        (["1 hour and 5 minutes", "2h30", "01:30.5", "0:2:9"], [3900, 9000, 90.5, 129]),
        (["9 min.", "1d 02:00", "1:00:00:02"], [540, 93600, 86402]),
        (["Version 1.10", "Version 1.1"], ["Version 1.10", "Version 1.1"]),
        (["ann7@example.com", "ann8@example.com"], ["ann7@example.com", "ann8@example.com"]),
        (["Room 4 North", "Room 5 North"], ["Room 4 North", "Room 5 North"]),
        (["250ms", "1.5s", "2 min", "1h 30m", "PT2M3S"], [0.25, 1.5, 120, 5400, 123]),
        (["0:00:07", "100:00:00", "1 day, 0:00:01.5"], [7, 360000, 86401.5]),
        (["3 days 00:00:01", "-1 days +23:00:00", "-00:01:00", "NaT"], [259201, -3600, -60, None]),
        (["Group 5", "Group 12"], ["Group 5", "Group 12"]),
        (["user=5", "user=12"], ["user=5", "user=12"]),
        (["node:5", "node:12"], ["node:5", "node:12"]),
        ([*["3 Low"] * 19, "1 High"], [*["3 Low"] * 19, "1 High"]),
        (["E11.9", "E10.1"], ["E11.9", "E10.1"]),
        (["10.250.18.114", "192.168.100.200"], ["10.250.18.114", "192.168.100.200"]),
        (["1.2k", "3k", "950"], ["1.2k", "3k", "950"]),
        (["1st", "2nd", "4th"], ["1st", "2nd", "4th"]),
    ],
)
def test_a_number_may_have_a_unit_and_a_duration_is_seconds(cells, expected):
    log = log_of(cells)
    assert (values(log), log.warnings) == (expected, [])
    assert values(log_of(cells[:1], like=log)) == expected[:1]


def test_a_target_and_bins_are_read_alike():
    assert log_of(["2 h", "90 min"], target="x").labels == [7200, 5400]
    log = log_of(["1.200", "2,5", "900"], event="x", bins={"x": 2})
    assert log.sequences == [["x>=601.25"], ["x<601.25"], ["x>=601.25"]]


def test_a_column_gives_its_numbers_where_other_events_have_words():
    assert values(log_of(["high", "20", "low", "35"], events="PR")) == [None, 20, None, 35]


def test_categories_that_look_alike_are_named():
    assert "'south', 'SOUTH' look alike" in log_of(["south", "SOUTH", "a", "A"]).warnings[0]


def test_a_few_bad_cells_make_no_categories_unsaid():
    assert values(log_of([*range(24), *["pending"] * 8]))[23:25] == [23, None]
    assert values(log_of([*range(24), *["not taken"] * 40]))[23:25] == [23, None]
    assert values(log_of([*range(100, 130), "07"]))[-1] == 7
    assert "mostly numbers" in log_of([1, 2, 3, "4+"]).warnings[0]


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("{} kg|{} lb", "numbers in several units, such as '0 kg'"),
        ("${}|€{}", "numbers in several units, such as '$0'"),
        ("{} mons 3 days", "numbers in several units, such as '0 mons 3 days'"),
        ("[[{}], [1]]", "lists, such as '[[0], [1]]'"),
        ("20{:02}0131", "dates, such as '20000131'"),
        ("{}:30", "hours and minutes, or minutes and seconds, such as '0:30'"),
        ('{{"n": {}}}', """JSON, such as '{"n": 0}'"""),
    ],
)
def test_a_column_that_is_left_out_is_shown_with_the_reason(cell, why):
    cells = [form.format(i) for i in range(30) for form in cell.split("|")]
    assert log_of(cells, use_all=True, time=False).unused == {"x": why}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200", "950", "120", "333"], [1200, 950, 120, 333]),
        (["1,200", "950", "120", "333"], [1200, 950, 120, 333]),
        (["1.200", "0.500", "950"], [1.2, 0.5, 950]),
        (["1.200", "3.125"], [1.2, 3.125]),
    ],
)
def test_the_cells_may_show_the_mark(cells, expected):
    assert values(log_of(cells)) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "with_comma"),
    [
        (["1.200", "950"], ",", 1200),
        (["2,500", "1,125"], ",", 2.5),
        (["2.500", "1.125"], ";", 2500),
        (["2.500 €", "1.125 €"], ",", 2500),
    ],
)
def test_a_mark_that_nothing_shows_is_asked_for_and_remembered(cells, separator, with_comma):
    with pytest.raises(InputError, match="--decimal"):
        log_of(cells, separator)
    log = log_of(cells, separator, use="x", decimal=",")
    for others in [], ["2,5"], ["0.5", "7.25"]:
        assert values(log_of([cells[0], *others], like=log))[0] == with_comma


def test_a_model_that_kept_no_mark_or_unit_reads_as_it_did():
    log = log_of(["1.5"])
    log = replace(log, schema=replace(log.schema, decimal=None))
    assert values(log_of(["1.234", "2,5", "3 kg"], like=log)) == [1234, 2.5, None]


def test_a_workbooks_numbers_keep_their_digits():
    cells = [1.25e-12, 0.1234567890123, "1.200", 7]
    content = as_xlsx(["case", "event", "x"], [(1, "A", cell) for cell in cells])
    assert values(read(content, use="x")) == [1.25e-12, 0.1234567890123, 1.2, 7]


@pytest.mark.filterwarnings("error::latchhmm.LatchWarning")
def test_odd_parquet_columns_do_not_stop_the_reading(tmp_path):
    path = tmp_path / "log.parquet"
    frame = pd.DataFrame({"case": 1, "event": ["A", "B"], "time": pd.Timestamp("2024-01-01")})
    frame = frame.assign(month=pd.period_range("2024-01", periods=2, freq="M"))
    table = pa.Table.from_pandas(frame.assign(band=pd.interval_range(0, 2)))
    wide = pa.array([decimal.Decimal(10**70)] * 2, pa.decimal256(76, 0))
    pq.write_table(table.append_column("wide", wide), path)
    log = read_events(path, use_all=True)
    assert log.sequences == [["A", "B"]]
    assert "'month' not read" in log.summary
    assert "'wide' not read" in log.summary
    duckdb.sql(f"""COPY (SELECT 1 "case", 'A' "event", INTERVAL '2 days 3 s' x) TO '{path}'""")
    assert "'x' not read" in read_events(path).summary
    odd = "'infinity'::DATE d, '-infinity'::TIMESTAMP t, MAP {1: INTERVAL 1 DAY} m"
    duckdb.sql(f"""COPY (SELECT 1 "case", 'A' "event", now() "time", {odd}) TO '{path}'""")
    assert read(path.read_bytes(), use="d").to_polars()["d"][0] == "9999-12-31"
