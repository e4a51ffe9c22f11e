"""The model file: one JSON object, which holds data and never code. See docs/model-file.md."""

import hashlib
import json
from typing import Any, Literal, NamedTuple

from latchhmm import atomic, stored
from latchhmm.errors import InputError
from latchhmm.hmm import limits
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.latches import serialising
from latchhmm.latches.model import RuleModel
from latchhmm.reading.schema import LogSchema

FORMAT = "latchhmm model"
VERSION = 3


class Saved(NamedTuple):
    estimator: str  # the name of the class
    settings: dict[str, Any]  # its constructor's arguments
    model: BlockModel
    training: dict[str, Any]  # what it keeps of the fit, besides the model
    reading: dict[str, Any] | None = None  # a `LogSchema`
    evidence: dict[str, Any] | None = None

    @property
    def has_steps(self) -> bool:
        """Whether it gives an output at every step, rather than one answer for a case."""
        return isinstance(self.model, SequenceModel)

    @property
    def is_detector(self) -> bool:
        """Whether it learnt with no labels, and scores how unusual a case is."""
        return self.estimator == "LatchDetector"

    @property
    def rule_model(self) -> RuleModel:
        if not isinstance(self.model, RuleModel):
            raise InputError("this needs a model with one answer for each case, not one a step")
        return self.model


class _Document(stored.Record):
    format: str
    version: Literal[1, 2, 3]  # Each only added entries, so one reader serves all.
    estimator: str
    settings: dict[str, Any]
    model: dict[str, Any]
    training: dict[str, Any]
    reading: dict[str, Any] | None
    evidence: dict[str, Any] | None


def write(path: atomic.StrPath, saved: Saved) -> None:
    atomic.check_writable(path)
    content = saved._asdict() | {"model": serialising.to_json(saved.model)}
    try:
        # Through JSON and back, so that the checks and the checksum see what a reader will.
        document = json.loads(_compact({"format": FORMAT, "version": VERSION, **content}))
        _saved(document)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot write {path}: {error}") from None
    document["checksum"] = checksum(document)
    lines = (f"{_compact(name)}:{_compact(value)}" for name, value in document.items())
    text = "{" + ",\n".join(lines) + "}\n"
    if len(text) > limits.FILE_BYTES:
        raise InputError(f"cannot write {path}: it would exceed {limits.FILE_BYTES >> 20} MiB")
    atomic.write_text(path, text)


def read(path: atomic.StrPath) -> Saved:
    document = _parsed(path)
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{path} has model format version {version!s:.20}, and this latchhmm reads "
            f"up to version {VERSION}. Upgrade latchhmm"
        )
    try:
        expected = document.pop("checksum", None)
        saved = _saved(document)
        if expected != checksum(document):
            raise InputError("its checksum does not match its content")
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    return saved


def damaged(path: atomic.StrPath, cause: object) -> InputError:
    return InputError(f"the model file {path} is damaged or was edited: {cause}")


def checksum(document: dict[str, Any]) -> str:
    """Catches a changed digit, which no other check could. Layout and key order do not count."""
    return hashlib.sha256(_compact(document, sort_keys=True).encode()).hexdigest()


def _compact(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys)


def _parsed(path: atomic.StrPath) -> dict[str, Any]:
    foreign = InputError(f"{path} is not a latchhmm model file")
    try:
        with open(path, "rb") as stream:
            head = stream.read(4096)
            if not head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise foreign
            content = head + stream.read(limits.FILE_BYTES)
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error.strerror}") from None
    if len(content) > limits.FILE_BYTES:
        raise InputError(f"{path} is larger than a model file's {limits.FILE_BYTES >> 20} MiB")
    if FORMAT.encode() not in content:
        raise foreign
    try:
        document = json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise damaged(path, f"it is cut short or is not JSON ({error})") from None
    if document.get("format") != FORMAT:
        raise foreign
    return document


def _saved(document: dict[str, Any]) -> Saved:
    record: _Document = stored.checked(document, _Document, "file")
    if record.reading is not None:
        LogSchema.from_json(record.reading)
    content = {name: getattr(record, name) for name in Saved._fields}
    return Saved(**content)._replace(model=serialising.from_json(record.model))
