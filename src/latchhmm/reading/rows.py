"""From tables to checked rows, each with its case, its symbol and its time."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from latchhmm.data.events import ABSENT, Column
from latchhmm.errors import InputError
from latchhmm.reading import limits
from latchhmm.reading.bins import find_edges
from latchhmm.reading.cells import as_number, tidy
from latchhmm.reading.coding import Coded, crossed, texts
from latchhmm.reading.columns import find_column
from latchhmm.reading.marks import IGNORED, OUTCOME, marked_names
from latchhmm.reading.naming import attribute_symbol, binner, name_events, not_a_number
from latchhmm.reading.options import BinRule, Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.stack import Stack
from latchhmm.reading.templates import learn_templates, template_finder
from latchhmm.reading.times import Times, may_be_spreadsheet_days, read_times, unreadable
from latchhmm.reading.timestamps import DATE_ORDERS
from latchhmm.reading.values import read_column
from latchhmm.words import Remarks, flag, listed, quoted


@dataclass(frozen=True)
class Rows:
    case: Coded
    symbol: Coded
    marks: np.ndarray
    times: list[Times]  # none without a time column, and several if its dates are ambiguous
    label: Coded | None
    output: Coded | None
    attributes: list[Coded]
    usable: np.ndarray  # False for the rows that are blank or were skipped
    schema: LogSchema  # with the bins, the templates and the order of dates filled in
    known: Collection[str]  # what --outcome, --end and --ignore are able to match
    values: dict[str, Column]  # of the columns that rules may test
    target: Column | None


def read_rows(stack: Stack, schema: LogSchema, options: Options, remarks: Remarks) -> Rows:
    case = stack.cases(remarks)
    cells = {
        role: [texts(stack.column(role, i)) for i in range(len(_names(schema, role)))]
        for role in ("event", "attribute", "output")
    }
    no_event = np.all([column.codes == ABSENT for column in cells["event"]], axis=0)
    stack.drop_blank(no_event)
    _drop_repeated_headers(stack, case, cells["event"][0], schema)
    stack.reject(case.codes == ABSENT, lambda _: f"no case in column {quoted(schema.case)}")
    stack.reject(no_event, lambda _: f"no event in column {quoted(schema.event[0])}")
    times = _read_times(stack, schema, options) if schema.time else []
    schema = replace(schema, bins=_apply_bins(cells, stack, schema, options.bins))
    stack.settle(options.skip_bad_rows, remarks)

    if len(times) == 1 and times[0].style in DATE_ORDERS:
        schema = replace(schema, date_order=times[0].style)
    if schema.raw:
        symbol, marks, schema = _name_lines(stack, cells["event"][0], schema)
        known: Collection[str] = [name for _, name, mark in marked_names(schema) if mark in marks]
    else:
        symbol, marks, known = _name_events(stack, cells["event"], schema)
    attributes = [
        column.renamed([attribute_symbol(name, value, schema) for value in column.values])
        for name, column in zip(schema.attribute, cells["attribute"], strict=True)
    ]
    for name, column in zip(schema.attribute, attributes, strict=True):
        _check_size(column, f"column {quoted(name)}")
    if schema.output:
        _check_size(cells["output"][0], f"column {quoted(schema.output)}")
    return Rows(
        case,
        symbol,
        np.where(stack.is_event, marks, IGNORED),
        times,
        label_values(stack.column("label"), stack.tables[0].is_frame) if schema.label else None,
        cells["output"][0] if schema.output else None,
        attributes,
        stack.usable,
        schema,
        known,
        {name: read_column(stack, name, kind, remarks) for name, kind in schema.use.items()},
        read_column(stack, schema.target, "numbers", remarks) if schema.target else None,
    )


def label_values(column: pl.Series, keep_type: bool) -> Coded:
    """Labels are text, except that a caller's own numbers and booleans stay what they are."""
    labels = texts(column)
    if keep_type and column.dtype == pl.Boolean:
        return labels.map(lambda text: text == "true")
    if keep_type and (column.dtype.is_integer() or column.dtype.is_float()):
        return labels.map(lambda text: int(text) if text.lstrip("-").isdecimal() else float(text))
    return labels


def _names(schema: LogSchema, role: str) -> tuple[str, ...]:
    return (schema.output,) if role == "output" and schema.output else getattr(schema, role) or ()


def _drop_repeated_headers(stack: Stack, case: Coded, event: Coded, schema: LogSchema) -> None:
    """Files that were joined end to end repeat their header."""
    names = [(event, schema.event[0]), *([(case, schema.case)] if schema.case else [])]
    if stack.tables[0].header and all(name in column.values for column, name in names):
        is_header = [column.codes == column.values.index(name) for column, name in names]
        stack.usable &= ~np.all(is_header, axis=0)


def _read_times(stack: Stack, schema: LogSchema, options: Options) -> list[Times]:
    column = stack.column("time")
    style, usual_order = schema.time_format, schema.date_order
    is_remembered = "time_format" not in options.settings
    if is_remembered and style in DATE_ORDERS:
        style, usual_order = None, style
    times = read_times(column, style, usual_order)
    if is_remembered and style and np.isnan(times[0].seconds).all():
        times = read_times(column, None, usual_order)
    name = " ".join(schema.time)
    if style is None and schema.durations and may_be_spreadsheet_days(times[0]):
        raise InputError(
            f"the numbers in column {quoted(name)} could be seconds or a spreadsheet's days, which "
            "changes how far apart events are. Give --time-format seconds or spreadsheet"
        )
    stack.reject(
        np.isnan(times[0].seconds), lambda row: unreadable(column[row : row + 1], name, times[0])
    )
    return times


def _apply_bins(
    cells: dict[str, list[Coded]], stack: Stack, schema: LogSchema, rules: dict[str | None, BinRule]
) -> dict[str, tuple[float, ...]]:
    """Replace the numbers in `cells` by the names of their bins, and return the edges."""
    places = [(role, i, name) for role in cells for i, name in enumerate(_names(schema, role))]
    names = list(dict.fromkeys(name for *_, name in places))
    asked = {}
    for column, rule in rules.items():
        if column is not None and find_column(column, names) is None:
            raise InputError(
                f"--bins names {quoted(column)}, which is not an --event, --attribute or --output "
                f"column. Those are: {listed(names)}"
            )
        asked[column and find_column(column, names)] = rule
    bins = {}
    for role, i, name in places:
        edges = _edges(cells[role][i], stack.usable, asked.get(name), asked.get(None))
        if (edges := schema.bins.get(name) if edges is None else edges) is not None:
            bins[name], cells[role][i] = edges, _binned(cells[role][i], name, edges, stack)
    if None in asked and not bins:
        raise InputError(
            f"--bins found no column of more than {asked[None].n_bins} different numbers among "
            f"{listed(names)}. Name one, as in --event amount --bins amount={asked[None].n_bins}"
        )
    return bins


def _edges(
    column: Coded, usable: np.ndarray, rule: BinRule | None, for_any: BinRule | None
) -> tuple[float, ...] | None:
    if not (chosen := rule or for_any):
        return None
    numbers = np.array([as_number(text) for text in column.values])
    n_numbers = np.isfinite(numbers).sum()
    if rule is None and (n_numbers <= chosen.n_bins or 2 * n_numbers < len(numbers)):
        return None
    values = column.spread(numbers, np.nan, float)[usable]
    return find_edges(values[~np.isnan(values)], *chosen)


def _binned(column: Coded, name: str, edges: tuple[float, ...], stack: Stack) -> Coded:
    binned = column.map(binner(name, edges))
    bad = (binned.codes == ABSENT) & (column.codes != ABSENT)
    stack.reject(bad, lambda row: not_a_number(name, column.values[column.codes[row]]))
    return binned


def _name_lines(
    stack: Stack, lines: Coded, schema: LogSchema
) -> tuple[Coded, np.ndarray, LogSchema]:
    if not schema.templates:
        _check_size(lines, "the text, with its numbers masked,")
        counts = np.bincount(lines.codes + 1)[1:].tolist()
        templates = learn_templates(dict(zip(lines.values, counts, strict=True)))
        schema = replace(schema, templates=templates)
    marks = np.concatenate([table.marks for table in stack.tables if table.marks is not None])
    return lines.map(template_finder(schema.templates)), marks, schema


def _name_events(
    stack: Stack, columns: list[Coded], schema: LogSchema
) -> tuple[Coded, np.ndarray, set[str]]:
    for name, column in zip(schema.event, columns, strict=True):
        _check_size(column, f"column {quoted(name)}")
    stages = [texts(stack.column("lifecycle"))] if schema.lifecycle else []
    joint = crossed([*columns, *stages])
    _check_size(joint, f"the crossing of {listed(schema.event)}")
    return name_events(joint, len(columns), schema)


def _check_size(column: Coded, what: str) -> None:
    if len(column.values) > limits.SYMBOLS:
        raise InputError(
            f"{what} has {len(column.values):,} different values, and the limit is "
            f"{limits.SYMBOLS:,}. Choose a column that says what kind of event each row is "
            "(--event), or cut numbers into --bins"
        )


def check_names_occur(
    schema: LogSchema, options: Options, known: Collection[str], remarks: Remarks
) -> None:
    for option, name, mark in marked_names(schema):
        if option not in options.settings or name in known or tidy(name) in known:
            continue
        message = f"{flag(option)} {quoted(name)} matches no {'line' if schema.raw else 'event'}"
        if not schema.raw:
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
