"""A fixed number of Baum-Welch updates, with each thread training restarts of its own.

Threads that share each E-step all wait for the Python between one and the next, which on small
data is a fifth of the time. Restarts are independent, so they need meet only now and then.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from latchhmm.inference.expectation import Counts, ParameterBatch
from latchhmm.inference.workers import Workers
from latchhmm.learning.em.baum_welch import EStep, Trained, baum_welch

_UPDATES_APART = 20
_MOST_ARC_STEPS = 2_000_000  # Beyond this, sharing each E-step balances the threads better.


def train_abreast(
    runs: ParameterBatch,
    e_step: EStep,
    n_updates: int,
    stop: Callable[[ParameterBatch], bool],
    n_steps: int,
    lanes: int,
    workers: Workers,
) -> Trained:
    """The result of `baum_welch` with `tol=0`, to the bit. `stop` may be heeded a little later."""
    n_groups = -(-len(runs) // lanes)
    n_parts = min(workers.n_threads, n_groups)
    if n_parts == 1 or n_steps * runs.structure.n_arcs > _MOST_ARC_STEPS:
        return baum_welch(runs, e_step, n_updates, 0, stop=stop)
    edges = [lanes * -(-n_groups * part // n_parts) for part in range(n_parts + 1)]
    parts: list[tuple[ParameterBatch, Counts | None]]
    parts, history = [(runs.take(slice(*ends)), None) for ends in pairwise(edges)], []
    for done in range(0, n_updates, _UPDATES_APART):
        n_apart = min(_UPDATES_APART, n_updates - done)
        trained = workers.map(partial(_advance, e_step, n_apart), parts)
        parts = [(part.runs, part.counts) for part in trained]
        history.append(np.hstack([part.history for part in trained]))
        moves = np.concatenate([part.runs.moves for part in trained])
        runs = replace(runs, moves=moves, emit=np.concatenate([part.runs.emit for part in trained]))
        if any(stop(runs) for _ in range(n_apart)):  # Callers count updates by these calls.
            break
    counts = Counts(*map(np.concatenate, zip(*(part.counts for part in trained), strict=True)))
    return Trained(runs, counts, np.vstack(history), np.zeros(len(runs), bool))


def _advance(e_step: EStep, n_updates: int, part: tuple[ParameterBatch, Counts | None]) -> Trained:
    runs, counts = part
    return baum_welch(runs, e_step, n_updates, 0, counts=counts)
