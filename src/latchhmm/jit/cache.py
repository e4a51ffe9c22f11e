"""Kernels' object code on disk, each named by a hash of all that went into it.

So nothing is ever stale, and any number of versions and processes can share a folder.
"""

import hashlib
import os
import shutil
import stat
import sys
import warnings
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
    """A cache that is missing, damaged, read-only or open to others costs only the compiling."""
    with suppress(OSError):  # These are as safe as the package's Python files beside them.
        if code := _verified(symbol, (SHIPPED / symbol).read_bytes()):
            return code
    folder = _private_folder()
    if folder is None:
        return compile()
    with suppress(OSError), open(folder / symbol, "rb") as stream:
        # The open file is judged, so that no other can take its place after the check.
        if _is_private(os.fstat(stream.fileno())) and (code := _verified(symbol, stream.read())):
            return code
    code = compile()
    with suppress(OSError):
        _write(folder, symbol, code)
    return code


def ship(kernels: dict[str, bytes]) -> None:
    """Make these the kernels that come with the package."""
    shutil.rmtree(SHIPPED, ignore_errors=True)
    SHIPPED.mkdir()
    for symbol, code in kernels.items():
        _write(SHIPPED, symbol, code)


def _write(folder: Path, symbol: str, code: bytes) -> None:
    with atomic.replacing(folder / symbol) as stream:
        stream.write(_digest(symbol, code) + code)
    (folder / symbol).chmod(0o644)  # The umask may have let a group write.


def _verified(symbol: str, content: bytes) -> bytes | None:
    """The code in a file, unless that is damaged."""
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return code if digest == _digest(symbol, code) else None


def _digest(symbol: str, code: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + code).digest()


def _private_folder() -> Path | None:
    """The user's cache, if there can be one. It is run as code, so nobody else may write to it."""
    try:
        folder = user_folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder
    except (OSError, RuntimeError):  # The latter if the user has no home.
        return None
    _warn_once(folder)
    return None


@cache
def _warn_once(folder: Path) -> None:
    message = (
        f"other users can write to {folder}, so kernels are not cached there and each run compiles "
        "its own. Delete that folder, or set NUMBA_CACHE_DIR to one that is yours alone"
    )
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can write to a file or folder."""
    if sys.platform == "win32":  # Its modes say nothing about who has access.
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@cache
def _platform() -> str:
    """Not the compiler's version: the code calls only the C library and Python's stable API."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    layouts = sys.implementation.cache_tag, object.__basicsize__, np.__version__.partition(".")[0]
    settings = machine.checks_bounds(), os.environ.get("NUMBA_OPT")
    return repr((hashlib.sha256(sources).hexdigest(), machine.target(), layouts, settings))
