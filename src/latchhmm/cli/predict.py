"""Predict the outcome of each case, as CSV."""

import argparse
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import starmap
from typing import TYPE_CHECKING, Any

from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import add_data_options, load_log
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.folders import (
    add_data_argument,
    add_work_options,
    check_outputs,
    is_streamed,
    open_data,
)
from latchhmm.cli.terminal import progress_bar
from latchhmm.errors import InputError, LatchWarning

if TYPE_CHECKING:
    import numpy as np

    from latchhmm.forecast.explain.reasons import Reasons
    from latchhmm.model_file import Saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    add_data_argument(parser)
    parser.add_argument(
        "-o", dest="out", metavar="FILE", help="where to write (default: standard output)"
    )
    parser.add_argument(
        "--reasons", action="store_true", help="add a column with each case's strongest rules"
    )
    add_names_option(parser)
    add_work_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [None if args.out == "-" else args.out], [args.model])
    saved = read_model(args)
    reasons = _reasons(args, saved) if args.reasons else None
    if saved.has_steps:
        from latchhmm.cli import steps

        return steps.predict(args, saved)
    if not is_streamed(args):
        return _in_memory(args, saved, reasons)
    from latchhmm.estimators.folder import predictions

    with ExitStack() as stack:
        with progress_bar() as progress:  # It must be gone before results reach a terminal.
            folder = stack.enter_context(open_data(args, saved.reading, "unused", progress))
            warn_of_unseen(saved, folder.store.symbols)
            batches = predictions(saved.rule_model, folder, reasons)
        _write(args, saved, (([cases], found, why) for cases, found, why in batches))


def read_model(args: argparse.Namespace) -> "Saved":
    """Without its estimator, which would cost the time of importing scikit-learn."""
    from latchhmm import model_file

    saved = model_file.read(args.model)
    if is_streamed(args) and saved.has_steps:
        raise InputError(
            "a model with an output at every step cannot stream its data. Name the files rather "
            "than their folder, to read them in memory"
        )
    return saved


def warn_of_unseen(saved: "Saved", symbols: Sequence[Any]) -> None:
    from latchhmm.forecast.scoring import unseen_warning

    if message := unseen_warning(saved.model, symbols):
        warnings.warn(message, LatchWarning, stacklevel=2)


def _reasons(args: argparse.Namespace, saved: "Saved") -> "Reasons":
    from latchhmm.forecast.explain.reasons import Reasons

    if saved.has_steps:
        raise InputError("--reasons needs a model with one answer for each case, not one a step")
    return Reasons(saved.rule_model, load_names(args), saved.evidence)


def _in_memory(args: argparse.Namespace, saved: "Saved", reasons: "Reasons | None") -> None:

    from latchhmm.forecast.scoring import moments_of
    from latchhmm.latches.prediction import predict
    from latchhmm.workers import Workers

    log = load_log(args, saved.reading, labels="unused")
    warn_of_unseen(saved, log.coded.symbols)
    moments = moments_of(saved.rule_model, log)
    with Workers(args.jobs) as workers:
        found = predict(saved.rule_model, moments, workers)
    _write(args, saved, [([log.cases], found, reasons.at(moments) if reasons else [])])


def _write(
    args: argparse.Namespace,
    saved: "Saved",
    batches: Iterable[tuple[list[Any], "np.ndarray", list[str]]],
) -> None:
    """A batch has the columns that name its rows, their answers, and any reasons."""
    import numpy as np

    is_number = saved.estimator == "LatchRegressor"
    classes = np.array([str(label) for label in saved.model.output_symbols], object)
    header = ["case", "prediction"]
    header += [f"p_{name}" for name in classes if not is_number] + ["reason"] * args.reasons

    def columns(keys: list[Any], found: np.ndarray, why: list[str]) -> list[Any]:
        likeliest = [] if is_number else [classes[found.argmax(axis=1)]]
        return [*keys, *likeliest, *found.T, *[why] * args.reasons]

    write_batches(args.out, header, starmap(columns, batches))
