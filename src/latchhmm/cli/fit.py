"""Learn a model from a log, print its rules and its quality, and save it."""

import argparse
import json
from typing import TYPE_CHECKING

from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.figures import fit_json, fit_text
from latchhmm.cli.folders import (
    add_data_argument,
    add_work_options,
    check_outputs,
    is_streamed,
    open_data,
)
from latchhmm.cli.model_options import add_model_options, model_settings
from latchhmm.cli.terminal import note, progress_bar, show
from latchhmm.errors import warn
from latchhmm.words import listed

if TYPE_CHECKING:
    from latchhmm.forecast.fit_settings import FitSettings
    from latchhmm.forecast.fitting import Fitted
    from latchhmm.model_file import Saved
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
    parser.add_argument("--json", action="store_true", help="print the held-out figures as JSON")
    parser.add_argument("--all", action="store_true", help="print every rule, not only findings")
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
    if is_streamed(args):
        saved, log = _streamed(args)
    elif args.read_output is None:
        saved, log = _in_memory(args)
    else:
        from latchhmm.cli import steps

        return steps.fit(args, names)
    show_fit(args, saved, log, names)


def show_fit(
    args: argparse.Namespace, saved: "Saved", log: "EventLog | None", names: dict[str, str] | None
) -> None:
    if args.json:
        show(json.dumps(fit_json(saved.model, saved.evidence), indent=2))
    else:
        show(model_text(saved, names, args.split, args.all))
    note(f"saved the model as {args.out}")
    if args.report and log is not None:
        from latchhmm.report.page import write_report

        write_report(args.report, saved.model, saved.evidence, log, names=names)
        note(f"wrote the report to {args.report}")


def model_text(
    saved: "Saved",
    names: dict[str, str] | None = None,
    split: str = "random",
    is_whole: bool = False,
) -> str:
    """The question, the findings and the figures."""
    from latchhmm.estimators.hmms.states import states_of
    from latchhmm.forecast.explain.explainer import Explainer
    from latchhmm.forecast.explain.rules import Rules

    explainer = Explainer(saved.model, saved.evidence, names)
    rules = states_of(saved.model, saved.evidence, names) or Rules(explainer)
    paragraphs = [
        explainer.evidence.question.sentence,
        rules.text(None) if is_whole else rules.text(),
        fit_text(saved.model, saved.evidence, split),
    ]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _in_memory(args: argparse.Namespace) -> tuple["Saved", "EventLog"]:
    from latchhmm.forecast.fit_settings import FitSettings
    from latchhmm.forecast.fitting import fit_log

    given = FitSettings(**model_settings(args))
    args.expressions = given.expressions
    log = load_log(args, labels="required")
    _name_unused(log)
    with progress_bar() as progress:
        fitted = fit_log(given, log, args.split, progress)
    return _save(args.out, fitted, given), log


def _streamed(args: argparse.Namespace) -> tuple["Saved", "EventLog | None"]:
    from latchhmm.forecast.fit_settings import FitSettings
    from latchhmm.forecast.shards.folder_fitting import fit_stored

    given = FitSettings(**model_settings(args))
    args.expressions = given.expressions
    checkpoint = f"{args.out}.checkpoint" if args.checkpoint == "" else args.checkpoint
    with (
        progress_bar() as progress,
        open_data(args, None, "required", progress, checkpoint) as data,
    ):
        fitted, report_cases = fit_stored(given, data, args.split)
        saved = _save(args.out, fitted, given)  # before the checkpoint goes
        return saved, report_cases() if args.report else None


def _save(path: str, fitted: "Fitted", given: "FitSettings") -> "Saved":
    from latchhmm import model_file

    for message in fitted.warnings:
        warn(message)
    model_file.write(path, saved := fitted.saved(given))
    return saved


def _name_unused(log: "EventLog") -> None:
    from latchhmm.reading.decoding.value_columns import NOT_ASKED

    if unasked := [name for name, why in log.unused.items() if why == NOT_ASKED]:
        note(f"not used: {listed(unasked, 8)}. Rules may test them with --use COLUMN or --use-all")
