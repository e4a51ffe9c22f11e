"""Random models and data, and what the plain reference makes of them."""

from typing import get_args

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.inference import reference
from latchhmm.hmm.inference.expectation import Counts, ParameterBatch, expected_counts
from latchhmm.hmm.inference.log_domain import Chain
from latchhmm.hmm.inference.simd.lanes import choose_layout
from latchhmm.hmm.observations import Observations
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Component, Kind, Structure


def random_structure(rng):
    n_components = rng.integers(1, 4)
    sizes = rng.integers(2, 8 - n_components * 3 // 2, n_components)
    return Structure.of(*(Component(str(rng.choice(get_args(Kind))), int(size)) for size in sizes))


def random_steps(rng, lengths, n_inputs=3, n_outputs=3, observed=0.6):
    """Some inputs are inert, some outputs are missing, and the weights differ."""
    x = rng.integers(0, n_inputs + 1, sum(lengths))
    y = x * n_outputs + rng.integers(0, n_outputs, len(x))
    y[rng.random(len(x)) >= observed] = -1
    offsets, weights = offsets_of(np.array(lengths)), rng.uniform(0.5, 2, len(lengths))
    x, y = x.astype(np.int32), y.astype(np.int32)
    return Steps(x, y, offsets, weights, n_inputs, n_inputs + 1, n_outputs)


def random_runs(rng, structure, steps, n_runs, zeros=0.0):
    """About the share `zeros` of the moves are impossible."""
    moves = rng.random((n_runs, steps.n_inputs, *structure.staying.shape))
    moves = moves * structure.rows.allowed * (rng.random(moves.shape) >= zeros) + structure.staying
    emit = rng.uniform(0.1, 1, (n_runs, steps.n_contexts, steps.n_outputs, structure.n_states))
    moves, emit = moves / moves.sum(axis=3, keepdims=True), emit / emit.sum(axis=2, keepdims=True)
    return ParameterBatch(structure, moves, emit, rng.dirichlet(np.ones(structure.n_states)))


def two_valued_latch(*phases):
    """A latch that commits on the first step, and whose values favour outputs 0 and 1 by nine to
    one. The one sequence has `phases[0]` of output 0, then `phases[1]` of output 1, and so on."""
    y = np.repeat(np.arange(len(phases)) % 2, phases).astype(np.int32)
    steps = Steps(np.zeros_like(y), y, np.array([0, len(y)]), np.ones(1), 1, 1, 2)
    emit = np.array([[[[0.5, 0.9, 0.1], [0.5, 0.1, 0.9]]]])
    return ParameterBatch(Structure.latches(3), np.array([[[[0, 0.5, 0.5]]]]), emit), steps


def block_of(runs, run=0):
    return Block(runs.structure, np.arange(runs.moves.shape[1]), runs.moves[run], start=runs.start)


def dense_of(runs, run=0):
    """start, trans and emit for the reference. The last input is the inert one."""
    block = block_of(runs, run)
    trans = block.dense(len(block.inputs) + 1)
    emit = runs.emit[run].transpose(0, 2, 1)
    return block.initial, trans, np.broadcast_to(emit, (len(trans), *emit.shape[1:]))


def chain_of(runs, run=0):
    start, trans, _ = dense_of(runs, run)
    source, target, _ = runs.structure.arcs
    table = np.ascontiguousarray(trans[:, source, target])
    with np.errstate(divide="ignore"):
        return Chain(start, table, np.log(runs.emit[run]).reshape(-1, len(start)), source, target)


def observations_of(steps):
    symbols = np.where(steps.outputs < 0, -1, steps.outputs % steps.n_outputs).astype(np.int32)
    inputs, none = steps.inputs.copy(), np.zeros((len(symbols), 0))
    inputs[inputs == steps.n_inputs] = -1
    return Observations(steps.offsets, inputs, (symbols,), none, none)


def log_likelihoods(runs, steps):
    layout = choose_layout(runs.structure, len(runs), len(steps.inputs), np.float64)
    return expected_counts(runs, steps, layout)[1]


def sequences_of(steps):
    """Each sequence's inputs and output symbols, as the reference takes them."""
    symbols = np.where(steps.outputs < 0, -1, steps.outputs % steps.n_outputs)
    cuts = steps.offsets[1:-1]
    return list(zip(np.split(steps.inputs, cuts), np.split(symbols, cuts), strict=True))


def smoothed(runs, steps, run=0):
    model = dense_of(runs, run)
    return [reference.forward_backward(*model, x, y) for x, y in sequences_of(steps)]


def reference_counts(runs, steps):
    """What `expected_counts` should return."""
    structure, rows = runs.structure, runs.structure.rows
    scores = np.zeros((len(runs), len(steps)))
    moves, emit = np.zeros_like(runs.moves), np.zeros_like(runs.emit)
    weights = np.repeat(steps.weights, steps.lengths)
    # takes[row, s', v]: whether the row's component has value v in the joint state s'
    takes = structure.values.T[rows.component, :, None] == np.arange(structure.width)
    for run in range(len(runs)):
        results = smoothed(runs, steps, run)
        scores[run] = [result.log_likelihood for result in results]
        xi = np.concatenate([result.xi for result in results]) * weights[:, None, None]
        for x in range(steps.n_inputs):
            pairs = xi[steps.inputs == x].sum(axis=0)
            moves[run, x] = np.einsum("rt,rtv->rv", pairs[rows.state], takes)
        seen = steps.output_steps
        by_code = emit[run].reshape(-1, structure.n_states)
        np.add.at(by_code, steps.outputs[seen], xi[seen].sum(axis=1))
    return Counts(scores @ steps.weights, moves, emit), scores


def assert_same_counts(found, expected, tolerance=1e-9):
    for actual, desired in zip((*found[0], found[1]), (*expected[0], expected[1]), strict=True):
        np.testing.assert_allclose(actual, desired, rtol=tolerance, atol=tolerance * 1e-2)
