"""A monitor's state as a file: a line of JSON, some arrays, and a checksum."""

import hashlib
import json
import math
from typing import Annotated, Any, Final, Literal, NamedTuple

import msgspec
import numpy as np

from latchhmm import atomic, model_file, stored
from latchhmm.data.events import ABSENT
from latchhmm.errors import InputError
from latchhmm.forecast.alerting import episodes, loop, rows
from latchhmm.forecast.alerting.loop import Batch
from latchhmm.forecast.alerting.rows import CaseRows
from latchhmm.latches import serialising
from latchhmm.latches.registers import CODE, TIME
from latchhmm.monitor.lines_read import Landmarks
from latchhmm.monitor.open_cases import Keys, OpenCases
from latchhmm.monitor.order import Parcel
from latchhmm.reading.live.timeless import Waiting
from latchhmm.stored import Finite

FORMAT = "latchhmm snapshot"
VERSION: Final = 3
_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_HEAD = 2**25
_ROWS_AT_ONCE = 2**14

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Progress(stored.Record, kw_only=True):
    """How far the monitor and its reader had got."""

    events: _Count
    recent: list[Finite]  # the last events' times
    header: str | None
    time: Finite | None  # of a log that names no year
    latest: Finite | None = None
    sweep_in: Annotated[int, msgspec.Meta(ge=1, le=2**53)] | None = None
    # Since version 3:
    previous: Finite | None = None
    reach: Finite | None = None
    time_form: tuple[_Count, Annotated[str, msgspec.Meta(pattern="^[T ]$")]] | None = None
    timeless: Waiting = msgspec.field(default_factory=dict)  # rows that await a time
    doubted: Annotated[int, msgspec.Meta(ge=0, le=1)] = 0  # of the waiting events, the last


class _Head(Progress, kw_only=True):
    format: str
    version: Literal[1, 2, 3]
    model: str
    cases: _Count
    key_bytes: _Count
    # Since version 3:
    classes: list[str] = msgspec.field(default_factory=list)
    width: _Count = 0  # of a case's row
    lines: tuple[_Count, _Count, _Count, _Count] = (0, 0, 0, 0)  # all, landmarks, tops, headers
    waiting: tuple[_Count, _Count, _Count, _Count] = (0, 0, 0, 0)  # events, bytes, inputs, sources


class Snapshot(NamedTuple):
    """Of a snapshot that another model made, `numbers` are cases to which nothing has happened but
    their alerts, and no events are waiting."""

    progress: Progress
    keys: Keys
    numbers: np.ndarray
    lines: Landmarks
    waiting: Parcel | None
    is_own: bool = True


def write(path: atomic.StrPath, own: CaseRows, saved: Snapshot) -> None:
    atomic.check_writable(path)
    progress, keys, numbers, lines, waiting, _ = saved
    assert waiting is not None
    kept, batch = _stored_columns(own), waiting.batch
    head = _Head(
        format=FORMAT,
        version=VERSION,
        model=_fingerprint(own),
        cases=len(numbers),
        key_bytes=len(keys.text),
        classes=list(map(str, own.model.output_symbols)),
        width=len(kept),
        lines=(lines.n_lines, len(lines.positions), len(lines.tops), len(lines.headers)),
        waiting=(waiting.size, len(waiting.keys.text), batch.inputs.shape[1], len(batch.values)),
        **msgspec.structs.asdict(progress),
    )
    first = json.dumps({"format": FORMAT} | msgspec.to_builtins(head))
    digest = hashlib.sha256()
    with atomic.replacing(path) as stream:

        def put(array: np.ndarray) -> None:
            content = array.astype(array.dtype.newbyteorder("<")).tobytes()
            stream.write(content)
            digest.update(content)

        put(np.frombuffer(f"{first}\n".encode(), np.uint8))
        for array in keys:
            put(array)
        for start in range(0, len(numbers), _ROWS_AT_ONCE):
            put(numbers[start : start + _ROWS_AT_ONCE, kept])
        for array in *lines[1:], *waiting.keys, *batch, waiting.lines:
            put(array)
        stream.write(digest.digest())


def read(path: atomic.StrPath, own: CaseRows) -> Snapshot:
    first, content = _parts(path)
    version = first["version"]
    is_own = first.get("model") == (_fingerprint_1 if version == 1 else _fingerprint)(own)
    if not is_own and version < 3:
        raise InputError(
            f"the snapshot {path} was made with another model, by a release that did not record "
            "what it had read. Use that model, or remove the snapshot to start with no open cases"
        )
    try:
        head: _Head = stored.checked(first, _Head, "its first line")
        body = _Body(content)
        keys = body.keys(head.cases, head.key_bytes)
        numbers = np.repeat(own.fresh, head.cases, axis=0)
        if version == 3:
            _fill(numbers, head, body, own, is_own)
            lines, waiting = _lines(head, body), _waiting(head, body)
        else:
            (_fill_1 if version == 1 else _fill_2)(numbers, body, own)
            lines, waiting = Landmarks.empty(), None
        body.check_finished()
        _check_cases(keys, numbers, own)
        if waiting is not None and is_own:
            _check_waiting(waiting, head, own)
    except InputError as error:
        raise _damaged(path, error) from None
    return Snapshot(head, keys, numbers, lines, waiting if is_own else None, is_own)


class _Body:
    """The arrays, one after another."""

    _WRONG_SIZE = "its size does not fit its number of cases"

    def __init__(self, content: memoryview) -> None:
        self._rest = content

    def array(self, kind: Any, *shape: int) -> np.ndarray:
        dtype = np.dtype(kind)
        size = dtype.itemsize * math.prod(shape)
        if size > len(self._rest):
            raise InputError(self._WRONG_SIZE)
        part, self._rest = self._rest[:size], self._rest[size:]
        return np.frombuffer(part, dtype.newbyteorder("<")).astype(dtype).reshape(shape)

    def keys(self, count: int, n_bytes: int) -> Keys:
        return Keys(self.array(np.uint8, n_bytes), self.array(np.int64, count + 1))

    def check_finished(self) -> None:
        if len(self._rest):
            raise InputError(self._WRONG_SIZE)


def _stored_columns(own: CaseRows) -> np.ndarray:
    """The rest of a row follows from these."""
    return np.r_[: rows.DUE, own.layout.episodes : own.fresh.shape[1]]


def _fill(numbers: np.ndarray, head: _Head, body: _Body, own: CaseRows, is_own: bool) -> None:
    kept, columns = body.array(float, head.cases, head.width), _stored_columns(own)
    if head.width < rows.DUE + 2 * len(head.classes) or (is_own and head.width != len(columns)):
        raise InputError("its cases do not fit its model")
    if is_own:
        numbers[:, columns] = kept
        return
    numbers[:, : rows.DUE] = kept[:, : rows.DUE]
    numbers[:, rows.PROGRESS] = 0
    for y, name in enumerate(map(str, own.model.output_symbols)):
        if name in head.classes:
            to, at = own.layout.episodes + 2 * y, rows.DUE + 2 * head.classes.index(name)
            numbers[:, to : to + 2] = kept[:, at : at + 2]


def _lines(head: _Head, body: _Body) -> Landmarks:
    count, n_landmarks, n_tops, n_headers = head.lines
    sizes = n_landmarks, n_landmarks, n_tops, n_headers
    lines = Landmarks(count, *(body.array(np.int64, size) for size in sizes))
    is_ascending = (np.diff(lines.positions, prepend=-1) > 0).all()
    if not (is_ascending and lines.positions.max(initial=-1) == count - 1 and 0 in lines.tops[:1]):
        raise InputError("its record of lines is out of order")
    return lines


def _waiting(head: _Head, body: _Body) -> Parcel:
    size, n_bytes, width, n_sources = head.waiting
    keys = body.keys(size, n_bytes)
    batch = Batch(
        body.array(np.int64, size, width),
        body.array(np.int8, size),
        body.array(float, size),
        body.array(float, n_sources, size * width + 1),
        body.array(np.uint8, size) != 0,
        body.array(np.uint8, size) != 0,
    )
    return Parcel(keys, batch, body.array(np.int64, size))


def _fill_2(numbers: np.ndarray, body: _Body, own: CaseRows) -> None:
    """Version 2 knew no bursts, and kept for each class the time until which it was muted."""
    n_classes, layout = len(own.model.output_symbols), own.layout
    width = rows.HUSHED + n_classes + numbers.shape[1] - layout.graded
    old = body.array(float, len(numbers), width)
    about, muted, states = np.hsplit(old, [rows.HUSHED, rows.HUSHED + n_classes])
    numbers[:, : rows.HUSHED] = about
    numbers[:, layout.graded :] = states
    _fill_episodes(numbers, muted > -np.inf, own)


def _fill_1(numbers: np.ndarray, body: _Body, own: CaseRows) -> None:
    """Version 1 had floats: four about the case, a score for each class, and the graded states.
    Then came small integers: the status, one not needed, which classes had alerted, and a state
    for each block."""
    model, layout = own.model, own.layout
    n_classes, n_graded = len(model.output_symbols), layout.registers - layout.graded
    largest = max(2, int(np.diff(model.first_state).max(initial=0)) - 1)
    floats = body.array(float, len(numbers), 4 + n_classes + n_graded)
    flags = body.array(np.min_scalar_type(largest), len(numbers), 2 + n_classes + len(model.blocks))
    about, _, graded = np.hsplit(floats, [4, 4 + n_classes])
    status, alerted, states = np.hsplit(flags, [2, 2 + n_classes])
    numbers[:, [rows.LAST_TIME, rows.START_TIME, rows.REPEAT, rows.SERIAL]] = about
    numbers[:, rows.STATUS] = status[:, 0]
    numbers[:, layout.registers + TIME] = about[:, 0]
    numbers[:, layout.graded : layout.registers] = graded
    is_crisp = np.array([block.is_crisp for block in model.blocks], bool)
    numbers[:, layout.registers + own.terms.blocks[:, 0]] = states[:, is_crisp]
    _fill_episodes(numbers, alerted > 0, own)


def _fill_episodes(numbers: np.ndarray, has_alerted: np.ndarray, own: CaseRows) -> None:
    states = np.where(has_alerted, episodes.STANDING, episodes.QUIET)
    numbers[:, own.layout.episodes : own.layout.graded : 2] = states
    if own.question.judged != "point":  # Steps were counted only towards a point.
        numbers[:, rows.PROGRESS] = 1


def _fingerprint(own: CaseRows) -> str:
    """Of what each number in a row means and how it is scored, however the model was saved."""
    model, registers = own.model, own.latches.registers
    # What version 2 did not know is named only where it is used, so that its models still match.
    instructions, newer = list[Any](), list[Any]()
    for *head, when in registers.instructions:
        test = when.events, when.previous, when.number[:3], when.bounds, when.gates
        instructions.append((*head, test))
        if when.number.is_equality or when.guards:
            newer.append((len(instructions), when.number, when.guards))
    for source, names in registers.sources.items():
        if source.form not in ("number", "category"):
            newer.append((source, names))
    columns = {source.column: names for source, names in registers.sources.items()}
    meaning = model.input_symbols, model.output_symbols, instructions, columns, *newer
    digest = hashlib.sha256(json.dumps(meaning, default=int).encode())
    at_start = getattr(model.output, "bias", ())
    blocks = [part for block in model.blocks for part in (block.inputs, block.moves, block.initial)]
    for array in at_start, own.weights, own.latches.table.readouts, *own.tests, *blocks:
        digest.update((np.ravel(array) + 0.0).astype("<f8"))  # The sum makes -0 into 0.
    return digest.hexdigest()


def _fingerprint_1(own: CaseRows) -> str:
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
    if head.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has snapshot version {head.get('version')!r:.20}, and this latchhmm reads "
            f"up to version {VERSION}. Upgrade latchhmm"
        )
    digest = hashlib.sha256(first)
    digest.update(rest[:-_DIGEST_BYTES])
    if digest.digest() != rest[-_DIGEST_BYTES:]:
        raise _damaged(path, "it is cut off, or its checksum does not match its content")
    return head, rest[:-_DIGEST_BYTES]


# Kernels check no bounds, so whatever they use as an index is checked here.


def _check_keys(keys: Keys) -> None:
    text, offsets = keys
    if offsets[0] != 0 or offsets[-1] != len(text) or (offsets[1:] < offsets[:-1]).any():
        raise InputError("its case ids are out of place")


def _check_cases(keys: Keys, numbers: np.ndarray, own: CaseRows) -> None:
    _check_keys(keys)
    if len(OpenCases(keys, numbers[:, :0], numbers[:, :0])) != len(numbers):
        raise InputError("it names a case twice")
    x, model = numbers[:, own.layout.registers :], own.model
    states = x[:, own.terms.blocks[:, 0]]
    n_states = [block.structure.n_states for block in model.blocks if block.is_crisp]
    x[:, :TIME] = own.latches.table.initial[:TIME]  # the constants
    is_possible = ((states >= 0) & (states < n_states)).all(axis=1)
    is_possible &= ~(x[:, CODE] >= len(model.input_symbols))
    is_open = numbers[:, rows.STATUS] == rows.OPEN
    if not (np.isfinite(numbers[:, : rows.HUSHED]).all() and is_possible[is_open].all()):
        raise InputError("a case is in a state that the model does not have")


def _check_waiting(waiting: Parcel, progress: Progress, own: CaseRows) -> None:
    _check_keys(waiting.keys)
    batch = waiting.batch
    fits = len(batch.values) == len(own.latches.registers.sources) and batch.inputs.shape[1] > 0
    fits &= bool(((batch.inputs >= ABSENT) & (batch.inputs < len(own.model.input_symbols))).all())
    fits &= bool(((batch.marks >= loop.CLOCK) & (batch.marks <= loop.END)).all())
    if not (fits and np.isfinite(batch.seconds).all() and progress.doubted <= waiting.size):
        raise InputError("an event that waits in it does not fit the model")
