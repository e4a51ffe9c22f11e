"""The local clock, by which rules test the hour and the weekday."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from latchhmm import InputError, read_events
from latchhmm.data.events import UTC_OFFSET
from latchhmm.reading.live.reader import LiveReader
from latchhmm.reading.options import Options
from latchhmm.reading.times.clock import seconds_of, utc_offset_of
from tests.reading.logs import as_csv, read

PARIS = ZoneInfo("Europe/Paris")
WALL = ["2024-01-06 23:30:00", "2024-07-06 23:30:00"]
UTC = [datetime.datetime.fromisoformat(t).replace(tzinfo=PARIS).timestamp() for t in WALL]


def log_of(times):
    return as_csv(["case", "event", "time"], [(1, "A", time) for time in times])


def offsets(log):
    return log.coded.columns[UTC_OFFSET].values.tolist()


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([f"{WALL[0]}+01:00", f"{WALL[1]}+02:00"], {}),
        ([f"{WALL[0]} CET", f"{WALL[1]} CEST"], {}),
        ([f"{WALL[0]} +0100", f"{WALL[1]} +0200"], {"time_format": "%Y-%m-%d %H:%M:%S %z"}),
        (WALL, {"timezone": "Europe/Paris"}),
        ([WALL[0], "2024-07-06T21:30:00Z"], {"timezone": "Europe/Paris"}),
        ([f"{time:.0f}" for time in UTC], {"timezone": "Europe/Paris"}),
    ],
)
def test_a_time_and_its_offset_in_batch_live_and_by_itself(times, options):
    log = read(log_of(times), use="time", **options)
    assert (log.times.tolist(), offsets(log), log.warnings) == (UTC, [3600, 7200], [])
    (arrivals,) = LiveReader(log.schema, Options()).read(log_of(times))
    assert arrivals.seconds.tolist() == UTC
    assert arrivals.values[UTC_OFFSET].values.tolist() == [3600, 7200]
    assert [seconds_of(time, log.schema) for time in times] == UTC
    assert [utc_offset_of(time, log.schema) for time in times] == [3600, 7200]


def test_the_clocks_change_as_zoneinfo_has_it():
    walls = [
        datetime.datetime(2024, month, day, hour, 30)
        for month, day in [(3, 31), (10, 27)]
        for hour in (1, 2, 4)
    ]
    log = read(log_of(walls), timezone="Europe/Paris")
    expected = [wall.replace(tzinfo=PARIS, fold=wall.month == 10).timestamp() for wall in walls]
    assert log.times.tolist() == expected


@pytest.mark.parametrize(
    ("zone", "expected"),
    [(PARIS, [3600, 7200]), (datetime.timezone(datetime.timedelta(hours=5.5)), [19800] * 2)],
)
def test_a_typed_column_keeps_its_zone(zone, expected, tmp_path):
    times = pd.to_datetime(UTC, unit="s", utc=True).tz_convert(zone)
    frame = pd.DataFrame({"case": 1, "event": "A", "time": times})
    frame.to_parquet(tmp_path / "log.parquet")
    for source in frame, tmp_path / "log.parquet":
        log = read_events(source, use="time")
        assert (log.times.tolist(), offsets(log)) == (UTC, expected)


@pytest.mark.parametrize(
    ("times", "has_hour", "has_weekday"),
    [(WALL, True, True), (["Jan 6 23:30"], True, False), ([5, 9], False, False)],
)
def test_hours_need_a_clock_and_weekdays_a_year(times, has_hour, has_weekday):
    log = read(log_of(times), use="time")
    assert (log.schema.uses_clock, log.schema.uses_weekday) == (has_hour, has_weekday)
    assert not log.coded.columns
    assert not read(log_of(times)).schema.uses_clock


@pytest.mark.parametrize("zone", ["Paris", "+02:00", "../x"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(InputError, match="--timezone needs the name of a zone"):
        read(log_of(WALL), timezone=zone)


def test_the_table_of_what_was_read_has_times_and_no_offsets():
    table = read(log_of(WALL), use="time", timezone="Europe/Paris").to_polars()
    assert table.schema == {"case": pl.String, "event": pl.String, "time": pl.Datetime("us", "UTC")}
    np.testing.assert_array_equal(table["time"].dt.epoch("s"), UTC)
