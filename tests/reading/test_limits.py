import gzip
import io
import tracemalloc
import zipfile
from contextlib import contextmanager

import pytest

from latchhmm import InputError, read_events
from latchhmm.reading import limits
from tests.reading.logs import as_csv, as_xlsx, read


@contextmanager
def in_bounded_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 20 * limits.MEBIBYTE
    finally:
        tracemalloc.stop()


def with_member(workbook, name, change):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook)) as old,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if name in member else old.read(member))
    return packed.getvalue()


@pytest.mark.parametrize("kind", ["gzip", "xlsx"])
def test_a_bomb_is_refused_in_bounded_memory(monkeypatch, kind):
    monkeypatch.setattr(limits, "TRUSTED_BYTES", limits.MEBIBYTE)
    filler = b" " * 64 * limits.MEBIBYTE
    if kind == "gzip":
        bomb = gzip.compress(filler[: limits.MEBIBYTE]) * 1000
    else:
        bomb = with_member(as_xlsx(["case", "event"], []), "sheet1", lambda xml: xml + filler)
    with in_bounded_memory(), pytest.raises(InputError, match="unpacks to more than"):
        read(bomb)


@pytest.mark.parametrize("is_path", [True, False])
def test_an_endless_line_is_refused_in_bounded_memory(monkeypatch, tmp_path, is_path):
    monkeypatch.setattr(limits, "UNBROKEN_BYTES", limits.MEBIBYTE)
    monkeypatch.setattr(limits, "READ_BYTES", limits.MEBIBYTE)
    with open(tmp_path / "log.csv", "w+b") as stream:
        stream.write(b"case,event\n1,")
        stream.truncate(100 * limits.MEBIBYTE)
        stream.seek(0)
        with in_bounded_memory(), pytest.raises(InputError, match="no line end"):
            read_events(stream.name if is_path else stream)


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("case,event\n1,", {}),
        ('{"case":1,"event":"A"}\n{"x":"', {}),
        ("a1 x\na1 ", {"pattern": "a1"}),
    ],
)
def test_a_line_that_is_too_long(start, options):
    with pytest.raises(InputError, match="line 2: longer than 4 MiB"):
        read(start + "x" * (limits.LINE_BYTES + 1) + "\n", **options)


def test_too_many_symbols_and_nearly_unique_ones(monkeypatch):
    content = as_csv(["case", "event"], [(i % 3, f"message {i}") for i in range(50)])
    assert "nearly all unique" in read(content).warnings[0]
    monkeypatch.setattr(limits, "SYMBOLS", 49)
    with pytest.raises(InputError, match="50 different values, and the limit is 49"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        '{"case":1,"event":"A","x":' + '{"a":' * 70 + "1" + "}" * 71,
        '{"case":1,"event":"A","x":' + "[" * 100_000 + "]" * 100_000 + "}",
        '{"case":1,"event":"A","x":1}\n{"case":1,"event":"A","x":\t'
        + "[ " * 100_000
        + "]" * 100_000
        + "}",
        "<log><trace><event>" + "<list>" * 100_000,
    ],
    ids=["objects", "lists", "spaced lists", "xml"],
)
def test_deep_nesting(content):
    with pytest.raises(InputError, match="nested more than 64 deep"):
        read(content)


@pytest.mark.parametrize(
    "declaration", ['[<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]', 'SYSTEM "entities.dtd"']
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_refused(declaration, encoding):
    with pytest.raises(InputError, match="entities"):
        read(f"<!DOCTYPE log {declaration}><log><trace>&b;</trace></log>".encode(encoding))


def test_a_workbook_with_entities_or_a_stray_far_cell_is_refused():
    book = as_xlsx(["case", "event"], [(1, "A")])
    with pytest.raises(InputError, match="entities"):
        read(with_member(book, "sheet1", lambda xml: b'<!DOCTYPE x [<!ENTITY a "b">]>' + xml))
    with pytest.raises(InputError, match="stray cells"):
        read(with_member(book, "sheet1", lambda xml: xml.replace(b'"B2"', b'"XFD1048576"')))


def test_too_many_columns():
    with pytest.raises(InputError, match="more than 20,000 columns"):
        read("case,event" + ",x" * limits.COLUMNS + "\n1,A\n")
