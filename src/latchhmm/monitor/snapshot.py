"""A monitor's open cases as a file: a line of JSON, the cases' arrays, and a checksum."""

import hashlib
import json
import math
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from latchhmm import atomic, model_file, stored
from latchhmm.errors import InputError
from latchhmm.latches import serialising
from latchhmm.latches.registers import CODE, TIME
from latchhmm.monitor import online, rows, tracking
from latchhmm.monitor.open_cases import Keys, OpenCases
from latchhmm.monitor.rows import Rows
from latchhmm.monitor.tracking import Tracker
from latchhmm.stored import Finite

FORMAT = "latchhmm snapshot"
VERSION = 2
_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_HEAD = 2**25

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class _Head(stored.Record):
    format: str
    version: Literal[1, 2]
    model: str
    cases: _Count
    key_bytes: _Count
    events: _Count
    recent: list[Finite]
    header: str | None  # This and the next let the reader go on where it stopped.
    time: Finite | None
    latest: Finite | None = None
    sweep_in: Annotated[int, msgspec.Meta(ge=1, le=2**53)] | None = None


def write(path: atomic.StrPath, tracker: Tracker, header: str | None, time: float | None) -> None:
    atomic.check_writable(path)
    keys, n_events = tracker.cases.keys, int(tracker.totals[online.N_EVENTS])
    about = _fingerprint(tracker.rows), len(tracker.cases), len(keys.text), n_events
    latest = None if tracker.latest == -math.inf else tracker.latest
    recent, sweep_in = tracker.recent.tolist(), tracker.sweep_at - n_events
    record = _Head(FORMAT, 2, *about, recent, header, time, latest, sweep_in)
    head = json.dumps(msgspec.to_builtins(record))
    digest = hashlib.sha256()
    with atomic.replacing(path) as stream:

        def put(part: Any) -> None:
            stream.write(part)
            digest.update(part)

        for part in f"{head}\n".encode(), keys.text, keys.offsets.astype("<i8"):
            put(part)
        for numbers in np.array_split(tracker.cases.numbers, len(tracker.cases) // 2**14 + 1):
            put(numbers[:, tracker.rows.stored].astype("<f8").ravel())
        stream.write(digest.digest())


def read(path: atomic.StrPath, tracker: Tracker) -> tuple[str | None, float | None]:
    """Give `tracker` the snapshot's cases, or leave it as it is and raise InputError."""
    first, body = _parts(path)
    is_old = first["version"] == 1
    if first.get("model") != (_fingerprint_1 if is_old else _fingerprint)(tracker.rows):
        raise InputError(
            f"the snapshot {path} was made with another model. Use that model, or remove the "
            "snapshot to start with no open cases"
        )
    try:
        head: _Head = stored.checked(first, _Head, "its first line")
        keys, numbers = (_cases_1 if is_old else _cases)(head, body, tracker.rows)
        _check(keys, numbers, tracker.rows)
        cases = OpenCases(keys, numbers, tracker.rows.rescore(numbers))
        if len(cases) != head.cases:
            raise InputError("it names a case twice")
    except InputError as error:
        raise _damaged(path, error) from None
    tracker.adopt(cases)
    tracker.recent, tracker.totals[online.N_EVENTS] = np.array(head.recent, float), head.events
    tracker.latest = max(head.recent, default=-math.inf) if head.latest is None else head.latest
    tracker.sweep_at = head.events + (head.sweep_in or tracking.SWEEP_AFTER)
    return head.header, head.time


def _fingerprint(own: Rows) -> str:
    """Of what each number in a row means and how it is scored, however the model was saved."""
    model, registers = own.model, own.latches.registers
    # Laid out as version 2 had them, before a number could be an equality or a step had guards.
    instructions = [
        (*head, (when.events, when.previous, when.number[:3], when.bounds, when.gates))
        for *head, when in registers.instructions
    ]
    columns = {source.column: names for source, names in registers.sources.items()}
    meaning = model.input_symbols, model.output_symbols, instructions, columns
    digest = hashlib.sha256(json.dumps(meaning, default=int).encode())
    at_start = getattr(model.output, "bias", ())
    blocks = [part for block in model.blocks for part in (block.inputs, block.moves, block.initial)]
    for array in at_start, own.weights, own.latches.table.readouts, *own.tests, *blocks:
        digest.update((np.ravel(array) + 0.0).astype("<f8"))  # The sum makes -0 into 0.
    return digest.hexdigest()


def _fingerprint_1(own: Rows) -> str:
    """A model of version 1 still serialises as it did."""
    return model_file.checksum(json.loads(json.dumps(serialising.to_json(own.model))))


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
    if head.get("version") not in (1, VERSION):
        raise InputError(
            f"{path} has snapshot version {head.get('version')!r:.20}, and this latchhmm reads "
            f"up to version {VERSION}. Upgrade latchhmm"
        )
    digest = hashlib.sha256(first)
    digest.update(rest[:-_DIGEST_BYTES])
    if digest.digest() != rest[-_DIGEST_BYTES:]:
        raise _damaged(path, "it is cut off, or its checksum does not match its content")
    return head, rest[:-_DIGEST_BYTES]


def _arrays(head: _Head, body: memoryview, *kinds: tuple[Any, int]) -> tuple[Keys, np.ndarray]:
    """The cases' ids, and a table for each (type, width) side by side."""
    sizes = [head.key_bytes, 8 * (head.cases + 1)]
    sizes += [np.dtype(kind).itemsize * width * head.cases for kind, width in kinds]
    if sum(sizes) != len(body):
        raise InputError("its size does not fit its number of cases")
    text, offsets, *parts = np.split(np.frombuffer(body, np.uint8), np.cumsum(sizes[:-1]))
    tables = [p.view(kind).reshape(-1, n) for p, (kind, n) in zip(parts, kinds, strict=True)]
    keys = Keys(text.copy(), offsets.view("<i8").astype(np.int64))
    return keys, np.hstack(tables) if len(tables) > 1 else tables[0]


def _cases(head: _Head, body: memoryview, own: Rows) -> tuple[Keys, np.ndarray]:
    keys, kept = _arrays(head, body, ("<f8", len(own.stored)))
    numbers = np.repeat(own.fresh, head.cases, axis=0)
    numbers[:, own.stored] = kept
    return keys, numbers


def _cases_1(head: _Head, body: memoryview, own: Rows) -> tuple[Keys, np.ndarray]:
    """Version 1 had floats: four about the case, a score for each class, and the graded states.
    Then came small integers: the status, one not needed, which classes had alerted, and a state
    for each block."""
    model, layout = own.model, own.layout
    n_classes, n_graded = len(model.output_symbols), layout.registers - layout.graded
    largest = max(2, int(np.diff(model.first_state).max(initial=0)) - 1)
    floats = "<f8", 4 + n_classes + n_graded
    flags = np.min_scalar_type(largest).newbyteorder("<"), 2 + n_classes + len(model.blocks)
    keys, old = _arrays(head, body, floats, flags)
    edges = np.cumsum([4, n_classes, n_graded, 2, n_classes])
    about, _, graded, status, alerted, states = np.split(old, edges, axis=1)
    numbers = np.repeat(own.fresh, head.cases, axis=0)
    numbers[:, [rows.LAST_TIME, rows.START_TIME, rows.REPEAT, rows.SERIAL]] = about
    numbers[:, rows.STATUS], numbers[:, layout.registers + TIME] = status[:, 0], about[:, 0]
    numbers[:, layout.muted : layout.graded] = np.where(alerted, np.inf, -np.inf)
    numbers[:, layout.graded : layout.registers] = graded
    is_crisp = np.array([block.is_crisp for block in model.blocks], bool)
    numbers[:, layout.registers + own.terms.blocks[:, 0]] = states[:, is_crisp]
    return keys, numbers


def _check(keys: Keys, numbers: np.ndarray, own: Rows) -> None:
    """Kernels check no bounds, so whatever they use as an index is checked here."""
    text, offsets = keys
    if offsets[0] != 0 or offsets[-1] != len(text) or (offsets[1:] < offsets[:-1]).any():
        raise InputError("its case ids are out of place")
    x, model = numbers[:, own.layout.registers :], own.model
    states = x[:, own.terms.blocks[:, 0]]
    n_states = [block.structure.n_states for block in model.blocks if block.is_crisp]
    x[:, :TIME] = own.latches.table.initial[:TIME]  # the constants
    is_possible = ((states >= 0) & (states < n_states)).all(axis=1)
    is_possible &= ~(x[:, CODE] >= len(model.input_symbols))
    is_open = numbers[:, rows.STATUS] == rows.OPEN
    if not (np.isfinite(numbers[:, : rows.DUE]).all() and is_possible[is_open].all()):
        raise InputError("a case is in a state that the model does not have")
    numbers[~is_open, rows.DUE :] = own.fresh[0, rows.DUE :]
