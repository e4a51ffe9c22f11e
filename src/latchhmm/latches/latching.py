"""The one step of every crisp latch, which batch prediction, learning and the monitor share."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from latchhmm.data.events import Events
from latchhmm.data.moments import Moments
from latchhmm.errors import InputError
from latchhmm.hmm.blocks import Block
from latchhmm.jit import inlined, kernel
from latchhmm.latches import registers as r
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import ADD, CODE, FIRST, LAST, LEAST, LOOK_UP, NOTHING, NUMBER, TIME
from latchhmm.latches.rules import Rule, Test


class LatchTable(NamedTuple):
    """`registers` as arrays. An event runs three lists of instructions: that of its pair with
    the event before, that of whatever follows that event, and its own. Later registers come first,
    to read the others unchanged."""

    initial: np.ndarray  # (registers,)
    rank: np.ndarray  # (inputs + 1,) among the events that are in some pair; 0 for the rest
    pair_list: np.ndarray  # (ranks, ranks) a pair's list. Input x has x, and after it inputs + x
    first: np.ndarray  # (lists + 1,) into the next two
    instructions: np.ndarray  # (listed, 11) register, operation, source, `Number`, and two spans
    bounds: np.ndarray  # (listed, 2)
    gates: np.ndarray  # (gates, 2)
    guards: np.ndarray  # (guards, 4) each a `Number`
    guard_bounds: np.ndarray  # (guards, 2)
    successors: np.ndarray
    readouts: np.ndarray  # (latches, 4)


class TestTable(NamedTuple):
    """The distinct tests of some rules, as arrays."""

    tests: np.ndarray  # (tests, 4) latch, whether it holds, start and length in `members`
    bounds: np.ndarray  # (tests, 2)
    members: np.ndarray  # whether each category or event is among a test's
    first: np.ndarray  # (rules + 1,) into `tests_of_rules`
    tests_of_rules: np.ndarray


class Latches:
    """Latches, and then the crisp ones of `blocks`, compiled for an alphabet of `n_inputs`.

    What a block holds is its state. `categories` are the (column, name) pairs to be told apart.
    """

    def __init__(
        self,
        latches: Sequence[Latch],
        n_inputs: int,
        blocks: Sequence[Block] = (),
        categories: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.registers = registers = r.Registers()
        for column, name in categories:
            registers.category(column, name)
        readouts = [latch.compile(registers) for latch in latches]
        readouts += _compile_blocks(blocks, registers)
        self.uses_time = any(latch.uses_time for latch in latches)
        # Events with no times are judged just after the last, when no silence has begun.
        self._needs_time = any(one.uses_time and not one.is_current_silence for one in latches)
        self._columns = {name for latch in latches for name in latch.columns}
        self.table = _table(registers, readouts, n_inputs)
        self._matters = _inputs_that_matter(registers, self.table)

    def __len__(self) -> int:
        return len(self.table.readouts)

    def at(self, moments: Moments) -> np.ndarray:
        """(moments, latches): what each holds, or NaN. Events are in the alphabet's codes."""
        events, no_times = moments.events, np.zeros(0)
        if self._needs_time and events.times is None:
            raise InputError(
                "this model tests times, and the data has none. Read it with read_events, and "
                "name the time column if it was not found"
            )
        has_times = self.uses_time and events.times is not None
        times, now = (events.times, moments.now) if has_times else (no_times, no_times)
        held = np.empty((len(moments), len(self)))
        data = _as(np.int32, events.codes), _as(float, times), self.values(events)
        offsets, x = _as(np.int64, events.offsets), np.empty(len(self.table.initial))
        asked = _as(np.int64, moments.case), _as(np.int64, moments.seen), _as(float, now)
        _run(self.table, self._matters, *data, offsets, *asked, x, held)
        return held

    def held_in(self, states: np.ndarray) -> np.ndarray:
        """(cases, latches): what each holds, from (cases, registers), at the time in TIME."""
        held = np.empty((len(states), len(self)))
        _read_all(self.table.readouts, np.array(states, order="C"), held)
        return held

    def values(self, events: Events) -> np.ndarray:
        """(sources, events), as `step` takes them."""
        sources = self.registers.sources
        values = np.empty((len(sources), len(events.codes)))
        for row, (source, categories) in zip(values, sources.items(), strict=True):
            if not source.column or source.column in self._columns:
                row[:] = source.read(events, categories)
        return values


class RuleSet:
    """Rules, and the crisp ones of `blocks`, compiled. `latches` holds the blocks last."""

    def __init__(self, rules: Sequence[Rule], n_inputs: int, blocks: Sequence[Block] = ()) -> None:
        tests = list(dict.fromkeys(test for rule in rules for test in rule.tests))
        self.position = {one: i for i, one in enumerate(dict.fromkeys(t.latch for t in tests))}
        named = [(_column(test), str(name)) for test in tests for name in test.comparison.among]
        self.latches = Latches(
            list(self.position), n_inputs, blocks, [pair for pair in named if pair[0]]
        )
        members, about, bounds = list[bool](), [], []
        for test in tests:
            among = self._codes(test)
            size = max(among, default=-1) + 1
            about.append((self.position[test.latch], test.holds, len(members), size))
            members += [code in among for code in range(size)]
            bounds.append(test.comparison.bounds(test.margin))
        index = {test: i for i, test in enumerate(tests)}
        self.table = TestTable(
            indices(about).reshape(-1, 4),
            np.array(bounds, float).reshape(-1, 2),
            np.array(members, bool),
            indices(np.cumsum([0, *(len(rule.tests) for rule in rules)])),
            indices([index[test] for rule in rules for test in rule.tests]),
        )
        self._n_rules = len(rules)

    def holding(self, held: np.ndarray) -> np.ndarray:
        """(moments, rules) bool, from what the `latches` hold."""
        holds = np.empty((len(held), self._n_rules), bool)
        bits = np.empty(len(self.table.tests), np.int64), np.empty(self._n_rules, np.int64)
        _judge(self.table, held, *bits, holds)
        return holds

    def at(self, moments: Moments) -> np.ndarray:
        return self.holding(self.latches.at(moments))

    def _codes(self, test: Test) -> list[int]:
        column, category = _column(test), self.latches.registers.category
        return [category(column, str(x)) if column else int(x) for x in test.comparison.among]


def _column(test: Test) -> str:
    return test.latch.set_by.column_read or ""


def indices(values: Any) -> np.ndarray:
    """Unsigned, or a kernel would test each one for counting from the end."""
    return np.array(values, np.uint32, order="C")


def _as(dtype: type, array: np.ndarray | None) -> np.ndarray:
    """One signature, so one compilation."""
    return np.require(array, dtype, ["C", "W"])


def _compile_blocks(blocks: Sequence[Block], registers: r.Registers) -> list[r.Readout]:
    register_of: dict[int, int] = {}
    for b, block in enumerate(blocks):
        if block.is_crisp:
            register_of[b] = registers.add(0.0)
            gates = tuple((register_of[gate.block], gate.state) for gate in block.gates)
            for x, successors in zip(block.inputs.tolist(), block.successors.tolist(), strict=True):
                start, when = len(registers.successors), r.When((x,), gates=gates)
                registers.instructions.append(r.Instruction(register_of[b], LOOK_UP, start, when))
                registers.successors += successors
    return [r.Readout(register) for register in register_of.values()]


def _table(registers: r.Registers, readouts: list[r.Readout], n_inputs: int) -> LatchTable:
    rows = []
    gates: list[tuple[int, int]] = []
    guards: list[r.Guard] = []
    pairs: dict[tuple[int, int], int] = {}
    lists, members, for_any = list[int](), list[int](), list[int]()
    instructions, first_pair = registers.instructions[::-1], 2 * n_inputs + 1
    setters = {one.register: one for one in instructions}
    cleared = {one.register for one in instructions if one is not setters[one.register]}
    for i, (register, operation, source, when) in enumerate(instructions):
        own, first_gate, first_guard = when.events, len(gates), len(guards)
        gates += when.gates
        guards += when.guards
        if when.previous is None:
            if source == NOTHING and not own:  # It can only undo what the event before did.
                own = tuple(n_inputs + x for x in setters[register].when.events)
        elif register in cleared:  # It must come after the clearing.
            gates.append((CODE, when.previous))
        else:
            own = tuple(pairs.setdefault((when.previous, x), first_pair + len(pairs)) for x in own)
            own = own or (n_inputs + when.previous,)
        spans = first_gate, len(gates), first_guard, len(guards)
        rows.append((register, operation, source, *when.number, *spans))
        lists += own
        members += [i] * len(own)
        for_any += [] if own else [i]
    owner = np.append(lists, np.repeat(np.arange(n_inputs), len(for_any))).astype(np.int64)
    member = np.append(members, np.tile(for_any, n_inputs)).astype(np.int64)
    order = np.lexsort((member, owner))
    paired = np.array(list(pairs), np.int64).reshape(-1, 2)
    rank, named = np.zeros(n_inputs + 1, np.int64), np.unique(paired)
    rank[named] = np.arange(1, len(named) + 1)
    empty_list = 2 * n_inputs
    pair_list = np.full((len(named) + 1, len(named) + 1), empty_list, np.int32)
    pair_list[tuple(rank[paired].T)] = list(pairs.values())
    return LatchTable(
        np.array(registers.initial),
        indices(rank),
        indices(pair_list),
        indices(np.searchsorted(owner[order], np.arange(first_pair + len(pairs) + 1))),
        indices(np.array(rows, np.int32)).reshape(-1, 11)[member[order]],
        np.array([one.when.bounds for one in instructions], float).reshape(-1, 2)[member[order]],
        indices(gates).reshape(-1, 2),
        indices(np.array([guard.number for guard in guards], np.int32)).reshape(-1, 4),
        np.array([guard.bounds for guard in guards], float).reshape(-1, 2),
        np.array(registers.successors, float),
        indices(readouts).reshape(-1, 4),
    )


def _inputs_that_matter(registers: r.Registers, table: LatchTable) -> np.ndarray:
    """(inputs,) bool: those with instructions, or all if any depends on the event before."""
    n_inputs = len(table.rank) - 1
    own, of_previous = np.split(np.diff(table.first) > 0, [n_inputs])
    if of_previous.any() or any(one.when.previous is not None for one in registers.instructions):
        return np.ones(n_inputs, bool)
    return own


@inlined
def step(
    table: LatchTable,
    x: np.ndarray,
    code: int,
    time: float,
    values: np.ndarray,
    t: int,
    written: np.ndarray | None,
) -> int:
    """Take an event of the alphabet, whose values are `values[:, t]`, into the registers `x`.

    Between events, the register CODE holds the last one. Those that change are listed in
    `written`, and their number is returned.
    """
    rank, pair_list, first = table.rank, table.pair_list, table.first
    instructions, bounds, gates = table.instructions, table.bounds, table.gates
    guards, guard_bounds, successors = table.guards, table.guard_bounds, table.successors
    n_inputs = len(rank) - 1
    previous = int(x[CODE]) if x[CODE] >= 0 else n_inputs
    pair, x[TIME], n_written = pair_list[rank[previous], rank[code]], time, 0
    for turn in range(3):
        own = pair if turn == 0 else n_inputs + previous if turn == 1 else code
        for k in range(first[own], first[own + 1]):
            fires = True
            for g in range(instructions[k, 7], instructions[k, 8]):
                fires &= x[gates[g, 0]] == gates[g, 1]
            if not fires:
                continue
            number = _number(instructions, k, 3, x, code, values, t)
            if not bounds[k, 0] <= number <= bounds[k, 1]:
                continue
            for g in range(instructions[k, 9], instructions[k, 10]):
                other = _number(guards, g, 0, x, code, values, t)
                fires &= guard_bounds[g, 0] <= other <= guard_bounds[g, 1]
            if not fires:
                continue
            register, operation = instructions[k, 0], instructions[k, 1]
            old, source = x[register], instructions[k, 2]
            if operation == LOOK_UP:
                new = successors[source + int(old)]
            else:
                new = number if np.int32(source) == NUMBER else x[source]
                if operation == LAST or old != old:
                    pass
                elif operation == ADD:
                    new += old
                elif operation == FIRST or (new < old) != (operation == LEAST):
                    new = old
            x[register] = new
            if written is not None:
                written[n_written] = register
                n_written += (new != old) & ((new == new) | (old == old))
    x[CODE] = code
    return n_written


@inlined
def _number(
    rows: np.ndarray, k: int, at: int, x: np.ndarray, code: int, values: np.ndarray, t: int
) -> float:
    """The `Number` whose four fields begin at `rows[k, at]`."""
    a, b, source = rows[k, at], rows[k, at + 1], rows[k, at + 2]
    if np.int32(source) < 0:
        return float(code) if a == CODE else x[a] - x[b]
    number = values[source, t]
    if rows[k, at + 3]:
        difference = number - x[b]
        if difference != difference:
            return difference
        return 1.0 if difference == 0 else 0.0
    return number


@inlined
def read_out(readouts: np.ndarray, latch: int, x: np.ndarray) -> float:
    """What a latch holds at the time in the register TIME."""
    number = x[readouts[latch, 0]] - x[readouts[latch, 1]]
    pending = x[TIME] - x[readouts[latch, 2]]
    if pending > number or number != number:
        number = pending
    return number / x[readouts[latch, 3]]


@inlined
def passes(tests: np.ndarray, bounds: np.ndarray, members: np.ndarray, k: int, held: float) -> bool:
    found = (bounds[k, 0] <= held) & (held <= bounds[k, 1])
    if tests[k, 3]:
        found = found and 0 <= held < tests[k, 3] and members[tests[k, 2] + int(held)]
    return found == tests[k, 1]


@kernel
def _run(
    table: LatchTable,
    matters: np.ndarray,
    codes: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    case: np.ndarray,
    seen: np.ndarray,
    now: np.ndarray,
    x: np.ndarray,
    held: np.ndarray,
) -> None:
    has_times, n_taken = len(now) > 0, 0
    for m in range(len(case)):
        if m == 0 or case[m] != case[m - 1]:
            n_taken = 0
            for k in range(len(x)):
                x[k] = table.initial[k]
        start, end = offsets[case[m]], offsets[case[m] + 1]
        for t in range(start + n_taken, min(start + seen[m], end)):
            if 0 <= codes[t] < len(matters) and matters[codes[t]]:
                step(table, x, codes[t], times[t] if has_times else 0.0, values, t, None)
        n_taken = seen[m]
        x[TIME] = now[m] if has_times else 0.0
        for k in range(len(table.readouts)):
            held[m, k] = read_out(table.readouts, k, x)


@kernel
def _read_all(readouts: np.ndarray, states: np.ndarray, held: np.ndarray) -> None:
    for i in range(len(states)):
        for k in range(len(readouts)):
            held[i, k] = read_out(readouts, k, states[i])


@kernel
def _judge(
    table: TestTable, held: np.ndarray, passed: np.ndarray, found: np.ndarray, holds: np.ndarray
) -> None:
    """64 moments at a time, each a bit of `passed` for every test and of `found` for every rule."""
    tests, bounds, members, first, tests_of_rules = table
    for start in range(0, len(held), 64):
        some, out = held[start : start + 64], holds[start : start + 64]
        for k in range(len(tests)):
            bits = 0
            for m in range(len(some)):
                bits |= int(passes(tests, bounds, members, k, some[m, tests[k, 0]])) << m
            passed[k] = bits
        for rule in range(len(found)):
            found[rule] = -1
            for k in range(first[rule], first[rule + 1]):
                found[rule] &= passed[tests_of_rules[k]]
        for m in range(len(out)):
            for rule in range(len(found)):
                out[m, rule] = found[rule] >> m & 1
