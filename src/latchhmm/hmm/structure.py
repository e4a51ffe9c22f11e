"""The shape of a block: its components, joint states, table rows and arcs."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

Kind = Literal["latch", "soft", "free"]
UNCOMMITTED = 0


class Component(NamedTuple):
    """A latch leaves value 0 once. A soft latch or a free component may take any arc."""

    kind: Kind
    size: int  # counts value 0


class MoveRows(NamedTuple):
    """The pairs (joint state, component) in which the component is able to move."""

    state: np.ndarray  # (rows,)
    component: np.ndarray  # (rows,)
    stay: np.ndarray  # (rows,) the value that the component has in that state
    allowed: np.ndarray  # (rows, width) bool: the values that the component has at all
    position: np.ndarray  # (states, components) the row, or -1 for a committed latch


class Arcs(NamedTuple):
    """The joint transitions that the components allow, sorted by source, then by target."""

    source: np.ndarray  # (arcs,) int32
    target: np.ndarray  # (arcs,) int32
    factors: np.ndarray  # (arcs, components) int32: row * width + value, or -1 for a factor of 1


@dataclass(frozen=True)
class Structure:
    """Joint states count in mixed radix, the first component being the most significant."""

    components: tuple[Component, ...]

    @staticmethod
    @cache
    def of(*components: Component) -> "Structure":
        """The shared instance, whose tables are worked out once."""
        return Structure(components)

    @staticmethod
    def latches(*sizes: int) -> "Structure":
        return Structure.of(*(Component("latch", size) for size in sizes))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(component.size for component in self.components)

    @cached_property
    def n_states(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def n_arcs(self) -> int:
        return math.prod(2 * n - 1 if kind == "latch" else n * n for kind, n in self.components)

    @cached_property
    def n_latches(self) -> int:
        return sum(component.kind != "free" for component in self.components)

    @cached_property
    def width(self) -> int:
        return max(self.sizes, default=1)

    @cached_property
    def values(self) -> np.ndarray:
        """(states, components): each component's value in each joint state."""
        states = list(product(*map(range, self.sizes)))
        return np.array(states, np.int64).reshape(self.n_states, len(self.sizes))

    @cached_property
    def strides(self) -> np.ndarray:
        """(components,): `values @ strides` is the joint state."""
        return np.array([math.prod(self.sizes[i + 1 :]) for i in range(len(self.sizes))], np.int64)

    @cached_property
    def rows(self) -> MoveRows:
        always = np.array([kind != "latch" for kind, _ in self.components], bool)
        state, component = np.nonzero(always | (self.values == UNCOMMITTED))
        index = np.full(self.values.shape, -1, np.int64)
        index[state, component] = np.arange(len(state))
        allowed = np.arange(self.width) < np.array(self.sizes, np.int64)[component, None]
        return MoveRows(state, component, self.values[state, component], allowed, index)

    @cached_property
    def staying(self) -> np.ndarray:
        """(rows, width): the table of a symbol that changes nothing."""
        return np.eye(self.width)[self.rows.stay]

    @cached_property
    def rewriting(self) -> np.ndarray:
        """(rows,) bool: where a soft latch is already committed, so that to move is to rewrite."""
        is_soft = np.array([kind == "soft" for kind, _ in self.components], bool)
        return is_soft[self.rows.component] & (self.rows.stay != UNCOMMITTED)

    @cached_property
    def arcs(self) -> Arcs:
        source = target = np.zeros(1, np.int64)
        for kind, size in self.components:
            open_arcs = np.ones((size, size), bool)
            if kind == "latch":
                open_arcs[1:] = np.eye(size, dtype=bool)[1:]
            before, after = np.nonzero(open_arcs)
            source = (source[:, None] * size + before).ravel()
            target = (target[:, None] * size + after).ravel()
        order = np.lexsort((target, source))
        source, target = source[order], target[order]
        row = self.rows.position[source]
        factors = np.where(row < 0, -1, row * self.width + self.values[target])
        return Arcs(source.astype(np.int32), target.astype(np.int32), factors.astype(np.int32))

    def __str__(self) -> str:
        if len(set(self.sizes)) == 1:
            return f"{len(self.sizes)}x{self.width}"
        return "+".join(map(str, self.sizes)) or "no latch"

    def __reduce__(self) -> tuple[object, tuple[Component, ...]]:
        return Structure.of, self.components
