"""A query gives what `predict` gives, on both databases."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from latchhmm import InputError, LatchClassifier, model_file, read_events
from latchhmm.forecast.explain.explainer import Explainer
from latchhmm.forecast.explain.findings import Findings
from latchhmm.forecast.explain.rules import Rules
from latchhmm.hmm.outputs import DurationOutput, NumberOutput
from latchhmm.hmm.structure import Component, Structure
from latchhmm.latches.latch import Latch
from latchhmm.latches.prediction import features, predict
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Value
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.whole_file import read_log
from tests import random_rules
from tests.forecast.explain import models
from tests.latches.databases import DuckDB, postgres_server
from tests.released.observing import FITTED, FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
USE = {"use": ["time", "amount", "region"], "order": "row"}
SECOND = pl.col("time") + 1_699_163_900  # The clocks in New York go back within these logs.
MOMENT = (SECOND * 1_000_000).cast(pl.Datetime("us"))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def database(request):
    if request.param == "duckdb":
        yield DuckDB()
    else:
        with postgres_server() as server:
            yield server


def random_log(rng, events=(*"ABCD" * 3, "unseen"), n=400):
    def some(values, missing=0.0):
        picks = rng.integers(len(values), size=n).tolist()
        return [None if rng.random() < missing else values[i] for i in picks]

    return pl.DataFrame(
        {
            "case": some(range(40)),
            "event": some(events),
            "time": some(range(30)),
            "row": rng.permutation(n),
            "amount": some([0.1, 0.2, 1.0, 2.0, 2.7, 3.0, 5.0, 7.0], 0.3),
            "region": some((*random_rules.REGIONS, " north ", "NA"), 0.3),
        }
    )


def to_sql(model, schema, dialect, table="events", as_of=None):
    reading = schema and schema.to_json()
    return Rules(Explainer(model, reading=reading)).to_sql(dialect, table, as_of=as_of)


def assert_predicts(database, model, frame, table="events", as_of=None, **options):
    """Also each case's status, and where each rule holds. Gives the query's result."""
    with warnings.catch_warnings(action="ignore"):
        schema = read_events(frame, case="case", **options).schema
        log = read_log([frame], Options.of(as_of=as_of), schema, labels="unused")
    database.load(table, frame)
    found = database.run(to_sql(model, schema, database.dialect, table, as_of))
    ids = [case.split()[0] for case in log.cases] if schema.cuts_streams else log.cases
    last_row = {case: row for row, case in enumerate(ids)}
    assert sorted(found["case"]) == sorted(last_row)
    rows = [last_row[case] for case in found["case"]]
    expected = predict(model, log.moments())[rows]
    np.testing.assert_allclose(found[:, 1 : 1 + expected.shape[1]], expected, rtol=0, atol=1e-9)
    states = np.concatenate([batch for _, batch in features(model, log.moments())])[rows]
    for number, finding in enumerate(Findings(Explainer(model)).all, 1):
        assert found[f"rule_{number}"].to_list() == states[:, finding.states].any(axis=1).tolist()
    if schema.forecasts:
        assert found["status"].to_list() == log.status[rows].tolist()
    assert len(np.unique(expected, axis=0)) > 1 or not model.rules
    return found


@pytest.mark.parametrize(("seed", "n_rules"), [(0, 200), (1, 30)])
def test_every_kind_of_test(database, seed, n_rules):
    rng = np.random.default_rng(seed)
    model = random_rules.random_model(rng, n_rules, ("a", "b", "c")[: 2 + seed % 2])
    found = assert_predicts(database, model, random_log(rng), **USE)
    assert found.columns[:3] == ["case", "p_a", "p_b"]


@pytest.mark.parametrize(("kind", "bias"), [(NumberOutput, 86400.0), (DurationOutput, 0.0)])
def test_a_number_beside_a_block(database, kind, bias):
    rng = np.random.default_rng(0)
    rules = random_rules.random_model(rng, 5).rules
    block = models.random_exact(rng, Structure.latches(3, 3)).blocks[0]
    output = kind(np.array([[bias]]), rng.normal(size=(1, 9 + 5, 1)) * 1000)
    model = replace(models.additive([block], [[0] * 8]), rules=rules)
    model = replace(model, output=output, output_symbols=("prediction",))
    assert assert_predicts(database, model, random_log(rng), **USE).columns[1] == "prediction"


@pytest.mark.parametrize("seed", range(2))
def test_coupled_and_gated_latches(database, seed):
    rng = np.random.default_rng(seed)
    frame = random_log(rng, (*models.EVENTS, "unseen")).drop("time")
    for model in (
        models.random_exact(rng, Structure.latches(3, 3), 0.2),
        models.random_exact(rng, Structure.of(Component("latch", 2), Component("free", 2))),
        models.random_grown(rng, 25),
        models.additive([], []),
    ):
        assert_predicts(database, model, frame, order="row")


MARKED = {"outcome": "Fail", "end": "Close", "ignore": "Noise"}


@pytest.mark.parametrize(
    "options",
    [
        MARKED,
        MARKED | {"lead": "3s", "attribute": "team"},
        MARKED | {"at_step": 3, "attribute": "team"},
        MARKED | {"at_age": "10s", "attribute": "team"},
        MARKED | {"at_event": "B"},
        MARKED | {"gap": "6s", "attribute": "team"},
        MARKED | {"window": "1h"},
        MARKED | {"as_of": 20, "recurring": True},
        {"outcome": "Fail", "as_of": 40, "within": "9s"},
    ],
    ids=lambda options: "-".join(options),
)
def test_cases_are_cut_as_reading_cuts_them(database, options):
    rng = np.random.default_rng(0)
    frame = random_log(rng, (*"ABC" * 6, "unseen", "Noise", "Noise", "Fail", "Close"))
    frame = frame.with_columns(team=pl.when(pl.col("row") % 3 > 0).then(pl.col("row") % 2))
    symbols = "A", "B", "C", "team=1"
    model = replace(random_rules.random_model(rng, 30), input_symbols=symbols)
    assert_predicts(database, model, frame, **USE, **options)


@pytest.mark.parametrize(
    ("symbols", "options"),
    [
        (("A", "A+start", "B", "C+start"), {"ignore": "B+start", "outcome": "C"}),
        (("A", "A+start", "B", "B+start"), {"at_event": "B", "ignore": "C"}),
        (
            (("A", "size<5"), ("A", ""), ("B", "size<5"), ("A", "size>=5")),
            {"event": ["event", "size"], "bins": {"size": 2}, "ignore": "B+size>=5"},
        ),
    ],
)
def test_stages_crossed_columns_and_bins(database, symbols, options):
    rng = np.random.default_rng(0)
    frame = random_log(rng, "ABABC").with_columns(
        pl.Series("lifecycle:transition", rng.choice(["START", "complete", "COMPLETE"], 400)),
        size=pl.when(pl.col("row") % 3 > 0).then(pl.col("row") % 11),
    )
    model = replace(random_rules.random_model(rng, 30), input_symbols=symbols)
    assert {*symbols[:3]} <= {*read_events(frame, **options).coded.symbols}
    assert_predicts(database, model, frame, **USE, **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"time": MOMENT},
        {"time": MOMENT.dt.replace_time_zone("UTC")},
        {"time": MOMENT.dt.to_string("%Y-%m-%dT%H:%M:%S+02:00"), "row": pl.col("row").cast(str)},
        {"time": (MOMENT + pl.duration(days=20)).dt.to_string("%d/%m/%Y %H:%M:%S")},
        {"time": pl.when(pl.col("row") > 0).then(SECOND * 1000 + 123)},
        {"amount": (pl.col("amount") + 0.125).cast(str).str.replace("[.](..).*", ",$1")},
        {"event": pl.col("row") % 5 * 1.0},
    ],
    ids=["naive", "zoned", "text", "day first", "milliseconds", "decimal comma", "numbers"],
)
def test_columns_may_be_typed_or_text(database, columns):
    rng = np.random.default_rng(1)
    model = random_rules.random_model(rng, 10)
    model = replace(model, input_symbols=tuple("0123")) if "event" in columns else model
    frame = random_log(rng).with_columns(pl.col("time") * 7).with_columns(**columns)
    assert_predicts(database, model, frame, **USE)


@pytest.mark.parametrize("timezone", [None, "Europe/Paris"])
def test_hours_weekdays_and_starts_as_of_a_time(database, timezone):
    rng = np.random.default_rng(2)
    end = pl.datetime(2024, 3, 28) + pl.duration(hours=5 * pl.col("time"))  # over Paris's change
    start = (end - pl.duration(hours=pl.col("row") % 4)).dt.to_string("%F %I:%M %p")
    frame = random_log(rng, (*"ABCD" * 5, "Fail", "Close")).with_columns(
        start=pl.when(pl.col("row") % 5 > 0).then(start).otherwise(pl.lit("0000-00-00")),
        end=pl.when((pl.col("row") % 7 > 0) | pl.col("event").is_in(["Fail", "Close"])).then(end),
    )
    options = {"use": ["end", "amount", "region"], "order": "row", "timezone": timezone}
    options |= {"outcome": "Fail", "end": "Close", "as_of": "2024-04-01 12:00"}
    found = assert_predicts(
        database, random_rules.random_model(rng, 30), frame.drop("time"), **options
    )
    assert set(found["status"]) == {"open", "ended", "outcome"}


@pytest.mark.parametrize(
    "key",
    [
        pl.format("S{}", "row"),
        pl.datetime(2024, 1, 1) + pl.duration(milliseconds=50 * pl.col("row")),
    ],
)
def test_an_order_may_be_text_or_a_time(database, key):
    rng = np.random.default_rng(0)
    frame = random_log(rng, (*models.EVENTS, "unseen")).drop("time").with_columns(row=key)
    assert_predicts(database, models.race_after_trigger(), frame, order="row", time=False)


def test_yes_and_no_may_have_been_loaded_as_booleans(database):
    model, latch = models.shop(), Latch(Value(column="urgent", is_category=True), "last")
    rule = Rule((Test(latch, Comparison("in", among=("Yes",))),))
    frame = pl.DataFrame({"case": ["a", "b"], "event": "Order", "urgent": [True, False]})
    database.load("events", frame)
    sql = to_sql(replace(model, rules=(rule,) * 4), None, database.dialect)
    assert database.run(sql).sort("case")["rule_1"].to_list() == [True, False]


@pytest.mark.parametrize("name", ["exact", "grown", "outcome", "bins"])
def test_models_of_the_first_release(database, name):
    saved = model_file.read(FIXTURES / f"{name}.latch")
    path = FIXTURES / FITTED[name][0]
    log = read_log([path], Options.of(), LogSchema.from_json(saved.reading), labels="unused")
    database.load("events", pl.read_csv(path, infer_schema=False))
    rules = Rules(Explainer(saved.model, saved.evidence, None, saved.reading))
    found = database.run(rules.to_sql(database.dialect))
    found = pl.DataFrame({"case": log.cases}).join(found, on="case", maintain_order="left")
    expected = predict(saved.model, log.moments())
    np.testing.assert_allclose(found.select("^p_.*$"), expected, rtol=0, atol=1e-9)


def test_a_cell_that_it_cannot_follow_stops_the_query(database):
    rng = np.random.default_rng(1)
    model, frame = random_rules.random_model(rng, 25), random_log(rng)
    sql = to_sql(model, read_events(frame, **USE).schema, database.dialect)
    frame = frame.cast(pl.String)
    for name, cell in (
        *(("time", cell) for cell in ("03/04/21 10:00", "1710403200250")),
        *(("row", cell) for cell in ("1.10", "1,000")),
        ("amount", "₿12"),
        ("case", "7;8"),
    ):
        database.load("events", frame.with_columns(frame[name].clone().scatter(0, cell)))
        with pytest.raises(database.error, match=cell):
            database.run(sql)


@pytest.mark.parametrize("table", ["a\"b'; DROP TABLE events;--", "cells", "steps"])
def test_names_stay_text(database, table):
    names, column = ("O'Brien", 'a"b\\', ";--", "é\n*/ %s $1 {x}"), "x\"'); --"
    rng = np.random.default_rng(0)
    latch = Latch(Value(column=column, is_category=True), "last")
    model = random_rules.random_model(rng, 10, names)
    rules = Rule((Test(latch, Comparison("in", among=names[:2])),)), *model.rules[1:]
    model = replace(model, input_symbols=names, rules=rules)
    frame = random_log(rng, names).with_columns(pl.col("event").reverse().alias(column))
    found = assert_predicts(database, model, frame, table, order="row", use=[*USE["use"], column])
    assert found.columns[1:5] == [f"p_{name}" for name in names]


def test_without_an_order_it_says_what_it_assumes(database):
    model, frame = models.race_after_trigger(), random_log(np.random.default_rng(0)).drop("time")
    assert_predicts(database, model, frame)
    assert "order in which the database scans" in to_sql(model, None, database.dialect)


def test_where_ties_mattered_in_training_it_asks_for_an_order():
    schema = replace(read_events(random_log(np.random.default_rng(0))).schema, ties_matter=True)
    with pytest.raises(InputError, match="--order"):
        to_sql(models.race_after_trigger(), schema, "duckdb")
    assert '"row"' in to_sql(models.race_after_trigger(), replace(schema, order="row"), "duckdb")


def test_what_cannot_be_exact_is_refused():
    model, schema = (
        models.race_after_trigger(),
        read_events(random_log(np.random.default_rng(0))).schema,
    )
    for reason, refused, reading in (
        ("by degrees", models.additive([models.soft_latch({"A": 0.3})], [1]), None),
        ("templates", model, replace(schema, raw=True)),
        ("whole windows", model, replace(schema, window=60.0, forecasts=False)),
        ("63 bytes", replace(model, output_symbols=("no", "y" * 62)), None),
        ("63 bytes", replace(model, output_symbols=("n" * 50, "é" * 31)), None),
        ("cannot hold", replace(model, output_symbols=("no", "\0")), None),
    ):
        with pytest.raises(InputError, match=f"cannot be written exactly in SQL: .*{reason}"):
            to_sql(refused, reading, "postgres")
    with pytest.raises(InputError, match="duckdb or postgres, not 'mysql'"):
        to_sql(model, None, "mysql")


def test_a_fitted_model_on_a_real_log(database, sepsis):
    model, frame, cases, expected = sepsis
    database.load("sepsis", frame.with_row_index("row").cast({"row": pl.Int64}))
    found = database.run(model.rules().to_sql(database.dialect, "sepsis", order="row"))
    found = pl.DataFrame({"case": cases}).join(found, on="case", maintain_order="left")
    np.testing.assert_allclose(found.select("p_icu", "p_no_icu"), expected, rtol=0, atol=1e-9)
    assert len(np.unique(expected)) > 10


@pytest.fixture(scope="module")
def sepsis(shared):
    path = shared / "data" / "rich" / "sepsis_icu.csv.gz"
    log = read_events(path, use_all=True)
    model = LatchClassifier(max_rules=10, random_state=0).fit(log)
    frame = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
    return model, frame, log.cases, model.predict_proba(log)


def test_classes_that_duckdb_takes_for_one_column_are_refused():
    model = replace(models.race_after_trigger(), output_symbols=("yes", "Yes"))
    assert '"p_Yes"' in to_sql(model, None, "postgres")
    with pytest.raises(InputError, match="takes the columns 'p_yes' and 'p_Yes' for one"):
        to_sql(model, None, "duckdb")
