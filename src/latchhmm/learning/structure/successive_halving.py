"""One race: many starts are trained side by side, and the laggards drop out."""

import numpy as np

from latchhmm.inference.expectation import Counts, ParameterBatch
from latchhmm.inference.steps import Steps
from latchhmm.learning.em.baum_welch import OverrelaxedEM
from latchhmm.learning.structure.description import VISITED
from latchhmm.learning.structure.problem import Candidate, View

_MOST_UPDATES = 60
_ROUNDING_UPDATES = (3, 5, 8, 12, 20)
_NEARLY_CERTAIN = 0.05  # the share of outputs that the state does not decide


def race(view: View, starts: ParameterBatch, steps: Steps, max_updates: int) -> Candidate:
    """The best run after training on `steps`, which is a sample of the view.

    The race ends as soon as the leader, rounded, gets every output right.
    """
    latest: list[Counts] = []

    def e_step(runs: ParameterBatch) -> Counts:
        latest[:] = [view.e_step(runs, steps)]
        return latest[0]

    climb = OverrelaxedEM(starts, e_step)
    for update in range(1, min(max_updates, _MOST_UPDATES) + 1):
        climb.update()
        leader = int(np.argmax(climb.scores))
        if update in _ROUNDING_UPDATES and (solved := _solved(view, climb.runs, latest[0])):
            return solved
        hopeful = climb.scores + 20 * climb.gains > climb.scores[leader] + 2
        if update >= 8 and not hopeful.any():
            break
        if update >= 12 and update % 4 == 0:
            climb.keep_best(max(8, len(climb.runs) // 2))
    return view.best(climb.runs.take([np.argmax(climb.scores)]), 0)


def _solved(view: View, runs: ParameterBatch, counts: Counts) -> Candidate | None:
    """The shortest of the runs that are certain once each row takes its commonest move."""
    undecided = 1 - counts.emit.max(axis=2).sum(axis=(1, 2)) / counts.emit.sum(axis=(1, 2, 3))
    hopefuls = np.argsort(undecided, kind="stable")[:8]
    hopefuls = hopefuls[undecided[hopefuls] < _NEARLY_CERTAIN]
    if not len(hopefuls):
        return None
    moved, structure = counts.moves[hopefuls], runs.structure
    commonest = np.eye(structure.width)[moved.argmax(axis=3)]
    moves = np.where(moved.sum(axis=3, keepdims=True) >= VISITED, commonest, structure.staying)
    candidate = view.best(ParameterBatch(structure, moves, runs.emit[hopefuls]), 0)
    return candidate if candidate.is_certain else None
