"""Blocks and rules under an additive output, in the form that learning passes around."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latchhmm.data.symbols import Symbol
from latchhmm.hmm.blocks import Block
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule


class Additive(NamedTuple):
    blocks: tuple[Block, ...]
    coefficients: np.ndarray  # (1 + states of all blocks + rules, scores); see `logistic`
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, model: RuleModel) -> "Additive":
        assert isinstance(model.output, AdditiveOutput)
        full = np.concatenate([model.output.bias, model.output.weights[0]])
        coefficients = full[:, 1:] - full[:, :1] if full.shape[1] == 2 else full
        return cls(model.blocks, coefficients, model.rules)

    def model(self, inputs: tuple[Symbol, ...], classes: tuple[Symbol, ...]) -> RuleModel:
        """With no classes, of a number."""
        outputs, kind = (classes, AdditiveOutput) if classes else (("prediction",), NumberOutput)
        full = np.pad(self.coefficients, ((0, 0), (len(outputs) - self.coefficients.shape[1], 0)))
        return RuleModel(inputs, outputs, self.blocks, kind(full[:1], full[None, 1:]), self.rules)


def blended(parts: Sequence[Additive], share: float) -> Additive:
    """The model whose scores are the sum of the parts', times `share`. No block has gates, and
    only the last part has rules."""
    scaled = [share * part.coefficients for part in parts]
    bias = np.sum([part[:1] for part in scaled], axis=0)
    blocks = tuple(block for part in parts for block in part.blocks)
    return Additive(blocks, np.concatenate([bias, *(part[1:] for part in scaled)]), parts[-1].rules)
