"""Signs that a log, though readable, does not say what its owner thinks."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from latchhmm.data.events import Events
from latchhmm.reading.assembling.judging import first_times
from latchhmm.reading.decoding.cells import as_number, as_text
from latchhmm.reading.decoding.coding import Coded
from latchhmm.reading.decoding.marks import no_outcome
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from latchhmm.words import listed, quoted

GIVEAWAY = 0.99  # the share of cases in which an event and a class must go together
SAMPLE_CASES = 20_000  # enough to see that a column gives the label away
FEWEST_CASES = 10  # on each side, for a column's match with the label not to be chance
IN_STEP = 0.999  # the rank correlation at which a column is the target in another unit


def log_warnings(log: EventLog) -> Iterator[str]:
    rows = np.flatnonzero([label is not None for label in log.labels or []])
    # A forecast is not judged on the cut cases, in which these checks would look.
    if log.labels and len(rows) and not (log.schema.is_number or log.schema.question.has_stage):
        labels = Coded(log.labels, rows.astype(np.int32)).renamed(log.labels)
        labelled = log.coded if len(rows) == len(log) else log.coded.take(rows)
        yield from _label_warnings(labelled, labels)
    if log.labels and len(rows) and log.coded.columns and log.streams is None:
        rows = rows[:: len(rows) // SAMPLE_CASES + 1]
        yield from _column_giveaways(log if len(rows) == len(log) else log.take(rows))
    yield from _still_running(log)
    yield from _symbol_warnings(log.coded, log.schema)


def _still_running(log: EventLog) -> Iterator[str]:
    """With no ending and no horizon, cases that the export cut off count as having no outcome."""
    schema, n = log.schema, len(log)
    is_open_ended = schema.outcome and not (schema.end or schema.within or schema.cuts_streams)
    if not is_open_ended or log.starts is None or not log.labels or n < 10 * FEWEST_CASES:
        return
    had = np.array(log.labels, object)[np.argsort(log.starts[0])] != no_outcome(schema.outcome)
    early, late = had[: n // 2].mean(), had[-(n // 10) :].mean()
    chance = (had.var() * 12 / n) ** 0.5  # the standard error of their difference
    if early - late > max(4 * chance, early / 10):
        yield (
            f"an outcome came in {early:.0%} of the earlier cases but in {late:.0%} of the latest "
            "tenth, which may still be running, yet count as having none. Name the events that "
            "close a case with --end (an outcome may be one), or give a horizon with --within"
        )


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
        yield from _near_twins(words, "events")


def _label_warnings(coded: Events, labels: Coded) -> Iterator[str]:
    """`labels` has a code for every sequence."""
    yield from _near_twins((label for label in labels.values if isinstance(label, str)), "labels")
    if len(coded) >= 20 and len(labels.values) > len(coded) / 2:
        yield (
            f"there are {len(labels.values):,} different labels for {len(coded):,} cases. "
            "A label should be a class, such as good or bad"
        )
    elif len(labels.values) > 1:
        yield from _giveaways(coded, labels)


def _near_twins(names: Iterable[str], what: str) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        is_padded_number = "." in plain and not math.isnan(as_number(plain))
        spellings[as_text(as_number(plain)) if is_padded_number else plain].append(name)
    if twins := [group for group in spellings.values() if len(group) > 1]:
        yield f"{what} {listed(twins[0])} look alike, but are kept apart"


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


def _column_giveaways(log: EventLog) -> Iterator[str]:
    """Columns whose last value in a case all but settles its label, or is its target."""
    assert log.labels is not None
    owners, labels = log.coded.owners, log.labels
    if log.schema.remaining_time and log.endings is not None:
        labels = (log.endings.seconds - first_times(log.coded)).tolist()
    for name, (values, categories) in log.coded.columns.items():
        last, filled = np.full(len(log), -np.inf), ~np.isnan(values)
        last[owners[filled]] = values[filled]
        if log.schema.is_number:
            gives = categories is None and _are_in_step(last, np.array(labels))
        else:
            commonest = (label for label, _ in Counter(labels).most_common(FEWEST_CASES))
            classes = (np.array([label == one for label in labels]) for one in commonest)
            gives = any(_separates(last, members, categories is not None) for members in classes)
        if gives:
            yield (
                f"column {quoted(name)} gives the label away. If it was written once the outcome "
                "was known, leave it out: name the other columns with --use"
            )


def _are_in_step(values: np.ndarray, targets: np.ndarray) -> bool:
    frame = pl.DataFrame({"x": values, "y": targets})[np.isfinite(values + targets).nonzero()[0]]
    correlation = frame.select(pl.corr("x", "y", method="spearman")).item()
    return len(frame) >= 2 * FEWEST_CASES and abs(correlation) >= IN_STEP


def _separates(values: np.ndarray, members: np.ndarray, are_categories: bool) -> bool:
    """Whether a threshold, or a set of categories, picks out the members."""
    codes = np.unique(values, return_inverse=True)[1]
    inside, outside = np.bincount(codes, members), np.bincount(codes, ~members)
    smaller = min(inside.sum(), outside.sum())
    if are_categories:  # Enough categories would fit any labels.
        wrong = np.minimum(inside, outside).sum() if len(inside) <= smaller / 2 else smaller
    else:
        if_above = np.cumsum(inside - outside) + outside.sum()
        wrong = min(if_above.min(), len(values) - if_above.max())
    return smaller >= FEWEST_CASES and wrong <= (1 - GIVEAWAY) * smaller


def unavoidable_errors(coded: Events, labels: list[Any]) -> int:
    """How many cases no model can get right, because the same events have another label."""
    tallies: dict[bytes, Counter[Any]] = defaultdict(Counter)
    for codes, label in zip(coded.split(coded.codes), labels, strict=True):
        tallies[codes.tobytes()][label] += 1
    return sum(tally.total() - max(tally.values()) for tally in tallies.values())
