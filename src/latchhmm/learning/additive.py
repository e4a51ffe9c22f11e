"""Blocks under an additive output, in the form that training passes around."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.model.outputs import AdditiveOutput
from latchhmm.model.parameters import Block, Gate, Model


class Additive(NamedTuple):
    blocks: tuple[Block, ...]
    coefficients: np.ndarray  # (1 + states of all blocks, logits); see `logistic`

    @classmethod
    def of(cls, model: Model) -> "Additive":
        assert isinstance(model.output, AdditiveOutput)
        full = np.concatenate([model.output.bias, model.output.weights[0]])
        return cls(model.blocks, full[:, 1:] - full[:, :1] if full.shape[1] == 2 else full)

    def model(self, inputs: tuple[Symbol, ...], outputs: tuple[Symbol, ...]) -> Model:
        full = np.pad(self.coefficients, ((0, 0), (len(outputs) - self.coefficients.shape[1], 0)))
        return Model(inputs, outputs, self.blocks, AdditiveOutput(full[:1], full[None, 1:]))


def blended(parts: Sequence[Additive], share: float) -> Additive:
    """The model whose logits are the sum of the parts' logits, times `share`."""
    blocks: list[Block] = []
    for part in parts:
        shift = len(blocks)
        for block in part.blocks:
            gates = tuple(Gate(gate.block + shift, gate.state) for gate in block.gates)
            blocks.append(replace(block, gates=gates))
    scaled = [share * part.coefficients for part in parts]
    bias = np.sum([part[:1] for part in scaled], axis=0)
    return Additive(tuple(blocks), np.concatenate([bias, *(part[1:] for part in scaled)]))
