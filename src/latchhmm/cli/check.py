"""Test your own rules on a log, as findings are tested."""

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.folders import check_outputs
from latchhmm.cli.terminal import note, show
from latchhmm.errors import InputError

if TYPE_CHECKING:
    from latchhmm.forecast.check import Checked
    from latchhmm.reading.log import EventLog


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="a log with labels or outcomes")
    parser.add_argument(
        "--rule",
        action="append",
        default=[],
        metavar="EXPRESSION",
        help="such as 'count(\"Retry\") >= 3'; may be given again",
    )
    parser.add_argument("--rules", metavar="FILE", help="a file with a rule on each line")
    parser.add_argument(
        "--positive", action="append", metavar="CLASS", help="the class that rules speak of"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--cases", metavar="FILE", help="list each rule's cases, and when it first held, as CSV"
    )
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [args.cases], [args.rules])

    from latchhmm.forecast.check import check
    from latchhmm.latches.expressions.syntax import expressions_of, read_rules

    expressions = expressions_of(args.rule) + (read_rules(args.rules) if args.rules else [])
    if not expressions:
        raise InputError("there is no rule to check: give --rule EXPRESSION or --rules FILE")
    args.expressions = expressions  # so that the columns and times that they test are read
    log = load_log(args, labels="required")
    checked = check(log, expressions, args.positive)
    show(json.dumps(checked.to_json(), indent=2) if args.json else str(checked))
    if args.cases:
        write_batches(args.cases, ["rule", "case", "step", "time", "label"], _rows(checked, log))
        note(f"listed the cases in {args.cases}")


def _rows(checked: "Checked", log: "EventLog") -> Iterator[list[Any]]:
    for index in range(len(checked)):
        case, step, seconds, label = checked.onsets(index)
        times = [None] * len(case) if seconds is None else list(map(log.time_text, seconds))
        yield [[index + 1] * len(case), case, step, times, label]
