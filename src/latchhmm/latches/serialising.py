"""A Model as JSON values, and back. Kernels check no bounds, so the way back checks everything."""

from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from latchhmm import stored
from latchhmm.data.symbols import Symbol, plain
from latchhmm.errors import InputError
from latchhmm.hmm import limits, stored_regressions
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.model import BlockModel, SequenceModel
from latchhmm.hmm.outputs import AdditiveOutput, DurationOutput, NumberOutput, TableOutput
from latchhmm.hmm.regression import has_regressions
from latchhmm.hmm.structure import Component, Kind, Structure
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.reading.limits import NESTING
from latchhmm.stored import Count, Record

_Component = tuple[Kind, Annotated[int, Meta(ge=1, le=limits.VALUES)]]


class _Block(Record):
    components: Annotated[list[_Component], Meta(max_length=limits.COMPONENTS)]
    inputs: list[Count]
    moves: list[Any]
    gates: tuple[tuple[Count, Count], ...] = ()
    start: list[Any] | None = None


class _Output(Record):
    """A table, or a bias and weights."""

    table: list[Any] | None = None
    bias: list[Any] | None = None
    weights: list[Any] | None = None
    is_number: bool = False
    is_duration: bool = False


class _Model(Record):
    """What version 2 added has defaults, which are not written: a snapshot knows its model by
    the checksum of this."""

    input_symbols: list[Any]
    output_symbols: Annotated[list[Any], Meta(min_length=1)]
    blocks: list[_Block]
    output: _Output
    rules: Annotated[list[Rule], Meta(max_length=limits.RULES)] = []  # noqa: RUF012


class _RegressionModel(Record):
    input_symbols: list[Any]
    components: Annotated[list[_Component], Meta(max_length=limits.COMPONENTS)]
    regressions: stored_regressions.Regressions


def to_json(model: BlockModel) -> dict[str, Any]:
    if isinstance(model, SequenceModel) and has_regressions(model):
        components: Any = [tuple(part) for part in model.blocks[0].structure.components]
        parts = list(model.input_symbols), components, stored_regressions.to_record(model)
        return msgspec.to_builtins(_RegressionModel(*parts), enc_hook=plain)
    symbols = list(model.input_symbols), list(model.output_symbols)
    blocks = [_block_record(block) for block in model.blocks]
    rules = list(model.rules) if isinstance(model, RuleModel) else []
    record = _Model(*symbols, blocks, _output_record(model.output), rules)
    return msgspec.to_builtins(record, enc_hook=plain)


def from_json(value: Any) -> BlockModel:
    if isinstance(value, dict) and "regressions" in value:
        return _regression_model(stored.checked(value, _RegressionModel, "model"))
    record: _Model = stored.checked(value, _Model, "model")
    inputs = _symbols(record.input_symbols, "input_symbols")
    outputs = _symbols(record.output_symbols, "output_symbols")
    structures = [_structure(block, f"blocks[{b}]") for b, block in enumerate(record.blocks)]
    # The output lists every state, so once it is read the file's size bounds their number.
    output = _output(record, sum(structure.n_states for structure in structures))
    blocks: list[Block] = []
    cells = 0
    for b, structure in enumerate(structures):
        # A crisp block of a classifier is stepped as an automaton, on its own inputs alone.
        n_reacting = len(record.blocks[b].inputs)
        _check_size(cells + limits.table_cells(structure, n_reacting))
        block = _block(record.blocks[b], f"blocks[{b}]", structure, len(inputs), blocks)
        is_automaton = block.is_crisp and output.n_contexts == 1
        cells += limits.table_cells(structure, n_reacting if is_automaton else len(inputs))
        _check_size(cells)
        blocks.append(block)
    for r, rule in enumerate(record.rules):
        if not rule.tests:
            raise InputError(f"rules[{r}] has no test")
        for t, test in enumerate(rule.tests):
            _check_test(test, f"rules[{r}].tests[{t}]", len(inputs))
    if output.n_contexts == 1:
        return RuleModel(inputs, outputs, tuple(blocks), output, tuple(record.rules))
    if any(block.gates for block in blocks):
        raise InputError("the blocks of a model with an output at every step have no gates")
    return SequenceModel(inputs, outputs, tuple(blocks), output)


def rules_from_json(value: Any) -> RuleModel:
    model = from_json(value)
    if not isinstance(model, RuleModel):
        raise InputError("its output must have one context")
    return model


def _regression_model(record: _RegressionModel) -> BlockModel:
    inputs, structure = _symbols(record.input_symbols, "input_symbols"), _structure(record, "model")
    symbols = [_symbols(part.symbols, "symbols") for part in record.regressions.emissions]
    return stored_regressions.from_record(record.regressions, inputs, symbols, structure)


def _block_record(block: Block) -> _Block:
    components: Any = [tuple(component) for component in block.structure.components]
    start = None if block.start is None else _lists(block.start)
    return _Block(components, block.inputs.tolist(), _lists(block.moves), block.gates, start)


def _output_record(output: TableOutput | AdditiveOutput) -> _Output:
    if isinstance(output, TableOutput):
        return _Output(table=_lists(output.table))
    bias, weights = _lists(output.bias), _lists(output.weights)
    is_number, is_duration = output.is_number, output.least is not None
    return _Output(bias=bias, weights=weights, is_number=is_number, is_duration=is_duration)


def _lists(array: np.ndarray) -> Any:
    """Most numbers of a pruned model are 0 or 1, which are shorter as integers."""
    cells, is_bit = array.astype(object), (array == 0) | (array == 1)
    cells[is_bit] = array[is_bit].astype(int).tolist()
    return cells.tolist()


def _symbols(values: list[Any], place: str) -> tuple[Symbol, ...]:
    def symbol(value: Any, depth: int) -> Symbol:
        if depth > NESTING:
            raise InputError(f"a symbol is nested more than {NESTING} deep")
        is_tuple = isinstance(value, list)
        return tuple(symbol(part, depth + 1) for part in value) if is_tuple else plain(value)

    try:
        symbols = tuple(symbol(value, 0) for value in values)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if len(set(symbols)) < len(symbols):
        raise InputError(f"{place} names a symbol twice")
    return symbols


def _check_size(cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise InputError(f"its blocks need tables of more than {limits.TABLE_CELLS:,} numbers")


def _structure(block: _Block | _RegressionModel, place: str) -> Structure:
    if any(size < 2 and kind != "free" for kind, size in block.components):
        raise InputError(f"{place} has a latch of one value")
    return Structure.of(*(Component(*component) for component in block.components))


def _block(
    record: _Block, place: str, structure: Structure, n_inputs: int, earlier: list[Block]
) -> Block:
    inputs = np.array(record.inputs, np.int64)
    if (np.diff(inputs) <= 0).any() or (inputs >= n_inputs).any():
        raise InputError(f"{place}.inputs must be ascending codes from 0 to {n_inputs - 1}")
    allowed = structure.rows.allowed
    moves = stored.distributions(record.moves, f"{place}.moves", (len(inputs), *allowed.shape))
    if moves[:, ~allowed].any():
        raise InputError(f"{place}.moves leads to a value that its component does not have")
    start = None
    if record.start is not None:
        start = stored.distributions(record.start, f"{place}.start", (structure.n_states,))
    for b, state in record.gates:
        if b >= len(earlier) or not earlier[b].is_crisp or state >= earlier[b].structure.n_states:
            raise InputError(f"a gate of {place} must read a state of an earlier, crisp block")
    block = Block(structure, inputs, moves, tuple(Gate(*gate) for gate in record.gates), start)
    if block.gates and not block.is_crisp:
        raise InputError(f"{place} has gates but is not crisp")
    return block


def _check_test(test: Test, place: str, n_inputs: int) -> None:
    latch = test.latch
    among = test.comparison.among
    codes = (*latch.events, *(among if latch.unit == "event" else ()))
    if not all(isinstance(code, int) and 0 <= code < n_inputs for code in codes):
        raise InputError(f"{place} must name events by codes from 0 to {n_inputs - 1}")
    if test.comparison.operator == "in" and latch.unit not in ("event", "category"):
        raise InputError(f"{place} looks for a {latch.unit} in a list")
    if test.comparison.operator == "not in":
        raise InputError(f"{place} must be negated, in place of 'not in'")
    if flaw := latch.flaw():
        raise InputError(f"{place}: {flaw}")


def _output(model: _Model, n_states: int) -> TableOutput | AdditiveOutput:
    output, n_outputs = model.output, len(model.output_symbols)
    n_contexts, n_inputs = len(output.table or output.bias or ()), len(model.input_symbols)
    if n_contexts not in (1, n_inputs + 1):
        raise InputError(f"output must have 1 or {n_inputs + 1} contexts, not {n_contexts}")
    if model.rules and (output.table or n_contexts > 1):
        raise InputError("rules need an additive output of one context")
    shape = n_contexts, n_states + len(model.rules), n_outputs
    if output.table:
        if len(model.blocks) != 1 or output != _Output(table=output.table):
            raise InputError("an output table needs exactly one block, and no weights")
        return TableOutput(stored.distributions(output.table, "output.table", shape))
    bias = stored.numbers(output.bias, "output.bias", (n_contexts, n_outputs))
    weights = stored.numbers(output.weights, "output.weights", shape)
    limit = limits.NUMBER if output.is_number else limits.WEIGHT
    if max(abs(bias).max(), abs(weights).max(initial=0)) > limit:
        raise InputError(f"output has a weight beyond {limit:g}")
    if output.is_number and n_outputs != 1:
        raise InputError("a number has one output")
    if not output.is_number:
        return AdditiveOutput(bias, weights)
    return (DurationOutput if output.is_duration else NumberOutput)(bias, weights)
