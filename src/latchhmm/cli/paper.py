"""Rerun the experiments of Hochreiter and Mozer's paper, and draw its figures."""

import argparse
import json
import sys
from pathlib import Path

from latchhmm import __version__, atomic
from latchhmm.cli.terminal import note, progress_bar, show
from latchhmm.errors import InputError

TASKS = ("latch", "order", "value", "marker")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tasks", nargs="*", metavar="TASKS", help=f"any of {','.join(TASKS)} (default: all)"
    )
    parser.add_argument(
        "-o",
        "--output",
        default="paper-results",
        metavar="FOLDER",
        help="where to draw the figures (default: %(default)s)",
    )
    parser.add_argument("--quick", action="store_true", help="2 replications, and shorter lags")
    parser.add_argument("--json", action="store_true", help="print JSON, with every replication")
    parser.add_argument("--seed", type=int, default=0, help="for data and starts (default: 0)")
    parser.add_argument(
        "--jobs", type=int, default=-1, metavar="N", help="processes (default: -1, every core)"
    )


def run(args: argparse.Namespace) -> None:
    names = _chosen(args.tasks)
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}")
    if args.jobs < 1 and args.jobs != -1:
        raise InputError(f"--jobs must be 1 or more, or -1 for every core, not {args.jobs}")

    from latchhmm.paper import figures, protocol, tables

    folder = Path(args.output)
    paths = {name: path for name in names if (path := figures.figure_path(folder, name))}
    for path in paths.values():
        if folder.exists() and not folder.is_dir():
            raise InputError(f"cannot draw in {folder}: it is not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        atomic.check_writable(path)
    scope = protocol.QUICK if args.quick else protocol.FULL
    with progress_bar() as bar:
        progress = bar if sys.stderr.isatty() else _Stages()
        results = list(protocol.run(names, scope, args.seed, args.jobs, progress))
    if args.json:
        facts = {
            "version": __version__,
            "seed": args.seed,
            "replications": scope.replications,
            "figures": {name: str(path) for name, path in paths.items()},
            "results": [result.to_json() for result in results],
        }
        show(json.dumps(facts, indent=2))
    else:
        show(tables.tables(results))
    for name, path in paths.items():
        figures.save_figure([result for result in results if result.task == name], path)
        note(f"drew {path}")


def _chosen(arguments: list[str]) -> list[str]:
    names = [name.strip() for argument in arguments for name in argument.split(",")]
    for name in names:
        if name not in TASKS:
            raise InputError(f"there is no task {name!r}; choose from {', '.join(TASKS)}")
    return [name for name in TASKS if name in names or not names]


class _Stages:
    """Progress where there is no terminal: a line as each stage begins."""

    stage = ""

    def __call__(self, stage: str, fraction: float) -> None:
        if stage != self.stage:
            self.stage = stage
            note(f"{fraction:4.0%} {stage}")
