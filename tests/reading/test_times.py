import random
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from latchhmm import InputError
from latchhmm.reading.times.parsing import read_times
from tests.reading.logs import read


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S%z",
        "%Y/%m/%d %H:%M:%S,%f",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%y %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%B %d, %Y %I:%M:%S %p",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d-%H.%M.%S.%f",
    ],
)
def test_dates_are_read_as_they_were_written(pattern):
    rng, start = random.Random(0), datetime(2023, 11, 1, tzinfo=UTC)
    moments = [start + timedelta(seconds=rng.randrange(10**7)) for _ in range(60)]
    (times,) = read_times(pl.Series([moment.strftime(pattern) for moment in moments]))
    assert times.seconds.tolist() == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("zeros", ["", ".0", "000", "000000", "000000000"])
def test_the_unit_of_a_unix_time_is_worked_out(zeros):
    (times,) = read_times(pl.Series([f"1700000000{zeros}"]))
    assert times.seconds.tolist() == [1.7e9]


def test_dates_with_no_year_run_over_new_year():
    log = read("case,event,time\n1,A,Dec 31 23:59:00\n1,B,Jan  1 00:01:00\n")
    assert (log.sequences, log.times[1] - log.times[0]) == ([["A", "B"]], 120)


def test_a_date_and_a_time_of_day_in_two_columns():
    log = read("case,event,Date,Time\n1,B,2024-01-02,08:00\n1,A,2024-01-01,09:00\n")
    assert log.sequences == [["A", "B"]]


def test_spreadsheet_days_are_not_measured_as_seconds():
    text = "case,event,time\n1,A,45361.5\n1,B,45371.25\n"
    assert read(text).sequences == [["A", "B"]]
    with pytest.raises(InputError, match="--time-format seconds or spreadsheet"):
        read(text, slower_than="5d")
    assert read(text, slower_than="5d", time_format="spreadsheet").labels == ["slow"]


def test_times_with_and_without_zones_get_a_warning():
    (warning,) = read(
        "case,event,time\n1,A,2024-01-01 09:00\n1,B,2024-01-01 09:00+01:00\n"
    ).warnings
    assert "taken as UTC" in warning


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("n_rows", [1, 40])
@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2024-03-14 1:02:03 p.m.", "2024-03-14 13:02:03"),
        ("2024-03-14 12:02 am", "2024-03-14 00:02"),
        ("2024-10-27 02:30:00 CEST", "2024-10-27 00:30"),
        ("2024-03-14T10:00:00.25+05:30", "2024-03-14 04:30:00.25"),
        ("2024-03-14 10:00:00-08", "2024-03-14 18:00"),
        ("2024-03-14T10:00+01:00[Europe/Paris]", "2024-03-14 09:00"),
        ("2024-03-14T10:00Z[UTC]", "2024-03-14 10:00"),
        ("Mar 14, 2024 @ 10:00:00.000", "2024-03-14 10:00"),
        ("Thu Mar 14 10:00:00.5 EST 2024", "2024-03-14 15:00:00.5"),
        ("14. März 2024 10:00 Uhr", "2024-03-14 10:00"),
        ("3 août 2024", "2024-08-03"),
        ("March 1st, 2024 at 9:05 PM", "2024-03-01 21:05"),
        ("2024年3月14日 10:00", "2024-03-14 10:00"),
        ("20240314-9:5:0:12", "2024-03-14 09:05:00.012"),
        ("20240314T100000Z", "2024-03-14 10:00"),
        ("2024-03-14 24:00:00", "2024-03-15"),
        ("9999-12-31 00:00:00", "9999-12-31"),
        (" 2024-03-14\u00a010:00 ", "2024-03-14 10:00"),
    ],
)
def test_every_part_of_a_time_counts(text, utc, n_rows):
    (times,) = read_times(pl.Series([text] * n_rows))
    assert times.seconds.tolist() == pytest.approx([seconds(utc)] * n_rows, abs=1e-6, rel=0)


@pytest.mark.parametrize("text", ["2024-03-14 10:00 XYT", "2024-03-14 13:00 pm", "14 Jui 2024"])
def test_a_time_is_not_read_in_part(text):
    assert np.isnan(read_times(pl.Series([text]))[0].seconds).all()


@pytest.mark.parametrize(
    "first",
    ["2024-02-29", "31/1/69 9:59 PM", "Feb  9 19:30:59,25", "2024-03-30T21:15:07.123456789-03:30"],
)
def test_a_column_reads_as_its_cells_do_one_by_one(first):
    rng, texts = random.Random(0), [first, None]
    for _ in range(150):
        at = rng.randrange(len(first))
        texts.append(first[:at] + rng.choice([*"0123456789+-: é", ""]) + first[at + 1 :])
    (together,) = read_times(pl.Series(texts), "day-first")
    alone = [read_times(pl.Series([text], dtype=pl.String), "day-first")[0] for text in texts]
    np.testing.assert_array_equal(together.seconds, [times.seconds[0] for times in alone])
    assert 30 < np.isfinite(together.seconds).sum() < 140


@pytest.mark.parametrize(
    ("header", "later", "earlier", "options"),
    [
        ("Booked on,Time", "2024-05-02,08:00:00", "2024-05-01,09:30:00", {}),
        ("Booked on,Time", "2024-05-02,08:00:00", "2024-05-01,09:30:00", {"time": "Time"}),
        ("Date,Uhrzeit", "2024-05-02,08:00:00", "2024-05-01,09:30:00", {}),
        ("Tag,Uhrzeit", "2024-05-02 00:00:00,08:00", "2024-05-01 00:00:00,09:30", {}),
        ("Date,Time", "20240502,80000", "20240501,93000", {}),
        ("Date,Time", "20240502,800", "20240501,930", {}),
        ("Year,Month,Date,Time", "2024,May,2,08:00", "2024,May,1,09:30", {}),
        ("year,month,day,hour,minute", "2024,5,2,8,0", "2024,5,1,9,30", {}),
        ("a,b,c,d", "2024,5,2,8:00", "2024,5,1,9:30", {"time": list("abcd")}),
        ("Date,Time,AM/PM", "2024-05-02,8:00,AM", "2024-05-01,9:30,AM", {}),
        ("time,zone", "2024-05-02 10:00,+02:00", "2024-05-01 04:30,-05:00", {}),
        ("date,logged", "2024-05-02,2024-05-02 08:00", "2024-05-01,2024-05-01 09:30", {}),
        ("Date,Time", "2024-05-02,08h00", "2024-05-01,09h30", {}),
        ("Date,Time", "2024-05-02,08:00", "2024-05-01,09:30", {"time_format": "%H:%M"}),
        ("Date,Time", "2024-05-02,08.00.00", "2024-05-01,09.30.00", {}),
        ("Date,Time", "45414,08:00", "45413,09:30", {}),
        ("Date,Time", "45414,0.3333333333", "45413,0.3958333333", {}),
        ("ERDAT,ERZET", "20240502,080000", "20240501,093000", {}),
        ("Date,Time", "2024-05-02,08:00", "2024-05-01,09:30", {"time": "Date"}),
        ("date,hour,min", "2024-05-02,8,0", "2024-05-01,9,30", {}),
        ("log_date,log_hr,log_mm", "2024-05-02,8,0", "2024-05-01,9,30", {}),
        ("time,period", "2024-05-02 8:00,am", "2024-05-01 9:30,am", {}),
        ("time,source_tz", "2024-05-02 10:00,+02:00", "2024-05-01 04:30,-05:00", {}),
        ("timeUnixNano", "1714636800000000000", "1714555800000000000", {}),
        ("time", "1714636800", "1714555800000", {}),
        ("on,due,time", "2024-05-02,2025-01-01,8:00", "2024-05-01,2025-01-01,9:30", {}),
        ("time,logged", "08:00,2024-05-02 08:00", "09:30,2024-05-01 09:30", {}),
        ("t", "1714636800000", "1714555800000", {}),
        ("order_no,seen", "1100000000,1714636800", "1200000000,1714555800", {}),
        ("closed,opened", ",2024-05-02 08:00", "2024-06-01 00:00,2024-05-01 09:30", {}),
    ],
)
def test_a_time_is_found_whole_wherever_its_parts_are(header, later, earlier, options):
    log = read(f"case,event,{header}\n1,B,{later}\n1,A,{earlier}\n", **options)
    assert (log.sequences, log.warnings) == ([["A", "B"]], [])
    assert log.times.tolist() == [seconds("2024-05-01 09:30"), seconds("2024-05-02 08:00")]


def test_a_fraction_in_a_column_of_its_own():
    log = read("case,event,time,ms\n1,B,2024-05-01 09:30:00,120\n1,A,2024-05-01 09:30:00,13\n")
    assert (log.sequences, (log.times % 1).round(4).tolist()) == ([["A", "B"]], [0.013, 0.12])


@pytest.mark.parametrize(
    ("header", "later"),
    [("tv_sec,tv_usec", 500), ("ts,ts_nsec", 500_000), ("at.epochSecond,at.nanoOfSecond", 500_000)],
)
def test_a_fraction_beside_unix_seconds_is_in_the_unit_that_it_names(header, later):
    log = read(f"case,event,{header}\n1,B,1714555800,{later}\n1,A,1714555800,\n")
    assert (log.sequences, (log.times % 1).round(6).tolist()) == ([["A", "B"]], [0, 0.0005])


def test_pm_is_found_under_any_name():
    log = read("case,event,time,half\n1,B,2024-05-01 1:00,PM\n1,A,2024-05-01 11:00,AM\n")
    assert np.diff(log.times).tolist() == [7200]
    log = read("case,event,time,half\n1,B,2024-05-01 13:00,PM\n1,A,2024-05-01 11:00,AM\n")
    assert np.diff(log.times).tolist() == [7200]


def test_unix_seconds_keep_their_nanoseconds():
    log = read("case,event,time\n1,B,1714555800.999999999\n1,A,1714555800.999999998\n")
    assert log.sequences == [["A", "B"]]


def test_a_minute_with_no_hour_is_no_clock():
    log = read("case,event,date,min\n1,A,2024-05-01,9\n1,B,2024-05-01,3\n")
    assert log.sequences == [["A", "B"]]


def test_zones_that_are_not_read_are_named():
    text = (
        "case,event,time,timezone\n1,A,2024-05-01 9:00{0},Asia/Tokyo\n1,B,2024-05-01 8:00{0},Cuba"
    )
    assert "'timezone' is not used" in read(text.format("")).warnings[0]
    assert read(text.format("Z")).warnings == []


def test_a_nested_time_is_found_by_its_last_key():
    line = '{{"case": 1, "event": "{}", "meta": {{"time": {}, "sent": {}}}}}\n'
    log = read(line.format("B", 1714636800, 1714636801) + line.format("A", 1714555800, 1714636802))
    assert log.sequences == [["A", "B"]]


@pytest.mark.parametrize(
    ("header", "first", "second", "named"),
    [
        ("sent,seen", "1714636800,1714555800", "1714555800,1714636800", "'sent', 'seen'"),
        ("Updated", "2/lis/24 9:00", "1/lis/24 9:00", "'Updated'"),
        ("time,date", "86000,2024-05-01", "70,2024-05-02", "'date'"),
        ("logged", "2024/5/1 1:00 CH", "2024/5/1 9:00 SA", "'logged'"),
        ("time_ms", "1500", "20", "'time_ms'"),
        ("CPUDT,CPUTM", "20240501,100000", "20240501,93000", "'CPUTM'"),
        ("date,since_midnight", "2024-05-01,9000", "2024-05-01,300", "'since_midnight'"),
        ("day,time", "2,08:00", "1,09:00", "'day'"),
        ("raised", "epoch(1714636800000)", "epoch(1714555800000+0200)", "'raised'"),
        ("written", "133591104000000000", "133590294000000000", "'written'"),
        ("seen", "638502336000000000", "638501526000000000", "'seen'"),
        ("seen", "1.71464E+09", "1.71456E+09", "'seen'"),
        ("seen", "45414.33333", "45413.39583", "'seen'"),
        ("lap", "57:03.2", "41:10.9", "'lap'"),
        ("date,in,out", "2024-05-01,9:00,9:30", "2024-05-01,8:00,8:30", "'in', 'out'"),
    ],
)
def test_a_time_that_is_not_used_is_named(header, first, second, named):
    text = f"case,event,{header}\n1,A,{first}\n1,B,{second}\n"
    (warning,) = read(text).warnings
    assert f"{named} may hold times" in warning
    assert read(text, time=False).warnings == []


@pytest.mark.parametrize(
    "cells", [("5551234567", "5559876543"), ("12.34567", "11.5"), ("1e-05", "2e-05"), ("7", "31")]
)
def test_other_long_numbers_are_not_taken_for_times(cells):
    assert read("case,event,x\n1,A,{}\n1,B,{}\n".format(*cells)).warnings == []


def test_times_that_a_spreadsheet_rounded_get_a_warning():
    (warning,) = read("case,event,time\n1,B,1.7E+09\n1,A,1.7E+09\n").warnings
    assert "column 'time' seem to have been rounded" in warning


def test_ticks_from_another_epoch_are_in_order_but_their_durations_get_a_warning():
    text = "case,event,time\n1,B,133591104000000000\n1,A,133590294000000000\n"
    assert (read(text).sequences, read(text).warnings) == ([["A", "B"]], [])
    assert any("end in 6203" in warning for warning in read(text, use="time").warnings)


@pytest.mark.parametrize("year", ["", "2024"])
def test_a_date_that_follows_the_letter_of_a_level_is_read(year):
    lines = [f"I{year}0302 15:04:05.000000 job-1 began", f"W{year}0305 15:04:06.500000 job-1 ended"]
    log = read("\n".join(lines), pattern=r"job-\d+")
    assert np.diff(log.times).tolist() == [3 * 86400 + 1.5]


@pytest.mark.parametrize("options", [{}, {"time_format": "%H:%M"}])
def test_a_table_is_not_sorted_by_the_clock_alone(options):
    text = "case,event,time\n1,A,23:50\n1,B,00:10\n"
    with pytest.raises(InputError, match=r"have no date.*--no-time.*one-day"):
        read(text, **options)
    assert read(text, time=False).sequences == [["A", "B"]]
    assert read(text, time_format="one-day").sequences == [["B", "A"]]


def test_a_date_that_cannot_be_read_is_not_passed_over():
    with pytest.raises(InputError, match="cannot read '2 lis 2024 08:00'"):
        read("case,event,Date,Time\n1,B,2 lis 2024,08:00\n1,A,1 lis 2024,09:00\n")


def test_a_table_is_not_sorted_by_dates_whose_years_are_a_guess():
    with pytest.raises(InputError, match="have no year"):
        read("case,event,time\n1,A,Jan 5 09:00\n1,B,Sep 5 09:00\n1,C,May 5 09:00\n")


@pytest.mark.parametrize(
    ("earlier", "later", "apart", "options"),
    [
        ("23:59:00", "00:01:00", 120, {}),
        ("23:59:00", "00:01:00", 120, {"time_format": "%H:%M:%S"}),
        ("1 lis 2024 09:00:00", "2 lis 2024 08:00:00", 23 * 3600, {}),
        ("05/14/2024 11:00:00 am", "05/14/2024 1:00:00 pm", 7200, {}),
        ("14/05/2024 11:00 AM", "14/05/2024 1:00 PM", 7200, {}),
        ("14/05/2024 11:00:00 am", "14/05/2024 1:00:00 pm", 7200, {"time_format": "%d/%m/%Y %X"}),
        ("2024-11-03 01:59:00 EDT", "2024-11-03 01:01:00 EST", 120, {}),
        ("Oct 27 02:59:00 +0200", "Oct 27 02:01:00 +0100", 120, {}),
        ("2024-10-27 02:59:00 +02 [7]", "2024-10-27 02:01:00 +01 [7]", 120, {}),
        ("Dec 31 2023 09:00:00", "Jan  1 2024 08:00:00", 23 * 3600, {}),
        ("2023 Dec 31 09:00:00", "2024 Jan  1 08:00:00", 23 * 3600, {}),
        ("12-31 23:59:59.500", "01-01 00:00:00.500", 1, {}),
        ("Feb 28 23:59:00", "Mar  1 00:01:00", 120, {}),
        ("Feb 29 23:59:00", "Mar  1 00:01:00", 120, {}),
        ("Jan 10 00:00:00", "Sep 10 00:00:00", 243 * 86400, {}),
        ("Sep 10 00:00:00", "Apr 10 00:00:00", 212 * 86400, {}),
        ("\x1b[2m2024-03-01 09:00:00\x1b[0m", "2024-03-01\u00a009:00:01", 1, {}),
        ("2024-10-27 02:59:00 [+02:00]", "2024-10-27 02:01:00 [+01:00]", 120, {}),
        ("Dec 31 09:00:00 2022", "Jan  1 09:00:00 2024", 366 * 86400, {}),
        ("14 Mar 09:00:00", "16 Mar 08:00:00", 47 * 3600, {}),
        ("13|03|24 9:00:00", "15|03|24 8:00:00", 47 * 3600, {"time_format": "%d|%m|%y %H:%M:%S"}),
        ("20240301-9:59:59:5", "20240301-10:0:0:5", 1, {}),
    ],
)
def test_raw_lines_are_never_sorted_by_part_of_their_time(earlier, later, apart, options):
    log = read(f"{earlier} id=7 began\n{later} id=7 ended\n", pattern=r"id=(\d+)", **options)
    assert [event.split()[-1] for event in log.sequences[0]] == ["began", "ended"]
    assert np.diff(log.times).tolist() == pytest.approx([apart], abs=1e-6)


def test_a_local_clock_that_is_put_back_gets_a_warning():
    log = read("2024-10-27 02:59:00 a\n2024-10-27 02:01:00 b\n", window="1d", name="a.log")
    assert log.warnings[0].startswith("the time goes back at 1 line")


def test_lines_that_are_sorted_by_their_clock_alone_get_a_warning():
    log = read("d1 09:00:30.5 a\nd2 09:00:10.5 b\n", window="1d", name="a.log")
    assert "have no date. Where they go back" in log.warnings[0]


def test_a_clock_with_two_dates_to_choose_from_is_refused():
    rows = "1,A,2024-05-01,2024-06-09,9:00\n1,B,2024-05-02,2024-06-08,8:00\n"
    with pytest.raises(InputError, match="Give --time 'on' --time 'time'"):
        read("case,event,on,due,time\n" + rows)


def test_a_pattern_does_not_drop_pm():
    text = "case,event,time\n1,B,2024-05-01 1:00 PM\n1,A,2024-05-01 9:00 AM\n"
    assert read(text, time_format="%Y-%m-%d %H:%M %p").sequences == [["A", "B"]]


def test_incidents_with_no_year_get_the_logs():
    lines = "Feb 27 10:00:00 began\nMar  2 10:00:00 slowed\nMar  3 10:00:00 began\n"
    log = read(lines, gap="5d", incidents=["Mar 2 11:00:00"], name="a.log")
    assert log.labels == ["incident", "other"]
