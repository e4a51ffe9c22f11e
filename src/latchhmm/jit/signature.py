"""The kinds of argument that a kernel takes. It is compiled once for each combination."""

from typing import Any, NamedTuple

import numpy as np

Kind = type | tuple[Any, ...]
"""As `kind_of` gives it: quick to make and to look up, which every call does."""


class ArrayType(NamedTuple):
    dtype: np.dtype
    ndim: int
    is_contiguous: bool


class TupleType(NamedTuple):
    of_class: type
    parts: tuple["Type", ...]


Type = ArrayType | TupleType | np.dtype | None


def kind_of(value: Any) -> Kind:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous
    if isinstance(value, tuple):
        return type(value), tuple(map(kind_of, value))
    return type(value)


def type_of(kind: Any) -> Type:
    """Kinds that the same code serves, such as `int` and `np.int64`, have one type."""
    if kind is type(None):
        return None
    if not isinstance(kind, tuple):
        return _plain(np.dtype(np.int64 if kind is int else kind), kind)
    if isinstance(kind[0], np.dtype):
        return ArrayType(_plain(kind[0], kind[0]), *kind[1:])
    return TupleType(kind[0], tuple(map(type_of, kind[1])))


def _plain(dtype: np.dtype, given: Any) -> np.dtype:
    if dtype.kind not in "biuf" or not dtype.isnative:
        raise TypeError(f"a kernel takes numbers, arrays of numbers and tuples, not {given}")
    return dtype
