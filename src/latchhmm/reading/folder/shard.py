"""Whole cases in a compact file: about a byte for each event, and no pickle."""

import json
import zipfile
from typing import Any, NamedTuple

import numpy as np

from latchhmm.atomic import replacing
from latchhmm.data.events import Events, offsets_of
from latchhmm.reading.folder.job import damaged
from latchhmm.reading.log import EventLog


class Shard(NamedTuple):
    """Each method reads only what it returns."""

    path: str

    def write(self, log: EventLog, places: np.ndarray) -> None:
        code_of: dict[Any, int] = {}
        labels = [code_of.setdefault(label, len(code_of)) for label in log.labels or []]
        arrays: dict[str, Any] = {
            "symbols": _packed(log.coded.symbols),
            "codes": narrowed(log.coded.codes),
            "lengths": narrowed(log.coded.lengths),
            "cases": _packed(log.cases),
            "classes": _packed(list(code_of)),
            "labels": narrowed(np.array(labels, np.int64)),
            "starts": np.zeros((0, len(log))) if log.starts is None else log.starts,
            "places": places,
        }
        with replacing(self.path) as stream:
            np.savez(stream, **arrays)

    def sequences(self) -> Events:
        symbols = (tuple(s) if isinstance(s, list) else s for s in self._values("symbols"))
        codes, lengths = self._array("codes").astype(np.int32), self._array("lengths")
        coded = Events(tuple(symbols), codes, offsets_of(lengths))
        # Kernels check no bounds.
        fits = coded.offsets[-1] == len(codes) and lengths.min(initial=0) >= 0
        if not fits or codes.min(initial=0) < 0 or codes.max(initial=-1) >= len(coded.symbols):
            raise damaged(self.path)
        return coded

    def cases(self) -> list[str]:
        return self._values("cases")

    def labels(self, classes: tuple[Any, ...]) -> np.ndarray:
        """(cases,): positions in `classes`, which must hold every label."""
        position = {label: i for i, label in enumerate(classes)}
        table = np.array([position[label] for label in self._values("classes")], np.int64)
        return table[self._array("labels")]

    def starts(self) -> np.ndarray:
        """(readings, cases): as in EventLog, with no reading if there are no times."""
        return self._array("starts")

    def places(self) -> np.ndarray:
        """(cases,) ascending: where each case, or its stream, first appears in the files."""
        return self._array("places")

    def _values(self, name: str) -> list[Any]:
        return json.loads(self._array(name).tobytes())

    def _array(self, name: str) -> np.ndarray:
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                return arrays[name]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise damaged(self.path) from None


def _packed(values: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(values).encode(), np.uint8)


def narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))
