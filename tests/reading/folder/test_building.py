"""A log that is streamed must read exactly as it does in memory."""

import gzip
import os
import re

import numpy as np
import polars as pl
import pytest

from latchhmm.errors import InputError
from latchhmm.forecast.shards.cluster import Threads
from latchhmm.reading.folder import building, pieces
from latchhmm.reading.folder.files import list_files
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.whole_file import read_log
from latchhmm.words import Remarks


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(building, "PART_ROWS", (125, 125))
    monkeypatch.setattr(building, "SPILL_ROWS", (200, 200))
    monkeypatch.setattr(pieces, "PARQUET_ROWS", 90)
    monkeypatch.setattr(pieces, "TEXT_BYTES", 2000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def random_rows(seed=0, n=500):
    """Interleaved cases, out of time order, with many equal times."""
    rng = np.random.default_rng(seed)
    case = rng.integers(0, 60, n)
    return pl.DataFrame(
        {
            "case": case,
            "event": rng.choice(
                ["a", "b", "c", "NA", "fail", "done"], n, p=[0.22] * 4 + [0.06] * 2
            ),
            "time": pl.Series(1_700_000_000_000 + rng.integers(0, 40, n) * 60_000).cast(
                pl.Datetime("ms")
            ),
            "label": np.where(case % 3 == 0, "bad", "good"),
            "country": rng.choice(["x", "y"], n),
        }
    )


def write(folder, frame, kind="csv", n_files=3):
    for i, part in enumerate(frame.iter_slices(-(-len(frame) // n_files))):
        path = folder / f"part-{i}.{kind}"
        if kind == "parquet":
            part.write_parquet(path)
        else:
            text = part.write_csv().encode()
            path.write_bytes(gzip.compress(text) if kind.endswith("gz") else text)


def streamed(folder, use="required", remembered=None, **given):
    scratch = folder.parent / f"scratch-{len(os.listdir(folder.parent))}"
    scratch.mkdir()
    files, runner = list_files([folder], Remarks()), Threads(2, lambda *_: None)
    return building.build(files, Options.of(**given), remembered, use, str(scratch), runner)


def in_memory(folder, use="required", remembered=None, **given):
    return read_log(list_files([folder], Remarks()), Options.of(**given), remembered, labels=use)


def without_examples(messages):
    return sorted(re.sub(r"\(.*?\)", "", message) for message in messages)


def assert_reads_alike(folder, **given):
    store, log = streamed(folder, **given), in_memory(folder, **given)
    found = []
    for shard in store.shards:
        part = shard.log()
        assert set(part.labels or []) <= store.classes.keys()
        labels = part.labels or [None] * len(part)
        starts = [None] * len(part) if part.starts is None else part.starts[0]
        found += zip(shard.places(), part.cases, part.coded, labels, starts, strict=True)
    found.sort(key=lambda case: case[0])
    _, cases, sequences, labels, starts = map(list, zip(*found, strict=True))
    assert len(store.shards) > 1
    assert (cases, sequences) == (log.cases, log.sequences)
    assert labels == (log.labels or [None] * len(log))
    assert starts == ([None] * len(log) if log.starts is None else log.starts[0].tolist())
    assert (store.n_cases, store.n_events) == (len(log), len(log.coded.codes))
    assert (store.symbols, store.positive) == (log.coded.symbols, log.positive)
    assert store.schema.to_json() == log.schema.to_json()
    said = [part for part in log.summary.split("; ") if "spread over" not in part]
    assert sorted(store.summary.split("; ")) == sorted(said)
    assert without_examples(store.warnings) == without_examples(log.warnings)


def assert_refused_alike(folder, **given):
    with pytest.raises(InputError) as expected:
        in_memory(folder, **given)
    with pytest.raises(InputError) as found:
        streamed(folder, **given)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("kind", ["csv.gz", "parquet"])
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"time": False, "event": ["event", "country"]},
        {"outcome": "fail", "end": "done", "ignore": "NA", "lead": "3m"},
        {"outcome": "fail", "window": "10m"},
        {"slower_than": "33m", "attribute": "country"},
    ],
    ids=str,
)
def test_options_mean_what_they_do_in_memory(folder, kind, given):
    write(folder, random_rows(), kind)
    assert_reads_alike(folder, **given)


def test_prediction_keeps_every_case(folder):
    write(folder, random_rows())
    remembered = LogSchema(case="case", event=("event",), outcome=("fail",), end=("done",))
    assert_reads_alike(folder, use="unused", remembered=remembered)


def test_files_may_differ_in_types_names_and_spelling(folder):
    first, second, third, fourth = random_rows().drop("time").iter_slices(125)
    first.write_parquet(folder / "1.parquet")
    second.with_columns(pl.col("case").cast(pl.Float64)).write_parquet(folder / "2.parquet")
    padded = third.with_columns(case=" " + pl.col("case").cast(pl.String) + "\u00a0")
    padded.rename({"case": "Case ID"}).write_csv(folder / "3.csv", separator=";")
    fourth.drop("label").write_csv(folder / "10.csv")
    assert_reads_alike(folder)
    assert [os.path.basename(path) for path in list_files([folder], Remarks())][-1] == "10.csv"


def test_quoted_line_breaks_blank_rows_and_repeated_headers(folder):
    rows = random_rows().with_columns(event=pl.col("event") + '\n"two",\nlines')
    text = "Export of today\n\n" + rows[:250].write_csv() + "\n,,,,\n" + rows[250:].write_csv()
    (folder / "log.csv").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_reads_alike(folder)


def test_a_bare_carriage_return_ends_a_line(folder):
    (folder / "log.csv").write_bytes(random_rows().write_csv().replace("\n", "\r", 3).encode())
    assert_reads_alike(folder)


def test_a_parquet_row_is_blank_only_if_unused_columns_are_too(folder):
    rows = random_rows()
    write(folder, pl.concat([rows, rows.clear(2)]), "parquet")
    assert_reads_alike(folder)
    write(folder, pl.concat([rows, rows.clear(1).with_columns(country=pl.lit("x"))]), "parquet")
    assert_refused_alike(folder)


@pytest.mark.parametrize(
    "bad", [",a,2024-01-01,good,x", "5,,2024-01-01,good,x", "5,a,soon,good,x", "5,a,,,,,surplus"]
)
def test_the_first_bad_row_is_named_and_all_are_counted(folder, bad):
    write(folder, random_rows())
    for name, line in ("part-1.csv", 150), ("part-1.csv", 160), ("part-2.csv", 3):
        lines = (folder / name).read_text().splitlines()
        lines.insert(line - 1, bad.replace("5", str(line)))
        (folder / name).write_text("\n".join(lines) + "\n")
    assert_refused_alike(folder)
    assert_reads_alike(folder, skip_bad_rows=True)


def with_dates(rows, *extra):
    day = pl.int_range(pl.len()) * 7 % 12 + 1
    rows = rows.with_columns(time=pl.format("{}/{}/2024", day, day * 5 % 11 + 1))
    more = [rows[i].with_columns(time=pl.lit(text)) for i, text in enumerate(extra)]
    return pl.concat([rows, *more])


@pytest.mark.parametrize("telling", ["15/04/2024", "04/15/2024"])
def test_one_row_settles_the_order_of_dates_for_all_parts(folder, telling):
    write(folder, with_dates(random_rows(), telling))
    assert_reads_alike(folder)


def test_dates_that_nothing_settles_are_refused(folder):
    write(folder, with_dates(random_rows()))
    assert_refused_alike(folder)
    assert_reads_alike(folder, remembered=LogSchema(date_order="month-first"))
    write(folder, with_dates(random_rows(), *["15/04/2024", "04/15/2024"] * 2))
    with pytest.raises(InputError, match="time"):
        streamed(folder)


def test_an_outcome_need_occur_in_one_part_only(folder):
    rows = random_rows()
    write(folder, pl.concat([rows, rows[0].with_columns(event=pl.lit("rare"))]))
    assert_reads_alike(folder, outcome="rare")
    assert_reads_alike(folder, outcome="rare", end="done")
    assert_refused_alike(folder, outcome="rarest")


def test_parts_with_no_label_lose_their_cases(folder):
    write(folder, random_rows().with_columns(label=pl.when(pl.col("case") < 4).then("label")))
    store = streamed(folder, label="label")
    assert store.n_cases == 4
    assert "56 cases with no label left out" in store.summary


@pytest.mark.parametrize("has_ids", [True, False])
def test_labels_may_come_from_a_second_file(folder, has_ids):
    write(folder, random_rows().drop("label"))
    labels = pl.DataFrame({"case": range(5, 65), "verdict": ["x", "y", "x", "x"] * 15})
    (labels if has_ids else labels.drop("case")).write_csv(path := str(folder.parent / "l.csv"))
    assert_reads_alike(folder, labels=path, label="verdict", end="done")
    labels.head(2).write_csv(path)
    assert "58 cases with no label left out" in streamed(folder, labels=path).summary
    labels.tail(2).write_csv(path)
    assert_refused_alike(folder, labels=path)


@pytest.mark.parametrize("kind", ["parquet", "csv.gz"])
def test_a_file_that_is_cut_off_is_refused(folder, kind):
    write(folder, random_rows(), kind)
    path = folder / f"part-1.{kind}"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=rf"part-1.{kind} is (a )?cut.off"):
        streamed(folder)


def test_a_quote_left_open_is_named_by_its_line_in_the_file(folder):
    text = random_rows().write_csv() + '5,"a,2024-01-01,good,x\n5,a,2024-01-01,good,x\n'
    (folder / "log.csv").write_text(text)
    assert_refused_alike(folder)


@pytest.mark.parametrize("given", [{"bins": 3}, {"output": "country"}, {"labels": {"1": "x"}}])
def test_what_needs_the_whole_log_in_memory_is_refused(folder, given):
    write(folder, random_rows())
    with pytest.raises(InputError, match="cannot be used on a log that is streamed"):
        streamed(folder, **given)


@pytest.mark.parametrize(
    "content", ["case,event\n1,a\n".encode("utf-16"), b'[{"case": 1, "event": "a"}]\n']
)
def test_other_formats_are_refused(folder, content):
    (folder / "log.csv").write_bytes(content)
    with pytest.raises(InputError, match="To read it in memory"):
        streamed(folder)


def test_dates_with_no_year_are_refused(folder):
    write(folder, random_rows().with_columns(pl.col("time").dt.strftime("%b %d %H:%M:%S")))
    with pytest.raises(InputError, match="no year"):
        streamed(folder)


def test_folders_are_searched_and_other_files_reported(folder):
    (folder / "day=1").mkdir()
    random_rows().write_parquet(folder / "day=1" / "0000")
    for name in "_SUCCESS", ".0000.crc", "notes.txt":
        (folder / name).write_text("x")
    (folder / "failed.csv").touch()
    remarks = Remarks()
    assert list_files([folder], remarks) == [str(folder / "day=1" / "0000")]
    assert remarks.warnings == [
        f"1 file in {folder} left out for being other than Parquet or CSV ('notes.txt')",
        f"1 file in {folder} left out for being empty ('failed.csv')",
    ]
    with pytest.raises(InputError, match="given twice"):
        list_files([folder, folder / "day=1"], remarks)


def test_json_lines_and_messages_are_streamed(folder):
    rows = random_rows().with_columns(text=pl.format("{} took {} tries", "event", "case"))
    for i, part in enumerate(rows.iter_slices(250)):
        part.write_ndjson(folder / f"{i}.jsonl")
    assert_reads_alike(folder, message="text")


def test_raw_text_is_streamed_with_its_stack_traces_whole(folder):
    trace = "\n  at x" * 30 + "\nKeyError: 1"
    with open(folder / "app.log", "w") as stream:
        for case, event, time, *_ in random_rows().iter_rows():
            print(
                time,
                f"job={case} {event} status={case % 2}{trace * (event == 'fail')}",
                file=stream,
            )
    assert_reads_alike(folder, pattern=r"job=(\d+)", outcome="KeyError")


def test_ties_are_broken_as_in_memory(folder):
    write(folder, random_rows().sort("time", descending=True))
    assert_reads_alike(folder)
    write(folder, random_rows().with_columns(n=-pl.int_range(pl.len())))
    assert_reads_alike(folder, order="n")


def examples_of(log):
    """Each as its time, its target, and the names, times and values of its events."""
    examples = log.examples()
    seen = examples.moments.prefixes()
    cells = [seen.split(seen.times)]
    for column in seen.columns.values():
        codes = np.nan_to_num(column.values, nan=-1)
        names = column.categories and np.array([*column.categories, ""])[codes.astype(int)]
        cells.append(seen.split(codes if names is None else names))
    targets = [examples.classes[y] if examples.classes else y for y in examples.targets]
    rows = zip(examples.moments.now, targets, seen, *cells, strict=True)
    return [(now, target, *map(tuple, rest)) for now, target, *rest in rows]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    "given",
    [
        {"outcome": "fail", "end": "done", "within": "10m", "use_all": True},
        {"outcome": "fail", "at_age": "5m", "use": "amount", "attribute": "country"},
        {"remaining_time": True, "end": "done"},
        {"incidents": "incidents.csv", "window": "20m", "within": "10m", "use": "rare"},
    ],
    ids=str,
)
def test_shards_give_the_examples_of_the_whole_log(folder, monkeypatch, kind, given):
    monkeypatch.chdir(folder.parent)
    rows = random_rows().drop("label")
    rows = rows.with_columns(
        amount=pl.when(pl.col("event") != "a").then(pl.int_range(pl.len()) * 37 % 11 / 10),
        rare=pl.when(pl.col("case") == 7).then(pl.lit("seven")).otherwise("country"),
    )
    write(folder, rows, kind)
    rows[:2].select(host=pl.col("case"), time="time").write_csv("incidents.csv")
    store, log = streamed(folder, **given), in_memory(folder, **given)
    found = [example for shard in store.shards for example in examples_of(store.log(shard))]
    assert (store.schema.to_json(), store.unused) == (log.schema.to_json(), log.unused)
    assert sorted(found) == sorted(examples_of(log))
    assert len({example[1] for example in found}) > 1
