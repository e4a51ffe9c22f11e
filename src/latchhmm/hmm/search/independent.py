"""A start made of latches that ignore one another.

Baum-Welch must learn such a latch anew for each state of the others, and seldom does.
"""

from dataclasses import replace

import numpy as np

from latchhmm.control import Control
from latchhmm.hmm.inference.expectation import ParameterBatch
from latchhmm.hmm.races.greedy import Bounds, greedy_searches, run_best
from latchhmm.hmm.sampling import sample
from latchhmm.hmm.search import tuning
from latchhmm.hmm.search.problem import View
from latchhmm.hmm.search.shapes import Shapes
from latchhmm.hmm.structure import Component, Structure


def independent_start(view: View, shapes: Shapes) -> ParameterBatch | None:
    """One run, each of whose components is a race that the greedy search found."""
    problem = view.problem
    steps = sample(view.steps, tuning.HALVING_STEPS, tuning.HALVING_SEQUENCES, problem.rng)
    most = shapes.most_latches, shapes.n_values or tuning.MOST_AUTO_VALUES
    searches = greedy_searches(steps, Bounds(*most, may_rewrite=shapes.kind == "soft"))
    run_best(searches, replace(problem.control, progress=Control.progress))
    races = min(searches, key=lambda search: search.length).races
    structure = Structure.of(*(Component(shapes.kind, race.n_values) for race in races))
    if not races or structure.n_arcs > max(tuning.MOST_AUTO_ARCS, shapes.first.n_arcs):
        return None
    moves, rows = np.tile(structure.staying, (1, steps.n_inputs, 1, 1)), structure.rows
    for i, race in enumerate(races):
        is_open = (rows.component == i) & ((rows.stay == 0) | (race.latest is not None))
        for x, value in race.moves.items():
            moves[0, x, is_open] = np.eye(structure.width)[value]
    emit = np.tile(view.starts.base_rates[..., None], (1, 1, 1, structure.n_states))
    return ParameterBatch(structure, moves, emit)
