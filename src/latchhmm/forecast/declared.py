"""The settings of a fit. Each is a keyword of the estimators, and most are flags of `fit`.

This is their one declaration: the command line and `FitSettings` both follow it. It imports no
numerical library, so that `--help` is instant.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args


class Setting(NamedTuple):
    kind: Literal["whole", "switch", "choice", "seconds", "file", "other"]
    flag: str = ""
    help: str = ""  # none where the flag is declared elsewhere, or there is no flag
    least: int = 0  # of a whole number
    choices: tuple[str, ...] = ()  # besides the default
    value: str = "N"  # what the help calls it
    also_for: tuple[str, ...] = ()  # besides classes: a "number", or "outputs" at every step


_NUMBER, _OUTPUTS, _ALL = ("number",), ("outputs",), ("number", "outputs")


@dataclass(frozen=True)
class DeclaredSettings:
    """`LatchClassifier` documents them."""

    n_latches: Annotated[
        Any, Setting("whole", "--latches", "exactly this many latches", 1, also_for=_OUTPUTS)
    ] = "auto"
    n_values: Annotated[
        Any, Setting("whole", "--values", "of each latch, counting 'not set'", 2, also_for=_OUTPUTS)
    ] = "auto"
    max_latches: Annotated[
        int | None,
        Setting("whole", "--max-latches", "at most this many latches", 1, also_for=_NUMBER),
    ] = None
    max_rules: Annotated[
        int | None,
        Setting("whole", "--max-rules", "the whole model is at most N rules", 1, also_for=_NUMBER),
    ] = None
    rules: Annotated[
        Any,
        Setting(
            "file",
            "--rules",
            "the model has these rules, one a line",
            value="FILE",
            also_for=_NUMBER,
        ),
    ] = None
    search: Annotated[
        bool, Setting("switch", "--no-search", "and no others but the stage's", also_for=_NUMBER)
    ] = True
    early: Annotated[
        bool, Setting("switch", "--early", "learn from every prefix, to score unfinished cases")
    ] = False
    positive: Annotated[
        Any,
        Setting(
            "other", "--positive", "the class of interest, for rules and alerts", value="CLASS"
        ),
    ] = None
    soft: Annotated[
        bool,
        Setting(
            "switch",
            "--soft",
            "let a latch be rewritten where the data pays for it",
            also_for=_OUTPUTS,
        ),
    ] = False
    n_free: Annotated[
        int,
        Setting(
            "whole", "--free", "components beside the latches that never lock", also_for=_OUTPUTS
        ),
    ] = 0
    inference: Annotated[
        Literal["auto", "exact", "approximate"],
        Setting(
            "choice",
            "--inference",
            "a few coupled latches, or many independent ones",
            choices=("exact", "approximate"),
            also_for=_OUTPUTS,
        ),
    ] = "auto"
    class_weight: Annotated[Any, Setting("other")] = None
    max_time: Annotated[
        float | None,
        Setting(
            "seconds",
            "--max-time",
            "end the search after this long",
            value="SECONDS",
            also_for=_ALL,
        ),
    ] = None
    n_jobs: Annotated[int | None, Setting("other", "--jobs", also_for=_ALL)] = -1
    random_state: Annotated[Any, Setting("other", "--seed", also_for=_ALL)] = None


SETTINGS: dict[str, Setting] = {one.name: get_args(one.type)[1] for one in fields(DeclaredSettings)}
DEFAULTS: dict[str, Any] = {one.name: one.default for one in fields(DeclaredSettings)}
FOR_NUMBERS = [name for name, setting in SETTINGS.items() if "number" in setting.also_for]
