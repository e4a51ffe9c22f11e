"""Score a live log from standard input, and print a JSON line when a case becomes likely."""

import argparse
import gc
import json
import os
import signal
import sys
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING

from latchhmm.atomic import check_writable, exclusive
from latchhmm.cli.data import add_data_options, data_options
from latchhmm.cli.explain import add_names_option, load_names
from latchhmm.cli.feeding import arriving, deferred_signals, write_out
from latchhmm.cli.terminal import note
from latchhmm.errors import InputError

if TYPE_CHECKING:
    from latchhmm.monitor.alerts import Alert
    from latchhmm.monitor.monitor import Monitor

SNAPSHOT_SECONDS = 60
_PATIENCE_SECONDS = 2.0  # A log that is sent again comes at once, or so much of it as to be known.
_READING_FLAGS = (
    *("case", "event", "time", "time-format", "timezone", "ignore", "outcome", "end", "pattern"),
    *("input-format", "separator", "encoding", "decimal"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by fit")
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
        help="start from this file's open cases, and save them there every minute and on stopping",
    )
    add_names_option(parser)
    add_data_options(parser, only=_READING_FLAGS)


def run(args: argparse.Namespace) -> None:
    monitor = _monitor(args)
    if args.snapshot:
        check_writable(args.snapshot)
    with exclusive(args.snapshot, "snapshot") if args.snapshot else nullcontext():
        if args.snapshot and os.path.exists(args.snapshot):
            monitor.restore(args.snapshot)
            if monitor._retrained:
                note(f"{args.snapshot} is another model's: send the log from its top to rebuild it")
            else:
                note(f"{args.snapshot}: {len(monitor):,} open")
        note(monitor.meaning)
        if sys.stdin is not None and sys.stdin.isatty():
            note("Reading events from the keyboard. Pipe a log in, as in: tail -n +1 -F log | ...")
        with deferred_signals() as caught:
            _follow(monitor, args.snapshot, caught)
    note(monitor.summary)
    if signal.SIGINT in caught:
        raise KeyboardInterrupt
    if not caught and monitor._has_read_nothing():
        raise InputError("no line of the input could be read as an event")


def _monitor(args: argparse.Namespace) -> "Monitor":
    gc.disable()  # Loading the libraries makes many objects and no garbage.
    try:
        from latchhmm.monitor.monitor import MAX_CASES, Monitor
    finally:
        gc.freeze()
        gc.set_threshold(1_000_000)  # A batch holds a tuple a line, and none is in a cycle.
        gc.enable()

    monitor = Monitor(
        args.model,
        threshold=args.threshold,
        positive=args.positive,
        idle=args.idle,
        lateness=args.lateness,
        max_cases=MAX_CASES if args.max_cases is None else args.max_cases,
        names=load_names(args),
        resolved=args.resolved,
    )
    monitor._read_with(data_options(args))
    monitor._lines_read.patience = _PATIENCE_SECONDS
    if not args.snapshot:
        monitor._reader.sieve = None  # Nobody will ask what was read.
    return monitor


def _follow(monitor: "Monitor", snapshot: str | None, caught: list[int]) -> None:
    """A snapshot counts every alert before it as sent, so none is saved once one may be lost."""
    saved_at, has_news = time.monotonic(), False
    try:
        for piece in arriving(lambda: bool(caught)):
            _score(monitor, piece)
            has_news |= bool(piece)
            if not piece:
                has_news |= _write(monitor._after_lull())
            if snapshot and has_news and time.monotonic() - saved_at >= SNAPSHOT_SECONDS:
                try:
                    _save(monitor, snapshot)
                except (OSError, InputError) as error:  # A full disk is no reason to stop alerting.
                    note(f"warning: the snapshot was not saved: {error}")
                saved_at, has_news = time.monotonic(), False
        if not caught:  # After a signal, the last line may be only half written.
            _score(monitor, b"", final=True)
        if not snapshot:  # Otherwise the log goes on in the next run, and events can wait for it.
            _write(monitor._finish())
    except InputError:  # The input was refused between two batches.
        _save(monitor, snapshot)
        raise
    except OSError:
        if snapshot:
            note(
                f"Some alerts may be unwritten, so {snapshot} stays as it was last saved. On "
                "restarting, send this input again from line 1."
            )
        raise
    _save(monitor, snapshot)


def _save(monitor: "Monitor", snapshot: str | None) -> None:
    if snapshot and not monitor._retrained:  # Half-rebuilt cases are worth less than the old file.
        monitor.save(snapshot)


def _score(monitor: "Monitor", piece: bytes, final: bool = False) -> None:
    for alerts in monitor._batches(piece, final):
        _write(alerts)


def _write(alerts: "list[Alert]") -> bool:
    if alerts:
        # JSON escapes all but printable ASCII, so no name can drive a terminal.
        # One call is far quicker than many, and no text holds a bare quote.
        write_out(json.dumps(alerts)[1:-1].replace('}, {"case": ', '}\n{"case": ') + "\n")
    return bool(alerts)
