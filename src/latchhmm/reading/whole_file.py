"""`read_events`: sources become tables, tables become rows, and rows become a log."""

import datetime
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from latchhmm.errors import InputError, LatchWarning
from latchhmm.reading.assembling.assembly import assemble, export_of, ordered
from latchhmm.reading.assembling.checks import log_warnings
from latchhmm.reading.assembling.summary import summarise
from latchhmm.reading.decoding.naming import check_names_occur
from latchhmm.reading.decoding.plan import check_process, no_line_matches, plan_reading
from latchhmm.reading.decoding.rows import read_rows
from latchhmm.reading.decoding.stack import Stack
from latchhmm.reading.decoding.value_columns import choose_values
from latchhmm.reading.decoding.values import id_texts
from latchhmm.reading.formats.detect import read_table
from latchhmm.reading.formats.source import check_sources
from latchhmm.reading.log import EventLog
from latchhmm.reading.options import LabelUse, Options
from latchhmm.reading.question.settling import settle
from latchhmm.reading.schema import LogSchema
from latchhmm.words import Remarks, Tally, added_up

Names: TypeAlias = str | Sequence[str]
Duration: TypeAlias = str | float | datetime.timedelta


def read_events(
    source: Any,
    case: str | None = None,
    event: Names | None = None,
    time: Names | Literal[False] | None = None,
    label: str | None = None,
    *,
    like: Any = None,
    labels: Any = None,
    outcome: Names | None = None,
    end: Names | None = None,
    slower_than: Duration | None = None,
    target: str | None = None,
    remaining_time: bool = False,
    within: Duration | None = None,
    at_step: int | None = None,
    at_age: Duration | None = None,
    at_event: str | None = None,
    use: Names | None = None,
    use_all: bool = False,
    exclude: Names | None = None,
    as_of: Any = None,
    recurring: bool | None = None,
    group: str | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    output: str | None = None,
    ignore: Names | None = None,
    attribute: Names | None = None,
    bins: int | str | Mapping[str, int | str] | None = None,
    pattern: str | None = None,
    message: str | None = None,
    keep: Names | None = None,
    order: str | None = None,
    window: Duration | None = None,
    gap: Duration | None = None,
    lead: Duration | None = None,
    incidents: Any = None,
    time_format: str | None = None,
    input_format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
) -> EventLog:
    """Read an event log. Whatever is None is worked out, or refused if that is ambiguous.

    Each keyword is the command line's flag of the same name. A duration is text such as "5d",
    a timedelta, or seconds.

    Parameters
    ----------
    source : a path, an open file, a pandas or polars frame, or a list of them.
    case, event, time, label : columns. Several `event` columns are crossed into tuples, several
        `time` columns are the parts of one time, and `time=False` keeps the file's order.
    like : an EventLog, or a model saved by `latchhmm fit`, whose settings apply where none is
        given. Every case is then kept, and one whose label is not known has the label None.
    labels : a file, frame or dict with a label for each case.
    outcome : events to forecast. A case is cut just before the first of them.
    end : ordinary endings. A case with no ending is still running.
    slower_than : label each case "slow" or "fast" by its duration.
    target : the column with a number to predict for each case.
    remaining_time : predict the seconds until a case's `end`, or else its last event.
    within : the horizon of a forecast: does the outcome come within this long? By default, the
        time within which nearly all outcomes come.
    at_step, at_age, at_event : judge each case once, at that point.
    use, use_all : columns that rules may test. The time column allows tests of time.
    exclude : columns that `use_all` leaves out.
    as_of : when the export was taken; by default the log's end.
    recurring : whether a case goes on after its outcome; by default, if most that have it have
        it again.
    group : cases that share this column's value are held out together, and count as one unit.
    timezone : the zone of hours, weekdays and times that name none.
    decimal : the decimal mark, "," or ".".
    output : the column with an output at each step.
    ignore : events to drop.
    attribute : columns whose value becomes a case's first event.
    bins : cut columns of numbers into bins, as in {"amount": 10} or {"amount": "10:quantile"}.
    pattern : read raw text, and find the case id with this regular expression. `outcome`,
        `end` and `ignore` are then regular expressions too.
    message : a column of free text, whose templates are the events.
    keep : regular expressions for what templates leave unmasked.
    order : the column that breaks ties between equal times.
    window, gap : how far back to look in a stream, and the silence that starts it afresh.
    lead : leave out the moments this close before an outcome.
    incidents : a file or list of the times of outcomes.
    time_format : "day-first", "month-first", a unit such as "milliseconds", or a strptime pattern.
    input_format, separator, encoding, sheet : override what the content suggests.
    skip_bad_rows : skip and count rows with no case, event or readable time.

    Raises InputError for data that cannot be read, and warns with LatchWarning.
    """
    given = {name: value for name, value in locals().items() if name not in ("source", "like")}
    sources = list(source) if isinstance(source, list | tuple) else [source]
    remembered = None if like is None else _schema_of(like)
    log = read_log(
        sources, Options.of(**given), remembered, labels="optional" if like is None else "partial"
    )
    raise_warnings(log)
    return log


def raise_warnings(log: EventLog) -> None:
    for message in log.warnings:
        warnings.warn(message, LatchWarning, stacklevel=3)


def read_log(
    sources: Sequence[Any], options: Options, remembered: LogSchema | None, *, labels: LabelUse
) -> EventLog:
    check_process()
    check_sources(sources)
    wanted = options.over(remembered or LogSchema())
    tables = [read_table(source, options, wanted) for source in sources]
    remarks = Remarks()
    schema, choices = plan_reading(tables, options, remembered, labels, remarks)
    stack = Stack(tables, choices)
    for table in tables:
        remarks.add(table.remarks)
    if (schema.raw or schema.pattern) and not stack.n_rows:
        raise no_line_matches(tables[0].name, schema)
    rows = read_rows(stack, choose_values(stack, schema, options, remarks), options, remarks)
    stack.settle(options.skip_bad_rows, remarks)
    check_names_occur(rows.schema, options, rows.known, remarks)
    if n_shared := stack.count_shared(rows.case):
        remarks.notes.append(Tally(n_shared, "case", "spread over several files"))
    whole = ordered(rows, options, remarks)
    schema, period = settle(
        export_of(rows, whole), rows.schema, options, remembered is None, remarks
    )
    log = assemble(replace(rows, schema=schema), whole, period, options, labels, remarks)
    log = replace(log, id_texts=id_texts(stack, schema))
    summary = summarise(log, tables, rows.times, remarks)
    return replace(log, summary=summary, warnings=added_up([*remarks.warnings, *log_warnings(log)]))


def _schema_of(like: Any) -> LogSchema:
    if isinstance(like, EventLog):
        return like.schema
    if not hasattr(like, "reading_"):
        raise InputError(f"like must be an EventLog or a fitted model, not {type(like).__name__}")
    if like.reading_ is None:
        raise InputError(
            "this model was fitted on sequences, so it does not know how its log was read. "
            "Give like=the_training_log, or the same options again"
        )
    return LogSchema.from_json(like.reading_)
