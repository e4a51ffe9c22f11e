"""Writing a table of results as CSV that is safe to open in a spreadsheet."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from latchhmm.atomic import StrPath, replacing

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
_ROWS_AT_ONCE = 100_000


def write_batches(
    path: StrPath | None, header: Sequence[str], batches: Iterable[Sequence[Any]]
) -> None:
    """Write batches of columns (lists or arrays) whole or not at all.

    None or "-" is standard output. Text that a spreadsheet would run as a formula gets a leading
    apostrophe.
    """
    parts = (
        part.write_csv(include_header=False)
        for columns in chain([[[name] for name in header]], batches)
        for part in _table(columns).iter_slices(_ROWS_AT_ONCE)
    )
    if path is not None and path != "-":
        with replacing(path) as stream:
            stream.writelines(part.encode() for part in parts)
    elif sys.stdout.isatty():
        from latchhmm.cli.terminal import show

        for part in parts:
            show(part.removesuffix("\n"))
    elif hasattr(sys.stdout, "buffer"):  # The bytes are UTF-8 whatever the locale.
        sys.stdout.flush()
        sys.stdout.buffer.writelines(part.encode() for part in parts)
    else:
        sys.stdout.writelines(parts)


def _table(columns: Sequence[Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame([_cells(column).alias(str(i)) for i, column in enumerate(columns)])


def _cells(column: Any) -> "pl.Series":
    import numpy as np
    import polars as pl

    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return pl.Series(column)
    values = column.tolist() if isinstance(column, np.ndarray) else column
    cells = pl.lit(pl.Series([v if v is None else str(v) for v in values], dtype=pl.String))
    # A label such as -1 is read from a file as text, but is a number and no formula.
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NEGATIVE_NUMBER)
    return pl.select(pl.when(risky).then("'" + cells).otherwise(cells)).to_series()
