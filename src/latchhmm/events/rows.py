"""From tables to checked rows, each with its case, its symbol and its time."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from latchhmm.errors import InputError
from latchhmm.events import limits
from latchhmm.events.bins import find_edges
from latchhmm.events.cells import as_number, tidy
from latchhmm.events.coding import Coded, crossed, texts
from latchhmm.events.columns import find_column
from latchhmm.events.marks import IGNORED, OUTCOME, marked_names
from latchhmm.events.naming import attribute_symbol, binner, name_events, not_a_number
from latchhmm.events.options import BinRule, Options
from latchhmm.events.recipe import Recipe
from latchhmm.events.sequences import ABSENT
from latchhmm.events.stack import Stack
from latchhmm.events.templates import learn_templates, template_finder
from latchhmm.events.times import Times, may_be_spreadsheet_days, read_times, unreadable
from latchhmm.events.timestamps import DATE_ORDERS
from latchhmm.events.words import Remarks, flag, listed, quoted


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
    recipe: Recipe  # with the bins, the templates and the order of dates filled in
    known: Collection[str]  # what --outcome, --end and --ignore are able to match


def read_rows(stack: Stack, recipe: Recipe, options: Options, remarks: Remarks) -> Rows:
    case = stack.cases(remarks)
    cells = {
        role: [texts(stack.column(role, i)) for i in range(len(_names(recipe, role)))]
        for role in ("event", "attribute", "output")
    }
    no_event = np.all([column.codes == ABSENT for column in cells["event"]], axis=0)
    stack.drop_blank(no_event)
    _drop_repeated_headers(stack, case, cells["event"][0], recipe)
    stack.reject(case.codes == ABSENT, lambda _: f"no case in column {quoted(recipe.case)}")
    stack.reject(no_event, lambda _: f"no event in column {quoted(recipe.event[0])}")
    times = _read_times(stack, recipe, options) if recipe.time else []
    recipe = replace(recipe, bins=_apply_bins(cells, stack, recipe, options.bins))
    stack.settle(options.skip_bad_rows, remarks)

    if len(times) == 1 and times[0].style in DATE_ORDERS:
        recipe = replace(recipe, date_order=times[0].style)
    if recipe.raw:
        symbol, marks, recipe = _name_lines(stack, cells["event"][0], recipe)
        known: Collection[str] = [name for _, name, mark in marked_names(recipe) if mark in marks]
    else:
        symbol, marks, known = _name_events(stack, cells["event"], recipe)
    attributes = [
        column.renamed([attribute_symbol(name, value, recipe) for value in column.values])
        for name, column in zip(recipe.attribute, cells["attribute"], strict=True)
    ]
    for name, column in zip(recipe.attribute, attributes, strict=True):
        _check_size(column, f"column {quoted(name)}")
    if recipe.output:
        _check_size(cells["output"][0], f"column {quoted(recipe.output)}")
    return Rows(
        case,
        symbol,
        np.where(stack.is_event, marks, IGNORED),
        times,
        label_values(stack.column("label"), stack.tables[0].is_frame) if recipe.label else None,
        cells["output"][0] if recipe.output else None,
        attributes,
        stack.usable,
        recipe,
        known,
    )


def label_values(column: pl.Series, keep_type: bool) -> Coded:
    """Labels are text, except that a caller's own numbers and booleans stay what they are."""
    labels = texts(column)
    if keep_type and column.dtype == pl.Boolean:
        return labels.map(lambda text: text == "true")
    if keep_type and (column.dtype.is_integer() or column.dtype.is_float()):
        return labels.map(lambda text: int(text) if text.lstrip("-").isdecimal() else float(text))
    return labels


def _names(recipe: Recipe, role: str) -> tuple[str, ...]:
    return (recipe.output,) if role == "output" and recipe.output else getattr(recipe, role) or ()


def _drop_repeated_headers(stack: Stack, case: Coded, event: Coded, recipe: Recipe) -> None:
    """Files that were joined end to end repeat their header."""
    names = [(event, recipe.event[0]), *([(case, recipe.case)] if recipe.case else [])]
    if stack.tables[0].header and all(name in column.values for column, name in names):
        is_header = [column.codes == column.values.index(name) for column, name in names]
        stack.usable &= ~np.all(is_header, axis=0)


def _read_times(stack: Stack, recipe: Recipe, options: Options) -> list[Times]:
    column = stack.column("time")
    style, usual_order = recipe.time_format, recipe.date_order
    is_remembered = "time_format" not in options.settings
    if is_remembered and style in DATE_ORDERS:
        style, usual_order = None, style
    times = read_times(column, style, usual_order)
    if is_remembered and style and np.isnan(times[0].seconds).all():
        times = read_times(column, None, usual_order)
    name = " ".join(recipe.time)
    if style is None and recipe.durations and may_be_spreadsheet_days(times[0]):
        raise InputError(
            f"the numbers in column {quoted(name)} could be seconds or a spreadsheet's days, which "
            "changes how far apart events are. Give --time-format seconds or spreadsheet"
        )
    stack.reject(
        np.isnan(times[0].seconds), lambda row: unreadable(column[row : row + 1], name, times[0])
    )
    return times


def _apply_bins(
    cells: dict[str, list[Coded]], stack: Stack, recipe: Recipe, rules: dict[str | None, BinRule]
) -> dict[str, tuple[float, ...]]:
    """Replace the numbers in `cells` by the names of their bins, and return the edges."""
    places = [(role, i, name) for role in cells for i, name in enumerate(_names(recipe, role))]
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
        if (edges := recipe.bins.get(name) if edges is None else edges) is not None:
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


def _name_lines(stack: Stack, lines: Coded, recipe: Recipe) -> tuple[Coded, np.ndarray, Recipe]:
    if not recipe.templates:
        _check_size(lines, "the text, with its numbers masked,")
        counts = np.bincount(lines.codes + 1)[1:].tolist()
        templates = learn_templates(dict(zip(lines.values, counts, strict=True)))
        recipe = replace(recipe, templates=templates)
    marks = np.concatenate([table.marks for table in stack.tables if table.marks is not None])
    return lines.map(template_finder(recipe.templates)), marks, recipe


def _name_events(
    stack: Stack, columns: list[Coded], recipe: Recipe
) -> tuple[Coded, np.ndarray, set[str]]:
    for name, column in zip(recipe.event, columns, strict=True):
        _check_size(column, f"column {quoted(name)}")
    stages = [texts(stack.column("lifecycle"))] if recipe.lifecycle else []
    joint = crossed([*columns, *stages])
    _check_size(joint, f"the crossing of {listed(recipe.event)}")
    return name_events(joint, len(columns), recipe)


def _check_size(column: Coded, what: str) -> None:
    if len(column.values) > limits.SYMBOLS:
        raise InputError(
            f"{what} has {len(column.values):,} different values, and the limit is "
            f"{limits.SYMBOLS:,}. Choose a column that says what kind of event each row is "
            "(--event), or cut numbers into --bins"
        )


def check_names_occur(
    recipe: Recipe, options: Options, known: Collection[str], remarks: Remarks
) -> None:
    for option, name, mark in marked_names(recipe):
        if option not in options.settings or name in known or tidy(name) in known:
            continue
        message = f"{flag(option)} {quoted(name)} matches no {'line' if recipe.raw else 'event'}"
        if not recipe.raw:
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
