"""Each format as people save it, and damaged at random."""

import contextlib
import datetime
import gzip
import io
import json
import random
import uuid

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latchhmm import InputError, read_events
from latchhmm.reading.formats import delimited, jsonl
from tests.reading.logs import WRITERS, as_csv, as_jsonl, as_xes, as_xlsx, by_case, read

HEADER = ["case", "event", "time"]
ROWS = [
    ("1", "Café, noir", "2024-01-02 09:00"),
    ("2", "B", "2024-01-01 09:00"),
    ("1", "A", "2024-01-01 09:00"),
]
EXPECTED = {"1": ["A", "Café, noir"], "2": ["B"]}
CSV = as_csv(HEADER, ROWS)

SAVED = {
    **{repr(mark): as_csv(HEADER, ROWS, delimiter=mark) for mark in ";\t|"},
    **{name: CSV.decode().encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "crlf": CSV.replace(b"\n", b"\r\n"),
    "cr": CSV.replace(b"\n", b"\r"),
    "no last line end": CSV.rstrip(),
    "all quoted": as_csv(HEADER, ROWS, quoting=1),
    "padded": as_csv([f" {name} " for name in HEADER], [[f" {c} " for c in r] for r in ROWS]),
    "decomposed accents": CSV.replace("é".encode(), "e\u0301".encode()),
    "title": b"Export of 3 May\n\n" + CSV,
    "excel's hint": b"sep=;\n" + as_csv(HEADER, ROWS, delimiter=";"),
    "joined exports": as_csv(HEADER, ROWS[:1]) + as_csv(HEADER, ROWS[1:]),
    "trailing separators": CSV.replace(b"\n", b",\n"),
    "json array": b"[" + as_jsonl(HEADER, ROWS).strip().replace(b"\n", b",\n") + b"]",
    "xes in utf-16": as_xes(HEADER, ROWS).decode().replace("UTF-8", "UTF-16").encode("utf-16"),
    "title in a sheet": as_xlsx(["Export"], [[], HEADER, *ROWS], Notes=[["made by hand"]]),
    "typed cells": as_xlsx(
        HEADER, [(int(c), e, datetime.datetime.fromisoformat(t)) for c, e, t in ROWS]
    ),
    "unsplit sheet": as_xlsx(["case;event;time"], [[";".join(row)] for row in ROWS]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_ordinary_ways_of_saving_a_log_read_alike(content):
    assert by_case(read(content)) == EXPECTED


def test_start_and_complete_events_are_both_kept_and_told_apart():
    rows = [("1", "Review", "start"), ("1", "Review", "complete")]
    log = read(as_xes(["case", "event", "lifecycle:transition"], rows))
    assert log.sequences == [["Review+start", "Review"]]


def test_nested_json_keys_are_columns():
    log = read(
        '{"user": {"id": 7}, "event": "A"}\n{"event": "B", "user": {"id": 7.0}}\n', "user.id"
    )
    assert by_case(log) == {"7": ["A", "B"]}


def test_sequences_and_abbadingo():
    assert read("5 5 22 \r\n11 9\r\n").sequences == [["5", "5", "22"], ["11", "9"]]
    log = read("3 2\n1 2 a b\n0 0\n0 1 b\n")
    assert (log.sequences, log.labels) == ([["a", "b"], [], ["b"]], ["1", "0", "0"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("case,event\n", "has no events"),
        ('case,event\n1,"A\n2,B\n', "line 2: a quote opens"),
        ("case,event\n1,A\n1,B,C\n", "line 3: 3 fields"),
        ("case,event,note\n1,A,x\n1,B", "line 3: the last row stops early"),
        ('case,event\n1,"A\nB"\n,C\n', "line 4: no case"),
        ("who,what\n1,A\n", "Give --case and --event, from: 'who', 'what'"),
        ("user,session,event\n1,2,A\n", "could each be the case. Give --case"),
        ('{"case": 1, "event": "A"}\n{"case": 1, "ev', "line 2: not JSON"),
        ("4 2\n1 2 a b\n0 1 b\n", "promises 4 sequences"),
        (b"\xd0\xcf\x11\xe0....", "save it as xlsx or CSV"),
        (as_xlsx(HEADER, ROWS, Second=[HEADER, *ROWS]), "Give --sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_a_refusal_names_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


SAMPLES = {
    **{kind: (WRITERS[kind](HEADER, ROWS * 2), {}) for kind in ("csv", "jsonl", "xes")},
    "gzip": (gzip.compress(CSV), {}),
    "abbadingo": (b"3 2\n1 2 a b\n0 0\n0 1 b\n", {}),
    "raw": (
        b"Mar  3 09:00:01 job=1 read 5 bytes\n  at x\nMar  3 09:00:02 job=2 done\n",
        {"gap": 5},
    ),
}
_DAMAGE = [
    *(bytes([byte]) for byte in b'",;\n\r\t\0\xff\\{}[]<>&:-9 '),
    b"",
    b"null",
    b"1e999",
    "٣".encode(),
]


def damaged(rng, content):
    for _ in range(rng.randint(1, 3)):
        at, piece = rng.randrange(len(content) + 1), rng.choice(_DAMAGE)
        content = content[:at] + piece + content[at + rng.choice([0, 0, 1, 1, 6]) :]
    return content


def outcome(content, **options):
    with contextlib.suppress(InputError):
        return by_case(read(content, skip_bad_rows=True, **options))


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_a_log_or_an_input_error(kind):
    rng, (content, options) = random.Random(0), SAMPLES[kind]
    results = [outcome(damaged(rng, content), **options) for _ in range(80)]
    assert any(result != outcome(content, **options) for result in results)


@pytest.mark.parametrize(
    ("kind", "module", "fast"), [("csv", delimited, "read_regular"), ("jsonl", jsonl, "read_flat")]
)
def test_the_fast_parsers_agree_with_the_careful_ones(monkeypatch, kind, module, fast):
    rng = random.Random(1)
    files = [damaged(rng, SAMPLES[kind][0]) for _ in range(120)]
    quickly = [outcome(content, time=False) for content in files]
    monkeypatch.setattr(module, fast, lambda *_: None)
    assert [outcome(content, time=False) for content in files] == quickly


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"Records": RECORDS}),
        json.dumps({"status": "ok", "links": [{"to": "x"}], "data": {"rows": RECORDS}}, indent=2),
        "".join(json.dumps({"page": [record]}) + "\n" for record in RECORDS),
        "".join(json.dumps(record, indent=1) for record in RECORDS),
        "".join(json.dumps(r | {"tags": [{"type": 1, "id": 2}]}) + "\n" for r in RECORDS),
        "".join(
            json.dumps({"case": c, "steps": [{"event": e, "time": t}]}) + "\n" for c, e, t in ROWS
        ),
    ],
    ids=["one key", "among others", "pages", "indented", "own lists", "cases"],
)
def test_records_are_found_wherever_the_json_holds_them(content):
    assert by_case(read(content)) == EXPECTED


def test_a_last_column_may_lack_its_name_but_a_first_is_not_guessed():
    log = read('case,event\na,A,"x, y"\na,B,\n', attribute="column 3")
    assert (log.sequences, len(log.warnings)) == ([["column 3=x, y", "A", "B"]], 1)
    with pytest.raises(InputError, match="3 fields"):
        read('"case","event"\n"1","a","A"\n"2","a","B"\n')


def test_xes_events_outside_traces_and_unused_classifiers():
    stray = '<event><string key="concept:name" value="A"/><string key="case" value="9"/></event>'
    assert by_case(read(f"<log>{stray}</log>")) == {"9": ["A"]}
    classifier = """<classifier name="Who" keys="concept:name 'org:the role'"/>"""
    log = read(as_xes(HEADER, ROWS).decode().replace("<log>", f"<log>{classifier}{stray}"))
    assert by_case(log) == EXPECTED
    assert "--event 'concept:name' --event 'org:the role'" in log.warnings[0]
    assert "1 event outside any trace" in log.warnings[1]


def test_a_formatted_empty_cell_far_away_does_no_harm():
    book, stream = openpyxl.load_workbook(io.BytesIO(as_xlsx(HEADER, ROWS))), io.BytesIO()
    book.active["XFD1048576"].number_format = "0.00"
    book.save(stream)
    assert by_case(read(stream.getvalue())) == EXPECTED


def test_typed_columns_keep_their_fractions_zones_and_uuids():
    case, stream = uuid.UUID(int=2**100 + 7), io.BytesIO()
    columns = {
        "case": pa.array([case.bytes] * 2, pa.uuid()),
        "event": ["B", "A"],
        "date": [datetime.date(2024, 5, 1)] * 2,
        "time": [datetime.time(9, 0, 0, 2000), datetime.time(9, 0, 0, 1000)],
        "sent": pa.array([20, 10], pa.timestamp("s", "+05:30")),
    }
    pq.write_table(pa.table(columns), stream)
    assert by_case(read(stream.getvalue())) == {str(case): ["A", "B"]}
    assert read(stream.getvalue(), time="sent").times.tolist() == [10, 20]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_an_unused_pandas_column_may_hold_the_year_9999(zone):
    until = pd.Series(["9999-12-31"] * 3, dtype="datetime64[s]").dt.tz_localize(zone)
    assert by_case(read_events(pd.DataFrame(RECORDS).assign(until=until))) == EXPECTED


def test_utf8_is_preferred_however_odd_its_text():
    assert read("case,event\n1,\x01\x02漢\x03\n").sequences == [["\x01\x02漢\x03"]]
    with pytest.raises(InputError, match="give --encoding"):
        read(CSV.decode().encode("utf-16-le"))
