"""The folder that holds a streamed log's shards: a scratch folder, or a checkpoint.

Every task leaves its result there, whole or not at all, and is not run again if that exists.
A checkpoint is such a folder that outlives a failure, and knows what it was made from.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from latchhmm.atomic import StrPath
from latchhmm.errors import InputError
from latchhmm.reading.folder.job import damaged, once

VERSION = 1
_HEADER = "checkpoint.json"
_OURS = re.compile(
    r"\.?(checkpoint|settings|store|searched|(rows|split|part|shard|sum)-[\w-]+)\..*"
)


@contextmanager
def scratch_folder(parent: StrPath | None) -> Iterator[str]:
    if parent is not None and not os.path.isdir(parent):
        raise InputError(f"the scratch folder {parent} does not exist")
    folder = os.path.abspath(tempfile.mkdtemp(prefix="latchhmm-", dir=parent))
    try:
        yield folder
    finally:
        # A worker may still finish a file while the folder is being emptied.
        for _ in range(3):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def opened(folder: StrPath, files: Sequence[str], reading: Any) -> Iterator[str]:
    """Make a checkpoint, or check that it was made from these files, read in this way."""
    folder = os.path.abspath(folder)
    is_new = not os.path.exists(os.path.join(folder, _HEADER))
    _make_or_check(folder, files, reading)
    try:
        yield folder
    except InputError:
        if is_new:  # The same command would only be refused again.
            remove(folder)
        raise


def _make_or_check(folder: str, files: Sequence[str], reading: Any) -> None:
    header = os.path.join(folder, _HEADER)
    if not os.path.isdir(folder):
        os.mkdir(folder)
    if not os.path.exists(header) and not all(map(_is_unfinished, os.listdir(folder))):
        raise InputError(f"{folder} is not a checkpoint. Name a new or an empty folder")
    reading = json.loads(json.dumps(reading, default=str))
    about = {"version": VERSION, "data": _fingerprint(files), "reading": reading}
    stored = once(header, lambda: about | {"polars": pl.__version__})
    if not isinstance(stored, dict):
        raise damaged(header)
    if stored.get("version") != VERSION:
        raise _refusal(folder, "by another version of latchhmm")
    if stored.get("data") != about["data"]:
        raise _refusal(folder, "from other data")
    if stored.get("reading") != reading:
        raise _refusal(folder, "with other settings for reading")
    # Parts are dealt by polars' hash, which may change with its version.
    if stored.get("polars") != pl.__version__ and "store.json" not in os.listdir(folder):
        raise _refusal(folder, "with another version of polars")


def agree_on_settings(folder: str, settings: dict[str, Any], seed: int) -> int:
    """Check that a fit goes on as it began, and return the seed that it began with."""
    path = os.path.join(folder, "settings.json")
    stored = once(path, lambda: {"settings": settings, "seed": seed})
    if not isinstance(stored, dict) or type(stored.get("seed")) is not int:
        raise damaged(path)
    if stored.get("settings") != json.loads(json.dumps(settings)):
        raise _refusal(folder, "with other settings for the model")
    return stored["seed"]


def remove(folder: str) -> None:
    """The header goes last, so that a removal that is cut short leaves a usable checkpoint."""
    names = filter(_OURS.fullmatch, os.listdir(folder))
    for name in sorted(names, key=lambda name: (name == _HEADER, not name.endswith(".json"))):
        os.unlink(os.path.join(folder, name))
    with suppress(OSError):  # It holds a file of the user's.
        os.rmdir(folder)


def _is_unfinished(name: str) -> bool:
    return name.startswith(f".{_HEADER}.")


def _fingerprint(files: Sequence[str]) -> str:
    """Of each file's name, size and time of change, since reading them all again is slow."""
    stats = [(os.path.basename(path), os.stat(path)) for path in files]
    facts = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _refusal(folder: str, how: str) -> InputError:
    return InputError(f"the checkpoint {folder} was made {how}. Delete it, or name another folder")
