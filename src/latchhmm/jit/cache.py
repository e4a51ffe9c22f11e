"""Kernels' object code on disk, each named by a hash of all that went into it.

So nothing is ever stale, and any number of versions and processes can share a folder.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from latchhmm import atomic
from latchhmm.jit import machine
from latchhmm.jit.fingerprint import fingerprint
from latchhmm.jit.signature import Kind, type_of

SHIPPED = Path(__file__).with_name("compiled")
"""What was compiled when the package was built."""

_DIGEST_BYTES = hashlib.sha256().digest_size


def user_folder() -> Path:
    named = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(named or Path.home() / ".cache", "latchhmm")


def symbol_for(kernel: Any, kind: Kind) -> str:
    packages = {"latchhmm", kernel.__module__.partition(".")[0]}
    code = fingerprint([type(kernel).compile, kernel], packages)
    facts = "\n".join([_platform(), *fingerprint(type_of(kind), set()), *code])
    return f"{kernel.__name__.strip('_<>')}_{hashlib.sha256(facts.encode()).hexdigest()[:32]}"


def fetch(symbol: str, compile: Callable[[], bytes]) -> bytes:
    """A cache that is missing, damaged or read-only costs only the time to compile."""
    for folder in lambda: SHIPPED, user_folder:
        with suppress(OSError, RuntimeError):  # The latter if the user has no home.
            content = (folder() / symbol).read_bytes()
            if content == _signed(symbol, code := content[_DIGEST_BYTES:]):
                return code
    code = compile()
    with suppress(OSError, RuntimeError):
        user_folder().mkdir(0o700, parents=True, exist_ok=True)
        _write(user_folder(), symbol, code)
    return code


def ship(kernels: dict[str, bytes]) -> None:
    """Make these the kernels that come with the package."""
    shutil.rmtree(SHIPPED, ignore_errors=True)
    SHIPPED.mkdir()
    for symbol, code in kernels.items():
        _write(SHIPPED, symbol, code)


def _write(folder: Path, symbol: str, code: bytes) -> None:
    with atomic.replacing(folder / symbol) as stream:
        stream.write(_signed(symbol, code))


def _signed(symbol: str, code: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + code).digest() + code


@cache
def _platform() -> str:
    """Not the compiler's version: the code calls only the C library and Python's stable API."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    layouts = sys.implementation.cache_tag, object.__basicsize__, np.__version__.partition(".")[0]
    checks = os.environ.get("NUMBA_BOUNDSCHECK"), os.environ.get("NUMBA_OPT")
    return repr((hashlib.sha256(sources).hexdigest(), machine.target(), layouts, checks))
