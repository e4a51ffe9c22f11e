"""Carrying one run's parameters over to another structure: more or fewer latches and values."""

from typing import NamedTuple

import numpy as np

from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.structure import Component, Kind, Structure

SPARE = -1


class Origin(NamedTuple):
    """Where a component of the new structure comes from."""

    kind: Kind
    component: int | None  # None for a new one, which never moves
    values: list[int]  # the old value that each new one stands for, or SPARE


def unchanged(structure: Structure) -> list[Origin]:
    return [Origin(kind, i, list(range(n))) for i, (kind, n) in enumerate(structure.components)]


def rebuilt(run: ParameterBatch, origins: list[Origin]) -> ParameterBatch:
    """Components that are left out count as holding 0. A repeated value shares its inflow."""
    old = run.structure
    new = Structure.of(*(Component(origin.kind, len(origin.values)) for origin in origins))
    old_state = np.zeros(new.n_states, np.int64)
    for j, origin in enumerate(origins):
        if origin.component is not None:
            values = np.maximum(origin.values, 0)[new.values[:, j]]
            old_state += values * old.strides[origin.component]
    moves = np.tile(new.staying, (*run.moves.shape[:2], 1, 1))
    for j, origin in enumerate(origins):
        if origin.component is None:
            continue
        values = np.array(origin.values)
        rows = np.flatnonzero(new.rows.component == j)
        rows = rows[values[new.rows.stay[rows]] != SPARE]
        old_rows = old.rows.position[old_state[new.rows.state[rows]], origin.component]
        shares = (values != SPARE) / (values[:, None] == values).sum(axis=1)
        moves[:, :, rows, : len(values)] = run.moves[:, :, old_rows][..., values] * shares
    # Inflow to a value that is gone is turned into staying.
    moves += new.staying * (moves.sum(axis=3, keepdims=True) == 0)
    moves /= moves.sum(axis=3, keepdims=True)
    return ParameterBatch(new, moves, np.ascontiguousarray(run.emit[..., old_state]))


def with_latch(run: ParameterBatch, component: Component) -> ParameterBatch:
    added = Origin(component.kind, None, [SPARE] * component.size)
    return rebuilt(run, [*unchanged(run.structure), added])


def with_split(run: ParameterBatch, component: int, values: list[int]) -> ParameterBatch:
    """Give one component more values: copies of the given ones, or spare ones."""
    origins = unchanged(run.structure)
    origins[component].values.extend(values)
    return rebuilt(run, origins)


def compacted(run: ParameterBatch, move_counts: np.ndarray) -> ParameterBatch:
    """Without the values that no sequence reaches, and the components that never move."""
    structure = run.structure
    inflow = (move_counts[0] * (1 - structure.staying)).sum(axis=0)
    origins = []
    for i, (kind, _) in enumerate(structure.components):
        reached = inflow[structure.rows.component == i].sum(axis=0) > 1e-3
        if values := [int(value) for value in np.flatnonzero(reached) if value]:
            origins.append(Origin(kind, i, [0, *values]))
    return run if origins == unchanged(structure) else rebuilt(run, origins)


def places(small: Structure, large: Structure) -> list[int | None] | None:
    """For each component of `large`, the one of `small` that it can hold; None if some is left."""
    waiting = sorted(range(len(small.sizes)), key=lambda i: -small.sizes[i])
    held: list[int | None] = []
    for kind, size in large.components:
        fitting = (
            i for i in waiting if small.components[i].kind == kind and small.sizes[i] <= size
        )
        held.append(chosen := next(fitting, None))
        if chosen is not None:
            waiting.remove(chosen)
    return None if waiting else held


def padded(run: ParameterBatch, structure: Structure) -> ParameterBatch:
    """The same behaviour in a larger structure."""
    held = places(run.structure, structure)
    assert held is not None
    origins = []
    for (kind, size), i in zip(structure.components, held, strict=True):
        used = 0 if i is None else run.structure.sizes[i]
        origins.append(Origin(kind, i, [*range(used), *[SPARE] * (size - used)]))
    return rebuilt(run, origins)
