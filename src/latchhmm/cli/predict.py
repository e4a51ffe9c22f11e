"""Predict the outcome of each case, as CSV."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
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
    import polars as pl

    from latchhmm.forecast.explain.reasons import Reasons
    from latchhmm.model_file import Saved
    from latchhmm.reading.log import EventLog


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
    if saved.is_detector:
        from latchhmm.cli import discover_model

        return discover_model.predict(args, saved)
    reasons = _reasons(args, saved) if args.reasons else None
    if saved.has_steps:
        from latchhmm.cli import steps

        return steps.predict(args, saved)
    if not is_streamed(args):
        return _in_memory(args, saved, reasons)
    from latchhmm.forecast.answers import answers
    from latchhmm.forecast.shards.predicting import in_file_order

    with ExitStack() as stack:
        with progress_bar() as progress:  # It must be gone before results reach a terminal.
            folder = stack.enter_context(open_data(args, saved.reading, "unused", progress))
            warn_of_unseen(saved, folder.store.symbols)
            _warn_of_emptied(saved, folder.sample())
            batches = in_file_order(folder, partial(answers, saved.rule_model, reasons=reasons))
        _write(args, saved, batches)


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


def _warn_of_emptied(saved: "Saved", log: "EventLog") -> None:
    from latchhmm.forecast.answers import emptied_columns

    for message in emptied_columns(saved.rule_model, saved.evidence, log):
        warnings.warn(message, LatchWarning, stacklevel=2)


def _reasons(args: argparse.Namespace, saved: "Saved") -> "Reasons":
    from latchhmm.forecast.explain.reasons import Reasons

    if saved.has_steps:
        raise InputError("--reasons needs a model with one answer for each case, not one a step")
    return Reasons(saved.rule_model, load_names(args), saved.evidence)


def _in_memory(args: argparse.Namespace, saved: "Saved", reasons: "Reasons | None") -> None:
    from latchhmm.forecast.answers import answers
    from latchhmm.workers import Workers

    log = load_log(args, saved.reading, labels="unused")
    warn_of_unseen(saved, log.coded.symbols)
    _warn_of_emptied(saved, log)
    with Workers(args.jobs) as workers:
        found = answers(saved.rule_model, log, reasons, workers)
    _write(args, saved, iter([found]))


def _write(args: argparse.Namespace, saved: "Saved", batches: Iterator["pl.DataFrame"]) -> None:
    import numpy as np

    is_number, first = saved.model.output.is_number, next(batches)
    classes = np.array([str(label) for label in saved.model.output_symbols], object)
    header = ["case", "prediction"]
    if not is_number:
        header += [f"p_{name}" for name in classes]
    texts = first.drop("case", "answer").columns

    def columns(batch: "pl.DataFrame") -> list[Any]:
        found = batch["answer"].to_numpy()
        likeliest = [] if is_number else [classes[found.argmax(axis=1)]]
        rest = (batch[name].to_list() for name in texts)
        return [batch["case"].to_list(), *likeliest, *found.T, *rest]

    write_batches(args.out, header + texts, map(columns, chain([first], batches)))
