"""States and predictions from the inputs alone, for any model.

Each function reports on the steps that have an output; which output is ignored.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.jit import kernel
from latchhmm.model.parameters import AdditiveOutput, Block, Model, TableOutput
from latchhmm.model.structure import Structure

_BATCH_CELLS = 1 << 19
_STEPS_WORTH_COMPILING = 300_000


class Triggers(NamedTuple):
    """The crisp blocks of a model, indexed by the inputs that move them.

    Within an input, later blocks come first, so each gate sees the state before that input.
    """

    first: np.ndarray  # (inputs + 2,) into the next two
    block: np.ndarray  # (triggers,)
    first_successor: np.ndarray  # (triggers,) into `successors`
    successors: np.ndarray  # the next state, for each trigger and state of its block
    first_gate: np.ndarray  # (blocks + 1,) into `gates`
    gates: np.ndarray  # (gates, 2) block and state

    @classmethod
    def of(cls, blocks: tuple[Block, ...], n_inputs: int) -> "Triggers":
        crisp = [(b, block) for b, block in enumerate(blocks) if block.is_crisp][::-1]
        none = np.zeros(0, np.int64)
        inputs = np.concatenate([none, *(block.inputs for _, block in crisp)])
        successors = np.concatenate([none, *(block.successors.ravel() for _, block in crisp)])
        about = np.array([(b, *block.successors.shape) for b, block in crisp], np.int64)
        index, n_triggers, n_states = about.reshape(-1, 3).T
        sizes, order = np.repeat(n_states, n_triggers), np.argsort(inputs, kind="stable")
        return cls(
            np.searchsorted(inputs[order], np.arange(n_inputs + 2)),
            np.repeat(index, n_triggers)[order],
            (np.cumsum(sizes) - sizes)[order],
            successors,
            np.cumsum([0, *(len(block.gates) for block in blocks)]),
            np.array([gate for block in blocks for gate in block.gates], np.int64).reshape(-1, 2),
        )


def at_end(model: Model, inputs: Events) -> Steps:
    """Ask about the end of each sequence. Its symbols may be any."""
    n = len(inputs)
    known = inputs.recode(model.input_symbols)
    return Steps.labelled(known, np.zeros(n, np.int32), np.ones(n), len(model.output_symbols))


def at_every_step(model: Model, inputs: Events) -> Steps:
    """Ask about each step, after its input has acted."""
    anything = Events(model.output_symbols, np.zeros_like(inputs.codes), inputs.offsets)
    steps = Steps.paired(inputs.recode(model.input_symbols), anything)
    if model.output.n_contexts == 1:
        return replace(steps, outputs=anything.codes, n_contexts=1)
    return steps


def state_probabilities(model: Model, steps: Steps) -> np.ndarray:
    """(steps with an output, states of all blocks end to end): p(s_b | inputs so far)."""
    return Filter(model).states(steps)


def predict(model: Model, steps: Steps, workers: Workers = SERIAL) -> np.ndarray:
    """(steps with an output, outputs): p(y | inputs so far)."""
    done = np.searchsorted(steps.output_steps, steps.offsets)
    work = done * int(model.first_state[-1]) + steps.offsets
    edges = np.searchsorted(work, np.arange(_BATCH_CELLS, work[-1], _BATCH_CELLS))
    batches = list(pairwise([0, *sorted(set(edges.tolist()) - {len(steps)}), len(steps)]))
    stepper = Filter(model, specialise=len(steps.inputs) >= _STEPS_WORTH_COMPILING)
    return np.concatenate(workers.map(partial(stepper.predict, steps), batches))


def read_out(
    output: TableOutput | AdditiveOutput, states: np.ndarray, contexts: np.ndarray
) -> np.ndarray:
    """(rows, outputs): p(y), given each row's state probabilities and context."""
    if isinstance(output, TableOutput):
        return expected_rows(states, contexts, np.ascontiguousarray(output.table))
    weights = np.ascontiguousarray(output.weights)
    return softmax(output.bias[contexts] + expected_rows(states, contexts, weights))


def softmax(logits: np.ndarray) -> np.ndarray:
    by_output = np.array(logits.T, order="C")  # NumPy reduces slowly over a short last axis.
    by_output -= by_output.max(axis=0)
    np.exp(by_output, out=by_output)
    by_output /= by_output.sum(axis=0)
    return np.ascontiguousarray(by_output.T)


def numbered(steps: Steps) -> Steps:
    """The same steps, each output replaced by its rank, as the kernel's `states` task needs."""
    ranks = np.full(len(steps.outputs), ABSENT, np.int32)
    ranks[steps.output_steps] = np.arange(len(steps.output_steps))
    return replace(steps, outputs=ranks)


class Filter:
    """Crisp blocks are stepped as automata. The others go through the vector kernel."""

    def __init__(self, model: Model, specialise: bool = False) -> None:
        """With `specialise`, each shape of block gets a kernel of its own."""
        self.model, self._specialise = model, specialise
        n_inputs = len(model.input_symbols)
        self.triggers = Triggers.of(model.blocks, n_inputs)
        self.crisp = np.flatnonzero([block.is_crisp for block in model.blocks])
        alike: dict[tuple[Structure, bytes], list[int]] = defaultdict(list)
        for b, block in enumerate(model.blocks):
            if not block.is_crisp:
                alike[block.structure, block.initial.tobytes()].append(b)
        self.soft = [(members, self._lanes(members)) for members in alike.values()]

    def _lanes(self, members: list[int]) -> Lanes:
        blocks = [self.model.blocks[b] for b in members]
        moves = np.stack([block.moves_for(len(self.model.input_symbols)) for block in blocks])
        n_steps = _STEPS_WORTH_COMPILING * self._specialise
        layout = choose_layout(
            blocks[0].structure, len(blocks), n_steps, np.float64, self._specialise
        )
        return Lanes(blocks[0].structure, moves, layout, blocks[0].initial)

    def states(self, steps: Steps) -> np.ndarray:
        first_state, n_rows = self.model.first_state, len(steps.output_steps)
        states = np.zeros((n_rows, first_state[-1]))
        if len(self.crisp):
            data = steps.inputs, steps.outputs, steps.offsets
            scratch = np.zeros(len(self.model.blocks), np.int64)
            _run_crisp(self.triggers, *data, self.crisp, first_state, scratch, states)
        ranked = numbered(steps) if self.soft else steps
        for members, lanes in self.soft:
            found = lanes.zeros(lanes.n_groups, n_rows, lanes.structure.n_states)
            for group in range(lanes.n_groups):
                lanes.sweep("states", group, ranked, slice(None), found[group])
            for b, of_block in zip(members, lanes.unpack(found), strict=True):
                states[:, first_state[b] : first_state[b + 1]] = of_block
        return states

    def predict(self, steps: Steps, rows: tuple[int, int]) -> np.ndarray:
        steps = steps.between(*rows)
        contexts = steps.outputs[steps.output_steps] // steps.n_outputs
        return read_out(self.model.output, self.states(steps), contexts)


def expected_rows(states: np.ndarray, contexts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """result[i] = states[i] @ table[contexts[i]]"""
    result = np.empty((len(states), table.shape[2]))
    _fill_rows(states, contexts.astype(np.int64, copy=False), table, result)
    return result


@kernel
def _fill_rows(
    states: np.ndarray, contexts: np.ndarray, table: np.ndarray, result: np.ndarray
) -> None:
    for i in range(len(states)):
        for y in range(table.shape[2]):
            total = 0.0
            for s in range(states.shape[1]):
                total += states[i, s] * table[contexts[i], s, y]
            result[i, y] = total


@kernel
def _run_crisp(
    triggers: Triggers,
    inputs: np.ndarray,
    outputs: np.ndarray,
    offsets: np.ndarray,
    crisp: np.ndarray,
    first_state: np.ndarray,
    state: np.ndarray,
    states: np.ndarray,
) -> None:
    first, block, first_successor, successors, first_gate, gates = triggers
    row = 0
    for i in range(len(offsets) - 1):
        for b in crisp:
            state[b] = 0
        for t in range(offsets[i], offsets[i + 1]):
            for k in range(first[inputs[t]], first[inputs[t] + 1]):
                b = block[k]
                is_open = True
                for g in range(first_gate[b], first_gate[b + 1]):
                    is_open &= state[gates[g, 0]] == gates[g, 1]
                if is_open:
                    state[b] = successors[first_successor[k] + state[b]]
            if outputs[t] != ABSENT:
                for b in crisp:
                    states[row, first_state[b] + state[b]] = 1.0
                row += 1
