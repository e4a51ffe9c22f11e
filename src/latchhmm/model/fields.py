"""Typed values out of parsed JSON that nobody has vouched for. `place` names the value."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np

from latchhmm.data.symbols import Symbol, plain
from latchhmm.errors import InputError
from latchhmm.reading.limits import NESTING


def record(
    value: Any, place: str, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be an object")
    for name in required:
        if name not in value:
            raise InputError(f"{place} has no {name!r}")
    for name in value:
        if name not in required and name not in optional:
            raise InputError(f"{place} has an unknown entry {name!r:.40}")
    return value


def items(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{place} must be a list")
    return value


def pair(value: Any, place: str) -> list[Any]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{place} must be a list of two")
    return value


def whole(value: Any, place: str, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"{place} must be a whole number from {least} to {most}")
    return value


def numbers(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    """Finite floats, from nested lists of exactly this shape."""
    level = [value]
    for length in shape:
        if not all(type(part) is list and len(part) == length for part in level):
            raise InputError(f"{place} must be nested lists of shape {shape}")
        level = list(chain.from_iterable(level))
    if not set(map(type, level)) <= {int, float} or not all(abs(x) < 1e308 for x in level):
        raise InputError(f"{place} must hold finite numbers only")
    return np.array(level, float).reshape(shape)


def distributions(value: Any, place: str, shape: tuple[int, ...]) -> np.ndarray:
    """Like `numbers`, each innermost list being probabilities that sum to 1."""
    array = numbers(value, place, shape)
    if ((array < 0) | (array > 1 + 1e-6)).any() or (abs(array.sum(axis=-1) - 1) > 1e-5).any():
        raise InputError(f"{place} must hold probabilities that sum to 1")
    return array


def symbols(value: Any, place: str) -> tuple[Symbol, ...]:
    found = tuple(_symbol(part, place, NESTING) for part in items(value, place))
    if len(set(found)) < len(found):
        raise InputError(f"{place} names a symbol twice")
    return found


def _symbol(value: Any, place: str, depth: int) -> Symbol:
    if isinstance(value, list):
        if not depth:
            raise InputError(f"{place} has a symbol nested more than {NESTING} deep")
        return tuple(_symbol(part, place, depth - 1) for part in value)
    try:
        return plain(value)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
