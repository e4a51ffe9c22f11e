"""The entry point. Each command is a module with `configure(parser)` and `run(args)`.

A command imports numerical libraries inside `run`, so that `--help` is instant.
"""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from latchhmm import __version__
from latchhmm.cli.terminal import note
from latchhmm.errors import InputError, LatchWarning

COMMANDS = (
    "demo",
    "inspect",
    "check",
    "fit",
    "discover",
    "predict",
    "evaluate",
    "explain",
    "report",
    "watch",
    "paper",
)

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="latchhmm",
        description="Learn which earlier events, in what order, decide a later outcome.",
        epilog="Start with: latchhmm demo",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"latchhmm {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"latchhmm.cli.{name}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = build_parser().parse_args(arguments)
    try:
        if arguments is None:  # The process is ours.
            _import_libraries()
        with warnings.catch_warnings():
            warnings.simplefilter("default", LatchWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            args.run(args)
        sys.stdout.flush()
    except InputError as error:
        note(f"error: {error}")
        return BAD_INPUT
    except BrokenPipeError:
        # The reader has gone, so Python's own flush at exit must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"error: {place}{error.strerror or error}")
        return BAD_INPUT
    except MemoryError:
        note("error: out of memory")
        return BAD_INPUT
    except KeyboardInterrupt:
        note("interrupted")
        return INTERRUPTED
    return 0


def _import_libraries() -> None:
    """They live as long as the process, so the garbage collector need never look at them."""
    gc.disable()
    for name in "numpy", "polars", "latchhmm.reading.whole_file", "llvmlite.binding":
        import_module(name)
    gc.freeze()
    gc.enable()


def run() -> NoReturn:
    status = main()
    gc.freeze()  # Or Python spends a fifth of a short command on collecting its own modules.
    sys.exit(status)
