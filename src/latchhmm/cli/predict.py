"""Predict the outcome of each case, as CSV."""

import argparse
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from latchhmm.cli.csv_output import write_batches
from latchhmm.cli.data import add_data_options, load_log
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

    from latchhmm.model.file import Saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit wrote")
    add_data_argument(parser)
    parser.add_argument(
        "-o", dest="out", metavar="FILE", help="where to write (default: standard output)"
    )
    add_work_options(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs(args, [None if args.out == "-" else args.out], [args.model])
    saved = read_model(args)
    if not is_streamed(args):
        return _in_memory(args, saved)
    from latchhmm.estimators.folder import predictions

    with ExitStack() as stack:
        with progress_bar() as progress:  # It must be gone before results reach a terminal.
            folder = stack.enter_context(open_data(args, saved.reading, "unused", progress))
            warn_of_unseen(saved, folder.store.symbols)
            batches = predictions(saved.model, folder)
        _write(args.out, saved, ["case"], (([cases], found) for cases, found in batches))


def read_model(args: argparse.Namespace) -> "Saved":
    """Without its estimator, which would cost the time of importing scikit-learn."""
    from latchhmm.model import file

    saved = file.read(args.model)
    if is_streamed(args) and predicts_steps(saved):
        raise InputError(
            "a model with an output at every step cannot stream its data. Name the files rather "
            "than their folder, to read them in memory"
        )
    return saved


def predicts_steps(saved: "Saved") -> bool:
    return saved.estimator != "LatchClassifier"


def warn_of_unseen(saved: "Saved", symbols: Sequence[Any]) -> None:
    from latchhmm.estimators.scoring import unseen_warning

    if message := unseen_warning(saved.model, symbols):
        warnings.warn(message, LatchWarning, stacklevel=2)


def _in_memory(args: argparse.Namespace, saved: "Saved") -> None:
    import numpy as np

    from latchhmm.estimators.scoring import probabilities
    from latchhmm.inference.workers import Workers

    log, every_step = load_log(args, saved.reading, labels="unused"), predicts_steps(saved)
    warn_of_unseen(saved, log.coded.symbols)
    with Workers(args.jobs) as workers:
        found = probabilities(saved.model, log.coded, every_step=every_step, workers=workers)
    if not every_step:
        return _write(args.out, saved, ["case"], [([log.cases], found)])
    case = np.repeat(np.arange(len(log)), log.coded.lengths)
    keys = [np.array(log.cases, object)[case], np.arange(len(case)) - log.coded.offsets[case] + 1]
    _write(args.out, saved, ["case", "step"], [(keys, found)])


def _write(
    path: str | None,
    saved: "Saved",
    key_names: list[str],
    batches: Iterable[tuple[list[Any], "np.ndarray"]],
) -> None:
    import numpy as np

    classes = np.array([str(label) for label in saved.model.output_symbols], object)
    header = [*key_names, "prediction", *(f"p_{name}" for name in classes)]
    columns = ([*keys, classes[found.argmax(axis=1)], *found.T] for keys, found in batches)
    write_batches(path, header, columns)
