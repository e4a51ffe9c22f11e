"""What the three HMM classes were asked for, in the one form that training reads."""

from dataclasses import dataclass
from typing import Any

from latchhmm.hmm import dense
from latchhmm.hmm.fitting.one_block import Plan
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of


@dataclass(frozen=True, eq=False)
class Settings:
    plan: Plan
    size_names: tuple[str, str]  # the caller's settings for how many components, and how large
    kinds: tuple[str, ...]  # of the emissions
    learn_start: bool
    is_approximate: bool


def several(setting: Any) -> tuple[Any, ...]:
    """Of a setting that takes one name, or some."""
    return tuple(setting) if isinstance(setting, tuple | list) else (setting,)


def settings_of(model: SequenceModel) -> dict[str, Any]:
    """The settings of any of the classes that describe a fitted model's shape."""
    kinds = [kind for kind, _ in dense.components(model)]
    width = max((block.structure.width for block in model.blocks), default=1)
    return {
        "n_latches": model.n_latches,
        "n_factors": len(kinds),
        "n_states": width,
        "n_values": width,
        "n_free": kinds.count("free"),
        "soft": "soft" in kinds,
        "inference": "exact" if model.output.is_exact else "approximate",
        "emission": tuple(part.kind for part in model.emissions),
        "learn_start": has_regressions(model) and regressions_of(model)[0].learn_start,
    }
