"""The cells of a column that rules may test, as numbers, categories or ids."""

import re
from hashlib import blake2b

import numpy as np
import polars as pl

from latchhmm.data.events import Column
from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import MISSING, encodable
from latchhmm.reading.decoding.coding import Coded, as_strings, texts
from latchhmm.reading.decoding.numbers import Marks, read_numbers, unread
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, Tally, quoted

_JUDGED_CELLS = 5000


def read_column(
    stack: Stack, schema: LogSchema, name: str, remarks: Remarks, *, is_whole: bool = True
) -> Column:
    """A value for each row. Text where a number belongs is missing, with a warning."""
    cells = stack.named(name)
    if cells.dtype.is_nested():
        raise InputError(f"column {quoted(name)} holds lists, but an event has one value in each")
    column = values_of(cells, schema, name)
    if not holds_numbers(schema, name):
        return column
    if is_whole and (marks := _with_other_mark(cells, schema, name)):
        if schema.decimal is None:  # Earlier releases kept none, and went by each file.
            column = Column(read_numbers(cells, str(marks.shown), schema.units.get(name)))
        else:
            remarks.warnings.append(
                f"{quoted(marks.doubtful[0])} in column {quoted(name)} is read with the decimal "
                f"mark {quoted(schema.decimal)}, though other cells have {quoted(marks.shown)}. "
                f"If that is wrong, give --decimal {quoted(marks.shown)}"
            )
    bad = unread(cells, column.values)
    if len(bad := bad[stack.usable[bad]]):
        before = f"column {quoted(name)} holds numbers, but has text in"
        rest = f"(such as {quoted(as_strings(cells[bad[:1]])[0])}). Text counts as missing"
        remarks.warnings.append(Tally(len(bad), "cell", "", before, rest))
    return column


def _with_other_mark(cells: pl.Series, schema: LogSchema, name: str) -> Marks | None:
    """The column's marks, if it shows another than the schema's, and that changes some cell."""
    if cells.dtype != pl.String:
        return None
    cells = cells.drop_nulls()
    cells = cells.gather_every(len(cells) // _JUDGED_CELLS + 1)
    if not cells.str.contains("[.,][0-9]{3}(?:$|[^0-9])").any():
        return None
    mark = decimal_mark(schema, name)
    if mark == "." and not cells.str.contains(",", literal=True).any() and schema.decimal is None:
        return None
    marks = Marks(cells, schema.units.get(name))
    return marks if marks.doubtful and marks.shown not in (None, mark) else None


def holds_numbers(schema: LogSchema, name: str) -> bool:
    return schema.use.get(name) not in ("categories", "ids")


def decimal_mark(schema: LogSchema, name: str) -> str:
    """The log's, unless its columns differ in it."""
    return schema.decimal or ("," if schema.use.get(name) == "decimal comma" else ".")


def values_of(cells: pl.Series, schema: LogSchema, name: str) -> Column:
    """Each cell is read by itself, as `schema` says that the column of this name is."""
    if holds_numbers(schema, name):
        return Column(read_numbers(cells, decimal_mark(schema, name), schema.units.get(name)))
    coded = categories_in(cells)
    if schema.use[name] == "ids":
        return Column(coded.spread([*map(id_number, coded.values)], np.nan, float))
    names = tuple(sorted(coded.values))
    position = {name: i for i, name in enumerate(names)}
    return Column(coded.spread([position[name] for name in coded.values], np.nan, float), names)


def categories_in(cells: pl.Series) -> Coded:
    return texts(cells).map(category)


def category(text: str) -> str | None:
    """One spelling for what programs save differently: `True` and `TRUE`, or 12 and 12.0."""
    if text.lower() in ("true", "false"):
        return text.lower()
    if text.endswith(".0") and re.fullmatch(r"-?\d+\.0", text):
        return text[:-2]
    return None if text in MISSING else text


def id_number(text: str) -> float:
    """A hash that fills a float's 53 bits. Snapshots hold these, so it must never change."""
    digest = blake2b(encodable(text).encode(), digest_size=8).digest()
    return float(int.from_bytes(digest) >> 11)


def id_texts(stack: Stack, schema: LogSchema) -> dict[float, str]:
    columns = (stack.named(name) for name, kind in schema.use.items() if kind == "ids")
    return {id_number(text): text for cells in columns for text in categories_in(cells).values}
