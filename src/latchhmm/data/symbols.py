"""What may be a symbol or a label, and the order that symbols are kept in."""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from latchhmm.errors import InputError

Symbol: TypeAlias = "str | int | float | bool | tuple[Symbol, ...]"


def plain(value: Any) -> Symbol:
    """Return `value` as a built-in str, int, float, bool or tuple of them, or refuse it."""
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(plain(part) for part in value)
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        raise InputError(f"{'NaN' if math.isnan(value) else value} cannot be a symbol")
    raise InputError(
        f"{value!r:.60} cannot be a symbol: use str, int, float, bool or tuples of them"
    )


def in_order(symbols: Iterable[Symbol]) -> tuple[Symbol, ...]:
    """Numbers, then text, then tuples: an order that depends on no hash seed."""
    return tuple(sorted(symbols, key=_sort_key))


def _sort_key(symbol: Symbol) -> tuple[int, Any]:
    if isinstance(symbol, tuple):
        return 2, [_sort_key(part) for part in symbol]
    return int(isinstance(symbol, str)), symbol
