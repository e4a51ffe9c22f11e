"""From the lists, arrays and frames that users hold to `Observations`, or a clear error."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import Events, encode, offsets_of
from latchhmm.errors import InputError, warn
from latchhmm.hmm.emissions import EMISSIONS, Categorical
from latchhmm.hmm.emissions.base import LARGEST
from latchhmm.hmm.observations import NO_INPUTS, Legend, Observations
from latchhmm.hmm.structure import Structure
from latchhmm.words import counted

_FEW_CODES = 1 << 16  # An array of integers up to this is coded by a table, not by hashing.
# An array may be one sequence if it is this many times as tall as wide, and of a likely size.
_TALL, _FEWEST_ROWS, _MOST_FEATURES = 2, 10, 40
_USUAL_LENGTH = 5  # Shorter sequences are hardly ever meant.
_ONE_SEQUENCE = (
    "Y has shape {shape}, but with several outputs each sequence is (steps, outputs). "
    "If it is one sequence, put it in a list: [Y]"
)


class Columns(NamedTuple):
    """Some values for each step of some sequences."""

    names: tuple[str, ...] | None  # None where they came without
    values: Sequence[Any]  # for each column, (steps,) floats, or `Events` for symbols
    offsets: np.ndarray


def observed(
    kinds: tuple[str, ...],
    X: Any,
    Y: Any,
    transition_covariates: Any = None,
    emission_covariates: Any = None,
) -> Observations:
    """What a method was called with, in codes of its own. Without Y, there are no `outputs`."""
    inputs = None if X is None else _inputs(X)
    outputs = None if Y is None else _outputs(Y, kinds)
    of_moves = _covariates(transition_covariates, "transition_covariates")
    of_outputs = _covariates(emission_covariates, "emission_covariates")
    offsets = _common_offsets(
        X=inputs, Y=outputs, transition_covariates=of_moves, emission_covariates=of_outputs
    )
    if inputs is None:
        inputs = Events(NO_INPUTS, np.zeros(offsets[-1], np.int32), offsets)
    columns = () if outputs is None else outputs.values
    symbols = tuple(getattr(column, "symbols", ()) for column in columns)
    names = (None if part is None else part.names for part in (outputs, of_moves, of_outputs))
    return Observations(
        offsets,
        _array(inputs),
        tuple(map(_array, columns)),
        _matrix(of_moves, offsets[-1]),
        _matrix(of_outputs, offsets[-1]),
        Legend(inputs.symbols, symbols, *names),
    )


def check_unambiguous(X: Any, Y: Any, kinds: tuple[str, ...]) -> None:
    """A row of an array is a sequence here, and in hmmlearn it is a step."""
    if X is not None or len(kinds) > 1 or (shape := _table_shape(Y)) is None:
        return
    (n_rows, n_columns), kind = shape, EMISSIONS[kinds[0]]
    if kind.is_vector:
        raise InputError(_ONE_SEQUENCE.format(shape=shape))
    if n_rows < max(_FEWEST_ROWS, _TALL * n_columns) or n_columns > _MOST_FEATURES:
        return
    if n_columns > 1 and kind is Categorical:
        return
    many = "list(Y)" if _is_grid(Y) else "list(np.array(Y))"
    vector = ' with emission="multivariate_gaussian"' if n_columns > 1 else ""
    message = (
        f"Y has shape {shape}, which may be {n_rows:,} sequences of {counted(n_columns, 'step')} "
        f"or, as in hmmlearn, one sequence of {n_rows:,} steps. For many sequences give {many}, "
        f"and for one give [Y]{vector}"
    )
    if n_columns < _USUAL_LENGTH and _is_grid(Y):
        raise InputError(message)
    if n_columns < _USUAL_LENGTH or _is_grid(Y):
        warn(f"{message}. It is taken for many")


def with_known(data: Observations, known_states: Any, structure: Structure) -> Observations:
    """A step has a joint state or a value for each component. None, NaN or -1 is not known."""
    name, lengths = "known_states", np.diff(data.offsets)
    if isinstance(known_states, list | tuple) and len(known_states) == len(data):
        pairs = zip(known_states, lengths, strict=True)
        known_states = [[None] * n if own is None else own for own, n in pairs]
    _, columns, offsets = _columns(known_states, name)
    _check_lengths("Y", lengths, name, np.diff(offsets))
    values = np.arange(structure.n_states)[:, None] if len(columns) == 1 else structure.values
    if len(columns) != values.shape[1] and offsets[-1]:
        raise InputError(
            f"{name} has {len(columns)} values at a step, but the model has "
            f"{counted(len(structure.sizes), 'component')}"
        )
    possible = np.ones((offsets[-1], structure.n_states), bool)
    for j, (column, own) in enumerate(zip(columns, values.T, strict=False)):
        part = f"[{j}]" if len(columns) > 1 else ""
        known = _floats(column, offsets, name, part)
        is_open, matches = np.isnan(known) | (known == -1), known[:, None] == own
        need = f"it must be a whole number from 0 to {own.max()}, or None where it is not known"
        _refuse(~is_open & ~matches.any(axis=1), known, offsets, name, part, need)
        possible &= matches | is_open[:, None]
    return replace(data, possible_states=possible)


def _is_grid(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"


def _table_shape(data: Any) -> tuple[int, int] | None:
    """Of an array of two dimensions, or of the lists that its `tolist()` gives."""
    if _is_grid(data):
        return data.shape
    if not isinstance(data, list) or not all(isinstance(row, list | tuple) for row in data):
        return None
    if len(set(map(len, data))) != 1 or not all(isinstance(y, int | float) for y in data[0]):
        return None
    return len(data), len(data[0])


def _array(column: Events | np.ndarray) -> np.ndarray:
    return np.require(column.codes, np.int32, ["C", "W"]) if isinstance(column, Events) else column


def _matrix(columns: Columns | None, n_steps: int) -> np.ndarray:
    return np.zeros((n_steps, 0)) if columns is None else np.asarray(columns.values).T


def _common_offsets(**parts: Events | Columns | None) -> np.ndarray:
    given = {name: part.offsets for name, part in parts.items() if part is not None}
    if not given:
        raise InputError(
            "nothing says how long the sequences are. Give Y, or for X a None at each step: "
            "[[None] * 100]"
        )
    (first, offsets), *others = given.items()
    for name, own in others:
        _check_lengths(first, np.diff(offsets), name, np.diff(own))
    return offsets


def _check_lengths(first: str, expected: np.ndarray, name: str, lengths: np.ndarray) -> None:
    if len(lengths) != len(expected):
        raise InputError(
            f"{first} has {len(expected):,} sequences, but {name} has {len(lengths):,}"
        )
    if len(unlike := np.flatnonzero(lengths != expected)):
        i = unlike[0]
        hint = ". Give None for a step with no output" if name == "Y" else ""
        raise InputError(
            f"{first}[{i}] has length {expected[i]:,}, but {name}[{i}] has length "
            f"{lengths[i]:,}{hint}"
        )


def _inputs(X: Any) -> Events:
    """None at every step means no inputs."""
    if isinstance(X, list | tuple | np.ndarray) and _begins_with_none(X):
        inputs = encode(X, allow_none=True)
        if not inputs.symbols:
            return Events(NO_INPUTS, np.zeros_like(inputs.codes), inputs.offsets)
    return _symbols(X, "X", False)


def _begins_with_none(X: Any) -> bool:
    rows = (row for row in X if isinstance(row, list | tuple | np.ndarray))
    return next(chain.from_iterable(rows), 0) is None


def _symbols(data: Any, name: str, allow_none: bool) -> Events:
    if isinstance(data, list | tuple | Iterator):
        data = [_steps(sequence) for sequence in data]
    is_grid = type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iu"
    if not (is_grid and data.size and data.min() >= 0 and (most := data.max()) < _FEW_CODES):
        return encode(data, name, allow_none=allow_none)
    occurs, flat = np.zeros(int(most) + 1, bool), data.ravel()
    occurs[flat] = True
    codes = flat.astype(np.int32) if occurs.all() else (occurs.cumsum(dtype=np.int32) - 1)[flat]
    offsets = np.arange(len(data) + 1) * data.shape[1]
    return Events(tuple(np.flatnonzero(occurs).tolist()), codes, offsets)


def _steps(sequence: Any) -> Any:
    """A frame's rows, where a loop would give its columns, and None for pandas' missing values."""
    if hasattr(sequence, "isna"):
        cells = sequence.to_numpy(object, copy=True)
        cells[np.asarray(sequence.isna())] = None
    elif hasattr(sequence, "rows"):
        cells = np.array(sequence.rows(), object)
    else:
        return sequence
    return cells[:, 0] if cells.shape[1:] == (1,) else cells


def _outputs(Y: Any, kinds: tuple[str, ...]) -> Columns:
    if _is_grid(Y) and (len(kinds) > 1 or EMISSIONS[kinds[0]].is_vector):
        raise InputError(_ONE_SEQUENCE.format(shape=Y.shape))
    if kinds == ("categorical",) and not isinstance(Y, Columns):
        events = _symbols(Y, "Y", True)
        return Columns(None, [events], events.offsets)
    names, values, offsets = Y if isinstance(Y, Columns) else _columns(Y, "Y")
    has_vector = any(EMISSIONS[kind].is_vector for kind in kinds)
    width = len(values) - len(kinds) + 1 if offsets[-1] else 1  # of the multivariate output
    if width < 1 or (width > 1 and not has_vector):
        raise InputError(
            f"Y has {len(values)} outputs at a step, but emission names {len(kinds)}. Give one "
            'kind for each, as in emission=("gaussian", "categorical"), or "multivariate_gaussian"'
        )
    columns: list[Any] = []
    places = iter(range(len(kinds) + width - 1))

    def next_column(kind: str) -> Any:
        j = next(places)
        column = values[j] if offsets[-1] else np.zeros(0)
        if kind == "categorical":
            return column if isinstance(column, Events) else _coded(column, offsets)
        part = f"[{j}]" if len(values) > 1 else ""
        numbers = _floats(column, offsets, "Y", part)
        is_bad, wanted = EMISSIONS[kind].refuses(numbers)
        _refuse(is_bad, numbers, offsets, "Y", part, f"a {kind} output must be {wanted}")
        return numbers

    for kind in kinds:
        if EMISSIONS[kind].is_vector:
            columns.append(np.array([next_column(kind) for _ in range(width)]).T)
        else:
            columns.append(next_column(kind))
    return Columns(names, columns, offsets)


def _coded(column: np.ndarray, offsets: np.ndarray) -> Events:
    """Beside numbers, a missing symbol may be NaN too, and integers have become floats."""
    cells = column.astype(object)
    cells[column != column] = None
    coded = encode([part.tolist() for part in np.split(cells, offsets[1:-1])], "Y", allow_none=True)
    symbols: Any = coded.symbols
    if column.dtype.kind == "f" and all(map(float.is_integer, symbols)):
        symbols = tuple(map(int, symbols))
    return Events(symbols, coded.codes, offsets)


def _covariates(data: Any, name: str) -> Columns | None:
    if data is None:
        return None
    names, values, offsets = data if isinstance(data, Columns) else _columns(data, name)
    floats = np.empty((len(values), offsets[-1]))
    for j, column in enumerate(values):
        part = f"[{j if names is None else repr(names[j])}]"
        floats[j] = _floats(column, offsets, name, part)
        need = "a covariate must be a finite number at every step: fill it in, or leave it out"
        _refuse(~(abs(floats[j]) <= LARGEST), floats[j], offsets, name, part, need)
    return Columns(names, floats, offsets)  # type: ignore[arg-type]


def _columns(data: Any, name: str) -> Columns:
    """Each sequence is (steps, columns), or (steps,) for one column. A step may be None."""
    if type(data) is np.ndarray and data.ndim in (2, 3) and data.dtype.kind in "biuf":
        table = data.reshape(len(data) * data.shape[1], data.shape[2] if data.ndim == 3 else 1)
        return Columns(None, list(table.T), np.arange(len(data) + 1) * data.shape[1])
    is_table = hasattr(data, "columns")
    if is_table or isinstance(data, str | bytes | Mapping | Set) or not hasattr(data, "__iter__"):
        cure = (
            ". Give a list with a table for each sequence, even for one: [table]"
            if is_table
            else ""
        )
        raise InputError(f"{name} must be a list of sequences, not {type(data).__name__}{cure}")
    sequences = list(data)
    tables = [_table(sequence, f"{name}[{i}]") for i, sequence in enumerate(sequences)]
    offsets = offsets_of(np.array([len(table) for table in tables], np.int64))
    # A sequence of nothing but None has no width of its own.
    wide = [i for i, table in enumerate(tables) if any(cell is not None for cell in table.flat)]
    first = wide[0] if wide else 0
    width, names = (tables[first].shape[1], _names(sequences[first])) if tables else (0, None)
    for i in wide:
        own = _names(sequences[i])
        if tables[i].shape[1] != width or own != names:
            raise InputError(
                f"{name}[{i}] has the columns {own or tables[i].shape[1]}, "
                f"but {name}[{first}] has {names or width}"
            )
    tables = [t if t.shape[1] == width else np.full((len(t), width), None) for t in tables]
    return Columns(names, list(np.concatenate(tables).T) if tables else [], offsets)


def _names(sequence: Any) -> tuple[str, ...] | None:
    if hasattr(sequence, "columns"):
        return tuple(map(str, sequence.columns))
    name = getattr(sequence, "name", None)
    return (name,) if name and isinstance(name, str) else None


def _table(sequence: Any, place: str) -> np.ndarray:
    if isinstance(sequence, str | bytes) or not hasattr(sequence, "__len__"):
        shown = sequence.item() if isinstance(sequence, np.generic) else sequence
        raise InputError(
            f"{place} is {shown!r:.40}, not a sequence. Put a single sequence in a list: [y]"
        )
    if hasattr(sequence, "to_numpy") or isinstance(sequence, np.ndarray):
        table = np.asanyarray(sequence)  # A masked array lists what it masks as None.
        if table.dtype.kind in "biuf" and table.ndim <= 2 and not np.any(getattr(table, "mask", 0)):
            return np.asarray(table if table.ndim == 2 else table[:, None])
        sequence = (_steps(sequence) if hasattr(sequence, "isna") else table).tolist()
    types = set(map(type, sequence))
    if types <= {float, int}:
        return np.array(sequence, float if float in types else object)[:, None]
    steps = [s if isinstance(s, tuple | list | np.ndarray | None) else (s,) for s in sequence]
    width = next((len(step) for step in steps if step is not None), 1)
    table = np.full((len(steps), width), None)
    for t, step in enumerate(steps):
        if step is not None and len(step) != width:
            raise InputError(f"{place}[{t}] has {len(step)} values, but earlier steps have {width}")
        for j, value in enumerate(() if step is None else step):
            table[t, j] = value
    return table


def _floats(column: Any, offsets: np.ndarray, name: str, part: str) -> np.ndarray:
    """None becomes NaN."""
    if column.dtype == object:
        numbers = int | float | np.integer | np.floating | np.bool_ | None
        if not all(issubclass(kind, numbers) for kind in set(map(type, column))):
            is_bad = np.array([not isinstance(value, numbers) for value in column])
            _refuse(is_bad, column, offsets, name, part, "it must be a number")
    return np.ascontiguousarray(column, float)


def _refuse(
    is_bad: np.ndarray, column: np.ndarray, offsets: np.ndarray, name: str, part: str, need: str
) -> None:
    if is_bad.any():
        step = int(is_bad.argmax())
        i = int(np.searchsorted(offsets, step, side="right")) - 1
        value = column[step : step + 1].tolist()[0]
        shown = "NaN" if isinstance(value, float) and value != value else f"{value!r:.40}"
        raise InputError(f"{name}[{i}][{step - offsets[i]}]{part} is {shown}, but {need}")
