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
from latchhmm.data.histories import Histories, Outcomes, Period
from latchhmm.data.symbols import Symbol
from latchhmm.reading.assembling.judging import Endings
from latchhmm.reading.folder.job import damaged
from latchhmm.reading.log import EventLog
from latchhmm.reading.question.streams import Streams

_RECORDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Column, Endings, Events, Histories, Outcomes, Period, Streams)
}
_MORE = ("is_dated", "origin", "period", "endings", "outcomes", "uncut", "units", "streams")


def shard_name(part: int) -> str:
    return f"shard-{part}.npz"


class Shard(NamedTuple):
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
        more = {name: getattr(log, name) for name in _MORE}
        more |= {"times": log.coded.times, "columns": dict(log.coded.columns)}
        arrays["more"] = _packed(_outline(more, arrays))
        with replacing(self.path) as stream:
            np.savez(stream, **arrays)

    def log(self) -> EventLog:
        """All of it but the schema, which the Store has. The first release kept no times."""
        with self._opened() as arrays:
            outline = _unpacked(arrays["more"]) if "more" in arrays else {}
            more = _filled(_of_version_3(outline), arrays)
            symbols, cases, classes = (
                _unpacked(arrays[n]) for n in ("symbols", "cases", "classes")
            )
            codes, lengths, starts = arrays["codes"], arrays["lengths"], arrays["starts"]
            labels = [classes[code] for code in arrays["labels"].tolist()] or None
        # Kernels check no bounds.
        fits = lengths.sum() == len(codes) and lengths.min(initial=0) >= 0
        if not fits or (len(codes) and not 0 <= codes.min() <= codes.max() < len(symbols)):
            raise damaged(self.path)
        times, columns = more.pop("times", None), more.pop("columns", {})
        coded = Events(as_symbols(symbols), codes.astype(np.int32), offsets_of(lengths))
        coded = replace(coded, times=times, columns=columns)
        return EventLog(
            cases, coded, labels, times=times, starts=starts if len(starts) else None, **more
        )

    def places(self) -> np.ndarray:
        """(cases,) ascending: where each case, or its stream, first appears in the files."""
        with self._opened() as arrays:
            return arrays["places"]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with np.load(self.path, allow_pickle=False) as arrays:
                yield arrays
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise damaged(self.path) from None


def as_symbols(stored: Iterable[Any]) -> tuple[Symbol, ...]:
    return tuple(tuple(symbol) if isinstance(symbol, list) else symbol for symbol in stored)


def _of_version_3(outline: dict[str, Any]) -> dict[str, Any]:
    """Version 2 kept the log's end among the endings."""
    if outline.get("endings") and "period" not in outline:
        outline["period"] = ["Period", {"as_of": outline["endings"][1].pop("log_end")}]
    return outline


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


def _unpacked(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def narrowed(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))
