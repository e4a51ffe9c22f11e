"""From the cells of a row to its symbol. Batch and live both name events here."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.reading.bins import bin_names
from latchhmm.reading.cells import as_number
from latchhmm.reading.coding import Coded
from latchhmm.reading.marks import PLAIN, name_marker
from latchhmm.reading.schema import LogSchema

COMPLETE = "complete"


def binner(column: str, edges: Sequence[float]) -> Callable[[str], str | None]:
    """Names the bin of a cell, or gives None if it holds no number."""
    names = bin_names(column, edges)

    def name_of(text: str) -> str | None:
        return None if math.isnan(number := as_number(text)) else names[bisect_right(edges, number)]

    return name_of


def event_symbol(parts: Sequence[str], stage: str) -> "Symbol | None":
    """One column gives text, and several a tuple. A stage such as `start` joins the first."""
    if not any(parts):
        return None
    if stage and (stage := stage.lower() if stage.isupper() else stage).lower() != COMPLETE:
        parts = [f"{parts[0]}+{stage}", *parts[1:]]
    return parts[0] if len(parts) == 1 else tuple(parts)


def event_names(parts: Sequence[str], stage: str) -> set[str]:
    """What `--outcome`, `--end` and `--ignore` may call an event: any part, or the whole."""
    stages = {stage, stage.lower()} if stage else set()
    return {*parts, "+".join(parts), *(f"{parts[0]}+{spelling}" for spelling in stages)}


def name_events(
    joint: Coded, n_columns: int, schema: LogSchema
) -> tuple[Coded, np.ndarray, set[str]]:
    """From the event columns, crossed with each other and any stage: the symbols, their marks,
    and every name that an option could call them."""
    events = [(cells[:n_columns], "".join(cells[n_columns:])) for cells in joint.values]
    names = [event_names(*event) for event in events]
    marks = joint.spread(list(map(name_marker(schema), names)), PLAIN)
    return joint.renamed([event_symbol(*event) for event in events]), marks, set().union(*names)


def attribute_symbol(column: str, value: str, schema: LogSchema) -> str:
    """The name of a bin says which column it is of. Any other value needs telling."""
    return value if column in schema.bins else f"{column}={value}"


def not_a_number(column: str, text: str) -> str:
    return f"{text!r:.60} in column {column!r} is not a number, so it has no bin"
