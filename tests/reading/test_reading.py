"""Whole logs: third-party files, and the faults that users of other tools report."""

import gzip
import io
import multiprocessing
import os
import random

import pandas as pd
import polars as pl
import pytest

from latchhmm import InputError, LatchWarning, read_events
from tests.reading.logs import WRITERS, as_csv, as_jsonl, by_case, labels_of, read

HEADER = ["case", "event", "time"]
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("roadtraffic100traces.xes", (100, 390, 10)),
        ("reviewing.xes.gz", (100, 3730, 20)),
        ("pm4py_running_example.csv", (6, 42, 8)),
        ("disco_callcenter_first300.csv", (300, 581, 6)),
        ("celonis_pizza_first300.csv", (300, 2614, 15)),
        ("celonis_pizza_first100.xlsx", (100, 913, 15)),
        ("running_example_one_column.xlsx", (6, 42, 8)),
        ("HPC_2k.log_structured.csv", (298, 2000, 46)),
        ("stamina_16_training.abbadingo.txt", (810, 7694, 2)),
        ("hdfs_train.txt", (4855, 95125, 14)),
    ],
)
def test_third_party_files_give_their_counts(shared, name, counts):
    log = read_events(shared / "formats" / name, case="Node" if "HPC" in name else None)
    assert (len(log), len(log.coded.codes), len(log.coded.symbols)) == counts


@pytest.mark.parametrize(
    ("name", "options", "loghub"),
    [("HDFS_2k.log", {"pattern": r"blk_-?\d+"}, 14), ("BGL_2k.log", {"window": "1h"}, 120)],
)
def test_raw_logs_give_about_as_many_templates_as_loghub(shared, name, options, loghub):
    log = read_events(shared / "formats" / name, **options)
    assert len(log.coded.codes) == 2000
    assert len(log.coded.symbols) == pytest.approx(loghub, rel=0.12)
    assert "pattern" not in options or len(log) == 1994


@every_format
def test_ids_and_names_stay_text(write):
    rows = [("007", "NA"), ("7", "None"), ("NA", "1"), ("NA", "01"), ("7", "null"), ("7", "nan")]
    log = read(write(HEADER[:2], rows))
    assert by_case(log) == {"007": ["NA"], "7": ["None", "null", "nan"], "NA": ["1", "01"]}


@every_format
@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-01-01 09:00:00.002", "2024-01-01 09:00:00.001"),
        ("2024-01-01T09:00:00.000000002", "2024-01-01T09:00:00.000000001"),
        ("09:00:00.002", "09:00:00.001"),
        ("2024-01-01T06:00Z", "2024-01-01T10:00+05:00"),
        ("06:00Z", "10:00+05:00"),
        ("15/04/2024", "03/04/2024"),
        ("10", "9"),
    ],
)
def test_events_are_put_in_order_of_time(write, later, earlier):
    rows = [("1", "B", later), ("2", "Y", later), ("1", "A", earlier), ("2", "X", earlier)]
    assert by_case(read(write(HEADER, rows))) == {"1": ["A", "B"], "2": ["X", "Y"]}


@every_format
def test_equal_times_keep_the_order_of_the_file(write):
    rows = [(case, f"e{(i * 7) % 40}", "2024-01-02") for i in range(40) for case in "ab"]
    log = read(write(HEADER, [*rows, ("a", "first", "2024-01-01")]))
    tied = [f"e{(i * 7) % 40}" for i in range(40)]
    assert by_case(log) == {"a": ["first", *tied], "b": tied}


def test_one_date_settles_the_order_of_day_and_month_for_all():
    rows = [("1", "B", "03/04/2024"), ("1", "A", "04/03/2024"), ("2", "C", "15/04/2024")]
    log = read(as_csv(HEADER, rows))
    assert by_case(log)["1"] == ["A", "B"]
    assert "day first" in log.summary


def test_dates_that_could_be_either_are_refused_only_where_it_matters():
    either = as_csv(
        ["case", "event", "Start Date"], [(1, "B", "03/04/2024"), (1, "A", "04/03/2024")]
    )
    with pytest.raises(InputError, match=r"'Start Date'.*--time-format day-first or month-first"):
        read(either)
    assert read(either, time_format="day-first").sequences == [["A", "B"]]
    assert read(either, time_format="month-first").sequences == [["B", "A"]]
    harmless = as_csv(HEADER, [(1, "B", "02/03/2024"), (1, "A", "01/03/2024")])
    assert read(harmless).sequences == [["A", "B"]]
    with pytest.raises(InputError, match="how far apart"):
        read(harmless, slower_than="5d")


@pytest.mark.parametrize("kind", ["xes", "xlsx", "parquet", "gzip"])
def test_a_file_that_is_cut_off_is_never_half_a_log(kind):
    rows = [(str(i // 3), f"e{i % 5}") for i in range(60)]
    whole = (
        gzip.compress(as_csv(HEADER[:2], rows))
        if kind == "gzip"
        else WRITERS[kind](HEADER[:2], rows)
    )
    assert len(read(whole)) == 20
    for end in [*range(10, len(whole) - 2, len(whole) // 25), len(whole) - 2]:
        with pytest.raises(InputError, match=r"cut.off"):
            read(whole[:end])


@pytest.mark.parametrize("blank", ["", ",,", " , ,", "  ", '"","",""'])
def test_an_empty_row_is_ignored(blank):
    log = read(f"case,event,time\n1,A,1\n{blank}\n1,B,2\n{blank}\n")
    assert (by_case(log), log.warnings) == ({"1": ["A", "B"]}, [])


@pytest.mark.parametrize(
    ("write", "line"), [(as_csv, "line 4"), (as_jsonl, "line 3"), (WRITERS["xlsx"], "row 4")]
)
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (("", "X", "2024-01-03"), "no case"),
        (("1", " ", "2024-01-03"), "no event"),
        (("1", "X", "soon"), "cannot read 'soon'"),
        (("1", "X", "2024-02-30"), "cannot read"),
    ],
)
def test_a_bad_row_is_refused_by_its_line_or_skipped_and_counted(write, line, bad, cause):
    rows = [("1", "A", "2024-01-01"), ("1", "B", "2024-01-02"), bad, ("1", "C", "2024-01-04")]
    with pytest.raises(InputError, match=f"{line}: {cause}.*--skip-bad-rows"):
        read(write(HEADER, rows))
    log = read(write(HEADER, rows), skip_bad_rows=True)
    assert log.sequences == [["A", "B", "C"]]
    assert "1 bad row skipped" in log.summary


@every_format
@pytest.mark.parametrize("seed", range(6))
def test_any_log_comes_back_as_it_was_written(write, seed):
    rng = random.Random(seed)
    pieces = [*"aB07,;|\"'\\<&é漢{}:#", "NA", "a b", "a\nb", "1.0", "true"]

    def words(count):
        return ["".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(count)]

    cases, events = words(6), words(6)
    rows = [
        (rng.choice(cases), rng.choice(events), f"2024-05-{rng.randint(10, 15)}T08:00:00")
        for _ in range(40)
    ]
    expected = {}
    for case, event, _ in sorted(rows, key=lambda row: row[2]):
        expected.setdefault(case, []).append(event)
    content = write(HEADER, rows)
    assert by_case(read(gzip.compress(content) if seed % 2 else content)) == expected


def test_several_files_make_one_log(tmp_path):
    (tmp_path / "a.csv").write_text("case,event,time\n1,B,2\n2,X,1\n")
    (tmp_path / "b.jsonl").write_text('{"Case ID": 1, "Activity": "A", "time": 1}\n')
    paths = [tmp_path / "a.csv", tmp_path / "b.jsonl"]
    assert by_case(read_events(paths)) == {"1": ["A", "B"], "2": ["X"]}
    with pytest.raises(InputError, match="given twice"):
        read_events(paths * 2)


def test_files_of_whole_sequences_do_not_share_their_line_numbers(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"{name} x\n")
    assert read_events([tmp_path / "a", tmp_path / "b"]).sequences == [["a", "x"], ["b", "x"]]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"case,event\n1,A\n")))
    assert by_case(read_events("-")) == {"1": ["A"]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_frames_keep_the_types_of_their_labels(frame):
    times = pd.to_datetime(["2024-01-02", "2024-01-01", "2024-01-01"]).to_numpy()
    columns = {"case": [1.0, 1.0, 2.0], "event": [5, 4, 5], "time": times, "label": [1, 1, 0]}
    log = read_events(frame(columns))
    assert (by_case(log), log.labels) == ({"1": ["4", "5"], "2": ["5"]}, [1, 0])


def test_new_data_is_read_like_the_training_log():
    trained = read(
        "who;what;amount;day\n1;A;5;15/03/2024\n1;Stop;5;16/03/2024\n2;A;95;17/03/2024\n",
        *("who", "what", "day"),
        outcome="Stop",
        attribute="amount",
        bins={"amount": 2},
    )
    new = "day,amount,what,who\n04/03/2024,60,A,9\n03/04/2024,60,B,9\n05/04/2024,60,Stop,9\n"
    log = read(new, like=trained)
    assert (by_case(log), labels_of(log)) == ({"9": ["amount>=50", "A", "B"]}, {"9": "Stop"})
    with pytest.raises(InputError, match="no column 'who', which the model was trained with"):
        read(new.replace("who", "person"), like=trained)


def test_warnings_reach_the_caller():
    with pytest.warns(LatchWarning, match="conflicting labels.*'1'"):
        read_events(io.StringIO("case,event,label\n1,A,x\n1,B,y\n2,A,x\n"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.csv", "cannot read missing.csv"),
        (".", "is a folder"),
        (3, "from int"),
        ([], "no data"),
    ],
)
def test_a_source_that_is_not_there(source, cause):
    with pytest.raises(InputError, match=cause):
        read_events(source)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_process_is_told_the_cure_and_does_not_hang():
    text = "case,event\n1,A\n"
    read(text)
    pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(InputError, match="spawn"):
        pool.apply_async(read, [text]).get(30)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_a_file_and_a_link_to_it_are_one_file(tmp_path):
    (tmp_path / "a.csv").write_text("case,event\n1,A\n")
    (tmp_path / "latest.csv").symlink_to("a.csv")
    with pytest.raises(InputError, match="given twice"):
        read_events([tmp_path / "a.csv", tmp_path / "latest.csv"])
