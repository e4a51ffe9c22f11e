"""Kernels: loops that run as machine code, serially and without the GIL.

Numba is their compiler and no more. What it makes is cached as plain object code, so a process
that finds its kernels in the cache never imports it. See docs/benchmarks/speed.md.
"""

import os
import pickle
import threading
import warnings
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from latchhmm.jit.signature import Kind, kind_of

loaded: dict[str, bytes] = {}
"""The object code that this process has loaded, by its symbol."""

_IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"  # For a debugger.
_lock = threading.RLock()


class Kernel:
    """A function that gets its machine code on the first call with each kind of arguments."""

    def __init__(self, function: Callable[..., Any], *, is_inlined: bool = False) -> None:
        update_wrapper(self, function)
        self.function, self.is_inlined = function, is_inlined
        self._entries: dict[Kind, Callable[[tuple[Any, ...]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.call(kind_of(arguments), arguments)

    def call(self, kind: Kind, arguments: tuple[Any, ...]) -> Any:
        result = (self._entries.get(kind) or self._load(kind))(arguments)
        if type(result) is bytes:
            error, details, _ = pickle.loads(result)  # A constant in the kernel's own code.
            raise error(*details or ())
        return result

    def compile(self, kind: Kind, symbol: str) -> bytes:
        """Object code that defines `symbol`, an entry point for arguments of this kind."""
        from latchhmm.jit.from_numba import object_code

        return object_code(self, kind, symbol)

    def _load(self, kind: Kind) -> Callable[[tuple[Any, ...]], Any]:
        with _lock:
            if kind not in self._entries:
                self._entries[kind] = self._entry_for(kind)
        return self._entries[kind]

    def _entry_for(self, kind: Kind) -> Callable[[tuple[Any, ...]], Any]:
        from latchhmm.jit import cache, machine

        symbol = cache.symbol_for(self, kind)
        try:
            loaded[symbol] = cache.fetch(symbol, lambda: self.compile(kind, symbol))
        except machine.NeedsRuntimeError as error:
            from latchhmm.jit.from_numba import uncached

            warnings.warn(f"{error}, so each process compiles it", RuntimeWarning, stacklevel=1)
            return uncached(self)
        return machine.load(symbol, loaded[symbol])

    def __reduce__(self) -> str:
        return self.function.__qualname__  # By name, as a function is pickled.

    @property
    def _numba_type_(self) -> Any:
        """What numba asks of a global, so that one kernel can call another."""
        from latchhmm.jit.from_numba import type_of_kernel

        return type_of_kernel(self)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use.

    It takes arrays, numbers and tuples of them, and returns nothing or one number. As a rule it
    checks no bounds, so callers validate codes first. It may call the kernels of any file.
    """
    return function if _IS_DISABLED else Kernel(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and is written out within each kernel that calls it.

    A call that passes a dozen arrays, and counts references to them, can cost more than its work.
    """
    return function if _IS_DISABLED else Kernel(function, is_inlined=True)


def bind(compiled: Any, *first: Any) -> Callable[..., Any]:
    """Fix a kernel's first arguments. Finding the kinds of many can take longer than its work."""
    if _IS_DISABLED:
        return partial(compiled, *first)
    kinds = tuple(map(kind_of, first))
    return lambda *rest: compiled.call((tuple, kinds + tuple(map(kind_of, rest))), first + rest)
