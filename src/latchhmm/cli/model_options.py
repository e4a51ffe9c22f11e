"""The flags of `fit` that say what kind of model to learn."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from latchhmm.errors import InputError

_ONLY_FOR_LABELS = ("max_latches", "max_rules", "early", "positive")
_ONLY_FOR_OUTPUTS = ("emission", "states", "covariates")
LATCH_SETTINGS = {"n_latches", "n_values", "soft", "n_free", "inference"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model (its size is worked out unless given)").add_argument
    add("--latches", type=_whole(1, "auto"), metavar="N", help="exactly this many latches")
    add("--values", type=_whole(2, "auto"), metavar="N", help="of each latch, counting 'not set'")
    add("--max-latches", type=_whole(1), metavar="N", help="at most this many latches")
    add("--max-rules", type=_whole(1), metavar="N", help="the whole model is at most N rules")
    add("--early", action="store_true", help="learn from every prefix, to score unfinished cases")
    add("--positive", metavar="CLASS", help="the class of interest, for rules and alerts")
    add("--soft", action="store_true", help="let a latch be rewritten where the data pays for it")
    add("--free", type=_whole(0), metavar="N", help="components beside the latches that never lock")
    add(
        "--inference",
        choices=("exact", "approximate"),
        help="a few coupled latches, or graded latches too",
    )
    add("--max-time", type=_seconds, metavar="SECONDS", help="end the search after this long")
    add("--seed", type=_whole(0), default=0, metavar="N", help="for the split and the search")
    add = parser.add_argument_group("the model, with --output").add_argument
    add(
        "--emission",
        metavar="KIND",
        help="categorical, gaussian or poisson, or several with commas",
    )
    add("--states", type=_whole(1, "auto"), metavar="N", help="an ordinary HMM, with no latch")
    add(
        "--covariates",
        choices=("transitions", "emissions"),
        help="what the columns of --use act on (default: both)",
    )


def model_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The estimator's arguments."""
    given = {
        "n_latches": args.latches,
        "n_values": args.values,
        "max_latches": args.max_latches,
        "max_rules": args.max_rules,
        "early": args.early or None,
        "positive": args.positive,
        "soft": args.soft or None,
        "n_free": args.free,
        "inference": args.inference,
        "max_time": args.max_time,
        "n_jobs": args.jobs,
        "random_state": args.seed,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    for name in () if args.read_output is None else _ONLY_FOR_LABELS:
        if name in settings:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is for a label on each case, so it cannot go with --output")
    for name in _ONLY_FOR_OUTPUTS if args.read_output is None else ():
        if getattr(args, name) is not None:
            raise InputError(f"--{name} is for an output at every step, so it needs --output")
    if args.states is not None and settings.keys() & LATCH_SETTINGS:
        raise InputError(
            "--states asks for an HMM with no latch, so no flag of latches goes with it"
        )
    return settings


def _whole(least: int, word: str | None = None) -> Callable[[str], int | str]:
    def convert(text: str) -> int | str:
        if text == word:
            return text
        if not text.isdecimal() or int(text) < least:
            other = f", or {word}" if word else ""
            raise argparse.ArgumentTypeError(f"give a whole number from {least} up{other}")
        return int(text)

    return convert


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text.removesuffix("s"))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number of seconds above 0")
