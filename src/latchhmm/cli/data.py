"""The flags that say how to read data, shared by every command that reads some."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from latchhmm.cli.terminal import note
from latchhmm.errors import InputError

if TYPE_CHECKING:
    from latchhmm.reading.log import EventLog
    from latchhmm.reading.options import Options

# Group, then for each flag its name, its value if it takes one, whether it repeats, and its help.
_FLAGS: dict[str, list[tuple[str, str | None, bool, str]]] = {
    "columns (worked out from their names unless given)": [
        ("case", "COLUMN", False, "the id that groups events into cases"),
        ("event", "COLUMN", True, "what happened; repeat to cross several columns"),
        ("time", "COLUMN", True, "when; repeat it for a time that is in several columns"),
        ("order", "COLUMN", False, "breaks ties between equal times"),
        (
            "time-format",
            "STYLE",
            False,
            "day-first, month-first, year-first, seconds, milliseconds, microseconds, "
            "nanoseconds, spreadsheet, one-day, or a pattern such as '%%d.%%m.%%Y %%H:%%M'",
        ),
        ("attribute", "COLUMN", True, "feed a case's attribute in as its first event"),
        (
            "bins",
            "[COLUMN=]N",
            True,
            "cut a column of numbers into N bins of equal width, or of equal count with N:quantile",
        ),
        ("ignore", "EVENT", True, "drop this event"),
    ],
    "labels": [
        ("label", "COLUMN", False, "the column with each case's label"),
        ("labels", "FILE", False, "a second file, with a case and a label on each row"),
        ("outcome", "EVENT", True, "forecast whether this event comes"),
        ("end", "EVENT", True, "an ordinary ending; a case with no ending is still running"),
        ("slower-than", "DURATION", False, "label cases slow or fast, such as 5d"),
        ("output", "COLUMN", False, "the column with an output for each step"),
        ("target", "COLUMN", False, "the column with a number to predict for each case"),
        ("remaining-time", None, False, "predict the time until the case's --end or last event"),
    ],
    "when a case is judged, and on what": [
        ("within", "DURATION", False, "does the outcome come within this long, such as 7d?"),
        ("at-step", "N", False, "judge each case once, after its first N events"),
        ("at-age", "DURATION", False, "judge each case once, this long after its first event"),
        ("at-event", "EVENT", False, "judge each case once, when this event first occurs"),
        ("use", "COLUMN", True, "rules may test this column; the time column allows tests of time"),
        ("use-all", None, False, "rules may test time, and every column that holds values"),
    ],
    "raw text and streams (on raw text, an EVENT is a regular expression)": [
        ("pattern", "REGEX", False, "finds the case id in a raw line"),
        ("message", "COLUMN", False, "make the events from the templates of this column's text"),
        ("keep", "REGEX", True, "leave what this matches unmasked in templates"),
        ("window", "DURATION", False, "how far back to look in a stream, such as 1h"),
        ("gap", "DURATION", False, "start a new case after a longer silence, such as 10m"),
        ("lead", "DURATION", False, "leave out the moments this close to an outcome, such as 5m"),
        ("incidents", "FILE", False, "the times of the outcomes, one a line"),
    ],
    "the file (worked out from its content unless given)": [
        (
            "input-format",
            "FORMAT",
            False,
            "csv, jsonl, xes, parquet, xlsx, sequences, abbadingo or raw",
        ),
        ("separator", "CHARACTER", False, "between fields, such as ';' or tab"),
        ("encoding", "NAME", False, "such as cp1251 or shift_jis"),
        ("sheet", "NAME", False, "the sheet of a workbook"),
    ],
}


def add_data_options(parser: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    """Add the reading flags, or `only` some. The command adds `data`, a list of paths, itself."""
    groups = [parser.add_argument_group(title) for title in _FLAGS]
    for group, flags in zip(groups, _FLAGS.values(), strict=True):
        for name, value, repeats, text in flags:
            if only and name not in only:
                continue
            how: dict[str, Any] = {"action": "store_true", "default": None}
            if value is not None:
                how = {"action": "append" if repeats else "store", "metavar": value}
            group.add_argument(f"--{name}", dest=_destination(name), help=text, **how)
    groups[0].add_argument("--no-time", action="store_true", help="keep the order of the file")
    if not only:
        groups[-1].add_argument(
            "--skip-bad-rows", action="store_true", help="skip and count rows that cannot be read"
        )


def load_log(
    args: argparse.Namespace,
    reading: dict[str, Any] | None = None,
    *,
    labels: Literal["required", "optional", "unused"],
) -> "EventLog":
    """Read `args.data`, as a model's `reading` says unless a flag says otherwise.

    With labels "unused", every case is kept and none is labelled. Otherwise a log that has
    labels loses the cases that have none, such as those still running.
    """
    from latchhmm.reading.schema import LogSchema
    from latchhmm.reading.whole_file import raise_warnings, read_log

    remembered = None if reading is None else LogSchema.from_json(reading)
    options = data_options(args)
    if remembered is None and "model" in args:  # It was fitted on sequences, which are whole.
        options = replace(options, whole_case=True)
    log = read_log(args.data, options, remembered, labels=labels)
    note(log.summary)
    raise_warnings(log)
    if labels == "required" and log.labels is None and log.coded_outputs is None:
        raise InputError(
            "the log has no labels. Say what to learn with --label COLUMN, --labels FILE, "
            "--outcome EVENT, --slower-than DURATION, --incidents FILE, --target COLUMN, "
            "--remaining-time or --output COLUMN"
        )
    return log


def data_options(args: argparse.Namespace) -> "Options":
    """The reading flags that were given, checked."""
    from latchhmm.reading.options import Options

    names = [name for flags in _FLAGS.values() for name, *_ in flags]
    given = {name.replace("-", "_"): getattr(args, _destination(name), None) for name in names}
    if args.no_time and given["time"]:
        raise InputError("--time and --no-time contradict each other")
    if args.no_time:
        given["time"] = False
    given |= {name: getattr(args, name, False) for name in ("skip_bad_rows", "whole_case")}
    return Options.of(**given)


def _destination(name: str) -> str:
    return f"read_{name.replace('-', '_')}"
