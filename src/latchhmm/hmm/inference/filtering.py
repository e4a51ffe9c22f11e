"""States and predictions from the inputs alone, for blocks without gates.

Each function reports on the steps that have an output; which output is ignored.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.hmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.hmm.steps import Steps
from latchhmm.hmm.structure import Structure
from latchhmm.jit import kernel
from latchhmm.workers import SERIAL, Workers

_BATCH_CELLS = 1 << 19
STEPS_WORTH_COMPILING = 300_000


def at_every_step(model: SequenceModel, inputs: Events) -> Steps:
    """Ask about each step, after its input has acted."""
    anything = Events(model.output_symbols, np.zeros_like(inputs.codes), inputs.offsets)
    return Steps.paired(inputs.recode(model.input_symbols), anything)


def state_probabilities(model: BlockModel, steps: Steps) -> np.ndarray:
    """(steps with an output, states of all blocks end to end): p(s_b | inputs so far)."""
    return Filter(model).states(steps)


def predict(model: BlockModel, steps: Steps, workers: Workers = SERIAL) -> np.ndarray:
    """(steps with an output, outputs): p(y | inputs so far)."""
    done = np.searchsorted(steps.output_steps, steps.offsets)
    work = done * int(model.first_state[-1]) + steps.offsets
    edges = np.searchsorted(work, np.arange(_BATCH_CELLS, work[-1], _BATCH_CELLS))
    batches = list(pairwise([0, *sorted(set(edges.tolist()) - {len(steps)}), len(steps)]))
    stepper = Filter(model, specialise=len(steps.inputs) >= STEPS_WORTH_COMPILING)
    return np.concatenate(workers.map(partial(stepper.predict, steps), batches))


def numbered(steps: Steps) -> Steps:
    """The same steps, each output replaced by its rank, as the kernel's `states` task needs."""
    ranks = np.full(len(steps.outputs), ABSENT, np.int32)
    ranks[steps.output_steps] = np.arange(len(steps.output_steps))
    return replace(steps, outputs=ranks)


class Filter:
    """Crisp blocks are stepped as automata. The graded ones go through the vector kernel."""

    def __init__(self, model: BlockModel, specialise: bool = False) -> None:
        """With `specialise`, each shape of block gets a kernel of its own."""
        self.model, self._specialise = model, specialise
        alike: dict[tuple[Structure, bytes], list[int]] = defaultdict(list)
        for b, block in enumerate(model.blocks):
            if not block.is_crisp:
                alike[block.structure, block.initial.tobytes()].append(b)
        self.graded = [(members, self._lanes(members)) for members in alike.values()]

    def _lanes(self, members: list[int]) -> Lanes:
        blocks = [self.model.blocks[b] for b in members]
        moves = np.stack([block.moves_for(len(self.model.input_symbols)) for block in blocks])
        n_steps = STEPS_WORTH_COMPILING if self._specialise else 0
        layout = choose_layout(
            blocks[0].structure, len(blocks), n_steps, np.float64, self._specialise
        )
        return Lanes(blocks[0].structure, moves, layout, blocks[0].initial)

    def states(self, steps: Steps) -> np.ndarray:
        """(steps with an output, states of all blocks)."""
        model, asked = self.model, steps.output_steps
        states = np.zeros((len(asked), model.first_state[-1]))
        for first, block in zip(model.first_state, model.blocks, strict=False):
            if block.is_crisp:
                n_inputs = len(model.input_symbols)
                successors = np.tile(np.arange(block.structure.n_states), (n_inputs, 1))
                successors[block.inputs] = block.successors
                path = np.empty(len(steps.inputs), np.int64)
                _follow(successors, steps.inputs, steps.offsets, path)
                states[np.arange(len(asked)), first + path[asked]] = 1.0
        if self.graded:
            self.fill_graded(steps, states)
        return states

    def fill_graded(self, steps: Steps, states: np.ndarray) -> None:
        first_state = self.model.first_state
        n_rows = len(states)
        ranked = numbered(steps)
        for members, lanes in self.graded:
            found = lanes.zeros(lanes.n_groups, n_rows, lanes.structure.n_states)
            for group in range(lanes.n_groups):
                lanes.sweep("states", group, ranked, slice(None), found[group])
            for b, of_block in zip(members, lanes.unpack(found), strict=True):
                states[:, first_state[b] : first_state[b + 1]] = of_block

    def predict(self, steps: Steps, rows: tuple[int, int]) -> np.ndarray:
        steps = steps.between(*rows)
        contexts = steps.outputs[steps.output_steps] // steps.n_outputs
        return self.model.output.read(self.states(steps), contexts)


@kernel
def _follow(
    successors: np.ndarray, inputs: np.ndarray, offsets: np.ndarray, path: np.ndarray
) -> None:
    """The state after each step. An unknown input leaves it alone."""
    for i in range(len(offsets) - 1):
        state = 0
        for t in range(offsets[i], offsets[i + 1]):
            if 0 <= inputs[t] < len(successors):
                state = successors[inputs[t], state]
            path[t] = state
