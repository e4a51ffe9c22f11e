"""What the three HMM classes were asked for, checked, in the one form that training reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latchhmm.data import arguments
from latchhmm.errors import InputError
from latchhmm.hmm import dense
from latchhmm.hmm.emissions import EMISSIONS
from latchhmm.hmm.fitting.one_block import Plan
from latchhmm.hmm.model import SequenceModel
from latchhmm.hmm.regression import has_regressions, regressions_of
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.structure import Structure
from latchhmm.hmm.transitions import Start

# A model that is given as `init` may be asked to take another form, but not another shape.
_FORM = "learn_start", "lags", "shared", "additive", "allowed"


@dataclass(frozen=True, eq=False)
class Settings:
    plan: Plan
    size_names: tuple[str, str]  # the caller's settings for how many components, and how large
    origin: SequenceModel | None  # the model to start from
    keeps_form: bool  # of `origin`
    kinds: tuple[str, ...]  # of the emissions
    is_approximate: bool
    start: Start
    lags: int
    shared: tuple[str, ...]
    is_additive: bool
    allowed: np.ndarray | None  # (components, from, to) bool

    @classmethod
    def of(
        cls,
        given: dict[str, Any],
        defaults: dict[str, Any],
        shapes: Shapes,
        size_names: tuple[str, str],
        origin: SequenceModel | None,
    ) -> "Settings":
        """From an estimator's parameters. What they leave at its default, `origin` decides."""
        is_random = origin is None and given["init"] == "random"
        plan = Plan(shapes, given["n_restarts"], given["max_iter"], given["tol"], is_random)
        given, defaults, keeps_form = _normalised(given), _normalised(defaults), True
        if given["allowed"] is not None:
            structure = fixed_structure(shapes, origin, "allowed")
            given["allowed"] = _allowed_moves(given["allowed"], structure)
        for name, its in settings_of(origin).items() if origin else ():
            own: Any = given.get(name)
            agreeing: list[Any] = [defaults.get(name), its, "auto"]
            if any(np.array_equal(own, other) for other in agreeing):
                given[name] = its
            elif name in _FORM:
                keeps_form = False
            else:
                raise InputError(f"{name} is {own!r}, but the model given as init has {its!r}")
        return cls(
            plan,
            size_names,
            origin,
            keeps_form,
            kinds=given["emission"],
            is_approximate=given.get("inference") == "approximate",
            start=given["learn_start"],
            lags=int(given["lags"]),
            shared=given["shared"],
            is_additive=bool(given["additive"]),
            allowed=given["allowed"],
        )

    def structure(self, needed_for: str) -> Structure:
        return fixed_structure(self.plan.shapes, self.origin, needed_for)


def check_form(given: dict[str, Any]) -> None:
    """Of an estimator's parameters, those that say what its outputs and its moves are like."""
    kinds = several(given["emission"])
    for kind in kinds or [given["emission"]]:
        arguments.check_choice("emission", kind, *EMISSIONS)
    if sum(EMISSIONS[kind].is_vector for kind in kinds) > 1:
        raise InputError("emission must be multivariate once at most: it takes all spare columns")
    start = given["learn_start"]
    if not isinstance(start, bool | np.bool_) and not np.array_equal(start, "stationary"):
        raise InputError(f"learn_start must be True or False or 'stationary', not {start!r:.60}")
    arguments.check_whole("lags", given["lags"], 0)
    arguments.check_flag("additive", given.get("additive", False))
    if not all(isinstance(name, str) for name in several(given["shared"])):
        raise InputError(
            f"shared must be a name such as 'variance', or several, not {given['shared']!r:.60}"
        )


def several(setting: Any) -> tuple[Any, ...]:
    """Of a setting that takes one name, some, or None."""
    if setting is None:
        return ()
    return tuple(setting) if isinstance(setting, tuple | list) else (setting,)


def settings_of(model: SequenceModel) -> dict[str, Any]:
    """The settings of any of the classes that describe a fitted model."""
    kinds = [kind for kind, _ in dense.components(model)]
    width = max((block.structure.width for block in model.blocks), default=1)
    form: tuple[Any, ...] = False, 0, (), False, None
    if has_regressions(model):
        moves, output = regressions_of(model)
        form = moves.start, output.lags, output.shared, output.is_additive, moves.allowed
    return {
        "n_latches": model.n_latches,
        "n_factors": len(kinds),
        "n_states": width,
        "n_values": width,
        "n_free": kinds.count("free"),
        "soft": "soft" in kinds,
        "inference": "exact" if model.output.is_exact else "approximate",
        "emission": tuple(part.kind for part in model.emissions),
        **dict(zip(_FORM, form, strict=True)),
    }


def fixed_structure(shapes: Shapes, origin: SequenceModel | None, needed_for: str) -> Structure:
    if origin is not None:
        return Structure.of(*dense.components(origin))
    if not shapes.is_fixed:
        raise InputError(f'{needed_for} names states, so give the model\'s size in place of "auto"')
    return shapes.first


def _normalised(parameters: dict[str, Any]) -> dict[str, Any]:
    start = parameters["learn_start"]
    return parameters | {
        "emission": several(parameters["emission"]),
        "shared": tuple(sorted(set(several(parameters["shared"])))),
        "learn_start": start if isinstance(start, str) else bool(start),
        "additive": parameters.get("additive", False),
    }


def _allowed_moves(given: Any, structure: Structure) -> np.ndarray:
    square, n_components = (structure.width, structure.width), len(structure.sizes)
    table = np.array(given, object)
    if table.shape not in (square, (n_components, *square)):
        each = f", or {(n_components, *square)} for each component" if n_components > 1 else ""
        raise InputError(f"allowed must have shape {square}{each}, not {table.shape}")
    if not ((table == 0) | (table == 1)).all():
        raise InputError("allowed must hold True and False")
    allowed = np.broadcast_to(table.astype(bool), (n_components, *square)).copy()
    for c, (kind, _) in enumerate(structure.components):
        if kind == "latch":
            if not allowed[c].diagonal()[1:].all():
                raise InputError("allowed must let a latch stay at a value that it has taken")
            allowed[c, 1:] = True  # No such move is ever made.
    if len(stuck := np.argwhere(~allowed.any(axis=2))):
        raise InputError(f"allowed has no move from {stuck[0, 1]}, not even to stay there")
    return allowed
