"""Score a live log from standard input, and print a JSON line when a case becomes likely."""

import argparse
import gc
import json
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from latchhmm.atomic import check_writable, exclusive
from latchhmm.cli.data import add_data_options, data_options
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.feeding import StandardInput, deferred_signals, write_out
from latchhmm.cli.terminal import note
from latchhmm.errors import InputError

if TYPE_CHECKING:
    from latchhmm.monitor.alerts import Alert
    from latchhmm.monitor.pipeline import Pipeline
    from latchhmm.monitor.restarts import Saver

_PATIENCE_SECONDS = 2.0  # A log that is sent again comes at once, or so much of it as to be known.
_SWITCH_SECONDS = 0.0003
_UNPRINTABLE = re.compile(r"[^ -~]")
_READING_FLAGS = (
    *("case", "event", "time", "time-format", "timezone", "ignore", "outcome", "end", "pattern"),
    *("input-format", "separator", "encoding", "decimal"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by fit or discover")
    parser.add_argument(
        "--threshold",
        type=float,
        default=0.5,
        metavar="P",
        help="alert when a class's probability reaches this (default 0.5)",
    )
    parser.add_argument(
        "--positive",
        action="append",
        metavar="CLASS",
        help="a class to alert on (default: the model's classes of interest)",
    )
    parser.add_argument(
        "--resolved", action="store_true", help="also print a line when an alert stops being true"
    )
    parser.add_argument(
        "--idle", metavar="DURATION", help="drop a case after this long a silence, such as 12h"
    )
    parser.add_argument(
        "--lateness",
        metavar="DURATION",
        help="wait this long for earlier lines, and take them in order of time (default 0s)",
    )
    parser.add_argument(
        "--max-cases",
        type=int,
        metavar="N",
        help="with more open cases, drop those silent for longest (default 2,000,000)",
    )
    parser.add_argument(
        "--snapshot",
        metavar="FILE",
        help="go on from this file, and keep in it the open cases and which lines have been read",
    )
    add_names_option(parser)
    add_data_options(parser, only=_READING_FLAGS)


def run(args: argparse.Namespace) -> None:
    pipeline = _pipeline(args)
    from latchhmm.monitor import restarts

    if args.snapshot:
        check_writable(args.snapshot)
    with exclusive(args.snapshot, "snapshot") if args.snapshot else nullcontext():
        if args.snapshot and os.path.exists(args.snapshot):
            restarts.restore(pipeline, args.snapshot)
            if pipeline.superseded:
                note(f"{args.snapshot} is another model's: the log from its top will rebuild it")
            else:
                note(f"{args.snapshot}: {pipeline.tracker.count():,} open")
        note(pipeline.meaning)
        if sys.stdin is not None and sys.stdin.isatty():
            note("Reading events from the keyboard. Pipe a log in, as in: tail -n +1 -F log | ...")
        with deferred_signals() as caught, _sharing_cores():
            _follow(pipeline, restarts.Saver(pipeline, args.snapshot), caught)
    note(pipeline.summary)
    if signal.SIGINT in caught:
        raise KeyboardInterrupt
    if not caught and pipeline.has_read_nothing:
        raise InputError("no line of the input could be read as an event")


def _pipeline(args: argparse.Namespace) -> "Pipeline":
    gc.disable()  # Loading the libraries makes many objects and no garbage.
    try:
        from latchhmm.monitor.pipeline import MAX_CASES, Pipeline
        from latchhmm.monitor.watched import Watched
    finally:
        gc.freeze()
        gc.set_threshold(1_000_000)  # A batch holds a tuple a line, and none is in a cycle.
        gc.enable()

    pipeline = Pipeline(
        Watched.of(args.model, None),
        data_options(args),
        threshold=args.threshold,
        positive=args.positive,
        idle=args.idle,
        lateness=args.lateness,
        max_cases=MAX_CASES if args.max_cases is None else args.max_cases,
        names=load_names(args),
        resolved=args.resolved,
        keeps_state=bool(args.snapshot),
    )
    pipeline.lines_read.patience = _PATIENCE_SECONDS
    return pipeline


@contextmanager
def _sharing_cores() -> Iterator[None]:
    """The pipeline's threads need the cores: BLAS must not spin on them, and one that is back from
    a kernel must not wait long for the interpreter."""
    from threadpoolctl import threadpool_limits

    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with threadpool_limits(1):
            yield
    finally:
        sys.setswitchinterval(usual)


def _follow(pipeline: "Pipeline", saver: "Saver", caught: list[int]) -> None:
    """A snapshot counts every alert before it as sent, so none is saved once one may be lost."""
    try:
        for burst in StandardInput(lambda: bool(caught), pipeline.piece_bytes).bursts():
            has_alerted = _write(pipeline.take_pieces(burst) if burst else pipeline.after_lull())
            saver.note_news(has_read=bool(burst), has_alerted=has_alerted)
            saver.save_if_due()
        if not caught:  # After a signal, the last line may be only half written.
            _write(pipeline.take_text(b"", final=True))
        if not saver.path:  # Otherwise the log goes on in the next run, and events can wait for it.
            _write([pipeline.finish()])
    except InputError:  # The input was refused between two batches.
        saver.save()
        raise
    except OSError:
        if saver.path:
            note(
                f"Some alerts may be unwritten, so {saver.path} stays as it was last saved. On "
                "restarting, send this input again from line 1."
            )
        raise
    saver.save()


def _write(batches: "Iterable[list[Alert]]") -> bool:
    """Returns whether there was any alert."""
    has_alerted = False
    for alerts in filter(None, batches):
        write_out(_json_lines(alerts))
        has_alerted = True
    return has_alerted


def _json_lines(alerts: "list[Alert]") -> str:
    """As `json` writes them, which takes five times as long. All but printable ASCII is escaped,
    so that no name can drive a terminal."""
    from msgspec.json import encode, format

    text = format(encode(alerts), indent=0).decode()
    if not text.isascii() or "\x7f" in text:
        text = _UNPRINTABLE.sub(lambda found: json.dumps(found[0])[1:-1], text)
    return text[1:-1].replace('}, {"case": ', '}\n{"case": ') + "\n"  # No text has a bare quote.
