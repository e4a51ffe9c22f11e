"""The one row decoder: from the cells of tables to each row's case, symbol, time and values.

A whole file, a part of a folder and the latest lines of a live log all come through here.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, UTC_OFFSET, Column
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.decoding.bins import bin_names, bin_of, find_edges
from latchhmm.reading.decoding.cells import MISSING
from latchhmm.reading.decoding.coding import Coded, are_empty, crossed, texts
from latchhmm.reading.decoding.columns import find_column
from latchhmm.reading.decoding.marks import IGNORED, PLAIN, line_marker, marked_names
from latchhmm.reading.decoding.masking import masker
from latchhmm.reading.decoding.naming import attribute_symbol, name_events
from latchhmm.reading.decoding.numbers import read_numbers
from latchhmm.reading.decoding.ordering import check_order, tie_breakers
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.templates import learn_templates, template_finder
from latchhmm.reading.decoding.timing import RowTimes, first_of_case, read_row_times
from latchhmm.reading.decoding.values import categories_in, decimal_mark, read_column
from latchhmm.reading.options import BinRule, Options
from latchhmm.reading.schema import MASKING, LogSchema
from latchhmm.reading.times.clock import Clock
from latchhmm.reading.times.seconds import DATE_ORDERS, HAS_CLOCK, HAS_YEAR, Times
from latchhmm.words import Remarks, Tally, listed, quoted

_BINNED = ("event", "attribute", "output")


@dataclass(frozen=True)
class Rows:
    stack: Stack
    schema: LogSchema  # with the bins, the templates and the order of dates filled in
    symbol: Coded
    marks: np.ndarray
    known: Collection[str]  # what --outcome, --end and --ignore are able to match
    times: list[Times]  # none without a time column, and several if its dates are ambiguous
    written: pl.Series | None  # the times' own text
    attributes: list[Coded]
    output: Coded | None
    values: dict[str, Column]  # of the columns that rules may test
    is_timeless: np.ndarray  # (rows,) Such rows are not usable until they are given a time.
    begins: np.ndarray | None = None  # (rows,) each activity's start, or else its time
    # These take whole cases, which a live log does not have:
    label: Coded | None = None
    target: Column | None = None
    ties: tuple[np.ndarray, ...] = ()  # further keys to sort by, after the time
    group: Coded | None = None

    @property
    def case(self) -> Coded:
        return self.stack.cases

    @property
    def usable(self) -> np.ndarray:
        """False for the rows that are blank or bad."""
        return self.stack.usable


def decode(
    stack: Stack, schema: LogSchema, options: Options, clock: Clock, remarks: Remarks
) -> Rows:
    """Decode each row by itself. Those that are bad are rejected in `stack`."""
    cells = {
        role: [texts(stack.column(role, i)) for i in range(len(schema.columns(role)))]
        for role in _BINNED
    }
    no_event = reduce(and_, (column.codes == ABSENT for column in cells["event"]))
    stack.drop_blank(no_event)
    _drop_repeated_headers(stack, cells["event"][0], schema)
    if case := schema.case:
        no_case = are_empty(stack.ids)
        stack.reject(no_case, lambda _: f"no case in column {quoted(case)}")
    stack.reject(no_event, lambda _: f"no event in column {quoted(stack.choices[0].event[0])}")
    timing = read_row_times(stack, schema, clock) if schema.time else None
    times = timing.readings if timing else []
    if len(times) == 1 and times[0].style in DATE_ORDERS:
        schema = replace(schema, date_order=times[0].style)
    if schema.bins or options.bins:
        schema = replace(schema, bins=_apply_bins(cells, stack, schema, options.bins))
    for role in _BINNED if not clock.is_live else ():
        for name, column in zip(schema.columns(role), cells[role], strict=True):
            if role != "event" or not (schema.raw or name == schema.message):
                _check_size(column, f"column {quoted(name)}")

    symbol, marks, known = _name_rows(stack, cells["event"], schema, clock.is_live)
    attributes = [
        column.renamed([attribute_symbol(name, value, schema) for value in column.values])
        for name, column in zip(schema.attribute, cells["attribute"], strict=True)
    ]
    marks = np.where(stack.is_event, marks, IGNORED)
    values = {}
    for name in schema.use:
        if name != schema.duration:
            values[name] = read_column(stack, schema, name, remarks, is_whole=not clock.is_live)
        elif timing and timing.durations is not None:
            values[name] = Column(timing.durations)
    output = next(iter(cells["output"]), None)
    is_timeless = np.zeros(stack.n_rows, bool)
    rows = Rows(
        stack, schema, symbol, marks, known, times, None, attributes, output, values, is_timeless
    )
    return _with_timing(rows, timing, clock.is_live) if timing else rows


def _with_timing(rows: Rows, timing: RowTimes, is_live: bool) -> Rows:
    stack = rows.stack
    times = timing.readings[0]
    values = dict(rows.values)
    schema = rows.schema if is_live else _with_clock(rows.schema, times, timing.written)
    if schema.uses_clock and times.offsets is not None:
        values[UTC_OFFSET] = Column(times.offsets)
    is_timeless = timing.is_timeless
    if is_timeless.any():
        reason = f"no time in column {quoted(' '.join(schema.time))}, which an ending needs"
        stack.reject(is_timeless & (rows.marks > PLAIN), lambda _: reason)
        is_timeless = is_timeless & stack.usable & stack.is_event
        stack.usable &= ~is_timeless
    begins = None if timing.durations is None else times.seconds - np.fmax(timing.durations, 0)
    return replace(
        rows,
        schema=schema,
        values=values,
        written=timing.written,
        is_timeless=is_timeless,
        begins=begins,
    )


def read_rows(stack: Stack, schema: LogSchema, options: Options, remarks: Remarks) -> Rows:
    """Decode rows among which every case is whole, and so has a label and an order."""
    if schema.makes_templates and not schema.templates:
        schema = with_templates(schema, count_lines(stack, schema))
    rows = decode(stack, schema, options, Clock(schema, options), remarks)
    if rows.times:
        check_order(stack, rows.times[0], schema, remarks)
    ties = tie_breakers(stack, rows.times, schema, remarks)
    if rows.is_timeless.any():
        rows = _with_timeless_first(rows, remarks)
        ties = (~rows.is_timeless, *ties)
    return replace(
        rows,
        label=_labels(stack) if schema.label else None,
        target=read_column(stack, schema, schema.target, remarks) if schema.target else None,
        ties=ties,
        group=categories_in(stack.column("group")) if stack.has("group") else None,
    )


def _with_timeless_first(rows: Rows, remarks: Remarks) -> Rows:
    """A row with no time, such as a patient's sex, gets the first time of its case."""
    stack = rows.stack
    timeless = np.flatnonzero(rows.is_timeless)
    sources = np.tile(np.arange(stack.n_rows), (len(rows.times), 1))
    for source, times in zip(sources, rows.times, strict=True):
        source[timeless] = first_of_case(stack, times, timeless)
    placed = timeless[sources[0, timeless] != timeless]
    if n_lost := len(timeless) - len(placed):
        remarks.warnings.append(Tally(n_lost, "row", "of cases with no time at all left out"))
    if len(gaps := placed[np.isin(rows.symbol.codes[placed], rows.symbol.codes[stack.usable])]):
        example = quoted(rows.symbol.values[rows.symbol.codes[gaps[0]]])
        after = "with no time put first, of events that have times elsewhere"
        remarks.warnings.append(Tally(len(gaps), "row", after, "", f" (such as {example})"))
    if len(placed):
        remarks.notes.append(Tally(len(placed), "row", "with no time put first"))
    stack.usable[placed] = True
    values = dict(rows.values)
    if UTC_OFFSET in values:
        values[UTC_OFFSET] = Column(values[UTC_OFFSET].values[sources[0]])
    return replace(
        rows,
        times=[times.take(source) for times, source in zip(rows.times, sources, strict=True)],
        begins=None if rows.begins is None else rows.begins[sources[0]],
        values=values,
    )


def _with_clock(schema: LogSchema, times: Times, written: pl.Series) -> LogSchema:
    """With what the times show of hours, weekdays and zones."""
    if times.offsets is not None and times.offsets.any():
        schema = replace(schema, has_offsets=True)
    is_time_of_day = times.has(HAS_CLOCK) and not times.has(HAS_YEAR)
    if not schema.question.uses_time or not (times.is_dated or is_time_of_day):
        return schema
    if schema.timezone is None and schema.has_offsets:
        schema = replace(schema, timezone=getattr(written.dtype, "time_zone", None))
    return replace(schema, uses_clock=True, uses_weekday=times.has(HAS_YEAR))


def count_lines(stack: Stack, schema: LogSchema) -> dict[str, int]:
    """How often each masked line or message occurs."""
    lines = texts(stack.column("event", len(schema.event) - 1))
    lines = lines if schema.raw else lines.map(masker(schema))
    return dict(zip(lines.values, np.bincount(lines.codes + 1)[1:].tolist(), strict=True))


def with_templates(schema: LogSchema, counts: dict[str, int]) -> LogSchema:
    return replace(schema, templates=learn_templates(counts, schema.keep), masking=MASKING)


def label_values(column: pl.Series, keep_type: bool) -> Coded:
    """Labels are text, except that a caller's own numbers and booleans stay what they are."""
    labels = texts(column)
    if keep_type and column.dtype == pl.Boolean:
        return labels.map(lambda text: text == "true")
    if keep_type and (column.dtype.is_integer() or column.dtype.is_float()):
        return labels.map(lambda text: int(text) if text.lstrip("-").isdecimal() else float(text))
    return labels


def _labels(stack: Stack) -> Coded:
    """`NA` or `NULL` is a label, but a gap where it stands beside another in one case."""
    labels = label_values(stack.column("label"), stack.tables[0].is_frame)
    if set(MISSING).isdisjoint(labels.values):
        return labels
    is_na = labels.spread([label in MISSING for label in labels.values], False, bool)
    case = stack.cases.codes
    is_gap = is_na & np.isin(case, case[~is_na & (labels.codes != ABSENT)])
    return Coded(labels.values, np.where(is_gap, ABSENT, labels.codes)).take(np.arange(len(case)))


def _drop_repeated_headers(stack: Stack, event: Coded, schema: LogSchema) -> None:
    """Files that were joined end to end repeat their header."""
    if stack.tables[0].header and schema.event[0] in event.values:
        is_header = event.codes == event.values.index(schema.event[0])
        stack.usable &= ~(is_header & (stack.ids == (schema.case or "")).to_numpy())


def _apply_bins(
    cells: dict[str, list[Coded]], stack: Stack, schema: LogSchema, rules: dict[str | None, BinRule]
) -> dict[str, tuple[float, ...]]:
    """Replace the numbers in `cells` by the names of their bins, and return the edges."""
    places = [(role, i, name) for role in cells for i, name in enumerate(schema.columns(role))]
    names = list(dict.fromkeys(name for *_, name in places))
    asked = {}
    for wanted, rule in rules.items():
        if wanted is not None and find_column(wanted, names) is None:
            raise InputError(
                f"--bins names {quoted(wanted)}, which is not an --event, --attribute or --output "
                f"column. Those are: {listed(names)}"
            )
        asked[wanted and find_column(wanted, names)] = rule
    bins = {}
    for role, i, name in places:
        if not (name in asked or None in asked or name in schema.bins):
            continue
        column = cells[role][i]
        numbers = read_numbers(
            pl.Series(column.values, dtype=pl.String), decimal_mark(schema, name)
        )
        edges = _edges(column, numbers, stack.usable, asked.get(name), asked.get(None))
        if (edges := schema.bins.get(name) if edges is None else edges) is not None:
            bins[name] = edges
            cells[role][i] = _binned(column, numbers, name, edges, stack)
    if None in asked and not bins:
        raise InputError(
            f"--bins found no column of more than {asked[None].n_bins} different numbers among "
            f"{listed(names)}. Name one, as in --event amount --bins amount={asked[None].n_bins}"
        )
    return bins


def _edges(
    column: Coded,
    numbers: np.ndarray,
    usable: np.ndarray,
    rule: BinRule | None,
    for_any: BinRule | None,
) -> tuple[float, ...] | None:
    if not (chosen := rule or for_any):
        return None
    n_numbers = np.isfinite(numbers).sum()
    if rule is None and (n_numbers <= chosen.n_bins or 2 * n_numbers < len(numbers)):
        return None
    values = column.spread(numbers, np.nan, float)[usable]
    return find_edges(values[~np.isnan(values)], *chosen)


def _binned(
    column: Coded, numbers: np.ndarray, name: str, edges: tuple[float, ...], stack: Stack
) -> Coded:
    names = np.array([*bin_names(name, edges), None], object)
    binned = column.renamed(names[np.where(np.isnan(numbers), -1, bin_of(numbers, edges))].tolist())

    def reason(row: int) -> str:
        text = quoted(column.values[column.codes[row]])
        return f"{text} in column {quoted(name)} is not a number, so it has no bin"

    stack.reject((binned.codes == ABSENT) & (column.codes != ABSENT), reason)
    return binned


def _name_rows(
    stack: Stack, columns: list[Coded], schema: LogSchema, is_live: bool
) -> tuple[Coded, np.ndarray, Collection[str]]:
    """Each row's symbol and mark, and the names that an option could call them."""
    *others, text = columns
    if schema.makes_templates:
        lines = text if schema.raw else text.map(masker(schema))
        template_of = template_finder(schema.templates, schema.masking, schema.keep)
        columns = [*others, lines.map(template_of)]
    if schema.raw:
        symbol = columns[0]
        marks = stack.named("mark").to_numpy()
        known = set[str]()
    else:
        stages = [texts(stack.column("lifecycle"))] if schema.lifecycle else []
        joint = crossed([*columns, *stages])
        if not is_live:
            _check_size(joint, f"the crossing of {listed(schema.event)}")
        symbol, marks, known = name_events(joint, len(columns), schema)
    if schema.message and (mark_of := line_marker(schema)):
        marks = np.where(marks == PLAIN, text.spread([*map(mark_of, text.values)], PLAIN), marks)
    if schema.makes_templates:
        known |= {name for _, name, mark in marked_names(schema) if mark in marks}
    return symbol, marks, known


def _check_size(column: Coded, what: str) -> None:
    if len(column.values) > limits.SYMBOLS:
        raise InputError(
            f"{what} has {len(column.values):,} different values, and the limit is "
            f"{limits.SYMBOLS:,}. Choose a column that says what kind of event each row is "
            "(--event), cut numbers into --bins, or make templates of free text (--message)"
        )
