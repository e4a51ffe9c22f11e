"""Blocks and rules under an additive output, in the form that learning passes around."""

from typing import NamedTuple, cast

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
        output = cast(AdditiveOutput, model.output)
        full = np.concatenate([output.bias, output.weights[0]])
        coefficients = full[:, 1:] - full[:, :1] if full.shape[1] == 2 else full
        return cls(model.blocks, coefficients, model.rules)

    def model(self, inputs: tuple[Symbol, ...], classes: tuple[Symbol, ...]) -> RuleModel:
        """With no classes, of a number."""
        outputs = classes or ("prediction",)
        kind = AdditiveOutput if classes else NumberOutput
        full = np.pad(self.coefficients, ((0, 0), (len(outputs) - self.coefficients.shape[1], 0)))
        return RuleModel(inputs, outputs, self.blocks, kind(full[:1], full[None, 1:]), self.rules)
