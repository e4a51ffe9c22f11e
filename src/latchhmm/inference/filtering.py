"""States and predictions from the inputs alone, for any model.

Each function reports on the steps that have an output; which output is ignored.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from latchhmm.data.events import ABSENT, Events
from latchhmm.data.moments import Moments
from latchhmm.inference.latching import RuleSet
from latchhmm.inference.simd.lanes import Lanes, choose_layout
from latchhmm.inference.steps import Steps
from latchhmm.inference.workers import SERIAL, Workers
from latchhmm.model.parameters import Model
from latchhmm.model.structure import Structure

_BATCH_CELLS = 1 << 19
STEPS_WORTH_COMPILING = 300_000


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
    stepper = Filter(model, specialise=len(steps.inputs) >= STEPS_WORTH_COMPILING)
    return np.concatenate(workers.map(partial(stepper.predict, steps), batches))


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
        self.rule_set = RuleSet(model.rules, len(model.input_symbols), model.blocks)
        self.crisp = np.flatnonzero([block.is_crisp for block in model.blocks])
        alike: dict[tuple[Structure, bytes], list[int]] = defaultdict(list)
        for b, block in enumerate(model.blocks):
            if not block.is_crisp:
                alike[block.structure, block.initial.tobytes()].append(b)
        self.soft = [(members, self._lanes(members)) for members in alike.values()]

    def _lanes(self, members: list[int]) -> Lanes:
        blocks = [self.model.blocks[b] for b in members]
        moves = np.stack([block.moves_for(len(self.model.input_symbols)) for block in blocks])
        n_steps = STEPS_WORTH_COMPILING * self._specialise
        layout = choose_layout(
            blocks[0].structure, len(blocks), n_steps, np.float64, self._specialise
        )
        return Lanes(blocks[0].structure, moves, layout, blocks[0].initial)

    def states(self, steps: Steps) -> np.ndarray:
        """For a model without rules."""
        if len(self.crisp):
            case = np.searchsorted(steps.offsets, steps.output_steps, side="right") - 1
            events = Events(self.model.input_symbols, steps.inputs, steps.offsets)
            seen = steps.output_steps - steps.offsets[case] + 1
            states = self.crisp_features(Moments(events, case, seen))
        else:
            states = np.zeros((len(steps.output_steps), self.model.n_features))
        if self.soft:
            self.fill_graded(steps, states)
        return states

    def crisp_features(self, moments: Moments) -> np.ndarray:
        """(moments, features), with zeros for the blocks that are not crisp."""
        return self.features_of(self.rule_set.latches.at(moments))

    def features_of(self, held: np.ndarray) -> np.ndarray:
        """The same, from what the latches of `rule_set` hold."""
        first_state, found = self.model.first_state, np.empty((len(held), self.model.n_features))
        found[:, : first_state[-1]] = 0
        states = held[:, len(self.rule_set.position) :].astype(np.int64) + first_state[self.crisp]
        np.put_along_axis(found, states, 1.0, axis=1)
        if self.model.rules:
            found[:, first_state[-1] :] = self.rule_set.holding(held)
        return found

    def fill_graded(self, steps: Steps, states: np.ndarray) -> None:
        first_state, n_rows, ranked = self.model.first_state, len(states), numbered(steps)
        for members, lanes in self.soft:
            found = lanes.zeros(lanes.n_groups, n_rows, lanes.structure.n_states)
            for group in range(lanes.n_groups):
                lanes.sweep("states", group, ranked, slice(None), found[group])
            for b, of_block in zip(members, lanes.unpack(found), strict=True):
                states[:, first_state[b] : first_state[b + 1]] = of_block

    def predict(self, steps: Steps, rows: tuple[int, int]) -> np.ndarray:
        steps = steps.between(*rows)
        contexts = steps.outputs[steps.output_steps] // steps.n_outputs
        return self.model.output.read(self.states(steps), contexts)
