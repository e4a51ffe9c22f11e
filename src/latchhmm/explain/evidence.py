"""The counts that a model file keeps, so that rules can be given without the data.

Classes are counted for each state of each block. That holds whatever the rules' wording, and
still holds once the output has been refitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from latchhmm.errors import InputError
from latchhmm.explain.graph import Graph
from latchhmm.explain.matching import Matcher
from latchhmm.explain.quality import Calibration, Quality
from latchhmm.explain.sketches import Sketch, Sketcher, tests_from_json, tests_to_json
from latchhmm.inference.filtering import Filter, at_end
from latchhmm.learning.cases import Cases
from latchhmm.model.parameters import Model

_BATCH_CELLS = 1 << 21
_MOST_TO_RANK_BY = 20_000
_MOST_TO_SKETCH_BY = 1000
_LEAST_TO_SKETCH = 0.002  # of the cases


@dataclass(frozen=True, eq=False)
class Counts:
    classes: np.ndarray  # (classes,) cases
    states: np.ndarray  # (states of all blocks, classes) cases that end there, in expectation

    def to_json(self) -> dict[str, Any]:
        return {name: np.round(table, 6).tolist() for name, table in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Evidence:
    """`gather`'s result, checked. A model that was never measured has only the defaults."""

    positive: tuple[int, ...]
    trained: Counts | None = None  # ranks the rules
    measured: Counts | None = None  # supports them
    held_out: bool = False  # whether `measured` and `quality` come from held-out cases
    quality: dict[str, Any] | None = None
    event_rates: np.ndarray | None = None  # (inputs,) occurrences in a case
    calibration: Calibration | None = None
    size_curve: np.ndarray | None = None  # (sizes tried, 2) latches and log-loss
    split: Any = None  # see `split.recall`
    sketches: dict[int, Sketch] = field(default_factory=dict)  # by state, among all blocks'

    @classmethod
    def of(cls, model: Model, stored: Any) -> Self:
        """Raise InputError if `stored` is damaged or belongs to another model."""
        try:
            return cls._read(model, {} if stored is None else _mapping(stored, "it"))
        except InputError as error:
            raise InputError(f"the model's evidence is damaged: {error}") from None

    @classmethod
    def _read(cls, model: Model, stored: dict[str, Any]) -> Self:
        n_classes = len(model.output_symbols)
        positive = stored.get("positive", [*range(n_classes)][n_classes == 2 :])
        if not (
            isinstance(positive, list)
            and positive
            and all(type(y) is int and 0 <= y < n_classes for y in positive)
        ):
            raise InputError("positive must list positions of classes")
        held_out = stored.get("held_out", False)
        if not isinstance(held_out, bool):
            raise InputError("held_out must be true or false")
        trained, measured = (_counts(model, stored, key) for key in ("trained", "measured"))
        if (trained is None) != (measured is None):
            raise InputError("it must have both trained and measured counts, or neither")
        rates = stored.get("event_rates")
        if rates is not None:
            rates = _numbers(rates, (len(model.input_symbols),), "event_rates")
        quality = _quality(stored.get("quality"), n_classes)
        bins = _rows(stored, "calibration", 3)
        return cls(
            tuple(dict.fromkeys(positive)),
            trained,
            measured,
            held_out,
            quality,
            rates,
            None if bins is None else Calibration(*bins.T),
            _rows(stored, "size_curve", 2),
            stored.get("split"),
            _sketches(model, stored.get("sketches", {}), measured),
        )


def gather(
    model: Model, trained: Cases, held_out: Cases | None, positive: list[int] | None
) -> dict[str, Any]:
    """Measure `model` on the held-out cases or, if there are none, on the training cases.

    By default, every class but the commonest is positive.
    """
    n_classes = len(model.output_symbols)
    if positive is None:
        commonest = np.bincount(trained.labels, trained.weights, n_classes).argmax()
        positive = [y for y in range(n_classes) if y != commonest] or [0]
    sample = _sample(trained, _MOST_TO_RANK_BY)
    scored = trained if held_out is None else held_out
    measured, probabilities = count(model, scored)
    quality = Quality.of(probabilities, scored.labels, scored.weights)
    evidence = {
        "positive": [int(y) for y in positive],
        "held_out": held_out is not None,
        "quality": quality.to_json(),
        "calibration": np.round(np.column_stack(quality.calibration(positive)), 6).tolist(),
        "trained": (measured if held_out is None else count(model, sample)[0]).to_json(),
        "measured": measured.to_json(),
    }
    if not model.is_crisp:
        known = sample.sequences.recode(model.input_symbols)
        weights = np.repeat(sample.weights / sample.weights.sum(), known.lengths)
        rates = np.bincount(known.codes + 1, weights, len(model.input_symbols) + 1)[1:]
        evidence["event_rates"] = np.round(rates, 6).tolist()
        found = dict(_sketch(model, _sample(sample, _MOST_TO_SKETCH_BY), np.round(rates, 6)))
        evidence["sketches"] = with_counts(found, count_sketches(model, found, scored))
    return evidence


def count(model: Model, cases: Cases) -> tuple[Counts, np.ndarray]:
    """The counts, and (cases, classes) probabilities."""
    n_classes = len(model.output_symbols)
    table = np.zeros((model.first_state[-1], n_classes))
    probabilities = np.empty((len(cases), n_classes))
    for rows, states in final_states(model, cases):
        by_class = csr_array(
            (cases.weights[rows], (cases.labels[rows], np.arange(len(states)))),
            (n_classes, len(states)),
        )
        table += (by_class @ states).T
        probabilities[rows] = model.output.read(states)
    return Counts(np.bincount(cases.labels, cases.weights, n_classes), table), probabilities


def final_states(model: Model, cases: Cases) -> Iterator[tuple[slice, np.ndarray]]:
    """Batches of cases, with their (cases, states of all blocks) probabilities at the end."""
    steps, stepper = at_end(model, cases.sequences), Filter(model)
    size = _BATCH_CELLS // (int(model.first_state[-1]) + 1) + 1
    for first in range(0, len(cases), size):
        stop = min(first + size, len(cases))
        yield slice(first, stop), stepper.states(steps.between(first, stop))


def count_sketches(model: Model, sketches: dict[str, Any], cases: Cases) -> np.ndarray:
    """(sketches, classes): the cases that pass each of `evidence["sketches"]`."""
    matcher = Matcher(cases.sequences.recode(model.input_symbols))
    counts = np.zeros((len(sketches), len(model.output_symbols)))
    for row, stated in zip(counts, sketches.values(), strict=True):
        passes = matcher.passes(tests_from_json(stated["tests"], len(model.input_symbols)))
        row += np.bincount(cases.labels, cases.weights * passes, len(row))
    return counts


def with_counts(sketches: dict[str, Any], counts: np.ndarray) -> dict[str, Any]:
    pairs = zip(sketches.items(), np.round(counts, 6).tolist(), strict=True)
    return {state: stated | {"counts": row} for (state, stated), row in pairs}


def _sketch(model: Model, sample: Cases, rates: np.ndarray) -> Iterator[tuple[str, dict[str, Any]]]:
    states = np.concatenate([batch for _, batch in final_states(model, sample)])
    matcher = Matcher(sample.sequences.recode(model.input_symbols))
    for block, first in zip(model.blocks, model.first_state.tolist(), strict=False):
        graph = None if block.is_crisp else Graph.of(block, range(block.structure.n_states), rates)
        if graph is None or graph.automaton is not None or not any(graph.edges):
            continue
        sketcher = Sketcher(graph, matcher, sample.weights)
        for node, (state,) in enumerate(graph.members):
            target = states[:, first + state]
            if np.average(target, weights=sample.weights) >= _LEAST_TO_SKETCH:
                tests, likeness = sketcher.sketch(node, target)
                stated = {"tests": tests_to_json(tests), "likeness": round(max(likeness, 0.0), 3)}
                yield str(first + state), stated


def _sample(cases: Cases, most: int) -> Cases:
    """Evenly spaced cases of each class, weighted to stand for all."""
    if len(cases) <= most:
        return cases
    sizes = np.bincount(cases.labels)
    strides = sizes * len(sizes) // most + 1
    rows = [np.flatnonzero(cases.labels == y)[::stride] for y, stride in enumerate(strides)]
    kept = cases.take(np.concatenate(rows))
    return Cases(kept.sequences, kept.labels, kept.weights * strides[kept.labels])


def _mapping(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} is not a JSON object")
    return value


def _numbers(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    cells = np.array(value, object) if value != [] else np.zeros((0, *shape[1:]))
    if cells.shape != shape or not all(
        isinstance(cell, int | float) and 0 <= cell < 1e100 for cell in cells.flat
    ):
        size = " by ".join(map(str, shape))
        raise InputError(
            f"{name} must be {f'{size} numbers' if shape else 'a number'}, not below 0"
        )
    return cells.astype(float)


def _rows(stored: dict[str, Any], key: str, width: int) -> np.ndarray | None:
    rows = stored.get(key)
    return (
        _numbers(rows, (len(rows) if isinstance(rows, list) else 1, width), key) if rows else None
    )


def _counts(model: Model, stored: dict[str, Any], key: str) -> Counts | None:
    if stored.get(key) is None:
        return None
    tables, n_classes = _mapping(stored[key], key), len(model.output_symbols)
    classes = _numbers(tables.get("classes"), (n_classes,), f"{key}.classes")
    states = _numbers(
        tables.get("states"), (int(model.first_state[-1]), n_classes), f"{key}.states"
    )
    by_block = np.add.reduceat(states, model.first_state[:-1]) if model.blocks else classes
    if classes.sum() == 0 or not np.allclose(by_block, classes, rtol=1e-4, atol=0.01):
        raise InputError(f"the {key} counts do not add up")
    return Counts(classes, states)


def _sketches(model: Model, stored: Any, measured: Counts | None) -> dict[int, Sketch]:
    found, states = {}, {str(state): state for state in range(model.first_state[-1])}
    for key, value in _mapping(stored, "sketches").items():
        parts = _mapping(value, "a sketch")
        counts = _numbers(parts.get("counts"), (len(model.output_symbols),), "a sketch's counts")
        if key not in states or measured is None:
            raise InputError("a sketch does not fit the model")
        likeness = float(_numbers(parts.get("likeness"), (), "a sketch's likeness"))
        tests = tests_from_json(parts.get("tests"), len(model.input_symbols))
        found[states[key]] = Sketch(tests, likeness, counts)
    return found


def _quality(stored: Any, n_classes: int) -> dict[str, Any] | None:
    if stored is None:
        return None
    figures = _mapping(stored, "quality")
    for key in "cases", "accuracy", "log_loss", "auc":
        if key != "auc" or figures.get(key) is not None:
            _numbers(figures.get(key), (), f"quality.{key}")
    if "confusion" in figures:
        _numbers(figures["confusion"], (n_classes, n_classes), "quality.confusion")
    return {"auc": None, **figures}
