"""Live CSV. The header comes first, and may come again, as after a log is rotated."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.cells import tidy
from latchhmm.reading.decoding.coding import FEW
from latchhmm.reading.formats.csv_rows import (
    OPEN_QUOTE,
    Row,
    RowCutter,
    fields,
    frame_of,
    split_line,
)
from latchhmm.reading.formats.delimited import read_regular
from latchhmm.reading.formats.header import TITLE_ROWS, Header, find_header
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.reading.live.lines import BadLine, Lines
from latchhmm.reading.live.splitter import SOURCE, Splitter

MOST_HELD = 1000  # lines in one quoted field


class CsvSplitter(Splitter):
    is_settled = False  # False while `header` is only what an earlier run had
    _n_titles = 0
    _names: list[str]
    _cutter: RowCutter

    def split(self, lines: Lines, *, final: bool) -> Iterator[Table]:
        if not self.is_settled and lines.size > TITLE_ROWS:  # so that the rest can go fast
            top = lines.text.split(b"\n", TITLE_ROWS)
            rest = Lines(top.pop(), lines.first + TITLE_ROWS, lines.size - TITLE_ROWS)
            yield from self._carefully(Lines(b"\n".join([*top, b""]), lines.first, TITLE_ROWS))
            lines = rest
        is_plain = self.is_settled and not self._cutter.held and lines.size > FEW
        if is_plain and (table := self._regular(lines)):
            yield table
            return
        yield from self._carefully(lines)
        if final and self.is_settled:
            self._drop_held()

    def _regular(self, lines: Lines) -> Table | None:
        """The fast way, where each line is one plain row."""
        table = Table(SOURCE, "CSV", pl.DataFrame(), np.zeros(0, np.int64))
        body = f"{self.header}\n".encode() + lines.text
        if not read_regular(table, body, Header(0, self._cutter.separator, 0)):
            return None
        if table.frame.shape != (lines.size, len(self._names)):
            return None
        table.frame.columns = self._names
        is_header = pl.any_horizontal(pl.all() == self.choice.event[0])
        if table.frame.select(is_header.any()).item():
            return None
        return Table(SOURCE, "CSV", table.frame, table.lines + (lines.first - 2))

    def _carefully(self, lines: Lines) -> Iterator[Table]:
        rows: list[Row] = []
        for number, line in lines.numbered():
            if not self.is_settled and self._awaits_header(number, line):
                continue
            if not (row := self._row(number, line)):
                continue
            if self._is_header(line, row.cells):
                yield self._table(rows)
                rows = []
                self._adopt(line)
            elif reason := row.overflow(len(self._names)):
                self.bad.append(BadLine(row.line, reason))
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
        self.header = line
        self.is_settled = True
        self._names = names
        self._cutter = RowCutter(separator)

    def _is_header(self, line: str, cells: list[str]) -> bool:
        names = {*self.choice.event, *filter(None, [self.choice.case])}
        return self.choice.event[0] in line and names <= set(map(tidy, cells))

    def _row(self, number: int, line: str) -> Row | None:
        """A stray quote must not swallow the stream, so a whole row puts an end to the waiting."""
        cutter = self._cutter
        is_whole = cutter.held and line.count('"') % 2 == 0
        if is_whole and len(fields([line], cutter.separator) or ()) == len(self._names):
            self._drop_held()
        row = cutter.feed(number, line)
        if len(cutter.held) > MOST_HELD or cutter.n_held_characters > limits.LINE_BYTES:
            self._drop_held()
        return row

    def _drop_held(self) -> None:
        held = self._cutter.release()
        self.bad += [BadLine(number, OPEN_QUOTE) for number, text in held if text.strip()]

    def _table(self, rows: list[Row]) -> Table:
        lines = np.array([row.line for row in rows], np.int64)
        return Table(SOURCE, "CSV", frame_of(rows, self._names), lines)
