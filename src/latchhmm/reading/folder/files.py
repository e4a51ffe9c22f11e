"""Which files a folder stands for, and in what order."""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.reading.formats.source import check_sources
from latchhmm.words import Remarks, counted, listed

# A folder stands for the first of these kinds that it holds, since notes often lie beside data.
_KINDS = {
    "Parquet or CSV": re.compile(r"\.(parquet|pq|(csv|tsv)(\.gz)?)$", re.IGNORECASE),
    "JSON": re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE),
    "text logs": re.compile(r"(\.log|syslog|messages)([.-][\d-]+)?(\.gz)?$", re.IGNORECASE),
}


def list_files(sources: Sequence[StrPath], remarks: Remarks, is_raw: bool = False) -> list[str]:
    """The files that are named, and the tables in the folders that are, as absolute paths."""
    files: list[str] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike) or source == "-":
            raise InputError("only files and folders can be streamed, not a frame or a pipe")
        path = os.path.abspath(os.path.expanduser(source))
        if os.path.isdir(path):
            files += _tables_in(path, os.fspath(source), is_raw, remarks)
        elif os.path.isfile(path):
            files.append(path)
        else:
            raise InputError(f"cannot read {source}: there is no such file or folder")
    check_sources(files)
    return files


def is_parquet(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == b"PAR1"


def _kind_of(path: str) -> str | None:
    kind = next((kind for kind, names in _KINDS.items() if names.search(path)), None)
    return kind or (next(iter(_KINDS)) if os.path.isfile(path) and is_parquet(path) else None)


def _kind_in(kinds: Collection[str | None], is_raw: bool) -> str | None:
    return next((kind for kind in [*_KINDS][-1 if is_raw else 0 :] if kind in kinds), None)


def would_be_read(path: str, folder: str) -> bool:
    """Whether the folder would stand for this file too, if it held it."""
    kind = _kind_of(path)
    return kind is not None and kind == _kind_in({kind, *map(_kind_of, _walk(folder))}, False)


def _tables_in(folder: str, name: str, is_raw: bool, remarks: Remarks) -> list[str]:
    kinds = {path: _kind_of(path) for path in _walk(folder)}
    kind = _kind_in(kinds.values(), is_raw)
    tables, others, empty = [], [], []
    for path in kinds:
        if kind is None or kinds[path] != kind:
            others.append(os.path.relpath(path, folder))
        elif os.path.getsize(path):
            tables.append(path)
        else:
            empty.append(os.path.relpath(path, folder))
    if not tables:
        found = f" (it has {listed(others + empty, 3)})" if others + empty else ""
        wanted = ".log files" if is_raw else "Parquet or CSV data, and no JSON or .log files"
        raise InputError(f"{name} holds no {wanted}{found}. Name other kinds of file one by one")
    for names, fault in (others, f"other than {kind}"), (empty, "empty"):
        if names:
            how_many = counted(len(names), "file")
            examples = listed(names, 3)
            remarks.warnings.append(f"{how_many} in {name} left out for being {fault} ({examples})")
    return tables


def _walk(folder: str) -> Iterator[str]:
    """Names that start with a dot or an underscore are the bookkeeping of other programs."""
    for name in sorted(os.listdir(folder), key=_numbers_by_value):
        path = os.path.join(folder, name)
        if name.startswith((".", "_")):
            continue
        if os.path.isdir(path):
            yield from _walk(path)
        else:
            yield path


def _numbers_by_value(name: str) -> tuple[list[str | int], str]:
    """`part-2` comes before `part-10`. It matters where times are equal or absent."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
