"""The value columns of a log, as an HMM's outputs and covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latchhmm.data.events import ABSENT, Column, Events
from latchhmm.data.symbols import Symbol
from latchhmm.errors import InputError
from latchhmm.forecast.scoring import positions
from latchhmm.hmm.arguments import Columns
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.log import EventLog
from latchhmm.words import quoted


def has_inputs(log: EventLog) -> bool:
    """A table with no column of events is read with its cases for them."""
    return log.schema.event != (log.schema.case,)


def has_column(log: EventLog, name: str) -> bool:
    return find_column(name, list(log.coded.columns)) is not None


def spelled(events: Events, known: Sequence[Symbol]) -> Events:
    """A file's "7" becomes a model's number 7."""
    pairs = zip(events.symbols, positions(events.symbols, known).tolist(), strict=True)
    return replace(events, symbols=tuple(own if code < 0 else known[code] for own, code in pairs))


def outputs_of(
    log: EventLog,
    names: Sequence[str],
    kinds: Sequence[str],
    known: Sequence[Sequence[Symbol]] = (),
) -> Columns:
    """`known` are a model's symbols for each output."""
    found = [find_column(name, list(log.coded.columns)) or name for name in names]
    columns: list[Any] = []
    for k, (name, kind) in enumerate(zip(found, kinds, strict=True)):
        column = log.coded.columns[name]
        if kind == "categorical":
            columns.append(spelled(_symbols(column, log.coded.offsets), known[k] if known else ()))
        else:
            columns.append(_numbers(column, name))
    return Columns(tuple(found), columns, log.coded.offsets)


def covariate_names(log: EventLog, outputs: Sequence[str]) -> tuple[str, ...]:
    """A column of categories has a covariate, `column=category`, for each but the first."""
    names: list[str] = []
    for name, column in log.coded.columns.items():
        if name not in outputs:
            own = column.categories
            names += [name] if own is None else [f"{name}={category}" for category in own[1:]]
    return tuple(names)


def covariates_of(
    log: EventLog, names: tuple[str, ...], centres: Sequence[float] = ()
) -> Columns | None:
    """An event that never has a value takes its mean, or the model's `centres`. No other may lack
    one, since to guess it would change the result without a word."""
    events, columns = log.coded, []
    for j, name in enumerate(names):
        column, values = _covariate(events, name)
        is_missing = np.isnan(values)
        is_gap = is_missing & (
            np.isin(events.codes, events.codes[~is_missing]) | (not has_inputs(log))
        )
        if is_gap.any() or is_missing.all():
            step = int(is_gap.argmax())
            case = int(events.owners[step])
            raise InputError(
                f"column {quoted(column)} has no value at step {step - events.offsets[case] + 1:,} "
                f"of case {quoted(log.cases[case])}. A covariate is needed at every step of the "
                "events that have it: fill it in, or do not use it"
            )
        columns.append(np.where(is_missing, centres[j] if centres else np.nanmean(values), values))
    return Columns(names, columns, events.offsets) if names else None


def _covariate(events: Events, name: str) -> tuple[str, np.ndarray]:
    """The column that it comes from, and its values."""
    if own := find_column(name, list(events.columns)):
        return own, _numbers(events.columns[own], own)
    for own, column in events.columns.items():
        if column.categories is not None and name.startswith(f"{own}="):
            return own, 1 - column.recode([name[len(own) + 1 :]])
    raise InputError(f"the model needs the covariate {quoted(name)}: name its column with --use")


def _numbers(column: Column, name: str) -> np.ndarray:
    if column.categories is None:
        return column.values
    try:
        numbers = np.array([*map(float, column.categories), np.nan])
    except ValueError as error:
        raise InputError(f"column {quoted(name)} must hold numbers: {error}") from None
    return numbers[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _symbols(column: Column, offsets: np.ndarray) -> Events:
    is_given, codes = ~np.isnan(column.values), np.full(len(column.values), ABSENT, np.int32)
    values, codes[is_given] = np.unique(column.values[is_given], return_inverse=True)
    names = column.categories
    texts = (f"{value:.15g}" if names is None else names[int(value)] for value in values)
    return Events(tuple(texts), codes, offsets)
