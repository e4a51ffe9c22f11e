import gzip
import random

import numpy as np
import pytest

from latchhmm import InputError
from latchhmm.reading import limits
from latchhmm.reading.live.reader import LiveReader
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from tests.reading.formats.test_detect import EXPECTED, SAMPLES, SAVED, damaged
from tests.reading.logs import as_csv, as_jsonl, read


def live(*pieces, schema=None, **options):
    """The events as (case, symbol), and the bad lines."""
    reader, events = LiveReader(schema or LogSchema(), Options.of(**options)), []
    for i, piece in enumerate(pieces, 1):
        for arrivals in reader.read(piece, final=i == len(pieces)):
            symbols = [arrivals.symbols.values[code] for code in arrivals.symbols.codes]
            events += zip(arrivals.cases, symbols, strict=True)
    return events, reader.pop_bad_lines()


def in_pieces(content, size):
    return [content[start : start + size] for start in range(0, len(content), size)]


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, content in SAVED.items()
        if content[:2] not in (b"PK", b"[{") and "xes" not in name
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_ordinary_files_read_alike_however_they_are_cut(name, size):
    events, bad = live(*in_pieces(SAVED[name], size))
    assert sorted(events) == [(case, event) for case in EXPECTED for event in EXPECTED[case]]
    assert len(bad) == (name in ("title", "excel's hint"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b",A,2024-01-01", "no case"),
        (b"garbage", "no event"),
        (b"1,A,soon", "cannot read 'soon'"),
        (b"1,A,12", "cannot read '12'"),
        (b"1,A,2024-01-01,extra", "4 fields"),
        (b'1,"A,2024-01-01', "a quote opens"),
        (b"1,\x81\xff,2024-01-01", "not UTF-8"),
        (b"x" * 500, "the limit for one line"),
    ],
)
@pytest.mark.parametrize("size", [7, 1000])
def test_a_bad_row_is_reported_by_its_line_and_skipped(monkeypatch, line, cause, size):
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    rest = line + b"\n\n2,B,2024-01-02\n"
    events, (bad,) = live(b"case,event,time\n1,A,2024-01-01\n", *in_pieces(rest, size))
    assert (events, bad.number) == ([("1", "A"), ("2", "B")], 3)
    assert cause in bad.reason


@pytest.mark.parametrize("line", ['{"case": 1, "ev', "[1]", '{"other": 1}', '{"case": 1}', "{}"])
@pytest.mark.parametrize("at", [0, 1])
def test_a_bad_record_is_reported_and_skipped(line, at):
    lines = ['{"case": 1, "event": "A"}\n', '{"event": "B", "case": 2, "more": {"x": []}}\n']
    lines.insert(at, line + "\n")
    for pieces in lines, ["".join(lines)]:
        events, (bad,) = live(*pieces)
        assert (events, bad.number) == ([("1", "A"), ("2", "B")], at + 1)


def test_nested_keys_and_values_of_any_type():
    lines = (
        '{"user": {"id": 7}, "event": "A"}',
        '{"user.id": 7.0, "event": true}',
        '{"user": {"id": "\\ud800"}, "event": 1.5}',
    )
    assert live("\n".join(lines), case="user.id") == (
        [("7", "A"), ("7", "true"), ("\\ud800", "1.5")],
        [],
    )


def test_a_quoted_field_may_hold_line_breaks():
    lines = ["case,note,event\n", '1,"first\n', "\n", 'last",A\n', "2,,B\n"]
    assert live(*lines) == ([("1", "A"), ("2", "B")], [])


def test_a_new_header_may_move_the_columns():
    assert live("case,event\n1,A\n", "event,case\nB,2\n") == ([("1", "A"), ("2", "B")], [])


def test_a_header_without_the_models_columns_is_refused():
    with pytest.raises(InputError, match="no column 'who', which the model was trained with"):
        live("case,event\n", schema=LogSchema(case="who", event=("event",)))
    assert live("case,event\n1,A\n", schema=LogSchema(case="who"), case="case")[0] == [("1", "A")]


def test_dates_that_could_be_either_do_not_cut_a_stream():
    text = "event,time\nA,03/04/2024\n"
    events, (bad,) = live(text, schema=LogSchema(gap=60))
    assert (events, "--time-format" in bad.reason) == ([], True)
    assert live(text, schema=LogSchema(gap=60, date_order="day-first")) == ([("", "A")], [])


def test_compressed_input_is_refused():
    with pytest.raises(InputError, match="gunzip"):
        live(gzip.compress(b"case,event\n"))


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_damage_does_the_same_in_one_piece_as_line_by_line(kind):
    rng, (head, first, body) = random.Random(0), SAMPLES[kind][0].split(b"\n", 2)
    start, n_damaged = head + b"\n" + first + b"\n", 0
    for _ in range(25):
        lines = damaged(rng, body * 5).splitlines(keepends=True)
        events, bad = live(start, b"".join(lines), time=False)
        assert live(start, *lines, time=False) == (events, bad)
        n_damaged += bool(bad)
    assert n_damaged > 3


@pytest.mark.parametrize("write", [as_csv, as_jsonl])
@pytest.mark.parametrize("size", [9, 10_000])
def test_times_and_values_are_those_of_the_whole_file(write, size):
    rows = [
        (i // 10, f"job {i} done", f"May {i + 1} 09:00", f"{i}.5" * (i > 0), "ab"[i % 2])
        for i in range(24)
    ]
    content = write(["case", "text", "time", "amount", "kind"], rows)
    log = read(content, message="text", use=["amount", "kind"])
    reader = LiveReader(log.schema, Options())
    found = [arrivals for piece in in_pieces(content, size) for arrivals in reader.read(piece)]
    assert {name for some in found for name in some.symbols.values} == {"job <*> done"}
    np.testing.assert_array_equal(np.concatenate([some.seconds for some in found]), log.times)
    for name, column in log.coded.columns.items():
        own = [some.values[name] for some in found]
        values = [c.recode(column.categories) if column.categories else c.values for c in own]
        np.testing.assert_array_equal(np.concatenate(values), column.values)
    assert list(log.coded.columns) == ["amount", "kind"]
