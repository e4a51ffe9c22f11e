"""Signs that a log, though readable, does not say what its owner thinks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import Events
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.naming import near_twins
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted

GIVEAWAY = 0.99  # the share of cases in which an event and a class must go together


def log_warnings(log: EventLog) -> Iterator[str]:
    rows = np.flatnonzero([label is not None for label in log.labels or []])
    # A forecast is not judged on the cut cases, in which these checks would look.
    if log.labels and len(rows) and not (log.schema.is_number or log.schema.question.has_stage):
        labels = Coded(log.labels, rows.astype(np.int32)).renamed(log.labels)
        labelled = log.coded if len(rows) == len(log) else log.coded.take(rows)
        yield from _label_warnings(labelled, labels)
    yield from _symbol_warnings(log.coded, log.schema)


def _symbol_warnings(coded: Events, schema: LogSchema) -> Iterator[str]:
    n_symbols, n_events = len(coded.symbols), len(coded.codes)
    if n_events >= 20 and n_symbols >= 0.8 * n_events:
        where = "of these lines" if schema.raw else f"in column {listed(schema.event)}"
        yield (
            f"the events {where} are nearly all unique ({n_symbols:,} different in {n_events:,}), "
            "so there is little to learn from. Choose a column that says what kind of event each "
            "row is (--event), cut numbers into --bins, or make templates of free text (--message)"
        )
    if not schema.makes_templates:
        # Short symbols are codes, in which `a` and `A` differ on purpose.
        words = (symbol for symbol in coded.symbols if isinstance(symbol, str) and len(symbol) > 2)
        yield from near_twins(words, "events")


def _label_warnings(coded: Events, labels: Coded) -> Iterator[str]:
    """`labels` has a code for every sequence."""
    yield from near_twins((label for label in labels.values if isinstance(label, str)), "labels")
    if len(coded) >= 20 and len(labels.values) > len(coded) / 2:
        yield (
            f"there are {len(labels.values):,} different labels for {len(coded):,} cases. "
            "A label should be a class, such as good or bad"
        )
    elif len(labels.values) > 1:
        yield from _giveaways(coded, labels)


def _giveaways(coded: Events, labels: Coded) -> Iterator[str]:
    """Events that occur in the cases of one class, in nearly all of them and in no others."""
    n_cases, n_symbols = len(coded), max(len(coded.symbols), 1)
    pairs = np.repeat(np.arange(n_cases) * n_symbols, coded.lengths) + coded.codes
    case, symbol = np.divmod(pl.Series(pairs).unique().to_numpy(), n_symbols)
    keys, both = np.unique(
        labels.codes[case].astype(np.int64) * n_symbols + symbol, return_counts=True
    )
    with_event, in_class = np.bincount(symbol), np.bincount(labels.codes)
    label, event = np.divmod(keys, n_symbols)
    wrong = with_event[event] + in_class[label] - 2 * both
    smaller = np.minimum(in_class[label], n_cases - in_class[label])
    for i in np.flatnonzero(wrong <= (1 - GIVEAWAY) * smaller)[:3]:
        # In a handful of cases some event will match the labels by chance.
        if math.comb(n_cases, min(int(smaller[i]), 20)) >= 4 * n_symbols:
            yield (
                f"event {quoted(coded.symbols[event[i]])} gives the label away: it occurs in "
                f"{both[i]:,} of the {in_class[label[i]]:,} cases labelled "
                f"{quoted(labels.values[label[i]])}, and in {with_event[event[i]] - both[i]:,} "
                "others. If it records the outcome, cut there (--outcome) or drop it (--ignore)"
            )


def unavoidable_errors(coded: Events, labels: list[Any]) -> int:
    """How many cases no model can get right, because the same events have another label."""
    tallies: dict[bytes, Counter[Any]] = defaultdict(Counter)
    for codes, label in zip(coded.split(coded.codes), labels, strict=True):
        tallies[codes.tobytes()][label] += 1
    return sum(tally.total() - max(tally.values()) for tally in tallies.values())
