"""Which cases of the training log were held out, so that a later report can tell them apart."""

import base64
import hashlib
from typing import Any

import numpy as np

from latchhmm.data.events import Events
from latchhmm.model.parameters import Model


def remember(
    model: Model, sequences: Events, labels: np.ndarray, held_out: np.ndarray
) -> dict[str, str]:
    """For `evidence["split"]`. The arguments cover every case given to `fit`, in that order."""
    marks = base64.b64encode(np.packbits(np.asarray(held_out, bool)).tobytes())
    return {"digest": _digest(model, sequences, labels), "held_out": marks.decode()}


def recall(model: Model, split: Any, sequences: Events, labels: np.ndarray) -> np.ndarray | None:
    """(cases,) bool: the held-out cases, if these are the very cases that the model learnt from."""
    if not isinstance(split, dict) or split.get("digest") != _digest(model, sequences, labels):
        return None
    try:
        marks = np.frombuffer(base64.b64decode(split["held_out"]), np.uint8)
    except (KeyError, TypeError, ValueError):
        return None
    return np.unpackbits(marks, count=len(labels)).astype(bool)


def _digest(model: Model, sequences: Events, labels: np.ndarray) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for part in sequences.recode(model.input_symbols).codes, sequences.lengths, labels:
        digest.update(np.ascontiguousarray(part, "<i4").data)
    return digest.hexdigest()
