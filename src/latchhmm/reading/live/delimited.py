"""Live CSV. The header comes first, and may come again, as after a log is rotated."""

import csv
from collections.abc import Iterator

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import tidy
from latchhmm.reading.decoding.coding import FEW
from latchhmm.reading.formats.delimited import (
    OPEN_QUOTE,
    long_fields,
    read_regular,
    too_many_fields,
)
from latchhmm.reading.formats.header import TITLE_ROWS, Header, find_header, split_line
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.reading.live.lines import BadLine, Lines
from latchhmm.reading.live.splitter import SOURCE, Splitter

MOST_HELD = 1000  # lines in one quoted field


class CsvSplitter(Splitter):
    is_settled = False  # False while `header` is only what an earlier run had
    _n_titles = 0
    _names: list[str]
    _separator: str
    _held: tuple[tuple[int, str], ...] = ()  # the lines so far of a row with a line break in it

    def split(self, lines: Lines, *, final: bool) -> Iterator[Table]:
        if not self.is_settled and lines.size > TITLE_ROWS:  # so that the rest can go fast
            top = lines.text.split(b"\n", TITLE_ROWS)
            rest = Lines(top.pop(), lines.first + TITLE_ROWS, lines.size - TITLE_ROWS)
            yield from self._carefully(Lines(b"\n".join([*top, b""]), lines.first, TITLE_ROWS))
            lines = rest
        is_plain = self.is_settled and not self._held and lines.size > FEW
        if is_plain and (table := self._regular(lines)):
            yield table
            return
        yield from self._carefully(lines)
        if final:
            self._drop_held()

    def _regular(self, lines: Lines) -> Table | None:
        """The fast way, where each line is one plain row."""
        table = Table(SOURCE, "CSV", pl.DataFrame(), np.zeros(0, np.int64))
        body = f"{self.header}\n".encode() + lines.text
        if not read_regular(table, body, Header(0, self._separator, 0)):
            return None
        if table.frame.shape != (lines.size, len(self._names)):
            return None
        table.frame.columns = self._names
        name = self.choice.event[0]
        if name.encode() in lines.text and any((column == name).any() for column in table.frame):
            return None
        return Table(SOURCE, "CSV", table.frame, table.lines + (lines.first - 2))

    def _carefully(self, lines: Lines) -> Iterator[Table]:
        rows: list[tuple[int, list[str]]] = []
        for number, line in lines.numbered():
            if not self.is_settled and self._awaits_header(number, line):
                continue
            if not (row := self._row(number, line)):
                continue
            number, cells = row
            if self._is_header(line, cells):
                yield self._table(rows)
                rows = []
                self._adopt(line)
            elif "".join(cells[len(self._names) :]).strip():
                self.bad.append(BadLine(number, too_many_fields(len(cells), len(self._names))))
            else:
                rows.append(row)
        if rows:
            yield self._table(rows)

    def _awaits_header(self, number: int, line: str) -> bool:
        """Whether the line is the header, or comes before it."""
        if not line.strip():
            return True
        try:
            self._adopt(line)
        except InputError as error:
            if self.header is not None:
                self._adopt(self.header)
                return False
            self._n_titles += 1
            if self._n_titles > TITLE_ROWS or self._header_of(line).score:
                raise
            self.bad.append(BadLine(number, f"a header must come first, and {error}"))
        return True

    def _header_of(self, line: str) -> Header:
        return find_header([line], self.wanted.named_columns, self.options.separator)

    def _adopt(self, line: str) -> None:
        separator = self._header_of(line).separator
        names = column_names(split_line(line, separator), SOURCE)
        self.choose(pl.DataFrame(schema=dict.fromkeys(names, pl.String)))
        self.header, self._names, self._separator, self.is_settled = line, names, separator, True

    def _is_header(self, line: str, cells: list[str]) -> bool:
        names = {*self.choice.event, *filter(None, [self.choice.case])}
        return self.choice.event[0] in line and names <= set(map(tidy, cells))

    def _row(self, number: int, line: str) -> tuple[int, list[str]] | None:
        """The row that this line completes, if any, and the line on which it began."""
        cells = self._fields([line])
        # A stray quote must not swallow the stream, so a whole row puts an end to the waiting.
        if self._held and cells and len(cells) == len(self._names) and line.count('"') % 2 == 0:
            self._drop_held()
        if not self._held and cells is not None:
            return number, cells
        self._held += ((number, line),)
        first, texts = self._held[0][0], [text for _, text in self._held]
        if len(texts) > 1 and '"' in line and (cells := self._fields(texts)):
            self._held = ()
            return first, cells
        if len(texts) > MOST_HELD or sum(map(len, texts)) > limits.LINE_BYTES:
            self._drop_held()
        return None

    def _fields(self, texts: list[str]) -> list[str] | None:
        """None while a quote is open."""
        if '"' not in texts[0]:
            return texts[0].split(self._separator)
        reader = csv.reader(
            (f"{text}\n" for text in texts),
            delimiter=self._separator,
            skipinitialspace=self._separator != " ",
            strict=len(texts) > 1 or texts[0].count('"') % 2 == 1,
        )
        try:
            with long_fields():
                return next(reader)
        except csv.Error:
            return None

    def _drop_held(self) -> None:
        self.bad += [BadLine(number, OPEN_QUOTE) for number, text in self._held if text.strip()]
        self._held = ()

    def _table(self, rows: list[tuple[int, list[str]]]) -> Table:
        columns = [
            pl.Series(name, [cells[i] if i < len(cells) else None for _, cells in rows], pl.String)
            for i, name in enumerate(self._names)
        ]
        return Table(SOURCE, "CSV", pl.DataFrame(columns), np.array([n for n, _ in rows], np.int64))
