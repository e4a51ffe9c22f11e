"""Checks of constructor arguments, and the form in which a model file keeps them."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from latchhmm.data.symbols import plain
from latchhmm.errors import InputError
from latchhmm.stored import Record, checked


class _Mapping(Record):
    dict: list[tuple[Any, Any]]


def check_whole(name: str, value: Any, least: int, *also: str | None) -> None:
    """`also` lists what is accepted besides whole numbers, such as "auto" or None."""
    if not (_is_one_of(value, also) or (_is_number(value, Integral) and value >= least)):
        raise _refusal(name, value, f"a whole number of at least {least}", *map(repr, also))


def check_number(name: str, value: Any, *also: str | None) -> None:
    """A finite number that is not negative."""
    if not (_is_one_of(value, also) or (_is_number(value, Real) and 0 <= value < math.inf)):
        raise _refusal(name, value, "a number of at least 0", *map(repr, also))


def check_choice(name: str, value: Any, *choices: str | None) -> None:
    if not _is_one_of(value, choices):
        raise _refusal(name, value, *map(repr, choices))


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, value, "True", "False")


def check_jobs(n_jobs: Any) -> None:
    if not (n_jobs is None or (_is_number(n_jobs, Integral) and n_jobs != 0)):
        raise _refusal("n_jobs", n_jobs, "a number of threads", "-1 for every core")


def check_seed(random_state: Any) -> None:
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        check_whole("random_state", random_state, 0, None)


def generator(random_state: Any) -> np.random.Generator:
    """From None, a seed, or a NumPy generator of either generation."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    check_seed(random_state)
    return np.random.default_rng(random_state)


def to_json(value: Any) -> Any:
    """JSON has no tuples, and its keys are text, but a class label may be any symbol."""
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key), to_json(part)] for key, part in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [to_json(part) for part in value]}
    if isinstance(value, list | np.ndarray):
        return [to_json(part) for part in value]
    return None if value is None else plain(value)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(part) for part in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(from_json(checked(value, dict[Literal["tuple"], list], "a setting")["tuple"]))
    pairs = checked(value, _Mapping, "a setting").dict
    return {plain(from_json(key)): from_json(part) for key, part in pairs}


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_one_of(value: Any, choices: tuple[str | None, ...]) -> bool:
    return (value is None or isinstance(value, str)) and value in choices


def _refusal(name: str, value: Any, *accepted: str) -> InputError:
    return InputError(f"{name} must be {' or '.join(accepted)}, not {value!r:.60}")
