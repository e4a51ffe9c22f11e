"""The one careful CSV parser, a line at a time, for whole files and for live input alike."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from latchhmm.reading import limits

OPEN_QUOTE = "a quote opens a field and does not close it"


class Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()

    def overflow(self, width: int) -> str | None:
        """What is wrong, if it has more than `width` fields and those are not all empty."""
        if len(self.cells) <= width or not "".join(self.cells[width:]).strip():
            return None
        return (
            f"{len(self.cells)} fields, where the header has {width} (a field with a separator "
            "needs quotes)"
        )


class RowCutter:
    """Joins the lines of a row whose quoted field has line breaks in it."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.held: list[tuple[int, str]] = []  # the lines so far of such a row, by number
        self.n_held_characters = 0

    def feed(self, number: int, line: str) -> Row | None:
        """The row that this line completes, if any."""
        if not self.held and (cells := fields([line], self.separator)) is not None:
            return Row(number, cells)
        self.held.append((number, line))
        self.n_held_characters += len(line)
        may_close = len(self.held) > 1 and '"' in line.replace('""', "")
        if may_close and (cells := fields([text for _, text in self.held], self.separator)):
            return Row(self.release()[0][0], cells)
        return None

    def release(self) -> list[tuple[int, str]]:
        held = self.held
        self.held = []
        self.n_held_characters = 0
        return held


def fields(lines: Sequence[str], separator: str) -> list[str] | None:
    """Those of one row, or None if a quote is left open. Text after a closing quote stays, as in
    a spreadsheet, but not where a stray quote could have swallowed other rows."""
    if '"' not in lines[0]:
        return lines[0].split(separator)
    is_strict = len(lines) > 1 or lines[0].count('"') % 2 == 1

    def with_ends() -> Iterator[str]:
        yield from (f"{line}\n" for line in lines)
        raise csv.Error(OPEN_QUOTE)

    usual_limit = csv.field_size_limit(limits.LINE_BYTES)
    try:
        skips_space = separator != " "
        return next(
            csv.reader(
                with_ends(), delimiter=separator, skipinitialspace=skips_space, strict=is_strict
            )
        )
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(usual_limit)


def split_line(line: str, separator: str) -> list[str]:
    return fields([line], separator) or line.split(separator)


def frame_of(rows: Sequence[Row], names: Sequence[str]) -> pl.DataFrame:
    """An empty cell is null, and a short row lacks its last ones."""
    return pl.DataFrame(
        [
            pl.Series(
                name,
                [(cells[i] or None) if i < len(cells) else None for _, cells in rows],
                pl.String,
            )
            for i, name in enumerate(names)
        ]
    )
