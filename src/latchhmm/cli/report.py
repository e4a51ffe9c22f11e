"""Write one self-contained HTML page on a model and a log."""

import argparse

from latchhmm.cli.data import add_data_options
from latchhmm.cli.evaluate import load_to_compare
from latchhmm.cli.explain import add_names_option, load_names, spelled_as_in
from latchhmm.cli.folders import check_outputs
from latchhmm.cli.terminal import note
from latchhmm.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    parser.add_argument(
        "data", nargs="+", metavar="DATA", help="the log that it learnt from, or a new one"
    )
    parser.add_argument("-o", dest="report", metavar="FILE", required=True, help="the page")
    add_names_option(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [args.report], [args.model, args.names])

    from latchhmm import model_file
    from latchhmm.hmm.regression import has_regressions
    from latchhmm.report.page import write_report

    saved, names = model_file.read(args.model), load_names(args)
    if saved.is_detector:
        from latchhmm.cli import discover_model

        return discover_model.report(args, saved)
    if has_regressions(saved.model):
        raise InputError("a model with emissions or covariates has no report: use explain")
    log = spelled_as_in(saved.model, load_to_compare(args, saved))
    write_report(args.report, saved.model, saved.evidence, log, names)
    note(f"wrote the report to {args.report}")
