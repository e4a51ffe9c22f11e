"""A block of coupled components, with its moves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latchhmm.hmm.observations import Observations
from latchhmm.hmm.structure import Structure


class Gate(NamedTuple):
    """Holds while an earlier, crisp block is in `state`, judged before the current event."""

    block: int
    state: int


@dataclass(frozen=True, eq=False)
class Block:
    """A few coupled components, small enough to filter exactly.

    On the input with code `inputs[i]`, and while every gate holds, the component of row r
    (see `Structure.rows`) takes value v with probability `moves[i, r, v]`. Components move
    independently given the block's previous state. Any other input leaves the block alone.
    """

    structure: Structure
    inputs: np.ndarray  # (reacting symbols,) ascending codes
    moves: np.ndarray  # (reacting symbols, rows, width)
    gates: tuple[Gate, ...] = ()
    start: np.ndarray | None = None  # (states,); None starts every component at 0

    @cached_property
    def initial(self) -> np.ndarray:
        """(states,): the distribution before any input."""
        return np.eye(1, self.structure.n_states)[0] if self.start is None else self.start

    @cached_property
    def is_crisp(self) -> bool:
        """Whether the inputs alone decide the state."""
        return bool(self.initial[0] == 1 and ((self.moves == 0) | (self.moves == 1)).all())

    @cached_property
    def arc_probabilities(self) -> np.ndarray:
        """(reacting symbols, arcs): p(s' | s, x), the product over components."""
        n_inputs, n_rows, width = self.moves.shape
        factors = np.ones((n_inputs, n_rows * width + 1))
        factors[:, :-1] = self.moves.reshape(n_inputs, n_rows * width)
        return np.ascontiguousarray(factors[:, self.structure.arcs.factors].prod(axis=2))

    @cached_property
    def successors(self) -> np.ndarray:
        """(reacting symbols, states): the likeliest next state, certain in a crisp block."""
        structure, rows = self.structure, self.structure.rows
        values = np.tile(structure.values, (len(self.inputs), 1, 1))
        values[:, rows.state, rows.component] = self.moves.argmax(axis=2)
        return values @ structure.strides

    def trimmed(self) -> "Block":
        """Without the inputs that change nothing."""
        acts = (self.moves != self.structure.staying).any(axis=(1, 2))
        return replace(self, inputs=self.inputs[acts], moves=self.moves[acts])

    def moves_for(self, n_inputs: int) -> np.ndarray:
        """(n_inputs, rows, width): a table for every symbol, whether it acts or not."""
        moves = np.tile(self.structure.staying, (n_inputs, 1, 1))
        moves[self.inputs] = self.moves
        return moves

    def moves_along(
        self, data: Observations, n_inputs: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Each step's table, or one past the last to stay; the tables; and `start`."""
        return data.contexts(n_inputs), self.moves_for(n_inputs), self.start

    def dense(self, n_inputs: int) -> np.ndarray:
        """(n_inputs, states, states): p(s' | s, x) while the gates hold."""
        arcs = self.structure.arcs
        dense = np.tile(np.eye(self.structure.n_states), (n_inputs, 1, 1))
        dense[self.inputs[:, None], arcs.source, arcs.target] = self.arc_probabilities
        return dense
