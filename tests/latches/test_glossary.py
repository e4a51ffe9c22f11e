import pytest

from latchhmm import InputError
from latchhmm.latches.language.glossary import read_names


@pytest.mark.parametrize(
    "content",
    [
        'code,meaning\nE1,"Full, at café"\n007,Lost; gone\n'.encode(),
        "E1,Full, at café\r\n\r\n007, Lost; gone".encode("utf-8-sig"),
        'sep=;\r\nE1;Full, at café\r\n007;"Lost; gone"\r\n'.encode("cp1252"),
        "E1\tFull, at café\t12\n007\tLost; gone\t3\n".encode("utf-16"),
        "E1   Full, at café\n007  Lost; gone\n".encode(),
        '{"E1": "Full, at café", "007": "Lost; gone"}'.encode(),
    ],
)
def test_reads_what_people_write(content, tmp_path):
    (tmp_path / "names").write_bytes(content)
    names = read_names(tmp_path / "names")
    assert (names["E1"], names["007"]) == ("Full, at café", "Lost; gone")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("a,x\nb,y\nc\n", "line 3: expected an event and its description"),
        ("a,x\na,y\n", "line 2: 'a' has a description already"),
        ('a,"x\nb,y\n', "line 3: unexpected end of data"),
        ('{"a": 1}', "one object of texts"),
        ('{"a": "x"', "not valid JSON"),
    ],
)
def test_refuses_what_it_would_misread(content, message, tmp_path):
    (tmp_path / "names").write_text(content)
    with pytest.raises(InputError, match=message):
        read_names(tmp_path / "names")
