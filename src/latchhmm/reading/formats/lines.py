"""One sequence a line: plain, or in the Abbadingo format. A case is named by its number."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.formats.table import Table

UNLABELLED = ("-1", "?")  # as in the test sets of the Abbadingo and StaMinA competitions


def read_sequences(data: bytes, name: str, separator: str | None) -> Table:
    lines = _numbered(data)
    text = pl.col("text")
    if separator:
        events = text.str.strip_chars_end(f"{separator} ").str.split(separator)
    else:
        events = text.str.extract_all(r"\S+")
    return _table(name, "one sequence a line", lines.select("line", event=events))


def looks_like_abbadingo(lines: Sequence[str]) -> bool:
    """A line with two counts, then lines that each give a label and their own length."""
    header, *rows = [line.split() for line in lines if line.strip()] or [[]]
    right = sum(len(row) > 1 and row[1] == str(len(row) - 2) for row in rows)
    return len(header) == 2 and all(map(_is_count, header)) and 2 * right > len(rows)


def read_abbadingo(data: bytes, name: str) -> Table:
    lines = _numbered(data).with_columns(pl.col("text").str.extract_all(r"\S+"))
    header = lines["text"][0].to_list() if len(lines) else []
    if len(header) != 2 or not all(map(_is_count, header)):
        raise InputError(f"{name}: Abbadingo starts with the counts of sequences and of symbols")
    words = pl.col("text").list
    cases = lines[1:].select(
        "line",
        event=words.slice(2),
        label=words.first().replace(UNLABELLED, None),
        length=words.get(1, null_on_oob=True),
    )
    if len(cases) != int(header[0]):
        raise InputError(
            f"{name}: its Abbadingo header promises {header[0]} sequences, but there are "
            f"{len(cases)}. If it is not cut off but a plain list, give --input-format sequences"
        )
    is_right = pl.col("length").eq_missing(pl.col("event").list.len().cast(pl.String))
    numbered = cases.with_row_index("case", 1)
    table = _table(name, "Abbadingo", numbered.filter(is_right).drop("length"))
    reason = "the sequence does not have the length that it states"
    table.faults = [(line, reason) for line in cases.filter(~is_right)["line"]]
    return table


def _is_count(word: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,15}", word))


def _numbered(data: bytes) -> pl.DataFrame:
    lines = pl.DataFrame({"text": data.decode().split("\n")}).with_row_index("line", 1)
    return lines.filter(pl.col("text").str.contains(r"\S"))


def _table(name: str, kind: str, cases: pl.DataFrame) -> Table:
    if "case" not in cases.columns:
        cases = cases.with_row_index("case", 1)
    rows = cases.explode("event", empty_as_null=True)
    table = Table(name, kind, rows.drop("line"), rows["line"].to_numpy(), whole_cases=True)
    table.has_columns = False
    table.empty_cases = np.flatnonzero(rows["event"].is_null().to_numpy()).tolist()
    return table
