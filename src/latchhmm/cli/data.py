"""The flags that say how to read data, shared by every command that reads some."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from latchhmm.cli.terminal import note
from latchhmm.errors import InputError
from latchhmm.flags import FLAGS, GROUPS
from latchhmm.words import flag

if TYPE_CHECKING:
    from latchhmm.reading.log import EventLog
    from latchhmm.reading.options import LabelUse, Options

_ACTIONS: dict[str, Any] = {
    "names": "append",
    "several": "append",
    "switch": "store_true",
    "yes or no": argparse.BooleanOptionalAction,
}


def add_data_options(parser: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    """Add the reading flags, or `only` some. The command adds `data`, a list of paths, itself."""
    for title, flags in GROUPS.items():
        group = parser.add_argument_group(title)
        for name, kind, value, text in flags:
            if only and flag(name).removeprefix("--") not in only:
                continue
            how: dict[str, Any] = {"action": _ACTIONS.get(kind, "store"), "default": None}
            if value:
                how["metavar"] = value
            group.add_argument(flag(name), dest=f"read_{name}", help=text, **how)
            if name == "time":
                group.add_argument("--no-time", action="store_true", help="keep the file's order")


def load_log(
    args: argparse.Namespace,
    reading: dict[str, Any] | None = None,
    *,
    labels: "LabelUse",
    may_forecast: bool = True,
) -> "EventLog":
    """Read `args.data`, as a model's `reading` says unless a flag says otherwise.

    With labels "unused", every case is kept and none is labelled. Otherwise a log that has
    labels loses the cases that have none, such as those still running.
    """
    from latchhmm.reading.schema import LogSchema
    from latchhmm.reading.whole_file import raise_warnings, read_log

    remembered = None if reading is None else LogSchema.from_json(reading)
    options = data_options(args)
    is_of_sequences = remembered is None and "model" in args  # which are whole
    if is_of_sequences or not may_forecast:
        options = replace(options, may_forecast=False)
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

    given = {name: getattr(args, f"read_{name}", None) for name in FLAGS}
    if args.no_time and given["time"]:
        raise InputError("--time and --no-time contradict each other")
    if args.no_time:
        given["time"] = False
    options = replace(Options.of(**given), modelled=getattr(args, "modelled", ()))
    if expressions := getattr(args, "expressions", None):  # set by a command that takes rules
        from latchhmm.latches.expressions.parsing import needs

        columns, uses_time = needs(expressions)
        added = tuple(name for name in columns if name not in options.use)
        use = *options.use, *added
        options = replace(options, use=use, for_rules=added, rules_use_time=uses_time)
    return options
