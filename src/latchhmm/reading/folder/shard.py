"""Whole cases in a compact file: each array in the narrowest type that holds it, and no pickle."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from latchhmm.atomic import replacing
from latchhmm.data.events import Column, Events, offsets_of
from latchhmm.data.symbols import Symbol
from latchhmm.reading.assembling.cases import Timeline
from latchhmm.reading.assembling.judging import Endings
from latchhmm.reading.assembling.ticks import Streams
from latchhmm.reading.folder.job import damaged
from latchhmm.reading.log import EventLog

_RECORDS: dict[str, Any] = {k.__name__: k for k in (Column, Endings, Events, Streams, Timeline)}
_FOR_FORECASTS = ("is_dated", "origin", "endings", "streams")


def shard_name(part: int) -> str:
    return f"shard-{part}.npz"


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
        more = {name: getattr(log, name) for name in _FOR_FORECASTS}
        more |= {"times": log.coded.times, "columns": dict(log.coded.columns)}
        arrays["more"] = _packed(_outline(more, arrays))
        with replacing(self.path) as stream:
            np.savez(stream, **arrays)

    def log(self) -> EventLog:
        """All of it but the schema, which the Store has. The first release kept no times."""
        with self._opened() as arrays:
            more = _filled(self._values("more"), arrays) if "more" in arrays else {}
        times, starts, classes = more.pop("times", None), self.starts(), self._values("classes")
        coded = replace(self.sequences(), times=times, columns=more.pop("columns", {}))
        labels = [classes[code] for code in self._array("labels").tolist()] or None
        starts_or_none = starts if len(starts) else None
        return EventLog(self.cases(), coded, labels, times=times, starts=starts_or_none, **more)

    def sequences(self) -> Events:
        """The events alone, with no times or values."""
        symbols = as_symbols(self._values("symbols"))
        codes, lengths = self._array("codes").astype(np.int32), self._array("lengths")
        coded = Events(symbols, codes, offsets_of(lengths))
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
        with self._opened() as arrays:
            return arrays[name]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                yield arrays
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise damaged(self.path) from None


def as_symbols(stored: Iterable[Any]) -> tuple[Symbol, ...]:
    return tuple(tuple(symbol) if isinstance(symbol, list) else symbol for symbol in stored)


def _outline(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, in which a list starts with what it is. Its arrays go into `arrays`."""
    if isinstance(value, np.ndarray):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = (value.astype(kind) for kind in (np.int8, np.float16, np.int32, np.float32))
            exact = next((a for a in narrow if np.array_equal(a, value, equal_nan=True)), value)
        arrays[name := f"array-{len(arrays)}"] = exact
        return ["array", name, value.dtype.name]
    if type(value).__name__ in _RECORDS:
        fields = vars(value) if is_dataclass(value) else value._asdict()
        return [type(value).__name__, _outline(fields, arrays)]
    if isinstance(value, dict):
        return {name: _outline(item, arrays) for name, item in value.items()}
    return ["tuple", *value] if isinstance(value, tuple) else value


def _filled(outline: Any, arrays: Any) -> Any:
    match outline:
        case ["array", name, kind]:
            return arrays[name].astype(kind)
        case ["tuple", *items]:
            return as_symbols(items)
        case [kind, fields]:
            return _RECORDS[kind](**_filled(fields, arrays))
        case dict():
            return {name: _filled(item, arrays) for name, item in outline.items()}
    return outline


def _packed(values: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(values).encode(), np.uint8)


def narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))
