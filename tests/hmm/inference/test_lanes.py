from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm.hmm.inference.filtering import numbered
from latchhmm.hmm.inference.simd import lanes as lanes_module
from latchhmm.hmm.inference.simd.lanes import Lanes, choose_layout, chunks_of
from latchhmm.hmm.inference.simd.sweep import Layout
from latchhmm.hmm.structure import Component, Structure
from tests.hmm.inference.examples import random_runs, random_steps, smoothed

LATCHES = Structure.latches(2, 3)
FREE = Structure.of(Component("free", 11))
CASES = {
    "list": (LATCHES, Layout("list", 4, np.float64)),
    "unrolled": (LATCHES, Layout("unrolled", 4, np.float64, LATCHES)),
    "tiled": (LATCHES, Layout("tiled", 4, np.float64, Structure.latches(3))),
    "dense": (FREE, Layout("dense", 1, np.float64, FREE)),
}


@pytest.fixture(params=[(walk, whole) for walk in CASES for whole in (True, False)], ids=str)
def problem(request, monkeypatch):
    walk, whole = request.param
    if not whole:
        monkeypatch.setattr(lanes_module, "_ALPHA_BYTES", 0)
    structure, layout = CASES[walk]
    rng = np.random.default_rng(0)
    steps = random_steps(rng, [0, 1, 30, 7, 25], observed=0.3)
    return random_runs(rng, structure, steps, layout.lanes + 1), steps, layout


def reference_states(runs, steps):
    """(runs, outputs, states): p(s | inputs so far) at each step with an output."""
    unseen = replace(steps, outputs=np.full_like(steps.outputs, -1))
    by_run = [smoothed(runs, unseen, run) for run in range(len(runs))]
    states = np.array([np.concatenate([one.predicted for one in run]) for run in by_run])
    return states[:, steps.output_steps]


def test_the_states_task_matches_the_reference(problem):
    runs, steps, layout = problem
    lanes = Lanes(runs.structure, runs.moves, layout, runs.start)
    states = lanes.zeros(lanes.n_groups, len(steps.output_steps), runs.structure.n_states)
    for group in range(lanes.n_groups):
        lanes.sweep("states", group, numbered(steps), slice(None), states[group])
    assert_allclose(lanes.unpack(states), reference_states(runs, steps), rtol=1e-9)


@pytest.mark.parametrize("n_runs", [1, 4, 7])
def test_unpack_undoes_pack(n_runs):
    rng = np.random.default_rng(2)
    runs = random_runs(rng, LATCHES, random_steps(rng, [3]), n_runs)
    lanes = Lanes(LATCHES, runs.moves, CASES["list"][1])
    assert_array_equal(lanes.unpack(lanes.pack(runs.emit)), runs.emit)


@pytest.mark.parametrize("lengths", [[50] * 40, [2000], [0, 0, 1990, 0, 10, 0]])
def test_chunks_hold_every_sequence_once(lengths, monkeypatch):
    monkeypatch.setattr(lanes_module, "_MOST_CHUNK_STEPS", 100)
    chunks = chunks_of(random_steps(np.random.default_rng(3), lengths), LATCHES)
    rows = np.arange(len(lengths))
    assert_array_equal(np.concatenate([rows[chunk] for chunk in chunks]), rows)


@pytest.mark.parametrize(
    ("structure", "n_steps", "specialise", "walk"),
    [
        (LATCHES, 100, True, "list"),
        (LATCHES, 10**6, True, "unrolled"),
        (Structure.latches(3, 2), 10**6, False, "list"),
        (Structure.latches(3, 3, 3), 10**6, False, "tiled"),
        (Structure.latches(5, 4, 3, 2), 10**6, True, "tiled"),
        (Structure.latches(20, 20), 10**6, True, "tiled"),
        (Structure.latches(200), 10**6, True, "list"),
        (Structure.of(Component("free", 27)), 10**6, True, "dense"),
    ],
)
def test_a_layout_suits_its_structure(structure, n_steps, specialise, walk):
    layout = choose_layout(structure, 8, n_steps, np.float64, specialise)
    assert layout.walk == walk
    n_before = len(structure.components) - len(layout.tile.components)
    assert structure.components[n_before:] == layout.tile.components
