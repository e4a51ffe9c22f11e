"""A monitor's open cases as a file: a line of JSON, four arrays, and a checksum."""

import hashlib
import json
from typing import Any

import numpy as np

from latchhmm import atomic
from latchhmm.errors import InputError
from latchhmm.model import fields, file, serialising
from latchhmm.model.parameters import Model
from latchhmm.monitor import online
from latchhmm.monitor.open_cases import Keys, OpenCases
from latchhmm.monitor.tracking import Tracker

FORMAT = "latchhmm snapshot"
VERSION = 1
_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_HEAD = 2**25
_ENTRIES = (
    "format",
    "version",
    "model",
    "cases",
    "key_bytes",
    "events",
    "recent",
    "header",
    "time",
)


def write(path: atomic.StrPath, tracker: Tracker, header: str | None, time: float | None) -> None:
    """`header` and `time` are what the reader needs to go on where it stopped."""
    atomic.check_writable(path)
    tracker.sweep()
    cases = tracker.cases
    head = {
        "format": FORMAT,
        "version": VERSION,
        "model": _fingerprint(tracker.filter.model),
        "cases": len(cases),
        "key_bytes": len(cases.keys.text),
        "events": int(tracker.totals[online.N_EVENTS]),
        "recent": tracker.recent.tolist(),
        "header": header,
        "time": time,
    }
    arrays = (part.astype(part.dtype.newbyteorder("<"), copy=False) for part in _arrays(cases))
    parts: list[Any] = [json.dumps(head).encode() + b"\n", *(array.ravel() for array in arrays)]
    digest = hashlib.sha256()
    with atomic.replacing(path) as stream:
        for part in parts:
            stream.write(part)
            digest.update(part)
        stream.write(digest.digest())


def read(path: atomic.StrPath, tracker: Tracker) -> tuple[str | None, float | None]:
    """Give `tracker` the snapshot's cases, or leave it as it is and raise InputError."""
    head, body = _parts(path)
    if head.get("model") != _fingerprint(tracker.filter.model):
        raise InputError(
            f"the snapshot {path} was made with another model. Use that model, or remove the "
            "snapshot to start with no open cases"
        )
    try:
        fields.record(head, "its first line", _ENTRIES)
        cases = _cases(head, body, tracker.filter)
        n_events = fields.whole(head["events"], "events", 0, 2**53)
        recent = fields.items(head["recent"], "recent")
        times = fields.numbers(recent, "recent", (len(recent),))
        time = None if head["time"] is None else float(fields.numbers(head["time"], "time", ()))
        if not isinstance(head["header"], str | None):
            raise InputError("header must be text")
    except InputError as error:
        raise _damaged(path, error) from None
    tracker.cases, tracker.recent, tracker.totals[online.N_EVENTS] = cases, times, n_events
    tracker.sweep()
    return head["header"], time


def _fingerprint(model: Model) -> str:
    return file.checksum(json.loads(json.dumps(serialising.to_json(model))))


def _arrays(cases: OpenCases) -> tuple[np.ndarray, ...]:
    return cases.keys.text, cases.keys.offsets, cases.numbers, cases.flags


def _damaged(path: atomic.StrPath, cause: object) -> InputError:
    return InputError(f"the snapshot {path} is damaged: {cause}")


def _parts(path: atomic.StrPath) -> tuple[dict[str, Any], memoryview]:
    try:
        with open(path, "rb") as stream:
            first = stream.readline(_LONGEST_HEAD)
            if not first.startswith(json.dumps({"format": FORMAT})[:-1].encode()):
                raise InputError(f"{path} is not a latchhmm snapshot")
            rest = memoryview(stream.read())
    except OSError as error:
        raise InputError(f"cannot read the snapshot {path}: {error.strerror}") from None
    try:
        head = json.loads(first)
    except (ValueError, RecursionError):
        raise _damaged(path, "its first line is not JSON") from None
    if head.get("version") != VERSION:
        raise InputError(
            f"{path} has snapshot version {head.get('version')!r:.20}, and this latchhmm reads "
            f"version {VERSION}. Upgrade latchhmm"
        )
    digest = hashlib.sha256(first)
    digest.update(rest[:-_DIGEST_BYTES])
    if digest.digest() != rest[-_DIGEST_BYTES:]:
        raise _damaged(path, "it is cut off, or its checksum does not match its content")
    return head, rest[:-_DIGEST_BYTES]


def _cases(head: dict[str, Any], body: memoryview, model_filter: online.OnlineFilter) -> OpenCases:
    """Kernels check no bounds, so whatever they use as an index is checked here."""
    n_cases, n_bytes = (
        fields.whole(head[key], key, 0, len(body)) for key in ("cases", "key_bytes")
    )
    likes = _arrays(model_filter.no_cases())
    counts = n_bytes, n_cases + 1, n_cases * likes[2].shape[1], n_cases * likes[3].shape[1]
    starts = np.cumsum([0, *(n * like.itemsize for n, like in zip(counts, likes, strict=True))])
    if starts[-1] != len(body):
        raise InputError("its size does not fit its number of cases")
    text, offsets, numbers, flags = (
        np.frombuffer(body, like.dtype.newbyteorder("<"), count, start)
        .astype(like.dtype)
        .reshape(-1, *like.shape[1:])
        for like, count, start in zip(likes, counts, starts, strict=False)
    )
    if offsets[0] != 0 or offsets[-1] != n_bytes or (offsets[1:] < offsets[:-1]).any():
        raise InputError("its case ids are out of place")
    if not np.isfinite(numbers).all() or (flags >= model_filter.flag_limits).any():
        raise InputError("a case is in a state that the model does not have")
    cases = OpenCases(Keys(text, offsets), numbers, flags)
    if len(cases) != n_cases:
        raise InputError("it names a case twice")
    return cases
