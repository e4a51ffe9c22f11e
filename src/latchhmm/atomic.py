"""Files that are written whole or not at all, and by one process at a time."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from latchhmm.errors import InputError

StrPath = str | os.PathLike[str]

FOLDER_LOCK = ".lock"
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # As many as Linux follows.


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` once the block ends without error.

    A pipe, a device or an open descriptor such as /dev/stdout is written to as it stands.
    """
    try:
        with _open_stream(path) if _is_stream(path) else _scratch_for(path) as stream:
            yield stream
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(".part"):
            error.filename = os.fspath(path)
        raise


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def check_writable(path: StrPath) -> None:
    """Refuse an output path now, rather than after the work."""
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    if _is_stream(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


@contextmanager
def exclusive(path: StrPath, what: str) -> Iterator[None]:
    """Have a file or folder to oneself, or raise InputError. The lock ends with its process."""
    from filelock import FileLock, Timeout

    target = Path(os.path.realpath(path))
    beside = target / FOLDER_LOCK if target.is_dir() else target.with_name(f".{target.name}.lock")
    lock = FileLock(beside, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"the {what} {path} is in use by another run. Wait for that to end, or name another"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # While it is held, so that nobody else's lock is removed.
            os.unlink(lock.lock_file)
        lock.release()


def _is_stream(path: StrPath) -> bool:
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _descriptor(path: StrPath) -> re.Match[str] | None:
    """The open descriptor that `path` leads to. `realpath` would go on to the file behind it."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if (found := _DESCRIPTOR.fullmatch(path)) or not os.path.islink(path):
            return found
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _open_stream(path: StrPath) -> BinaryIO:
    found = _descriptor(path)
    if found is None or int(found["process"] or os.getpid()) != os.getpid():
        return open(path, "ab")
    # Opening it anew would lose its position, and what is printed next would overwrite ours.
    sys.stdout.flush()
    return open(int(found["number"]), "wb", closefd=False)


@contextmanager
def _scratch_for(path: StrPath) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    prefix = f".{target.name[:50]}."
    _clear_abandoned(target.parent, prefix)
    while True:
        scratch = target.with_name(f"{prefix}{os.urandom(4).hex()}.part")
        try:
            with open(scratch, "xb") as stream, _marked_as_live(stream):
                if not scratch.exists():  # Another save cleared it before it was marked.
                    continue
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                stream.close()  # Windows renames no open file.
                if target.exists():
                    shutil.copymode(target, scratch)
                os.replace(scratch, target)
                return
        finally:
            with suppress(OSError):
                scratch.unlink()


@contextmanager
def _marked_as_live(stream: BinaryIO) -> Iterator[None]:
    """A lock that outlasts closing `stream`, but not the process. Windows needs none, since it
    refuses to delete an open file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with open(os.dup(stream.fileno()), "wb") as twin:
        with suppress(OSError):  # Where there are no locks, nothing is cleared either.
            fcntl.flock(twin, fcntl.LOCK_EX)
        yield


def _clear_abandoned(folder: Path, prefix: str) -> None:
    """Remove the scratch files that killed writers of the same file have left."""
    is_scratch = re.compile(re.escape(prefix) + r"[0-9a-f]{8}\.part").fullmatch
    with suppress(OSError):
        for name in filter(is_scratch, os.listdir(folder)):
            with suppress(OSError):
                _remove_unless_live(folder / name)


def _remove_unless_live(scratch: Path) -> None:
    if sys.platform == "win32":
        return scratch.unlink()
    import fcntl

    with open(scratch, "r+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        scratch.unlink()
