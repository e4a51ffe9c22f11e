"""An open case as a row of numbers, and how its scores follow its latches.

A case's scores are running sums, and an event looks again only at the tests that read a register
which it changed. Of the rules that read the clock, the sums hold only the most that they could add.
Those rules are looked at if that is enough for an alert, which in most cases it is not.
"""

import math
from typing import NamedTuple

import numpy as np

from latchhmm.data.events import offsets_of
from latchhmm.data.question import Question
from latchhmm.hmm.outputs import TableOutput
from latchhmm.jit import inlined, kernel
from latchhmm.latches.latching import LatchTable, TestTable, indices, passes, read_out
from latchhmm.latches.model import RuleModel
from latchhmm.latches.prediction import Features
from latchhmm.latches.registers import FIXED, NOTHING, TIME

# A row starts with these. SERIAL numbers its last event among all. REPEAT counts a stream's cases
# that start at one time, and PROGRESS the steps towards being judged. HUSHED is the end of a burst
# of outcomes, and DUE when time alone may next matter. The scores come next, and then the parts
# that `RowLayout` places.
STATUS, LAST_TIME, START_TIME, REPEAT, SERIAL, PROGRESS, HUSHED, DUE, SCORES = range(9)
UNUSED, OPEN, FINISHED = range(3)

TICK = 1e-6  # seconds: times are exact to this
_NEGLIGIBLE = 1e-290  # Smaller numbers are slow to compute with.


class RowLayout(NamedTuple):
    rise: int  # for each class, the most that the timed rules could add to its log-odds
    episodes: int  # two numbers for each threshold and class
    graded: int  # the probability of each state of the blocks that are not crisp
    registers: int


class Terms(NamedTuple):
    """What the scores add up: the rules' tests, and then the crisp blocks.

    A case's `levels` are these as last seen: whether each test passed, and each block's state. A
    test whose clock is running counts as passed.
    """

    first: np.ndarray  # (registers + 1,) into `listed`
    listed: np.ndarray  # the terms that read each register, with the tests of a latch together
    clocks: np.ndarray  # (tests,) the register that a test measures the present from, or NOTHING
    first_rule: np.ndarray  # (tests + 1,) into `rules`
    rules: np.ndarray  # those that have each test
    blocks: np.ndarray  # (crisp blocks, 2) the register, and the first row of `weights`
    weights: np.ndarray  # (features, scores and rises)


class Timed(NamedTuple):
    """The rules that read the clock."""

    rules: np.ndarray
    weights: np.ndarray  # (rules, scores)
    rises: np.ndarray  # (2 * rules, classes) the most that starting, or ceasing, adds to log-odds


class Graded(NamedTuple):
    """The blocks that are not crisp, indexed by the inputs that move them."""

    first: np.ndarray  # (inputs + 1,) into `moves`
    moves: np.ndarray  # (moves, 5) first state, states, first arc, arcs, first probability
    arcs: np.ndarray  # (arcs of all blocks, 2) source and target
    probabilities: np.ndarray
    weights: np.ndarray  # (classes, their states)
    scratch: np.ndarray  # (their states,)


class Tables(NamedTuple):
    layout: RowLayout
    latches: LatchTable
    tests: TestTable
    terms: Terms
    timed: Timed
    graded: Graded
    fresh: np.ndarray  # (1, numbers) and (1, terms): a case with no events
    fresh_levels: np.ndarray


class CaseRows:
    """The rows of a model with one output context.

    Where a forecast has stages, a row has a second set of scores: those of a case that is typical
    in all but its stage. `typical` is the mean of each feature in training, if that is known.
    """

    def __init__(
        self,
        model: RuleModel,
        question: Question,
        typical: np.ndarray | None,
        n_thresholds: int = 1,
    ) -> None:
        self.model, self.question, output = model, question, model.output
        self._features = Features(model)
        self.latches, self.tests = self._features.rule_set.latches, self._features.rule_set.table
        n_classes = len(model.output_symbols)
        weights = output.by_feature[0]
        bias = np.zeros(n_classes) if isinstance(output, TableOutput) else output.bias[0]
        is_graded = np.array([not block.is_crisp for block in model.blocks], bool)
        self._graded = np.flatnonzero(np.repeat(is_graded, np.diff(model.first_state)))
        self.weights, graded = weights, _graded(model, weights[self._graded])
        initial = [block.initial for block in model.blocks if not block.is_crisp]
        self._state_at_start = np.concatenate([*initial, self.latches.table.initial])[None]
        self._typical = None
        if question.is_forecast and question.has_stage:
            if typical is None:
                typical = self._read(self._state_at_start)[1][0]
            self._typical = typical
            is_stage = np.zeros(model.n_features, bool)
            is_stage[model.first_state[-1] :] = [rule.is_stage for rule in model.rules]
            bias = np.append(bias, bias + typical[~is_stage] @ weights[~is_stage])
            weights = np.hstack([weights, np.where(is_stage[:, None], weights, 0.0)])
        self.terms, self.timed = _terms(self._features, weights)
        self._bias = bias + weights[self.terms.blocks[:, 1]].sum(axis=0)  # with every level at 0
        sizes = SCORES + len(bias), n_classes, 2 * n_thresholds * n_classes, len(self._graded)
        self.layout = RowLayout(*np.cumsum(sizes).tolist())
        self.fresh = np.hstack([np.zeros((1, self.layout.graded)), self._state_at_start])
        self.fresh[0, HUSHED] = -np.inf
        n_terms = len(self.terms.clocks) + len(self.terms.blocks)
        most = int(np.diff(model.first_state).max(initial=2**8)) - 1  # one type for most models
        levels = np.zeros((1, n_terms), np.min_scalar_type(most))
        rules = self.latches.table, self.tests, self.terms, self.timed
        self.tables = Tables(self.layout, *rules, graded, self.fresh, levels)
        levels[:] = self.rescore(self.fresh)

    @property
    def has_timers(self) -> bool:
        return len(self.timed.rules) > 0

    def forecast_at_start(self) -> np.ndarray:
        """(classes,): that of a case to which nothing has happened, or zeros without stages. What
        any first event would tell, such as a region or the hour, is taken to be typical."""
        if self._typical is None:
            return np.zeros(len(self.model.output_symbols))
        features = self._read(self._state_at_start)[1]
        for f, rule in enumerate(self.model.rules, self.model.first_state[-1]):
            of_any_event = [test.latch for test in rule.tests if not test.latch.events]
            if any(latch.columns or latch.uses_clock for latch in of_any_event):
                features[0, f] = self._typical[f]
        return self.model.output.read(features)[0]

    def rescore(self, numbers: np.ndarray) -> np.ndarray:
        """Work out the scores of rows from their registers. Returns their levels."""
        fresh_levels = self.tables.fresh_levels
        levels = np.zeros((len(numbers), fresh_levels.shape[1]), fresh_levels.dtype)
        numbers[:, SCORES : self.layout.rise] = self._bias
        numbers[:, self.layout.rise : self.layout.episodes] = 0
        _rescore(self.tables, numbers, levels)
        return levels

    def read(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the rows' latches hold and their features, as `predict` finds them."""
        return self._read(numbers[:, self.layout.graded :])

    def _read(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        graded, registers = np.hsplit(states, [len(self._graded)])
        held = self.latches.held_in(registers)
        features = self._features.of_held(held)
        features[:, self._graded] = graded
        return held, features


def _terms(features: Features, weights: np.ndarray) -> tuple[Terms, Timed]:
    table, tests = features.rule_set.latches.table, features.rule_set.table
    n_tests, n_latches = len(tests.tests), len(features.rule_set.position)
    readouts = np.vstack([table.readouts[tests.tests[:, 0]], table.readouts[n_latches:]])
    clocks = np.where(readouts[:, 0] == TIME, readouts[:, 1], readouts[:, 2])
    reads = np.zeros((len(table.initial), len(readouts)), bool)
    reads[readouts.T, np.arange(len(readouts))] = True
    reads[: len(FIXED)] = False
    rule_of = np.repeat(np.arange(len(tests.first) - 1), np.diff(tests.first))
    test, rule = np.unique([tests.tests_of_rules, rule_of], axis=1)
    model = features.model
    timed, n_classes = np.unique(rule[clocks[test] != NOTHING]), len(model.output_symbols)
    own = weights[model.first_state[-1] + timed]
    both_ways = np.stack([own, -own], axis=1)[..., :n_classes].reshape(-1, n_classes)
    rises = both_ways - both_ways.min(axis=1, keepdims=True)
    sums = np.hstack([weights, np.zeros((len(weights), n_classes))])
    sums[model.first_state[-1] + timed] = np.hstack([np.zeros_like(own), rises[::2]])
    by_latch = np.append(
        np.argsort(tests.tests[:, 0], kind="stable"), np.arange(n_tests, len(readouts))
    )
    listed = offsets_of(reads.sum(axis=1)), by_latch[np.nonzero(reads[:, by_latch])[1]]
    rules = np.searchsorted(test, np.arange(n_tests + 1)), rule
    blocks = np.column_stack([readouts[n_tests:, 0], model.first_state[features.crisp]])
    terms = Terms._make([*map(indices, (*listed, clocks[:n_tests], *rules, blocks)), sums.copy()])
    return terms, Timed(indices(timed), own.copy(), rises.copy())


def _graded(model: RuleModel, weights: np.ndarray) -> Graded:
    moves, arcs, probabilities = [], [np.zeros((0, 2), np.uint32)], [np.zeros(0)]
    n_states = n_arcs = n_probabilities = 0
    for block in (block for block in model.blocks if not block.is_crisp):
        shape = block.structure
        for code in block.inputs.tolist():
            moves.append((code, n_states, shape.n_states, n_arcs, shape.n_arcs, n_probabilities))
            n_probabilities += shape.n_arcs
        arcs.append(np.column_stack([shape.arcs.source, shape.arcs.target]).astype(np.uint32))
        probabilities.append(block.arc_probabilities.ravel())
        n_states, n_arcs = n_states + shape.n_states, n_arcs + shape.n_arcs
    table = np.array(sorted(moves), np.int64).reshape(-1, 6)
    first = np.searchsorted(table[:, 0], np.arange(len(model.input_symbols) + 1))
    arrays = indices(table[:, 1:]), np.concatenate(arcs), np.concatenate(probabilities), weights.T
    return Graded(first, *(array.copy() for array in (*arrays, np.zeros(n_states))))


@inlined
def move_graded(graded: Graded, alpha: np.ndarray, code: int) -> None:
    first, moves, arcs, probabilities, _, after = graded
    for k in range(first[code], first[code + 1]):
        before = alpha[moves[k, 0] : moves[k, 0] + moves[k, 1]]
        own_arcs, own_probabilities = arcs[moves[k, 2] :], probabilities[moves[k, 4] :]
        for a in range(moves[k, 3]):
            after[own_arcs[a, 1]] += before[own_arcs[a, 0]] * own_probabilities[a]
        for s in range(len(before)):
            before[s], after[s] = after[s] if after[s] > _NEGLIGIBLE else 0.0, 0.0


@inlined
def review(
    tables: Tables, register: int, row: np.ndarray, x: np.ndarray, levels: np.ndarray
) -> None:
    """Look again at the terms that read one of a row's registers, `x`."""
    first, listed, clocks, first_rule, rules, blocks, weights = tables.terms
    tests, bounds, members, first_test, tests_of_rules = tables.tests
    scores, readouts = row[SCORES:], tables.latches.readouts
    latch, held, is_running = np.uint32(len(readouts)), 0.0, False
    for j in range(first[register], first[register + 1]):
        k = listed[j]
        if k >= len(tests):
            state, start = int(x[blocks[k - len(tests), 0]]), blocks[k - len(tests), 1]
            if state != levels[k]:
                before, after = start + levels[k], start + state
                for y in range(weights.shape[1]):
                    scores[y] = scores[y] - weights[before, y] + weights[after, y]
                levels[k] = state
            continue
        if tests[k, 0] != latch:
            latch = tests[k, 0]
            held, is_running = read_out(readouts, latch, x), not math.isnan(x[clocks[k]])
        level = is_running or passes(tests, bounds, members, k, held)
        if level != levels[k]:
            levels[k] = 1
            for r in range(first_rule[k], first_rule[k + 1]):
                rule, others_pass = rules[r], 1
                for t in range(first_test[rule], first_test[rule + 1]):
                    others_pass &= levels[tests_of_rules[t]]
                if others_pass:
                    feature = len(weights) - (len(first_test) - 1) + rule
                    for y in range(weights.shape[1]):
                        scores[y] += weights[feature, y] if level else -weights[feature, y]
            levels[k] = level


@inlined
def add_up(tables: Tables, row: np.ndarray, scores: np.ndarray) -> None:
    """A case's scores, but for its timed rules."""
    weights, first = tables.graded.weights, tables.layout.graded
    for y in range(len(scores)):
        scores[y] = row[SCORES + y]
    for y in range(len(weights)):
        score = scores[y]
        for s in range(weights.shape[1]):
            score += row[first + s] * weights[y, s]
        scores[y] = score


@inlined
def foresee(
    tables: Tables, x: np.ndarray, levels: np.ndarray, added: np.ndarray, flips: np.ndarray
) -> int:
    """Find what the timed rules add to the scores now. List in `flips` when time alone may next
    change each of them, and its row of `rises`. Returns how many it may change."""
    tests, bounds, members, first_test, tests_of_rules = tables.tests
    timed, clocks, readouts = tables.timed, tables.terms.clocks, tables.latches.readouts
    n_flips = 0
    for y in range(len(added)):
        added[y] = 0.0
    for i in range(len(timed.rules)):
        first, last, may_hold = first_test[timed.rules[i]], first_test[timed.rules[i] + 1], 1
        for t in range(first, last):
            may_hold &= levels[tests_of_rules[t]]
        if not may_hold:
            continue
        starts, ceases = -math.inf, math.inf
        for t in range(first, last):
            k = tests_of_rules[t]
            if math.isnan(x[clocks[k]]):
                continue
            held, crossing = read_out(readouts, tests[k, 0], x), math.inf
            if held <= bounds[k, 1]:
                crossing = x[clocks[k]] + bounds[k, 0 if held < bounds[k, 0] else 1]
            if passes(tests, bounds, members, k, held):
                ceases = min(ceases, crossing)
            else:
                starts = max(starts, crossing)
        holds = starts == -math.inf
        if holds:
            for y in range(len(added)):
                added[y] += timed.weights[i, y]
        flips[0, n_flips] = ceases if holds else starts
        flips[1, n_flips] = 2 * i + holds
        n_flips += flips[0, n_flips] < math.inf
    return n_flips


@inlined
def next_tick(time: float, now: float) -> float:
    """Rounding up makes tests change together that cross together. It is always after `now`."""
    return max(np.ceil(time * 1e6) / 1e6, now + max(TICK, abs(now) * 2**-51))


@kernel
def _rescore(tables: Tables, numbers: np.ndarray, levels: np.ndarray) -> None:
    for r in range(len(numbers)):
        row = numbers[r]
        x = row[tables.layout.registers :]
        for register in range(len(x)):
            review(tables, register, row, x, levels[r])
