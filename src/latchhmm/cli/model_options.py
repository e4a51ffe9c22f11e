"""The flags of `fit` that say what kind of model to learn."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from latchhmm.errors import InputError
from latchhmm.forecast.declared import DEFAULTS, SETTINGS, Setting

_ONLY_FOR_OUTPUTS = ("emission", "states", "covariates")
LATCH_SETTINGS = {"n_latches", "n_values", "soft", "n_free", "inference"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model (its size is worked out unless given)").add_argument
    for name, setting in SETTINGS.items():
        if setting.help:
            add(setting.flag, help=setting.help, **_how_to_parse(setting, DEFAULTS[name]))
    add("--seed", type=_whole(0), default=0, metavar="N", help="for the split and the search")
    add = parser.add_argument_group("the model, with --output").add_argument
    add(
        "--emission",
        metavar="KIND",
        help="categorical, gaussian, multivariate_gaussian, poisson, negative_binomial, gamma or "
        "von_mises, or several with commas",
    )
    add("--states", type=_whole(1, "auto"), metavar="N", help="an ordinary HMM, with no latch")
    add(
        "--covariates",
        choices=("transitions", "emissions"),
        help="what the columns of --use act on (default: both)",
    )


def model_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The estimator's arguments: those whose flags were given."""
    has_outputs = args.read_output is not None
    given = {}
    for name, setting in SETTINGS.items():
        attribute = setting.flag.removeprefix("--").replace("-", "_")
        if not setting.flag or (value := getattr(args, attribute)) is None:
            continue
        if has_outputs and "outputs" not in setting.also_for:
            raise InputError(
                f"{setting.flag} is for a label on each case, so it cannot go with --output"
            )
        given[name] = value
    if "rules" in given:
        from latchhmm.latches.expressions.syntax import read_rules

        given["rules"] = read_rules(given["rules"])
    for name in _ONLY_FOR_OUTPUTS:
        if not has_outputs and getattr(args, name) is not None:
            raise InputError(f"--{name} is for an output at every step, so it needs --output")
    if args.states is not None and given.keys() & LATCH_SETTINGS:
        raise InputError(
            "--states asks for an HMM with no latch, so no flag of latches goes with it"
        )
    return given


def _how_to_parse(setting: Setting, default: Any) -> dict[str, Any]:
    """Arguments of `add_argument`. A flag that is not given is None."""
    if setting.kind == "switch":
        return {"action": "store_const", "const": not default}
    if setting.kind == "choice":
        return {"choices": setting.choices}
    converters = {
        "whole": _whole(setting.least, "auto" if default == "auto" else None),
        "seconds": _seconds,
        "file": str,
        "other": str,
    }
    return {"type": converters[setting.kind], "metavar": setting.value}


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
