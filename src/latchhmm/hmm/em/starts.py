"""Starting points for Baum-Welch.

A random start commits every latch within a few steps, before the events that matter arrive. A
sticky start gives each latch a fair chance of still being uncommitted when they do.
"""

from collections.abc import Callable

import numpy as np

from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.jit import kernel


def random_starts(
    structure: Structure, steps: Steps, n: int, rng: np.random.Generator
) -> ParameterBatch:
    """The paper's starts: every conditional distribution is drawn at random."""
    moves = rng.random((n, steps.n_inputs, *structure.staying.shape)) * structure.rows.allowed
    emit = rng.random((n, steps.n_contexts, steps.n_outputs, structure.n_states))
    return _normalised(structure, moves, emit)


class Starts:
    """Sticky starts of several kinds, scaled to how often each input occurs in `steps`."""

    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        self.rng = rng
        occurrences, holders = _occurrences(steps)
        self.repeats = np.maximum(occurrences, 1) / np.maximum(holders, 1)
        # At this rate a sequence of the usual make-up commits a latch about once.
        self.hazard = 1 / self.repeats / max(holders.sum() / max(len(steps), 1), 1)
        rarity = np.sqrt(holders + 1) / self.repeats**2
        self.seed_chances = rarity / max(rarity.sum(), 1e-300)
        counts = steps.output_counts + 0.1
        self.base_rates = counts / counts.sum(axis=1, keepdims=True)

    def mixed(self, structure: Structure, n: int) -> ParameterBatch:
        """`n` starts, of each kind in turn."""
        kinds: list[Callable[[Structure], np.ndarray]]
        kinds = [self._sticky, self._seeded, self._staged, self._choosy]
        moves = np.stack([kinds[i % len(kinds)](structure) for i in range(n)])
        is_free = np.array([kind == "free" for kind, _ in structure.components], bool)
        # A free component forgets, so it loses nothing by starting anywhere.
        restless = is_free[structure.rows.component] & (np.arange(n) % 8 >= 3)[:, None]
        if restless.any():
            anywhere = self.rng.gamma(0.5, size=moves.shape) + 1e-3
            moves = np.where(restless[:, None, :, None], anywhere, moves)
        noise = self.rng.normal(0, 0.5, (n, *self.base_rates.shape, structure.n_states))
        emit = self.base_rates[..., None] * np.exp(noise)
        return _normalised(structure, moves * structure.rows.allowed, emit)

    def around(self, run: ParameterBatch, n: int) -> ParameterBatch:
        """`n` copies of one run with every move reopened, some gently and some roughly.

        Components that never move in `run`, being new, get fresh starts.
        """
        structure, fresh = run.structure, self.mixed(run.structure, n)
        moving = (run.moves[0] != structure.staying).any(axis=(0, 2))
        is_new = ~np.isin(structure.rows.component, structure.rows.component[moving])
        share = np.geomspace(0.03, 0.5, n)[self.rng.permutation(n), None, None, None]
        of_rows = np.where(is_new[:, None], 1.0, share)
        moves = (1 - of_rows) * run.moves + of_rows * fresh.moves
        moves *= np.exp(self.rng.normal(0, 0.5, moves.shape))
        emit = (1 - share) * run.emit + share * fresh.emit
        return _normalised(structure, moves, emit * np.exp(self.rng.normal(0, 0.2, emit.shape)))

    def _sticky(self, structure: Structure) -> np.ndarray:
        """Staying has weight 1, and each move a random weight around its input's hazard."""
        n_rows, width = structure.staying.shape
        draws = self.rng.exponential(size=(len(self.hazard), n_rows, width))
        others = np.maximum(structure.rows.allowed.sum(axis=1, keepdims=True) - 1, 1)
        weights = draws * self.hazard[:, None, None] * self.rng.uniform(1, 3) / others
        return np.where(structure.staying == 1, 1.0, weights)

    def _choosy(self, structure: Structure) -> np.ndarray:
        """Sticky, with each latch favouring its own few inputs whatever the others hold."""
        shape = len(self.hazard), len(structure.components), structure.width
        liking = self.rng.gamma(0.3, 1 / 0.3, shape)[:, structure.rows.component] + 0.05
        return np.where(structure.staying == 1, 1.0, self._sticky(structure) * liking)

    def _seeded(self, structure: Structure) -> np.ndarray:
        """Each value is tied to one input, rare ones preferred."""
        weights = self._sticky(structure)
        weights *= np.where(structure.staying == 1, 1.0, 0.2)
        n_seeds = sum(structure.sizes) - len(structure.sizes)
        if not len(self.hazard):
            return weights
        few = len(self.hazard) < 2 * n_seeds and len(structure.sizes) > 1
        reuse = few or len(self.hazard) < n_seeds
        seeds = iter(self.rng.choice(len(self.hazard), n_seeds, reuse, self.seed_chances))
        for component, size in enumerate(structure.sizes):
            for value in range(1, size):
                x = next(seeds)
                weights[x, structure.rows.component == component, value] = 2 / self.repeats[x]
        return weights

    def _staged(self, structure: Structure) -> np.ndarray:
        """Each latch waits for the one before it, and is then quick to commit."""
        rows = structure.rows
        earlier = structure.values[rows.state, rows.component - 1] != 0
        pace = np.where(rows.component == 0, 1.0, np.where(earlier, 1.0, 0.02))[:, None]
        weights = self._seeded(structure) if self.rng.random() < 0.5 else self._sticky(structure)
        eager = self.rng.exponential(0.5 / max(len(self.hazard), 1), weights.shape)
        weights = weights * pace + eager * ((rows.component > 0) & earlier)[:, None]
        return np.where(structure.staying == 1, 1.0, weights)


def _normalised(structure: Structure, moves: np.ndarray, emit: np.ndarray) -> ParameterBatch:
    moves = moves / moves.sum(axis=3, keepdims=True)
    return ParameterBatch(structure, moves, emit / emit.sum(axis=2, keepdims=True))


def _occurrences(steps: Steps) -> np.ndarray:
    """(2, inputs): how often each occurs, and in how many sequences."""
    counts = np.zeros((2, steps.n_inputs + 1))
    _count(steps.inputs, steps.offsets, np.full(steps.n_inputs + 1, -1), counts)
    return counts[:, :-1]


@kernel
def _count(inputs: np.ndarray, offsets: np.ndarray, holder: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(offsets) - 1):
        for t in range(offsets[i], offsets[i + 1]):
            counts[0, inputs[t]] += 1
            counts[1, inputs[t]] += holder[inputs[t]] != i
            holder[inputs[t]] = i
