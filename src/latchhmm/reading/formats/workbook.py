"""Excel workbooks. The sheet and the header row are found by the names of the columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from functools import partial

import fastexcel
import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.formats.delimited import read_delimited
from latchhmm.reading.formats.header import TITLE_ROWS, find_header, header_score
from latchhmm.reading.formats.source import measure_unpacked
from latchhmm.reading.formats.table import Table, column_names
from latchhmm.words import listed, quoted

# A cell's place is its attribute `r`. To start with that letter makes the search much quicker.
_COLUMN_NAME = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]+)[0-9]+["']""")
_ROW_NUMBER = re.compile(rb"""r(?<=\sr)\s*=\s*["'][A-Za-z]*([0-9]{1,12})[0-9]*["']""")
_EMPTY_CELL = re.compile(rb"<(?:\w+:)?c\s[^<>]*(?:/>|>\s*</(?:\w+:)?c>)")
_EMPTY_ROW = re.compile(rb"<(?:\w+:)?row\s[^<>]*(?:/>|>\s*</(?:\w+:)?row>)")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, KeyError, ValueError)


def read_workbook(
    data: bytes, name: str, named: Collection[str], sheet: str | None, separator: str | None
) -> Table:
    try:
        _check_archive(data, name)
        book = fastexcel.read_excel(data)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {quoted(sheet)}, only {listed(book.sheet_names)}"
            )
        titles = book.sheet_names if sheet is None else [sheet]
        sheets = {title: _cells(book, title) for title in titles}
    except InputError:
        raise
    except (*_DAMAGE, fastexcel.FastExcelError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is a cut-off or damaged workbook: {reason:.200}") from None
    found = {
        title: _read_sheet(cells, name, named, separator)
        for title, cells in sheets.items()
        if not cells.is_empty()
    }
    if not found:
        raise InputError(f"{name} is empty")
    scores = {title: header_score(table.header, named) for title, table in found.items()}
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"{name}: sheets {listed(best)} could each be the log. Give --sheet")
    table = found[best[0]]
    table.kind = f"xlsx, sheet {quoted(best[0])}"
    table.unit = "row"
    return table


def _cells(book: fastexcel.ExcelReader, title: str) -> pl.DataFrame:
    """As text. The library's own text rounds a number to nine decimals, so numbers are read too."""
    load = partial(book.load_sheet, title, header_row=None, skip_rows=0)
    cells = load(dtypes="string").to_polars()
    for text, exact in zip(cells, load(dtypes="float").to_polars(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) - exact).abs() > 0
        if len(rows := (rounded & exact.is_finite()).arg_true()):
            cells = cells.with_columns(text.clone().scatter(rows, exact[rows].cast(pl.String)))
    return cells


def _read_sheet(
    cells: pl.DataFrame, name: str, named: Collection[str], separator: str | None
) -> Table:
    filled = [column for column in cells if column.null_count() < len(column)]
    if len(filled) == 1:  # A CSV file that was opened without being split into columns.
        lines = filled[0].fill_null("").to_list()
        header = find_header(lines, named, separator)
        if header.score:
            return read_delimited("\n".join([*lines, ""]).encode(), name, header)
    top = cells.head(TITLE_ROWS).rows()
    scores = [header_score(row, named) for row in top]
    row = int(np.argmax(scores if max(scores) >= 2 else [any(row) for row in top]))
    # A time of day comes as a moment on the day before Excel's calendar starts.
    frame = cells[row + 1 :].select(pl.all().str.replace(r"^(1899-12-3[01]|1904-01-01) ", ""))
    frame.columns = column_names(top[row], name)
    table = Table(name, "xlsx", frame, np.arange(row + 2, len(cells) + 1))
    table.header = [cell or "" for cell in top[row]]
    if any(map(any, top[:row])):
        table.remarks.notes.append(f"header on row {row + 1}")
    return table


def _check_archive(data: bytes, name: str) -> None:
    """The workbook library trusts its input, and lays every sheet out as a full rectangle."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{name} is a zip archive but no xlsx workbook: unpack it first")
        size = n_cells = 0
        for member in archive.infolist():
            with archive.open(member) as stream:
                size = measure_unpacked(stream, size, len(data), name)
            xml = archive.read(member)
            if member.filename.endswith((".xml", ".rels")) and b"<!ENTITY" in xml:
                raise InputError(f"{name}: XML entities are refused")
            if b"sheetData" in xml:
                area = _area(xml)
                if area > limits.SHEET_CELLS:  # Cells that are only formatted take no room.
                    area = _area(_EMPTY_ROW.sub(b"", _EMPTY_CELL.sub(b"", xml)))
                n_cells += area
            if n_cells > limits.SHEET_CELLS:
                raise InputError(
                    f"{name} spreads over more than {limits.SHEET_CELLS:,} cells, the limit. "
                    "Delete stray cells far from the table, or save the log as CSV"
                )


def _area(xml: bytes) -> int:
    columns = {b"A", *_COLUMN_NAME.findall(xml)}
    n_rows = max(map(int, set(_ROW_NUMBER.findall(xml))), default=0)
    width = 0
    for letter in max(columns, key=lambda letters: (len(letters), letters.upper())).upper()[:12]:
        width = width * 26 + letter - ord("A") + 1
    return width * n_rows
