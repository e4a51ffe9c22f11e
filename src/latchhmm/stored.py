"""Typed values out of stored JSON that nobody has vouched for. `place` names the value."""

from typing import Annotated, Any

import msgspec
import numpy as np

from latchhmm.errors import InputError

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Finite = Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)]


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A JSON object with these entries and no others. `msgspec.to_builtins` gives it back."""


def checked(value: Any, kind: Any, place: str) -> Any:
    """Parsed JSON as a `kind`: a `Record`, a dataclass, or any other type that msgspec knows."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise InputError(f"{place}{path.removesuffix('`')}: {cause:.200}") from None


def numbers(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    """Finite floats, from nested lists of exactly this shape."""
    kind: Any = Finite
    for length in reversed(shape):
        kind = Annotated[list[kind], msgspec.Meta(min_length=length, max_length=length)]
    return np.array(checked(value, kind, place), float).reshape(shape)


def distributions(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    """Like `numbers`, each innermost list being probabilities that sum to 1."""
    array = numbers(value, place, shape)
    if ((array < 0) | (array > 1 + 1e-6)).any() or (abs(array.sum(axis=-1) - 1) > 1e-5).any():
        raise InputError(f"{place} must hold probabilities that sum to 1")
    return array
