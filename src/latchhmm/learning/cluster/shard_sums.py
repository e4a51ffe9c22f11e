"""Sums over all the cases on disk, for one model's blocks. Only parameters and counts travel."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from latchhmm.atomic import replacing
from latchhmm.data.events import ABSENT, Events, offsets_of
from latchhmm.inference.steps import Steps
from latchhmm.learning.cases import Cases
from latchhmm.learning.cluster.cluster import Cluster, Threads
from latchhmm.learning.cluster.shards import Reader, in_groups
from latchhmm.learning.labelled.learning import Goal
from latchhmm.model.parameters import Model
from latchhmm.reading.folder.job import damaged
from latchhmm.reading.folder.shard import Shard, narrowed

Arrays = tuple[np.ndarray, ...]


class Packed(NamedTuple):
    """Cases in as few bytes as they need, equal ones merged."""

    codes: np.ndarray  # one more than the model's
    lengths: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, cases: Cases, n_classes: int) -> "Packed":
        steps = Steps.labelled(cases.sequences, cases.labels, cases.weights, n_classes).merged()
        inputs = np.delete(steps.inputs, steps.offsets[1:] - 1)
        codes = np.where(inputs == steps.n_inputs, ABSENT, inputs) + 1
        return cls(
            narrowed(codes), narrowed(steps.lengths - 1), narrowed(steps.labels), steps.weights
        )

    def cases(self, symbols: tuple[Any, ...]) -> Cases:
        coded = Events(symbols, self.codes.astype(np.int32) - 1, offsets_of(self.lengths))
        return Cases(coded, self.labels.astype(np.int32), self.weights)


class Kept(NamedTuple):
    """What a worker holds of a group of shards."""

    training: Packed
    held_out: Packed

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for packed in self for array in packed)


class Sums:
    """With a `journal` folder, each sum is stored, and a run that repeats it reads it back."""

    def __init__(
        self,
        shards: Sequence[Shard],
        reader: Reader,
        model: Model,
        goal: Goal,
        runner: Threads | Cluster,
        journal: str | None,
    ) -> None:
        self.reader, self.goal, self.runner, self.journal = reader, goal, runner, journal
        self._numbers = count()
        # Each prefix counts in early warning, so there every event matters.
        matters = np.full(len(reader.symbols) + 1, goal.early)
        for block in model.blocks:
            matters[block.inputs] = True
        self.kept = runner.keep("loading", partial(_load, reader, matters), in_groups(shards))

    def of_training(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return self._total(False, function, arguments)

    def of_all(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return self._total(True, function, arguments)

    def over_held_out(self, function: Callable[[Cases], Any]) -> list[Any]:
        task = partial(_on_held_out, self.reader, function)
        results = self.runner.map_kept("measuring", task, self.kept)
        return [result for result in results if result is not None]

    def _total(self, is_all: bool, function: Callable[..., Arrays], arguments: Any) -> Arrays:
        name = f"sum-{next(self._numbers)}-{_digest(function.__name__, is_all, *arguments)}.npz"
        path = self.journal and os.path.join(self.journal, name)
        if path and os.path.exists(path):
            return _read(path)
        task = partial(_on_steps, self.reader, self.goal, is_all, function, arguments)
        total = _added(self.runner.map_kept("finishing", task, self.kept))
        if path:
            with replacing(path) as stream:
                np.savez(stream, *total)
        return total


def _load(reader: Reader, matters: np.ndarray, shards: Sequence[Shard]) -> Kept:
    """Most models react to few events. Without the others, cases are short and many are equal."""
    n_classes, parts = len(reader.classes), []
    for shard in shards:
        cases, held_out = reader.cases(shard), reader.held_out(shard)
        events = np.flatnonzero(matters[cases.sequences.codes])
        offsets = np.searchsorted(events, cases.sequences.offsets)
        short = Events(reader.symbols, cases.sequences.codes[events], offsets)
        cases = Cases(short, cases.labels, cases.weights)
        rows = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        parts.append([Packed.of(cases.take(some), n_classes) for some in rows])
    joined = (
        Packed(*map(np.concatenate, zip(*side, strict=True))) for side in zip(*parts, strict=True)
    )
    return Kept(*(Packed.of(packed.cases(reader.symbols), n_classes) for packed in joined))


def _on_steps(
    reader: Reader,
    goal: Goal,
    is_all: bool,
    function: Callable[..., Arrays],
    arguments: Any,
    kept: Kept,
) -> Arrays:
    sides = [packed.cases(reader.symbols) for packed in (kept if is_all else kept[:1])]
    steps = [goal.steps(cases, len(reader.classes)) for cases in sides if len(cases)]
    return _added([function(some, *arguments) for some in steps if len(some)])


def _on_held_out(reader: Reader, function: Callable[[Cases], Any], kept: Kept) -> Any:
    return function(kept.held_out.cases(reader.symbols)) if len(kept.held_out.labels) else None


def _added(parts: Sequence[Arrays]) -> Arrays:
    """A part with no cases is empty."""
    return tuple(sum(terms[1:], terms[0]) for terms in zip(*filter(None, parts), strict=True))


def _digest(*question: Any) -> str:
    """Another processor may round a step differently, and then ask for other sums."""
    plain = (np.asarray(part).tobytes() for part in question if not isinstance(part, Model))
    return hashlib.sha256(b"".join(plain)).hexdigest()[:16]


def _read(path: str) -> Arrays:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return tuple(arrays[name] for name in arrays.files)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise damaged(path) from None
