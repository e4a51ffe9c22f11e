"""A model's predictions for cases read from files, and how good they are. Scores add up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import numpy as np

from latchhmm.data.events import ABSENT, Events, spans
from latchhmm.explain import evidence
from latchhmm.explain.quality import Quality
from latchhmm.inference.filtering import at_end, at_every_step, predict
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.learning.cases import Cases
from latchhmm.model.parameters import Model
from latchhmm.reading.cells import as_text
from latchhmm.words import listed


def positions(values: Iterable[Any], known: Sequence[Any]) -> np.ndarray:
    """Where each value is in `known`, or ABSENT. A file's "7" is a model's number 7."""
    position: dict[Any, int] = {}
    for spell in str, _as_in_a_file, lambda value: value:
        position |= {spell(value): i for i, value in enumerate(known)}
    return np.array([position.get(value, ABSENT) for value in values], np.int32)


def _as_in_a_file(value: Any) -> Any:
    return tuple(map(as_text, value)) if isinstance(value, tuple) else as_text(value)


def unseen_warning(model: Model, symbols: Sequence[Any]) -> str | None:
    codes = positions(symbols, model.input_symbols)
    unseen = [symbol for symbol, code in zip(symbols, codes, strict=True) if code == ABSENT]
    if not unseen:
        return None
    share = "none of the events was" if len(unseen) == len(symbols) else "some events were not"
    return f"{share} seen in training, and they leave the state as it is: {listed(unseen, 5)}"


def probabilities(
    model: Model, sequences: Events, *, every_step: bool = False, workers: Workers = SERIAL
) -> np.ndarray:
    """(cases or events, classes), from the inputs alone."""
    table = np.append(positions(sequences.symbols, model.input_symbols), np.int32(ABSENT))
    known = Events(model.input_symbols, table[sequences.codes], sequences.offsets)
    return predict(model, (at_every_step if every_step else at_end)(model, known), workers)


def measure(model: Model, sketches: dict[str, Any], cases: Cases) -> tuple[Any, ...]:
    """Evidence that adds up: cases by class, by state and by sketch, and the quality."""
    counts, found = evidence.count(model, cases)
    by_sketch = evidence.count_sketches(model, sketches, cases)
    return counts.classes, counts.states, by_sketch, Quality.of(found, cases.labels, cases.weights)


@dataclass(frozen=True, eq=False)
class Score:
    quality: Quality  # of the cases whose label the model knows
    unknown: Counter[Any]  # how often each other label occurs
    by_prefix: dict[int, Quality]  # after this many events, of the cases that have as many

    @classmethod
    def of_cases(
        cls,
        model: Model,
        sequences: Events,
        classes: Sequence[Any],
        labels: np.ndarray,
        *,
        prefixes: bool = False,
        workers: Workers = SERIAL,
    ) -> Self:
        """`labels` holds positions in `classes`."""
        truth = positions(classes, model.output_symbols)[labels]
        by_prefix = {}
        for length in _prefix_lengths() if prefixes else ():
            if not len(rows := np.flatnonzero((sequences.lengths >= length) & (truth != ABSENT))):
                break
            events, offsets = spans(sequences.offsets[rows], np.full(len(rows), length))
            starts = Events(sequences.symbols, sequences.codes[events], offsets)
            by_prefix[length] = Quality.of(
                probabilities(model, starts, workers=workers), truth[rows]
            )
        found = probabilities(model, sequences, workers=workers)
        return cls(*_measured(found, truth, classes, labels), by_prefix)

    @classmethod
    def of_steps(
        cls, model: Model, inputs: Events, outputs: Events, *, workers: Workers = SERIAL
    ) -> Self:
        """Each step that has an output counts as a case."""
        found = probabilities(model, inputs, every_step=True, workers=workers)
        found, labels = (part[outputs.codes != ABSENT] for part in (found, outputs.codes))
        truth = positions(outputs.symbols, model.output_symbols)[labels]
        return cls(*_measured(found, truth, outputs.symbols, labels), {})

    def __add__(self, other: "Score") -> "Score":
        by_prefix = dict(self.by_prefix)
        for length, quality in other.by_prefix.items():
            by_prefix[length] = by_prefix[length] + quality if length in by_prefix else quality
        return Score(self.quality + other.quality, self.unknown + other.unknown, by_prefix)

    @property
    def total(self) -> int:
        return round(self.quality.cases) + self.unknown.total()

    @property
    def accuracy(self) -> float:
        """A label that the model never saw is a mistake."""
        return float(np.trace(self.quality.confusion)) / self.total


def _measured(
    found: np.ndarray, truth: np.ndarray, classes: Sequence[Any], labels: np.ndarray
) -> tuple[Quality, Counter[Any]]:
    known = truth != ABSENT
    others, counts = np.unique(labels[~known], return_counts=True)
    unknown = Counter(
        {classes[y]: n for y, n in zip(others.tolist(), counts.tolist(), strict=True)}
    )
    return Quality.of(found[known], truth[known]), unknown


def _prefix_lengths() -> Iterator[int]:
    yield from (1, 2, 3, 4, 5, 7)
    for power in count():
        yield from (length * 10**power for length in (10, 15, 20, 30, 50, 70))
