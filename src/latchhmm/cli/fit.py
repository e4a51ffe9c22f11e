"""Learn a model from a log, print its rules and its quality, and save it."""

import argparse
from typing import TYPE_CHECKING, Any

from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.figures import fit_text
from latchhmm.cli.folders import (
    add_data_argument,
    add_work_options,
    check_outputs,
    is_streamed,
    open_data,
)
from latchhmm.cli.model_options import add_model_options, make_estimator
from latchhmm.cli.terminal import note, progress_bar, show

if TYPE_CHECKING:
    from latchhmm.reading.log import EventLog


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    parser.add_argument("-o", dest="out", metavar="MODEL", required=True, help="where to save it")
    parser.add_argument("--report", metavar="FILE", help="also write the report, as HTML")
    parser.add_argument(
        "--split",
        choices=("random", "time"),
        default="random",
        help="measure on a random fifth of the cases (default), or on the latest",
    )
    add_names_option(parser)
    add_model_options(parser)
    add_work_options(parser).add_argument(
        "--checkpoint",
        nargs="?",
        const="",
        metavar="FOLDER",
        help="stream the data, and keep the work here (default: MODEL.checkpoint) so that the "
        "same command goes on after it is killed",
    )
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [args.out, args.report], [args.names])
    names = load_names(args)
    estimator, log = (_streamed if is_streamed(args) else _in_memory)(args)
    show(str(estimator.rules(names=names)))
    show(fit_text(estimator.model_, estimator.evidence_, args.split))
    note(f"saved the model as {args.out}")
    if args.report and log is not None:
        from latchhmm.report.page import write_report

        write_report(args.report, estimator.model_, estimator.evidence_, log, names=names)
        note(f"wrote the report to {args.report}")


def _in_memory(args: argparse.Namespace) -> tuple[Any, "EventLog"]:
    estimator = make_estimator(args)
    from latchhmm.estimators.fitting import fit_log

    log = load_log(args, labels="required")
    with progress_bar() as progress:
        fit_log(estimator, log, args.split, progress)
    estimator.save(args.out)
    return estimator, log


def _streamed(args: argparse.Namespace) -> tuple[Any, "EventLog | None"]:
    estimator = make_estimator(args)
    from latchhmm.estimators.folder_fit import fit_stored

    checkpoint = f"{args.out}.checkpoint" if args.checkpoint == "" else args.checkpoint
    with (
        progress_bar() as progress,
        open_data(args, None, "required", progress, checkpoint) as data,
    ):
        report_cases = fit_stored(estimator, data, args.split)
        estimator.save(args.out)  # before the checkpoint goes
        return estimator, report_cases() if args.report else None
