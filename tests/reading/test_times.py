import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from latchhmm import InputError
from latchhmm.reading.time_parsing import read_times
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
