"""A Model as JSON values, and back. Kernels check no bounds, so the way back checks everything."""

from typing import Any

import numpy as np

from latchhmm.errors import InputError
from latchhmm.model import fields, limits
from latchhmm.model.outputs import AdditiveOutput, TableOutput
from latchhmm.model.parameters import Block, Gate, Model
from latchhmm.model.structure import KINDS, Component, Structure


def to_json(model: Model) -> dict[str, Any]:
    return {
        "input_symbols": model.input_symbols,
        "output_symbols": model.output_symbols,
        "blocks": [_block_to_json(block) for block in model.blocks],
        "output": {name: _lists(array) for name, array in _arrays(model.output).items()},
    }


def from_json(value: Any) -> Model:
    names = "input_symbols", "output_symbols", "blocks", "output"
    value = fields.record(value, "the model", names)
    inputs = fields.symbols(value["input_symbols"], "input_symbols")
    outputs = fields.symbols(value["output_symbols"], "output_symbols")
    if not outputs:
        raise InputError("output_symbols is empty")
    stored = fields.items(value["blocks"], "blocks")
    structures = [_structure(block, f"blocks[{b}]") for b, block in enumerate(stored)]
    # The output lists every state, so once it is read the file's size bounds their number.
    output = _output(value["output"], structures, len(inputs), len(outputs))
    blocks: list[Block] = []
    cells = 0
    for b, structure in enumerate(structures):
        # A crisp block of a classifier is stepped as an automaton, on its own inputs alone.
        n_reacting = len(fields.items(stored[b]["inputs"], f"blocks[{b}].inputs"))
        _check_size(cells + limits.table_cells(structure, n_reacting))
        block = _block(stored[b], f"blocks[{b}]", structure, len(inputs), blocks)
        is_automaton = block.is_crisp and output.n_contexts == 1
        cells += limits.table_cells(structure, n_reacting if is_automaton else len(inputs))
        _check_size(cells)
        blocks.append(block)
    return Model(inputs, outputs, tuple(blocks), output)


def _block_to_json(block: Block) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "components": [[kind, int(size)] for kind, size in block.structure.components],
        "inputs": block.inputs.tolist(),
        "moves": _lists(block.moves),
    }
    if block.gates:
        stored["gates"] = [[int(part) for part in gate] for gate in block.gates]
    if block.start is not None:
        stored["start"] = _lists(block.start)
    return stored


def _arrays(output: TableOutput | AdditiveOutput) -> dict[str, np.ndarray]:
    if isinstance(output, TableOutput):
        return {"table": output.table}
    return {"bias": output.bias, "weights": output.weights}


def _lists(array: np.ndarray) -> Any:
    """Most numbers of a pruned model are 0 or 1, which are shorter as integers."""
    cells, is_bit = array.astype(object), (array == 0) | (array == 1)
    cells[is_bit] = array[is_bit].astype(int).tolist()
    return cells.tolist()


def _check_size(cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise InputError(f"its blocks need tables of more than {limits.TABLE_CELLS:,} numbers")


def _structure(block: Any, place: str) -> Structure:
    block = fields.record(block, place, ("components", "inputs", "moves"), ("gates", "start"))
    stored = fields.items(block["components"], f"{place}.components")
    if len(stored) > limits.COMPONENTS:
        raise InputError(f"{place} has more than {limits.COMPONENTS} components")
    components = []
    for component in stored:
        kind, size = fields.pair(component, f"a component of {place}")
        if kind not in KINDS:
            raise InputError(f"{place} has a component of the unknown kind {kind!r:.40}")
        least = 1 if kind == "free" else 2
        size = fields.whole(size, f"the size of a component of {place}", least, limits.VALUES)
        components.append(Component(kind, size))
    return Structure.of(*components)


def _block(
    block: dict[str, Any], place: str, structure: Structure, n_inputs: int, earlier: list[Block]
) -> Block:
    codes = [fields.whole(x, f"each of {place}.inputs", 0, n_inputs - 1) for x in block["inputs"]]
    inputs = np.array(codes, np.int64)
    if (np.diff(inputs) <= 0).any():
        raise InputError(f"{place}.inputs must be ascending")
    allowed = structure.rows.allowed
    moves = fields.distributions(block["moves"], f"{place}.moves", (len(inputs), *allowed.shape))
    if moves[:, ~allowed].any():
        raise InputError(f"{place}.moves leads to a value that its component does not have")
    start = None
    if "start" in block:
        start = fields.distributions(block["start"], f"{place}.start", (structure.n_states,))
    stored_gates = fields.items(block.get("gates", []), f"{place}.gates")
    gates = tuple(_gate(gate, f"a gate of {place}", earlier) for gate in stored_gates)
    result = Block(structure, inputs, moves, gates, start)
    if gates and not result.is_crisp:
        raise InputError(f"{place} has gates but is not crisp")
    return result


def _gate(gate: Any, place: str, earlier: list[Block]) -> Gate:
    block, state = fields.pair(gate, place)
    if type(block) is not int or not 0 <= block < len(earlier) or not earlier[block].is_crisp:
        raise InputError(f"{place} must read an earlier, crisp block")
    last_state = earlier[block].structure.n_states - 1
    return Gate(block, fields.whole(state, f"the state in {place}", 0, last_state))


def _output(
    output: Any, structures: list[Structure], n_inputs: int, n_outputs: int
) -> TableOutput | AdditiveOutput:
    is_table = isinstance(output, dict) and "table" in output
    names = ["table"] if is_table else ["bias", "weights"]
    output = fields.record(output, "output", names)
    n_contexts = len(fields.items(output[names[0]], f"output.{names[0]}"))
    if n_contexts not in (1, n_inputs + 1):
        raise InputError(f"output must have 1 or {n_inputs + 1} contexts, not {n_contexts}")
    shape = n_contexts, sum(structure.n_states for structure in structures), n_outputs
    if is_table:
        if len(structures) != 1:
            raise InputError(f"an output table needs exactly one block, not {len(structures)}")
        return TableOutput(fields.distributions(output["table"], "output.table", shape))
    bias = fields.numbers(output["bias"], "output.bias", (n_contexts, n_outputs))
    weights = fields.numbers(output["weights"], "output.weights", shape)
    if max(abs(bias).max(), abs(weights).max(initial=0)) > limits.WEIGHT:
        raise InputError(f"output has a weight beyond {limits.WEIGHT:,.0f}")
    return AdditiveOutput(bias, weights)
