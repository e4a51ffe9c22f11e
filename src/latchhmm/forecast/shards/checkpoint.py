"""The folder that holds a streamed log's shards: a scratch folder, or a checkpoint.

Every task leaves its result there, whole or not at all, and is not run again if that exists.
A checkpoint is such a folder that outlives a failure, and knows what it was made from.
"""

import hashlib
import json
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import to_builtins

from latchhmm import atomic
from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.reading.folder.job import damaged, once
from latchhmm.reading.folder.store import StoreFile
from latchhmm.reading.schema import LogSchema
from latchhmm.stored import Count, Record, checked

VERSION = 3
_SCRATCH_PREFIX = "latchhmm-"
_HEADER = "checkpoint.json"
_OURS = re.compile(
    r"\.?(checkpoint|settings|store|searched|(rows|split|part|shard|sum)-[\w-]+)\..*"
)


class _Header(Record):
    version: int
    data: str  # see `_fingerprint`
    reading: dict[str, Any]
    polars: str


class _Settings(Record):
    settings: dict[str, Any]
    seed: Count


@contextmanager
def scratch_folder(parent: StrPath | None) -> Iterator[str]:
    if parent is not None and not os.path.isdir(parent):
        raise InputError(f"the scratch folder {parent} does not exist")
    parent = os.path.abspath(parent or tempfile.gettempdir())
    _clear_abandoned(parent)
    folder = tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent)
    try:
        with atomic.exclusive(folder, "scratch folder"):
            Path(folder, _scratch_mark()).touch()
            yield folder
    finally:
        # A worker may still finish a file while the folder is being emptied.
        for _ in range(3):
            shutil.rmtree(folder, ignore_errors=True)


def _scratch_mark() -> str:
    """It is made once the folder is locked, and names the machine, since locks may be local."""
    return f".scratch-of-{platform.node()}"


def _clear_abandoned(parent: str) -> None:
    """Remove the scratch folders of runs that were killed, whose locks ended with them."""
    for folder in Path(parent).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(InputError, OSError):
            if not folder.is_symlink() and (folder / _scratch_mark()).exists():
                with atomic.exclusive(folder, "scratch folder"):
                    shutil.rmtree(folder)


@contextmanager
def opened(folder: StrPath, files: Sequence[str], reading: Any) -> Iterator[str]:
    """Make a checkpoint, or check that it was made from these files, read in this way."""
    folder = os.path.abspath(folder)
    with suppress(FileExistsError):
        os.mkdir(folder)
    names = os.listdir(folder)
    is_new = _HEADER not in names
    if is_new and not all(map(_is_unfinished, names)):
        raise InputError(f"{folder} is not a checkpoint. Name a new or an empty folder")
    try:
        with atomic.exclusive(folder, "checkpoint"):
            _make_or_check(folder, files, reading)
            try:
                yield folder
            except InputError:
                if is_new:  # The same command would only be refused again.
                    clear(folder)
                raise
    finally:
        with suppress(OSError):  # It holds work to go on from, or a file of the user's.
            os.rmdir(folder)


def _make_or_check(folder: str, files: Sequence[str], reading: Any) -> None:
    path = os.path.join(folder, _HEADER)
    now = _Header(VERSION, _fingerprint(files), _as_stored(reading), pl.__version__)
    found = once(path, lambda: to_builtins(now))
    if isinstance(found, dict) and found.get("version") not in range(1, VERSION + 1):
        raise _refusal(folder, "by another version of latchhmm")
    then = _checked(found, _Header, path)
    if then.data != now.data:
        raise _refusal(folder, "from other data")
    then.reading.pop("whole_case", None)  # An option that is gone: see `_is_still_usable`.
    if then.reading != now.reading:
        raise _refusal(folder, "with other settings for reading")
    store = os.path.join(folder, "store.json")
    if os.path.exists(store) and (then.version == VERSION or _is_still_usable(store)):
        return
    if then.version != VERSION:  # What it holds is of no use now, so the log is read again.
        clear(folder)
        once(path, lambda: to_builtins(now))
    elif then.polars != now.polars:  # Parts are dealt by polars' hash, which may have changed.
        raise _refusal(folder, "with another version of polars")


def _is_still_usable(store: str) -> bool:
    """Earlier versions kept streams in another form, and could cut whole cases at their outcome,
    which gives the label away."""
    schema = LogSchema.from_json(once(store, dict, StoreFile).recipe)
    return not schema.forecasts_streams and (schema.forecasts or not schema.asks_outcome)


def agree_on_settings(folder: str, settings: dict[str, Any], seed: int) -> int:
    """Check that a fit goes on as it began, and return the seed that it began with."""
    path, now = os.path.join(folder, "settings.json"), _Settings(_as_stored(settings), seed)
    then = _checked(once(path, lambda: to_builtins(now)), _Settings, path)
    if then.settings != now.settings:
        raise _refusal(folder, "with other settings for the model")
    return then.seed


def clear(folder: str) -> None:
    """The header goes last, so that clearing that is cut short leaves a usable checkpoint."""
    names = filter(_OURS.fullmatch, os.listdir(folder))
    for name in sorted(names, key=lambda name: (name == _HEADER, not name.endswith(".json"))):
        os.unlink(os.path.join(folder, name))


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def _checked(value: Any, kind: type, path: str) -> Any:
    try:
        return checked(value, kind, path)
    except InputError:
        raise damaged(path) from None


def _is_unfinished(name: str) -> bool:
    return name == atomic.FOLDER_LOCK or name.startswith(f".{_HEADER}.")


def _fingerprint(files: Sequence[str]) -> str:
    """Of each file's name, size and time of change, since reading them all again is slow."""
    stats = [(os.path.basename(path), os.stat(path)) for path in files]
    facts = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _refusal(folder: str, how: str) -> InputError:
    return InputError(f"the checkpoint {folder} was made {how}. Delete it, or name another folder")
