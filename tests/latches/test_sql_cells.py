"""A query reads a cell as `predict` does, or stops."""

import datetime
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from latchhmm import read_events
from latchhmm.data.events import UTC_OFFSET
from latchhmm.latches.sql import cells, times
from latchhmm.latches.sql.query import Query
from tests.latches.databases import DuckDB, postgres_server

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def database(request):
    if request.param == "duckdb":
        yield DuckDB()
    else:
        with postgres_server() as server:
            server.connection.execute("SET DateStyle = 'SQL, DMY'")
            yield server


def table_of(**columns):
    """A case for each row, so that reading keeps their order."""
    frame = pl.DataFrame(columns).with_row_index("case").cast({"case": pl.Int64})
    return frame.with_columns(event=pl.lit("A"))


def run(database, frame, texts, decode):
    query = Query(database.dialect)
    texts = {"id": 'log."case"'} | texts(query)
    database.load("events", frame)
    aliased = [f"{sql} AS {name}" for name, sql in texts.items()]
    query.add("cells", query.select(aliased, source="events AS log"), once=True)
    columns = [f"{sql} AS {name}" for name, sql in decode(query).items()]
    query.flush("parsed")
    return database.run(query.finished(query.select(columns, "ORDER BY id")))


def values_in(database, frame, schema):
    return run(
        database,
        frame,
        lambda query: {"cell": cells.value_text(query, schema, "x")},
        lambda query: {"x": cells.as_value(query, schema, "x", "cell")},
    )["x"]


def times_in(database, frame, schema):
    return run(
        database,
        frame,
        lambda query: times.time_texts(query, schema),
        lambda query: times.time_columns(query, schema, "TRUE"),
    )


@pytest.mark.parametrize(
    "written",
    [
        "1|2.5| -3e2 |.5|1,234.50|2,500|12,5|$1,200.00|45%|($7)|8-|1 234|NA||1_0|0x1A|<5|P1",
        "1.234,50|1.200|12,5|2,500|7|0.5|€ 3,25|1'234,5",
        "USD 2,000.00|USD 5|-USD 3.10|(USD 4)|USD7.5|7|NA",
        "1,5 m²|12 m²|3m²|-",
        "ca. 7 kg|ca. \u22122.5\u00a0kg|ca. \uff11\uff12 kg",
        "120,-|9,50|1\u2019200,5",
        "1 hour and 5 minutes|2h30|9 min.|1d 02:00|01:30.5|1:00:00:02|0:2:9",
        "350ms|1.5 s|1,200ms|01:20:05|-0:00:01.25|2 days 06:49:02|-1 days +23:00:00|1h30m|PT5M|"
        "P1DT2H|1.02:03:04|1 hour, 5 minutes|12µs|0|NaT",
        "0,5 s|2 min|00:00:01,250|1.200 ms",
    ],
)
def test_numbers(database, written):
    frame = table_of(x=written.split("|"))
    log = read_events(frame, use="x")
    schema = replace(log.schema, use={"x": "numbers"}, decimal=log.schema.decimal or ".")
    expected = read_events(frame, like=replace(log, schema=schema)).coded.columns["x"].values
    np.testing.assert_equal(values_in(database, frame, schema).to_numpy(), expected)
    assert np.isfinite(expected).mean() > 0.6


def test_a_typed_number_has_a_point_whatever_the_mark(database):
    schema = read_events(table_of(x=["1,5", "2"]), use="x").schema
    assert values_in(database, table_of(x=[1.234, 7.0]), schema).to_list() == [1.234, 7]


def test_names_are_tidied(database):
    frame = table_of(x=["Refuse\u0301", "\ufeffa\u00a0b\u3000", "c\uff11", "é\uff11"])
    schema = read_events(frame, use="x").schema
    assert values_in(database, frame, schema).to_list() == ["Refus\u00e9", "a b", "c1", "é\uff11"]


MOMENTS = [datetime.datetime(2024, 3, 4, 21, 5, 7, 250000), datetime.datetime(2024, 7, 13)]
LOCAL = [
    *("2024-03-04 9:05:07 PM", "2024-03-04 12:05 am", "2024/3/4 12:05:07.25 pm", "2024-03-04"),
    *("2024-03-31 02:30", "2024-10-27T02:30:00,5"),  # as the clocks change in Paris
    *("2024-07-01 09:00 EST", "2024-07-01 9:00 PM CEST", "2024-07-01T09:00:00Z"),
    *("2024-07-01 09:00:00.123456789-00:30", "2024-07-01 09:00 UTC+0545"),
]


@pytest.mark.parametrize("timezone", [None, "Europe/Paris"])
@pytest.mark.parametrize(
    "written",
    [
        LOCAL,
        ["13.03.2024 9:05 PM", "01.02.2024 10:00"],
        ["1710403200250", "1720403200000"],
        MOMENTS,
        [moment.date() for moment in MOMENTS],
        [moment.replace(tzinfo=datetime.UTC) for moment in MOMENTS],
    ],
)
def test_times_and_the_local_clock(database, written, timezone):
    frame = table_of(time=written)
    log = read_events(frame, use="time", timezone=timezone)
    found, offsets = times_in(database, frame, log.schema), log.coded.columns.get(UTC_OFFSET)
    np.testing.assert_equal(found["time"].to_numpy(), log.times)
    np.testing.assert_equal(found["local"].to_numpy(), log.times + (offsets or [0])[0])


@pytest.mark.parametrize(
    "written",
    [["2024-03-04 09:00 IST"], ["2024-03-04 13:00 PM"], ["4 Mar 2024"], ["12", "1710403200250"]],
)
def test_a_time_that_it_cannot_follow_stops_the_query(database, written):
    schema = read_events(table_of(time=MOMENTS), use="time").schema
    with pytest.raises(database.error, match="give this time as a timestamp"):
        times_in(database, table_of(time=written), schema)


def test_hours_are_not_guessed_where_the_database_has_dropped_the_offsets(database):
    schema = read_events(table_of(time=["2024-03-04T09:00+01:00"]), use="time").schema
    with pytest.raises(database.error, match="--timezone"):
        times_in(database, table_of(time=[MOMENTS[0].replace(tzinfo=datetime.UTC)]), schema)
