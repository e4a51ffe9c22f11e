"""Successive halving: many starts are trained side by side, and the laggards drop out."""

import numpy as np

from latchhmm.hmm.em.baum_welch import OverrelaxedEM
from latchhmm.hmm.inference.expectation import Counts, ParameterBatch
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.description import VISITED
from latchhmm.hmm.search.problem import Candidate, View
from latchhmm.hmm.steps import Steps


def successive_halving(
    view: View, starts: ParameterBatch, steps: Steps, max_updates: int
) -> Candidate:
    """The best run after training on `steps`, which is a sample of the view.

    It ends as soon as the leader, rounded, gets every output right.
    """
    counts: Counts

    def e_step(runs: ParameterBatch) -> Counts:
        nonlocal counts
        counts = view.e_step(runs, steps)
        return counts

    em = OverrelaxedEM(starts, e_step)
    for update in range(1, min(max_updates, tuning.MOST_UPDATES) + 1):
        em.update()
        leader = int(np.argmax(em.scores))
        if update in tuning.ROUNDING_UPDATES and (solved := _solved(view, em.runs, counts)):
            return solved
        hopeful = em.scores + tuning.FEWEST_UPDATES * em.gains > em.scores[leader] + 2
        if update >= tuning.FIRST_STOP and not hopeful.any():
            break
        if update >= tuning.FIRST_HALVING and update % tuning.HALVING_INTERVAL == 0:
            em.keep_best(max(tuning.FEWEST_RUNS, len(em.runs) // 2))
    return view.best(em.runs.take([np.argmax(em.scores)]), 0)


def _solved(view: View, runs: ParameterBatch, counts: Counts) -> Candidate | None:
    """The shortest of the runs that are certain once each row takes its commonest move."""
    undecided = 1 - counts.emit.max(axis=2).sum(axis=(1, 2)) / counts.emit.sum(axis=(1, 2, 3))
    hopefuls = np.argsort(undecided, kind="stable")[: tuning.FEWEST_RUNS]
    hopefuls = hopefuls[undecided[hopefuls] < tuning.NEARLY_CERTAIN]
    if not len(hopefuls):
        return None
    moved = counts.moves[hopefuls]
    structure = runs.structure
    commonest = np.eye(structure.width)[moved.argmax(axis=3)]
    moves = np.where(moved.sum(axis=3, keepdims=True) >= VISITED, commonest, structure.staying)
    candidate = view.best(ParameterBatch(structure, moves, runs.emit[hopefuls]), 0)
    return candidate if candidate.is_certain else None
