"""Learn from a built-in synthetic log, print the rules, and write a report."""

import argparse
import os

from latchhmm.atomic import check_writable, replacing
from latchhmm.cli.terminal import note, progress_bar, show
from latchhmm.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        dest="report",
        metavar="FILE",
        default="latchhmm-demo.html",
        help="where to write the report (default: %(default)s)",
    )
    parser.add_argument("--save-log", metavar="FILE", help="also write the log, as CSV")
    parser.add_argument("--seed", type=int, default=0, help="another seed makes another log")


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}")
    for path in filter(None, [args.report, args.save_log]):
        check_writable(path)
    if args.save_log and os.path.realpath(args.save_log) == os.path.realpath(args.report):
        raise InputError("-o and --save-log name the same file")

    from latchhmm.cli.demo_log import OUTCOME, demo_log
    from latchhmm.cli.fit import model_text
    from latchhmm.forecast.fit_settings import FitSettings
    from latchhmm.forecast.fitting import fit_log
    from latchhmm.reading.whole_file import read_events
    from latchhmm.report.page import write_report

    frame = demo_log(seed=args.seed)
    if args.save_log:
        with replacing(args.save_log) as stream:
            frame.write_csv(stream)
    log = read_events(frame, case="account", outcome=OUTCOME, use=["timestamp", "amount"])
    show(f"A synthetic bank log: {len(log):,} accounts, {len(frame):,} events.")
    given = FitSettings(random_state=args.seed)
    with progress_bar() as progress:
        saved = fit_log(given, log, progress=progress).saved(given)
    show(model_text(saved))
    log.warnings.append("This log is synthetic: latchhmm demo made it up, with two rules planted.")
    write_report(args.report, saved.model, saved.evidence, log)
    note(f"wrote the report to {args.report}")
