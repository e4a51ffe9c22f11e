"""Before any row is decoded: one schema for all the tables, and warnings of what it leaves out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from latchhmm.errors import InputError
from latchhmm.reading.decoding.case_ids import WHOLE_FILE
from latchhmm.reading.decoding.coding import as_strings
from latchhmm.reading.decoding.columns import (
    FLATTEN,
    ROLES,
    as_remembered,
    choose_columns,
    find_column,
    holds_json,
    holds_stages,
    sample_of,
    varies,
    with_shape_hint,
)
from latchhmm.reading.decoding.ordering import unused_orders
from latchhmm.reading.formats.header import known_keys, name_key
from latchhmm.reading.formats.raw import wants_lines
from latchhmm.reading.formats.table import Table
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.schema import LogSchema
from latchhmm.reading.times.columns import look_like_times, unread_zones
from latchhmm.words import Remarks, flag, listed, quoted

_readers: set[int] = set()  # the processes that have read a log, which a fork inherits


def check_process() -> None:
    """polars' threads do not survive a fork, and the child would wait for them for ever."""
    if _readers - {os.getpid()}:
        raise InputError(
            "cannot read in a process that was forked after its parent had read a log. Start "
            'processes with multiprocessing.get_context("spawn"), or use threads'
        )
    _readers.add(os.getpid())


def plan_reading(
    tables: Sequence[Table],
    options: Options,
    remembered: LogSchema | None,
    labels: LabelUse,
    remarks: Remarks,
) -> tuple[LogSchema, list[LogSchema]]:
    """One schema for the whole log, and the columns that each table has for it."""
    wanted = options.over(remembered or LogSchema())
    stamp = next((table.stamp for table in tables if table.stamp), None)
    fields = next((table.fields for table in tables if table.fields), ())
    wanted = replace(wanted, raw=_are_raw(tables, wanted), stamp=stamp, fields=fields)
    finds_label = labels != "unused" and _label_is_a_column(wanted, options)
    choices = [_choose(table, wanted, options, finds_label) for table in tables]
    schema = _agreed(tables, choices, remembered or LogSchema(), remarks)
    _check_times_suffice(schema, wanted, options, remarks)
    for table, choice in zip(tables, choices, strict=True):
        _check_choice(table, choice, options, remarks)
    return schema, choices


def _are_raw(tables: Sequence[Table], wanted: LogSchema) -> bool:
    raw = wants_lines(wanted) or any(table.is_raw for table in tables)
    for table in tables:
        if raw and not table.is_raw:
            raise InputError(f"{table.name} is {table.kind}, but raw lines of text are needed here")
    if raw and wanted.message:
        raise InputError(f"--message names a column, but {tables[0].name} is read as raw text")
    if wanted.keep and not (raw or wanted.message):
        raise InputError("--keep is for templates, so it needs raw text or --message")
    if raw and wanted.event and not wanted.raw:
        raise InputError(
            f"{tables[0].name} is raw text, so it has no column {listed(wanted.event)}"
        )
    return raw


def no_line_matches(name: str, schema: LogSchema) -> InputError:
    if schema.pattern is None:
        return InputError(f"{name} has no events")
    return InputError(f"{name}: --pattern {quoted(schema.pattern)} finds a case in no line")


def _label_is_a_column(wanted: LogSchema, options: Options) -> bool:
    if options.labels is not None or options.incidents is not None:
        return False
    others = wanted.outcome, wanted.slower_than, wanted.output, wanted.target, wanted.forecasts
    return bool(wanted.label) or not any(others)


def _choose(table: Table, wanted: LogSchema, options: Options, finds_label: bool) -> LogSchema:
    try:
        if table.frame.width:
            return choose_columns(
                table, wanted, options.settings, find_label=finds_label, modelled=options.modelled
            )
    except InputError as error:
        if options.skip_bad_rows or not table.faults:  # Otherwise they may be the cause.
            raise type(error)(with_shape_hint(str(error), table)) from None
    line, reason = min(table.faults, default=(1, "there are no events"))
    raise InputError(f"{table.place(line)}: {reason}")


def _agreed(
    tables: Sequence[Table], choices: Sequence[LogSchema], remembered: LogSchema, remarks: Remarks
) -> LogSchema:
    """One schema for all the files."""
    roles = ("case", "lifecycle", "time", "order", "label", "output", "group", "start")
    filled = {role: next(filter(None, (getattr(c, role) for c in choices)), None) for role in roles}
    schema = replace(choices[0], **{role: names for role, names in filled.items() if names})
    for table, choice in zip(tables, choices, strict=True):
        if choice.event != schema.event and not find_column(choice.event[0], schema.event):
            remarks.notes.append(f"event {listed(choice.event)} in {table.name}")
    return as_remembered(schema, remembered)


def _check_times_suffice(
    schema: LogSchema, wanted: LogSchema, options: Options, remarks: Remarks
) -> None:
    needs = list(schema.durations)
    needs += [name for name in ("incidents", "as_of") if getattr(options, name) is not None]
    if options.settings.get("recurring"):
        needs.append("recurring")
    if needs and not schema.time:
        how = "a group (?P<time>...) in --pattern" if schema.raw else "--time"
        is_remembered = needs[0] in schema.durations and needs[0] not in options.settings
        who = "the model" if is_remembered else flag(needs[0])
        raise InputError(f"{who} needs times, and none were found. Point to them with {how}")
    if options.incidents is not None and not (schema.cuts_streams or schema.within):
        raise InputError(
            "--incidents needs --window, --gap or --within, to say how far ahead to look"
        )
    if "lead" in options.settings and not schema.outcome and options.incidents is None:
        raise InputError("--lead needs --outcome or --incidents")
    if wanted.time and not schema.time and not wanted.file_order:
        remarks.warnings.append(
            f"the model was trained in order of {listed(wanted.time)}, but this data has no "
            "times. Its events are taken in file order"
        )


def _check_choice(table: Table, choice: LogSchema, options: Options, remarks: Remarks) -> None:
    """Warn of what the file has that would change its events or their order."""
    if not table.has_columns:
        return
    if choice.case not in table.frame.columns:  # It is in the message.
        choice = replace(choice, case=None)
    sample = sample_of(table.frame)
    used = [name for role in ROLES for name in choice.columns(role)]
    rest = [name for name in sample.columns if name not in used and not name.startswith("case:")]
    if not choice.file_order:
        remarks.warnings += _order_warnings(table, choice, sample, rest)
    remarks.warnings += _spreadsheet_warnings(choice, sample)
    for name in choice.event:
        if name not in (choice.message, WHOLE_FILE) and holds_json(sample[name]):
            remarks.warnings.append(f"column {quoted(name)} {FLATTEN}")
    if choice.outcome and not choice.lifecycle:
        remarks.warnings += [
            f"column {quoted(name)} holds stages such as start and complete, and --outcome counts "
            f"them all. Keep only the completed rows, or give --event {quoted(choice.event[0])} "
            f"--event {quoted(name)} and an outcome such as '{choice.outcome[0]}+complete'"
            for name in rest
            if holds_stages(
                table.frame, sample[name], choice.columns("case"), choice.event, surely=False
            )
        ]
    if choice.window and not (choice.case or choice.pattern):
        ids = [name for name in rest if name_key(name) in known_keys("case")]
        remarks.notes += [f"one stream (--case {quoted(name)} would split it)" for name in ids[:1]]
    _check_classifiers(table, choice, options, remarks)


def _order_warnings(
    table: Table, choice: LogSchema, sample: pl.DataFrame, rest: list[str]
) -> Iterator[str]:
    case = choice.columns("case")
    time = choice.time
    names = look_like_times(sample, rest, time)
    # One time for each case, such as when it was opened, leaves its events in file order.
    if case and time and not any(varies(rows, time, case) for rows in (sample, table.frame)):
        names += [n for n in look_like_times(sample, rest, ()) if varies(table.frame, [n], case)]
    if names:
        how = f"in order of {listed(time)} alone" if time else "in file order"
        yield (
            f"events are taken {how}, though {listed(dict.fromkeys(names), 3)} may hold times. "
            "Give --time with the right column, or with each part of the time, or give --no-time"
        )
    for name in unread_zones(sample, rest, time):
        yield (
            f"column {quoted(name)} is not used, so all times count as being in one zone. If they "
            "are local times, save them in UTC or with offsets such as +05:30"
        )
    if case and not choice.order:
        which, otherwise = ("events of equal time", "") if time else ("events", ", or --no-time")
        for name in unused_orders(table.frame, [sample[name] for name in rest], choice):
            yield (
                f"{which} are taken in file order, though column {quoted(name)} numbers them in "
                f"another. Give --order {quoted(name)}{otherwise}"
            )


def _spreadsheet_warnings(choice: LogSchema, sample: pl.DataFrame) -> Iterator[str]:
    for name in choice.time:
        if as_strings(sample[name]).str.contains(r"^\s*[1-9]([.,]\d{1,7})?[eE]\+\d\d\s*$").any():
            yield (
                f"the times in column {quoted(name)} seem to have been rounded by a spreadsheet, "
                "and those that are now equal are taken in file order. Export them in full"
            )
        if _is_half_converted(as_strings(sample[name])):
            yield (
                f"column {quoted(name)} mixes dates with text, as when a spreadsheet has swapped "
                "day and month wherever it could. If so, read the file that it was made from"
            )
    if choice.case and (rounded := _rounded_id(sample[choice.case])):
        yield (
            f"ids such as {quoted(rounded)} in column {quoted(choice.case)} seem to have been "
            "rounded by a spreadsheet, which merges different cases. Export them as text"
        )


def _check_classifiers(table: Table, choice: LogSchema, options: Options, remarks: Remarks) -> None:
    unused = {
        name: keys
        for name, keys in table.classifiers.items()
        if not {*choice.event} <= {*keys} <= {*choice.event, "lifecycle:transition"}
    }
    is_news = len(unused) == len(table.classifiers) and "event" not in options.settings
    for name, keys in unused.items():
        how = " ".join(f"--event {quoted(key)}" for key in keys)
        said = remarks.warnings if is_news else remarks.notes
        said.append(f"the file's classifier {quoted(name)} is not used ({how} would be)")


def _is_half_converted(dates: pl.Series) -> bool:
    """Whether only dates early in a month became real ones, and the others stayed as text."""
    days = dates.str.extract(r"^[0-9]{4}-[0-9]{2}-([0-9]{2})").drop_nulls()
    is_early = len(days) > 0 and (days <= "12").all()
    return is_early and dates.str.contains(r"^([0-9]{1,2}[./-])?(1[3-9]|[23][0-9])[./-]").any()


def _rounded_id(ids: pl.Series) -> str | None:
    """A spreadsheet keeps 15 digits of a number, and saves a long one as 4.50012E+15."""
    if ids.dtype.is_nested():
        return None
    text = as_strings(ids).drop_nulls().unique(maintain_order=True)
    found = text.filter(text.str.contains(r"^\s*[1-9](?:[.,]\d+)?[eE]\+\d\d\s*$"))
    long = text.filter(text.str.contains(r"^[1-9]\d{15,}$"))
    is_cut = ids.dtype.is_float() or (len(long) > 2 and long.str.contains(r"^\d{15}0+$").all())
    return next(iter(found if len(found) or not is_cut else long), None)
