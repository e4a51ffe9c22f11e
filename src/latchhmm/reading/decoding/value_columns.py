"""Which columns rules may test, and how the cells of each are read."""

import re
from dataclasses import replace
from difflib import get_close_matches

from latchhmm.errors import InputError
from latchhmm.reading.decoding.columns import (
    FLATTEN,
    ROLES,
    find_column,
    sample_of,
    with_shape_hint,
)
from latchhmm.reading.decoding.naming import near_twins
from latchhmm.reading.decoding.numbers import CURRENCY_SIGNS, OTHER_MARK, SECONDS, Marks
from latchhmm.reading.decoding.profiling import HINDSIGHT, IDS, JSON, SampledCases
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.values import decimal_mark, holds_numbers
from latchhmm.reading.formats.table import column_names
from latchhmm.reading.options import Options
from latchhmm.reading.schema import LogSchema, ValueKind
from latchhmm.reading.times.columns import date_in
from latchhmm.words import Remarks, listed, quoted, shortened

NOT_ASKED = "not asked for"


def choose_values(stack: Stack, schema: LogSchema, options: Options, remarks: Remarks) -> LogSchema:
    """`schema`, with the columns of --use and --use-all added to those that it remembers."""
    check_decimal(schema.decimal)
    tables = [table for table in stack.tables if table.has_columns]
    names = list(dict.fromkeys(name for table in tables for name in table.frame.columns))
    roles = _roles(stack, schema, names, options)
    duration = _duration_name(schema, names)
    nameable = list(dict.fromkeys([*names, *schema.time, *filter(None, [duration])]))
    origin = ", which the model was trained with"
    known = {_found(name, nameable, stack, origin) for name in schema.use}
    # A rule that names no column of the log gets its own message, with the place in the rule.
    absent = [name for name in options.for_rules if not find_column(name, nameable)]
    wanted = [name for name in options.use if name not in absent]
    for name in absent:  # That message suggests a column only if it was read.
        wanted += get_close_matches(name, [other for other in nameable if other not in roles], 1)
    asked = list(dict.fromkeys(_found(name, nameable, stack) for name in wanted))
    excluded = [_found(name, nameable, stack) for name in options.exclude]
    _check_asked(asked, excluded, roles)
    timed = {name for name, role in roles.items() if role in ("time", "start")}
    if _takes(timed, schema, options, asked, excluded) or (timed and options.rules_use_time):
        schema = replace(schema, uses_time=True)
    if duration and _takes({duration}, schema, options, asked, excluded):
        schema = _with_duration(schema, duration)
    if _is_timed_by_label(schema) and (schema.uses_time or duration in schema.use):
        raise InputError(
            "with --slower-than, a whole case's times give its label away. To use them, "
            "judge it earlier, with --at-step, --at-age or --at-event"
        )

    asked = [name for name in asked if name not in {*known, *timed, duration}]
    rest = [name for name in names if name not in {*roles, *known, *asked}]
    offered = [name for name in rest if options.use_all and name not in excluded]
    remarks.unused = {
        name: "excluded" if name in excluded else _why_not_asked(stack, name)
        for name in rest
        if name not in offered
    }
    numeric = _other_numbers(schema, options, names)
    if offered or asked or numeric:
        sample = SampledCases(stack, roles)
        kinds = {
            name: _kind(sample, name, name in asked, options, remarks) for name in offered + asked
        }
        added = {name: kind for name, kind in kinds.items() if kind}
        numeric += [name for name, kind in added.items() if kind == "numbers"]
        schema = _with_spelling(replace(schema, use=schema.use | added), sample, numeric, options)
    for name in schema.use:
        lacking = [table.name for table in tables if not find_column(name, table.frame.columns)]
        if lacking and name != duration:
            remarks.warnings.append(f"{lacking[0]} has no column {quoted(name)}, so it is missing")
    return schema


def check_decimal(mark: str | None) -> None:
    if mark not in (None, *OTHER_MARK):
        raise InputError(f"--decimal must be ',' or '.', not {quoted(mark)}")


def _roles(stack: Stack, schema: LogSchema, names: list[str], options: Options) -> dict[str, str]:
    """For each column that plays a part already, that part."""
    roles: dict[str, str] = {}
    for choice in stack.choices:
        roles |= dict.fromkeys(choice.columns("group"), "group")  # which may play another too
        for role in ("message", *ROLES):
            if role != "group":
                roles |= dict.fromkeys(choice.columns(role), role)
    if schema.target and "target" in options.settings:
        _found(schema.target, names, stack)
    if schema.target and (target := find_column(schema.target, names)):
        roles[target] = "target"
    return roles


def _found(name: str, names: list[str], stack: Stack, origin: str = "") -> str:
    if (found := find_column(name, names)) is None:
        others = f". Its columns are: {listed(names, 30)}" if names else ""
        message = f"{stack.tables[0].name} has no column {quoted(name)}{origin}{others}"
        raise InputError(with_shape_hint(message, stack.tables[0]))
    return found


def _check_asked(asked: list[str], excluded: list[str], roles: dict[str, str]) -> None:
    for name in asked:
        if roles.get(name) in ("case", "label", "target", "output"):
            raise InputError(f"--use {quoted(name)} names the {roles[name]}, which is no input")
        if name in excluded:
            raise InputError(f"--use and --exclude both name {quoted(name)}")


def _is_timed_by_label(schema: LogSchema) -> bool:
    return bool(schema.slower_than) and not schema.has_point


def _takes(
    times: set[str], schema: LogSchema, options: Options, asked: list[str], excluded: list[str]
) -> bool:
    """Whether the options let rules test what these columns of times hold."""
    is_offered = options.use_all and bool(times) and not _is_timed_by_label(schema)
    return not times.isdisjoint(asked) or (is_offered and times.isdisjoint(excluded))


def _duration_name(schema: LogSchema, names: list[str]) -> str | None:
    """What the time from a row's start to its completion is called."""
    if not schema.start:
        return None
    taken = find_column("duration", names)
    return schema.duration or column_names([*names, taken or "duration"], "the log")[-1]


def _with_duration(schema: LogSchema, name: str) -> LogSchema:
    use: dict[str, ValueKind] = {name: "numbers"}
    return replace(
        schema, duration=name, use=schema.use | use, units=schema.units | {name: SECONDS}
    )


def _why_not_asked(stack: Stack, name: str) -> str:
    """A column of dates is named in the summary, since it may be the better time."""
    frame = next(table.frame for table in stack.tables if name in table.frame.columns)
    date = date_in(sample_of(frame.get_column(name).to_frame()).to_series())
    return NOT_ASKED if date is None else _with_example("dates", date)


def _with_example(why: str, cell: str | None) -> str:
    return "empty" if cell is None else f"{why}, such as {quoted(shortened(cell, 30))}"


def _other_numbers(schema: LogSchema, options: Options, names: list[str]) -> list[str]:
    """The columns of a new --target or --bins."""
    wanted = [name for name in options.bins if name]
    if None in options.bins:
        wanted += [*schema.event, *schema.attribute, *schema.columns("output")]
    if "target" in options.settings:
        wanted += schema.columns("target")
    return [name for name in wanted if find_column(name, names)]


def _kind(
    sample: SampledCases, name: str, is_asked: bool, options: Options, remarks: Remarks
) -> ValueKind | None:
    """None for a column that is left out."""
    column = f"column {quoted(name)}"
    why = sample.fault(name)
    # An HMM reads its outputs with --use, and has no use for a match.
    if why == IDS and options.may_forecast and sample.can_match(name):
        return "ids"
    if why == JSON and is_asked:
        raise InputError(f"{column} {FLATTEN}")
    if why == JSON:
        remarks.warnings.append(f"{column} {FLATTEN}")
    elif why == HINDSIGHT:
        fate = "Do not --use it" if is_asked else "It is left out"
        remarks.warnings.append(f"{column} {why}, which is hindsight. {fate}")
    elif why and is_asked:
        remarks.warnings.append(f"{column} is used as asked, but may mislead ({why})")
    if why and not is_asked:
        remarks.unused[name] = _with_example(why, sample.example(name))
        return None
    profile = sample.profile(name)
    if profile.stray:
        remarks.warnings.append(
            f"{column} is mostly numbers, but is read as categories because of cells such as "
            f"{quoted(profile.stray)}. If those mean no value, empty them"
        )
    if profile.holds_numbers:
        return "numbers"
    if not sample.cells(name).dtype.is_nested():
        # Short values are codes, in which `a` and `A` differ on purpose.
        words = (value for value in sample.coded(name).values if len(value) > 2)
        remarks.warnings += near_twins(words, f"in {column}, values")
    return "categories"


def _with_spelling(
    schema: LogSchema, sample: SampledCases, names: list[str], options: Options
) -> LogSchema:
    """With the units and the decimal mark of these columns of numbers."""
    if not names:
        return schema
    units = {name: unit for name in names if (unit := sample.profile(name).unit)}
    schema = replace(schema, units=schema.units | units)
    if "decimal" in options.settings:
        return schema
    seen = {name: Marks(sample.filled_cells(name), units.get(name)) for name in names}
    earlier = (name for name in schema.use if name not in seen and holds_numbers(schema, name))
    marks = {name: decimal_mark(schema, name) for name in earlier if name != schema.duration}
    marks |= {name: found.shown for name, found in seen.items() if found.shown}
    shown = set(marks.values()) or {*filter(None, [schema.decimal])}
    has_semicolons = any(table.separator == ";" for table in sample.stack.tables)
    for name, found in seen.items():
        if name not in marks and len(shown) != 1:
            _refuse_doubt(name, found, has_semicolons)
    if len(shown) < 2:
        return replace(schema, decimal=next(iter(shown), "."))
    commas: dict[str, ValueKind] = {
        name: "decimal comma" for name in schema.use if marks.get(name) == ","
    }
    return replace(schema, decimal=None, use=schema.use | commas)


def _refuse_doubt(name: str, marks: Marks, has_semicolons: bool) -> None:
    """Three decimals after a point in every cell stand as they are, unless they are money."""
    for cell in marks.doubtful:
        if (
            re.search(rf"\d,\d|[{CURRENCY_SIGNS}]|[A-Z]{{3}}", cell)
            or marks.has_whole_numbers
            or has_semicolons
        ):
            mark = "," if re.search(r"\d,\d", cell) else "."
            raise InputError(
                f"{quoted(cell)} in column {quoted(name)} could have decimals or thousands, and "
                f"no other cell shows which. Give --decimal {quoted(mark)} for decimals, or "
                f"--decimal {quoted(OTHER_MARK[mark])} for thousands"
            )
