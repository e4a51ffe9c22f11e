"""Filtering many cases at once, an event at a time, from a row of state for each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import ABSENT
from latchhmm.jit import kernel
from latchhmm.model.outputs import TableOutput
from latchhmm.model.parameters import Block, Model
from latchhmm.monitor.open_cases import OpenCases
from latchhmm.reading.marks import END, IGNORED

# A case's `numbers` are these, then the crisp blocks' score for each class, then the state
# probabilities of the other blocks. REPEAT counts a stream's cases that start at one time.
LAST_TIME, START_TIME, REPEAT, LAST_EVENT, SCORES = range(5)
# Its `flags` are these, with one for each class that has alerted, then each block's state.
STATUS, IS_SCORED, ALERTED = range(3)
UNUSED, OPEN, FINISHED = range(3)
# The running totals.
N_EVENTS, N_OPEN, N_LATE = range(3)

_CROSSINGS_AT_ONCE = 1024
_LOOK_AHEAD = 16
_NEGLIGIBLE = 1e-290  # Smaller numbers are slow to compute with.


class Policy(NamedTuple):
    threshold: float
    positive: np.ndarray  # the classes to alert on
    silence: float  # A longer one starts the case afresh.
    window: float
    is_stream: bool  # whether a new case starts after an ending


class EventBatch(NamedTuple):
    rows: np.ndarray  # (events,) in the table of open cases
    inputs: np.ndarray  # (events, attributes + 1) codes; the attributes open a case
    marks: np.ndarray
    seconds: np.ndarray


class Crossings(NamedTuple):
    """Each time that a class first reached the threshold, with the case as it was then."""

    events: np.ndarray
    classes: np.ndarray
    probabilities: np.ndarray
    numbers: np.ndarray
    flags: np.ndarray


class Spreading(NamedTuple):
    """The blocks that are not crisp, indexed by the inputs that move them."""

    first: np.ndarray  # (inputs + 1,) into `triggers`
    triggers: np.ndarray  # (triggers, 5) first state, states, first arc, arcs, first probability
    arcs: np.ndarray  # (arcs of all blocks, 2) source and target
    probabilities: np.ndarray

    @classmethod
    def of(cls, model: Model, first_number: int) -> "Spreading":
        triggers, arcs, probabilities = [], [np.zeros((0, 2), np.uint32)], [np.zeros(0)]
        n_arcs = n_probabilities = 0
        for block in (block for block in model.blocks if not block.is_crisp):
            shape = block.structure
            for code in block.inputs.tolist():
                about = first_number, shape.n_states, n_arcs, shape.n_arcs, n_probabilities
                triggers.append((code, *about))
                n_probabilities += shape.n_arcs
            arcs.append(np.column_stack([shape.arcs.source, shape.arcs.target]).astype(np.uint32))
            probabilities.append(block.arc_probabilities.ravel())
            first_number, n_arcs = first_number + shape.n_states, n_arcs + shape.n_arcs
        table = np.array(sorted(triggers), np.int64).reshape(-1, 6)
        first = np.searchsorted(table[:, 0], np.arange(len(model.input_symbols) + 1))
        tables = table[:, 1:], np.concatenate(arcs), np.concatenate(probabilities)
        return cls(first, *map(np.ascontiguousarray, tables))


class Readout(NamedTuple):
    is_additive: bool
    weights: np.ndarray  # (states of all blocks, classes)
    first_state: np.ndarray
    spread_weights: np.ndarray  # (classes, states of the blocks that are not crisp)
    fresh: np.ndarray  # the numbers of a case with no events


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


class OnlineFilter:
    """For a model with one output context."""

    def __init__(self, model: Model) -> None:
        self.model, output = model, model.output
        self._n_classes = n_classes = len(model.output_symbols)
        is_crisp = np.array([block.is_crisp for block in model.blocks], bool)
        self._crisp = np.flatnonzero(is_crisp)
        self._spread = np.flatnonzero(np.repeat(~is_crisp, np.diff(model.first_state)))
        is_table = isinstance(output, TableOutput)
        weights = output.table[0] if isinstance(output, TableOutput) else output.weights[0]
        scores = weights[model.first_state[self._crisp]].sum(axis=0)
        scores = scores + (0 if isinstance(output, TableOutput) else output.bias[0])
        spread_weights = weights[self._spread]
        if not is_table:  # Only differences count, which saves the sum for the first class.
            spread_weights = spread_weights - spread_weights[:, :1]
        initial = [block.initial for block in model.blocks if not block.is_crisp]
        self._readout = Readout(
            not is_table,
            np.array(weights, float, order="C"),
            model.first_state,
            np.array(spread_weights.T, float, order="C"),
            np.concatenate([np.zeros(SCORES), scores, *initial]),
        )
        self._triggers = Triggers.of(model.blocks, len(model.input_symbols))
        self._spreading = Spreading.of(model, SCORES + n_classes)
        # What each flag must stay below.
        self.flag_limits = np.array(
            [FINISHED + 1, 2, *[2] * n_classes, *np.diff(model.first_state)]
        )
        self._crossings = self._buffers()

    def no_cases(self) -> OpenCases:
        flag_type = np.min_scalar_type(int(self.flag_limits.max()) - 1)
        return OpenCases.empty(len(self._readout.fresh), len(self.flag_limits), flag_type)

    def _buffers(self) -> Crossings:
        size, like = _CROSSINGS_AT_ONCE + self._n_classes, self.no_cases()
        return Crossings(
            *(np.zeros(size, dtype) for dtype in (np.int64, np.int64, float)),
            *(np.zeros((size, part.shape[1]), part.dtype) for part in (like.numbers, like.flags)),
        )

    def advance(
        self, cases: OpenCases, events: EventBatch, policy: Policy, totals: np.ndarray
    ) -> Iterator[Crossings]:
        """Apply the events in order. Each result is overwritten by the next."""
        tables = self._triggers, self._spreading, self._readout
        state, done = (cases.numbers, cases.flags, totals), 0
        while done < len(events.rows):
            done, n_found = _advance(*tables, policy, events, done, *state, self._crossings)
            if n_found:
                yield Crossings(*(part[:n_found] for part in self._crossings))

    def states(self, numbers: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """(cases, states of all blocks end to end): p(s_b | inputs so far), from cases' rows."""
        states = np.zeros((len(numbers), self.model.first_state[-1]))
        values = flags[:, ALERTED + self._n_classes + self._crisp]
        np.put_along_axis(states, self.model.first_state[self._crisp] + values, 1.0, axis=1)
        states[:, self._spread] = numbers[:, SCORES + self._n_classes :]
        return states


@kernel
def _advance(
    triggers: Triggers,
    spreading: Spreading,
    readout: Readout,
    policy: Policy,
    events: EventBatch,
    begin: int,
    numbers: np.ndarray,
    flags: np.ndarray,
    totals: np.ndarray,
    found: Crossings,
) -> tuple[int, int]:
    """Stops once `found` is full. Returns the next event, and the number of crossings."""
    first, block, first_successor, successors, first_gate, gates = triggers
    first_spread, spreads, arcs, arc_probabilities = spreading
    is_additive, weights, first_state, spread_weights, fresh = readout
    threshold, positive, silence, window, is_stream = policy
    rows, inputs, marks, seconds = events
    n_classes, n_attributes = weights.shape[1], inputs.shape[1] - 1
    states, alphas = ALERTED + n_classes, SCORES + n_classes
    before, after, p = np.empty(len(fresh)), np.empty(len(fresh)), np.empty(n_classes)
    index: Any = np.uint64  # An unsigned index needs no test for counting from the end.

    def start_case(r: int, now: float) -> None:
        is_repeat = flags[r, STATUS] != UNUSED and numbers[r, START_TIME] == now
        repeat = numbers[r, REPEAT] + 1 if is_repeat else 1.0
        for j in range(len(fresh)):
            numbers[r, j] = fresh[j]
        for j in range(flags.shape[1]):
            flags[r, j] = 0
        numbers[r, LAST_TIME] = numbers[r, START_TIME] = now
        numbers[r, REPEAT], flags[r, STATUS] = repeat, OPEN

    def move_crisp(r: int, x: int) -> bool:
        has_moved = False
        for k in range(first[x], first[x + 1]):
            b = block[k]
            old = flags[r, states + b]
            new = successors[first_successor[k] + old]
            is_open = new != old
            for g in range(first_gate[b], first_gate[b + 1]):
                is_open &= flags[r, states + gates[g, 0]] == gates[g, 1]
            if is_open:
                has_moved, flags[r, states + b] = True, new
                for y in range(n_classes):
                    others = numbers[r, SCORES + y] - weights[first_state[b] + old, y]
                    numbers[r, SCORES + y] = others + weights[first_state[b] + new, y]
        return has_moved

    def move_spread(r: int, x: int) -> bool:
        for k in range(first_spread[x], first_spread[x + 1]):
            at, n_states, arc, n_arcs = spreads[k, 0], spreads[k, 1], spreads[k, 2], spreads[k, 3]
            for s in range(n_states):
                before[s], after[s] = numbers[r, index(at + s)], 0.0
            for a in range(n_arcs):
                source, target = arcs[index(arc + a), 0], arcs[index(arc + a), 1]
                after[target] += before[source] * arc_probabilities[index(spreads[k, 4] + a)]
            for s in range(n_states):
                numbers[r, index(at + s)] = after[s] if after[s] > _NEGLIGIBLE else 0.0
        return first_spread[x + 1] > first_spread[x]

    def predict(r: int) -> None:
        top, total = -np.inf, 0.0
        for y in range(n_classes):
            score = numbers[r, SCORES + y]
            for s in range(spread_weights.shape[1] if y or not is_additive else 0):
                score += numbers[r, index(alphas + s)] * spread_weights[y, s]
            p[y], top = score, max(top, score)
        if is_additive:
            for y in range(n_classes):
                p[y] = 1.0 if p[y] == top else np.exp(p[y] - top)
                total += p[y]
            for y in range(n_classes):
                p[y] /= total

    n_found = 0
    for i in range(begin, len(rows)):
        if n_found >= _CROSSINGS_AT_ONCE:
            return i, n_found
        if i % _LOOK_AHEAD == 0:  # Loads with no branch between them wait for memory together.
            touched = 0.0
            for ahead in rows[i : i + _LOOK_AHEAD]:
                for j in range(0, len(fresh), 8):
                    touched += numbers[ahead, j]
                touched += numbers[ahead, -1] + flags[ahead, 0] + flags[ahead, -1]
            found.probabilities[-1] = touched  # a spare place, or the loads would be dropped
        r, now, mark = index(rows[i]), seconds[i], marks[i]
        totals[N_EVENTS] += 1
        numbers[r, LAST_EVENT] = totals[N_EVENTS]
        was_open = flags[r, STATUS] == OPEN
        is_stale = now - numbers[r, LAST_TIME] > silence or now >= numbers[r, START_TIME] + window
        has_ended = flags[r, STATUS] == FINISHED and not (is_stream or is_stale)
        if has_ended or (mark == IGNORED and is_stream):
            continue
        if mark >= END:
            totals[N_OPEN] -= was_open
            flags[r, STATUS], numbers[r, LAST_TIME] = FINISHED, now
            continue
        has_moved, is_new = False, is_stale or not was_open
        if is_new:
            totals[N_OPEN] += not was_open
            start_case(r, now)
        totals[N_LATE] += now < numbers[r, LAST_TIME]
        numbers[r, LAST_TIME] = max(now, numbers[r, LAST_TIME])
        for j in range(0 if is_new else n_attributes, n_attributes + (mark != IGNORED)):
            if inputs[i, j] != ABSENT:
                has_moved |= move_crisp(r, inputs[i, j])
                has_moved |= move_spread(r, inputs[i, j])
        if mark != IGNORED and (has_moved or not flags[r, IS_SCORED]):
            flags[r, IS_SCORED] = 1
            predict(r)
            for k in range(len(positive)):
                y = positive[k]
                if p[y] >= threshold and not flags[r, ALERTED + y]:
                    flags[r, ALERTED + y] = 1
                    found.events[n_found], found.classes[n_found] = i, y
                    found.probabilities[n_found] = p[y]
                    for j in range(len(fresh)):
                        found.numbers[n_found, j] = numbers[r, j]
                    for j in range(flags.shape[1]):
                        found.flags[n_found, j] = flags[r, j]
                    n_found += 1
    return len(rows), n_found
