"""From the cells of a row to its symbol."""

import difflib
import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.reading.decoding.cells import as_number, as_text, tidy
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.marks import (
    COMPLETE,
    IGNORED,
    OUTCOME,
    PLAIN,
    UNFINISHED,
    marked_names,
    name_marker,
)
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, flag, listed, quoted


def event_symbol(parts: Sequence[str], stage: str) -> "Symbol | None":
    """One column gives text, and several a tuple. A stage such as `start` joins the first."""
    if not any(parts):
        return None
    if stage and (stage := stage.lower() if stage.isupper() else stage).lower() != COMPLETE[0]:
        parts = [f"{parts[0]}+{stage}", *parts[1:]]
    return parts[0] if len(parts) == 1 else tuple(parts)


def event_names(parts: Sequence[str], stage: str) -> set[str]:
    """What an option may call an event: any part, or the whole. `Pay` is not `Pay+start`."""
    staged = {f"{parts[0]}+{spelling}" for spelling in (stage, stage.lower()) if stage}
    return staged if stage.lower() in UNFINISHED else {*parts, "+".join(parts), *staged}


def name_events(
    joint: Coded, n_columns: int, schema: LogSchema
) -> tuple[Coded, np.ndarray, set[str]]:
    """From the event columns, crossed with each other and any stage: the symbols, their marks,
    and every name that an option could call them."""
    events = [(cells[:n_columns], "".join(cells[n_columns:])) for cells in joint.values]
    names = [event_names(*event) for event in events]
    mark_of = name_marker(schema)
    for own, (parts, _) in zip(names, events, strict=True):  # --ignore drops every stage.
        own.update(name for name in event_names(parts, "") if mark_of([name]) == IGNORED)
    marks = joint.spread(list(map(mark_of, names)), PLAIN)
    return joint.renamed([event_symbol(*event) for event in events]), marks, set().union(*names)


def attribute_symbol(column: str, value: str, schema: LogSchema) -> str:
    """The name of a bin says which column it is of. Any other value needs telling."""
    return value if column in schema.bins else f"{column}={value}"


def near_twins(names: Iterable[str], what: str) -> Iterator[str]:
    """A warning, if two differ only in capitals, spacing, a last full stop or zeros."""
    spellings = defaultdict(list)
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        is_padded_number = "." in plain and not math.isnan(as_number(plain))
        spellings[as_text(as_number(plain)) if is_padded_number else plain].append(name)
    if twins := [group for group in spellings.values() if len(group) > 1]:
        yield f"{what} {listed(twins[0])} look alike, but are kept apart"


def check_names_occur(
    schema: LogSchema, options: Options, known: Collection[str], remarks: Remarks
) -> None:
    for option, name, mark in marked_names(schema):
        if option not in options.settings or name in known or tidy(name) in known:
            continue
        message = f"{flag(option)} {quoted(name)} matches no {'line' if schema.raw else 'event'}"
        if not schema.makes_templates:
            spelling = {other.casefold(): other for other in sorted(known) if other}
            close = difflib.get_close_matches(name.casefold(), spelling)
            message += (
                f". Did you mean {listed(spelling[key] for key in close)}?"
                if close
                else f". The events are: {listed(spelling.values())}"
            )
        if mark >= OUTCOME:
            raise InputError(message)
        remarks.warnings.append(message)
