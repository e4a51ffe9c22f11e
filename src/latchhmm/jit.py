"""How every kernel is compiled: serial, without the GIL, and cached where that is possible."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use.

    Kernels check no bounds, so callers validate codes first. Numba's cache misses edits to
    callees in other files, so a kernel calls only kernels of its own file.
    """
    # Full fast-math would assume away the infinities that log-probabilities rely on.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    options["no_cfunc_wrapper"] = True  # Nothing calls a kernel from C, and it compiles sooner.
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A part of other kernels. A call that passed and counted its arrays would cost more."""
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
    wrappers: dict[str, Any] = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    return numba.njit(forceinline=True, **options, **wrappers)(function)
