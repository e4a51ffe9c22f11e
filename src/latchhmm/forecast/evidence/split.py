"""Which cases of the training log were held out, so that a later report can tell them apart."""

import base64
import hashlib
from typing import Any

import numpy as np

from latchhmm.data.moments import Examples
from latchhmm.latches.model import RuleModel


def remember(model: RuleModel, examples: Examples, is_held_out: np.ndarray) -> dict[str, str]:
    """For `Evidence.split`, from all of a log's examples and a boolean for each."""
    marks = np.packbits(np.asarray(is_held_out, bool)[_starts_run(examples)])
    return {"digest": _digest(model, examples), "held_out": base64.b64encode(marks.data).decode()}


def recall(model: RuleModel, split: Any, examples: Examples) -> np.ndarray | None:
    """(moments,) bool: those held out, if these are the very ones that the model learnt from."""
    if not isinstance(split, dict) or split.get("digest") != _digest(model, examples):
        return None
    try:
        marks = np.frombuffer(base64.b64decode(split["held_out"]), np.uint8)
    except (KeyError, TypeError, ValueError):
        return None
    run = np.cumsum(_starts_run(examples)) - 1
    return np.unpackbits(marks, count=run[-1] + 1).astype(bool)[run]


def _starts_run(examples: Examples) -> np.ndarray:
    """A case, or a stretch of a stream's time, is held out whole and needs only one mark."""
    keys = examples.groups if examples.question.judged == "stream" else examples.moments.case
    return np.diff(keys, prepend=-1) != 0


def _digest(model: RuleModel, examples: Examples) -> str:
    digest, events = hashlib.blake2b(digest_size=16), examples.events
    for part in events.recode(model.input_symbols).codes, events.lengths:
        digest.update(np.ascontiguousarray(part, "<i4").data)
    targets = examples.targets[_starts_run(examples)]
    digest.update(np.ascontiguousarray(targets, "<i4" if examples.classes else "<f8").data)
    return digest.hexdigest()
