"""The moves of a block as regressions, with a start that is fixed, learnt or stationary."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from latchhmm.hmm.blocks import Block
from latchhmm.hmm.emissions import Categorical
from latchhmm.hmm.emissions.base import NO_PARAMETERS, NamedValues, named
from latchhmm.hmm.emissions.categorical import PSEUDO_COUNT
from latchhmm.hmm.emissions.design import Covariates, Design
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.structure import Structure

Start = bool | Literal["stationary"]
"""False starts every component at 0, before any input. True learns the first step's state."""

_LATCH_STAYS = 1.0  # A pseudo-count, so that an input sets no latch unless the data says so.
_NEW_MOVE = 0.05  # against 1 for staying
_MIXING = 1e-13  # A chance of going anywhere, so that any chain has one stationary distribution.


@dataclass(frozen=True, eq=False)
class Transitions(Categorical):
    """The value that a component takes, for each row of `structure`, which stand for "states".

    Each input is a context. With `learn_start`, one more serves the first step of a sequence,
    whose input then moves nothing. Components must be of one size.
    """

    structure: Structure
    covariates: Covariates
    learn_start: bool
    is_stationary: bool

    @classmethod
    def of(
        cls,
        structure: Structure,
        n_inputs: int,
        covariates: Covariates,
        start: Start,
        allowed: np.ndarray | None = None,
    ) -> "Transitions":
        """With no parameters yet. `allowed` is (components, from, to) bool."""
        learn_start, is_stationary, rows = start is True, start == "stationary", structure.rows
        n_contexts = n_inputs + 1 if learn_start else n_inputs
        possible = None
        if allowed is not None:
            possible = np.ones((n_contexts, structure.width, len(rows.stay)), bool)
            possible[:n_inputs] = allowed[rows.component, rows.stay].T
        values = tuple(f"next={value}" for value in range(structure.width))
        sizes = n_contexts, 1 + len(covariates.names)
        unfitted = cls(
            "move", values, *sizes, NO_PARAMETERS, structure, covariates, learn_start, is_stationary
        )
        return replace(unfitted, possible=possible).blank(len(rows.stay))

    @property
    def n_inputs(self) -> int:
        return self.n_contexts - 1 if self.learn_start else self.n_contexts

    @property
    def start(self) -> Start:
        return "stationary" if self.is_stationary else self.learn_start

    @property
    def allowed(self) -> np.ndarray | None:
        """(components, from, to): the moves that are possible on some input, unless all are."""
        if self.possible is None or self.possible[: self.n_inputs].all():
            return None
        structure, rows = self.structure, self.structure.rows
        allowed = np.ones((len(structure.sizes), structure.width, structure.width), bool)
        allowed[rows.component, rows.stay] = self.possible[: self.n_inputs].any(axis=0).T
        return allowed

    @property
    def has_sloped_start(self) -> bool:
        """Whether a learnt start is a regression too: a latch has no second chance to store what
        came at the first step."""
        return self.learn_start and self.structure.n_latches > 0 and self.n_features > 1

    @property
    def n_free_in_all(self) -> int:
        rows = self.structure.rows
        of_moves = self.n_free(self.n_inputs, len(rows.stay))
        if not self.learn_start:
            return of_moves
        possible = rows.allowed.T if self.possible is None else self.possible[-1]
        of_start = int((possible[:, rows.state == 0].sum(axis=0) - 1).sum())
        return of_moves + of_start * (self.n_features if self.has_sloped_start else 1)

    @cached_property
    def pseudo_counts(self) -> Any:
        structure = self.structure
        if not structure.n_latches:
            return PSEUDO_COUNT
        is_latch = np.array([kind != "free" for kind, _ in structure.components], bool)
        stays = structure.staying.T * is_latch[structure.rows.component] * _LATCH_STAYS
        counts = np.full((self.n_contexts, structure.width, self.theta.shape[1]), PSEUDO_COUNT)
        counts[: self.n_inputs] += stays.repeat(counts.shape[2] // stays.shape[1], axis=1)
        return counts

    def with_inputs(self, n_inputs: int) -> "Transitions":
        """With more inputs, each of which mostly stays."""
        contexts = np.insert(
            np.arange(self.n_contexts), self.n_inputs, np.zeros(n_inputs - self.n_inputs, int)
        )
        new = self.in_contexts(contexts)
        sticky = new.with_table(
            np.tile(self.structure.staying.T + _NEW_MOVE, (len(contexts), 1, 1))
        )
        added = slice(self.n_inputs, n_inputs)
        new.coefficients[added] = sticky.coefficients[added]
        return new

    def renumbered(
        self, states: np.ndarray, components: np.ndarray, values: np.ndarray
    ) -> "Transitions":
        """The same moves. Each array has the old number of each new one, `values` by component."""
        rows, old = self.structure.rows, np.insert(self.coefficients, 0, 0, axis=2)
        old_values, old_components = values[rows.component].T, components[rows.component]
        logits = old[:, :, old_values, rows.position[states[rows.state], old_components]]
        if self.learn_start:  # It is a move from state 0, whichever state has that number.
            logits[-1] = old[-1][:, old_values, rows.position[0, old_components]]
        new = self.blank(len(rows.state))
        new.coefficients[:] = logits[:, :, 1:] - logits[:, :, :1]
        return new

    def estimates(self, covariates: Covariates) -> Iterator[NamedValues]:
        if covariates.names and self.possible is not None:
            found = self._odds_of_possible_moves(covariates)
        else:
            found = super().estimates(covariates)
        if self.has_sloped_start:
            yield from found
            return
        yield from (e for e in found if e.context != self.n_inputs)
        for chances in self.forecasts(self.typical_design)[self.n_inputs :]:
            yield from (
                NamedValues(self.n_inputs, f"p(first={v})", p) for v, p in enumerate(chances)
            )

    def _odds_of_possible_moves(self, covariates: Covariates) -> Iterator[NamedValues]:
        """Each is against the first value that its row can take."""
        assert self.possible is not None
        logits = np.insert(self.coefficients, 0, 0, axis=2)
        firsts = self.possible.argmax(axis=1)
        for first in np.unique(firsts):
            for v in range(first + 1, len(self.symbols)):
                name = f"log-odds of {self.symbols[v]} against {self.symbols[first]}"
                has_it = (firsts == first) & self.possible[:, v]
                for estimate in named(logits[:, :, v] - logits[:, :, first], covariates, name):
                    yield estimate._replace(only=has_it[estimate.context])

    def design(self, data: Observations) -> tuple[np.ndarray, Design]:
        """Each step's row of a design. One past the last row is a step that moves nothing."""
        contexts = data.contexts(self.n_contexts)
        # A stationary start is the first step's state already, and has no context to move it.
        firsts = data.first_steps if self.start else np.zeros(0, np.int64)
        contexts[firsts] = self.n_inputs
        if not self.covariates.names:
            return contexts, self.typical_design
        features = self.covariates.features(data.transition_covariates)
        if not self.has_sloped_start:
            features[firsts, 1:] = 0
        moves = contexts < self.n_contexts
        rows = np.where(moves, np.cumsum(moves) - 1, moves.sum()).astype(np.int32)
        return rows, Design(contexts[moves], features[moves], self.n_contexts)

    def block(self) -> "RegressionBlock":
        structure, start = self.structure, None
        typical = self.forecasts(self.typical_design)
        moves = np.ascontiguousarray(typical.transpose(0, 2, 1))
        if self.learn_start:
            start = moves[-1, structure.rows.position[0], structure.values].prod(axis=1)
        elif self.is_stationary:
            (start,) = Stationary(structure, moves).distribution
        inputs = np.arange(self.n_inputs)
        return RegressionBlock(structure, inputs, moves[inputs], start=start, transitions=self)

    def for_structure(self, structure: Structure) -> "Transitions":
        """Blank, with every move possible, and a start that is learnt unless it was fixed."""
        return self.of(structure, self.n_inputs, self.covariates, bool(self.start))


@dataclass(frozen=True, eq=False)
class RegressionBlock(Block):
    """`moves` are those at the covariates' means. Any `start` is the first step's state."""

    transitions: Transitions = field(kw_only=True)

    def moves_along(
        self, data: Observations, n_inputs: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        rows, design = self.transitions.design(data)
        start = self.start if self.transitions.is_stationary else None
        return rows, self.transitions.forecasts(design).transpose(0, 2, 1), start


class Stationary:
    """The distribution that each run's (runs, rows, width) `moves` of free components keep."""

    def __init__(self, structure: Structure, moves: np.ndarray) -> None:
        self._structure, n = structure, structure.n_states
        self._joint = moves[:, structure.rows.position[:, None], structure.values].prod(axis=-1)
        # With A = I - joint + 1, the distribution is the solution of d A = 1.
        self._inverse = np.linalg.inv(np.eye(n) - (1 - _MIXING) * self._joint + (1 - _MIXING / n))
        shares = np.maximum(self._inverse.sum(axis=1), _MIXING / n)
        self.distribution = shares / shares.sum(axis=1, keepdims=True)  # (runs, states)

    def move_counts(self, first_counts: np.ndarray) -> np.ndarray:
        """Like `moves`: the counts that have the same gradient as (runs, states) first states."""
        pull = (self._inverse @ (first_counts / self.distribution)[..., None]).mT
        pull -= pull.min(axis=2, keepdims=True)  # A row's total is fixed, so this changes no slope.
        counts = self.distribution[..., None] * self._joint * pull
        return by_component(self._structure, counts)


def by_component(structure: Structure, counts: np.ndarray) -> np.ndarray:
    """From (..., states, states) counts of joint moves to (..., rows, width)."""
    has_value = structure.values[:, :, None] == np.arange(structure.width)
    sums = counts @ has_value.reshape(structure.n_states, -1).astype(float)
    sums = sums.reshape(*counts.shape[:-1], *has_value.shape[1:])
    return sums[..., structure.rows.state, structure.rows.component, :]
