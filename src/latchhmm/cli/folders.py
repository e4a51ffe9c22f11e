"""The flags for logs that are streamed rather than read into memory, and for output files."""

import argparse
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from latchhmm.atomic import check_writable
from latchhmm.cli.data import data_options
from latchhmm.cli.terminal import note
from latchhmm.errors import InputError

if TYPE_CHECKING:
    from latchhmm.control import Progress
    from latchhmm.forecast.shards.opening import Folder
    from latchhmm.reading.options import LabelUse


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        metavar="DATA",
        help="log files, - for standard input, or a folder of Parquet or CSV files to stream",
    )


def add_work_options(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("where the work is done")
    group.add_argument(
        "--jobs", type=_jobs, default=-1, metavar="N", help="threads (default: every core)"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="stream the data on a Dask cluster")
    group.add_argument(
        "--scratch",
        metavar="FOLDER",
        help="where streamed data is kept meanwhile (default: the temporary folder)",
    )
    return group


def _jobs(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of threads")
    return int(text)


def is_streamed(args: argparse.Namespace) -> bool:
    asked = args.scheduler, args.scratch, getattr(args, "checkpoint", None)
    return any(value is not None for value in asked) or any(map(os.path.isdir, args.data))


@contextmanager
def open_data(
    args: argparse.Namespace,
    reading: dict[str, Any] | None,
    labels: "LabelUse",
    progress: "Progress",
    checkpoint: str | None = None,
) -> Iterator["Folder"]:
    """As `load_log`, for data that is streamed."""
    from latchhmm.forecast.shards.cluster import connected
    from latchhmm.forecast.shards.opening import Placement, open_folder

    options = data_options(args)
    with _terminate_as_interrupt(), connected(args.scheduler) as client:
        placement = Placement(client, args.jobs, args.scratch, checkpoint, progress)
        with open_folder(args.data, options, reading, labels, placement, note) as folder:
            yield folder


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """`kill` would otherwise leave the scratch files behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def check_outputs(
    args: argparse.Namespace, outputs: Sequence[str | None], others: Sequence[str | None] = ()
) -> None:
    """Refuse, before any work, a file that cannot be written or that the command also uses."""
    inputs = [*args.data, args.read_labels, args.read_incidents, *others]
    used = [path for path in inputs if path not in (None, "-")]
    for path in filter(None, outputs):
        check_writable(path)
        if os.path.exists(path) and not os.path.isfile(path):
            continue
        for other in used:
            if _is_same(path, other):
                raise InputError(f"cannot write {path}: the command also uses it as another file")
            if _would_be_read(path, other):
                raise InputError(f"cannot write {path}: it would be read as part of {other}")
        used.append(path)


def _is_same(path: str, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def _would_be_read(path: str, folder: str) -> bool:
    if not os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), "")):
        return False
    from latchhmm.reading.folder.files import would_be_read

    return would_be_read(path, folder)
